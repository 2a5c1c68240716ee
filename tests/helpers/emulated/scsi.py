"""SCSI commands (SPC and SBC), as a SAS disk answers them, or whatever translates for an ATA disk."""

import struct
import time

from emulated import ata, sense
from emulated.kinds import CELSIUS, DEFAULT_TIMERS_S, HOURS, ISCSI, RATED_LOADS, RATED_STARTS, SPEED_UP_S, USB_LINKS
from emulated.sense import CheckCondition, fixed

MOST_BLOCKS = 1024  # in one request
HANG_S = 40  # longer than any sender waits
# By START STOP UNIT's power condition and modifier. Ah and Bh lead where 2 and 3 do, by running a timer down.
TARGETS = {(2, 0): "idle_a", (2, 1): "idle_b", (2, 2): "idle_c", (3, 0): "standby", (3, 1): "standby_y"}
# In the power condition mode page: each timer's enable bit, in the order of the timers.
TIMER_BITS = {"idle_a": 2, "standby": 1, "idle_b": 4, "idle_c": 8, "standby_y": 0x100}


def execute(spindle, cdb, data):
    """Returns the data for the host, or raises CheckCondition."""
    name, answer = COMMANDS.get(cdb[0], (f"scsi {cdb[0]:02x}", _unknown))
    with spindle.lock:
        spindle.note("command", ata.command_in(cdb).name if cdb[0] in ata.PASS_THROUGH else name)
        too_much = (name == "inquiry" and cdb[1] & 1) or (name == "request sense" and cdb[4] > 18)
        if too_much and spindle.kind.fragile and spindle.was_read:  # before that, it is QEMU that asks
            spindle.note("hang", name)
            time.sleep(HANG_S)
        return answer(spindle, cdb, data) or b""


def _refusal(code):
    return CheckCondition(fixed(*code))


def _unknown(spindle, cdb, data):
    raise _refusal(sense.INVALID_OPERATION)


def _pass_through(spindle, cdb, data):
    speaks = spindle.kind.speaks
    if spindle.kind.takes_turns and cdb[0] == 0xA1:
        raise _refusal(sense.INVALID_OPERATION)
    if speaks == ("jmicron" if cdb[0] == ata.JMICRON else "ata"):
        return ata.jmicron(spindle, cdb) if speaks == "jmicron" else ata.pass_through(spindle, cdb)
    # The first is what Linux's uas driver says where it blocks these commands.
    raise _refusal(sense.INVALID_FIELD if speaks == "neither" else sense.INVALID_OPERATION)


def _test_unit_ready(spindle, cdb, data):
    if spindle.condition == "stopped":
        raise _refusal(sense.NEEDS_START)


def _request_sense(spindle, cdb, data):
    kind, code = spindle.kind, sense.NO_SENSE
    if spindle.condition == "stopped":
        code = sense.NEEDS_START
    # Linux does not ask an ATA disk, and neither does an old bridge.
    elif spindle.condition != "active" and not (kind.link == ISCSI or kind.mute or kind.speaks == "jmicron"):
        code = (0x00, 0x5E, sense.LOW_POWER[spindle.condition][not (spindle.timers_on and kind.speaks == "scsi")])
    return sense.described(*code) if cdb[1] & 1 else fixed(*code)


def _start_stop_unit(spindle, cdb, data):
    kind, power_condition, start = spindle.kind, cdb[4] >> 4, cdb[4] & 1
    target = TARGETS.get((power_condition & 7, cdb[3] & 0x0F))
    if power_condition and kind.speaks != "scsi":
        raise _refusal(sense.INVALID_FIELD)
    match power_condition:
        case 0 if start:
            spindle.start("start unit")
        case 0:
            starts_itself = kind.mute or kind.speaks in ("ata", "jmicron")
            spindle.enter("standby" if starts_itself else "stopped", "stop unit")
        case 1:
            spindle.let_timers_run(False, "active condition")
            spindle.start("active condition")
        case 2 | 3 if target == "standby" or (target and kind.conditions):
            spindle.let_timers_run(False, f"{target} condition")
            spindle.enter("stopped" if kind.standby_is_a_stop else target, f"{target} condition")
        case 7:
            spindle.let_timers_run(True, "control to the disk")
        case 0xA | 0xB if target in spindle.timers_s:  # SBC has a disk refuse to run down a timer that is not enabled
            spindle.let_timers_run(True, f"forced {target}")
            spindle.enter(target, f"forced {target}")
        case _:
            raise _refusal(sense.INVALID_FIELD)


