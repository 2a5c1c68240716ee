"""What each disk has said of its own timers, its APM level and its low-RPM state."""

from collections.abc import Iterator
from shlex import quote

from spinwise.admin.doctor.finding import RIVAL, Finding, Terms
from spinwise.admin.doctor.machine import Machine, lasting_link
from spinwise.daemon.config.wear import parking_wear
from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.quirks import quirks_of
from spinwise.learner.settings import Settings
from spinwise.learner.text import duration

_KEEP_APM = "Most disks forget the level at power-off, so also set `apm` and `apm_battery` to 254 in /etc/hdparm.conf"
_PARKING = Terms("The wear on its heads.", "It draws more while it spins, and bears a knock less well.")
_LOW_RPM = Terms(
    "Up to a third of its watts in long pauses that bring no stop.",
    "A wait of 2 to 5 s after such a pause. The disk keeps the setting, turns APM off, and starts its own timers.",
)
_PARK_AFTER_S = 600
# ATA's extended power conditions. The count names one. The LBA has a timer in tenths of a second, and then a byte with
# 20h to enable, 10h to save, and the subcommand: 2 sets a timer, 3 switches one, and 4 enables the conditions.
_ATA = "sg_sat_set_features --readonly --feature=0x4a"
_SCSI = "sdparm --readonly --save"
_PARK_LATER = {_ATA: f"--count=0x82 --lba={_PARK_AFTER_S * 10:#x}32", _SCSI: f"--set=IBCT={_PARK_AFTER_S * 10}"}
_NO_STANDBY = {_ATA: "--count=0 --lba=0x13", _SCSI: "--clear=STANDBY_Z"}  # a disk does not save `hdparm -S 0`
_NO_APM = "hdparm -B 254"
_PACKAGES = {"sg_sat_set_features": "sg3-utils", "sdparm": "sdparm"}


def own_settings(machine: Machine) -> Iterator[Finding]:
    for disk in machine.disks:
        if machine.shown(disk):
            yield from _findings(machine, disk)


def turning_the_timer_off(machine: Machine, disk: DiskInfo) -> str:
    """The line that undoes sdparm's standby timer. An adapter turns that into an ATA disk's old kind of timer."""
    is_ata = _setter(machine, disk) == _ATA
    return _line(disk, "hdparm -S 0" if is_ata else f"{_SCSI} {_NO_STANDBY[_SCSI]}")


def _setter(machine: Machine, disk: DiskInfo) -> str:
    has_answered_identify = machine.shown(disk).get("smart_enabled") is not None
    return _ATA if disk.bus == "ata" or has_answered_identify else _SCSI


def _line(disk: DiskInfo, command: str) -> str:
    """The service reads the new setting at once, if the disk spins."""
    link = quote(lasting_link(disk))
    return f"sudo spinwise wake {link}; sudo {command} {link}"


def _findings(machine: Machine, disk: DiskInfo) -> Iterator[Finding]:
    def advice(check: str, what: str, fix: str, terms: Terms, command: str) -> Finding:
        if (tool := command.split()[0]) in _PACKAGES and not machine.has_program(tool):
            fix += f" Install the package {_PACKAGES[tool]} first."
        return Finding(check, (disk.device,), what, fix, False, terms, (_line(disk, command),))

    quirks = quirks_of(machine.shown(disk), disk.bus)
    apm = quirks.apm or 255
    setter = _setter(machine, disk)
    in_tlp = ", and TLP's `DISK_APM_LEVEL_ON_BAT` likewise" * machine.has_program("tlp")
    raise_apm = f"Raise the level. {_KEEP_APM}{in_tlp}."
    if worn := parking_wear(quirks, Settings(**machine.status(disk)["settings"])):
        if apm < 254:
            yield advice("head parking", f"{worn} Its APM level of {apm} has it park.", raise_apm, _PARKING, _NO_APM)
        elif not quirks.idle_b_s:
            what = f"{worn} It shows no APM level or timer that has it park."
            fix = (
                "Look for its maker's own timer. idle3ctl changes Western Digital's. Then run "
                "`sudo spinwise clear DEV`, so that the service counts anew, and this finding goes within three days."
            )
            yield Finding("head parking", (disk.device,), what, fix, False, _PARKING)
        elif quirks.idle_b_s < _PARK_AFTER_S:  # once it is that long, the rate is from before the fix
            what = f"{worn} Its idle_b timer has it park after {duration(quirks.idle_b_s)}."
            yield advice(
                "head parking", what, "Set that timer to 10 minutes.", _PARKING, f"{setter} {_PARK_LATER[setter]}"
            )
    elif apm < 128:
        what = f"The disk says that its APM level is {apm}, so it may stop by itself, outside the wear budget."
        yield advice("APM", what, raise_apm, RIVAL, _NO_APM)
    if quirks.conditions_enabled is False:
        if quirks.has_idle_c:
            what = "The disk has a low-RPM state, idle_c, but its power conditions are disabled, so it is never slowed."
            yield advice("low RPM", what, "Enable them.", _LOW_RPM, f"{_ATA} --lba=4")
    elif quirks.standby_s:
        what = f"The disk says that its own timer stops it after {duration(quirks.standby_s)}, outside the wear budget."
        yield advice("standby timer", what, "Turn the timer off.", RIVAL, f"{setter} {_NO_STANDBY[setter]}")
