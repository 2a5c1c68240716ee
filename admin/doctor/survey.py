"""Looks the real machine over. It opens no disk, and reads no file on one that may be asleep."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import pyudev

from spinwise.admin.containers import container_names
from spinwise.admin.doctor import monitors, needs, places, rivals, search, udev_rules, wakers, writers
from spinwise.admin.doctor.drivetemp import drivetemp
from spinwise.admin.doctor.finding import Finding, merged
from spinwise.admin.doctor.firmware import own_settings
from spinwise.admin.doctor.in_order import in_order
from spinwise.admin.doctor.lvm import proxmox
from spinwise.admin.doctor.machine import Machine
from spinwise.admin.doctor.openmediavault import redirected
from spinwise.admin.doctor.schedulers import scheduled
from spinwise.admin.doctor.seen import with_evidence
from spinwise.admin.doctor.smartd import smartd
from spinwise.admin.doctor.tuned import tuned
from spinwise.admin.doctor.writeback import write_back
from spinwise.admin.lookup import Board
from spinwise.admin.status import read_status
from spinwise.daemon.config.file import Config
from spinwise.daemon.config.selection import plan_for, why_left_alone
from spinwise.daemon.host.dirs import GROUP, Dirs
from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.host.linux import topology
from spinwise.daemon.host.linux.discovery import list_disks
from spinwise.daemon.host.linux.mounts import mount_of, own_mounts
from spinwise.daemon.host.linux.naming import Resolver
from spinwise.daemon.host.linux.power import power_source
from spinwise.daemon.host.linux.topology import name_at
from spinwise.daemon.quirks import Quirks, quirks_of
from spinwise.learner.settings import Power, Settings

CHECKS = (
    own_settings,
    needs.hdparm,
    needs.counters,
    needs.device_nodes,
    rivals.hd_idle,
    rivals.hdparm_conf,
    rivals.tlp,
    rivals.udisks,
    rivals.laptop_mode,
    rivals.runtime_pm,
    tuned,
    proxmox,
    smartd,
    monitors.smart_readers,
    drivetemp,
    wakers.mounts,
    writers.data_root,
    writers.file_systems,
    wakers.swap,
    wakers.system_logs,
    write_back,
)
PLACES = (
    scheduled,
    places.systemd,
    places.user_timers,
    udev_rules.udev,
    places.scripts,
    places.monitors,
    places.processes,
)
MOST_PATHS = 3  # named in one note


@dataclass(frozen=True)
class Standing:
    disk: DiskInfo
    why: str
    settings: Settings | None  # None: it is left alone
    # Programs, each with its unit or "", that need no fix on this disk unless there is a finding for them.
    in_order: frozenset[tuple[str, str]] = frozenset()


def survey(config: Config, dirs: Dirs, to_fix: bool = False) -> tuple[list[Standing], list[Finding], list[str]]:
    """The disks, the findings with the problems first, and notes. `to_fix` allows waking the system's own disk."""
    status = read_status(dirs)
    disks = list_disks([*config.disk_names, *(disk["device"] for disk in status["disks"])])
    standings = [standing_of(disk, config, status, power_source()) for disk in sorted(disks, key=lambda d: d.device)]
    known = pyudev.Context().list_devices(subsystem="block", DEVTYPE="disk")
    managed = [standing.disk for standing in standings if standing.settings]
    machine = Machine(
        Path("/"),
        managed,
        cache(_devices_under),
        {device.device_node: dict(device.properties) for device in known},
        resting(managed, status, _devices_under("/")) - (_devices_under("/") if to_fix else set()),
        {disk["device"]: disk for disk in status["disks"] if status["running"]},
        container_names(Board(dirs)),
    )
    findings = merged([*check(machine), *needs.service(machine, status)])
    if status["running"] and not status["dry_run"]:
        findings += needs.capability(machine, status["pid"])
    if dirs.state.exists() and not os.access(dirs.state, os.R_OK):
        what = "You may not read the log or control the disks, so `why`, `log`, `report` and `hold` need sudo."
        what += " Nor can doctor show you what the service has seen."
        findings.append(Finding("permissions", (), what, f"`sudo usermod -aG {GROUP} $USER`, and log in again.", False))
    if managed:
        mended = in_order(machine)
        standings = [replace(standing, in_order=mended) if standing.settings else standing for standing in standings]
    return standings, sorted(findings, key=lambda finding: (not finding.serious, not finding.seen)), notes(machine)


def check(machine: Machine) -> list[Finding]:
    seen = search.sightings(machine, (place for kind in PLACES for place in kind(machine))) if machine.disks else []
    findings = [*(finding for each in CHECKS for finding in each(machine)), *search.findings(machine, seen)]
    return with_evidence(machine, merged(redirected(machine, finding) for finding in findings))


def notes(machine: Machine) -> list[str]:
    """After the checks: what they left unread."""
    said = []
    for reason, paths in machine.files.unread.items():
        more = f" and {len(paths) - MOST_PATHS:,} more" if len(paths) > MOST_PATHS else ""
        said.append(f"Not searched for disk commands: {', '.join(paths[:MOST_PATHS])}{more}, since {reason}.")
    return said


def resting(disks: Iterable[DiskInfo], status: Mapping[str, Any], under_root: set[str]) -> set[str]:
    """The disks that may be asleep. The system's own disk has just started doctor, unless it is known to sleep."""
    states = dict.fromkeys(under_root, "spinning")
    states |= {disk["device"]: disk["state"] for disk in status["disks"] if disk["state"] != "unknown"}
    return {disk.device for disk in disks if states.get(disk.device) != "spinning"}


def standing_of(disk: DiskInfo, config: Config, status: Mapping[str, Any], power: Power) -> Standing:
    """As the service has it, which knows its own flags and what the disk has told it. Failing that, as it would."""
    reported = next((entry for entry in status["disks"] if entry["device"] == disk.device), None)
    traits = (
        quirks_of(reported["shown"], disk.bus)
        if reported and reported["identity"].startswith(disk.identity)
        else Quirks()
    )
    disk = replace(disk, names=disk.names | {disk.identity})
    reason = why_left_alone(disk, traits, config)
    if any(table.manage for table in config.sections_of(disk.names)):
        why = "the configuration says manage = true"
    else:
        why = "it is a hard disk" if reason is None else "the service was started with it"
    if status["running"] and reported:
        return Standing(replace(disk, identity=reported["identity"]), why, Settings(**reported["settings"]))
    if status["running"]:
        reason = next((entry["why"] for entry in status["left_alone"] if entry["device"] == disk.device), reason)
    return Standing(disk, reason or why, None if reason else plan_for(disk, traits, config, power, {}).settings)


def _devices_under(path: str) -> set[str]:
    # Only a path under /dev is looked up as a device: a look at a swap file could wake its disk.
    if path.startswith("/dev/"):
        return {f"/dev/{disk}" for disk in topology.disks_below(name)} if (name := name_at(path)) else set()
    # Any other path has no links left, and is matched against the mounts. It is not looked up.
    if (mount := mount_of(path, own_mounts())) is None:
        return set()
    if mount.kind.endswith("mergerfs"):
        return {f"/dev/{disk}" for disk in Resolver().resolve(mount.point).disks}
    return {f"/dev/{disk}" for name in topology.devices_of(mount) for disk in topology.disks_below(name)}
