"""When one actor comes to the disk, and for how long it could be made to wait."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spinwise.analysis.periodic import FEWEST_REPEATS, NEW_RUN_S, Rhythm, begins_a_run, find_rhythms
from spinwise.analysis.trace import Trace
from spinwise.learner.energy import HOUR_S, Bools, Floats, Ints
from spinwise.learner.settings import DAY_S

FLUSH_S = 45.0  # the kernel writes its cache back this often or more, whenever the program wrote
FEWEST_VISITS = 3  # for a visitor to have recurred
STEADY_SHARE = 0.6  # of its runs: some are missed, and the machine may be off at night
SAME_ROUND_S = 60.0
RUNS_PER_WAKE = 6
SHORTEST_WAIT_H, LONGEST_WAIT_H = 1, 12  # of a job that runs several times a day
FREQUENT_S = 1.5 * HOUR_S  # the next start of the machine makes up for a run of such a job
SHUTDOWN_MARGIN_S = HOUR_S / 2


@dataclass(frozen=True)
class Visits:
    trace: Trace
    its: Bools  # the periods whose ending burst it took part in
    scheduled: bool  # cron or a timer is known to start it
    writes: bool

    @cached_property
    def times_s(self) -> Floats:
        return self.trace.real_end_s[self.its]

    @cached_property
    def runs(self) -> Ints:
        """For each visit, the number of the run that it belongs to. A night switched off is no pause."""
        return np.cumsum(begins_a_run(np.cumsum(self.trace.burst_s + self.trace.gap_s)[self.its])) - 1

    @cached_property
    def starts_s(self) -> Floats:
        return self.times_s[np.diff(self.runs, prepend=-1) > 0]

    @cached_property
    def rounds(self) -> tuple[float | None, Bools]:
        """Its period, and the trace's periods that its visits on that beat end."""
        # A timer may add a random delay, and anacron keeps no hour, but what they start is known to be regular.
        if self.scheduled and len(self.starts_s) >= FEWEST_REPEATS:
            return float(np.median(np.diff(self.starts_s))), self.its
        # Runs cannot lie close together, so that a few of them keep a beat by chance. Most of them must.
        rhythm = self._steadiest(self.starts_s)
        if rhythm and len(rhythm.visits_s) > STEADY_SHARE * len(self.starts_s):
            return rhythm.period_s, self._among(self._is_a_round(rhythm.period_s)[self.runs])
        # As a media server's scans among the films that it plays.
        if rhythm := self._steadiest(self.times_s):
            spells = np.cumsum(np.diff(self.times_s, prepend=-math.inf) > SAME_ROUND_S)
            return rhythm.period_s, self._among(np.isin(spells, spells[np.isin(self.times_s, rhythm.visits_s)]))
        return None, self.its

    @cached_property
    def busy_s(self) -> Floats:
        """The length of each visit's burst."""
        return (np.roll(self.trace.burst_s, -1) * self.trace.adjoins)[self.its]

    @cached_property
    def constant(self) -> bool:
        """Whether it is hardly ever away for an hour."""
        if not self.its.any():
            return False
        watched_s = np.cumsum(self.trace.burst_s + self.trace.gap_s)
        came_s = watched_s[self.its]
        away_s = np.append(came_s, watched_s[-1]) - np.append(0.0, came_s + self.busy_s)
        return bool(away_s[away_s > min(HOUR_S, watched_s[-1] / 4)].sum() < 0.2 * watched_s[-1])

    @property
    def recurs(self) -> bool:
        """Whether it can be expected to go on. A single copy cannot, however many bursts it takes."""
        occasions = np.count_nonzero(np.diff(self.times_s, prepend=-math.inf) >= NEW_RUN_S)
        if occasions >= FEWEST_VISITS or self.rounds[0] is not None:
            return True
        return self.constant and self.trace.span_s >= DAY_S

    def wait_s(self, every_s: float, shutdowns_s: Floats) -> float:
        """In whole hours, or 0. A frequent job skips a few runs, and a daily one runs before its next is due.

        On a machine that is switched off, every run gets done before that, or some of each day's if it is frequent.
        """
        wait_s = np.clip(round(RUNS_PER_WAKE * every_s / HOUR_S), SHORTEST_WAIT_H, LONGEST_WAIT_H) * HOUR_S
        if round(every_s / HOUR_S) > LONGEST_WAIT_H:
            wait_s = round(every_s / HOUR_S * 5 / 6) * HOUR_S
        next_off = np.searchsorted(shutdowns_s, self.times_s)
        room_s = np.append(shutdowns_s, math.inf)[next_off] - self.times_s
        if every_s < FREQUENT_S:
            firsts_s = room_s[(np.diff(next_off, prepend=-1) > 0) & np.isfinite(room_s)]
            room_s = np.median(firsts_s, keepdims=True) / 2 if len(firsts_s) else firsts_s
        return max(float(np.floor(min(wait_s, room_s.min(initial=math.inf) - SHUTDOWN_MARGIN_S) / HOUR_S)), 0) * HOUR_S

    def spared_by_next_use(self, wait_s: float, used: Bools) -> Bools:
        """Its visits that would not have come by themselves. `used` marks the bursts that end a wait."""
        spared, deadline_s, running = np.zeros_like(self.its), math.inf, -1
        runs, end_s = np.zeros(len(spared), np.int64), self.trace.real_end_s
        runs[self.its] = self.runs
        for index in np.flatnonzero(self.its | used).tolist():
            if used[index]:  # the job goes along with that
                deadline_s = math.inf
            elif end_s[index] >= deadline_s:
                deadline_s, running = math.inf, runs[index]
            elif runs[index] != running:
                deadline_s, spared[index] = min(deadline_s, end_s[index] + wait_s), True
        return spared

    def _steadiest(self, times_s: Floats) -> Rhythm | None:
        rhythms = (rhythm for rhythm in find_rhythms(times_s) if not self._is_the_flush(rhythm.period_s))
        return max(rhythms, key=lambda rhythm: rhythm.share, default=None)

    def _is_a_round(self, every_s: float) -> Bools:
        """For each run: whether it keeps the beat, and is over before the next is due."""
        steady = np.abs(np.diff(self.starts_s) - every_s) <= 0.1 * every_s
        lasts_s = self.times_s[np.diff(self.runs, append=-1) != 0] - self.starts_s
        rounds: Bools = (np.append(steady, False) | np.append(False, steady)) & (lasts_s < every_s)
        return rounds

    def _among(self, visits: Bools) -> Bools:
        periods = self.its.copy()
        periods[self.its] = visits
        return periods

    def _is_the_flush(self, period_s: float) -> bool:
        return self.writes and period_s <= FLUSH_S
