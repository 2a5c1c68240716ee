"""Takes a group up from the log, and carries a sleep across a restart of the service."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from spinwise.daemon.core import questions
from spinwise.daemon.core.disk import Disk
from spinwise.daemon.core.events import Now
from spinwise.daemon.core.group import Group
from spinwise.daemon.core.power import Sleep
from spinwise.daemon.protocols.messages import Says
from spinwise.learner.controller import Controller
from spinwise.learner.events import Checkpoint
from spinwise.learner.records import Outcome

# After a longer break in which the disk was sent a command, its sleep is no longer put down to the service's stop.
LONGEST_UNWATCHED_S = 900.0
REMEMBER_QUERIES_S = 25.0  # The count of commands is stored at most this often, since each row is large.


class StoredSleep(NamedTuple):
    """A sleep as the log keeps it, in this order."""

    fingerprint: str
    says: str
    from_s: float
    commands_sent: int
    details: dict[str, Any] | None = None  # Format 1 has none.


def remember(group: Group, now: Now) -> None:
    """Writes down how things stand, and what the next run of the service needs in order to carry on."""
    for disk in group.disks:
        _remember_disk(disk, now)


def on_query_answered(disk: Disk, now: Now) -> None:
    """Keeps the stored count of commands fresh, or after a crash the queries would pass for another program's."""
    period = disk.log.open
    is_stale = period is not None and now.s >= period.end_s + REMEMBER_QUERIES_S
    if is_stale and disk.sample.commands.sent and questions.is_asleep(disk):
        _remember_disk(disk, now)


def _remember_disk(disk: Disk, now: Now) -> None:
    sleep = disk.sleep
    if questions.is_waking(disk) and sleep.end_s is not None:
        # While the kernel starts a disk, the request that has ended its period is not yet in the counters.
        disk.accounts.write(disk.spindle, min(sleep.end_s, now.s), disk.plan.settings)
    elif not questions.is_stopping(disk):
        disk.accounts.write(disk.spindle, now.s, disk.plan.settings)
    is_sleeping = questions.may_be_asleep(disk) and (sleep.stopped or sleep.confirmations)
    disk.accounts.tally.note_stop(list(_stored(disk, now)) if is_sleeping else [])
    disk.note(now.s)


def adopt(disks: Sequence[Disk], controllers: Sequence[Controller], dry_run: bool, now: Now) -> Controller:
    """Returns the group's controller, which is that of the member with the least budget, so that none overspends."""
    starts_s = {disk.log.open and disk.log.open.start_s for disk in disks}
    sleeps_on = len(starts_s) == 1 and not dry_run and all(_has_slept_through(disk, now) for disk in disks)
    for disk, own in zip(disks, controllers, strict=True):
        if sleeps_on:
            _carry_sleep_on(disk, now)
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


def _stored(disk: Disk, now: Now) -> StoredSleep:
    sleep = disk.sleep
    assert sleep.from_s is not None
    details = {
        "outcome": sleep.outcome,
        "until_s": sleep.credited_until_s,
        "asked_s": sleep.confirmed_s,
        "confirmations": sleep.confirmations,
        "doubt_s": sleep.foreign_s,
        "starts": sleep.starts,
        "unwatched": sleep.unwatched,
    }
    says = questions.shown_state(disk)
    return StoredSleep(_fingerprint(disk, now), says, sleep.from_s, disk.sample.commands.sent, details)


def _has_slept_through(disk: Disk, now: Now) -> bool:
    period, last_stop = disk.log.open, disk.accounts.tally.last_stop
    if period is None or not last_stop or not questions.is_unseen(disk):
        return False
    stored = StoredSleep(*last_stop)
    if stored.fingerprint != _fingerprint(disk, now) or not (period.stopped or period.asleep_s > 0):
        return False
    return not _was_commanded(disk, stored) or now.s < period.end_s + LONGEST_UNWATCHED_S


def _was_commanded(disk: Disk, stored: StoredSleep) -> bool:
    """After a crash, the last few power queries of the service's own count too."""
    return stored.commands_sent != disk.sample.commands.sent


def _carry_sleep_on(disk: Disk, now: Now) -> None:
    stored, period = StoredSleep(*disk.accounts.tally.last_stop), disk.log.open
    assert period is not None
    confirmed = stored.says == Says.STANDBY
    details = stored.details or {"outcome": Outcome.STOPPED if confirmed else Outcome.UNCONFIRMED}
    until_s = _time_s(details.get("until_s", stored.from_s), never=-math.inf)
    confirmed_s = _time_s(details.get("asked_s", stored.from_s), never=-math.inf)
    unwatched = tuple((from_s, to_s) for from_s, to_s in details.get("unwatched", ()))
    if _was_commanded(disk, stored):  # A command may have woken the disk, and its own timer may have stopped it again.
        unwatched += ((period.end_s, now.s),)
    sleep = Sleep(
        from_s=stored.from_s,
        outcome=Outcome(details["outcome"]),
        credited_until_s=until_s,
        confirmed_s=None if until_s is None or confirmed_s is None else min(until_s, confirmed_s),
        confirmations=details.get("confirmations", 0),
        foreign_s=_time_s(details.get("doubt_s"), never=math.inf),
        starts=details.get("starts"),
        unwatched=unwatched,
    )
    disk.recall(sleep, confirmed, stored.commands_sent)


def _time_s(stored_s: float | None, never: float) -> float | None:
    """Formats 2 and 3 store a time that has not come as an infinity."""
    return None if stored_s == never else stored_s


def _fingerprint(disk: Disk, now: Now) -> str:
    """This differs after a boot, a suspend, a new plug-in or a request, any of which may have woken the disk."""
    return f"{now.boot_id} {round(now.suspended_s)} {disk.info.attachment} {disk.sample.counters.completed}"
