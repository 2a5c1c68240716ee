"""The commands that udev runs, and for which disks."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from spinwise.admin.doctor.machine import Machine, sysfs
from spinwise.admin.doctor.places import Place, Runs, in_units
from spinwise.admin.lines import lines_of, overlaid
from spinwise.daemon.host.interface import DiskInfo

_RULE_KEY = re.compile(r'(\w+)(?:\{([^}]*)\})?\s*([=!+:]?=)\s*e?"((?:[^"\\]|\\.)*)"')


def udev(machine: Machine) -> Iterator[Place]:
    rules = overlaid(
        machine.files, *(f"{folder}/udev/rules.d/*.rules" for folder in ("/etc", "/run", "/usr/lib", "/lib"))
    )
    for line in lines_of(machine.files, *rules):
        keys = _RULE_KEY.findall(line.text) if re.search("RUN|PROGRAM|IMPORT|SYSTEMD_WANTS", line.text) else []
        if not keys or ("ACTION", "", "==", "remove") in keys:
            continue
        disks = [disk for disk in machine.disks if all(_may_match(machine, disk, *key) for key in keys)]
        # A rule for the charger, say, may run a script that goes through every disk.
        for_others = any(key == "SUBSYSTEM" and how == "==" and "block" not in v for key, _, how, v in keys)
        for key, name, how, value in keys:
            if key == "PROGRAM" or (key in ("RUN", "IMPORT") and name in ("", "program")):
                # udev looks for a bare name in a folder of its own.
                own = machine.files.exists(f"/lib/udev/{value.partition(' ')[0]}")
                command = "/lib/udev/" * own + value.replace('\\"', '"')
                yield Place("udev", [line._replace(text=command)], Runs.ONCE, None if for_others else disks)
            elif name == "SYSTEMD_WANTS" and how != "==":
                kernels = [disk.device.removeprefix("/dev/") for disk in disks]
                names = [re.sub(r"%k|\$kernel|\$name", kernel, unit) for unit in value.split() for kernel in kernels]
                yield from in_units(machine.units, dict.fromkeys(names, Runs.ONCE), None if for_others else disks)


def _may_match(machine: Machine, disk: DiskInfo, key: str, name: str, how: str, patterns: str) -> bool:
    """Whether one key of a udev rule lets the disk, or its first partition, through. One that is not known does."""
    kernel = disk.device.removeprefix("/dev/")
    if key == "KERNEL":
        values = [kernel, f"{kernel}1"]
    elif key == "ENV" and name in machine.udev.get(disk.device, {}) and name != "DEVTYPE":
        values = [machine.udev[disk.device][name]]
    elif key in ("ATTR", "ATTRS") and name == "queue/rotational":
        values = [machine.text(f"{sysfs(disk)}/{name}").strip() or str(int(disk.rotational))]
    elif (key, patterns) == ("SUBSYSTEMS", "usb") or (key, name) == ("ATTRS", "idVendor"):
        return disk.bus == "usb" or how != "=="
    else:
        return True
    matches = [any(fnmatchcase(value, pattern) for pattern in patterns.split("|")) for value in values]
    return {"==": any(matches), "!=": not all(matches)}.get(how, True)
