"""What an owner knows a disk by: where it is mounted, or else its label. Nothing here touches a disk."""

from spinwise.daemon.host.linux import mounts, topology
from spinwise.daemon.host.linux.mounts import Mount
from spinwise.learner.text import printable


def mounts_by_device() -> dict[str, Mount]:
    """Each device's main mount: one that shows the whole file system, and of those the one with the shortest path."""
    best: dict[str, Mount] = {}
    for mount in sorted(mounts.unhidden_mounts()[0], key=lambda m: (m.point != "/", m.root != "/", len(m.point))):
        # A pool may have hundreds of datasets, and finding its members means reading all of udev's database.
        best.setdefault(mount.source.partition("/")[0] if mount.kind == "zfs" else mount.number + mount.source, mount)
    return {name: mount for mount in reversed(best.values()) for name in topology.devices_of(mount)}


def label_of(disk: str, mounted: dict[str, Mount]) -> str:
    """If a disk has several file systems, the root file system or else the largest one gives the label."""
    stack = sorted(topology.stack_above(disk), key=_rank)
    points = [mounted[name].point for name in stack if name in mounted]
    labels = map(_own_label, stack)
    return printable("/" if "/" in points else next(filter(None, (*points, *labels)), ""))


def _own_label(name: str) -> str:
    """The label of an md member is HOST:NAME, which nobody chose. Its array is shown as mdadm shows it."""
    known = topology.udev_record(name)
    if known.get("ID_FS_TYPE") == "linux_raid_member":
        return ""
    if label := topology.label_in(known):
        return label
    if not (topology.BLOCK / name / "md").is_dir():
        return ""
    chosen = known.get("MD_DEVNAME", "").rpartition(":")[2]
    return f"md/{chosen}" if chosen and not chosen.isdigit() else name


def _rank(name: str) -> tuple[bool, int, str]:
    """A file system comes before the array or LUKS volume beneath it, which may have a label too."""
    return bool(topology.holders(name)), -int(topology.attribute(topology.BLOCK / name / "size") or 0), name
