"""Other programs that manage a disk's power. Their stops are outside the wear budget, and are not logged."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from shlex import quote

from spinwise.admin import hd_idle as hd_idle_options
from spinwise.admin.doctor.calls import NEXT_BOOT, Effect, is_low_apm, is_timer
from spinwise.admin.doctor.finding import RIVAL, Finding
from spinwise.admin.doctor.machine import Machine, devices, sysfs
from spinwise.admin.lines import Line, assignments
from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.host.linux.runtime_pm import LONGEST_MS, RECORDS, OwnersSettings
from spinwise.learner.errors import BadInput
from spinwise.learner.text import duration

HDPARM_CONF = "/etc/hdparm.conf"
_OWN_TIMER, _LOW_APM = Effect.TIMER.value, Effect.LOW_APM.value
_SUSPENDS = "has the kernel suspend the disk when it is idle"
_rival = partial(Finding, terms=RIVAL)


def hdparm_conf(machine: Machine) -> Iterator[Finding]:
    """Debian's udev rule applies it when a disk appears, and after a resume."""
    if "nohdparm" in machine.text("/proc/cmdline").split():
        return
    # The script tells that it is on battery with on_ac_power, which is in another package.
    on_battery = machine.has_battery and machine.has_program("on_ac_power")
    for disk in machine.disks:
        keys = _hdparm_keys(machine, disk)
        # Debian exempts USB only under PCI, and so not on a Raspberry Pi.
        exempt = re.match(r"pci-.*-(usb|ieee1394)-", machine.udev.get(disk.device, {}).get("ID_PATH", ""))
        takes_apm = not exempt and machine.has(disk, "ID_ATA_FEATURE_SET_APM")
        timers = ["force_spindown_time", *["spindown_time"] * takes_apm]
        levels = ["apm", *["apm_battery"] * on_battery] * takes_apm
        for key, line in keys.items():
            value, where = line.text, line.where
            if (key in timers and is_timer(value)) or (key in levels and is_low_apm(value)):
                effect, harmless = (_OWN_TIMER, 0) if key in timers else (_LOW_APM, 254)
                fix = f"Change it to `{key} = {harmless}`. {NEXT_BOOT}"
                what = f"{where}: `{key} = {value}` {effect}."
                edit = rf"sudo sed -i -E 's/^(\s*{key} += +){value}\b/\1{harmless}/' {HDPARM_CONF}"
                yield _rival("hdparm", (disk.device,), what, fix, lines=(edit,), program="hdparm")
        by_default = takes_apm and on_battery and keys.keys().isdisjoint(timers)
        if by_default and "-S36" in machine.text("/lib/hdparm/hdparm-functions"):
            yield _rival(
                "hdparm",
                (disk.device,),
                "On battery, Debian's hdparm package runs `hdparm -B128 -S36`, so the disk stops itself after 3 min.",
                f"Add the line `spindown_time = 0` to {HDPARM_CONF}, above any disk's block. {NEXT_BOOT}",
                program="hdparm",
                lines=(f"sudo sed -i '1i spindown_time = 0' {HDPARM_CONF}",),
            )


