"""All that the service needs of a machine. `linux` is the real one, and `simulated` runs in simulated time."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any, Literal, Protocol

from spinwise.daemon.host.counters import Commands
from spinwise.daemon.protocols.messages import Command, ProgramResult, Response
from spinwise.learner.settings import Power

# For each serial number: the socket of the disk that has it as its identity, and whether another disk has shown it too.
Sockets = dict[str, tuple[str, bool]]


@dataclass(frozen=True)
class DiskInfo:
    """What is known of a block device without touching it."""

    device: str
    identity: str  # the same under any name, after any reboot
    attachment: str  # differs each time that it is plugged in
    bus: Literal["ata", "sas", "scsi", "usb", "loop", "other"]
    model: str = ""
    names: frozenset[str] = frozenset()  # links, serial number, WWN, and the user's names for what is on it
    maybe_names: frozenset[str] = frozenset()  # the user's paths that lead to no disk now, and might mean this one
    rotational: bool = True
    rpm: int | None = None  # 0: solid state
    inches: float | None = None
    removable: bool = False
    optical: bool = False
    empty: bool = False
    # The md arrays, btrfs file systems and ZFS pools that it is part of, and "spindle:ID" if it has a second name.
    arrays: frozenset[str] = frozenset()
    label: str = ""  # what its owner knows it by: a mount point, or a file system's label

    @property
    def spindles(self) -> set[str]:
        return {array for array in self.arrays if array.startswith("spindle:")}


@dataclass(eq=False)
class Job:
    """Blocking work that runs beside the loop. `Host.wait` returns it when it has ended."""

    value: Any = None
    error: Exception | None = None

    def run(self, work: Callable[[], object]) -> None:
        try:
            self.value = work()
        except Exception as error:  # handed to whoever waits for the job
            self.error = error


class Signal(Enum):
    RESCAN = auto()  # disks or mounts may have changed
    POWER = auto()  # the power source may have changed
    RELOAD = auto()
    RESTORE = auto()  # files have gone from the runtime directory
    EXIT = auto()
    RESTART = auto()  # exit, and a new service follows at once


@dataclass(eq=False)
class Order:
    """What a user asks. A hold, or a wish for events, lasts until the same order comes again, `withdrawn`."""

    verb: str
    disk: str
    answer: Callable[[bool, str], None]
    withdrawn: bool = False
    tell: Callable[[Mapping[str, Any]], None] = lambda event: None  # it never waits


class Port(Protocol):
    """One disk. Only `send`, `suspend` and `wake` touch it, and they block. The rest are its files under /sys."""

    def read_sysfs(self) -> tuple[bytes, object, bool, bytes, int]:
        """As cheaply as can be: `stat`, a mark of the commands sent, `iostats`, `runtime_status` and its resets.

        Raises OSError once the disk has gone.
        """

    def commands(self) -> Commands: ...
    def layer_reads(self) -> int: ...
    def used_through_layers(self) -> bool: ...
    def still_there(self) -> bool: ...
    def array_at_work(self) -> bool: ...
    def can_suspend(self) -> bool: ...
    def close(self) -> None: ...
    def send(self, command: Command) -> Response: ...
    def suspend(self) -> bool: ...

    def wake(self) -> None:
        """Reads from the platters."""


class Host(Protocol):
    boot_id: str
    watchdog_s: float  # systemd wants a sign of life within this time
    unresolved: dict[str, str]  # the names given to `disks` of which it cannot be told what they mean, and why

    def now_s(self) -> float:
        """Seconds since boot, time in suspend included."""

    def suspended_s(self) -> float: ...
    def wall_s(self) -> float: ...

    def synchronised(self) -> bool:
        """Whether a time server vouches for `wall_s`."""

    def utc_offset_s(self) -> float:
        """By the time zone as it is set now."""

    def wait(self, look_s: float, until_s: float, deaf_s: float) -> Sequence[Signal | Order | Job]:
        """Returns after `look_s`, at `until_s`, or when a job ends or a message comes.

        First it heeds nothing until the jobs that were just started have all ended, for `deaf_s` at most.
        A host that knows that no counter will move may skip looks.
        """

    def disks(self, names: Collection[str], sockets: Sockets) -> tuple[list[DiskInfo], Sockets]:
        """Every whole disk, and `sockets` brought up to date. Each of `names` is among the names of its disks."""

    def open(self, disk: DiskInfo) -> Port: ...
    def power(self) -> Power: ...
    def devices_under(self, path: Path) -> set[str]: ...
    def devices_under_messages(self) -> set[str]: ...
    def writes_echo(self, path: Path) -> bool: ...
    def start(self, work: Callable[[], object]) -> Job: ...

    def run(self, command: Sequence[str]) -> ProgramResult:
        """Blocks, so it is only ever called from a job."""

    def sync(self, path: Path) -> None:
        """Writes out everything that the path's file system has pending. Blocks."""

    def flush(self, devices: Collection[str], spinning: Collection[str]) -> float | None:
        """Writes out the file systems on `devices`, and returns for how long they may go on writing. Blocks."""

    def notify(self, state: str) -> None: ...
    def emit(self, message: str) -> None: ...
