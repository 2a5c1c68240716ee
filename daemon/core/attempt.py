"""One attempt to stop or slow a group, and the stages that it goes through. `stopping.py` drives it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from spinwise.daemon.core import problems, questions, routes, vetoes
from spinwise.daemon.core.activity import LOOK_S
from spinwise.daemon.core.disk import Disk, StopFailure
from spinwise.daemon.core.events import Check, Conditions, Effect, Now, Reserve, Sync, Synced
from spinwise.daemon.core.group import Group
from spinwise.daemon.core.member import Member
from spinwise.daemon.core.power import Evidence
from spinwise.daemon.core.power_probe import Task
from spinwise.daemon.core.questions import Purpose
from spinwise.daemon.core.vetoes import Proposal
from spinwise.daemon.host.counters import Sample
from spinwise.daemon.protocols.exchanges import Change, Result
from spinwise.daemon.protocols.kinds import ROUTES
from spinwise.daemon.protocols.messages import Receipt
from spinwise.daemon.veto import Veto
from spinwise.learner.events import Cap, Slow
from spinwise.learner.records import Outcome

LATE_WRITES = 3  # After a flush, XFS writes again up to this often.

# A stage may return an effect. The next stage then waits for the event that answers it.
Stage = Callable[["Attempt", Now], Effect | None]


@dataclass
class Delivery:
    """A stop or a slowing that has been sent to one disk."""

    routes: list[str]  # The first kind of stop is the one that was sent, and the rest follow if it is rejected.
    complaints: tuple[str, ...] = ()
    may_have_stopped: bool = False


@dataclass
class Attempt:
    group: Group
    stages: tuple[Stage, ...]  # the stages that are left
    members: list[Member]  # the disks that nothing stands against
    decided_s: float
    ordered: bool = False  # A user has asked for the stop.
    slowing: bool = False
    is_retry: bool = False  # The rest of the array is asleep, and these members missed its stop.
    missed: dict[Disk, Veto] = field(default_factory=dict)  # why each of the other disks is not stopped
    deliveries: dict[Disk, Delivery] = field(default_factory=dict)
    log_veto: Veto | None = None
    blocker: Member | None = None  # the member whose veto holds for the whole group
    late_writes: int = 0  # So many more writes are taken for part of the flush.
    until_s: float = 0.0  # The next stage waits until this time.

    def next_stage(self, now: Now) -> Effect | None:
        stage, self.stages = self.stages[0], self.stages[1:]
        return stage(self, now)

    def wait_for_disks(self) -> None:
        """A command is under way. The last check will be stale by the time that it ends, so another comes first."""
        if self.stages and self.stages[0] in (pay, send, slow):
            self.stages = (check, *self.stages)

    def on_log_veto(self, veto: Veto) -> None:
        self.log_veto = veto

    def on_checked(self, conditions: Mapping[str, Conditions], now: Now) -> Veto | None:
        """Leaves out each disk that something stands against. Returns a veto that holds for the whole group."""
        self.late_writes = 0
        for member in list(self.members):
            member.self_test.count_commands(now)  # Other programs' commands may have come among the flush's.
            is_there = conditions[member.disk.info.device].there
            if veto := self._veto_of(member, now.s) if is_there else vetoes.IN_USE:
                self.missed[member.disk] = veto
                self.members.remove(member)
                if veto.holds_for_array:
                    self.blocker = member
                    return veto
        return None

    def _veto_of(self, member: Member, now_s: float) -> Veto | None:
        delivery = self.deliveries.get(member.disk)
        if delivery and not questions.is_stopping(member.disk):
            return None  # This disk has had its stop. The check is for another member, which has rejected one.
        proposal = Proposal(member, now_s, self.ordered, self.slowing)
        routes_left = delivery.routes if delivery else ()
        return vetoes.veto_of(proposal._replace(examined=examine not in self.stages, routes_left=routes_left))

    # The flush, and the writes that follow it.

    def on_synced(self, synced: Synced, now: Now) -> None:
        is_from_earlier_attempt = flush in self.stages
        if is_from_earlier_attempt or synced.echo_s is None:
            return
        written_s = self.group.written_s  # A file system may be clean, and still write again after its last write.
        for disk in self.group.disks:
            sample = synced.samples.get(disk.info.device, disk.sample)
            change = sample.counters.since(disk.sample.counters)
            if not change.reads:
                disk.take_sample(sample, now.s)
            if change.write_sectors or change.in_flight:  # A program may be writing too, which one more look shows.
                written_s, self.until_s = now.s, now.s + LOOK_S
        if written_s is not None and written_s + synced.echo_s > now.s:
            self.late_writes = LATE_WRITES * len(self.group.disks)
            self.until_s = max(self.until_s, written_s + synced.echo_s)

    def take_late_write(self, disk: Disk, sample: Sample, now_s: float) -> None:
        if not sample.counters.in_flight:
            self.late_writes -= 1
        disk.take_sample(sample, now_s)
        if not (self.group.around.traced or self.ordered):
            # Nothing shows that the write was not a program's, so the minimum timeout begins again.
            self.until_s = max(self.until_s, now_s + disk.plan.settings.min_timeout_s)

    def expect_no_late_writes(self) -> None:
        self.late_writes = 0

    # The stop itself.

    def on_result(self, member: Member, result: Result | None, now: Now) -> None:
        """A disk has answered its stop. `result` is None if a request or a command came before it could be sent."""
        disk, delivery = member.disk, self.deliveries[member.disk]
        route = delivery.routes[0]
        receipt = _receipt_of(result, route, disk)
        if receipt in (Receipt.TAKEN, Receipt.UNCLEAR):
            delivery.may_have_stopped = True
        else:
            disk.learn(now, on_trial=None)
        if result is None:
            return
        del delivery.routes[0]
        if receipt is Receipt.TAKEN:
            disk.set_stop_failure(None)
            disk.observe(Evidence.STOP_TAKEN, now, route=route)
            disk.log.revise(outcome=Outcome.UNCONFIRMED)
            member.probe.want(Task.ASK)
            return
        delivery.complaints += (result.complaint,)
        if receipt is Receipt.REJECTED and delivery.routes:
            self.stages = (check, send)
            return
        disk.observe(Evidence.STOP_FAILED, now)
        disk.set_stop_failure(StopFailure(delivery.complaints, rejected=receipt is Receipt.REJECTED))

    def end(self, veto: Veto | None, now: Now) -> None:
        """Completes `missed`, with a reason for each disk that has not stopped. `veto` has cut the attempt short."""
        for disk in (member.disk for member in self.members):
            if veto and disk not in self.deliveries:
                self.missed[disk] = veto
        if self.slowing:
            return
        for disk in self.deliveries:
            if questions.is_stopping(disk) and not disk.changing:
                disk.observe(Evidence.SAYS_NOTHING if disk.sleep.stopped else Evidence.STOP_FAILED, now)
            if disk.sleep.outcome is Outcome.IGNORED:  # A stop that did nothing has no wake to try.
                disk.learn(now, on_trial=None)
            if not disk.sleep.stopped:
                why = problems.failure_of(disk) or "it started again at once"
                self.missed[disk] = veto or Veto(why, max((disk.retry_s or now.s) - now.s, 1.0))

    @property
    def soonest_veto(self) -> Veto:
        return min(self.missed.values(), key=lambda veto: veto.retry_in_s, default=vetoes.IN_USE)


def _receipt_of(result: Result | None, route: str, disk: Disk) -> Receipt:
    if result is None:
        return Receipt.NOT_SENT
    # When USB loses a stop, hdparm sends an obsolete command instead, which even a disk that speaks ATA may reject.
    may_be_lost = disk.probe_policy.bridged and route == disk.quirks.dialect == "ata" and not disk.quirks.failures
    return Receipt.UNCLEAR if may_be_lost and result.receipt is Receipt.REJECTED else result.receipt


# The stages.


def check(attempt: Attempt, now: Now) -> Effect:
    """Has the counters and the conditions read again, and then `vetoes.py` is asked."""
    return Check()


def reserve(attempt: Attempt, now: Now) -> Effect:
    """Asks whether the log allows the stop."""
    return Reserve()


def examine(attempt: Attempt, now: Now) -> None:
    """Asks whether each disk's own timer has stopped it already, and whether a self-test is running."""
    for member in attempt.members:
        member.probe.want(Task.ASK, Task.READ_FOR_ORDER if attempt.ordered else Task.READ)


