"""Long bursts. The log holds one only with the idle period after it, so one that lasts gets a period of no length."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from spinwise.analysis.blame.machine import Machine
from spinwise.analysis.blame.programs import go_between
from spinwise.analysis.trace import Trace
from spinwise.learner.energy import SHORTEST_IDLE_S
from spinwise.learner.events import Configure, DryRun
from spinwise.learner.history import COLUMNS, History, Periods
from spinwise.learner.records import LONG_BURST_S, Cause, Ending, Outcome, Period

OPENING_S = 1.0  # what is left of a long burst for the programs that only began it
Piece = tuple[float, tuple[Cause, ...]]  # its length, and who took part


@dataclass(frozen=True)
class LongestBurst:
    duration_s: float
    programs: tuple[str, ...]  # those that kept it going
    names: tuple[str, ...]  # the same, each with its container

    @classmethod
    def of(cls, trace: Trace, periods: Periods | None, machine: Machine | None = None) -> Self:
        """Both have the same periods."""
        if not len(trace.burst_s):
            return cls(0.0, (), ())
        index, causes = int(trace.burst_s.argmax()), tuple[Cause, ...]()
        if periods is not None:
            opening = periods.causes[index - 1] if index and trace.adjoins[index - 1] else ()
            causes = _of_burst_before(periods[index], opening)
        longest_s = max((cause.busy_s for cause in causes), default=0.0)
        main = [cause for cause in causes if cause.busy_s >= longest_s / 2]
        names = [_with_container(cause, (machine or Machine()).knowing(main)) for cause in main]
        programs = tuple(dict.fromkeys(cause.program for cause in main))
        return cls(float(trace.burst_s[index]), programs, tuple(dict.fromkeys(names)))


def with_bursts_apart(periods: Periods) -> Periods:
    """Every cause is then of the burst after its period, and took part in the whole of that burst.

    A long burst is cut, by periods of no length, wherever another program takes it over. A long burst with which the
    watching began gets such a period before it.
    """
    rows = periods.rows.copy() if periods.chosen is None else periods.rows[periods.chosen]
    follows = np.abs(rows["start_s"] - rows["burst_s"] - np.roll(rows["end_s"], 1)) < SHORTEST_IDLE_S
    follows &= np.roll(periods.finished, 1) & (np.arange(len(rows)) > 0)
    places, added = list[int](), list[np.void]()
    for index in np.flatnonzero((rows["burst_s"] >= LONG_BURST_S) | ~follows | ~periods.finished).tolist():
        period = periods[index]
        opening = rows["causes"][index - 1] if follows[index] else ()
        causes = _of_burst_before(period, opening)
        rows["causes"][index] = tuple(cause for cause in period.causes if not _is_earlier(cause, period))
        if not causes and (follows[index] or period.burst.duration_s < LONG_BURST_S):
            continue
        pieces = _pieces(period.burst.duration_s, causes, opening)
        if follows[index]:
            rows["causes"][index - 1] = pieces[0][1]
        at_s, before_s = period.burst_from_s, 0.0
        for number, (length_s, its) in enumerate(pieces):
            if number or not follows[index]:
                places.append(index)
                added.append(_divider(period, at_s, before_s, its))
            at_s, before_s = at_s + length_s, length_s
        rows["burst_s"][index] = before_s
    return Periods(np.insert(rows, places, np.array(added, COLUMNS)) if added else rows)


def burst_began_s(history: History) -> float:
    """When the log's last burst began. Infinite if it ends idle, or with nobody watching."""
    configured_s = _configured_s(history)
    if not len(history.periods):
        return configured_s
    last = history.periods[-1]
    if last.ended_by is None or (not last.finished and configured_s < last.end_s):
        return math.inf
    return max(last.end_s, configured_s)


def with_last_burst(history: History, busy_s: float, causes: Iterable[Cause], wall_s: float) -> History:
    """`wall_s` is its end as Unix time, for a burst that follows no period which would date it."""
    periods = history.periods
    last = periods[-1] if len(periods) else None
    if busy_s < SHORTEST_IDLE_S or (last and last.ended_by is None):
        return history
    if last and last.finished:
        began_s, wall_s = last.end_s, last.wall_s + last.idle_s + busy_s
    else:
        began_s = max(_configured_s(history), last.end_s if last else 0.0)
    dry = [bool(last and last.dry), *(event.dry for event in history.standing if isinstance(event, DryRun))][-1]
    row = _empty_period(began_s + busy_s, wall_s, busy_s, dry, history.settings.power, None, tuple(causes))
    return replace(history, periods=Periods(np.append(periods.rows, row)))


