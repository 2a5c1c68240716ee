"""What the service has seen other programs send to a disk. That finds any script or compiled program."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from shlex import quote
from typing import Any

from spinwise.admin.doctor.calls import IF_AWAKE, NEXT_BOOT, SMART_POLL
from spinwise.admin.doctor.finding import POLL, RIVAL, Finding, Terms
from spinwise.admin.doctor.machine import COMM_BYTES, Machine, devices
from spinwise.admin.doctor.schedulers import CRON_UNIT, is_cron
from spinwise.admin.doctor.smartd import is_smartd_understood
from spinwise.admin.doctor.udisks import leave_alone
from spinwise.admin.fixes.fix import RELOAD_UNITS, drop_in
from spinwise.admin.systemctl import own_program
from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.protocols.commands import Action
from spinwise.learner.energy import HOUR_S
from spinwise.learner.text import disk_name, duration, exec_word, printable

Row = Mapping[str, Any]  # of a disk's `commands` in the status
MISSED_RUNS = 3  # then a program that came regularly is taken to have gone
REGULAR_VISITS = 3  # make a poller
FORGOTTEN_S = 7 * 24 * HOUR_S  # and any other after this long
FREQUENT_S, AT_LATEST_H = 2 * HOUR_S, 12  # a rarer job could lose its only run of the day to a shutdown
TOO_OFTEN_FOR_DAILY_S = 12 * HOUR_S  # well under a day, since anacron and timers delay a job at random
_DEEDS = {  # the gravest first
    Action.TIMER: "set a timer of the disk's own",
    Action.APM: "let the disk stop by itself, with an APM level below 128",
    Action.STOP: "stop the disk",
    Action.SMART: "read SMART data",
}
_RIVALS = (Action.TIMER, Action.APM, Action.STOP)


def with_evidence(machine: Machine, found: Sequence[Finding]) -> list[Finding]:
    """What was seen comes first. If a file shows where it comes from, it has that file's fix."""
    first, rest = [], list(found)
    for (program, unit, rival), rows in _senders(machine).items():
        recurring = {disk: row for disk, row in rows.items() if _has_recurred(machine, disk, row)}
        behind = [f for f in rest if _is_behind(machine, f, program, unit, rival) and {*f.devices} & {*devices(rows)}]
        places = [f for f in behind if not f.only_if_seen] or (behind if recurring else [])
        is_harmful = rival or any(row["wakes"] for row in recurring.values())
        seen = _sentence(machine, program, unit, [*rows.values()])
        first += [replace(f, seen=seen, serious=f.serious or is_harmful, only_if_seen=False) for f in places]
        rest = [f for f in rest if not any(f is place for place in places)]
        if left := {disk: row for disk, row in recurring.items() if not any(disk.device in f.devices for f in places)}:
            finding = _rival(machine, program, unit, left) if rival else _poller(machine, program, unit, left)
            seen = _sentence(machine, program, unit, [*left.values()])
            first.append(replace(finding, seen=seen, program=program, unit=unit))
    return first + [finding for finding in rest if not finding.only_if_seen]


def is_sent_more_than_daily(machine: Machine, finding: Finding) -> bool:
    """True if the sender that fits a finding comes more often than a daily job could."""
    return any(
        disk.device in finding.devices and row["every_s"] and row["every_s"] < TOO_OFTEN_FOR_DAILY_S
        for (program, unit, rival), rows in _senders(machine).items()
        if _is_behind(machine, finding, program, unit, rival)
        for disk, row in rows.items()
    )


def _senders(machine: Machine) -> dict[tuple[str, str, bool], dict[DiskInfo, Row]]:
    """For each program and unit, as a rival and as a poller, the gravest thing that it still does to each disk."""
    senders: dict[tuple[str, str, bool], dict[DiskInfo, Row]] = {}
    for disk in machine.disks:
        rows = [row for row in machine.status(disk).get("commands") or () if _matters(machine, disk, row)]
        for row in sorted(rows, key=lambda row: (-row["wakes"], [*_DEEDS, row["action"]].index(row["action"]))):
            key = (row["program"] or "", row["unit"] or "", row["action"] in _RIVALS)
            senders.setdefault(key, {}).setdefault(disk, row)
    return senders


