"""A disk's figures. They are worked out here and nowhere else, for the text, the page, the JSON and `why`."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Self

import numpy as np

from spinwise.analysis.baselines import ten_minutes
from spinwise.analysis.eras import Eras
from spinwise.analysis.lasting import lasting_share
from spinwise.analysis.ledger import Ledger
from spinwise.analysis.logged import Demand, trace_of_log
from spinwise.analysis.replay import Run
from spinwise.analysis.trace import Trace
from spinwise.learner.energy import HOUR_S, Floats, saved_j
from spinwise.learner.history import History, Periods
from spinwise.learner.settings import DAY_S

YEAR_DAYS = 365.25

Range = list[float]  # the low and the high end of an estimate


class Basis(StrEnum):
    LOGGED = "logged"
    DRY_RUN = "dry-run"
    REPLAYED = "replayed"


@dataclass(frozen=True)
class TenMinutes:
    stops: int
    stops_per_day: float
    within_budget: bool
    waits: int
    saved_wh: Range  # what it saves against never stopping
    ahead_wh: Range  # how much more the disk's own policy saved


@dataclass(frozen=True)
class Figures:
    basis: Basis
    days: float  # by the calendar
    watched_s: float
    idle_periods: int
    stops: int
    stops_per_day: float
    cycles_per_day: float | None  # the budget
    lasting_stops_per_day: float  # what is left of the rate once the budget's first day's worth is spent
    rated_cycles: int
    years_to_rating: float
    asleep_s: float
    stopped_by_others_s: float  # the part of it that saves nothing of ours
    waits: int
    waiting_s: float
    slow_s: float  # at low RPM
    slow_waits: int  # for it to regain speed, which are not among `waits`
    slow_waiting_s: float
    used_wh: Range
    saved_wh: Range  # against never stopping
    saved_share: Range
    saved_wh_a_year: Range
    ten_minutes: TenMinutes | None


@dataclass(frozen=True)
class Account:
    """What happened to a disk, or would have, with all that its figures come from."""

    basis: Basis
    ledger: Ledger
    demand: Trace  # what another policy would have met
    timeout_s: Floats  # for each of the ledger's idle periods
    periods: Periods | None = None  # as they were logged

    @classmethod
    def of_log(cls, history: History) -> list[Self]:
        """That of its real runs and then that of its dry runs, of those that it had. They are never added up."""
        dry = history.periods.dry
        return [cls._of_runs(history, kind) for kind in (False, True) if (dry == kind).any() or not (kind or len(dry))]

    @classmethod
    def of_run(cls, run: Run, eras: Eras, demand: Trace) -> Self:
        return cls(Basis.REPLAYED, Ledger.of_run(run, eras, demand.polls_s), demand, run.timeout_s)

    @classmethod
    def _of_runs(cls, history: History, dry: bool) -> Self:
        trace, periods = trace_of_log(history, dry), history.periods.take(history.periods.dry == dry)
        ledger = (Ledger.of_dry_run if dry else Ledger.of_log)(trace, Eras.of(history.standing), periods)
        basis = Basis.DRY_RUN if dry else Basis.LOGGED
        return cls(basis, ledger, Demand.of(trace.only_times(), periods).trace, periods.timeout_s, periods)

    @cached_property
    def ten_minutes(self) -> Ledger | None:
        eras = self.ledger.eras
        run = ten_minutes(self.demand, eras.latest)
        if run is None:
            return None
        # It watched the same time, and a long log has no room for a second copy of that.
        return replace(Ledger.of_run(run, eras, self.demand.polls_s), trace=self.ledger.trace)

    @cached_property
    def figures(self) -> Figures:
        ledger, settings = self.ledger, self.ledger.eras.latest
        days = ledger.trace.elapsed_s / DAY_S
        budget = math.inf if settings.cycles_per_day is None else settings.cycles_per_day
        rate, lasting = ledger.stops / days if days else 0.0, lasting_stops_per_day(ledger)
        other = self.ten_minutes
        return Figures(
            basis=self.basis,
            days=days,
            watched_s=ledger.trace.span_s,
            idle_periods=int(np.count_nonzero(ledger.trace.gap_s)),
            stops=ledger.stops,
            # Less than a day is scaled up only as far as the budget would have let it go on.
            stops_per_day=rate if days >= 1 else max(lasting, float(ledger.stops)),
            cycles_per_day=settings.cycles_per_day,
            lasting_stops_per_day=lasting,
            rated_cycles=settings.rated_cycles,
            years_to_rating=settings.rated_cycles / (lasting * YEAR_DAYS) if lasting else math.inf,
            asleep_s=float(ledger.asleep_s.sum()),
            stopped_by_others_s=float(ledger.asleep_s[~ledger.claimed].sum()),
            waits=int(np.count_nonzero(ledger.waited_s)),
            waiting_s=float(ledger.waited_s.sum()),
            slow_s=float(ledger.slow_s.sum()),
            slow_waits=int(np.count_nonzero(ledger.slow_waited_s)),
            slow_waiting_s=float(ledger.slow_waited_s.sum()),
            used_wh=ends(ledger.never_wh - ledger.saved_wh),
            saved_wh=ends(ledger.saved_wh),
            saved_share=ends(ledger.saved_wh / np.where(ledger.never_wh > 0, ledger.never_wh, 1.0)),
            saved_wh_a_year=ends(a_year_wh(ledger)),
            ten_minutes=None
            if other is None
            else TenMinutes(
                stops=other.stops,
                stops_per_day=other.stops / days if days else 0.0,
                within_budget=other.stops <= budget * (days + 1),
                waits=int(np.count_nonzero(other.waited_s)),
                saved_wh=ends(other.saved_wh),
                ahead_wh=ends(ledger.saved_wh - other.saved_wh),
            ),
        )


def lasting_stops_per_day(ledger: Ledger) -> float:
    """The budget starts full only once, so stops beyond its pace do not go on."""
    days, budget = ledger.trace.elapsed_s / DAY_S, ledger.eras.latest.cycles_per_day
    return min(ledger.stops / days, math.inf if budget is None else budget) if days else 0.0


def a_year_wh(ledger: Ledger) -> Floats:
    """What a year saves at the lasting rate of stops. A disk that can slow does so in place of each stop it lacks."""
    if not (days := ledger.trace.elapsed_s / DAY_S):
        return np.zeros(2)
    saved_wh = ledger.saved_wh
    if (lasting := lasting_share(ledger)) != 1:
        by_stops_wh = ledger.savings.wh @ ledger.savings.stopped - _by_slowing_instead_wh(ledger)
        saved_wh = saved_wh - (1 - lasting) * by_stops_wh
    return saved_wh / days * YEAR_DAYS


def _by_slowing_instead_wh(ledger: Ledger) -> Floats:
    """What slowing alone would have saved in the idle periods that had a stop, on a disk that was seen to slow."""
    settings = ledger.eras.latest
    if settings.slow_after_s is None or not ledger.slow_s.any():
        return np.zeros(2)
    slow_s = (ledger.trace.gap_s[ledger.period[ledger.stopped]] - settings.slow_after_s).clip(0)
    saved_wh: Floats = np.sum(saved_j(settings, np.zeros_like(slow_s), slow_s, stopped=False), axis=1) / HOUR_S
    return saved_wh


def ends(small_and_large: Floats) -> Range:
    """A disk that lost energy lost most if it is large."""
    return sorted((small_and_large + 0.0).tolist())
