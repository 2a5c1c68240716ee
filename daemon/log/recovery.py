"""Works out what a service starts from: the log and the spool together, and whether their budgets can be trusted.

A stop reaches the spool before it is sent, and the log only later. The spool is in memory, so it outlives the service
but not the machine. Before any token is spent, a save therefore marks the log as in use, and the last save clears the
mark. A marked log without its spool may lack stops, and so every budget starts empty.
"""

import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from spinwise.daemon.host.dirs import Dirs
from spinwise.daemon.host.interface import Host
from spinwise.daemon.log import database, format, merging, spool
from spinwise.daemon.log.database import Damaged
from spinwise.daemon.log.downtime import Downtime
from spinwise.daemon.log.format import Row
from spinwise.daemon.log.rows import GARBLED, Rows

Say = Callable[[str], None]


class Recovered(NamedTuple):
    rows: Rows  # For a new spool.
    lost: bool  # A file was damaged or unreadable, so rows may be missing.


def recover(dirs: Dirs, host: Host, say: Say) -> Recovered:
    had_spool = dirs.spool.exists()
    spooled = _read(dirs.spool, spool.read(dirs.spool), say) if had_spool else None
    # A spool from another boot was not in memory, and may lack what a power cut took.
    spool_is_whole = spooled is not None and _is_from_this_boot(spooled, host)
    if spooled is not None and spool_is_whole and spooled.meta.get("log_asleep"):
        # The spool has all that it takes to carry on, and reading the log could wake its disk.
        logged, lost, marked = None, False, bool(spooled.meta.get("in_use_saved"))
    else:
        logged, lost = _read_log(dirs.log, spooled is not None, say)
        marked = logged is not None and bool(logged.meta.get("in_use"))
    if had_spool and spooled is None:
        lost = True

    rows = logged or Rows()
    rows.meta["history_unsaved"] = False
    if spooled is None and logged is None:
        rows.meta["origin"] = uuid.uuid4().hex
    elif spooled is not None and merging.are_unrelated(rows, spooled):
        say(f"{dirs.log} has come back, and what was logged meanwhile is added to it.")
        rows, spool_is_whole = merging.merged(rows, spooled), False
    elif spooled is not None:
        rows.add(spooled.rows(everything=True))

    same_boot = _is_from_this_boot(rows, host)
    now_s = _set_clock(rows, host)
    stops_may_be_missing = lost or (marked and not spool_is_whole)
    rows.meta["in_use_saved"] = marked
    if stops_may_be_missing:
        rows.meta["emptied_s"] = now_s
    elif rows.meta.get("emptied_s") is not None:
        # The clock starts from the last row of any disk, which can be earlier.
        rows.meta["emptied_s"] = min(rows.meta["emptied_s"], now_s)
    if not spool_is_whole:
        shut_down_cleanly = not (same_boot or stops_may_be_missing)
        rows.meta["downtime"] = Downtime.of(rows.meta).after_boot(now_s, shut_down_cleanly).stored()
    return Recovered(rows, lost)


def _is_from_this_boot(rows: Rows, host: Host) -> bool:
    return bool(rows.meta.get("clock", {}).get("boot_id") == host.boot_id)


def _set_clock(rows: Rows, host: Host) -> float:
    """Returns the time on the log's clock, which runs on through restarts and stands still while the machine is off."""
    offset_s = rows.seen_s - host.now_s()
    if _is_from_this_boot(rows, host):
        offset_s = max(offset_s, rows.meta["clock"]["offset_s"])
    rows.meta["clock"] = {"boot_id": host.boot_id, "offset_s": offset_s}
    return host.now_s() + offset_s


def _read_log(log: Path, have_spool: bool, say: Say) -> tuple[Rows | None, bool]:
    """Returns the rows that it takes to carry on, and whether some are lost."""
    try:
        log.lstat()
        rows = _read(log, database.read(log), say)
    except FileNotFoundError:
        return None, False
    except OSError as error:
        say(f"{log} cannot be read ({error.strerror})")
        return None, not have_spool
    return rows, rows is None


def _read(path: Path, found: Iterable[Row], say: Say) -> Rows | None:
    """Returns None for a damaged file, which is set aside."""
    try:
        rows = Rows(found)
        _ = rows.seen_s  # This raises on times that are not numbers.
        _replace_retired_keys(rows.meta)
    except (Damaged, *GARBLED) as error:
        try:
            where = f"It is set aside as {database.set_aside(path).name}"
        except OSError as failure:
            where = f"It cannot be set aside ({failure.strerror})"
        say(f"{path} is damaged ({error}). {where}, and the wear budget is taken as spent.")
        return None
    return rows


def _replace_retired_keys(meta: dict[str, Any]) -> None:
    """Formats 1 to 3 said which stops might be missing, and how many. The cautious reading is that any might be."""
    if meta.get("reserve") or meta.get("exact_budgets") is not None:
        meta["in_use"] = True
    if meta.get("reserved"):
        meta["in_use_saved"] = True
    times_s = [at_s for at_s, _ in (meta.get("caps") or {}).values()]
    if meta.get("spent"):
        times_s.append(meta["spent"]["at_s"])
    if times_s:
        meta["emptied_s"] = max(times_s)
    for key in meta.keys() & format.RETIRED_META.keys():
        meta[key] = None
