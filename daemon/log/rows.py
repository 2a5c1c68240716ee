"""The log's format: its tables, and records as rows of them."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from spinwise.learner import events
from spinwise.learner.events import Burst, Busy, Configure, Cut, Event, Idle
from spinwise.learner.records import Cause, Ending, Outcome, Period
from spinwise.learner.settings import Settings

# Entry n takes a log from version n to n + 1. A released entry never changes.
MIGRATIONS = (
    """
    CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE disks (
        disk INTEGER PRIMARY KEY, identity TEXT NOT NULL, device TEXT NOT NULL, model TEXT NOT NULL,
        names TEXT NOT NULL, seen_s REAL NOT NULL, traits TEXT NOT NULL, tally TEXT NOT NULL);
    CREATE TABLE resume (disk INTEGER PRIMARY KEY, seq INTEGER NOT NULL, at_s REAL NOT NULL, state TEXT NOT NULL);
    CREATE TABLE events (
        disk INTEGER, seq INTEGER, at_s REAL NOT NULL, kind TEXT NOT NULL, data TEXT,
        PRIMARY KEY (disk, seq)) WITHOUT ROWID;
    CREATE TABLE periods (
        disk INTEGER, seq INTEGER, end_seq INTEGER, start_s REAL NOT NULL, end_s REAL NOT NULL, wall_s REAL NOT NULL,
        burst_s REAL NOT NULL, reads INTEGER NOT NULL, writes INTEGER NOT NULL, sectors INTEGER NOT NULL,
        power TEXT NOT NULL, timeout_s REAL NOT NULL, outcome TEXT NOT NULL, stop_s REAL, asleep_s REAL NOT NULL,
        saved_s REAL NOT NULL, spin_up_s REAL, ended_by TEXT, causes TEXT,
        PRIMARY KEY (disk, seq)) WITHOUT ROWID;
    """,
)
VERSION = len(MIGRATIONS)
TABLES = ("meta", "disks", "resume", "events", "periods")

Row = Sequence[Any]  # a table's name, and then its columns

_KINDS: dict[str, type[Event]] = {kind.__name__.lower(): kind for kind in events.Event.__args__}

# What decoding raises when stored data is not what was written.
GARBLED = (ValueError, LookupError, TypeError, AttributeError)


def disk_id(identity: str) -> int:
    """A short key that needs no look-up, since the log may not be read while its disk sleeps."""
    return int.from_bytes(hashlib.blake2s(identity.encode(errors="replace"), digest_size=5).digest())


def dumps(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def event_row(disk: int, seq: int, event: Event) -> Row:
    data = asdict(event)
    return "events", disk, seq, data.pop("at_s"), type(event).__name__.lower(), dumps(data) if data else None


def event_of(row: Row) -> Event:
    at_s, kind, text = row[3:]
    data = json.loads(text or "{}")
    return Configure(at_s, Settings(**data["settings"])) if kind == "configure" else _KINDS[kind](at_s, **data)


def period_row(disk: int, seq: int, end_seq: int | None, p: Period) -> Row:
    causes = dumps([(c.program, c.unit, c.kind, int(c.first)) for c in p.causes]) if p.causes else None
    burst = (p.burst.duration_s, p.burst.reads, p.burst.writes, p.burst.sectors)
    result = (p.outcome.value, p.stop_s, p.asleep_s, p.saved_s, p.spin_up_s, p.ended_by and p.ended_by.value, causes)
    return "periods", disk, seq, end_seq, p.start_s, p.end_s, p.wall_s, *burst, p.power, p.timeout_s, *result


def period_of(row: Row) -> Period:
    start_s, end_s, wall_s, *burst, power, timeout_s = row[4:13]
    outcome, stop_s, asleep_s, saved_s, spin_up_s, ended_by, causes = row[13:]
    blamed = tuple(Cause(c[0], c[1], c[2], bool(c[3])) for c in json.loads(causes)) if causes else ()
    result = (Outcome(outcome), stop_s, asleep_s, saved_s, spin_up_s, ended_by and Ending(ended_by), blamed)
    return Period(start_s, end_s, wall_s, Burst(*burst), power, timeout_s, *result)


@dataclass
class DiskRows:
    disk: Row | None = None
    resume: Row | None = None
    lines: dict[int, Row] = field(default_factory=dict)  # events and periods, by seq

    @property
    def resume_seq(self) -> int:
        return self.resume[2] if self.resume else 0

    @property
    def last_seq(self) -> int:
        end_seqs = [row[3] or 0 for row in self.lines.values() if row[0] == "periods"]
        return max([self.resume_seq, *self.lines, *end_seqs])

    @property
    def seen_s(self) -> float:
        """The latest time that any row speaks of."""
        times_s = [row[3 if row[0] == "events" else 5] for row in self.lines.values()]
        return float(max([*times_s, self.disk[6] if self.disk else 0, self.resume[3] if self.resume else 0]))

    def told(self, after_seq: int = 0) -> list[tuple[int, Event, Period | None]]:
        """What the controller was told, in order. An `Idle` comes with its period."""
        entries: list[tuple[int, Event, Period | None]] = []
        for seq, row in self.lines.items():
            if seq > after_seq and row[0] == "events":
                entries.append((seq, event_of(row), None))
            elif seq > after_seq:
                period = period_of(row)
                entries.append((seq, Idle(period.start_s, period.burst), period))
                if row[3] is not None:
                    entries.append((row[3], (Busy if period.finished else Cut)(period.end_s), None))
        return sorted(entries, key=lambda entry: entry[0])


class Rows:
    """Rows from the log and the spool together. Of two with one key, the newer stands."""

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self.meta: dict[str, Any] = {}
        self.disks: defaultdict[int, DiskRows] = defaultdict(DiskRows)
        self.add(rows)

    @property
    def seen_s(self) -> float:
        return max((of.seen_s for of in self.disks.values()), default=0.0)

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if row[0] == "meta":
                self.meta[row[1]] = json.loads(row[2])
                continue
            of = self.disks[row[1]]
            if row[0] == "disks":
                of.disk = row
            elif row[0] == "resume":
                of.resume = row if row[2] >= of.resume_seq else of.resume
            elif row[3] is not None or row[2] not in of.lines or of.lines[row[2]][3] is None:
                of.lines[row[2]] = row  # but a period that has ended never opens again

    def rows(self, everything: bool) -> Iterator[Row]:
        """All of them, or just what it takes to carry on: each saved controller, and what it was told since."""
        yield from (("meta", key, dumps(value)) for key, value in self.meta.items())
        for of in self.disks.values():
            yield from filter(None, (of.disk, of.resume))
            yield from (row for seq, row in sorted(of.lines.items()) if everything or seq > of.resume_seq)
