"""The default policy: forecast the gap from similar moments, then take the timeout that costs least on average.

The forecast is about gaps alone. The settings and the budget enter only in the last step, so they can change at any
time.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from spinwise.learner.energy import SHORTEST_IDLE_S, Floats
from spinwise.learner.policies.base import Policy, Situation
from spinwise.learner.policies.context import Context
from spinwise.learner.policies.memory import Memory, Recall
from spinwise.learner.policies.scarcity import Scarcity, least_price_s
from spinwise.learner.policies.stored import migrated
from spinwise.learner.policies.timers import SLACK_S, Timers
from spinwise.learner.text import duration

STEPS_PER_DOUBLING = 8
DOUBLINGS = 17  # from the minimum timeout, so the grid reaches at least a day and a half
PRIOR_TAIL = 0.7  # with nothing else known, a Pareto tail puts the timeout near this part of the price
RISE_PER_LONG_GAP = 1.43  # with the rounding to the grid, half at most
LEAST_PRIOR = 1e-5
BLURRED = 0.1  # the part of each remembered gap that is spread over lengths near it
BLUR_LOG_RATIO = 0.15
UNLIKE_RATIO = 1.25  # to the longest remembered gap
FLUSH_DISCOUNT = 0.5  # no more, since the counters cannot tell a background flush from a save that somebody waits for
MOST_TRUST = 0.5  # in a periodic job, beyond what the remembered gaps already say of it

_SPREAD = np.exp(-np.abs(np.arange(-24, 25)) * math.log(2) / STEPS_PER_DOUBLING / BLUR_LOG_RATIO)
_BLUR = BLURRED * _SPREAD / _SPREAD.sum() + (1 - BLURRED) * (_SPREAD == 1)


@dataclass(frozen=True, slots=True)
class _Grid:
    """Bin i holds the gaps that outlast edge i - 1 and not edge i. The last also holds all longer ones."""

    edges_s: Floats
    middles_s: Floats
    floor: int  # the edge that is the minimum timeout
    prior: Floats
    past_floor: Floats  # 1 for each bin above the floor


class _Why(NamedTuple):
    timeout_s: float
    price_s: float
    raised: bool
    repaid: float  # the chance that a stop, if it comes to one, is worth its price


class Auto(Policy):
    decides_late_stops = True

    def __init__(self) -> None:
        self._context = Context()
        self._timers = Timers()
        self._memory = Memory()
        self._scarcity = Scarcity()
        self._recalled: tuple[Situation, Recall] | None = None  # spares `learn` the work that `choose` did
        self._why: _Why | None = None

    def choose(self, situation: Situation) -> float:
        if math.isinf(token_in_s := situation.token_in_s):
            self._why = _Why(math.inf, math.inf, True, 0.0)
            return math.inf
        grid = _grid(situation.min_timeout_s)
        chances, flush_chance = self._forecast(situation, grid)
        plain_s = situation.stop_price_s - FLUSH_DISCOUNT * flush_chance * situation.wait_price_s
        price_s = self._scarcity.after(situation).price_s(plain_s, situation)
        price_s = max(price_s, least_price_s(self._memory.gaps_s, situation))
        outlast = chances[::-1].cumsum()[::-1] - chances
        costs_s = (chances * grid.middles_s).cumsum() + outlast * (grid.edges_s + price_s)
        soonest_s, first, never = situation.min_timeout_s, grid.floor, len(costs_s) - 1
        if token_in_s > soonest_s:  # the first edge after the token's time stands for a stop as soon as the token comes
            soonest_s, first = token_in_s, min(int(grid.edges_s.searchsorted(token_in_s)), never)
        last = max(self._ceiling(grid, plain_s, price_s), first)
        best = first + int(costs_s[first : last + 1].argmin())
        if best > first and grid.edges_s[best] > price_s:
            best = min(best, max(self._past_every_gap(grid, price_s), first))
        if best == never:
            self._why = _Why(math.inf, price_s, price_s > plain_s, 0.0)
        else:
            timeout_s = soonest_s if best == first else float(grid.edges_s[best])
            repaid = outlast[grid.middles_s.searchsorted(timeout_s + price_s) - 1] / outlast[best]
            self._why = _Why(timeout_s, price_s, price_s > plain_s, float(repaid))
        return self._why.timeout_s

    def learn(self, situation: Situation, gap_s: float) -> None:
        burst = situation.burst
        self._memory.learn(self._recall(situation), gap_s, after_flush=burst.writes > 0 and not burst.reads)
        self._timers.woke(situation.at_s + gap_s, gap_s)
        self._context.advance(situation, gap_s)
        self._scarcity = self._scarcity.after(situation)
        self._recalled = None

    def reason(self) -> str:
        if self._why is None:
            return "it has not chosen a timeout yet"
        timeout_s, price_s, raised, repaid = self._why
        if math.isinf(price_s):
            return "the wear budget allows no stop"
        price = f"a stop's price of {duration(price_s)}" + (" (raised to save the budget)" if raised else "")
        if math.isinf(timeout_s):
            return f"no idle period is likely to repay {price}"
        if not len(self._memory.gaps_s):
            return f"nothing is learned yet, so the timeout follows {price}"
        if raised and timeout_s > self._memory.gaps_s.max():
            return f"only an idle period longer than any that it remembers is likely to repay {price}"
        return f"at similar moments, {repaid:.0%} of idle periods that pass {duration(timeout_s)} repay {price}"

    def save(self) -> dict[str, Any]:
        return {
            "context": self._context.save(),
            "timers": self._timers.save(),
            "memory": self._memory.save(),
            "scarcity": {"going_refills": self._scarcity.going_refills, "at_s": self._scarcity.at_s},
            "why": (why := self._why) and [why.timeout_s, why.price_s, why.raised, why.repaid],
        }

    def load(self, state: dict[str, Any]) -> None:
        state = migrated(state)
        self._context = Context(**state["context"])
        self._timers.load(state["timers"])
        self._memory.load(state["memory"])
        self._scarcity = Scarcity(**state.get("scarcity", {}))  # revisions before the fourth stored none
        self._why = state["why"] and _Why(*state["why"])
        self._recalled = None

    def _recall(self, situation: Situation) -> Recall:
        if self._recalled is None or self._recalled[0] is not situation:
            clues = self._context.clues(situation, self._timers.next_in_s(situation.at_s))
            self._recalled = situation, self._memory.recall(clues)
        return self._recalled[1]

    def _ceiling(self, grid: _Grid, plain_s: float, price_s: float) -> int:
        """The last edge to consider. The starting belief yields only so far to each gap that outlasted its timeout."""
        first_s = max(PRIOR_TAIL * plain_s, grid.edges_s[grid.floor])
        outlasted = min(int(np.count_nonzero(self._memory.gaps_s > first_s)), 2 * DOUBLINGS)
        risen = grid.edges_s.searchsorted(first_s * RISE_PER_LONG_GAP**outlasted, "right") - 1
        return int(max(risen, grid.edges_s.searchsorted(PRIOR_TAIL * price_s)))

    def _past_every_gap(self, grid: _Grid, price_s: float) -> int:
        """The edge from which an idle period is unlike any that is remembered, and has cost the price of a stop.

        The forecast knows nothing of such a period, which may be the first quiet night after days of visits.
        """
        longest_s = float(self._memory.gaps_s.max(initial=0.0))
        return int(grid.edges_s.searchsorted(max(UNLIKE_RATIO * longest_s, price_s)))

    def _forecast(self, situation: Situation, grid: _Grid) -> tuple[Floats, float]:
        """The chance that the gap ends in each bin, and that writes alone end it if it outlasts the minimum timeout."""
        memory, votes = self._memory, self._memory.chances(self._recall(situation))
        bins = grid.edges_s[:-1].searchsorted(memory.gaps_s)
        prior = max((len(bins) + 1.0) ** -2, LEAST_PRIOR)
        seen, unseen = np.bincount(bins, votes, len(grid.edges_s)), prior * grid.prior
        chances = (1 - prior) * np.correlate(seen, _BLUR, "same") + unseen
        flushed = np.bincount(bins, votes * memory.flushed, len(seen))
        flush_chance = float(flushed.dot(grid.past_floor)) / float((seen + unseen).dot(grid.past_floor))
        # A job that is due ends the gap, however long similar ones were.
        if (due_s := self._timers.next_in_s(situation.at_s) + SLACK_S) < grid.edges_s[-1]:
            due, ended = grid.edges_s.searchsorted(due_s), MOST_TRUST * self._timers.trust
            chances[due] += ended * chances[due + 1 :].sum()
            chances[due + 1 :] *= 1 - ended
        return chances, flush_chance


@functools.lru_cache(maxsize=8)
def _grid(min_timeout_s: float) -> _Grid:
    floor = int(STEPS_PER_DOUBLING * math.log2(min_timeout_s / SHORTEST_IDLE_S))
    edges_s = min_timeout_s * 2 ** (np.arange(-floor, DOUBLINGS * STEPS_PER_DOUBLING) / STEPS_PER_DOUBLING)
    prior = -np.diff((1 + edges_s[:-1]) ** -PRIOR_TAIL, prepend=1, append=0)
    return _Grid(
        edges_s, edges_s * 2 ** (-0.5 / STEPS_PER_DOUBLING), floor, prior, (edges_s > min_timeout_s).astype(np.float64)
    )
