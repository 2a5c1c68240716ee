"""A disk's mechanics, and the record of what they did: a file with a line of JSON for each event."""

import json
import mmap
import threading
import time
from typing import NamedTuple

from emulated.kinds import APM_TIMERS_S, SPEED_UP_S, Docked

# From the most power to the least. A request ends any but "stopped", which needs a start command.
CONDITIONS = ("active", "idle_a", "idle_b", "idle_c", "standby_y", "standby", "stopped")
LOW_RPM, STILL = CONDITIONS[3:5], CONDITIONS[5:]


SPINNING_UP = set()  # the spindles that are, at this moment


class Event(NamedTuple):
    at_s: float  # the host's `time.time()`
    # "command"; "park", "slow", "speed up", "stop" or "start"; "timers off" or "timers on"; "insert"; or a mishap:
    # "ignored stop", "failed request", "refused request", "aborted self-test", "lasting change", "hang" or
    # "transport error".
    what: str
    by: str  # the command's name, "timer", "apm", "itself" or "power"; or the serial number of the inserted disk


class Spindle:
    """Hold `lock` to use it. It does one thing at a time, so every command waits for a spin-up."""

    def __init__(self, kind, record_path, image=None):
        """What is written to an image stays in memory."""
        self.kind = kind
        self.lock = threading.Lock()
        if image:
            with image.open("rb") as file:
                self.data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        else:
            self.data = mmap.mmap(-1, kind.blocks * 512)
        self.condition = "active"  # what it says
        self.turning = True
        self.self_testing = False
        self.was_read = False
        first, *self._shelved = kind.takes_turns or [Docked(kind.serial, 300)]
        self.serial, self.starts, self.reallocated = first
        self.loads = kind.loads
        self.swap_untold = False  # the next read or write learns that the dock holds another disk
        self.timers_s, self.saved_timers_s, self.timers_on = dict(kind.timers_s), dict(kind.timers_s), True
        self.conditions_enabled = kind.conditions and kind.conditions_enabled
        self.apm = kind.apm  # None: it is off
        self.stops_to_lose = kind.lost_stops
        self.registers = None  # after the last ATA command, for a bridge that is asked for them later
        self._used_s = self._stopped_s = time.monotonic()
        self._record_path = record_path
        record_path.touch()

    def note(self, what, by):
        with self._record_path.open("a") as file:
            file.write(json.dumps(Event(time.time(), what, by)) + "\n")

    def enter(self, condition, by):
        """Any condition but "active"."""
        if not self.turning and condition not in STILL:
            self.start(by)
        before, self.condition = self.condition, condition
        if condition in STILL and not self.kind.really_stops:
            self.note("ignored stop", by)
        elif self.turning and condition != before and condition != "idle_a":
            if self.self_testing and condition != "idle_b":
                self.note("aborted self-test", by)
                self.self_testing = False
            if before in LOW_RPM and condition == "idle_b":
                self.note("speed up", by)
            self.turning, self._stopped_s = condition not in STILL, time.monotonic()
            self.note("stop" if condition in STILL else "slow" if condition in LOW_RPM else "park", by)
            time.sleep(0 if self.turning else self.kind.spin_down_s)

    @property
    def lacks_power(self):
        supply = self.kind.power_supply
        return bool(supply) and not self.turning and any(each.kind.power_supply == supply for each in list(SPINNING_UP))

    def start(self, by):
        """Gets the heads onto the platters. Returns whether it had to spin up."""
        before, self.condition = self.condition, "active"
        stood_still = not self.turning
        if stood_still:
            self.note("start", by)
            SPINNING_UP.add(self)
            time.sleep(self.kind.spin_up_s)
            SPINNING_UP.remove(self)
            self.turning = True
            self.starts += 1
        elif before in LOW_RPM:
            self.note("speed up", by)
            time.sleep(SPEED_UP_S)
        self.loads += stood_still or before in ("idle_b", *LOW_RPM)
        self._used_s = time.monotonic()
        return stood_still

    def swap(self):
        """The dock gets the disk that has been on the shelf longest, and starts it."""
        self._shelved.append(Docked(self.serial, self.starts, self.reallocated))
        self.serial, self.starts, self.reallocated = self._shelved.pop(0)
        self.note("insert", self.serial)
        self.turning, self.swap_untold = False, True
        self.start("power")

    def let_timers_run(self, on, by):
        if on != self.timers_on:
            self.note("timers on" if on else "timers off", by)
            self.timers_on, self._used_s = on, time.monotonic()

    def set_timer(self, condition, after_s, save):
        """None turns it off."""
        for timers_s in (self.timers_s, self.saved_timers_s)[: 1 + save]:
            timers_s.pop(condition, None)
            if after_s is not None:
                timers_s[condition] = after_s

    def tick(self):
        """What it does unasked."""
        now_s = time.monotonic()
        if (asked := self._record_path.with_suffix(".forget")).exists():
            self.timers_s, self.apm = dict(self.saved_timers_s), None if self.conditions_enabled else self.kind.apm
            asked.unlink()
        if (asked := self._record_path.with_suffix(".swap")).exists():
            self.swap()
            asked.unlink()
        if not self.turning and self.kind.wakes_after_s and now_s > self._stopped_s + self.kind.wakes_after_s:
            self.start("itself")
        elif self.timers_on and not self.self_testing:
            by_apm_s = {name: after_s for name, (below, after_s) in APM_TIMERS_S.items() if (self.apm or 255) < below}
            for condition in CONDITIONS[CONDITIONS.index(self.condition) + 1 :]:
                for by, timers_s in (("timer", self.timers_s), ("apm", by_apm_s)):
                    if condition in timers_s and now_s > self._used_s + timers_s[condition]:
                        self.enter(condition, by)


def keep_time(spindle, ended):
    """Until that event is set."""

    def tick():
        while not ended.wait(0.25):
            with spindle.lock:
                spindle.tick()

    threading.Thread(target=tick, daemon=True).start()


class Record:
    """What happened to a disk between two times."""

    def __init__(self, path, since_s=0.0, until_s=None):
        self._since_s, self._until_s = since_s, until_s or time.time()
        lines = path.read_text().split("\n")[:-1]  # the last may be half written
        self._all = [event for line in lines if (event := Event(*json.loads(line))).at_s <= self._until_s]

    def events(self, *whats):
        return [event for event in self._all if event.what in whats and event.at_s >= self._since_s]

    def times(self, what):
        return [event.at_s for event in self.events(what)]

    def commands(self, *names):
        """When each of these came."""
        return [event.at_s for event in self.events("command") if event.by in names]

    @property
    def motor(self):
        """At the end: "stop", "slow", or what last brought it to full speed."""
        moves = (event.what for event in reversed(self._all) if event.what in ("stop", "start", "slow", "speed up"))
        return next(moves, "start")

    @property
    def asleep(self):
        return self.motor == "stop"

    @property
    def asleep_s(self):
        """From each stop until the motor starts again."""
        return self._time_after_s("stop")

    @property
    def slow_s(self):
        return self._time_after_s("slow")

    def _time_after_s(self, what):
        moves = [event for event in self._all if event.what in ("stop", "start", "slow", "speed up")]
        edges_s = [*(max(move.at_s, self._since_s) for move in moves), self._until_s]
        return sum(edges_s[at + 1] - edges_s[at] for at, move in enumerate(moves) if move.what == what)
