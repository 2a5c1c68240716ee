"""The ranking, from the causes in a disk's log."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from spinwise.analysis.advice.advice import worthwhile
from spinwise.analysis.blame.actors import JOBS, Actor, Cast, Role
from spinwise.analysis.blame.culprit import Culprit
from spinwise.analysis.blame.machine import Machine
from spinwise.analysis.blame.parts import Causes, Name, Parts
from spinwise.analysis.blame.pricing import Pricing
from spinwise.analysis.blame.proposals import Proposer, look_into
from spinwise.analysis.blame.visits import FEWEST_VISITS, Visits
from spinwise.analysis.bursts import LongestBurst, with_bursts_apart
from spinwise.analysis.eras import Eras
from spinwise.analysis.figures import Account, Figures
from spinwise.analysis.gains import USUAL_DAYS, Scenario, latest
from spinwise.analysis.logged import Demand, in_burst, trace_of_log
from spinwise.analysis.periodic import find_rhythms
from spinwise.learner.energy import HOUR_S, Bools
from spinwise.learner.history import History, Periods
from spinwise.learner.records import Ending, Outcome

MOST_PRICED = 30  # culprits, the commonest
MOST_PROPOSALS = 8
DEAR_SHARE = 0.25  # of the disk's energy, for use that keeps no beat to be worth a look
ONLY_SHARE = 0.8  # of its rounds, for a program to be said to do nothing else
LARGEST_LISTING_SECTORS = 264  # in a request. Larger ones are for files, in a part of the burst that was not traced
SHORT_LOG_S = HOUR_S  # too short to hold the sleep that a remedy would bring
MISSED_ROUNDS, LEAST_GONE_S = 3, HOUR_S  # after both, a regular visitor is taken to have gone
PAUSE_MARGIN = 1.5  # unless it has been away for about as long before, as a job of the daytime is each night


@dataclass(frozen=True)
class Ranking:
    device: str
    identity: str
    label: str
    watched_s: float
    periods: int
    wakes: int  # those that a user asked for are not among them
    dry_run_wakes: int
    asked_wakes: int
    figures: Figures  # of the same time
    longest_burst: LongestBurst
    culprits: list[Culprit]


@dataclass(frozen=True)
class Inquiry:
    """Into the last days of a log."""

    history: History  # its long bursts are apart, and each cause has its actor's name in place of the program's
    actors: dict[Name, Actor]
    machine: Machine
    longest_burst: LongestBurst

    @classmethod
    def of(cls, history: History, days: float = USUAL_DAYS, machine: Machine | None = None) -> Self:
        machine, whole = machine or Machine(), trace_of_log(history)
        last_days = latest(whole, Eras.of(history.standing), days)
        recent = history.periods.take(last_days)
        rows = _with_large_reads_as_files(with_bursts_apart(recent)).rows
        parts = Parts.of(rows["causes"])
        machine = machine.knowing(cause for causes in parts.sets for cause in causes)
        cast = Cast(parts, rows["end_s"] - rows["start_s"], machine)
        rows["causes"] = np.fromiter(map(cast.recast, parts.sets), object, len(parts.sets))[parts.places]
        longest_burst = LongestBurst.of(whole.take(last_days), recent, machine)
        return cls(replace(history, periods=Periods(rows)), cast.actors, machine, longest_burst)

    @cached_property
    def demand(self) -> Demand:
        return Demand.of(trace_of_log(self.history), self.history.periods)

    @cached_property
    def scenario(self) -> Scenario:
        return Scenario(self.demand.trace, self.history.standing)

    @cached_property
    def accounts(self) -> list[Account]:
        return Account.of_log(self.history)

    @cached_property
    def ranking(self) -> Ranking:
        """What would save most comes first."""
        history, periods, culprits = self.history, self.history.periods, self._counted()
        figures, pricing = self.accounts[0].figures, Pricing(self.demand, self._bursts, self.scenario)
        visits = {name: self._visits(name, culprits[name]) for name in list(culprits)[:MOST_PRICED]}
        for name in visits:
            self._describe(name, culprit := culprits[name], visits[name])
            gain = pricing.cost_of(name)
            culprit.saved_wh, culprit.more_stops = gain.saved_wh, gain.more_stops
            if culprit.recurs:
                culprit.saved_wh_a_year, culprit.more_stops_per_day = gain.saved_wh_a_year, gain.more_stops_per_day
                culprit.worth_ending = worthwhile(gain, pricing.before)
        if history.present:
            self._find_remedies(culprits, visits, pricing)
            _look_into_the_dear(culprits.values(), figures)
            _drop_fixes_for_the_gone(culprits.values())
        ranked = sorted(culprits.values(), key=lambda c: (c.saved_wh is None, -c.saved_wh[-1] if c.saved_wh else 0.0))
        asked = periods.ended(Ending.WAKE)
        return Ranking(
            device=history.device,
            identity=history.identity,
            label=history.label,
            watched_s=self.demand.requests.span_s,
            periods=int((periods.finished & (periods.end_s > periods.start_s)).sum()),
            wakes=int((periods.stopped & periods.finished & ~asked).sum()),
            dry_run_wakes=int((self._would_have_stopped & periods.finished & ~asked).sum()),
            asked_wakes=int((periods.stopped & asked).sum()),
            figures=figures,
            longest_burst=self.longest_burst,
            culprits=ranked,
        )

    @cached_property
    def _logged(self) -> Parts:
        """For each period of the log."""
        return Parts.of(self.history.periods.causes)

    @cached_property
    def _bursts(self) -> Parts:
        """For each period of the demand."""
        return Parts.of(self.demand.causes)

    @cached_property
    def _would_have_stopped(self) -> Bools:
        return self.history.periods.has(Outcome.DRY_RUN)

    @cached_property
    def _ended_by_unknown(self) -> Bools:
        periods = self.history.periods
        named = self._logged.where(lambda causes: any(cause.first for cause in causes))
        return periods.finished & ~named & ~periods.ended(Ending.WAKE)

    def _counted(self) -> dict[Name, Culprit]:
        """The commonest first."""
        periods, dry = self.history.periods, self._would_have_stopped
        culprits: dict[Name, Culprit] = {}
        tallies: dict[Name, tuple[Counter[str], Counter[str]]] = {}  # of its units and its kinds

        def culprit_of(name: Name) -> Culprit:
            if name not in culprits:
                actor = self.actors[name]
                culprits[name] = Culprit(**actor._asdict(), named=actor.role not in (Role.UNKNOWN, Role.HIDDEN))
                tallies[name] = Counter(), Counter()
            return culprits[name]

        for stopped, rehearsed, these in (
            (True, False, periods.stopped),
            (False, True, dry),
            (False, False, ~periods.stopped & ~dry),
        ):
            for causes, count in self._logged.counted(these & periods.finished):
                for name in dict.fromkeys(cause.program for cause in causes):
                    its = tuple(cause for cause in causes if cause.program == name)
                    _count(culprit_of(name), its, count, stopped, rehearsed)
                    for cause in its:
                        tallies[name][0][cause.unit] += count
                        tallies[name][1][cause.kind] += count
            if count := int((these & self._ended_by_unknown).sum()):
                _count(culprit_of(None), (), count, stopped, rehearsed)
        for each, (units, kinds) in tallies.items():
            culprits[each].units = [unit for unit, _ in units.most_common() if unit]
            culprits[each].kinds = [kind for kind, _ in kinds.most_common()]
        if None in culprits:
            culprits[None].kinds = self._kinds_of_the_unknown()
        times = {name: one.wakes + one.dry_run_wakes + one.kept_awake + one.polls for name, one in culprits.items()}
        return {name: culprits[name] for name in sorted(culprits, key=lambda name: (-times[name], name or ""))}

    def _kinds_of_the_unknown(self) -> list[str]:
        """The disk's counters still show whether they were writes."""
        periods = self.history.periods
        after = np.append(False, self._ended_by_unknown[:-1])
        reading, writing = (np.count_nonzero(counts[after]) for counts in (periods.reads, periods.writes))
        return ["write"] if writing > ONLY_SHARE * (reading + writing) else []

    def _visits(self, name: Name, culprit: Culprit) -> Visits:
        trace = self.demand.requests
        if name is None:
            its = trace.adjoins & self._bursts.only(lambda cause: False, unknown=True)
        else:
            its = trace.finished & self._bursts.with_part_of(name)
        return Visits(trace, its, culprit.role in (Role.TIMER, Role.CRON), writes="write" in culprit.kinds)

    def _is_monitor(self, name: Name, culprit: Culprit) -> bool:
        """A backup may read SMART as well."""
        return name in self.demand.pollers and (culprit.kinds[:1] == ["command"] or culprit.role not in JOBS)

    def _describe(self, name: Name, culprit: Culprit, visits: Visits) -> None:
        """Says whether it comes again, and how often."""
        culprit.every_s, culprit.recurs, culprit.constant = visits.rounds[0], visits.recurs, visits.constant
        if self._is_monitor(name, culprit):
            rhythms = find_rhythms(polls_s := self.demand.pollers[name])
            culprit.every_s = rhythms[0].period_s if rhythms else culprit.every_s
            # What somebody types is no poll, however often, unless it keeps a beat.
            has_recurred = len(polls_s) >= FEWEST_VISITS and culprit.role is not Role.LOGIN
            culprit.recurs = has_recurred or bool(rhythms)
        if name and "metadata" in culprit.kinds:
            other = self._bursts.with_part_of(name, ("read", "write"))[visits.rounds[1]]
            culprit.only_lists = bool(other.sum() < (1 - ONLY_SHARE) * len(other))
        culprit.gone_s = self._gone_s(name, culprit)

    def _gone_s(self, name: Name, culprit: Culprit) -> float | None:
        """Only time in which a visit would have shown counts. For a monitor, that is while the disk slept."""
        if not culprit.every_s:
            return None
        periods, monitor = self.history.periods, self._is_monitor(name, culprit)
        its = self._ended_by_unknown if name is None else periods.finished & self._logged.with_part_of(name)
        if not len(came := np.flatnonzero(its)):
            return None
        idle_s = periods.end_s - periods.start_s
        rounds = (periods.asleep_s if monitor else idle_s) / culprit.every_s
        # What ended these periods may have been this very program, a little late.
        unsure = slice(None) if monitor else self._ended_by_unknown
        rounds[unsure] = np.floor(rounds[unsure] / PAUSE_MARGIN)
        *pauses, missed = np.diff(np.cumsum(rounds)[np.append(came, -1)])
        gone_s = float((idle_s + periods.burst_s)[came[-1] + 1 :].sum())
        clear = missed >= max(MISSED_ROUNDS, PAUSE_MARGIN * max(pauses, default=0.0)) and gone_s >= LEAST_GONE_S
        return gone_s if clear else None

    def _find_remedies(self, culprits: dict[Name, Culprit], visits: dict[Name, Visits], pricing: Pricing) -> None:
        monitors = {name for name in visits if self._is_monitor(name, culprits[name]) and culprits[name].recurs}
        proposer = Proposer(self.history, self._bursts, self.machine)
        proposals = dict(enumerate(proposer.propose(culprits, visits, monitors)[:MOST_PROPOSALS]))
        chosen = pricing.choose(proposals)
        for key, (remedy, its, names) in proposals.items():
            if key in chosen:
                gain, others = chosen[key]
                remedy.price(gain, recurs=its.recurs or remedy.kind == "metrics")
                remedy.after = [culprits[name].name for other in others for name in proposals[other].names]
            elif not (self.demand.requests.span_s < SHORT_LOG_S and remedy.next_use and its.scheduled):
                continue  # but in a short log, a job that leaves no time for a stop is in the way all the same
            for name in names:
                culprits[name].remedy = remedy


