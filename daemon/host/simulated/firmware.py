"""What a simulated disk answers to SCSI and ATA commands. It reads their bytes, as a real one would."""

from typing import TYPE_CHECKING

from spinwise.daemon.protocols.messages import Response

if TYPE_CHECKING:
    from spinwise.daemon.host.simulated.platters import SimulatedDisk

GOOD = Response(0)
SAT, JMICRON = 0x85, 0xDF  # the operation codes that carry an ATA command
_REGISTERS_AT = {SAT: (14, 4, 6, 8), JMICRON: (11, 5, 6, 7)}  # command, feature, count and low LBA byte


def sense(key: int, code: int = 0, qualifier: int = 0, descriptors: bool = False) -> bytes:
    if descriptors:
        return bytes([0x72, key, code, qualifier, 0, 0, 0, 0])
    return bytes([0x70, 0, key, 0, 0, 0, 0, 10, 0, 0, 0, 0, code, qualifier, 0, 0, 0, 0])


UNKNOWN_COMMAND = Response(2, sense(5, 0x20))
INVALID_FIELD = Response(2, sense(5, 0x24))
NO_POWER = Response(2, sense(2, 0x04, 0x1C))  # "additional power use not yet granted"
ABORTED = Response(2, sense(0xB))  # how an ATA disk rejects a command


def ata_cdb(command: int, feature: int = 0, count: int = 0, lba: int = 0, carrier: int = SAT) -> bytes:
    cdb = bytearray([carrier]).ljust(16 if carrier == SAT else 12, b"\0")
    for at, value in zip(_REGISTERS_AT[carrier], (command, feature, count, lba), strict=True):
        cdb[at] = value
    return bytes(cdb)


def respond(disk: "SimulatedDisk", cdb: bytes, by: str) -> Response:
    if disk.fragile and ((cdb[0] == 0x12 and cdb[1] & 1) or (cdb[0] == 0x03 and cdb[4] > 18)):
        disk.reset("a query hung its bridge")
        return Response(None)
    if cdb[0] in _WITHOUT_PLATTERS:
        return _WITHOUT_PLATTERS[cdb[0]](disk, cdb)
    if cdb[0] == 0x1B:
        return _start_stop(disk, cdb, by)
    if cdb[0] == 0x28:
        return _read(disk, by)
    if disk.needs_start:
        disk.start(by)  # the kernel does, when the disk says that it is not ready
    if cdb[0] == disk.carrier and disk.ata != "rejects":
        command, feature, count, lba = (cdb[at] for at in _REGISTERS_AT[cdb[0]])
        return _ata(disk, command, feature, count, lba, by)
    if cdb[0] not in (0x4D, 0xB7, 0x1D) or not disk.log_pages:
        return UNKNOWN_COMMAND
    disk.start(by)
    if cdb[0] == 0x1D:
        disk.begin_self_test()
        return GOOD
    if cdb[0] == 0xB7:
        return Response(0, data=bytes([0, 0x0C, 0, 0]) + (8 * disk.grown_defects).to_bytes(4))
    return _log_page(disk, cdb[2] & 0x3F)


def _read(disk: "SimulatedDisk", by: str) -> Response:
    if disk.needs_start:
        disk.harm.append("a read was sent while it needed a start command")
        return Response(2, sense(2, 0x04, 0x02))
    if disk.lacks_power:
        return NO_POWER
    disk.start(by)
    return GOOD


def _start_stop(disk: "SimulatedDisk", cdb: bytes, by: str) -> Response:
    condition, modifier = cdb[4] >> 4, cdb[3] & 0xF
    to_idle_c = condition in (0x2, 0xA) and modifier == 2
    if condition and (not disk.takes_power_conditions or disk.info.bus == "ata"):  # libata refuses them
        return INVALID_FIELD
    if to_idle_c and (not disk.has_idle_c or disk.slowing == "rejects"):
        return INVALID_FIELD
    if condition in (1, 2, 3, 7):
        disk.switch_timers(on=condition == 7)
    if to_idle_c:
        disk.slow_down(by)
    elif condition in (1, 2) or (not condition and cdb[4] & 1):
        if disk.lacks_power and disk.refuses_start_too:
            return NO_POWER
        disk.needs_start = False
        disk.start(by)
    elif condition in (0, 3, 0xB):
        disk.stop(needs_start=not condition or disk.standby_needs_start, by=by)
    return GOOD


