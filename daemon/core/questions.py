"""Questions about a disk, with one pure function for each. They read the state that `power.py` keeps.

Two more questions have files of their own: "may it be stopped?" in `vetoes.py`, and "what is its problem?" in
`problems.py`.
"""

import math
from enum import Enum, IntEnum, auto

from spinwise.daemon.core.disk import Disk
from spinwise.daemon.core.power import MAY_BE_ASLEEP, TURNING, State
from spinwise.daemon.protocols.messages import Says

JUST_NOW_S = 3.0
LATELY_S = 30.0  # No disk's own standby timer is this short.


# Does it spin?


def last_spinning_s(disk: Disk) -> float | None:
    """The last time at which the platters are known to have turned, or None if a stop may have come since."""
    spindle = disk.spindle
    times_s = []
    if spindle.turned_s is not None and (spindle.doubted_s is None or spindle.turned_s > spindle.doubted_s):
        times_s.append(spindle.turned_s)
    # After a sleep, a fast request may have come from the drive's cache.
    if spindle.used_s is not None and (disk.probe_policy.on_trust or not spindle.wake_is_presumed):
        times_s.append(spindle.used_s)
    return max(times_s, default=None)


def is_known_to_spin(disk: Disk, now_s: float, within_s: float) -> bool:
    """True if the disk spins at full speed, by evidence that is younger than `within_s`."""
    if disk.spindle.state is not State.SPINNING:
        return False
    spinning_s = last_spinning_s(disk)
    return spinning_s is not None and now_s - spinning_s < within_s


def is_turning(disk: Disk) -> bool:
    """True if the last evidence, however old, has the platters turning at any speed."""
    return disk.spindle.state in TURNING


def is_ready(disk: Disk) -> bool:
    """True if, by the last evidence, a request would not have to wait for the platters."""
    return disk.spindle.state is State.SPINNING


def is_waking(disk: Disk) -> bool:
    return disk.spindle.state is State.SPINNING_UP


def is_resting(disk: Disk) -> bool:
    """True if a request might wake the disk, or speed it up."""
    return disk.spindle.state not in (State.SPINNING, State.SPINNING_UP)


def is_slow(disk: Disk) -> bool:
    return disk.spindle.state is State.SLOW


def is_unseen(disk: Disk) -> bool:
    return disk.spindle.state is State.UNSEEN


def is_stopping(disk: Disk) -> bool:
    """True if a stop has been sent, and nothing shows its effect yet."""
    return disk.spindle.state is State.STOP_SENT


def may_be_asleep(disk: Disk) -> bool:
    return disk.spindle.state in MAY_BE_ASLEEP


def is_asleep(disk: Disk) -> bool:
    """True if evidence shows that the disk sleeps."""
    return disk.spindle.state is State.ASLEEP


def is_left_stopped(disk: Disk) -> bool:
    """True if the disk sleeps, or cannot be asked and has had nothing since the service's stop that could wake it."""
    undisturbed = disk.sleep.stopped and disk.sleep.undisturbed_until_s == math.inf
    return is_asleep(disk) or (may_be_asleep(disk) and undisturbed)


def shown_state(disk: Disk) -> Says:
    """The state that `status` and `is-awake` give."""
    if is_turning(disk):
        return Says.SPINNING
    return Says.STANDBY if is_asleep(disk) else Says.UNKNOWN


# May this command be sent to it now?


class PowerQuery(IntEnum):
    """What would come of asking a disk for its power state while it sleeps, from worst to best."""

    FORBIDDEN = auto()  # The settings or a dry run forbid it, or it would resume a disk that the kernel has suspended.
    MAY_WAKE = auto()
    USELESS = auto()  # The query is harmless as far as is known, and its answer would tell nothing.
    UNTESTED = auto()  # The answer would tell something, but the disk has not yet shown that its answers are true.
    RELIABLE = auto()


def power_query(disk: Disk) -> PowerQuery:
    quirks = disk.quirks
    if not disk.plan.verify or disk.around.dry_run or disk.sample.suspended:
        return PowerQuery.FORBIDDEN
    if quirks.asking_wakes or quirks.query_is_suspect:
        return PowerQuery.MAY_WAKE
    # SCSI has no word for "spinning", so silence means nothing until the disk has once reported standby.
    if quirks.truthful is False or (quirks.dialect == "scsi" and not quirks.reports_standby):
        return PowerQuery.USELESS
    if quirks.truthful:
        return PowerQuery.RELIABLE
    has_never_answered = quirks.route is not None  # The disk has spun and been stopped, and was asked both times.
    is_untried_bridge = disk.probe_policy.bridged and not disk.sleep.stopped
    return PowerQuery.USELESS if has_never_answered or is_untried_bridge else PowerQuery.UNTESTED


def can_be_asked(disk: Disk) -> bool:
    """True if a power query to the sleeping disk is harmless, and its answer tells something."""
    return power_query(disk) >= PowerQuery.UNTESTED


def needs_prompt_looks(disk: Disk) -> bool:
    """True if only a request that is seen at once can show that the disk spins."""
    return not (disk.around.traced or disk.around.dry_run or power_query(disk) is PowerQuery.RELIABLE)


class Purpose(Enum):
    POWER_QUERY = auto()
    READING = auto()  # SMART data or log pages, which wake many a sleeping disk
    ORDERED_READING = auto()  # the reading before a stop that a user has ordered
    FLUSH = auto()  # Even a file system with nothing to write sends a flush to the disk, which may wake it.


def may_send(disk: Disk, purpose: Purpose, now_s: float) -> bool:
    """True if the command will not wake the disk. This is where "spinwise wakes no disk" is kept for commands.

    Only a user's order to sleep may wake a disk whose state is in doubt, since a self-test has to be ruled out.
    """
    if disk.around.dry_run or disk.sample.suspended:
        return False
    match purpose:
        case Purpose.POWER_QUERY:
            return _may_query(disk, now_s)
        case Purpose.READING:
            return is_known_to_spin(disk, now_s, LATELY_S)
        case Purpose.ORDERED_READING:
            return not is_asleep(disk)
        case Purpose.FLUSH:
            return is_slow(disk) or is_known_to_spin(disk, now_s, LATELY_S)


def _may_query(disk: Disk, now_s: float) -> bool:
    query = power_query(disk)
    if query is PowerQuery.FORBIDDEN or (disk.quirks.truthful is False and not is_turning(disk)):
        return False
    if query is not PowerQuery.MAY_WAKE or is_known_to_spin(disk, now_s, JUST_NOW_S):
        return True
    # A query that is only suspected of waking the disk is sent now and then, to settle the matter.
    return disk.quirks.query_is_suspect and may_be_asleep(disk)
