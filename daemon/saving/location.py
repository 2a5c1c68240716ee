"""The hard disks under a directory, and whether a write there would wake one."""

import math
from collections.abc import Sequence
from contextlib import suppress

from spinwise.daemon.host.counters import Stat
from spinwise.daemon.host.interface import DiskInfo, Host, Port
from spinwise.daemon.roster import Managed

JUST_NOW_S = 3.0  # shorter than any disk's own timer
IN_A_BURST_S = 0.5


class LogLocation:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.managed: list[Managed] = []
        self.unmanaged: list[Port] = []  # something else may put them to sleep
        self._stats: list[bytes] = []
        self._looked_s = self._used_s = -math.inf

    @property
    def resting(self) -> bool:
        return any(managed.resting for managed in self.managed)

    def place(self, devices: set[str], groups: Sequence[Managed], left_alone: Sequence[DiskInfo]) -> None:
        self.close()
        self.managed = [group for group in groups if not devices.isdisjoint(group.samplers)]
        for disk in left_alone:
            if disk.device in devices and disk.rotational and disk.bus not in ("loop", "other"):
                with suppress(OSError):
                    self.unmanaged.append(self._host.open(disk))

    def look(self, now_s: float) -> None:
        """At the unmanaged disks. They are in use if each has just moved data: a mere command wakes none."""
        if not self.unmanaged:
            return
        before = self._stats if now_s < self._looked_s + JUST_NOW_S else []
        with suppress(OSError):
            self._stats, self._looked_s = [port.read_sysfs().stat for port in self.unmanaged], now_s
            pairs = zip(before, self._stats, strict=False)
            if before and all(a != b and Stat.parse(b).since(Stat.parse(a)).sectors for a, b in pairs):
                self._used_s = now_s

    def spinning(self, now_s: float) -> bool:
        """By evidence that is fresh, since a disk's own timer may stop it."""
        spun_s = [managed.spun_s for managed in self.managed] + [self._used_s] * bool(self.unmanaged)
        return not self.resting and min(spun_s, default=now_s) >= now_s - JUST_NOW_S

    def in_use(self, now_s: float) -> bool:
        requested = not self.managed or any(m.group.requested_s >= now_s - IN_A_BURST_S for m in self.managed)
        return requested and self.spinning(now_s)

    def close(self) -> None:
        for port in self.unmanaged:
            port.close()
        self.unmanaged, self._stats = [], []
