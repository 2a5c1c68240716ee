"""Begins a stop or a slowing that is due, drives it through the stages of `attempt.py`, and settles its token."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from spinwise.daemon.core import attempt as stages
from spinwise.daemon.core import problems, questions, vetoes
from spinwise.daemon.core.activity import LOOK_S
from spinwise.daemon.core.attempt import Attempt
from spinwise.daemon.core.disk import Disk
from spinwise.daemon.core.events import Check, Conditions, Effect, Now, Sync, Synced
from spinwise.daemon.core.group import Group
from spinwise.daemon.core.member import Member
from spinwise.daemon.core.power import Evidence
from spinwise.daemon.core.power_probe import Task
from spinwise.daemon.core.trial import Trial
from spinwise.daemon.core.vetoes import Proposal
from spinwise.daemon.host.counters import Sample, Stat
from spinwise.daemon.protocols.exchanges import Result
from spinwise.daemon.protocols.messages import Receipt
from spinwise.daemon.veto import Veto
from spinwise.learner.controller import Phase
from spinwise.learner.events import Cap, Failed, Quiet, StopOrder
from spinwise.learner.records import Outcome


class Overdue(NamedTuple):
    """A stop that some disks have missed. It means something only in its own idle period."""

    period_s: float  # when that period began
    decided_s: float
    retry_s: float
    spent: frozenset[Disk]  # the disks that may have stopped and started again, which has used up their token
    log_veto: Veto | None
    blocker: Member | None  # the member whose veto held for the whole group


class Stopping:
    def __init__(self, group: Group, members: Sequence[Member]) -> None:
        self.group, self._members = group, members
        self.attempt: Attempt | None = None
        self.trial: Trial | None = None
        self.refusal: str | None = None  # why the last stop was not made, for the user who ordered it
        self._awaited: Effect | None = None  # The event that answers this comes even if the attempt is called off.
        self._last_overdue: Overdue | None = None
        self._slow_from_s = 0.0  # No slowing is tried before this time.

    @property
    def at_work(self) -> bool:
        return self.attempt is not None or self.trial is not None

    @property
    def due_s(self) -> float:
        if self.trial:
            return self.trial.due_s
        if self.attempt:
            answers_s = [disk.sent.at_s + LOOK_S for disk in self.attempt.deliveries if disk.sent]
            return max([self.attempt.until_s, *answers_s])
        return min(self._stop_due_s, max(self.group.controller.slow_due_s, self._slow_from_s))

    @property
    def _overdue(self) -> Overdue | None:
        overdue = self._last_overdue
        return overdue if overdue and self.group.idle and overdue.period_s == self.group.active_s else None

    @property
    def _stop_due_s(self) -> float:
        """The controller knows only the group. Once that has stopped, the members that missed the stop are due here."""
        controller = self.group.controller
        if controller.phase is not Phase.STOPPED:
            return controller.due_s
        if (overdue := self._overdue) is None or controller.held or not self._still_turning():
            return math.inf
        return max(overdue.retry_s, controller.budget.next_stop_s) if overdue.spent else overdue.retry_s

    def problem_of(self, member: Member, now_s: float) -> str:
        overdue = self._overdue
        stop = Proposal(member, now_s)
        if overdue is None or (self.attempt is None and self._stop_due_s == math.inf):
            return problems.problem_of(stop)
        return problems.problem_of_overdue(stop, overdue.blocker, overdue.log_veto)

    def forget_failures(self, now_s: float) -> None:
        """The disks' owner may have fixed what failed, so the next stop does not wait."""
        for disk in self.group.disks:
            disk.forget_failure()
        if self._last_overdue:
            self._last_overdue = self._last_overdue._replace(retry_s=now_s, log_veto=None)

    # Beginning, and going on.

    def begin(self, now: Now, ordered: bool = False) -> None:
        group = self.group
        members = [member for member in self._members if not questions.is_asleep(member.disk)]
        if not ordered and group.controller.phase is Phase.STOPPED:
            self._begin_retry()
        elif ordered or now.s >= group.controller.due_s:
            group.tell(StopOrder(now.s) if ordered else Quiet(now.s))
            self.attempt = Attempt(
                group, stages.DRY_RUN if group.around.dry_run else stages.STOP, members, now.s, ordered
            )
        else:
            self._begin_slowing(members, now.s)

    def _begin_retry(self) -> None:
        """The log keeps the time at which the array's stop was decided, which is the decision that a replay makes."""
        overdue = self._overdue
        assert overdue is not None
        steps = stages.PAID_STOP if overdue.spent else stages.STOP
        self.attempt = Attempt(self.group, steps, self._still_turning(), overdue.decided_s, is_retry=True)

    def _begin_slowing(self, members: list[Member], now_s: float) -> None:
        able = [each for each in members if not vetoes.cannot_be_slowed(Proposal(each, now_s))]
        if able:
            self.attempt = Attempt(self.group, stages.SLOWING, able, now_s, slowing=True)
        else:
            self._slow_from_s = now_s + vetoes.LOOK_AGAIN_S

    def _still_turning(self) -> list[Member]:
        dry_run = self.group.around.dry_run
        return [member for member in self._members if questions.is_turning(member.disk) and not dry_run]

    def proceed(self, now: Now) -> None:
        while (attempt := self.attempt) and self._awaited is None and now.s >= attempt.until_s:
            for member in attempt.members:
                member.probe.proceed(now)
            if not all(member.free for member in attempt.members):
                attempt.wait_for_disks()
                break
            if not (attempt.stages and attempt.members):
                self.finish(now)
            elif (effect := attempt.next_stage(now)) is not None:
                self._awaited = effect
                self.group.effects.append(effect)
        if self.trial and self.trial.proceed(now):
            self.trial = None

    # What happens meanwhile.

    def claim_io(self, disk: Disk, sample: Sample, change: Stat, now_s: float) -> bool:
        """Returns True if this I/O is part of the stop, or may turn out to be once a command or the flush has ended."""
        if self.attempt is None:
            return False
        if disk.sent and disk.changing:
            return now_s < disk.sent.at_s + LOOK_S
        if change.reads:
            return False
        if self.attempt.late_writes:
            self.attempt.take_late_write(disk, sample, now_s)
            return True
        return isinstance(self._awaited, Sync)

    def on_programs_request(self, on_the_disk: bool, now: Now) -> None:
        """The trace shows a request that is no part of a flush. Above the disk, it may be bound for another disk."""
        if on_the_disk:
            self.call_off(vetoes.IN_USE, now)
        elif self.attempt:
            self.attempt.expect_no_late_writes()

    def on_reserved(self, veto: Veto | None, now: Now) -> None:
        self._awaited = None
        if veto and self.attempt:
            self.attempt.on_log_veto(veto)
            self.call_off(veto, now)

    def on_synced(self, synced: Synced, now: Now) -> None:
        self._awaited = None
        self.group.on_flushed()
        if self.attempt:
            self.attempt.on_synced(synced, now)

    def on_checked(self, conditions: Mapping[str, Conditions], now: Now) -> None:
        if not isinstance(self._awaited, Check):  # The check was for a wake.
            return
        self._awaited = None
        if self.attempt and (veto := self.attempt.on_checked(conditions, now)):
            self.finish(now, veto)

    def on_result(self, member: Member, sent_s: float, result: Result | None, now: Now) -> None:
        """A disk has answered a stop or a slowing."""
        disk, attempt = member.disk, self.attempt
        if attempt and disk in attempt.deliveries and not attempt.slowing:
            attempt.on_result(member, result, now)
            return
        if disk.sleep.from_s == sent_s:  # The command was a stop, and a request has overtaken it.
            was_taken = result is not None and result.receipt is Receipt.TAKEN
            disk.observe(Evidence.TAKEN_LATE if was_taken else Evidence.STOP_FAILED, now)
        member.probe.want(Task.ASK)

    # Ending.

    def call_off(self, veto: Veto, now: Now) -> None:
        """Ends the attempt, unless its command has gone out."""
        if self.attempt and not self.attempt.deliveries:
            self.finish(now, veto)

    def finish(self, now: Now, veto: Veto | None = None) -> None:
        """Every attempt ends here. `veto` is what has cut it short, and each retry is then another attempt."""
        attempt, self.attempt = self.attempt, None
        if attempt is None:
            return
        attempt.end(veto, now)
        if attempt.slowing:
            self._slow_from_s = now.s + attempt.soonest_veto.retry_in_s
            return
        self._settle(attempt, now.s)
        self.begin_trial_if_due()

    def begin_trial_if_due(self) -> None:
        """After a stop, and for a new group, which may have a disk whose trial was interrupted."""
        if any(disk.quirks.on_trial for disk in self.group.disks) and not self.group.around.dry_run:
            self.trial = Trial(self.group, self._members)

    def _settle(self, attempt: Attempt, now_s: float) -> None:
        """Tells the controller what became of its token, and notes the disks that have missed the stop."""
        group, budget, soonest = self.group, self.group.controller.budget, attempt.soonest_veto
        periods = {disk: period for disk in group.disks if (period := disk.log.open)}
        stopped = any(period.stopped or period.outcome is Outcome.DRY_RUN for period in periods.values())
        stopped |= any(disk.changing for disk in attempt.deliveries)  # An unanswered stop counts until more is known.
        spent = {disk for disk, delivery in attempt.deliveries.items() if delivery.may_have_stopped or disk.changing}
        # A full bucket has refilled between the decision and the command. That refill is discarded.
        is_used = spent or (stopped and not attempt.is_retry)
        if is_used and budget.per_day and budget.level_at(now_s) > budget.per_day - 1:
            group.tell(Cap(now_s, budget.per_day - 1))
        if not (stopped or attempt.is_retry):
            group.tell(Failed(now_s, soonest.retry_in_s, refund=not spent))
        for disk, period in periods.items():
            if stopped and period.outcome is Outcome.SPUN:
                disk.log.revise(outcome=Outcome.SKIPPED, stop_s=attempt.decided_s)
        self._note_missed(attempt, stopped, spent, now_s)

    def _note_missed(self, attempt: Attempt, stopped: bool, spent: set[Disk], now_s: float) -> None:
        missed = {disk: veto for disk, veto in attempt.missed.items() if not questions.is_asleep(disk)}
        if attempt.is_retry and self._overdue:
            spent |= self._overdue.spent
        self.refusal = self._last_overdue = None
        if not missed:
            return
        soonest = min(missed.values(), key=lambda veto: veto.retry_in_s)
        self.refusal = "; ".join(f"{disk.info.device}: {veto.why}" for disk, veto in missed.items())
        if not stopped:
            self.refusal = soonest.why
        waits_s = [veto.retry_in_s for disk, veto in missed.items() if questions.is_turning(disk)]
        retry_in_s = min(waits_s, default=math.inf)
        period_s, still_spent = self.group.active_s, frozenset(spent & missed.keys())
        self._last_overdue = Overdue(
            period_s, attempt.decided_s, now_s + retry_in_s, still_spent, attempt.log_veto, attempt.blocker
        )
