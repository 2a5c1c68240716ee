"""The SQLite file in the state directory. Every call here may touch that directory's disk."""

import fcntl
import json
import os
import sqlite3
import struct
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count, product
from pathlib import Path

from spinwise.daemon.host import private
from spinwise.daemon.log import format
from spinwise.daemon.log.format import HISTORY_TABLES, MIGRATIONS, STATE_TABLES, VERSION, Row
from spinwise.learner.errors import BadInput

KEPT_SEQS = 1_000_000  # For each disk. An idle period takes two, and a stop one more.
_FS_IOC_GETFLAGS, _FS_IOC_SETFLAGS, _FS_NOATIME_FL = 0x80006601, 0x40006602, 0x80


class Damaged(Exception):
    """The file is not what was written."""


class OtherLog(Exception):
    """The file holds a history that the rows do not carry on."""


def too_new(path: Path, version: int) -> BadInput:
    return BadInput(f"{path}: written by a newer spinwise (format {version}, and this one knows {VERSION}): upgrade")


def read(path: Path) -> Iterator[Row]:
    """The rows that a service needs to carry on. Reading changes nothing in the file, whatever its format."""
    with opened(path) as db:
        state = [row for table in STATE_TABLES for row in _select(db, table)]
        yield from state
        resume_seq = {row.disk: row.seq for row in state if row.table == "resume"}
        disks = [row.disk for row in state if row.table == "disks"]
        for disk, table in product(disks, ("events", "periods")):
            yield from _select(db, table, "WHERE disk = ? AND seq > ?", disk, resume_seq.get(disk, 0))


def write(path: Path, rows: Iterable[Row], origin: str | None = None) -> None:
    """Writes all of the rows or none. Writing a row twice does no harm.

    With `origin`, this raises `OtherLog` unless the log has that origin, or has no disks yet.
    """
    rows = [format.row(*row) for row in rows]
    if not os.path.lexists(path):
        _create(path)
    with opened(path) as db:
        if origin not in (None, _origin(db)) and _select(db, "disks", "LIMIT 1"):
            raise OtherLog("it holds another history")
        # A commit is the removal of the rollback journal, and only EXTRA makes that removal durable.
        db.execute("PRAGMA synchronous = EXTRA")
        _migrate(db)
        with db:
            insert(db, rows)
            for row in rows:
                if row.table == "events" and row.kind == "checkpoint":
                    _prune(db, row.disk, row.seq - KEPT_SEQS)


def insert(db: sqlite3.Connection, rows: Iterable[Row], schema: str = "main") -> None:
    for table, *values in rows:
        names, marks = ",".join(format.COLUMNS[table]), ",".join("?" * len(values))
        db.execute(f"INSERT OR REPLACE INTO {schema}.{table} ({names}) VALUES ({marks})", values)


def origin(path: Path) -> str:
    with opened(path) as db:
        return _origin(db)


def _origin(db: sqlite3.Connection) -> str:
    return format.origin({row.key: json.loads(row.value) for row in _select(db, "meta", "WHERE key = 'origin'")})


def version_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


@contextmanager
def empty() -> Iterator[sqlite3.Connection]:
    """A log with no rows, in memory."""
    with closing(sqlite3.connect(":memory:")) as db:
        _migrate(db)
        yield db


def check(path: Path) -> None:
    """Reads the whole file, to find damage in rows that the service itself would never read again."""
    with opened(path) as db:
        if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise Damaged(" ".join(verdict.split()))


def set_aside(path: Path) -> Path:
    """Renames a damaged file, and returns its new path."""
    names = (path.with_name(f"{path.name}.damaged-{number}") for number in count(1))
    aside = next(name for name in names if not name.exists())
    path.rename(aside)
    with suppress(FileNotFoundError):
        Path(f"{path}-journal").rename(f"{aside}-journal")
    return aside


@contextmanager
def opened(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        # The mode "rw" falls back to reading. Where SQLite may write, it rolls back what a kill left half done.
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True)) as db:
            version = version_of(db)
            if version > VERSION:
                raise too_new(path, version)
            if version < 1:
                raise Damaged("it is empty, or not a spinwise log")
            yield db
    except sqlite3.DatabaseError as error:
        # SQLITE_ERROR is what a missing table gives.
        signs_of_damage = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
        primary_code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if primary_code in signs_of_damage:
            raise Damaged(str(error)) from None
        raise OSError(None, str(error), str(path)) from None


def _select(db: sqlite3.Connection, table: str, clauses: str = "", *values: object) -> list[Row]:
    cursor = db.execute(f"SELECT * FROM {table} {clauses}", values)
    names = [column[0] for column in cursor.description]
    return [format.row(table, **dict(zip(names, found, strict=True))) for found in cursor]


def _migrate(db: sqlite3.Connection) -> None:
    version = version_of(db)
    for reached, script in enumerate(MIGRATIONS[version:], version + 1):
        db.executescript(f"BEGIN; {script}; PRAGMA user_version = {reached}; COMMIT;")


def _create(path: Path) -> None:
    """The file is written under another name first, so a log without tables can only be a damaged one."""
    private.make_folder(path.parent)
    with empty() as db:
        image = db.serialize()
    with private.replacing(path, 0o640) as file:
        with suppress(OSError):  # Not every file system has the flag.
            _set_noatime(file.fileno())
        file.write(image)
        file.flush()
        os.fsync(file)


def _set_noatime(fd: int) -> None:
    """Without this flag a reader would update the access time, and that write would wake the disk seconds later."""
    size = struct.calcsize("l") << 16  # The number of each ioctl includes the size of a long.
    flags = struct.unpack("i", fcntl.ioctl(fd, _FS_IOC_GETFLAGS | size, bytes(4)))[0]
    fcntl.ioctl(fd, _FS_IOC_SETFLAGS | size, struct.pack("i", flags | _FS_NOATIME_FL))


def _prune(db: sqlite3.Connection, disk: int, before_seq: int) -> None:
    """Deletes a disk's old history, but only up to a checkpoint, so that what is left still replays."""
    query = "SELECT max(seq) FROM events WHERE disk = ? AND seq <= ? AND kind = 'checkpoint'"
    if (seq := db.execute(query, (disk, before_seq)).fetchone()[0]) is not None:
        for table in HISTORY_TABLES:
            db.execute(f"DELETE FROM {table} WHERE disk = ? AND seq < ?", (disk, seq))
