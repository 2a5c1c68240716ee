"""A disk's running totals, so that `status` and `metrics` need not read the log.

Each total is declared once, in `Tally`: the key that it is stored under, how two logs' values are merged, and the names
under which it is published. To add a counter, declare it there and give `Tally` a method that counts it. The log, a
merge, `status --json`, `metrics` and the man page all follow the declaration. A log that lacks a key gives the initial
value, so a new counter needs no new format. A released name never changes, but an attribute may be renamed freely.
"""

# `declare` returns a dataclass field with a factory, so no default is shared.
# ruff: noqa: RUF009

import operator
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, fields
from functools import lru_cache, partial
from typing import Any, NamedTuple, Self, TypeVar

from spinwise.learner.records import UNKNOWN, Cause, Ending
from spinwise.learner.settings import DAY_S

MOST_PROGRAMS = 20
OTHER = "other"
ONE_VISIT_S = 5.0  # A program's commands within this time count once.
FEWEST_VISITS = 3  # A program is said to come every so often only after this many visits.

T = TypeVar("T")


class Declaration(NamedTuple):
    initial: Any
    stored: str  # Its key in the log's column `tally`.
    merge: Callable[[Any, Any], Any] = operator.add  # From the older log's value and the newer one's.
    daily: bool = False  # It starts again at local midnight.
    status: str | None = None  # Its key in `status --json`, if it is published as it is.
    metric: str | None = None  # Its name in `metrics`, after "spinwise_". A name that ends in _total must never fall.
    meaning: str = ""  # For the man page and the metric's help.


def declare(initial: T, **declaration: Any) -> T:
    """Takes the fields of `Declaration`."""
    return field(default_factory=partial(copy, initial), metadata={"declared": Declaration(initial, **declaration)})


def _add_pairs(older: Sequence[float], newer: Sequence[float]) -> list[float]:
    return [older[0] + newer[0], older[1] + newer[1]]


def _add_by_name(older: dict[str, int], newer: dict[str, int]) -> dict[str, int]:
    return dict(Counter(older) + Counter(newer))


def _newest(older: T, newer: T) -> T:
    return newer or older


