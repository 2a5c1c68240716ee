"""Keeps a second service out of a directory. The folders themselves are locked, which writes nothing."""

import fcntl
import os
from pathlib import Path

from spinwise.learner.errors import BadInput


class FolderLock:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._fd: int | None = None

    def take(self) -> None:
        """Takes the lock anew if the folder is no longer the one that was locked, as after a mount."""
        if self._fd is not None and os.path.samestat(os.fstat(self._fd), self._folder.stat()):
            return
        self.close()
        self._fd = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise BadInput(f"{self._folder}: another spinwise is already running with this directory") from None

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None
