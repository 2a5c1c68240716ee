"""What the log cannot say of the machine, and the advice needs."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from spinwise.learner.records import Cause

RUNTIMES = ("docker", "libpod")
SHORT_ID_DIGITS = 12  # as `docker ps` shows it


class Listings(NamedTuple):
    """Whether a disk's folders can be kept in memory."""

    kinds: tuple[str, ...]  # the types of its file systems
    refusal: str = ""  # a sentence, if they cannot
    done: bool = False  # keep_listings is on, and nothing stands in its way
    what: str = ""  # sentences about the fix
    costs: str = ""
    lines: tuple[str, ...] = ()  # what is left for the owner
    automatic: bool = False  # `doctor --fix` can turn it on


@dataclass(frozen=True)
class Machine:
    timed: Collection[str] = ()  # the services that a systemd timer starts, as in "backup.service" or "borg@.service"
    waiting: Collection[str] = ()  # those of them that are behind `when-awake` already
    containers: Mapping[str, str] = field(default_factory=dict)  # their names, by id
    program: str = "spinwise"  # as cron and systemd will find it
    listings: Callable[[str, str], Listings | None] = lambda device, identity: None  # None: it is not mounted here

    def knowing(self, causes: Iterable[Cause]) -> Self:
        """With the names that the service has logged, for containers that have been removed since."""
        logged = {container_id(cause.unit) or "": cause.container for cause in causes if cause.container}
        return replace(self, containers={**logged, **self.containers})

    def has_a_timer(self, unit: str) -> bool:
        return unit in self.timed or re.sub(r"@.*\.", "@.", unit) in self.timed

    def container(self, unit: str) -> str | None:
        """The container that a logged unit stands for: its name, or else its short id."""
        if unit.startswith("lxc.payload."):
            return unit.removeprefix("lxc.payload.")
        if digits := container_id(unit):
            return self.containers.get(digits, digits[:SHORT_ID_DIGITS])
        return None

    def place(self, unit: str) -> str:
        """A unit as its owner knows it."""
        name = self.container(unit)
        return f"container {name}" if name else unit


def container_id(unit: str) -> str | None:
    found = re.fullmatch(r"(\w+)-([0-9a-f]{64})\.scope", unit)
    return found[2] if found and found[1] in RUNTIMES else None
