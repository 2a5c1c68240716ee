"""The interface between the controller and a policy."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

from spinwise.learner.budget import Budget
from spinwise.learner.energy import SHORTEST_IDLE_S
from spinwise.learner.events import Burst
from spinwise.learner.settings import DAY_S, Settings
from spinwise.learner.state import BURST, SITUATION, by_keys


class Situation(NamedTuple):
    """All that a policy may know when an idle period begins. The settings can differ from one to the next."""

    at_s: float  # not the wall clock: it keeps the length of a day, but not its hour
    burst: Burst
    stop_price_s: float
    min_timeout_s: float
    stops_left: float
    stops_per_day: float | None  # None: unlimited
    wait_price_s: float = 0.0  # the part of the stop's price that is for the wait

    @classmethod
    def of(cls, at_s: float, burst: Burst, settings: Settings, budget: Budget) -> Self:
        floor_s, left = max(settings.min_timeout_s, SHORTEST_IDLE_S), budget.level_at(at_s)
        return cls(at_s, burst, settings.stop_price_s, floor_s, left, budget.per_day, settings.wait_price_s)

    @property
    def refill_s(self) -> float:
        """The time that one token takes to come back."""
        if self.stops_per_day is None:
            return 0.0
        return DAY_S / self.stops_per_day if self.stops_per_day >= 1 else math.inf

    @property
    def token_in_s(self) -> float:
        """How long it is until the budget allows a stop. A bucket that is smaller than a token never does."""
        return 0.0 if self.stops_left >= 1 else (1 - self.stops_left) * self.refill_s

    def save(self) -> dict[str, Any]:
        return by_keys(self, SITUATION) | {"burst": by_keys(self.burst, BURST)}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        return cls(**{**fields, "burst": Burst(**fields["burst"])})


class Policy(ABC):
    """Proposes timeouts. The controller, not the policy, keeps the minimum timeout and the budget."""

    # The controller keeps any other policy from spending a late token on the end of a gap. See `learner/late.py`.
    decides_late_stops = False

    @abstractmethod
    def choose(self, situation: Situation) -> float:
        """A timeout in seconds, or infinity. It may be called again, or never be followed by `learn`."""

    @abstractmethod
    def reason(self) -> str:
        """Why it chose the last timeout, in one line."""

    def learn(self, situation: Situation, gap_s: float) -> None:  # noqa: B027 (not every policy learns)
        """The idle period that began in `situation` lasted `gap_s`."""

    def save(self) -> dict[str, Any]:
        """Plain JSON data of bounded size. After `load`, a new policy behaves exactly as this one would."""
        return {}

    def load(self, state: dict[str, Any]) -> None:  # noqa: B027
        """Takes what `save` gave, in this or any earlier release."""
