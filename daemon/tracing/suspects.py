"""Puts a disk's requests and wakes down to programs, also where a kernel thread sends the requests for them. Pure."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple, TypeVar

from spinwise.daemon.protocols.commands import Action, action_of
from spinwise.daemon.tracing.burst import MOST_CAUSES, BurstParts
from spinwise.daemon.tracing.tracer import OURSELVES, Read, Sighting, Who
from spinwise.learner.records import Cause, Ending, Period

Key = TypeVar("Key")

MOST_REQUESTS = 512  # that are kept for a burst whose beginning the counters have not shown yet
MOST_COMMANDS = 16
MOST_CONTAINERS = 64
HANDED_DOWN_S = 2.0  # A request to a LUKS or md device reaches the disk within this time.
EARLY_S = 2.0  # The counters date a request only to between two looks.
SPIN_UP_WAIT_S = 1.0  # A command to a stopped disk that takes this long is waiting for a spin-up.
QUESTIONS = (Action.POWER_CHECK, Action.IDENTIFY)  # Most disks answer these without spinning up.


class PendingIO:
    """Programs whose I/O is on its way to the disk."""

    def __init__(self) -> None:
        self._waiting: dict[Who, float] = {}  # in order of arrival, each with when it was last seen
        self._served: dict[Who, float] = {}

    def add(self, who: Who, at_s: float, within_s: float) -> None:
        self._waiting = _since(self._waiting, at_s - within_s)
        if who in self._waiting or len(self._waiting) < MOST_CAUSES:
            self._waiting[who] = at_s

    def waiting(self, at_s: float, within_s: float) -> tuple[Who, ...]:
        return tuple(_since(self._waiting, at_s - within_s))

    def take(self, at_s: float, within_s: float) -> tuple[Who, ...]:
        """Returns the waiting programs. A write comes in several parts, so failing those it returns the last served."""
        waiting, self._waiting = _since(self._waiting, at_s - within_s), {}
        if waiting.keys() == {OURSELVES}:
            # The service flushes its log at once, so the later parts of other programs' writes are still to come.
            self._served |= waiting
            return (OURSELVES,)
        self._served = waiting or _since(self._served, at_s - within_s)
        return tuple(self._served)


class Command(NamedTuple):
    """Another program's command to the disk."""

    who: Who | None
    device: str
    cdb: bytes
    sent_s: float
    ended_s: float | None = None

    def was_spinning_it_up(self, request_s: float) -> bool:
        """True if this command to a stopped disk had started the disk by the time that a request came."""
        if self.sent_s >= request_s:
            return False
        if self.ended_s is not None:
            return self.ended_s - self.sent_s >= SPIN_UP_WAIT_S and self.ended_s >= request_s - EARLY_S
        return action_of(self.cdb) not in (*QUESTIONS, Action.STOP) or request_s - self.sent_s >= SPIN_UP_WAIT_S


