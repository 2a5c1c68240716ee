"""The log as its readers see it: the views `all_disks`, `all_periods` and `all_events`.

They lay the spool over the log, and later rows over their periods. They look the same for every format, and making
them neither changes nor scans the log.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import product

from spinwise.daemon.host.dirs import Dirs
from spinwise.daemon.log import database, format, merging, spool
from spinwise.daemon.log.rows import Rows


@contextmanager
def opened(dirs: Dirs) -> Iterator[sqlite3.Connection]:
    """Its rows have their columns as attributes. A file that is not there counts as empty."""
    waiting = Rows()
    # The spool first: a row that moves on meanwhile is then found in the log.
    with suppress(FileNotFoundError):
        waiting = Rows(spool.read(dirs.spool))
    try:
        dirs.log.open("rb").close()  # for a clearer error than SQLite's
        log = database.opened(dirs.log)
    except FileNotFoundError:
        log = database.empty()
    else:
        if "origin" in waiting.meta and database.origin(dirs.log) != waiting.meta["origin"]:
            known = Rows(database.read(dirs.log))
            waiting = merging.merged(known, waiting) if merging.are_unrelated(known, waiting) else waiting
    with log as db:
        db.execute("ATTACH ':memory:' AS spool")
        db.execute("PRAGMA temp_store = MEMORY")  # a temporary file could wake a disk
        db.executescript(";".join(format.MIGRATIONS).replace(" TABLE ", " TABLE spool."))
        with db:
            database.insert(db, waiting.rows(everything=True), "spool")
            db.execute(f"DELETE FROM spool.periods AS p WHERE end_seq IS NULL AND EXISTS ({_ENDED_IN_LOG})")
        for name, query in _views(db).items():
            db.execute(f"CREATE TEMP VIEW {name} AS {query}")
        db.row_factory = lambda cursor, values: format.row_type(*(each[0] for each in cursor.description))(*values)
        yield db


_ENDED_IN_LOG = "SELECT 1 FROM main.periods WHERE disk = p.disk AND seq = p.seq AND end_seq IS NOT NULL"


def _views(db: sqlite3.Connection) -> dict[str, str]:
    periods = [_periods(db, schema) for schema in ("main", "spool")]
    disks = ", ".join(_columns(db, "main", "disks", "p").values())
    return {
        "all_disks": f"SELECT * FROM spool.disks UNION ALL SELECT {disks} FROM main.disks AS p "
        "WHERE disk NOT IN (SELECT disk FROM spool.disks)",
        "all_events": f"SELECT * FROM main.events AS p {_not_in_spool('events')} UNION ALL SELECT * FROM spool.events",
        "all_periods": f"{periods[0]} {_not_in_spool('periods')} UNION ALL {periods[1]}",
    }


def _columns(db: sqlite3.Connection, schema: str, table: str, alias: str) -> dict[str, str]:
    """The SQL for each of today's columns. A log of an earlier format lacks some, or the whole table."""
    there = {each[1] for each in db.execute(f"PRAGMA {schema}.table_info({table})")}
    # SQLite sorts the whole of a UNION for each page unless its halves have the same types.
    types = {name: kind for _, name, kind, *_ in db.execute(f"PRAGMA spool.table_info({table})") if there}
    return {name: f"{alias}.{name}" if name in there else f"CAST(NULL AS {kind})" for name, kind in types.items()}


def _not_in_spool(table: str) -> str:
    return f"WHERE NOT EXISTS (SELECT 1 FROM spool.{table} WHERE disk = p.disk AND seq = p.seq)"


def _periods(db: sqlite3.Connection, schema: str) -> str:
    columns = _columns(db, schema, "periods", "p")
    # Format 1 marks only the stops of a dry run, so of its other periods this is not known.
    columns["dry"] = f"coalesce({columns['dry']}, nullif(p.outcome = 'dry-run', 0))"
    columns["slow_s"] = f"coalesce({columns['slow_s']}, 0.0)"
    joins = []
    for table, place in product(("settlements", "blames"), ("main", "spool")):  # the newest last
        alias = f"{place}_{table}"
        if later := _columns(db, place, table, alias):
            joins.append(f"LEFT JOIN {place}.{table} AS {alias} ON {alias}.disk = p.disk AND {alias}.seq = p.seq")
            for name in format.COLUMNS[table][2:]:
                missing = later[name if name == "slow_s" else "seq"]
                columns[name] = f"iif({missing} IS NULL, {columns[name]}, {later[name]})"
    listed = ", ".join(f"{value} AS {name}" for name, value in columns.items())
    return f"SELECT {listed} FROM {schema}.periods AS p {' '.join(joins)}"
