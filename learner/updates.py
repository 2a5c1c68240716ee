"""Weight updates for experts, whatever the experts are. Each takes and returns weights that sum to one."""

import numpy as np
from numpy.typing import NDArray

from spinwise.learner.energy import Floats

# Keeps an expert that has lost for ever within reach of floating point, and so of a comeback.
SMALLEST_WEIGHT = 1e-200


def uniform(experts: int) -> Floats:
    return np.full(experts, 1 / experts)


def exponential(weights: Floats, losses: Floats, eta: float) -> Floats:
    # Only differences in loss matter, and taking out the least keeps the best expert from underflowing.
    shrunk: Floats = np.maximum(weights * np.exp(eta * (losses.min() - losses)), SMALLEST_WEIGHT)
    total: float = shrunk.sum()
    return shrunk / total


def fixed_share(weights: Floats, alpha: float) -> Floats:
    """Every expert puts the same part of its weight into a pool that all share."""
    return (1 - alpha) * weights + alpha / len(weights)


def variable_share(weights: Floats, losses: Floats, alpha: float) -> Floats:
    """An expert's part grows with its loss, so one that is doing well keeps its weight."""
    kept = weights * (1 - alpha) ** losses
    pool: float = (weights - kept).sum()
    return kept + pool / len(weights)


def penalised(weights: Floats, erred: NDArray[np.bool_], beta: float) -> Floats:
    """Those that erred keep `beta` of their weight. At zero they drop out, and if none is left all start again."""
    kept = np.where(erred, beta * np.maximum(weights, SMALLEST_WEIGHT), weights)
    total: float = kept.sum()
    return kept / total if total else uniform(len(weights))
