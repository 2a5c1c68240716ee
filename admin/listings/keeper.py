"""spinwise-listings.service: it has a worker hold each file system's metadata, and ends the worker at an unmount.

This process never opens a device and never waits for a worker, so it is always ready to let go. It writes no message,
since the journal may lie on a sleeping disk. What it has to say is in its status file.
"""

import ctypes
import fcntl
import json
import os
import select
import socket
import struct
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from spinwise.admin.listings import mounted
from spinwise.admin.listings.keeping import Answer, Keeping, spare_bytes
from spinwise.admin.listings.layout import Refused
from spinwise.admin.listings.locks import lock_what_is_touched
from spinwise.admin.listings.mounted import FileSystem
from spinwise.admin.listings.wanted import Wanted, read_wanted
from spinwise.admin.listings.worker import Worker, end_with_parent
from spinwise.daemon.host import private
from spinwise.daemon.host.dirs import DEFAULT_DIRS, PACKET_BYTES, Dirs, short_address
from spinwise.daemon.host.linux import listings, mounts
from spinwise.daemon.host.linux.naming import can_sleep
from spinwise.learner.errors import BadInput

LOOK_S = 2.0  # at the count of writes, while a disk has just been used
LOOK_FOR_MEMORY_S = 5.0
LAST_READ_S = listings.PATIENCE_S - 5.0  # after this, a stop that waits is let go, so that no read comes after it
IN_MOVED_TO, IN_DELETE, IN_DELETE_SELF = 0x80, 0x200, 0x400


@dataclass(eq=False)
class Kept:
    file_system: FileSystem
    keeping: Keeping
    sleepers: frozenset[str]  # the disks beneath it that a read could wake
    refusal: str  # why no worker is started
    worker: Worker | None = None
    asks_bytes: int | None = None  # the worker's question, until it is answered


class Stop(NamedTuple):
    """The service is about to stop some disks, and waits until this connection is closed."""

    client: socket.socket
    until_s: float
    stopping: frozenset[str] | None = None  # None until its message has come
    spinning: frozenset[str] = frozenset()


def main(words: list[str]) -> None:
    """`spinwise listings`, which its unit runs. Without systemd, the service runs it with its runtime directory."""
    match words:
        case []:
            dirs = DEFAULT_DIRS
        case ["--runtime-dir", folder]:
            dirs = DEFAULT_DIRS._replace(runtime=Path(folder))
            end_with_parent()
        case _:
            raise BadInput(f"`spinwise listings` is for {listings.UNIT} to run. The setting is keep_listings.")
    if wanted := read_wanted(listings.wanted_file(dirs)):
        Path("/proc/self/comm").write_text(listings.NAME)
        with suppress(Refused):  # each worker meets the same refusal, and reports it
            lock_what_is_touched()
        Keeper(dirs, wanted).run()


