"""The real machine: its clocks, signals, udev events, systemd and threads."""

import _thread
import ctypes
import math
import os
import select
import signal
import stat
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

import pyudev
import sdnotify

from spinwise.daemon.host import private
from spinwise.daemon.host.dirs import MOST_WAITING_JOBS, Dirs
from spinwise.daemon.host.interface import DiskInfo, Job, Order, Signal, Sockets
from spinwise.daemon.host.linux import clock, discovery, flush, listings, programs, topology
from spinwise.daemon.host.linux.aliases import Aliases
from spinwise.daemon.host.linux.control import Listener, share_of_files
from spinwise.daemon.host.linux.journal import SystemLog
from spinwise.daemon.host.linux.port import SysfsPort, bytes_moved
from spinwise.daemon.host.linux.power import power_source
from spinwise.daemon.protocols.messages import ProgramResult
from spinwise.learner.settings import Power
from spinwise.learner.text import printable

CHECK_EVERY_S = 2.0  # names, mounts and the runtime directory are checked no more often than this
CHECK_JOURNAL_EVERY_S = 60.0  # nothing announces that the journal has moved to memory, or back to a disk
# Each job that has waited then holds its disks, with a connection for each disk.
MOST_CONTROL_CLIENTS, MOST_PUBLIC_CLIENTS = 4 * MOST_WAITING_JOBS, MOST_WAITING_JOBS + 256
MDSTAT = "/proc/mdstat"
_LIBC, _IN_DELETE = ctypes.CDLL(None), 0x200
_SIGNALS = {
    signal.SIGHUP: Signal.RELOAD,
    signal.SIGTERM: Signal.EXIT,
    signal.SIGINT: Signal.EXIT,
    signal.SIGUSR1: Signal.RESTART,
}


