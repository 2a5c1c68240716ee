"""All that the report knows about one disk or trace."""

import math
from dataclasses import dataclass, replace
from datetime import tzinfo
from enum import Enum, auto
from functools import cached_property
from typing import Any, Self

import numpy as np

from spinwise.analysis.baselines import ten_minutes
from spinwise.analysis.bestshift.splits import Progress
from spinwise.analysis.bestshift.study import Entrant, Study, default_timeouts
from spinwise.analysis.bestshift.verdict import Verdict
from spinwise.analysis.blame.ranking import Ranking, rank
from spinwise.analysis.periodic import Rhythm, find_rhythms
from spinwise.analysis.replay import Run
from spinwise.analysis.report.days import Calendar, Totals
from spinwise.analysis.report.ledger import Ledger
from spinwise.analysis.trace import Trace, trace_of_periods
from spinwise.learner.energy import Floats, candidates, watt_hours
from spinwise.learner.records import History, Period
from spinwise.learner.settings import DAY_S, Settings
from spinwise.learner.text import printable

YEAR_DAYS = 365.25
MOST_TRIALS = 30_000  # the latest, for the BestShift curves


class Basis(Enum):
    LOGGED = auto()
    DRY_RUN = auto()  # the log holds stops that were decided, and none that was made
    REPLAYED = auto()


@dataclass(frozen=True)
class DiskReport:
    ledger: Ledger
    settings: Settings
    basis: Basis
    zone: tzinfo | None  # None: the machine's own
    history: History | None = None

    @classmethod
    def of_log(cls, history: History, zone: tzinfo | None = None) -> Self:
        real, dry = Ledger.of_log(history), Ledger.of_dry_run(history)
        if dry.stops and not real.stops:
            return cls(dry, history.settings, Basis.DRY_RUN, zone, history)
        return cls(real, history.settings, Basis.LOGGED, zone, history)

    @classmethod
    def of_run(cls, run: Run, settings: Settings, zone: tzinfo | None, history: History | None = None) -> Self:
        return cls(Ledger.of_run(run, settings), settings, Basis.REPLAYED, zone, history)

    @property
    def trace(self) -> Trace:
        return self.ledger.trace

    @property
    def name(self) -> str:
        return printable(self.trace.name)

    @property
    def empty(self) -> bool:
        return not len(self.trace.start_s) or self.trace.span_s <= 0

    @property
    def days(self) -> float:
        return self.trace.elapsed_s / DAY_S

    @property
    def stops_per_day(self) -> float:
        return self.ledger.stops / self.days

    @property
    def years_to_rating(self) -> float:
        """The budget's first day's worth is spent only once, so it does not set the pace for years."""
        per_day, budget = self.stops_per_day, self.settings.cycles_per_day
        if budget is not None and self.within_budget(self.ledger):
            per_day = min(per_day, budget)
        return self.settings.rated_cycles / (per_day * YEAR_DAYS) if per_day else math.inf

    @property
    def watched_share(self) -> float:
        return self.trace.span_s / (self.days * DAY_S)

    def within_budget(self, ledger: Ledger) -> bool:
        budget = self.settings.cycles_per_day
        return budget is None or ledger.stops <= budget * (self.days + 1)

    def watt_hours(self, spent_s: float, span_s: float = 0.0) -> Floats:
        """As a small and as a large disk, which are alike if its size is known. With no span, for a difference."""
        estimates = candidates(self.settings)
        return np.array([watt_hours(spent_s, span_s, one) for one in (estimates[0], estimates[-1])])

    @cached_property
    def ten_minutes(self) -> Ledger | None:
        run = ten_minutes(self.trace, self.settings)
        return None if run is None else Ledger.of_run(run, self.settings)

    @cached_property
    def calendar(self) -> Calendar:
        return Calendar.of(self.trace, self.zone)

    @cached_property
    def by_day(self) -> Totals:
        return self.calendar.totals(self.ledger, self.calendar.midnights_s)

    @cached_property
    def finished_periods(self) -> list[Period]:
        return [period for period in self.history.periods if period.finished] if self.history else []

    @cached_property
    def finished(self) -> Trace:
        """The idle periods whose true length is known."""
        return trace_of_periods(self.trace.name, self.finished_periods) if self.history else self.trace

    @cached_property
    def rhythms(self) -> list[Rhythm]:
        """Their shares are of the time that was watched: no job runs while a laptop is suspended."""
        found = find_rhythms(self.finished.end_s)
        return [replace(one, share=min(one.share / self.watched_share, 1.0)) for one in found]

    @cached_property
    def ranking(self) -> Ranking | None:
        """None unless the log names a program."""
        return rank(self.history) if self.history and any(period.causes for period in self.history.periods) else None

    def bestshift(self, progress: Progress) -> tuple[Verdict, list[Entrant]]:
        trace = _latest(self.finished, MOST_TRIALS)
        study = Study.of(trace, self.settings, default_timeouts(trace), progress=progress)
        entrants = [study.replayed(study.equal_terms)]
        if self.basis is Basis.LOGGED:
            entrants.append(study.logged(self.finished_periods[-MOST_TRIALS:]))
        return Verdict.of(study), entrants


def _latest(trace: Trace, count: int) -> Trace:
    if len(trace.start_s) <= count:
        return trace
    columns: dict[str, Any] = {name: one[-count:] for name, one in vars(trace).items() if isinstance(one, np.ndarray)}
    cut = replace(trace, **columns)
    return replace(cut, span_s=float((cut.burst_s + cut.gap_s).sum()))
