"""The machine's disks, from udev's database and /sys. Nothing here touches a disk."""

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from spinwise.daemon.host.interface import Bus, DiskInfo, Sockets
from spinwise.daemon.host.linux import topology
from spinwise.daemon.host.linux.labels import label_of, mounts_by_device
from spinwise.daemon.host.linux.naming import SERIAL_KEYS, Meaning, Resolver
from spinwise.daemon.host.linux.topology import attribute, udev_record
from spinwise.daemon.protocols.messages import INCHES
from spinwise.learner.errors import BadInput

_OPTICAL_TYPES = ("4", "5")  # SCSI peripheral types
_EMULATORS = ("QEMU", "VMWARE", "VBOX", "MSFT", "LINUX", "LIO-ORG")
_SAS_PROTOCOL = 6
_NVME_BRIDGES = ("174c:2362", "174c:2364", "0bda:9210")  # not JMicron's 152d:0583, which SATA adapters use too
_FLASH_MODEL = re.compile(r"(?<![A-Z])(P?SSD|NVME|FLASH)(?![A-Z])", re.IGNORECASE)


def check_is_disk(name: str) -> None:
    """Refuses a file that is not a block device. A name that means nothing yet passes: its disk may come later."""
    meaning = Resolver(lasting=True).resolve(name)
    # The path is looked up only after a fault, because then it is known not to lie on a disk that may be asleep.
    if meaning.fault and os.path.exists(name) and not os.path.isdir(name):
        raise BadInput(f"{name}: not a block device")


def attachment_of(name: str) -> str:
    """A value that differs each time that a disk is plugged in, or "" if the disk has gone."""
    sequence_number = attribute(topology.BLOCK / name / "diskseq")
    return f"{name}:{sequence_number}" if sequence_number else ""


def list_disks(names: Collection[str] = ()) -> list[DiskInfo]:
    """Every disk with hardware behind it, and every one that is beneath one of `names`."""
    return find_disks(Resolver(lasting=True).resolve_all(names), {})[0]


def find_disks(meanings: Mapping[str, Meaning], sockets: Sockets) -> tuple[list[DiskInfo], Sockets]:
    """Returns the disks, and `sockets` brought up to date."""
    disks, socket_of, mounted = [], {}, mounts_by_device()
    for name in topology.block_devices():
        if (topology.BLOCK / name / "partition").exists() or attribute(topology.BLOCK / name / "hidden") == "1":
            continue
        aliases = {alias for alias, meaning in meanings.items() if name in meaning.disks}
        known = udev_record(name)
        if _is_listed(name, known, aliases):
            maybe = frozenset(alias for alias, meaning in meanings.items() if name in meaning.maybe)
            disk = replace(_describe(name, known, aliases), maybe_names=maybe, label=label_of(name, mounted))
            disks.append(disk)
            socket_of[disk.device] = known.get("ID_PATH", disk.device)
    return _told_apart(_with_spindles(disks), socket_of, sockets)


def _is_listed(name: str, known: dict[str, str], aliases: set[str]) -> bool:
    if "virtual" in _ancestry(name):  # a loop, md or device-mapper device is listed only if the user names it
        return bool(aliases)
    # Until udev has finished with a disk its serial number is unknown, and an event will follow.
    return bool(known) or not topology.UDEV.is_dir()


def _told_apart(disks: list[DiskInfo], socket_of: dict[str, str], before: Sockets) -> tuple[list[DiskInfo], Sockets]:
    """Some USB bridges give every disk one serial number, and then only the socket tells them apart.

    The serial number stays with the socket where it was last seen alone. Any other disk has its own socket added.
    """
    count, sockets = Counter(disk.identity for disk in disks), dict(before)
    for disk in disks:
        socket, shared = sockets.get(disk.identity, ("", False))
        if shared or count[disk.identity] > 1:
            sockets[disk.identity] = socket, True
        elif disk.bus != "loop":
            sockets[disk.identity] = socket_of[disk.device], False

    def identity_of(disk: DiskInfo) -> str:
        socket, shared = sockets.get(disk.identity, ("", False))
        if shared and socket_of[disk.device] != socket:
            return f"{disk.identity}@{socket_of[disk.device]}"
        return disk.identity

    return [replace(disk, identity=identity_of(disk)) for disk in disks], sockets


def _with_spindles(disks: list[DiskInfo]) -> list[DiskInfo]:
    """Gives the devices that lead to one spindle, such as the paths of a multipath disk, a common entry in `arrays`."""
    spindles: list[tuple[set[str], list[DiskInfo]]] = []  # each with its marks and its devices
    for disk in disks:
        marks, members = _spindle_marks(disk), [disk]
        for spindle in [spindle for spindle in spindles if spindle[0] & marks]:
            spindles.remove(spindle)
            marks, members = marks | spindle[0], members + spindle[1]
        spindles.append((marks, members))
    entries: dict[str, set[str]] = {}
    for _, members in spindles:
        if len(members) > 1:
            entry = f"spindle:{min(member.identity for member in members)}"
            entries |= {member.device: {entry} for member in members}
    return [replace(disk, arrays=disk.arrays | entries.get(disk.device, set())) for disk in disks]


