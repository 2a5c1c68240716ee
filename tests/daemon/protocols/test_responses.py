"""The kernel's counters, hdparm's output and the disks' responses. The bytes are laid out from the standards."""

import json
import sys

import pytest

from spinwise.daemon.host.counters import Stat
from spinwise.daemon.host.linux import programs
from spinwise.daemon.protocols import ata, hdparm, scsi, smartctl
from spinwise.daemon.protocols.commands import action_of
from spinwise.daemon.protocols.messages import ProgramResult, Receipt, Response, Says

SENSE = "SG_IO: bad/missing sense data, sb[]:  "
FIXED = "f0 00 01 00 50 40 {} 0a 00 00 00 00 00 1d"
OLD_LIBATA = "70 00 01 00 00 00 00 0a 00 50 40 {} 00 1d 00 00 00 00"


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (ProgramResult(0, "\n/dev/sda:\n issuing standby command\n"), Receipt.TAKEN),
        (ProgramResult(0, f"{SENSE}70 00 05 00 00 00 00 0a\n"), Receipt.REJECTED),
        (ProgramResult(0, f"{SENSE}72 05 20 00\n"), Receipt.REJECTED),
        (ProgramResult(0, f"{SENSE}70 00 01 00 00 00 00 0a 00 00 00 00 00 1d\n"), Receipt.TAKEN),
        (ProgramResult(0, "SG_IO: bad/missing sense data"), Receipt.REJECTED),
        (ProgramResult(5, " HDIO_DRIVE_CMD(standby) failed: Input/output error"), Receipt.REJECTED),
        (ProgramResult(25, ""), Receipt.REJECTED),
        (ProgramResult(22, " HDIO_DRIVE_CMD(standby) failed: Invalid argument"), Receipt.UNCLEAR),
        (ProgramResult(0, f"{SENSE}70 00 06 00 00 00 00 0a 00 00 00 00 29 00\n"), Receipt.UNCLEAR),  # after a reset
        (ProgramResult(5, f"{SENSE}72 0b 47 03\n"), Receipt.UNCLEAR),  # a CRC error on the link
        (ProgramResult(0, f"{SENSE}00 00 00 00 00 00 00 00\n"), Receipt.TAKEN),
        (ProgramResult(-9, ""), Receipt.UNCLEAR),
        (ProgramResult(None, "", missing=True), Receipt.NOT_SENT),
    ],
)
def test_hdparms_exit_status_alone_proves_nothing(reply, answer):
    assert hdparm.read_stop(reply) is answer


@pytest.mark.parametrize(
    ("output", "state"),
    [
        (" drive state is:  active/idle\n", Says.SPINNING),
        (" drive state is:  standby\n", Says.STANDBY),
        (" drive state is:  unknown\n", Says.UNKNOWN),
        (f"{SENSE}70 00 05\n drive state is:  standby\n", Says.UNKNOWN),
        ("something new", Says.UNKNOWN),
    ],
)
def test_the_power_state(output, state):
    assert hdparm.read_power(ProgramResult(0, output)) is state


def descriptor(count, status="50", before=""):
    return f"72 01 00 1d 00 00 00 0e {before} 09 0c 00 00 00 {count} 00 00 00 00 00 00 40 {status}"


@pytest.mark.parametrize("form", [descriptor, FIXED.format, OLD_LIBATA.format])
def test_every_power_code_of_the_ata_standard_in_each_layout_of_sense(form):
    said = {code: ata.read_power(Response(2, bytes.fromhex(form(f"{code:02x}")))) for code in range(256)}
    assert [code for code in said if said[code] is Says.STANDBY] == [0x00, 0x40]
    assert [code for code in said if said[code] is Says.SLOW] == [0x01, 0x83]
    assert [code for code in said if said[code] is Says.SPINNING] == [0x41, 0x80, 0x81, 0x82, 0xFF]


def test_the_registers_may_follow_another_descriptor():
    sense = descriptor("81", before="80 02 00 00")
    assert ata.read_power(Response(2, bytes.fromhex(sense))) is Says.SPINNING


@pytest.mark.parametrize(
    ("status", "sense"),
    [
        (0, ""),
        (None, descriptor("00")),
        (2, "70 00 01 00 00 00 00 0a 00 00 00 00 00 1d"),
        (2, "72 01 00 1d 00 00 00 00"),
        (2, "72 01 00 1d 00 00 00 0e 09 0c 00 00 00 00"),
        (2, "72 01 00 1d 00 00 00 0e 09 0c" + " 00" * 12),
        (2, descriptor("00", status="51")),
        (2, "f0 00 05 00 50 40 00 0a 00 00 00 00 20 00"),
    ],
)
def test_an_answer_without_registers_is_no_evidence(status, sense):
    assert ata.read_power(Response(status, bytes.fromhex(sense))) is Says.UNKNOWN


