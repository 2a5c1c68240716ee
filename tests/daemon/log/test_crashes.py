"""The power fails, the service is killed or the state directory fails, at every step of a save and of a migration.

A step is a statement of SQLite's, or a call that touches a file. A copy of both directories taken just before one is
what a crash there leaves behind, rollback journal and all. What the disks were really sent is the witness.
That data which has been synced stays on a disk is left to SQLite and the kernel.
"""

import errno
import json
import os
import random
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from machine import Machine

from spinwise.admin.log.views import opened
from spinwise.daemon.log import database

FORMAT_1 = Path(__file__).resolve().parents[2] / "fixtures" / "format-1"
PER_DAY = 12


class Steps:
    """Calls `before` ahead of each step, while it is set."""

    def __init__(self, monkeypatch):
        self.before = None
        steps, connect = self, sqlite3.connect

        class Connection(sqlite3.Connection):
            def execute(self, sql, *values):
                if not sql.startswith("SELECT"):
                    steps.take(sql)
                return super().execute(sql, *values)

            def executescript(self, script):
                for sql in script.split(";"):
                    self.execute(sql)

            def __exit__(self, kind, *rest):
                if kind is None:
                    steps.take("COMMIT")
                super().__exit__(kind, *rest)
                if kind is None:
                    steps.take("committed")

        def connecting(name, **options):
            db = connect(name, **options, factory=Connection if name != ":memory:" else sqlite3.Connection)
            db.cursor().execute("PRAGMA cache_size = 1")  # so that half a transaction reaches the file
            return db

        monkeypatch.setattr(sqlite3, "connect", connecting)
        for owner, name in ((os, "write"), (os, "fsync"), (Path, "rename")):
            monkeypatch.setattr(owner, name, self._after_a_step(getattr(owner, name), name))

    def take(self, what):
        if before := self.before:
            self.before = None
            try:
                before(what)
            finally:
                self.before = before

    def _after_a_step(self, call, what):
        return lambda *arguments: (self.take(what), call(*arguments))[1]


@pytest.fixture
def steps(monkeypatch):
    return Steps(monkeypatch)


def slowly(*cases):
    return [pytest.param(*case, marks=pytest.mark.slow) for case in cases]


def set_up(machine, seed, upgrade):
    disks = [machine.disk("sda", spin_up_s=2), machine.disk("sdb", spin_up_s=2)]
    machine.host.state_disk = disks[0] if seed % 2 else None
    machine.host.longest_skip_s, machine.config["cycles_per_day"] = 600, PER_DAY
    if upgrade:
        shutil.copytree(FORMAT_1 / "state", machine.dirs.state)
    return disks


def live(machine, disks, seed, first_s=0):
    chance = random.Random(seed)
    machine.start()
    machine.wait(first_s)
    for _ in range(5):
        machine.use(chance.choice(disks), then=chance.choice((20, 100, 100, 700)))
    machine.stop()


def totals(dirs):
    """By serial number: the finished periods, and all the time that is counted as asleep."""
    with opened(dirs) as db:
        found = db.execute("SELECT * FROM all_periods JOIN all_disks USING (disk)").fetchall()
    periods = {(row.identity, row.start_s, row.end_s) for row in found if row.ended_by == "request"}
    return periods, {
        serial: sum(row.asleep_s for row in found if row.identity == serial) for serial in ("serial-sda", "serial-sdb")
    }


def witnessed(machine, disk):
    """Its tokens and its time asleep, worked out from the disk's own record."""
    level, at_s = PER_DAY, 0.0
    for stop_s in disk.stops_s:
        level, at_s = min(level + (stop_s - at_s) * PER_DAY / 86_400, PER_DAY) - 1, stop_s
    ends_s = [wake_s for wake_s, _ in disk.wakes] + [machine.now_s]
    asleep_s = sum(min(end_s for end_s in ends_s if end_s >= stop_s) - stop_s for stop_s in disk.stops_s)
    return min(level + (machine.now_s - at_s) * PER_DAY / 86_400, PER_DAY), asleep_s


