"""Watches a disk's wake: how long its first request waits, and whether the wake does harm.

The wait goes to `power.py` as evidence, where it settles the sleep's credit. Harm is a failed request, a timeout, a
reset, a disk that drops off its bus, or an array that loses a member. A pool can drop a disk for any of these, so a
disk that came to harm after the service's own stop is banned: it is not stopped again until its owner says so.
"""

import math

from spinwise.daemon.core import questions
from spinwise.daemon.core.disk import Disk
from spinwise.daemon.core.events import Check, Conditions, Now
from spinwise.daemon.core.power import Evidence
from spinwise.daemon.host.counters import Commands, Sample

LONGEST_SPIN_UP_S = 300.0  # By then the kernel has given up on a request, or never will.
RESET_NEWS_S = 1.0  # udev tells of a reset this long after the request that met it, at most.
MOST_CACHED_REQUESTS = 64  # A drive's cache does not serve more requests than this in a row.
# libata counts every rejected ATA command as a timeout. A real timeout makes its request wait for 30 s.
SHORTEST_TIMEOUT_S = 25.0
# An array drops a member only after some retries, so it is checked at each of these times after the disk turns.
ARRAY_CHECKS_S = (2.0, 10.0, 30.0, 90.0, LONGEST_SPIN_UP_S)
SPIN_UP_SPREAD_S = 1.0  # Two spin-ups of one disk differ by about this much.

# These are stored in `Quirks.harm`, and `status` completes each with "when it woke".
FAILED_REQUEST = "a request failed"
RESET = "it timed out or was reset"
DROPPED_OFF = "it dropped off its bus"
LOST_MEMBER = "its array had lost a member"
MEMBER_HARMED = "a member of its array failed"
NO_START = "it did not start"


