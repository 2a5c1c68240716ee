"""Each kind of advice is followed on a second, equal machine, and judged by the disks' own record."""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import pytest
from home_server import DAY_S, HOUR_S, HomeServer, Job, conditions

from spinwise.analysis.blame import words
from spinwise.analysis.blame.ranking import rank


@pytest.fixture
def server():
    """In memory, since the service syncs its log at every stop."""
    numbers = itertools.count()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield lambda *jobs, **more: HomeServer(Path(folder, str(next(numbers))), jobs, **more)


def check(remedies, before, after):
    promised_wh = max(remedy.saved_wh[-1] for remedy in remedies)
    assert after.saved_wh - before.saved_wh == pytest.approx(promised_wh, rel=0.15)


@pytest.mark.parametrize(("every_s", "wait_s", "next_use"), [(300, HOUR_S, True), (HOUR_S, 6 * HOUR_S, False)])
def test_a_frequent_job_waits_and_the_disk_sleeps_as_promised(server, every_s, wait_s, next_use):
    before = server(Job("rsync sync.service", 100, every_s)).films(1).live(1)
    remedy = before.advice()["rsync"]
    assert (remedy.at_latest_s, remedy.next_use, remedy.skips) == (wait_s, next_use, True)
    after = server(job := Job("rsync sync.service", 100, every_s), lines=conditions([remedy])).films(1).live(1)
    check([remedy], before, after)
    assert after.asleep_s > 0.7 * DAY_S
    assert np.diff(job.runs_s).max() <= wait_s + every_s + 60


def test_a_backup_at_one_on_a_machine_that_is_off_at_night_loses_no_run(server):
    def week(**more):
        job = Job("restic backup.service", 13 * HOUR_S, DAY_S, (20, 40))
        return server(job, hours=(8, 22), **more).films(5).live(5), job

    before, _ = week()
    remedy = before.advice()["restic"]
    assert (remedy.at_latest_s, remedy.skips) == (8 * HOUR_S, False)
    after, job = week(lines=conditions([remedy]))
    assert (len(job.runs_s), job.lost) == (5, 0)
    assert after.wakes - before.wakes == remedy.more_stops < 0


def test_a_backup_that_nothing_would_share_a_wake_with_gets_no_advice(server):
    assert server(Job("restic backup.service", 13 * HOUR_S, DAY_S), hours=(8, 22)).live(5).advice() == {}


@pytest.mark.parametrize(("disks", "flag"), [(((0, 1),), "h"), (((0,), (1,)), "--any")], ids=["parity", "pool"])
def test_a_job_on_two_disks_waits_with_one_line_and_both_wake_less(server, disks, flag):
    def days(**more):
        return server(Job("mover sync.service", 100, HOUR_S, disks=disks), disks=2, **more).films(1).live(1)

    before = days()
    [line] = (lines := conditions(before.advice().values())).values()
    assert f"{flag} --unless-by-hand serial-sda serial-sdb --" in line
    after = days(lines=lines)
    assert after.wakes < before.wakes / 2
    assert after.saved_wh > before.saved_wh


@pytest.mark.parametrize(("who", "kind"), [("jellyfin jellyfin.service", "setting"), ("scan scan.service", "watch")])
def test_ending_a_daemons_scans_saves_what_was_promised(server, who, kind):
    before = server(Job(who, 100, 900, writes=False)).films(1).live(1)
    remedy = before.advice()[who.split()[0]]
    assert remedy.kind == kind
    check([remedy], before, server().films(1).live(1))


def test_two_fixes_that_need_each_other_save_together_what_each_promises(server):
    before = server(Job("rsync sync.service", 100, 300), Job("scan scan.service", 0, 240, writes=False)).live(1)
    remedies = before.advice().values()
    assert [len(remedy.after) for remedy in remedies] == [1, 1]
    check(remedies, before, server(Job("rsync sync.service", 100, 300), lines=conditions(remedies)).live(1))


def test_a_monitor_that_takes_the_metrics_in_place_of_its_poll_saves_what_was_promised(server):
    before = server().films(1).poll(1, 1800).live(1)
    remedy = before.advice()["smartctl"]
    assert remedy.lines == ["spinwise metrics"]
    after = server().films(1).live(1)
    check([remedy], before, after)
    assert after.status["disks"][0]["health"]["temperature_c"] == 35


@pytest.mark.parametrize("every_s", [300, 1800])
@pytest.mark.parametrize("still_asks", [False, True], ids=["removed", "-n standby"])
def test_a_monitor_that_has_been_fixed_is_advised_on_no_more(server, every_s, still_asks):
    home, who = server().poll(1, every_s), "smartctl cron.service"
    for at_s in range(DAY_S, 2 * DAY_S, every_s) if still_asks else ():
        home.host.at(at_s, lambda: home.disks[0].command(by=who))
    assert home.live(2).advice() == {}
    [note, _] = words.notes(rank(home.machine.history(home.disks[0])))
    assert note.startswith("smartctl") and "has not woken the disk in the last 24 h" in note


def test_a_monitor_keeps_its_fix_while_the_disk_is_too_busy_to_show_its_polls(server):
    home = server().poll(2, 1800)
    for at_s in range(DAY_S, 2 * DAY_S, 100):
        home.host.at(at_s, lambda: home.host.use(home.disks[0], reads=8, sectors=8, by="mpv session-1.scope"))
    assert "smartctl" in home.live(2).advice()
