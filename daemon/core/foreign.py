"""Commands that other programs send to a disk, such as smartd's and hdparm's. They move no counter of requests.

The kernel counts such commands, and with tracing it also shows what each one is and who sent it. A program usually
sends several, so they are collected into a run, which is judged as a whole once there is a lull.
"""

from typing import NamedTuple

from spinwise.daemon.core import evidence, questions
from spinwise.daemon.core.disk import Disk
from spinwise.daemon.core.events import Now
from spinwise.daemon.core.power import Evidence
from spinwise.daemon.host.counters import Commands, Sample, Stat
from spinwise.daemon.protocols.commands import Action
from spinwise.daemon.protocols.exchanges import TrialWake
from spinwise.daemon.quirks import STRIKES
from spinwise.daemon.tracing.tracer import Sighting, Who
from spinwise.learner.settings import DAY_S

LULL_S = 0.6  # The commands of one program are closer together than this.
LONGEST_RUN_S = 60.0
# libata counts every rejected ATA command as a timeout. A rejection comes at once, so a command has really timed out
# only if it was seen to be waiting for this long. drivetemp allows a command one second on Linux 6.1.
SHORTEST_TIMEOUT_S = 0.5


class Run(NamedTuple):
    """Other programs' commands, up to a lull in them."""

    since_s: float  # the last moment before the first command
    first_s: float  # when the first was seen
    last_s: float
    pending: int = 0  # how many have not ended
    pending_s: float = 0.0  # since when a command has been pending, with none ending
    waited_s: float = 0.0  # the longest that a command has taken
    seen_waiting_s: float = 0.0  # how long that pending command had waited at the last look
    timed_out: bool = False
    resumed: bool = False  # Runtime PM had suspended the disk, and has started it.
    for_request: bool = False  # Runtime PM is starting the disk for a traced request that the counters do not show yet.
    # The trace shows the rest.
    actions: frozenset[Action] = frozenset()
    unanswered_s: float | None = None  # when the oldest command was sent that has not been seen to succeed
    ends_with_stop: bool = False
    waker: Who | None = None  # who sent the first command that may wake a disk

    def after_look(self, before: Sample, after: Sample, now_s: float) -> "Run":
        commands = after.commands.since(before.commands)
        pending = max(self.pending + unended(commands), int(after.resuming))
        pending_s = self.pending_s if self.pending and not commands.done else now_s
        return self._replace(
            last_s=now_s if pending or any(commands) else self.last_s,
            pending=pending,
            pending_s=pending_s,
            seen_waiting_s=now_s - pending_s if pending else 0.0,
            waited_s=max(self.waited_s, now_s - self.pending_s) if self.pending else self.waited_s,
            timed_out=self.timed_out or self._has_timed_out(commands, now_s),
            resumed=self.resumed or (before.suspended and not after.suspended),
            unanswered_s=None if commands.timeouts else self.unanswered_s,
        )

    def _has_timed_out(self, commands: Commands, now_s: float) -> bool:
        if not commands.timeouts or self.seen_waiting_s < SHORTEST_TIMEOUT_S:
            return False
        if not commands.sent:
            return True
        # The new command is the kernel's retry, or else the slow one has succeeded and the new one has been rejected.
        return self.unanswered_s is not None and now_s - self.unanswered_s >= SHORTEST_TIMEOUT_S

    def is_over(self, now_s: float) -> bool:
        if now_s >= self.first_s + LONGEST_RUN_S:
            return True
        return now_s >= self.last_s + LULL_S and not self.for_request


