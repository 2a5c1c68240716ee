"""What a change in a disk's counters means: a request, another program's commands, or a wake that went wrong."""

from typing import NamedTuple

from spinwise.daemon.host.counters import Sample, Stat
from spinwise.daemon.protocols.commands import Action
from spinwise.daemon.tracing.tracer import Who

LULL_S = 0.6  # between the commands of one program
LONGEST_RUN_S = 60.0
# libata counts every rejected ATA command as a timeout. A real one makes its request wait for 30 s.
SHORTEST_TIMEOUT_S = 25.0


class ForeignCommands(NamedTuple):
    """Commands that are not ours, until there is a lull in them."""

    since_s: float  # the last moment before them
    first_s: float
    last_s: float
    pending: int = 0
    pending_s: float = 0.0  # since when
    waited_s: float = 0.0  # the longest that one has taken
    resumed: bool = False  # the kernel had suspended the disk, and started it for them
    for_request: bool = False  # the kernel starts it for one that was traced, and that the counters are yet to show
    actions: frozenset[Action] = frozenset()  # as far as they are traced
    waker: Who | None = None  # who sent the first that may wake a disk

    def heard(self, before: Sample, after: Sample, now_s: float) -> "ForeignCommands":
        commands = after.commands.since(before.commands)
        # On Linux 6.1 a command that libata rejects is counted as timed out, and never as done.
        pending = max(self.pending + commands.sent - commands.done - commands.timeouts, after.resuming)
        return self._replace(
            last_s=now_s if pending or any(commands) else self.last_s,
            pending=pending,
            pending_s=self.pending_s if self.pending and not commands.done else now_s,
            waited_s=max(self.waited_s, now_s - self.pending_s) if self.pending else self.waited_s,
            resumed=self.resumed or (before.suspended and not after.suspended),
        )

    def is_over(self, now_s: float) -> bool:
        return now_s >= self.first_s + LONGEST_RUN_S or (now_s >= self.last_s + LULL_S and not self.for_request)


def is_request(before: Sample, after: Sample, change: Stat, flush_counts: bool, own: bool) -> bool:
    """Whether a change is real I/O and not just commands. In doubt it is. `own`: ours have just been sent."""
    if not change.moved:
        return False
    if change.only_tiny_reads and not before.counters.in_flight:
        if not change.read_sectors or (own and change.some_empty_reads):
            return False
        # A disk that is handed on whole, as to a virtual machine, moves no layer's counter either.
        if before.layer_reads is not None and before.layer_reads == after.layer_reads:
            return not (own or after.layered)
    return bool(change.sectors or change.in_flight or flush_counts)


def commands_beside_requests(before: Sample, after: Sample) -> bool:
    """Whether it has been sent a command that was no request."""
    commands, change = after.commands.since(before.commands), after.counters.since(before.counters)
    requests = change.completed + change.flushes if after.layer_reads is None else min(change.completed, change.sectors)
    return commands.sent + before.counters.in_flight > requests  # those in flight had been sent already


def harm_in(before: Sample, after: Sample) -> str | None:
    """What went wrong in a wake. Errors alone show nothing, since a query's answer counts as one."""
    commands, change = after.commands.since(before.commands), after.counters.since(before.counters)
    if after.resets > before.resets or (commands.timeouts and change.stall_s >= SHORTEST_TIMEOUT_S):
        return "it timed out or was reset"
    # Several flushes may share a command, and on some kernels a query counts as a read.
    writes = min(1 if change.flushes else change.writes, change.write_sectors)
    with_data = min(change.reads, change.read_sectors) + writes
    with_data = with_data if after.layer_reads is None else min(with_data, 1)
    # One command may have been waiting already, and a disk that the kernel had suspended was also sent a start.
    succeeded = max(commands.sent, commands.done) - commands.errors - before.suspended
    return "a request failed" if commands.errors and with_data > succeeded else None
