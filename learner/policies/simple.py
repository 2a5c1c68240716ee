"""Policies that learn nothing."""

import math

from spinwise.learner.policies.base import Policy, Situation


class Fixed(Policy):
    decides_late_stops = True  # whoever names a timeout wants the stop as soon as it is allowed

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s

    def choose(self, situation: Situation) -> float:
        return self._timeout_s

    def reason(self) -> str:
        return "the policy is never to stop" if math.isinf(self._timeout_s) else "the timeout is fixed"


class BreakEven(Policy):
    """Never more than twice the clairvoyant's energy, which is the best that a fixed rule can promise."""

    def choose(self, situation: Situation) -> float:
        return situation.stop_price_s

    def reason(self) -> str:
        return "the timeout is the break-even time"
