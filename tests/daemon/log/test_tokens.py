"""The wear budget across power cuts, time switched off and dry runs."""

import errno
import json
import random
import sqlite3
from contextlib import closing

import pytest
from machine import DAY_S, check_budget, check_replay

from spinwise.daemon.host.interface import Signal
from spinwise.daemon.log import database
from spinwise.daemon.log.rows import disk_id
from spinwise.learner.budget import Budget
from spinwise.learner.controller import Controller
from spinwise.learner.events import Burst, Failed, Idle, StopOrder
from spinwise.learner.settings import PROFILES

HOUR_S = 3600


def cycle(machine, disk, times):
    for _ in range(times):
        machine.use(disk, then=100)


def left(machine, disk):
    return machine.status(disk)["budget_left"]


def switch_off(machine, seconds, cleanly=True):
    if cleanly:
        machine.stop()
    machine.host.time_s += seconds
    machine.reboot()
    machine.start()
    machine.wait(1)


def refuse(*_):
    raise OSError(errno.EROFS, "Read-only file system")


@pytest.mark.parametrize("at_home", [False, True])
def test_after_a_power_cut_the_bucket_starts_empty_and_fills_at_its_usual_rate(machine, at_home):
    disk = machine.disk()
    machine.host.state_disk = disk if at_home else None
    machine.start()
    cycle(machine, disk, 2)
    switch_off(machine, 0, cleanly=False)
    assert left(machine, disk) == pytest.approx(0, abs=0.01)
    machine.use(disk, then=HOUR_S - 100)
    assert len(disk.stops_s) == 2
    machine.wait(200)
    assert len(disk.stops_s) == 3
    machine.wait(3 * HOUR_S)
    switch_off(machine, 0)
    assert left(machine, disk) == pytest.approx(3, abs=0.1)
    check_replay(machine.history(disk))


@pytest.mark.parametrize("end", ["crash", "restart", "stop"])
@pytest.mark.parametrize("at_home", [False, True])
def test_an_end_of_the_service_alone_keeps_the_bucket(machine, at_home, end):
    disk = machine.disk()
    machine.host.state_disk = disk if at_home else None
    machine.start()
    cycle(machine, disk, 2)
    before = left(machine, disk)
    if end == "restart":
        machine.host.news.append(Signal.RESTART)
    machine.kill() if end == "crash" else machine.stop()
    machine.start()
    assert left(machine, disk) == pytest.approx(before, abs=0.01)
    cycle(machine, disk, 2)
    assert len(disk.stops_s) == 4
    switch_off(machine, 0, cleanly=False)
    assert left(machine, disk) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("at_home", [False, True])
def test_a_small_budget_can_be_spent_to_the_last_token(machine, at_home):
    disk = machine.disk()
    machine.host.state_disk, machine.config["cycles_per_day"] = disk if at_home else None, 2
    for _ in range(4):
        machine.start()
        cycle(machine, disk, 1)
        machine.kill()
    assert len(disk.stops_s) == 2


def test_while_the_logs_disk_sleeps_another_has_its_whole_budget_even_across_a_restart(machine):
    home, other = machine.disk("sda"), machine.disk("sdb")
    machine.host.state_disk = home
    machine.start()
    cycle(machine, other, 12)
    machine.host.news.append(Signal.RESTART)
    machine.stop()
    machine.start()
    cycle(machine, other, 14)
    assert (len(other.stops_s), home.wakes, machine.status(other)["problem"]) == (24, [], None)


def test_no_disk_is_woken_to_mark_the_log(machine):
    home, other = machine.disk("sda", spinning=False), machine.disk("sdb")
    machine.host.state_disk = home
    machine.start()
    cycle(machine, other, 3)
    assert (other.stops_s, home.wakes) == ([], [])
    assert "may be asleep" in machine.status(other)["problem"]
    machine.use(home, then=100)
    assert (len(other.stops_s), machine.status(other)["problem"]) == (1, None)
    assert [by for _, by in home.wakes] == ["user"]


@pytest.mark.parametrize("bucket", ["first", "stored"])
@pytest.mark.parametrize(("per_day", "stops"), [(24, 0), ("unlimited", 3)])
def test_only_an_unlimited_budget_is_spent_before_the_log_is_marked(machine, monkeypatch, per_day, stops, bucket):
    disk, machine.config["cycles_per_day"] = machine.disk(), per_day
    if bucket == "stored":
        machine.start()
        machine.wait(5)
        machine.stop()
        machine.reboot()
    with monkeypatch.context() as patch:
        patch.setattr(database, "write", refuse)
        machine.start()
        cycle(machine, disk, 3)
        assert len(disk.stops_s) == stops
        assert stops or "cannot be written" in machine.status(disk)["problem"]
    cycle(machine, disk, 2)
    assert (len(disk.stops_s), machine.status(disk)["problem"]) == (stops + 2, None)


