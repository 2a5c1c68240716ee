"""Which disks a name on the command line means, and whether they spin. It touches no disk.

`is-awake` runs on this alone, so it imports next to nothing.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from spinwise.admin.status import read_status
from spinwise.daemon.host.dirs import Dirs
from spinwise.learner.errors import BadInput


class Named(NamedTuple):
    device: str
    key: str  # for an order or the log: its identity if the service manages it, and else its device
    state: str = "unknown"
    group: str | None = None
    managed: bool = False
    label: str = ""


class Board:
    """What the service says now, or else which disks it last had."""

    def __init__(self, dirs: Dirs) -> None:
        self.pid, self._disks = 0, list[dict[str, Any]]()
        with suppress(OSError, BadInput):
            status = read_status(dirs)
            self.pid, self._disks = status["pid"] if status["running"] else 0, status["disks"]

    @property
    def managed(self) -> list[Named]:
        disks = self._disks if self.pid else []
        return [Named(d["device"], d["identity"], d["state"], d["group"], True, d["label"]) for d in disks]

    def named(self, name: str) -> list[Named]:
        """The disks beneath a name. Of a pool with a solid-state cache, only those that can sleep."""
        if exact := [disk for disk in self._disks if name in (disk["identity"], disk["device"], disk.get("serial"))]:
            return [self._on(exact[0]["device"])]
        from spinwise.daemon.host.linux.naming import Resolver, can_sleep

        spins = {os.path.basename(disk.device): disk.state == "spinning" for disk in self.managed}
        meaning = Resolver(spins).resolve(name)
        if not meaning.disks:
            raise BadInput(f"{name}: {meaning.fault or 'no such disk is plugged in'}")
        resting = [disk for disk in meaning.disks if disk in spins or can_sleep(disk)]
        return [self._on(f"/dev/{disk}") for disk in sorted(resting or meaning.disks)]

    def _on(self, device: str) -> Named:
        return next((disk for disk in self.managed if disk.device == device), Named(device, device))


def disks_named(dirs: Dirs, name: str) -> list[str]:
    """For each disk beneath a name: its identity if the running service manages it, and else its device."""
    return [disk.key for disk in Board(dirs).named(name)]


def state_of(states: Iterable[str]) -> str:
    """Of several disks together: using them wakes one if any of them sleeps."""
    each = set(states)
    return "standby" if "standby" in each else "spinning" if each == {"spinning"} else "unknown"
