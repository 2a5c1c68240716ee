"""A line in the system's journal is a write to some disk, so each line waits until that disk is busy anyway."""

from collections import deque
from collections.abc import Callable

KEPT_LINES = 200


class HeldLines:
    """The lines of one process. Its owner tells when the journal's disk is busy."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._waiting: deque[str] = deque(maxlen=KEPT_LINES)
        self._said: deque[str] = deque(maxlen=KEPT_LINES)

    @property
    def any_waiting(self) -> bool:
        return bool(self._waiting)

    def add(self, message: str, prefix: str = "") -> None:
        """A message is not repeated, whatever its prefix."""
        if message not in self._said:
            self._said.append(message)
            self._waiting.append(prefix + message)

    def allow_repeats(self) -> None:
        """Each message so far may be said once more."""
        self._said.clear()

    def write(self) -> None:
        """Any thread may call this."""
        while True:
            try:
                line = self._waiting.popleft()
            except IndexError:
                return
            self._write(line)
