"""The whole life of a disk or an array is one function: `step` takes an event, and returns effects.

Nothing here touches the machine or a clock. The state is changed in place, since the learner's is too large to copy.
"""

from collections.abc import Callable
from typing import Any

from spinwise.daemon.core import events as e
from spinwise.daemon.core import questions, restart, vetoes
from spinwise.daemon.core.disk import Disk, Sent
from spinwise.daemon.core.events import Effect, Now
from spinwise.daemon.core.group_state import GroupState
from spinwise.daemon.core.member import Member
from spinwise.daemon.core.power import Evidence, has_sped_up, has_woken
from spinwise.daemon.core.power_probe import Task
from spinwise.daemon.core.questions import PowerQuery
from spinwise.daemon.host.counters import Sample
from spinwise.daemon.protocols.exchanges import Ask, Change, TrialWake
from spinwise.daemon.protocols.kinds import RUNTIME_PM
from spinwise.daemon.protocols.messages import Receipt
from spinwise.daemon.tracing.tracer import OURSELVES
from spinwise.daemon.veto import Veto
from spinwise.learner.controller import Phase
from spinwise.learner.energy import SHORTEST_IDLE_S
from spinwise.learner.events import Boot, Cap, DryRun, Off
from spinwise.learner.records import Ending
from spinwise.learner.settings import DAY_S


def step(state: GroupState, event: e.Event, now: Now) -> list[Effect]:
    HANDLERS[event if isinstance(event, e.Notice) else type(event)](state, event, now)
    # Nothing follows a group's last event, and the loop sends `Counters` after whatever it has traced.
    if not isinstance(event, (e.Ended, e.Traced, e.ContainerNamed)):
        state.proceed(now)
    return state.group.take_effects()


def on_joined(state: GroupState, event: e.Joined, now: Now) -> None:
    group, controller, dry_run = state.group, state.group.controller, event.around.dry_run
    group.follow(event.plans, event.around, now)
    if event.caps and controller.dry:  # The real budget pays for stops that the log may lack, even in a dry run.
        group.tell(DryRun(now.s, False))
    for at_s, level in event.caps:
        per_day = controller.budget.per_day or group.disks[0].plan.settings.cycles_per_day or 0.0
        group.tell(Cap(now.s, level + (now.s - at_s) * per_day / DAY_S))
    if dry_run != controller.dry:
        group.tell(DryRun(now.s, dry_run))
    group.configure(now.s)
    if event.booted:
        group.tell(Boot(now.s))
    for device, member in state.members.items():
        if questions.is_unseen(member.disk):
            has_started = dry_run or device in event.just_started
            member.probe.on_first_sight(Evidence.PROVEN_SPINNING if has_started else Evidence.SAYS_NOTHING, now.s)
        member.disk.note(now.s)
        if not group.idle:
            member.disk.log.between_periods(now.s, controller)
    state.stopping.begin_trial_if_due()
    if any(disk.sleep.stopped and disk.conditions is None for disk in group.disks):
        group.effects.append(e.Check())  # A sleep is carried on, and its wake will be judged against these conditions.


def on_planned(state: GroupState, event: e.Planned, now: Now) -> None:
    group, attempt = state.group, state.stopping.attempt
    group.follow(event.plans, event.around, now)
    if event.reload:
        state.stopping.forget_failures(now.s)
    if attempt and not attempt.ordered and group.settings() != group.configured:
        state.stopping.call_off(Veto("its settings have changed", 1.0), now)
    group.configure(now.s, always=event.reload)


def on_counters(state: GroupState, event: e.Counters, now: Now) -> None:
    if event.traced_s > now.looked_s:
        now = now._replace(looked_s=min(event.traced_s, now.s))
    for device, sample in event.samples.items():
        state.look(state.members[device], sample, now)


def on_traced(state: GroupState, event: e.Traced, now: Now) -> None:
    seen = event.sighting
    state.group.suspects.see(seen, event.device is not None, event.writeback_s)
    if seen.who == OURSELVES:
        return
    if seen.kind == "command":
        if event.device:
            state.members[event.device].on_traced_command(seen, now)
        return
    if seen.kind == "dirty":
        state.group.on_cached_write(seen.at_s, event.writeback_s)
    if event.device:
        state.members[event.device].foreign.on_traced_request(seen.at_s, now)
        state.look_soon(now.s)
    if seen.who:
        state.stopping.on_programs_request(event.device is not None, now)


def on_answered(state: GroupState, event: e.Answered, now: Now) -> None:
    member = state.members[event.device]
    sent = member.disk.sent
    assert sent is not None
    if isinstance(sent.exchange, Change):
        _on_change_answered(state, member, sent, event, now)
        return
    state.look(member, event.sample, now)
    member.activity.on_exchange_ended(sent, event.sample, event.commands, now)
    if not isinstance(sent.exchange, TrialWake):
        _on_query_answered(state, member, sent, event, now)
    elif state.stopping.trial:
        state.stopping.trial.on_result(member.disk, event.result, now)


def _on_change_answered(state: GroupState, member: Member, sent: Sent, event: e.Answered, now: Now) -> None:
    member.activity.on_exchange_ended(sent, event.sample, event.commands, now)
    was_taken = event.result is not None and event.result.receipt is Receipt.TAKEN
    if was_taken and now.s < sent.at_s + SHORTEST_IDLE_S and not event.sample.counters.in_flight:
        # I/O that began and ended within a quick command spun nothing up, so it must not start a loop of stops.
        member.disk.take_sample(event.sample, now.s)
    state.stopping.on_result(member, sent.at_s, event.result, now)
    state.look(member, event.sample, now)