def never_idle(trace: Trace) -> Trace:
    """A trace without an idle period, as one burst."""
    at_s, nothing = np.array([trace.span_s]), np.zeros(1, np.int64)
    times = {"start_s": at_s, "end_s": at_s, "burst_s": at_s, "wall_s": None, "cut_short": np.ones(1, np.bool_)}
    return replace(trace, reads=nothing, writes=nothing, sectors=nothing, **times)  # type: ignore[arg-type]


def _configured_s(history: History) -> float:
    return max((event.at_s for event in history.standing if isinstance(event, Configure)), default=math.inf)


def _is_earlier(cause: Cause, period: Period) -> bool:
    """No burst follows a period that was cut short, so its requests came before it. Formats 1 to 3 do not mark them."""
    return cause.earlier or (not period.finished and cause.kind != "command")


def _of_burst_before(period: Period, opening: tuple[Cause, ...]) -> tuple[Cause, ...]:
    """The requests in a period's burst. `opening` has the causes of the period before, if that led to this burst."""
    own = tuple(cause for cause in period.causes if _is_earlier(cause, period))
    if own and not any(cause.busy_s for cause in own):
        return tuple(replace(cause, busy_s=period.burst.duration_s) for cause in own)
    return own or tuple(cause for cause in opening if cause.kind != "command" and not cause.earlier)


def _pieces(duration_s: float, causes: tuple[Cause, ...], opening: tuple[Cause, ...]) -> list[Piece]:
    """The log has how long each program went on, but not when. They are taken to have come one after the other."""
    busy_s: dict[tuple[str, str], float] = {}
    for cause in causes:
        if cause.busy_s >= min(LONG_BURST_S, duration_s) / 2:
            who = cause.program, cause.unit
            busy_s[who] = min(max(busy_s.get(who, 0.0), cause.busy_s), duration_s)
    if opening and (not busy_s or duration_s < LONG_BURST_S):
        return [(duration_s, opening)]
    brief = tuple(cause for cause in opening if (cause.program, cause.unit) not in busy_s or cause.kind == "command")
    goes_on = any(cause.first for cause in opening if cause not in brief)
    first_s = 0.0 if goes_on or not opening else max([OPENING_S, *(cause.busy_s for cause in brief)])
    # The trace is sampled about once a minute, so each program's time may lack that much at both ends.
    if 0 < (lacking_s := duration_s - first_s - sum(busy_s.values())) <= 2 * LONG_BURST_S * len(busy_s):
        busy_s = {who: length_s + lacking_s / len(busy_s) for who, length_s in busy_s.items()}
    spans_s, at_s = {}, first_s
    for who, length_s in busy_s.items():
        from_s = max(min(at_s, duration_s - length_s), first_s)
        at_s = from_s + length_s if from_s + length_s < duration_s - LONG_BURST_S else duration_s
        spans_s[who] = from_s, at_s
    pieces: list[Piece] = []
    for from_s, to_s in pairwise(sorted({0.0, duration_s, *(end_s for span in spans_s.values() for end_s in span)})):
        present = {who for who, (begins_s, ends_s) in spans_s.items() if begins_s <= from_s < ends_s}
        if opening and not pieces:
            its = [cause for cause in opening if cause in brief or (cause.program, cause.unit) in present]
        else:
            its = [cause for cause in causes if (cause.program, cause.unit) in present]
            its = [replace(cause, first=number == 0) for number, cause in enumerate(its)]
        pieces.append((to_s - from_s, tuple(replace(cause, busy_s=0.0, earlier=False) for cause in its)))
    return pieces or [(duration_s, ())]


def _divider(period: Period, at_s: float, burst_s: float, causes: tuple[Cause, ...]) -> np.void:
    """A period of no length within the burst before `period`."""
    wall_s = period.wall_s - (period.start_s - at_s)
    return _empty_period(at_s, wall_s, burst_s, period.dry, period.power, Ending.REQUEST, causes)


def _empty_period(
    at_s: float, wall_s: float, burst_s: float, dry: bool, power: str, ending: Ending | None, causes: tuple[Cause, ...]
) -> np.void:
    known = {
        **dict.fromkeys(("start_s", "end_s"), at_s),
        **dict.fromkeys(("stop_s", "slow_at_s", "spin_up_s"), math.nan),
        "wall_s": wall_s,
        "burst_s": burst_s,
        "sectors": 1,  # how many is not known, and a burst without any would pass for a monitor's poll
        "timeout_s": math.inf,
        "dry": dry,
        "power": power,
        "outcome": Outcome.SPUN,
        "ended_by": ending,
        "causes": causes,
    }
    row: np.void = Periods.of([tuple(known.get(name, 0) for name in COLUMNS.names or ())]).rows[0]
    return row


def _with_container(cause: Cause, machine: Machine) -> str:
    if row := go_between(cause.program):
        return row.user
    container = machine.container(cause.unit)
    return f"{cause.program} (container {container})" if container else cause.program
