"""When a stop is due, within the minimum timeout and the budget. The service, replay and the demo all drive it."""

import math
from enum import Enum, auto
from typing import Any

from spinwise.learner.budget import Budget
from spinwise.learner.energy import SHORTEST_IDLE_S
from spinwise.learner.events import (
    Boot,
    Busy,
    Cap,
    Checkpoint,
    Configure,
    Cut,
    DryRun,
    Event,
    Failed,
    Hold,
    Idle,
    Off,
    Quiet,
    Slow,
    Spinning,
    StopOrder,
)
from spinwise.learner.late import LateStops
from spinwise.learner.policies.base import Situation
from spinwise.learner.policies.registry import make_policy
from spinwise.learner.settings import PROFILES, Settings
from spinwise.learner.state import BUDGET, SETTINGS, by_keys


class Phase(Enum):
    BUSY = auto()
    IDLE = auto()
    STOPPED = auto()


class Controller:
    def __init__(self, settings: Settings | None = None) -> None:
        """Without settings it stops nothing until it is told some."""
        self.settings = PROFILES["desktop"].but(policy="never", cycles_per_day=None)
        self.policy = make_policy(self.settings.policy, self.settings.seed)
        self.budget = Budget()
        self.dry = False
        self._other_budget = Budget()  # the real one during a dry run, and otherwise the dry run's
        self._taken = 0.0  # by the last stop
        self.phase = Phase.BUSY
        self.held = False
        self.spinning = True
        self.timeout_s = math.inf  # of the present idle period, or else the last
        self._retry_s = -math.inf
        self._slow_from_s = math.inf  # the earliest time for slowing. Infinite once this period has had it
        self._situation: Situation | None = None
        self._late = LateStops()
        self._shelf: dict[str, dict[str, Any]] = {}  # what policies that are not in use have learned
        if settings is not None:
            self.tell(Configure(0.0, settings))

    @property
    def due_s(self) -> float:
        """When the disk is to be stopped if it stays quiet. Every limit on a stop meets here."""
        if not self._free or self._situation is None:
            return math.inf
        return max(self._situation.at_s + self.timeout_s, self.budget.next_stop_s, self._retry_s)

    @property
    def slow_due_s(self) -> float:
        """When the disk is to be slowed if it stays quiet. A stop that is due by then comes first, and ends this."""
        if not self._free or self._situation is None or self.settings.slow_after_s is None:
            return math.inf
        return max(self._situation.at_s + self.settings.slow_after_s, self._slow_from_s)

    @property
    def _free(self) -> bool:
        return self.phase is Phase.IDLE and self.spinning and not self.held

    @property
    def real_budget(self) -> Budget:
        return self._other_budget if self.dry else self.budget

    def tell(self, event: Event) -> bool:
        """Returns whether to stop the disk now."""
        if isinstance(event, (Failed, Hold, Spinning, Configure)):  # nothing is dated before what allowed it
            self._slow_from_s = max(self._slow_from_s, event.at_s)
        match event, self.phase:
            case Idle(at_s, burst), Phase.BUSY:
                self._choose(Situation.of(at_s, burst, self.settings, self.budget))
                self.phase, self._slow_from_s = Phase.IDLE, at_s
            case Slow(), _:
                self._slow_from_s = math.inf
            case Quiet(at_s), Phase.IDLE if at_s >= self.due_s:
                return self._stop(at_s)
            case StopOrder(at_s), Phase.IDLE:
                return self._stop(at_s)
            case Failed(at_s, retry_in_s, refund), Phase.STOPPED:
                self.budget = self.budget.add(at_s, self._taken if refund else 0.0)
                self._retry_s = at_s + retry_in_s
                self.phase = Phase.IDLE
            case Busy(at_s), Phase.IDLE | Phase.STOPPED:
                self._learn(at_s)
                self.phase = Phase.BUSY
            case Cut(), _:
                self.phase = Phase.BUSY
            case Hold(at_s, held), _:
                self.held = held
                self._retry_s = max(self._retry_s, at_s)  # a stop that was held back is not dated into the hold
            case Spinning(at_s, spinning), _:
                self.spinning, self._retry_s = spinning, max(self._retry_s, at_s)
            case Configure(at_s, settings), _:
                self._configure(at_s, settings)
            case Cap(at_s, level), _:
                self.budget = self.budget.capped(at_s, level)
            case Boot(at_s), _:
                self.budget, self._other_budget = self.budget.booted(at_s), self._other_budget.booted(at_s)
            case Off(at_s, off_s), _:
                self.budget = self.budget.after_time_off(at_s, off_s)
                self._other_budget = self._other_budget.after_time_off(at_s, off_s)
                self._retry_s = max(self._retry_s, at_s)  # no stop is dated before its token
            case DryRun(_, dry), _ if dry != self.dry:
                self.dry, self.budget, self._other_budget = dry, self._other_budget, self.budget
            case Checkpoint(_, state), _:
                self._load(state)
        return False

    def learn_if_short(self, idle: Idle, end_s: float) -> bool:
        """For a replay: all of an idle period that ends before any decision could be due, without choosing a timeout.

        It returns False, and does nothing, for a longer one.
        """
        settings = self.settings
        stop_s = max(idle.at_s + settings.min_timeout_s, self.budget.next_stop_s)
        if self.phase is not Phase.BUSY or end_s > min(stop_s, idle.at_s + (settings.slow_after_s or math.inf)):
            return False
        self._situation = Situation.of(idle.at_s, idle.burst, settings, self.budget)
        self._learn(end_s)
        return True

    def save(self) -> dict[str, Any]:
        """Plain data for a `Checkpoint`."""
        return {
            "settings": by_keys(self.settings, SETTINGS),
            "budget": by_keys(self.budget, BUDGET),
            "dry": self.dry,
            "other_budget": by_keys(self._other_budget, BUDGET),
            "phase": self.phase.name,
            "held": self.held,
            "spinning": self.spinning,
            "timeout_s": self.timeout_s,
            "retry_s": self._retry_s,
            "slow_from_s": self._slow_from_s,
            "situation": self._situation and self._situation.save(),
            "long_gaps_s": list(self._late.gaps_s),
            "learned": self._learned(),
        }

    def _choose(self, situation: Situation) -> None:
        self._situation = situation
        wanted_s = self.policy.choose(situation)
        # A policy that has lost its way keeps the disk spinning.
        self.timeout_s = math.inf if math.isnan(wanted_s) else max(float(wanted_s), situation.min_timeout_s)
        if not self.policy.decides_late_stops:
            self.timeout_s = self._late.timeout_s(self.timeout_s, situation)

    def _learn(self, end_s: float) -> None:
        if self._situation is None or (gap_s := end_s - self._situation.at_s) < SHORTEST_IDLE_S:
            return
        self.policy.learn(self._situation, gap_s)
        if not self.policy.decides_late_stops:
            self._late.learn(self._situation, gap_s)

    def _stop(self, at_s: float) -> bool:
        self._taken = self.budget.price_at(at_s)
        self.budget = self.budget.add(at_s, -self._taken)
        self.phase = Phase.STOPPED
        return True

    def _configure(self, at_s: float, settings: Settings) -> None:
        self.budget = self.budget.resized(at_s, settings.cycles_per_day)
        if settings.policy != self.settings.policy:
            self._use(settings, self._learned())
        self.settings = settings
        self._retry_s = at_s  # new settings may be the cure for what failed
        if self.phase is not Phase.BUSY and self._situation is not None:
            self._choose(Situation.of(self._situation.at_s, self._situation.burst, settings, self.budget))

    def _learned(self) -> dict[str, dict[str, Any]]:
        state = self.policy.save()
        return {**self._shelf, self.settings.policy: state} if state else dict(self._shelf)

    def _use(self, settings: Settings, learned: dict[str, dict[str, Any]]) -> None:
        self._shelf = dict(learned)
        self.policy = make_policy(settings.policy, settings.seed)
        if settings.policy in self._shelf:
            self.policy.load(self._shelf.pop(settings.policy))

    def _load(self, state: dict[str, Any]) -> None:
        self.settings = Settings(**state["settings"])
        self.budget = Budget(**state["budget"])
        self.dry, self._other_budget = state.get("dry", False), Budget(**state.get("other_budget", {}))
        self.phase = Phase[state["phase"]]
        self.held, self.spinning = state["held"], state.get("spinning", True)
        self.timeout_s = state["timeout_s"]
        self._retry_s = state["retry_s"]
        self._slow_from_s = state.get("slow_from_s", math.inf)
        self._situation = state["situation"] and Situation.from_dict(state["situation"])
        self._late = LateStops(state.get("long_gaps_s", ()))
        self._use(self.settings, state["learned"])
