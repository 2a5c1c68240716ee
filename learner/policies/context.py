"""Describes the moment at which an idle period begins, as numbers that can be compared with other moments'."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spinwise.learner.policies.base import Situation
from spinwise.learner.policies.timers import Timers
from spinwise.learner.settings import DAY_S

Clues = NDArray[np.float16]  # three digits tell moments apart, and keep the saved state small

CLUES = 15
PAUSE_S, REST_S, SLEEP_S = 8.0, 64.0, 512.0  # three sizes of gap, each of which may end a spell of work
FAR_S = 2 * DAY_S
TREND_RATE = 0.25


@dataclass(slots=True)
class _Past:
    gaps_s: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])  # newest first
    trend: float = 0.0  # a running mean of the gaps' logarithms
    sectors: int = 0
    ended_s: list[float] = field(default_factory=lambda: [-FAR_S] * 3)  # the last pause, rest and sleep
    rest_s: float = 0.0
    opening_sectors: int | None = None  # of the first burst after that rest, which tells what job this is


class Context:
    def __init__(self) -> None:
        self._past = _Past()
        self._timers = Timers()

    def clues(self, situation: Situation) -> Clues:
        """Logarithms, so that a difference is a ratio. None of them depends on the settings."""
        past, burst = self._past, situation.burst
        sizes = (
            burst.reads,
            burst.writes,
            burst.sectors,
            burst.duration_s * 10,
            past.sectors,
            burst.sectors if past.opening_sectors is None else past.opening_sectors,
            *past.gaps_s,
            past.rest_s,
            *[min(situation.at_s - ended_s, FAR_S) for ended_s in past.ended_s],
            min(self._timers.next_in_s(situation.at_s), FAR_S),
        )
        return np.array([*[math.log1p(max(size, 0)) for size in sizes], 2 * past.trend], np.float16)

    def advance(self, situation: Situation, gap_s: float) -> None:
        past, end_s = self._past, situation.at_s + gap_s
        past.gaps_s = [gap_s, *past.gaps_s[:-1]]
        past.trend += TREND_RATE * (math.log(gap_s) - past.trend)
        past.sectors = situation.burst.sectors
        for index, least_s in enumerate((PAUSE_S, REST_S, SLEEP_S)):
            if gap_s >= least_s:
                past.ended_s[index] = end_s
        if gap_s >= REST_S:
            past.rest_s, past.opening_sectors = gap_s, None
        elif past.opening_sectors is None:
            past.opening_sectors = past.sectors
        self._timers.woke(end_s, gap_s)

    def save(self) -> dict[str, Any]:
        return {"past": asdict(self._past), "timers": self._timers.save()}

    def load(self, state: dict[str, Any]) -> None:
        self._past = _Past(**state["past"])
        self._past.ended_s = list(self._past.ended_s)  # it is changed in place, and the state is the caller's
        self._timers.load(state["timers"])
