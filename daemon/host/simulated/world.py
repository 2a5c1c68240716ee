"""A machine in simulated time. The service's log and spool are real files."""

import errno
import heapq
import itertools
import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from spinwise.daemon.host.counters import Commands, Stat, SysfsReading
from spinwise.daemon.host.dirs import Dirs
from spinwise.daemon.host.interface import DiskInfo, Job, Order, Signal, Sockets
from spinwise.daemon.host.simulated.platters import SimulatedDisk
from spinwise.daemon.protocols.messages import Command, ProgramResult, Response
from spinwise.learner.settings import Power

LATENCY_S = 0.001  # nothing happens at exactly the time asked for


class SimulatedPort:
    def __init__(self, host: "SimulatedHost", disk: SimulatedDisk) -> None:
        self._host, self._disk, self._device, self._attachment = host, disk, disk.info.device, disk.info.attachment

    def read_sysfs(self) -> SysfsReading:
        if not self.still_there():
            raise OSError(errno.ENODEV, "No such device")
        disk = self._disk
        return SysfsReading(disk.stat(), b"%#x" % disk.commands().sent, disk.iostats, disk.runtime_status, disk.resets)

    def commands(self) -> Commands:
        return self._disk.commands()._replace(timeouts=self._disk.timeouts())

    def still_there(self) -> bool:
        return self._host.plugged.get(self._device) is self._disk and self._disk.info.attachment == self._attachment

    def can_suspend(self) -> bool:
        return self._disk.runtime_pm

    def suspend(self) -> bool:
        return self._disk.suspend()

    def array_at_work(self) -> bool:
        return self._disk.rebuilding

    def missing_members(self) -> int:
        return self._disk.missing_members

    def is_mounted(self) -> bool:
        return self._disk.mounted

    def close(self) -> None:
        pass

    def send(self, command: Command) -> Response:
        fault = self._host.faults.get(self._device) or self._host.faults.get(command.name)
        response = self._disk.respond(command) if fault is None and self.still_there() else Response(None)
        self._host.job_s += fault.took_s if fault else response.took_s
        return response

    def wake(self) -> None:
        self._host.use(self._disk, by="spinwise")
        self._host.job_s += max(self._disk.ready_s - self._host.time_s, 0.0)


