"""The process that holds one file system's locks, and the keeper's end of it.

Each file system has its own, since to kill a process is the one way of closing a device that works at any moment:
in the middle of a walk, or while the disk does not answer. A fault on a device that has gone also ends only that one.
"""

import ctypes
import errno
import json
import os
import resource
import signal
import socket
import time
from contextlib import suppress
from typing import Any, NoReturn

from spinwise.admin.listings.layout import Damaged, Refused
from spinwise.admin.listings.locks import Locks, Permit, lock_what_is_touched

PR_SET_PDEATHSIG = 1
TRIES, BETWEEN_TRIES_S = 4, 0.5  # at a structure that makes no sense, since the kernel may be changing it
LONGEST_UDEV_S = 180.0  # udev gives an event up after this long
Message = dict[str, Any]


class Worker:
    """It is told to refresh, asks before each read with the total that it would then hold, and reports at the end."""

    def __init__(self, path: str, most_bytes: int) -> None:
        self.link, childs_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._pid = os.fork()
        if self._pid == 0:
            _run(childs_end, path, most_bytes)
        childs_end.close()

    def refresh(self, read_ahead_bytes: int) -> None:
        self._tell({"read_ahead_bytes": read_ahead_bytes})

    def answer(self, fits: bool) -> None:
        self._tell({"fits": fits})

    def listen(self) -> Message:
        return _receive(self.link) or {"mishap": "the process that held them was killed, or the device has gone"}

    def end(self) -> int:
        """Returns the process's id, which is left to be waited for, since a disk that hangs may delay its end."""
        os.kill(self._pid, signal.SIGKILL)
        self.link.close()
        return self._pid

    def _tell(self, message: Message) -> None:
        with suppress(OSError):  # `listen` finds that it has ended
            _send(self.link, message)


def end_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def _run(link: socket.socket, path: str, most_bytes: int) -> NoReturn:
    try:
        end_with_parent()
        os.closerange(3, link.fileno())
        os.closerange(link.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        with suppress(OSError, ValueError):  # Python keeps a descriptor for each mapping
            resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        _send(link, _serve(link, path, most_bytes))
    finally:
        os._exit(0)


def _serve(link: socket.socket, path: str, most_bytes: int) -> Message:
    """Returns why it cannot go on: a refusal lasts until the file system changes, and a mishap may pass."""

    def permit(total_bytes: int) -> bool:
        _send(link, {"asks_bytes": total_bytes})
        return bool(_receive(link)["fits"])

    try:
        lock_what_is_touched()
        locks = None
        while order := _receive(link):
            began_s = time.process_time()
            locks = locks or _open(path, permit, most_bytes)
            entries = _refresh(locks, order["read_ahead_bytes"])
            cpu_s = time.process_time() - began_s
            _send(link, {"fits": locks.fits, "entries": entries, "bytes": locks.needs_bytes, "cpu_s": cpu_s})
    except Damaged as error:
        return {"refused": f"it seems damaged, since {error}: check it with e2fsck"}
    except Refused as error:
        return {"refused": str(error)}
    except OSError as error:
        if error.errno in (errno.EFAULT, errno.EIO):
            return {"refused": "a part of its metadata cannot be read from the disk"}
        return {"mishap": f"its device cannot be locked in memory ({error.strerror})"}
    return {}


def _open(path: str, permit: Permit, most_bytes: int) -> Locks:
    """A new device can be mounted before udev has given its node to the group disk."""
    for _ in range(int(LONGEST_UDEV_S / BETWEEN_TRIES_S)):
        with suppress(PermissionError, FileNotFoundError):
            return Locks(path, permit, most_bytes)
        time.sleep(BETWEEN_TRIES_S)
    return Locks(path, permit, most_bytes)


def _refresh(locks: Locks, read_ahead_bytes: int) -> int:
    for _ in range(TRIES - 1):
        with suppress(Damaged):
            return locks.refresh(read_ahead_bytes)
        time.sleep(BETWEEN_TRIES_S)
    return locks.refresh(read_ahead_bytes)


def _send(link: socket.socket, message: Message) -> None:
    link.send(json.dumps(message).encode())


def _receive(link: socket.socket) -> Message:
    """Empty once the other end has gone."""
    try:
        message: Message = json.loads(link.recv(4096) or "{}")
    except ConnectionError:
        return {}
    return message
