"""The containers whose names are to be looked up while they still run, since a removed container has none. Pure."""

from dataclasses import dataclass

MOST_KEPT = 256
MOST_TRIES = 12  # The name cannot be read while its disk rests, and some engines keep it where it is not found.
FIRST_RETRY_S = 1.0  # Each later pause is twice as long.
PREFIXES = ("docker-", "libpod-")


@dataclass
class Tries:
    count: int = 0
    next_s: float = 0.0


class Unnamed:
    def __init__(self) -> None:
        self._tries: dict[str, Tries] = {}  # by unit, with the one that was seen last at the end
        self._wanted: list[str] = []

    def see(self, unit: str, now_s: float) -> None:
        """A program in this unit has used a disk."""
        if not unit.startswith(PREFIXES):
            return
        tries = self._tries[unit] = self._tries.pop(unit, Tries())
        if len(self._tries) > MOST_KEPT:
            del self._tries[next(iter(self._tries))]
        if tries.count < MOST_TRIES and now_s >= tries.next_s:
            tries.next_s = now_s + FIRST_RETRY_S * 2**tries.count
            tries.count += 1
            self._wanted.append(unit)

    def take_wanted(self) -> list[str]:
        wanted, self._wanted = self._wanted, []
        return wanted

    def on_named(self, unit: str) -> None:
        if tries := self._tries.get(unit):
            tries.count = MOST_TRIES
