"""Follows some disks' counters, the files on them and the service's wakes, for as long as somebody reads."""

import json
import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from spinwise.admin.connection import give
from spinwise.admin.jobs.holding import readable
from spinwise.admin.lookup import Board, Named
from spinwise.admin.watching.bursts import POOL, Access, Bursts, Openers
from spinwise.admin.watching.fanotify import Files, Use
from spinwise.daemon.host.dirs import PACKET_BYTES, Dirs
from spinwise.daemon.host.linux.mounts import own_mounts
from spinwise.daemon.host.linux.topology import BLOCK, attribute
from spinwise.daemon.tracing.processes import describe
from spinwise.daemon.tracing.tracer import Who
from spinwise.learner.errors import BadInput

LOOK_EVERY_S = 0.5
_SECTORS_READ, _SECTORS_WRITTEN, _IN_FLIGHT = 2, 6, 8  # among the fields of a disk's stat


class News(NamedTuple):
    device: str
    did: str  # "read", "wrote", "woke", or "used" for a burst in which no file was opened
    who: Who = Who("")
    path: str | None = None


class Watch:
    """The file systems are watched from the moment that it is made."""

    def __init__(self, dirs: Dirs, disks: Sequence[Named], warn: Callable[[str], None]) -> None:
        self._openers = Openers()
        self._bursts = {disk.device: Bursts(self._openers) for disk in disks}
        self._sectors: dict[str, tuple[str, ...]] = {}
        self._groups: dict[frozenset[str], Files] = {}  # by the disks beneath. The pools' is under no disk
        self._events: socket.socket | None = None
        with suppress(BadInput):  # files can be watched without the service
            self._events = give(dirs.control, "events")
        board = Board(dirs)
        for mount in own_mounts():
            pooled, beneath = mount.kind.endswith(POOL), frozenset[str]()
            if not pooled and (mount.kind == "zfs" or mount.source.startswith("/dev/")):
                with suppress(BadInput):
                    beneath = frozenset(disk.device for disk in board.named(mount.point) if disk.device in self._bursts)
            try:
                if pooled or beneath:
                    self._groups[beneath] = self._groups.get(beneath) or Files()
                    # Each report opens the file again. A pool looks for it on its other disks, which is safe only just
                    # after it has done so anyway.
                    self._groups[beneath].add(mount.point, only_opening=pooled)
            except OSError as error:
                warn(f"{mount.point} cannot be watched: {error.strerror}")

    def __iter__(self) -> Iterator[News]:
        while True:
            who, until_s = cache(partial(describe, Path("/proc"))), time.monotonic() + LOOK_EVERY_S
            for device, bursts in self._bursts.items():
                for access in bursts.look(self._has_worked(device), time.monotonic()):
                    did = "used" if access is None else "wrote" if access.wrote else "read"
                    yield News(device, did, *(access or ())[:2])
            yield from self._wakes()
            while (left_s := until_s - time.monotonic()) > 0:
                ready = readable([files.fd for files in self._groups.values()], left_s)
                for devices, files in self._groups.items():
                    for use in files.read() if files.fd in ready else ():
                        self._see(devices, use, who(use.pid))

    def _see(self, devices: frozenset[str], use: Use, who: Who) -> None:
        if use.pid == os.getpid():
            return
        for device in devices:
            self._bursts[device].see(Access(who, use.path, use.wrote), time.monotonic())
        if not devices:
            self._openers.see(who, use.path, time.monotonic())

    def _has_worked(self, device: str) -> bool:
        """Since it was last asked."""
        if not (fields := attribute(BLOCK / os.path.basename(device) / "stat").split()):
            return False
        sectors = fields[_SECTORS_READ], fields[_SECTORS_WRITTEN]
        before, self._sectors[device] = self._sectors.get(device, sectors), sectors
        return sectors != before or fields[_IN_FLIGHT] != "0"

    def _wakes(self) -> Iterator[News]:
        while self._events and readable([self._events.fileno()], 0.0):
            if not (packet := self._events.recv(PACKET_BYTES)):
                self._events = None
            elif (event := json.loads(packet))["event"] == "wake" and event["device"] in self._bursts:
                yield News(event["device"], "woke", Who(event["program"] or ""))
