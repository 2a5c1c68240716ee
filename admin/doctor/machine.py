"""What a check is given."""

import re
import shlex
import subprocess
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from spinwise.admin.files import Files
from spinwise.admin.install import SYSTEM_PATH
from spinwise.admin.lines import Line
from spinwise.admin.units import Systemctl, Units, ask_systemd
from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.host.linux.topology import attribute

COMM_BYTES = 15  # the kernel keeps no more of a program's name
_ELSEWHERE = re.compile(r"autofs|nfs4?|cifs|smb3|ceph|9p|fuse\.(sshfs|rclone|glusterfs)")


class Mount(NamedTuple):
    source: str
    point: str
    kind: str
    options: list[str]

    @property
    def on_a_device(self) -> bool:
        """Only these are asked for their disks: a network file system could hang."""
        return (self.source.startswith("/dev/") and self.kind != "fuse") or self.kind == "zfs"


class User(NamedTuple):
    name: str
    id: int
    home: str


class Container(NamedTuple):
    tool: str  # the command that manages it
    name: str  # or else its short id


def zpool_get(pool: str, name: str) -> str:
    command = ["zpool", "get", "-H", "-o", "value", name, pool]
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(command, capture_output=True, text=True, env={"PATH": SYSTEM_PATH}, timeout=10)
        return done.stdout.strip()
    return ""