@pytest.mark.parametrize("form", ["70 00 {} 00 00 00 00 0a 00 00 00 00 {}", "72 {} {} 00 00 00 00"])
@pytest.mark.parametrize(
    ("key", "codes", "says"),
    [
        ("00", ["5e 02", "5e 04"], Says.STANDBY),
        ("00", ["5e 07", "5e 08", "5e 09", "5e 0a"], Says.SLOW),
        ("02", ["04 02", "04 11"], Says.STANDBY),
        ("00", ["5e 01", "5e 03", "5e 05", "5e 06"], Says.SPINNING),
        ("02", ["04 01", "04 09"], Says.SPINNING),
        ("00", ["00 00"], None),
        ("00", ["5e 00"], Says.UNKNOWN),
        ("05", ["20 00"], Says.UNKNOWN),
        ("01", ["00 1d"], Says.UNKNOWN),
    ],
)
def test_request_sense(form, key, codes, says):
    assert {scsi.read_power(Response(0, data=bytes.fromhex(form.format(key, code)))) for code in codes} == {says}


def test_a_scsi_disks_odometer_and_self_test():
    cycles = "0e 00 00 2a 0001 01 06 323032303031 0003 03 04 00002710 0004 03 04 00000064 0005 03 04 ffffffff"
    read = scsi.read_cycles(Response(0, data=bytes.fromhex(f"{cycles} 0006 03 04 00000200").ljust(508, b"\0")))
    assert read == {"starts": 100, "head_loads": 512, "rated_cycles": 10_000, "rated_head_loads": None}
    for result, running in (("4f", True), ("40", False)):
        page = bytes.fromhex(f"10 00 00 14 0001 03 10 {result}") + bytes(15)
        assert scsi.read_self_tests(Response(0, data=page)) == {"self_testing": running}


def data(text, size=0):
    return Response(0, data=bytes.fromhex(text).ljust(size, b"\0"))


def laid_out(size, parts):
    """Zeroes, with each part at its offset."""
    whole = bytearray(size)
    for at, text in parts.items():
        whole[at : at + len(bytes.fromhex(text))] = bytes.fromhex(text)
    return Response(0, data=bytes(whole))


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ({85: 1, 86: 0x08, 91: 0x4080, 119: 0x4080, 120: 0x4000}, (True, 128, False)),
        ({85: 0, 86: 0x00, 91: 0x0080, 119: 0x4080, 120: 0x4080}, (False, 255, True)),
        ({83: 0x4000, 85: 1, 119: 0x4000}, (True, None, None)),
        (dict.fromkeys((82, 83, 85, 86, 87, 91, 119, 120), 0xFFFF), (None, None, None)),
    ],
)
def test_smart_apm_and_power_conditions_in_an_ata_disks_identity(words, told):
    words = {82: 1, 83: 0x4008, 87: 0x4000} | words
    read = ata.read_identity(laid_out(512, {2 * n: word.to_bytes(2, "little").hex() for n, word in words.items()}))
    assert tuple(map(read.get, ("smart_enabled", "apm", "conditions_enabled"))) == told


def test_an_ata_disks_timers_count_only_while_they_are_on():
    idle_b = "00 fc 0000 b0040000 b0040000 60090000 04000000"
    idle_c = "00 e0 0000 70170000 70170000 70170000 28000000"
    standby_z = "00 e4 0000 28230000 28230000 50460000 6e000000"
    read = ata.read_power_conditions(laid_out(1024, {64: idle_b, 128: idle_c, 960: standby_z}))
    timers = {"idle_b_s": 240, "idle_c_s": 0, "standby_s": 1800}
    assert read == {**timers, "has_idle_c": True, "idle_c_default_s": 600, "idle_c_recovery_s": 4}


def test_smart_counts_leave_out_what_makers_pack_above_them():
    rows = {  # flags, the normalised and the worst value, and the raw one
        4: "3200 63 63 d20400000000",
        5: "3300 64 64 080003000100",
        9: "3200 50 50 a0860112ab00",
        12: "3200 64 64 2a0000000000",
        22: "2300 64 64 640000000000",
        193: "3200 01 01 e09304e09304",
        194: "2200 24 24 240012002d00",
        197: "1200 64 64 020000000000",
        198: "1000 64 64 010000000000",
        199: "3e00 c8 c8 070000000000",
    }
    table = "".join(f"{number:02x} {row} 00" for number, row in rows.items())
    wear = {"starts": 1234, "starts_normalised": 99, "head_loads": 300_000, "head_loads_normalised": 1}
    life = {"hours": 100_000, "power_cycles": 42, "temperature_c": 36, "helium": True}
    health = {"reallocated": 8, "pending": 2, "uncorrectable": 1, "crc_errors": 7}
    test = {"self_testing": True, "self_test_left": 3}
    assert ata.read_smart_data(laid_out(512, {2: table, 363: "f3"})) == wear | life | health | test


