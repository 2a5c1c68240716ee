"""Disks that sleep together under one controller: an array, or far more often a single disk.

This keeps their bursts and idle periods, which are told to the controller and written to each member's log.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from spinwise.daemon.config.selection import Plan, strictest
from spinwise.daemon.core import questions
from spinwise.daemon.core.activity import LOOK_S
from spinwise.daemon.core.disk import Disk
from spinwise.daemon.core.events import Effect, Now, Retrace, Surroundings
from spinwise.daemon.host.counters import Stat
from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.tracing.suspects import Command, Suspects
from spinwise.daemon.tracing.tracer import Who
from spinwise.learner.controller import Controller, Phase
from spinwise.learner.events import Burst, Busy, Configure, Cut, Event, Failed, Idle, Quiet
from spinwise.learner.records import LONG_BURST_S, UNKNOWN, Cause, Ending, Period
from spinwise.learner.settings import Settings

NOBODY = Cause(UNKNOWN, "", "", True)
# The tracer's write-back time covers three rounds: the data, the journal's record of it, and the journal's checkpoint.
WRITE_BACK_ROUNDS = 3


class CachedWrite(NamedTuple):
    """A program's write that has only reached the page cache."""

    at_s: float
    writeback_s: float  # how long the kernel may go on writing after it


