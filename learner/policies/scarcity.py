"""What a token of the wear budget is worth.

The going price is the price at which the disk spends its tokens as fast as they come. It is learned from the bucket
alone: it rises while the bucket is low, and falls while the bucket is high. The price of one stop follows the going
price, except near the bucket's ends. A full bucket would spill the token anyway. In an empty bucket a token is worth
the time that it takes to come back, since a sleep of that length earns the next token.

A bucket of only a few tokens is full whenever it has any to spend, or nearly so, and its level shows no shortage. The
remembered gaps then set a least price.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from spinwise.learner.policies.base import Situation
from spinwise.learner.settings import DAY_S

# The levels are shares of the bucket. The reserve is for a long gap, such as the night after a busy day.
RESERVE_LEVEL, AIMED_LEVEL, SPILLING_LEVEL = 0.15, 0.25, 0.8
RISE_AT_THE_RESERVE = 0.3  # of the way from the going price to an empty bucket's. It keeps the level from swinging
RATE_PER_DAY = 5.0  # so an empty bucket doubles the going price in 13 hours
LEAST_REFILLS = 0.06  # from which the going price can rise in time when a quiet disk becomes busy
FEW_TOKENS = 6
# Each row finds the length of gap that comes so often for each token, and takes a share of it as the least price. The
# first keeps a token for the night. The second keeps it from the end of a regular visitor's gap.
GAPS_A_TOKEN_AND_SHARE = ((0.5, 0.25), (4.0, 0.7))


class Scarcity(NamedTuple):
    going_refills: float = LEAST_REFILLS  # the going price, in the time that one token takes to come back
    at_s: float | None = None  # when the bucket was last seen

    def after(self, situation: Situation) -> Self:
        """What is known once the bucket's present level has been seen."""
        if not situation.stops_per_day:
            return type(self)(self.going_refills)
        days = 0.0 if self.at_s is None else max(situation.at_s - self.at_s, 0.0) / DAY_S
        shortage = AIMED_LEVEL - situation.stops_left / situation.stops_per_day
        log_refills = math.log(self.going_refills) + RATE_PER_DAY * shortage * days
        return type(self)(max(math.exp(min(log_refills, 0.0)), LEAST_REFILLS), situation.at_s)

    def price_s(self, plain_s: float, situation: Situation) -> float:
        """The price of a stop that costs `plain_s` without a budget, at the first moment that has a token for it."""
        refill_s = situation.refill_s
        if not situation.stops_per_day or refill_s <= plain_s:
            return plain_s
        level = max(situation.stops_left, 1.0) / situation.stops_per_day
        going_s = max(self.going_refills * refill_s, plain_s)
        if level >= SPILLING_LEVEL:
            return _between(plain_s, going_s, max(1 - level, 0.0) / (1 - SPILLING_LEVEL))
        reserve_s = _between(going_s, refill_s, RISE_AT_THE_RESERVE)
        if level >= RESERVE_LEVEL:
            return _between(going_s, reserve_s, (SPILLING_LEVEL - level) / (SPILLING_LEVEL - RESERVE_LEVEL))
        return _between(reserve_s, refill_s, 1 - level / RESERVE_LEVEL)


def least_price_s(gaps_s: NDArray[np.float32], situation: Situation) -> float:
    """The price below which a small budget would do better to wait for one of the longer gaps."""
    if not (situation.stops_per_day and situation.stops_per_day < FEW_TOKENS and len(gaps_s)):
        return 0.0
    longest_first_s, tokens = np.sort(gaps_s)[::-1], float(gaps_s.sum()) / situation.refill_s
    prices_s = (
        share * float(longest_first_s[min(int(gaps_a_token * tokens), len(gaps_s) - 1)])
        for gaps_a_token, share in GAPS_A_TOKEN_AND_SHARE
    )
    return min(max(prices_s), situation.refill_s)


def _between(low_s: float, high_s: float, part: float) -> float:
    """Equal parts of the way multiply the price by equal factors."""
    return float(low_s * (high_s / low_s) ** part)
