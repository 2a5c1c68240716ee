"""What a command that another program sent does to a disk, read from its bytes."""

from enum import StrEnum
from typing import NamedTuple


class Action(StrEnum):
    POWER_CHECK = "power-check"
    IDENTIFY = "identify"  # and whatever else needs no platters
    SMART = "smart"  # reads SMART or logs
    SELF_TEST = "self-test"
    STOP = "stop"
    START = "start"
    IDLE = "idle"  # any state in which the platters turn
    TIMER = "timer"
    APM = "apm"
    SETTING = "setting"  # SCSI's timers among them
    OTHER = "other"  # the command is not understood, so it may have begun a self-test


_SCSI = {
    0x03: Action.POWER_CHECK,  # REQUEST SENSE
    # TEST UNIT READY, INQUIRY, MODE SENSE, READ CAPACITY, REPORT LUNS and OPERATION CODES, and Prolific's registers
    **dict.fromkeys((0x00, 0x12, 0x1A, 0x5A, 0x25, 0x9E, 0xA0, 0xA3, 0xD7), Action.IDENTIFY),
    **dict.fromkeys((0x4D, 0x37, 0xB7, 0x1C), Action.SMART),  # LOG SENSE, READ DEFECT DATA, RECEIVE DIAGNOSTIC RESULTS
    **dict.fromkeys((0x15, 0x55), Action.SETTING),  # MODE SELECT
    0x1D: Action.SELF_TEST,  # SEND DIAGNOSTIC
}
_POWER_CONDITIONS = {
    0x1: Action.START,
    **dict.fromkeys((0x2, 0xA), Action.IDLE),
    **dict.fromkeys((0x0, 0x3, 0x5, 0xB), Action.STOP),
    0x7: Action.TIMER,
}
_ATA = {  # with the older codes that hdparm falls back on
    **dict.fromkeys((0xE5, 0x98), Action.POWER_CHECK),
    **dict.fromkeys((0xEC, 0xA1, 0xFD), Action.IDENTIFY),  # FDh reads a JMicron bridge's own registers
    **dict.fromkeys((0xB0, 0x2F, 0x47, 0x3F, 0x57), Action.SMART),  # to read an SCT log, smartctl first writes one
    **dict.fromkeys((0xE0, 0x94, 0xE2, 0x96, 0xE6, 0x99), Action.STOP),
    **dict.fromkeys((0xE1, 0x95), Action.IDLE),
    **dict.fromkeys((0xE3, 0x97), Action.TIMER),
}
_ATA_FEATURES = {
    (0xB0, 0xD4): Action.SELF_TEST,
    (0xEF, 0x05): Action.APM,
    (0xEF, 0x85): Action.APM,
    (0xEF, 0x4A): Action.TIMER,  # extended power conditions
}


class _Offsets(NamedTuple):
    """Where a pass-through command keeps the registers of the ATA command inside it."""

    command: int
    feature: int
    sectors: int
    low_lba: int


_START_STOP_UNIT, _SUNPLUS, _CYPRESS = 0x1B, 0xF8, 0x24
_PASS_THROUGHS = {
    0x85: _Offsets(14, 4, 6, 8),  # the standard's 16 bytes
    0xA1: _Offsets(9, 3, 4, 5),  # the standard's 12 bytes
    0xDF: _Offsets(11, 5, 6, 7),  # JMicron
    _SUNPLUS: _Offsets(11, 5, 6, 7),
    _CYPRESS: _Offsets(12, 6, 7, 8),
    0xD8: _Offsets(15, 3, 10, 11),  # Prolific
}


def action_of(cdb: bytes) -> Action:
    if len(cdb) < 6:
        return Action.OTHER
    cdb = cdb.ljust(16, b"\0")
    if cdb[0] == _START_STOP_UNIT:
        return _action_of_start_stop(cdb)
    if cdb[0] in _PASS_THROUGHS:
        return _action_of_pass_through(cdb)
    return _SCSI.get(cdb[0], Action.OTHER)


def _action_of_start_stop(cdb: bytes) -> Action:
    condition, modifier, start_bit = cdb[4] >> 4, cdb[3] & 0xF, cdb[4] & 1
    if condition in (0x3, 0xB) and modifier == 1:  # standby_y, in which the platters still turn
        return Action.IDLE
    if condition == 0 and start_bit:
        return Action.START
    return _POWER_CONDITIONS.get(condition, Action.OTHER)


def _action_of_pass_through(cdb: bytes) -> Action:
    only_for_the_bridge = (cdb[0] == _SUNPLUS and cdb[2] in (0x21, 0x23)) or (cdb[0] == _CYPRESS and cdb[2] & 1)
    if only_for_the_bridge:  # the command gets or sets the bridge's own registers
        return Action.IDENTIFY
    command, feature, sectors, low_lba = (cdb[at] for at in _PASS_THROUGHS[cdb[0]])
    if (command, feature, low_lba & 0xF) == (0xEF, 0x4A, 1):  # go to a power condition, of which 0 is standby_z
        return Action.IDLE if sectors else Action.STOP
    return _ATA_FEATURES.get((command, feature)) or _ATA.get(command, Action.OTHER)
