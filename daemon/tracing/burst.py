"""Which programs have taken part in one burst of requests, and for how long. Pure.

Only samples of a long burst are traced. A program that is in one sample and in the next is taken to have gone on
between them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from spinwise.daemon.tracing.reads import only_metadata
from spinwise.daemon.tracing.tracer import LONGEST_MUTE_S, OURSELVES, Read, Who
from spinwise.learner.records import LONG_BURST_S, Cause

MOST_CAUSES = 8  # in one row of the log
MOST_PARTS = 32  # that are followed during a burst
MOST_READS = 256  # of one program, that wait to be judged
LONGEST_PAUSE_S = 2 * LONGEST_MUTE_S + 10  # A program that is missing from one sample has not stopped.
SAME_SAMPLE_S = 5.0


@dataclass
class Part:
    """One program's requests of one kind."""

    last_s: float
    busy_s: float = 0.0


class Reads:
    """Whether one program has read anything but metadata."""

    def __init__(self) -> None:
        self._waiting: list[Read] = []
        self._on_disk = True
        self._has_read_files = False

    def add(self, read: Read, on_disk: bool) -> None:
        if self._on_disk and not on_disk:
            # md drops the marks from the requests that it passes down, so only those to the top device count.
            self._waiting, self._on_disk, self._has_read_files = [], False, False
        if on_disk != self._on_disk or self._has_read_files:
            return
        # Read-ahead is judged by the marked request that follows it, so a batch ends only after such a request.
        ends_a_batch = len(self._waiting) >= MOST_READS and (self._waiting[-1].metadata or not read.ahead)
        if ends_a_batch or len(self._waiting) >= 2 * MOST_READS:
            self._has_read_files = not only_metadata(self._waiting)
            self._waiting = [each for each in self._waiting if each.metadata][-1:]
        self._waiting.append(read)

    def only_metadata(self) -> bool:
        return not self._has_read_files and only_metadata(self._waiting)


class BurstParts:
    def __init__(self, from_s: float) -> None:
        self._from_s = from_s
        self._parts: dict[tuple[Who | None, str], Part] = {}  # by sender and kind, in the order in which they came
        self._reads: dict[Who, Reads] = {}

    def add_request(self, at_s: float, kind: str, senders: Sequence[Who]) -> None:
        """A request to the disk. It has no senders if they are unknown."""
        if at_s < self._from_s:
            return
        unknown: list[Who | None] = [None]
        for sender in senders or unknown:
            if part := self._parts.get((sender, kind)):
                if at_s - part.last_s <= LONGEST_PAUSE_S:
                    part.busy_s += at_s - part.last_s
                part.last_s = at_s
            else:
                self._make_room()
                self._parts[sender, kind] = Part(at_s)

    def add_read(self, at_s: float, who: Who, read: Read, on_disk: bool) -> None:
        if at_s >= self._from_s and (who in self._reads or len(self._reads) < MOST_PARTS):
            self._reads.setdefault(who, Reads()).add(read, on_disk)

    def causes(self, until_s: float) -> list[Cause]:
        """`until_s` is when the burst last went on. Only the very first part is marked as first, if it has a name."""
        # The service writes, and wakes the rest of an array, only because the disk is busy anyway.
        parts = {key: part for key, part in self._parts.items() if key[0] != OURSELVES} or self._parts
        latest_s = max((part.last_s for part in parts.values()), default=until_s)
        is_long = until_s - self._from_s >= LONG_BURST_S
        causes = []
        for index, ((who, kind), part) in enumerate(parts.items()):
            if who is None:
                continue
            busy_s = part.busy_s
            is_in_last_sample = part.last_s >= latest_s - SAME_SAMPLE_S
            if is_in_last_sample and 0 < until_s - part.last_s <= LONGEST_PAUSE_S:
                busy_s += until_s - part.last_s
            if kind == "read" and who in self._reads and self._reads[who].only_metadata():
                kind = "metadata"
            causes.append(Cause(*who, kind, index == 0, float(round(busy_s)) if is_long else 0.0))
        kept = sorted(causes, key=lambda cause: (not cause.first, -cause.busy_s))[:MOST_CAUSES]
        return [cause for cause in causes if cause in kept]

    def _make_room(self) -> None:
        """The part that has counted least goes, but never the first."""
        if len(self._parts) >= MOST_PARTS:
            later = list(self._parts)[1:]
            del self._parts[min(reversed(later), key=lambda key: self._parts[key].busy_s)]
