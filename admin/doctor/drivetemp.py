"""The kernel's drivetemp module, which sends a disk a SMART command whenever a program reads that sensor.

The command may take 1 s on Linux 6.1 and 10 s on 6.12. A spin-up takes longer, so the kernel may abort it and reset the
disk. No temperature is read here, since that is the very command.
"""

from collections.abc import Iterator
from shlex import quote

from spinwise.admin.doctor.finding import Finding, Terms
from spinwise.admin.doctor.machine import Machine, sysfs
from spinwise.admin.lines import lines_of
from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.protocols.commands import Action

# These send SMART commands of their own.
_DIRECT_SENDERS = ("smartctl", "smartd", "udisksd", "hdparm", "hddtemp", "skdump", "spinwise")
# The module's own first commands go out under the name of the program that loads it.
_LOADERS = ("modprobe", "insmod", "systemd-modules", "systemd-udevd", "(udev-worker)")
# These read every sensor, or are often set to read the disks'.
_SENSOR_READERS = ("sensord", "fan2go", "coolercontrold", "thinkfan", "node_exporter", "prometheus-node", "netdata")
_HARM = "Its command wakes a stopped disk, and can time out during the spin-up, after which the kernel resets the disk."
_TERMS = Terms(
    "The wakes that it causes, and resets for which a pool may drop the disk.",
    "The machine's sensors no longer include any SATA disk. `spinwise metrics` has the temperature.",
)


def drivetemp(machine: Machine) -> Iterator[Finding]:
    for disk in machine.disks:
        names = machine.files.glob(f"{sysfs(disk)}/device/hwmon/*/name")
        if any(machine.text(name).strip() == "drivetemp" for name in names):
            yield _finding(machine, disk)


def _finding(machine: Machine, disk: DiskInfo) -> Finding:
    rows = machine.status(disk).get("commands") or ()
    others = (None, *_DIRECT_SENDERS, *_LOADERS)
    seen = [row for row in rows if row["action"] == Action.SMART and row["program"] not in others]
    seen.sort(key=lambda row: (-row["wakes"], -row["count"]))
    readers = [machine.sender(row["program"], row["unit"]) for row in seen]
    runs_fans = "drivetemp" in machine.text("/etc/fancontrol")
    if runs_fans and not any("fancontrol" in reader for reader in readers):
        readers.append("fancontrol")
    if readers:
        what = f"The drivetemp module's sensor is read by {', '.join(readers)}. {_HARM}"
    elif likely := [program for program in _SENSOR_READERS if machine.running(program) is not None]:
        what = f"The drivetemp module's sensor is probably read by {', '.join(likely)}. {_HARM}"
    else:
        what = f"Any program that reads the machine's sensors reads the drivetemp module's too. {_HARM}"
    fix = "Unload the module, and keep it from loading again."
    if runs_fans:
        fix = f"First give fancontrol another sensor, with `sudo pwmconfig`. {fix}"
    program, unit = (seen[0]["program"], seen[0]["unit"] or "") if seen else ("", "")
    lines = (*_keeping_out(machine), "sudo modprobe -r drivetemp")
    return Finding("drivetemp", (disk.device,), what, fix, True, _TERMS, lines, program=program, unit=unit)


def _keeping_out(machine: Machine) -> list[str]:
    loaders = lines_of(machine.files, "/etc/modules", *machine.files.glob("/etc/modules-load.d/*.conf"))
    # Debian links one of these files to the other, and sed would replace the link with a copy.
    paths = {machine.files.resolve(line.path) or line.path for line in loaders if line.text.split()[0] == "drivetemp"}
    if paths:
        return [rf"sudo sed -i '/^\s*drivetemp\b/d' {quote(path)}" for path in sorted(paths)]
    return ["echo 'blacklist drivetemp' | sudo tee -a /etc/modprobe.d/drivetemp.conf"]
