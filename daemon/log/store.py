"""The service's end of the log. Rows go to the spool at once, and on to the state directory at each save."""

import errno
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from spinwise.daemon.host import private
from spinwise.daemon.host.dirs import Dirs
from spinwise.daemon.host.interface import Host, Job
from spinwise.daemon.log import database, format, spool
from spinwise.daemon.log.database import Damaged
from spinwise.daemon.log.downtime import Downtime
from spinwise.daemon.log.format import Row
from spinwise.daemon.log.locks import FolderLock
from spinwise.daemon.log.recovery import recover
from spinwise.daemon.log.rows import DiskRows, Rows, meta_row
from spinwise.daemon.log.writer import LogWriter
from spinwise.learner.errors import BadInput

SPOOL_SLACK_BYTES = 1 << 19
MOST_UNSAVED_BYTES = 4 << 20  # Past this the oldest unsaved periods are dropped. The totals and the budget stay true.
URGENT_SHARE = 1 / 4  # When this share of that limit is unsaved, a save is urgent.


class Store:
    _spool: spool.Spool
    offset_s: float  # From the time since boot to the log's clock.

    def __init__(self, dirs: Dirs, host: Host, say: Callable[[str], None]) -> None:
        self._dirs, self._host, self._say = dirs, host, say
        self.log_problem = ""  # Why rows do not reach the log.
        self.spool_problem = ""  # Why rows do not even reach the spool.
        self.generation = 0  # This rises when rows are lost, or soon may be. A replay then needs a checkpoint.
        self.first_of_boot = not dirs.spool.exists()
        self.must_merge = False  # A log has turned up that the spool does not carry on.
        self._has_urgent_row = False
        self._saving_to: int | None = None  # The offset in the spool at which the present save ends.
        self._emptied_s: dict[int, float] = {}  # By disk: when its budget was empty, until its controller is told.
        self._spool_lock, state_lock = FolderLock(dirs.spool.parent), FolderLock(dirs.state)
        self._writer = LogWriter(dirs, host, state_lock)
        with ExitStack() as locks:
            locks.enter_context(closing(self._spool_lock))
            locks.enter_context(closing(state_lock))
            private.make_folder(dirs.spool.parent)
            self._spool_lock.take()
            with suppress(OSError):  # Making the folder could wake its disk, so the first save does that.
                state_lock.take()
            self._recover()
            self._locks = locks.pop_all()

    def close(self) -> None:
        self._spool.close()
        self._locks.close()

    # Rows.

    def get(self, key: str) -> Any:
        """The value of one of the keys in `format.META`."""
        return self._meta.get(key)

    def set(self, key: str, value: Any) -> None:
        if self._meta.get(key) != value:
            self._meta[key] = value
            self.add(meta_row(key, value))

    def add(self, row: Row, precious: bool = False, urgent: bool = False) -> None:
        """A `precious` row is saved at exit in any case, and an `urgent` one as soon as that wakes no disk."""
        self._spool.add(row)
        if urgent:
            self._has_urgent_row = True
        if precious:
            self.set("history_unsaved", True)

    def recall(self, disk: int) -> DiskRows:
        """The rows that it takes to carry on with this disk."""
        self.flush()
        return Rows([*spool.read(self._spool.path, disk=disk), *self._spool.waiting()]).disks[disk]

    def flush(self) -> bool:
        """Returns whether every row is now safe from a crash of the service."""
        try:
            self._spool.flush()
        except OSError as error:
            self.spool_problem = f"{self._dirs.spool}: {error.strerror}. No disk is stopped until it can be written."
            self._say(self.spool_problem)
            if self._spool.drop_oldest_waiting():
                self.generation += 1
            return False
        self.spool_problem = ""
        if not self.saving and self._spool.size > self._compact_at_bytes:
            self._compact()
        return True

    # What the budgets have to be told.

    def note_cap(self, disk: int, seen_s: float, damaged_s: float | None) -> None:
        """A disk's budget was empty when its saved state was found damaged, or when the log may have lost its stops.

        `seen_s` is the time of the disk's last row. A disk with a later row than the loss has been told of it already.
        """
        emptied_s = self.get("emptied_s")
        if damaged_s is not None:
            self._emptied_s[disk] = damaged_s
        elif emptied_s is not None and seen_s <= emptied_s:
            self._emptied_s[disk] = emptied_s

    def take_caps(self, disks: Sequence[int]) -> list[tuple[float, float]]:
        """Each cap is a time, and the most tokens that were left then."""
        return [(self._emptied_s.pop(disk), 0.0) for disk in disks if disk in self._emptied_s]

    def note_synchronised_clock(self, now_s: float, wall_s: float) -> float | None:
        """Returns for how long the machine was off before this boot, if that is known."""
        downtime = Downtime.of(self._meta).synchronised(wall_s - now_s)
        self.set("downtime", downtime.stored())
        return downtime.off_s

    def tell_once(self, disks: Sequence[int], news: str, after: str | None) -> bool:
        """Notes that these disks' budgets hear `news`, and returns whether the last thing they all heard was `after`.

        In one boot a disk can join several groups and services, and its budget must hear each piece of news only once.
        """
        downtime = Downtime.of(self._meta)
        untold = [str(disk) for disk in disks if downtime.told.get(str(disk)) == after]
        self.set("downtime", replace(downtime, told=downtime.told | dict.fromkeys(untold, news)).stored())
        return len(untold) == len(disks)

    # Saves.

    @property
    def saving(self) -> bool:
        return self._saving_to is not None

    @property
    def unsaved(self) -> bool:
        return self._spool.unsaved_bytes > 0

    @property
    def urgent(self) -> bool:
        """True if the unsaved rows should not wait for a routine save."""
        return self._has_urgent_row or self._spool.unsaved_bytes > MOST_UNSAVED_BYTES * URGENT_SHARE

    @property
    def marked_in_use(self) -> bool:
        """True if the log is known to hold the mark, so that no token that is spent now can come back."""
        return bool(self.get("in_use_saved"))

    @property
    def worth_a_wake(self) -> bool:
        """True if losing the spool would lose history, or leave a mark that empties the budgets."""
        return bool(self.get("history_unsaved") or self.get("in_use") or self.marked_in_use)

    def note_whether_disk_may_sleep(self, may_sleep: bool) -> None:
        """If the log's disk may sleep, the next service starts from the spool alone."""
        self.set("log_asleep", may_sleep)

    def begin_save(self, in_use: bool, sync: bool) -> Callable[[], str | None]:
        """Returns the work that copies the spool's new rows to the log, and sets or clears the log's mark."""
        self.set("in_use", in_use)
        if not in_use:
            self.set("in_use_saved", False)  # The mark can be gone before the save is seen to end.
        flushed = self.flush()
        self._saving_to, self._has_urgent_row = self._spool.size, False
        if not flushed:
            return _fail_for_want_of_space
        start, end, origin = self._spool.saved_bytes, self._spool.size, format.origin(self._meta)
        return partial(self._writer.copy, self._spool.path, start, end, origin, sync)

    def end_save(self, job: Job) -> None:
        assert self._saving_to is not None
        saved_to, self._saving_to = self._saving_to, None
        if job.error is not None:
            self._on_save_failed(job.error)
            return
        if job.value is not None:  # The log has begun again.
            self.generation += 1
            self._say(job.value)
        self.log_problem = ""
        self._spool.mark_saved(saved_to)
        all_saved = self.flush() and not self.unsaved
        self.set("in_use_saved", self.get("in_use"))
        if all_saved:
            self.set("history_unsaved", False)
        if self.flush() and all_saved:
            self._spool.mark_saved(self._spool.size)  # Those last two rows matter only in the spool.

    def _on_save_failed(self, error: BaseException) -> None:
        self.must_merge = isinstance(error, database.OtherLog)
        cause = getattr(error, "strerror", None) or error
        self.log_problem = f"{self._dirs.log} cannot be written ({cause}): the log goes on in {self._dirs.runtime}"
        if not self.must_merge:
            self._say(self.log_problem)

    # Making the spool anew.

    def merge(self) -> None:
        """Carries on from the log that has turned up. The clock jumps forward, so no disk may be managed meanwhile."""
        self.must_merge = False
        origin = format.origin(self._meta)
        try:
            self.restore_spool()
            self.note_whether_disk_may_sleep(False)
            old_spool = self._spool
            old_spool.flush()
            self._recover()
        except (OSError, BadInput) as error:
            self._say(f"{self._dirs.log} has come back, and cannot be carried on yet: {error}")
            return
        old_spool.close()
        if format.origin(self._meta) != origin:
            self.log_problem = ""

    def restore_spool(self) -> None:
        """Makes the spool again, with every row, if it was removed."""
        if self._dirs.spool.exists() or self.saving:
            return
        try:
            private.make_folder(self._dirs.spool.parent)
            self._spool_lock.take()
            self._spool.flush()
            path, saved_bytes = self._spool.path, self._spool.saved_bytes
            self._replace_spool(spool.read(path, end=saved_bytes), spool.read(path, start=saved_bytes))
        except (OSError, BadInput) as error:
            self._say(f"{self._dirs.spool} cannot be made again: {error}")

    def _recover(self) -> None:
        rows, lost = recover(self._dirs, self._host, self._say)
        self._spool = spool.Spool(self._dirs.spool, rows.rows(everything=True))
        self._meta, self.offset_s = rows.meta, rows.meta["clock"]["offset_s"]
        self._plan_compaction()
        if lost:
            self.generation += 1

    def _compact(self) -> None:
        """Drops the rows that later ones replace, and the saved rows that are not needed to carry on."""
        path, saved_bytes = self._spool.path, self._spool.saved_bytes
        try:
            saved, unsaved = Rows(spool.read(path, end=saved_bytes)), Rows(spool.read(path, start=saved_bytes))
            self._replace_spool(saved.rows(everything=False), unsaved.rows(everything=True))
            if self._spool.unsaved_bytes > MOST_UNSAVED_BYTES:
                self._say(
                    f"the log has not been saved for long, so the oldest rows in {self._dirs.runtime} are dropped"
                )
                self._replace_spool(saved.rows(everything=False), spool.since_checkpoints(unsaved))
            if self._spool.unsaved_bytes > MOST_UNSAVED_BYTES / 2:
                self.generation += 1  # The checkpoints that follow are the places to cut next time.
        except (OSError, Damaged) as error:
            self._say(f"{self._dirs.spool} cannot be trimmed: {error}")
        self._plan_compaction()

    def _plan_compaction(self) -> None:
        size = self._spool.size
        self._compact_at_bytes = size + min(size + SPOOL_SLACK_BYTES, MOST_UNSAVED_BYTES // 2)

    def _replace_spool(self, saved: Iterable[Row], unsaved: Iterable[Row]) -> None:
        old_spool = self._spool
        self._spool = spool.Spool(self._dirs.spool, unsaved, saved)
        old_spool.close()


def _fail_for_want_of_space() -> NoReturn:
    raise OSError(errno.ENOSPC, "the runtime directory is full")
