"""Proxmox's pvestatd asks LVM for the state of its storage every few seconds, and LVM looks for labels on every disk.

A device must pass both `global_filter` and `filter`. In each, the first pattern that matches a name decides for that
name, and one accepted name is enough. So a filter that ends in accept-all lets /dev/sdb through, whatever it says of
the disk's lasting link.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from shlex import quote
from typing import NamedTuple

from spinwise.admin.doctor.finding import POLL, Finding, Terms
from spinwise.admin.doctor.machine import Machine, devices, lasting_link
from spinwise.daemon.host.interface import DiskInfo

LVM_CONF = "/etc/lvm/lvm.conf"
_LOCAL_CONF = "/etc/lvm/lvmlocal.conf"  # which overrides it
_KEYS = ("global_filter", "filter")
_ACCEPT_ALL = r"a.\.\*."
_TERMS = Terms(POLL.saves, "LVM no longer sees the disk, so first check that `sudo pvs` does not list it.")


class Filter(NamedTuple):
    key: str
    patterns: Sequence[str] = ()  # such as "r|/dev/zd.*|"
    path: str = ""  # empty: it is not set
    is_a_list: bool = True


def proxmox(machine: Machine) -> Iterator[Finding]:
    if not machine.is_active("pvestatd") or not re.search(r"^lvm(thin)?:", machine.text("/etc/pve/storage.cfg"), re.M):
        return
    if machine.files.exists("/etc/lvm/devices/system.devices"):  # LVM then looks only at the devices listed there
        return
    filters = [_filter(machine, key) for key in _KEYS]
    volumes = [path for path in machine.files.glob("/sys/class/block/dm-*/dm/uuid") if machine.text(path)[:4] == "LVM-"]
    in_lvm = {device for path in volumes for device in machine.holding(f"/dev/{path.split('/')[4]}")}
    outside = (disk for disk in machine.disks if disk.device not in in_lvm)
    scanned = [disk for disk in outside if all(_passes(each.patterns, _names(disk)) for each in filters)]
    if scanned:
        what = "pvestatd keeps running LVM's commands, which may read the disk in search of volumes."
        fix = "If `spinwise why` names vgs or lvs, have LVM's filter reject the disk."
        if not (lines := _rejecting(machine, filters, scanned)):
            fix += " A filter must then reject it first, and accept none of its other names, such as /dev/sdb."
        yield Finding("Proxmox", devices(scanned), what, fix, False, _TERMS, lines)


def _rejecting(machine: Machine, filters: Sequence[Filter], disks: Sequence[DiskInfo]) -> tuple[str, ...]:
    """The line that changes one of the filters. None is given if it could hide another disk."""
    new = [f"r|^{re.sub(r'[^A-Za-z0-9/_:-]', '.', lasting_link(disk))}(-part[0-9]+)?$|" for disk in disks]
    listed = ", ".join(f'"{pattern}"' for pattern in new)
    if any(lasting_link(disk) == disk.device for disk in disks):  # that name may be another disk's after a reboot
        return ()

    def rejects_them(patterns: Sequence[str]) -> bool:
        return not any(_passes([*new, *patterns], _names(disk)) for disk in disks)

    def putting_first(key: str) -> str:
        return rf"/^\s*#/!s#\b{key}\s*=\s*\[#&{listed}, #"

    for key, patterns, path, is_a_list in filters:
        if not path:
            return (f"echo {quote(f'devices {{ {key} = [ {listed} ] }}')} | sudo tee -a {LVM_CONF}",)
        if is_a_list and rejects_them(patterns):
            return (f"sudo sed -i -E {quote(putting_first(key))} {path}",)
    # Both filters accept the disk. Accept-all can go, since LVM accepts a device that no pattern matches.
    every_disks_names = [[node, *known.get("DEVLINKS", "").split()] for node, known in machine.udev.items()]
    for _, patterns, _, is_a_list in filters:
        kept = [pattern for pattern in patterns if not re.fullmatch(_ACCEPT_ALL, pattern)]
        hides_another = any(_passes(patterns, names) != _passes(kept, names) for names in every_disks_names)
        if hides_another or not is_a_list or not rejects_them(kept):
            return ()
    script = rf"""{putting_first("(global_)?filter")}; /^\s*#/!s#"{_ACCEPT_ALL}"\s*,?##"""
    return tuple(f"sudo sed -i -E {quote(script)} {path}" for path in dict.fromkeys(each.path for each in filters))


def _filter(machine: Machine, key: str) -> Filter:
    for path in (_LOCAL_CONF, LVM_CONF):
        text = re.sub(r"""("[^"\n]*")|#.*""", lambda found: found[1] or "", machine.text(path))
        if found := re.findall(rf'\b{key}\s*=\s*(\[(?:\s*"[^"]*"\s*,?)*|"[^"]*")', text):
            return Filter(key, re.findall(r'"([^"]*)"', found[-1]), path, found[-1].startswith("["))
    return Filter(key)


def _names(disk: DiskInfo) -> list[str]:
    return [disk.device, *(name for name in disk.names if name.startswith("/dev/"))]


def _passes(patterns: Sequence[str], names: Collection[str]) -> bool:
    verdicts = {next((pattern[0] for pattern in patterns if _matches(pattern, name)), None) for name in names}
    return "a" in verdicts or "r" not in verdicts


def _matches(pattern: str, name: str) -> bool:
    try:
        return bool(pattern and re.search(pattern[2:-1], name))
    except re.error:
        return False
