"""What is a disk's problem? It is worked out from the present facts each time, so it ends when its cause does."""

from spinwise.daemon.core import questions, routes, vetoes
from spinwise.daemon.core.disk import Disk
from spinwise.daemon.core.member import Member
from spinwise.daemon.core.vetoes import Proposal
from spinwise.daemon.protocols.kinds import RUNTIME_PM
from spinwise.daemon.quirks import STRIKES
from spinwise.daemon.veto import Veto
from spinwise.learner.energy import HOUR_S

MONITOR_SHOWN_S = 6 * HOUR_S  # A monitor that has not woken a sleeping disk for this long has probably gone.
_MONITORED = (
    "a monitor's commands keep waking it, so they count as requests. `sudo spinwise why` names the program, and "
    "`sudo spinwise doctor` gives the fix"
)
_KEEPS_TURNING = "it takes the stop command but still spins, so nothing is saved: try another enclosure or port, or "


def problem_of(stop: Proposal) -> str:
    """Why the disk is not being stopped as it should be, or "" if it is."""
    if veto := vetoes.first_of(vetoes.LASTING, stop):
        return veto.why
    if stop.member.self_test.unanswered >= STRIKES and (veto := vetoes.self_test(stop)):
        return veto.why
    return failure_of(stop.disk) or _monitor_of(stop.disk, stop.now_s) or _doubt_of(stop.disk)


def problem_of_overdue(stop: Proposal, blocker: Member | None, log_veto: Veto | None) -> str:
    """The same while a stop that was put off in this idle period still waits, when a passing reason counts too.

    `blocker` is the member that held the whole group back, and `log_veto` is the log's reason against the stop.
    """
    of_group = vetoes.veto_of(stop._replace(member=blocker)) if blocker else None
    for veto in (vetoes.veto_of(stop), of_group if of_group and of_group.holds_for_array else None, log_veto):
        if veto and veto.problem:
            return veto.why
    return problem_of(stop)


def failure_of(disk: Disk) -> str:
    """What went wrong with the disk's last stop, or "" if nothing did."""
    if failure := disk.stop_failure:
        reasons = list(failure.complaints)
        if failure.rejected:
            lacks_runtime_pm = RUNTIME_PM in disk.kind.routes and not routes.can_suspend(disk)
            reasons.append(vetoes.NEEDS_RUNTIME_PM if lacks_runtime_pm else vetoes.TRY_ANOTHER)
        return "it keeps spinning: " + "; ".join(reasons)
    if disk.quirks.obeys is False and disk.quirks.failures:
        advice = "set manage = false" if disk.quirks.fast_wakes else "if you can hear it stop, set verify = false"
        return _KEEPS_TURNING + advice
    return ""


def hint_of(disk: Disk) -> str | None:
    """Advice that `status` prints, and that raises no alert."""
    if not _is_in_doubt(disk) or disk.sleep.stopped:
        return None
    return (
        "it cannot be asked whether it spins, so it is left alone until it is used. "
        f"`sudo spinwise wake {disk.info.device}` settles that"
    )


def _monitor_of(disk: Disk, now_s: float) -> str:
    if not disk.quirks.monitored:
        return ""
    slept_long = disk.sleep.from_s is None or now_s >= disk.sleep.from_s + MONITOR_SHOWN_S
    return _MONITORED if questions.is_turning(disk) or not slept_long else ""


def _doubt_of(disk: Disk) -> str:
    if not _is_in_doubt(disk):
        return ""
    if disk.sample.counters.in_flight:
        return "a request to it has not ended for minutes"
    if disk.sleep.stopped and not disk.quirks.obeys:
        return "it cannot say whether it stopped, so no saving is counted until a wake shows one"
    if disk.sleep.stopped and disk.sleep.foreign_s is not None:
        return "another program's command may have woken it, and it cannot be asked, so it is left until it is used"
    return ""


def _is_in_doubt(disk: Disk) -> bool:
    return questions.may_be_asleep(disk) and not questions.is_asleep(disk)
