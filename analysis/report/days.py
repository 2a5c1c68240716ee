"""Idle periods laid out on a calendar. One that crosses midnight is shared between the days."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Self

import numpy as np

from spinwise.analysis.report.ledger import Ledger
from spinwise.analysis.trace import Ints, Trace
from spinwise.learner.energy import Floats
from spinwise.learner.errors import BadInput
from spinwise.learner.settings import DAY_S
from spinwise.learner.text import duration

MOST_DAYS = 7305  # twenty years
OFFSET_STEP_S = 900.0  # clocks change on a quarter of an hour


@dataclass(frozen=True)
class Totals:
    """An entry for each stretch of time, such as a day."""

    watched_s: Floats
    asleep_s: Floats
    spent_s: Floats
    stops: Ints


@dataclass(frozen=True)
class Calendar:
    """Its clock starts at the first day's midnight, and skips days on which nothing was watched."""

    trace: Trace
    days: Ints  # since 1970, or since the first request if the trace has no dates
    start_s: Floats  # each idle period's
    dated: bool

    @classmethod
    def of(cls, trace: Trace, zone: tzinfo | None) -> Self:
        """For a trace with an idle period. No zone means the machine's own."""
        if trace.span_s > MOST_DAYS * DAY_S:
            raise BadInput(
                f"{trace.name}: it spans {duration(trace.span_s)}, and a report covers at most {MOST_DAYS:,}; "
                "are its times in seconds?"
            )
        wall_s = trace.wall_s
        local_s = trace.start_s if wall_s is None else wall_s + _offsets_s(wall_s, zone)
        begin_s, end_s = _watched(trace, local_s)
        reach = np.unique(np.stack([begin_s // DAY_S, np.ceil(end_s / DAY_S)]).astype(np.int64), axis=1)
        days = np.unique(np.concatenate([np.arange(first, last) for first, last in reach.T]))
        day, time_of_day_s = np.divmod(local_s, DAY_S)
        return cls(trace, days, np.searchsorted(days, day) * DAY_S + time_of_day_s, wall_s is not None)

    @property
    def midnights_s(self) -> Floats:
        return np.arange(len(self.days) + 1, dtype=np.float64) * DAY_S

    @property
    def extent_s(self) -> tuple[float, float]:
        begin_s, end_s = _watched(self.trace, self.start_s)
        return float(begin_s.min()), float(end_s.max())

    def label(self, index: int, pattern: str = "%Y-%m-%d") -> str:
        day = int(self.days[index])
        return format(date(1970, 1, 1) + timedelta(day), pattern) if self.dated else f"day {day + 1}"

    def totals(self, ledger: Ledger, edges_s: Floats) -> Totals:
        """Between each two edges. A stop, and its cost, belong to the moment when the disk fell asleep."""
        end_s = self.start_s + self.trace.gap_s
        slept_s = end_s - ledger.asleep_s
        watched_s, asleep_s = (
            _overlap_s(*_watched(self.trace, self.start_s), edges_s),
            _overlap_s(slept_s, end_s, edges_s),
        )
        cost_s = np.histogram(slept_s, edges_s, weights=ledger.asleep_s - ledger.saved_s)[0]
        stops = np.histogram(slept_s[ledger.stopped], edges_s)[0]
        return Totals(watched_s, asleep_s, watched_s - asleep_s + cost_s, stops)


def display_zone(chosen: tzinfo | None, logged: bool) -> tzinfo | None:
    """The log is shown in the machine's zone, and a trace in the zone that it was read in."""
    return chosen or (None if logged else UTC)


def _offsets_s(wall_s: Floats, zone: tzinfo | None) -> Floats:
    steps, which = np.unique(wall_s // OFFSET_STEP_S, return_inverse=True)
    offsets = (datetime.fromtimestamp(step * OFFSET_STEP_S, UTC).astimezone(zone).utcoffset() for step in steps)
    offsets_s: Floats = np.array([(offset or timedelta()).total_seconds() for offset in offsets])[which]
    return offsets_s


def _watched(trace: Trace, start_s: Floats) -> tuple[Floats, Floats]:
    """Each idle period with the burst before it, and the last with the one after it too."""
    begin_s, end_s = start_s - trace.burst_s, start_s + trace.gap_s
    end_s[-1] += max(trace.span_s - float((trace.burst_s + trace.gap_s).sum()), 0.0)
    # To the millisecond, or rounding could touch a day that was not watched.
    return begin_s.round(3), end_s.round(3)


def _overlap_s(begin_s: Floats, end_s: Floats, edges_s: Floats) -> Floats:
    """How much of these stretches lies between each two edges. They overlap where the wall clock was set back."""
    at_s = np.concatenate([begin_s, end_s])
    order = np.argsort(at_s)
    depth = np.cumsum(np.where(order < len(begin_s), 1, -1))
    so_far_s = np.append(0.0, np.cumsum(depth[:-1] * np.diff(at_s[order])))
    by_edge_s: Floats = np.interp(edges_s, at_s[order], so_far_s)
    return by_edge_s[1:] - by_edge_s[:-1]
