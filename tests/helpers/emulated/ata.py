"""ATA commands (ACS) inside SCSI's ATA PASS-THROUGH (SAT), or inside JMicron's own command."""

import struct
from typing import NamedTuple

from emulated.kinds import CELSIUS, DEFAULT_TIMERS_S, HOURS, ISCSI, RATED_LOADS, RATED_STARTS, SPEED_UP_S
from emulated.sense import CheckCondition, TransportError, described, fixed

JMICRON = 0xDF
# Where each form keeps the features, the count, the three lowest bytes of the address, and the command.
PASS_THROUGH = {0xA1: (3, 4, 5, 6, 7, 9), 0x85: (4, 6, 8, 10, 12, 14), JMICRON: (5, 6, 7, 8, 9, 11)}
NAMES = {
    0x2F: "read log",
    0xB0: "smart",
    0xE0: "standby immediate",
    0xE2: "standby",
    0xE3: "idle",
    0xE5: "check power mode",
    0xEC: "identify",
    0xEF: "set features",
    0xFD: "read the bridge's memory",  # JMicron's
}
CONDITION_CODES = {"idle_a": 0x81, "idle_b": 0x82, "idle_c": 0x83, "standby_y": 0x01, "standby": 0x00}
GO_TO, SET_TIMER, SET_STATE, ENABLE_ALL = 1, 2, 3, 4  # the subcommands for extended power conditions
SAVE, ENABLE, IN_MINUTES = 0x10, 0x20, 0x80  # and their flags
CK_COND = 0x20
READY, ERROR, ABORTED = 0x50, 0x01, 0x04
REGISTERS_FOLLOW, COMMAND_ABORTED = (0x01, 0x00, 0x1D), (0x0B, 0x00, 0x00)


class Command(NamedTuple):
    features: int
    count: int
    low: int
    middle: int
    high: int
    name: str


class Reply(NamedTuple):
    data: bytes = b""
    count: int = 0
    address: int = 0
    error: int = 0


def command_in(cdb):
    *registers, code = (cdb[at] for at in PASS_THROUGH[cdb[0]])
    return Command(*registers, NAMES.get(code, f"ata {code:02x}"))


def pass_through(spindle, cdb):
    reply = _answer(spindle, command_in(cdb))
    if reply.error or cdb[2] & CK_COND:
        raise CheckCondition(_registers(spindle.kind, reply), reply.data)
    return reply.data


def jmicron(spindle, cdb):
    """The bridge keeps the disk's registers in its memory, where a second command fetches them."""
    command = command_in(cdb)
    if command.name == "read the bridge's memory":
        if cdb[6:8] == b"\x72\x0f":
            return b"\x04"  # a disk is on the first port
        last = spindle.registers or Reply()
        low, middle, high = last.address.to_bytes(3, "little")
        return struct.pack("B3xBxB3xB2xBBx", last.count, middle, low, high, last.error, READY | bool(last.error))
    reply = spindle.registers = _answer(spindle, command)
    if reply.error:
        raise CheckCondition(fixed(*COMMAND_ABORTED))
    return reply.data or reply.address.to_bytes(3)[:1]  # which is how it gives SMART's verdict


def _answer(spindle, command):
    kind = spindle.kind
    match command.name:
        case "identify":
            return Reply(identity(spindle))
        case "check power mode" if spindle.condition == "idle_b" and not spindle.conditions_enabled:
            return Reply(count=0x80)  # APM has parked it, which is plain idle
        case "check power mode":
            return Reply(count=CONDITION_CODES.get(spindle.condition, kind.spinning_code))
        case "standby immediate":
            if spindle.stops_to_lose:
                spindle.stops_to_lose -= 1
                spindle.note("transport error", command.name)
                raise TransportError
            spindle.enter("standby", command.name)
            return Reply()
        case "idle" | "standby":
            spindle.set_timer("standby", (5 * command.count if command.count <= 240 else 1800) or None, save=False)
            spindle.start("idle") if command.name == "idle" else spindle.enter("standby", "standby")
            return Reply()
        case "smart" if kind.smart:
            spindle.start("smart")  # as on many drives, which keep this data on the platters
            return _smart(spindle, command.features, command.low)
        case "read log" if kind.conditions and command.low in (0x00, 0x08):
            spindle.start("read log")
            log = _conditions_log(spindle) if command.low else struct.pack("<H14xH494x", 1, 2)
            return Reply(log[512 * command.middle :][: 512 * command.count])
        case "set features" if kind.conditions and command.features == 0x4A:
            return _power_conditions(spindle, command)
        case "set features" if kind.apm and command.features in (0x05, 0x85) and not spindle.conditions_enabled:
            spindle.note("lasting change", "set features")
            spindle.apm = command.count if command.features == 0x05 else None
            return Reply()
    return Reply(error=ABORTED)


def _power_conditions(spindle, command):
    condition = next((name for name, code in CONDITION_CODES.items() if code == command.count), None)
    subcommand, enable, save = command.low & 0x0F, command.low & ENABLE, bool(command.low & SAVE)
    if subcommand != GO_TO:
        spindle.note("lasting change", "set features")
    if subcommand == ENABLE_ALL:
        spindle.conditions_enabled, spindle.apm = True, None
    elif not (condition and spindle.conditions_enabled and subcommand in (GO_TO, SET_TIMER, SET_STATE)):
        return Reply(error=ABORTED)
    elif subcommand == GO_TO:
        spindle.enter(condition, "set features")
    else:
        after_s = spindle.timers_s.get(condition, DEFAULT_TIMERS_S[condition])
        if subcommand == SET_TIMER:
            after_s = (command.high << 8 | command.middle) * (60 if command.low & IN_MINUTES else 0.1)
        spindle.set_timer(condition, after_s if enable and after_s else None, save)
    return Reply()