def tlp(machine: Machine) -> Iterator[Finding]:
    own = "/etc/tlp.conf"
    keys = assignments(machine.files, "/usr/share/tlp/defaults.conf", *machine.files.glob("/etc/tlp.d/*.conf"), own)

    def values_of(key: str) -> list[str]:
        return keys[key].text.split() if key in keys else []

    def takes_apm(disk: DiskInfo) -> bool:
        denied = disk.bus in values_of("DISK_APM_CLASS_DENYLIST")
        return machine.has(disk, "ID_ATA_FEATURE_SET_PM_ENABLED") and not denied

    if not machine.has_program("tlp") or values_of("TLP_ENABLE") != ["1"]:
        return
    # From TLP 1.9 the owner can choose the battery's settings on mains too. Later releases name the profiles.
    can_switch = machine.has_battery or machine.has_program("tlp-pd")
    profiles = ("AC", "PRF", "BAT", "BAL", "SAV") if can_switch else ("AC", "PRF")
    listed = [machine.named(f"/dev/disk/by-id/{n}") or machine.named(f"/dev/{n}") for n in values_of("DISK_DEVICES")]
    kinds: tuple[tuple[str, Callable[[str], bool], Callable[[DiskInfo], bool], str, str], ...] = (
        ("DISK_SPINDOWN_TIMEOUT", is_timer, bool, _OWN_TIMER, "0"),
        ("DISK_APM_LEVEL", is_low_apm, takes_apm, _LOW_APM, "254"),
        ("AHCI_RUNTIME_PM", "auto".__eq__, lambda disk: disk.bus in ("ata", "usb"), _SUSPENDS, "on"),
    )
    for stem, competes, applies, effect, harmless in kinds:
        for key in (f"{stem}_ON_{profile}" for profile in profiles):
            # A value for each of DISK_DEVICES, where the last stands for the rest.
            old, new, on = values_of(key), values_of(key), list[DiskInfo]()
            for index, disks in enumerate(listed if old else ()):
                if any(map(applies, disks)) and competes(old[place := min(index, len(old) - 1)]):
                    new[place], on = harmless, on + disks
            if not on:
                continue
            setting, what = f'{key}="{" ".join(new)}"', f'{keys[key].where}: {key}="{keys[key].text}" {effect}.'
            fix = f"Change it to {setting}, and run `sudo tlp start`."
            finding = _rival("TLP", devices(on), what, fix, program="hdparm" * stem.startswith("DISK"))
            path = f"/etc/tlp.d/90-spinwise-{key.lower()}.conf"
            if keys[key].path.startswith("/usr/") or (keys[key].path != own and keys[key].path < path):  # ours wins
                finding = replace(
                    finding, fix=f"Set {setting}.", files={path: f"{setting}\n"}, commands=(("tlp", "start"),)
                )
            yield finding


def udisks(machine: Machine) -> Iterator[Finding]:
    """It keeps a file for each drive, whose name ends in the serial number. GNOME Disks writes them."""
    for path in machine.files.glob("/etc/udisks2/*.conf"):
        for disk in machine.disks:
            serial = machine.udev.get(disk.device, {}).get("ID_SERIAL_SHORT")
            if not serial or not _dashed(f"-{Path(path).stem}").endswith(_dashed(f"-{serial}")):
                continue
            for key, line in assignments(machine.files, path).items():
                value, where = line.text, line.where
                if (key == "StandbyTimeout" and is_timer(value)) or (key == "APMLevel" and is_low_apm(value)):
                    effect, harmless = (_LOW_APM, 254) if key == "APMLevel" else (_OWN_TIMER, 0)
                    fix = f"Change it to `{key}={harmless}`, there or in GNOME Disks under Drive Settings."
                    yield _rival(
                        "udisks", (disk.device,), f"{where}: `{key}={value}` {effect}.", fix, program="udisksd"
                    )


def hd_idle(machine: Machine) -> Iterator[Finding]:
    if not machine.is_active("hd-idle"):
        return
    setup, where = hd_idle_options.Setup(), "its options are not understood"  # and so may mean any disk
    with suppress(BadInput):
        setup, where = hd_idle_options.as_started(machine)
    state = f"starts at boot ({where})" if machine.running("hd-idle") is None else "is running"
    for disk in machine.disks if setup.runs else ():
        rules = [rule for rule in setup.disks if disk in machine.named(rule.name)] or [setup.default]
        if timeouts := sorted({setup.timeout_s(r, variant) for r in rules for variant in setup.variants} - {0}):
            what = f"hd-idle {state}, and stops the disk after {' or '.join(f'{s} s' for s in timeouts)} (-i)."
            yield _ending_hd_idle(machine, _rival("hd-idle", (disk.device,), what, "", program="hd-idle"))


