"""A sound disk comes to no harm and gets no ban. The simulated disk's record is the witness."""

import pytest
from disks import MUTE, SAS, UAS, credited_s, periods, wakers
from machine import DAY_S, check_replay, truly_asleep_s

from spinwise.daemon.core.wake_check import harm_in
from spinwise.daemon.host.counters import Commands, Sample, Stat
from spinwise.daemon.host.simulated.firmware import JMICRON, ata_cdb

NEEDS_A_START = {
    "uas": UAS,
    "uas that reports standby": UAS | {"reports_sense": True},
    "scsi with no standby condition": SAS | {"bus": "scsi", "takes_power_conditions": False},
}
OLD_JMICRON = {"bus": "usb", "carrier": JMICRON, "takes_power_conditions": False}
needs_a_start = pytest.mark.parametrize("facts", NEEDS_A_START.values(), ids=NEEDS_A_START)
on_both_kernels = pytest.mark.parametrize("rejections_end", [False, True], ids=["6.1", "6.12"])


@needs_a_start
@pytest.mark.usefixtures("tried")
def test_a_disk_that_needs_a_start_command_and_13_s_is_stopped_ten_times_with_no_reset(either, facts):
    disk = either.disk(spin_up_s=13, **facts)
    either.start()
    periods(either, disk, 10, idle_s=400)
    either.wait(20)
    assert (disk.harm, disk.resets, len(disk.stops_s), wakers(disk)) == ([], 0, 10, ["user"] * 10)
    assert either.status(disk)["problem"] is None
    # Without tracing, a start that falls between two looks at rest is not seen, and so proves nothing.
    assert (0.9 if either.tracer else 0.05) <= credited_s(either, disk) / truly_asleep_s(disk, either.now_s) <= 1.01
    assert either.status(disk)["route"] == "runtime-pm"
    check_replay(either.history(disk))


@needs_a_start
@pytest.mark.usefixtures("tried")
def test_a_save_while_the_kernel_starts_the_disk_does_not_lengthen_the_period_that_has_ended(machine, facts):
    disk, other = machine.disk(spin_up_s=17, **facts), machine.disk("sdz")
    machine.start()
    machine.use(disk, then=400)
    machine.use(other, then=40)
    machine.use(disk, then=10)
    machine.order("sleep", other)
    machine.wait(30)
    assert machine.log(disk)[-1].idle_s == pytest.approx(440, abs=3)


@needs_a_start
def test_with_no_clean_way_to_stop_it_the_disk_spins_and_status_says_why(machine, facts):
    disk = machine.disk(runtime_pm=False, **facts | {"allow_restart": True})
    machine.start()
    periods(machine, disk, 3, idle_s=400)
    assert (disk.stops_s, disk.harm) == ([], [])
    assert machine.status(disk)["problem"]


@needs_a_start
@pytest.mark.usefixtures("tried")
def test_neither_questions_nor_a_restart_resume_a_disk_that_the_kernel_stopped(machine, facts):
    disk = machine.disk(spin_up_s=13, **facts)
    machine.start()
    machine.use(disk, then=3600)
    machine.stop()
    machine.start()
    machine.wait(3600)
    assert (len(disk.stops_s), disk.wakes, machine.status(disk)["state"]) == (1, [], "standby")


def test_a_power_check_resumes_such_a_disk_and_it_is_stopped_again(either):
    disk = either.disk(spin_up_s=13, **UAS)
    either.start()
    either.use(disk, then=1000)
    disk.foreign(bytes([0x03, 0, 0, 0, 18, 0]), "smartctl")
    either.wait(1000)
    # Without tracing, that command may have begun a self-test, which this disk cannot show.
    assert (wakers(disk), len(disk.stops_s), disk.harm) == (["smartctl"], 2 if either.tracer else 1, [])
    assert credited_s(either, disk) <= truly_asleep_s(disk, either.now_s) + 2


def test_a_bridge_that_ignores_the_kernels_stop_earns_no_saving(either):
    disk = either.disk(obeys=lambda: False, **UAS)
    either.start()
    periods(either, disk, 5, idle_s=400)
    assert disk.sent_stops_s
    assert credited_s(either, disk) == 0


@on_both_kernels
def test_a_sata_disk_with_smart_disabled_is_not_banned(either, rejections_end):
    disk = either.disk(smart_enabled=False, rejections_end=rejections_end)
    either.start()
    periods(either, disk, 4, idle_s=700)
    assert (len(disk.stops_s), wakers(disk), either.status(disk)["problem"]) == (4, ["user"] * 4, None)