def _matters(machine: Machine, disk: DiskInfo, row: Row) -> bool:
    if _has_ended(row["age_s"], _period_s(row) if row["count"] > MISSED_RUNS else None):
        return False
    shown = machine.shown(disk)
    if row["action"] == Action.TIMER:  # doctor's own lines are such commands
        return shown.get("standby_s") != 0 or shown.get("conditions_enabled") is False
    if row["action"] in _RIVALS:
        return row["action"] != Action.APM or (shown.get("apm") or 255) < 128
    if row["unit"] in machine.units.waiting or (row["program"] == "udisksd" and machine.is_left_by_udisks(disk)):
        return False
    if check := _power_check(machine, disk, row):
        return _wakes_though_it_asks(row, check)
    return bool(row["wakes"] or (row["action"] == Action.SMART and row["every_s"]))


def _has_recurred(machine: Machine, disk: DiskInfo, row: Row) -> bool:
    """Only then is a sender blamed without a file that shows its command. A setting lasts, so once is enough."""
    if row["action"] in (Action.TIMER, Action.APM):
        return True
    if row["program"] == "smartd" and not machine.container(row["unit"] or "") and is_smartd_understood(machine):
        # smartd wakes a disk as it starts, and for its self-tests. Its settings show any other fault but this one.
        check = _power_check(machine, disk, row)
        return bool(check and check["every_s"] and _period_s(row) and _wakes_at_each_check(row, check))
    is_regular = bool(row["every_s"]) and row["count"] >= REGULAR_VISITS
    if _is_a_login(row["unit"] or ""):
        return is_regular
    times: int = row["count"] if row["action"] == Action.STOP else row["wakes"]
    return is_regular or times > 1


def _period_s(row: Row) -> float | None:
    """A program that often finds the disk asleep and skips it is due again only by its next wake."""
    return max(filter(None, (row["every_s"], row.get("wakes_every_s"))), default=None)


def _has_ended(age_s: float, every_s: float | None) -> bool:
    return age_s > (MISSED_RUNS * every_s if every_s else FORGOTTEN_S)


def _power_check(machine: Machine, disk: DiskInfo, row: Row) -> Row | None:
    """The same sender's question whether the disk sleeps, where that question is harmless."""
    wanted = (row["program"], row["unit"], Action.POWER_CHECK)
    checks = (r for r in machine.status(disk)["commands"] if (r["program"], r["unit"], r["action"]) == wanted)
    return None if machine.wakes_if_asked(disk) else next(checks, None)


def _wakes_though_it_asks(row: Row, check: Row) -> bool:
    """True if it has woken the disk twice since it began to ask, and still does. Earlier wakes do not count."""
    if not row.get("wakes_every_s") or check.get("first_age_s") is None:
        return False
    began_to_ask_first = check["first_age_s"] > row["woke_age_s"] + row["wakes_every_s"]
    return began_to_ask_first and not _has_ended(row["woke_age_s"], row["wakes_every_s"])


def _wakes_at_each_check(row: Row, check: Row) -> bool:
    return bool(check["every_s"] <= FREQUENT_S and abs(row["wakes_every_s"] - check["every_s"]) < check["every_s"] / 2)


def _is_a_login(unit: str) -> bool:
    return unit.startswith("session-")


def _is_behind(machine: Machine, finding: Finding, program: str, unit: str, rival: bool) -> bool:
    """A monitor's finding names no program, since it may run any. A short-lived program's unit may have been missed."""
    if finding.unit and unit:
        same_unit = finding.unit == (CRON_UNIT if is_cron(unit) else unit) or finding.unit == unit
    else:  # No file of this machine is behind what somebody types, or behind what a container runs.
        same_unit = bool(finding.program) and not _is_a_login(unit) and not machine.container(unit)
    same_program = not finding.program or finding.program[:COMM_BYTES] == program
    return same_unit and same_program and (finding.terms.saves == RIVAL.saves) == rival