class SimulatedHost:
    def __init__(self, dirs: Dirs, wall_s: float) -> None:
        self.dirs = dirs
        self.time_s = 0.0  # true time, which no part of the service sees
        self.wall_offset_s = wall_s
        self.has_time_server = False
        self.longest_skip_s = 60.0  # one wait skips at most this much time in which nothing happens
        self.power_source: Power = "battery"
        self.plugged: dict[str, SimulatedDisk] = {}
        self.state_disk: SimulatedDisk | None = None  # the disk under the state directory and the journal
        self.faults: dict[str, ProgramResult] = {}  # false answers, keyed by program, command or device
        self.job_s = 0.0  # how long the job that is being started will take
        self._jobs_end_s = 0.0
        self.save_s = 0.0  # how long a save of the log takes
        self.echo_s: float | None = None  # how long after a sync the state disk is written once more
        self.unresolved: dict[str, str] = {}
        self.has_smartctl = False
        self.watchdog_s = math.inf
        self.turns = 0
        self.messages: list[str] = []
        self.notified: set[str] = set()
        self.news: list[Signal | Order] = []
        self._agenda: list[tuple[float, int, Callable[[], object]]] = []
        self._numbers = itertools.count()
        self._ended: list[Job] = []
        self._rung = False  # something has ended the service's wait
        self._log_version = b""
        self.boot()

    def boot(self) -> None:
        self.boot_id, self._booted_s, self._suspended_s = f"boot-{next(self._numbers)}", self.time_s, 0.0

    def at(self, time_s: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._agenda, (time_s, next(self._numbers), action))

    def play(self, script: Iterator[float]) -> None:
        """Runs a script: a generator that yields how long to wait before its next step."""
        if (pause_s := next(script, None)) is not None:
            self.at(self.time_s + pause_s, lambda: self.play(script))

    def add(self, info: DiskInfo, **quirks: Any) -> SimulatedDisk:
        disk = SimulatedDisk(info, lambda: self.time_s, **quirks)
        self.plugged[info.device] = disk
        self.news.append(Signal.RESCAN)
        return disk

    def unplug(self, disk: SimulatedDisk) -> None:
        del self.plugged[disk.info.device]
        self.news.append(Signal.RESCAN)

    def replug(self, disk: SimulatedDisk, device: str) -> None:
        disk.replugged(replace(disk.info, device=device, attachment=f"plug-{next(self._numbers)}"))
        self.plugged[device] = disk
        self.news.append(Signal.RESCAN)

    def use(self, disk: SimulatedDisk, reads: int = 1, writes: int = 0, sectors: int = 8, by: str = "user") -> None:
        disk.request(reads, writes, sectors, by)
        for time_s in {self.time_s, max(disk.ready_s, self.time_s)}:
            self.at(time_s, lambda: None)  # so that no poll is skipped over its start or its end

    def suspend(self, seconds: float) -> None:
        self.time_s += seconds
        self._suspended_s += seconds
        self._rung = True
        for disk in self.plugged.values():
            disk.resumed()

    def ring(self) -> None:
        """Ends the service's wait."""
        self._rung = True

    def pass_time(self, until_s: float) -> None:
        """Lets time pass, and stops early if something would end the service's wait."""
        while self._agenda and self._agenda[0][0] <= until_s and not (self.news or self._rung):
            self._act()
        if not (self.news or self._rung):
            self.time_s = max(self.time_s, until_s)
        self.time_s += LATENCY_S
        self._rung = False

    def now_s(self) -> float:
        return self.time_s - self._booted_s

    def suspended_s(self) -> float:
        return self._suspended_s

    def wall_s(self) -> float:
        return self.time_s + self.wall_offset_s

    def synchronised(self) -> bool:
        return self.has_time_server

    def utc_offset_s(self) -> float:
        time.tzset()
        return time.localtime(self.wall_s()).tm_gmtoff

    def wait(self, look_s: float, until_s: float, deaf_s: float) -> Sequence[Signal | Order | Job]:
        self.turns += 1
        if deaf_s:
            end_s = min(self.time_s + deaf_s, self._jobs_end_s)
            while self.time_s < end_s and self._agenda and self._agenda[0][0] <= end_s:
                self._act()
            self.time_s = max(self.time_s, end_s)
        changes_s = [disk.next_change_s() for disk in self.plugged.values()] + [s for s, *_ in self._agenda[:1]]
        quiet_s = min(min(changes_s, default=math.inf) - self.time_s, self.longest_skip_s)
        looks = max(math.floor(quiet_s / look_s - LATENCY_S), 1)  # skips to the last poll before anything happens
        self.pass_time(min(self.time_s + looks * look_s, until_s + self._booted_s))
        news, self.news, self._ended = [*self._ended, *self.news], [], []
        return news

    def disks(self, names: Collection[str], sockets: Sockets) -> tuple[list[DiskInfo], Sockets]:
        plugged = sorted(self.plugged.items())
        return [replace(disk.info, names=disk.info.names | {name}) for name, disk in plugged], sockets

    def open(self, disk: DiskInfo) -> SimulatedPort:
        return SimulatedPort(self, self.plugged[disk.device])

    def power(self) -> Power:
        return self.power_source

    def bytes_moved(self, devices: Collection[str]) -> dict[str, int]:
        return {name: 512 * Stat.parse(disk.stat()).sectors for name, disk in self.plugged.items() if name in devices}

    def devices_under(self, path: Path) -> set[str]:
        return self.devices_under_messages() if path == self.dirs.state else set()

    def echo_s_under(self, path: Path) -> float:
        return 0.0 if self.echo_s is None else self.echo_s + 5  # with the margin that the real host adds

    def devices_under_messages(self) -> set[str]:
        return {self.state_disk.info.device} if self.state_disk else set()

    def start(self, work: Callable[[], object]) -> Job:
        """The work is done at once, but the job ends only after the time that the work would have taken."""
        job = Job()
        self.job_s = 0.0
        job.run(work)
        self._notice_log_writes()

        def finish() -> None:
            self._ended.append(job)
            self.ring()

        self.at(end_s := self.time_s + self.job_s + LATENCY_S, finish)
        self._jobs_end_s = max(self._jobs_end_s, end_s + LATENCY_S)
        return job

    def run(self, command: Sequence[str]) -> ProgramResult:
        if command[0] == "smartctl" and not self.has_smartctl:
            return ProgramResult(None, "", missing=True)
        reply = self.faults.get(command[0]) or self.faults.get(command[-1]) or self.plugged[command[-1]].answer(command)
        self.job_s += reply.took_s
        return reply

    def flush(self, devices: Collection[str], spinning: Collection[str]) -> float | None:
        disks = [self.plugged[device] for device in devices if device in self.plugged]
        return max((disk.flush() for disk in disks if disk.dirty or disk.xfs), default=None)

    def sync(self, path: Path) -> None:
        if (disk := self.state_disk) is not None:
            self.use(disk, reads=0, writes=1, sectors=0, by="log")
            if self.echo_s is not None:
                self.at(self.time_s + self.echo_s, lambda: self.use(disk, reads=0, writes=1, by="log"))

    def notify(self, state: str) -> None:
        self.notified.add(state.partition("=")[0])

    def emit(self, message: str) -> None:
        self.messages.append(message)
        if self.state_disk is not None:
            self.use(self.state_disk, reads=0, writes=1, by="log")

    def _act(self) -> None:
        time_s, _, action = heapq.heappop(self._agenda)
        self.time_s = max(self.time_s, time_s)
        action()

    def _notice_log_writes(self) -> None:
        """Turns a commit to the real log into time taken, and into writes to the simulated state disk."""
        if (self.state_disk or self.save_s) and self.dirs.log.exists():
            with self.dirs.log.open("rb") as log:
                version = log.read(28)[24:]  # SQLite counts its commits here
            if version != self._log_version:
                self._log_version = version
                self.job_s += self.save_s
                if self.state_disk is not None:
                    self.use(self.state_disk, reads=0, writes=6, sectors=64, by="log")
