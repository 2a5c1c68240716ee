"""Tells apart the disks that take turns behind one USB bridge.

A dock may show udev its own serial number, whichever disk is in it. Only the disk can say who it is, and it is asked
only while it spins. So a disk that has just been attached is taken for the dock's last disk, and each reading is then
checked against that guess.

The first disk that is read behind a bridge keeps the bridge's identity, and so an enclosure with one disk never changes
its name. Each later disk is known by its own serial number, in any dock.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.protocols.exchanges import ReadResult
from spinwise.daemon.protocols.messages import Reading
from spinwise.daemon.quirks import Quirks
from spinwise.learner.energy import HOUR_S

# How far an odometer may move between two readings, beyond our own stops. The disk may have been in another machine.
MOST_STARTS_AN_HOUR, SPARE_STARTS = 10, 100
SPARE_HOURS = 31 * 24  # the log's clock stands still while this machine is off


def could_be_same_disk(last: Quirks, reading: Reading, now_s: float) -> bool:
    """Whether the odometer can have moved from its last reading to this one. True if either reading lacks it."""
    running_h = math.inf if last.read_at_s is None else max(now_s - last.read_at_s, 0.0) / HOUR_S
    if last.hours is not None and reading.get("hours") is not None:
        more_hours = reading["hours"] - last.hours
        if not 0 <= more_hours <= running_h + SPARE_HOURS:
            return False
        running_h = more_hours + 1
    if last.starts is None or reading.get("starts") is None:
        return True
    own_starts_an_hour = last.own_starts / (24 * max(last.watched_days, 1.0))
    most_starts = last.stops_unread + SPARE_STARTS + running_h * (MOST_STARTS_AN_HOUR + 2 * own_starts_an_hour)
    return bool(0 <= reading["starts"] - last.starts <= most_starts)


class Docks:
    """What is known of the USB bridges. Here a bridge is a `DiskInfo` as udev describes it."""

    def __init__(self, stored: dict[str, Any] | None, boot_id: str, recall: Callable[[str], Quirks | None]) -> None:
        """`recall` gives what is known of the disk with an identity, or None if the log has no such disk."""
        stored = stored or {}
        self._boot_id, self._recall = boot_id, recall
        self._identity_of: dict[str, str] = dict(stored.get("serials", {}))  # by the disk's own serial number
        self._disks_in: dict[str, list[str]] = dict(stored.get("disks", {}))  # by bridge, with the latest disk last
        self._read_in: dict[str, str] = dict(stored.get("read_in", {}))  # by bridge: the attachment of that reading

    def stored(self) -> dict[str, Any] | None:
        if not self._disks_in:
            return None
        return {"serials": dict(self._identity_of), "disks": dict(self._disks_in), "read_in": dict(self._read_in)}

    def identify(self, found: Sequence[DiskInfo]) -> tuple[list[DiskInfo], set[str]]:
        """Returns the disks under their own identities, and the attachments for which that is only a guess."""
        for bridge in found:
            if bridge.empty:  # the next disk may come with no new attachment
                self._read_in.pop(bridge.identity, None)
        bridges = [disk for disk in found if disk.bus == "usb" and not disk.empty]
        taken = {disk.identity for disk in found if disk.bus != "usb"}
        identities: dict[DiskInfo, str] = {}
        for bridge in sorted(bridges, key=self._is_read, reverse=True):
            if (identity := self._certain_identity(bridge)) and identity not in taken:
                identities[bridge] = identity
                taken.add(identity)
        guessed = set()
        for bridge in [bridge for bridge in bridges if bridge not in identities]:
            free = [identity for identity in self._candidates(bridge) if identity not in taken]
            identities[bridge] = identity = free[0] if free else self._new_identity(bridge, taken)
            taken.add(identity)
            if not self._is_read(bridge) and self._reading_could_tell(bridge, identity):
                guessed.add(bridge.attachment)
        return [self._named(disk, identities[disk]) if disk in identities else disk for disk in found], guessed

    def possible_disks(self, bridge: DiskInfo) -> list[DiskInfo]:
        """Each disk that the bridge is known to have held, and last a disk that it has not."""
        return [*(self._named(bridge, identity) for identity in self._candidates(bridge)), bridge]

    def has_been_read(self, bridge: DiskInfo) -> bool:
        return bridge.identity in self._disks_in

    def on_reading(
        self, bridge: DiskInfo, assumed: str, result: ReadResult, others: Collection[str], now_s: float
    ) -> str | None:
        """Returns the identity of the disk that gave the reading, or None if the reading does not show that.

        `others` are the identities of the disks that are known to be attached elsewhere.
        """
        serial = result.reading.get("serial")
        if self._identity_of.get(serial or "", serial) in others:
            serial = None  # two disks give this serial number, so it tells nothing
        candidates = [identity for identity in self._candidates(bridge) if identity not in others]
        if serial:
            identity = self._by_serial(bridge, serial, candidates, result.reading, now_s)
            self._identity_of.setdefault(serial, identity)
        elif "serial" not in result.reading and not result.complete and any(map(self._serial_of, candidates)):
            return None  # the answer with the serial number was lost
        elif self._is_read(bridge) and self._nearest([assumed], result.reading, now_s):
            identity = assumed
        else:
            identity = self._nearest(candidates, result.reading, now_s) or self._new_identity(bridge, others)
        earlier = [each for each in self._disks_in.get(bridge.identity, []) if each != identity]
        self._disks_in[bridge.identity] = [*earlier, identity]
        self._read_in[bridge.identity] = self._mark(bridge)
        return identity

    def _by_serial(self, bridge: DiskInfo, serial: str, candidates: list[str], reading: Reading, now_s: float) -> str:
        if serial in self._identity_of:
            return self._as_udev_knows_it(bridge, serial) if serial in bridge.names else self._identity_of[serial]
        # These disks are in the log, and their serial numbers have never been read.
        unclaimed = [identity for identity in candidates if not self._serial_of(identity)]
        if serial in bridge.names and bridge.identity in unclaimed:
            return bridge.identity
        return self._nearest(unclaimed, reading, now_s) or serial

    def _certain_identity(self, bridge: DiskInfo) -> str | None:
        if self._is_read(bridge):
            return self._disks_in[bridge.identity][-1]
        serial = min(bridge.names & self._identity_of.keys(), default=None)
        return None if serial is None else self._as_udev_knows_it(bridge, serial)

    def _as_udev_knows_it(self, bridge: DiskInfo, serial: str) -> str:
        """For a bridge that shows udev the disk's own serial number. A history under udev's identity is carried on."""
        has_history = self._serial_of(bridge.identity) in ("", serial) and self._recall(bridge.identity) is not None
        return bridge.identity if has_history else self._identity_of[serial]

    def _reading_could_tell(self, bridge: DiskInfo, identity: str) -> bool:
        """False if there is no other disk to mistake this one for, or if the bridge has passed on no clue so far."""
        if (known := self._recall(identity)) is None:
            return bool(self._identity_of) or identity != bridge.identity
        return bool(self._serial_of(identity)) or known.starts is not None or known.hours is not None

    def _nearest(self, identities: Sequence[str], reading: Reading, now_s: float) -> str | None:
        """Of the disks that could have given the reading, the one whose odometer has moved least."""
        moved: dict[str, float] = {}
        for identity in identities:
            last = self._recall(identity) or Quirks()
            if could_be_same_disk(last, reading, now_s):
                starts = reading.get("starts")
                moved[identity] = math.inf if starts is None or last.starts is None else starts - last.starts
        return min(moved, key=moved.__getitem__, default=None)

    def _candidates(self, bridge: DiskInfo) -> list[str]:
        """The latest first. Before any reading, the log has a bridge's disk under the bridge's identity."""
        return list(dict.fromkeys([*reversed(self._disks_in.get(bridge.identity, [])), bridge.identity]))

    def _new_identity(self, bridge: DiskInfo, taken: Collection[str]) -> str:
        used = {*taken, *self._candidates(bridge)}
        return next(name for number in count(2) if (name := f"{bridge.identity}#{number}") not in used)

    def _named(self, bridge: DiskInfo, identity: str) -> DiskInfo:
        """The bridge's names stay, so that settings under them apply to each of its disks."""
        serial = self._serial_of(identity)
        return replace(bridge, identity=identity, serial=serial, names=bridge.names | {identity, serial} - {""})

    def _serial_of(self, identity: str) -> str:
        return next((serial for serial, owner in self._identity_of.items() if owner == identity), "")

    def _is_read(self, bridge: DiskInfo) -> bool:
        """Whether the disk has been read since it was attached, by this service or an earlier one."""
        return self._read_in.get(bridge.identity) == self._mark(bridge)

    def _mark(self, bridge: DiskInfo) -> str:
        return f"{self._boot_id} {bridge.attachment}"
