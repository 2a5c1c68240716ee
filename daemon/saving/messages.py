"""A line in the system's journal is a write to some disk, so each line waits until that disk is busy anyway."""

from collections import deque

from spinwise.daemon.host.interface import Host
from spinwise.daemon.saving.location import LogLocation

KEPT_MESSAGES = 200


class Messages:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.location = LogLocation(host)
        self._waiting: deque[str] = deque(maxlen=KEPT_MESSAGES)
        self._said: deque[str] = deque(maxlen=KEPT_MESSAGES)

    def say(self, message: str) -> None:
        """A message is not repeated, since `status` shows a fault for as long as it lasts."""
        if message not in self._said:
            self._said.append(message)
            self._waiting.append(message)

    def allow_repeats(self) -> None:
        """Each message so far may be said once more."""
        self._said.clear()

    def write_if_in_use(self, now_s: float) -> None:
        if self._waiting:
            self.location.read_counters(now_s)
            if self.location.hard_disks(now_s).in_use:
                self.write()

    def write_if_spinning(self, now_s: float) -> None:
        """At exit. If the journal's disk may be asleep, the messages are dropped."""
        if self.location.hard_disks(now_s).spinning:
            self.write()

    def write(self) -> None:
        while self._waiting:
            self._host.emit(self._waiting.popleft())
