"""History outlives restarts, shutdowns and a log that is away, and saving it wakes no disk."""

import sqlite3
from contextlib import closing
from itertools import pairwise

import pytest
from machine import DAY_S, check_budget, check_replay

from spinwise.admin.log.views import opened
from spinwise.daemon.host.interface import Signal
from spinwise.daemon.log import database, spool, store
from spinwise.learner.records import Ending


def cycle(machine, disk, times):
    for _ in range(times):
        machine.use(disk, then=100)


def restart(machine, **options):
    machine.host.news.append(Signal.RESTART)
    machine.stop()
    machine.start(**options)


def asleep_s(machine):
    with opened(machine.dirs) as db:
        return db.execute("SELECT total(asleep_s) FROM all_periods").fetchone()[0]


def test_a_power_cut_loses_ten_minutes_of_a_long_sleep(machine):
    disk = machine.disk()
    machine.host.longest_skip_s = 300
    machine.start()
    machine.use(disk, then=3 * DAY_S)
    saved_wh = machine.status(disk)["saved_wh"]
    machine.reboot()
    assert asleep_s(machine) == pytest.approx(3 * DAY_S - 60, abs=900)
    for _ in range(2):
        machine.start()
        machine.wait(5)
        assert machine.status(disk)["saved_wh"] == pytest.approx(saved_wh, rel=0.004)
        assert asleep_s(machine) == pytest.approx(3 * DAY_S - 60, abs=900)
        machine.reboot()


@pytest.mark.parametrize("at_home", [False, True])
def test_a_sleep_is_carried_across_restarts(machine, at_home):
    disk = machine.disk()
    machine.host.state_disk = disk if at_home else None
    machine.start()
    machine.use(disk, then=100)
    for _ in range(3):
        restart(machine)
        machine.wait(1000)
    assert disk.wakes == []
    machine.use(disk, then=10)
    [period] = [period for period in machine.history(disk).periods if period.stopped]
    assert period.asleep_s == pytest.approx(disk.wakes[0][0] - disk.stops_s[0], abs=2)
    assert machine.status(disk)["saved_wh"][1] == pytest.approx(period.saved_s * 5.51 / 3600)
    check_replay(machine.history(disk))


def test_a_sleep_that_ended_while_no_service_ran_keeps_its_credit(machine):
    disk = machine.disk(spin_up_s=0)
    machine.start()
    machine.use(disk, then=460)
    machine.stop()
    machine.host.pass_time(machine.now_s + 5000)
    machine.host.use(disk)
    machine.start()
    assert asleep_s(machine) == pytest.approx(400, abs=3)


@pytest.mark.parametrize("restarts", [0, 1])
def test_a_shutdown_while_the_logs_disk_sleeps_loses_nothing(machine, restarts):
    home, other = machine.disk("sda"), machine.disk("sdb")
    machine.host.state_disk = home
    machine.start()
    machine.use(home, then=100)
    cycle(machine, other, 3)
    for _ in range(restarts):
        restart(machine)
    machine.wait(2000)
    assert home.wakes == []
    before = [machine.status(disk) for disk in (home, other)]
    machine.stop()
    machine.reboot()
    machine.start()
    for disk, was in zip((home, other), before, strict=True):
        for key in ("stops_total", "budget_left", "saved_wh"):
            assert machine.status(disk)[key] == pytest.approx(was[key], abs=0.01)


def test_the_last_save_has_time_for_a_spin_up(machine):
    home = machine.host.state_disk = machine.disk()
    machine.start()
    machine.use(home, then=100)
    machine.host.save_s, asked_s = 25, machine.now_s
    machine.stop()
    assert machine.now_s > asked_s + 25


def test_with_nothing_new_to_save_an_exit_wakes_nothing(machine):
    home = machine.host.state_disk = machine.disk()
    machine.start()
    machine.use(home, then=100)
    machine.stop()
    home.spinning, wakes = False, len(home.wakes)
    machine.host.pass_time(machine.now_s + 10)
    machine.start()
    machine.wait(2000)
    machine.stop()
    assert len(home.wakes) == wakes


@pytest.mark.parametrize("echo_s", [None, 40])
def test_no_stop_comes_within_the_timeout_of_a_save_and_no_save_teaches_the_learner(machine, monkeypatch, echo_s):
    home, other = machine.disk("sda"), machine.disk("sdb")
    machine.host.state_disk, machine.host.echo_s = home, echo_s
    machine.config |= {"cycles_per_day": 12, "disk": {"serial-sda": {"policy": "fixed:900"}}}
    writes_s, request = [], home.request
    home.request = lambda *what: (writes_s.append(machine.now_s), request(*what))
    machine.start()
    machine.wait(200)
    machine.use(home)
    with monkeypatch.context() as patch:
        patch.setattr(store, "MOST_UNSAVED_BYTES", 200_000)
        cycle(machine, other, 8)  # Its rows make a save urgent while the log's disk is idle.
    machine.wait(3000)
    machine.use(home, then=3000)
    assert ([by for _, by in home.wakes], len(home.stops_s), len(other.stops_s)) == (["user"], 2, 9)
    assert all(not 0 <= stop_s - write_s < 900 for stop_s in home.stops_s for write_s in writes_s)
    assert len(machine.log(home)) == 2
    assert Ending.SAVE in [period.ended_by for period in machine.history(home).periods]


