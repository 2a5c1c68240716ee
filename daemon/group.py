"""Disks that sleep together under one controller: an array, or far more often a single disk.

This turns their counters into the controller's events, and its decisions into stops.
"""

import math
import time
from collections.abc import Callable

from spinwise.daemon import asking, stopping
from spinwise.daemon.context import Context
from spinwise.daemon.counters import Counters
from spinwise.daemon.drive import Drive
from spinwise.daemon.helpers import State
from spinwise.daemon.host import Job, Steps, Task
from spinwise.daemon.selection import strictest
from spinwise.learner.controller import Controller, Phase
from spinwise.learner.energy import SHORTEST_IDLE_S
from spinwise.learner.events import (
    Burst,
    Busy,
    Cap,
    Checkpoint,
    Configure,
    Cut,
    Event,
    Failed,
    Hold,
    Idle,
    Quiet,
    Sleep,
)
from spinwise.learner.records import Ending, Period
from spinwise.learner.settings import DAY_S, Settings

# A disk that may have been woken, and cannot be asked, is taken to spin after this long. Sooner would spend the
# budget on a sleeping disk each time that a monitor looks at it. That is only if it gets no self-test check, which
# would wake it if it sleeps. Otherwise it is left alone until its next request.
DOUBT_S = 7200.0