class Group:
    def __init__(self, disks: Sequence[Disk], controller: Controller, now_s: float) -> None:
        self.disks, self.controller = disks, controller
        self.around = Surroundings()
        self.effects: list[Effect] = []
        self.urgent_effects: list[Effect] = []  # These go before the disks' own, since a request is waiting for them.
        self.suspects = Suspects()
        self.burst, self.burst_from_s = Stat(), now_s
        self.active_s = now_s  # when that burst last went on, which is when the present idle period began
        self.requested_s: float | None = None  # when a request was last seen
        self.written_s: float | None = None  # when a write was last seen
        self.ours_until_s = 0.0  # I/O up to this time may be the log's own.
        self._cached_write: CachedWrite | None = None  # the latest that the trace has shown since the last flush
        self.ending, self.waker = UNKNOWN, UNKNOWN  # what ended the last period, and which program
        self.configured: list[Settings] = []

    @property
    def idle(self) -> bool:
        return self.controller.phase is not Phase.BUSY

    def follow(self, plans: Mapping[str, tuple[DiskInfo, Plan]], around: Surroundings, now: Now) -> None:
        self.around = around
        spindles: set[str] = set()
        for disk in self.disks:
            disk.follow(*plans[disk.info.device], around, now)
            disk.accounts.count_as(counted_elsewhere=not spindles.isdisjoint(disk.info.spindles))
            spindles |= disk.info.spindles

    def take_effects(self) -> list[Effect]:
        effects: list[Effect] = []
        for waiting in (self.urgent_effects, *(disk.effects for disk in self.disks), self.effects):
            effects += waiting
            waiting.clear()
        return effects

    def settings(self) -> list[Settings]:
        shared = strictest(disk.plan.settings for disk in self.disks)
        return [disk.plan.settings.but(**shared) for disk in self.disks]

    def configure(self, now_s: float, always: bool = False) -> None:
        """Takes up the members' plans."""
        if (each := self.settings()) != self.configured or always:
            self.configured = each
            self.controller.tell(Configure(now_s, each[0]))
            for disk, settings in zip(self.disks, each, strict=True):
                disk.log.record(Configure(now_s, settings))  # Each disk's log has that disk's own watts.
            self._note_timeout()

    def tell(self, event: Event) -> None:
        """Tells the controller and the log of any event but those that begin and end an idle period."""
        stop = self.controller.tell(event)
        for disk in self.disks:
            disk.log.record(event)
            if stop:
                disk.log.revise(end_s=event.at_s)  # The period has lasted at least this long.
        self._note_timeout()

    def expect_writes(self, until_s: float) -> None:
        self.ours_until_s = until_s

    def begin_burst(self, at_s: float, earliest_s: float) -> None:
        """The burst is dated `at_s`, and may have begun at any time from `earliest_s`."""
        self.suspects.begin_burst(earliest_s, idle_from_s=self.active_s)
        self.burst, self.burst_from_s, self.active_s = Stat(), at_s, at_s

    def extend_burst(self, change: Stat, now_s: float) -> None:
        self.burst, self.active_s, self.requested_s = self.burst.plus(change), now_s, now_s
        if change.write_sectors:
            self.written_s = now_s

    def on_cached_write(self, at_s: float, writeback_s: float) -> None:
        self._cached_write = CachedWrite(at_s, writeback_s)

    def on_flushed(self) -> None:
        self._cached_write = None
        self.effects.append(Retrace())  # A large flush switches the trace off, as a burst does.

    def may_hold_writes(self, now_s: float) -> bool:
        """True if the trace has shown a write to the page cache that the kernel may not have written back yet."""
        if (write := self._cached_write) is None:
            return False
        if self.written_s is not None and self.written_s >= write.at_s:
            return now_s < write.at_s + write.writeback_s / WRITE_BACK_ROUNDS
        # A write that has not come in all that time was bound for another disk, or only changed a `lazytime` date.
        return now_s < write.at_s + write.writeback_s

    def begin_idle(self, now: Now) -> None:
        """The period is dated from the last look that saw a request, so that no stop can come early."""
        self._begin_idle(now, names_its_burst=self._is_unlogged_burst())

    def _is_unlogged_burst(self) -> bool:
        """True for a long burst that follows no finished period, which would have had the burst's programs."""
        period = self.disks[0].log.period
        return self.active_s - self.burst_from_s >= LONG_BURST_S and (period is None or not period.finished)

    def _begin_idle(self, now: Now, names_its_burst: bool) -> None:
        self._blame()
        causes = self.busy_with() if names_its_burst else ()
        at_s, counts = self.active_s, self.burst
        burst = Burst(at_s - self.burst_from_s, counts.reads, counts.writes, counts.sectors)
        self.controller.tell(Idle(at_s, burst))
        wall_s, timeout_s = now.wall_s - (now.s - at_s), self.controller.timeout_s
        for disk in self.disks:
            power = disk.plan.settings.power
            disk.log.begin(Period(at_s, at_s, wall_s, burst, power, timeout_s, causes=causes, dry=self.controller.dry))
        self.effects.append(Retrace())

    def end_idle(self, at_s: float, ending: Ending, now: Now, waker: Who | None = None) -> None:
        """Ends the idle period. During a burst there is none, and this does nothing."""
        controller = self.controller
        if not self.idle:
            return
        if ending is Ending.REQUEST and at_s <= self.ours_until_s and controller.phase is Phase.IDLE:
            ending = Ending.SAVE
        at_s = max(at_s, *(disk.log.open.end_s for disk in self.disks if disk.log.open), self.active_s)
        # A request is dated between two looks, so it may have come before a stop that fell due between them.
        if at_s <= controller.due_s + LOOK_S:
            at_s = min(at_s, controller.due_s)
        elif ending.finishes:  # The service was held up, and a replay must not make the stop that it missed.
            self.tell(Quiet(at_s))
            self.tell(Failed(at_s, retry_in_s=0.0, refund=True))
        controller.tell(Busy(at_s) if ending.finishes else Cut(at_s))
        self.begin_burst(at_s, min(at_s, now.looked_s))
        if ending is Ending.REQUEST and (command := self._waking_command(at_s)):
            ending, waker = Ending.COMMAND, command.who
        for disk in self.disks:
            disk.accounts.close(disk.spindle, at_s, ending, disk.plan.settings, now)
        first = next((cause for cause in self._blame(waker) if cause.first), NOBODY)
        self.ending, self.waker = ending, first.program
        for disk in self.disks:
            period = disk.log.period
            has_slept = period is not None and (period.stopped or period.asleep_s > 0)
            # A command that wakes one member of an array leaves the others asleep.
            has_woken = ending.finishes and (ending is not Ending.COMMAND or questions.is_turning(disk))
            if has_slept and has_woken:
                disk.accounts.tally.count_wake(ending, first, at_s)
            if has_slept or (period and period.slow_s):
                disk.note(at_s)
            disk.log.between_periods(at_s, controller)

    def cut(self, at_s: float, ending: Ending, now: Now) -> None:
        """Watching ends. A burst that is going on gets a period of no length, so that the log has it."""
        if not self.idle and self.burst.completed:
            self._begin_idle(now, names_its_burst=True)
        self.end_idle(at_s, ending, now)
        self.begin_burst(now.s, now.s)

    def busy_with(self) -> tuple[Cause, ...]:
        """The programs in the present burst, as causes for the period that will follow it."""
        return tuple(replace(cause, first=False, earlier=True) for cause in self.suspects.requesters(self.active_s))

    def _waking_command(self, at_s: float) -> Command | None:
        """The command for which the stopped disk was already spinning up when the first request came."""
        period = self.disks[0].log.open
        if period is None or not period.stopped or period.stop_s is None:
            return None
        return self.suspects.waking_command(max(period.stop_s, self.disks[0].sleep.from_s or 0.0), at_s)

    def _blame(self, waker: Who | None = None) -> tuple[Cause, ...]:
        """Who ended the last period, as far as that has been seen."""
        period = self.disks[0].log.period
        if not self.suspects or period is None or not period.finished:
            return ()
        known_asleep_s = min(disk.sleep.confirmed_s or period.start_s for disk in self.disks)
        causes = self.suspects.causes(period, known_asleep_s, self.active_s)
        if period.ended_by is Ending.COMMAND and (waker or period.causes):
            blamed = waker.program if waker else next((c.program for c in period.causes if c.first), None)
            if blamed:
                causes = tuple(replace(c, first=c.program == blamed and c.kind == "command") for c in causes)
        causes += tuple(cause for cause in period.causes if cause.earlier)
        for disk in self.disks:
            disk.log.blame(causes)
        return causes

    def _note_timeout(self) -> None:
        """New settings change a period's timeout, but not once it has led to a stop."""
        if self.controller.phase is not Phase.IDLE:
            return
        for disk in self.disks:
            if disk.log.open and disk.log.open.timeout_s != self.controller.timeout_s:
                disk.log.revise(timeout_s=self.controller.timeout_s)
