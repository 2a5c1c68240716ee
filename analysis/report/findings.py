"""All that the report finds out about one disk or trace. It holds the whole log, and its `Summary` does not."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property
from typing import Self

import numpy as np

from spinwise.analysis.bestshift.study import Entrant, Study, default_timeouts
from spinwise.analysis.bestshift.verdict import FEWEST_TRIALS, Verdict
from spinwise.analysis.blame.machine import Machine
from spinwise.analysis.blame.ranking import Inquiry, Ranking
from spinwise.analysis.bursts import LongestBurst, never_idle
from spinwise.analysis.figures import Account, Basis, Figures, Range, ends
from spinwise.analysis.gains import Scenario, gain, latest
from spinwise.analysis.ledger import Ledger
from spinwise.analysis.logged import Demand, trace_of_log
from spinwise.analysis.periodic import Rhythm, find_rhythms
from spinwise.analysis.progress import Progress
from spinwise.analysis.replay import what_if
from spinwise.analysis.report import advice
from spinwise.analysis.report.advice import Advice
from spinwise.analysis.report.days import Calendar
from spinwise.analysis.report.shortfall import UNHEEDED, Shortfall, shortfall
from spinwise.analysis.subject import Subject, changed
from spinwise.analysis.trace import Trace
from spinwise.learner.events import Configure
from spinwise.learner.history import History
from spinwise.learner.records import Outcome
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
    rhythms: list[Rhythm]
    ranking: Ranking | None
    own_advice: list[Advice]  # all but the ranking's
    blocked: bool  # whether no other change can save anything before that advice is followed

    @property
    def advice(self) -> list[Advice]:
        """What would save most comes first. The ranking's lines are final once all disks' remedies are joined."""
        if self.blocked:
            return self.own_advice
        about_programs = advice.about_programs(self.ranking) if self.ranking else ()
        return advice.worthwhile([*about_programs, *self.own_advice], self.figures)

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
        inquiry = Inquiry.of(history, machine=self.machine) if history and not self.empty else None
        rhythms = [] if self.empty else self._rhythms()
        other = self.account.figures.ten_minutes
        first = self._first_of_all(inquiry) if inquiry else []
        blocked = self.empty or bool(first) or bool(history and not history.present)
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
            longest_burst=LongestBurst.of(self.trace, periods),
            shortfall=shortfall(self.account) if other and sum(other.ahead_wh) < 0 else None,
            caveats=list(self.caveats),
            by_day=[] if self.empty else self._by_day(),
            rhythms=rhythms,
            ranking=inquiry.ranking if inquiry else None,
            own_advice=first if blocked else self._advice(inquiry, rhythms),
            blocked=blocked,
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

    def _rhythms(self) -> list[Rhythm]:
        """Their shares are of the time that was watched: no job runs while a laptop is suspended."""
        demand, watched = self.account.demand, self.trace.span_s / self.trace.elapsed_s
        found = find_rhythms(demand.real_end_s[demand.finished])
        return [replace(one, share=min(one.share / watched, 1.0)) for one in found]

    def _advice(self, inquiry: Inquiry | None, rhythms: list[Rhythm]) -> list[Advice]:
        if inquiry is None:
            recent = self.trace.take(latest(self.trace, self.ledger.eras))
            floor_s = max(self.settings.min_timeout_s, recent.shortest_known_s)
            standing = [Configure(0.0, self.settings.but(min_timeout_s=floor_s))]
            scenario = Scenario(replace(recent, shift_s=np.zeros(len(recent.start_s))), [*standing])
            found = [*advice.about_unnamed_jobs(rhythms, scenario), *advice.about_settings(self.settings, scenario)]
        else:
            scenario = inquiry.scenario
            found = list(advice.about_settings(self.settings, scenario, inquiry.history.can_slow))
        return [*found, *advice.about_the_budget(self.settings, scenario, self.account.figures)]

    def _first_of_all(self, inquiry: Inquiry) -> list[Advice]:
        history, periods, dry_run = inquiry.history, inquiry.history.periods, self.dry_run or self.account.figures
        if not history.present or self.account.basis is Basis.REPLAYED:
            return []
        if periods.dry[-1]:
            return [advice.end_the_dry_run(dry_run)] * (dry_run.saved_wh[-1] > 0)
        if periods.has(*UNHEEDED).sum() > periods.has(Outcome.STOPPED).sum():
            return [advice.mend_the_stops(gain(Account.of_log(history)[0].ledger, inquiry.scenario.ledger))]
        return []
