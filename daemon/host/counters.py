"""A disk's counters under /sys, and what a change in them means."""

import operator
from typing import NamedTuple, Self

_WRAP = 2**32  # the counts of commands, and the times in `stat`, are 32 bits wide


class SysfsReading(NamedTuple):
    """The files that are read at every poll. They stay unparsed, since most polls only find that nothing changed."""

    stat: bytes
    commands_sent: bytes  # `iorequest_cnt` as it was just before `stat` was read. It is empty if the disk is not SCSI
    counted: bool  # the kernel keeps `stat` up to date (`queue/iostats`)
    runtime_status: bytes
    resets: int  # how many udev has announced

    @property
    def suspended(self) -> bool:
        """Whether runtime PM has suspended the disk, or is doing so."""
        return self.runtime_status in (b"suspended\n", b"suspending\n")

    @property
    def resuming(self) -> bool:
        return self.runtime_status == b"resuming\n"


class Commands(NamedTuple):
    """Counts of SCSI commands of any kind, requests among them. All stay at zero for a disk that is not SCSI."""

    sent: int = 0
    done: int = 0
    errors: int = 0
    timeouts: int = 0

    def since(self, before: "Commands") -> "Commands":
        """How much each count has risen. A count falls when the kernel takes a command back, which is no rise."""
        if self == before:
            return Commands()
        return Commands._make(map(_rise, before, self))

    def plus(self, more: "Commands") -> "Commands":
        return Commands._make(map(operator.add, self, more))


def _rise(before: int, after: int) -> int:
    rise = (after - before) % _WRAP
    return rise if rise < _WRAP // 2 else 0


class Stat(NamedTuple):
    """The counters of a disk's requests, from its `stat` file."""

    reads: int = 0
    read_sectors: int = 0
    writes: int = 0  # discards and flushes are among them
    write_sectors: int = 0
    waited_ms: int = 0  # summed over requests
    busy_ms: int = 0  # with any request in flight
    flushes: int = 0
    in_flight: int = 0

    @classmethod
    def parse(cls, stat: bytes) -> Self:
        """The columns are listed in the kernel's Documentation/block/stat.rst."""
        columns = list(map(int, stat.split()))
        reads, _, read_sectors, read_ms, writes, _, write_sectors, write_ms = columns[:8]
        in_flight, busy_ms, _, discards, _, discard_sectors, _, flushes = columns[8:16]
        writes, write_sectors = writes + discards, write_sectors + discard_sectors
        return cls(reads, read_sectors, writes, write_sectors, read_ms + write_ms, busy_ms, flushes, in_flight)

    def since(self, before: "Stat") -> "Stat":
        """How much each counter has risen, with the requests that are now in flight."""
        change = [*map(operator.sub, self[:-1], before), self.in_flight]
        if min(change) < 0:  # a counter has wrapped
            change = [rise if rise >= 0 else rise % _WRAP for rise in change]
        return Stat._make(change)

    def plus(self, more: "Stat") -> "Stat":
        return Stat._make(map(operator.add, self, more))

    @property
    def completed(self) -> int:
        return self.reads + self.writes

    @property
    def sectors(self) -> int:
        return self.read_sectors + self.write_sectors

    @property
    def moved(self) -> bool:
        return bool(self.reads or self.writes or self.in_flight or self.sectors)

    @property
    def stall_s(self) -> float:
        """The longest that a request can have waited."""
        return min(self.waited_ms, self.busy_ms) / 1000


class Sample(NamedTuple):
    """All that one poll of a disk's files shows, parsed."""

    counters: Stat
    commands: Commands
    counted: bool  # the kernel keeps `stat` up to date
    suspended: bool  # by runtime PM
    resuming: bool
    resets: int
