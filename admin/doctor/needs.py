"""What spinwise itself needs: hdparm, its permissions, two settings of the kernel, and a running service."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from spinwise.admin.doctor.finding import POLL, Finding
from spinwise.admin.doctor.machine import Machine, devices, sysfs
from spinwise.admin.lines import lines_of
from spinwise.daemon.quirks import STRIKES

CAP_SYS_RAWIO = 17


def hdparm(machine: Machine) -> Iterator[Finding]:
    """The service sends every other command itself."""
    on = devices(disk for disk in machine.disks if disk.bus not in ("sas", "scsi"))
    if on and machine.files.is_folder("/usr/sbin") and not machine.has_program("hdparm"):  # /usr may be asleep
        fix = "`sudo apt install hdparm`" if machine.has_program("apt") else "Install the package hdparm."
        yield Finding("programs", on, "hdparm is not installed, so no ATA disk can be stopped.", fix)


def counters(machine: Machine) -> Iterator[Finding]:
    for disk in machine.disks:
        if machine.text(path := f"{sysfs(disk)}/queue/iostats").strip() == "0":
            rules = lines_of(machine.files, *machine.files.glob("/etc/udev/rules.d/*.rules", "/etc/sysfs.conf"))
            setter = next((line.where for line in rules if "queue/iostats" in line.text), "the script that set it")
            what = "queue/iostats is 0, so the kernel does not count the disk's requests, and it is never stopped."
            fix = f"Set it to 1, and take it out of {setter}."
            yield Finding("iostats", (disk.device,), what, fix, lines=(f"echo 1 | sudo tee {path}",))


def device_nodes(machine: Machine) -> Iterator[Finding]:
    """The unit's user reads a disk as a member of the group `disk`."""
    group = re.search(r"^disk:[^:]*:(\d+)", machine.text("/etc/group"), re.M)
    for disk in machine.disks:
        if group and (path := machine.root / disk.device.lstrip("/")).exists():
            node = path.stat()
            if not node.st_mode & (0o040 if node.st_gid == int(group[1]) else 0o004):
                what = "The group disk may not read it, so the service cannot send it a command."
                fix = "Let it, and look in /etc/udev/rules.d for the rule that changed that."
                line = f"sudo chgrp disk {disk.device} && sudo chmod g+r {disk.device}"
                yield Finding("permissions", (disk.device,), what, fix, lines=(line,))


def capability(machine: Machine, pid: int) -> Iterator[Finding]:
    found = re.search(r"^CapEff:\s*([0-9a-f]+)", machine.text(f"/proc/{pid}/status"), re.M)
    if found and machine.disks and not int(found[1], 16) >> CAP_SYS_RAWIO & 1:
        what = "The service runs without CAP_SYS_RAWIO, so the kernel refuses its commands."
        fix = "Run it from the unit as shipped (`systemctl cat spinwise` shows changes to it), or as root."
        yield Finding("permissions", devices(machine.disks), what, fix)


def service(machine: Machine, status: Mapping[str, Any]) -> Iterator[Finding]:
    if not status["running"]:
        installed = machine.units.get("spinwise.service")
        start = "`sudo systemctl enable --now spinwise`. If that fails, `journalctl -u spinwise` says why."
        fix = start if installed else "`sudo spinwise install` sets it up and starts it."
        yield Finding("service", (), "The service is not running, so spinwise stops no disk.", fix)
        return
    reload = "`sudo systemctl reload spinwise`"
    if status["dry_run"]:
        what = "This is a dry run: the service watches and learns, and stops no disk."
        fix = "`sudo spinwise report` says what it would have saved. `sudo spinwise dry-run off` makes it real."
        yield Finding("service", (), what, fix, serious=False)
    for problem in status["problems"]:
        yield Finding("service", (), problem, f"Put that right, and run {reload}.")
    for name in status["absent"]:
        fix = f"Plug it in, or correct the name (`ls /dev/disk/by-id`) and run {reload}."
        yield Finding("service", (), f"{name} is named in the settings, and is not there.", fix, serious=False)
    for disk in status["disks"]:
        if disk["problem"] and "iostats" not in disk["problem"]:  # which has a check of its own
            yield _reported(disk["device"], disk["problem"], disk["shown"])


def _reported(device: str, problem: str, shown: Mapping[str, Any]) -> Finding:
    test, clear = f"sudo spinwise doctor --test {device}", f"sudo spinwise clear {device}"
    if shown["harm"]:
        what = f"It is no longer stopped, since {shown['harm']} when it woke. A pool may drop a disk for that."
        fix = "Check its power supply, cable and enclosure. Then try it again."
        return Finding("service", (device,), what, fix, lines=(clear, test))
    what = f"The service says: {problem.rstrip('.')}."
    if shown["monitor_wakes"] >= STRIKES:
        what = "Commands have woken the disk twice running, so for a day spinwise takes each one for a request."
        fix = "Once their sender skips a sleeping disk, end that."
        return Finding("service", (device,), what, fix, terms=POLL._replace(costs="Nothing."), lines=(clear,))
    # The rest, such as a self-test, pass by themselves or cannot be put right.
    fix = "After any change run `sudo spinwise reload`, and test the disk."
    return Finding("service", (device,), what, fix, shown["failures"] > 0, lines=(test,))
