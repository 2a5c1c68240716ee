"""Where the service keeps things."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

GROUP = "spinwise"  # apart from root, only this group's members read the log and control the disks
PACKET_BYTES = 65536  # on the sockets
MOST_WAITING_JOBS = 1024
DEFAULT_CONFIG = Path("/etc/spinwise/spinwise.toml")
DRY_RUN_VARIABLE = "SPINWISE_DRY_RUN"  # in the unit's environment
HOOKS, MQTT_LOGIN = "hooks.d", "mqtt-login"  # beside the settings


class Dirs(NamedTuple):  # not a dataclass, because importing `dataclasses` would slow `is-awake` down
    state: Path
    runtime: Path

    @property
    def log(self) -> Path:
        return self.state / "log.db"

    @property
    def spool(self) -> Path:
        """The log's newest rows, until the state directory can be written without waking a disk."""
        return self.runtime / "spool" / "rows.jsonl"

    @property
    def status(self) -> Path:
        return self.runtime / "status.json"

    @property
    def control(self) -> Path:
        return self.runtime / "control"

    @property
    def events(self) -> Path:
        """A socket that anyone may use. It gives out the status and events, and controls no disk."""
        return self.runtime / "events"


DEFAULT_DIRS = Dirs(Path("/var/lib/spinwise"), Path("/run/spinwise"))


@contextmanager
def short_address(path: Path) -> Iterator[str]:
    """A socket's address holds only 108 bytes, and a folder's path can be longer."""
    fd = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{fd}/{path.name}"
    finally:
        os.close(fd)
