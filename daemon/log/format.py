"""What is stored, written down apart from the classes that hold it. A released name never changes its meaning."""

from collections import namedtuple
from collections.abc import Mapping
from functools import cache
from typing import Any

# Entry n takes a log from version n to n + 1, and rewrites no row.
MIGRATIONS = (
    """
    CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE disks (
        disk INTEGER PRIMARY KEY, identity TEXT NOT NULL, device TEXT NOT NULL, model TEXT NOT NULL,
        names TEXT NOT NULL, seen_s REAL NOT NULL, traits TEXT NOT NULL, tally TEXT NOT NULL);
    CREATE TABLE resume (disk INTEGER PRIMARY KEY, seq INTEGER NOT NULL, at_s REAL NOT NULL, state TEXT NOT NULL);
    CREATE TABLE events (
        disk INTEGER, seq INTEGER, at_s REAL NOT NULL, kind TEXT NOT NULL, data TEXT,
        PRIMARY KEY (disk, seq)) WITHOUT ROWID;
    CREATE TABLE periods (
        disk INTEGER, seq INTEGER, end_seq INTEGER, start_s REAL NOT NULL, end_s REAL NOT NULL, wall_s REAL NOT NULL,
        burst_s REAL NOT NULL, reads INTEGER NOT NULL, writes INTEGER NOT NULL, sectors INTEGER NOT NULL,
        power TEXT NOT NULL, timeout_s REAL NOT NULL, outcome TEXT NOT NULL, stop_s REAL, asleep_s REAL NOT NULL,
        saved_s REAL NOT NULL, spin_up_s REAL, ended_by TEXT, causes TEXT,
        PRIMARY KEY (disk, seq)) WITHOUT ROWID
    """,
    """
    ALTER TABLE periods ADD COLUMN dry INTEGER;
    CREATE TABLE settlements (
        disk INTEGER, seq INTEGER, outcome TEXT NOT NULL, asleep_s REAL NOT NULL, saved_s REAL NOT NULL, spin_up_s REAL,
        PRIMARY KEY (disk, seq)) WITHOUT ROWID;
    CREATE TABLE blames (disk INTEGER, seq INTEGER, causes TEXT, PRIMARY KEY (disk, seq)) WITHOUT ROWID
    """,
    """
    ALTER TABLE periods ADD COLUMN slow_at_s REAL;
    ALTER TABLE periods ADD COLUMN slow_s REAL;
    ALTER TABLE settlements ADD COLUMN slow_s REAL;
    ALTER TABLE disks ADD COLUMN label TEXT
    """,
    # Format 4 adds keys to the JSON in the columns. Earlier releases cannot read those, and must refuse the log.
    "",
)
VERSION = len(MIGRATIONS)

# What later evidence can change about a finished period. A settlement whose slow_s is null leaves the period's.
SETTLED = ("outcome", "asleep_s", "saved_s", "spin_up_s", "slow_s")

# In the order of a line of the spool. Columns are only ever added at the end, and are null in older rows.
COLUMNS = {
    "meta": ("key", "value"),
    "disks": ("disk", "identity", "device", "model", "names", "seen_s", "traits", "tally", "label"),
    "resume": ("disk", "seq", "at_s", "state"),
    "events": ("disk", "seq", "at_s", "kind", "data"),
    "periods": (
        *("disk", "seq", "end_seq", "start_s", "end_s", "wall_s", "burst_s", "reads", "writes", "sectors", "power"),
        *("timeout_s", "outcome", "stop_s", "asleep_s", "saved_s", "spin_up_s", "ended_by", "causes", "dry"),
        *("slow_at_s", "slow_s"),
    ),
    "settlements": ("disk", "seq", *SETTLED),
    "blames": ("disk", "seq", "causes"),
}
STATE_TABLES = ("meta", "disks", "resume")  # small: a row replaces the one before it
HISTORY_TABLES = ("events", "periods", "settlements", "blames")

# The keys of the JSON in the columns.
EVENTS = {
    "quiet": (),
    "slow": (),
    "sleep": (),
    "failed": ("retry_in_s", "refund"),
    "hold": ("held",),
    "spinning": ("spinning",),
    "configure": ("settings",),
    "cap": ("level",),
    "checkpoint": ("state",),
    "boot": (),
    "off": ("off_s",),
    "rehearse": ("dry",),
}
STATE = (  # of a controller. learner/state.py has the keys inside these
    *("settings", "budget", "phase", "held", "timeout_s", "retry_s", "situation", "learned", "dry", "other_budget"),
    *("slow_from_s", "spinning"),  # since format 3
    "long_gaps_s",  # since format 4
)
# `tally.py` declares the keys in the column `tally`.
QUIRKS = (  # in the column `traits`, beside "unproven"
    *("bus", "takes_ata", "takes_scsi", "route", "dialect", "truthful", "reports_standby", "obeys"),
    *("failures", "fast_wakes", "counts_starts", "asking_wakes", "ask_strikes", "monitor_wakes", "judged_s"),
    *("harm", "spin_up_s", "slow_failures", "self_test_until_s", "self_test_stuck_s", "identified", "rpm"),
    *("inches", "rated_cycles", "rated_head_loads", "read_at_s", "temperature_c", "passed", "starts"),
    *("head_loads", "hours", "power_cycles", "head_loads_normalised", "starts_normalised", "helium", "apm"),
    *("smart_enabled", "reallocated", "pending", "uncorrectable", "crc_errors", "grown_defects", "has_idle_c"),
    *("conditions_enabled", "idle_c_default_s", "idle_c_recovery_s", "idle_b_s", "idle_c_s", "standby_s"),
    *("own_starts", "own_head_loads", "watched_days", "stops_unread"),
    *("on_trial", "passed_trials", "failed_trials", "missing_at_stop"),  # since format 4
)
DOWNTIME = ("boot_s", "epoch_s", "last_epoch_s", "counted_s", "off_s", "told")
META = {
    "origin": "a random name that a log shares with the spools that carry it on",
    "clock": "boot_id, and offset_s from the time since that boot to the log's clock",
    "downtime": "the keys in DOWNTIME",
    "in_use": "whether tokens may have been spent since the log was saved",
    "in_use_saved": "whether the log is known to say so. Only the spool's counts",
    "emptied_s": "the disks that have no row after this time had no token left then",
    "history_unsaved": "whether the spool holds something worth waking a disk for at exit",
    "log_asleep": "whether the log's disk may be asleep, so that a restart does not read it",
    "docks": "USB disks: serials (identity by serial number), and by bridge its disks and read_in (the attachment)",
    "sockets": "which USB socket owns a serial number that several enclosures share",
}
RETIRED_META = {  # Formats 1 to 3 wrote these. `recovery.py` turns them into the keys above, and sets them to null.
    "reserve": "by disk: the level that its budget starts from if the spool is lost",
    "reserved": "the same, as far as the log is known to hold it",
    "caps": "by disk: [at_s, level], the most tokens that it had left then",
    "spent": "at_s and except: the disks not seen since then, but for those, had no token left at that time",
    "exact_budgets": "the disks whose every stop the log holds, or null for all",
}

Row = Any  # a named tuple: `table`, and then that table's columns


def origin(meta: Mapping[str, Any]) -> str:
    return str(meta.get("origin", "format 1"))


@cache
def row_type(*names: str) -> Any:
    return namedtuple("Row", names, defaults=[None] * len(names), rename=True)


_TYPES = {table: row_type("table", *columns) for table, columns in COLUMNS.items()}


def row(table: str, *values: Any, **columns: Any) -> Row:
    return _TYPES[table](table, *values, **columns)
