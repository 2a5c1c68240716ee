"""A stop or a slowing that is due, stage by stage: the checks, the flush, the command, and what came of it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from spinwise.daemon.core import vetoes
from spinwise.daemon.core.disk import LOOK_S, Disk
from spinwise.daemon.core.events import Check, Conditions, Effect, Now, Reserve, Retrace, Sync, Synced
from spinwise.daemon.core.group import Group
from spinwise.daemon.core.power import Evidence, Observation, State
from spinwise.daemon.core.power_probe import PowerProbe, Task
from spinwise.daemon.host.counters import Sample, Stat
from spinwise.daemon.protocols.exchanges import Change, Result
from spinwise.daemon.protocols.kinds import ROUTES, RUNTIME_PM
from spinwise.daemon.protocols.messages import Receipt
from spinwise.daemon.veto import Veto
from spinwise.learner.events import Cap, Failed, Quiet, Slow, StopOrder
from spinwise.learner.records import Outcome

LATE_WRITES = 3  # XFS writes up to this often again after a flush
Stage = Callable[["Attempt", Now], Effect | None]  # it may return an effect whose event the next stage waits for


@dataclass
class Attempt:
    group: Group
    stages: tuple[Stage, ...]  # those that are left
    members: list[PowerProbe]  # those that nothing stands against
    decided_s: float
    ordered: bool = False  # by a user
    slowing: bool = False
    conditions: Mapping[str, Conditions] = field(default_factory=dict)
    misses: dict[Disk, Veto] = field(default_factory=dict)
    routes: dict[Disk, list[str]] = field(default_factory=dict)  # left to try, for each that has been sent the command
    complaints: dict[Disk, list[str]] = field(default_factory=dict)
    spent: bool = False  # a disk may have stopped, so the token does not come back
    late_writes: int = 0  # so many more are part of the flush
    until_s: float = -math.inf  # the next stage waits until then


class Stopping:
    def __init__(self, group: Group, members: Sequence[PowerProbe]) -> None:
        self.group, self._members = group, members
        self.attempt: Attempt | None = None
        self.refusal: str | None = None  # why the last stop was not made
        self._awaited: Effect | None = None  # it outlasts an attempt that is called off
        self._slow_from_s = -math.inf

    @property
    def due_s(self) -> float:
        controller = self.group.controller
        if self.attempt is None:
            return min(controller.due_s, max(controller.slow_due_s, self._slow_from_s))
        return max([self.attempt.until_s, *(disk.sent.at_s + LOOK_S for disk in self.attempt.routes if disk.sent)])

    def begin(self, now: Now, ordered: bool = False) -> None:
        group = self.group
        members = [member for member in self._members if member.disk.state is not State.ASLEEP]
        if ordered or now.s >= group.controller.due_s:
            group.tell(StopOrder(now.s) if ordered else Quiet(now.s))
            self.attempt = Attempt(group, DRY_RUN if group.around.dry_run else STOP, members, now.s, ordered)
        elif members := [member for member in members if not vetoes.slowing_veto(member.disk)]:
            self.attempt = Attempt(group, SLOWING, members, now.s, slowing=True)
        else:
            self._slow_from_s = now.s + vetoes.LOOK_AGAIN_S

    def proceed(self, now: Now) -> None:
        while (attempt := self.attempt) and self._awaited is None and now.s >= attempt.until_s:
            for member in attempt.members:
                member.proceed(now)
            if not all(member.free for member in attempt.members):
                if attempt.stages and attempt.stages[0] in (send, slow):  # the last check will be stale by then
                    attempt.stages = (check, *attempt.stages)
                return
            if not (attempt.stages and attempt.members):
                self.finish(now)
                return
            stage, attempt.stages = attempt.stages[0], attempt.stages[1:]
            if (effect := stage(attempt, now)) is not None:
                self._awaited = effect
                self.group.effects.append(effect)

    def is_part_of_stop(self, disk: Disk, sample: Sample, change: Stat, now_s: float) -> bool:
        """Whether this I/O is part of the stop, or may turn out to be once a command or the flush has ended."""
        if (attempt := self.attempt) is None:
            return False
        if disk.sent and disk.changing:
            return now_s < disk.sent.at_s + LOOK_S
        if change.reads or not (attempt.late_writes or isinstance(self._awaited, Sync)):
            return False
        if attempt.late_writes:
            attempt.late_writes -= not change.in_flight
            disk.ignore_io(sample)
            if not (self.group.around.traced or attempt.ordered):  # nothing shows that it was not a program's
                attempt.until_s = max(attempt.until_s, now_s + disk.plan.settings.min_timeout_s)
        return True

    def on_programs_request(self, on_the_disk: bool, now: Now) -> None:
        """It is no part of a flush. One to a device above the disk may be bound for another disk."""
        if on_the_disk:
            self.call_off(vetoes.IN_USE, now)
        elif self.attempt:
            self.attempt.late_writes = 0

    def on_reserved(self, veto: Veto | None, now: Now) -> None:
        self._awaited = None
        if veto:
            self.call_off(veto, now)

    def on_synced(self, synced: Synced, now: Now) -> None:
        self._awaited, attempt = None, self.attempt
        self.group.effects.append(Retrace())  # a large flush switches the trace off, as a burst does
        if attempt is None or flush in attempt.stages or synced.echo_s is None:
            return
        written_s = self.group.written_s  # a file system may be clean, and still have to write after its last write
        for disk in self.group.disks:
            sample = synced.samples.get(disk.info.device, disk.sample)
            if not (change := sample.counters.since(disk.sample.counters)).reads:
                disk.ignore_io(sample)
            if change.write_sectors or change.in_flight:  # a program may be writing too, which one more look shows
                written_s, attempt.until_s = now.s, now.s + LOOK_S
        if written_s + synced.echo_s > now.s:
            attempt.late_writes = LATE_WRITES * len(self.group.disks)
            attempt.until_s = max(attempt.until_s, written_s + synced.echo_s)

    def on_checked(self, conditions: Mapping[str, Conditions], now: Now) -> None:
        self._awaited = None
        if (attempt := self.attempt) is None:
            return
        attempt.conditions, attempt.late_writes = conditions, 0
        for member in list(attempt.members):
            member.disk.count_commands(now)  # some may have come among the flush's
            if veto := _veto(attempt, member, now.s):
                _miss(attempt, member.disk, veto)
                attempt.members.remove(member)
            if veto and veto.whole:
                self.finish(now, veto)
                return

    def on_result(self, member: PowerProbe, sent_s: float, result: Result | None, now: Now) -> None:
        disk, attempt, receipt = member.disk, self.attempt, result.receipt if result else Receipt.NOT_SENT
        if attempt is None or not attempt.routes.get(disk):  # it is a slowing, or a request overtook it
            if disk.spindle.sleep.from_s == sent_s:
                found = Evidence.TAKEN_LATE if receipt is Receipt.TAKEN else Evidence.STOP_FAILED
                disk.observe(Observation(found, now.s), now)
            member.want(Task.ASK)
            return
        if result is None:
            return
        route, quirks = attempt.routes[disk].pop(0), disk.spindle.quirks
        # hdparm follows a stop that USB has lost with an obsolete one, which a disk that speaks ATA may reject.
        doubted = disk.probe.bridged and route == quirks.dialect == "ata" and not quirks.failures
        receipt = Receipt.UNCLEAR if doubted and receipt is Receipt.REJECTED else receipt
        attempt.spent |= receipt in (Receipt.TAKEN, Receipt.UNCLEAR)
        if receipt is Receipt.TAKEN:
            disk.set_problem("")
            disk.observe(Observation(Evidence.STOP_TAKEN, now.s, route=route), now)
            disk.log.revise(outcome=Outcome.UNCONFIRMED)
            member.want(Task.ASK)
            return
        complaints = attempt.complaints[disk] = [*attempt.complaints.get(disk, ()), result.complaint]
        if receipt is Receipt.REJECTED and attempt.routes[disk]:
            attempt.stages = (check, send)
            return
        if receipt is Receipt.REJECTED:
            unclean = RUNTIME_PM in disk.kind.routes and not attempt.conditions[disk.info.device].can_suspend
            complaints.append(vetoes.NO_CLEAN_STOP if unclean else vetoes.TRY_ANOTHER)
        disk.set_problem("it keeps spinning: " + "; ".join(complaints))
        disk.observe(Observation(Evidence.STOP_FAILED, now.s), now)

    def call_off(self, veto: Veto, now: Now) -> None:
        """Unless its command has gone out."""
        if self.attempt and not self.attempt.routes:
            self.finish(now, veto)

    def finish(self, now: Now, veto: Veto | None = None) -> None:
        attempt, self.attempt = self.attempt, None
        if attempt is None:
            return
        for disk in (member.disk for member in attempt.members):
            if veto and disk not in attempt.routes:
                _miss(attempt, disk, veto)
        for disk in attempt.routes if not attempt.slowing else ():
            if disk.state is State.STOP_SENT and not disk.changing:
                found = Evidence.SAYS_NOTHING if disk.spindle.sleep.stopped else Evidence.STOP_FAILED
                disk.observe(Observation(found, now.s), now)
            if not disk.spindle.sleep.stopped:
                why = vetoes.problem_of(disk, now.s) or "it started again at once"
                attempt.misses[disk] = veto or Veto(why, max(disk.retry_s - now.s, 1.0))
        soonest = min(attempt.misses.values(), key=lambda miss: miss.retry_in_s, default=vetoes.IN_USE)
        if attempt.slowing:
            self._slow_from_s = now.s + soonest.retry_in_s
        else:
            self._settle(attempt, soonest, now.s)

    def _settle(self, attempt: Attempt, soonest: Veto, now_s: float) -> None:
        """Tells the controller what became of its token."""
        group, budget = self.group, self.group.controller.budget
        periods = {disk: period for disk in group.disks if (period := disk.log.open)}
        stopped = any(period.stopped or period.outcome is Outcome.DRY_RUN for period in periods.values())
        stopped |= any(disk.changing for disk in attempt.routes)  # for all that is known yet
        left = [f"{d.info.device}: {miss.why}" for d, miss in attempt.misses.items() if d.state is not State.ASLEEP]
        self.refusal = ("; ".join(left) if stopped else soonest.why) if left else None
        # The command went out later than its token was taken, and a full bucket must not gain by the delay.
        if (stopped or attempt.spent) and budget.per_day and budget.level_at(now_s) > budget.per_day - 1:
            group.tell(Cap(now_s, budget.per_day - 1))
        if not stopped:
            group.tell(Failed(now_s, soonest.retry_in_s, refund=not attempt.spent))
        for disk, period in periods.items():
            if stopped and period.outcome is Outcome.SPUN:
                disk.log.revise(outcome=Outcome.SKIPPED, stop_s=attempt.decided_s)


def _veto(attempt: Attempt, member: PowerProbe, now_s: float) -> Veto | None:
    disk = member.disk
    conditions, routes = attempt.conditions[disk.info.device], attempt.routes.get(disk, [])
    if disk in attempt.routes and disk.state is not State.STOP_SENT:
        return None  # it has had its stop, and another member has rejected one
    veto = vetoes.safety_veto(disk, conditions, now_s, attempt.ordered, attempt.slowing)
    if attempt.slowing:
        veto = veto or vetoes.slowing_veto(disk)
    else:
        veto = veto or vetoes.stop_veto(disk, conditions, routes, now_s, attempt.ordered)
    return veto or (None if examine in attempt.stages else vetoes.self_test_veto(member, now_s))


def _miss(attempt: Attempt, disk: Disk, veto: Veto) -> None:
    attempt.misses[disk] = veto
    if veto.problem and not attempt.slowing:
        disk.set_problem(veto.why)


def check(attempt: Attempt, now: Now) -> Effect:
    return Check()


def reserve(attempt: Attempt, now: Now) -> Effect:
    return Reserve()


def examine(attempt: Attempt, now: Now) -> None:
    """Whether its own timer has stopped it already, and whether a self-test is running."""
    for member in attempt.members:
        member.want(Task.ASK, Task.READ_ANYWAY if attempt.ordered else Task.READ)


def flush(attempt: Attempt, now: Now) -> Effect:
    return Sync(frozenset(member.disk.info.device for member in attempt.members))


def send(attempt: Attempt, now: Now) -> None:
    for disk in (member.disk for member in attempt.members):
        if disk not in attempt.routes:
            attempt.routes[disk] = vetoes.routes_of(disk, attempt.conditions[disk.info.device].can_suspend)
        elif disk.state is not State.STOP_SENT:
            continue
        disk.observe(Observation(Evidence.STOP_SENT, now.s), now)
        disk.log.revise(outcome=Outcome.FAILED, stop_s=attempt.decided_s)  # until it answers
        disk.send(Change(ROUTES[attempt.routes[disk][0]].messages), now.s)


def mark_as_dry(attempt: Attempt, now: Now) -> None:
    for member in attempt.members:
        member.disk.log.revise(outcome=Outcome.DRY_RUN, stop_s=attempt.decided_s)


def slow(attempt: Attempt, now: Now) -> None:
    attempt.group.tell(Slow(now.s))
    for disk in (member.disk for member in attempt.members):
        attempt.routes[disk] = []
        disk.log.revise(slow_at_s=now.s)
        disk.send(Change(disk.kind.dialects[disk.spindle.quirks.dialect or ""].slow), now.s)


def judge_slowing(attempt: Attempt, now: Now) -> None:
    for disk in attempt.routes:
        disk.learn(now, slow_failures=(disk.spindle.quirks.slow_failures + 1) * (disk.state is State.SPINNING))


STOP = (check, reserve, examine, check, flush, check, send)
SLOWING = (check, examine, check, slow, judge_slowing)
DRY_RUN = (check, mark_as_dry)