def flush(attempt: Attempt, now: Now) -> Effect | None:
    """Writes the file systems out, so that no late write-back wakes the disks.

    A disk that its own timer may have stopped is flushed only if a program has written to its cache lately. That write
    would wake the disk anyway.
    """
    disks = [member.disk for member in attempt.members]
    if not (attempt.ordered or attempt.group.may_hold_writes(now.s)):
        disks = [disk for disk in disks if questions.may_send(disk, Purpose.FLUSH, now.s)]
    return Sync(frozenset(disk.info.device for disk in disks)) if disks else None


def pay(attempt: Attempt, now: Now) -> None:
    """Takes a token for a member that is tried again, and whose earlier stop may have used up the array's."""
    attempt.group.tell(Cap(now.s, attempt.group.controller.budget.level_at(now.s) - 1))


def send(attempt: Attempt, now: Now) -> None:
    """Sends each disk its stop. After a rejection this stage runs again, and sends that disk the next kind."""
    for member in attempt.members:
        disk = member.disk
        if disk not in attempt.deliveries:
            attempt.deliveries[disk] = Delivery(routes.routes_of(disk))
        elif not questions.is_stopping(disk):
            continue
        route = attempt.deliveries[disk].routes[0]
        if routes.needs_trial(disk, route):
            disk.learn(now, on_trial=route)  # This is logged before the stop is sent, so that it outlasts a crash.
        member.wake_check.on_stop_sent(now)
        disk.observe(Evidence.STOP_SENT, now)
        disk.log.revise(outcome=Outcome.FAILED, stop_s=attempt.decided_s)  # This stands until the disk answers.
        disk.send(Change(ROUTES[route].messages), now.s)


def mark_as_dry(attempt: Attempt, now: Now) -> None:
    for member in attempt.members:
        member.disk.log.revise(outcome=Outcome.DRY_RUN, stop_s=attempt.decided_s)


def slow(attempt: Attempt, now: Now) -> None:
    attempt.group.tell(Slow(now.s))
    for disk in (member.disk for member in attempt.members):
        attempt.deliveries[disk] = Delivery([])
        disk.log.revise(slow_at_s=now.s)
        disk.send(Change(disk.kind.dialects[disk.quirks.dialect or ""].slow), now.s)


def judge_slowing(attempt: Attempt, now: Now) -> None:
    for disk in attempt.deliveries:
        disk.learn(now, slow_failures=disk.quirks.slow_failures + 1 if questions.is_ready(disk) else 0)


STOP = (check, reserve, examine, check, flush, check, send)
PAID_STOP = (check, reserve, examine, check, flush, check, pay, send)
SLOWING = (check, examine, check, slow, judge_slowing)
DRY_RUN = (check, mark_as_dry)
