"""Rows on their way to the log: a file of JSON lines in the runtime directory, which is in memory.

Appending is one write, so a kill loses nothing and no reader can hold the service up.
"""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from spinwise.daemon.host import private
from spinwise.daemon.log import format
from spinwise.daemon.log.database import Damaged, too_new
from spinwise.daemon.log.format import HISTORY_TABLES, VERSION, Row
from spinwise.daemon.log.rows import GARBLED, Rows, dumps

MOST_WAITING_BYTES = 1 << 20


def read(path: Path, start: int = 0, end: int | None = None, disk: int | None = None) -> Iterator[Row]:
    """The rows between two byte offsets, of one disk or of all."""
    with path.open("rb") as file:
        try:
            header = file.readline()
            if (version := json.loads(header)["version"]) > VERSION:
                raise too_new(path, version)
            at = file.seek(max(start, len(header)))
            disk_column = f'",{disk},'.encode()  # Looking for this is much quicker than decoding each line.
            for line in file:
                at += len(line)
                if not line.endswith(b"\n") or (end is not None and at > end):
                    return  # The line is still being written, or lies past the end.
                if disk is None or disk_column in line[:32]:
                    yield format.row(*json.loads(line))
        except GARBLED as error:
            raise Damaged(str(error)) from None


def since_checkpoints(rows: Rows) -> Iterator[Row]:
    """Leaves out each disk's history before its last checkpoint.

    A disk's first period stays, since the log may hold that period as still open.
    """
    checkpoint_seq, first_end_seq = {}, {}
    for disk, of in rows.disks.items():
        checkpoints = (seq for seq, row in of.lines.items() if row.table == "events" and row.kind == "checkpoint")
        checkpoint_seq[disk] = max(checkpoints, default=0)
        ends = (row.end_seq or seq for seq, row in of.lines.items() if row.table == "periods")
        first_end_seq[disk] = min(ends, default=0)
    for row in rows.rows(everything=True):
        dropped = row.table in HISTORY_TABLES and first_end_seq[row.disk] < row.seq < checkpoint_seq[row.disk]
        if not dropped:
            yield row


class Spool:
    def __init__(self, path: Path, rows: Iterable[Row], saved_rows: Iterable[Row] = ()) -> None:
        """Replaces the file with one that holds `saved_rows`, which the log has already, and then `rows`."""
        self._waiting = bytearray()  # Lines that are not wholly in the file yet.
        self._begun_bytes = 0  # The file has this much of the first line that waits.
        self._kept_bytes = 0  # This much was left waiting when rows were last dropped.
        with private.replacing(path, 0o640) as file:
            file.write(_line({"version": VERSION}))
            file.writelines(map(_line, saved_rows))
            self.saved_bytes = file.tell()
            file.writelines(map(_line, rows))
            self.size = file.tell()
        self._fd = os.open(path, os.O_WRONLY | os.O_APPEND)

    @property
    def path(self) -> Path:
        """A path that still works if the runtime directory is removed under the service."""
        return Path(f"/proc/self/fd/{self._fd}")

    @property
    def unsaved_bytes(self) -> int:
        return self.size - self.saved_bytes

    def mark_saved(self, end: int) -> None:
        """The log now has the rows up to this offset."""
        self.saved_bytes = end

    def add(self, row: Row) -> None:
        self._waiting += _line(row)

    def flush(self) -> None:
        """If this raises, as when the directory is full, the rows wait for the next try."""
        while self._waiting:
            written = os.write(self._fd, self._waiting[self._begun_bytes :])
            self.size += written
            end = self._begun_bytes + written
            whole_lines = self._waiting.rfind(b"\n", 0, end) + 1
            self._waiting = self._waiting[whole_lines:]
            self._begun_bytes, self._kept_bytes = end - whole_lines, 0

    def waiting(self) -> list[Row]:
        return [format.row(*json.loads(line)) for line in self._waiting.splitlines()]

    def drop_oldest_waiting(self) -> bool:
        """Bounds the rows that wait. Returns whether a checkpoint should follow, as the place to cut next time."""
        if len(self._waiting) < MOST_WAITING_BYTES + self._kept_bytes:
            return False
        kept = since_checkpoints(Rows(self.waiting()[1:]))  # The first line stays, since part of it may be written.
        self._waiting[self._waiting.index(b"\n") + 1 :] = b"".join(map(_line, kept))
        self._kept_bytes = len(self._waiting)
        return True

    def close(self) -> None:
        os.close(self._fd)


def _line(value: object) -> bytes:
    return f"{dumps(value)}\n".encode()
