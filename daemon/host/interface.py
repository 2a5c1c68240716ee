"""All that the service needs of a machine. `linux` is the real one, and `simulated` runs in simulated time."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any, Literal, Protocol

from spinwise.daemon.host.counters import Commands, SysfsReading
from spinwise.daemon.protocols.messages import Command, ProgramResult, Response
from spinwise.learner.settings import Power

# For each serial number: the socket of the disk that has it as its identity, and whether another disk has shown it too.
Sockets = dict[str, tuple[str, bool]]
Bus = Literal["ata", "sas", "scsi", "usb", "loop", "other"]


@dataclass(frozen=True)
class DiskInfo:
    """What is known of a block device without touching it."""

    device: str
    identity: str  # stays the same under any device name, and after a reboot
    attachment: str  # differs each time that the disk is plugged in
    bus: Bus
    model: str = ""
    names: frozenset[str] = frozenset()  # links, serial number, WWN, and the user's names for what is on the disk
    maybe_names: frozenset[str] = frozenset()  # the user's paths that lead to no disk now, and might mean this disk
    rotational: bool = True
    rpm: int | None = None  # 0 means solid state
    inches: float | None = None
    removable: bool = False
    optical: bool = False
    empty: bool = False
    # The md arrays, btrfs file systems and ZFS pools that the disk is part of, and "spindle:ID" if a second device
    # leads to the same platters.
    arrays: frozenset[str] = frozenset()
    label: str = ""  # what its owner knows the disk by: a mount point, or a file system's label
    serial: str = ""  # of a USB disk, as the disk itself has given it. udev may know only its bridge's

    @property
    def spindles(self) -> set[str]:
        return {array for array in self.arrays if array.startswith("spindle:")}


@dataclass(eq=False)
class Job:
    """Blocking work that runs beside the loop. `Host.wait` returns the job when it has ended."""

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
    """A request from a user. A hold or a subscription lasts until the same order comes again with `withdrawn` set."""

    verb: str
    disk: str
    answer: Callable[[bool, str], None]
    withdrawn: bool = False
    tell: Callable[[Mapping[str, Any]], None] = lambda event: None  # sends an event, and never blocks
    details: Mapping[str, Any] = field(default_factory=dict)  # the whole packet, as the client sent it


class Port(Protocol):
    """One disk. Only `send`, `suspend` and `wake` touch the disk, and they block. The rest read files under /sys."""

    def read_sysfs(self) -> SysfsReading:
        """Reads the few files that show any change, as cheaply as can be. Raises OSError once the disk has gone."""

    def commands(self) -> Commands:
        """Reads all the counts of commands, which costs more than `read_sysfs`."""

    def still_there(self) -> bool:
        """False once the disk has been unplugged, even if another disk has taken its name."""

    def array_at_work(self) -> bool:
        """Whether an array on the disk is being rebuilt or checked."""

    def missing_members(self) -> int:
        """How many disks are missing from the arrays on this disk."""

    def is_mounted(self) -> bool:
        """Whether a file system on this disk is mounted."""

    def can_suspend(self) -> bool:
        """Whether `suspend` is possible."""

    def suspend(self) -> bool:
        """Has the kernel stop the disk by runtime PM. Returns whether it did."""

    def send(self, command: Command) -> Response: ...

    def wake(self) -> None:
        """Reads a block from the platters."""

    def close(self) -> None: ...


class Host(Protocol):
    boot_id: str
    watchdog_s: float  # systemd wants a sign of life within this time
    unresolved: dict[str, str]  # the names given to `disks` whose meaning is unknown, each with the reason

    def now_s(self) -> float:
        """Seconds since boot, time in suspend included."""

    def suspended_s(self) -> float:
        """The part of `now_s` that the machine has spent in suspend."""

    def wall_s(self) -> float: ...

    def synchronised(self) -> bool:
        """Whether a time server vouches for `wall_s`."""

    def utc_offset_s(self) -> float:
        """The offset of the time zone that is set now."""

    def wait(self, look_s: float, until_s: float, deaf_s: float) -> Sequence[Signal | Order | Job]:
        """Returns after `look_s`, at `until_s`, or when a job ends or a message comes.

        Before that, the host waits up to `deaf_s` for all the jobs that were just started, and ignores everything else
        meanwhile. Their results then cost the service one wake-up together. A host that knows that no counter will
        move may wait for several times `look_s`.
        """

    def disks(self, names: Collection[str], sockets: Sockets) -> tuple[list[DiskInfo], Sockets]:
        """Every whole disk, and `sockets` brought up to date. Each of `names` is added to the disks that it means."""

    def open(self, disk: DiskInfo) -> Port: ...
    def power(self) -> Power: ...

    def bytes_moved(self, devices: Collection[str]) -> dict[str, int]:
        """The bytes read from and written to each disk so far. This is all that is watched of an unmanaged disk."""

    def devices_under(self, path: Path) -> set[str]:
        """The disks that a write to this path may reach."""

    def devices_under_messages(self) -> set[str]:
        """The disks that a message from `emit` may be written to."""

    def echo_s_under(self, path: Path) -> float:
        """For how long a write to this path causes more writes after it has been synced, as on XFS, ZFS and RAID."""

    def start(self, work: Callable[[], object]) -> Job: ...

    def run(self, command: Sequence[str]) -> ProgramResult:
        """Runs a program. This blocks, so only a job calls it."""

    def sync(self, path: Path) -> None:
        """Writes out everything that the path's file system has pending. This blocks."""

    def flush(self, devices: Collection[str], spinning: Collection[str]) -> float | None:
        """Writes out the file systems on `devices`, and returns for how long they may go on writing. This blocks."""

    def notify(self, state: str) -> None:
        """Tells systemd the service's state, as sd_notify(3) does."""

    def emit(self, message: str) -> None:
        """Writes a message to the journal or the terminal."""
