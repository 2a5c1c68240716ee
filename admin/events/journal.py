"""The unit's warnings. A line in the system's journal is a write to some disk, so it waits until that one is busy."""

import time
from collections.abc import Callable
from pathlib import Path

from spinwise.admin.events.following import Outlet, Status, Warn
from spinwise.daemon.host.linux.topology import devices_under
from spinwise.daemon.saving.held_lines import HeldLines

JUST_NOW_S = 3.0


class Journal(Outlet):
    def __init__(self, folder: Path, write: Warn, notify: Callable[[str], None]) -> None:
        self._homes, self._lines, self._notify = devices_under(folder), HeldLines(write), notify
        self._free = True  # no managed disk lies beneath. So it is at the start too, which systemd itself logs

    def warn(self, message: str) -> None:
        """Once, from any thread. `systemctl status` shows the latest at once, from memory."""
        date = f"{time.strftime('%b %d %H:%M')}: "  # either may be read long after
        self._notify(f"STATUS={date}{message}")
        if self._free:
            self._lines.add(message)
            self._lines.write()
        else:
            self._lines.add(message, date)

    def on_status(self, status: Status) -> None:
        homes = [disk for disk in status["disks"] if disk["device"] in self._homes]
        if status["running"]:  # a service that has ended may have left them asleep
            self._free = not homes
        busy = homes and all(disk["state"] == "spinning" and (disk["idle_s"] or 0.0) < JUST_NOW_S for disk in homes)
        if busy or self._free:
            self._lines.write()
