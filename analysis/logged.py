"""A disk's log as a trace: as it was logged, and as it would have come under any policy."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from spinwise.analysis.polls import every_poll
from spinwise.analysis.trace import Trace
from spinwise.learner.energy import Floats
from spinwise.learner.events import Boot, Configure
from spinwise.learner.history import History, Periods
from spinwise.learner.records import Cause, Ending, Outcome
from spinwise.learner.settings import DAY_S

LONGEST_OFF_S = 5 * 365 * DAY_S  # more than this is a clock that had not been set


def trace_of_log(history: History, dry: bool | None = None) -> Trace:
    """The periods as they were logged: all of them, or those of the dry runs or the real runs alone."""
    periods = history.periods
    counts = (periods.burst_s, periods.reads, periods.writes, periods.sectors)
    ahead_s = _wall_ahead_s(history)
    off_s = np.diff(ahead_s, prepend=ahead_s[:1])
    shift_s = np.cumsum(off_s * (np.abs(off_s) < LONGEST_OFF_S))
    whole = Trace(history.device, 0.0, periods.start_s, periods.end_s, *counts, wall_s=periods.start_s + ahead_s)
    whole = replace(whole, cut_short=~periods.finished, shift_s=shift_s)
    if dry is None or (kept := periods.dry == dry).all():
        return whole.take(slice(None))
    # The time that runs of the other kind took is not on this one's calendar.
    other_s = np.diff(whole.start_s - whole.burst_s + shift_s) * ~(kept[1:] & kept[:-1])
    other_s -= (whole.burst_s + whole.gap_s)[:-1] * (kept[:-1] & ~kept[1:])
    its = np.flatnonzero(kept)
    in_a_row = len(its) and its[-1] - its[0] < len(its)  # and so need not be copied
    whole = replace(whole, shift_s=shift_s - np.append(0.0, np.cumsum(other_s)))
    return whole.take(slice(its[0], its[-1] + 1) if in_a_row else kept)


@dataclass(frozen=True)
class Demand:
    """What programs asked of a disk. A poll ends a logged period only if the disk was stopped, so it is kept apart."""

    requests: Trace  # without the polls
    causes: NDArray[np.object_]  # of the burst that ends each of its periods
    pollers: dict[str | None, Floats]  # each one's times, by program

    @classmethod
    def of(cls, trace: Trace, periods: Periods) -> Self:
        """Both have the same periods."""
        woken = periods.ended(Ending.COMMAND)
        alone = woken & trace.adjoins & (np.roll(periods.sectors, -1) == 0)  # or else somebody's requests followed
        slept = periods.has(Outcome.STOPPED) & (periods.asleep_s > 0)
        sleeps_s = periods.stop_s[slept], periods.stop_s[slept] + periods.asleep_s[slept]
        # A sleep ends at the command itself. A period ends only once the service has noticed it.
        polled_s = np.where(slept, periods.stop_s + periods.asleep_s, trace.end_s)
        polled = defaultdict(list)
        for index, causes in zip(np.flatnonzero(woken), periods.causes[woken], strict=True):
            polled[next((cause.program for cause in causes if cause.first), None)].append(index)
        pollers = {program: polled_s[its] for program, its in polled.items()}
        for program, its in polled.items():
            if program or len(polled) == 1:  # beside a poller with a name, the wakes without one are likely its own
                pollers[program] = every_poll(polled_s[its], slept[its], sleeps_s, trace)
        # The service saves its log only while something else uses the disk, so its writes are no demand either.
        gone = alone | (periods.ended(Ending.SAVE) & trace.unbroken)
        return cls(trace.without_bursts(gone), periods.causes[~gone], pollers)

    @property
    def trace(self) -> Trace:
        return replace(self.requests, polls_s=np.unique(np.concatenate([np.empty(0), *self.pollers.values()])))

    def without_pollers(self, programs: Collection[str | None]) -> Self:
        return replace(self, pollers={name: at_s for name, at_s in self.pollers.items() if name not in programs})


def in_burst(cause: Cause) -> bool:
    """If not, it sent commands to the stopped disk, which are not known to have woken it."""
    return cause.first or cause.kind != "command"


def _wall_ahead_s(history: History) -> Floats:
    """Of the log's clock, at each period. The wall clock may be set long after a boot: its last word counts."""
    start_s, standing = history.periods.start_s, history.standing
    boots_s = [event.at_s for event in standing if isinstance(event, Boot)]
    # Format 1 has no boots, so there each start of the service may be one.
    boots_s += [e.at_s for e in standing if isinstance(e, Configure) and e.at_s < min(boots_s[:1], default=np.inf)]
    ends = np.union1d(np.searchsorted(start_s, np.array(boots_s) - 1.0), len(start_s))
    last = ends[ends > 0] - 1  # each boot's last period
    return np.repeat(history.periods.wall_s[last] - start_s[last], np.diff(last, prepend=-1))
