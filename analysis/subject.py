"""What the offline commands judge: a trace from a file, or a disk from the log."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from spinwise.analysis.eras import Eras
from spinwise.analysis.logged import Demand, trace_of_log
from spinwise.analysis.replay import THOROUGH, Pace, Run, check_log, replay, what_if
from spinwise.analysis.trace import Trace
from spinwise.learner.energy import SHORTEST_IDLE_S
from spinwise.learner.errors import BadInput
from spinwise.learner.events import Configure, Event
from spinwise.learner.history import History
from spinwise.learner.settings import LEARNER_REVISION, SLOW_AFTER_S, Settings, learns, make_settings
from spinwise.learner.text import disk_name

Changes = dict[str, Any]  # to the settings, as arguments for `make_settings`


@dataclass(frozen=True)
class Subject:
    given: Trace | History
    settings: Settings
    flags: Changes

    @classmethod
    def of_trace(cls, trace: Trace, flags: Changes) -> Self:
        return cls(trace, make_settings(**flags), flags)

    @classmethod
    def of_log(cls, history: History, flags: Changes) -> Self:
        if flags and history.can_slow is False:
            flags = {"slow_after_s": None} | flags
        return cls(history, _changed(history.settings, flags), flags)

    @property
    def history(self) -> History | None:
        return self.given if isinstance(self.given, History) else None

    @property
    def name(self) -> str:
        given = self.given
        return given.name if isinstance(given, Trace) else disk_name(given.label, given.device)

    @cached_property
    def trace(self) -> Trace:
        """Of a log, the finished periods as they were logged."""
        if isinstance(self.given, Trace):
            return self.given
        return trace_of_log(self.given).take(self.given.periods.finished)

    @cached_property
    def eras(self) -> Eras:
        return Eras.of(changed(self.history.standing, self.flags)) if self.history else Eras.always(self.settings)

    def demand(self) -> Trace:
        """What a fixed timeout would have met in the same time."""
        if self.history is None:
            return self.trace
        periods = self.history.periods
        return Demand.of(trace_of_log(self.history).only_times().take(periods.finished), periods.only_finished()).trace

    @property
    def learner_has_changed(self) -> bool:
        """Whether part of the log was decided by another release's learner."""
        if self.history is None or not len(self.history.periods):
            return False
        logged = Eras.of(self.history.standing).during(self.history.periods[0].start_s)
        return any(learns(one.policy) and one.learner_revision != LEARNER_REVISION for one in logged)

    def run(self, policy: str | None = None, pace: Pace = THOROUGH) -> Run:
        """Unless the flags or the policy change its settings, a logged disk gives the service's own decisions."""
        flags = self.flags if policy is None else {**self.flags, "policy": policy}
        if self.history is None:
            return self._replay(make_settings(**flags), pace)
        if not changes_anything(self.history, flags):
            return check_log(self.history, pace)
        standing = changed(self.history.standing, flags)
        demand = Demand.of(trace_of_log(self.history), self.history.periods).trace
        return what_if(demand, standing, pace=pace).only_finished()

    def _replay(self, settings: Settings, pace: Pace) -> Run:
        known_s = self.trace.shortest_known_s
        kind, _, timeout = settings.policy.partition(":")
        if kind == "fixed" and max(float(timeout), settings.min_timeout_s, SHORTEST_IDLE_S) < known_s:
            raise BadInput(
                f"{self.trace.name}: it hides gaps under {known_s:g} s, and so cannot judge {settings.policy}"
            )
        return replay(self.trace, settings, pace)


def changes_anything(history: History, flags: Changes) -> bool:
    return changed(history.standing, flags) != history.standing


def changed(standing: Iterable[Event], flags: Changes) -> list[Event]:
    return [replace(e, settings=_changed(e.settings, flags)) if isinstance(e, Configure) else e for e in standing]


def _changed(settings: Settings, flags: Changes) -> Settings:
    if flags.get("profile", settings.profile) == settings.profile:
        named: Changes = {"size_known": True, "lightest_profile": None} if "profile" in flags else {}
        after_s, learned = settings.slow_after_s, learns(settings.policy)
        chosen = after_s is not None and (after_s < SLOW_AFTER_S or not learned)
        if learns(policy := flags.get("policy", settings.policy)) != learned and not chosen:
            named["slow_after_s"] = make_settings(settings.profile, policy=policy).slow_after_s
        return settings.but(**named | flags)
    kept: Changes = {"policy": settings.policy, "power": settings.power, "seed": settings.seed}
    if settings.wait_cost != make_settings(settings.profile, settings.power).wait_cost:  # somebody chose it
        kept["wait_cost"] = settings.wait_cost
    return make_settings(**{**kept, **flags})