def _ending_hd_idle(machine: Machine, finding: Finding) -> Finding:
    """How it is ended depends on what has started it."""
    unit = machine.unit_of("hd-idle") or "hd-idle.service"
    carry = "Carry its settings over with `sudo spinwise import-hd-idle --write`"
    if container := machine.container(unit):
        tool, name = container.tool, quote(container.name)
        # Podman restarts no container that was stopped, unless a unit does so.
        no_restart = (f"sudo docker update --restart=no {name}",) if tool == "docker" else ()
        return replace(
            finding,
            what=f"{finding.what} It runs in container {container.name}.",
            fix=f"{carry}. Then stop the container, and take it out of any compose file or unit that starts it.",
            lines=(*no_restart, f"sudo {tool} stop {name}"),
            terms=RIVAL._replace(costs="Whatever else runs in that container stops too."),
            unit=unit,
        )
    if unit == "hd-idle.service":
        return replace(finding, fix=f"{carry}, then run `sudo systemctl disable --now hd-idle`.")
    fix = f"{carry}. Then take it out of {unit}, which has started it, and end it."
    return replace(finding, fix=fix, lines=("sudo pkill -x hd-idle",), unit=unit)


def laptop_mode(machine: Machine) -> Iterator[Finding]:
    path = "/etc/laptop-mode/laptop-mode.conf"
    keys = assignments(machine.files, path)
    if not machine.has_program("laptop_mode") or keys.get("ENABLE_LAPTOP_MODE_TOOLS", ("1",))[0] == "0":
        return
    for key, effect in (("CONTROL_HD_IDLE_TIMEOUT", _OWN_TIMER), ("CONTROL_HD_POWERMGMT", _LOW_APM)):
        if key in keys and keys[key].text != "0" and machine.disks:
            what = f"{keys[key].where}: `{key}={keys[key].text}` {effect}."
            yield _rival("laptop-mode-tools", devices(machine.disks), what, f"Change it to `{key}=0`. {NEXT_BOOT}")


def runtime_pm(machine: Machine) -> Iterator[Finding]:
    for disk in machine.disks:
        folder = f"{sysfs(disk)}/device/power"
        delay_ms, control = (machine.text(f"{folder}/{name}").strip() for name in ("autosuspend_delay_ms", "control"))
        if record := machine.text(f"{RECORDS}/{disk.attachment}"):  # /sys has spinwise's values for a stop
            delay_ms, control, _ = OwnersSettings.parse(record)
        # A negative delay means never, and the longest as good as never.
        if control == "auto" and delay_ms.isdigit() and delay_ms != LONGEST_MS:
            what = f"power/control is `auto`, so the kernel suspends the disk after {duration(int(delay_ms) / 1000)}."
            fix = "Turn that off, and take it out of what set it: TLP, powertop or a udev rule."
            lines = (f"echo on | sudo tee {folder}/control", f"echo -1 | sudo tee {folder}/autosuspend_delay_ms")
            yield _rival("runtime PM", (disk.device,), what, fix, lines=lines)


def _hdparm_keys(machine: Machine, disk: DiskInfo) -> dict[str, Line]:
    """A block begins with the defaults that stand above it, and the first block for a disk is the one that counts."""
    defaults: dict[str, Line] = {}
    keys, ours = defaults, False
    for number, line in enumerate(machine.text(HDPARM_CONF).split("\n"), 1):
        match line.partition("#")[0].split():
            case [name, "{"]:
                keys, ours = dict(defaults), disk in machine.named(name)
            case [key, "=", value]:
                keys[key] = Line(value, HDPARM_CONF, number)
            case ["}"] if ours:
                return keys
    return defaults


def _dashed(text: str) -> str:
    return re.sub(r"[\W_]+", "-", text)