@pytest.mark.parametrize("cleanly", [False, True])
def test_a_marked_log_that_turns_read_only_holds_up_no_stop_and_returns_no_token(machine, monkeypatch, cleanly):
    disk = machine.disk()
    machine.start()
    machine.wait(5)
    monkeypatch.setattr(database, "write", refuse)
    cycle(machine, disk, 10)
    assert len(disk.stops_s) == 10
    for boots in (1, 2):
        switch_off(machine, 0, cleanly)
        assert left(machine, disk) == pytest.approx(0, abs=0.01)
        machine.use(disk, then=1.5 * HOUR_S)
        assert len(disk.stops_s) == 10 + boots


@pytest.mark.parametrize("known_to_the_log", [False, True])
def test_a_disk_that_is_plugged_in_after_the_power_cut_gets_no_token_back(machine, monkeypatch, known_to_the_log):
    machine.disk("sdz")
    disk = machine.disk() if known_to_the_log else None
    machine.start()
    machine.wait(5)
    with monkeypatch.context() as patch:
        patch.setattr(database, "write", refuse)
        disk = disk or machine.disk()
        cycle(machine, disk, 2)
        machine.host.unplug(disk)
        machine.reboot()
    machine.start()
    machine.wait(2 * HOUR_S)
    switch_off(machine, 0)
    machine.host.replug(disk, "/dev/sdq")
    machine.wait(1)
    assert (len(disk.stops_s), left(machine, disk)) == (2, pytest.approx(2, abs=0.01))


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 16))])
def test_no_order_of_ends_and_faults_returns_a_token(machine, monkeypatch, seed):
    chance, write = random.Random(seed), database.write
    disks = [machine.disk("sda"), machine.disk("sdb")]
    machine.host.state_disk = disks[0] if seed % 2 else None
    machine.host.longest_skip_s, machine.host.has_time_server = 3600, True
    machine.config["cycles_per_day"] = 4
    for _ in range(14):
        monkeypatch.setattr(database, "write", chance.choice((write, write, refuse)))
        machine.start(dry_run=chance.random() < 0.15)
        for _ in range(chance.randrange(5)):
            cycle(machine, chance.choice(disks), 2)
            monkeypatch.setattr(database, "write", chance.choice((database.write, write, refuse)))
        machine.wait(chance.choice((0, 0, 12 * HOUR_S)))
        chance.choice((machine.kill, machine.stop))()
        if chance.random() < 0.6:
            machine.host.time_s += chance.choice((0, 12 * HOUR_S))
            machine.reboot()
    assert sum(len(disk.stops_s) for disk in disks) >= 8
    for disk in disks:
        check_budget(disk.stops_s, 4)


@pytest.mark.parametrize(
    ("key", "value", "tokens"),
    [
        ("reserve", {}, 22),
        ("reserve", {"DISK": 20.0}, 0),
        ("caps", {"DISK": ["NOW", 20.0]}, 0),
        ("caps", {"1": [0.0, 20.0]}, 22),  # This cap is for another disk, from before this one's last row.
        ("spent", {"at_s": "NOW", "except": []}, 0),
        ("exact_budgets", None, 22),
        ("exact_budgets", [], 0),
    ],
)
def test_what_an_earlier_release_said_of_missing_stops_is_heeded_once(machine, key, value, tokens):
    disk = machine.disk()
    machine.start()
    cycle(machine, disk, 2)
    machine.stop()
    text = json.dumps(value).replace("DISK", str(disk_id(disk.info.identity))).replace('"NOW"', str(machine.now_s))
    with closing(sqlite3.connect(machine.dirs.log)) as db, db:
        db.execute("DELETE FROM meta WHERE key LIKE 'in_use%'")
        db.execute("INSERT INTO meta VALUES (?, ?)", (key, text))
        db.execute("PRAGMA user_version = 3")
    switch_off(machine, 0, cleanly=False)
    assert left(machine, disk) == pytest.approx(tokens, abs=0.1)
    machine.wait(HOUR_S)
    before = left(machine, disk)
    switch_off(machine, 0)
    assert left(machine, disk) == pytest.approx(before, abs=0.01)


@pytest.mark.parametrize(("synchronised", "cleanly", "gain"), [(True, True, 16), (False, True, 0), (True, False, 0)])
def test_time_switched_off_fills_the_budget_on_a_time_servers_word(machine, synchronised, cleanly, gain):
    disk, machine.host.has_time_server = machine.disk(), synchronised
    machine.start()
    cycle(machine, disk, 25)
    before = left(machine, disk)
    switch_off(machine, 16 * HOUR_S, cleanly)
    assert left(machine, disk) - before == pytest.approx(gain, abs=0.01 if cleanly else before)
    for again in (machine.kill, machine.stop):
        again()
        machine.start()
    switch_off(machine, 0)
    assert left(machine, disk) <= before + gain + 0.01
    cycle(machine, disk, 20)
    check_replay(machine.history(disk))