def _reach(spindle, cdb, name):
    """Gets the platters ready for a read or a write. Returns the bytes that it is about."""
    if spindle.condition == "stopped" or spindle.lacks_power:
        spindle.note("refused request", name)
        raise _refusal(sense.NEEDS_START if spindle.condition == "stopped" else sense.POWER_NOT_GRANTED)
    if spindle.swap_untold:
        spindle.swap_untold = False
        raise _refusal(sense.MEDIUM_CHANGED)
    if spindle.start(name) and spindle.kind.sense_on_waking:
        spindle.note("failed request", name)
        raise _refusal(spindle.kind.sense_on_waking)
    first, count = struct.unpack_from(">2xQI" if cdb[0] & 0x80 else ">2xIxH", cdb)
    return slice(first * 512, (first + count) * 512)


def _read(spindle, cdb, data):
    spindle.was_read = True
    return spindle.data[_reach(spindle, cdb, "read")]


def _write(spindle, cdb, data):
    spindle.data[_reach(spindle, cdb, "write")] = data


def _inquiry(spindle, cdb, data):
    kind = spindle.kind
    translated = kind.speaks == "ata" and kind.link not in USB_LINKS
    names = (b"ATA     Emulated Disk   " if translated else b"EmulatedDisk            ") + b"1.0 "
    if not cdb[1] & 1:
        return bytes([0, 0x80 if kind.removable else 0, 6, 2, 91, 0, 0, 2]) + names + bytes(60)
    pages = {
        0x80: kind.serial.encode(),
        0x83: bytes([1, 3, 0, 8]) + kind.wwn.to_bytes(8),
        0xB0: struct.pack(">4xI52x", MOST_BLOCKS),
    }
    if kind.link not in USB_LINKS:
        pages[0xB1] = struct.pack(">HxB56x", kind.rpm, kind.form_factor)
    if kind.conditions and kind.speaks == "scsi":  # it has them all, and these are their recovery times
        times_ms = (round(1000 * time_s) for time_s in (kind.spin_up_s, kind.spin_up_s, SPEED_UP_S, 0, 0.4, SPEED_UP_S))
        pages[0x8A] = struct.pack(">BB6H", 0x03, 0x07, *times_ms)
    if translated:
        pages[0x89] = bytes(4) + names + b"\x34" + bytes(19) + b"\xec" + bytes(3) + ata.identity(spindle)
    pages[0x00] = bytes([0x00, *sorted(pages)])
    if cdb[2] not in pages:
        raise _refusal(sense.INVALID_FIELD)
    return struct.pack(">xBH", cdb[2], len(pages[cdb[2]])) + pages[cdb[2]]


def _mode_sense(spindle, cdb, data):
    pages = {
        0x08: b"\x08\x12\x04" + bytes(17),  # the write cache is on
        0x0A: b"\x0a\x0a" + bytes(10),
        0x1C: b"\x1c\x0a\x10\x06" + bytes(8),  # failures are predicted, and reported on request
    }
    if spindle.kind.conditions and spindle.kind.speaks == "scsi":
        pages[0x1A] = _power_condition_page(spindle, cdb[2] >> 6)
    found = b"".join(page for code, page in sorted(pages.items()) if cdb[2] & 0x3F in (code, 0x3F))
    if not found or cdb[3]:
        raise _refusal(sense.INVALID_FIELD)
    return (struct.pack("B3x", len(found) + 3) if cdb[0] == 0x1A else struct.pack(">H6x", len(found) + 6)) + found