class Keeper:
    def __init__(self, dirs: Dirs, wanted: Wanted) -> None:
        self._wanted_file, self._folder = listings.wanted_file(dirs), listings.keepers_folder(dirs)
        self._wanted, self._limit_bytes = wanted, 0
        self._kept: dict[str, Kept] = {}
        self._stops: list[Stop] = []
        self._ended: list[int] = []  # the workers that have yet to be waited for
        self._told: object = None
        self._listener = _listen(self._folder)
        self._changes = _watch(self._wanted_file.parent)
        self._mount_table = mounted.mount_table()
        self._mounts = os.open(self._mount_table, os.O_RDONLY)

    def run(self) -> None:
        """Until the service no longer wants it."""
        ready = {self._changes, self._mounts}
        while True:
            before = self._wanted
            if self._changes in ready:
                with suppress(BlockingIOError):
                    os.read(self._changes, PACKET_BYTES)
                if (wanted := read_wanted(self._wanted_file)) is None:
                    break
                self._wanted, self._limit_bytes = wanted, mounted.limit_bytes(wanted.limit_mb)
            if self._mounts in ready or before.disks != self._wanted.disks:
                self._follow_mounts()
            now_s = time.clock_gettime(time.CLOCK_BOOTTIME)
            self._hear_stops(ready, now_s)
            for kept in self._kept.values():
                if kept.worker and kept.worker.link.fileno() in ready:
                    self._hear(kept, kept.worker.listen(), now_s)
            self._fit_into_limit(now_s)
            deadlines_s = [self._tend(kept, now_s) for kept in self._kept.values() if not kept.refusal]
            self._let_stops_go(now_s)
            self._write_status()
            self._ended = [pid for pid in self._ended if not os.waitpid(pid, os.WNOHANG)[0]]
            deadlines_s += [stop.until_s for stop in self._stops]
            deadlines_s.append(now_s + LOOK_S if self._ended else None)
            ready = self._wait(min((at_s - now_s for at_s in deadlines_s if at_s is not None), default=None))
        for kept in self._kept.values():
            self._let_go(kept)
        for name in (listings.STATUS, listings.SOCKET):
            (self._folder / name).unlink(missing_ok=True)

    def _wait(self, at_most_s: float | None) -> set[int]:
        poller = select.poll()
        poller.register(self._mounts, select.POLLPRI)
        links = [kept.worker.link for kept in self._kept.values() if kept.worker]
        for source in (self._listener, *links, *(stop.client for stop in self._stops)):
            poller.register(source, select.POLLIN)
        poller.register(self._changes, select.POLLIN)
        return {fd for fd, _ in poller.poll(None if at_most_s is None else max(at_most_s, 0.0) * 1000)}

    def _follow_mounts(self) -> None:
        found = mounted.file_systems_on(self._wanted.kept, mounts.mounts_in(self._mount_table))
        before, self._kept = self._kept, {}
        for file_system in found:
            sleepers = frozenset(d for d in file_system.disks if d in self._wanted.spins_until_s or can_sleep(d))
            refusal = file_system.refusal
            if unmanaged := sorted(sleepers - self._wanted.spins_until_s.keys()):
                refusal = refusal or f"it also lies on {', '.join(unmanaged)}, which the service does not manage"
            kept = before.get(file_system.device)
            if kept and kept.file_system.mounting == file_system.mounting and kept.refusal == refusal:
                kept.file_system, kept.sleepers = file_system, sleepers
                del before[file_system.device]
            else:
                kept = Kept(file_system, Keeping(file_system.change_mark()), sleepers, refusal)
            self._kept[file_system.device] = kept
        for kept in before.values():
            self._let_go(kept)

    def _hear_stops(self, ready: set[int], now_s: float) -> None:
        for index, stop in enumerate(self._stops):
            if stop.client.fileno() in ready:
                try:
                    told = json.loads(stop.client.recv(PACKET_BYTES))
                    stopping, spinning = (frozenset(map(os.path.basename, told[k])) for k in ("stopping", "spinning"))
                    self._stops[index] = stop._replace(stopping=stopping, spinning=spinning)
                except (OSError, ValueError):  # the service has stopped waiting
                    self._stops[index] = stop._replace(until_s=now_s)
        if self._listener.fileno() in ready:
            client = self._listener.accept()[0]
            _, user, _ = struct.unpack("iII", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            if user in (0, self._wanted.owner):  # whoever can say that a disk spins can have it woken
                self._stops.append(Stop(client, now_s + LAST_READ_S))
            else:
                client.close()

    def _hear(self, kept: Kept, message: dict[str, Any], now_s: float) -> None:
        if "asks_bytes" in message:
            kept.asks_bytes = message["asks_bytes"]
        elif "mishap" in message:
            self._let_go(kept)
            kept.keeping.on_mishap(message["mishap"], now_s)
        elif "refused" in message:
            self._let_go(kept)
            kept.keeping.on_refused(message["refused"], now_s)
        elif message["fits"]:
            kept.keeping.on_held(message["entries"], message["bytes"], message["cpu_s"], now_s)
        else:
            self._let_go(kept)
            kept.keeping.on_too_large(message["entries"], message["bytes"], now_s)

    def _fit_into_limit(self, now_s: float) -> None:
        """After the limit has been lowered. The largest file system is left out first."""
        while self._room_bytes(None) < 0:
            kept = max(self._kept.values(), key=lambda kept: kept.keeping.share_bytes)
            self._let_go(kept)
            kept.keeping.on_too_large(kept.keeping.entries, kept.keeping.share_bytes, now_s)

    def _tend(self, kept: Kept, now_s: float) -> float | None:
        """Answers the worker or begins a walk, if it is time. Returns when to look again unprompted."""
        keeping, file_system, room_bytes = kept.keeping, kept.file_system, self._room_bytes(kept)
        keeping.see_writes(file_system.change_mark(), now_s)
        stops = [stop for stop in self._stops if _concerns(stop, kept) and now_s < stop.until_s]
        spins_until_s = [self._wanted.spins_until_s.get(disk) or 0.0 for disk in kept.sleepers]
        may_read = all(
            now_s < until_s or any(disk in stop.spinning for stop in stops)
            for disk, until_s in zip(kept.sleepers, spins_until_s, strict=True)
        )
        due_s = keeping.due_s(room_bytes, before_stop=bool(stops))
        if due_s is not None and due_s <= now_s:
            due_s = None
            keeping.begin()
            try:
                kept.worker = kept.worker or Worker(f"/dev/{file_system.device}", mounted.memory_bytes("MemTotal"))
                kept.worker.refresh(file_system.read_ahead_bytes())
            except OSError as error:
                keeping.on_mishap(f"no process could be started for it ({error.strerror})", now_s)
        if kept.worker and kept.asks_bytes is not None:
            others = (other.keeping for other in self._kept.values() if other is not kept)
            spare = spare_bytes(mounted.memory_bytes("MemAvailable"), mounted.memory_bytes("MemTotal"), others)
            answer = keeping.answer(kept.asks_bytes, room_bytes, spare, may_read)
            if answer is Answer.WAIT_FOR_MEMORY:
                return now_s + LOOK_FOR_MEMORY_S
            if answer is not Answer.WAIT_FOR_DISK:
                kept.asks_bytes = None
                kept.worker.answer(answer is Answer.GO)
        if now_s < max(spins_until_s, default=0.0):
            return now_s + LOOK_S if due_s is None else min(due_s, now_s + LOOK_S)
        return due_s

    def _let_stops_go(self, now_s: float) -> None:
        at_work = [kept for kept in self._kept.values() if kept.keeping.walking and not kept.keeping.waits_for]
        for stop in list(self._stops):
            waits = stop.stopping is None or any(_concerns(stop, kept) for kept in at_work)
            if now_s >= stop.until_s or not waits:
                self._stops.remove(stop)
                stop.client.close()

    def _let_go(self, kept: Kept) -> None:
        if kept.worker:
            self._ended.append(kept.worker.end())
        kept.worker = kept.asks_bytes = None

    def _room_bytes(self, asking: Kept | None) -> int:
        return self._limit_bytes - sum(kept.keeping.share_bytes for kept in self._kept.values() if kept is not asking)

    def _write_status(self) -> None:
        file_systems = [self._describe(kept) for kept in self._kept.values()]
        status = {"pid": os.getpid(), "file_systems": file_systems}
        if status != self._told:
            with suppress(OSError), private.replacing(self._folder / listings.STATUS, 0o644) as file:
                file.write(json.dumps(status).encode())
                self._told = status

    def _describe(self, kept: Kept) -> dict[str, Any]:
        keeping, file_system = kept.keeping, kept.file_system
        why: str | None = kept.refusal or keeping.refusal
        is_held = keeping.entries is not None and keeping.share_bytes > 0
        if why:
            state = "refused"
        elif keeping.needs_bytes is not None:
            state, why = "too large", None
        elif keeping.waits_for is Answer.WAIT_FOR_MEMORY:
            state, why = "waiting", "the machine is short of memory"
        elif keeping.waits_for is Answer.WAIT_FOR_DISK:
            state, why = (
                "waiting",
                "its disks are not all known to spin" if len(kept.sleepers) > 1 else "the disk is idle",
            )
        else:
            state, why = "held" if is_held else "reading", None
        return {
            "mount": file_system.point,
            "device": f"/dev/{file_system.device}",
            "disks": sorted(f"/dev/{disk}" for disk in file_system.disks),
            "state": state,
            "why": why,
            "entries": keeping.entries,
            "held_bytes": keeping.share_bytes if is_held else 0,
            "needs_bytes": keeping.needs_bytes,
            "others_bytes": self._limit_bytes - self._room_bytes(kept),
            "limit_bytes": self._limit_bytes,
            "with_atime": list(file_system.with_atime),
        }


def _concerns(stop: Stop, kept: Kept) -> bool:
    return not kept.sleepers.isdisjoint(stop.stopping or ())


def _listen(folder: Path) -> socket.socket:
    folder.mkdir(exist_ok=True)
    folder.chmod(0o755)
    try:
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)  # held until this process ends
    except BlockingIOError:
        raise BadInput(f"{folder}: another process keeps the listings already") from None
    (path := folder / listings.SOCKET).unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with short_address(path) as address:
        listener.bind(address)
    path.chmod(0o666)  # the service is another user. Each caller is checked
    listener.listen()
    return listener


def _watch(folder: Path) -> int:
    """A descriptor that is readable once a file in the folder has been replaced or removed."""
    libc = ctypes.CDLL(None, use_errno=True)
    changes: int = libc.inotify_init1(os.O_NONBLOCK)
    if changes < 0 or libc.inotify_add_watch(changes, bytes(folder), IN_MOVED_TO | IN_DELETE | IN_DELETE_SELF) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(folder))
    return changes
