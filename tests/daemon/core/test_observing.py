"""The service knows what a disk does, whoever made it do so. The simulated disk's record is the witness."""

import os
import random
import time

import pytest
from disks import MUTE, SAS, credited_s, listen, periods, wakers
from machine import DAY_S, check_replay, truly_asleep_s

from spinwise.daemon.host.simulated import firmware
from spinwise.daemon.host.simulated.firmware import ata_cdb

ASKABLE = {"sata": {}, "usb": {"bus": "usb"}, "sas": SAS}
POWER_CHECK, IDENTIFY, SMART_READ = ata_cdb(0xE5), ata_cdb(0xEC), ata_cdb(0xB0, 0xD0)
STANDBY_NOW, SELF_TEST, TIMER_OF_120_S = ata_cdb(0xE0), ata_cdb(0xB0, 0xD4, lba=2), ata_cdb(0xE3, count=24)
askable = pytest.mark.parametrize("facts", ASKABLE.values(), ids=ASKABLE)


def commands(machine, disk):
    return {(seen["program"], seen["action"]): seen for seen in machine.status(disk)["commands"]}


def test_a_monitor_wakes_one_member_and_the_others_keep_their_sleep(either):
    polled, *others = (either.disk(name, arrays=frozenset(["md0"])) for name in ("sda", "sdb", "sdc"))
    either.host.longest_skip_s = 600
    either.start()
    either.use(polled, then=3600)
    polled.monitor()
    either.wait(20 * 3600)
    assert [disk.wakes for disk in others] == [[], []]
    assert (len(polled.stops_s), [either.status(disk)["state"] for disk in others]) == (2, ["standby"] * 2)
    either.use(polled, then=30)
    for disk in (polled, *others):
        assert credited_s(either, disk) == pytest.approx(truly_asleep_s(disk, either.now_s), rel=0.01)
        check_replay(either.history(disk))


@askable
@pytest.mark.parametrize("by", ["its own timer", "another program"])
def test_a_disk_that_something_else_stopped_is_known_to_sleep_within_five_minutes(either, facts, by):
    disk = either.host.state_disk = either.disk(standby_s=1200 * (by == "its own timer"), **facts)
    either.config["policy"], either.host.longest_skip_s = "fixed:7200", 60
    either.start()
    either.use(disk, then=900)
    budget = either.status(disk)["budget_left"]
    if by == "another program":
        disk.foreign(bytes([0x1B, 0, 0, 0, 0x30, 0]) if facts is SAS else STANDBY_NOW, "hdparm")
    for _ in range(60):  # the service's own saves and readings must not hold the timer off for ever
        either.wait(60 * disk.spinning)
    either.wait(disk.stops_s[0] + 300 - either.now_s)
    assert either.status(disk)["state"] == "standby"
    either.wait(DAY_S / 4)
    assert (disk.wakes, disk.sent_stops_s, either.status(disk)["state"]) == ([], [], "standby")
    assert (either.status(disk)["budget_left"], either.status(disk)["stops_total"]) == (budget, 0)


@askable
def test_a_stop_that_falls_due_just_after_the_disks_own_takes_no_token(machine, facts):
    disk = machine.disk(standby_s=40, **facts)
    machine.start()
    budget = machine.status(disk)["budget_left"]
    periods(machine, disk, 3, idle_s=400)
    assert (len(disk.stops_s), wakers(disk)) == (3, ["user"] * 3)
    assert (machine.status(disk)["budget_left"], disk.sent_stops_s) == (budget, [])


@pytest.mark.parametrize("facts", [MUTE, *ASKABLE.values()], ids=["cannot be asked", *ASKABLE])
@pytest.mark.usefixtures("tried")
def test_a_disk_that_stays_down_after_a_resume_is_not_woken(either, facts):
    disk = either.host.state_disk = either.disk(starts_at_resume=False, **facts)
    either.start()
    periods(either, disk, 1, idle_s=400)
    either.host.suspend(8 * 3600)
    either.wait(3 * 3600)
    assert (wakers(disk), disk.spinning, len(disk.sent_stops_s)) == (["user"], False, 1)
    assert either.status(disk)["state"] == ("unknown" if facts is MUTE else "standby")


