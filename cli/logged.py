"""The log's disks for a command: those that it names, brought up to the present, and one at a time."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

from spinwise.admin.log.history import Log, LoggedDisk, open_log
from spinwise.admin.lookup import disks_named
from spinwise.admin.status import read_status
from spinwise.analysis.bursts import burst_began_s, with_last_burst
from spinwise.daemon.host.dirs import Dirs
from spinwise.learner.errors import BadInput
from spinwise.learner.history import History
from spinwise.learner.records import Cause
from spinwise.learner.settings import DAY_S


def chosen_disks(log: Log, dirs: Dirs, name: str | None) -> list[LoggedDisk]:
    """A disk that is no longer plugged in still goes by the names that the log has for it."""
    if name is None:
        return log.disks
    try:
        keys, fault = disks_named(dirs, name), ""
    except BadInput as error:
        keys, fault = [], f"\n{error}"
    if found := [disk for key in keys if (disk := log.find(key))] or list(filter(None, [log.find(name)])):
        return found
    if found := [disk for disk in log.disks if name and disk.label == name]:
        return found
    choices = ", ".join(f"{disk.device} ({disk.identity})" for disk in log.disks) or "no disk yet"
    raise BadInput(f"{name}: not in the log, which holds {choices}{fault}")


def each_history(dirs: Dirs, name: str | None, most: int | None = None, days: float = math.inf) -> Iterator[History]:
    """For figures: without the events that only checking the log needs."""
    with open_log(dirs) as log:
        for disk in chosen_disks(log, dirs, name):
            yield _until_now(log.history(disk, most, decisions=False, within_s=days * DAY_S), disk, dirs)


def one_history(dirs: Dirs, name: str | None) -> History:
    with open_log(dirs) as log:
        disks = chosen_disks(log, dirs, name)
        if not disks:
            raise BadInput(f"{dirs.log}: no disk has been logged yet; name a TRACE, or record one with `spinwise run`")
        if len(disks) > 1:
            names = ", ".join(f"{disk.device} ({disk.identity})" for disk in disks)
            raise BadInput(f"{name or dirs.log}: it holds several disks ({names}); pick one with --disk")
        return log.history(disks[0])


def _until_now(history: History, disk: LoggedDisk, dirs: Dirs) -> History:
    """The running service knows more than its rows: which disks are there, and how long a sleep or burst is."""
    try:
        status = read_status(dirs)
    except BadInput:  # the log can be read without it
        status = {"running": False}
    if not status["running"]:
        written_s = max(path.stat().st_mtime for path in (dirs.log, dirs.spool) if path.exists())
        return with_last_burst(history, disk.seen_s - burst_began_s(history), (), written_s)
    shown = next((one for one in status["disks"] if one["identity"] == history.identity), None)
    if shown is None:
        return replace(history, present=False)
    if shown["busy_s"] is not None:
        causes = [Cause(**each, first=False, earlier=True) for each in shown.get("busy_by") or ()]
        history = with_last_burst(history, shown["busy_s"], causes, time.time())
    elif shown["idle_s"] is not None:
        history = history.until_now(shown["idle_s"], shown["asleep_s"], shown["slow_s"])
    return replace(history, present=True)