@pytest.mark.parametrize(("raw", "temperature_c"), [("fbff", -5), ("fb00", -5), ("0100", 1), ("0000", None)])
def test_a_disk_in_a_frosty_garage_is_not_taken_for_a_hot_one(raw, temperature_c):
    table = f"c2 2200 64 64 {raw}00000000 00"
    assert ata.read_smart_data(laid_out(512, {2: table}))["temperature_c"] == temperature_c


@pytest.mark.parametrize(
    ("flags", "helium"), [(0x23, True), (0x08, False), (0x2A, False)], ids=["seagate", "wd in air", "samsung in air"]
)
def test_attribute_200_means_helium_only_as_seagates_pressure_limit(flags, helium):
    assert ata.read_smart_data(laid_out(512, {2: f"c8 {flags:02x}00 64 64"}))["helium"] is helium
    table = [{"id": 200, "value": 100, "flags": {"value": flags}, "raw": {"value": 0}}]
    output = {"ata_smart_data": {"self_test": {"status": {"value": 0}}}, "ata_smart_attributes": {"table": table}}
    assert smartctl.read(ProgramResult(0, json.dumps(output)))["helium"] is helium


@pytest.mark.parametrize(("status", "told"), [(0xF9, (True, 9)), (0xF0, (True, 0)), (0x29, (False, None))])
def test_smartctl_tells_of_a_self_test_whatever_its_exit_status(status, told):
    table = [{"id": 4, "value": 99, "raw": {"value": 1234, "string": "1234"}}]
    output = {"ata_smart_data": {"self_test": {"status": {"value": status}}}, "ata_smart_attributes": {"table": table}}
    read = smartctl.read(ProgramResult(64, json.dumps(output)))
    assert (read["self_testing"], read["self_test_left"], read["starts"]) == (*told, 1234)


@pytest.mark.parametrize("output", ["", "UNRECOGNIZED OPTION: json", "[]", '{"smartctl": {"exit_status": 1}}'])
def test_smartctl_that_cannot_see_tells_nothing(output):
    assert smartctl.read(ProgramResult(1, output)) == {}


@pytest.mark.parametrize("header", ["002e 0000 0000 0000", "0036 0000 0000 0008 ffffffff 00000200"])
def test_a_scsi_disks_timers_with_or_without_a_block_descriptor(header):
    page = data(f"{header} 9a 26 00 06 0000000a 00008ca0 00001770 00004650 00004650", 64)
    assert scsi.read_timers(page) == {"standby_s": 0, "idle_b_s": 600, "idle_c_s": 0}
    assert scsi.read_default_timers(page) == {"idle_c_default_s": 1800}


def test_the_older_power_condition_page_has_only_a_standby_timer():
    page = data("0012 0000 0000 0000 1a 0a 00 01 00000000 00002328 ffffffff ffffffff")
    assert scsi.read_timers(page) == {"standby_s": 900, "idle_b_s": 0, "idle_c_s": 0}
    assert scsi.read_default_timers(page) == {"idle_c_default_s": None}


def test_a_scsi_disks_idle_c_pages_hours_and_defects():
    vpd = scsi.read_conditions_supported(data("00 8a 000e 03 07 3a98 3a98 0fa0 0000 01f4 0c80"))
    assert vpd == {"has_idle_c": True, "conditions_enabled": True, "idle_c_recovery_s": 3.2}
    assert scsi.read_supported_pages(data("00 00 0003 00 0d 2f", 508)) == {"log_pages": (0x00, 0x0D, 0x2F)}
    assert scsi.read_hours(data("15 00 0010 0000 03 0c 0000ea9b", 508)) == {"hours": 1000}
    defects = [scsi.read_defects(data(f"00 {form} 0000 00000040")) for form in ("0c", "08", "0e", "1c")]
    assert defects == [{"grown_defects": 8}, {"grown_defects": 16}, {}, {}]


@pytest.mark.parametrize(
    ("status", "sense", "receipt"),
    [
        (0, "", Receipt.TAKEN),
        (2, "72 01 00 1d", Receipt.TAKEN),
        (2, "72 05 24 00", Receipt.REJECTED),
        (2, "72 0b 00 00", Receipt.REJECTED),
        (2, "72 0b 4b 00", Receipt.UNCLEAR),
        (2, "72 06 29 00", Receipt.UNCLEAR),
        (8, "", Receipt.UNCLEAR),  # busy
        (None, "", Receipt.UNCLEAR),
    ],
)
def test_only_the_disks_own_refusal_is_a_rejection(status, sense, receipt):
    assert scsi.receipt(Response(status, bytes.fromhex(sense))) is receipt