@askable
def test_a_disk_that_starts_at_a_resume_is_stopped_again(machine, facts):
    disk = machine.disk(**facts)
    machine.start()
    periods(machine, disk, 1, idle_s=400)
    machine.host.suspend(8 * 3600)
    machine.wait(400)
    assert (disk.spinning, machine.status(disk)["state"]) == (False, "standby")


def test_an_idle_usb_disk_that_cannot_be_asked_raises_no_alert_and_gets_a_hint(machine):
    disk = machine.disk(**MUTE)
    machine.host.longest_skip_s = 600
    machine.start()
    told = listen(machine)
    machine.wait(DAY_S)
    shown = machine.status(disk)
    assert (told, shown["state"], shown["problem"]) == ([], "unknown", None)
    assert "spinwise" in shown["hint"]
    machine.use(disk, then=400)
    assert (disk.spinning, machine.status(disk)["hint"]) == (False, None)


def test_a_request_that_never_ends_settles_the_sleep_and_holds_up_no_order(either):
    disk = either.disk()
    either.start()
    either.use(disk, then=1000)
    disk.hangs = True
    either.use(disk, then=1800)
    assert credited_s(either, disk) == pytest.approx(truly_asleep_s(disk, either.now_s), rel=0.1)
    assert either.status(disk)["state"] == "spinning"
    (_, slept), (_, woke) = either.order("sleep", disk), either.order("wake", disk)
    either.wait(600)
    assert ([done for done, _ in slept], len(woke), len(disk.sent_stops_s), disk.harm) == ([False], 1, 1, [])
    disk.hangs = False
    either.wait(400)
    assert (len(disk.stops_s), disk.harm) == (2, [])


def test_a_disk_is_stopped_again_after_a_request_that_was_never_counted_as_completed(either):
    disk = either.disk(spin_up_s=60)
    either.start()
    either.use(disk, then=400)
    either.use(disk, then=40)
    disk.lose_requests()
    either.wait(1800)
    assert (len(disk.stops_s), disk.harm) == (2, [])


@pytest.mark.parametrize("seed", range(3))
def test_credit_is_bounded_from_below_as_well_as_from_above(either, seed):
    def life(act, usual_s):
        while True:
            yield 300 + chance.expovariate(1 / usual_s)
            act()

    chance, host = random.Random(seed), either.host
    either.config["cycles_per_day"], host.longest_skip_s = "unlimited", 60
    disks = [either.disk(name, spin_up_s=chance.uniform(4, 15), **facts) for name, facts in ASKABLE.items()]
    disks += [either.disk(name, arrays=frozenset(["md0"])) for name in ("sda", "sdb")]
    for disk in disks:
        host.play(life(lambda disk=disk: host.use(disk), 5000))
        host.play(life(lambda disk=disk: disk.command(erred=True), 1000))
    for disk in disks[0], disks[-1]:
        host.at(either.now_s + chance.uniform(3000, 20_000), disk.monitor)
    either.start()
    either.wait(DAY_S / 3)
    for disk in disks:
        either.use(disk, then=20)
    for disk in disks:
        true_s = truly_asleep_s(disk, either.now_s)
        assert true_s > DAY_S / 6
        assert 0.95 * true_s <= credited_s(either, disk) <= true_s + len(disk.stops_s)


@pytest.fixture
def zone(monkeypatch):
    """Changes it as `timedatectl` does: a running process is not told."""
    monkeypatch.setenv("TZ", "UTC0")
    time.tzset()
    yield lambda name: os.environ.update(TZ=name)
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize("reloads", [False, True])
def test_hours_awake_follow_a_change_of_time_zone(machine, zone, reloads):
    disk = machine.disk()
    machine.config["awake_hours"] = ["20:00-21:00"]
    machine.start()
    start_s = machine.now_s  # 13:00 in UTC
    machine.use(disk, then=600)
    zone("EAST-5")
    if reloads:
        machine.reload()
    machine.wait(2.5 * 3600)
    assert disk.wakes == [(pytest.approx(start_s + 2 * 3600, abs=60), "spinwise")]


