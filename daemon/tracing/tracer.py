"""What the service needs of a tracer. `tracefs` is the real one, and the simulation has its own."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

from spinwise.learner.records import UNKNOWN


class Who(NamedTuple):
    program: str
    unit: str = ""


WATCHER = "spinwise-watch"  # the name of `why --watch` in a trace
OURSELVES = Who("spinwise", "spinwise.service")
NAMELESS = Who(UNKNOWN)  # stands for every other program while the settings say `trace = false`
LONGEST_MUTE_S = 60.0  # A long burst is sampled at least this often.


class Read(NamedTuple):
    """Where a request reads, and how the file system has marked it."""

    sector: int
    sectors: int
    metadata: bool = False
    ahead: bool = False


class Sighting(NamedTuple):
    """One traced event."""

    at_s: float  # since boot
    device: str  # a key from `Layers`
    kind: str  # "read", "write", "command", or "dirty" for a write that has only reached the cache
    who: Who | None  # None for a kernel thread that carries other programs' I/O, or a program whose name is lost
    # A command is seen twice: when it is sent, with `ok` None, and when it ends. A sighting with an empty `cdb` says
    # that the kernel has dropped some commands from the trace.
    cdb: bytes = b""
    ok: bool | None = None  # False if the command is known to have failed
    read: Read | None = None


class Layers(NamedTuple):
    """The keys under which one disk's use is reported."""

    disk: str
    tops: frozenset[str] = frozenset()  # the LUKS, LVM and md devices that programs use in place of the disk
    caches: frozenset[str] = frozenset()  # the page caches that are written back to the disk


class Tracer(Protocol):
    problem: str  # why the tracer cannot trace, or ""
    sees_commands: bool
    ready: bool  # whether `read` may have anything
    writeback_s: float  # how long the kernel may go on writing after a program has

    def layers(self, device: str) -> Layers: ...
    def read(self) -> Sequence[Sighting]: ...

    def watch(self, devices: Collection[str], caches: Collection[str], commanded: Collection[str] = ()) -> None:
        """From now on, traces only requests to `devices`, writes to `caches` and commands to `commanded`.

        This blocks.
        """

    def container_name(self, unit: str, resting: Collection[str]) -> str:
        """The name of the container in that unit, or "". It reads none of the devices in `resting`, and blocks."""