def rank(history: History, days: float = USUAL_DAYS, machine: Machine | None = None) -> Ranking:
    return Inquiry.of(history, days, machine).ranking


def _with_large_reads_as_files(periods: Periods) -> Periods:
    """Changes the rows in place. Only samples of a burst are traced, and the counters show what those have missed."""
    large = periods.sectors > LARGEST_LISTING_SECTORS * (periods.reads + periods.writes)
    column, parts = periods.rows["causes"], Parts.of(periods.causes)
    doubtful = parts.where(lambda causes: bool(causes) and all(cause.kind == "metadata" for cause in causes))
    for index in np.flatnonzero(doubtful[:-1] & large[1:] & (periods.reads[1:] > 0)).tolist():
        column[index] = tuple(replace(cause, kind="read") for cause in column[index])
    return periods


def _count(culprit: Culprit, its: Causes, count: int, stopped: bool, rehearsed: bool) -> None:
    """Adds periods in which it had these parts. What is unknown has none."""
    first = not its or any(cause.first for cause in its)
    if its and not any(map(in_burst, its)):
        culprit.polls += count
    elif first and stopped:
        culprit.wakes += count
        if its and all(cause.kind == "metadata" for cause in its):
            culprit.metadata_wakes += count
    elif first and rehearsed:
        culprit.dry_run_wakes += count
    else:
        culprit.kept_awake += count


def _look_into_the_dear(culprits: Collection[Culprit], figures: Figures) -> None:
    """No other remedy takes for granted that such use goes, since it may be the films that the disk is there for."""
    if figures.watched_s < SHORT_LOG_S:
        return
    for culprit in (one for one in culprits if one.role in (Role.DAEMON, Role.HIDDEN) and not one.remedy):
        if (removal := culprit.removal) and removal.saved_wh[-1] > DEAR_SHARE * figures.used_wh[-1]:
            watch = look_into(culprit)
            culprit.remedy = replace(removal, how=watch.how, lines=watch.lines, job=None)


def _drop_fixes_for_the_gone(culprits: Collection[Culprit]) -> None:
    """They were priced all the same, or their old visits would hide what the other fixes save."""
    gone = {culprit.name for culprit in culprits if culprit.gone_s}
    for culprit in culprits:
        if culprit.gone_s:
            culprit.remedy = None
        elif culprit.remedy:
            culprit.remedy.after = [name for name in culprit.remedy.after if name not in gone]