def test_a_hard_disk_that_is_not_managed_is_not_woken_for_the_log(machine):
    home, disk = machine.disk("sda", spinning=False), machine.disk("sdb")
    machine.host.state_disk, machine.config["disk"] = home, {"serial-sda": {"manage": False}}
    machine.start()
    cycle(machine, disk, 2)
    assert (home.wakes, disk.stops_s) == ([], [])
    assert "may be asleep" in machine.status(disk)["problem"]
    machine.use(home, then=100)
    home.spinning = False
    cycle(machine, disk, 10)
    assert ([by for _, by in home.wakes], len(disk.stops_s), machine.status(disk)["problem"]) == (["user"], 11, None)


@pytest.mark.parametrize("found_by", ["the service", "its exit", "a restart"])
@pytest.mark.parametrize("fault", ["unreadable", "not mounted"])
def test_a_log_that_comes_back_is_merged(machine, monkeypatch, fault, found_by):
    def unreadable(path):
        raise OSError(5, "Input/output error")

    disk = machine.disk()
    machine.config |= {"policy": "share", "cycles_per_day": 20}
    machine.start()
    for _ in range(10):
        machine.use(disk, then=900)
    machine.stop()
    machine.reboot()
    old, away = machine.log(disk), machine.dirs.state.with_name("away")
    with monkeypatch.context() as patch:
        if fault == "unreadable":
            patch.setattr(database, "opened", unreadable)
        else:
            machine.dirs.state.rename(away)
        machine.start()
        untaught = len(disk.stops_s)
        for _ in range(4):
            machine.use(disk, then=777)
        assert (len(disk.stops_s) > untaught) == (fault == "not mounted")
    if fault == "not mounted":
        (away / "log.db").replace(machine.dirs.log)
    assert len(machine.log(disk)) == len(old) + 3
    if found_by == "a restart":
        machine.kill()
        machine.start()
    if found_by != "its exit":
        machine.wait(1300)
        assert machine.status()["problems"] == []
    machine.stop()
    machine.reboot()
    machine.start()
    log = machine.log(disk)
    assert log[: len(old)] == old
    assert [round(period.idle_s, -1) for period in log[len(old) :]] == pytest.approx([780] * 3, abs=10)
    assert [period.start_s for period in log] == sorted(period.start_s for period in log)
    assert machine.status(disk)["stops_total"] == len(disk.stops_s)
    check_replay(machine.history(disk))
    for _ in range(20):
        machine.use(disk, then=200)
    check_budget(disk.stops_s, 20)


def test_a_merge_keeps_the_slow_time_and_the_sleep_of_the_periods_that_were_open(machine):
    disk, away = machine.disk(has_idle_c=True, inches=3.5), machine.dirs.state.with_name("away")
    machine.config = {"policy": "fixed:900", "slow_after_s": 240}

    def slow_and_sleep():
        machine.start()
        machine.use(disk, then=1000)
        machine.use(disk, then=2000)
        shown = machine.status(disk)
        machine.stop()
        return shown

    first = slow_and_sleep()
    machine.reboot()
    machine.dirs.state.rename(away)
    second = slow_and_sleep()
    (away / "log.db").replace(machine.dirs.log)
    machine.start()
    both = machine.status(disk)
    assert both["slow_total_s"] == pytest.approx(disk.slow_s(), rel=0.02) == pytest.approx(4 * 660, rel=0.02)
    for key in ("stops_total", "most_stops_total", "stops_today", "slows_total", "asleep_today_s", "today_s"):
        assert both[key] == pytest.approx(first[key] + second[key], rel=0.01), key
    assert both["saved_wh"][0] == pytest.approx(first["saved_wh"][0] + second["saved_wh"][0], rel=0.01)
    assert both["wakes"] == {"user": 2}
    assert both["last_wake"]["age_s"] == pytest.approx(2000, abs=5)


def test_a_merge_keeps_the_finding_that_a_disk_ignores_its_stops(machine):
    disk, away = machine.disk(), machine.dirs.state.with_name("away")
    machine.start()
    machine.use(disk, then=100)
    machine.use(disk, then=5)
    assert machine.status(disk)["shown"]["obeys"] is True
    machine.stop()
    machine.reboot()
    machine.dirs.state.rename(away)
    disk.ata = "ignores"
    machine.start()
    machine.use(disk, then=600)
    (away / "log.db").replace(machine.dirs.log)
    machine.config["policy"] = "never"  # so that it cannot be found again
    machine.stop()
    machine.start()
    assert machine.status(disk)["stops_total"] == 1
    assert machine.status(disk)["shown"]["obeys"] is False


