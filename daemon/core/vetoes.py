"""May a disk be stopped or slowed now? `veto_of` answers, and every stop passes through it.

Each reason against a stop is one function, which is listed in a tuple at the end of this file. The first that returns a
`Veto` decides. `status` shows the same reasons, through `problems.py`. So a new reason is a function, and its name
in one tuple.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from spinwise.daemon.core import questions, routes, trial
from spinwise.daemon.core.disk import Disk
from spinwise.daemon.core.events import Conditions
from spinwise.daemon.core.member import Member
from spinwise.daemon.core.questions import PowerQuery
from spinwise.daemon.core.self_test import SelfTest
from spinwise.daemon.protocols.kinds import RUNTIME_PM
from spinwise.daemon.quirks import STRIKES
from spinwise.daemon.veto import Veto
from spinwise.learner.settings import DAY_S

LOOK_AGAIN_S = 600.0  # A reason that will pass by itself is looked at this often.
READ_AGAIN_S = 30.0  # The wait grows by this much with each reading in a row that gets no answer.
IN_USE = Veto("it is in use", 1.0)
HELD = Veto("it is held awake", 1.0)
NEEDS_RUNTIME_PM = (
    "only a plain SCSI stop is left, which the kernel wakes it from cleanly only by runtime PM. That takes spinwise's "
    "helper unit, that nothing else manages the disk's runtime PM, and that the system's journal is on another disk"
)
TRY_ANOTHER = "try another enclosure or port, or set manage = false"


class Proposal(NamedTuple):
    """A stop or a slowing of one disk."""

    member: Member
    now_s: float
    ordered: bool = False  # A user has asked for the stop.
    slowing: bool = False
    examined: bool = True  # The disk has had its chance to say whether a self-test is running.
    routes_left: Sequence[str] = ()  # the kinds of stop that remain, once the disk has rejected one

    @property
    def disk(self) -> Disk:
        return self.member.disk

    @property
    def conditions(self) -> Conditions:
        return self.member.disk.conditions or Conditions()

    @property
    def routes(self) -> Sequence[str]:
        return self.routes_left or routes.routes_of(self.disk)


Reason = Callable[[Proposal], Veto | None]


def veto_of(proposal: Proposal) -> Veto | None:
    return first_of(AGAINST_SLOWING if proposal.slowing else AGAINST_A_STOP, proposal)


def first_of(reasons: Sequence[Reason], proposal: Proposal) -> Veto | None:
    for reason in reasons:
        if veto := reason(proposal):
            return veto
    return None


# Reasons that last until somebody does something.


def banned(proposal: Proposal) -> Veto | None:
    disk = proposal.disk
    if not disk.quirks.harm:
        return None
    fix = f"Check its power supply and cable, then run `sudo spinwise clear {disk.info.device}`"
    return Veto(f"{disk.quirks.harm} when it woke, so it is no longer stopped. {fix}", DAY_S, problem=True)


def requests_are_not_counted(proposal: Proposal) -> Veto | None:
    """With `queue/iostats` at 0 a busy disk looks idle, so a whole timeout must pass after that is mended."""
    disk = proposal.disk
    lately = disk.uncounted_s is not None and proposal.now_s < disk.uncounted_s + disk.plan.settings.min_timeout_s
    if disk.sample.counted and not lately:
        return None
    name = disk.info.device.rpartition("/")[2]
    fix = f"`echo 1 | sudo tee /sys/block/{name}/queue/iostats`, and find what set it to 0"
    return Veto(f"the kernel does not count its requests, so it is never stopped: run {fix}", 60.0, problem=True)


def worn(proposal: Proposal) -> Veto | None:
    if not proposal.disk.plan.worn or proposal.ordered:
        return None
    return Veto(proposal.disk.plan.worn, DAY_S, problem=True, holds_for_array=False)


def no_clean_stop(proposal: Proposal) -> Veto | None:
    disk = proposal.disk
    has_lost_no_route = routes.can_suspend(disk) and not disk.quirks.failed_trials
    if has_lost_no_route or routes.routes_of(disk):
        return None
    reasons = [trial.describe_failure(route, code) for route, code in (disk.quirks.failed_trials or {}).items()]
    if RUNTIME_PM in (disk.quirks.failed_trials or {}):
        reasons.append(f"After a change of hardware or firmware, `sudo spinwise clear {disk.info.device}` tries again")
    else:
        reasons.append(NEEDS_RUNTIME_PM.replace("only", "Only", 1) if reasons else NEEDS_RUNTIME_PM)
    return Veto("it keeps spinning: " + ". ".join(reasons), LOOK_AGAIN_S, problem=True, holds_for_array=False)


# Reasons that pass.


def in_use(proposal: Proposal) -> Veto | None:
    disk = proposal.disk
    if disk.sample.counters.in_flight or questions.is_waking(disk):
        return IN_USE
    return None


def array_at_work(proposal: Proposal) -> Veto | None:
    if not proposal.conditions.array_at_work:
        return None
    return Veto("its array is being rebuilt or checked", LOOK_AGAIN_S, problem=True)


def not_spinning(proposal: Proposal) -> Veto | None:
    """A user's order also stops a disk that only may be asleep."""
    disk = proposal.disk
    if (
        questions.is_unseen(disk)
        or questions.is_asleep(disk)
        or (questions.may_be_asleep(disk) and not proposal.ordered)
    ):
        return Veto("it is not spinning", 1.0, holds_for_array=False)
    return None


