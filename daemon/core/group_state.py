"""All that is known of a disk or an array, and the work that follows any event."""

import math
from collections.abc import Sequence

from spinwise.daemon.core import evidence, questions, restart, vetoes, wake_check
from spinwise.daemon.core.activity import LOOK_S, SOON_S
from spinwise.daemon.core.events import Now
from spinwise.daemon.core.foreign import Run
from spinwise.daemon.core.group import Group
from spinwise.daemon.core.member import Member
from spinwise.daemon.core.orders import Orders
from spinwise.daemon.core.power_probe import Task
from spinwise.daemon.core.stopping import Stopping
from spinwise.daemon.host.counters import Sample
from spinwise.learner.controller import Controller, Phase
from spinwise.learner.energy import SHORTEST_IDLE_S
from spinwise.learner.events import Hold, Spinning
from spinwise.learner.records import Ending

NOTE_EVERY_S = 600.0  # How things stand is written to the log this often, which limits what a crash loses.


class GroupState:
    def __init__(self, members: Sequence[Member], controllers: Sequence[Controller], dry_run: bool, now: Now) -> None:
        disks = [member.disk for member in members]
        self.members = {member.disk.info.device: member for member in members}
        self.group = Group(disks, restart.adopt(disks, controllers, dry_run, now), now.s)
        self.stopping = Stopping(self.group, members)
        self.orders = Orders(self.stopping)
        self.routine_s = now.s  # Work is due then that is not urgent, and so waits for the loop's next look.
        self._leaving = False  # The service is about to end, so no stop is begun.
        self._look_s = now.s  # when the counters should show a request that has been traced
        self._note_s = now.s + NOTE_EVERY_S

    @property
    def at_work(self) -> bool:
        """True if a stop, a trial or a query is under way."""
        return self.stopping.at_work or not all(member.free for member in self.members.values())

    @property
    def resting(self) -> bool:
        """True if a request might wake one of the disks, speed one up, or undo a stop that is under way."""
        return self.stopping.at_work or any(map(questions.is_resting, self.group.disks))

    def problem_of(self, device: str, now_s: float) -> str:
        return self.stopping.problem_of(self.members[device], now_s)

    def deadline_s(self, now_s: float) -> float:
        """When the group needs a `Counters` event, even if no counter has moved."""
        times_s = [self._look_s, self.orders.due_s]
        if self.stopping.trial or not self._leaving:
            times_s.append(self.stopping.due_s)
        if not self.group.idle:
            times_s += [self.group.active_s + LOOK_S, now_s + LOOK_S]
        for member in self.members.values():
            times_s += member.deadlines_s(now_s)
        # Work that is overdue is waiting for something else, which ends in an event of its own.
        return min([at_s for at_s in times_s if at_s > now_s], default=math.inf)

    # What several events have in common.

    def look_soon(self, now_s: float) -> None:
        """A request has been traced, which the counters will show a moment later."""
        if self.group.idle and self._look_s <= now_s:
            self._look_s = now_s + SOON_S

    def look(self, member: Member, sample: Sample, now: Now) -> None:
        """Takes a sample of one disk's counters."""
        disk, group = member.disk, self.group
        change = sample.counters.since(disk.sample.counters)
        if change.moved and self.stopping.claim_io(disk, sample, change, now.s):
            return
        was_waking = questions.is_waking(disk)
        request = member.activity.on_counters(sample, change, now)
        if request:
            self.stopping.finish(now, vetoes.IN_USE)
            group.end_idle(request.began_s, Ending.REQUEST, now)
            group.extend_burst(change, now.s)
            member.probe.on_request(request.ends_wake, now.s)
        if group.around.name and (request or (questions.is_waking(disk) and not was_waking)):
            # The first member of an array to wake wakes the rest, so that a read does not wait for each in turn.
            resting = filter(questions.is_resting, group.disks)
            self.orders.wake(other for other in resting if not other.sample.counters.in_flight)

    def end_by_command(self, member: Member, now: Now) -> None:
        """Something other than a request has woken the disk, which ends the idle period."""
        self.stopping.finish(now, vetoes.IN_USE)
        self.group.end_idle(now.s, Ending.COMMAND, now, member.foreign.waker)
        if member.disk.sleep.starts is not None:  # The odometer can settle the sleep.
            member.probe.want_reading(now.s)

    def cut(self, ending: Ending, now: Now) -> None:
        """The service stops watching the disks, so the true length of this idle period is not known."""
        self.stopping.finish(now, vetoes.IN_USE)
        self.orders.interrupt()
        self.group.cut(now.looked_s, ending, now)

    def leave(self, now: Now) -> None:
        self._leaving = True
        self.stopping.call_off(vetoes.IN_USE, now)

    def share_ban(self, now: Now) -> None:
        """When a wake has harmed one member, the array has that much less to lose, so no member is stopped again."""
        if len(self.members) > 1 and any(disk.quirks.harm for disk in self.group.disks):
            for member in self.members.values():
                member.wake_check.ban(wake_check.MEMBER_HARMED, now)

    # After any event.

    def proceed(self, now: Now) -> None:
        """Does whatever has become due or possible."""
        group, members = self.group, self.members.values()
        for member in members:
            self._tend(member, now)
        self.share_ban(now)
        if not group.idle and now.s >= group.active_s + SHORTEST_IDLE_S and not self._is_starting():
            group.begin_idle(now)
            for member in members:
                member.self_test.count_commands(now)
                member.probe.check_for_self_test()
        has_ended = self._stop_if_due(now)
        if has_ended:
            self._stop_if_due(now)  # An order may have been waiting for that end.
        if has_ended or now.s >= self._note_s:
            self._note_s = now.s + NOTE_EVERY_S
            restart.remember(group, now)
        self.routine_s = self._note_s
        for member in members:
            member.probe.proceed(now)
            self.routine_s = min(self.routine_s, member.probe.routine_query_s(now.s - group.active_s))
            problem = self.stopping.problem_of(member, now.s)
            member.announcer.announce(problem, group.ending, group.waker, cause_is_known=not member.foreign.run)

    def _tend(self, member: Member, now: Now) -> None:
        member.wake_check.proceed(now)
        run, may_be_asked = member.foreign.run, now.s >= self.routine_s and member.free
        if run and run.is_over(now.s):
            self._end_foreign_commands(member, run, now)
        elif may_be_asked and now.s >= member.probe.routine_query_s(now.s - self.group.active_s):
            member.probe.want(Task.ASK)

    def _end_foreign_commands(self, member: Member, run: Run, now: Now) -> None:
        disk = member.disk
        was_ready = questions.is_ready(disk)
        member.self_test.count_commands(now)
        if (found := member.foreign.end_run(now)) is None:
            return
        member.probe.want(Task.ASK)
        member.probe.check_for_self_test()
        is_a_use = evidence.commands_count_as_use(disk, run.actions, found)
        if questions.is_ready(disk) and (is_a_use or not was_ready):
            self.end_by_command(member, now)
        if run.ends_with_stop:
            member.foreign.observe_final_stop(now)

    def _is_starting(self) -> bool:
        if self.orders.waking or self.stopping.trial:
            return True
        return any(disk.sample.counters.in_flight or questions.is_waking(disk) for disk in self.group.disks)

    def _stop_if_due(self, now: Now) -> bool:
        """Returns True if a stop, a slowing or a trial has ended."""
        stopping = self.stopping
        self.orders.proceed(now)
        if not stopping.at_work:
            self._update_controller(now.s)
            if now.s < stopping.due_s or self._leaving or self.orders.waking:
                return False
            stopping.begin(now)
        was_at_work = stopping.at_work
        stopping.proceed(now)
        return was_at_work and not stopping.at_work

    def _update_controller(self, now_s: float) -> None:
        """The controller makes no stop due while the disks are held, or while none of them turns."""
        group, controller = self.group, self.group.controller
        spinning = controller.phase is not Phase.IDLE or any(map(questions.is_turning, group.disks))
        if spinning != controller.spinning:
            group.tell(Spinning(now_s, spinning))
        if self.orders.held != controller.held:
            group.tell(Hold(now_s, self.orders.held))
