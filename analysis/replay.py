"""Drives the controller through a trace or a log."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from spinwise.analysis.trace import Trace, first_request_s, trace_of_periods
from spinwise.learner.controller import Controller, Phase
from spinwise.learner.energy import Floats
from spinwise.learner.events import Burst, Busy, Checkpoint, Configure, Cut, Event, Failed, Hold, Idle, Quiet
from spinwise.learner.records import History, Outcome, Period
from spinwise.learner.settings import Settings


@dataclass(frozen=True)
class Run:
    """What one way of deciding does on a trace. The arrays have an entry for each idle period."""

    label: str
    trace: Trace
    timeout_s: Floats
    stop_s: Floats  # on the trace's clock; NaN where the disk kept spinning
    break_even_s: float | Floats

    @property
    def stops(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.stop_s)))

    @property
    def saved_s(self) -> Floats:
        """Each idle period's saving against spinning through it."""
        return np.nan_to_num(self.trace.end_s - self.stop_s - self.break_even_s)

    @property
    def energy_s(self) -> float:
        return self.trace.span_s - float(self.saved_s.sum())


def replay(trace: Trace, settings: Settings) -> Run:
    # Where short gaps are hidden, a shorter timeout would have made stops that nobody can count.
    floor_s = max(settings.min_timeout_s, trace.shortest_known_s)
    decisions = _decide(Controller(settings.but(min_timeout_s=floor_s)), _events(trace))
    table = np.fromiter(chain.from_iterable(decisions), np.float64).reshape(-1, 3)
    return Run(settings.policy, trace, table[:, 0], table[:, 1], settings.break_even_s)


def replay_log(history: History, change: Callable[[Settings], Settings] | None = None) -> Run:
    """A disk's finished idle periods, as the controller decides them again.

    It is told exactly what the service's controller was told, unless `change` alters any logged settings. Then the
    holds stay, and every stop works.
    """
    if change and all(change(settings) == settings for settings in _logged_settings(history.events)):
        change = None
    events = _what_if(history.events, change) if change else iter(history.events)
    controller = Controller()
    decisions = zip(history.periods, _decide(controller, events, exact=change is not None), strict=False)
    rows = [(period, decision) for period, decision in decisions if period.finished]
    periods = [period for period, _ in rows]
    timeout_s, stop_s, break_even_s = np.array([decision for _, decision in rows], np.float64).reshape(-1, 3).T
    if change is None:
        # An array's controller hears of a failure only if every member failed.
        stop_s[[p.outcome in (Outcome.FAILED, Outcome.IGNORED, Outcome.SKIPPED) for p in periods]] = math.nan
    label = (change(history.settings) if change else history.settings).policy
    trace = trace_of_periods(history.device, periods)
    return Run(label, trace, timeout_s, stop_s - first_request_s(periods), break_even_s)


def as_logged(history: History, periods: list[Period]) -> Run:
    """What the service really did in these idle periods: only stops that are known to have happened save anything."""
    trace = trace_of_periods(history.device, periods)
    stop_s = np.array([p.stop_s if p.stopped else math.nan for p in periods], np.float64) - first_request_s(periods)
    charged_s = trace.end_s - stop_s - np.array([p.saved_s for p in periods], np.float64)
    return Run("as logged", trace, np.array([p.timeout_s for p in periods], np.float64), stop_s, charged_s)


def _events(trace: Trace) -> Iterator[Event]:
    columns = (trace.start_s, trace.end_s, trace.burst_s, trace.reads, trace.writes, trace.sectors)
    for start_s, end_s, burst_s, reads, writes, sectors in zip(*columns, strict=True):
        yield Idle(float(start_s), Burst(float(burst_s), int(reads), int(writes), int(sectors)))
        yield Busy(float(end_s))


def _logged_settings(events: list[Event]) -> Iterator[Settings]:
    for event in events:
        if isinstance(event, Configure):
            yield event.settings
        elif isinstance(event, Checkpoint):
            yield Settings(**event.state["settings"])


def _what_if(events: list[Event], change: Callable[[Settings], Settings]) -> Iterator[Event]:
    for event in events:
        match event:
            case Configure(at_s, settings):
                yield Configure(at_s, change(settings))
            case Checkpoint(at_s, state):
                yield Configure(at_s, change(Settings(**state["settings"])))
                yield Hold(at_s, state["held"])
            case Idle() | Busy() | Cut() | Hold():
                yield event


def _decide(controller: Controller, events: Iterator[Event], exact: bool = True) -> Iterator[tuple[float, ...]]:
    """Each idle period's timeout, stop time and break-even.

    If `exact`, a stop is made the moment that it is due. If not, it is made when the events say that the service
    looked, and failing that before the period ends, so that a stop which the service missed would show.
    """
    timeout_s, stop_s, idle = math.inf, math.nan, False
    for event in events:
        if (exact or isinstance(event, Busy)) and (due_s := controller.due_s) < event.at_s:
            controller.tell(Quiet(due_s))
            stop_s = due_s
        if controller.tell(event):
            stop_s = event.at_s
        if controller.phase is Phase.IDLE:
            timeout_s = controller.timeout_s
        match event:
            case Idle():
                stop_s, idle = math.nan, True
            case Failed():
                stop_s = math.nan
            case Busy() | Cut() if idle:
                idle = False
                # A request is dated between two polls, so it can be earlier than something told at the second.
                yield timeout_s, stop_s if stop_s <= event.at_s else math.nan, controller.settings.break_even_s
