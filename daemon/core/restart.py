"""Takes a group up from the log, and carries a sleep across a restart of the service."""

import math
from collections.abc import Sequence
from typing import Any

from spinwise.daemon.core.disk import Disk
from spinwise.daemon.core.events import Now
from spinwise.daemon.core.group import Group
from spinwise.daemon.core.power import MAY_SLEEP, Sleep, State
from spinwise.daemon.protocols.messages import Says
from spinwise.learner.controller import Controller
from spinwise.learner.events import Checkpoint
from spinwise.learner.records import Outcome

LONGEST_UNWATCHED_S = 900.0  # any longer, and a command may have woken a disk that has since stopped again


def remember(group: Group, now: Now) -> None:
    """Writes down how things stand, and what the next service needs to go on as this one would have."""
    for disk in group.disks:
        sleep, resting = disk.spindle.sleep, disk.state in MAY_SLEEP
        if disk.state is not State.STOP_SENT:
            # While the kernel starts a disk, the request that has ended its period is not yet in the counters.
            until_s = min(sleep.end_s, now.s) if disk.state is State.SPINNING_UP else now.s
            disk.accounts.write(disk.spindle, until_s, disk.plan.settings)
        stored = {
            "outcome": sleep.outcome,
            "until_s": sleep.until_s,
            "asked_s": sleep.confirmed_s,
            "confirmations": sleep.confirmations,
            "doubt_s": sleep.foreign_s,
            "starts": sleep.starts,
        }
        stop = [_fingerprint(disk, now), disk.says, sleep.from_s, disk.sample.commands.sent, stored]
        disk.accounts.tally.note_stop(stop if resting and (sleep.stopped or sleep.confirmations) else [])
        disk.note(now.s)


def adopt(disks: Sequence[Disk], controllers: Sequence[Controller], dry_run: bool, now: Now) -> Controller:
    """Carries on from the member with the least budget left, so that none can overspend."""
    starts = {disk.log.open and disk.log.open.start_s for disk in disks}
    sleep_on = len(starts) == 1 and not dry_run and all(_slept_through(disk, now) for disk in disks)
    for disk, own in zip(disks, controllers, strict=True):
        if sleep_on:
            _sleep_on(disk)
        elif disk.log.open:
            disk.accounts.abandon(now)
            disk.log.abandon(own)
    states = [own.save() for own in controllers]
    levels = [own.real_budget.resized(now.s, None).level for own in controllers]
    controller, state = Controller(), states[levels.index(min(levels))]
    controller.tell(Checkpoint(now.s, state))
    for disk, own_state in zip(disks, states, strict=True):
        if {**own_state, "settings": None} != {**state, "settings": None}:
            disk.log.record(Checkpoint(now.s, state))
    return controller


def _slept_through(disk: Disk, now: Now) -> bool:
    period, stop = disk.log.open, disk.accounts.tally.last_stop
    if period is None or disk.state is not State.UNSEEN or stop[:1] != [_fingerprint(disk, now)]:
        return False
    commanded = stop[3] != disk.sample.commands.sent  # after a crash, also by the last service's own questions
    return (period.stopped or period.asleep_s > 0) and not (commanded and now.s >= period.end_s + LONGEST_UNWATCHED_S)


def _sleep_on(disk: Disk) -> None:
    _, says, from_s, sent, *more = disk.accounts.tally.last_stop  # format 1 has no more
    stored: dict[str, Any] = more[0] if more else {"outcome": "stopped" if says == Says.STANDBY else "unconfirmed"}
    until_s = stored.get("until_s", from_s)
    confirmed_s = min(until_s, stored.get("asked_s", from_s))
    sleep = Sleep(from_s, Outcome(stored["outcome"]), until_s, confirmed_s, starts=stored.get("starts"))
    sleep = sleep._replace(confirmations=stored.get("confirmations", 0), foreign_s=stored.get("doubt_s", math.inf))
    disk.recall(State.ASLEEP if says == Says.STANDBY else State.DOUBTFUL, sleep, sent)


def _fingerprint(disk: Disk, now: Now) -> str:
    """It differs if anything can have woken the disk."""
    return f"{now.boot_id} {round(now.suspended_s)} {disk.info.attachment} {disk.sample.counters.completed}"
