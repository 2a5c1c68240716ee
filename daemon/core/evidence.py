"""Classifies a disk's answers and other programs' commands, once, as the evidence that `power.py` takes."""

from spinwise.daemon.core.activity import ForeignCommands
from spinwise.daemon.core.power import Evidence, Spindle, State
from spinwise.daemon.protocols.commands import Action
from spinwise.daemon.protocols.exchanges import Answer
from spinwise.daemon.protocols.kinds import ProbePolicy
from spinwise.daemon.protocols.messages import Says
from spinwise.daemon.quirks import Quirks

SHORTEST_WAIT_S = 1.0  # of a command that met a spin-up
HARMLESS = frozenset({Action.POWER_CHECK, Action.IDENTIFY})
CHANGES_SETTINGS = frozenset({Action.TIMER, Action.APM, Action.SETTING})
TAKES_PLATTERS = frozenset({Action.SMART, Action.SELF_TEST, Action.START})
_SPUN_UP = (State.SPINNING, State.SLOW)


def learned_from(answer: Answer, spindle: Spindle) -> Quirks:
    """A disk's "standby" counts only once it has said something else while it spun."""
    quirks = spindle.quirks
    if answer.says is Says.UNKNOWN:
        return quirks
    if answer.says is not Says.STANDBY and spindle.state in (*_SPUN_UP, State.UNSEEN):
        quirks = quirks._replace(truthful=True, dialect=answer.dialect)
    if answer.dialect == "scsi" and answer.says is not None and quirks.truthful:
        # It answers in this dialect after a SCSI stop, whichever it spoke before.
        quirks = quirks._replace(reports_standby=True, dialect="scsi")
    return quirks


def silence_is_spinning(quirks: Quirks, probe: ProbePolicy) -> bool:
    """By the standard, until its first stop, even one whose answer was lost."""
    return probe.by_standard and quirks.route is None and not quirks.failures


def evidence_in(answer: Answer, spindle: Spindle, probe: ProbePolicy, in_use: bool) -> Evidence:
    """`in_use`: it has only just served a request."""
    quirks, turning = spindle.quirks, spindle.state in _SPUN_UP
    if answer.says is Says.SLOW:
        return Evidence.SAYS_SLOW
    silence_tells = quirks.reports_standby or (turning and silence_is_spinning(quirks, probe))
    if answer.says is Says.SPINNING or answer.slow or (answer.says is None and silence_tells):
        return Evidence.SAYS_SPINNING
    if answer.says is not Says.STANDBY or quirks.truthful is False or quirks.pretends:
        return Evidence.SAYS_NOTHING
    if probe.on_trust and spindle.state is State.UNSEEN:
        return Evidence.SAYS_STANDBY
    if turning and in_use and (not quirks.truthful or spindle.sleep.starts is not None) and not spindle.presumed:
        return Evidence.FALSE_STANDBY
    if not quirks.truthful or quirks.dialect not in (None, answer.dialect):
        return Evidence.FALSE_STANDBY if turning and in_use else Evidence.MAYBE_STANDBY
    if turning and spindle.presumed:
        return Evidence.SAYS_NOTHING if probe.on_trust else Evidence.STILL_STANDBY
    return Evidence.SAYS_STANDBY


def evidence_of(foreign: ForeignCommands, askable: bool, asking_wakes: bool) -> Evidence | None:
    """What the kernel does not show is taken at its worst: any command may have woken the disk."""
    if foreign.waited_s >= SHORTEST_WAIT_S:
        return Evidence.FOREIGN_WAITED
    if foreign.resumed:
        return Evidence.FOREIGN_USE
    if foreign.actions and foreign.actions <= HARMLESS and not asking_wakes:
        return None
    if askable:
        return Evidence.FOREIGN_COMMAND
    if (foreign.actions & TAKES_PLATTERS and Action.STOP not in foreign.actions) or (foreign.actions and asking_wakes):
        return Evidence.FOREIGN_USE
    only_a_stop = foreign.actions - HARMLESS == {Action.STOP}
    return Evidence.FOREIGN_STOP if only_a_stop else Evidence.FOREIGN_UNKNOWN
