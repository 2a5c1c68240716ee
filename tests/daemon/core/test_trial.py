"""A SCSI disk's first stop is a trial. The simulated disks' record is the witness."""

import json
import sqlite3

import pytest
from disks import SAS, listen, periods, wakers
from machine import check_budget, check_replay

from spinwise.daemon.host.interface import Order, Signal
from spinwise.daemon.protocols.messages import ProgramResult

NEEDS_A_START = SAS | {"standby_needs_start": True, "spin_up_s": 13}


def array(machine, count=2, **facts):
    return [machine.disk(f"sd{name}", arrays=frozenset(["md0"]), **SAS | facts) for name in "abcd"[:count]]


def short_of_power(machine, count=2, **facts):
    members = array(machine, count, spin_up_s=9, **facts)
    for disk in members:
        disk.shares_power_with = members
    return members


def use_all(machine, members, times, idle_s=400):
    for _ in range(times):
        for disk in members:
            machine.host.use(disk)
        machine.wait(idle_s)


def names(disk):
    return [name for _, name in disk.received]


def test_a_sound_sas_disk_is_tried_once_and_the_trial_takes_a_token(either):
    disk = either.disk(spin_up_s=13, **SAS)
    either.config["cycles_per_day"] = 10
    either.start()
    either.use(disk, then=400)
    assert (wakers(disk), len(disk.stops_s), disk.spinning) == (["spinwise"], 2, False)
    assert disk.wakes[0][0] - disk.stops_s[0] < 0.1
    after_the_stop = names(disk)[names(disk).index("START STOP UNIT (standby)") :]
    assert after_the_stop.index("TEST UNIT READY") + 1 == after_the_stop.index("READ")
    shown = either.status(disk)
    assert (shown["budget_left"], shown["stops_total"], shown["problem"]) == (pytest.approx(8, abs=0.1), 2, None)
    assert (shown["shown"]["passed_trials"], shown["shown"]["restarts"]) == ({"standby": 1}, True)
    either.stop()
    either.reboot()
    either.start()
    periods(either, disk, 3, idle_s=400)
    assert (wakers(disk).count("spinwise"), len(disk.stops_s), disk.harm) == (1, 5, [])
    check_replay(either.history(disk))


@pytest.mark.parametrize("facts", [SAS | {"spin_up_s": 13}, NEEDS_A_START], ids=["sound", "needs a start"])
def test_the_timeout_after_a_trial_counts_from_the_end_of_its_spin_up(either, facts):
    disk = either.disk(**facts)
    either.start()
    either.use(disk, then=400)
    [(woken_s, _), *_] = disk.wakes
    assert disk.stops_s[1] >= woken_s + 13 + 60
    check_replay(either.history(disk))


def test_a_sas_disk_needs_a_start_command_after_the_standby_condition_too(either):
    disk = either.disk(**NEEDS_A_START)
    either.start()
    periods(either, disk, 5, idle_s=400)
    either.wait(20)
    assert (disk.harm, wakers(disk)) == ([], ["spinwise"] * 2 + ["user"] * 5)
    assert names(disk).count("START STOP UNIT (standby)") == 1
    assert (either.status(disk)["route"], either.status(disk)["problem"]) == ("runtime-pm", None)


def test_with_no_other_clean_stop_that_disk_is_started_and_status_says_why_it_spins(machine):
    disk = machine.disk(runtime_pm=False, **NEEDS_A_START)
    machine.start()
    periods(machine, disk, 3, idle_s=4000)
    machine.stop()
    machine.reboot()
    machine.start()
    periods(machine, disk, 3, idle_s=4000)
    assert (disk.harm, disk.spinning, len(disk.stops_s)) == ([], True, 1)
    assert "did not start by itself" in machine.status(disk)["problem"]


@pytest.mark.parametrize("count", [2, 4])
def test_sas_members_fail_reads_when_they_wake_together(either, count):
    members = short_of_power(either, count)
    either.start()
    use_all(either, members, 6)
    for disk in members:
        assert (disk.harm, names(disk).count("START STOP UNIT (standby)"), disk.spinning) == ([], 1, False)
        assert (either.status(disk)["route"], either.status(disk)["problem"]) == ("runtime-pm", None)


def test_members_that_refuse_the_kernels_start_too_are_started_one_by_one_and_keep_spinning(machine):
    members = short_of_power(machine, 3, refuses_start_too=True)
    machine.start()
    use_all(machine, members, 6, idle_s=4000)
    assert members[0].harm == []  # it was the first to start, and now wakes alone
    for disk in members[1:]:
        assert (disk.harm, disk.spinning, len(disk.stops_s)) == ([], True, 2)
        assert "02/04/1C" in machine.status(disk)["problem"]
        assert "in a trial of a stop by runtime PM" in machine.status(disk)["problem"]
    for disk in members:
        disk.shares_power_with = []
    machine.order("clear", members[0])
    use_all(machine, members, 2)
    assert [(disk.spinning, machine.status(disk)["problem"]) for disk in members] == [(False, None)] * 3


def test_disks_that_passed_alone_are_tried_again_as_an_array(machine):
    members = [machine.disk(name, spin_up_s=9, **SAS) for name in ("sda", "sdb")]
    machine.start()
    use_all(machine, members, 1)
    use_all(machine, members, 1, idle_s=20)
    for disk in members:
        disk.shares_power_with = members
    machine.reload(group={"pool": {"disks": ["/dev/sda", "/dev/sdb"]}})
    use_all(machine, members, 4)
    assert [(disk.harm, disk.spinning) for disk in members] == [([], False)] * 2


