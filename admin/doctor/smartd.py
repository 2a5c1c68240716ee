"""smartd, which polls every half hour, starts self-tests, and can set a disk's timers when it starts.

smartd starts a self-test that is due only at the end of a check that it has not skipped. A disk that sleeps most of the
day may never spin at a check, so an entry with a schedule must keep a limit on the checks that it skips.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import cache
from itertools import pairwise
from shlex import quote
from typing import NamedTuple

from spinwise.admin.doctor.calls import NEXT_BOOT, Effect, is_low_apm, is_timer
from spinwise.admin.doctor.finding import POLL, RIVAL, Finding, Terms
from spinwise.admin.doctor.machine import Machine, lasting_link
from spinwise.admin.doctor.wakers import journal_disks
from spinwise.daemon.host.interface import DiskInfo
from spinwise.learner.text import duration

_PATHS = ("/etc/smartd.conf", "/etc/smartmontools/smartd.conf")
_USUAL_INTERVAL_S = 1800
_LONGEST_DELAY_H = 24  # of a scheduled self-test
_TEST_TYPES = "LSCOncr"
_SCAN = "DEVICESCAN"
_RESTART = "sudo systemctl restart smartd"
# smartd counts its skipped checks anew at each start, and starts no test at its first check. On a machine that is off
# every night the limit would never be reached, so a signal asks for a second check while the disk still spins.
CHECK_AT_START = (
    r"printf '[Service]\nExecStartPost=kill -USR1 $MAINPID\n' | "
    "sudo install -Dm644 /dev/stdin /etc/systemd/system/smartd.service.d/overdue-tests.conf",
    "sudo systemctl daemon-reload",
)
_TIMERS = (("standby", is_timer, Effect.TIMER), ("apm", is_low_apm, Effect.LOW_APM))
_IGNORED = Terms(POLL.saves, "smartd no longer warns of this disk. `spinwise events` tells when its health changes.")


class Entry(NamedTuple):
    name: str  # a device, or DEVICESCAN
    own: Sequence[str]  # the words of its directives
    defaults: Sequence[str]  # those of the DEFAULT above it
    first_line: int
    last_line: int

    @property
    def directives(self) -> str:
        return " ".join([*self.defaults, *self.own])

    def value(self, flag: str) -> str | None:
        """Of two equal directives, the later counts."""
        values = [value for word, value in pairwise([*self.defaults, *self.own]) if word == flag]
        return values[-1] if values else None


class Change(NamedTuple):
    what: str
    fix: str
    edit: str  # a script for sed
    terms: Terms = POLL
    serious: bool = True
    more_lines: tuple[str, ...] = ()


class Watched(NamedTuple):
    """A disk that smartd checks."""

    disk: DiskInfo
    entry: Entry
    interval_s: int
    path: str
    is_missing: bool  # there is no such file


def smartd(machine: Machine) -> Iterator[Finding]:
    for watched in _watched(machine):
        disk, entry, _, path, is_missing = watched
        where = f"{path} is missing, which means `DEVICESCAN -a`" if is_missing else f"{path}, line {entry.first_line}"
        if change := _change(machine, watched):
            create = (f"echo 'DEVICESCAN -a' | sudo tee {quote(path)}",) if is_missing else ()
            lines = (*create, f"sudo sed -i -E {quote(change.edit)} {quote(path)}", *change.more_lines, _RESTART)
            what = f"{where}: {change.what}"
            yield Finding(
                "smartd", (disk.device,), what, change.fix, change.serious, change.terms, lines, program="smartd"
            )
        for key, competes, effect in _TIMERS:
            if (option := re.search(rf"-e {key},(\d+)", entry.directives)) and competes(option[1]):
                what, fix = f"{where}: `{option[0]}` {effect.value}.", f"Take that out. {NEXT_BOOT}"
                yield Finding("smartd", (disk.device,), what, fix, terms=RIVAL, program="smartd")


def is_smartd_understood(machine: Machine) -> bool:
    """True if smartd runs, and its settings could be read."""
    return machine.is_active("smartd", "smartmontools") and machine.files.resolve(_PATHS[0]) is not None


def _watched(machine: Machine) -> Iterator[Watched]:
    if (started := machine.command_line("smartd", "smartmontools")) is None:
        return
    paths = re.findall(r"(?<!\S)(?:-[nd]*c ?|--configfile[= ])(/\S+)", started.text)[-1:] or _PATHS
    intervals = re.findall(r"(?<!\S)(?:-[nd]*i ?|--interval[= ])(\d+)", started.text)
    usual_s = int(intervals[-1]) if intervals else _USUAL_INTERVAL_S
    if machine.files.resolve(paths[0]) is None:
        return
    path = next(filter(machine.files.exists, paths), None)
    left = list(machine.disks)
    for entry in _entries(machine.text(path) if path else _SCAN):
        # DEVICESCAN takes the disks that no line above it names, and the lines below it are not read.
        disks = left if entry.name == _SCAN else machine.named(entry.name)
        left = [disk for disk in left if disk not in disks]
        own_interval = re.fullmatch(r"i(?:nterval)?=(\d+)", entry.value("-c") or "")
        interval_s = max(int(own_interval[1]) if own_interval else usual_s, 1)
        if "-d ignore" not in entry.directives:
            yield from (Watched(disk, entry, interval_s, path or paths[0], path is None) for disk in disks)
        if entry.name == _SCAN:
            return


def _change(machine: Machine, watched: Watched) -> Change | None:
    disk, entry, interval_s, *_ = watched
    delay_s = _longest_delay_s(entry)
    is_scsi = disk.bus in ("sas", "scsi") and entry.value("-d") != "sat" and not machine.shown(disk).get("takes_ata")
    if is_scsi:
        return _without_skipping(watched, "`-n standby` covers ATA disks only")
    if machine.wakes_if_asked(disk):
        return _without_skipping(watched, "question whether a disk sleeps is a wake here")

    mode, *more = (entry.value("-n") or "never").split(",")
    skips = next((int(word) for word in more if word.isdecimal()), None)
    most_skips = None if delay_s is None else max(delay_s // interval_s - 1, 1)
    serious = True
    if mode not in ("standby", "idle"):
        what = f"smartd polls without `-n standby`, which wakes the disk every {duration(interval_s)}."
    elif most_skips is not None and skips is None:
        what = "smartd skips a sleeping disk without limit, so the self-tests of `-s` may never start."
    elif skips is not None and (most_skips is None or skips < most_skips // 2):
        what, serious = f"smartd wakes the disk after {skips} skipped checks.", False
    elif "q" not in more and disk.device in journal_disks(machine):
        what = "smartd logs each check that it skips, and that line in the journal wakes the disk."
    else:
        return None
    if delay_s is None:
        return Change(what, "Give it `-n standby,q`.", _setting(entry, "-n", "standby,q"), serious=serious)
    value = f"standby,{most_skips},q"
    fix = f"Give it `-n {value}`. The number keeps its self-tests going, which `-n standby` alone could end."
    return Change(what, fix, _setting(entry, "-n", value), _delayed(delay_s), serious, CHECK_AT_START)


def _without_skipping(watched: Watched, why: str) -> Change | None:
    """For a disk that every check wakes."""
    disk, entry, interval_s, *_ = watched
    what = f"smartd's {why}, so it wakes the disk every {duration(interval_s)}."
    if (delay_s := _longest_delay_s(entry)) is None:
        edit = _own_entry(disk, ["-d", "ignore"]) if entry.name == _SCAN else _after_name(entry, "-d ignore")
        return Change(what, "Have it ignore the disk.", edit, _IGNORED)
    if interval_s >= delay_s:
        return None
    rarely = ["-c", f"i={delay_s}"]
    edit = _own_entry(disk, [*entry.own, *rarely]) if entry.name == _SCAN else _setting(entry, *rarely)
    fix = f"Have it check the disk every {duration(delay_s)}, which keeps its self-tests going. That needs smartd 7.3."
    return Change(what, fix, edit, _delayed(delay_s), more_lines=CHECK_AT_START)


def _delayed(delay_s: int) -> Terms:
    return Terms(
        POLL.saves,
        f"smartd still wakes the disk when it has gone unchecked for {duration(delay_s)}. A self-test starts up to "
        "that much after its hour, or when smartd starts. Of two tests that are due together, only the longer runs.",
    )


def _setting(entry: Entry, flag: str, value: str) -> str:
    """The script that gives one entry a directive, in place of the one that it has."""
    if flag not in entry.own:
        return _after_name(entry, f"{flag} {value}")
    # Another fix may insert a line above DEVICESCAN, so only the entries before it keep their numbers.
    place = rf"/^\s*{_SCAN}/,$" if entry.name == _SCAN else f"{entry.first_line},{entry.last_line}"
    return rf"{place}s/(^|\s){flag}\s+[a-z0-9,=]+/\1{flag} {value}/g"


def _after_name(entry: Entry, directive: str) -> str:
    return rf"s#^(\s*{re.sub(r'[^a-zA-Z0-9/_:-]', '.', entry.name)})(\s|$)#\1 {directive}\2#"


def _own_entry(disk: DiskInfo, words: Sequence[str]) -> str:
    """The script that takes a disk out of DEVICESCAN. The DEFAULT above still applies to it."""
    return rf"/^\s*{_SCAN}/i " + " ".join([lasting_link(disk), *words]).replace("\\", "\\\\")


def _longest_delay_s(entry: Entry) -> int | None:
    """For how long its self-tests can wait without the loss of a run. None if it schedules none."""
    schedule = entry.value("-s")
    return None if schedule is None else _shortest_gap_h(schedule) * 3600


@cache
def _shortest_gap_h(schedule: str) -> int:
    """Between two tests of one type, and at most a day. A schedule is a pattern for TYPE/MONTH/DAY/WEEKDAY/HOUR."""
    try:
        pattern = re.compile(re.sub(r":\d{3}(-\d{3})?", "", schedule))  # staggering shifts all of a disk's tests alike
    except re.error:
        return _LONGEST_DELAY_H
    a_year = (datetime(2024, 1, 1) + timedelta(hours=hour) for hour in range(366 * 24))
    hours = [f"/{at.month:02}/{at.day:02}/{at.isoweekday()}/{at.hour:02}" for at in a_year]
    shortest_h = _LONGEST_DELAY_H
    for kind in _TEST_TYPES:
        due = [number for number, hour in enumerate(hours) if pattern.fullmatch(kind + hour)]
        shortest_h = min([shortest_h, *(later - earlier for earlier, later in pairwise(due))])
    return shortest_h


def _entries(text: str) -> Iterator[Entry]:
    defaults: list[str] = []
    words: list[str] = []
    first = 1
    for number, line in enumerate([*text.split("\n"), ""], 1):
        content, first = line.partition("#")[0].rstrip(), first if words else number
        words += content.removesuffix("\\").split()
        if words and not content.endswith("\\"):
            if words[0] == "DEFAULT":
                defaults = words[1:]
            else:
                yield Entry(words[0], words[1:], defaults, first, number)
            words = []
