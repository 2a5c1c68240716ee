"""Turns events and periods into the log's rows and back, and collects rows by disk."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from spinwise.daemon.log import format
from spinwise.daemon.log.format import Row
from spinwise.daemon.log.tally import Tally
from spinwise.learner.controller import Controller
from spinwise.learner.events import (
    Boot,
    Burst,
    Busy,
    Cap,
    Checkpoint,
    Configure,
    Cut,
    DryRun,
    Event,
    Failed,
    Hold,
    Idle,
    Off,
    Quiet,
    Slow,
    Spinning,
    StopOrder,
)
from spinwise.learner.records import Cause, Ending, Outcome, Period
from spinwise.learner.settings import Settings
from spinwise.learner.state import SETTINGS, by_keys

EVENT_TYPES: dict[str, type[Event]] = {
    "quiet": Quiet,
    "slow": Slow,
    "sleep": StopOrder,
    "failed": Failed,
    "hold": Hold,
    "spinning": Spinning,
    "configure": Configure,
    "cap": Cap,
    "checkpoint": Checkpoint,
    "boot": Boot,
    "off": Off,
    "rehearse": DryRun,
}
_KINDS = {event_type: kind for kind, event_type in EVENT_TYPES.items()}

# What decoding raises when stored data is not what was written.
GARBLED = (ValueError, LookupError, TypeError, AttributeError)


def disk_id(identity: str) -> int:
    """A short key that needs no look-up, since the log may not be read while its disk sleeps."""
    return int.from_bytes(hashlib.blake2s(identity.encode(errors="replace"), digest_size=5).digest())


dumps = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def event_row(disk: int, seq: int, event: Event) -> Row:
    kind = _KINDS[type(event)]
    data = by_keys(event, format.EVENTS[kind])
    if isinstance(event, Configure):
        data["settings"] = by_keys(event.settings, SETTINGS)
    return format.row("events", disk=disk, seq=seq, at_s=event.at_s, kind=kind, data=dumps(data) if data else None)


def event_of(row: Row) -> Event:
    data = json.loads(row.data or "{}")
    if row.kind == "configure":
        data["settings"] = Settings(**data["settings"])
    return EVENT_TYPES[row.kind](row.at_s, **data)


def tally_text(tally: Tally) -> str:
    return dumps(tally.stored())


def tally_of(row: Row) -> Tally:
    return Tally.from_stored(json.loads(row.tally))


def causes_text(causes: Iterable[Cause]) -> str | None:
    listed: list[list[object]] = []
    for cause in causes:
        listed.append([cause.program, cause.unit, cause.kind, int(cause.first)])
        if cause.busy_s or cause.earlier or cause.container:  # since format 4, and only in the few rows that need them
            listed[-1] += [cause.busy_s, int(cause.earlier), cause.container]
    return dumps(listed) if listed else None


def causes_of(text: str | None) -> tuple[Cause, ...]:
    def cause(
        program: str, unit: str, kind: str, first: int, busy_s: float = 0.0, earlier: int = 0, container: str = ""
    ) -> Cause:
        return Cause(program, unit, kind, bool(first), float(busy_s), bool(earlier), container)

    return tuple(cause(*each) for each in json.loads(text or "[]"))


def period_row(disk: int, seq: int, end_seq: int | None, p: Period) -> Row:
    """The values are in the order of `format.COLUMNS`, since keywords would slow down each idle period."""
    burst, causes = p.burst, causes_text(p.causes) if p.causes else None
    return format.row(
        *("periods", disk, seq, end_seq, p.start_s, p.end_s, p.wall_s, burst.duration_s, burst.reads, burst.writes),
        *(burst.sectors, p.power, p.timeout_s, str(p.outcome), p.stop_s, p.asleep_s, p.saved_s, p.spin_up_s),
        *(p.ended_by and str(p.ended_by), causes, int(p.dry), p.slow_at_s, p.slow_s),
    )


def period_of(row: Row) -> Period:
    return Period(
        start_s=row.start_s,
        end_s=row.end_s,
        wall_s=row.wall_s,
        burst=Burst(row.burst_s, row.reads, row.writes, row.sectors),
        power=row.power,
        timeout_s=row.timeout_s,
        outcome=Outcome(row.outcome),
        stop_s=row.stop_s,
        asleep_s=row.asleep_s,
        saved_s=row.saved_s,
        spin_up_s=row.spin_up_s,
        ended_by=row.ended_by and Ending(row.ended_by),
        causes=causes_of(row.causes) if row.causes else (),
        dry=bool(row.dry) or row.outcome == "dry-run",
        slow_at_s=row.slow_at_s,
        slow_s=row.slow_s or 0.0,
    )


@dataclass
class DiskRows:
    """One disk's rows. `seq` numbers its events and periods together, and a period's end takes a number too."""

    disk: Row | None = None  # Its names, findings and totals.
    resume: Row | None = None  # Its controller, as last saved.
    lines: dict[int, Row] = field(default_factory=dict)  # Events and periods, by seq.
    later: dict[tuple[int, str], Row] = field(default_factory=dict)  # Settlements and blames, by seq and table.

    @property
    def resume_seq(self) -> int:
        return self.resume.seq if self.resume else 0

    @property
    def last_seq(self) -> int:
        end_seqs = [row.end_seq or 0 for row in self.lines.values() if row.table == "periods"]
        return max([self.resume_seq, *self.lines, *end_seqs])

    @property
    def seen_s(self) -> float:
        """The latest time that any row speaks of."""
        times_s = [row.at_s if row.table == "events" else row.end_s for row in self.lines.values()]
        return float(max([*times_s, self.disk.seen_s if self.disk else 0, self.resume.at_s if self.resume else 0]))

    def told(self, after_seq: int = 0) -> list[tuple[int, Event, Period | None]]:
        """What the controller was told, in order. An `Idle` comes with its period, as that was first written."""
        entries: list[tuple[int, Event, Period | None]] = []
        for seq, row in self.lines.items():
            if seq <= after_seq:
                continue
            if row.table == "events":
                entries.append((seq, event_of(row), None))
                continue
            period = period_of(row)
            entries.append((seq, Idle(period.start_s, period.burst), period))
            if row.end_seq is not None:
                ending = Busy(period.end_s) if period.finished else Cut(period.end_s)
                entries.append((row.end_seq, ending, None))
        return sorted(entries, key=lambda entry: entry[0])

    def controller(self) -> Controller:
        """The saved controller, once it has been told what the later rows hold."""
        controller = Controller()
        if self.resume:
            controller.tell(Checkpoint(self.resume.at_s, json.loads(self.resume.state)))
        for _, event, _ in self.told(self.resume_seq):
            # A release with another learner may not decide a logged stop again, but its token is gone all the same.
            if not controller.tell(event) and isinstance(event, Quiet):
                controller.tell(StopOrder(event.at_s))
        return controller

    def rows(self, everything: bool) -> Iterator[Row]:
        yield from filter(None, (self.disk, self.resume))
        history = (*(row for _, row in sorted(self.lines.items())), *self.later.values())
        yield from (row for row in history if everything or row.seq > self.resume_seq)


class Rows:
    """Rows from the log and the spool together. Of two rows with the same key, the newer one counts."""

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self.meta: dict[str, Any] = {}
        self.disks: defaultdict[int, DiskRows] = defaultdict(DiskRows)
        self.add(rows)

    @property
    def seen_s(self) -> float:
        return max((of.seen_s for of in self.disks.values()), default=0.0)

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if row.table == "meta":
                self.meta[row.key] = json.loads(row.value)
                continue
            of = self.disks[row.disk]
            if row.table == "disks":
                of.disk = row
            elif row.table == "resume":
                if row.seq >= of.resume_seq:
                    of.resume = row
            elif row.table in ("settlements", "blames"):
                of.later[row.seq, row.table] = row
            elif _has_ended(row) or not _has_ended(of.lines.get(row.seq)):
                of.lines[row.seq] = row  # A period that has ended never opens again.

    def rows(self, everything: bool) -> Iterator[Row]:
        """Every row, or only those needed to carry on: each saved controller, and what it was told since."""
        yield from (meta_row(key, value) for key, value in self.meta.items())
        for of in self.disks.values():
            yield from of.rows(everything)


def meta_row(key: str, value: Any) -> Row:
    return format.row("meta", key=key, value=dumps(value))


def _has_ended(row: Row | None) -> bool:
    return row is not None and (row.table == "events" or row.end_seq is not None)