def test_a_finished_periods_row_is_written_once(machine):
    disk = machine.disk(always_says_standby=True)  # so the slow wake is the first evidence
    machine.start()
    cycle(machine, disk, 3)
    finished = [row.seq for row in spool.read(machine.dirs.spool) if row.table == "periods" and row.end_seq]
    assert len(finished) == len(set(finished))
    machine.stop()
    with closing(sqlite3.connect(machine.dirs.log)) as db:
        first = db.execute("SELECT outcome, asleep_s FROM periods WHERE stop_s ORDER BY seq").fetchone()
    assert first == ("unconfirmed", 0)
    assert (machine.log(disk)[0].outcome, round(machine.log(disk)[0].asleep_s, -1)) == ("stopped", 40)


def test_the_spool_stays_small_while_the_logs_disk_sleeps_for_weeks(machine, monkeypatch):
    monkeypatch.setattr(store, "SPOOL_SLACK_BYTES", 20_000)
    home = machine.host.state_disk = machine.disk()
    machine.host.longest_skip_s = 3600
    machine.start()
    machine.use(home, then=20 * DAY_S)
    assert machine.dirs.spool.stat().st_size < 60_000
    machine.stop()
    machine.reboot()
    assert asleep_s(machine) == pytest.approx(20 * DAY_S - 60, abs=5)


def test_a_removed_spool_is_made_again_with_every_row(machine):
    disk = machine.disk()
    machine.start()
    cycle(machine, disk, 3)
    before = list(spool.read(machine.dirs.spool))
    machine.dirs.spool.unlink()
    machine.dirs.spool.parent.rmdir()
    machine.host.news.append(Signal.RESTORE)
    machine.wait(1)
    assert list(spool.read(machine.dirs.spool))[: len(before)] == before


@pytest.mark.parametrize("fault", ["the log's disk sleeps", "the runtime directory is full"])
def test_rows_that_cannot_be_saved_are_bounded_and_the_totals_stay_true(machine, monkeypatch, fault):
    def refuse(self):
        sizes.append(len(self._waiting))
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(store, "MOST_UNSAVED_BYTES", 60_000)
    monkeypatch.setattr(spool, "MOST_WAITING_BYTES", 30_000)
    home, disk, sizes = machine.disk("sda"), machine.disk("sdb"), []
    machine.host.state_disk, machine.config["cycles_per_day"] = home, "unlimited"
    machine.start()
    machine.use(home, then=100)
    with monkeypatch.context() as patch:
        if "full" in fault:
            patch.setattr(spool.Spool, "flush", refuse)
        for turn in range(700):
            machine.use(disk, then=100 if turn % 50 == 0 else 5)
            sizes.append(machine.dirs.spool.stat().st_size)
        assert bool(machine.status()["problems"]) == ("full" in fault)
    assert (max(sizes) < 100_000, home.wakes) == (True, [])
    machine.wait(100)
    before = machine.status(disk)
    machine.stop()
    machine.reboot()
    machine.start()
    assert machine.status(disk)["stops_total"] == len(disk.stops_s)
    assert machine.status(disk)["saved_wh"] == pytest.approx(before["saved_wh"], abs=0.01)
    periods = machine.history(disk).periods
    assert 50 < len(periods) < 600
    assert all(period.ended_by for period in periods)
    check_replay(machine.history(disk))


@pytest.mark.parametrize(
    ("disks", "scale", "requests", "log_on"),
    [(6, 30, 200, "an SSD"), (6, 30, 200, "the pool"), pytest.param(60, 1, 500, "an SSD", marks=pytest.mark.slow)],
)
def test_a_large_pool_with_a_request_every_five_seconds_has_every_period_logged(
    machine, monkeypatch, disks, scale, requests, log_on
):
    """The pool is only read, and its file system writes again after a sync, so no routine save is ever free there."""
    monkeypatch.setattr(store, "MOST_UNSAVED_BYTES", store.MOST_UNSAVED_BYTES // scale)
    pool = [machine.disk(f"sd{n}", arrays=frozenset(["tank"])) for n in range(disks)]
    if log_on == "the pool":
        machine.host.state_disk, machine.host.echo_s = pool[0], 5
    machine.start()
    machine.wait(5)
    for _ in range(requests):
        for disk in pool:
            machine.host.use(disk)
        machine.wait(5)
    machine.stop()
    machine.reboot()
    assert not [message for message in machine.host.messages if "dropped" in message]
    for disk in pool:
        periods = machine.history(disk).periods
        assert len(periods) >= requests
        assert max(later.burst_from_s - period.end_s for period, later in pairwise(periods)) < 0.01


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_sleep_that_outlasts_a_restart_is_never_more_than_the_time_watched(machine, end):
    disk = machine.disk()
    machine.start()
    machine.use(disk, then=660)
    getattr(machine, end)()
    machine.start()
    machine.wait(10)
    status = machine.status(disk)
    assert (status["asleep_today_s"], status["today_s"]) == pytest.approx((610, 670), abs=5)
