"""SCSI commands, and what their responses mean, by the SPC and SBC standards.

A response that is not understood counts as no evidence.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from spinwise.daemon.protocols.messages import INCHES, Command, Receipt, Response, Says

NO_SENSE, RECOVERED, NOT_READY, ILLEGAL_REQUEST, ABORTED = 0x0, 0x1, 0x2, 0x5, 0xB  # sense keys
ATA_REGISTERS_FOLLOW = (0x00, 0x1D)  # the additional sense code and qualifier of an ATA command's answer
UNIT_ATTENTION = 0x6  # the sense key with which a disk reports a reset or a change, once
START_REQUIRED = (0x04, 0x02)
BECOMING_READY = ((0x04, 0x01), (0x04, 0x11))  # The kernel repeats a request that gets one of these, and fails 04/1C.
CHECK_CONDITION = 0x02  # the status that comes with sense data
IN_PROGRESS = 0xF  # a self-test's result, in the ATA standard too


def _start_stop(name: str, condition: int, modifier: int = 0) -> Command:
    return Command(f"START STOP UNIT ({name})", bytes([0x1B, 0, 0, modifier, condition << 4, 0]))


def log_page(page: int) -> Command:
    """The command that reads a log page's cumulative values."""
    return Command(f"LOG SENSE {page:02X}h", bytes([0x4D, 0, 0x40 | page, 0, 0, 0, 0, 0x01, 0xFC, 0]), 0x1FC)


def media_read(number: int) -> Command:
    """The command that reads one block. Its buffer holds a block of any size that Linux takes."""
    return Command("READ", bytes([0x28, 0, *number.to_bytes(4), 0, 0, 1, 0]), 4096)


TEST_UNIT_READY = Command("TEST UNIT READY", bytes(6))
START = Command("START STOP UNIT (start)", bytes([0x1B, 0, 0, 0, 1, 0]))
REQUEST_SENSE = Command("REQUEST SENSE", bytes([0x03, 0, 0, 0, 18, 0]), 18)  # asking for more hangs some bridges
STOP = _start_stop("stop", 0)
STANDBY = _start_stop("standby", 3)
IDLE_C = _start_stop("idle_c", 2, 2)
# STANDBY and IDLE_C switch the disk's own timers off, and LU_CONTROL switches them on again.
LU_CONTROL = _start_stop("LU control", 7)
CHARACTERISTICS = Command("INQUIRY B1h", bytes([0x12, 1, 0xB1, 0, 64, 0]), 64)
POWER_CONDITION_VPD = Command("INQUIRY 8Ah", bytes([0x12, 1, 0x8A, 0, 18, 0]), 18)
POWER_CONDITION_PAGE = Command("MODE SENSE 1Ah", bytes([0x5A, 0x08, 0x1A, 0, 0, 0, 0, 0, 64, 0]), 64)
POWER_CONDITION_DEFAULTS = Command("MODE SENSE 1Ah (defaults)", bytes([0x5A, 0x08, 0x9A, 0, 0, 0, 0, 0, 64, 0]), 64)
DEFECTS = Command("READ DEFECT DATA", bytes([0xB7, 0x0C, 0, 0, 0, 0, 0, 0, 0, 8, 0, 0]), 8)  # the grown list's header
SUPPORTED_LOG_PAGES = log_page(0x00)

_SELF_TEST = (0x04, 0x09)
# The power states, by additional sense code and qualifier. 5Eh 00h, "low power condition on", is left out because it
# does not say which condition is on.
_STATES = {
    **{(0x5E, qualifier): Says.STANDBY for qualifier in (0x02, 0x04, 0x43, 0x45)},
    **{(0x5E, qualifier): Says.SLOW for qualifier in (0x07, 0x08, 0x09, 0x0A)},  # idle_c and standby_y
    **{(0x5E, qualifier): Says.SPINNING for qualifier in (0x01, 0x03, 0x05, 0x06, 0x41, 0x42)},
    START_REQUIRED: Says.STANDBY,  # the disk waits for a start command
    (0x04, 0x11): Says.STANDBY,  # the disk waits for its enclosure's permission to start
    (0x04, 0x01): Says.SPINNING,  # becoming ready
    _SELF_TEST: Says.SPINNING,
}


class Sense(NamedTuple):
    key: int
    code: tuple[int, int]  # the additional sense code and its qualifier
    descriptors: bool  # True for descriptor format, and False for fixed format


def sense_of(data: bytes) -> Sense | None:
    """Parses sense data in fixed or in descriptor format. Returns None for anything else."""
    data = data.ljust(14, b"\0")
    if data[0] & 0x7F in (0x72, 0x73):
        return Sense(data[1] & 0xF, (data[2], data[3]), True)
    if data[0] & 0x7F in (0x70, 0x71):
        return Sense(data[2] & 0xF, (data[12], data[13]), False)
    return None


def succeeded(response: Response) -> bool:
    if response.status is None:
        return False
    sense = sense_of(response.sense)
    return response.status == 0 or (sense is not None and sense.key <= RECOVERED)


def rejected(response: Response) -> bool:
    """Whether the disk or its bridge does not know the command, or has the feature switched off."""
    sense = sense_of(response.sense)
    if not response.status or sense is None:
        return response.status == CHECK_CONDITION
    # With any other code it was the link that aborted the command.
    aborted_by_the_disk = sense.key == ABORTED and sense.code in ((0, 0), ATA_REGISTERS_FOLLOW)
    return sense.key == ILLEGAL_REQUEST or aborted_by_the_disk


