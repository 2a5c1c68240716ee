"""Finds the program and the unit of a traced thread. Of a program that has already ended, only the name is known."""

import re
from pathlib import Path

import psutil

from spinwise.daemon.host.linux.programs import is_ours
from spinwise.daemon.host.linux.topology import attribute
from spinwise.daemon.tracing.tracer import OURSELVES, Who

KERNEL = "kernel"
LONGEST_UNIT = 120
_KTHREADD = 2  # the parent of every kernel thread

# Kernel threads that carry other programs' I/O: writeback, journals, LUKS, md and ZFS.
_CARRIERS = re.compile(
    r"kworker/|jbd2/|dmcrypt_write|md\w+_raid|xfsaild|btrfs-trans|f2fs_|z_(rd|wr|null|flush|ioctl)|txg_"
)
_CONTAINER = re.compile(r"/(docker|libpod)[-/]([0-9a-f]{64})|/lxc(?:\.payload[./]|/)([^/]+)")


def identify(proc: Path, thread_id: int, traced_name: str | None) -> Who | None:
    """Returns None for a kernel thread that carries other programs' I/O, and for a program whose name is lost."""
    if is_ours(thread_id):
        return OURSELVES
    folder = proc / str(thread_id)
    name, cgroups, parent = _name(folder), attribute(folder / "cgroup"), _parent_of(thread_id)
    if name and parent is not None:
        if _KTHREADD in (thread_id, parent):
            return None if _CARRIERS.match(name) else Who(name, KERNEL)
        if cgroups == attribute(proc / "self/cgroup"):
            return OURSELVES
        if traced_name in (None, name):
            return Who(_name_of_process(proc, folder) or name, unit_of(cgroups))
    # The thread has ended, or its number now belongs to another program.
    if not traced_name or _CARRIERS.match(traced_name):
        return None
    return Who(traced_name)


def describe(proc: Path, pid: int) -> Who:
    """The program and the unit of a process. Both are empty if the process has ended."""
    return Who(_name(proc / str(pid)), unit_of(attribute(proc / f"{pid}/cgroup")))


def text(name: bytes) -> str:
    return name.decode(errors="backslashreplace")


def _parent_of(thread_id: int) -> int | None:
    try:
        return psutil.Process(thread_id).ppid()
    except (psutil.Error, OSError):
        return None


def _name_of_process(proc: Path, thread: Path) -> str:
    """A thread may have a name of its own, such as Firefox's "Cache2 I/O". psutil cannot find a thread's process."""
    found = re.search(r"^Tgid:\s*(\d+)", attribute(thread / "status"), re.M)
    return _name(proc / found[1]) if found else ""


def _name(folder: Path) -> str:
    """psutil would complete a long name from the command line, and reading that can page it in from a sleeping disk."""
    try:
        return text((folder / "comm").read_bytes().removesuffix(b"\n"))
    except OSError:
        return ""


def unit_of(cgroups: str) -> str:
    """The innermost unit of a cgroup, so that a user's own service is not put down to user@1000.service.

    A container's units are not this machine's, so the container stands for them, whichever driver made its cgroup.
    """
    path = found[1] if (found := re.search(r"^\d+:(?:name=systemd)?:(.*)", cgroups, re.M)) else ""
    if container := _CONTAINER.search(path):
        runtime, digits, lxc_name = container.groups()
        return f"lxc.payload.{lxc_name}"[:LONGEST_UNIT] if lxc_name else f"{runtime}-{digits}.scope"
    units = [part for part in path.split("/") if part.endswith((".service", ".scope"))]
    return units[-1][:LONGEST_UNIT] if units else ""
