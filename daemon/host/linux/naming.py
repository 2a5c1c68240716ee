"""Resolves a name that people use for a disk to the whole disks beneath it, without waking any.

A path is matched against the table of mounts, and never looked up on a disk that may be asleep.
"""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from spinwise.daemon.host.linux import mergerfs, mounts, topology
from spinwise.daemon.host.linux.links import without_links
from spinwise.daemon.host.linux.mounts import Mount, is_within, mount_of
from spinwise.daemon.host.linux.topology import attribute, label_in

SERIAL_KEYS = ("ID_WWN_WITH_EXTENSION", "ID_WWN", "ID_SERIAL", "ID_SERIAL_SHORT")

# Any other folder of the root file system may be a mount point that is not mounted.
_SYSTEM_FOLDERS = ("/home", "/root", "/var", "/usr", "/etc", "/opt", "/boot")
_IN_MEMORY = ("tmpfs", "devtmpfs", "ramfs")
_TAGS = {
    "LABEL": "ID_FS_LABEL_ENC",
    "UUID": "ID_FS_UUID_ENC",
    "PARTLABEL": "ID_PART_ENTRY_NAME",
    "PARTUUID": "ID_PART_ENTRY_UUID",
}


class Meaning(NamedTuple):
    """What a name means. With no disks and no fault, its disk is not plugged in."""

    disks: frozenset[str] = frozenset()  # by the kernel's names
    fault: str = ""  # why it is unknown which disks are meant
    maybe: frozenset[str] = frozenset()  # with a fault: the disks that might be meant


class _Unknown(Exception):
    def __init__(self, fault: str, maybe: Collection[str] = ()) -> None:
        self.meaning = Meaning(fault=fault, maybe=frozenset(maybe))


