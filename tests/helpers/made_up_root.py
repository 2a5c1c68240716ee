"""A made-up root file system for doctor to look over."""

import re
import shlex
import subprocess
from dataclasses import asdict
from functools import partial

import made_up_systemd

from spinwise.admin.doctor.machine import Machine
from spinwise.admin.doctor.survey import check
from spinwise.daemon.host.interface import DiskInfo
from spinwise.learner.settings import PROFILES

LINK = "/dev/disk/by-id/ata-MODEL_SER-1"
SDA = DiskInfo("/dev/sda", "SER-1", "a", "ata", names=frozenset({"/dev/sda", LINK}), rpm=5400, inches=2.5)
SDB = DiskInfo("/dev/sdb", "SER2", "b", "usb", names=frozenset({"/dev/sdb"}))
BOTH = ("/dev/sda", "/dev/sdb")
FEATURES = {"ID_ATA_FEATURE_SET_APM": "1", "ID_ATA_FEATURE_SET_PM_ENABLED": "1"}


class Root:
    def __init__(self, path):
        self.path, self.under, self.disks, self.resting = path, {}, [SDA, SDB], set()
        self.told, self.udev = {}, {"/dev/sdb": {"ID_PATH": "pci-0000:00:14.0-usb-0:1:1.0-scsi-0:0:0:0"}}
        self.containers, self.pools, self.pools_asked = {}, {}, []
        self.install("hdparm")

    def write(self, name, text=""):
        (file := self.path / name.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def install(self, *programs):
        for program in programs:
            self.write(f"/usr/sbin/{program}").chmod(0o755)

    def script(self, name, text):
        self.write(name, text if text.startswith("#!") else f"#!/bin/sh\n{text}\n").chmod(0o755)

    def link(self, name, target):
        (link := self.path / name.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)

    def enable(self, unit, text=None):
        self.link(f"/etc/systemd/system/multi-user.target.wants/{unit}", f"/etc/systemd/system/{unit}")
        if text is not None:
            self.write(f"/etc/systemd/system/{unit}", text)

    def run(self, *command, cgroup=None):
        pid = 100 + len(list(self.path.glob("proc/*")))
        self.write(f"/proc/{pid}/cgroup", f"0::/{cgroup or f'system.slice/{command[0]}.service'}\n")
        self.write(f"/proc/{pid}/comm", f"{command[0][:15]}\n")
        self.write(f"/proc/{pid}/cmdline", "".join(f"{word}\0" for word in command))

    def add_battery(self):
        self.write("/sys/class/power_supply/BAT0/type", "Battery\n")

    def tell(self, disk, **fields):
        """What the service's status says of a disk."""
        usual = {"identity": disk.identity, "commands": [], "shown": {}, "settings": asdict(PROFILES["laptop"])}
        status = self.told.setdefault(disk.device, usual)
        status.update(fields | {"shown": {"bus": disk.bus} | fields.get("shown", status["shown"])})
        return status

    def sees(self, disk, program, unit, action, count=9, wakes=0, age_s=30.0, every_s=300.0, **more):
        row = {"program": program, "unit": unit, "action": action, "count": count, "wakes": wakes}
        row |= {"first_age_s": age_s + count * (every_s or 0), "woke_age_s": age_s if wakes else None}
        row |= {"wakes_every_s": every_s if wakes > 1 else None, **more}
        self.tell(disk)["commands"].append(row | {"age_s": age_s, "every_s": every_s})

    def follow(self, finding):
        """Writes its files, and runs those of its lines that edit one. No other line is run."""
        for path, text in finding.files.items():
            self.write(path, text)
        for line in finding.lines:
            if line.startswith("sudo sed "):
                *sed, path = shlex.split(line)[1:]
                subprocess.run([*sed, self.path / path[1:]], check=True)
            elif appended := re.fullmatch(r"(echo .*) \| sudo tee -a (\S+)", line):
                with (self.path / appended[2][1:]).open("a") as file:
                    subprocess.run(shlex.split(appended[1]), stdout=file, check=True)

    def zpool_get(self, pool, name):
        self.pools_asked.append(pool)
        return self.pools.get(pool, {}).get(name, "off")

    def machine(self):
        udev = {d.device: FEATURES | {"ID_SERIAL_SHORT": d.identity} | self.udev.get(d.device, {}) for d in self.disks}
        systemctl = partial(made_up_systemd.systemctl, self.path)
        under = lambda path: self.under.get(path, set())  # noqa: E731
        return Machine(
            self.path, self.disks, under, udev, self.resting, self.told, self.containers, systemctl, self.zpool_get
        )

    def findings(self):
        return check(self.machine())

    def finds(self, devices, what, fix="", serious=True):
        [finding] = self.findings()
        assert (finding.devices, finding.serious) == (devices, serious)
        assert what in f"{finding.seen} {finding.what}"
        assert fix in "\n".join([finding.fix, *finding.lines])
        return finding