def _conditions_log(spindle):
    log = bytearray(1024)
    for condition, offset in {"idle_a": 0, "idle_b": 64, "idle_c": 128, "standby_y": 896, "standby": 960}.items():
        on, default_s = condition in spindle.timers_s, DEFAULT_TIMERS_S[condition]
        saved_s, timer_s = spindle.saved_timers_s.get(condition, default_s), spindle.timers_s.get(condition, default_s)
        recovery_s = {"idle_a": 0, "idle_b": 0.4, "standby": spindle.kind.spin_up_s}.get(condition, SPEED_UP_S)
        tenths = (round(10 * value_s) for value_s in (default_s, saved_s, timer_s, recovery_s))
        struct.pack_into(
            "<xB2x4I", log, offset, 0xE0 | 0x08 * (condition in spindle.saved_timers_s) | 0x04 * on, *tenths
        )
    return bytes(log)


def _registers(kind, reply):
    code, status = (COMMAND_ABORTED, READY | ERROR) if reply.error else (REGISTERS_FOLLOW, READY)
    low, middle, high = reply.address.to_bytes(3, "little")
    if kind.link == ISCSI:
        fields = [0x09, 0x0C, 0, reply.error, 0, reply.count, 0, low, 0, middle, 0, high, 0x40, status]
        return described(*code, bytes(fields))
    return fixed(*code, bytes([reply.error, status, 0x40, reply.count]), bytes([0, low, middle, high]))


def identity(spindle):
    kind, sector = spindle.kind, bytearray(512)
    for word, length, text in ((10, 20, spindle.serial), (23, 8, "1.0"), (27, 40, "Emulated Disk")):
        letters = text.ljust(length).encode()
        sector[2 * word : 2 * word + length : 2] = letters[1::2]
        sector[2 * word + 1 : 2 * word + length : 2] = letters[::2]
    has_apm, apm_on = 0x08 * bool(kind.apm), 0x08 * bool(spindle.apm)
    extensions = 0x4122 if kind.conditions else 0x4102  # with READ LOG EXT, or without
    words = {
        0: [0x0040],  # not removable
        49: [0x2F00],
        60: [kind.blocks & 0xFFFF, kind.blocks >> 16],
        76: [0x000E],  # SATA
        80: [0x07F0],  # up to ACS-3
        # Supported, then enabled: SMART, power management, the write cache, 48 bits, self-tests and a WWN.
        82: [0x4069, 0x7400 | has_apm, extensions, 0x4068 | kind.smart, 0xB400 | apm_on, extensions],
        91: [spindle.apm or 0],
        100: [kind.blocks & 0xFFFF, kind.blocks >> 16],
        108: struct.unpack(">4H", kind.wwn.to_bytes(8)),
        119: [0x4000 | 0x80 * kind.conditions, 0x4000 | 0x80 * spindle.conditions_enabled],
        168: [kind.form_factor],
        217: [kind.rpm],
        255: [0xA5],  # a checksum follows
    }
    for word, values in words.items():
        struct.pack_into(f"<{len(values)}H", sector, 2 * word, *values)
    return _summed(sector)


def _smart(spindle, features, address):
    attributes = (  # number, normalised value, threshold, raw value
        (4, max(1, 100 - 100 * spindle.starts // RATED_STARTS), 0, spindle.starts),
        (5, 100, 10, spindle.reallocated),
        (9, 95, 0, HOURS),
        (12, 100, 0, 120),
        (193, max(1, 100 - 100 * spindle.loads // RATED_LOADS), 0, spindle.loads),
        (194, CELSIUS, 0, CELSIUS),
    )
    match features:
        case 0xD0:  # READ DATA
            rows = (struct.pack("<BHBBI3x", number, 0x32, value, value, raw) for number, value, _, raw in attributes)
            sector = bytearray((b"\x10\0" + b"".join(rows)).ljust(512, b"\0"))
            sector[363] = 0xF9 if spindle.self_testing else spindle.kind.after_a_self_test  # F9h: 90% to go
            sector[367] = 0x11  # it can run self-tests
            sector[372:374] = 2, 240  # their minutes
            return Reply(_summed(sector))
        case 0xD1:  # READ THRESHOLDS
            rows = (struct.pack("BB10x", number, threshold) for number, _, threshold, _ in attributes)
            return Reply(_summed((b"\x10\0" + b"".join(rows)).ljust(512, b"\0")))
        case 0xD4:  # EXECUTE OFF-LINE IMMEDIATE: a short or an extended self-test, or else the end of one
            spindle.self_testing = address in (1, 2)
            return Reply()
        case 0xDA:  # RETURN STATUS
            return Reply(address=0xC24F00)  # no threshold is exceeded
    return Reply(error=ABORTED)


def _summed(sector):
    return bytes(sector[:511]) + bytes([-sum(sector[:511]) % 256])
