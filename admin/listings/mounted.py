"""The file systems on the disks, from /proc and /sys alone. To look into a mount would make its unmounting fail."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from spinwise.daemon.host.counters import Stat
from spinwise.daemon.host.linux import mounts, topology
from spinwise.daemon.host.linux.kernel import kernel_version
from spinwise.daemon.host.linux.mounts import Mount
from spinwise.daemon.host.linux.topology import BLOCK, attribute

KINDS = ("ext2", "ext3", "ext4")
DRIVER = Path("/sys/fs/ext4")  # it has a folder for each file system that ext4's driver has mounted
# From this release on, ext4 keeps long links with its other metadata, and a locked page can be released by itself.
OLDEST_KERNEL = (5, 19)
MEMINFO = Path("/proc/meminfo")


class FileSystem(NamedTuple):
    device: str  # the kernel's name for what it is mounted from
    kind: str
    point: str
    disks: frozenset[str]  # the kernel's names for the whole disks beneath it
    mounting: int  # it differs each time that the kernel sets the file system up afresh, which drops the locks
    with_atime: tuple[str, ...]  # the mount points at which reading writes
    refusal: str  # why its listings cannot be kept, if that shows from outside

    def change_mark(self) -> tuple[int, int]:
        """It differs whenever other pages may be needed."""
        return self._written_sectors(), self.read_ahead_bytes()

    def _written_sectors(self) -> int:
        folder = BLOCK / self.device
        counted = self.disks if attribute(folder / "queue/iostats") == "0" else [self.device]
        stats = (attribute(BLOCK / name / "stat").encode() for name in counted)
        return sum(Stat.parse(stat).write_sectors for stat in stats if stat)

    def read_ahead_bytes(self) -> int:
        whole = topology.parts_of(self.device) if (BLOCK / self.device / "partition").exists() else {self.device}
        return max(int(attribute(BLOCK / name / "queue/read_ahead_kb") or 0) for name in whole) * 1024


def mount_table() -> Path:
    """The machine's own if it can be read, since a remount does not reach the copy in a unit's sandbox."""
    return (
        mounts.SYSTEM_MOUNTS if "INVOCATION_ID" in os.environ and attribute(mounts.SYSTEM_MOUNTS) else mounts.OWN_MOUNTS
    )


def file_systems_on(disks: Collection[str], table: list[Mount]) -> list[FileSystem]:
    alike: dict[str, list[Mount]] = {}
    for mount in sorted(table, key=lambda mount: (mount.root != "/", len(mount.point))):
        if mount.kind == "zfs":
            alike.setdefault(mount.source.partition("/")[0], []).append(mount)
        elif mount.source.startswith("/dev/") or mount.kind in KINDS:
            alike.setdefault(mount.number, []).append(mount)
    found = (_described(each) for each in alike.values())
    return [each for each in found if each and not each.disks.isdisjoint(disks)]


def memory_bytes(name: str) -> int:
    """A line of /proc/meminfo."""
    found = re.search(rf"^{name}: +(\d+) kB", MEMINFO.read_text(), re.M)
    return int(found[1]) * 1024 if found else 0


def limit_bytes(limit_mb: int | None) -> int:
    total_bytes = memory_bytes("MemTotal")
    return total_bytes // 10 if limit_mb is None else min(limit_mb * 1_000_000, total_bytes // 2)


def _described(alike: list[Mount]) -> FileSystem | None:
    mount = alike[0]
    if not (devices := topology.devices_of(mount)):
        return None
    device = min(devices)
    try:
        mounting = (DRIVER / device).stat().st_ino
    except OSError:
        mounting = 0
    disks = frozenset(name for each in devices for name in topology.disks_below(each) if not topology.parts_of(name))
    with_atime = tuple(each.point for each in alike if {"noatime", "ro"}.isdisjoint(each.options))
    return FileSystem(device, mount.kind, mount.point, disks, mounting, with_atime, _refusal(mount, mounting))


def _refusal(mount: Mount, mounting: int) -> str:
    if mount.kind not in KINDS:
        return f"it is {mount.kind}, and only ext2, ext3 and ext4 keep their folders where they can be locked"
    if not mounting:
        return "it is mounted by the old ext2 driver: mount it with the type ext4"
    if kernel_version() < OLDEST_KERNEL:
        return "that needs Linux {}.{} or later".format(*OLDEST_KERNEL)
    if any(option.startswith("sb=") for option in mount.options):
        return "it is mounted with sb=, from a copy of its superblock"
    return ""