ACTIONS = {
    "power-check": ["03 00 00 00 12 00", "85 06 20 00 00 00 00 00 00 00 00 00 00 40 e5 00"],
    "identify": [
        "00 00 00 00 00 00",
        "a1 08 0e 00 01 00 00 00 00 ec 00 00",
        "df 10 00 00 01 00 72 0f 00 00 00 fd",
        "f8 00 21 00 00 00 00 00 00 00 00 00",
        "24 24 01 be 01 00 d4 00 02 4f c2 00 b0 00 00 00",
    ],
    "smart": ["85 08 0e 00 d0 00 01 00 00 00 4f 00 c2 00 b0 00", "4d 00 4d 00 00 00 00 00 04 00"],
    "self-test": [
        "1d 40 00 00 00 00",
        "85 06 0c 00 d4 00 00 00 02 00 4f 00 c2 00 b0 00",
        "a1 06 0c d4 00 02 4f c2 00 b0 00 00",
        "df 10 00 00 00 d4 00 02 4f c2 a0 b0",
        "f8 00 22 00 00 d4 00 02 4f c2 a0 b0",
        "24 24 00 be 01 00 d4 00 02 4f c2 00 b0 00 00 00",
        "d8 15 00 d4 06 7b 00 00 00 00 00 02 4f c2 a0 b0",
    ],
    "stop": ["1b 00 00 00 00 00", "1b 00 00 00 30 00", "85 06 20 00 4a 00 00 00 01 00 00 00 00 40 ef 00"],
    "start": ["1b 01 00 00 01 00", "1b 00 00 00 10 00"],
    "idle": ["1b 00 00 01 30 00", scsi.IDLE_C.cdb.hex(), ata.IDLE_C.cdb.hex()],
    "timer": [
        "85 06 20 00 00 00 18 00 00 00 00 00 00 40 e3 00",
        "85 06 20 00 4a 00 83 00 22 00 70 00 17 40 ef 00",
        scsi.LU_CONTROL.cdb.hex(),
    ],
    "apm": ["85 06 20 00 05 00 80 00 00 00 00 00 00 40 ef 00", "85 06 20 00 85 00 00 00 00 00 00 00 00 40 ef 00"],
    "other": ["", "85", "85 06 20 00 d4 00", "c0 00 00 00 00 00"],
    "setting": ["15 10 00 00 18 00", "55 11 00 00 00 00 00 00 30 00"],
}


@pytest.mark.parametrize("action", ACTIONS)
def test_what_another_programs_command_does(action):
    assert [action_of(bytes.fromhex(cdb)) for cdb in ACTIONS[action]] == [action] * len(ACTIONS[action])


@pytest.mark.parametrize(
    ("swapped", "ending", "told"),
    [
        (b"    W -DCW4C1N2 3   ", b"\0\0", {"serial": "WD-WCC4N1_2_3"}),
        (b"1Z32" + bytes(16), b"\xa5\x6b", {"serial": "Z123"}),
        (b"1Z33" + bytes(16), b"\xa5\x6b", {}),
        (b"0" * 20, b"\0\0", {"serial": ""}),
        (b"\xff" * 20, b"\0\0", {"serial": ""}),
    ],
)
def test_the_serial_number_is_written_as_udev_writes_it_unless_it_is_damaged(swapped, ending, told):
    assert ata.read_serial(Response(0, data=(bytes(20) + swapped).ljust(510, b"\0") + ending)) == told


def test_data_that_is_cut_short_or_of_another_page_tells_nothing_and_raises_nothing():
    readers = [getattr(module, name) for module in (ata, scsi) for name in dir(module) if name.startswith("read_")]
    readers = [read for read in readers if read.__name__ not in ("read_nameplate", "read_power", "read_smart")]
    assert len(readers) == 17
    for cut in (
        b"",
        b"\x0e",
        bytes(512),
        bytes.fromhex("0e 00 ff ff 00 04 03 04 00"),
        bytes.fromhex("10 00 00 04 00 01 03 10"),
    ):
        assert {value for read in readers for value in read(Response(0, data=cut)).values()} <= {None}


def test_counters_of_old_and_new_kernels_and_their_wrap():
    old, new = (
        Stat.parse(b"1 0 8 4294967290 2 0 16 0 0 7 9 0 0 0 0 0 0"),
        Stat.parse(b"2 0 16 4 2 0 16 0 1 8 9 1 0 8 0 0 0"),
    )
    assert new.since(old) == Stat(1, 8, 1, 8, waited_ms=10, busy_ms=1, in_flight=1)


def test_a_program_that_is_missing_hangs_or_prints_bytes():
    assert programs.run(["no-such-program"]).missing
    assert programs.run([sys.executable, "-c", "import time; time.sleep(60)"], at_most_s=0.1).status is None
    assert programs.run([sys.executable, "-c", "import os; os.write(2, b'\\xff')"]).output == "\ufffd"
