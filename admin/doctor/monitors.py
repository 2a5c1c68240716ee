"""Monitors that read a disk's SMART data or its temperature. Each is a row."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spinwise.admin.doctor.finding import POLL, Finding
from spinwise.admin.doctor.machine import Machine, devices
from spinwise.admin.lines import Line, lines_of


class Monitor(NamedTuple):
    """The patterns are looked for in its arguments and in the lines of its files."""

    name: str
    program: str
    files: str = ""
    reads: str = ""  # shows that it reads the disks. Empty: it always does
    plugins: str = ""  # files, of which one must be there for that
    wakes: str = ""  # makes it read one that sleeps. Empty: it does by default
    spares: str = ""  # keeps it from that
    fix: str = ""
    unit: str = ""  # if that is not the program's name
    serious: bool = True


_COLLECTD = "/etc/collectd.conf /etc/collectd.d/*.conf /etc/collectd/collectd.conf /etc/collectd/*.d/*.conf"
_TELEGRAF = "/etc/telegraf/telegraf.conf /etc/telegraf/telegraf.d/*.conf"
_EXPORTER = Monitor(
    "smartctl_exporter",
    "smartctl_exporter",
    wakes=r"--smartctl\.powermode-check[= ](never|sleep)",
    fix="Start it with `--smartctl.powermode-check=standby`",
)
SMART_READERS = (
    Monitor(
        "collectd",
        "collectd",
        _COLLECTD,
        reads=r'^<?(Load)?Plugin\s+"?smart\b',
        wakes=r'^IgnoreSleepMode\s+"?(true|yes|on)\b"?',
        fix="Change it to `IgnoreSleepMode false`",
    ),
    Monitor(
        "Telegraf",
        "telegraf",
        _TELEGRAF,
        reads=r"^\[\[inputs\.smart(ctl)?\]\]",
        wakes=r"""^no_?check\s*=\s*["'](never|sleep)["']""",
        fix='Change its value to `"standby"`',
    ),
    Monitor(
        "Netdata",
        "netdata",
        "/etc/netdata/go.d/smartctl.conf /opt/netdata/etc/netdata/go.d/smartctl.conf",
        plugins="/etc/netdata/go.d/smartctl.conf /usr/lib/netdata/conf.d/go.d/smartctl.conf /opt/netdata/*",
        wakes=r"""no_check_power_mode:\s*["']?(never|sleep)["']?""",
        fix="Change it to `no_check_power_mode: standby`",
    ),
    Monitor(
        "Munin",
        "munin-node",
        "/etc/munin/plugin-conf.d/*",
        plugins="/etc/munin/plugins/*smart*",
        wakes=r"^env\.ignorestandby\s+\S+",
        fix="Delete that line, since even `False` there counts as true",
    ),
    Monitor(
        "Monitorix",
        "monitorix",
        "/etc/monitorix/monitorix.conf /etc/monitorix/conf.d/*.conf",
        reads=r"^disk\s*=\s*y",
        spares=r"^respect_standby\s*=\s*y",
        fix="Add `respect_standby = y` to its `<disk>` section",
    ),
    Monitor(
        "Zabbix",
        "zabbix_agent2",
        "/etc/zabbix/zabbix_agent2.conf /etc/zabbix/zabbix_agent2.d/plugins.d/smart.conf /etc/sudoers /etc/sudoers.d/*",
        reads=r"^Plugins\.Smart\.Path=.*smartctl$|^zabbix\s.*smartctl",
        fix='Its SMART plugin cannot skip a sleeping disk. Unlink the template "SMART by Zabbix agent 2" from this '
        "host, take that line out",
        unit="zabbix-agent2",
    ),
    Monitor(
        "Scrutiny",
        "scrutiny",
        "/opt/scrutiny/config/collector.yaml",
        spares=r"^metrics_smart_args:.*(-n|--nocheck)[= ]standby",
        fix="Its collector reads every disk, by default at midnight. Set the container's `COLLECTOR_CRON_SCHEDULE` to "
        "a time when the disks spin anyway, such as during the backup",
        serious=False,
    ),
    _EXPORTER,
    _EXPORTER._replace(program="prometheus-smartctl-exporter"),
    Monitor(
        "hddtemp", "hddtemp", wakes=r"(?<!\S)(-[dnqF]*w\w*|--wake-up)", fix="Take that out of /etc/default/hddtemp"
    ),
)


def smart_readers(machine: Machine) -> Iterator[Finding]:
    for monitor in SMART_READERS:
        if (shown := _waking(monitor, _settings(machine, monitor))) and machine.disks:
            what = f"{shown.where}: `{shown.text}` has {monitor.name} read a sleeping disk, which wakes it."
            what = what if shown.text else f"{monitor.name} reads a sleeping disk, which wakes it."
            unit = f"{monitor.unit or monitor.program}.service"
            restart = f"run `sudo systemctl restart {unit}`" if unit in machine.units.enabled else "restart it"
            fix = f"{monitor.fix}, and {restart}."
            yield Finding(monitor.name, devices(machine.disks), what, fix, monitor.serious, POLL, unit=unit)


def _settings(machine: Machine, monitor: Monitor) -> list[Line]:
    """Empty unless it runs, or starts at boot."""
    if (arguments := machine.command_line(monitor.program, monitor.unit)) is None:
        return []
    if monitor.plugins and not machine.files.glob(*monitor.plugins.split()):
        return []
    return [arguments, *lines_of(machine.files, *machine.files.glob(*monitor.files.split()))]


def _first(pattern: str, lines: Sequence[Line]) -> Line | None:
    matches = ((line, re.search(pattern, line.text, re.I)) for line in lines)
    return next((line._replace(text=found[0]) for line, found in matches if found), None)


def _waking(monitor: Monitor, lines: Sequence[Line]) -> Line | None:
    """The setting that has it read a sleeping disk."""
    if not (reads := _first(monitor.reads, lines)) or (monitor.spares and _first(monitor.spares, lines)):
        return None
    return _first(monitor.wakes, lines) if monitor.wakes else reads
