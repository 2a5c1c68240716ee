"""How many stops a day a disk can afford, by what it has left and by what a stop adds. Pure."""

import math
from typing import NamedTuple

from spinwise.daemon.quirks import Quirks
from spinwise.learner.settings import PROFILES, SERVICE_LIFE_DAYS, Settings

SHORTEST_WATCH_DAYS = 3.0  # a shorter watch does not show how often a disk starts or parks by itself
LEAST_PARKS_PER_DAY = 2.0  # some disks that never park when idle unload their heads once a day for upkeep
NO_PARKING_APM = 254  # the highest APM level. Only "disabled" is above it
MOST_RATED_HEAD_LOADS = 600_000  # on any data sheet, though some gauges run to a million
MOST_CYCLES_PER_HOUR = 720  # a raw count that rises faster has another number packed into it
FULL_GAUGES = (100, 200)  # a normalised SMART value, here called a gauge, falls from one of these


class Allowance(NamedTuple):
    stops_per_day: float
    worn: str | None  # the reason, if the disk can afford no stop


class Count(NamedTuple):
    """Starts or head loads: how many the disk has made, and how many it is rated for."""

    name: str
    used: int
    rated: int

    @property
    def left_per_day(self) -> float:
        return (self.rated - self.used) / SERVICE_LIFE_DAYS

    def __str__(self) -> str:
        return f"it has done {self.used:,} {self.name}, and is taken to be rated for {self.rated:,}"


def allowance(quirks: Quirks, settings: Settings) -> Allowance:
    """The most stops that last five years. Each costs a start, and a head load unless the disk would have parked."""
    starts = _starts(quirks, settings)
    own_starts_per_day = quirks.own_starts / max(quirks.watched_days, SHORTEST_WATCH_DAYS)
    why = str(starts)
    if own_starts_per_day >= 1 and starts.left_per_day > 0:
        why += f", and makes {own_starts_per_day:,.0f} more a day by itself"
    limits = [(starts.left_per_day - own_starts_per_day, why)]
    if not _parks_within(quirks, settings, settings.min_timeout_s):
        # The disk's timer and our stops both pick the longest idle periods, so that many stops add no head load.
        free_per_day = _parks_per_day(quirks, settings) if _timer_s(quirks) else 0.0
        loads = _head_loads(quirks, settings)
        why = f"{loads}. It would not park by itself as soon as a stop does"
        limits.append((max(loads.left_per_day, free_per_day), why))
    per_day, why = min(limits)
    if per_day >= 1:
        return Allowance(float(math.floor(per_day)), None)
    laptop = "" if settings.size_known else ', or profile = "laptop" if it is a laptop\'s'
    return Allowance(
        0.0, f"{why}, so it is not stopped. If its data sheet allows more, set rated_cycles for it{laptop}"
    )


def affords_slowing(quirks: Quirks, settings: Settings) -> bool:
    """Low RPM unloads the heads. Our slowings count among the disk's own parks, so slowing ends once they are many."""
    stops_per_day = 0.0 if settings.policy == "never" else settings.cycles_per_day or 0.0
    spare = _head_loads(quirks, settings).left_per_day - stops_per_day - _parks_per_day(quirks, settings)
    return spare >= 1 or _parks_within(quirks, settings, settings.slow_after_s or 0.0)


def parking_wear(quirks: Quirks, settings: Settings) -> str | None:
    """A sentence, if the disk's own parking takes it past its rated head loads within five years."""
    loads, per_day = _head_loads(quirks, settings), _parks_per_day(quirks, settings)
    # If the disk's parking timer is off, the parks that were counted are our own slowings.
    if _timer_s(quirks) == 0 or per_day < max(loads.left_per_day, LEAST_PARKS_PER_DAY):
        return None
    seen = "a day" if quirks.watched_days >= SHORTEST_WATCH_DAYS else "for each day of running"
    years = (loads.rated - loads.used) / per_day / 365.25
    when = "It is past that" if years <= 0 else f"It gets there in {years:.1f} years"
    return f"The disk parks its heads by itself about {per_day:,.0f} times {seen}: {loads}. {when}."


def _timer_s(quirks: Quirks) -> float | None:
    """The idle time after which the disk says that it parks: 0 for never, and None if it states no such timer."""
    return quirks.idle_b_s if quirks.conditions_enabled else None


def _parks_within(quirks: Quirks, settings: Settings, idle_s: float) -> bool:
    """True if the disk parks its heads by itself within this much idle time."""
    timer_s = _timer_s(quirks)
    if timer_s is None:  # a disk that states no timer, and parks at all, does so within seconds
        return _parks_per_day(quirks, settings) >= LEAST_PARKS_PER_DAY
    return 0 < timer_s <= idle_s


def _parks_per_day(quirks: Quirks, settings: Settings) -> float:
    """Head loads without a start. The lifetime's rate stands in for the days that have not been watched yet."""
    lifetime = 0.0
    switched_off = _timer_s(quirks) == 0 or (quirks.apm or 0) >= NO_PARKING_APM
    if quirks.hours and not switched_off:
        parks = _head_loads(quirks, settings).used - _starts(quirks, settings).used
        lifetime = max(parks, 0) * 24 / max(quirks.hours, 24)
    unwatched_days = max(SHORTEST_WATCH_DAYS - quirks.watched_days, 0.0)
    seen = max(quirks.own_head_loads - quirks.own_starts, 0.0)
    return (seen + lifetime * unwatched_days) / (quirks.watched_days + unwatched_days)


def _starts(quirks: Quirks, settings: Settings) -> Count:
    return _count("starts", quirks.starts or 0, quirks.starts_normalised, settings.rated_cycles, quirks)


def _head_loads(quirks: Quirks, settings: Settings) -> Count:
    """Where nobody has stated a rating, the fall of the disk's gauge may show a higher one than the profile's."""
    gauge = quirks.head_loads_normalised
    loads = _count("head loads", quirks.head_loads or 0, gauge, settings.rated_head_loads, quirks)
    if quirks.rated_head_loads is not None or settings.rated_cycles != PROFILES[settings.profile].rated_cycles:
        return loads
    # A gauge that is still full, or has reached its floor of 1, shows no rating.
    if gauge is None or gauge in FULL_GAUGES or not 1 < gauge < FULL_GAUGES[-1]:
        return loads
    # A gauge under 100 may have fallen from 100 or from 200. The second gives the lower rating, and so is assumed.
    shown = loads.used * FULL_GAUGES[-1] // (FULL_GAUGES[-1] - gauge + 1)
    return loads._replace(rated=max(loads.rated, min(shown, MOST_RATED_HEAD_LOADS)))


def _count(name: str, used: int, gauge: int | None, rated: int, quirks: Quirks) -> Count:
    """A raw count that cannot be true is replaced by what the gauge shows."""
    if gauge and quirks.hours is not None and used > MOST_CYCLES_PER_HOUR * (quirks.hours + 1):
        full = next((full for full in FULL_GAUGES if gauge <= full), gauge)
        used = rated * (full - gauge) // (full - 1)
    return Count(name, used, rated)
