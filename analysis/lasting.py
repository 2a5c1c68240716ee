"""How much of a log's saving goes on, once the budget's first full bucket has been spent."""

import math

import numpy as np

from spinwise.analysis.ledger import Ledger
from spinwise.learner.energy import Floats
from spinwise.learner.settings import DAY_S, Settings

SETTLING_DAYS = 60.0  # by when a full bucket has run down, unless the visits all but fit the budget


def lasting_share(ledger: Ledger) -> float:
    """Of what the stops saved. It is 1 unless they came faster than the budget allows for good."""
    settings, days = ledger.eras.latest, ledger.trace.elapsed_s / DAY_S
    if settings.cycles_per_day is None or ledger.stops <= settings.cycles_per_day * days:
        return 1.0
    if settings.cycles_per_day < 1:
        return 0.0
    kept = settings.cycles_per_day * days / ledger.stops
    if settings.policy.startswith("fixed:"):
        return _of_a_fixed_timeout(ledger, settings, settings.cycles_per_day) or kept
    return _of_a_learner((ledger.asleep_s - settings.break_even_s)[ledger.obeyed].clip(0), kept)


def _of_a_learner(saved_s: Floats, kept: float) -> float:
    """A learner goes on making the share `kept` of its stops, each as early as before.

    If it foresees nothing it keeps them at random, and if it foresees every gap it keeps the best. A short log cannot
    tell which is nearer the truth, so this is halfway between the two.
    """
    if not saved_s.any():
        return kept
    best_s = np.append(0.0, np.sort(saved_s)[::-1].cumsum())
    foreseen = np.interp(kept * len(saved_s), np.arange(len(best_s)), best_s) / best_s[-1]
    return float(kept + foreseen) / 2


def _of_a_fixed_timeout(ledger: Ledger, settings: Settings, per_day: float) -> float | None:
    """A fixed timeout stops late once the bucket is empty, so the log is run through the bucket again and again.

    None if that timeout would have saved nothing in the log, which other settings must then have decided.
    """
    trace, refill_s = ledger.trace, DAY_S / per_day
    timeout_s = max(float(settings.policy.partition(":")[2]), settings.min_timeout_s, trace.shortest_known_s)
    long = trace.gap_s > timeout_s
    if not long.any():
        return None
    end_s = trace.real_end_s[long]
    chances = list(zip((end_s - trace.gap_s[long] + timeout_s).tolist(), end_s.tolist(), strict=True))
    # A lap is a whole number of refills, so that an hourly job meets an hourly token at the same minute in every lap.
    lap_s = math.ceil(trace.elapsed_s / refill_s) * refill_s
    laps = math.ceil(SETTLING_DAYS * DAY_S / lap_s)
    saved_s, token_s = [], -math.inf  # the time from which the bucket holds a token
    for lap in range(2 * laps):
        in_lap_s, began_s = 0.0, lap * lap_s
        for due_s, woken_s in chances:
            stop_s = max(began_s + due_s, token_s)
            if stop_s < began_s + woken_s:
                in_lap_s += began_s + woken_s - stop_s - settings.break_even_s
                token_s = max(token_s, stop_s - (per_day - 1) * refill_s) + refill_s
        saved_s.append(in_lap_s)
    if saved_s[0] <= 0:
        return None
    return sum(saved_s[laps:]) / (laps * lap_s) / (saved_s[0] / trace.elapsed_s)
