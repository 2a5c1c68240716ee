"""`status` as lines of text. It uses neither click nor rich, whose imports would take most of its time."""

import math
import os
import re
import sys
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from spinwise.admin.listings import shown as listings
from spinwise.admin.lookup import Board
from spinwise.admin.status import read_status
from spinwise.cli.json_output import show_json
from spinwise.daemon.host.dirs import Dirs
from spinwise.learner.settings import learns
from spinwise.learner.text import HEALTH_COUNTS, amount, disk_name, duration, printable

Status = dict[str, Any]
Disk = dict[str, Any]

BOLD, RED, YELLOW = "1", "1;31", "33"
NARROW_COLUMNS = 60  # below this, as on a phone, the table leaves out who woke each disk
SHOWN_JOBS = 10  # lines of them
ROUTES = {
    "ata": "ATA's STANDBY IMMEDIATE",
    "standby": "SCSI's standby power condition",
    "runtime-pm": "the kernel's runtime power management",
}
CAUSES = {"request": "a read or write", "command": "a command", "wake": "spinwise", "suspend": "a resume"}


class Line(NamedTuple):
    text: str
    style: str = ""  # an ANSI code
    hang: int = 2  # the indent of the lines that it is folded into


def show_status(dirs: Dirs, name: str | None, as_json: bool) -> None:
    status = status_of(dirs, name)
    if as_json:
        show_json(status)
    else:
        print(status_text(status, detailed=name is not None), end="")


def status_of(dirs: Dirs, name: str | None) -> Status:
    """With a name, of the disks beneath it alone."""
    status = read_status(dirs, with_jobs=True)
    status["disks"] = listings.with_listings(dirs, status["disks"])
    if name is None:
        return status
    devices = [disk.device for disk in Board(dirs).named(name)]
    known = {disk["device"] for disk in (*status["disks"], *status["left_alone"])}
    others = [{"device": d, "model": "", "why": "the service does not manage it"} for d in devices if d not in known]
    return status | {
        "disks": [disk for disk in status["disks"] if disk["device"] in devices],
        "left_alone": [disk for disk in status["left_alone"] if disk["device"] in devices] + others,
        "absent": [],
        "waiting": [job for job in status["waiting"] if any(disk["device"] in devices for disk in job["disks"])],
    }


def status_text(status: Status, detailed: bool) -> str:
    """For standard output. Nothing is cut, folded or coloured for a program to read."""
    columns = sys.maxsize
    with suppress(OSError):
        columns = os.get_terminal_size(1).columns or columns
    coloured = os.isatty(1) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    disks = sorted(status["disks"], key=lambda d: (_natural(d["label"]), len(d["device"]), d["device"]))
    blocks = [list(_heading(status, detailed))]
    if detailed:
        blocks += [list(_details(disk, status)) for disk in disks]
    elif disks:
        blocks += [list(_table(disks, status["dry_run"], columns)), list(_remarks_once(disks))]
    if status["running"]:
        blocks += [list(_waiting(status["waiting"])), list(_others(status))]
    return "\n".join("".join(_shown(line, columns, coloured) for line in block) for block in blocks if block)


def _shown(line: Line, columns: int, coloured: bool) -> str:
    text = printable(line.text)
    if len(text) > columns:  # a path or a command stays whole, so that it can be copied
        hang = " " * line.hang
        text = textwrap.fill(text, columns, subsequent_indent=hang, break_long_words=False, break_on_hyphens=False)
    return f"\x1b[{line.style}m{text}\x1b[0m\n" if coloured and line.style else f"{text}\n"


def _heading(status: Status, detailed: bool) -> Iterator[Line]:
    if not status["running"]:
        yield Line("The service is not running: sudo systemctl start spinwise", BOLD)
    elif status["dry_run"]:
        yield Line("This is a dry run: watching only, and no disk is stopped.", BOLD)
        yield Line("`spinwise report` says what it would save. `sudo spinwise dry-run off` makes it real.")
    if status["running"] and not status["disks"] and not detailed:
        yield Line("No hard disk to manage. The service is waiting for one.")


