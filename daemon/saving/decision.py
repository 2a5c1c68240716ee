"""When a save of the log is free, and when the log stands in the way of a stop. Everything here is pure.

A save is free when it wakes no disk and keeps none awake. Under an SSD that is always so. Under a hard disk a save
has to hide in somebody else's use of the disk. An urgent save settles for less: the disk must be known to spin, and the
save then restarts its timeout.
"""

from enum import Enum, auto
from typing import NamedTuple

from spinwise.daemon.veto import Veto

RETRY_S = 60.0  # After a save has failed, or a question has not shown that a disk spins.
LONGEST_SAVE_S = 10.0  # A save that takes longer is reported as a fault.
SETTLE_S = 1.0  # The counters can move a moment after a write returns.
SHORTEST_PAUSE_S, LONGEST_PAUSE_S = 15.0, 600.0  # Between tries at a stop that a fault of the log prevents.


class HardDisks(NamedTuple):
    """What is known now of the hard disks under a directory. The defaults describe a directory with none."""

    present: bool = False
    managed: bool = False  # The service manages at least one of them, and so can ask whether it spins.
    resting: bool = False  # I/O might wake a managed one, or speed it up.
    spinning: bool = True  # Fresh evidence shows that all of them spin.
    in_use: bool = True  # They spin, and somebody else has just used them.
    being_written: bool = True  # They are in use, and that use includes a write.


class Backlog(NamedTuple):
    """What waits to be saved, and how the last tries went."""

    due: bool  # There are unsaved rows, and the time for the next routine save has come.
    urgent: bool  # Something should not wait for that time.
    failed_s: float | None = None  # When the last save failed, if it did.
    asked_s: float | None = None  # When the disks were last asked whether they spin, since the last save.


class Action(Enum):
    WAIT = auto()
    ASK_DISKS = auto()  # An answer that the disks spin would let the save go ahead.
    SAVE = auto()


def decide(backlog: Backlog, disks: HardDisks, writes_later: bool, dry_run: bool, now_s: float) -> Action:
    """`writes_later`: the file system follows a write with more of its own, long after a sync, as XFS does."""
    if not (backlog.due or backlog.urgent) or _is_recent(backlog.failed_s, now_s):
        return Action.WAIT
    if disks.in_use and not causes_later_writes(disks, writes_later):
        return Action.SAVE
    # A dry run must not change when a disk sleeps, and a save that keeps failing must not keep a disk awake.
    may_delay_a_stop = backlog.urgent and not dry_run and backlog.failed_s is None
    if may_delay_a_stop and disks.spinning:
        return Action.SAVE
    if may_delay_a_stop and disks.managed and not disks.resting and not _is_recent(backlog.asked_s, now_s):
        return Action.ASK_DISKS
    return Action.WAIT


def causes_later_writes(disks: HardDisks, writes_later: bool) -> bool:
    """True if saving now causes journal writes later that nobody else has caused already."""
    return writes_later and disks.managed and not disks.being_written


def saves_at_exit(disks: HardDisks, something_at_stake: bool, restarting: bool) -> bool:
    """The last save may wake a disk, but only for what would be lost with the spool. A restart keeps the spool."""
    return disks.spinning or (something_at_stake and not restarting)


class StopFacts(NamedTuple):
    """How the log stands towards a group that is about to be stopped."""

    idle_s: float
    spool_full: bool
    needs_mark: bool  # The stop takes a token, and the log is not known to be marked as in use.
    save_failed: bool
    saving_for_s: float | None  # How long the present save has taken, if there is one.
    holds_log: bool
    later_writes_s: float  # For how much longer the last save may cause writes.


def stop_veto(facts: StopFacts) -> Veto | None:
    """Why the log does not allow the stop now."""
    # Each try leaves rows in the spool, which is in memory, so the tries grow rarer as the idle period goes on.
    pause_s = min(max(facts.idle_s / 4, SHORTEST_PAUSE_S), LONGEST_PAUSE_S)
    if facts.spool_full:
        return Veto("it keeps spinning while the runtime directory cannot be written", pause_s, problem=True)
    if facts.saving_for_s is not None and (facts.holds_log or facts.needs_mark):
        if facts.saving_for_s < LONGEST_SAVE_S:
            return Veto("the log is being written", SETTLE_S)
        return Veto("it keeps spinning while the state directory cannot be written: a save hangs", pause_s, True)
    if facts.holds_log and facts.later_writes_s > SETTLE_S:
        return Veto("the log is still being written to it", facts.later_writes_s)
    if facts.needs_mark:
        cause = "cannot be written" if facts.save_failed else "is on a disk that may be asleep"
        why = f"it keeps spinning: a power cut could return its stops to the budget, since the state directory {cause}"
        return Veto(why, pause_s, problem=True)
    return None


def _is_recent(at_s: float | None, now_s: float) -> bool:
    return at_s is not None and now_s < at_s + RETRY_S
