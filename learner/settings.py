"""The profiles, and the settings that one disk runs under."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from spinwise.learner.errors import BadInput

Power = Literal["battery", "mains"]

DAY_S = 86_400.0
SERVICE_LIFE_DAYS = 1827  # five years, and the one day's worth that a full bucket adds
LAPTOP_MAINS_MIN_TIMEOUT_S = 60.0  # on mains a wait matters more than a watt


@dataclass(frozen=True)
class Settings:
    profile: str
    idle_w: float
    standby_w: float
    break_even_s: float
    min_timeout_s: float
    cycles_per_day: float | None  # None: unlimited
    rated_cycles: int
    spin_up_s: float
    policy: str = "auto"
    power: Power = "battery"
    wait_cost: float = 0.0  # spinning seconds that the user would pay to avoid one second of waiting
    size_known: bool = True  # if not, watt-hours are shown as a range
    seed: int = 0

    @property
    def stop_price_s(self) -> float:
        """What a stop costs in the policy's eyes: its energy, and the wait that it causes."""
        return self.break_even_s + self.wait_cost * self.spin_up_s

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)


PROFILES = {
    # Hitachi Travelstar 5K320 and Seagate Constellation ES.2, from their makers' manuals.
    "laptop": Settings("laptop", 0.55, 0.20, 26.0, 5.0, 100.0, rated_cycles=300_000, spin_up_s=2.5),
    "desktop": Settings("desktop", 6.98, 1.47, 54.0, 30.0, 24.0, rated_cycles=50_000, spin_up_s=13.5),
}


def make_settings(profile: str = "laptop", power: Power = "battery", **chosen: Any) -> Settings:
    """A profile's settings on a power source, with `chosen` fields on top."""
    base = PROFILES[profile].but(power=power)
    if profile == "laptop" and power == "mains":
        base = base.but(min_timeout_s=LAPTOP_MAINS_MIN_TIMEOUT_S)
    if "rated_cycles" in chosen and base.cycles_per_day is not None:
        base = base.but(cycles_per_day=min(base.cycles_per_day, float(chosen["rated_cycles"] // SERVICE_LIFE_DAYS)))
    settings = base.but(**chosen)
    if settings.idle_w <= settings.standby_w:
        raise BadInput(f"idle_w ({settings.idle_w:g}) must be more than standby_w ({settings.standby_w:g})")
    return settings