def _others(status: Status) -> Iterator[Line]:
    yield from (Line(problem, YELLOW) for problem in status["problems"])
    yield from (Line(f"{name} was named, and is not there.") for name in status["absent"])
    for why in dict.fromkeys(disk["why"] for disk in status["left_alone"]):
        devices = [disk["device"] for disk in status["left_alone"] if disk["why"] == why]
        yield Line(f"{'Each of ' if devices[1:] else ''}{', '.join(devices)} is left alone: {why}.")


def _waiting(jobs: Sequence[dict[str, Any]]) -> Iterator[Line]:
    """The nearest deadline first. Jobs that are alike share a line."""
    alike: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for job in sorted(jobs, key=lambda job: math.inf if job["deadline_in_s"] is None else job["deadline_in_s"]):
        disks = (" or " if job["any"] else " and ").join(map(_awaited, job["disks"]))
        awaited = f"the next use of {disks}" if job["next_use"] else disks
        alike.setdefault((job["unit"] or job["command"] or "", awaited), []).append(job)
    shown = list(alike.items())[:SHOWN_JOBS]
    if shown:
        yield Line("Jobs that wait", BOLD)
    for (name, awaited), (first, *more) in shown:
        who = f"{len(more) + 1:,} jobs wait" if more else "A job waits"
        if name:
            who = f"{len(more) + 1:,} runs of `{name}` wait" if more else f"`{name}` waits"
        deadline = "with no deadline"
        if first["deadline_in_s"] is not None:
            deadline = f"and {'the first ' if more else ''}runs in {_about(first['deadline_in_s'])} at the latest"
        yield Line(f"  {who} for {awaited}, {deadline}.", hang=4)
    if hidden := len(jobs) - sum(len(each) for _, each in shown):
        yield Line(f"  `spinwise status --json` lists the other {hidden:,}.", hang=4)
    yield from (Line(f"  {how}", hang=4) for how in dict.fromkeys(_release(each[0]) for _, each in shown))


def _awaited(disk: Disk) -> str:
    return _name(disk) if disk["device"] else f"{disk['label'] or disk['identity']} (unplugged)"


def _release(job: dict[str, Any]) -> str:
    devices = [disk["device"] for disk in job["disks"]]
    if job["any"] and any(devices):
        devices = [next(filter(None, devices))]
    if not all(devices):
        return "To release a job whose disk is unplugged, plug that disk in."
    return "To release a job now, wake its disks: " + " && ".join(f"sudo spinwise wake {device}" for device in devices)