def test_each_programs_commands_are_counted_with_their_wakes_and_rhythm(machine):
    disk = machine.disk()
    machine.start()
    machine.every(300, lambda: disk.foreign(POWER_CHECK, "udisksd"))
    machine.use(disk, then=1000)
    disk.foreign(SMART_READ, "smartd")
    machine.wait(30)
    assert (machine.status(disk)["last_wake"]["program"], machine.status(disk)["state"]) == ("smartd", "spinning")
    machine.wait(2000)
    seen = commands(machine, disk)
    counts = {key: (each["count"], each["wakes"]) for key, each in seen.items()}
    assert counts == {("udisksd", "power-check"): (10, 0), ("smartd", "smart"): (1, 1)}
    assert seen["udisksd", "power-check"]["every_s"] == pytest.approx(300, rel=0.05)
    assert (wakers(disk), len(disk.stops_s)) == (["smartd"], 2)


def test_many_harmless_commands_are_no_wake_of_a_disk_that_cannot_be_asked(machine):
    disk = machine.disk(**MUTE)
    machine.start()
    machine.use(disk, then=400)
    for cdb in (IDENTIFY, POWER_CHECK) * 4:
        disk.foreign(cdb, "hdparm")
    machine.wait(3 * 3600)
    assert (disk.wakes, len(disk.sent_stops_s)) == ([], 1)
    machine.use(disk, then=20)
    assert credited_s(machine, disk) == pytest.approx(truly_asleep_s(disk, machine.now_s), rel=0.01)


def test_one_smart_read_is_a_wake_of_a_disk_that_cannot_be_asked(machine):
    disk = machine.disk(spin_up_s=0.3, **MUTE)  # too quick for the wait to give it away
    machine.start()
    machine.use(disk, then=400)
    disk.foreign(SMART_READ, "smartd")
    machine.wait(400)
    assert (wakers(disk), len(disk.stops_s)) == (["smartd"], 2)


def test_no_check_for_a_self_test_wakes_a_disk_that_cannot_be_asked(either):
    disk = either.disk(**MUTE)
    either.start()
    either.use(disk, then=400)
    for _ in range(6):
        disk.foreign(IDENTIFY, "hdparm")
    either.wait(3 * 3600)
    assert disk.wakes == []


def test_another_programs_stop_is_known_at_once_on_a_disk_that_cannot_be_asked(machine):
    disk = machine.disk(**MUTE)
    machine.start()
    machine.use(disk, then=20)
    disk.foreign(STANDBY_NOW, "hd-idle")
    machine.wait(5)
    assert machine.status(disk)["state"] != "spinning"
    machine.wait(3600)
    assert (disk.wakes, disk.sent_stops_s, set(commands(machine, disk))) == ([], [], {("hd-idle", "stop")})


def test_a_timer_and_a_self_test_are_put_down_to_their_senders(machine):
    disk = machine.disk()
    machine.start()
    machine.use(disk, then=400)
    disk.foreign(TIMER_OF_120_S, "tlp")
    disk.foreign(SELF_TEST, "smartd")
    machine.wait(7000)
    assert (set(commands(machine, disk)), disk.harm) == ({("tlp", "timer"), ("smartd", "self-test")}, [])
    assert machine.status(disk)["state"] == "spinning"


@pytest.mark.parametrize("count", ["reallocated", "pending", "uncorrectable", "crc_errors", "grown_defects"])
@pytest.mark.usefixtures("tried")
def test_a_health_count_that_rises_is_one_event_and_wakes_nothing(machine, count):
    disk = machine.disk(**{count: 3}, **SAS if count == "grown_defects" else {})
    machine.start()
    told = listen(machine)
    machine.use(disk, then=1000)
    setattr(disk, count, 8)
    machine.wait(1000)
    assert (machine.status(disk)["health"][count], disk.wakes) == (3, [])
    periods(machine, disk, 3, idle_s=1000)
    [event] = [event for event in told if event["event"] == "health"]
    assert (event["device"], "8" in event["problem"]) == ("/dev/sda", True)
    assert (machine.status(disk)["health"][count], set(wakers(disk))) == (8, {"user"})