class Resolver:
    """A resolver remembers what it has read from the root disk, and reads that again only if the disk cannot sleep."""

    def __init__(self, spins: dict[str, bool] | None = None, lasting: bool = False) -> None:
        """`spins` says which disks are known to spin or to sleep.

        `lasting` is for names in the settings. Those are applied with nobody watching, so less is guessed about them.
        """
        self._spins, self._lasting = spins or {}, lasting
        self._links: dict[str, str | None] = {}  # each path that was read, with its target if it is a link
        self._harmless: set[str] = set()  # those of `_links` that can be read at any time without waking a disk
        self._listings: dict[str, list[str]] = {}  # the paths in each folder that a glob was matched in
        self._tables: tuple[list[Mount], dict[str, str]] | None = None  # fstab and crypttab
        self._mounts: list[Mount] = []
        self._hidden: list[str] = []

    @property
    def links_changed(self) -> bool:
        """Whether a link has changed since `resolve_all`. Ask this only while the mounts are as they were then."""
        return any(_link_at(path) != self._links[path] for path in self._harmless)

    def resolve_all(self, names: Collection[str]) -> dict[str, Meaning]:
        self._harmless.clear()
        return {name: self.resolve(name) for name in names}

    def resolve(self, name: str) -> Meaning:
        if not name or "\0" in name:
            return Meaning(fault="not the name of a disk")
        self._mounts, self._hidden = mounts.unhidden_mounts()
        try:
            devices = set() if name.startswith(("/", ".")) else self._called(name)
            if not devices and self._is_path(name):
                devices = self._at(name if name.startswith("/") else os.path.join(os.getcwd(), name))
            return Meaning(frozenset(_whole_disks(devices)))
        except _Unknown as unknown:
            return unknown.meaning
        except RecursionError:
            return Meaning(fault="its entries in fstab lead in a circle")

    def _called(self, name: str) -> set[str]:
        """The devices with a name that is not a path."""
        tag, _, value = name.partition("=")
        if tag in _TAGS and (value := value.strip("\"'")):
            return _tagged(tag, value) or _behind_link(f"/dev/disk/by-{tag.lower()}/{value}")
        return next(filter(None, _readings(name)), set())

    def _is_path(self, name: str) -> bool:
        """A bare word is a path only if the current folder has such a file. Otherwise it is a mistyped label."""
        if "/" in name or name.startswith("."):
            return True
        if self._lasting and os.getcwd() == "/":
            return False
        path = os.path.join(os.getcwd(), name)
        known = any(mount.point == path for mount in (*self._mounts, *self._planned()[0]))
        return known or (self._may_look(os.getcwd()) and os.path.lexists(path))

    def _at(self, path: str) -> set[str]:
        """The devices that hold an absolute path, or that would hold it if fstab's entry for it were mounted."""
        if is_node(path):
            return self._node(path)
        if is_node(real := self._without_links(path)):
            return self._node(real)
        mount = mount_of(real, [mount for mount in self._mounts if mount.kind != "autofs"]) or Mount("/", "", "")
        planned = mount_of(real, self._planned()[0])
        if planned and len(planned.point) > len(mount.point):
            return self._source(planned, real)
        if mount.kind.endswith("mergerfs"):
            return self._source(planned if planned and planned.point == mount.point else mount, real)
        root = mount_of("/", self._mounts)
        is_folder_of_root = root is not None and real != mount.point and mount.source == root.source
        if root and is_folder_of_root and not self._is_system_folder(real):
            on_root = () if real.startswith(("/mnt/", "/media/")) else _whole_disks(topology.devices_of(root))
            raise _Unknown(
                "nothing is mounted there, and fstab has no entry for it (the root disk is called /)",
                {*on_root, *self._unmounted_disks()},
            )
        if not (devices := topology.devices_of(mount)):
            maybe = self._unmounted_disks() if mount.kind in _IN_MEMORY else ()
            raise _Unknown(f"no disk of this machine is mounted there (it is on {mount.kind})", maybe)
        return devices

    def _node(self, path: str) -> set[str]:
        if devices := _behind_link(path):
            return devices
        if os.path.exists(path):
            raise _Unknown("not a block device")
        # The path may be that of a LUKS volume that is still locked.
        if not (locked := self._planned()[1].get(path.removeprefix("/dev/mapper/"))):
            return set()
        return self._at(locked) if locked.startswith("/") else self._called(locked)

    def _source(self, mount: Mount, path: str) -> set[str]:
        """The devices behind an entry of fstab, or behind a mergerfs pool."""
        if mount.kind == "bind":
            return self._at(mount.source + path.removeprefix(mount.point))
        if mount.kind.endswith("mergerfs"):
            return self._pool(mount)
        if mount.source.startswith("/dev/"):
            return self._node(mount.source)
        if mount.kind == "zfs" or mount.source.partition("=")[0] in _TAGS:
            return self._called(mount.source)
        raise _Unknown(f"it is not mounted, and fstab gives it no disk ({mount.source})")

    def _pool(self, pool: Mount) -> set[str]:
        branches = mergerfs.branches_of(pool.source)
        # The table of mounts shows a pool's branches without the part that they have in common.
        if not any(branch.startswith("/") for branch in branches):
            raise _Unknown("fstab does not list the branches of this mergerfs pool: name them")
        devices, faults = set[str](), []
        for branch in branches:
            try:
                devices.update(*map(self._at, self._folders_of(branch, pool)))
            except _Unknown as unknown:
                devices |= unknown.meaning.maybe
                faults.append(f"the branch {branch} of this mergerfs pool cannot be placed: {unknown.meaning.fault}")
        if faults:
            raise _Unknown(faults[0], _whole_disks(devices))
        return devices

    def _folders_of(self, branch: str, pool: Mount) -> list[str]:
        """A folder on each file system that a branch may be on. A glob is matched against mount points and links."""
        if not branch.startswith("/"):
            raise _Unknown("it is not an absolute path")
        folder, patterns = mergerfs.split_glob(branch)
        if not patterns:
            return [folder]
        folder = self._without_links(folder)
        known = [mount for mount in (*self._mounts, *self._planned()[0]) if mount.point != pool.point]
        folders = mergerfs.matching(folder, patterns, {mount.point for mount in known})
        folders += filter(self._target, mergerfs.matching(folder, patterns, self._listing(folder)))
        # The glob may also match plain folders of the file system that it begins in, as `/mnt/disk1/*` does. On the
        # root file system those are more likely mount points that are not mounted.
        holder = mount_of(folder, known)
        if holder and holder.point != "/" and holder.kind not in _IN_MEMORY:
            folders.append(folder)
        if not folders:
            raise _Unknown("no mount and no entry of fstab matches it", self._unmounted_disks())
        return folders

    def _listing(self, folder: str) -> list[str]:
        """The paths in a folder, or none if listing it could wake a disk."""
        if self._may_look(folder, again=folder in self._listings):
            self._listings[folder] = []
            with suppress(OSError):
                self._listings[folder] = [os.path.join(folder, name) for name in os.listdir(folder)]
        return self._listings.get(folder, [])

    def _is_system_folder(self, path: str) -> bool:
        """Whether a path on the root file system means the root disk, and not a mount point that is not mounted."""
        if self._lasting or path in _SYSTEM_FOLDERS:
            return path in _SYSTEM_FOLDERS
        if not any(is_within(path, folder) for folder in _SYSTEM_FOLDERS):
            return False
        if not self._may_look(path):
            return True
        with suppress(NotADirectoryError, PermissionError):
            try:
                with os.scandir(path) as entries:
                    return any(entries)
            except FileNotFoundError:
                return False
        return True

    def _without_links(self, path: str) -> str:
        """Like realpath, but a link on a disk that may be asleep is not followed."""
        if (real := without_links(path, self._target)) is None:
            raise _Unknown("its links lead in a circle")
        return real

    def _target(self, path: str) -> str | None:
        """Where a link leads. Returns None if the path is no link, or may not be looked at."""
        if any(is_within(mount.point, path) for mount in self._mounts):
            return None  # what leads to a mount point is a folder
        if harmless := self._may_look(path, again=True):
            self._harmless.add(path)
        if harmless or (path not in self._links and self._may_look(path)):
            self._links[path] = _link_at(path)
        return self._links.get(path)

    def _may_look(self, path: str, again: bool = False) -> bool:
        """Whether looking a path up wakes no disk. `again` is for a look that may come long after the program started.

        The network, FUSE and automounts are never looked at. A look there may hang, or wake disks that cannot be seen.
        """
        mount = mount_of(path, self._mounts)
        if mount is None or any(is_within(path, folder) for folder in self._hidden):
            return False
        if mount.kind in _IN_MEMORY:
            return True
        disks = _whole_disks(topology.devices_of(mount))
        if not disks and mount.point != "/":
            return False
        # The root disk is assumed to spin at first, because this program has just been read from it.
        assumed = mount.point == "/" and not again
        return all(self._spins.get(disk, assumed) for disk in disks if can_sleep(disk))

    def _planned(self) -> tuple[list[Mount], dict[str, str]]:
        if self._tables is None or self._may_look("/etc", again=True):
            self._tables = mounts.planned_mounts(), mounts.planned_mappings()
        return self._tables

    def _unmounted_disks(self) -> set[str]:
        """The disks that have a file system which is not mounted."""
        # One data set of each ZFS pool is enough.
        distinct = {m.source.partition("/")[0] if m.kind == "zfs" else m.source: m for m in self._mounts}
        mounted = set[str]().union(*map(topology.devices_of, distinct.values()))
        return _whole_disks(
            {
                name
                for name in topology.block_devices()
                if name not in mounted and not topology.holders(name)
                if topology.udev_record(name).get("ID_FS_TYPE", "swap") != "swap"
            }
        )


