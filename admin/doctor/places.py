"""Where a machine runs commands from: units, boot scripts, hooks, monitors and running scripts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from shlex import quote
from typing import NamedTuple

from spinwise.admin.doctor.machine import Machine
from spinwise.admin.doctor.scripts import embedded
from spinwise.admin.lines import Line, lines_of
from spinwise.admin.units import Unit, Units, all_commands
from spinwise.daemon.host.interface import DiskInfo


class Runs(IntEnum):
    ONCE = 0  # at boot, or at an event such as a resume
    RARELY = 1  # at most daily
    OFTEN = 2


class Place(NamedTuple):
    runner: str  # as a message names it
    lines: Sequence[Line]  # one script
    runs: Runs
    disks: Sequence[DiskInfo] | None = None  # what a device that is only named when it runs may be. None: any
    unit: str = ""  # in which it runs, if that is known
    environment: tuple[tuple[str, str], ...] = ()  # the variables that it is known to start with
    repeated: Sequence[Line] = ()  # those of its lines that run often, however seldom the rest do


_SCRIPTS = (
    ("cron", Runs.OFTEN, "/etc/cron.hourly/*"),
    ("cron", Runs.RARELY, "/etc/cron.daily/* /etc/cron.weekly/* /etc/cron.monthly/* /etc/cron.yearly/*"),
    ("the boot", Runs.ONCE, "/etc/rc.local /etc/rc.d/rc.local /etc/init.d/boot.local /etc/rc.boot/*"),
    ("a resume", Runs.ONCE, "/usr/lib/systemd/system-sleep/* /lib/systemd/system-sleep/* /usr/lib/pm-utils/*.d/*"),
    ("a hook", Runs.ONCE, "/etc/acpi/*.sh /etc/*.d/* /etc/*/*.d/* /etc/*/*/*.d/*"),
)
# Left by an editor or a package manager, switched off, or run only by way of another kind of place.
_NOT_RUN = re.compile(
    r".*(~|\.(bak|old|orig|off|disabled|dpkg-\w+|ucf-\w+|rpm\w+))|/etc/cron\.\w+/.*\..*"
    r"|/etc/(rc\.d/)?(init|rc.|cron)\.d/(?!boot\.local).*|/etc/rc\.d/(?!rc\.local).*"
)
_MONITORS = {  # the files in which its owner gives each its commands
    "zabbix_agentd": "/etc/zabbix/*.conf /etc/zabbix/*.d/*.conf",
    "zabbix_agent2": "/etc/zabbix/*.conf /etc/zabbix/*.d/*.conf",
    "nrpe": "/etc/nagios/nrpe*.cfg /etc/nagios/nrpe.d/*.cfg",
    "snmpd": "/etc/snmp/snmpd.conf /etc/snmp/snmpd.conf.d/*.conf",
    "monit": "/etc/monit/monitrc /etc/monit/conf.d/* /etc/monit/conf-enabled/*",
    "collectd": "/etc/collectd.conf /etc/collectd/*.conf /etc/collectd/*.d/*.conf",
    "telegraf": "/etc/telegraf/*.conf /etc/telegraf/*.d/*.conf",
}
_RARE_TIME = re.compile(r"(.* )?\d+:\d+:\d+( \S+)?|\d+(d|w|month|y)\b.*")  # as systemd prints them
_STOCK = ("systemd-", "modprobe@")  # systemd's own units run no tool for disks


def scripts(machine: Machine) -> Iterator[Place]:
    """Those that run because of the folder that they are in."""
    for runner, runs, patterns in _SCRIPTS:
        for path in machine.files.glob(*patterns.split()):
            if not _NOT_RUN.fullmatch(path):
                yield Place(runner, [Line(quote(path), path)], runs)


def monitors(machine: Machine) -> Iterator[Place]:
    for program in filter(machine.is_active, _MONITORS):
        for line in lines_of(machine.files, *machine.files.glob(*_MONITORS[program].split())):
            yield Place(program, [line._replace(text=embedded(line.text))], Runs.OFTEN)
    for path in machine.files.glob("/etc/munin/plugins/*") if machine.is_active("munin-node") else ():
        yield Place("Munin", [Line(quote(path), path)], Runs.OFTEN)


def processes(machine: Machine) -> Iterator[Place]:
    """Scripts that are running, however they were started."""
    for _, words in machine.processes:
        if len(words) > 1 and re.fullmatch(r"(.*/)?(ba|da)?sh", words[0]) and words[1].startswith("/"):
            yield Place("a running process", [Line(" ".join(map(quote, words)), words[1])], Runs.ONCE)


def systemd(machine: Machine) -> Iterator[Place]:
    """The enabled units, the timers, the units that the service has seen at work, and init scripts."""
    units = machine.units
    seen = [r["unit"] or "" for told in machine.told.values() for r in told.get("commands") or () if r["every_s"]]
    names = dict.fromkeys([*units.enabled, *(timer.name for timer in units.timers), *seen], Runs.ONCE)
    for place in in_units(units, names):
        at_work = units.get(place.unit) if place.unit in seen else None
        yield place._replace(repeated=at_work.commands["ExecStart"]) if at_work else place
    links = {link: f"{link.rpartition('/')[2][3:]}.service" for link in machine.files.glob("/etc/rc[S2-5].d/S??*")}
    units.load(links.values())
    for link, name in links.items():
        if (unit := units.get(name)) is None or unit.source:  # a unit of the same name takes the script's place
            yield Place("the boot", [Line(quote(link), link)], Runs.ONCE)


def user_timers(machine: Machine) -> Iterator[Place]:
    """They run only while their user's own systemd does."""
    for user in machine.users:
        is_running = machine.files.is_folder(f"/run/user/{user.id}")
        if is_running and machine.files.resolve(f"{user.home}/.config/systemd/user"):
            units = Units(machine.files, machine.systemctl, user.id)
            for place in in_units(units, dict.fromkeys((timer.name for timer in units.timers), Runs.ONCE)):
                yield place._replace(runner=f"{user.name}'s {place.runner}", environment=(("HOME", user.home),))


def in_units(units: Units, names: Mapping[str, Runs], disks: Sequence[DiskInfo] | None = None) -> Iterator[Place]:
    """Their own commands, and those of the units that they start."""
    most: dict[str, Runs] = {}
    while names := {name: runs for name, runs in names.items() if runs > most.get(name, -1)}:
        most |= names
        units.load(name for name in names if not name.startswith(_STOCK))
        started: dict[str, Runs] = {}
        for name, runs in names.items():
            # What systemd-cron has made of a crontab is found in that crontab.
            if name.startswith(_STOCK) or (unit := units.get(name)) is None or "cron" in unit.source:
                continue
            # The main command may be a poll that ends at once. Any other usually prepares for a daemon that stays.
            repeated = unit.commands["ExecStart"] if unit.restarts_after_a_pause else ()
            yield Place(unit.name, all_commands(unit), runs, disks, unit.name, repeated=repeated)
            for other, its_runs in _started_by(unit, runs):
                started[other] = max(started.get(other, Runs.ONCE), its_runs)
        names = started


def _started_by(unit: Unit, runs: Runs) -> Iterator[tuple[str, Runs]]:
    """What the system's targets want is enabled, so they are not followed."""
    yield from ((name, Runs.ONCE) for name in unit.wants if not name.endswith(".target"))
    if unit.name.endswith(".timer"):
        runs = max(
            (Runs.RARELY if _RARE_TIME.fullmatch(time) else Runs.OFTEN for time in unit.times), default=Runs.ONCE
        )
    yield from ((name, runs) for name in unit.starts)
