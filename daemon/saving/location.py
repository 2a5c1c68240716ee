"""Finds out how the hard disks under a directory stand, so that a write there wakes none of them."""

from collections.abc import Sequence

from spinwise.daemon.host.interface import DiskInfo, Host
from spinwise.daemon.roster import Managed
from spinwise.daemon.saving.decision import HardDisks

FRESH_S = 3.0  # Evidence that a disk spins is trusted for this long, which is shorter than any disk's own timer.
SAME_BURST_S = 0.5  # A write that follows a request this closely is part of that request's burst.
_NO_HARD_DISKS = HardDisks()


class LogLocation:
    """The hard disks under the state directory, or under the system's journal."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self.managed: list[Managed] = []
        self.unmanaged: list[str] = []  # Something else may put these to sleep.
        self._bytes: dict[str, int] = {}  # The counters of the unmanaged disks, as read at `_read_s`.
        self._read_s: float | None = None
        self._unmanaged_used_s: float | None = None

    @property
    def resting(self) -> bool:
        return any(managed.resting for managed in self.managed)

    def place(self, devices: set[str], groups: Sequence[Managed], left_alone: Sequence[DiskInfo]) -> None:
        """`devices`: the disks that the directory is on now."""
        self.unmanaged, self._bytes = [], {}
        self.managed = [group for group in groups if not devices.isdisjoint(group.samplers)]
        for disk in left_alone:
            if disk.device in devices and disk.rotational and disk.bus not in ("loop", "other"):
                self.unmanaged.append(disk.device)

    def read_counters(self, now_s: float) -> None:
        """The unmanaged disks are in use if each has moved data since a fresh reading. A command alone wakes none."""
        if not self.unmanaged:
            return
        before, after = self._bytes, self._host.bytes_moved(self.unmanaged)
        all_moved = all(disk in before and after.get(disk, 0) > before[disk] for disk in self.unmanaged)
        if all_moved and _is_fresh(self._read_s, now_s):
            self._unmanaged_used_s = now_s
        self._bytes, self._read_s = after, now_s

    def hard_disks(self, now_s: float) -> HardDisks:
        if not self.managed and not self.unmanaged:
            return _NO_HARD_DISKS
        resting = self.resting
        spinning = not resting and all(_is_fresh(managed.spun_s, now_s) for managed in self.managed)
        if self.unmanaged and not _is_fresh(self._unmanaged_used_s, now_s):
            spinning = False
        in_use = being_written = spinning
        if spinning and self.managed:
            in_use = any(_is_same_burst(managed.group.requested_s, now_s) for managed in self.managed)
            being_written = any(_is_same_burst(managed.group.written_s, now_s) for managed in self.managed)
        return HardDisks(True, bool(self.managed), resting, spinning, in_use, being_written)


def _is_fresh(at_s: float | None, now_s: float) -> bool:
    return at_s is not None and at_s >= now_s - FRESH_S


def _is_same_burst(at_s: float | None, now_s: float) -> bool:
    return at_s is not None and at_s >= now_s - SAME_BURST_S
