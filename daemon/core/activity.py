"""Turns a change in a disk's counters into evidence: a request, or other programs' commands."""

from typing import NamedTuple

from spinwise.daemon.core import questions
from spinwise.daemon.core.disk import Disk, Sent, without_requests_in_flight
from spinwise.daemon.core.events import Now
from spinwise.daemon.core.foreign import ForeignCommands, include_others, request_commands, timed_out_beside, unended
from spinwise.daemon.core.power import Evidence
from spinwise.daemon.core.self_test import SelfTestWatch
from spinwise.daemon.core.wake_check import WakeCheck
from spinwise.daemon.host.counters import Commands, Sample, Stat
from spinwise.daemon.protocols.exchanges import Ask, Change
from spinwise.daemon.protocols.kinds import RUNTIME_PM, Kernel

LOOK_S = 1.05  # Looks are a little over a second apart, so that one look with no request shows an idle period.
SOON_S = 0.3  # The next look comes this soon while commands run, or a traced request is on its way to the counters.
PROMPT_S = 2.0  # Two looks that are closer together than this date a request well enough.
WRITE_BACK_SECTORS = 256  # Writing back reads up to this much too, which is not a use of the disk.


class Request(NamedTuple):
    """One or more requests that a look at the counters has shown."""

    began_s: float  # the likeliest time
    ends_wake: bool  # The first request after a sleep has ended.


