"""Puts a disk's requests down to programs, also where a kernel thread sends them in their place. Pure."""

from collections import deque
from typing import TypeVar

from spinwise.daemon.tracing.reads import only_metadata
from spinwise.daemon.tracing.tracer import OURSELVES, Read, Sighting, Who
from spinwise.learner.records import Cause, Ending, Period

Key = TypeVar("Key")

MOST_CAUSES = 8  # in one row of the log
MOST_REQUESTS = 512
HANDED_DOWN_S = 2.0  # from LUKS or md to the disk
EARLY_S = 2.0  # the counters date a request only to between two polls


class PendingIO:
    """Programs whose I/O is on its way to the disk."""

    def __init__(self) -> None:
        self._waiting: dict[Who, float] = {}  # in order of arrival, each with when it was last seen
        self._served: dict[Who, float] = {}

    def add(self, who: Who, at_s: float, within_s: float) -> None:
        self._waiting = _since(self._waiting, at_s - within_s)
        if who in self._waiting or len(self._waiting) < MOST_CAUSES:
            self._waiting[who] = at_s

    def take(self, at_s: float, within_s: float) -> tuple[Who, ...]:
        """Those that have been waiting or, since one write comes in several parts, those that were served last."""
        waiting, self._waiting = _since(self._waiting, at_s - within_s), {}
        if waiting.keys() == {OURSELVES}:
            self._served |= waiting  # the log is flushed at once, and the others' parts are still to come
            return (OURSELVES,)
        self._served = waiting or _since(self._served, at_s - within_s)
        return tuple(self._served)


class Suspects:
    """One disk's, or one array's."""

    def __init__(self) -> None:
        self._writers = PendingIO()
        self._above = {"read": PendingIO(), "write": PendingIO()}
        self._requests: deque[tuple[float, str, tuple[Who, ...]]] = deque(maxlen=MOST_REQUESTS)
        self._reads: deque[tuple[float, Who, bool, Read]] = deque(maxlen=MOST_REQUESTS)
        self._commands: dict[Who | None, float] = {}  # each sender's latest

    def __bool__(self) -> bool:
        """Whether anything has been seen to reach the disks."""
        return bool(self._requests or self._commands)

    def see(self, sighting: Sighting, on_disk: bool, writeback_s: float) -> None:
        at_s, kind, who, ok = sighting.at_s, sighting.kind, sighting.who, sighting.ok
        if who and sighting.read:
            self._reads.append((at_s, who, on_disk, sighting.read))
        if kind == "dirty":
            if who:
                self._writers.add(who, at_s, writeback_s)
        elif kind == "command":
            if on_disk and who != OURSELVES and ok is None:
                # One that has ended by the time that its last command is read has lost its unit, and is still itself.
                same = [seen for seen in self._commands if who and seen and seen.program == who.program]
                if who and (seen := next((s for s in same if not (s.unit and who.unit)), None)):
                    del self._commands[seen]
                    who = who if who.unit else seen
                self._commands.pop(who, None)
                self._commands = dict([*self._commands.items(), (who, at_s)][-MOST_CAUSES:])
        else:
            senders = (who,) if who else self._above[kind].take(at_s, HANDED_DOWN_S) if on_disk else ()
            if not senders and kind == "write":
                senders = self._writers.take(at_s, writeback_s)
            if on_disk:
                self._requests.append((at_s, kind, senders))
            else:  # it counts only if it comes down to this disk: a volume may span several, or have a cache
                for sender in senders:
                    self._above[kind].add(sender, at_s, HANDED_DOWN_S)

    def causes(self, period: Period, known_asleep_s: float) -> tuple[Cause, ...]:
        """Who ended the period, as far as that has been seen, and who sent commands while the disk was stopped."""
        found = (
            self.requesters(max(period.start_s, period.end_s - EARLY_S)) if period.ended_by is Ending.REQUEST else []
        )
        # Which command woke a disk cannot be seen, so it takes a single sender since it was last known to sleep.
        lately = (
            list(_since(self._commands, max(known_asleep_s, period.start_s)))
            if period.ended_by is Ending.COMMAND
            else []
        )
        if (from_s := period.stop_s if period.stopped else period.start_s if lately else None) is not None:
            senders = [who for who, at_s in self._commands.items() if who and at_s >= from_s]
            found += [Cause(*who, "command", lately == [who]) for who in senders]
        return tuple(found[:MOST_CAUSES])

    def requesters(self, from_s: float) -> list[Cause]:
        parts = [(who, kind) for at_s, kind, senders in self._requests if at_s >= from_s for who in senders or [None]]
        # The service writes, and wakes the rest of an array, only because the disk is busy anyway.
        parts = [part for part in parts if part[0] != OURSELVES] or parts
        return [
            Cause(*who, "metadata" if kind == "read" and self._only_lists(who, from_s) else kind, index == 0)
            for index, (who, kind) in enumerate(dict.fromkeys(parts))
            if who
        ]

    def _only_lists(self, who: Who, from_s: float) -> bool:
        """md drops the marks from the requests that it passes down, so those to the top device count."""
        its = [(on_disk, read) for at_s, reader, on_disk, read in self._reads if reader == who and at_s >= from_s]
        return only_metadata([read for on_disk, read in its if not on_disk] or [read for _, read in its])


def _since(times_s: dict[Key, float], from_s: float) -> dict[Key, float]:
    return {key: at_s for key, at_s in times_s.items() if at_s >= from_s}
