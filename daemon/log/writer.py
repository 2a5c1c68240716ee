"""Copies rows from the spool to the log. This runs in a thread, since the state directory's disk may be slow."""

import errno
import os
from pathlib import Path

from spinwise.daemon.host import private
from spinwise.daemon.host.dirs import Dirs
from spinwise.daemon.host.interface import Host
from spinwise.daemon.log import database, spool
from spinwise.daemon.log.database import Damaged
from spinwise.daemon.log.format import Row
from spinwise.daemon.log.locks import FolderLock
from spinwise.daemon.log.rows import Rows


class LogWriter:
    def __init__(self, dirs: Dirs, host: Host, state_lock: FolderLock) -> None:
        self._dirs, self._host, self._state_lock = dirs, host, state_lock
        self._last_written: tuple[int, int] | None = None  # The device and inode of the log that has the saved rows.

    def copy(self, spool_path: Path, start: int, end: int, origin: str, sync: bool) -> str | None:
        """Copies the rows between two byte offsets. Returns a message if the log had to begin again.

        With `sync`, the file system is left with nothing to write later.
        """
        try:
            private.make_folder(self._dirs.state)
            self._state_lock.take()
            return self._copy(spool_path, start, end, origin)
        finally:
            if sync and self._dirs.state.exists():
                self._host.sync(self._dirs.state)

    def _copy(self, spool_path: Path, start: int, end: int, origin: str) -> str | None:
        log, message = self._dirs.log, None
        if self._last_written is not None and not os.path.lexists(log):
            message = f"{log} was removed, and begins again."
        try:
            found = _device_and_inode(log)
            if found is None or found != self._last_written:
                start = 0  # This file may lack the rows that were saved before.
                if found is not None:
                    database.check(log)
            database.write(log, _read_spool(spool_path, start, end), origin)
        except Damaged as error:
            message = f"{log} is damaged ({error}). It is set aside as {database.set_aside(log).name}."
            database.write(log, _read_spool(spool_path, 0, end), origin)
        self._last_written = _device_and_inode(log)
        return message


def _read_spool(path: Path, start: int, end: int) -> list[Row]:
    """Returns the last row with each key. Damage to the spool must not be taken for damage to the log."""
    try:
        return list(Rows(spool.read(path, start, end)).rows(everything=True))
    except Damaged as error:
        raise OSError(errno.EIO, f"the spool is damaged: {error}") from None


def _device_and_inode(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except FileNotFoundError:
        return None
    return found.st_dev, found.st_ino
