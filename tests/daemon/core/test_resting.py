"""The loop sleeps when the disks do, and nothing that users see gets slower or less true for it."""

import itertools
import random

import pytest
from disks import MUTE, SAS, UAS, wait_as_a_job
from machine import check_replay

from spinwise.daemon.host.simulated.firmware import ata_cdb

KINDS = ({}, SAS, UAS, MUTE, {"bus": "usb"})


def turns_in(machine, seconds):
    before = machine.host.turns
    machine.wait(seconds)
    return machine.host.turns - before - 1  # the last is the test's own, which ends the wait


@pytest.mark.parametrize("policy", ["fixed:60", "never"])
@pytest.mark.parametrize("count", [1, 20])
@pytest.mark.usefixtures("tried")
def test_quiet_disks_let_the_loop_sleep(either, count, policy):
    disks = [either.disk(f"sd{n}", **KINDS[n % len(KINDS)]) for n in range(count)]
    either.config["policy"], either.host.longest_skip_s, either.host.watchdog_s = policy, 0, 120
    either.start()
    for disk in disks:
        either.use(disk, then=1.7)
    either.wait(300)
    assert turns_in(either, 600) <= 60
    either.wait(2700)
    assert turns_in(either, 3600) <= 120
    assert {disk.spinning for disk in disks} == {policy == "never"}


def test_a_traced_array_that_sleeps_costs_no_faster_looks(machine):
    disks = [machine.disk(name, arrays=frozenset(["md0"])) for name in ("sda", "sdb")]
    machine.host.longest_skip_s = 0
    machine.start()
    machine.use(disks[0], then=3600)
    assert turns_in(machine, 3600) <= 120


@pytest.mark.parametrize("timeout_s", [45, 700, 5000])
def test_no_stop_is_early_however_seldom_the_loop_looks(either, timeout_s):
    disk, chance = either.disk(), random.Random(timeout_s)
    either.config["policy"], either.host.longest_skip_s = f"fixed:{timeout_s}", 0
    either.start()
    for _ in range(4):
        either.use(disk, then=timeout_s * chance.uniform(0.9, 0.999))
    assert disk.stops_s == []
    for _ in range(3):
        either.use(disk, then=timeout_s * chance.uniform(1.5, 2))
    assert len(disk.stops_s) == 3
    assert timeout_s <= disk.shortest_idle_at_stop_s <= 1.05 * timeout_s + 2


@pytest.mark.parametrize("policy", ["fixed:30", "never"])
@pytest.mark.parametrize(
    ("either", "gaps_s"),
    [
        ("traced", [5000, 47, 301, 63, 4100, 333, 120, 611, 3700, 51, 1234]),
        # Counters hold no times. A request that ends a long rest is seen late, so a short gap after it cannot be right.
        ("untraced", [47, 63, 120, 301, 611, 5000, 1234, 4100, 3700, 701, 633]),
    ],
    indirect=["either"],
)
def test_a_logged_gap_is_right_to_five_percent(either, gaps_s, policy):
    disk = either.disk(spin_up_s=8)
    either.config["policy"], either.host.longest_skip_s = policy, 0
    either.start()
    for gap_s in gaps_s:
        either.use(disk)
        either.wait(max(disk.ready_s - either.now_s, 0) + gap_s)
    either.use(disk, then=60)
    assert [period.idle_s for period in either.log(disk)[-len(gaps_s) :]] == pytest.approx(gaps_s, rel=0.05)
    check_replay(either.history(disk))


@pytest.mark.parametrize("rest_s", [4000, 4007, 4019])
def test_after_a_long_rest_status_is_true_at_once(either, rest_s):
    disk = either.disk()
    either.host.longest_skip_s = 0
    either.start()
    either.use(disk, then=rest_s)
    assert either.status(disk)["state"] == "standby"
    either.use(disk, then=0.1)
    assert either.status(disk)["state"] == "spinning"