class ForeignCommands:
    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self.run: Run | None = None
        self.waker: Who | None = None  # who sent the last run, if it may have woken the disk

    def on_counters(self, before: Sample, now: Now) -> Run:
        """The counters show commands and no request."""
        self.run = self._run(now.looked_s, now).after_look(before, self._disk.sample, now.s)
        return self.run

    def on_commands_beside_ours(self, pending: int, since_s: float, now: Now) -> None:
        """Another program has sent commands during the service's own exchange, and so many have not ended."""
        self.run = self._run(since_s, now)._replace(pending=pending, pending_s=now.s)

    def on_traced_command(self, seen: Sighting, action: Action, now: Now) -> None:
        """The trace shows each command twice: when it is sent, and when it has ended."""
        disk = self._disk
        if self._is_sent_for_us(action):
            return
        run = self._run(seen.at_s, now)._replace(last_s=now.s)
        is_lost, has_ended = not seen.cdb, seen.ok is not None
        if action is Action.STOP:
            disk.observe(Evidence.MAY_HAVE_STOPPED, now)
        if seen.who and not has_ended:
            disk.accounts.tally.count_command(*seen.who, action, seen.at_s)
        elif seen.who:
            disk.accounts.tally.end_command(seen.who.program, seen.at_s)
        if not (run.waker or is_lost or action in evidence.HARMLESS):
            run = run._replace(waker=seen.who)
        if seen.ok:
            run = run._replace(unanswered_s=None)
        elif not has_ended and run.unanswered_s is None:
            run = run._replace(unanswered_s=seen.at_s)
        if has_ended or is_lost:
            done = Action.IDENTIFY if seen.ok is False else action  # A command that failed has done nothing.
            run = run._replace(actions=run.actions | {done})
            if done not in evidence.HARMLESS:
                run = run._replace(ends_with_stop=done is Action.STOP)
        self.run = run

    def on_traced_request(self, at_s: float, now: Now) -> None:
        """On a busy machine, the request may reach the disk seconds after runtime PM's start command has ended."""
        if self._disk.sample.suspended or self._disk.sample.resuming:
            self.run = self._run(at_s, now)._replace(for_request=True)

    def forget(self) -> None:
        """A request or a resume has come, after which the commands no longer decide whether the disk spins."""
        self.run = self.waker = None

    def end_run(self, now: Now) -> Evidence | None:
        """Gives the disk the evidence of the run, and returns that."""
        assert self.run is not None
        disk, run, self.run = self._disk, self.run, None
        if not disk.around.traced:
            disk.observe(Evidence.MAY_HAVE_STOPPED, now)
        found = evidence.evidence_in_commands(disk, run.actions, run.waited_s, run.resumed)
        if found is None:
            return None
        if disk.quirks.monitored and questions.is_ready(disk) and now.s >= disk.quirks.judged_s + DAY_S:
            # Once a day, one more stop shows whether the monitor still wakes the disk.
            disk.learn(now, monitor_wakes=STRIKES - 1)
        self.waker = run.waker
        disk.observe(found, now, since_s=run.since_s)
        return found

    def observe_final_stop(self, now: Now) -> None:
        """The run ended with a stop, so a wake that its earlier commands showed does not show that the disk spins."""
        self._disk.observe(Evidence.MAY_HAVE_STOPPED, now)
        if not questions.can_be_asked(self._disk):
            self._disk.observe(Evidence.FOREIGN_STOP, now)

    def _run(self, since_s: float, now: Now) -> Run:
        return self.run or Run(since_s, now.s, now.s)

    def _is_sent_for_us(self, action: Action) -> bool:
        """Under runtime PM, it is the kernel that sends the service's stop, and the start in a trial."""
        disk = self._disk
        if action is Action.STOP:
            return questions.is_stopping(disk)
        if action is Action.IDENTIFY:  # The kernel checks a removable medium whenever the service closes the device.
            return disk.info.removable and disk.sent is not None
        return action is Action.START and disk.sent is not None and isinstance(disk.sent.exchange, TrialWake)


def request_commands(before: Stat, after: Stat) -> int:
    """The most commands that requests can have sent between two readings. Any more are somebody's own commands.

    When several requests are in flight, some may still wait in the kernel's queue. So only one of those that were in
    flight before is taken to have had its command already, and a busy disk raises no false alarm.
    """
    change = after.since(before)
    writes_and_flushes = change.writes + change.flushes
    if not change.write_sectors:  # A bare flush is one command, and is counted both as a write and as a flush.
        writes_and_flushes = max(change.writes, change.flushes)
    return max(change.reads + writes_and_flushes + after.in_flight - min(before.in_flight, 1), 0)


def include_others(commands: Commands, ours: Commands, before: Stat, after: Stat) -> bool:
    """True if more commands have been sent, or have ended, than the service's own and the requests explain."""
    if not (commands.sent or commands.done):
        return False
    for_requests = request_commands(before, after)
    return commands.sent > ours.sent + for_requests or commands.done > ours.done + for_requests + before.in_flight


def timed_out_beside(commands: Commands, explained: int, took_s: float) -> bool:
    """True if another program's command timed out while one of the service's waited `took_s` behind it.

    `explained` counts the commands of the service and of requests. If there were more other commands than timeouts,
    a slow one may have succeeded, and libata have counted the rejection of the next.
    """
    return 0 < commands.sent - explained <= commands.timeouts and took_s >= SHORTEST_TIMEOUT_S


def unended(commands: Commands) -> int:
    """On Linux 6.1, a command that libata rejects is counted as timed out and never as done."""
    return commands.sent - commands.done - commands.timeouts
