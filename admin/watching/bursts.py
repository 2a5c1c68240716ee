"""Which uses of files reached a disk. Most are served from the cache, and a write arrives long after. Pure."""

import math
from itertools import takewhile
from typing import NamedTuple

from spinwise.daemon.tracing.tracer import Who

QUIET_S = 10.0  # ends a burst
READ_WITHIN_S, WRITTEN_WITHIN_S = 2.0, 120.0
MOST_LINES = 4  # for one program in one burst
MOST_KEPT = 2000
MOST_NAMESAKES = 16  # openings of files with one name
TOGETHER_S = 60.0  # of two programs that open a file within this time, either may be the one that is reading it
POOL = "mergerfs"


class Access(NamedTuple):
    who: Who
    path: str
    wrote: bool


class Openers:
    """Who has opened which file on a pool. The pool then uses a file of that name on one of its disks."""

    def __init__(self) -> None:
        self._opened: dict[str, dict[tuple[Who, str], float]] = {}  # by the last part of the path, the latest last

    def see(self, who: Who, path: str, now_s: float) -> None:
        name = _parts(path)[0]
        opened = self._opened.pop(name, {})
        opened.pop((who, path), None)
        self._opened[name] = dict([*opened.items(), ((who, path), now_s)][-MOST_NAMESAKES:])
        if len(self._opened) > MOST_KEPT:
            del self._opened[next(iter(self._opened))]

    def user_of(self, path: str) -> Who | None:
        """For a path on one of the pool's disks. None unless a single program can be meant.

        A container sees the pool under another name, so only the ends of two paths can be compared.
        """
        parts = _parts(path)
        opened = self._opened.get(parts[0], {})

        def likeness(other: str) -> int:
            return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(parts, _parts(other), strict=False))))

        best = max((likeness(other) for _, other in opened), default=0)
        times_s = {who: at_s for (who, other), at_s in opened.items() if likeness(other) == best}
        lately = [who for who, at_s in times_s.items() if at_s >= max(times_s.values()) - TOGETHER_S]
        return lately[0] if len(lately) == 1 else None


class Bursts:
    """One disk's."""

    def __init__(self, openers: Openers) -> None:
        self._openers = openers
        self._recent: dict[Access, float] = {}  # each with when it was last seen
        self._unsettled: set[Access] = set()  # the pool's accesses that are new since the last look
        self._held: list[Access] = []  # those that were new at the last look, and had reached the disk
        self._told: dict[Who, list[str]] | None = None  # of the present burst
        self._busy_s = -math.inf

    def see(self, access: Access, now_s: float) -> None:
        if access.who.program == POOL and access not in self._recent and len(self._unsettled) < MOST_KEPT:
            self._unsettled.add(access)
        if access in self._recent or len(self._recent) < MOST_KEPT:
            self._recent[access] = now_s

    def look(self, busy: bool, now_s: float) -> list[Access | None]:
        """What is new in the present burst. None stands for a burst that has ended with no file found."""
        self._recent = {
            access: at_s
            for access, at_s in self._recent.items()
            if now_s - at_s <= (WRITTEN_WITHIN_S if access.wrote else READ_WITHIN_S)
        }
        # A pool opens a file on its disk before the kernel reports who has opened it on the pool.
        unsettled, due = self._unsettled, self._held
        self._unsettled, self._held = set(), []
        if busy:
            self._busy_s, self._told = now_s, self._told or {}
        if self._told is None or now_s - self._busy_s > QUIET_S:
            unexplained, self._told = self._told == {}, None
            return [None] * unexplained
        if now_s - self._busy_s < READ_WITHIN_S / 2:
            due += [access for access in self._recent if access not in unsettled]
            self._held = [access for access in self._recent if access in unsettled]
        news: list[Access | None] = []
        # A read is reported only once it has ended, and a file that is written was opened too.
        for who, path, wrote in sorted(due, key=lambda access: not access.wrote):
            user = (self._openers.user_of(path) or who) if who.program == POOL else who
            told = self._told.get(user, [])
            if path not in told and len(told) < MOST_LINES:
                self._told[user] = [*told, path]
                news.append(Access(user, path, wrote))
        return news


def _parts(path: str) -> list[str]:
    """The last comes first."""
    return path.rstrip("/").split("/")[::-1]
