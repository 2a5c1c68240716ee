"""What the log holds about a disk. The service writes it, and the analysis reads it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from spinwise.learner.events import Burst
from spinwise.learner.settings import Power

UNKNOWN = "unknown"  # shown for an idle period that no known program ended
LONG_BURST_S = 60.0


class Outcome(StrEnum):
    SPUN = "spun"  # no stop was sent
    STOPPED = "stopped"
    UNCONFIRMED = "unconfirmed"  # the disk took the command, but nothing shows that it obeyed: no saving is counted
    IGNORED = "ignored"  # it took the command and says that it still spins
    FAILED = "failed"  # it rejected the command, or the command could not be sent
    SKIPPED = "skipped"  # its array was stopped, and no command was sent to this member
    DRY_RUN = "dry-run"  # a stop was decided and not sent


class Ending(StrEnum):
    REQUEST = "request"
    COMMAND = "command"  # something that is not a read or a write woke the disk, such as a SMART query
    WAKE = "wake"  # the user asked for it, by command or by hours awake
    # The rest cut an idle period short: its true length is unknown.
    SUSPEND = "suspend"
    UNPLUG = "unplug"
    EXIT = "exit"  # the service ended, or stopped managing the disk in this way
    SAVE = "save"  # the service wrote its log to this disk
    TRIAL = "trial"  # the stop was a trial, after which the service woke the disk at once

    @property
    def finishes(self) -> bool:
        return self in (Ending.REQUEST, Ending.COMMAND, Ending.WAKE)


@dataclass(frozen=True, slots=True)
class Cause:
    """One program's part in the burst that ended an idle period, or its commands to the stopped disk before that."""

    program: str
    unit: str  # its systemd unit, or ""
    kind: str  # "read", "write", "command", or "metadata" for reads of folders and inodes alone
    first: bool  # whether it is what ended the period
    busy_s: float = 0.0  # for how long it kept the disk busy. This is known only in a burst of LONG_BURST_S or more
    earlier: bool = False  # its part is in the burst before the period, with which the watching began or ended
    container: str = ""  # the name of the container in its unit, if the service could read that


class Period(NamedTuple):
    """One idle period. `start_s`, `end_s`, `stop_s` and `slow_at_s` are on the service's own clock."""

    start_s: float
    end_s: float
    wall_s: float  # Unix time at the start, for display only
    burst: Burst
    power: Power
    timeout_s: float  # infinite if the policy chose not to stop
    outcome: Outcome = Outcome.SPUN
    stop_s: float | None = None  # when the last stop in it was decided
    asleep_s: float = 0.0  # as far as it is known
    saved_s: float = 0.0  # asleep_s less the break-even, for a stop that is known to have happened
    spin_up_s: float | None = None  # measured at the wake
    ended_by: Ending | None = None  # None while it lasts
    causes: tuple[Cause, ...] = ()
    dry: bool = False  # from a dry run
    slow_at_s: float | None = None  # when slowing was decided
    slow_s: float = 0.0  # at low RPM, as far as the disk confirmed it

    @property
    def idle_s(self) -> float:
        return self.end_s - self.start_s

    @property
    def burst_from_s(self) -> float:
        return self.start_s - self.burst.duration_s

    @property
    def stopped(self) -> bool:
        return self.outcome in (Outcome.STOPPED, Outcome.UNCONFIRMED)

    @property
    def finished(self) -> bool:
        return self.ended_by is not None and self.ended_by.finishes