class Activity:
    def __init__(self, disk: Disk, foreign: ForeignCommands, self_test: SelfTestWatch, wake: WakeCheck) -> None:
        self._disk, self._foreign, self._self_test, self._wake = disk, foreign, self_test, wake

    def on_counters(self, sample: Sample, change: Stat, now: Now) -> Request | None:
        disk, before, request = self._disk, self._disk.sample, None
        if before.suspended and not sample.suspended:
            self._self_test.expect_commands(1)  # Runtime PM has sent a start command.
        disk.take_sample(sample, now.s)
        if self._is_request(change):
            request = self._on_request(before, change, now)
        elif self._foreign.run or self._shows_commands(before, change):
            self._on_commands(before, now)
        self._wake.on_counters(self._foreign.run is not None, now)
        return request

    def on_exchange_ended(self, sent: Sent, sample: Sample, ours: Commands | None, now: Now) -> None:
        """`ours` counts the service's own commands. It is None if a program or the kernel has sent them."""
        disk = self._disk
        before = disk.sample
        counted = sample.commands.since(before.commands)
        disk.end_exchange()
        # A request that no look has shown yet keeps its command for that look, or it would seem to have failed.
        unseen = min(sample.counters.since(before.counters).completed, counted.done)
        disk.take_commands(sample.commands.plus(Commands(sent=-unseen, done=-unseen)))
        for_requests = request_commands(sent.counters, sample.counters)
        self._account_for(sent, ours, max(counted.sent - for_requests, 0), now)
        if ours:
            # Only a power query is sent to a sleeping disk, so only that can have waited behind a waking command.
            is_query = isinstance(sent.exchange, Ask)
            if is_query and timed_out_beside(counted, ours.sent + for_requests, now.s - sent.at_s):
                self._watch_for_harm(before, now)
                self._wake.on_foreign_timeout(now)
            self._wake.on_own_commands(ours)
        if disk.requests != sent.requests or sample.counters.since(sent.counters).moved:
            # A command beside the requests' own may have been a stop. Where ours are not counted, only the trace tells.
            others_may_have_come = counted.sent > ours.sent + for_requests if ours else not disk.around.traced
            if others_may_have_come:
                disk.observe(Evidence.MAY_HAVE_STOPPED, now)
            return
        # A command that ended meanwhile counts too, since ours may have waited behind it.
        others_came = ours is not None and max(counted.sent, counted.done) > ours.sent
        if others_came:  # The trace of those commands may not have been read yet.
            disk.observe(Evidence.MAY_HAVE_STOPPED, now)
        if (others_came or unended(counted) > 0) and not sample.counters.in_flight:
            self._foreign.on_commands_beside_ours(max(unended(counted), 0), sent.at_s, now)

    def _account_for(self, sent: Sent, ours: Commands | None, counted: int, now: Now) -> None:
        """Tells the self-test watch how many of the commands that came during an exchange were the service's own."""
        self._self_test.expect_commands(ours.sent if ours else counted)
        if ours is None and isinstance(sent.exchange, Change) and not self._disk.around.traced:
            usual = 2 if Kernel.SUSPEND in sent.exchange.messages else 1  # Runtime PM flushes the disk's cache first.
            if counted > usual:
                self._self_test.on_extra_commands_in_stop(now.s)

    def on_resumed(self, sample: Sample, now: Now) -> None:
        """The machine has resumed. What the counters show may be from before the suspend, so it proves nothing."""
        self._disk.take_sample(without_requests_in_flight(sample), now.s)
        self._foreign.forget()
        self._wake.forget()
        self._disk.observe(Evidence.RESUMED, now)

    def _is_request(self, change: Stat) -> bool:
        if not change.moved:
            return False
        if change.sectors or change.in_flight:
            return True
        # A flush with nothing to write wakes some disks and not others. So a resting disk is asked, if it can be.
        return questions.is_ready(self._disk) or not questions.can_be_asked(self._disk)

    def _shows_commands(self, before: Sample, change: Stat) -> bool:
        """A bare flush counts as a command here. Nothing counts while the service's own commands are out."""
        disk = self._disk
        if disk.sent:
            return False
        return change.moved or disk.sample.resuming or disk.sample.commands.sent != before.commands.sent

    def _on_commands(self, before: Sample, now: Now) -> None:
        disk = self._disk
        self._watch_for_harm(before, now)
        run = self._foreign.on_counters(before, now)
        if run.timed_out:
            self._wake.on_foreign_timeout(now)
        if disk.sample.resuming and disk.quirks.route == RUNTIME_PM and not questions.is_turning(disk):
            self._wake.begin(before, now)
            disk.observe(Evidence.REQUEST, now, since_s=run.since_s)

    def _watch_for_harm(self, before: Sample, now: Now) -> None:
        """Another program's command may be waking the disk."""
        if questions.may_be_asleep(self._disk) and not self._wake.is_watching:
            self._wake.begin(before, now)

    def _on_request(self, before: Sample, change: Stat, now: Now) -> Request:
        disk = self._disk
        # The request came between these two times. While runtime PM starts a disk, only the start command shows it.
        after_s, by_s, start_wait_s = now.looked_s, now.s, 0.0
        if self._foreign.run and (run := self._foreign.on_counters(before, now)).waited_s:
            after_s, by_s, start_wait_s = run.since_s, run.first_s, run.waited_s
        self._date_use(before, change, now)
        self._foreign.forget()
        disk.count_request(is_use=change.read_sectors > (WRITE_BACK_SECTORS if change.writes else 0))
        is_stuck = before.counters.in_flight and not change.completed
        if questions.is_resting(disk) and not is_stuck:
            if questions.is_slow(disk):
                self._wake.forget()
            else:
                self._wake.begin(before, now)
            disk.observe(Evidence.REQUEST, now, since_s=after_s + min(by_s - after_s, 1.0) / 2)
        ends_wake = self._wake.on_request(start_wait_s, by_s - after_s <= PROMPT_S, now)
        # A burst's end is dated from a look, which is half a look late on average, so its beginning is dated alike.
        return Request(min((after_s + by_s + LOOK_S) / 2, by_s), ends_wake)

    def _date_use(self, before: Sample, change: Stat, now: Now) -> None:
        """A request shows that the disk spins, unless a stop may have followed it."""
        disk = self._disk
        # A stop waits behind the requests that are in flight, so only a request that begins later can undo it.
        none_has_begun = change.completed + change.in_flight <= before.counters.in_flight
        stop_may_be_last = none_has_begun and disk.spindle.used_s is None
        # The trace is also read between two looks, so it can show a stop before the counters show an earlier request.
        has_just_had_stop = self._foreign.run is not None and self._foreign.run.ends_with_stop
        if stop_may_be_last or has_just_had_stop or self._has_unseen_commands(before):
            disk.observe(Evidence.MAY_HAVE_STOPPED, now)
        elif change.in_flight or now.s - now.looked_s < PROMPT_S:
            disk.observe(Evidence.REQUEST_DATED, now)
        else:
            disk.observe(Evidence.REQUEST_DATED, now, since_s=now.looked_s)

    def _has_unseen_commands(self, before: Sample) -> bool:
        """True if only the counts show other programs' commands. Runtime PM's start command is not one of those."""
        disk = self._disk
        if disk.around.traced or before.suspended:
            return False
        commands = disk.sample.commands.since(before.commands)
        return include_others(commands, Commands(), before.counters, disk.sample.counters)
