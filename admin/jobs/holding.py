"""Keeping disks from being stopped. A hold is a connection to the service, so it ends however its holder dies."""

import os
import select
import signal
import socket
import time
from collections.abc import Sequence
from contextlib import suppress

from spinwise.admin.connection import LONGEST_ANSWER_S, Forbidden, NotRunning, give, not_running
from spinwise.admin.lookup import Board, Named
from spinwise.daemon.host.dirs import Dirs
from spinwise.learner.errors import BadInput

SOONEST_LOOK_S, LATEST_LOOK_S = 0.5, 30.0  # for a service that is back, and for a disk that has turned up


class Hold:
    """A hold on the disks beneath some names. With no names it is on every managed disk."""

    def __init__(self, dirs: Dirs, names: Sequence[str]) -> None:
        self.dirs, self._names = dirs, names
        self._found: dict[str, list[Named]] = {}
        self._connections: dict[str, socket.socket] = {}
        self._service_runs = False

    @property
    def held(self) -> bool:
        return bool(self._connections)

    def disks(self) -> tuple[list[Named], list[str]]:
        """The managed disks, and what is wrong with the other names. A name keeps to the disks that it first meant."""
        board, faults = Board(self.dirs), []
        self._service_runs = bool(board.pid)
        if not board.pid:
            return [], [str(not_running(self.dirs.control))]
        if not self._names:
            return board.managed, [] if board.managed else ["the service manages no disk"]
        for name in self._names:
            try:
                if not any(disk.managed for disk in self._found.get(name, [])):
                    self._found[name] = board.named(name)
            except (BadInput, OSError) as error:
                faults.append(str(error))
        named = {disk.key: disk for disks in self._found.values() for disk in disks}
        managed = [disk for disk in board.managed if named.pop(disk.key, None)]
        return managed, faults + [f"{disk.device}: the service does not manage it" for disk in named.values()]

    def take(self) -> list[str]:
        """Holds what is not held yet, and returns what stood in the way."""
        disks, faults = self.disks()
        for disk in (disk for disk in disks if disk.key not in self._connections):
            try:
                self._connections[disk.key] = give(self.dirs.control, "hold", disk.key, LONGEST_ANSWER_S)
            except (NotRunning, Forbidden) as error:
                return [str(error)]
            except BadInput as error:
                faults.append(f"{disk.device}: {error}")
        return faults

    def keep(self, for_s: float, until_fd: int | None = None) -> None:
        """For a time, or until a descriptor is readable, and through restarts of the service."""
        deadline_s, pause_s = now_s() + for_s, SOONEST_LOOK_S
        while (left_s := deadline_s - now_s()) > 0:
            # The service sends nothing on a hold, so one that is readable has been closed.
            awaited = [connection.fileno() for connection in self._connections.values()]
            ready = readable(awaited if until_fd is None else [*awaited, until_fd], min(left_s, pause_s))
            if until_fd in ready:
                break
            for key in [key for key, connection in self._connections.items() if connection.fileno() in ready]:
                self._connections.pop(key).close()
            if not ready:
                self.take()
            pause_s = min(2 * pause_s, LATEST_LOOK_S) if self._service_runs and not ready else SOONEST_LOOK_S
        self.release()

    def keep_beside(self, for_s: float) -> None:
        """Hands it to a process that lasts as long as this one, whatever program this one becomes."""
        this_process = os.pidfd_open(os.getpid())
        if child := os.fork():
            with suppress(ChildProcessError):  # the caller ignores SIGCHLD
                os.waitpid(child, 0)
            return
        try:
            os.setsid()  # away from Ctrl-C
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a job that is told to end may still clean up
            if not os.fork():  # or a job that waits for all its children would wait for this one
                _close_the_callers_files()
                self.keep(for_s, this_process)
        finally:
            os._exit(0)

    def release(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()


def readable(fds: Sequence[int], within_s: float) -> list[int]:
    poller = select.poll()
    for fd in fds:
        poller.register(fd, select.POLLIN)
    return [fd for fd, _ in poller.poll(max(within_s, 0.0) * 1000)]


def now_s() -> float:
    """Time in suspend counts."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def _close_the_callers_files() -> None:
    """A pipe or a lock must end when the job closes it. What Python opens is not inheritable."""
    for fd in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):
            if os.get_inheritable(fd):
                os.close(fd)
