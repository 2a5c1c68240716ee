"""How block devices stack: partitions, LUKS, LVM and md on top of disks, and file systems on top of those."""

import glob
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from spinwise.daemon.host.linux.mounts import Mount, mount_of, own_mounts

BLOCK = Path("/sys/class/block")
NUMBERS = Path("/sys/dev/block")
BTRFS = Path("/sys/fs/btrfs")
ZFS_POOLS = Path("/proc/spl/kstat/zfs")
UDEV = Path("/run/udev/data")
ZFS_TXG_TIMEOUT = Path("/sys/module/zfs/parameters/zfs_txg_timeout")
XFS_SYNC_CENTISECS = Path("/proc/sys/fs/xfs/xfssyncd_centisecs")
RAID_ECHO_S = 20.0  # md and LVM clear their write-intent bitmap


def attribute(path: Path) -> str:
    """A file under /sys, or "" if this device has none."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def entries(folder: Path, pattern: str) -> list[Path]:
    """What matches under /sys. `Path.glob` would raise if a device went while its folder was being listed."""
    return [folder / name for name in glob.glob(pattern, root_dir=folder)]


def target_of(link: Path) -> Path:
    """Where a link under /sys leads, or the link itself if its device has gone."""
    try:
        return link.resolve()
    except OSError:
        return link


def block_devices() -> list[str]:
    return sorted(path.name for path in BLOCK.glob("*"))


def udev_record(name: str) -> dict[str, str]:
    """A device's properties, with its links as DEVLINKS. They are empty until udev has finished with the device.

    pyudev would give the same, but takes longer to import than `is-awake` may take in all.
    """
    lines = attribute(UDEV / f"b{attribute(BLOCK / name / 'dev')}").split("\n")
    known = dict(line[2:].partition("=")[::2] for line in lines if line.startswith("E:"))
    links = " ".join(f"/dev/{line[2:]}" for line in lines if line.startswith("S:"))
    return known | {"DEVLINKS": links} if any(lines) else {}


def label_in(known: dict[str, str], key: str = "ID_FS_LABEL_ENC") -> str:
    """Decodes a label from udev's record, where blanks and other awkward bytes are written as `\\x20`."""
    written = os.fsencode(known.get(key) or known.get(key.removesuffix("_ENC"), ""))
    return os.fsdecode(re.sub(rb"\\x([0-9a-f]{2})", lambda match: bytes([int(match[1], 16)]), written))


def partitions(name: str) -> list[str]:
    return [path.parent.name for path in entries(BLOCK / name, f"{name}*/partition")]


def holders(name: str) -> list[str]:
    """The md and device-mapper devices that are built directly on this one."""
    return [path.name for path in entries(BLOCK / name, "holders/*")]


def stack_above(name: str) -> Iterator[str]:
    """The device, and every device that is built on it."""
    yield name
    for above in (*partitions(name), *holders(name)):
        yield from stack_above(above)


def stack_in_use(name: str) -> Iterator[str]:
    """Like `stack_above`, but without an md array in which the device is only a spare, or has failed."""
    yield name
    for above in (*partitions(name), *holders(name)):
        role = BLOCK / above / f"md/dev-{name}"
        if attribute(role / "slot") != "none" and "faulty" not in attribute(role / "state"):
            yield from stack_in_use(above)


def is_lvm_raid(name: str) -> bool:
    """LVM builds a RAID or a mirror on hidden volumes, whose names no user's volume may have."""
    return any(re.search(r"_[rm]image_\d+$", attribute(path)) for path in entries(BLOCK / name, "slaves/*/dm/name"))


def parts_of(name: str) -> set[str]:
    """The devices that this one is built directly on."""
    if (BLOCK / name / "partition").exists():
        return {target_of(BLOCK / name).parent.name}
    if name.startswith("zd"):  # a ZFS volume, whose pool shows only in its link under /dev/zvol
        links = udev_record(name).get("DEVLINKS", "").split()
        return set().union(*(pool_members(link.split("/")[3]) for link in links if link.startswith("/dev/zvol/")))
    return {path.name for path in entries(BLOCK / name, "slaves/*")}


def disks_below(name: str) -> set[str]:
    """The whole disks under a device, and the md and device-mapper devices on the way."""
    below = set[str]().union(*map(disks_below, parts_of(name)))
    return below if (BLOCK / name / "partition").exists() else {name, *below}


def name_of(number: int) -> str | None:
    return _numbered(f"{os.major(number)}:{os.minor(number)}")