def receipt(response: Response) -> Receipt:
    if succeeded(response):
        return Receipt.TAKEN
    return Receipt.REJECTED if rejected(response) else Receipt.UNCLEAR


def read_power(response: Response) -> Says | None:
    """Reads the answer to REQUEST SENSE. Returns None if the disk has nothing to report."""
    sense = sense_of(response.data)
    if response.status != 0 or sense is None:
        return Says.UNKNOWN
    if sense.key not in (NO_SENSE, NOT_READY):  # any other key is left over from an earlier command
        return Says.UNKNOWN
    if (sense.key, sense.code) == (NO_SENSE, (0, 0)):
        return None
    return _STATES.get(sense.code, Says.UNKNOWN)


def read_progress(response: Response) -> dict[str, Any]:
    sense = sense_of(response.data)
    return {"self_testing": True} if sense is not None and sense.code == _SELF_TEST else {}


def read_characteristics(response: Response) -> dict[str, Any]:
    page = response.data.ljust(8, b"\0")
    return read_nameplate(int.from_bytes(page[4:6]), page[7]) if page[1] == 0xB1 else {}


def read_nameplate(rate: int, form_factor: int) -> dict[str, Any]:
    """Decodes the rotation rate and the form factor, for which the ATA and SCSI standards have the same codes."""
    rpm = None
    if rate == 1:  # solid state
        rpm = 0
    elif 0x400 < rate < 0xFFFF:
        rpm = rate
    return {"rpm": rpm, "inches": INCHES.get(form_factor & 0xF)}


def read_conditions_supported(response: Response) -> dict[str, Any]:
    if len(page := response.data) < 18 or page[1] != 0x8A:
        return {}
    recovery_ms = int.from_bytes(page[16:18])
    told = {"has_idle_c": bool(page[5] & 0x04), "idle_c_recovery_s": recovery_ms / 1000 or None}
    return {**told, "conditions_enabled": True}  # SCSI has no switch that disables all power conditions


def read_timers(response: Response) -> dict[str, Any]:
    if not (page := _power_condition_page(response.data)):
        return {}
    places = {"standby_s": (0x01, 8), "idle_b_s": (0x04, 12), "idle_c_s": (0x08, 16)}
    return {key: int.from_bytes(page[at : at + 4]) / 10 if page[3] & on else 0.0 for key, (on, at) in places.items()}


def read_default_timers(response: Response) -> dict[str, Any]:
    return {"idle_c_default_s": int.from_bytes(_power_condition_page(response.data)[16:20]) / 10 or None}


def read_defects(response: Response) -> dict[str, Any]:
    if len(header := response.data) < 8:
        return {}
    only_grown_defects, list_format = header[1] & 0x18 == 0x08, header[1] & 0x07
    if not only_grown_defects or list_format > 5:  # the higher formats are the maker's own
        return {}
    entry_bytes = 4 if list_format == 0 else 8
    return {"grown_defects": int.from_bytes(header[4:8]) // entry_bytes}


def read_supported_pages(response: Response) -> dict[str, Any]:
    pages = _log_body(response.data, 0x00)
    return {"log_pages": tuple(pages)} if pages else {}


def read_hours(response: Response) -> dict[str, Any]:
    """Reads the power-on time from the log page of background scans, 15h, which counts it in minutes."""
    value = dict(_parameters(response.data, 0x15)).get(0, b"")
    return {"hours": int.from_bytes(value[:4]) // 60} if len(value) >= 4 else {}


def read_self_tests(response: Response) -> dict[str, Any]:
    latest = dict(_parameters(response.data, 0x10)).get(1)
    return {"self_testing": latest[0] & 0xF == IN_PROGRESS} if latest else {}


def read_cycles(response: Response) -> dict[str, Any]:
    counts = {code: int.from_bytes(value) for code, value in _parameters(response.data, 0x0E) if len(value) == 4}
    known = {code: count for code, count in counts.items() if count != 0xFFFFFFFF}
    ratings = {"rated_cycles": known.get(3) or None, "rated_head_loads": known.get(5) or None}
    return {"starts": known.get(4), "head_loads": known.get(6), **ratings}


def read_temperature(response: Response) -> dict[str, Any]:
    value = dict(_parameters(response.data, 0x0D)).get(0, b"")
    return {"temperature_c": value[1]} if len(value) >= 2 and value[1] != 0xFF else {}


def read_exceptions(response: Response) -> dict[str, Any]:
    value = dict(_parameters(response.data, 0x2F)).get(0)
    return {"passed": value[0] != 0x5D} if value else {}  # "failure prediction threshold exceeded"


def _power_condition_page(data: bytes) -> bytes:
    page = data[8 + int.from_bytes(data[6:8]) :]  # some disks send block descriptors unasked
    is_whole_page = len(page) >= 12 and page[0] & 0x7F == 0x1A and page[1] >= 10
    return page[: 2 + page[1]] if is_whole_page else b""


def _log_body(data: bytes, page: int) -> bytes:
    return data[4 : 4 + int.from_bytes(data[2:4])] if data[:1] and data[0] & 0x3F == page else b""


def _parameters(data: bytes, page: int) -> Iterator[tuple[int, bytes]]:
    body = _log_body(data, page)
    while len(body) >= 4:
        yield int.from_bytes(body[:2]), body[4 : 4 + body[3]]
        body = body[4 + body[3] :]
