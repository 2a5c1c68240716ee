"""When to stop, if a policy that makes no forecast has no token at its timeout.

A stop at the moment that the token comes may buy only the last minutes of a gap, while the same token would buy
nearly all of the next gap. The latest long gaps stand in for the forecast.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable

from spinwise.learner.policies.base import Situation

GAPS = 64
CLEARANCE = 1.1  # a stop keeps this far past a remembered gap, since the next one of that kind may be a little longer


class LateStops:
    def __init__(self, gaps_s: Iterable[float] = ()) -> None:
        self.gaps_s = deque(gaps_s, GAPS)

    def learn(self, situation: Situation, gap_s: float) -> None:
        if gap_s > situation.min_timeout_s:
            self.gaps_s.append(gap_s)

    def timeout_s(self, wanted_s: float, situation: Situation) -> float:
        """The first time with a token at which the rest of the gap is worth as much as a stop on time would be."""
        if situation.token_in_s <= wanted_s:
            return wanted_s
        gaps_s = sorted(self.gaps_s)
        timeout_s = situation.token_in_s
        while longer_s := gaps_s[bisect_right(gaps_s, timeout_s) :]:
            on_time_s = _mean(gaps_s[bisect_right(gaps_s, wanted_s) :]) - wanted_s
            if _mean(longer_s) - timeout_s >= max(min(on_time_s, situation.refill_s), situation.stop_price_s):
                break
            timeout_s = CLEARANCE * longer_s[0]
        return timeout_s


def _mean(values: list[float]) -> float:
    return sum(values) / len(values)
