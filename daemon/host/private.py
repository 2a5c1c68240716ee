"""Files that only the service and its group may read, whatever the umask."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


def make_folder(folder: Path) -> None:
    """Makes a private folder. A folder that is there already is left as its owner made it."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700)
        share(folder, 0o750)


@contextmanager
def replacing(path: Path, mode: int, owner: tuple[int, int] | None = None) -> Iterator[IO[bytes]]:
    """A new file, which takes the place of `path` only once it is whole."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".spinwise-", delete=False) as file:
        try:
            with suppress(PermissionError):  # FAT has no owners, and the service's sandbox forbids the call
                os.fchown(file.fileno(), *owner or _owner_of(path.parent))
            with suppress(PermissionError):  # FAT has no modes either
                os.fchmod(file.fileno(), mode)
            yield file
            file.close()
            Path(file.name).rename(path)
        finally:
            Path(file.name).unlink(missing_ok=True)


def share(path: Path, mode: int) -> None:
    """Gives a file its mode, and its folder's owner."""
    with suppress(PermissionError):
        os.chown(path, *_owner_of(path.parent), follow_symlinks=False)
    with suppress(PermissionError):
        path.chmod(mode)


def _owner_of(folder: Path) -> tuple[int, int]:
    """The owner for a new file. One that `sudo spinwise run` leaves in the service's folder must not be root's."""
    found = folder.stat()
    return (found.st_uid, found.st_gid) if os.geteuid() == 0 and found.st_uid != 0 else (-1, -1)