@dataclass
class Tally:
    stops: int = declare(
        0,
        stored="stops",
        status="stops_total",
        meaning="Its stops. This falls by one when a stop proves to have been ignored.",
    )
    most_stops: int = declare(
        0,
        stored="most_stops",
        status="most_stops_total",
        metric="stops_total",
        meaning="Stops that the disk took, as the highest count so far, which never falls.",
    )
    slows: int = declare(
        0, stored="slows", status="slows_total", metric="slows_total", meaning="Times that it went to low RPM."
    )
    speed_ups: int = declare(
        0,
        stored="speed_ups",
        status="speed_ups_total",
        metric="speed_ups_total",
        meaning="Short waits, for it to regain speed.",
    )
    slow_s: float = declare(
        0.0,
        stored="slow_s",
        status="slow_total_s",
        metric="slow_seconds_total",
        meaning="Time at low RPM, which is no part of its time asleep.",
    )

    day: str = declare("", stored="day", merge=max)  # The local date of the daily totals.
    stops_that_day: int = declare(
        0, stored="stops_that_day", daily=True, status="stops_today", meaning="Its stops since midnight."
    )
    asleep_that_day_s: float = declare(
        0.0,
        stored="asleep_that_day_s",
        daily=True,
        status="asleep_today_s",
        metric="asleep_today_seconds",
        meaning="Time asleep since midnight.",
    )
    watched_that_day_s: float = declare(
        0.0, stored="watched_that_day_s", daily=True, status="today_s", meaning="How much of today it was watched."
    )

    # Energy is a pair: the two ends of the estimate. `open_j` is what the open period had saved when last written.
    saved_j: list[float] = declare([0.0, 0.0], stored="saved_j", merge=_add_pairs)
    open_j: list[float] = declare([0.0, 0.0], stored="open_j", merge=_add_pairs)
    last_stop: list[Any] = declare([], stored="last_stop", merge=_newest)  # To carry a sleep on after a restart.

    # These name programs, so `status` shows them only to root and the group.
    wakes: dict[str, int] = declare({}, stored="wakes", merge=_add_by_name)
    last_wake: dict[str, Any] | None = declare(None, stored="last_wake", merge=_newest)
    commands: list[dict[str, Any]] = declare([], stored="commands", merge=_newest)  # What others were seen to send.

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        tally = cls(**{name: stored[each.stored] for name, each in DECLARED.items() if each.stored in stored})
        tally.most_stops = max(tally.most_stops, tally.stops)  # Formats 1 and 2 stored only `stops`.
        return tally

    def stored(self) -> dict[str, Any]:
        return {each.stored: getattr(self, name) for name, each in DECLARED.items()}

    def published(self, local_s: float) -> dict[str, Any]:
        """By their keys in `status --json`. The period that is still open is not in them."""
        values = self._values_on(day_of(local_s))
        return {each.status: values[name] for name, each in DECLARED.items() if each.status}

    def merged_with(self, newer: Self) -> Self:
        """The totals of two logs of one disk."""
        day = max(self.day, newer.day)
        old, new = self._values_on(day), newer._values_on(day)
        return type(self)(**{name: each.merge(old[name], new[name]) for name, each in DECLARED.items()})

    def _values_on(self, day: str) -> dict[str, Any]:
        """By attribute. A daily total of another day counts as not begun."""
        stale = day != self.day
        return {name: each.initial if each.daily and stale else getattr(self, name) for name, each in DECLARED.items()}

    def begin_day(self, local_s: float) -> None:
        """Call this before a daily total is counted. It does nothing if the day has not changed."""
        if (day := day_of(local_s)) != self.day:
            vars(self).update(self._values_on(day))
            self.day = day

    def add(self, local_s: float, joules: Sequence[float] = (0, 0), asleep_s: float = 0, watched_s: float = 0) -> None:
        """`asleep_s` and `watched_s` are only the parts that fall on this day."""
        self.begin_day(local_s)
        self.saved_j = _add_pairs(self.saved_j, joules)
        self.asleep_that_day_s += asleep_s
        self.watched_that_day_s += watched_s

    def count_stops(self, stops: int, local_s: float) -> None:
        """`stops` is negative for a stop that proves to have been ignored."""
        self.begin_day(local_s)
        self.stops += stops
        self.stops_that_day = max(self.stops_that_day + stops, 0)
        self.most_stops = max(self.most_stops, self.stops)

    def count_speed(self, slowed: bool, sped_up: bool) -> None:
        if slowed:
            self.slows += 1
        if sped_up:
            self.speed_ups += 1

    def count_wake(self, ending: Ending, by: Cause, at_s: float) -> None:
        program = None if by.program == UNKNOWN else by.program
        self.last_wake = {"cause": ending, "program": program, "unit": by.unit, "at_s": at_s}
        if ending is not Ending.WAKE:
            # No name is ever dropped to make room, since a counter must not fall.
            no_room = program is not None and program not in self.wakes and len(self.wakes) >= MOST_PROGRAMS
            name = OTHER if no_room else by.program
            self.wakes[name] = self.wakes.get(name, 0) + 1
        if ending is Ending.COMMAND:
            self._blame_last_command(by, at_s)

    def _blame_last_command(self, by: Cause, at_s: float) -> None:
        """A power check or IDENTIFY is blamed only if the program has sent nothing else."""
        sent = [seen for seen in self.commands if _is_by(seen, by.program, by.unit)]
        likely = [seen for seen in sent if seen["action"] not in ("power-check", "identify")] or sent
        if likely:
            seen = likely[-1]
            if seen.get("woke_at_s") is not None:
                seen["wakes_every_s"] = at_s - seen["woke_at_s"]
            seen |= {"wakes": seen["wakes"] + 1, "woke_at_s": at_s}

    def count_command(self, program: str, unit: str, action: str, at_s: float) -> None:
        seen = next((seen for seen in self.commands if seen["action"] == action and _is_by(seen, program, unit)), None)
        if seen is None:
            seen = {"program": program, "unit": unit, "action": action, "count": 1, "wakes": 0, "every_s": None}
        elif at_s >= seen["at_s"] + ONE_VISIT_S:
            seen["count"] += 1
            if seen["count"] >= FEWEST_VISITS:
                seen["every_s"] = at_s - seen["at_s"]
        for key, usual in (("first_at_s", at_s), ("woke_at_s", None), ("wakes_every_s", None)):
            seen.setdefault(key, usual)  # The rows of earlier releases lack these keys too.
        seen |= {"at_s": at_s, "unit": unit or seen["unit"]}
        others = [other for other in self.commands if other is not seen]
        self.commands = [*others, seen][-MOST_PROGRAMS:]  # The latest comes last.

    def end_command(self, program: str, at_s: float) -> None:
        """A command that waits for a spin-up ends late, and the next one is still part of the same visit."""
        if sent := [seen for seen in self.commands if seen["program"] == program]:
            sent[-1]["at_s"] = max(sent[-1]["at_s"], at_s)

    def note_stop(self, stop: list[Any]) -> None:
        self.last_stop = stop

    def note_open(self, joules: list[float]) -> None:
        self.open_j = joules

    def end_period(self, slow_s: float) -> None:
        self.open_j = [0.0, 0.0]
        self.slow_s += slow_s

    def close_open(self) -> None:
        """For an open period that ends where it was last written."""
        self.saved_j = _add_pairs(self.saved_j, self.open_j)
        self.open_j, self.last_stop = [0.0, 0.0], []

    def move_clock(self, seconds: float) -> None:
        """For a merge, which puts this log's times after those of another."""
        for record in filter(None, (self.last_wake, *self.commands)):
            record["at_s"] += seconds


DECLARED: dict[str, Declaration] = {each.name: each.metadata["declared"] for each in fields(Tally)}


def _is_by(seen: Mapping[str, Any], program: str, unit: str) -> bool:
    """A program that has ended by the time that its command is read has lost its unit, so no unit matches any."""
    return seen["program"] == program and (seen["unit"] == unit or not unit or not seen["unit"])


def day_of(local_s: float) -> str:
    return _date(local_s // DAY_S)


@lru_cache(maxsize=1)
def _date(days: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(days * DAY_S))