def _on_query_answered(state: GroupState, member: Member, sent: Sent, event: e.Answered, now: Now) -> None:
    disk, before, attempt = member.disk, member.disk.spindle, state.stopping.attempt
    if isinstance(sent.exchange, Ask):
        member.probe.on_answers(event.result, sent, now)
        restart.on_query_answered(disk, now)
    else:
        member.probe.on_reading(event.result, sent.at_s, now)
    is_for_an_order = attempt is not None and attempt.ordered
    was_slowed_by_us = disk.log.open is not None and disk.log.open.slow_at_s is not None
    has_woken_unasked = has_woken(before, disk.spindle) and not is_for_an_order
    if has_woken_unasked or (was_slowed_by_us and has_sped_up(before, disk.spindle)):
        state.end_by_command(member, now)


def on_woken(state: GroupState, event: e.Woken, now: Now) -> None:
    member = state.members[event.device]
    state.look(member, event.sample, now)
    state.orders.on_woken(member.disk, event.error)


def on_checked(state: GroupState, event: e.Checked, now: Now) -> None:
    for device, conditions in event.conditions.items():
        if conditions.there:
            state.members[device].disk.take_conditions(conditions)
            state.members[device].wake_check.on_checked(conditions, now)
    state.share_ban(now)
    state.stopping.on_checked(event.conditions, now)


def on_held(state: GroupState, event: e.Held, now: Now) -> None:
    state.orders.hold(event.held or event.awake, now)
    state.orders.keep_hours(event.awake, now)


def on_resumed(state: GroupState, event: e.Resumed, now: Now) -> None:
    state.cut(Ending.SUSPEND, now)
    if state.group.around.dry_run:
        return
    for device, member in state.members.items():
        sample = event.samples.get(device, member.disk.sample)
        if_silent = _assumed_after_resume(member.disk, sample)
        member.activity.on_resumed(sample, now)
        member.probe.on_first_sight(if_silent, now.s)


def _assumed_after_resume(disk: Disk, sample: Sample) -> Evidence:
    """What is taken to be true of a disk that cannot say whether it spins."""
    if disk.quirks.route == RUNTIME_PM and disk.sample.suspended and not sample.suspended:
        # Runtime PM has sent the disk a start command, as it does when TLP's resume hook runs.
        return Evidence.PROVEN_SPINNING
    # The kernel starts a directly attached disk when the machine resumes. A USB disk may stay down.
    return Evidence.PRESUMED if disk.kind.at_first_sight else Evidence.SAYS_NOTHING


def on_probe(state: GroupState, event: e.Notice, now: Now) -> None:
    for member in state.members.values():
        if questions.is_turning(member.disk) and member.disk.quirks.truthful:
            member.probe.want(Task.ASK)


def on_log_cut(state: GroupState, event: e.Notice, now: Now) -> None:
    for disk in state.group.disks:
        disk.log.need_checkpoint()


def on_leaving(state: GroupState, event: e.Notice, now: Now) -> None:
    """One more query confirms each sleep, and each spell at low RPM, up to now."""
    state.leave(now)
    for member in state.members.values():
        disk = member.disk
        needs_confirming = (questions.is_asleep(disk) or questions.is_slow(disk)) and not disk.probe_policy.on_trust
        if needs_confirming and questions.power_query(disk) >= PowerQuery.UNTESTED:
            member.probe.want(Task.ASK)


def on_ended(state: GroupState, event: e.Ended, now: Now) -> None:
    group = state.group
    state.stopping.finish(now, vetoes.IN_USE)
    for device in event.gone:
        state.members[device].wake_check.on_unplugged(now)
    for device in event.swapped:
        state.members[device].wake_check.on_swapped(now)
    state.share_ban(now)
    is_sleeping = group.controller.phase is Phase.STOPPED and not any(map(questions.is_turning, group.disks))
    if event.for_good or not is_sleeping:
        state.cut(event.ending, now)
    state.orders.interrupt()
    restart.remember(group, now)
    for disk in group.disks:
        disk.log.bookmark(now.s, group.controller.save())


HANDLERS: dict[Any, Callable[[GroupState, Any, Now], None]] = {
    e.Joined: on_joined,
    e.Planned: on_planned,
    e.Counters: on_counters,
    e.Traced: on_traced,
    e.ContainerNamed: lambda state, event, now: state.group.suspects.name_container(event.unit, event.name),
    e.Answered: on_answered,
    e.Woken: on_woken,
    e.Synced: lambda state, event, now: state.stopping.on_synced(event, now),
    e.Reserved: lambda state, event, now: state.stopping.on_reserved(event.veto, now),
    e.Checked: on_checked,
    e.Ordered: lambda state, event, now: state.orders.take(event.order, event.verb, now.s),
    e.Held: on_held,
    e.Saving: lambda state, event, now: state.group.expect_writes(event.until_s),
    e.TimeOff: lambda state, event, now: state.group.tell(Off(now.s, event.off_s)),
    e.Resumed: on_resumed,
    e.Notice.PROBE: on_probe,
    e.Notice.SAVE: lambda state, event, now: restart.remember(state.group, now),
    e.Notice.LOG_CUT: on_log_cut,
    e.Notice.LEAVING: on_leaving,
    e.Ended: on_ended,
}
