"""Tells the keeper of listings which disks it is wanted for, and until when each may be read without waking it."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from spinwise.daemon.core import questions
from spinwise.daemon.core.disk import Disk
from spinwise.daemon.core.group_state import GroupState
from spinwise.daemon.host import private

STILL_SPINS_S = 25.0  # after a disk was known to spin. This is shorter than any disk's own standby timer
STEP_S = 8.0  # times are rounded down to this, so that the file is not written for every request


class WantedFile:
    def __init__(self, path: Path, say: Callable[[str], None], on_wanted: Callable[[], None] | None) -> None:
        """`on_wanted` starts the keeper, where systemd does not."""
        self._path, self._say, self._on_wanted = path, say, on_wanted
        self._states: Sequence[GroupState] = ()
        self._limit_mb: int | None = None
        self._written: dict[str, Any] | None = None

    def place(self, states: Sequence[GroupState], limit_mb: int | None) -> None:
        """Whenever the disks or the settings may have changed."""
        is_wanted = any(disk.plan.keep_listings for state in states for disk in state.group.disks)
        self._states, self._limit_mb, self._written = states if is_wanted else (), limit_mb, None
        # The folder is made in any case, or systemd would watch the whole runtime directory for it.
        with suppress(OSError):
            self._path.parent.mkdir(exist_ok=True)
            self._path.parent.chmod(0o755)
            if not is_wanted:
                self._path.unlink(missing_ok=True)

    def restore(self) -> None:
        """The runtime directory has lost files."""
        self.place(self._states, self._limit_mb)

    def tend(self, offset_s: float, leaving: bool = False) -> None:
        """`offset_s` is how far the service's clock is ahead of the time since boot."""
        if not self._states:
            return
        disks = {
            Path(disk.info.device).name: {
                "keep": disk.plan.keep_listings,
                "spins_until_s": None if leaving else _spins_until_s(state, disk, offset_s),
            }
            for state in self._states
            for disk in state.group.disks
        }
        wanted = {"limit_mb": self._limit_mb, "disks": disks}
        if wanted == self._written:
            return
        try:
            with private.replacing(self._path, 0o644) as file:
                file.write(json.dumps(wanted).encode())
            self._written = wanted
            if self._on_wanted and not leaving:
                self._on_wanted()
        except OSError as error:
            self._say(f"{self._path}: {error.strerror}")

    def close(self, restarting: bool) -> None:
        """The locks outlast a restart, since taking them again has to wait until each disk spins."""
        if restarting:
            self.tend(0.0, leaving=True)
            self._states = ()
        else:
            self.place((), None)


def _spins_until_s(state: GroupState, disk: Disk, offset_s: float) -> float | None:
    """None from the moment that a stop or a slowing is begun."""
    spun_s = questions.last_spinning_s(disk)
    if spun_s is None or state.stopping.at_work or not questions.is_ready(disk):
        return None
    return (spun_s + STILL_SPINS_S - offset_s) // STEP_S * STEP_S