class WakeCheck:
    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._before: Sample | None = None  # the counters before the wake, for as long as it could still go wrong
        self._served_s: float | None = None  # when the wake's first request ended
        self._was_mounted: bool | None = None  # before the sleep
        self._checks_s: list[float] = []  # when the conditions are to be checked again
        self._checked_until_s: float | None = None  # the time of the array's last check after this wake

    @property
    def due_s(self) -> float:
        woke_s = self._disk.sleep.woke_s
        give_up_s = woke_s + LONGEST_SPIN_UP_S if woke_s is not None and questions.is_waking(self._disk) else math.inf
        return min(give_up_s, self._checks_s[0]) if self._checks_s else give_up_s

    @property
    def is_watching(self) -> bool:
        return self._before is not None

    def on_stop_sent(self, now: Now) -> None:
        """The array's state is stored, since the wake may come at a shutdown, or while the service restarts."""
        conditions = self._disk.conditions or Conditions()
        self._before, self._was_mounted, self._checks_s, self._checked_until_s = None, conditions.mounted, [], None
        if self._disk.info.arrays:
            self._disk.learn(now, missing_at_stop=conditions.missing_members)

    def begin(self, before: Sample, now: Now) -> None:
        """A request or another program's command has come to a disk that may be asleep."""
        self._before, self._served_s = before, None
        if self._disk.sleep.stopped and self._was_mounted:  # The wake may be that of an unmount.
            self._checks_s.insert(0, now.s)

    def forget(self) -> None:
        """The disk was only slow, or the machine has resumed, so there is no wake to watch."""
        self._before = None

    def on_own_commands(self, ours: Commands) -> None:
        """The service's own commands are left out of the counts, or their success would hide a request's failure."""
        if self._before:
            self._before = self._before._replace(commands=self._before.commands.plus(ours))

    def on_request(self, start_wait_s: float, start_is_dated: bool, now: Now) -> bool:
        """Returns True if the wake's first request has just ended.

        While runtime PM starts a disk, the counters show no request. `start_wait_s` is how long that start took, and
        `start_is_dated` is False if it may have begun long before it was seen.
        """
        disk = self._disk
        if self._before is None:
            return False
        served = disk.sample.counters.since(self._before.counters)
        first_has_ended = questions.is_waking(disk) and served.completed > 0
        if first_has_ended:
            self._served_s = now.s
            speed_tells = served.sectors > 0 and (start_is_dated or not self._before.suspended)
            disk.observe(Evidence.SERVED, now, waited_s=max(served.stall_s, start_wait_s), needs_platters=speed_tells)
        more_than_cached = served.completed >= MOST_CACHED_REQUESTS and not disk.probe_policy.on_trust
        if more_than_cached and disk.spindle.wake_is_presumed:
            disk.observe(Evidence.PROVEN_SPINNING, now)
        return first_has_ended

    def on_counters(self, commands_are_running: bool, now: Now) -> None:
        """Judges the wake, once neither a request nor a command is under way."""
        disk, woke_s = self._disk, self._disk.sleep.woke_s
        if woke_s is not None and now.s >= woke_s + LONGEST_SPIN_UP_S and questions.is_waking(disk):
            disk.observe(Evidence.NO_COMPLETION, now)
        busy = commands_are_running or disk.sent or disk.sample.counters.in_flight or questions.is_waking(disk)
        if self._before is None or busy:
            return
        has_woken = disk.sleep.stopped and not (questions.is_left_stopped(disk) or questions.is_stopping(disk))
        harm = harm_in(self._before, disk.sample) if has_woken else None
        if harm:
            self.ban(harm, now)
        if harm or not has_woken or self._is_over(now.s):
            self._before = None

    def on_foreign_timeout(self, now: Now) -> None:
        """Another program's command has timed out, as drivetemp's does when it has to wait for a spin-up."""
        if self._before and self._disk.sleep.stopped:
            self.ban(RESET, now)

    def on_checked(self, conditions: Conditions, now: Now) -> None:
        if self._was_mounted is None:  # The sleep began under an earlier run of the service.
            self._was_mounted = conditions.mounted
        if (missing_at_stop := self._disk.quirks.missing_at_stop) is None:
            return
        if conditions.missing_members > missing_at_stop:
            self.ban(LOST_MEMBER, now)
        if self._checked_until_s is not None and now.s >= self._checked_until_s:
            self._disk.learn(now, missing_at_stop=None)

    def on_unplugged(self, now: Now) -> None:
        disk = self._disk
        if questions.is_waking(disk) and disk.sleep.stopped and not self._may_have_been_pulled(now):
            self.ban(DROPPED_OFF, now)

    def on_swapped(self, now: Now) -> None:
        """If the disk has not been read since its last stop, the wake that followed that stop was another disk's."""
        quirks = self._disk.quirks
        if quirks.stops_unread and quirks.starts is not None:
            self._disk.learn(now, harm=None, fast_wakes=0)

    def proceed(self, now: Now) -> None:
        array_is_unchecked = self._disk.quirks.missing_at_stop is not None and self._checked_until_s is None
        if array_is_unchecked and questions.is_turning(self._disk):
            self._checks_s += [now.s + after_s for after_s in ARRAY_CHECKS_S]
            self._checked_until_s = self._checks_s[-1]
        if self._checks_s and now.s >= self._checks_s[0]:
            self._checks_s = [at_s for at_s in self._checks_s if at_s > now.s]
            self._disk.effects.append(Check())

    def ban(self, harm: str, now: Now) -> None:
        """The disk's own first harm is the one that `status` names."""
        if self._disk.quirks.harm in (None, MEMBER_HARMED):
            self._disk.learn(now, harm=harm)

    def _is_over(self, now_s: float) -> bool:
        if questions.is_ready(self._disk) and self._disk.spindle.wake_is_presumed:
            return False  # After a fast request, the platters may yet have to start.
        return self._served_s is None or now_s >= self._served_s + RESET_NEWS_S

    def _may_have_been_pulled(self, now: Now) -> bool:
        """True if the disk's owner has unmounted it, or its request was due to end between the last two looks."""
        disk = self._disk
        if self._was_mounted and disk.conditions and not disk.conditions.mounted:
            return True
        if disk.quirks.spin_up_s is None or disk.sleep.end_s is None:
            return False
        ready_s = disk.sleep.end_s + disk.quirks.spin_up_s
        return now.looked_s - 2 * SPIN_UP_SPREAD_S <= ready_s <= now.s + SPIN_UP_SPREAD_S


def harm_in(before: Sample, after: Sample) -> str | None:
    """What the counters show to have gone wrong between two samples."""
    commands, change = after.commands.since(before.commands), after.counters.since(before.counters)
    if after.resets > before.resets or (commands.timeouts and change.stall_s >= SHORTEST_TIMEOUT_S):
        return RESET
    # An error alone shows nothing, since the kernel counts the answer to an ATA query as one. A request has failed only
    # if more requests have ended than commands have succeeded. Several flushes may share one command.
    writes = 1 if change.flushes else change.writes
    requests = min(change.reads, change.read_sectors) + min(writes, change.write_sectors)
    succeeded = max(commands.sent, commands.done) - commands.errors  # A command may have been waiting already.
    if before.suspended:  # Runtime PM has also sent a start command.
        succeeded -= 1
    return FAILED_REQUEST if commands.errors and requests > succeeded else None
