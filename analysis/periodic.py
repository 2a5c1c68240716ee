"""Finds jobs that come back on a timer, among other events. Nothing else decides whether visits are regular."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from spinwise.learner.energy import Bools, Floats, Ints

MOST_EVENTS = 20_000  # the latest
SHORTEST_PERIOD_S = 4.0
FEWEST_REPEATS = 4
LEAST_SHARE = 0.1
JITTERS = (0.01, 0.05)  # of the period: cron is punctual, and a script that sleeps between runs is not
POLLING_JITTER_S = 1.2  # the service reads the counters once a second
ODDS = 1e5  # against chance, for each place where a run of repeats could begin
ONSETS_PER_PERIOD = 30
GUESSES_PER_OCTAVE = 3
LOOKED_AHEAD = 16  # repeats, in the quick test of a guess
# People have daily habits too. At such periods a job is told from a person by its start, which keeps to the minute.
HABIT_S = 8000.0
HABIT_SLACK_S = 90.0  # a systemd timer may be a minute late
HABIT_SHARE = 0.5
NEW_RUN_S = 600.0  # of quiet before it
NIGHT_S = 18_000.0


@dataclass(frozen=True)
class Rhythm:
    period_s: float
    repeats: int
    share: float  # of the time that was looked at, during which it kept its beat
    last_s: float
    visits_s: Floats = field(compare=False, repr=False)


def find_rhythms(times_s: ArrayLike) -> list[Rhythm]:
    """The periods at which events recur more steadily than chance allows, shortest first.

    Each rhythm's events are taken out before a longer one is sought, so its multiples are not found again.
    """
    left_s = np.unique(np.asarray(times_s, np.float64))[-MOST_EVENTS:]
    span_s = float(left_s[-1] - left_s[0]) if len(left_s) else 0.0
    rhythms: list[Rhythm] = []
    octave_s = SHORTEST_PERIOD_S
    while octave_s * FEWEST_REPEATS <= span_s and len(left_s) > FEWEST_REPEATS:
        habitual = octave_s >= HABIT_S
        seen_s = _starts_s(left_s) if habitual else left_s
        tries = (
            _repeats(seen_s, guess_s, slack_s)
            for guess_s in _guesses(seen_s, octave_s)
            for slack_s in ([HABIT_SLACK_S] if habitual else [jitter * guess_s for jitter in JITTERS])
        )
        kept_s, from_s, to_s = max(tries, key=lambda found: found[0], default=(0.0, left_s[:0], left_s[:0]))
        if kept_s < (HABIT_SHARE if habitual else LEAST_SHARE) * span_s:
            octave_s *= 2
            continue
        period_s, beats_s = float(np.median(to_s - from_s)), np.union1d(from_s, to_s)
        if habitual:
            period_s = _true_period_s(seen_s, beats_s, period_s)
        its = _on_the_beat(left_s, beats_s, period_s)
        rhythms.append(Rhythm(period_s, round(kept_s / period_s), kept_s / span_s, float(to_s[-1]), left_s[its]))
        left_s = left_s[~its]
    return [one for one in sorted(rhythms, key=lambda one: one.period_s) if one is _steadiest_like(one, rhythms)]


def begins_a_run(times_s: Floats) -> Bools:
    """For one program's bursts. A run begins after a pause that is near those in which most of the time is spent."""
    pauses_s = np.sort(np.diff(times_s))
    by_day_s = pauses_s[pauses_s < NIGHT_S]
    if by_day_s[by_day_s > NEW_RUN_S / 3].sum() > 0.15 * pauses_s.sum():  # it comes again and again, in certain hours
        pauses_s = by_day_s
    usual_s = pauses_s[np.searchsorted(pauses_s.cumsum(), 0.7 * pauses_s.sum())] if len(pauses_s) else 0.0
    return np.diff(times_s, prepend=-math.inf) >= usual_s / 3


def _starts_s(times_s: Floats) -> Floats:
    return times_s[np.diff(times_s, prepend=-math.inf) >= NEW_RUN_S]


def _true_period_s(starts_s: Floats, beats_s: Floats, found_s: float) -> float:
    """A job with too few punctual repeats in a row shows only at a multiple of its period."""

    def followed(after_s: float, slack_s: float) -> float:
        return float(np.mean(np.abs(starts_s[_nearest(starts_s, beats_s + after_s)] - beats_s - after_s) <= slack_s))

    for parts in range(int(found_s / NEW_RUN_S / 3), 1, -1):
        period_s = found_s / parts
        if followed(period_s, JITTERS[-1] * period_s) - followed(period_s / 2, JITTERS[-1] * period_s) >= 0.5:
            return period_s
    return found_s


