"""Stops a SCSI disk by the kernel's runtime power management, which starts the disk again before any request.

For that spinwise *holds* the disk: it overwrites the disk's runtime PM settings from the stop until after the next
wake. The owner's settings wait in a record under /run meanwhile, and that record is what shows a disk to be held. No
value in /sys could show it, because TLP writes its own values again whenever the power source changes.
"""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from spinwise.daemon.host import private
from spinwise.daemon.host.linux import helper, topology
from spinwise.daemon.host.linux.discovery import attachment_of
from spinwise.daemon.host.linux.topology import attribute

RECORDS = Path("/run/spinwise-runtime-pm")  # a file for each held disk, named after `DiskInfo.attachment`
DELAY, CONTROL, STATUS = "power/autosuspend_delay_ms", "power/control", "power/runtime_status"
# Some docks claim a removable medium. The kernel then polls the disk every two seconds, and each poll would start it.
POLL = "events_poll_msecs"
LAST_POLL_S = 1.0  # switching the poll off sets off one more, which must have ended before the stop
# The longest delay that the kernel takes is 25 days. Its value for "never", -1, would start the disk.
LONGEST_MS = str(2**31 - 1)
NEVER_MS = "-1"
# The kernel announces neither a wake nor a change of these settings, so a held disk is checked this often.
CHECK_EVERY_S = 120.0
# If another program has set a delay, it may write that delay again. The kernel would then stop the disk after every
# request, so the delay must be taken back before it can run out. TLP's is 15 s.
CHECK_SHARED_EVERY_S = 10.0


class OwnersSettings(NamedTuple):
    """What a held disk gets back. The defaults are the kernel's own for a fixed disk."""

    delay_ms: str = NEVER_MS
    control: str = "on"
    poll_ms: str = "0"  # 0 for a disk that is not polled, and -1 for the system's default

    @classmethod
    def parse(cls, record: str) -> Self:
        return cls(*record.split())


def available(name: str) -> bool:
    """False if somebody else has the kernel stop this disk, or if the kernel has given up on its runtime PM."""
    device = _device_of(name)
    allowed = os.path.exists(helper.SOCKET) if helper.SOCKET else os.access(device / DELAY, os.W_OK)
    free = attribute(_stop_switch_of(device)) == "0" or _recorded(name) is not None
    return allowed and free and attribute(device / STATUS) not in ("error", "unsupported")


def suspend(name: str) -> bool:
    """Returns whether the kernel has stopped the disk, after which any command starts it. This blocks."""
    return helper.as_root(stop, name)


def stop(name: str) -> bool:
    """Holds the disk and stops it. This needs root."""
    if name not in topology.block_devices() or not available(name):
        return False
    device = _device_of(name)
    if attribute(device / STATUS) != "active" and _recorded(name) is None:
        return False  # its owner's delay has suspended the disk, which leaves the platters turning
    _hold(name)
    if _poll_ms_of(name) != "0":
        (topology.BLOCK / name / POLL).write_text("0")
        time.sleep(LAST_POLL_S)
    (device.parent / CONTROL).write_text("on")  # or the adapter and the USB device follow it down, and may be reset
    _stop_switch_of(device).write_text("1")
    (device / CONTROL).write_text("auto")
    # The first write lasts as long as the stop. A child makes the second even if this process is killed meanwhile.
    if not (child := os.fork()):
        try:
            os.setsid()
            (device / DELAY).write_text("0")
            (device / DELAY).write_text(LONGEST_MS)
        finally:
            os._exit(0)
    if os.waitpid(child, 0)[1]:  # the child was killed instead
        (device / DELAY).write_text(LONGEST_MS)
    return attribute(device / STATUS) == "suspended"


def release(wake: bool) -> float | None:
    """Gives each held disk its owner's settings back. This needs root, and no `stop` may be under way.

    Giving them back starts a disk, so a sleeping one stays held unless `wake` is set. Returns in how many seconds to
    call again, or None if no disk is held.
    """
    still_held: dict[str, OwnersSettings] = {}
    for name in topology.block_devices():
        if not name.startswith("sd") or _recorded(name) is None:
            continue
        with suppress(OSError):  # the disk has been unplugged
            settings = _hold(name)
            if wake or attribute(_device_of(name) / STATUS) in ("active", "error"):
                _give_back(name, settings)
            else:
                still_held[attachment_of(name)] = settings
    for record in RECORDS.glob("*"):
        if record.name not in still_held:
            record.unlink()
    if not still_held:
        return None
    shared = any(settings.delay_ms != NEVER_MS for settings in still_held.values())
    return CHECK_SHARED_EVERY_S if shared else CHECK_EVERY_S


def _hold(name: str) -> OwnersSettings:
    """Records whatever the owner has set, also since the disk was first held, and then sets the longest delay."""
    device, recorded = _device_of(name), _recorded(name)
    delay_ms, control = attribute(device / DELAY), attribute(device / CONTROL)
    if recorded is None:
        settings = OwnersSettings(delay_ms, control, _poll_ms_of(name))
    elif delay_ms not in (LONGEST_MS, "0"):  # a delay of 0 is left by a stop that was cut short
        settings = recorded._replace(delay_ms=delay_ms, control=control)
    elif control == "on":
        settings = recorded._replace(control=control)
    else:
        settings = recorded
    if settings != recorded:
        RECORDS.mkdir(exist_ok=True)
        with private.replacing(RECORDS / attachment_of(name), 0o644) as file:
            file.write(" ".join(settings).encode())
    if delay_ms != LONGEST_MS:
        (device / DELAY).write_text(LONGEST_MS)
    return settings


def _give_back(name: str, settings: OwnersSettings) -> None:
    device = _device_of(name)
    (device / CONTROL).write_text("on")  # while the switch is still on, so that the kernel starts a stopped disk
    _stop_switch_of(device).write_text("0")
    (device.parent / CONTROL).write_text("auto")
    (device / DELAY).write_text(settings.delay_ms)
    (device / CONTROL).write_text(settings.control)
    if settings.poll_ms != "0":
        (topology.BLOCK / name / POLL).write_text(settings.poll_ms)


def _recorded(name: str) -> OwnersSettings | None:
    """None if the disk is not held."""
    if text := attribute(RECORDS / attachment_of(name)):
        return OwnersSettings.parse(text)
    if attribute(_device_of(name) / DELAY) != LONGEST_MS:
        return None
    # The disk has our delay and no record. An earlier release has stopped it, or its dock has had a change of medium.
    return OwnersSettings(poll_ms="-1" if _is_removable(name) else "0")


def _poll_ms_of(name: str) -> str:
    return attribute(topology.BLOCK / name / POLL) if _is_removable(name) else "0"


def _is_removable(name: str) -> bool:
    return attribute(topology.BLOCK / name / "removable") == "1"


def _device_of(name: str) -> Path:
    return topology.target_of(topology.BLOCK / name / "device")


def _stop_switch_of(device: Path) -> Path:
    """The setting by which a runtime suspend also stops the disk. Early 6.1 kernels have one for every suspend."""
    folder = device / "scsi_disk" / device.name
    newer = folder / "manage_runtime_start_stop"
    return newer if newer.exists() else folder / "manage_start_stop"