def not_identified(proposal: Proposal) -> Veto | None:
    """The budget and the ban that apply may be another disk's. The reading before a stop may yet settle that."""
    if proposal.conditions.identified or not proposal.examined:
        return None
    return Veto("it has not yet said which disk it is", LOOK_AGAIN_S, holds_for_array=False)


def suspended_by_the_kernel(proposal: Proposal) -> Veto | None:
    if not proposal.disk.sample.suspended:
        return None
    why = "the kernel has suspended it (runtime PM), and a command would resume it"
    return Veto(why, LOOK_AGAIN_S, problem=True, holds_for_array=False)


def backing_off(proposal: Proposal) -> Veto | None:
    retry_s = proposal.disk.retry_s
    if retry_s is None or proposal.now_s >= retry_s or proposal.ordered:
        return None
    return Veto("its last stop failed", retry_s - proposal.now_s, holds_for_array=False)


def journal_would_wake(proposal: Proposal) -> Veto | None:
    """The kernel logs each stop by runtime PM."""
    if proposal.ordered or not proposal.conditions.journal_sleeps:
        return None
    # A stop that was rejected last time will be again, so then the later kinds are likely to be sent too.
    likely = proposal.routes if proposal.disk.quirks.failures else proposal.routes[:1]
    if RUNTIME_PM not in likely:
        return None
    return Veto("the kernel's message about its stop would wake the journal's disk", 60.0, holds_for_array=False)


def trial_of_a_degraded_array(proposal: Proposal) -> Veto | None:
    """A degraded array may not survive the loss of another member, so its disks get only stops that have been tried."""
    if not proposal.conditions.missing_members:
        return None
    # A disk that does not answer in ATA will reject the ATA stop, and go on to the next kind.
    likely = proposal.routes[:1] if proposal.disk.quirks.dialect == "ata" else proposal.routes
    if not any(routes.needs_trial(proposal.disk, route) for route in likely):
        return None
    return Veto("its array is degraded, so its first stop is not tried until that is repaired", LOOK_AGAIN_S, True)


def cannot_be_slowed(proposal: Proposal) -> Veto | None:
    """Only a disk that can say whether it has slowed is told to."""
    disk, quirks = proposal.disk, proposal.disk.quirks
    dialect = disk.kind.dialects.get(quirks.dialect or "")
    has_command = dialect is not None and dialect.slow and quirks.slow_failures < STRIKES
    can_answer = quirks.truthful and questions.power_query(disk) > PowerQuery.MAY_WAKE
    if has_command and can_answer and questions.is_ready(disk):
        return None
    return Veto("it cannot be slowed", LOOK_AGAIN_S, holds_for_array=False)


_SELF_TESTS = {
    SelfTest.RUNNING: "a self-test is running",
    SelfTest.NO_ANSWER: "it did not say whether a self-test is running (self_test_check = false skips that)",
    SelfTest.SUSPECTED: (
        "another program may have begun a self-test, which it cannot show, so it keeps spinning for two days. "
        "If none runs, `sudo spinwise clear {device}` ends that"
    ),
}


def self_test(proposal: Proposal) -> Veto | None:
    """No self-test runs at low RPM."""
    disk = proposal.disk
    if not proposal.examined or not disk.plan.self_test_check or questions.is_slow(disk):
        return None
    watch, retry_in_s = proposal.member.self_test, LOOK_AGAIN_S
    status = watch.status(proposal.now_s)
    if status is SelfTest.NONE:
        return None
    if status is SelfTest.NO_ANSWER and questions.can_be_asked(disk):  # The next reading may well succeed.
        retry_in_s = min(READ_AGAIN_S * max(watch.unanswered, 1), LOOK_AGAIN_S)
    return Veto(_SELF_TESTS[status].format(device=disk.info.device), retry_in_s, problem=True)


# `status` shows these reasons at all times, and the others only while they hold a stop back.
LASTING: tuple[Reason, ...] = (banned, requests_are_not_counted, worn, no_clean_stop)
# These pass by themselves, and hold for a stop and for slowing alike.
_PASSING: tuple[Reason, ...] = (in_use, array_at_work, not_spinning, suspended_by_the_kernel)
# These rest on the reading before a stop, so they come last. Each gives no veto until `proposal.examined`, or
# else an old value would prevent the very reading that lifts it.
_FROM_THE_READING: tuple[Reason, ...] = (not_identified, self_test)

AGAINST_A_STOP = (*LASTING, *_PASSING, backing_off, journal_would_wake, trial_of_a_degraded_array, *_FROM_THE_READING)
# The disk's plan has already weighed the wear of slowing.
AGAINST_SLOWING = (banned, requests_are_not_counted, *_PASSING, cannot_be_slowed, *_FROM_THE_READING)