def _table(disks: Sequence[Disk], dry_run: bool, columns: int) -> Iterator[Line]:
    names = ["Disk", *(printable(_name(disk)) for disk in disks)]
    states = ["State", *(_state(disk, dry_run) for disk in disks)]
    wakers = ["Last woken by", *(printable(_waker(disk["last_wake"])) for disk in disks)]
    narrow = columns < NARROW_COLUMNS
    shares = ["Asleep" if narrow else "Asleep today", *map(_share_asleep, disks)]
    state_width, share_width = max(map(len, states)), len(shares[0])
    room = columns - state_width - share_width - 4
    waker_width = max(map(_width, wakers)) if any(wakers[1:]) and not narrow else 0
    if waker_width:
        room -= 2
        waker_width = min(waker_width, max(room - max(map(_width, names)), room // 2))
    name_width = min(max(map(_width, names)), max(room - waker_width, 8))
    styles = [BOLD, *(next((line.style for line in _remarks(disk)), "") for disk in disks)]
    for name, state, share, waker, style in zip(names, states, shares, wakers, styles, strict=True):
        # A mount point is told from its neighbours by its end, and a program by its beginning.
        cells = [_fitted(name, name_width, keep_end=True), state.ljust(state_width), share.rjust(share_width)]
        yield Line("  ".join([*cells, _fitted(waker, waker_width) if waker_width else ""]).rstrip(), style)


def _state(disk: Disk, dry_run: bool) -> str:
    if disk["state"] == "standby":
        return f"asleep for {_about(disk['asleep_s'])}" if disk["asleep_s"] >= 1 else "asleep"
    if disk["state"] != "spinning":
        return "unknown"
    if disk["held"]:
        return "held awake"
    if disk["idle_s"] is None:
        return f"in use for {_about(disk['busy_s'])}" if (disk["busy_s"] or 0) >= 120 else "in use"
    slow = "slow, " if disk["slow"] else ""
    if _waits_for_a_token(disk):
        return f"{slow}waits for a token"
    if disk["stop_in_s"] is not None and not disk["problem"]:
        return f"{slow}{'would stop' if dry_run else 'stops'} in {_about(disk['stop_in_s'])}"
    if disk["budget_left"] < 1 <= disk["settings"]["cycles_per_day"]:
        return f"{slow}no stops left"
    return f"{slow}idle for {_about(disk['idle_s'])}"


def _waits_for_a_token(disk: Disk) -> bool:
    """True if the next stop is put off until the wear budget has a token. A learner's timeout allows for that."""
    if disk["budget_left"] >= 1 or disk["stop_in_s"] is None or disk["idle_s"] is None or disk["problem"]:
        return False
    is_past_its_timeout: bool = disk["idle_s"] + disk["stop_in_s"] > disk["timeout_s"] + 1
    return is_past_its_timeout or learns(disk["settings"]["policy"])


def _share_asleep(disk: Disk) -> str:
    return f"{disk['asleep_today_s'] / disk['today_s']:.0%}" if disk["today_s"] else "-"


def _waker(wake: dict[str, Any] | None) -> str:
    if not wake:
        return ""
    return f"{wake['program'] or CAUSES.get(wake['cause'], 'something')}, {_about(wake['age_s'])} ago"


def _remarks(disk: Disk) -> Iterator[Line]:
    """What its owner has to know, the worst first."""
    health = disk["health"] or {}
    if health.get("passed") is False:
        yield Line("SMART says that it is FAILING. Copy its data now.", RED)
    if health.get("pending") or health.get("uncorrectable"):
        yield Line("it has sectors that it cannot read. Check your backup.", RED)
    if disk["problem"]:
        yield Line(f"{disk['problem']}.", YELLOW)
    if "listings" in disk:
        yield from (Line(remark, YELLOW) for remark in listings.remarks(disk["listings"]))
    if disk["hint"]:
        yield Line(f"{disk['hint'].removesuffix('.')}.")


def _remarks_once(disks: Sequence[Disk]) -> Iterator[Line]:
    alike: dict[Line, list[tuple[Disk, Line]]] = {}
    for disk in disks:
        own_name = rf"\b{re.escape(os.path.basename(disk['device']))}\b"  # as in the command that mends it
        for line in _remarks(disk):
            alike.setdefault(line._replace(text=re.sub(own_name, "sdX", line.text)), []).append((disk, line))
    for general in sorted(alike, key=lambda line: (RED, YELLOW, "").index(line.style)):
        (disk, line), *more = found = alike[general]
        if more:
            names = ", ".join(_name(disk) for disk, _ in found)
            who = "Every disk" if len(found) == len(disks) else f"Each of {names}"
            yield general._replace(text=f"{who}: {general.text}")
        else:
            yield line._replace(text=f"{_name(disk)}: {line.text}")


def _details(disk: Disk, status: Status) -> Iterator[Line]:
    yield Line(_name(disk), BOLD)
    for title, text in _facts(disk, status):
        if text:
            yield Line(f"  {title:<9} {text}", hang=12)
    yield from (line._replace(text=f"  {line.text[0].upper()}{line.text[1:]}") for line in _remarks(disk))


def _facts(disk: Disk, status: Status) -> Iterator[tuple[str, str | None]]:
    settings, shown, wake = disk["settings"], disk["shown"], disk["last_wake"]
    names = dict.fromkeys([disk["identity"], disk.get("serial")])
    yield "Disk", _listed(disk["model"], *names, disk["group"] and f"sleeps with {disk['group']}")
    yield "State", _state(disk, status["dry_run"])
    if status["running"] and disk["reason"]:
        yield "Timeout", f"{duration(disk['timeout_s'])} (policy {settings['policy']}): {disk['reason']}"
    if _waits_for_a_token(disk):
        yield "Next stop", f"in {_about(disk['stop_in_s'])}: it waits for the wear budget's next token"
    yield "Used by", _listed(*disk["busy_with"] or ())
    yield "Woken by", _listed(_waker(wake), wake and wake["unit"] and f"in {wake['unit']}")
    yield "Today", f"asleep for {_about(disk['asleep_today_s'])} of the {_about(disk['today_s'])} watched"
    yield "Stops", f"{disk['stops_today']:,} today, {disk['stops_total']:,} in all"
    yield "Budget", _budget(disk["budget_left"], settings["cycles_per_day"])
    yield "Slow", _slow(disk)
    yield "Saved", f"{amount(disk['saved_wh'])} Wh against never stopping, estimated from the profile"
    yield "Profile", f"{settings['profile']} on {settings['power']}: {disk['profile_why']}"
    yield "Watts", f"{settings['idle_w']:g} idle, {settings['standby_w']:g} stopped" if settings["size_known"] else ""
    yield "Stop by", ROUTES.get(disk["route"])
    yield "Spin-up", shown["spin_up_s"] and duration(shown["spin_up_s"])
    yield "Quirk", shown["asking_wakes"] and "asking for its power state wakes it, so it is not asked"
    yield "Health", disk["health"] and _health(disk["health"])
    if status["running"] and "listings" in disk:
        yield from (("Listings", fact) for fact in listings.facts(disk["listings"]))
    for sent in disk["commands"] or ():
        every, woke = sent["every_s"] and f"every {_about(sent['every_s'])}", _counted(sent["wakes"], "wake")
        yield (
            "Command",
            _listed(f"{sent['action']} from {sent['program']}", _counted(sent["count"], "time"), every, woke),
        )


def _budget(left: float, per_day: float | None) -> str:
    return "unlimited" if left == math.inf else f"{max(math.floor(left), 0)} left, refilling at {per_day:g} stops a day"


def _slow(disk: Disk) -> str:
    if not disk["slow_total_s"]:
        return ""
    return f"{_about(disk['slow_total_s'])} at low RPM in all, for {_counted(disk['speed_ups_total'], 'short wait')}"


def _health(health: dict[str, Any]) -> str:
    forms = {"temperature_c": "{:.0f} °C", "starts": "{:,} starts", "head_loads": "{:,} head loads"}
    forms |= {key: f"{{:,}} {words}" for key, words in HEALTH_COUNTS.items()}
    verdict = {True: "SMART passed", False: "SMART FAILED", None: ""}[health["passed"]]
    facts = _listed(verdict, *(form.format(health[key]) for key, form in forms.items() if health[key] is not None))
    return facts if health["age_s"] is None or not facts else f"{facts} (read {_about(health['age_s'])} ago)"


def _name(disk: Disk) -> str:
    return disk_name(disk["label"], disk["device"])


def _about(seconds: float) -> str:
    return duration(round(seconds))


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _listed(*parts: str | None) -> str:
    return ", ".join(filter(None, parts))


def _natural(label: str) -> tuple[bool, str]:
    """A key by which disk2 comes before disk10, and a disk with no label last."""
    return not label, re.sub(r"\d+", lambda number: number[0].zfill(20), label)


def _width(text: Iterable[str]) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in text)


def _fitted(text: str, width: int, keep_end: bool = False) -> str:
    if _width(text) > width:
        while _width(text) >= width:
            text = text[1:] if keep_end else text[:-1]
        text = f"…{text}" if keep_end else f"{text}…"
    return text + " " * (width - _width(text))
