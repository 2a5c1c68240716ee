"""The wear budget: a token bucket that holds one day's stops."""

import math
from dataclasses import dataclass, replace
from typing import Self

from spinwise.learner.settings import DAY_S


@dataclass(frozen=True)
class Budget:
    per_day: float | None = None  # None: unlimited
    level: float = math.inf  # full at first, whatever its size turns out to be
    at_s: float = 0.0

    def level_at(self, now_s: float) -> float:
        if self.per_day is None:
            return math.inf
        return min(self.per_day, self.level + max(now_s - self.at_s, 0.0) * self.per_day / DAY_S)

    @property
    def next_stop_s(self) -> float:
        """The earliest time at which a whole token is there."""
        if self.per_day is None:
            return -math.inf
        if self.per_day < 1:
            return math.inf
        return -math.inf if self.level >= 1 else self.at_s + (1 - self.level) * DAY_S / self.per_day

    def add(self, now_s: float, tokens: float) -> Self:
        """A stop adds -1. Only a stop that the user asks for takes the level below zero."""
        if self.per_day is None:
            return self
        return replace(self, level=min(self.level_at(now_s) + tokens, self.per_day), at_s=max(now_s, self.at_s))

    def resized(self, now_s: float, per_day: float | None) -> Self:
        """Never a refill: the level is kept, even through a spell without a limit."""
        level = self.level if self.per_day is None else self.level_at(now_s)
        return replace(self, per_day=per_day, level=level, at_s=max(now_s, self.at_s))

    def capped(self, now_s: float, level: float) -> Self:
        now = self.resized(now_s, self.per_day)
        return replace(now, level=min(now.level, level))
