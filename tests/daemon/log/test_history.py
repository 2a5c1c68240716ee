"""Reading the log back, a page of rows at a time."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from made_up_logs import DESKTOP, MIDNIGHT_S, history, in_a_row, period, read_back, write_log

from spinwise.admin.log import history as reader
from spinwise.analysis.replay import check_log
from spinwise.daemon.host.dirs import Dirs
from spinwise.daemon.log import database, rows
from spinwise.learner.events import Configure
from spinwise.learner.records import Cause, Ending, Outcome


def test_a_period_comes_back_from_the_columns_as_it_was_written():
    periods = in_a_row([5, 500], spin_up_s=3.0, causes=(Cause("a", "a.service", "read", True),))
    periods += [period(600, 900, outcome=Outcome.DRY_RUN), period(2000, 900, ended_by=None)]
    assert list(read_back(history(periods)).periods) == periods


def test_pages_lose_no_row_and_disks_come_in_order_of_time(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "PAGE_ROWS", 16)
    write_log(tmp_path, history(in_a_row([7] * 50), "/dev/sdx"), history(in_a_row([11] * 50, 0.5), "/dev/sdy"))
    starts_s = sorted([*range(0, 350, 7), *(0.5 + 11 * n for n in range(50))])
    with reader.open_log(Dirs(tmp_path, tmp_path)) as log:

        def listed(*selection, **order):
            return [one.period.start_s for one in log.listed(log.disks, reader.Selection(*selection), **order)]

        assert listed() == listed(backwards=True)[::-1] == starts_s
        assert listed(MIDNIGHT_S + 100, MIDNIGHT_S + 200) == [at_s for at_s in starts_s if 100 <= at_s < 200]
        assert log.history(log.disks[0], most=20).periods.start_s.tolist() == list(range(210, 350, 7))


def test_the_table_has_the_latest_rows_and_json_has_all_that_finished(spinwise, tmp_path):
    last = [period(3000, 10, ended_by=Ending.SUSPEND), period(4000, 500, ended_by=None)]
    dirs = write_log(tmp_path, history(in_a_row([10] * 249 + [33]) + last))
    table = spinwise("log", *dirs).stdout.splitlines()
    assert (len(table), "33 s" in table[-2], table[-1]) == (202, True, "The latest 200. For more, give --since.")
    assert len(spinwise("log", "--since", "2020-01-01", *dirs).stdout.splitlines()) == 251
    assert len(spinwise("log", "--json", *dirs).stdout.splitlines()) == 250
    assert len(spinwise("log", "--json", "--all", *dirs).stdout.splitlines()) == 251
    assert "not in the log, which holds /dev/sdx" in spinwise("log", "--disk", "/dev/sdq", *dirs, status=2).stderr


@pytest.mark.parametrize("form", [(), ("--json",), ("--csv",)])
def test_a_full_device_gets_one_line(tmp_path, form):
    command = [
        Path(sys.executable).with_name("spinwise"),
        "log",
        *form,
        *write_log(tmp_path, history(in_a_row([9] * 300))),
    ]
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (done.returncode, done.stderr) == (2, "Error: No space left on device\n")


def test_dry_rows_are_marked_in_every_reader(spinwise, tmp_path):
    dirs = write_log(tmp_path, history(in_a_row([5, 500], outcome=Outcome.DRY_RUN) + in_a_row([5, 500], 1000)))
    lines = [json.loads(line) for line in spinwise("log", "--json", *dirs).stdout.splitlines()]
    assert [(line["dry_run"], line["stopped"]) for line in lines] == [(1, 0), (1, 0), (0, 0), (0, 1)]
    exported = csv.DictReader(spinwise("log", "--csv", *dirs).stdout.splitlines())
    assert [row["dry_run"] for row in exported] == ["1", "1", "0", "0"]
    assert ["dry" in line for line in spinwise("log", *dirs).stdout.splitlines()[1:]] == [True, True, False, False]
    assert "2 of the log's idle periods are from a dry run" in spinwise("replay", *dirs).stdout
    assert "In a dry run it would have been woken once more" in spinwise("why", *dirs).stdout


def test_in_format_1_a_dry_run_is_known_by_its_stops(tmp_path):
    """Four runs of the service: dry, too short to stop, dry and real."""
    runs = [([5, 500, 5], Outcome.DRY_RUN), ([5], Outcome.SPUN), ([500], Outcome.DRY_RUN), ([5, 500], Outcome.STOPPED)]
    written = [("disks", 1, "id", "/dev/sdx", "", "[]", 0.0, "{}", "{}")]
    for run, (gaps_s, outcome) in enumerate(runs):
        written.append(rows.event_row(1, 100 * run + 1, Configure(1000.0 * run, DESKTOP)))
        for n, made in enumerate(in_a_row(gaps_s, 1000.0 * run, outcome=outcome), 50 * run + 1):
            written.append(rows.period_row(1, 2 * n, 2 * n + 1, made)._replace(dry=None))
    dirs = Dirs(tmp_path, tmp_path)
    database.write(dirs.log, written)
    assert reader.read_histories(dirs)[0].periods.dry.tolist() == [True] * 5 + [False] * 2


def test_every_reader_opens_the_first_releases_log_and_leaves_it_as_it_was(spinwise, tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "fixtures/format-1", tmp_path, dirs_exist_ok=True)
    dirs, before = ("--state-dir", tmp_path / "state", "--runtime-dir", tmp_path / "run"), tmp_path / "state/log.db"
    image = before.read_bytes()
    logged = [json.loads(line) for line in spinwise("log", "--json", "--all", *dirs).stdout.splitlines()]
    disks = json.loads(spinwise("report", "--json", *dirs).stdout)["disks"]
    assert sum(disk["asleep_s"] for disk in disks) == pytest.approx(sum(line["asleep_s"] for line in logged))
    assert sum(disk["asleep_s"] for disk in disks) > 0
    assert len(json.loads(spinwise("why", "--json", *dirs).stdout)["disks"]) == len(disks)
    assert before.read_bytes() == image


@pytest.mark.parametrize(
    ("policy", "revision", "said"),
    [("auto", 1, True), ("auto", 3, True), ("share", 3, True), ("auto", None, False), ("fixed:100", 1, False)],
)
def test_replay_says_when_the_learner_has_changed(spinwise, tmp_path, policy, revision, said):
    settings = DESKTOP.but(policy=policy, learner_revision=revision or DESKTOP.learner_revision)
    dirs = write_log(tmp_path, history(in_a_row([500] * 3), settings=settings))
    assert ("The learner has changed" in spinwise("replay", *dirs).stdout) == said
    assert json.loads(spinwise("replay", "--json", *dirs).stdout)["learner_changed"] == said


@pytest.mark.parametrize(("gap_s", "stops"), [(101, 0), (500, 1)])
def test_checking_the_log_shows_a_stop_that_was_due_and_not_made(gap_s, stops):
    missed = period(0, gap_s, timeout_s=1000.0)._replace(timeout_s=100.0)
    assert check_log(read_back(history([missed]))).stops == stops


def test_a_logged_disk_is_shown_by_its_label_and_found_by_it(spinwise, tmp_path):
    by = (Cause("fifteen-letters", "", "read", True),)
    periods = in_a_row([9, 50_000], outcome=Outcome.UNCONFIRMED, causes=by)
    dirs = write_log(tmp_path, history(periods, label="/mnt/backup"), history(in_a_row([9]), device="/dev/sdy"))
    table = spinwise("log", "--disk", "/mnt/backup", *dirs).stdout.splitlines()
    assert ["/mnt/backup" in line and line.endswith("fifteen-letters") for line in table[1:]] == [True, True]
    assert max(map(len, table)) <= 80
    for command in ("replay", "bestshift"):
        assert spinwise(command, "--disk", "/mnt/backup", *dirs).stdout.startswith("/mnt/backup (sdx): 2 idle periods")


def test_the_members_of_a_pool_share_its_label_and_are_told_apart(spinwise, tmp_path):
    dirs = write_log(tmp_path, *(history(in_a_row([9]), device=f"/dev/sd{n}", label="/tank") for n in "xy"))
    table = spinwise("log", "--disk", "/tank", *dirs).stdout
    assert ("/tank (sdx)" in table, "/tank (sdy)" in table) == (True, True)
