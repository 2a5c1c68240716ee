"""Users' orders for a group, and starting its disks on purpose. Each order gets exactly one answer."""

import math
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from spinwise.daemon.core import questions, vetoes
from spinwise.daemon.core.disk import Disk
from spinwise.daemon.core.events import Now, Reply, Wake
from spinwise.daemon.core.stopping import Stopping
from spinwise.learner.controller import Phase
from spinwise.learner.records import Ending

LONGEST_WAIT_FOR_QUIET_S = 5.0  # An order to sleep is refused if the disk stays busy for this long.
LONGEST_ORDER_S = 240.0  # This leaves time for XFS to settle, for a trial, or for a large array to start.
INTERRUPTED = "it was unplugged or regrouped, or the service was interrupted"


class Pending(NamedTuple):
    order: Hashable
    verb: str
    given_s: float
    begun: bool = False


class Orders:
    def __init__(self, stopping: Stopping) -> None:
        self.group, self._stopping = stopping.group, stopping
        self.held = False  # A user holds the disks awake, or it is one of their hours awake.
        self.waking: set[Disk] = set()  # the disks that are being read in order to start them
        self._to_wake: list[Disk] = []
        self._wake_error: str | None = None
        self._woken_for_hours = False  # The present hours awake have started the disks.
        self._pending: list[Pending] = []  # Only the first is being carried out.
        self._moved_s = 0.0  # when an order last began or ended

    @property
    def due_s(self) -> float:
        """When the first order is given up."""
        if not self._pending:
            return math.inf
        pending = self._pending[0]
        latest_s = pending.given_s + LONGEST_ORDER_S
        if pending.verb == "sleep" and not (pending.begun or self.group.idle or self._stopping.trial):
            return min(latest_s, max(pending.given_s, self._moved_s) + LONGEST_WAIT_FOR_QUIET_S)
        return latest_s

    def take(self, order: Hashable, verb: str, now_s: float) -> None:
        """A hold goes before all other orders."""
        self._pending.insert(0 if verb == "hold" else len(self._pending), Pending(order, verb, now_s))

    def hold(self, held: bool, now: Now) -> None:
        self.held = held
        if held:
            self._stopping.call_off(vetoes.HELD, now)

    def keep_hours(self, awake: bool, now: Now) -> None:
        """Hours awake start the disks only once. Otherwise a disk whose own timer stops it would be worn out."""
        if not awake:
            self._woken_for_hours = False
            return
        down = [disk for disk in self.group.disks if questions.may_be_asleep(disk) or questions.is_slow(disk)]
        if down and not (self._woken_for_hours or self.waking or self._stopping.at_work):
            self._woken_for_hours = True
            self._wake_now(down, now)

    def wake(self, disks: Iterable[Disk]) -> None:
        """A trial wakes the disks itself, by commands that do no harm if they fail."""
        if not (self.group.around.dry_run or self._stopping.trial):
            self._to_wake += [disk for disk in disks if disk not in self._to_wake and disk not in self.waking]

    def on_woken(self, disk: Disk, error: str | None) -> None:
        self.waking.discard(disk)
        if error and not self._wake_error:
            self._wake_error = f"{disk.info.device} could not be read: {error}"

    def interrupt(self) -> None:
        self._to_wake, self._woken_for_hours = [], False
        while self._pending:
            self._answer(INTERRUPTED)

    def proceed(self, now: Now) -> None:
        while self._pending and self._carry_out(self._pending[0], now):
            self._moved_s = now.s
        while self._to_wake:
            # Members that a request has already started count too, since they draw the same current.
            disk, starting = self._to_wake[0], self.waking | set(filter(questions.is_waking, self.group.disks))
            if disk not in starting:
                if len(starting) >= self.group.around.wake_at_once or disk.changing:
                    return
                self.waking.add(disk)
                self.group.urgent_effects.append(Wake(disk.info.device))
            del self._to_wake[0]

    def _carry_out(self, pending: Pending, now: Now) -> bool:
        """Returns True if the order has begun or ended, and False if it has to wait."""
        attempt, trial = self._stopping.attempt, self._stopping.trial
        if now.s >= self.due_s:
            return self._answer("the disk has not answered" if pending.begun or self.group.idle else "it is in use")
        if trial:
            if pending.verb == "sleep" and trial.has_woken_disks:  # The stop was only a trial, so another follows.
                self._pending[0], self._moved_s = pending._replace(begun=False), now.s
            return False
        if attempt and (pending.verb != "wake" or attempt.deliveries):  # An order to wake calls off an unsent stop.
            return False
        match pending.verb:
            case "hold":
                return self._answer(None)
            case "clear":
                return self._clear(now)
            case "wake":
                return self._carry_out_wake(pending, now)
            case _:
                return self._carry_out_sleep(pending, now)

    def _clear(self, now: Now) -> bool:
        for disk in self.group.disks:
            disk.learn(now, **disk.quirks.forgiven()._asdict())
        self._stopping.forget_failures(now.s)
        self.group.configure(now.s, always=True)  # This ends the controller's own wait after a failure.
        return self._answer(None)

    def _carry_out_wake(self, pending: Pending, now: Now) -> bool:
        if not pending.begun:
            self._wake_now(self.group.disks, now)
            self._pending[0] = pending._replace(begun=True)
            return True
        if self._to_wake or self.waking:
            return False
        return self._answer(self._wake_error)

    def _carry_out_sleep(self, pending: Pending, now: Now) -> bool:
        group = self.group
        if pending.begun:
            return self._answer(self._stopping.refusal)
        if self.held:
            return self._answer(vetoes.HELD.why)
        # A disk that cannot be asked would be woken by the reading that comes before another stop.
        if all(map(questions.is_left_stopped, group.disks)):
            return self._answer(None)
        if not group.idle or any(map(questions.is_unseen, group.disks)):
            return False
        if group.controller.phase is Phase.STOPPED:  # An idle period has one stop, so this stop gets a new period.
            group.cut(now.s, Ending.EXIT, now)
            group.begin_idle(now)
        self._stopping.begin(now, ordered=True)
        self._pending[0] = pending._replace(begun=True)
        return True

    def _wake_now(self, disks: Iterable[Disk], now: Now) -> None:
        self._wake_error = None
        self._stopping.finish(now, vetoes.IN_USE)
        self.group.end_idle(now.s, Ending.WAKE, now)
        self.wake(disks)

    def _answer(self, refusal: str | None) -> bool:
        """Ends the first order. A hold is never refused."""
        pending = self._pending.pop(0)
        self.group.effects.append(Reply(pending.order, None if pending.verb == "hold" else refusal))
        return True
