"""ATA commands inside SCSI ones, and what their responses mean, by the SAT and ACS standards."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from spinwise.daemon.protocols import scsi
from spinwise.daemon.protocols.messages import APM_DISABLED, Command, Response, Says

# SMART commands carry this key in the middle and high bytes of the LBA. A failing disk answers with the second pair.
_SMART_KEY, _SMART_FAILING = (0x4F, 0xC2), (0xF4, 0x2C)
_ERROR_BIT = 0x01  # in the status register
_POWER_MODES = {
    **dict.fromkeys((0x00, 0x40), Says.STANDBY),  # standby_z, and spun down behind a flash cache
    **dict.fromkeys((0x01, 0x83), Says.SLOW),  # standby_y and idle_c
    **dict.fromkeys((0x41, 0x80, 0x81, 0x82, 0xFF), Says.SPINNING),  # idle_a and idle_b among them
}
_COUNTS = {"starts": 4, "hours": 9, "power_cycles": 12, "pending": 197, "uncorrectable": 198, "crc_errors": 199}
_HELIUM_ATTRIBUTES = {22, 23, 24}  # the helium level at HGST and WD, and Toshiba's two helium conditions
# Seagate's helium disks report their pressure as attribute 200. Other makers' disks, in air too, count write errors
# under that number, so the flags must match as well: pre-failure, updated online and self-preserving.
_SEAGATE_PRESSURE, _SEAGATE_PRESSURE_FLAGS = 200, 0x23
_HAS_CHECKSUM = 0xA5  # in the last word of IDENTIFY, whose bytes then add up to zero
_STATUS_RETURN_DESCRIPTOR = 0x09  # the sense descriptor that holds the ATA registers


def _pass_through(name: str, code: int, feature: int = 0, reads: bool = False) -> Command:
    """An ATA PASS-THROUGH (16) command, which either reads one sector or asks for the registers back."""
    mid, high = _SMART_KEY if feature else (0, 0)
    protocol, flags, sectors = (0x08, 0x0E, 1) if reads else (0x06, 0x20, 0)
    cdb = bytes([0x85, protocol, flags, 0, feature, 0, sectors, 0, 0, 0, mid, 0, high, 0, code, 0])
    return Command(name, cdb, 512 * sectors)


CHECK_POWER_MODE = _pass_through("CHECK POWER MODE", 0xE5)
IDENTIFY = _pass_through("IDENTIFY DEVICE", 0xEC, reads=True)
SMART_DATA = _pass_through("SMART READ DATA", 0xB0, 0xD0, reads=True)
SMART_STATUS = _pass_through("SMART RETURN STATUS", 0xB0, 0xDA)
POWER_CONDITIONS = Command("READ LOG EXT 08h", bytes.fromhex("85 09 0e 00 00 00 02 00 08 00 00 00 00 40 2f 00"), 1024)
IDLE_C = Command("SET FEATURES (idle_c)", bytes.fromhex("85 06 20 00 4a 00 83 00 01 00 00 00 00 40 ef 00"))


class Attribute(NamedTuple):
    """A row of the SMART table."""

    normalised: int
    raw: int
    flags: int = 0


class Registers(NamedTuple):
    """The ATA registers that a command returns."""

    status: int = 0
    device: int = 0
    sectors: int = 0
    lba: tuple[int, int] = (0, 0)  # the middle and high bytes


def read_power(response: Response) -> Says:
    registers = _registers(response)
    # A bridge that drops the registers leaves zeroes, which would read as "standby".
    if registers == Registers() or registers.status & _ERROR_BIT:
        return Says.UNKNOWN
    return _POWER_MODES.get(registers.sectors, Says.UNKNOWN)


def read_identity(response: Response) -> dict[str, Any]:
    def word(number: int) -> int:
        return int.from_bytes(response.data[2 * number : 2 * number + 2], "little")

    def valid(number: int) -> bool:
        """Whether the disk has filled the word in. Words 83 and 87 also vouch for the words before them."""
        return word(number) >> 14 == 1

    told = scsi.read_nameplate(word(217), word(168))
    if valid(83) and valid(87):
        told["smart_enabled"] = bool(word(82) & word(85) & 0x01)
        if word(83) & 0x08:
            told["apm"] = word(91) & 0xFF if word(86) & 0x08 else APM_DISABLED
    if valid(119) and word(119) & 0x80:
        told["conditions_enabled"] = bool(word(120) & 0x80)
    return told


def read_serial(response: Response) -> dict[str, Any]:
    """Words 10 to 19 of IDENTIFY hold the serial number, with the two characters of each word swapped."""
    sector = response.data
    if len(sector) < 512 or not any(sector) or (sector[510] == _HAS_CHECKSUM and sum(sector) % 256):
        return {}  # a damaged serial number would pass for another disk's
    words = sector[20:40]
    text = bytes(byte for pair in zip(words[1::2], words[::2], strict=True) for byte in pair).decode("latin-1")
    return {"serial": plain_serial(text)}


def plain_serial(text: str) -> str:
    """The serial number as udev writes it, or "" if the text is no serial number."""
    serial = "_".join(text.strip("\0").split())
    return serial if serial.isascii() and serial.isprintable() and serial.strip("0") else ""


def read_power_conditions(response: Response) -> dict[str, Any]:
    if len(log := response.data) < 1024 or not any(log):
        return {}

    def seconds(at: int) -> float:
        return int.from_bytes(log[at : at + 4], "little") / 10

    places = {"idle_b_s": 64, "idle_c_s": 128, "standby_s": 960}
    timers = {key: seconds(at + 12) if log[at + 1] & 0x84 == 0x84 else 0.0 for key, at in places.items()}
    idle_c = {"idle_c_default_s": seconds(128 + 4) or None, "idle_c_recovery_s": seconds(128 + 16) or None}
    return {**timers, **idle_c, "has_idle_c": bool(log[128 + 1] & 0x80)}


def read_smart_data(response: Response) -> dict[str, Any]:
    if len(data := response.data) < 512 or not any(data):
        return {}
    rows = [data[at : at + 12] for at in range(2, 362, 12)]
    attributes = {row[0]: Attribute(row[3], int.from_bytes(row[5:11], "little"), flags=row[1]) for row in rows}
    return read_smart(data[363], attributes)


def read_smart(self_test: int, attributes: Mapping[int, Attribute]) -> dict[str, Any]:
    """Reads the self-test's status byte and the SMART attributes, which are keyed by their numbers."""
    # Makers keep other counts in the upper bytes of a raw value.
    raw = {number: row.raw & 0xFFFFFF for number, row in attributes.items()}
    gauges = {number: row.normalised for number, row in attributes.items() if 1 <= row.normalised <= 253}
    # The temperature is a signed byte. A disk without a sensor leaves it at 0.
    temperature_c = int.from_bytes([raw.get(194, raw.get(190, 0)) & 0xFF], signed=True)
    testing = self_test >> 4 == scsi.IN_PROGRESS
    return {
        **{key: raw.get(number) for key, number in _COUNTS.items()},
        "self_testing": testing,
        "self_test_left": self_test & 0xF if testing else None,
        "head_loads": raw.get(193, raw.get(225)),
        "head_loads_normalised": gauges.get(193, gauges.get(225)),
        "starts_normalised": gauges.get(4),
        "reallocated": raw[5] & 0xFFFF if 5 in raw else None,
        "temperature_c": temperature_c or None,
        "helium": _is_in_helium(attributes),
    }


