"""The share learner of Helmbold, Long, Sconyers and Sherrod (2000), and a price on wear for it."""

from typing import Any

import numpy as np

from spinwise.learner import updates
from spinwise.learner.energy import Floats, energy_s
from spinwise.learner.policies.base import Policy, Situation

EXPERTS = 25
ETA = 4.0
ALPHA = 0.08
EMPTY_BUCKET_PRICE_S = 7200.0

STEPS = np.linspace(0.0, 1.0, EXPERTS)


def price_with_wear_s(situation: Situation) -> float:
    """A break-even that rises as the bucket drains, so that the last stops are saved for long gaps."""
    price_s = situation.stop_price_s
    if not situation.stops_per_day:
        return price_s
    drained = 1 - max(situation.stops_left, 0.0) / situation.stops_per_day
    return float(price_s * max(EMPTY_BUCKET_PRICE_S / price_s, 1.0) ** (drained**2))


def expert_timeouts_s(floor_s: float, price_s: float) -> Floats:
    """An expert is a place between the minimum timeout and the price, so its weight outlives a change of either."""
    return floor_s + STEPS * max(price_s - floor_s, 0.0)


def excess_losses(gap_s: float, timeouts_s: Floats, price_s: float) -> Floats:
    """What each timeout spent beyond the clairvoyant, in stops: from 0 to 1 for timeouts up to the price."""
    return (energy_s(gap_s, timeouts_s, price_s) - min(gap_s, price_s)) / price_s


class Share(Policy):
    def __init__(self, priced: bool = False) -> None:
        self._priced = priced
        self._weights = updates.uniform(EXPERTS)

    def choose(self, situation: Situation) -> float:
        return float(self._weights @ self._grid(situation)[0])

    def learn(self, situation: Situation, gap_s: float) -> None:
        timeouts_s, price_s = self._grid(situation)
        losses = excess_losses(gap_s, timeouts_s, price_s)
        self._weights = updates.variable_share(updates.exponential(self._weights, losses, ETA), losses, ALPHA)

    def reason(self) -> str:
        return f"the mean of {EXPERTS} timeouts, weighted by how each did lately"

    def save(self) -> dict[str, Any]:
        return {"weights": self._weights.tolist()}

    def load(self, state: dict[str, Any]) -> None:
        self._weights = np.array(state["weights"])

    def _grid(self, situation: Situation) -> tuple[Floats, float]:
        price_s = price_with_wear_s(situation) if self._priced else situation.stop_price_s
        return expert_timeouts_s(situation.min_timeout_s, price_s), price_s
