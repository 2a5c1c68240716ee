"""The machine's files, read without waking a disk: every step of a path is checked before the kernel is asked."""

import os
import stat
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from posixpath import dirname

from spinwise.daemon.host.linux.links import without_links

LARGEST_BYTES = 512 * 1024  # of any one file
MOST_ENTRIES = 50_000  # in any one folder
_NO_LOSS = ("/proc/", "/etc/ssl/", "/etc/polkit-1/", "/etc/credstore")  # closed on every machine, and run no command


class Files:
    """Paths are absolute, and they and their links are looked up under `root`."""

    def __init__(self, root: Path = Path("/"), mounts: Mapping[str, str | None] | None = None) -> None:
        """`mounts` has each mount point, with the reason to keep out of it, if there is one."""
        mounts = mounts or {}
        self._root, self._mounts = str(root).rstrip("/"), mounts
        # The kernel keeps the way to a mount point in memory.
        self._pinned = {str(folder) for point in mounts for folder in (Path(point), *Path(point).parents)}
        self._links: dict[str, str | None] = {}
        self.unread: dict[str, list[str]] = {}  # the paths that were left out, under each reason

    def resolve(self, path: str) -> str | None:
        """The path without links. None if it leads where nothing may be read."""
        refusals: list[str] = []
        real = without_links(path, lambda step: self._target(step, refusals))
        if reason := next(iter(refusals), None) or (real and self._reason_against(real)):
            self.leave_out(path, reason)
            return None
        return real

    def nearest(self, path: str) -> str:
        """The path without those of its links that may be read. That is enough to tell which mount it is on."""
        return without_links(path, lambda step: self._target(step, [])) or path

    def locate(self, path: str) -> Path | None:
        """Where a regular file really is. None for anything else."""
        return Path(f"{self._root}{self.resolve(path)}") if stat.S_ISREG(self._mode(path)) else None

    def exists(self, path: str) -> bool:
        return self._mode(path) != 0

    def is_folder(self, path: str) -> bool:
        return stat.S_ISDIR(self._mode(path))

    def is_executable(self, path: str) -> bool:
        return stat.S_ISREG(mode := self._mode(path)) and bool(mode & stat.S_IXUSR)

    def text(self, path: str, at_most_bytes: int = LARGEST_BYTES) -> str:
        """Empty if it cannot be read. A device or a pipe is never opened."""
        try:
            if (real := self.locate(path)) is not None:
                with real.open("rb") as file:
                    return file.read(at_most_bytes).decode("utf-8-sig", "replace").replace("\r\n", "\n")
        except OSError as error:
            self._failed(path, error)
        return ""

    def glob(self, *patterns: str) -> list[str]:
        """Each pattern's matches in order of name. A link matches even if it leads nowhere."""
        found = []
        for pattern in patterns:
            paths, steps = [""], pattern.strip("/").split("/")
            for place, step in enumerate(steps, 1):
                if place < len(steps) and not {*step} & {*"*?["}:
                    paths = [f"{path}/{step}" for path in paths]
                else:
                    paths = [f"{path}/{name}" for path in paths for name in self.names(path) if fnmatchcase(name, step)]
            found += paths
        return found

    def names(self, folder: str) -> list[str]:
        try:
            if (real := self.resolve(folder)) is not None:
                with os.scandir(self._root + real) as entries:
                    return sorted(entry.name for _, entry in zip(range(MOST_ENTRIES), entries, strict=False))
        except (OSError, ValueError) as error:
            self._failed(folder, error)
        return []

    def leave_out(self, path: str, reason: str) -> None:
        if path not in (paths := self.unread.setdefault(reason, [])):
            paths.append(path)

    def _failed(self, path: str, error: Exception) -> None:
        if isinstance(error, PermissionError) and not path.startswith(_NO_LOSS):
            self.leave_out(path, "only root may read them")

    def _mode(self, path: str) -> int:
        try:
            return 0 if (real := self.resolve(path)) is None else os.lstat(self._root + real).st_mode
        except (OSError, ValueError) as error:
            self._failed(path, error)
            return 0

    def _reason_against(self, path: str) -> str | None:
        while path not in self._mounts and path != "/":
            path = dirname(path)
        return self._mounts.get(path)

    def _target(self, path: str, refusals: list[str]) -> str | None:
        """Where a link leads. If the path may not be looked at, the reason is added to `refusals`."""
        if path in self._pinned:
            return None
        if reason := self._reason_against(path):
            refusals.append(reason)
            return None
        if path not in self._links:
            try:
                self._links[path] = os.readlink(self._root + path)
            except (OSError, ValueError):
                self._links[path] = None
        return self._links[path]