class Group:
    def __init__(
        self, context: Context, name: str, drives: list[Drive], save: Callable[["Group"], Steps[bool]]
    ) -> None:
        self.context, self.name, self.drives, self._save = context, name, drives, save
        self.deadline_s = math.inf  # when the loop must wake for it
        self.needs_turn = True  # even if no counter moves
        self.changed = True  # in a way that `status` shows
        self.requested_s = -math.inf  # when a request was last seen
        self.wake_at_once = 1
        self._errands: list[Task] = []
        self._stopping = Task()
        self._refusal: str | None = None  # why the last stop was not made
        self._configured: list[Settings] = []
        self._moved_s: float | None = None  # when the counters moved during a stop
        self._reviewed_s = now_s = context.now_s()
        self._burst, self._burst_from_s, self._active_s = Counters(), now_s, now_s
        self.controller = self._adopt(now_s)
        self.configure(now_s)
        for drive in drives:
            if (empty_at_s := drive.journal.empty_at_s) is not None:
                self._tell(Cap(now_s, (now_s - empty_at_s) * (self.controller.budget.per_day or 0.0) / DAY_S))
                drive.journal.empty_at_s = None
            drive.journal.note(now_s)
            drive.journal.between_periods(now_s)
            if not drive.greeted and not drive.task.running:
                drive.task = Task(asking.greet(drive))

    @property
    def stopping(self) -> bool:
        return self._stopping.running

    @property
    def resting(self) -> bool:
        """Whether I/O might wake one of its disks."""
        return self.stopping or not all(drive.spinning for drive in self.drives)

    def configure(self, now_s: float, always: bool = False) -> None:
        """Takes up the members' plans."""
        shared = strictest(drive.plan.settings for drive in self.drives)
        each = [drive.plan.settings.but(**shared) for drive in self.drives]
        if always or each != self._configured:
            self._configured = each
            self.controller.tell(Configure(now_s, each[0]))
            for drive, settings in zip(self.drives, each, strict=True):
                drive.journal.record(Configure(now_s, settings))  # with its own watts
                if self.controller.phase is not Phase.BUSY and drive.journal.period:
                    drive.journal.period.timeout_s = self.controller.timeout_s
            self._touch()

    def step(self, now_s: float, previous_s: float) -> None:
        """`previous_s` is the last time that the counters were looked at."""
        between_s = (previous_s + now_s) / 2
        if not self.stopping:
            self._watch(now_s, between_s)
        elif self._moved_s is None and any(drive.look().moved for drive in self.drives):
            self._moved_s = between_s
        self._advance([*(drive.task for drive in self.drives), *self._errands])
        self._errands = [errand for errand in self._errands if errand.running]
        if not self.stopping:
            self._decide(now_s)
        if self.stopping:
            self._advance([self._stopping])
            if not self.stopping:
                self._watch(self.context.now_s(), between_s)
        self._schedule()

    def review(self, now_s: float, held: bool) -> None:
        """What need not be done every second."""
        local = time.localtime(self.context.host.wall_s()) if any(d.plan.awake_minutes for d in self.drives) else None
        hours_awake = local is not None and any(d.plan.awake_at(local.tm_hour * 60 + local.tm_min) for d in self.drives)
        if (held or hours_awake) != self.controller.held:
            self._tell(Hold(now_s, held or hours_awake))
        if self.stopping:
            return
        if hours_awake and self.resting and not self._errands and all(drive.greeted for drive in self.drives):
            self.start(self.wake())
        for drive in self.drives:
            if drive.spinning or drive.task.running:
                continue
            drive.prodded |= drive.others_sent_commands()
            if now_s >= drive.doubt_s + DOUBT_S and not asking.gets_smart(drive):
                drive.woke = True
            elif drive.prodded:
                drive.task = Task(asking.check_asleep(drive, self._reviewed_s))
            elif now_s >= drive.ask_again_s and drive.worth_asking and drive.doubt_s == math.inf:
                drive.task = Task(asking.check_asleep(drive, drive.ask_again_s - asking.ASK_EVERY_S))
            else:
                continue
            self._touch()
        self._reviewed_s = now_s

    def cut(self, at_s: float, ending: Ending) -> None:
        """Ends the idle period without learning from it."""
        self._stopping, self._moved_s = Task(), None
        for errand in self._errands:
            errand.cancel()
        self._end(at_s, ending)
        if ending is Ending.SUSPEND:
            for drive in self.drives:
                drive.start_spinning()  # resume starts the disks, and moves no counter
            self._begin_burst(self.context.now_s())

    def start(self, errand: Steps[object]) -> None:
        self._errands.append(Task(errand))
        self._touch()

    def sleep(self) -> Steps[str | None]:
        """A user's order. Returns why it could not be carried out."""
        context = self.context
        yield from context.until(lambda: not self.stopping and all(drive.greeted for drive in self.drives))
        if self.controller.held:
            return "it is held awake"
        if all(drive.state is State.STANDBY for drive in self.drives):
            return None
        if self.controller.phase is Phase.STOPPED or not self._may_idle():
            self._end(context.now_s(), Ending.EXIT)  # an idle period has one stop, so this one gets its own
            self._begin_idle()
        if not (yield from context.until(lambda: self.controller.phase is not Phase.BUSY, at_most_s=5.0)):
            return "it is in use"
        if not self.stopping:
            self._begin_stop(Sleep(context.now_s()))
        yield from context.until(lambda: not self.stopping)
        return self._refusal

    def wake(self) -> Steps[str | None]:
        """A user's order. Returns why it could not be carried out."""
        yield from self.context.until(lambda: not self.stopping)
        self._end(self.context.now_s(), Ending.WAKE)
        return (yield from self._wake(self.drives))

    def _adopt(self, now_s: float) -> Controller:
        """Carries on from the member with the least budget left, so that none can overspend."""
        journals = [drive.journal for drive in self.drives]
        states = [journal.controller.save() for journal in journals]
        levels = [journal.controller.budget.resized(now_s, None).level for journal in journals]
        state = states[levels.index(min(levels))]
        controller = Controller()
        controller.tell(Checkpoint(now_s, state))
        for journal, own in zip(journals, states, strict=True):
            journal.controller = controller
            if {**own, "settings": None} != {**state, "settings": None}:
                journal.record(Checkpoint(now_s, state))
        return controller

    def _tell(self, event: Event) -> bool:
        stop = self.controller.tell(event)
        for drive in self.drives:
            drive.journal.record(event)
        self._touch()
        return stop

    def _touch(self) -> None:
        self.changed = self.needs_turn = True

    def _advance(self, tasks: list[Task]) -> None:
        for task in tasks:
            if task.running:
                task.advance()
                self.changed |= not task.running

    def _watch(self, now_s: float, between_s: float) -> None:
        changes = [(drive, drive.look()) for drive in self.drives]
        busy = [(drive, change) for drive, change in changes if drive.is_request(change)]
        if busy:
            if self.controller.phase is not Phase.BUSY:
                self._end(self._moved_s or between_s, Ending.REQUEST)
            elif not any(drive.spinning for drive in self.drives):
                self._begin_burst(between_s)
            self.requested_s = self._active_s = now_s
        for drive, change in busy:
            self._burst = self._burst.plus(change)
            self.changed |= not drive.spinning
            drive.requested()
            if now_s >= drive.examine_s and change.sectors and not drive.task.running:
                drive.task = Task(asking.examine(drive))
        for drive, change in changes:
            drive.prodded |= change.moved and not drive.spinning
            drive.accept()
        self._moved_s = None
        if busy and self.resting and not self._errands:
            # The first member to wake wakes the rest, so that a read does not wait for each in turn.
            self.start(self._wake([drive for drive in self.drives if not drive.spinning]))

    def _decide(self, now_s: float) -> None:
        for drive in self.drives:
            if drive.woke:
                self._end(now_s, Ending.COMMAND)
                drive.start_spinning()
        if now_s >= self._idle_due_s():
            self._begin_idle()
        if now_s >= self.controller.due_s:
            self._begin_stop(Quiet(now_s))

    def _may_idle(self) -> bool:
        return any(drive.spinning for drive in self.drives)

    def _idle_due_s(self) -> float:
        return (
            self._active_s + SHORTEST_IDLE_S if self.controller.phase is Phase.BUSY and self._may_idle() else math.inf
        )

    def _schedule(self) -> None:
        tasks = [task for task in (self._stopping, *self._errands, *(d.task for d in self.drives)) if task.running]
        self.deadline_s = min([self.controller.due_s, self._idle_due_s(), *(task.due_s for task in tasks)])
        self.needs_turn = bool(tasks)

    def _begin_burst(self, at_s: float) -> None:
        self._burst, self._burst_from_s, self._active_s = Counters(), at_s, at_s

    def _begin_idle(self) -> None:
        at_s, counts = self._active_s, self._burst
        burst = Burst(at_s - self._burst_from_s, counts.reads, counts.writes, counts.sectors)
        self.controller.tell(Idle(at_s, burst))
        wall_s = self.context.host.wall_s() - (self.context.now_s() - at_s)
        for drive in self.drives:
            drive.journal.begin(Period(at_s, at_s, wall_s, burst, drive.plan.settings.power, self.controller.timeout_s))
        self._touch()

    def _end(self, at_s: float, ending: Ending) -> None:
        if self.controller.phase is not Phase.BUSY:
            at_s = min(at_s, self.controller.due_s)  # no stop was made, so it ended before one was due
            self.controller.tell(Busy(at_s) if ending.finishes else Cut(at_s))
            for drive in self.drives:
                if drive.journal.period is not None:
                    drive.settle(drive.journal.period, at_s)
                drive.journal.end(at_s, ending)
                drive.journal.between_periods(at_s)
        self._begin_burst(at_s)
        self._touch()

    def _begin_stop(self, event: Quiet | Sleep) -> None:
        self._tell(event)
        for drive in self.drives:
            if drive.journal.period is not None:
                drive.journal.period.end_s = event.at_s
        self._stopping = Task(self._stop(asked=isinstance(event, Sleep)))

    def _stop(self, asked: bool) -> Steps[None]:
        miss = yield from stopping.stop(self.drives, self._save_first, lambda: self.controller.held, asked)
        now_s, budget = self.context.now_s(), self.controller.budget
        self._refusal = miss.why if miss else None
        # The command went out later than its token was taken, and a full bucket must not gain by the delay.
        if (miss is None or not miss.refund) and budget.per_day and budget.level_at(now_s) > budget.per_day - 1:
            self._tell(Cap(now_s, budget.per_day - 1))
        if miss is not None:
            self._tell(Failed(now_s, miss.retry_in_s, miss.refund))

    def _save_first(self) -> Steps[bool]:
        saved = yield from self._save(self)
        if not any(drive.look().moved for drive in self.drives):
            self._moved_s = None  # it was our own writing
        return saved

    def _wake(self, drives: list[Drive]) -> Steps[str | None]:
        jobs: list[tuple[str, Job[None]]] = []

        def room() -> bool:
            starting = {drive.info.device for drive in self.drives if drive.spinning_up}
            return len(starting | {device for device, job in jobs if not job.done}) < self.wake_at_once

        for drive in drives:
            if not drive.spinning_up and drive.port.still_there() and not self.context.dry_run:
                yield from self.context.until(room)
                jobs.append((drive.info.device, self.context.host.start(drive.port.wake)))
        yield from self.context.until(lambda: all(job.done for _, job in jobs))
        return next((f"{device} could not be read: {job.error}" for device, job in jobs if job.error), None)