class LinuxHost:
    def __init__(self) -> None:
        self.boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        self._poller = select.epoll()
        self.unresolved: dict[str, str] = {}
        self._aliases = Aliases()
        self._listeners: list[Listener] = []
        self._dirs: Dirs | None = None
        self._runtime_files: list[Path] = []
        self._lost: OSError | None = None  # why the runtime directory could not be made again
        self._alarms: dict[int, Callable[[], None]] = {}
        self._waiting: list[tuple[Job, Callable[[], object]]] = []  # jobs that begin with the next wait
        self._ended: deque[Job] = deque()
        self._gathered: set[Job] = set()  # of these jobs, only the last one to end interrupts the wait
        self._system_log = SystemLog()
        self._log_folders = self._system_log.folders()
        self._files_due_s = math.inf  # when the mounts and the runtime directory are next checked
        self._files_allowed_s = 0.0  # the earliest time for that check
        self._aliases_due_s = self._journal_due_s = 0.0

        # Signals and finished jobs each write a byte here, which ends the wait.
        self._bell, self._ring = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._poller.register(self._bell, select.EPOLLIN)
        self._bell_alone = select.poll()
        self._bell_alone.register(self._bell, select.POLLIN)
        signal.set_wakeup_fd(self._ring)
        for number in _SIGNALS:
            signal.signal(number, lambda number, frame: None)

        self._udev = pyudev.Monitor.from_netlink(pyudev.Context())
        for subsystem in ("block", "scsi", "power_supply"):
            self._udev.filter_by(subsystem)
        self._resets: Counter[str] = Counter()
        self._udev.start()
        self._poller.register(self._udev, select.EPOLLIN)

        self._systemd = sdnotify.SystemdNotifier()
        self.watchdog_s = int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6 or math.inf

        self._mounts, self._layout_changed = os.open("/proc/self/mountinfo", os.O_RDONLY), False
        self._poller.register(self._mounts, select.EPOLLPRI)
        if (removals := _LIBC.inotify_init1(os.O_CLOEXEC)) >= 0:
            self._poller.register(removals, select.EPOLLIN)
        self._removals = removals
        self._arrays: int | None = None  # /proc/mdstat, which appears when the md driver is loaded

    def listen(self, dirs: Dirs, verbs: Collection[str], public_verbs: Collection[str]) -> None:
        """Opens the sockets. Call this once no other service can be using the runtime directory."""
        self._dirs = dirs
        self._runtime_files = [dirs.control, dirs.events, dirs.status, dirs.spool]
        share = share_of_files(MOST_CONTROL_CLIENTS + MOST_PUBLIC_CLIENTS)
        self._listeners = [
            Listener(dirs.control, self._poller, 0o660, verbs, int(MOST_CONTROL_CLIENTS * share)),
            Listener(dirs.events, self._poller, 0o666, public_verbs, int(MOST_PUBLIC_CLIENTS * share)),
        ]
        self._watch_for_removals()

    def alarm(self, fd: int, ring: Callable[[], None]) -> Callable[[], None]:
        """Calls `ring` and ends the wait, once, when `fd` is readable. Returns a function that arms it again."""
        self._alarms[fd] = ring
        self._poller.register(fd, select.EPOLLIN | select.EPOLLONESHOT)
        return lambda: self._poller.modify(fd, select.EPOLLIN | select.EPOLLONESHOT)

    def close(self) -> None:
        """Raises if the service had to end for want of its runtime directory, so that systemd starts it again."""
        for listener in self._listeners:
            listener.close()
        if self._lost is not None:
            raise SystemExit(f"{self._lost.filename} has gone, and cannot be made again: {self._lost.strerror}")

    def now_s(self) -> float:
        return time.clock_gettime(time.CLOCK_BOOTTIME)

    def suspended_s(self) -> float:
        return self.now_s() - time.monotonic()

    def wall_s(self) -> float:
        return time.time()

    def synchronised(self) -> bool:
        return clock.synchronised()

    def utc_offset_s(self) -> float:
        return clock.utc_offset_s()

    def wait(self, look_s: float, until_s: float, deaf_s: float) -> Sequence[Signal | Order | Job]:
        if self._waiting or deaf_s:
            self._begin_jobs(deaf_s)
        if deaf_s and self._ended:  # these jobs have not rung the bell if another one is still running
            look_s = 0.0
        silent_s = min((listener.deadline_s for listener in self._listeners), default=math.inf)
        timeout_s = min(look_s, min(until_s, self._files_due_s, silent_s) - self.now_s())
        news: list[Signal | Order | Job] = []
        for fd, _ in self._poller.poll(max(timeout_s, 0.0), 16):
            news += self._read(fd)
        while self._ended:
            news.append(self._ended.popleft())
        now_s = self.now_s()
        if now_s >= silent_s:
            for listener in self._listeners:
                listener.drop_silent(now_s)
        if now_s >= self._files_due_s:
            news += self._check_files(now_s)
        if now_s >= self._aliases_due_s and self._unannounced_change(now_s):
            news.append(Signal.RESCAN)
        if news and any(map(_asks_for_reload, news)):
            self._aliases.forget()
        return news

    def disks(self, names: Collection[str], sockets: Sockets) -> tuple[list[DiskInfo], Sockets]:
        if self._arrays is None and os.path.exists(MDSTAT):  # no udev event tells that a spare has become a member
            self._arrays = os.open(MDSTAT, os.O_RDONLY)
            self._poller.register(self._arrays, select.EPOLLPRI)
        meanings = self._aliases.resolve(names)
        self.unresolved = {name: meaning.fault for name, meaning in meanings.items() if meaning.fault}
        return discovery.find_disks(meanings, sockets)

    def open(self, disk: DiskInfo) -> SysfsPort:
        return SysfsPort(disk, self._resets)

    def power(self) -> Power:
        return power_source()

    def bytes_moved(self, devices: Collection[str]) -> dict[str, int]:
        return bytes_moved(devices)

    def devices_under(self, path: Path) -> set[str]:
        return topology.devices_under(path)

    def echo_s_under(self, path: Path) -> float:
        return topology.echo_s_under(path)

    def devices_under_messages(self) -> set[str]:
        kind = os.fstat(sys.stderr.fileno()).st_mode
        if stat.S_ISREG(kind):
            return self.devices_under(Path(f"/proc/self/fd/{sys.stderr.fileno()}"))
        return self._system_log.devices() if stat.S_ISSOCK(kind) else set()

    def start(self, work: Callable[[], object]) -> Job:
        """The job begins with the next wait, so that the loop never has to sleep for the interpreter's lock."""
        self._waiting.append((job := Job(), work))
        return job

    def run(self, command: Sequence[str]) -> ProgramResult:
        return programs.run(command)

    def sync(self, path: Path) -> None:
        flush.syncfs(str(path))

    def flush(self, devices: Collection[str], spinning: Collection[str]) -> float | None:
        echo_s = flush.flush(devices, spinning)
        if self._dirs:
            listings.refresh(self._dirs, devices, spinning)
        return echo_s

    def notify(self, state: str) -> None:
        self._systemd.notify(state)

    def emit(self, message: str) -> None:
        with suppress(OSError):
            print(printable(message), file=sys.stderr, flush=True)

    def _begin_jobs(self, deaf_s: float) -> None:
        """Starts a thread for each new job, and waits up to `deaf_s` for all of them to end."""
        self._gathered = {job for job, _ in self._waiting} if deaf_s else set()
        # `threading` would sleep until each thread had begun, and a thread that is stuck on a dead disk would then
        # delay the service's exit.
        while self._waiting:
            _thread.start_new_thread(self._work, self._waiting.pop(0))
        if deaf_s:
            self._bell_alone.poll(deaf_s * 1000)
            self._gathered = set()

    def _read(self, fd: int) -> Sequence[Signal | Order]:
        """Deals with a descriptor that the poller has reported."""
        if fd == self._bell:
            return [_SIGNALS[signal.Signals(byte)] for byte in os.read(fd, 512) if byte in _SIGNALS]
        if fd == self._udev.fileno():
            return self._read_udev()
        if fd in self._alarms:
            self._alarms[fd]()
        elif fd == self._removals:
            os.read(fd, 4096)
            self._check_files_soon()
        elif fd in (self._mounts, self._arrays):
            os.pread(fd, 1, 0)  # the kernel reports the next change only after a read
            self._layout_changed = True
            self._check_files_soon()
        else:
            return [order for listener in self._listeners for order in listener.handle(fd, self.now_s())]
        return []

    def _check_files_soon(self) -> None:
        """Changes often come in runs, and a short delay lets one check cover them all."""
        self._files_due_s = min(self._files_due_s, max(self._files_allowed_s, self.now_s() + 0.1))

    def _unannounced_change(self, now_s: float) -> bool:
        """Whether a name has come to mean other disks, or the system's log has moved. Neither ends the wait."""
        self._aliases_due_s = now_s + CHECK_EVERY_S
        changed = self._aliases.look_again()
        if now_s >= self._journal_due_s:
            self._journal_due_s = now_s + CHECK_JOURNAL_EVERY_S
            before, self._log_folders = self._log_folders, self._system_log.folders()
            changed |= self._log_folders != before
        return changed

    def _work(self, job: Job, work: Callable[[], object]) -> None:
        programs.claim(_thread.get_native_id())
        job.run(work)
        self._ended.append(job)
        self._gathered.discard(job)
        if not self._gathered:
            with suppress(BlockingIOError):
                os.write(self._ring, b"\0")

    def _read_udev(self) -> list[Signal]:
        signals = set()
        try:
            while (event := self._udev.poll(timeout=0)) is not None:
                signals.add(Signal.POWER if event.subsystem == "power_supply" else Signal.RESCAN)
                if event.properties.get("SDEV_UA") == "POWER_ON_RESET_OCCURRED":
                    self._resets[event.sys_path] += 1
        except OSError:  # events were lost, and the rescan makes up for them
            signals.add(Signal.RESCAN)
        return list(signals)

    def _watch_for_removals(self) -> None:
        for folder in {path.parent for path in self._runtime_files}:
            _LIBC.inotify_add_watch(self._removals, bytes(folder), _IN_DELETE)

    def _check_files(self, now_s: float) -> list[Signal]:
        """Follows up a change of mounts or arrays, or the removal of a file from the runtime directory."""
        signals = [Signal.RESCAN] if self._layout_changed else []
        self._files_allowed_s, self._files_due_s, self._layout_changed = now_s + CHECK_EVERY_S, math.inf, False
        self._watch_for_removals()
        if all(os.access(path, os.F_OK) for path in self._runtime_files):
            return signals
        self._files_due_s = now_s + CHECK_EVERY_S
        try:
            if not (folder := self._runtime_files[0].parent).is_dir():
                folder.mkdir(parents=True)
                private.share(folder, 0o755)
            for listener in self._listeners:
                listener.restore()
        except OSError as error:
            if "RUNTIME_DIRECTORY" in os.environ:  # in the unit's sandbox only systemd can make the folder
                self._lost = error
                return [Signal.EXIT]
        return [*signals, Signal.RESTORE]


def _asks_for_reload(item: Signal | Order | Job) -> bool:
    return item is Signal.RELOAD or (isinstance(item, Order) and item.verb == "reload")