def _request_sense(disk: "SimulatedDisk", cdb: bytes) -> Response:
    key, code = 0, (0, 0)
    if disk.reports_sense and not disk.asked():
        key, code = (2, (0x04, 0x02)) if disk.needs_start else (0, (0x5E, disk.standby_qualifier))
    elif disk.reports_sense and disk.slow:
        code = (0x5E, 0x0A if disk.standby_y else 0x08)
    elif disk.reports_sense and (disk.parked or disk.idle_qualifier):
        code = (0x5E, 0x05 if disk.parked else disk.idle_qualifier)
    return Response(0, data=sense(key, *code, descriptors=disk.sense_format == "descriptor"))


def _inquiry(disk: "SimulatedDisk", cdb: bytes) -> Response:
    if not cdb[1] & 1:
        return Response(0, data=bytes(36))
    pages = {0xB1: bytes([*_rate(disk).to_bytes(2), 0, _form(disk)])}
    if disk.has_idle_c:
        pages[0x8A] = bytes([0x03, 0x07, *bytes(10), *round(disk.speed_up_s * 1000).to_bytes(2)])
    if not disk.log_pages or (page := pages.get(cdb[2])) is None:
        return INVALID_FIELD
    return Response(0, data=bytes([0, cdb[2], 0, len(page)]) + page)


def _mode_sense(disk: "SimulatedDisk", cdb: bytes) -> Response:
    if not disk.log_pages or cdb[2] & 0x3F != 0x1A:
        return INVALID_FIELD
    on = bool(disk.standby_s) | bool(disk.idle_b_s) << 2 | bool(disk.idle_c_s) << 3
    idle_c_s = disk.idle_c_default_s if cdb[2] >> 6 == 2 or not disk.idle_c_s else disk.idle_c_s
    timers = (0, disk.standby_s, disk.idle_b_s, idle_c_s * disk.has_idle_c)
    page = bytes([0x9A, 38, 0, on]) + b"".join(round(10 * timer_s).to_bytes(4) for timer_s in timers)
    return Response(0, data=bytes([0, 46, *bytes(6)]) + page.ljust(40, b"\0"))


def _test_unit_ready(disk: "SimulatedDisk", cdb: bytes) -> Response:
    return Response(2, sense(2, 0x04, 0x02)) if disk.needs_start else GOOD


_WITHOUT_PLATTERS = {0x00: _test_unit_ready, 0x03: _request_sense, 0x12: _inquiry, 0x5A: _mode_sense}


def _log_page(disk: "SimulatedDisk", page: int) -> Response:
    counts = (disk.rated_starts, disk.starts, disk.rated_head_loads, disk.head_loads)
    pages = {
        0x0D: {0: bytes([0, disk.temperature_c])},
        0x0E: {code: count.to_bytes(4) for code, count in enumerate(counts, 3)} if disk.odometer else None,
        0x10: {1: bytes([0x4F if disk.self_testing else 0x40]).ljust(16, b"\0")},
        0x15: None if disk.hours is None else {0: (60 * disk.hours).to_bytes(4).ljust(12, b"\0")},
        0x2F: {0: bytes([0x5D * disk.failing, 0, disk.temperature_c])},
    }
    if page == 0:
        body = bytes([0, *filter(pages.get, pages)])
    elif parameters := pages.get(page):
        body = b"".join(code.to_bytes(2) + bytes([3, len(value)]) + value for code, value in parameters.items())
    else:
        return INVALID_FIELD
    return Response(0, data=bytes([page, 0]) + len(body).to_bytes(2) + body)


def _ata(disk: "SimulatedDisk", command: int, feature: int, count: int, lba: int, by: str) -> Response:
    if command == 0xE5:
        return _registers(disk, count=_power_code(disk))
    if command == 0xEC:
        return Response(0, data=_identity(disk))
    if command == 0xB0 and disk.smart_enabled:
        disk.start(by)
        return _smart(disk, feature)
    if command == 0x2F and lba == 0x08 and disk.has_idle_c:
        disk.start(by)
        return Response(0, data=_power_conditions(disk)[: 512 * count])
    if command == 0xE0:
        if disk.ata == "obeys":
            disk.stop(by=by)
    elif (command, feature, count, lba) == (0xEF, 0x4A, 0x83, 1):
        if not (disk.has_idle_c and disk.conditions_enabled) or disk.slowing == "rejects":
            return ABORTED
        disk.slow_down(by)
    elif command == 0xE3:  # IDLE, which sets the standby timer
        disk.start(by)
        disk.standby_s = 5.0 * count
    elif (command, feature) == (0xEF, 0x05) and disk.apm is not None:
        disk.apm = count
    else:
        return ABORTED
    return _registers(disk)