def check_recovery(machine, disks, seed, power_cut, saved, old_asleep_s):
    """Starts a service on a copy of what the machine holds now."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        after = Machine(Path(folder))
        twins = set_up(after, seed, upgrade=False)
        for name in ("state",) if power_cut else ("state", "runtime"):
            if getattr(machine.dirs, name).exists():
                shutil.copytree(getattr(machine.dirs, name), getattr(after.dirs, name))
        after.host.time_s, after.host.boot_id = machine.now_s, "another" if power_cut else machine.host.boot_id
        kept = saved if power_cut else totals(after.dirs)[0] | saved
        after.start()
        tokens = [after.status(twin)["budget_left"] for twin in twins]
        after.wait(0.1)
        after.stop()
        after.reboot()
        database.check(after.dirs.log)
        periods, asleep_s = totals(after.dirs)
        assert periods >= kept
        assert not list(after.dirs.state.glob("*damaged*"))
        for disk, left in zip(disks, tokens, strict=True):
            true_left, true_asleep_s = witnessed(machine, disk)
            assert left <= true_left + 0.001
            assert asleep_s[disk.info.identity] - old_asleep_s[disk.info.identity] <= true_asleep_s + 3


def in_the_log(machine):
    return totals(type(machine.dirs)(machine.dirs.state, machine.dirs.runtime / "none"))


@pytest.mark.parametrize(
    ("seed", "upgrade", "power_cut"),
    [
        (1, False, False),
        (2, False, True),
        *slowly((2, False, False), (1, False, True), (3, True, False), (3, True, True)),
    ],
)
def test_a_crash_at_every_step(machine, steps, seed, upgrade, power_cut):
    disks, taken = set_up(machine, seed, upgrade), []
    saved, old_asleep_s = in_the_log(machine)

    def crash(what):
        taken.append(what)
        if what == "committed":
            saved.update(in_the_log(machine)[0])
        if not (power_cut and what == "write"):  # to the spool, which the cut takes anyway
            check_recovery(machine, disks, seed, power_cut, saved, old_asleep_s)

    steps.before = crash
    # The old log was in use and has no spool, so its budgets start empty, and need time to refill.
    live(machine, disks, seed, first_s=2 * 86_400 / PER_DAY if upgrade else 0)
    steps.before = None
    assert taken.count("committed") >= 3
    assert any("ALTER TABLE" in what for what in taken) == upgrade
    assert sum(len(disk.stops_s) for disk in disks) >= 3


@pytest.mark.parametrize(("seed", "upgrade"), [(3, True), *slowly((1, False), (2, False))])
def test_the_state_directory_fails_at_every_step_and_recovers(steps, seed, upgrade):
    for failing in range(10_000):
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            machine, taken = Machine(Path(folder)), []
            disks = set_up(machine, seed, upgrade)
            saved, old_asleep_s = in_the_log(machine)

            def fail(what, taken=taken, failing=failing):
                if what not in ("write", "rename"):  # those are the runtime directory's too
                    taken.append(what)
                    if len(taken) == failing + 1:
                        raise OSError(errno.EIO, "Input/output error")

            steps.before = fail
            live(machine, disks, seed)
            steps.before = None
            check_recovery(machine, disks, seed, True, saved | in_the_log(machine)[0], old_asleep_s)
            logged = totals(machine.dirs)[0]
            machine.start()
            machine.stop()
            assert in_the_log(machine)[0] >= logged
            with closing(sqlite3.connect(machine.dirs.log)) as db:
                assert json.loads(db.execute("SELECT value FROM meta WHERE key = 'in_use'").fetchone()[0]) is False
        migrated = upgrade and sum(what.startswith("INSERT") for what in taken[:failing]) > 3
        if len(taken) <= failing or migrated:  # from there on, a save is like any other
            break
    assert 10 < failing < 9999