def read_smart_status(response: Response) -> dict[str, Any]:
    return {"passed": {_SMART_KEY: True, _SMART_FAILING: False}.get(_registers(response).lba)}


def _is_in_helium(attributes: Mapping[int, Attribute]) -> bool:
    pressure = attributes.get(_SEAGATE_PRESSURE)
    if pressure is not None and pressure.flags == _SEAGATE_PRESSURE_FLAGS:
        return True
    return not _HELIUM_ATTRIBUTES.isdisjoint(attributes)


def _registers(response: Response) -> Registers:
    """Finds the registers in the sense data. They are all zero if the command failed or the bridge dropped them."""
    sense = scsi.sense_of(response.sense)
    if response.status is None or sense is None or sense.key > scsi.RECOVERED:
        return Registers()
    if sense.descriptors:
        return _registers_in_descriptor(response.sense)
    return _registers_in_fixed_format(response.sense, sense)


def _registers_in_fixed_format(data: bytes, sense: scsi.Sense) -> Registers:
    marked_as_valid = sense.code == scsi.ATA_REGISTERS_FOLLOW or data[0] & 0x80
    if len(data) < 12 or not marked_as_valid:
        return Registers()
    if any(data[3:7]):
        return Registers(data[4], data[5], data[6], (data[10], data[11]))
    # Until Linux 6.11 and its backports, libata wrote the registers 8 bytes in, and the LBA past the end of the sense.
    return Registers(data[9], data[10], data[11], (data[18], data[19]) if len(data) >= 20 else (0, 0))


def _registers_in_descriptor(data: bytes) -> Registers:
    at = 8
    while at + 14 <= len(data):
        if data[at] == _STATUS_RETURN_DESCRIPTOR:
            return Registers(data[at + 13], data[at + 12], data[at + 5], (data[at + 9], data[at + 11]))
        at += 2 + data[at + 1]
    return Registers()
