"""The trial of a SCSI disk's first stop: the disks are woken again at once, by commands that no file system sees fail.

Some SAS disks need a start command after the standby condition, and others fail requests when they wake together.
Either can cost an array a member, and nothing shows it beforehand. So each kind of SCSI stop begins with a trial.

1. Every disk of the group that has stopped is sent TEST UNIT READY and a read, all at the same moment.
2. A disk that fails is sent start commands until it spins.
3. The results are stored. A kind of stop that has failed is never sent to that disk again. A disk passes only if it
   was shown to have stopped, so otherwise its next stop is a trial too.

A trial that has begun is never called off, since that could leave a disk stopped that no request can start. If the
service ends meanwhile, its next run finishes the trial.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from spinwise.daemon.core import questions, wake_check
from spinwise.daemon.core.disk import Disk
from spinwise.daemon.core.events import Now
from spinwise.daemon.core.group import Group
from spinwise.daemon.core.member import Member
from spinwise.daemon.core.power import SHORTEST_SPIN_UP_S, Evidence
from spinwise.daemon.core.power_probe import Task
from spinwise.daemon.host.counters import Stat
from spinwise.daemon.protocols.exchanges import NEEDS_START, NO_ANSWER, TOO_SLOW, TrialResult, TrialWake
from spinwise.daemon.protocols.kinds import RUNTIME_PM
from spinwise.learner.records import Ending, Outcome

REQUEST_TIMEOUT_S = 30.0  # The kernel gives up on a request after this time.
LONGEST_WAIT_S = 90.0  # A disk that is becoming ready, or that refuses to start, is given this long.
AGAIN_S = 2.0
OTHER_MEMBER = "other-member"  # This is stored for a disk that woke well beside another that did not.
_FAILURES = {
    NEEDS_START: "it did not start by itself",
    NO_ANSWER: "a read got no answer",
    TOO_SLOW: "it took longer to wake than the kernel waits",
    OTHER_MEMBER: "another member of its array failed a read when they woke together",
}


class Step(Enum):
    READ = auto()
    START = auto()
    DONE = auto()


@dataclass
class Candidate:
    """One disk's part in a trial."""

    member: Member
    route: str | None  # the kind of stop that is on trial, or None if the disk is only woken with the others
    step: Step = Step.READ
    next_s: float = 0.0
    was_sent_a_stop: bool = False  # Otherwise a sleep is of the disk's own making, and its wake proves nothing.
    has_slept: bool = False  # The disk said "standby" before the trial's read, or the read waited for a spin-up.
    failure: str | None = None


class Trial:
    def __init__(self, group: Group, members: Sequence[Member]) -> None:
        self._group = group
        self._candidates = {member.disk: Candidate(member, member.disk.quirks.on_trial) for member in members}
        self._began_s: float | None = None
        self.has_woken_disks = False

    @property
    def due_s(self) -> float:
        waiting = (each for each in self._candidates.values() if each.step is not Step.DONE)
        return min((each.next_s for each in waiting if not each.member.disk.sent), default=math.inf)

    def proceed(self, now: Now) -> bool:
        """Returns True once the trial has ended."""
        if self._began_s is None:
            if any(disk.sent for disk in self._candidates):
                return False
            self._begin(now)
        for disk, candidate in self._candidates.items():
            if candidate.step is not Step.DONE and now.s >= candidate.next_s and not disk.sent:
                # Each trial reads another block, so that the drive's cache is unlikely to hold it.
                disk.send(TrialWake(start=candidate.step is Step.START, seed=round(now.s * 1000)), now.s)
        if any(candidate.step is not Step.DONE for candidate in self._candidates.values()):
            return False
        self._store_results(now)
        return True

    def on_result(self, disk: Disk, result: TrialResult, now: Now) -> None:
        if self._began_s is None:  # The answer belongs to a trial that a change of the group has interrupted.
            return
        candidate, may_go_on = self._candidates[disk], now.s < self._began_s + LONGEST_WAIT_S
        if self.has_woken_disks:  # No counter shows these commands, and the next timeout must count from the last.
            self._group.extend_burst(Stat(), now.s)
        if result.failure is None:
            if candidate.step is Step.READ and result.took_s >= REQUEST_TIMEOUT_S:
                candidate.failure = TOO_SLOW
            candidate.has_slept |= result.took_s >= SHORTEST_SPIN_UP_S
            candidate.step = Step.DONE
            disk.observe(Evidence.SERVED, now, waited_s=result.took_s)
            candidate.member.probe.want(Task.ASK, Task.READ)
        elif candidate.step is Step.READ and not (result.becoming_ready and may_go_on):
            candidate.step, candidate.failure = Step.START, result.failure
        elif may_go_on:
            candidate.next_s = now.s + AGAIN_S
        else:
            candidate.step = Step.DONE
            candidate.member.wake_check.ban(wake_check.NO_START, now)
            disk.observe(Evidence.NO_COMPLETION, now)

    def _begin(self, now: Now) -> None:
        self._began_s = now.s
        for disk, candidate in self._candidates.items():
            candidate.was_sent_a_stop = disk.sleep.outcome is not Outcome.SPUN
            candidate.has_slept = questions.is_asleep(disk)
        stopped = set(filter(questions.is_left_stopped, self._candidates))
        # If no stop on trial is known to have worked, only those disks are read, in case a stop did.
        self.has_woken_disks = any(self._candidates[disk].route for disk in stopped)
        for disk, candidate in self._candidates.items():
            wakes_with_them = self.has_woken_disks and disk in stopped and not disk.kind.probe.on_trust
            if not (candidate.route or wakes_with_them):
                candidate.step = Step.DONE
            elif questions.may_be_asleep(disk):
                disk.observe(Evidence.REQUEST, now)
        if self.has_woken_disks:
            self._group.end_idle(now.s, Ending.TRIAL, now)

    def _store_results(self, now: Now) -> None:
        # Which member fails when several wake together is a matter of chance, so such a failure counts for them all.
        failed_together = any(each.failure not in (None, NEEDS_START) for each in self._candidates.values())
        all_woke_together = self.has_woken_disks or len(self._candidates) == 1
        for disk, candidate in self._candidates.items():
            disk.learn(now, on_trial=None)
            route = candidate.route or disk.quirks.route
            if route is None or route not in disk.kind.tried_routes:
                continue
            failure = candidate.failure or (OTHER_MEMBER if failed_together else None)
            if failure:
                disk.learn(now, failed_trials={**(disk.quirks.failed_trials or {}), route: failure})
                disk.say(f"{describe_failure(route, failure)}, so it does not get that stop again")
            elif candidate.was_sent_a_stop and candidate.has_slept and all_woke_together:
                disk.learn(now, passed_trials={**(disk.quirks.passed_trials or {}), route: disk.around.group_size})


def describe_failure(route: str, failure: str) -> str:
    """`failure` is as stored: a key of `_FAILURES`, or the sense that a read failed with, such as "02/04/1C"."""
    stop = "runtime PM" if route == RUNTIME_PM else "the standby condition"
    return f"in a trial of a stop by {stop}, {_FAILURES.get(failure, f'a read failed with sense {failure}')}"