def test_a_count_that_rose_while_the_machine_was_off_is_told_and_one_that_falls_is_not(machine):
    disk = machine.disk(pending=4)
    machine.start()
    periods(machine, disk, 1, idle_s=1000)
    machine.stop()
    machine.reboot()
    disk.pending, disk.reallocated = 0, 4
    machine.start()
    told = listen(machine)
    periods(machine, disk, 2, idle_s=1000)
    [problem] = [event["problem"] for event in told if event["event"] == "health"]
    assert ("reallocated" in problem, "pending" in problem) == (True, False)


@pytest.mark.parametrize("facts", [{}, SAS], ids=["ata", "sas"])
def test_a_verdict_that_fails_is_one_event(machine, facts):
    disk = machine.disk(**facts)
    machine.start()
    told = listen(machine)
    periods(machine, disk, 1, idle_s=1000)
    disk.failing = True
    periods(machine, disk, 3, idle_s=1000)
    assert [event["event"] for event in told].count("health") == 1
    assert machine.status(disk)["health"]["passed"] is False


def test_a_stop_that_proves_to_have_been_ignored_is_not_counted(machine):
    obeyed = iter([True, False, True, True, False])
    disk = machine.disk(obeys=lambda: next(obeyed, True), pretends=True)
    machine.start()
    counters = []
    for _ in range(7):
        periods(machine, disk, 1, idle_s=400)
        counters.append(machine.status(disk)["most_stops_total"])
    assert (len(disk.sent_stops_s), len(disk.stops_s)) == (7, 5)
    assert machine.status(disk)["stops_total"] == sum(period.stopped for period in machine.log(disk)) == 5
    assert (counters, counters[-1]) == (sorted(counters), 5)


def test_a_burst_that_the_service_does_not_outlast_is_logged(machine):
    disk = machine.disk()
    machine.start()
    machine.every(0.5, lambda: machine.host.use(disk, reads=0, writes=1, by="recorder"))
    machine.wait(600)
    shown = machine.status(disk)
    assert (shown["busy_s"], shown["busy_with"]) == (pytest.approx(600, abs=2), ["recorder"])
    machine.stop()
    period = machine.history(disk).periods[-1]
    assert (period.burst.duration_s, period.causes[0].program) == (pytest.approx(600, abs=2), "recorder")


def test_a_long_wait_for_the_first_request_ever_is_no_problem(machine):
    disk = machine.disk(spinning=False, spin_up_s=10, **MUTE)
    machine.start()
    machine.wait(3600)
    machine.use(disk, then=5)
    assert (machine.status(disk)["state"], machine.status(disk)["problem"]) == ("spinning", None)


def test_a_disk_that_is_taken_at_its_word_is_credited_from_its_first_answer_of_standby(machine):
    disk = machine.disk(bus="loop", spin_up_s=0)
    machine.config |= {"policy": "never", "disk": {disk.info.device: {"manage": True}}}
    machine.start()
    machine.use(disk, then=10)
    disk.foreign(STANDBY_NOW, "hdparm")
    while machine.status(disk)["state"] != "standby":
        machine.wait(5)
    machine.wait(100)
    machine.use(disk, then=5)
    assert machine.log(disk)[-1].asleep_s == pytest.approx(100, abs=6)


@pytest.mark.parametrize("asleep", [False, True])
def test_a_setting_that_another_program_changes_is_read_again_as_soon_as_that_wakes_nothing(machine, asleep):
    disk = machine.disk(apm=96)
    machine.start()
    machine.use(disk, then=100 if asleep else 10)
    disk.foreign(firmware.ata_cdb(0xEF, 0x05, count=254), "hdparm")
    machine.wait(5)
    assert (machine.status(disk)["shown"]["apm"], disk.spinning) == (96 if asleep else 254, not asleep)
    machine.use(disk, then=30)
    assert machine.status(disk)["shown"]["apm"] == 254


def test_a_disk_that_is_taken_at_its_word_is_credited_if_it_sleeps_at_the_start(machine):
    disk = machine.disk(bus="loop", spin_up_s=0, spinning=False)
    machine.config |= {"disk": {disk.info.device: {"manage": True}}}
    machine.start()
    machine.wait(500)
    machine.use(disk, then=5)
    period, status = machine.log(disk)[0], machine.status(disk)
    assert (period.asleep_s, period.stopped, period.saved_s) == (pytest.approx(500, abs=2), False, 0)
    assert (status["state"], status["stops_total"], status["problem"]) == ("spinning", 0, None)
    machine.wait(60)
    assert (len(disk.stops_s), machine.status(disk)["state"]) == (1, "standby")


