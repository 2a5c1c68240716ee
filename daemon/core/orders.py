"""Users' orders for a group, and starting its disks on purpose. Each order gets exactly one answer."""

import math
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from spinwise.daemon.core import vetoes
from spinwise.daemon.core.disk import Disk
from spinwise.daemon.core.events import Now, Reply, Wake
from spinwise.daemon.core.power import MAY_SLEEP, State
from spinwise.daemon.core.stopping import Stopping
from spinwise.learner.controller import Phase
from spinwise.learner.records import Ending

LONGEST_WAIT_FOR_QUIET_S = 5.0  # before an order to sleep is refused
LONGEST_ORDER_S = 240.0  # time for XFS to settle, or for a large array to start
INTERRUPTED = "it was unplugged or regrouped, or the service was interrupted"


class Pending(NamedTuple):
    order: Hashable
    verb: str
    given_s: float
    begun: bool = False


class Orders:
    def __init__(self, stopping: Stopping) -> None:
        self.group, self._stopping = stopping.group, stopping
        self.held = False  # by a user, or for hours awake
        self._hours_woke = False  # the present hours awake have started the disks
        self.waking: set[Disk] = set()  # those that are being read, to start them
        self._to_wake: list[Disk] = []
        self._error: str | None = None
        self._pending: list[Pending] = []
        self._moved_s = -math.inf  # when an order last began or ended

    @property
    def due_s(self) -> float:
        for pending in self._pending[:1]:
            waits = pending.verb == "sleep" and not (pending.begun or self.group.idle)
            quiet_s = max(pending.given_s, self._moved_s) + LONGEST_WAIT_FOR_QUIET_S if waits else math.inf
            return min(quiet_s, pending.given_s + LONGEST_ORDER_S)
        return math.inf

    def take(self, order: Hashable, verb: str, now_s: float) -> None:
        self._pending.insert(0 if verb == "hold" else len(self._pending), Pending(order, verb, now_s))

    def hold(self, held: bool, now: Now) -> None:
        self.held = held
        if held:
            self._stopping.call_off(vetoes.HELD, now)

    def keep_hours(self, awake: bool, now: Now) -> None:
        """Hours awake start the disks once, or else a disk's own timer would wear it out."""
        self._hours_woke &= awake
        down = [disk for disk in self.group.disks if disk.state in (*MAY_SLEEP, State.SLOW)]
        if awake and down and not (self._hours_woke or self.waking or self._stopping.attempt):
            self._hours_woke = True
            self.wake_now(down, now)

    def wake(self, disks: Iterable[Disk]) -> None:
        if not self.group.around.dry_run:
            self._to_wake += [disk for disk in disks if disk not in self._to_wake and disk not in self.waking]

    def on_woken(self, disk: Disk, error: str | None) -> None:
        self.waking.discard(disk)
        self._error = self._error or (error and f"{disk.info.device} could not be read: {error}")

    def interrupt(self) -> None:
        self._to_wake, self._hours_woke = [], False
        while self._pending:
            self._answer(INTERRUPTED)

    def proceed(self, now: Now) -> None:
        while self._pending and self._carry_on(self._pending[0], now):
            self._moved_s = now.s
        while self._to_wake:
            # Members that a request has already started count too, since they draw the same current.
            starting = self.waking | {disk for disk in self.group.disks if disk.state is State.SPINNING_UP}
            if self._to_wake[0] not in starting:
                if len(starting) >= self.group.around.wake_at_once or self._to_wake[0].changing:
                    return
                self.waking.add(self._to_wake[0])
                self.group.effects.append(Wake(self._to_wake[0].info.device))
            del self._to_wake[0]

    def _carry_on(self, pending: Pending, now: Now) -> bool:
        """Returns whether the first order has moved on."""
        group, stopping = self.group, self._stopping
        if now.s >= self.due_s:
            return self._answer("the disk has not answered" if pending.begun or group.idle else "it is in use")
        if stopping.attempt and (pending.verb != "wake" or stopping.attempt.routes):
            return False
        if pending.verb == "hold":
            return self._answer(None)
        if pending.verb == "clear":
            for disk in group.disks:
                disk.set_state(disk.spindle._replace(quirks=disk.spindle.quirks.forgiven()), now)
                disk.forgive()
            group.configure(now.s, always=True)  # which ends the controller's wait
            return self._answer(None)
        if pending.begun and pending.verb == "wake":
            return not (self._to_wake or self.waking) and self._answer(self._error)
        if pending.begun:
            return self._answer(stopping.refusal)
        if pending.verb == "wake":
            self.wake_now(group.disks, now)
        elif self.held or all(map(_sleeps, group.disks)):
            return self._answer("it is held awake" if self.held else None)
        elif not group.idle or any(disk.state is State.UNSEEN for disk in group.disks):
            return False
        else:
            if group.controller.phase is Phase.STOPPED:  # an idle period has one stop, so this gets its own
                group.cut(now.s, Ending.EXIT, now)
                group.begin_idle(now)
            stopping.begin(now, ordered=True)
        self._pending[0] = pending._replace(begun=True)
        return True

    def wake_now(self, disks: Iterable[Disk], now: Now) -> None:
        self._error = None
        self._stopping.finish(now, vetoes.IN_USE)
        self.group.end_idle(now.s, Ending.WAKE, now)
        self.wake(disks)

    def _answer(self, refusal: str | None) -> bool:
        pending = self._pending.pop(0)
        self.group.effects.append(Reply(pending.order, None if pending.verb == "hold" else refusal))
        return True


def _sleeps(disk: Disk) -> bool:
    """A disk that cannot be asked would be woken by the reading before another stop."""
    sleep = disk.spindle.sleep
    undisturbed = sleep.stopped and min(sleep.foreign_s, sleep.end_s) == math.inf
    return disk.state is State.ASLEEP or (disk.state is State.DOUBTFUL and undisturbed)