@dataclass(frozen=True)
class Machine:
    """Paths given to its methods are absolute, and are looked up under `root`."""

    root: Path
    disks: Sequence[DiskInfo]  # those that are managed
    devices_under: Callable[[str], set[str]]  # the disks that hold a path or a block device
    udev: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # each device's properties
    resting: Collection[str] = ()  # the devices that a read might wake
    told: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # each device's status, if the service runs
    containers: Mapping[str, str] = field(default_factory=dict)  # their names, by id
    systemctl: Systemctl = ask_systemd
    pool_property: Callable[[str, str], str] = zpool_get  # by a ZFS pool's name and its own. That may wake the pool

    @cached_property
    def mounts(self) -> list[Mount]:
        rows = ([*map(_unescaped, line.split())] for line in attribute(self.root / "proc/self/mounts").splitlines())
        return [Mount(source, point, kind, options.split(",")) for source, point, kind, options, *_ in rows]

    @cached_property
    def files(self) -> Files:
        return Files(self.root, {mount.point: self._reason_against(mount) for mount in self.mounts})

    def text(self, path: str) -> str:
        return self.files.text(path)

    @cached_property
    def programs(self) -> dict[str, str]:
        return {name: f"{at}/{name}" for at in SYSTEM_PATH.split(":")[::-1] for name in self.files.names(at)}

    def has_program(self, name: str) -> bool:
        return name in self.programs and self.files.is_executable(self.programs[name])

    @cached_property
    def units(self) -> Units:
        return Units(self.files, self.systemctl)

    @cached_property
    def users(self) -> list[User]:
        """root, and the accounts of people."""
        rows = re.findall(r"^([^:\n]+):[^:]*:(\d+):[^:]*:[^:]*:(/[^:]*):", self.text("/etc/passwd"), re.M)
        return [User(name, int(id_), home) for name, id_, home in rows if id_ == "0" or 1000 <= int(id_) < 60_000]

    def is_active(self, program: str, *units: str) -> bool:
        return self.command_line(program, *units) is not None

    def command_line(self, program: str, *units: str) -> Line | None:
        """The arguments that it runs with, or else will start with at boot. None if it does neither."""
        if (arguments := self.running(program)) is not None:
            return Line(shlex.join(arguments), f"The command line of {program}")
        for name in (f"{unit}.service" for unit in (program, *units)):
            if name in self.units.enabled:
                return self.units.arguments(name, program) or Line("", name)
        return None

    def running(self, program: str) -> list[str] | None:
        """The arguments of a process with that name."""
        return next((words[1:] for name, words in self.processes if name == program[:COMM_BYTES]), None)

    def unit_of(self, program: str) -> str:
        """The unit or container in which a process with that name runs. Empty if there is none."""
        folders = self.root.glob("proc/[0-9]*")
        groups = (attribute(at / "cgroup") for at in folders if attribute(at / "comm") == program[:COMM_BYTES])
        group = next(groups, "")
        if found := re.search(r"(docker|libpod)[-/]([0-9a-f]{64})", group):
            return f"{found[1]}-{found[2]}.scope"
        if found := re.search(r"lxc\.payload\.[^/\n]+", group):
            return found[0]
        return "".join(re.findall(r"[^/\n]+\.(?:service|scope)", group)[-1:])

    def status(self, disk: DiskInfo) -> Mapping[str, Any]:
        return self.told.get(disk.device, {})

    def shown(self, disk: DiskInfo) -> Mapping[str, Any]:
        return self.status(disk).get("shown") or {}

    def container(self, unit: str) -> Container | None:
        """The Docker or Podman container that a unit stands for."""
        if found := re.fullmatch(r"(docker|libpod)-([0-9a-f]{64})(?:\.scope)?", unit):
            return Container(
                "docker" if found[1] == "docker" else "podman", self.containers.get(found[2], found[2][:12])
            )
        return None

    def sender(self, program: str | None, unit: str | None) -> str:
        """A program and its unit or container, as a sentence names them."""
        who = program or "a program that it could not name"
        if container := self.container(unit or ""):
            return f"{who} in container {container.name}"
        return f"{who} in {unit}" if unit else who

    def wakes_if_asked(self, disk: DiskInfo) -> bool:
        """Then `-n standby` is no help. Under runtime PM the kernel starts the disk for any command."""
        return self.status(disk).get("route") == "runtime-pm" or bool(self.shown(disk).get("asking_wakes"))

    def is_left_by_udisks(self, disk: DiskInfo) -> bool:
        udev = self.udev.get(disk.device, {})
        return udev.get("ID_ATA_SMART_ACCESS") == "none" and not udev.get("ID_ATA")

    @cached_property
    def processes(self) -> list[tuple[str, list[str]]]:
        """Each one's name and command line."""
        folders = self.root.glob("proc/[0-9]*")
        # A command line is read from the process's own memory, which may have been swapped out.
        if at_risk := self.resting and [d for path in self.swaps for d in self.holding(path) if d in self.resting]:
            self.files.leave_out("the command lines of running programs", _could_wake(at_risk))
        return [
            (attribute(at / "comm"), [] if at_risk else attribute(at / "cmdline").split("\0")[:-1]) for at in folders
        ]

    @cached_property
    def swaps(self) -> list[str]:
        return [_unescaped(line.split()[0]) for line in self.text("/proc/swaps").splitlines()[1:]]

    def holding(self, path: str) -> tuple[str, ...]:
        under = self.devices_under(path if path.startswith("/dev/") else self.files.nearest(path))
        return devices(disk for disk in self.disks if disk.device in under)

    def named(self, name: str) -> list[DiskInfo]:
        """The disk that another tool means by a path, which may be one of its partitions or a link to one."""
        under = self.devices_under(name) if name.startswith("/dev/") else set()
        return [disk for disk in self.disks if name in (disk.device, *disk.names) or disk.device in under]

    def has(self, disk: DiskInfo, udev_flag: str) -> bool:
        return self.udev.get(disk.device, {}).get(udev_flag) == "1"

    @cached_property
    def has_battery(self) -> bool:
        supplies = self.root.glob("sys/class/power_supply/*")
        # A mouse's battery has the scope "Device".
        return any(attribute(s / "type") == "Battery" and attribute(s / "scope") != "Device" for s in supplies)

    def _reason_against(self, mount: Mount) -> str | None:
        if _ELSEWHERE.fullmatch(mount.kind):
            return "they are on the network, or mounted on demand"
        under: Collection[str] = ()
        if self.resting and mount.on_a_device:
            under = self.devices_under(mount.point)
        elif self.resting and mount.kind.startswith("fuse."):  # a pool whose disks are not known may have any
            under = self.devices_under(mount.point) or self.resting
        at_risk = {*under} & {*self.resting}
        return _could_wake(at_risk) if at_risk else None


def devices(disks: Iterable[DiskInfo]) -> tuple[str, ...]:
    return tuple(disk.device for disk in disks)


def sysfs(disk: DiskInfo) -> str:
    return f"/sys/class/block/{Path(disk.device).name}"


def lasting_link(disk: DiskInfo) -> str:
    """A path to it that outlasts a reboot, if it has one."""
    links = (name for name in disk.names if name.startswith("/dev/disk/by-id/"))
    return min(links, key=lambda link: ("/wwn-" in link, link), default=disk.device)


def _could_wake(at_risk: Iterable[str]) -> str:
    return f"that could wake {', '.join(sorted({*at_risk}))}. Run doctor again while it spins"


def _unescaped(field: str) -> str:
    """The kernel writes a space in a path as \\040."""
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), field)
