"""Merges two histories of the same disks.

If the log cannot be read at boot, or is mounted later, the service begins a new history, whose rows and times count
from zero. When the log comes back, those rows are renumbered and put after its own.
"""

import json
import time
from typing import Any

from spinwise.daemon.log import format, rows
from spinwise.daemon.log.format import Row
from spinwise.daemon.log.rows import GARBLED, DiskRows, Rows, dumps
from spinwise.learner.controller import Controller
from spinwise.learner.errors import BadInput
from spinwise.learner.events import Busy, Cap, Checkpoint, Configure, Cut, DryRun, Idle
from spinwise.learner.records import Ending, Period
from spinwise.learner.settings import DAY_S

_TIME_COLUMNS = ("at_s", "start_s", "end_s", "stop_s", "slow_at_s", "seen_s")


def are_unrelated(log: Rows, spooled: Rows) -> bool:
    """True if the two have numbered their rows, and counted their time, without knowing of each other."""
    return bool(log.disks) and format.origin(log.meta) != format.origin(spooled.meta)


def merged(log: Rows, spooled: Rows) -> Rows:
    """`log` needs only the rows that it takes to carry on. The result has those, and all of `spooled` after them."""
    both, shift_s = Rows(log.rows(everything=True)), log.seen_s
    if clock := spooled.meta.get("clock"):
        both.meta["clock"] = clock | {"offset_s": clock["offset_s"] + shift_s}
    both.meta["history_unsaved"] = True
    for disk, new in spooled.disks.items():
        old = both.disks[disk]
        both.add(_rows_that_close(old))
        first_seq = old.last_seq + 1
        closed = [*new.rows(everything=True), *_rows_that_close(new)]
        moved = Rows(_shifted(row, first_seq, shift_s) for row in closed).disks[disk]
        state = _controller_after(old, moved)
        end_s, last_seq = max(moved.seen_s, shift_s), max(moved.last_seq, first_seq) + 1
        both.add(
            [
                # The new rows' decisions were made by a controller that knew nothing, and must replay as such.
                rows.event_row(disk, first_seq, Checkpoint(shift_s, Controller().save())),
                *moved.lines.values(),
                *moved.later.values(),
                rows.event_row(disk, last_seq, Checkpoint(end_s, state)),
                format.row("resume", disk=disk, seq=last_seq, at_s=end_s, state=dumps(state)),
            ]
        )
        if moved.disk is not None:
            both.add([moved.disk if old.disk is None else _merged_disk_row(old.disk, moved.disk)])
    return both


def _rows_that_close(of: DiskRows) -> list[Row]:
    """The rows that end a disk's open period where it was last written, and count that period in the disk's totals."""
    closing = []
    for row in of.lines.values():
        if row.table == "periods" and row.end_seq is None:
            closing.append(row._replace(end_seq=of.last_seq + 1, ended_by=Ending.EXIT.value))
            if of.disk is not None:
                closing.append(_with_period_counted(of.disk, rows.period_of(row)))
    return closing


def _with_period_counted(disk_row: Row, period: Period) -> Row:
    end_wall_s = period.wall_s + period.end_s - period.start_s
    end_local_s = end_wall_s + time.localtime(end_wall_s).tm_gmtoff
    since_midnight_s = end_local_s % DAY_S
    asleep_s = min(period.asleep_s, since_midnight_s)
    watched_s = min(period.end_s - period.burst_from_s, since_midnight_s)
    tally = rows.tally_of(disk_row)
    tally.add(end_local_s, asleep_s=asleep_s, watched_s=watched_s)
    tally.close_open()
    tally.end_period(period.slow_s)
    return disk_row._replace(tally=rows.tally_text(tally))


def _shifted(row: Row, seqs: int, seconds: float) -> Row:
    if row.table == "events" and row.kind == "checkpoint":
        data = json.loads(row.data)
        data["state"]["budget"]["at_s"] += seconds
        row = row._replace(data=dumps(data))
    if row.table == "disks":
        tally, traits = rows.tally_of(row), json.loads(row.traits)
        tally.move_clock(seconds)
        for credit in traits.get("unproven", []):  # Each begins with a period's seq, and the times of its sleep.
            credit[:3] = credit[0] + seqs, credit[1] + seconds, credit[2] + seconds
        row = row._replace(tally=rows.tally_text(tally), traits=dumps(traits))
    shifts = dict.fromkeys(_TIME_COLUMNS, seconds) | {"seq": seqs, "end_seq": seqs}
    known = {name: value for name, value in row._asdict().items() if name in shifts and value is not None}
    return row._replace(**{name: value + shifts[name] for name, value in known.items()})


def _controller_after(old: DiskRows, new: DiskRows) -> dict[str, Any]:
    """The state of the log's controller, once it has learned from the new periods and paid for the new stops."""
    end_s = new.seen_s
    try:
        controller = old.controller()
    except (BadInput, *GARBLED):
        controller = Controller()
        controller.tell(Cap(end_s, 0.0))
    controller.tell(DryRun(old.seen_s, False))
    for _, event, _ in new.told():
        if isinstance(event, Idle | Busy | Cut | Configure | DryRun):
            controller.tell(event)
    controller.tell(DryRun(end_s, False))
    stops = rows.tally_of(new.disk).stops if new.disk else 0
    controller.tell(Cap(end_s, max(controller.budget.level_at(end_s) - stops, 0.0)))
    return controller.save()


def _merged_disk_row(old: Row, new: Row) -> Row:
    """The newer names, the totals of both, and the older findings wherever there are no newer ones."""
    tally = rows.tally_of(old).merged_with(rows.tally_of(new))
    traits = json.loads(new.traits)
    for key, value in json.loads(old.traits).items():
        if not _is_a_finding(traits.get(key)):
            traits[key] = value
    return new._replace(traits=dumps(traits), tally=rows.tally_text(tally))


def _is_a_finding(value: object) -> bool:
    """False is a finding. None, zero and an empty value only say that nothing is known."""
    return value is False or bool(value)