class Suspects:
    """The programs that have lately used one disk, or one array."""

    def __init__(self) -> None:
        self._writers = PendingIO()
        self._above = {"read": PendingIO(), "write": PendingIO()}
        self._requests: deque[tuple[float, str, tuple[Who, ...]]] = deque(maxlen=MOST_REQUESTS)
        self._reads: deque[tuple[float, Who, Read, bool]] = deque(maxlen=MOST_REQUESTS)
        self._burst = BurstParts(0.0)
        self._commands: deque[Command] = deque(maxlen=MOST_COMMANDS)
        self._senders: dict[Who | None, float] = {}  # when each program last sent a command
        self._containers: dict[str, str] = {}  # their names, by unit

    def __bool__(self) -> bool:
        """True once anything has been seen to reach the disks."""
        return bool(self._requests or self._senders)

    def see(self, sighting: Sighting, on_disk: bool, writeback_s: float) -> None:
        if sighting.kind == "dirty":
            if sighting.who:
                self._writers.add(sighting.who, sighting.at_s, writeback_s)
        elif sighting.kind != "command":
            self._see_request(sighting, on_disk, writeback_s)
        elif on_disk and sighting.who != OURSELVES:
            self._see_command(sighting)

    def name_container(self, unit: str, name: str) -> None:
        self._containers = dict([*self._containers.items(), (unit, name)][-MOST_CONTAINERS:])

    def begin_burst(self, at_s: float, idle_from_s: float) -> None:
        """The counters show a burst from `at_s` or later. Its first requests have usually been traced already."""
        self._burst = BurstParts(max(idle_from_s, at_s - EARLY_S))
        for request in self._requests:
            self._burst.add_request(*request)
        for read in self._reads:
            self._burst.add_read(*read)

    def waking_command(self, stopped_s: float, at_s: float) -> Command | None:
        """The command for which a disk that stopped at `stopped_s` was already spinning up when the burst began."""
        from_s = max(stopped_s, at_s - EARLY_S)  # The requests before the stop are those of its flush.
        request_s = min((sent_s for sent_s, _, _ in self._requests if sent_s >= from_s), default=at_s)
        since_the_stop = (command for command in self._commands if command.sent_s >= stopped_s)
        return next((command for command in since_the_stop if command.was_spinning_it_up(request_s)), None)

    def requesters(self, until_s: float) -> list[Cause]:
        """The programs in the present burst, which has lasted until `until_s`."""
        return list(map(self._with_container, self._burst.causes(until_s)))

    def causes(self, period: Period, known_asleep_s: float, until_s: float) -> tuple[Cause, ...]:
        """Who ended the period, who took part in the burst after it, and who sent commands to the stopped disk."""
        requests, last_senders = [], []
        if period.ended_by is Ending.REQUEST:
            requests = self.requesters(until_s)
        elif period.ended_by is Ending.COMMAND:
            others = (cause for cause in self.requesters(until_s) if cause.unit != OURSELVES.unit)
            requests = [replace(cause, first=False) for cause in others]
            last_senders = list(_since(self._senders, max(known_asleep_s, period.start_s)))
        commands = []
        if period.stopped or last_senders:
            from_s = period.stop_s if period.stopped and period.stop_s is not None else period.start_s
            # A command is marked as the waker only if no other program has sent one since the disk was known to sleep.
            senders = (who for who in _since(self._senders, from_s) if who)
            commands = [self._with_container(Cause(*who, "command", last_senders == [who])) for who in senders]
        found = commands + requests if period.ended_by is Ending.COMMAND else requests + commands
        return tuple(found[:MOST_CAUSES])

    def _with_container(self, cause: Cause) -> Cause:
        return replace(cause, container=self._containers[cause.unit]) if cause.unit in self._containers else cause

    def _see_request(self, sighting: Sighting, on_disk: bool, writeback_s: float) -> None:
        at_s, kind, who = sighting.at_s, sighting.kind, sighting.who
        senders: tuple[Who, ...] = (who,) if who else ()
        if not senders and on_disk:
            senders = self._above[kind].take(at_s, HANDED_DOWN_S)
        if not senders and kind == "write":
            senders = self._writers.take(at_s, writeback_s)
        elif not senders and (writers := self._writers_that_need(sighting, on_disk, writeback_s)):
            kind, senders = "write", writers
        if who and sighting.read:
            self._reads.append((at_s, who, sighting.read, on_disk))
            self._burst.add_read(*self._reads[-1])
        if on_disk:
            self._requests.append((at_s, kind, senders))
            self._burst.add_request(*self._requests[-1])
        else:  # The request counts only if it comes down to this disk: a volume may span several, or have a cache.
            for sender in senders:
                self._above[kind].add(sender, at_s, HANDED_DOWN_S)

    def _writers_that_need(self, seen: Sighting, on_disk: bool, writeback_s: float) -> tuple[Who, ...]:
        """The kernel may read in order to write: an array reads its parity, and write-back the map of free blocks."""
        if on_disk and (writers := self._above["write"].waiting(seen.at_s, HANDED_DOWN_S)):
            return writers
        is_metadata = seen.read is not None and seen.read.metadata
        return self._writers.waiting(seen.at_s, writeback_s) if is_metadata else ()

    def _see_command(self, sighting: Sighting) -> None:
        """The trace shows a command when it is sent, and again when it has ended."""
        if sighting.ok is not None:
            for index, command in enumerate(list(self._commands)):
                if (command.device, command.cdb, command.ended_s) == (sighting.device, sighting.cdb, None):
                    self._commands[index] = command._replace(ended_s=sighting.at_s)
            return
        if sighting.cdb:
            self._commands.append(Command(sighting.who, sighting.device, sighting.cdb, sighting.at_s))
        who = sighting.who
        if who and (earlier := self._same_sender(who)):
            del self._senders[earlier]
            who = who if who.unit else earlier
        self._senders.pop(who, None)
        self._senders = dict([*self._senders.items(), (who, sighting.at_s)][-MOST_CAUSES:])

    def _same_sender(self, who: Who) -> Who | None:
        """A program that has ended by the time that its last command is read has lost its unit, and is still itself."""
        same_name = (sender for sender in self._senders if sender and sender.program == who.program)
        return next((sender for sender in same_name if not (sender.unit and who.unit)), None)


def _since(times_s: dict[Key, float], from_s: float) -> dict[Key, float]:
    return {key: at_s for key, at_s in times_s.items() if at_s >= from_s}
