"""Writes one disk's rows of the log: what its controller was told, and what came of each idle period."""

import json
from collections.abc import Callable
from typing import Any

from spinwise.daemon.core.events import Effect, Record, Say
from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.log import format, rows
from spinwise.daemon.log.database import KEPT_SEQS
from spinwise.daemon.log.rows import GARBLED, DiskRows, dumps
from spinwise.daemon.log.tally import Tally
from spinwise.learner.controller import Controller
from spinwise.learner.errors import BadInput
from spinwise.learner.events import Checkpoint, Cut, Event
from spinwise.learner.records import Cause, Ending, Period
from spinwise.learner.state import by_keys

RESUME_EVERY_SEQS = 400
CHECKPOINT_EVERY_SEQS = KEPT_SEQS // 10
# A checkpoint uses up as many sequence numbers as the rows that would fill its space, so KEPT_SEQS bounds the file.
BYTES_PER_SEQ = 50


class Recalled:
    """What the log holds of a disk."""

    def __init__(self, of: DiskRows) -> None:
        self.of, self.damage = of, ""
        self.stored: dict[str, Any] = {}
        self.tally, self.open = Tally(), None
        try:
            if of.disk:
                self.stored, self.tally = dict(json.loads(of.disk.traits)), rows.tally_of(of.disk)
            for seq, _, period in of.told(of.resume_seq):
                if period is not None:
                    self.open = (seq, period) if period.ended_by is None else None
            self.controller = of.controller()
        except (BadInput, *GARBLED) as error:
            self.controller, self.damage = Controller(), repr(error)


class DiskLog:
    def __init__(
        self, info: DiskInfo, recalled: Recalled, log_is_complete: bool, emit: Callable[[Effect], None]
    ) -> None:
        """`log_is_complete` is False if earlier rows have been lost, so that a replay needs a checkpoint at once."""
        self.disk, self._emit = rows.disk_id(info.identity), emit
        self.period: Period | None  # the present period, or else the last
        self.period_seq, self.period = recalled.open or (0, None)
        self._seq, self._resume_seq = recalled.of.last_seq, recalled.of.resume_seq
        self._checkpoint_seq = self._next_checkpoint_seq() if log_is_complete and not recalled.damage else 0
        if recalled.damage:
            why = f"its saved state is damaged ({recalled.damage}), and its wear budget is taken as spent"
            emit(Say(f"{info.device}: {why}."))

    @property
    def open(self) -> Period | None:
        return self.period if self.period is not None and self.period.ended_by is None else None

    def record(self, event: Event) -> None:
        """Writes an event. The events that begin and end an idle period are not written, since its row holds them."""
        self._seq += 1
        self._emit(Record(row := rows.event_row(self.disk, self._seq, event)))
        if isinstance(event, Checkpoint):
            self._seq += len(row.data) // BYTES_PER_SEQ
            self._checkpoint_seq = self._next_checkpoint_seq()
            self.bookmark(event.at_s, event.state)

    def begin(self, period: Period) -> None:
        self._seq += 1
        self.period, self.period_seq = period, self._seq
        self._emit(Record(rows.period_row(self.disk, self._seq, None, period)))

    def revise(self, **fields: Any) -> None:
        """Writes the open period again, if there is one."""
        if self.open:
            self.period = self.open._replace(**fields)
            self._emit(Record(rows.period_row(self.disk, self.period_seq, None, self.period), self.period.stopped))

    def end(self, at_s: float, ending: Ending, **fields: Any) -> None:
        """Writes the open period for the last time."""
        if self.open:
            self._seq += 1
            self.period = period = self.open._replace(end_s=at_s, ended_by=ending, **fields)
            row = rows.period_row(self.disk, self.period_seq, self._seq, period)
            self._emit(Record(row, precious=ending.finishes and not period.dry))

    def abandon(self, controller: Controller) -> None:
        """Ends a period that the last service left open, where the log last knew of it."""
        if self.open:
            controller.tell(Cut(self.open.end_s))
            self.end(self.open.end_s, Ending.EXIT)
            self.period = None

    def settle(self, seq: int, **facts: Any) -> None:
        """Writes what later evidence says of the finished period `seq`. The latest settlement stands."""
        self._emit(Record(format.row("settlements", disk=self.disk, seq=seq, **facts)))

    def blame(self, causes: tuple[Cause, ...]) -> None:
        """Writes who ended the last period."""
        if self.period is not None and self.period.causes != causes:
            self._emit(
                Record(format.row("blames", disk=self.disk, seq=self.period_seq, causes=rows.causes_text(causes)))
            )
            self.period = self.period._replace(causes=causes)

    def note(self, info: DiskInfo, stored: dict[str, Any], tally: Tally, now_s: float, urgent: bool) -> None:
        """Writes the disk's names, quirks and totals."""
        names = by_keys(info, ("identity", "device", "model", "label")) | {"names": dumps(sorted(info.names))}
        known = {"traits": dumps(stored), "tally": rows.tally_text(tally)}
        self._emit(Record(format.row("disks", disk=self.disk, seen_s=now_s, **names, **known), urgent, urgent))

    def need_checkpoint(self) -> None:
        self._checkpoint_seq = 0

    def between_periods(self, now_s: float, controller: Controller) -> None:
        """Now and then saves the controller: to keep a restart quick, and to give pruning a place to cut."""
        if self._seq >= self._checkpoint_seq:
            self.record(Checkpoint(now_s, controller.save()))
        elif self._seq - self._resume_seq >= RESUME_EVERY_SEQS:
            self.bookmark(now_s, controller.save())

    def bookmark(self, now_s: float, state: dict[str, Any]) -> None:
        """Saves the controller for a restart. An open period is carried on from its own row instead."""
        if not self.open:
            self._resume_seq = self._seq
            self._emit(Record(format.row("resume", disk=self.disk, seq=self._seq, at_s=now_s, state=dumps(state))))

    def _next_checkpoint_seq(self) -> int:
        return (self._seq // CHECKPOINT_EVERY_SEQS + 1) * CHECKPOINT_EVERY_SEQS
