"""A model of an ATA disk and the kernel's counters for it. It imports nothing from the service, and judges it.

The disk does one thing at a time, in the order in which it was asked. Each operation ends in a callback, so that
anything else can happen in between.
"""

import heapq
import itertools
from collections import deque

SERVICE = "spinwise"
CHECK_POWER, IDENTIFY, STANDBY_NOW, SET_TIMER = (0xE5, 0), (0xEC, 0), (0xE0, 0), (0xE3, 0)
SMART_DATA, SMART_STATUS, SELF_TEST = (0xB0, 0xD0), (0xB0, 0xDA), (0xB0, 0xD4)
NAMES = {
    CHECK_POWER: "a power check",
    IDENTIFY: "IDENTIFY",
    STANDBY_NOW: "a stop",
    SET_TIMER: "a timer",
    SMART_DATA: "SMART READ DATA",
    SMART_STATUS: "SMART RETURN STATUS",
    SELF_TEST: "a self-test",
}
NEED_PLATTERS = (SMART_DATA, SMART_STATUS, SELF_TEST, SET_TIMER)
GOOD, CHECK_CONDITION = 0, 2
REJECTED = (CHECK_CONDITION, bytes([0x70, 0, 0x05, 0, 0, 0, 0, 10, 0, 0, 0, 0, 0x20, 0, 0, 0, 0, 0]), b"")
# No program can know that a disk's own timer is about to run out. So the model's timer waits for this long after the
# disk has said that it spins, which is longer than an answer is ever delayed.
GRACE_S = 15.0


def pass_through(operation):
    code, feature = operation
    flags = 0x0E if operation in (IDENTIFY, SMART_DATA) else 0x20  # It reads a sector, or asks for the registers.
    return bytes([0x85, 0, flags, 0, feature, 0, 0, 0, 0, 0, 0, 0, 0, 0, code, 0])


class Clock:
    def __init__(self):
        self.now_s = 1000.0
        self._agenda, self._numbers = [], itertools.count()

    def after(self, seconds, action):
        heapq.heappush(self._agenda, (self.now_s + seconds, next(self._numbers), action))

    def run(self, until_s, interrupted=lambda: False):
        while self._agenda and self._agenda[0][0] <= until_s and not interrupted():
            at_s, _, action = heapq.heappop(self._agenda)
            self.now_s = max(self.now_s, at_s)
            action()
        if not interrupted():
            self.now_s = max(self.now_s, until_s)


