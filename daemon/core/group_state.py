"""All that is known of a disk or an array, and what happens to it after any event."""

import math
from collections.abc import Sequence

from spinwise.daemon.core import restart, vetoes
from spinwise.daemon.core.disk import LOOK_S, SOON_S
from spinwise.daemon.core.events import Now
from spinwise.daemon.core.group import Group
from spinwise.daemon.core.orders import Orders
from spinwise.daemon.core.power import Evidence, State
from spinwise.daemon.core.power_probe import PowerProbe, Task
from spinwise.daemon.core.stopping import Stopping
from spinwise.daemon.host.counters import Sample
from spinwise.learner.controller import Controller, Phase
from spinwise.learner.energy import SHORTEST_IDLE_S
from spinwise.learner.events import Hold, Spinning
from spinwise.learner.records import Ending

NOTE_EVERY_S = 600.0


class GroupState:
    def __init__(
        self, members: Sequence[PowerProbe], controllers: Sequence[Controller], dry_run: bool, now: Now
    ) -> None:
        disks = [member.disk for member in members]
        self.members = {member.disk.info.device: member for member in members}
        self.group = Group(disks, restart.adopt(disks, controllers, dry_run, now), now.s)
        self.stopping = Stopping(self.group, members)
        self.orders = Orders(self.stopping)
        self._leaving = False
        self._look_s, self._note_s = -math.inf, now.s + NOTE_EVERY_S
        self.routine_s = -math.inf  # when it has work that can wait for the next look

    @property
    def at_work(self) -> bool:
        """Whether a stop or a question is under way."""
        return self.stopping.attempt is not None or not all(member.free for member in self.members.values())

    def deadline_s(self, now_s: float) -> float:
        """When it needs `Counters`, even if none has moved."""
        times_s = [self._look_s, self.orders.due_s, math.inf if self._leaving else self.stopping.due_s]
        if not self.group.idle:
            times_s += [self.group.active_s + LOOK_S, now_s + LOOK_S]
        for member in self.members.values():
            times_s += [member.due_s(now_s), member.disk.due_s(now_s)]
        # What is overdue is waiting for something else, and that ends in an event.
        return min([at_s for at_s in times_s if at_s > now_s], default=math.inf)

    def look_soon(self, now_s: float) -> None:
        """A request has been traced, which the counters show a moment later."""
        if self.group.idle and self._look_s <= now_s:
            self._look_s = now_s + SOON_S

    def leave(self, now: Now) -> None:
        self._leaving = True
        self.stopping.call_off(vetoes.IN_USE, now)

    def look(self, member: PowerProbe, sample: Sample, now: Now) -> None:
        disk, group, before = member.disk, self.group, member.disk.state
        change = sample.counters.since(disk.sample.counters)
        if change.moved and self.stopping.is_part_of_stop(disk, sample, change, now.s):
            return
        if (at_s := disk.on_counters(sample, change, now)) is not None:
            self.stopping.finish(now, vetoes.IN_USE)
            group.end_idle(at_s, Ending.REQUEST, now)
            group.extend_burst(change, now.s)
            member.on_request(now.s)
        if group.around.name and (at_s is not None or before is not disk.state is State.SPINNING_UP):
            # The first member to wake wakes the rest, so that a read does not wait for each in turn.
            rest = [other for other in group.disks if other.state not in (State.SPINNING, State.SPINNING_UP)]
            self.orders.wake(other for other in rest if not other.sample.counters.in_flight)

    def end_by_command(self, member: PowerProbe, now: Now) -> None:
        self.stopping.finish(now, vetoes.IN_USE)
        self.group.end_idle(now.s, Ending.COMMAND, now, member.disk.waker)
        if member.disk.spindle.sleep.starts is not None:
            member.want(Task.ASK, Task.READ)

    def cut(self, ending: Ending, now: Now) -> None:
        self.stopping.finish(now, vetoes.IN_USE)
        self.orders.interrupt()
        self.group.cut(now.looked_s, ending, now)

    def proceed(self, now: Now) -> None:
        """Does whatever has become due or possible."""
        group, members = self.group, self.members.values()
        for member in members:
            if member.disk.foreign and member.disk.foreign.is_over(now.s):
                self._end_foreign_commands(member, now)
            elif now.s >= self.routine_s and member.free and now.s >= member.question_s(now.s - group.active_s):
                member.want(Task.ASK)
        if not group.idle and now.s >= group.active_s + SHORTEST_IDLE_S and not self._starting():
            group.begin_idle(now)
            for member in members:
                member.check_for_self_test()
        ended = self._stop_if_due(now)
        if ended:
            self._stop_if_due(now)  # an order may have waited for that
        if ended or now.s >= self._note_s:
            self._note_s = now.s + NOTE_EVERY_S
            restart.remember(group, now)
        self.routine_s = self._note_s
        for member in members:
            member.proceed(now)
            self.routine_s = min(self.routine_s, member.question_s(now.s - group.active_s))
            member.disk.announce(vetoes.problem_of(member.disk, now.s), group.ending, group.waker)

    def _starting(self) -> bool:
        waiting = (disk.sample.counters.in_flight or disk.state is State.SPINNING_UP for disk in self.group.disks)
        return bool(self.orders.waking) or any(waiting)

    def _stop_if_due(self, now: Now) -> bool:
        """Returns whether a stop or a slowing has ended."""
        group, stopping = self.group, self.stopping
        self.orders.proceed(now)
        if stopping.attempt is None:
            spinning = group.controller.phase is not Phase.IDLE or any(disk.turning for disk in group.disks)
            if spinning != group.controller.spinning:
                group.tell(Spinning(now.s, spinning))
            if self.orders.held != group.controller.held:
                group.tell(Hold(now.s, self.orders.held))
            if now.s < stopping.due_s or self._leaving or self.orders.waking:
                return False
            stopping.begin(now)
        began = stopping.attempt is not None
        stopping.proceed(now)
        return began and stopping.attempt is None

    def _end_foreign_commands(self, member: PowerProbe, now: Now) -> None:
        disk, before = member.disk, member.disk.state
        if (found := disk.end_foreign_commands(now)) is None:
            return
        member.want(Task.ASK)
        member.check_for_self_test()
        # A monitor whose commands keep waking the disk is one of its users.
        monitored = disk.spindle.quirks.monitored and found is not Evidence.FOREIGN_STOP
        if disk.state is State.SPINNING and (before is not State.SPINNING or monitored):
            self.end_by_command(member, now)