@pytest.mark.parametrize("holds_log", [False, True])
@pytest.mark.parametrize("facts", [{}, MUTE], ids=["sata", "mute"])
def test_a_short_job_that_ends_with_hdparm_y_leaves_the_disk_asleep(either, facts, holds_log):
    disk = either.disk(**facts)
    either.host.state_disk = disk if holds_log else None
    either.start()
    periods(either, disk, 1, idle_s=400)
    either.wait(1000)
    either.host.at(either.now_s + 2.8, lambda: disk.foreign(STANDBY_NOW, "hdparm"))
    either.use(disk, then=900)
    assert wakers(disk) == ["user", "user"]


@pytest.mark.parametrize("holds_log", [False, True])
@pytest.mark.usefixtures("either")
def test_a_disk_whose_own_timer_is_shorter_than_a_look_at_rest_is_not_woken(machine, holds_log):
    disk = machine.disk()
    machine.host.state_disk = disk if holds_log else None
    machine.start()
    periods(machine, disk, 1, idle_s=400)
    machine.wait(2000)
    machine.status()  # so the next look is 40 s away
    disk.standby_s = 20
    machine.use(disk, then=900)
    assert wakers(disk) == ["user", "user"]


def test_the_check_for_a_self_test_does_not_undo_an_untraced_hdparm_y(machine):
    machine.untraced()
    disk = machine.disk(**MUTE)
    machine.start()
    machine.use(disk, then=10)
    disk.foreign(STANDBY_NOW, "hdparm")
    machine.wait(900)
    assert disk.wakes == []


def test_a_disk_that_is_taken_at_its_word_is_soon_found_awake_after_a_stop(machine):
    disk = machine.disk(bus="loop", spin_up_s=0)
    machine.config |= {"disk": {disk.info.device: {"manage": True}}}
    machine.start()
    machine.use(disk, then=75)
    disk.start("firmware")
    machine.wait(15)
    assert machine.status(disk)["state"] == "spinning"
    assert credited_s(machine, disk) <= truly_asleep_s(disk, machine.now_s)


def test_one_untraced_power_check_does_not_keep_a_mute_disk_spinning_though_it_is_used(machine):
    machine.untraced()
    disk = machine.disk(**MUTE)
    machine.start()
    periods(machine, disk, 2)
    stops = len(disk.stops_s)
    disk.command()
    machine.every(3607, lambda: machine.host.use(disk))
    machine.wait(DAY_S / 4)
    assert len(disk.stops_s) > stops


@pytest.mark.parametrize("facts", [{}, MUTE], ids=["sata", "mute"])
def test_a_disk_that_holds_the_log_and_is_used_briefly_is_still_stopped(either, facts):
    disk = either.host.state_disk = either.disk(**facts)
    either.config["cycles_per_day"] = 24
    either.start()
    periods(either, disk, 2)
    either.every(1807, lambda: either.host.use(disk))
    either.wait(DAY_S / 2)
    assert len(disk.stops_s) >= 22, either.status(disk)["problem"]


@pytest.mark.parametrize("holds_log", [False, True])
@pytest.mark.parametrize("phase_s", [0.0, 0.2, 0.4, 0.6, 0.8])
def test_a_short_job_that_ends_with_hdparm_y_leaves_a_watched_disk_asleep(machine, phase_s, holds_log):
    disk = machine.disk(**MUTE)
    machine.host.state_disk = disk if holds_log else None
    machine.start()
    periods(machine, disk, 1, idle_s=400)
    machine.wait(1000)
    machine.host.at(machine.now_s + phase_s, lambda: machine.host.use(disk))
    machine.host.at(machine.now_s + phase_s + 2.8, lambda: disk.foreign(firmware.ata_cdb(0xE0), "hdparm"))
    machine.wait(900)
    assert wakers(disk) == ["user", "user"]