def _power_condition_page(spindle, control):
    """Control 2 asks for the defaults, and 3 for what is saved."""
    on_s = spindle.saved_timers_s if control == 3 else spindle.timers_s
    timers_s = DEFAULT_TIMERS_S | ({} if control == 2 else on_s)
    tenths = (round(10 * timers_s[name]) for name in TIMER_BITS)
    return struct.pack(">BBH5I16x", 0x9A, 0x26, sum(map(TIMER_BITS.get, on_s)), *tenths)


def _mode_select(spindle, cdb, data):
    spindle.note("lasting change", "mode select")
    # The page follows a header and any block descriptors.
    page, save = data[4 + data[3] :] if cdb[0] == 0x15 else data[8 + int.from_bytes(data[6:8]) :], cdb[1] & 1
    if not (spindle.kind.conditions and spindle.kind.speaks == "scsi" and page[:2] == b"\x1a\x26"):
        raise _refusal(sense.INVALID_PARAMETER)
    if save:
        spindle.start("mode select")  # as on many drives, which keep saved pages on the platters
    bits, *tenths = struct.unpack_from(">2xH5I", page)
    for (name, bit), value in zip(TIMER_BITS.items(), tenths, strict=True):
        spindle.set_timer(name, value / 10 if bits & bit else None, save)


def _log_sense(spindle, cdb, data):
    if spindle.kind.speaks != "scsi":
        raise _refusal(sense.INVALID_OPERATION)
    page = cdb[2] & 0x3F
    if page == 0x00 and not cdb[3]:
        body = bytes([0x00, *_log_pages(spindle)])
    elif page in _log_pages(spindle) and not cdb[3]:
        if spindle.condition != "stopped":
            spindle.start("log sense")
        parameters = _log_pages(spindle)[page].items()
        body = b"".join(struct.pack(">HBB", code, 3, len(value)) + value for code, value in parameters)
    else:
        raise _refusal(sense.INVALID_FIELD)
    return struct.pack(">BxH", page, len(body)) + body


def _log_pages(spindle):
    counts = (RATED_STARTS, spindle.starts, RATED_LOADS, spindle.loads)
    newest_test = (b"\x4f" if spindle.self_testing else b"").ljust(16, b"\0")  # background extended, in progress
    return {
        0x0D: {0: bytes([0, CELSIUS]), 1: bytes([0, 60])},
        0x0E: {1: b"202001", 2: b"      ", **{code: count.to_bytes(4) for code, count in enumerate(counts, 3)}},
        0x10: {1: newest_test, **dict.fromkeys(range(2, 21), bytes(16))},
        **({0x15: {0: (60 * HOURS).to_bytes(4) + bytes(8)}} if spindle.kind.scan_log else {}),
        0x2F: {0: bytes([0, 0, CELSIUS, 0])},
    }


def _send_diagnostic(spindle, cdb, data):
    spindle.start("send diagnostic")
    spindle.self_testing = cdb[1] >> 5 in (1, 2)  # in the background, short or extended


def _service_action(spindle, cdb, data):
    if cdb[1] & 0x1F != 0x10:  # READ CAPACITY (16)
        raise _refusal(sense.INVALID_FIELD)
    return struct.pack(">QI20x", spindle.kind.blocks - 1, 512)


COMMANDS = {
    0x00: ("test unit ready", _test_unit_ready),
    0x03: ("request sense", _request_sense),
    0x12: ("inquiry", _inquiry),
    0x1B: ("start stop unit", _start_stop_unit),
    0x1D: ("send diagnostic", _send_diagnostic),
    0x25: ("read capacity", lambda spindle, *_: struct.pack(">II", spindle.kind.blocks - 1, 512)),
    0x35: ("flush", lambda *_: None),
    0x4D: ("log sense", _log_sense),
    0x9E: ("read capacity", _service_action),
    0xA0: ("report luns", lambda *_: struct.pack(">I12x", 8)),
    **dict.fromkeys([0x1A, 0x5A], ("mode sense", _mode_sense)),
    **dict.fromkeys([0x15, 0x55], ("mode select", _mode_select)),
    **dict.fromkeys([0x28, 0x88], ("read", _read)),
    **dict.fromkeys([0x2A, 0x8A], ("write", _write)),
    **dict.fromkeys(ata.PASS_THROUGH, ("ata pass-through", _pass_through)),
}
