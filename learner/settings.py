"""The profiles, and the settings that one disk runs under."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self

from spinwise.learner.errors import BadInput

Power = Literal["battery", "mains"]

LEARNER_REVISION = 4  # goes up whenever a policy that learns would decide the same events differently
DAY_S = 86_400.0
SERVICE_LIFE_DAYS = 1828  # five years with two leap days, and the one day's worth that a full bucket adds
PATIENT_TIMEOUT_S = 180.0  # outlasts the pauses of a player that reads ahead
PATIENT_CYCLES_PER_DAY = 24.0
SLOW_AFTER_S = 600.0  # by when hd-idle would have stopped the disk
LEAST_SLOW_AFTER_S = 240.0  # the shortest default timer for idle_c that Seagate gives a disk

# Low RPM on the Constellation ES.2, in proportion to its watts above standby. Other disks are taken to be alike.
_SLOW_SHARE = (3.70 - 1.47) / (5.38 - 1.47)
_SPEED_UP_BREAK_EVEN_S = 63 / (5.38 - 1.47)


@dataclass(frozen=True)
class Settings:
    profile: str
    idle_w: float
    standby_w: float
    break_even_s: float
    min_timeout_s: float
    cycles_per_day: float | None  # None: unlimited
    rated_cycles: int  # starts. Each loads the heads too, so this is the lesser of the two ratings
    spin_up_s: float
    policy: str = "auto"
    power: Power = "battery"
    wait_cost: float = 28.0  # spinning seconds that the user would pay to avoid one second of waiting
    size_known: bool = True  # if not, watt-hours are shown as a range
    seed: int = 0
    rated_head_loads: int = 300_000
    learner_revision: int = 1  # of the learner that ran under these settings. The first stored none
    slow_after_s: float | None = None  # None: it is never slowed
    slow_w: float = math.nan  # this and the next follow the other watts, unless they are given
    speed_up_j: float = math.nan
    speed_up_s: float = 3.2
    lightest_profile: str | None = None  # for a disk that fits no class: the low end of its range

    def __post_init__(self) -> None:
        # Where only the lesser rating is given, the other is at least that.
        object.__setattr__(self, "rated_head_loads", max(self.rated_head_loads, self.rated_cycles))
        if math.isnan(self.slow_w):
            object.__setattr__(self, "slow_w", round(self.standby_w + _SLOW_SHARE * self.above_standby_w, 4))
        if math.isnan(self.speed_up_j):
            object.__setattr__(self, "speed_up_j", round(_SPEED_UP_BREAK_EVEN_S * self.above_standby_w, 4))

    @property
    def above_standby_w(self) -> float:
        return self.idle_w - self.standby_w

    @property
    def wait_price_s(self) -> float:
        return self.wait_cost * self.spin_up_s

    @property
    def stop_price_s(self) -> float:
        """What a stop costs in the policy's eyes: its energy, and the wait that it causes."""
        return self.break_even_s + self.wait_price_s

    def but(self, **changes: Any) -> Self:
        if changes.keys() & {"idle_w", "standby_w"}:
            changes = {"slow_w": math.nan, "speed_up_j": math.nan} | changes
        return replace(self, **changes)


_profile = partial(Settings, learner_revision=LEARNER_REVISION)
_large = partial(_profile, min_timeout_s=PATIENT_TIMEOUT_S, cycles_per_day=PATIENT_CYCLES_PER_DAY, rated_cycles=50_000)

PROFILES = {
    # Hitachi Travelstar 5K320 and Seagate Constellation ES.2, from their makers' manuals.
    # A short wait stalls a film too. At this cost its first timeout outlasts a player's pause.
    "laptop": _profile("laptop", 0.55, 0.20, 26.0, 5.0, 100.0, rated_cycles=300_000, spin_up_s=2.5, wait_cost=120.0),
    "desktop": _large("desktop", 6.98, 1.47, 54.0, spin_up_s=13.5),
    # The same ES.2, resting with its heads parked (idle_b).
    "server": _large("server", 5.38, 1.47, 76.0, spin_up_s=13.5, slow_after_s=SLOW_AFTER_S),
    # Seagate Pipeline HD.2, of 5,900 rpm with two platters. Its start draws 24 W, for what is taken to be as long.
    "green": _large("green", 3.83, 0.70, 100.0, spin_up_s=13.5),
}


def learns(policy: str) -> bool:
    """Whoever names a timeout, or none, has said what the disk is to do, so it is not slowed unasked."""
    return policy != "never" and not policy.startswith("fixed:")


def make_settings(profile: str = "laptop", power: Power = "battery", **chosen: Any) -> Settings:
    """A profile's settings on a power source, with `chosen` fields on top."""
    base = PROFILES[profile].but(power=power)
    if power == "mains":  # a wait matters more than a watt, whatever the disk
        base = base.but(min_timeout_s=PATIENT_TIMEOUT_S, cycles_per_day=PATIENT_CYCLES_PER_DAY)
    if "rated_head_loads" in chosen:
        chosen["rated_cycles"] = min(chosen.get("rated_cycles", base.rated_cycles), chosen["rated_head_loads"])
    if "rated_cycles" in chosen and base.cycles_per_day is not None:
        base = base.but(cycles_per_day=min(base.cycles_per_day, float(chosen["rated_cycles"] // SERVICE_LIFE_DAYS)))
    if not learns(chosen.get("policy", base.policy)):
        base = base.but(slow_after_s=None)
    settings = base.but(**chosen)
    if settings.idle_w <= settings.standby_w:
        raise BadInput(f"idle_w ({settings.idle_w:g}) must be more than standby_w ({settings.standby_w:g})")
    if not settings.standby_w <= settings.slow_w <= settings.idle_w:
        between = f"standby_w ({settings.standby_w:g}) and idle_w ({settings.idle_w:g})"
        raise BadInput(f"slow_w ({settings.slow_w:g}) must lie between {between}")
    return settings
