"""What is sent to a disk, and what comes back."""

from collections.abc import Mapping
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple

INCHES = {2: 3.5, 3: 2.5}  # the form factor's code, in the ATA and SCSI standards alike
APM_DISABLED = 255


class ProgramResult(NamedTuple):
    """What came of running a helper program."""

    status: int | None  # None if the program hung, or could not be run
    output: str
    took_s: float = 0.0
    missing: bool = False  # the program is not installed


class Command(NamedTuple):
    """A SCSI command."""

    name: str
    cdb: bytes
    length: int = 0  # how many bytes the command reads


class Response(NamedTuple):
    status: int | None  # the SCSI status, or None if the command was lost on the way or could not be sent
    sense: bytes = b""
    data: bytes = b""
    took_s: float = 0.0


class Receipt(Enum):
    """What became of a command."""

    TAKEN = auto()
    REJECTED = auto()
    NOT_SENT = auto()
    UNCLEAR = auto()  # the command may or may not have reached the disk


class Says(StrEnum):
    """A power state, as a disk reports it to the service, and as the service reports it to its users."""

    SPINNING = "spinning"
    SLOW = "slow"  # at low RPM: idle_c or standby_y. Users are told that the disk spins
    STANDBY = "standby"
    UNKNOWN = "unknown"


# What a spinning disk tells of itself: `self_testing`, `self_test_left` in tenths, and fields of `Quirks`.
Reading = Mapping[str, Any]