def _spindle_marks(disk: DiskInfo) -> set[str]:
    """Two devices that have any mark in common are one spindle. USB disks get none, since a dock's would all match."""
    if disk.bus not in ("ata", "sas", "scsi"):
        return set()
    name = Path(disk.device).name
    ancestry, known = _ancestry(name), udev_record(name)
    uuids = (attribute(topology.BLOCK / holder / "dm/uuid") for holder in topology.holders(name))
    marks = {uuid for uuid in uuids if uuid.startswith("mpath-")}
    behind_sas = any(part.startswith("end_device-") for part in ancestry)
    # Cheap SATA disks have been sold with one WWN for a whole batch, and only SAS gives a disk two paths.
    if (behind_sas or disk.bus != "ata") and disk.identity.startswith(("0x", "naa.")):
        marks.add(disk.identity)
    # Each actuator is a LUN. So is each volume of a RAID box, which states no rotation rate, and each disk that a
    # hypervisor hands through, which has no end device and a WWN of its own.
    target = next((part for part in ancestry if part.startswith("target")), None)
    if disk.bus == "sas" and disk.rpm and target and (behind_sas or "ID_WWN" in known):
        marks.add(target if behind_sas else f"{target} {known['ID_WWN']}")
    return marks


def _describe(name: str, known: dict[str, str], aliases: set[str]) -> DiskInfo:
    folder, device = topology.BLOCK / name, f"/dev/{name.replace('!', '/')}"
    characteristics = _page(name, "b1").ljust(8, b"\0")
    rate = int.from_bytes(characteristics[4:6])  # 0 means not stated, and 1 means solid state
    stated_rpm = known.get("ID_ATA_ROTATION_RATE_RPM", "")
    rpm = int(stated_rpm) if stated_rpm.isdigit() else {0: None, 1: 0}.get(rate, rate)
    serials = [known[key] for key in SERIAL_KEYS if not _is_blank(known.get(key, ""))]
    backing = attribute(folder / "loop/backing_file").removesuffix(" (deleted)")
    bus = _bus(name, rpm)
    is_usb_flash = bus == "usb" and not rpm and _looks_like_flash(known)
    return DiskInfo(
        device=device,
        identity=f"loop:{backing}" if backing else next(iter(serials), attribute(folder / "device/wwid") or name),
        attachment=attachment_of(name),
        bus=bus,
        model=known.get("ID_MODEL", "").replace("_", " ").strip() or attribute(folder / "device/model"),
        names=frozenset({device, *known.get("DEVLINKS", "").split(), *serials, *aliases}),
        rotational=attribute(folder / "queue/rotational") == "1" and not is_usb_flash,
        rpm=rpm,
        inches=INCHES.get(characteristics[7] & 0xF),
        removable=attribute(folder / "removable") == "1",
        optical=attribute(folder / "device/type") in _OPTICAL_TYPES,
        empty=attribute(folder / "size") in ("", "0"),
        arrays=frozenset(filter(None, map(_array_of, topology.stack_in_use(name)))),
    )


def _is_blank(serial: str) -> bool:
    """Many bridges report a WWN of zeroes, with or without the leading 5 that gives its format."""
    return not serial.removeprefix("0x").removeprefix("5").strip("0")


def _bus(name: str, rpm: int | None) -> Bus:
    folder, ancestry = topology.BLOCK / name, _ancestry(name)
    vendor = attribute(folder / "device/vendor").upper()
    if name.startswith("loop"):
        return "loop"
    if not (folder / "device/scsi_disk").is_dir():
        return "other"
    if any(re.fullmatch(r"usb\d+", part) for part in ancestry):
        return "usb"
    # Only a translator to ATA has page 89h, so the page also shows a SATA disk behind a SAS adapter.
    if vendor == "ATA" or _page(name, "89"):
        return "ata"
    if any(part.startswith("end_device-") for part in ancestry):
        return "sas"
    is_real_drive = vendor not in _EMULATORS and (rpm or _is_sas_drive(_page(name, "83")))
    return "sas" if is_real_drive else "scsi"


def _is_sas_drive(identification: bytes) -> bool:
    """Whether VPD page 83h names both a SAS port and a maker's fixed WWN (NAA 5). A RAID volume's page does not."""
    at, has_port, has_wwn = 4, False, False
    while at + 4 < len(identification):
        protocol, flags, _, length, first = identification[at : at + 5]
        has_port |= bool(flags & 0x80) and protocol >> 4 == _SAS_PROTOCOL
        has_wwn |= flags & 0x3F == 3 and first >> 4 == 5
        at += 4 + length
    return has_port and has_wwn


def _looks_like_flash(known: dict[str, str]) -> bool:
    """The kernel assumes that a USB device rotates unless it says otherwise, so other signs of flash are needed."""
    bridge = ":".join(known.get(f"ID_USB_{key}_ID") or known.get(f"ID_{key}_ID", "") for key in ("VENDOR", "MODEL"))
    marked = any(key.startswith(("ID_DRIVE_THUMB", "ID_DRIVE_FLASH")) for key in known)  # by udisks' rules
    return marked or bridge in _NVME_BRIDGES or bool(_FLASH_MODEL.search(known.get("ID_MODEL", "")))


def _page(name: str, code: str) -> bytes:
    """A page of vital product data, as the kernel read it when the disk was attached."""
    try:
        return (topology.BLOCK / name / f"device/vpd_pg{code}").read_bytes()
    except OSError:
        return b""


def _ancestry(name: str) -> tuple[str, ...]:
    return topology.target_of(topology.BLOCK / name).parts


def _array_of(name: str) -> str | None:
    """The md or LVM array that this device is, or the btrfs, bcachefs or ZFS file system that it is a member of."""
    if topology.is_raid(name):
        return name
    known = udev_record(name)
    kind = {"btrfs": "btrfs", "bcachefs": "bcachefs", "zfs_member": "zfs"}.get(known.get("ID_FS_TYPE", ""))
    return f"{kind}:{known['ID_FS_UUID']}" if kind and "ID_FS_UUID" in known else None
