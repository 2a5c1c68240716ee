"""Tokens reserved ahead, so that a power cut can lose some and return none.

Each save writes a floor for each disk's budget into the log, and no stop takes a budget below the floor that the log
is known to hold. After a power cut the budget starts from there.
"""

from collections.abc import Mapping
from enum import Enum, auto

from spinwise.daemon.log.store import Store

_ROUNDING = 1e-9


class Renewal(Enum):
    """When a disk's reserve can be written again."""

    AT_ANY_TIME = auto()
    AT_EACH_WAKE = auto()  # the log is on this very disk
    BY_CHANCE = auto()  # it waits for another disk to be used, which can take days


def tokens_for(per_day: float, renewal: Renewal) -> float:
    """Enough to last until the next save, and no more, since a power cut loses them."""
    few = min(per_day // 12, 2.0)
    # With none, a save comes just before each stop.
    return {Renewal.AT_ANY_TIME: few, Renewal.AT_EACH_WAKE: max(few, 1.0)}.get(renewal, max(per_day / 2, 2.0))


def covers(store: Store, disk: int, level: float) -> bool:
    """Whether the disk's budget may go down to this level."""
    floor = (store.get("reserved") or {}).get(str(disk))
    return floor is not None and max(level, 0.0) >= floor - _ROUNDING


def propose(store: Store, floors: Mapping[int, float]) -> None:
    """Before a save. Until it has succeeded, the log may hold the old floors or the new."""
    new, old = {str(disk): floor for disk, floor in floors.items()}, store.get("reserved") or {}
    store.set("reserved", {disk: max(floor, old[disk]) for disk, floor in new.items() if disk in old})
    store.set("reserve", new)
