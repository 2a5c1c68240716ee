"""The log read back, whether or not the service runs. SQLite selects the rows, and they come a page at a time."""

import heapq
import json
import math
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spinwise.admin.log.views import opened
from spinwise.daemon.host.dirs import GROUP, Dirs
from spinwise.daemon.log import database, format, rows, spool
from spinwise.daemon.log.rows import GARBLED
from spinwise.learner.energy import Bools, Ints
from spinwise.learner.errors import BadInput
from spinwise.learner.events import Configure
from spinwise.learner.history import COLUMNS, History, Periods
from spinwise.learner.records import Ending, Outcome, Period

PAGE_ROWS = 2000  # each page is a query of its own, so that a slow reader never keeps the service from writing
ONE_START_S = 5.0  # within which the service takes up all its disks
_FINISHED = f"ended_by IN ({', '.join(repr(ending.value) for ending in Ending if ending.finishes)})"
_DECISIONS = (
    "('quiet', 'slow', 'sleep', 'failed', 'spinning')"  # nearly all events, and only checking the log needs them
)


@dataclass(frozen=True)
class LoggedDisk:
    key: int
    identity: str
    device: str
    model: str
    names: list[str]
    seen_s: float
    label: str = ""
    can_slow: bool | None = None


class Listed(NamedTuple):
    disk: LoggedDisk
    period: Period
    dry: bool | None  # format 1 does not say, unless a stop was decided


@dataclass(frozen=True)
class Selection:
    """Of the periods that have ended, by their start on the wall clock."""

    since_s: float = -math.inf
    until_s: float = math.inf
    cut_short: bool = False


class Log:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.disks = [
            LoggedDisk(
                row.disk,
                row.identity,
                row.device,
                row.model,
                json.loads(row.names),
                row.seen_s,
                row.label or "",
                _can_slow(json.loads(row.traits)),
            )
            for row in db.execute("SELECT * FROM all_disks ORDER BY device, seen_s")
        ]

    def find(self, name: str) -> LoggedDisk | None:
        """By identity, path or serial number. Several disks may have had one name, and it means the last of them."""
        named = [disk for disk in self.disks if disk.identity == name]
        for key in (name, os.path.realpath(name), f"/dev/{name}"):
            named = named or [disk for disk in self.disks if key in (disk.device, *disk.names)]
        return max(named, key=lambda disk: disk.seen_s, default=None)

    def listed(self, disks: Sequence[LoggedDisk], chosen: Selection, backwards: bool = False) -> Iterator[Listed]:
        """In order of time, though not by the wall clock, which may have jumped."""
        each = [self._listed(disk, chosen, backwards) for disk in disks]
        return heapq.merge(*each, key=lambda one: one.period.start_s, reverse=backwards)

    def history(
        self, disk: LoggedDisk, most: int | None = None, decisions: bool = True, within_s: float = math.inf
    ) -> History:
        """With its latest `most` periods, and of those only the ones that end within `within_s` of the last.

        Without `decisions`, the events that tell of stops are left out.
        """
        causes_of, outcomes, endings = cache(rows.causes_of), cache(Outcome), cache(lambda name: name and Ending(name))
        powers = cache(str)
        after = -1 if most is None else self._seq_before_latest(disk, most, within_s)
        found = self._rows("all_periods", ", ".join(COLUMNS.names or ()), disk, after=after)
        periods = Periods.of(
            (*row[:-4], powers(row[-4]), outcomes(row[-3]), endings(row[-2]), causes_of(row[-1])) for row in found
        )
        seqs, events = [], []
        for row in self._named("events", disk, "TRUE" if decisions else f"kind NOT IN {_DECISIONS}"):
            seqs.append(row.seq)
            events.append(rows.event_of(row))
        starts = np.array([seq for seq, event in zip(seqs, events, strict=True) if isinstance(event, Configure)], int)
        if unmarked := self._unmarked(disk, periods):
            old = periods.take(slice(unmarked))
            old.dry[:] = _in_dry_runs(old, starts)
        present = self._still_there(disk, periods)
        return History(
            disk.identity, disk.device, disk.model, periods, events, seqs, present, disk.label, disk.can_slow
        )

    def _listed(self, disk: LoggedDisk, chosen: Selection, backwards: bool) -> Iterator[Listed]:
        where = f"{'ended_by IS NOT NULL' if chosen.cut_short else _FINISHED} AND wall_s >= ? AND wall_s < ?"
        for row in self._named("periods", disk, where, (chosen.since_s, chosen.until_s), backwards):
            yield Listed(disk, rows.period_of(row), None if row.dry is None else bool(row.dry))

    def _named(self, table: str, *selection: Any) -> Iterator[format.Row]:
        names = format.COLUMNS[table][1:]
        return map(format.row_type(*names)._make, self._rows(f"all_{table}", ", ".join(names), *selection))

    def _rows(
        self,
        view: str,
        columns: str,
        disk: LoggedDisk,
        where: str = "TRUE",
        values: Sequence[float] = (),
        backwards: bool = False,
        after: float = -1,
    ) -> Iterator[tuple[Any, ...]]:
        """`columns` begin with `seq`."""
        seq, beyond, order = (math.inf, "<", "DESC") if backwards else (after, ">", "")
        query = (
            f"SELECT {columns} FROM {view} WHERE disk = ? AND seq {beyond} ? AND {where} ORDER BY seq {order} LIMIT ?"
        )
        cursor = self._db.cursor()
        cursor.row_factory = None
        size = PAGE_ROWS // 8  # a reader that wants only the last few rows pays for no more
        while page := cursor.execute(query, (disk.key, seq, *values, size)).fetchall():
            yield from page
            seq, size = page[-1][0], PAGE_ROWS

    def _seq_before_latest(self, disk: LoggedDisk, count: int, within_s: float) -> int:
        from_s = None
        for number, (seq, end_s) in enumerate(self._rows("all_periods", "seq, end_s", disk, backwards=True)):
            from_s = end_s - within_s if from_s is None else from_s
            if number >= count or end_s < from_s:
                return int(seq)
        return -1

    def _unmarked(self, disk: LoggedDisk, periods: Periods) -> int:
        """How many of the periods are from format 1."""
        marked = self._rows("all_periods", "seq", disk, "dry IS NULL", backwards=True)
        return int(np.searchsorted(periods.seq, next(marked, (-1,))[0], "right"))

    def _still_there(self, disk: LoggedDisk, periods: Periods) -> bool:
        """Every start of the service configures the disks that it finds, so a disk that missed one has gone."""
        last, own_s = periods[-1] if len(periods) else None, self._configured_s(disk)
        if last and last.ended_by is Ending.UNPLUG and own_s <= last.end_s:
            return False
        known_s = max(disk.seen_s, last.end_s if last else 0.0, own_s + ONE_START_S)
        return all(self._configured_s(other) < known_s for other in self.disks)

    def _configured_s(self, disk: LoggedDisk) -> float:
        latest = self._rows("all_events", "seq, at_s", disk, "kind = 'configure'", backwards=True)
        return float(next(latest, (0, -math.inf))[1])