def test_a_degraded_array_is_not_tried(machine):
    members = array(machine, missing_members=1)
    machine.start()
    use_all(machine, members, 2, idle_s=3000)
    assert [disk.stops_s for disk in members] == [[], []]
    assert all("degraded" in machine.status(disk)["problem"] for disk in members)
    for disk in members:
        disk.missing_members = 0
    machine.wait(800)
    assert [(disk.spinning, machine.status(disk)["problem"]) for disk in members] == [(False, None)] * 2


def test_a_disk_that_an_earlier_release_has_stopped_is_tried_too(machine):
    disk = machine.disk(**SAS)
    machine.start()
    periods(machine, disk, 2, idle_s=400)
    machine.stop()
    with sqlite3.connect(machine.dirs.log) as log:
        [(traits,)] = log.execute("SELECT traits FROM disks")
        older = {key: value for key, value in json.loads(traits).items() if not key.endswith("_trials")}
        log.execute("UPDATE disks SET traits = ?", [json.dumps(older | {"restarts": True})])
    log.close()
    machine.reboot()
    disk.standby_needs_start = True
    machine.start()
    periods(machine, disk, 2, idle_s=400)
    assert (disk.harm, machine.status(disk)["route"]) == ([], "runtime-pm")


def test_an_order_to_sleep_goes_through_the_trials_and_leaves_the_disk_asleep(machine):
    disk = machine.disk(**NEEDS_A_START)
    machine.config["policy"] = "never"
    machine.start()
    machine.use(disk, then=10)
    _, answers = machine.order("sleep", disk)
    machine.wait(100)
    assert (answers, disk.spinning, disk.harm, len(disk.stops_s)) == ([(True, "")], False, [], 3)


@pytest.mark.parametrize("verb", ["hold", "wake", "exit"])
def test_nothing_that_comes_with_the_stop_leaves_a_disk_waiting_for_a_start(machine, verb):
    members = array(machine, standby_needs_start=True)
    news = Signal.EXIT if verb == "exit" else Order(verb, "/dev/sda", lambda done, why: None)
    members[0].on_stop = lambda: machine.host.news.append(news)
    machine.start()
    machine.use(members[0], then=100)
    assert [(len(disk.stops_s), disk.needs_start, disk.harm) for disk in members] == [(1, False, [])] * 2


def test_a_request_during_the_trial_has_no_other_member_read_through_the_kernel(machine):
    first, second = array(machine)
    second.standby_needs_start = True
    second.on_stop = lambda: machine.host.use(first)
    machine.start()
    machine.use(first, then=100)
    assert (len(second.stops_s), second.needs_start, second.harm) == (1, False, [])


def test_a_disk_that_will_not_start_again_is_banned(machine):
    disk = machine.disk(**NEEDS_A_START)
    machine.host.faults["START STOP UNIT (start)"] = ProgramResult(None, "", 1.0)
    machine.start()
    machine.use(disk, then=3000)
    assert (len(disk.stops_s), "did not start" in machine.status(disk)["problem"]) == (1, True)


def test_a_trial_runs_no_hook_and_stays_within_the_budget(machine):
    disk = machine.disk(**NEEDS_A_START)
    machine.config["cycles_per_day"] = 2
    machine.start()
    told = listen(machine)
    periods(machine, disk, 4, idle_s=4000)
    check_budget(disk.stops_s, 2)
    assert (told, len(disk.stops_s)) == ([], 2)


@pytest.mark.parametrize("turns", range(1, 4))
def test_a_trial_that_a_crash_interrupts_is_finished_by_the_next_run_of_the_service(machine, turns):
    disk = machine.disk(**NEEDS_A_START)
    machine.start()
    machine.use(disk, then=50)
    while not disk.stops_s:
        machine.service.turn()
    for _ in range(turns - 1):
        machine.service.turn()
    assert disk.needs_start
    machine.kill()
    machine.start()
    machine.wait(20)
    periods(machine, disk, 2, idle_s=400)
    assert (disk.harm, machine.status(disk)["route"]) == ([], "runtime-pm")


def ignore_first_stop(disk):
    answers = iter([False])
    disk.obeys = lambda: next(answers, True)


def test_a_stop_that_the_disk_ignored_passes_no_trial(either):
    disk = either.disk(**NEEDS_A_START)
    ignore_first_stop(disk)
    either.start()
    use_all(either, [disk], 3, idle_s=3000)
    assert (disk.harm, disk.spinning, either.status(disk)["route"]) == ([], False, "runtime-pm")


def test_members_that_cannot_wake_together_do_not_pass_because_one_ignored_its_stop(either):
    members = short_of_power(either)
    ignore_first_stop(members[1])
    either.start()
    use_all(either, members, 3, idle_s=3000)
    assert [(disk.harm, disk.spinning) for disk in members] == [([], False)] * 2


def test_a_member_that_ignores_every_stop_has_its_array_woken_ever_more_rarely(machine):
    sound, deaf = array(machine, spin_up_s=9)
    deaf.obeys = lambda: False
    machine.start()
    use_all(machine, [sound, deaf], 24, idle_s=3600)
    assert wakers(sound).count("spinwise") <= 14
    assert machine.status(deaf)["problem"]


def test_a_wake_from_the_disks_own_timer_does_not_pass_a_trial_that_was_interrupted(machine):
    disk = machine.disk(standby_s=1800, **NEEDS_A_START)
    machine.start()
    machine.use(disk, then=5)
    while not disk.wakes:
        machine.service.turn()
    machine.wait(2)
    machine.stop()
    machine.host.time_s += 2000
    machine.start()
    machine.wait(30)
    periods(machine, disk, 3, idle_s=1000)
    assert (disk.harm, machine.status(disk)["route"]) == ([], "runtime-pm")
