"""The names in the settings and of --disk, followed for as long as the service runs."""

import os
import re
from collections.abc import Collection

from spinwise.daemon.host.linux import mounts, topology
from spinwise.daemon.host.linux.discovery import attachment_of
from spinwise.daemon.host.linux.naming import Meaning, Resolver, is_node


class Aliases:
    def __init__(self) -> None:
        self._resolver = Resolver(lasting=True)
        self._meanings: dict[str, Meaning] = {}
        self._nodes: dict[str, object] = {}  # paths that may come to lead elsewhere, each with its inode
        self._mounts: list[bytes] | None = None  # the table of mounts, or None while no name depends on it
        self._last: dict[str, dict[str, str]] = {}  # the disks that each name last meant, with their attachments

    def look_again(self) -> bool:
        """Whether any name now means something else. Mounts, loop devices and links made by hand send no udev event."""
        if any(_inode(path) != seen for path, seen in self._nodes.items()):
            return True
        if self._mounts is None:
            return False
        if self._mounts == mounts.snapshot() and not self._resolver.links_changed:
            return False
        self._mounts = mounts.snapshot()
        return self._resolver.resolve_all(self._meanings) != self._meanings

    def forget(self) -> None:
        """Is called when the settings are read again. Each name then means whatever it leads to at that time."""
        self._resolver, self._last = Resolver(lasting=True), {}
        if self._mounts is not None:
            self._mounts = []  # this matches no table, so the next look resolves every name

    def resolve(self, names: Collection[str]) -> dict[str, Meaning]:
        nodes = [name for name in names if is_node(name)]
        self._mounts = mounts.snapshot() if len(nodes) < len(names) else None
        self._nodes = {path: _inode(path) for path in nodes}
        self._meanings = self._resolver.resolve_all(names)
        for disk in set[str]().union(*(meaning.disks for meaning in self._meanings.values())):
            if disk.startswith("loop"):  # a loop device gets a new folder in /sys with each backing file
                self._nodes.pop(f"/dev/{disk}", None)
                folder = f"{topology.BLOCK}/{disk}/loop"
                self._nodes[folder] = _inode(folder)
        return {name: self._kept(name, meaning) for name, meaning in self._meanings.items()}

    def _kept(self, name: str, meaning: Meaning) -> Meaning:
        """A disk keeps its mount point's name while it is unmounted, and /dev/sdb1 never passes to another disk."""
        last = self._last.get(name, {})
        still_there = frozenset(disk for disk, attachment in last.items() if attachment_of(disk) == attachment)
        if meaning.fault and still_there:
            return Meaning(still_there)
        is_kernel_name = re.fullmatch(r"(/dev/)?sd[a-z]+\d+|sd[a-z]+", name)
        if last and is_kernel_name:
            return Meaning(still_there, "" if still_there else "its disk was unplugged: name it by label, or reload")
        if meaning.disks:
            self._last[name] = {disk: attachment_of(disk) for disk in meaning.disks}
        return meaning


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except (OSError, ValueError):
        return None
