"""A quick estimate of what a change would gain, which decides whether a replay of the learner is worth its time."""

import math
from typing import NamedTuple

import numpy as np

from spinwise.analysis.eras import Eras
from spinwise.analysis.figures import YEAR_DAYS, ends
from spinwise.analysis.gains import Gain, Scenario
from spinwise.learner.energy import HOUR_S, SHORTEST_IDLE_S, Floats, saved_j
from spinwise.learner.settings import DAY_S, Settings, learns

# The timeouts that stand in for a learner's, as multiples of the minimum timeout.
TIMEOUT_FACTORS = 2 ** (np.arange(96) / 8)


class Estimate(NamedTuple):
    """What one timeout would do in a scenario: the timeout that is set, or for a learner the best one in hindsight."""

    saved_wh: Floats  # against never stopping
    stops: float
    never_wh: float  # at the top of its range
    days: float
    lasting: float  # the share of the stops that the budget could keep up for ever

    @classmethod
    def of(cls, scenario: Scenario) -> "Estimate":
        eras, trace = Eras.of(scenario.standing), scenario.trace.split(scenario.trace.polls_s)
        settings, days = eras.latest, trace.elapsed_s / DAY_S
        budget = math.inf if settings.cycles_per_day is None else settings.cycles_per_day
        slow_after_s = math.inf if settings.slow_after_s is None else settings.slow_after_s
        gap_s = np.sort(trace.gap_s[trace.gap_s > min(settings.min_timeout_s, slow_after_s)])
        timeout_s, share = _timeout_and_share(gap_s, settings, allowed=budget * (days + 1))

        def saved_wh(timeout_s: float) -> Floats:
            awake_s = np.minimum(gap_s, timeout_s)
            joules = saved_j(settings, gap_s - awake_s, (awake_s - slow_after_s).clip(0), gap_s > timeout_s)
            total_wh: Floats = np.sum(joules, axis=1) / HOUR_S
            return total_wh

        stops = share * int(np.count_nonzero(gap_s > timeout_s))
        return cls(
            saved_wh=share * saved_wh(timeout_s) + (1 - share) * saved_wh(math.inf),
            stops=stops,
            never_wh=float(eras.spinning_wh(trace.end_s[-1:], trace.end_s[-1:] + trace.span_s).max(initial=0.0)),
            days=days,
            lasting=min(budget * days / stops, 1.0) if stops and budget < math.inf else 1.0,
        )

    def gain_of(self, other: "Estimate") -> Gain:
        per_day = 1 / self.days if self.days else 0.0
        a_day_wh = (other.saved_wh * other.lasting - self.saved_wh * self.lasting) * per_day
        return Gain(
            saved_wh=ends(other.saved_wh - self.saved_wh),
            saved_wh_a_year=ends(a_day_wh * YEAR_DAYS),
            more_stops=round(other.stops - self.stops),
            more_stops_per_day=(other.stops * other.lasting - self.stops * self.lasting) * per_day,
        )


def _timeout_and_share(gap_s: Floats, settings: Settings, allowed: float) -> tuple[float, float]:
    """The timeout, and the share of the gaps beyond it that the budget has a stop for. The gaps are sorted."""
    floor_s = max(settings.min_timeout_s, SHORTEST_IDLE_S)
    if settings.policy == "never" or not allowed > 0:
        return math.inf, 1.0
    if learns(settings.policy):
        timeouts_s = floor_s * TIMEOUT_FACTORS
    else:
        timeouts_s = np.array([max(float(settings.policy.partition(":")[2]), floor_s)])
    shorter = np.searchsorted(gap_s, timeouts_s, side="right")
    stops = len(gap_s) - shorter
    shares = np.minimum(allowed / np.maximum(stops, 1), 1.0)
    longer_s = np.append(np.cumsum(gap_s[::-1])[::-1], 0.0)[shorter]
    worth_s = shares * (longer_s - stops * (timeouts_s + settings.stop_price_s))
    best = int(worth_s.argmax())
    if learns(settings.policy) and worth_s[best] <= 0:
        return math.inf, 1.0
    return float(timeouts_s[best]), float(shares[best])