@on_both_kernels
def test_tlp_sets_apm_on_a_sleeping_disk_that_has_none(either, rejections_end):
    disk = either.disk(rejections_end=rejections_end)
    either.start()
    for _ in range(3):
        either.use(disk, then=500)
        disk.foreign(ata_cdb(0xEF, 0x05, 128), "hdparm")
        either.wait(500)
        assert either.status(disk)["state"] == "standby"
    either.use(disk, then=20)
    assert (disk.timeouts(), len(disk.sent_stops_s), either.status(disk)["problem"]) == (3, 3, None)
    assert [period.stopped for period in either.log(disk)[-3:]] == [True] * 3
    assert credited_s(either, disk) == pytest.approx(truly_asleep_s(disk, either.now_s), rel=0.05)


@on_both_kernels
def test_a_command_that_is_rejected_during_the_wake_is_no_timeout(either, rejections_end):
    disk = either.disk(spin_up_s=8, rejections_end=rejections_end)
    either.start()
    either.use(disk, then=500)
    either.use(disk, then=2)
    disk.foreign(ata_cdb(0xEF, 0x05, 128), "hdparm")
    either.wait(500)
    assert (len(disk.stops_s), either.status(disk)["problem"]) == (2, None)


@pytest.mark.parametrize("good_stops_before", [0, 1])
@pytest.mark.parametrize("aborts_the_retry", [False, True])
def test_after_one_usb_transport_error_the_next_stop_is_the_same_command(machine, good_stops_before, aborts_the_retry):
    disk = machine.disk(bus="usb", aborts_the_retry=aborts_the_retry)
    machine.start()
    periods(machine, disk, good_stops_before, idle_s=400)
    disk.transport_errors = 1
    periods(machine, disk, 3, idle_s=400)
    assert (disk.transport_errors, len(disk.stops_s)) == (0, good_stops_before + 3)
    assert not [name for _, name in disk.received if name.startswith(("START STOP", "runtime"))]


@pytest.mark.parametrize("exits_meanwhile", [False, True])
@pytest.mark.usefixtures("tried")
def test_a_sas_disk_still_parks_by_its_own_timer_after_a_stop(machine, exits_meanwhile):
    disk = machine.disk(idle_b_s=20, **SAS)
    machine.start()
    machine.use(disk, then=400)
    assert not disk.spinning
    if exits_meanwhile:
        machine.stop()
        machine.host.use(disk)
        machine.host.time_s += 45
    else:
        machine.use(disk, then=45)
    disk.advance()
    assert (disk.timers_on, disk.parked, wakers(disk)) == (True, True, ["user"])


def test_smartctl_sees_a_self_test_behind_an_old_jmicron_bridge(machine):
    disk = machine.disk(self_test_until_s=machine.now_s + 7200, **OLD_JMICRON)
    machine.host.has_smartctl = True
    machine.start()
    machine.use(disk, then=7000)
    assert (disk.harm, disk.stops_s) == ([], [])
    assert "self-test" in machine.status(disk)["problem"]
    machine.wait(1500)
    assert (disk.harm, len(disk.stops_s), disk.wakes) == ([], 1, [])


@pytest.mark.parametrize("has_smartctl", [False, True], ids=["no smartctl", "unknown to smartctl"])
def test_where_no_self_test_can_be_seen_a_command_that_may_begin_one_holds_the_stop(either, has_smartctl):
    disk = either.disk(known_to_smartctl=False, **OLD_JMICRON)
    either.host.has_smartctl = has_smartctl
    either.start()
    periods(either, disk, 2, idle_s=400)
    assert len(disk.stops_s) == 2
    disk.foreign(ata_cdb(0xB0, 0xD4, lba=2, carrier=JMICRON), "smartctl")
    either.wait(1000)
    either.use(disk, then=6000)  # a request does not end a test
    assert (disk.self_testing, disk.harm) == (True, [])


def test_a_traced_power_check_begins_no_self_test(machine):
    disk = machine.disk(**OLD_JMICRON)
    machine.host.has_smartctl = False
    machine.start()
    machine.every(25, lambda: disk.foreign(ata_cdb(0xE5, carrier=JMICRON), "hdparm"))
    periods(machine, disk, 2, idle_s=400)
    assert len(disk.stops_s) == 2