def _steadiest_like(rhythm: Rhythm, rhythms: list[Rhythm]) -> Rhythm:
    alike = (other for other in rhythms if math.isclose(other.period_s, rhythm.period_s, rel_tol=JITTERS[-1]))
    return max(alike, key=lambda other: other.share)


def _on_the_beat(times_s: Floats, beats_s: Floats, period_s: float) -> Bools:
    """Besides the beats, a job's visits that were in no long run, which would otherwise pass for a slower job."""
    apart_s = np.abs(times_s - beats_s[_nearest(beats_s, times_s)])
    return np.abs(apart_s - np.round(apart_s / period_s) * period_s) <= max(JITTERS[-1] * period_s, POLLING_JITTER_S)


def _guesses(times_s: Floats, octave_s: float) -> list[float]:
    """The commonest distances between events, from `octave_s` to twice that."""
    onsets_s = times_s[np.diff(times_s, prepend=-math.inf) >= octave_s / ONSETS_PER_PERIOD]
    lags_s = [onsets_s[:0]]
    for step in range(1, 2 * ONSETS_PER_PERIOD + 1):
        apart_s = onsets_s[step:] - onsets_s[:-step]
        if not len(within_s := apart_s[apart_s < 2 * octave_s]):
            break  # events that are more steps apart are further apart still
        lags_s.append(within_s[within_s >= octave_s])
    lag_s = np.sort(np.concatenate(lags_s))
    near_s = max(JITTERS[0] * octave_s, POLLING_JITTER_S)
    low, high = np.searchsorted(lag_s, [lag_s - near_s, lag_s + near_s])
    votes = high - low
    guesses: list[float] = []
    while len(guesses) < GUESSES_PER_OCTAVE and votes.max(initial=0) >= FEWEST_REPEATS - 1:
        best = votes.argmax()
        guesses.append(float(np.median(lag_s[low[best] : high[best]])))
        votes[np.abs(lag_s - guesses[-1]) <= 3 * near_s] = 0
    return guesses


def _repeats(times_s: Floats, period_s: float, slack_s: float) -> tuple[float, Floats, Floats]:
    """The repeats in unbroken runs that chance does not explain: the time that they cover, and each one's ends."""
    slack_s = max(slack_s, POLLING_JITTER_S)
    after = _nearest(times_s, times_s + period_s)
    linked = np.abs(times_s[after] - times_s - period_s) <= slack_s
    # Most guesses are wrong, and are given up here: even the least likely repeats would not add up to enough.
    needed = max(FEWEST_REPEATS, math.log(ODDS * len(times_s)) / math.log(max(period_s / slack_s / 2, 1.01)))
    reached = after[linked]
    for _ in range(min(math.ceil(needed), LOOKED_AHEAD) - 1):
        if not len(reached := after[reached[linked[reached]]]):
            return 0.0, times_s[:0], times_s[:0]
    # Where events are dense, any period finds one. The chance is the share of the time around it that would.
    zone_s = np.append(0.0, np.cumsum(np.minimum(np.diff(times_s), 2 * slack_s)))
    opens_s, closes_s = np.interp([times_s[linked] + period_s / 2, times_s[linked] + period_s * 1.5], times_s, zone_s)
    surprise = np.zeros(len(times_s))
    surprise[linked] = -np.log(np.maximum(closes_s - opens_s, 2 * slack_s) / period_s)
    # Leaps of 1, 2, 4, ... repeats add up each run from any of its events to its end.
    leaps, length = [np.where(linked, after, np.arange(len(times_s)))], linked.astype(np.int64)
    for _ in range(len(times_s).bit_length()):
        if not linked[leap := leaps[-1]].any():
            break
        surprise, length = surprise + surprise[leap], length + length[leap]
        leaps.append(leap[leap])
    in_run = (surprise > math.log(ODDS * len(times_s))) & (length >= FEWEST_REPEATS)
    for leap in leaps:
        in_run[leap[in_run]] = True
    from_s, to_s = times_s[in_run & linked], times_s[after[in_run & linked]]
    # A job that comes as several bursts makes runs side by side, whose time counts once.
    return float((to_s - np.maximum(from_s, np.append(-math.inf, to_s)[:-1])).sum()), from_s, to_s


def _nearest(times_s: Floats, wanted_s: Floats) -> Ints:
    return np.searchsorted((times_s[1:] + times_s[:-1]) / 2, wanted_s)
