"""The energy model. Its unit is spinning seconds above standby."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spinwise.learner.settings import PROFILES, Settings

Floats = NDArray[np.float64]

HOUR_S = 3600.0
SHORTEST_IDLE_S = 1.0  # shorter gaps are busy time


def energy_s(gap_s: ArrayLike, timeout_s: ArrayLike, break_even_s: float) -> Floats:
    """What an idle period costs under a timeout. Gaps and timeouts broadcast."""
    return np.where(np.less_equal(gap_s, timeout_s), gap_s, np.add(timeout_s, break_even_s))


def joules(spent_s: float, span_s: float, settings: Settings) -> float:
    """Estimated energy of a span in which `spent_s` spinning seconds were spent, standby included."""
    return spent_s * (settings.idle_w - settings.standby_w) + span_s * settings.standby_w


def watt_hours(spent_s: float, span_s: float, settings: Settings) -> float:
    return joules(spent_s, span_s, settings) / HOUR_S


def candidates(settings: Settings) -> Sequence[Settings]:
    """The settings to estimate watt-hours with: both profiles' watts where the disk's size is unknown."""
    if settings.size_known:
        return [settings]
    return [settings.but(idle_w=p.idle_w, standby_w=p.standby_w) for p in PROFILES.values()]
