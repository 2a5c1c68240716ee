"""The whole life of a disk or an array is one function: `step` takes an event, and returns effects.

Nothing here touches the machine or a clock. The state is changed in place, since the learner's is too large to copy.
"""

from collections.abc import Callable
from typing import Any

from spinwise.daemon.core import events as e
from spinwise.daemon.core import restart, vetoes
from spinwise.daemon.core.events import Effect, Now
from spinwise.daemon.core.group_state import GroupState
from spinwise.daemon.core.power import MAY_SLEEP, Evidence, State
from spinwise.daemon.core.power_probe import Task
from spinwise.daemon.protocols.exchanges import Ask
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
    if not isinstance(event, e.Ended | e.Traced):  # `Counters` follows what is traced
        state.proceed(now)
    return state.group.take_effects()


def on_joined(state: GroupState, event: e.Joined, now: Now) -> None:
    group, controller, dry_run = state.group, state.group.controller, event.around.dry_run
    group.follow(event.plans, event.around, now)
    if event.caps and controller.dry:  # the real budget pays for stops that the log may lack, even in a dry run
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
        if member.disk.state is State.UNSEEN:
            member.on_first_sight(Evidence.IN_USE if dry_run or device in event.just_started else Evidence.SAYS_NOTHING)
        member.disk.note(now.s)
        if not group.idle:
            member.disk.log.between_periods(now.s, controller)


def on_planned(state: GroupState, event: e.Planned, now: Now) -> None:
    group, attempt = state.group, state.stopping.attempt
    group.follow(event.plans, event.around, now)
    for disk in group.disks if event.reload else ():
        disk.forgive()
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
    if event.device and seen.kind == "command":
        state.members[event.device].on_foreign_command(seen, now)
    elif event.device:
        state.members[event.device].disk.on_traced_request(seen.at_s, now)
        state.look_soon(now.s)
    if seen.who and seen.kind != "command":
        state.stopping.on_programs_request(event.device is not None, now)


def on_answered(state: GroupState, event: e.Answered, now: Now) -> None:
    member = state.members[event.device]
    disk, sent, attempt = member.disk, member.disk.sent, state.stopping.attempt
    assert sent is not None
    if disk.changing:
        disk.on_sent(event.sample, event.commands, now)
        # I/O that began and ended within a quick command spun nothing up, so it must not start a loop of stops.
        taken = event.result and event.result.receipt is Receipt.TAKEN
        if taken and now.s < sent.at_s + SHORTEST_IDLE_S and not event.sample.counters.in_flight:
            disk.ignore_io(event.sample)
        state.stopping.on_result(member, sent.at_s, event.result, now)
        state.look(member, event.sample, now)
        return
    state.look(member, event.sample, now)
    disk.on_sent(event.sample, event.commands, now)
    before, slowed = disk.state, disk.log.open is not None and disk.log.open.slow_at_s is not None
    if isinstance(sent.exchange, Ask):
        member.on_answers(event.result, sent, now)
    else:
        member.on_reading(event.result, now)
    woke = before in MAY_SLEEP and disk.turning and not (attempt and attempt.ordered)
    if woke or (slowed and (before, disk.state) == (State.SLOW, State.SPINNING)):
        state.end_by_command(member, now)


def on_woken(state: GroupState, event: e.Woken, now: Now) -> None:
    state.look(state.members[event.device], event.sample, now)
    state.orders.on_woken(state.members[event.device].disk, event.error)


def on_held(state: GroupState, event: e.Held, now: Now) -> None:
    state.orders.hold(event.held or event.awake, now)
    state.orders.keep_hours(event.awake, now)


def on_resumed(state: GroupState, event: e.Resumed, now: Now) -> None:
    state.cut(Ending.SUSPEND, now)
    for device, member in state.members.items() if not state.group.around.dry_run else ():
        member.disk.on_resumed(event.samples.get(device, member.disk.sample), now)
        # The kernel starts a directly attached disk when the machine resumes. A USB disk may stay down.
        member.on_first_sight(Evidence.PRESUMED if member.disk.kind.at_first_sight else Evidence.SAYS_NOTHING)


def on_probe(state: GroupState, event: e.Notice, now: Now) -> None:
    for member in state.members.values():
        if member.disk.turning and member.disk.spindle.quirks.truthful:
            member.want(Task.ASK)


def on_log_cut(state: GroupState, event: e.Notice, now: Now) -> None:
    for disk in state.group.disks:
        disk.log.need_checkpoint()


def on_leaving(state: GroupState, event: e.Notice, now: Now) -> None:
    """One more question confirms each sleep up to now."""
    state.leave(now)
    for member in state.members.values():
        if member.disk.state in (State.ASLEEP, State.SLOW) and member.disk.askable and not member.disk.probe.on_trust:
            member.want(Task.ASK)


def on_ended(state: GroupState, event: e.Ended, now: Now) -> None:
    group = state.group
    state.stopping.finish(now, vetoes.IN_USE)
    for disk in group.disks:
        if disk.info.device in event.gone and disk.state is State.SPINNING_UP and disk.spindle.sleep.stopped:
            disk.learn(now, harm="it dropped off its bus")
    if event.for_good or group.controller.phase is not Phase.STOPPED or any(disk.turning for disk in group.disks):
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
    e.Answered: on_answered,
    e.Woken: on_woken,
    e.Synced: lambda state, event, now: state.stopping.on_synced(event, now),
    e.Reserved: lambda state, event, now: state.stopping.on_reserved(event.veto, now),
    e.Checked: lambda state, event, now: state.stopping.on_checked(event.conditions, now),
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
