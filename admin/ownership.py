"""Whether code lies where only root can change it, and where the sandboxed service can read it.

The service may send any command to any disk, so whoever can change its code owns the machine.
"""

import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

HIDDEN = ("/tmp", "/var/tmp")  # by the unit's PrivateTmp


def faults(needed: Iterable[Path]) -> Iterator[str]:
    """Looks at each path, at the way to it, and at all that lies under it."""
    seen: set[Path] = set()
    for path in needed:
        for step in _way_to(path):
            if str(step) in HIDDEN:
                yield f"{path} lies under {step}, which the service cannot see"
            elif step.exists() and not step.stat().st_mode & (stat.S_IXOTH if step.is_dir() else stat.S_IROTH):
                yield f"{step} is closed to the service's user"
        yield from changeable(path, seen)


def faults_on_the_way(places: Iterable[Path]) -> Iterator[str]:
    """For the folders that code is about to be put in, whose other contents do not matter."""
    for place in places:
        for step in _way_to(place):
            yield from _open_to_others(step)


def _way_to(path: Path) -> Iterator[Path]:
    """Every folder and link that the kernel passes through."""
    for step in (*reversed(path.parents), path):
        yield step
        if step.is_symlink():
            yield from _way_to(step.parent.resolve() / step.readlink())


def changeable(path: Path, seen: set[Path]) -> Iterator[str]:
    for step in _way_to(path):
        yield from _open_to_others(step)
    folder = path.resolve()
    if folder.is_dir() and folder not in seen:
        seen.add(folder)
        for entry in folder.iterdir():
            if entry.name == "site-packages" and sys.flags.no_site and str(entry) not in sys.path:
                continue  # Some systems keep it inside the standard library, but this Python loads nothing from it.
            yield from changeable(entry, seen) if entry.is_symlink() or entry.is_dir() else _open_to_others(entry)


def _open_to_others(path: Path) -> Iterator[str]:
    # A link is as safe as its folder, and so is a file that nobody has made yet.
    if path.is_symlink() or not path.exists():
        return
    status = path.stat()
    if status.st_uid != 0:
        yield f"{path} does not belong to root"
    elif status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        yield f"{path} can be changed by users other than root"
