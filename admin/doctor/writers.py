"""What writes to a disk though nobody uses it: a container engine's own folder, and some file systems."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from shlex import quote

from spinwise.admin.doctor.finding import Finding, Terms
from spinwise.admin.doctor.machine import Machine
from spinwise.admin.doctor.wakers import WRITES

DOCKER_SETTINGS = "/etc/docker/daemon.json"
USUAL_DATA_ROOT, NEW_DATA_ROOT = "/var/lib/docker", "/var/lib/docker-data"
_FLUSH_TIME = "/sys/module/zfs/parameters/spa_flush_txg_time"
_WEEK_S = 7 * 24 * 3600


def data_root(machine: Machine) -> Iterator[Finding]:
    if (started := machine.command_line("dockerd", "docker")) is None:
        return
    configured = None
    with suppress(ValueError, LookupError, TypeError):
        configured = str(json.loads(machine.text(DOCKER_SETTINGS))["data-root"])
    flags = re.findall(r"(?<!\S)--data-root[= ]'?(/[^\s']*)", started.text)
    folder = flags[-1] if flags else configured or USUAL_DATA_ROOT
    if not (on := machine.holding(folder)):
        return
    what = (
        f"Docker's data-root, {folder}, is on the disk. It holds every container's log, its own files and its "
        "volumes, so any container that runs keeps writing there."
    )
    terms = Terms(WRITES, "The containers stop while it is copied, and the other disk needs room for it.")
    can_move = configured and not machine.holding(NEW_DATA_ROOT) and not machine.files.exists(NEW_DATA_ROOT)
    if not can_move:
        fix = f"Stop Docker, copy that folder to an SSD with `cp -a`, and set `data-root` in {DOCKER_SETTINGS}."
        yield Finding("data-root", on, what, fix, False, terms)
        return
    setting = rf's#("data-root"\s*:\s*)"[^"]*"#\1"{NEW_DATA_ROOT}"#'
    lines = (
        "sudo systemctl stop docker.socket docker",
        f"sudo cp -aT {quote(folder)} {NEW_DATA_ROOT} && sudo sed -i -E {quote(setting)} {DOCKER_SETTINGS}",
        "sudo systemctl start docker",
    )
    fix = "Move it to the system's disk. Delete the old folder once the containers run again."
    yield Finding("data-root", on, what, fix, False, terms, lines)


def file_systems(machine: Machine) -> Iterator[Finding]:
    seen = set()
    for mount in machine.mounts:
        name = mount.source.partition("/")[0] if mount.kind == "zfs" else mount.source
        if mount.kind not in ("zfs", "bcachefs") or name in seen or not (on := machine.holding(mount.point)):
            continue
        if mount.kind == "zfs":  # a pool writes even if its data sets are mounted read-only
            seen.add(name)
            yield from _zfs(machine, name, on)
        elif "ro" not in mount.options:
            seen.add(name)
            what = "bcachefs keeps writing to its journal while nothing uses it, for minutes or hours after a write."
            fix = "Mount it read-only while you do not write to it, or use another file system."
            lines = (f"sudo mount -o remount,ro {quote(mount.point)}",)
            terms = Terms(WRITES, "Nothing can be written there until it is mounted read-write again.")
            yield Finding("file system", on, what, fix, False, terms, lines)


def _zfs(machine: Machine, pool: str, on: tuple[str, ...]) -> Iterator[Finding]:
    flush_s = machine.text(_FLUSH_TIME).strip()
    is_put_off = flush_s.isdecimal() and int(flush_s) >= _WEEK_S
    if re.match(r"2\.4\.0\b", machine.text("/sys/module/zfs/version")) and not is_put_off:
        what = "OpenZFS 2.4.0 writes the times of its transactions to an idle pool every ten minutes."
        fix = "Upgrade to 2.4.1, which does not. Until then, have it write them once a week."
        lines = (
            f"echo {_WEEK_S} | sudo tee {_FLUSH_TIME}",
            f"echo 'options zfs spa_flush_txg_time={_WEEK_S}' | sudo tee /etc/modprobe.d/zfs-flush-time.conf",
        )
        terms = Terms(WRITES, "After a crash, a scrub by date knows less exactly when data were written.")
        yield Finding("file system", on, what, fix, False, terms, lines)
    # `zpool get` may wake a pool. One that has multihost on never sleeps, so a sleeping one need not be asked.
    if set(on).isdisjoint(machine.resting) and machine.pool_property(pool, "multihost") == "on":
        what = f"The ZFS pool {pool} has `multihost=on`, so it writes to its disks every second."
        fix = "Turn that off, unless a second machine can reach these disks."
        terms = Terms(WRITES, "Two machines could then import the pool at once, which would destroy it.")
        yield Finding("file system", on, what, fix, False, terms, (f"sudo zpool set multihost=off {quote(pool)}",))