def test_a_machine_that_is_on_for_eight_hours_a_day_has_the_whole_days_budget(machine):
    disk = machine.disk()
    machine.config["cycles_per_day"] = 12
    machine.start()
    for _ in range(5):
        machine.host.has_time_server = False
        machine.wait(300)
        machine.host.has_time_server = True
        for _ in range(32):
            machine.use(disk, then=890)
        machine.stop()
        machine.host.has_time_server = False
        switch_off(machine, 16 * HOUR_S, cleanly=False)
    assert len(disk.stops_s) >= 5 * 12
    check_budget(disk.stops_s, 12)


def test_a_late_word_on_the_time_gives_nothing_that_would_have_spilled_over(machine):
    disk, machine.host.has_time_server = machine.disk(), True
    machine.start()
    cycle(machine, disk, 4)
    machine.stop()
    machine.host.has_time_server = False
    switch_off(machine, 5 * DAY_S, cleanly=False)
    cycle(machine, disk, 22)
    machine.host.has_time_server = True
    cycle(machine, disk, 10)
    assert len(disk.stops_s) == 4 + 24
    check_budget(disk.stops_s, 24)


def test_the_same_hours_are_never_credited_twice(machine):
    disk, machine.host.has_time_server = machine.disk(), True
    machine.start()
    cycle(machine, disk, 25)
    before = left(machine, disk)
    for jump_s in (5 * HOUR_S, -5 * HOUR_S) * 3:
        machine.stop()
        machine.host.wall_offset_s += jump_s
        switch_off(machine, 0, cleanly=False)
    assert left(machine, disk) == pytest.approx(before + 5, abs=0.01)


def test_a_jump_of_the_clock_within_a_boot_refills_nothing(machine):
    disk, machine.host.has_time_server = machine.disk(), True
    machine.start()
    cycle(machine, disk, 25)
    before = left(machine, disk)
    machine.host.wall_offset_s += DAY_S
    machine.wait(20)
    switch_off(machine, 0)
    assert left(machine, disk) == pytest.approx(before, abs=0.01)


@pytest.mark.parametrize("level", [0.4, 0.0, -175.0])
def test_an_order_takes_what_is_left_and_a_refund_returns_no_more(level):
    controller = Controller(PROFILES["desktop"])
    controller.budget = Budget(24, level)
    controller.tell(Idle(0.0, Burst()))
    assert controller.tell(StopOrder(0.0))
    assert controller.budget.level == min(level, 0)
    controller.tell(Failed(0.0, 60.0, refund=True))
    assert controller.budget.level == level


def test_a_dry_run_has_its_own_budget_and_marks_every_row(machine):
    disk = machine.disk()
    machine.start()
    cycle(machine, disk, 4)
    real = machine.status(disk)
    machine.stop()
    machine.config["cycles_per_day"] = 3
    for _ in range(2):
        machine.start(dry_run=True)
        cycle(machine, disk, 3)
        machine.use(disk, then=10)
        machine.use(disk, then=1)
        machine.stop()
    del machine.config["cycles_per_day"]
    machine.start()
    assert left(machine, disk) == pytest.approx(real["budget_left"], abs=0.2)
    for key in ("stops_total", "saved_wh"):
        assert machine.status(disk)[key] == pytest.approx(real[key], abs=0.01)
    log = machine.log(disk)
    assert [period.dry for period in log] == [False] * 3 + [True] * 8
    assert sum(period.outcome == "dry-run" for period in log) == 3
    check_replay(machine.history(disk))


def test_a_dry_run_after_a_power_cut_does_not_clear_the_real_budgets_debt(machine, monkeypatch):
    disk = machine.disk()
    machine.start()
    machine.wait(5)
    with monkeypatch.context() as patch:
        patch.setattr(database, "write", refuse)
        cycle(machine, disk, 2)
        machine.reboot()
    machine.start(dry_run=True)
    assert left(machine, disk) == 24
    switch_off(machine, 0)
    assert left(machine, disk) == pytest.approx(0, abs=0.01)


def test_what_a_dry_run_learned_carries_over(machine):
    disk = machine.disk()
    machine.config["policy"] = "share"
    machine.start(dry_run=True)
    machine.wait(5)
    untaught_s = machine.status(disk)["timeout_s"]
    for _ in range(10):
        machine.use(disk, then=900)
    taught_s = machine.status(disk)["timeout_s"]
    switch_off(machine, 0)
    machine.wait(5)
    assert machine.status(disk)["timeout_s"] == taught_s < untaught_s


def test_a_dry_run_never_wakes_a_disk_that_something_else_stopped(machine):
    home, other = machine.disk("sda", spinning=False), machine.disk("sdb")
    machine.host.state_disk = home
    machine.start(dry_run=True)
    for _ in range(2):
        cycle(machine, other, 8)
        machine.use(home, then=30)
        home.spinning = False
    cycle(machine, other, 8)
    machine.stop()
    assert [by for _, by in home.wakes] == ["user"] * 2
    machine.reboot()
    assert len(machine.log(other)) == 15
