"""All that the core is told, and all that it asks for. A disk is named by its device, and times are the log's."""

import math
from collections.abc import Hashable, Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

from spinwise.daemon.config.selection import Plan
from spinwise.daemon.host.counters import Commands, Sample
from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.log.format import Row
from spinwise.daemon.protocols.exchanges import Exchange
from spinwise.daemon.tracing.tracer import Sighting
from spinwise.daemon.veto import Veto
from spinwise.learner.records import Ending


class Now(NamedTuple):
    """The time, which comes with every event."""

    s: float  # by the log's clock
    looked_s: float  # when the counters were looked at before this
    wall_s: float
    utc_offset_s: float
    boot_id: str
    suspended_s: float  # how long the machine has been suspended in this boot

    @property
    def local_s(self) -> float:
        return self.wall_s + self.utc_offset_s


class Surroundings(NamedTuple):
    """What is the same for all disks of a group."""

    name: str = ""  # the array's, or "" for a single disk
    dry_run: bool = False
    wake_at_once: int = 1
    traced: bool = False  # The kernel's trace shows other programs' commands.
    group_size: int = 1


# Events.


class Counters(NamedTuple):
    """A counter has moved, or a deadline has come."""

    samples: Mapping[str, Sample]
    traced_s: float = -math.inf  # The trace shows that nothing reached the disks from the last look until this time.


class Traced(NamedTuple):
    sighting: Sighting
    device: str | None  # None for a write to the page cache, or a request to a layer above the disks
    writeback_s: float


class ContainerNamed(NamedTuple):
    unit: str
    name: str


class Answered(NamedTuple):
    """The end of a `Send`."""

    device: str
    result: Any  # None if a request or another program's command came before a stop or a slowing could be sent
    sample: Sample
    commands: Commands | None  # the commands that the exchange took, or None if a program or the kernel sent them


class Woken(NamedTuple):
    device: str
    sample: Sample
    error: str | None


class Synced(NamedTuple):
    samples: Mapping[str, Sample]
    echo_s: float | None  # for how long the file systems may go on writing by themselves, or None if there are none


class Reserved(NamedTuple):
    veto: Veto | None


class Conditions(NamedTuple):
    """What the machine shows of a disk beside its counters. `sending.py` reads these at each `Check`."""

    there: bool = True
    identified: bool = True  # False for a disk in a dock that has not been read since it was attached.
    array_at_work: bool = False  # Its array is being rebuilt, checked or balanced.
    missing_members: int = 0  # how many disks its arrays and pools lack
    mounted: bool = False
    can_suspend: bool = True  # Runtime PM is free for the service to use.
    journal_sleeps: bool = False  # The system's journal is on a disk that may be asleep.


class Checked(NamedTuple):
    conditions: Mapping[str, Conditions]


class Ordered(NamedTuple):
    order: Hashable
    verb: str  # "hold", "sleep", "wake" or "clear"


class Held(NamedTuple):
    held: bool
    awake: bool  # It is one of the group's hours awake.


class Joined(NamedTuple):
    """A group's first event."""

    plans: Mapping[str, tuple[DiskInfo, Plan]]
    around: Surroundings
    booted: bool  # The group's budget has yet to hear of this boot.
    caps: list[tuple[float, float]]  # where stops may be missing from the log: a time, and the most tokens left then
    just_started: set[str]  # the members that were plugged in, or whose machine booted, just now


class Planned(NamedTuple):
    plans: Mapping[str, tuple[DiskInfo, Plan]]
    around: Surroundings
    reload: bool = False  # The owner has reloaded the settings, and may have fixed what failed.


class Resumed(NamedTuple):
    samples: Mapping[str, Sample]


class Saving(NamedTuple):
    """The log is being written to this group."""

    until_s: float


class TimeOff(NamedTuple):
    off_s: float


class Notice(Enum):
    PROBE = auto()  # The log waits to learn whether these disks spin.
    SAVE = auto()  # The log is about to be saved.
    LOG_CUT = auto()  # Earlier rows are lost, so a replay needs a checkpoint.
    LEAVING = auto()  # The service is about to end.


class Ended(NamedTuple):
    """A group's last event."""

    ending: Ending
    gone: frozenset[str] = frozenset()  # the members that were unplugged
    swapped: frozenset[str] = frozenset()  # the members in whose dock a reading has found another disk
    for_good: bool = True  # If False, a sleep is left for the next run of the service to carry on.


Event = (
    Counters | Traced | Answered | Woken | Synced | Reserved | Checked | Ordered | Held | Joined | Planned | Saving
    | Resumed | TimeOff | Notice | Ended | ContainerNamed
)  # fmt: skip


# Effects.


class Send(NamedTuple):
    """Have this exchange with the disk. `Answered` follows."""

    device: str
    exchange: Exchange


class Wake(NamedTuple):
    """Read from the disk, in order to start it. `Woken` follows."""

    device: str


class Sync(NamedTuple):
    """Write out the file systems on these disks. `Synced` follows."""

    devices: frozenset[str]


class Reserve:
    """Ask whether the log allows the stop whose token was just taken. `Reserved` follows."""


class Check:
    """Read the counters and the conditions. `Counters` and `Checked` follow at once."""


class Replan:
    """A disk has told of itself, which may change its settings."""


class Retrace:
    """A burst has ended, so the next is traced from its start."""


class Changed:
    """A disk's state, quirks or problem has changed, so the status file is out of date."""


class Record(NamedTuple):
    row: Row
    precious: bool = False  # The row is worth waking the log's disk for at exit.
    urgent: bool = False  # The row is to be saved as soon as that wakes nothing.


class Announce(NamedTuple):
    disk: DiskInfo | None  # None for news of the service itself
    event: str
    cause: str | None = None
    program: str | None = None
    problem: str | None = None


class Say(NamedTuple):
    """A line for the system's journal."""

    message: str


class Reply(NamedTuple):
    order: Hashable
    refusal: str | None


Effect = Send | Wake | Sync | Reserve | Check | Replan | Retrace | Changed | Record | Announce | Say | Reply
