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
    """It comes with every event."""

    s: float
    looked_s: float  # when the counters were looked at before
    wall_s: float
    utc_offset_s: float
    boot_id: str
    suspended_s: float  # since that boot

    @property
    def local_s(self) -> float:
        return self.wall_s + self.utc_offset_s


class Surroundings(NamedTuple):
    name: str = ""  # of the array
    dry_run: bool = False
    wake_at_once: int = 1
    traced: bool = False  # other programs' commands are seen


# Events.


class Counters(NamedTuple):
    """A counter has moved, or a deadline has come."""

    samples: Mapping[str, Sample]
    traced_s: float = -math.inf  # the trace shows that nothing reached the disks between the last look and this


class Traced(NamedTuple):
    sighting: Sighting
    device: str | None  # None: it was in a cache, or a layer above the disks
    writeback_s: float


class Answered(NamedTuple):
    """The end of a `Send`."""

    device: str
    result: Any  # None: a request came before a stop or a slowing could be sent
    sample: Sample
    commands: Commands | None  # those that it took, unless a program or the kernel sent them


class Woken(NamedTuple):
    device: str
    sample: Sample
    error: str | None


class Synced(NamedTuple):
    samples: Mapping[str, Sample]
    echo_s: float | None  # for how long the file systems may go on writing by themselves. None: there are none


class Reserved(NamedTuple):
    veto: Veto | None


class Conditions(NamedTuple):
    there: bool = True
    array_at_work: bool = False
    can_suspend: bool = True
    journal_sleeps: bool = False  # the kernel logs each stop by runtime PM, which would wake the journal's disk


class Checked(NamedTuple):
    conditions: Mapping[str, Conditions]


class Ordered(NamedTuple):
    order: Hashable
    verb: str  # "hold", "sleep", "wake" or "clear"


class Held(NamedTuple):
    held: bool
    awake: bool  # it is one of its hours awake


class Joined(NamedTuple):
    """A group's first event."""

    plans: Mapping[str, tuple[DiskInfo, Plan]]
    around: Surroundings
    booted: bool  # its budget has yet to hear of this boot
    caps: list[tuple[float, float]]  # where stops may be missing from the log: a time, and the most tokens left then
    just_started: set[str]  # the members that were plugged in, or whose machine booted, just now


class Planned(NamedTuple):
    plans: Mapping[str, tuple[DiskInfo, Plan]]
    around: Surroundings
    reload: bool = False  # its owner may have fixed what failed


class Resumed(NamedTuple):
    samples: Mapping[str, Sample]


class Saving(NamedTuple):
    """The log is being written to this group."""

    until_s: float


class TimeOff(NamedTuple):
    off_s: float


class Notice(Enum):
    PROBE = auto()  # the log waits to learn whether these disks spin
    SAVE = auto()  # the log is about to be saved
    LOG_CUT = auto()  # earlier rows are lost, so a replay needs a checkpoint
    LEAVING = auto()  # the service is about to end


class Ended(NamedTuple):
    """A group's last event."""

    ending: Ending
    gone: frozenset[str] = frozenset()  # the members that were unplugged
    for_good: bool = True  # otherwise a sleep is left for the next service to carry on


Event = (
    Counters | Traced | Answered | Woken | Synced | Reserved | Checked | Ordered | Held | Joined | Planned | Saving
    | Resumed | TimeOff | Notice | Ended
)  # fmt: skip


# Effects.


class Send(NamedTuple):
    device: str
    exchange: Exchange


class Wake(NamedTuple):
    device: str


class Sync(NamedTuple):
    """The file systems on these disks. `Synced` follows."""

    devices: frozenset[str]


class Reserve:
    """The token that was just taken, against a power cut. `Reserved` follows."""


class Check:
    """`Counters` and `Checked` follow at once."""


class Replan:
    """A disk has told of itself, which may change its settings."""


class Retrace:
    """A burst has ended, so the next is traced from its start."""


class Changed:
    """A disk's state or quirks have."""


class Record(NamedTuple):
    row: Row
    precious: bool = False  # worth waking the log's disk for at exit
    urgent: bool = False  # to be saved as soon as that wakes nothing


class Announce(NamedTuple):
    disk: DiskInfo | None  # None: it concerns the service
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