def _power_code(disk: "SimulatedDisk") -> int:
    if not disk.asked():
        return disk.standby_code
    return (0x01 if disk.standby_y else 0x83) if disk.slow else 0x82 if disk.parked else disk.idle_code


def _identity(disk: "SimulatedDisk") -> bytes:
    valid, has_apm = 0x4000, disk.apm is not None
    words = {82: 1, 83: valid | has_apm << 3, 85: disk.smart_enabled, 87: valid, 168: _form(disk), 217: _rate(disk)}
    words |= {86: 0x8000 | (disk.apm not in (None, 255)) << 3, 91: disk.apm or 0}
    words |= {119: valid | disk.has_idle_c << 7, 120: valid | (disk.has_idle_c and disk.conditions_enabled) << 7}
    serial = disk.stated_serial.rjust(20).encode()
    words |= {10 + number: int.from_bytes(serial[2 * number : 2 * number + 2]) for number in range(10)}
    return b"".join(int(words.get(number, 0)).to_bytes(2, "little") for number in range(256))


def _power_conditions(disk: "SimulatedDisk") -> bytes:
    def descriptor(current_s: float, default_s: float = 0.0, recovery_s: float = 0.0) -> bytes:
        times = (round(10 * each_s).to_bytes(4, "little") for each_s in (default_s, 0, current_s, recovery_s))
        return (bytes([0, 0xE0 | bool(current_s) << 2, 0, 0]) + b"".join(times)).ljust(64, b"\0")

    idle = descriptor(0) + descriptor(disk.idle_b_s) + descriptor(disk.idle_c_s, disk.idle_c_default_s, disk.speed_up_s)
    return idle.ljust(960, b"\0") + descriptor(disk.standby_s)


def attributes(disk: "SimulatedDisk") -> dict[int, tuple[int, int]]:
    """Each one's normalised and raw value."""
    raw = {5: disk.reallocated, 9: disk.hours, 12: disk.power_cycles, 22: 100 if disk.helium else None}
    raw |= {194: disk.temperature_c, 197: disk.pending, 198: disk.uncorrectable, 199: disk.crc_errors}
    cycles = {4: (disk.starts_normalised, disk.starts), 193: (disk.head_loads_normalised, disk.head_loads)}
    told = {number: (100, value) for number, value in raw.items() if value is not None}
    return told | cycles if disk.odometer else told


def self_test_status(disk: "SimulatedDisk") -> int:
    if not disk.self_testing:
        return 0xF0 if disk.self_test_stuck else 0
    tenths = int(min(10 * (disk.self_test_until_s - disk.now_s) / disk.self_test_s, 9))
    return 0xF0 | max(tenths, not disk.self_test_stuck)


def _smart(disk: "SimulatedDisk", feature: int) -> Response:
    if feature == 0xD4:
        disk.begin_self_test()
    if feature != 0xD0:
        return _registers(disk, lba=(0xF4, 0x2C) if disk.failing else (0x4F, 0xC2))
    sector = bytearray(512)
    for place, (number, (gauge, raw)) in enumerate(attributes(disk).items()):
        sector[2 + 12 * place : 13 + 12 * place] = bytes([number, 0, 0, gauge, gauge]) + raw.to_bytes(6, "little")
    sector[363], sector[367] = self_test_status(disk), 0x11  # it can run self-tests
    return Response(0, data=bytes(sector))


def _registers(disk: "SimulatedDisk", count: int = 0, lba: tuple[int, int] = (0, 0)) -> Response:
    descriptor = bytes([0x09, 12, 0, 0, 0, count, 0, 0, 0, lba[0], 0, lba[1], 0x40, 0x50])
    forms = {
        "descriptor": Response(2, bytes([0x72, 1, 0, 0x1D, 0, 0, 0, 14]) + descriptor),
        "fixed": Response(2, bytes([0xF0, 0, 1, 0, 0x50, 0x40, count, 10, 0, 0, *lba, 0, 0x1D, 0, 0, 0, 0])),
        "zeroed": Response(2, sense(1, 0, 0x1D)),
        "none": GOOD,
    }
    return forms[disk.sense_format]


def _rate(disk: "SimulatedDisk") -> int:
    return {None: 0, 0: 1}.get(disk.stated_rpm, disk.stated_rpm or 0)


def _form(disk: "SimulatedDisk") -> int:
    return {3.5: 2, 2.5: 3}.get(disk.stated_inches or 0, 0)