def _sentence(machine: Machine, program: str, unit: str, rows: Sequence[Row]) -> str:
    row, wakes = rows[0], sum(row["wakes"] for row in rows)
    when = (f"every {duration(row['every_s'])}, last " if row["every_s"] else "") + f"{duration(row['age_s'])} ago"
    woke = f" That caused {wakes:,} wake{'s' if wakes > 1 else ''}." if wakes else ""
    deed = _DEEDS.get(row["action"], "send commands")
    return f"The service has seen {machine.sender(program, unit)} {deed}, {when}.{woke}"


def _rival(machine: Machine, program: str, unit: str, rows: Mapping[DiskInfo, Row]) -> Finding:
    stops = all(row["action"] == Action.STOP for row in rows.values())
    # A login's command was typed by hand, and udev runs hdparm.conf's `-S 0` too.
    serious = not _is_a_login(unit) and unit != "systemd-udevd.service"
    if stops:
        what, fix = "Its stops are outside the wear budget.", "Turn its spin-down off, or have it run `spinwise sleep`."
    else:
        what = "Unless it turned that off, the disk now stops by itself, outside the wear budget."
        fix = f"Turn that setting off in the program. {NEXT_BOOT}"
    return _pointing(Finding(program or "unknown", devices(rows), what, fix, serious, RIVAL), unit)


def _poller(machine: Machine, program: str, unit: str, rows: Mapping[DiskInfo, Row]) -> Finding:
    woke = any(row["wakes"] for row in rows.values())
    asks = any(_power_check(machine, disk, row) for disk, row in rows.items())
    if asks:
        what = "It asks whether the disk sleeps, but some of its commands do not wait for the answer."
    elif woke:
        what = "It does not skip a sleeping disk."
    else:
        what = "It does not skip a sleeping disk. On many disks such a command is a wake."
    finding = Finding(program or "unknown", devices(rows), what, "", woke, POLL)
    if program == "udisksd":
        return leave_alone(machine, finding, [*rows])
    if unit in machine.units.timed and all((row["every_s"] or HOUR_S * 24) <= FREQUENT_S for row in rows.values()):
        identities = {disk: machine.status(disk)["identity"] for disk in rows}
        comments = "".join(
            f"# {printable(identity)} is the disk {printable(disk_name(disk.label, disk.device))}.\n"
            for disk, identity in identities.items()
        )
        names = " ".join(map(exec_word, identities.values()))
        wait = f"{exec_word(own_program())} when-awake --at-latest {AT_LATEST_H}h --unless-by-hand {names} -- true"
        costs = (
            f"All that {unit} does runs up to {AT_LATEST_H} h late. Runs that come due meanwhile are skipped, and one "
            "that still waits at a shutdown is lost."
        )
        return replace(
            finding,
            fix=f"Let {unit} wait until its disks spin.",
            terms=Terms(POLL.saves, costs),
            files={drop_in(unit): f"[Service]\n{comments}ExecCondition=-+{wait}\nTimeoutStartSec=infinity\n"},
            commands=(RELOAD_UNITS,),
        )
    if program == "smartctl" and any(map(machine.wakes_if_asked, rows)):
        fix = IF_AWAKE
    elif program == "smartctl":
        fix = "Give `-n standby` to every `smartctl` that it runs." if asks else SMART_POLL.fix
    else:
        fix = "Turn its disk monitoring off, or have it run only when `spinwise is-awake DEV` succeeds."
    return _pointing(replace(finding, fix=f"{fix} Once it has missed three runs, this finding goes."), unit)


def _pointing(finding: Finding, unit: str) -> Finding:
    """No file shows the command, so this is where to look."""
    if is_cron(unit) or not unit.endswith(".service"):
        return finding
    return replace(finding, fix=f"{finding.fix} `systemctl cat {quote(unit)}` shows what starts it.")
