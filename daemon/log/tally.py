"""A disk's running totals, so that `status` and `metrics` need not read the log."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from spinwise.learner.records import UNKNOWN, Cause, Ending
from spinwise.learner.settings import DAY_S

MOST_PROGRAMS = 20
OTHER = "other"
ONE_VISIT_S = 5.0  # a program's commands within this time count once
FEWEST_VISITS = 3  # before a program is said to come every so often


@dataclass
class Tally:
    stops: int = 0
    day: str = ""
    stops_that_day: int = 0
    saved_j: list[float] = field(default_factory=lambda: [0.0, 0.0])  # the two ends of the estimate
    wakes: dict[str, int] = field(default_factory=dict)  # by program
    last_stop: list[Any] = field(default_factory=list)  # what it takes to carry a sleep on after a restart
    open_j: list[float] = field(default_factory=lambda: [0.0, 0.0])  # saved by the open period, as last written
    slows: int = 0
    slow_s: float = 0.0
    asleep_that_day_s: float = 0.0
    watched_that_day_s: float = 0.0
    last_wake: dict[str, Any] | None = None
    commands: list[dict[str, Any]] = field(default_factory=list)  # what others were seen to send it
    speed_ups: int = 0
    most_stops: int = 0  # `stops` falls when a stop turns out to have been ignored, which a metric must not

    def add(self, local_s: float, joules: Sequence[float] = (0, 0), asleep_s: float = 0, watched_s: float = 0) -> None:
        """The times are those of today."""
        if self.day != day_of(local_s):
            self.day, self.stops_that_day, self.asleep_that_day_s, self.watched_that_day_s = day_of(local_s), 0, 0, 0
        self.saved_j = [self.saved_j[0] + joules[0], self.saved_j[1] + joules[1]]
        self.asleep_that_day_s += asleep_s
        self.watched_that_day_s += watched_s

    def count_stops(self, stops: int, local_s: float) -> None:
        self.add(local_s)
        self.stops, self.stops_that_day = self.stops + stops, max(self.stops_that_day + stops, 0)
        self.most_stops = max(self.most_stops, self.stops)

    def count_wake(self, ending: Ending, by: Cause, at_s: float) -> None:
        """No name is ever dropped, since a counter must not fall."""
        known = by.program != UNKNOWN
        self.last_wake = {"cause": ending, "program": by.program if known else None, "unit": by.unit, "at_s": at_s}
        name = OTHER if known and by.program not in self.wakes and len(self.wakes) >= MOST_PROGRAMS else by.program
        if ending is not Ending.WAKE:
            self.wakes[name] = self.wakes.get(name, 0) + 1
        sent = [seen for seen in self.commands if seen["program"] == by.program and ending is Ending.COMMAND]
        for seen in ([seen for seen in sent if seen["action"] not in ("power-check", "identify")] or sent)[-1:]:
            seen["wakes"] += 1

    def count_command(self, program: str, unit: str, action: str, at_s: float) -> None:
        """A program that has ended by the time that its command is read has lost its unit, and is still itself."""
        same = (s for s in self.commands if (s["program"], s["action"]) == (program, action))
        seen = next((s for s in same if s["unit"] == unit or not (unit and s["unit"])), None)
        if seen is None:
            seen = {"program": program, "unit": unit, "action": action, "count": 1, "wakes": 0, "every_s": None}
        elif at_s >= seen["at_s"] + ONE_VISIT_S:
            seen["count"] += 1
            if seen["count"] >= FEWEST_VISITS:
                seen["every_s"] = at_s - seen["at_s"]
        seen |= {"at_s": at_s, "unit": unit or seen["unit"]}
        self.commands = [*(other for other in self.commands if other is not seen), seen][-MOST_PROGRAMS:]

    def end_command(self, program: str, at_s: float) -> None:
        """A command that waits for a spin-up ends late, and the next one is still part of the same visit."""
        for seen in [seen for seen in self.commands if seen["program"] == program][-1:]:
            seen["at_s"] = max(seen["at_s"], at_s)

    def count_speed(self, slowed: bool, sped_up: bool) -> None:
        self.slows, self.speed_ups = self.slows + slowed, self.speed_ups + sped_up

    def note_stop(self, stop: list[Any]) -> None:
        self.last_stop = stop

    def note_open(self, joules: list[float]) -> None:
        self.open_j = joules

    def end_period(self, slow_s: float) -> None:
        self.open_j, self.slow_s = [0.0, 0.0], self.slow_s + slow_s

    def close_open(self) -> None:
        """For an open period that ends where it was last written."""
        self.saved_j = [sum(pair) for pair in zip(self.saved_j, self.open_j, strict=True)]
        self.open_j, self.last_stop = [0.0, 0.0], []


def day_of(local_s: float) -> str:
    return _date(local_s // DAY_S)


@lru_cache(maxsize=1)
def _date(days: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(days * DAY_S))