class ModelDisk:
    """`mute`: its bridge drops the answer to a power check. `timer_s`: its own standby timer, or None."""

    def __init__(self, clock, *, mute, spin_up_s, timer_s, min_timeout_s):
        self._clock, self._mute, self._spin_up_s, self._timer_s = clock, mute, spin_up_s, timer_s
        self._min_timeout_s = min_timeout_s
        self._queue = deque()
        self._spinning, self._used_s, self._test_ends_s, self._starts = True, clock.now_s, 0.0, 100
        self._requested_s = 0.0
        self.self_test_s = 1000.0
        self.reads = self.flushes = self.waited_ms = self.in_flight = 0
        self.sent = self.done = self.errors = 0
        self.on_traced = lambda kind, by, cdb, ok: None
        self.stops_s, self.offences, self.story = [], [], []

    @property
    def busy(self):
        return bool(self._queue)

    def stat(self):
        """As /sys/block/*/stat has it."""
        reads = (self.reads, 0, 8 * self.reads, self.waited_ms)
        rest = (self.flushes, 0, 0, 0, self.in_flight, self.waited_ms, 0, 0, 0, 0, 0, self.flushes, 0)
        return " ".join(map(str, reads + rest)).encode()

    def read(self, by, takes_s=0.01):
        began_s = self._clock.now_s
        self.in_flight += 1
        self.note(f"{by} reads")
        self.on_traced("read", by, b"", None)

        def end():
            self.reads, self.in_flight, self._requested_s = self.reads + 1, self.in_flight - 1, self._clock.now_s
            self.waited_ms += round(1000 * (self._clock.now_s - began_s))
            self._used_s = self._clock.now_s  # A standby timer does not run while the disk is at work.

        self._enqueue(lambda: self._need_platters(by) + takes_s, end)

    def flush(self, by, then):
        self.note(f"{by} flushes")

        def end():
            self.flushes += 1
            then()

        self._enqueue(lambda: self._need_platters(by) + 0.01, end)

    def command(self, cdb, by, then=lambda status, sense, data: None):
        operation = (cdb[14], cdb[4]) if cdb[0] == 0x85 else (cdb[0],)
        self.note(f"{by} sends {NAMES.get(operation, operation)}")
        if operation == STANDBY_NOW and by == SERVICE:
            self._judge_stop()
        self.on_traced("command", by, cdb, None)

        def begin():
            return (self._need_platters(by) if operation in NEED_PLATTERS else 0.0) + 0.005

        def end():
            response = self._carry_out(operation, by)
            if response[0] != GOOD:  # The kernel counts the registers that a command asks for as an error.
                self.errors += 1
            self.on_traced("command", by, cdb, response is not REJECTED)
            then(*response)

        self._enqueue(begin, end)

    def lose_power(self, starts_again):
        """While the machine is suspended. The kernel then starts a directly attached disk, but not one on USB."""
        self.note(f"power returns, and it {'spins' if starts_again else 'stays down'}")
        self._spinning, self._used_s, self._test_ends_s = starts_again, self._clock.now_s, 0.0
        self._starts += starts_again

    def note(self, what):
        self.story.append(f"{self._clock.now_s:9.3f} {what}")

    def _offend(self, what):
        self.note(f"OFFENCE: {what}")
        self.offences.append(what)

    def _judge_stop(self):
        if self.in_flight:
            self._offend("a stop was sent with a request in flight")
        elif self._clock.now_s < self._requested_s + self._min_timeout_s:
            self._offend("a stop was sent before the minimum timeout")

    def _enqueue(self, begin, end):
        self.sent += 1
        self._queue.append((begin, end))
        if len(self._queue) == 1:
            self._begin_next()

    def _begin_next(self):
        begin, end = self._queue[0]

        def finish():
            self._queue.popleft()
            self.done += 1
            more = bool(self._queue)
            end()
            if more:
                self._begin_next()

        self._clock.after(begin(), finish)

    def _spins(self):
        if self._timer_s and self._clock.now_s > max(self._used_s, self._test_ends_s) + self._timer_s:
            self._spinning = False
        return self._spinning

    def _need_platters(self, by):
        """Returns how long that takes."""
        wait_s = 0.0
        if not self._spins():
            self.note(f"{by} wakes it")
            self._spinning, self._starts, wait_s = True, self._starts + 1, self._spin_up_s
            if by == SERVICE:
                self._offend("the service woke the disk")
        self._used_s = self._clock.now_s + wait_s
        return wait_s

    def _carry_out(self, operation, by):
        testing = self._clock.now_s < self._test_ends_s
        if operation == STANDBY_NOW:
            if by == SERVICE and self._spins():
                self.stops_s.append(self._clock.now_s)
            if by == SERVICE and testing:
                self._offend("a stop aborted a self-test")
            self._spinning, self._test_ends_s = False, 0.0
        elif operation == SELF_TEST:
            self._test_ends_s = self._clock.now_s + self.self_test_s
        elif operation == IDENTIFY:
            return GOOD, b"", bytes(512)
        elif operation == SMART_DATA:
            data = bytearray(512)
            data[2], data[5], data[7:9] = 4, 100, self._starts.to_bytes(2, "little")  # Attribute 4 counts starts.
            data[363] = 0xF5 if testing else 0x00
            return GOOD, b"", bytes(data)
        elif operation not in (CHECK_POWER, SMART_STATUS, SET_TIMER):
            return REJECTED
        if self._mute:
            return GOOD, b"", b""
        count = 0xFF if self._spins() else 0x00
        if count and self._timer_s:
            self._used_s = max(self._used_s, self._clock.now_s + GRACE_S - self._timer_s)
        registers = bytes([0x09, 0x0C, 0, 0, 0, count, 0, 0, 0, 0x4F, 0, 0xC2, 0x40, 0x50])
        return CHECK_CONDITION, bytes([0x72, 0x01, 0x00, 0x1D, 0, 0, 0, 14]) + registers, b""
