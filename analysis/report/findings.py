"""All that the report finds out about one disk or trace. It holds the whole log, and its `Summary` does not."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property
from typing import Self

import numpy as np

from spinwise.analysis.advice.advice import Advice
from spinwise.analysis.advice.agenda import ranked
from spinwise.analysis.advice.evidence import Evidence
from spinwise.analysis.bestshift.study import Entrant, Study, default_timeouts
from spinwise.analysis.bestshift.verdict import FEWEST_TRIALS, Verdict
from spinwise.analysis.blame.machine import Machine
from spinwise.analysis.blame.ranking import Inquiry, Ranking
from spinwise.analysis.bursts import LongestBurst, never_idle
from spinwise.analysis.figures import Account, Basis, Figures, Range, ends
from spinwise.analysis.ledger import Ledger
from spinwise.analysis.logged import Demand, trace_of_log
from spinwise.analysis.periodic import MOST_EVENTS, Rhythm, find_rhythms
from spinwise.analysis.progress import Progress
from spinwise.analysis.replay import what_if
from spinwise.analysis.report.days import Calendar
from spinwise.analysis.report.shortfall import Shortfall, shortfall
from spinwise.analysis.subject import Subject, changed
from spinwise.analysis.trace import Trace
from spinwise.learner.energy import Floats
from spinwise.learner.history import History
from spinwise.learner.settings import Settings
from spinwise.learner.text import disk_name, printable

MOST_TRIALS = 15_000  # the latest, for the BestShift curves
MOST_REPLAYED = 50_000  # the latest, for a log under other settings


@dataclass(frozen=True)
class Day:
    day: str
    stops: int
    asleep_s: float
    slow_s: float
    used_wh: Range
    saved_wh: Range


@dataclass(frozen=True)
class VisitTimes:
    """The latest. They are searched for periodic jobs only where those are shown."""

    times_s: Floats
    watched_share: float  # of the calendar's time: no job runs while a laptop is suspended

    @cached_property
    def rhythms(self) -> list[Rhythm]:
        return [replace(one, share=min(one.share / self.watched_share, 1.0)) for one in find_rhythms(self.times_s)]


@dataclass(frozen=True)
class Summary:
    device: str
    label: str
    identity: str | None  # None for a trace
    model: str
    present: bool
    settings: Settings  # the latest
    watts_changed: bool
    figures: Figures
    dry_run: Figures | None  # beside real figures
    outcomes: dict[str, int]  # how many idle periods had each
    least_timeout_s: float
    longest_idle_s: float
    longest_burst: LongestBurst
    shortfall: Shortfall | None  # why a ten-minute timeout saved more, if it did
    caveats: list[str]
    by_day: list[Day]
    visits: VisitTimes
    evidence: Evidence

    @property
    def rhythms(self) -> list[Rhythm]:
        return self.visits.rhythms

    @property
    def ranking(self) -> Ranking | None:
        return self.evidence.ranking

    @property
    def advice(self) -> list[Advice]:
        """This disk's share of the list, without doctor's findings."""
        return ranked([self.evidence])

    @property
    def name(self) -> str:
        return printable(disk_name(self.label, self.device))

    @property
    def short_name(self) -> str:
        return printable(self.device.removeprefix("/dev/"))

    @property
    def never_rested(self) -> bool:
        """Whether it was watched for long enough to be stopped, and no idle period gave the chance."""
        return self.longest_idle_s <= self.least_timeout_s < self.figures.watched_s and not self.figures.stops

    @property
    def too_busy(self) -> bool:
        """The same, if no idle period would have repaid the price of a stop."""
        worth_s = self.least_timeout_s + self.settings.stop_price_s
        return self.never_rested or (self.longest_idle_s <= worth_s < self.figures.watched_s and not self.figures.stops)


@dataclass(frozen=True)
class Findings:
    account: Account
    zone: tzinfo | None  # None: the machine's own
    history: History | None = None
    dry_run: Figures | None = None
    machine: Machine | None = None
    caveats: tuple[str, ...] = ()

    @classmethod
    def of_log(cls, history: History, zone: tzinfo | None = None, machine: Machine | None = None) -> Self:
        """A disk's real figures come before any from a dry run."""
        first, *dry = Account.of_log(history)
        return cls(first, zone, history, dry[0].figures if dry else None, machine)

    @classmethod
    def of_replay(cls, subject: Subject, zone: tzinfo | None, machine: Machine | None = None) -> Self:
        """A trace, or a log under other settings."""
        if subject.history is None:
            if not len(subject.trace.start_s):
                subject = replace(subject, given=never_idle(subject.trace))
            account = Account.of_run(subject.run(), subject.eras, subject.trace)
            return cls(account, zone, caveats=subject.trace.caveats)
        periods, standing = subject.history.periods, changed(subject.history.standing, subject.flags)
        history = replace(subject.history, periods=periods.take(slice(-MOST_REPLAYED, None)), events=standing)
        demand = Demand.of(trace_of_log(history), history.periods).trace
        caveats = ("The log replayed with other settings: these figures are not what the service did.",)
        bounded = (f"Only its latest {MOST_REPLAYED:,} idle periods are replayed.",) * (len(periods) > MOST_REPLAYED)
        account = Account.of_run(what_if(demand, standing), subject.eras, demand)
        return cls(account, zone, history, machine=machine, caveats=caveats + bounded)

    @property
    def ledger(self) -> Ledger:
        return self.account.ledger

    @property
    def trace(self) -> Trace:
        return self.ledger.trace

    @property
    def settings(self) -> Settings:
        return self.ledger.eras.latest

    @property
    def empty(self) -> bool:
        return not len(self.trace.start_s) or self.trace.span_s <= 0

    @cached_property
    def calendar(self) -> Calendar:
        return Calendar.of(self.trace, self.zone)

    @cached_property
    def finished(self) -> Trace:
        """The latest of the idle periods whose true length is known."""
        kept = np.flatnonzero(self.trace.finished)
        return (
            self.trace if len(kept) == len(self.trace.start_s) <= MOST_TRIALS else self.trace.take(kept[-MOST_TRIALS:])
        )

    @cached_property
    def summary(self) -> Summary:
        history, periods = self.history, self.account.periods
        visits, other = self._visits(), self.account.figures.ten_minutes
        if history is None:
            evidence = Evidence.of_trace(self.account, visits.rhythms)
        elif self.empty:
            evidence = Evidence(history.device, history.label, history.present, None, [])
        else:
            as_logged = self.account.basis is not Basis.REPLAYED
            evidence = Evidence.of_log(Inquiry.of(history, machine=self.machine), as_logged)
        watts = {(one.idle_w, one.standby_w) for one in self.ledger.eras.during(self.trace.first_s)}
        return Summary(
            device=self.trace.name,
            label=history.label if history else "",
            identity=history.identity if history else None,
            model=history.model if history else "",
            present=history.present if history else True,
            settings=self.settings,
            watts_changed=len(watts) > 1,
            figures=self.account.figures,
            dry_run=self.dry_run,
            outcomes=dict(Counter(() if periods is None else periods.outcome)),
            least_timeout_s=max(self.settings.min_timeout_s, self.trace.shortest_known_s),
            longest_idle_s=float(self.trace.gap_s.max(initial=0.0)),
            longest_burst=LongestBurst.of(self.trace, periods, self.machine),
            shortfall=shortfall(self.account) if other and sum(other.ahead_wh) < 0 else None,
            caveats=list(self.caveats),
            by_day=[] if self.empty else self._by_day(),
            visits=visits,
            evidence=evidence,
        )

    def bestshift(self, progress: Progress) -> tuple[Verdict, Entrant] | None:
        """With the disk's policy on the curves' own terms. None if too few idle periods would make them chance."""
        if len(self.finished.start_s) < FEWEST_TRIALS:
            return None
        study = Study.of(self.finished, self.settings, default_timeouts(self.finished), progress=progress)
        return Verdict.of(study), study.replayed(study.equal_terms)

    def _by_day(self) -> list[Day]:
        totals = self.calendar.totals(self.ledger, self.calendar.midnights_s)
        used_wh = totals.never_wh - totals.saved_wh
        each = zip(totals.stops.tolist(), totals.asleep_s.tolist(), totals.slow_s.tolist(), strict=True)
        return [
            Day(self.calendar.label(n), *counts, ends(used_wh[:, n]), ends(totals.saved_wh[:, n]))
            for n, counts in enumerate(each)
        ]

    def _visits(self) -> VisitTimes:
        if self.empty:
            return VisitTimes(np.empty(0), 1.0)
        demand = self.account.demand
        times_s = np.unique(demand.real_end_s[demand.finished])[-MOST_EVENTS:].copy()
        return VisitTimes(times_s, self.trace.span_s / self.trace.elapsed_s)
