"""The ranking, from the causes in a disk's log."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from spinwise.analysis.periodic import find_rhythms
from spinwise.analysis.replay import replay_log
from spinwise.learner.energy import SHORTEST_IDLE_S, candidates, watt_hours
from spinwise.learner.events import Busy, Checkpoint, Configure, Event, Hold, Idle
from spinwise.learner.records import UNKNOWN, Cause, Ending, History, Period
from spinwise.learner.settings import DAY_S

USUAL_DAYS = 7.0
MOST_PERIODS = 5000  # the latest, since each program takes a replay
MOST_REPLAYS = 8


@dataclass
class Culprit:
    program: str
    named: bool = True  # false for the row of what is unknown
    units: list[str] = field(default_factory=list)  # the commonest first
    kinds: list[str] = field(default_factory=list)
    wakes: int = 0  # times that it was what woke the stopped disk
    kept_awake: int = 0  # the other bursts that it took part in
    polls: int = 0  # idle periods in which it sent the stopped disk commands that are not known to have woken it
    every_s: float | None = None
    # Without it. None if it was not replayed.
    saved_wh: list[float] | None = None  # the two ends of the estimate
    more_stops: int | None = None


@dataclass(frozen=True)
class Ranking:
    device: str
    identity: str
    watched_s: float
    periods: int
    wakes: int  # those that a user asked for are not among them
    asked_wakes: int
    culprits: list[Culprit]


def rank(history: History, days: float = USUAL_DAYS) -> Ranking:
    """Over the log's last days. What would save most comes first."""
    history = _latest(history, days)
    periods = [period for period in history.periods if period.finished]
    parts: dict[str | None, list[tuple[Period, list[Cause]]]] = {}
    for period in periods:
        for program in dict.fromkeys(cause.program for cause in period.causes):
            parts.setdefault(program, []).append((period, [c for c in period.causes if c.program == program]))
        if period.ended_by is not Ending.WAKE and not any(cause.first for cause in period.causes):
            parts.setdefault(None, []).append((period, []))
    culprits = [_culprit(program, its) for program, its in parts.items()]
    culprits.sort(key=lambda c: (-c.wakes - c.kept_awake, -c.polls, c.program))
    if named := [culprit for culprit in culprits if culprit.named]:
        _replay_without(history, named[:MOST_REPLAYS])
    culprits.sort(key=lambda c: -max(c.saved_wh[-1], 0.0) if c.saved_wh else 0.0)
    endings = Counter(period.ended_by is Ending.WAKE for period in periods if period.stopped)
    watched_s = sum(period.burst.duration_s + period.idle_s for period in periods)
    return Ranking(history.device, history.identity, watched_s, len(periods), endings[False], endings[True], culprits)


def without(history: History, program: str) -> History:
    """The log with the bursts left out that were this program's alone, so that the idle periods around them join."""
    periods, gone_busy_s, gone_idle_s = history.periods[:1], set(), set()
    for before, after in pairwise(history.periods):
        adjoins = abs(after.start_s - after.burst.duration_s - before.end_s) < SHORTEST_IDLE_S
        if before.finished and after.finished and adjoins and _alone(program, before, after):
            periods[-1] = replace(periods[-1], end_s=after.end_s)
            gone_busy_s.add(before.end_s)
            gone_idle_s.add(after.start_s)
        else:
            periods.append(after)
    gone: dict[type[Event], set[float]] = {Busy: gone_busy_s, Idle: gone_idle_s}
    return replace(history, periods=periods, events=[e for e in history.events if e.at_s not in gone.get(type(e), ())])


def _alone(program: str, before: Period, after: Period) -> bool:
    if before.ended_by is Ending.COMMAND and after.burst.sectors:
        return False  # somebody's requests followed
    in_burst = [cause for cause in before.causes if _in_burst(cause)]
    return any(cause.first for cause in in_burst) and all(cause.program == program for cause in in_burst)


def _in_burst(cause: Cause) -> bool:
    return cause.first or cause.kind != "command"


def _culprit(program: str | None, parts: Sequence[tuple[Period, list[Cause]]]) -> Culprit:
    causes = [cause for _, its in parts for cause in its]
    culprit = Culprit(UNKNOWN if program is None else program, named=program is not None)
    culprit.units = [unit for unit, _ in Counter(cause.unit for cause in causes if cause.unit).most_common()]
    culprit.kinds = [kind for kind, _ in Counter(cause.kind for cause in causes).most_common()]
    times_s = []
    for period, its in parts:
        if its and not any(map(_in_burst, its)):
            culprit.polls += 1
            continue
        times_s.append(period.end_s)
        if period.stopped and (not its or any(cause.first for cause in its)):
            culprit.wakes += 1
        else:
            culprit.kept_awake += 1
    if rhythms := find_rhythms(times_s):
        culprit.every_s = max(rhythms, key=lambda rhythm: rhythm.share).period_s
    return culprit


def _replay_without(history: History, culprits: list[Culprit]) -> None:
    """Both sides are replayed alike, so that the difference is the program's and not that of a stop which failed."""
    with_all = replay_log(history, lambda settings: settings)
    estimates = candidates(history.settings)
    for culprit in culprits:
        rest = without(history, culprit.program)
        run = with_all if len(rest.periods) == len(history.periods) else replay_log(rest, lambda settings: settings)
        saved_s = float(run.saved_s.sum() - with_all.saved_s.sum())
        culprit.saved_wh = sorted(watt_hours(saved_s, 0.0, one) for one in (estimates[0], estimates[-1]))
        culprit.more_stops = run.stops - with_all.stops


def _latest(history: History, days: float) -> History:
    from_s = history.periods[-1].end_s - days * DAY_S if history.periods else 0.0
    periods = [period for period in history.periods if period.end_s >= from_s][-MOST_PERIODS:]
    starts = (n for n, e in enumerate(history.events) if periods and e == Idle(periods[0].start_s, periods[0].burst))
    first = next(starts, 0)
    standing = [event for event in history.events[:first] if isinstance(event, Configure | Checkpoint | Hold)]
    return replace(history, periods=periods, events=[*standing, *history.events[first:]])
