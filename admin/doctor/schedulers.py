"""The tables of cron and of the other schedulers, each a row. systemd's timers are in places.py."""

import re
from collections.abc import Callable, Iterator
from posixpath import basename
from shlex import quote
from typing import NamedTuple

from spinwise.admin.doctor.machine import Machine
from spinwise.admin.doctor.places import Place, Runs
from spinwise.admin.doctor.scripts import embedded
from spinwise.admin.lines import Line, lines_of

CRON_UNIT = "cron.service"  # stands for the unit of any program that runs crontabs
_CRON_ENTRY = re.compile(r"(@\w+|(?:[\d*]\S*\s+){2}(?:\S+\s+){2}\S+)\s+(.*)")
_VARIABLE = re.compile(r"""([A-Za-z_]\w*)\s*=\s*(["']?)(.*)\2""")


class Job(NamedTuple):
    command: str
    runs: Runs
    user: str = ""  # if its line names one


def _users_crontab(text: str) -> Job | None:
    if not (entry := _CRON_ENTRY.match(text)):
        return None
    if entry[1] == "@reboot":
        return Job(entry[2], Runs.ONCE)
    return Job(entry[2], Runs.RARELY if re.match(r"@(?!hourly)|\d+\s+\d+\s", entry[1]) else Runs.OFTEN)


def _systems_crontab(text: str) -> Job | None:
    """It names a user before each command."""
    job = _users_crontab(text)
    if job and (named := re.match(r"([\w.-]+)\s+(?![\s-])(.*)", job.command)):
        return Job(named[2], job.runs, named[1])
    return job


def _anacrontab(text: str) -> Job | None:
    entry = re.match(r"[\d@]\S*\s+\d+\s+\S+\s+(.*)", text)
    return entry and Job(entry[1], Runs.RARELY)


def _fcrontab(text: str) -> Job | None:
    """A line with `&` is like cron's. One with `@` has a period, and one with `%` runs once in each hour, day or so."""
    if period := re.match(r"@\S*\s+(\d\w*)\s+(.*)", text):
        return Job(period[2], Runs.RARELY if re.search("[dwm]", period[1]) else Runs.OFTEN)
    if window := re.match(r"%(\w+)\S*\s+(?:[\d*]\S*\s+)*(.*)", text):
        return Job(window[2], Runs.OFTEN if re.search("hour|mins", window[1]) else Runs.RARELY)
    return _users_crontab(re.sub(r"^&\S*\s+", "", text))


def _incrontab(text: str) -> Job | None:
    """Its jobs run when a file changes."""
    entry = re.match(r"/.*?\sIN_\S+\s+(.*)", text)
    return entry and Job(entry[1], Runs.ONCE)


def _guile(text: str) -> Job | None:
    return Job(embedded(text), Runs.RARELY if re.search("next-(day|month|year)", text) else Runs.OFTEN)


class Scheduler(NamedTuple):
    name: str
    files: str  # patterns. "~" is each user's home, and is searched only while the scheduler runs
    job_in: Callable[[str], Job | None]
    unit: str = ""


# bcron, cronie, BusyBox's crond and systemd-cron read the same files as cron.
SCHEDULERS = (
    Scheduler("cron", "/etc/crontab /etc/cron.d/*", _systems_crontab, CRON_UNIT),
    Scheduler("cron", "/var/spool/cron/crontabs/* /var/spool/cron/* /etc/crontabs/*", _users_crontab, CRON_UNIT),
    Scheduler("anacron", "/etc/anacrontab", _anacrontab),
    Scheduler("fcron", "/var/spool/fcron/*.orig /usr/local/var/spool/fcron/*.orig", _fcrontab),
    Scheduler("incron", "/etc/incron.d/* /var/spool/incron/*", _incrontab),
    Scheduler("mcron", "~/.config/cron/*.vix* ~/.cron/*.vix*", _users_crontab),
    Scheduler("mcron", "~/.config/cron/*.g*le ~/.cron/*.g*le", _guile),
)


def scheduled(machine: Machine) -> Iterator[Place]:
    for scheduler in SCHEDULERS:
        yield from _jobs(machine, scheduler, _tables(machine, scheduler))
    # ssh-cron is given its table as an argument.
    tables = [word for word in machine.running("ssh-cron") or () if word.startswith("/")]
    yield from _jobs(machine, Scheduler("ssh-cron", "", _users_crontab), tables[-1:])
    for path in machine.files.glob("/var/spool/cron/atjobs/[a-zA-Z=]*"):
        yield Place("at", [Line(f"sh {quote(path)}", path)], Runs.ONCE, unit="atd.service")


def is_cron(unit: str) -> bool:
    """systemd-cron makes a unit of each job, whose name begins with "cron-"."""
    return bool(re.fullmatch(r"(?:b?cron(?:-.*)?|crond|cronie)\.service", unit))


def _tables(machine: Machine, scheduler: Scheduler) -> list[str]:
    patterns = scheduler.files.split()
    if scheduler.files.startswith("~"):
        homes = {user.home for user in machine.users} if machine.running(scheduler.name) is not None else ()
        patterns = [home + pattern[1:] for home in sorted(homes) for pattern in patterns]
    # cron leaves out a file such as "backup.dpkg-old".
    return [path for path in machine.files.glob(*patterns) if not re.match(r"/etc/cron\.d/.*[^\w-]", path)]


def _jobs(machine: Machine, scheduler: Scheduler, tables: list[str]) -> Iterator[Place]:
    for table in tables:
        variables: dict[str, str] = {}
        for line in lines_of(machine.files, table):
            if variable := _VARIABLE.fullmatch(line.text):
                variables[variable[1]] = variable[3]
            elif job := scheduler.job_in(line.text):
                environment = tuple(({"HOME": _home(machine, job, table)} | variables).items())
                lines = [line._replace(text=job.command)]
                yield Place(scheduler.name, lines, job.runs, unit=scheduler.unit, environment=environment)


def _home(machine: Machine, job: Job, table: str) -> str:
    """A job that names no user is run by the user whom its table is named after, or in whose home the table is."""
    name = job.user or basename(table).removesuffix(".orig")
    owners = (user for user in machine.users if user.name == name or table.startswith(f"{user.home}/"))
    return next((user.home for user in owners), "/root")
