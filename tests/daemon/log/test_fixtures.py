"""What each released format left on users' machines opens whole, and the service carries on from it."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import asdict, fields
from typing import get_args

import pytest
from machine import check_budget, check_replay
from stored_day import CONFIG, FIXTURES, plug_in

from spinwise.admin.log.views import opened
from spinwise.daemon.log import database, format, rows, spool
from spinwise.daemon.quirks import quirks_of
from spinwise.learner.budget import Budget
from spinwise.learner.controller import Controller
from spinwise.learner.events import Busy, Cut, Event, Idle
from spinwise.learner.settings import Settings
from spinwise.learner.state import BUDGET, SETTINGS


@pytest.fixture(params=range(1, format.VERSION + 1))
def stored(request, machine):
    """Each disk, with what the release that wrote the fixture read in it."""
    folder = FIXTURES / f"format-{request.param}"
    shutil.copytree(folder / "state", machine.dirs.state)
    shutil.copytree(folder / "run", machine.dirs.runtime)
    assert version_of(machine) == request.param
    facts, disks = json.loads((folder / "facts.json").read_text()), plug_in(machine)
    machine.host.suspend(facts["host"]["suspended_s"])
    machine.host.time_s, machine.config = facts["host"]["time_s"], dict(CONFIG)
    for disk in disks:  # with a lower odometer, a USB disk would be taken for another
        disk.starts = (facts["disks"][disk.info.device]["status"]["shown"].get("starts") or 0) + 1
    return [(disk, facts["disks"][disk.info.device]) for disk in disks]


def version_of(machine):
    with closing(sqlite3.connect(machine.dirs.log)) as db:
        return database.version_of(db)


def as_stored(record, like):
    """Without the fields that were added later."""
    fields = record._asdict() if isinstance(record, tuple) else record
    stored = {key: value for key, value in json.loads(json.dumps(fields, default=asdict)).items() if key in like}
    if "causes" in stored:
        stored["causes"] = [as_stored(new, old) for new, old in zip(stored["causes"], like["causes"], strict=True)]
    return stored


def check_periods(machine, disk, facts):
    periods, ended = machine.history(disk).periods, [period for period in facts["periods"] if period["ended_by"]]
    assert len(ended) >= 12
    assert [as_stored(new, old) for new, old in zip(periods, ended, strict=False)] == ended


def test_it_opens_whole_and_reading_changes_nothing(machine, stored):
    before = machine.dirs.log.read_bytes(), machine.dirs.spool.read_bytes()
    for disk, facts in stored:
        check_periods(machine, disk, facts)
        history = machine.history(disk)
        assert as_stored(history.settings, facts["settings"]) == facts["settings"]
        events = [event for event in facts["events"] if event[0] not in ("Idle", "Busy", "Cut")]  # those are periods
        assert [[type(event).__name__, event.at_s] for event in history.events] == events
        with opened(machine.dirs) as db:
            [row] = db.execute("SELECT * FROM all_disks WHERE identity = ?", (disk.info.identity,))
        stored = json.loads(row.traits)
        if "restarts" not in stored:  # from format 4 on, it is worked out from the route
            stored = quirks_of(stored, stored["bus"]).shown()
        assert stored.items() >= facts["status"]["shown"].items()
        assert rows.tally_of(row).stops == len(facts["stops_s"])
        assert rows.tally_of(row).stored().items() >= json.loads(row.tally).items()  # No stored name has changed.
    assert (machine.dirs.log.read_bytes(), machine.dirs.spool.read_bytes()) == before


def test_a_page_of_periods_is_found_without_sorting_them_all(machine, stored):
    with opened(machine.dirs) as db:
        plan = db.execute("EXPLAIN QUERY PLAN SELECT * FROM all_periods WHERE disk = 1 AND seq > 2 ORDER BY seq")
        assert not [step.detail for step in plan if "TEMP B-TREE" in step.detail]


@pytest.mark.parametrize("stored", range(3, format.VERSION + 1), indirect=True)
def test_slow_time_and_labels_are_kept(machine, stored):
    disk, facts = stored[1]
    history = machine.history(disk)
    assert history.label == facts["label"] == "/srv/backup"
    watched_s = facts["slow_s"] - machine.host.suspended_s()
    assert 1000 < 0.9 * watched_s <= history.periods.slow_s.sum() <= watched_s + 1
    check_replay(history)


def test_what_was_learned_is_loaded(machine, stored):
    known = rows.Rows([*database.read(machine.dirs.log), *spool.read(machine.dirs.spool)])
    for disk, facts in stored:
        of = known.disks[rows.disk_id(disk.info.identity)]
        of.lines.clear()
        learned = json.loads(json.dumps(of.controller().save()["learned"]))
        for policy, state in facts["learned"].items():
            for key in ("gaps_s", "weights"):  # the rest changes its shape with the learner's revision
                assert learned[policy]["memory"][key] == state["memory"][key]
    assert sum(bool(facts["learned"]) for _, facts in stored) == 3


def test_the_service_carries_on_from_it(machine, stored):
    machine.start()
    for disk, facts in stored:
        status, was = machine.status(disk), facts["status"]
        assert status["stops_total"] == was["stops_total"]
        assert status["budget_left"] == pytest.approx(was["budget_left"], abs=0.05)
        assert status["saved_wh"] == pytest.approx(was["saved_wh"], abs=1.4)  # less a sleep that was going on
        for trait in ("takes_ata", "truthful", "obeys", "spin_up_s"):
            assert status["shown"][trait] == was["shown"][trait] is not None
    for _ in range(3):
        for disk, _ in stored:
            machine.host.use(disk)
        machine.wait(900)
    machine.stop()
    machine.reboot()
    assert version_of(machine) == format.VERSION
    for disk, facts in stored:
        check_periods(machine, disk, facts)
        assert len(machine.history(disk).periods) >= len(facts["periods"]) + 3
    assert [len(disk.stops_s) for disk, _ in stored] == [3, 0, 3, 3]  # the second had spent its budget
    check_budget(stored[1][1]["stops_s"] + stored[1][0].stops_s, 3)


def test_the_log_opens_without_its_runtime_directory(machine, stored):
    machine.reboot()
    machine.start()
    for disk, facts in stored:
        finished = [period for period in facts["periods"] if period["ended_by"] == "request"]
        assert [as_stored(new, old) for new, old in zip(machine.log(disk), finished, strict=True)] == finished
        assert machine.status(disk)["budget_left"] <= facts["status"]["budget_left"] + 0.01


def test_the_format_names_every_field_that_is_stored():
    def names(kind):
        return {field.name for field in fields(kind)}

    assert (names(Settings), names(Budget)) == (set(SETTINGS), set(BUDGET))
    assert set(Controller().save()) == set(format.STATE)
    assert {*rows.EVENT_TYPES.values(), Idle, Busy, Cut} == set(get_args(Event))
    assert {kind: names(rows.EVENT_TYPES[kind]) - {"at_s"} for kind in format.EVENTS} == {
        kind: set(keys) for kind, keys in format.EVENTS.items()
    }
    with database.empty() as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
        columns = {table: tuple(each[1] for each in db.execute(f"PRAGMA table_info({table})")) for table in tables}
    assert columns == format.COLUMNS
