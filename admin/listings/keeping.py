"""When one file system is walked, how much it may lock, and what its owner is told. Pure."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

SETTLE_S = 2.0  # without a write, before a refresh
LONGEST_UNSETTLED_S = 300.0  # a refresh comes after this long even if the writes go on
REST_FACTOR = 20  # between two refreshes lie this many times the processor time of the first
RETRY_S = 3600.0  # a file system that was left out is looked at again after this long, if it has been written
RESERVE_SHARE = 0.05  # of all memory, which stays available whatever the limit allows


class Answer(Enum):
    """To a worker that wants to read the disk, and to lock more."""

    GO = auto()
    NO_ROOM = auto()  # it goes on, and only counts
    WAIT_FOR_DISK = auto()
    WAIT_FOR_MEMORY = auto()


@dataclass
class Keeping:
    written: object  # a mark that differs after each write, as last seen
    written_s: float | None = None  # when that mark last changed
    behind_s: float | None = None  # since when a walk has been owed
    was_walked: bool = False
    walking: bool = False
    rest_until_s: float = 0.0
    share_bytes: int = 0  # of the limit: what it holds, or has been promised
    waits_for: Answer | None = None
    entries: int | None = None  # by the last walk that came to its end
    needs_bytes: int | None = None  # only if it did not fit
    refusal: str = ""

    @property
    def is_left_out(self) -> bool:
        return self.needs_bytes is not None or bool(self.refusal)

    def see_writes(self, written: object, now_s: float) -> None:
        if written != self.written:
            self.written, self.written_s = written, now_s
            if self.behind_s is None:
                self.behind_s = now_s

    def due_s(self, room_bytes: int, before_stop: bool) -> float | None:
        """When the next walk should begin. `room_bytes` is what the other file systems leave of the limit."""
        if self.walking:
            return None
        if not self.was_walked or (self.needs_bytes is not None and self.needs_bytes <= room_bytes):
            return 0.0
        if self.written_s is None or self.behind_s is None:
            return None
        if before_stop:  # to count again what is left out would only call the stop off
            return None if self.is_left_out else 0.0
        return max(min(self.written_s + SETTLE_S, self.behind_s + LONGEST_UNSETTLED_S), self.rest_until_s)

    def begin(self) -> None:
        self.walking, self.was_walked, self.behind_s = True, True, None

    def answer(self, asks_bytes: int, room_bytes: int, spare_bytes: int, may_read: bool) -> Answer:
        """`asks_bytes` is the total that the worker would hold. It is 0 from one that holds nothing."""
        if not may_read:
            answer = Answer.WAIT_FOR_DISK
        elif max(asks_bytes, self.needs_bytes or 0) > room_bytes:
            answer, self.share_bytes = Answer.NO_ROOM, 0
        elif asks_bytes - self.share_bytes > spare_bytes // 2:
            answer = Answer.WAIT_FOR_MEMORY
        else:
            answer, self.share_bytes = Answer.GO, max(self.share_bytes, asks_bytes)
        self.waits_for = None if answer in (Answer.GO, Answer.NO_ROOM) else answer
        return answer

    def on_held(self, entries: int, held_bytes: int, cpu_s: float, now_s: float) -> None:
        self._finish(now_s + REST_FACTOR * cpu_s)
        self.entries, self.share_bytes = entries, held_bytes

    def on_too_large(self, entries: int | None, needs_bytes: int, now_s: float) -> None:
        self._finish(now_s + RETRY_S)
        self.entries, self.needs_bytes = entries, needs_bytes

    def on_refused(self, why: str, now_s: float) -> None:
        self._finish(now_s + RETRY_S)
        self.refusal = why

    def on_mishap(self, why: str, now_s: float) -> None:
        """The file system is not at fault, so it is tried again even if it is never written."""
        self.on_refused(why, now_s)
        self.written_s = self.behind_s = now_s

    def _finish(self, rest_until_s: float) -> None:
        self.walking, self.waits_for, self.rest_until_s = False, None, rest_until_s
        self.entries, self.needs_bytes, self.share_bytes, self.refusal = None, None, 0, ""


def spare_bytes(available_bytes: int, total_bytes: int, others: Iterable[Keeping]) -> int:
    """The memory that one file system may draw on. Others that are being walked may not have locked their share yet."""
    promised_bytes = sum(other.share_bytes for other in others if other.walking and not other.waits_for)
    return max(available_bytes - round(RESERVE_SHARE * total_bytes) - promised_bytes, 0)
