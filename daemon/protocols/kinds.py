"""What each kind of disk needs, as rows of data: how to stop it, how to slow it, how to ask it and what to read."""

from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import Any, Literal, NamedTuple

from spinwise.daemon.protocols import ata, hdparm, scsi
from spinwise.daemon.protocols.messages import Command, Reading, Response, Says


class Kernel(Enum):
    SUSPEND = auto()  # Runtime PM stops the disk, and the kernel then starts it again before it sends a request.


Message = Command | tuple[str, ...] | Kernel  # a command for the disk, a program to run on it, or work for the kernel


class Route(NamedTuple):
    """A way to stop a disk."""

    messages: tuple[Message, ...]  # The first does the work, and the rest follow unless it is rejected.
    family: Literal["ata", "scsi"]  # as in the setting `command`


class Query(NamedTuple):
    command: Command
    read: Callable[[Response], Reading]
    wanted: Callable[[Reading], object] = lambda told: True  # decides by what the disk has told so far


class Dialect(NamedTuple):
    question: Message
    read: Callable[[Any], Says | None]  # gives None if the disk has nothing to report
    slow: tuple[Message, ...] = ()  # what takes the disk to low RPM
    identity: tuple[Query, ...] = ()  # which disk it is. Every reading begins with these
    settings: tuple[Query, ...] = ()  # what the disk is and how it is set, which is read now and then
    vitals: tuple[Query, ...] = ()  # the disk's self-test, odometer and health


class ProbePolicy(NamedTuple):
    on_trust: bool = False  # A sleep needs no proof.
    bridged: bool = False  # Something between the host and the disk may wake the disk for a power query.
    by_standard: bool = False  # Until the disk's first stop shows otherwise, "nothing to report" means that it spins.


class Kind(NamedTuple):
    routes: tuple[str, ...]  # in the order to try them
    dialects: Mapping[str, Dialect]  # in the order to try them
    at_first_sight: str | None  # the dialect that cannot wake the disk, however it was stopped
    probe: ProbePolicy = ProbePolicy()
    by_smartctl: bool = False  # smartctl is asked too, since it may know the bridge's own pass-through.
    tried_routes: tuple[str, ...] = ()  # The first stop by each of these is a trial.


def _log_page(page: int, read: Callable[[Response], Reading]) -> Query:
    return Query(scsi.log_page(page), read, lambda told: page in (told.get("log_pages") or ()))


def _read_identity_and_serial(response: Response) -> Reading:
    return ata.read_identity(response) | ata.read_serial(response)


def _has_smart(told: Reading) -> bool:
    return told.get("smart_enabled") is not False


RUNTIME_PM = "runtime-pm"
ROUTES = {
    "ata": Route((("hdparm", "-y"),), "ata"),
    "standby": Route((scsi.STANDBY, scsi.LU_CONTROL), "scsi"),
    RUNTIME_PM: Route((Kernel.SUSPEND,), "scsi"),
}

ATA = Dialect(
    ata.CHECK_POWER_MODE,
    ata.read_power,
    slow=(ata.IDLE_C,),
    settings=(
        Query(ata.IDENTIFY, ata.read_identity),
        Query(ata.POWER_CONDITIONS, ata.read_power_conditions, lambda told: told.get("conditions_enabled") is not None),
    ),
    vitals=(
        Query(ata.SMART_DATA, ata.read_smart_data, _has_smart),
        Query(ata.SMART_STATUS, ata.read_smart_status, _has_smart),
    ),
)
SCSI = Dialect(
    scsi.REQUEST_SENSE,
    scsi.read_power,
    slow=(scsi.IDLE_C, scsi.LU_CONTROL),
    settings=(
        Query(scsi.CHARACTERISTICS, scsi.read_characteristics),
        Query(scsi.POWER_CONDITION_VPD, scsi.read_conditions_supported),
        Query(scsi.POWER_CONDITION_PAGE, scsi.read_timers),
        Query(scsi.POWER_CONDITION_DEFAULTS, scsi.read_default_timers, lambda told: told.get("has_idle_c")),
        Query(scsi.SUPPORTED_LOG_PAGES, scsi.read_supported_pages),
        Query(scsi.DEFECTS, scsi.read_defects),
        _log_page(0x15, scsi.read_hours),
    ),
    vitals=(
        Query(scsi.REQUEST_SENSE, scsi.read_progress),
        _log_page(0x10, scsi.read_self_tests),
        _log_page(0x0E, scsi.read_cycles),
        _log_page(0x0D, scsi.read_temperature),
        _log_page(0x2F, scsi.read_exceptions),
    ),
)
# The disk in a dock can be swapped unseen, so every reading asks for its serial number.
USB_ATA = ATA._replace(identity=(Query(ata.IDENTIFY, _read_identity_and_serial),), settings=ATA.settings[1:])
# VPD and mode pages hang some bridges, so usb-storage avoids them. Log pages are read as smartctl reads them.
USB_SCSI = SCSI._replace(slow=(), settings=(Query(scsi.SUPPORTED_LOG_PAGES, scsi.read_supported_pages),))

_BRIDGED = ProbePolicy(bridged=True)
_AT_ITS_WORD = Kind(
    ("ata",), {"hdparm": Dialect(("hdparm", "-C"), hdparm.read_power)}, "hdparm", ProbePolicy(on_trust=True)
)
_SAS = Kind(
    ("ata", "standby", RUNTIME_PM),
    {"ata": ATA, "scsi": SCSI},
    "scsi",
    ProbePolicy(by_standard=True),
    tried_routes=("standby", RUNTIME_PM),
)
KINDS = {
    "ata": Kind(("ata",), {"ata": ATA}, "ata"),
    # Bridges mistake the standby condition for a plain stop.
    "usb": Kind(("ata", RUNTIME_PM), {"ata": USB_ATA, "scsi": USB_SCSI}, None, _BRIDGED, by_smartctl=True),
    "sas": _SAS,
    "scsi": _SAS._replace(probe=ProbePolicy(bridged=True, by_standard=True)),
    "other": _AT_ITS_WORD,
    "loop": _AT_ITS_WORD,
}