@pytest.mark.parametrize("rest_s", [4000, 4007, 4019])
def test_after_a_long_rest_a_waiting_job_is_told_within_two_seconds(either, rest_s):
    disk = either.disk(spin_up_s=0.5)
    either.host.longest_skip_s = 0
    either.start()
    either.use(disk, then=400)
    told = wait_as_a_job(either, disk, next_use=True)
    either.wait(rest_s)
    before = told[-1]["disks"][disk.info.identity]
    either.host.at(either.now_s + 13, lambda: either.host.use(disk))
    either.wait(15)
    after = told[-1]["disks"][disk.info.identity]
    assert (before["asleep"], after["asleep"], after["uses"] > before["uses"]) == (True, False, True)


@pytest.mark.parametrize("rest_s", [4000, 4007, 4019])
def test_after_a_long_rest_an_array_wakes_together_within_a_second(either, rest_s):
    first, second = (either.disk(name, arrays=frozenset(["md0"]), spin_up_s=10) for name in ("sda", "sdb"))
    either.host.longest_skip_s = 0
    either.start()
    either.host.at(either.now_s + rest_s, lambda: either.host.use(first))
    either.use(first, then=rest_s + 40)
    assert 0 <= second.wakes[0][0] - first.wakes[0][0] <= 1


@pytest.mark.parametrize("phase_s", [0.1, 0.35, 0.6, 0.85])
def test_an_array_wakes_together_while_many_events_have_silenced_the_tracer(machine, monkeypatch, phase_s):
    """Half of the second that is promised is left for the service's own work."""
    first, second = (machine.disk(name, arrays=frozenset(["md0"]), spin_up_s=10) for name in ("sda", "sdb"))
    machine.host.longest_skip_s = 0
    machine.start()
    machine.use(first, then=200)
    tracer, read = machine.tracer, machine.tracer.read

    def read_and_stay_ready():
        seen, tracer.ready = read(), True
        return seen

    monkeypatch.setattr(tracer, "read", read_and_stay_ready)
    monkeypatch.setattr(tracer, "_ring", None)
    tracer.ready = True
    machine.host.at(machine.now_s + 5 + phase_s, lambda: machine.host.use(first))
    machine.wait(40)
    assert 0 <= second.wakes[0][0] - first.wakes[0][0] <= 0.5


def test_short_gaps_are_logged_neither_too_long_nor_too_short_on_average(either):
    disk, chance = either.disk(), random.Random(1)
    gaps_s = [chance.uniform(21, 30) for _ in range(100)]
    either.start()
    for gap_s in gaps_s:
        either.use(disk, then=gap_s)
    either.use(disk, then=5)
    logged_s = [period.idle_s for period in either.log(disk)[-len(gaps_s) :]]
    assert logged_s == pytest.approx(gaps_s, rel=0.05)
    assert sum(logged_s) == pytest.approx(sum(gaps_s), rel=0.005)


@pytest.mark.usefixtures("either")
def test_a_service_that_waits_for_its_first_disk_looks_often_at_first(machine):
    """A link that is made by hand sends no event."""
    machine.host.longest_skip_s = 0
    machine.start()
    assert turns_in(machine, 120) > 100
    machine.wait(3600)
    assert turns_in(machine, 3600) <= 120


def test_the_answers_of_many_slow_disks_are_taken_at_one_wake_up(either):
    disks, answer_s = [either.disk(f"sd{n}") for n in range(8)], itertools.cycle([0.3, 0.4, 0.5, 0.6])
    for disk in disks:
        disk.respond = lambda command, respond=disk.respond: respond(command)._replace(took_s=next(answer_s))
    either.config["policy"], either.host.longest_skip_s = "never", 0
    either.start()
    either.wait(3700)
    assert turns_in(either, 3600) <= 120


@pytest.mark.parametrize("phase_s", [0, 7, 14, 21])
def test_a_disk_that_cannot_be_asked_waits_for_its_self_test_check_with_few_looks(machine, phase_s):
    machine.untraced()
    disk, machine.host.longest_skip_s = machine.disk(**MUTE), 0
    machine.config["policy"] = "fixed:600"
    machine.start()
    machine.use(disk, then=200)
    disk.foreign(ata_cdb(0xB0, 0xD0), "smartd")
    machine.wait(3600)
    assert turns_in(machine, 3600) <= 180
    assert disk.stops_s == []
    machine.host.at(machine.now_s + 100 + phase_s, lambda: machine.host.use(disk))
    machine.wait(900)
    assert (len(disk.stops_s), disk.wakes) == (1, [])