def name_at(path: str) -> str | None:
    """The kernel's name for the block device that a path leads to."""
    try:
        node = os.stat(path)
    except (OSError, ValueError):
        return None
    return name_of(node.st_rdev) if stat.S_ISBLK(node.st_mode) else None


def pool_members(pool: str) -> set[str]:
    records = ((name, udev_record(name)) for name in block_devices())
    return {name for name, known in records if known.get("ID_FS_TYPE") == "zfs_member" and label_in(known) == pool}


def with_siblings(names: set[str]) -> set[str]:
    """The given devices, and the other devices of the btrfs file systems that are mounted from them."""
    members = ({member.name for member in entries(devices, "*")} for devices in entries(BTRFS, "*/devices"))
    return names.union(*(each for each in members if each & names))


def devices_of(mount: Mount) -> set[str]:
    """The block devices that a file system is mounted from."""
    if mount.kind == "zfs":
        return pool_members(mount.source.partition("/")[0])
    # btrfs, bcachefs and FUSE give their files a device number of their own, so the mount's source is read too.
    sources = [name_at(path) for path in mount.source.split(":") if path.startswith("/dev/")]
    names = set(filter(None, (_numbered(mount.number), *sources)))
    return with_siblings(names) if mount.kind == "btrfs" else names


def devices_under(path: Path) -> set[str]:
    """The disks that a write to this path may reach. The path need not exist yet."""
    if (mount := mount_of(os.path.realpath(path), own_mounts())) is None:
        return set()
    return {f"/dev/{disk}" for name in devices_of(mount) for disk in disks_below(name)}


def echo_s(mount: Mount) -> float:
    """For how long a write to this file system is followed by more writes, after `syncfs` has returned."""
    below = {disk for name in devices_of(mount) for disk in disks_below(name)}
    echoes_s = [RAID_ECHO_S if any(map(is_raid, below)) else 0.0]
    if mount.kind == "xfs":
        # XFS covers its log in three rounds, which TLP and laptop-mode-tools move further apart on battery.
        echoes_s.append(3 * float(attribute(XFS_SYNC_CENTISECS) or 3000) / 100 + 5)
    if mount.kind == "zfs":
        # syncfs does not commit the open transaction group, and blocks are freed in the two groups after that one.
        echoes_s.append(3 * float(attribute(ZFS_TXG_TIMEOUT) or 5) + 5)
    return max(echoes_s)


def echo_s_under(path: Path) -> float:
    mount = mount_of(os.path.realpath(path), own_mounts())
    return echo_s(mount) if mount else 0.0


def is_raid(name: str) -> bool:
    return (BLOCK / name / "md").is_dir() or is_lvm_raid(name)


def array_at_work(name: str) -> bool:
    """Whether an md array or a btrfs file system on this disk is rebuilding, checking or rebalancing."""
    stack = set(stack_in_use(name))
    actions = [attribute(BLOCK / above / "md/sync_action") for above in stack]
    for devices in entries(BTRFS, "*/devices"):
        if any((devices / above).exists() for above in stack):
            actions.append(attribute(devices.parent / "exclusive_operation"))
    return not {"", "idle", "frozen", "none", "balance paused"}.issuperset(actions)


def missing_members(name: str) -> int:
    """How many disks are missing from the md arrays, LVM volumes, btrfs file systems and ZFS pools on this disk."""
    missing = 0
    for above in set(stack_above(name)):
        missing += int(attribute(BLOCK / above / "md/degraded") or 0)
        # LVM puts a device of this name in the place of each disk that it lacks.
        if attribute(BLOCK / above / "dm/name"):
            missing += sum("-missing_" in attribute(BLOCK / part / "dm/name") for part in disks_below(above))
        for member in entries(BTRFS, f"*/devices/{above}"):
            missing += sum(attribute(flag) == "1" for flag in entries(member.parents[1], "devinfo/*/missing"))
        known = udev_record(above)
        if known.get("ID_FS_TYPE") == "zfs_member" and attribute(ZFS_POOLS / label_in(known) / "state") == "DEGRADED":
            missing += 1  # ZFS does not say there how many it lacks.
    return missing


def is_mounted(name: str) -> bool:
    """Whether a file system that lies on this disk is mounted."""
    stack = set(stack_above(name))
    on_devices = (mount for mount in own_mounts() if mount.source.startswith("/dev/") or mount.kind == "zfs")
    return any(devices_of(mount) & stack for mount in on_devices)


def _numbered(number: str) -> str | None:
    link = NUMBERS / number
    return target_of(link).name if number and link.exists() else None
