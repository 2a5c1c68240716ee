"""What is mounted where, and what fstab would mount. Parsing only: no path is looked at.

psutil's table of mounts will not do here. It lacks the device numbers and the root of a bind mount, cannot show what
the unit's sandbox hides, and is found by way of /etc/mtab, on a disk that may be asleep.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

OWN_MOUNTS = Path("/proc/self/mountinfo")
SYSTEM_MOUNTS = Path("/proc/1/mountinfo")
FSTAB = Path("/etc/fstab")
CRYPTTAB = Path("/etc/crypttab")

# What systemd mounts over a folder for ProtectHome, InaccessiblePaths and PrivateTmp.
_COVER = re.compile(r"/systemd/inaccessible/|/systemd-private-")


class Mount(NamedTuple):
    point: str
    kind: str
    source: str
    number: str = ""  # major:minor
    root: str = "/"  # the folder of the file system that shows at `point`
    options: tuple[str, ...] = ()  # those of this mount, and then those of its file system


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def mount_of(path: str, mounts: list[Mount]) -> Mount | None:
    """The mount that holds a path. The path must have no links in it."""
    above = [mount for mount in mounts if is_within(path, mount.point)]
    return max(reversed(above), key=lambda mount: len(mount.point), default=None)  # a later mount hides an earlier


def own_mounts() -> list[Mount]:
    return mounts_in(OWN_MOUNTS)


def unhidden_mounts() -> tuple[list[Mount], list[str]]:
    """The mounts as they are outside this process's sandbox, and the folders that the sandbox hides."""
    own = own_mounts()
    if not (hidden := [mount.point for mount in own if _COVER.search(mount.root)]):
        return own, []

    def is_hidden(mount: Mount) -> bool:
        return any(is_within(mount.point, folder) for folder in hidden)

    return [*(m for m in own if not is_hidden(m)), *filter(is_hidden, mounts_in(SYSTEM_MOUNTS))], hidden


def snapshot() -> list[bytes]:
    """A value that differs after any mount or unmount, and is cheaper than parsing the table."""
    return [_contents(OWN_MOUNTS), _contents(SYSTEM_MOUNTS)]


def planned_mounts() -> list[Mount]:
    """The mounts that fstab lists, each with its source as it is written there."""
    return [_planned(*row[:4]) for row in _rows(FSTAB) if len(row) > 2 and row[1].startswith("/")]


def _planned(source: str, point: str, kind: str, options_text: str = "") -> Mount:
    options = dict(option.partition("=")[::2] for option in options_text.split(","))
    if "bind" in options or "rbind" in options:
        kind = "bind"
    elif kind.endswith("mergerfs") or source.startswith("mergerfs#"):  # the second is FUSE's older notation
        kind, source = "fuse.mergerfs", options.get("branches", source.removeprefix("mergerfs#"))
    return Mount(os.path.normpath(point), kind, source)


def planned_mappings() -> dict[str, str]:
    """The devices that crypttab opens, by the names that they get under /dev/mapper."""
    return {row[0]: row[1] for row in _rows(CRYPTTAB) if len(row) > 1}


def mounts_in(path: Path) -> list[Mount]:
    mounts = []
    for row in _rows(path):
        kind, source, *rest = row[row.index("-", 6) + 1 :]
        options = tuple(",".join([row[5], *rest]).split(","))
        mounts.append(Mount(row[4], kind, source, row[2], row[3], options))
    return mounts


def _rows(path: Path) -> list[list[str]]:
    """mountinfo, fstab and crypttab all separate their fields by blanks, and write a blank within a field in octal."""
    lines = [line.split() for line in _contents(path).split(b"\n")]
    return [list(map(_unescaped, fields)) for fields in lines if fields and not fields[0].startswith(b"#")]


def _contents(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _unescaped(field: bytes) -> str:
    if b"\\" in field:
        field = re.sub(rb"\\([0-3][0-7]{2})", lambda match: bytes([int(match[1], 8)]), field)
    return os.fsdecode(field)
