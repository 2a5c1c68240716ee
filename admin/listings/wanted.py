"""What the service wants of the keeper. daemon/ipc/listings.py writes it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple


class Wanted(NamedTuple):
    limit_mb: int | None
    kept: frozenset[str]  # the kernel's names for the disks with keep_listings
    spins_until_s: Mapping[str, float | None]  # for every managed disk, in seconds since boot
    owner: int  # the service's user

    @property
    def disks(self) -> dict[str, bool]:
        """Each managed disk, and whether its listings are kept."""
        return {name: name in self.kept for name in self.spins_until_s}


def read_wanted(path: Path) -> Wanted | None:
    """None while the setting is off, or the service does not run."""
    try:
        told, owner = json.loads(path.read_bytes()), path.stat().st_uid
    except FileNotFoundError:
        return None
    kept = frozenset(name for name, disk in told["disks"].items() if disk["keep"])
    return Wanted(told["limit_mb"], kept, {name: disk["spins_until_s"] for name, disk in told["disks"].items()}, owner)