@contextmanager
def open_log(dirs: Dirs) -> Iterator[Log]:
    with reading(dirs.log):
        try:
            with opened(dirs) as db:
                yield Log(db)
        except database.Damaged:
            with reading(dirs.spool):  # if it is this file, the message names it
                list(spool.read(dirs.spool))
            raise


def read_histories(dirs: Dirs, name: str | None = None) -> list[History]:
    """All at once, which suits a short log."""
    with open_log(dirs) as log:
        return [log.history(disk) for disk in log.disks if name is None or disk is log.find(name)]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """A file that is not there is empty, and one that cannot be read gets a message."""
    try:
        yield
    except FileNotFoundError:
        pass
    except PermissionError:
        raise BadInput(
            f"{path}: the log shows when someone was at the machine, so only root and the group {GROUP} may read it: "
            "use sudo, or join that group"
        ) from None
    except (database.Damaged, *GARBLED) as error:
        raise BadInput(f"{path}: damaged ({error})") from None


def _can_slow(quirks: dict[str, Any]) -> bool | None:
    return False if quirks.get("conditions_enabled") is False else quirks.get("has_idle_c")


def _in_dry_runs(periods: Periods, start_seqs: Ints) -> Bools:
    """Format 1 marks only the stops of a dry run. A run that decided none is taken to be real, unless all the nearest
    runs that did were dry."""
    run, decided = np.searchsorted(start_seqs, periods.seq), ~periods.has(Outcome.SPUN)
    runs, dry = run[decided], periods.has(Outcome.DRY_RUN)[decided]
    if not dry.any():
        return np.zeros(len(periods), np.bool_)
    before, after = np.searchsorted(runs, run, "right") - 1, np.searchsorted(runs, run)
    inferred: Bools = np.where(decided, periods.dry, dry[before.clip(0)] & dry[after.clip(max=len(dry) - 1)])
    return inferred