def is_node(path: str) -> bool:
    return (plain := os.path.normpath(path)).startswith("/dev/") and not is_within(plain, "/dev/shm")


def can_sleep(disk: str) -> bool:
    """Virtual disks claim to rotate too, so only SCSI disks count, and loop devices, which stand in for hard disks."""
    folder = topology.BLOCK / disk
    is_scsi = (folder / "device/scsi_disk").is_dir()
    return disk.startswith("loop") or (is_scsi and attribute(folder / "queue/rotational") == "1")


def _link_at(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


def _readings(word: str) -> Iterator[set[str]]:
    """The devices that a bare word may stand for, the likeliest reading first."""
    for folder in ("/dev", "/dev/mapper", "/dev/md", "/dev/disk/by-id"):
        yield _behind_link(f"{folder}/{word}")
    records = {name: topology.udev_record(name) for name in topology.block_devices()}
    yield {
        name
        for name, known in records.items()
        if word in map(known.get, (*SERIAL_KEYS, "DM_VG_NAME", "MD_DEVNAME", "MD_NAME"))
    }
    yield topology.pool_members(word.partition("/")[0])
    for tag in _TAGS:
        yield _tagged(tag, word) or _behind_link(f"/dev/disk/by-{tag.lower()}/{word}")


def _tagged(tag: str, value: str) -> set[str]:
    """All the devices of a btrfs file system or a ZFS pool carry its label and its UUID."""
    records = ((name, topology.udev_record(name)) for name in topology.block_devices())
    return {name for name, known in records if label_in(known, _TAGS[tag]) == value}


def _behind_link(path: str) -> set[str]:
    if (name := topology.name_at(path)) is None:
        return set()
    if not re.match(r"/dev/disk/by-(label|uuid)/", path):
        return {name}
    # The link leads to one device of a file system that may have several.
    uuid = label_in(topology.udev_record(name), _TAGS["UUID"])
    return topology.with_siblings({name}) | (_tagged("UUID", uuid) if uuid else set())


def _whole_disks(devices: Collection[str]) -> set[str]:
    return set().union(*(_whole_disks(parts) if (parts := topology.parts_of(name)) else {name} for name in devices))
