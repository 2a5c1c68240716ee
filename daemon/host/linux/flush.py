"""Writes out the file systems of a disk that is about to be stopped, so that no late write-back wakes it."""

import ctypes
import os
from collections.abc import Collection
from pathlib import Path

from spinwise.daemon.host.linux import helper, mounts, topology
from spinwise.daemon.host.linux.topology import attribute


def flush(devices: Collection[str], spinning: Collection[str]) -> float | None:
    """Returns for how long after a write the file systems may write again, or None if the disks hold none.

    This blocks, and never raises. Every file system is flushed, because nothing shows whether one is clean: the open
    transaction of its journal is in no count of dirty pages.
    """
    stopping = {Path(device).name for device in devices}
    awake = stopping | {Path(device).name for device in spinning}
    table, echo_s = mounts.unhidden_mounts()[0], 0.0
    flushed: list[set[str]] = []  # the devices of each file system, since one may be mounted in several places
    for mount in table:
        sources = topology.devices_of(mount)
        below = {disk for source in sources for disk in topology.disks_below(source)}
        if below.isdisjoint(stopping) or sources in flushed:
            continue
        is_covered = mounts.mount_of(mount.point, table) != mount  # its path then leads to some other disk
        would_wake_another = any(map(_is_hard_disk, below - awake))
        if is_covered or would_wake_another:
            continue
        if helper.as_root(sync_mount, mount.point):
            flushed.append(sources)
        echo_s = max(echo_s, topology.echo_s(mount))
    return echo_s if flushed else None


def sync_mount(point: str) -> bool:
    """The root helper opens no other folder, so that its client cannot learn which private folders exist."""
    return any(mount.point == point for mount in mounts.own_mounts()) and syncfs(point)


def syncfs(folder: str) -> bool:
    """This also writes out the block device's own cache, where ntfs-3g and other FUSE drivers leave their writes."""
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return not ctypes.CDLL(None).syncfs(fd)  # os has only sync(), which would wake every other disk
    finally:
        os.close(fd)


def _is_hard_disk(name: str) -> bool:
    return not topology.parts_of(name) and attribute(topology.BLOCK / name / "queue/rotational") == "1"
