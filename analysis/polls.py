"""When a monitor polled a disk. The log may show only the polls that woke it, and another policy would meet others."""

import numpy as np

from spinwise.analysis.trace import Trace
from spinwise.learner.energy import Bools, Floats

FEWEST_WAKES = 3
MOST_WAKES = 1000  # the latest, from which the beat is found
SHORTEST_BEAT_S = 55.0
MOST_POLLS_BETWEEN_WAKES = 60  # between the closest of them
SLACK_S, SLACK_SHARE = 3.0, 0.03  # a wake is seen a little late, and a script drifts
ON_THE_BEAT = 0.75  # of the wakes: a restart of the monitor or the machine moves the beat


def every_poll(seen_s: Floats, woke: Bools, sleeps_s: tuple[Floats, Floats], trace: Trace) -> Floats:
    """From the polls that were seen, of which only those that `woke` the disk are dated exactly.

    Their beat is carried on from each wake until the disk sleeps through one.
    """
    wakes_s, (asleep_from_s, asleep_to_s) = seen_s[woke], sleeps_s
    if len(wakes_s) < FEWEST_WAKES:
        return seen_s
    if (beat_s := _beat_s(np.diff(wakes_s), float(np.quantile(np.diff(seen_s), 0.9, method="lower")))) is None:
        return seen_s
    slack_s = max(SLACK_S, SLACK_SHARE * beat_s)
    polls_s = [wakes_s]
    starts_s, ends_s = np.append(-np.inf, asleep_from_s), np.append(-np.inf, asleep_to_s)

    def carry_on(at_s: Floats) -> None:
        slept_through = at_s < ends_s[np.searchsorted(starts_s, at_s - slack_s) - 1] - slack_s
        polls_s.append(at_s[: slept_through.argmax()] if slept_through.any() else at_s)

    carry_on(np.arange(wakes_s[0] - beat_s, trace.first_s, -beat_s))
    carry_on(np.arange(wakes_s[-1] + beat_s, trace.end_s[-1], beat_s))
    beats = np.round(np.diff(wakes_s) / beat_s).astype(int)
    for index in np.flatnonzero(beats > 1):
        carry_on(np.linspace(wakes_s[index], wakes_s[index + 1], beats[index] + 1)[1:-1])
    return np.sort(np.concatenate(polls_s))


def _beat_s(apart_s: Floats, seen_apart_s: float) -> float | None:
    """The longest period that the distances between wakes are multiples of, and that the polls seen leave room for."""
    closest_s = float(np.quantile(apart_s, 0.02, method="lower"))
    usual_s = float(np.quantile(apart_s, 0.3, method="lower"))  # in case the closest are off the beat
    guesses_s = np.outer([closest_s, usual_s, seen_apart_s], 1 / np.arange(1, MOST_POLLS_BETWEEN_WAKES + 1)).ravel()
    guesses_s = guesses_s[(guesses_s >= SHORTEST_BEAT_S) & (guesses_s <= seen_apart_s + SLACK_S), None]
    apart_s = apart_s[-MOST_WAKES:]
    beats_s = np.median(apart_s / np.maximum(np.round(apart_s / guesses_s), 1), axis=1, keepdims=True)
    slacks_s = np.maximum(SLACK_S, SLACK_SHARE * beats_s)
    fits = np.mean(np.abs(apart_s - np.round(apart_s / beats_s) * beats_s) <= slacks_s, axis=1)
    # Any part of the true beat fits as well as it does, and by chance a little better.
    fitting_s = beats_s[fits >= max(ON_THE_BEAT, fits.max(initial=0.0) - 0.02)]
    return float(fitting_s.max()) if len(fitting_s) else None
