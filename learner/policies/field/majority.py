"""Littlestone and Warmuth's weighted majority. At beta = 0 its two forms are Halving and Gibbs."""

import numpy as np
from numpy.typing import NDArray

from spinwise.learner import updates
from spinwise.learner.policies.base import Situation
from spinwise.learner.policies.field.common import Experts, quantile, timeouts_s
from spinwise.learner.policies.share import STEPS


def mistakes(situation: Situation, gap_s: float) -> NDArray[np.bool_]:
    """The experts that stopped in a short gap, or those in the slower half after a long one.

    Either way they lie at one end of the grid, so the median errs only if half of the weight does.
    """
    return timeouts_s(situation) < gap_s if gap_s <= situation.stop_price_s else STEPS > 0.5


class RandomisedMajority(Experts):
    REASON = "a timeout drawn by weight, where each mistake costs weight"

    def __init__(self, seed: int, beta: float) -> None:
        super().__init__(seed)
        self.beta = beta

    def update(self, situation: Situation, gap_s: float) -> None:
        self.weights = updates.penalised(self.weights, mistakes(situation, gap_s), self.beta)


class WeightedMajority(RandomisedMajority):
    REASON = "the time by which most of the weight votes to stop"

    def followed(self) -> int:
        return quantile(self.weights, 0.5)
