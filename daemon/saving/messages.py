"""A line in the system's journal is a write to some disk, so it waits until that disk is busy anyway."""

import math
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
        """Once: a fault that lasts is shown by `status`."""
        if message not in self._said:
            self._said.append(message)
            self._waiting.append(message)

    def forget(self) -> None:
        self._said.clear()

    def tend(self, now_s: float) -> None:
        if self._waiting:
            self.location.look(now_s)
            if self.location.in_use(now_s):
                self._emit()

    def flush(self, now_s: float = math.inf) -> None:
        """At exit, unless a disk may be asleep."""
        if self.location.spinning(now_s):
            self._emit()

    def _emit(self) -> None:
        while self._waiting:
            self._host.emit(self._waiting.popleft())