@pytest.mark.parametrize("facts", [{}, {"sense_format": "none"}, UAS, OLD_JMICRON])
def test_a_usb_bridge_is_sent_nothing_that_usb_storage_avoids(machine, facts):
    disk = machine.disk(**{"bus": "usb", "rpm": None, "fragile": True, "reports_sense": True} | facts)
    machine.start()
    periods(machine, disk, 3, idle_s=700)
    assert (disk.harm, len(disk.stops_s)) == ([], 3)


@pytest.mark.parametrize("facts", [{}, SAS], ids=["ata", "sas"])
def test_standby_y_is_not_credited_as_a_stop(machine, facts):
    disk = machine.disk(standby_y=True, runtime_pm=False, **facts)
    machine.start()
    machine.use(disk, then=400)
    assert disk.slow
    assert machine.status(disk)["state"] == "spinning"
    periods(machine, disk, 3, idle_s=400)
    assert (disk.stops_s, credited_s(machine, disk)) == ([], 0)


@pytest.mark.parametrize("testing_s", [0, 7200])
def test_a_self_test_status_that_sticks_at_f0h_blocks_stops_only_for_a_while(machine, testing_s):
    disk = machine.disk(self_test_stuck=True, self_test_until_s=machine.now_s + testing_s)
    machine.host.longest_skip_s = 600
    machine.start()
    machine.use(disk, then=DAY_S)
    assert (disk.harm, len(disk.stops_s)) == ([], 1)
    periods(machine, disk, 2, idle_s=400)
    assert (len(disk.stops_s), machine.status(disk)["problem"]) == (3, None)


@pytest.mark.parametrize(
    ("quirk", "fault"), [("truthful", {"always_says_standby": True}), ("obeys", {"ata": "ignores"})]
)
def test_a_fault_that_was_found_while_the_log_was_away_survives_the_merge(machine, quirk, fault):
    disk, away = machine.disk(), machine.dirs.state.with_name("away")
    machine.start()
    periods(machine, disk, 2, idle_s=400)
    assert machine.status(disk)["shown"][quirk] is True
    machine.stop()
    machine.reboot()
    machine.dirs.state.rename(away)
    vars(disk).update(fault)
    machine.start()
    periods(machine, disk, 4, idle_s=700)
    assert machine.status(disk)["shown"][quirk] is False
    (away / "log.db").replace(machine.dirs.log)
    machine.stop()
    machine.reboot()
    machine.start()
    assert machine.status(disk)["shown"][quirk] is False


@pytest.mark.parametrize("journal_on", ["itself", "a disk that sleeps"])
def test_no_stop_is_made_whose_kernel_message_would_wake_the_journals_disk(machine, journal_on):
    disk, other = machine.disk("sda", **UAS), machine.disk("sdb")
    machine.host.state_disk = disk if journal_on == "itself" else other
    machine.config["cycles_per_day"] = "unlimited"
    machine.start()
    machine.use(other, then=200)
    machine.use(disk, then=1000)
    assert disk.stops_s == []
    machine.use(other, then=59)
    machine.use(other, then=30)
    assert len(disk.stops_s) == (journal_on != "itself")
    assert ("journal" in (machine.status(disk)["problem"] or "")) == (journal_on == "itself")


@pytest.mark.parametrize(
    ("facts", "verify"), [(MUTE, True), ({"sense_format": "none"}, True), ({}, False)], ids=["usb", "sata", "on trust"]
)
@pytest.mark.usefixtures("either")
def test_a_disk_that_cannot_be_asked_is_not_stopped_before_its_first_reading(machine, facts, verify):
    """Its first request is seen too late to show that it still spins."""
    disk, machine.config["verify"] = machine.disk(**facts), verify
    disk.begin_self_test()
    machine.start()
    machine.wait(5000)
    machine.status()  # so the next look is 40 s away
    machine.use(disk, then=7200)
    assert disk.harm == []
    machine.status()
    machine.use(disk, then=700)
    assert (disk.spinning, disk.harm) == (False, [])


@pytest.mark.parametrize(("failed", "harm"), [(0, None), (1, "a request failed")])
def test_the_answer_to_a_command_that_was_already_waiting_for_the_spin_up_is_no_failed_request(failed, harm):
    """hdparm and udisks ask for the disk's registers, which the kernel counts as an error."""
    before = Sample(Stat(), Commands(sent=11, done=10, errors=4), True, False, False, 0)
    after = before._replace(counters=Stat(reads=1, read_sectors=8), commands=Commands(12, 12, errors=5 + failed))
    assert harm_in(before, after) == harm
