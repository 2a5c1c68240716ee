"""Classifies a disk's answers and other programs' commands as the evidence that `power.py` takes."""

from spinwise.daemon.core import questions
from spinwise.daemon.core.disk import Disk, Sent
from spinwise.daemon.core.power import Evidence, State
from spinwise.daemon.protocols.commands import Action
from spinwise.daemon.protocols.exchanges import Answer
from spinwise.daemon.protocols.kinds import RUNTIME_PM
from spinwise.daemon.protocols.messages import Says

SHORTEST_WAIT_S = 1.0  # A command that takes this long has waited for a spin-up.
HARMLESS = frozenset({Action.POWER_CHECK, Action.IDENTIFY})
NEEDS_PLATTERS = frozenset({Action.SMART, Action.SELF_TEST, Action.START})
_SPUN_UP = (State.SPINNING, State.SLOW)


# The disk's answers.


def is_out_of_date(answer: Answer, disk: Disk, sent: Sent) -> bool:
    """True if a request has come since the query was sent, and the answer tells of the time before that request."""
    if disk.requests == sent.requests or answer.says not in (Says.STANDBY, Says.SLOW):
        return False
    tests_its_word = not disk.quirks.truthful and sent.spindle.state is State.SPINNING
    return not tests_its_word


def quirks_shown_by(answer: Answer, disk: Disk) -> dict[str, object]:
    """A disk's "standby" is believed only once it has said something else while it spun."""
    shown: dict[str, object] = {}
    if answer.says is Says.UNKNOWN:
        return shown
    if answer.says is not Says.STANDBY and disk.spindle.state in (*_SPUN_UP, State.UNSEEN):
        shown |= {"truthful": True, "dialect": answer.dialect}
    if answer.dialect == "scsi" and answer.says is not None and shown.get("truthful", disk.quirks.truthful):
        # After a SCSI stop the disk answers in this dialect, whichever it spoke before.
        shown |= {"reports_standby": True, "dialect": "scsi"}
    return shown


def silence_means_spinning(disk: Disk) -> bool:
    """The SCSI standard says so. That is trusted until the disk's first stop, even a stop whose answer was lost."""
    return disk.probe_policy.by_standard and disk.quirks.route is None and not disk.quirks.failures


def evidence_in(answer: Answer, disk: Disk, asked_s: float) -> Evidence:
    quirks = disk.quirks
    if answer.says is Says.SLOW:
        return Evidence.SAYS_SLOW
    if answer.says is Says.SPINNING or answer.waited:
        return Evidence.SAYS_SPINNING
    if answer.says is None:
        by_standard = disk.spindle.state in _SPUN_UP and silence_means_spinning(disk)
        return Evidence.SAYS_SPINNING if quirks.reports_standby or by_standard else Evidence.SAYS_NOTHING
    if answer.says is Says.UNKNOWN or quirks.truthful is False or quirks.pretends:
        return Evidence.SAYS_NOTHING
    return _evidence_in_standby(answer, disk, asked_s)


def _evidence_in_standby(answer: Answer, disk: Disk, asked_s: float) -> Evidence:
    spindle, quirks = disk.spindle, disk.quirks
    if disk.probe_policy.on_trust and spindle.state is State.UNSEEN:
        return Evidence.SAYS_STANDBY
    spun_up = spindle.state in _SPUN_UP
    just_used = spun_up and spindle.used_s is not None and asked_s - spindle.used_s < questions.JUST_NOW_S
    word_is_tested = quirks.truthful and quirks.dialect in (None, answer.dialect)
    if not word_is_tested:
        return Evidence.FALSE_STANDBY if just_used else Evidence.MAYBE_STANDBY
    if spun_up and spindle.wake_is_presumed:
        return Evidence.SAYS_NOTHING if disk.probe_policy.on_trust else Evidence.STILL_STANDBY
    has_just_spun_up = just_used and spindle.sleep.starts is not None
    return Evidence.FALSE_STANDBY if has_just_spun_up else Evidence.SAYS_STANDBY


def evidence_in_silence(disk: Disk, if_unseen: Evidence) -> Evidence:
    """What it means that the disk could not be asked, or that its answer carried no state."""
    state = disk.spindle.state
    if disk.sample.suspended and disk.quirks.route == RUNTIME_PM and not disk.quirks.pretends:
        return Evidence.SUSPENDED
    if state is State.STOP_SENT and not disk.plan.verify:
        return Evidence.SAYS_STANDBY  # With verify = false, the disk's owner vouches for each stop.
    if state is State.ASLEEP and disk.sleep.foreign_s is not None:
        return Evidence.FOREIGN_UNKNOWN
    return if_unseen if state is State.UNSEEN else Evidence.SAYS_NOTHING


# Other programs' commands.


def evidence_in_commands(disk: Disk, actions: frozenset[Action], waited_s: float, resumed: bool) -> Evidence | None:
    """What a run of another program's commands shows, or None if it cannot have woken the disk.

    `waited_s` is the longest that a command took, and `resumed` says that runtime PM started the disk for them.
    """
    askable = questions.can_be_asked(disk)
    if not disk.around.traced:
        # A count of commands shows only that some came. Any of them may have woken the disk, or stopped it.
        return Evidence.FOREIGN_COMMAND if askable and not questions.is_waking(disk) else Evidence.FOREIGN_UNKNOWN
    if Action.SELF_TEST in actions and disk.spindle.state is State.SPINNING:
        return Evidence.PROVEN_SPINNING
    if waited_s >= SHORTEST_WAIT_S:
        return Evidence.FOREIGN_WAITED
    if resumed or (actions and disk.quirks.asking_wakes):
        return Evidence.FOREIGN_USE
    if actions and actions <= HARMLESS:
        return None
    if askable:
        return Evidence.FOREIGN_COMMAND
    if actions & NEEDS_PLATTERS and Action.STOP not in actions:
        return Evidence.FOREIGN_USE
    return Evidence.FOREIGN_STOP if actions - HARMLESS == {Action.STOP} else Evidence.FOREIGN_UNKNOWN


def commands_count_as_use(disk: Disk, actions: frozenset[Action], found: Evidence) -> bool:
    """True if the commands end the idle period even of a disk that spins, since they would have woken it.

    That holds for a monitor whose commands keep waking the disk. A dry run cannot find that out, so it assumes as
    much of any program that needs the platters and does not ask first whether they spin.
    """
    if disk.quirks.monitored:
        return found is not Evidence.FOREIGN_STOP
    return disk.around.dry_run and found is Evidence.FOREIGN_USE and Action.POWER_CHECK not in actions
