"""Putting rows that were written with no sight of the log after those that it holds."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from spinwise.daemon.log import format, rows
from spinwise.daemon.log.format import Row
from spinwise.daemon.log.rows import GARBLED, DiskRows, Rows, dumps
from spinwise.learner.controller import Controller
from spinwise.learner.errors import BadInput
from spinwise.learner.events import Busy, Cap, Checkpoint, Configure, Cut, DryRun, Idle
from spinwise.learner.records import Ending

_TIMES = ("at_s", "start_s", "end_s", "stop_s", "slow_at_s", "seen_s")


def are_unrelated(log: Rows, waiting: Rows) -> bool:
    """Whether the two have numbered their rows, and counted their time, without knowing of each other."""
    return bool(log.disks) and format.origin(log.meta) != format.origin(waiting.meta)


def merged(log: Rows, waiting: Rows) -> Rows:
    """`log` needs only the rows that it takes to carry on. The result has those, and all of `waiting` after them."""
    both, shift_s = Rows(log.rows(everything=True)), log.seen_s
    if clock := waiting.meta.get("clock"):
        both.meta["clock"] = clock | {"offset_s": clock["offset_s"] + shift_s}
    both.meta["history_unsaved"] = True
    for disk, new in waiting.disks.items():
        old = both.disks[disk]
        both.add(list(_closing(old)))
        first_seq = old.last_seq + 1
        moved = Rows(_shifted(row, first_seq, shift_s) for row in (*new.rows(True), *_closing(new))).disks[disk]
        state, end_s, last_seq = _carried_on(old, moved), max(moved.seen_s, shift_s), max(moved.last_seq, first_seq) + 1
        names = _names(old.disk, moved.disk)
        both.add(
            [
                # Their decisions were a new controller's, and must replay as such.
                rows.event_row(disk, first_seq, Checkpoint(shift_s, Controller().save())),
                *moved.lines.values(),
                *moved.later.values(),
                rows.event_row(disk, last_seq, Checkpoint(end_s, state)),
                format.row("resume", disk=disk, seq=last_seq, at_s=end_s, state=dumps(state)),
                *filter(None, [names]),
            ]
        )
    return both


def _closing(of: DiskRows) -> Iterator[Row]:
    for row in of.lines.values():
        if row.table == "periods" and row.end_seq is None:
            yield row._replace(end_seq=of.last_seq + 1, ended_by=Ending.EXIT.value)


def _shifted(row: Row, seqs: int, seconds: float) -> Row:
    shifts = dict.fromkeys(_TIMES, seconds) | {"seq": seqs, "end_seq": seqs}
    if row.table == "events" and row.kind == "checkpoint":
        data = json.loads(row.data)
        data["state"]["budget"]["at_s"] += seconds
        row = row._replace(data=dumps(data))
    known = {name: value for name, value in row._asdict().items() if name in shifts and value is not None}
    return row._replace(**{name: value + shifts[name] for name, value in known.items()})


def _carried_on(old: DiskRows, new: DiskRows) -> dict[str, object]:
    """The log's controller, having learned from the new periods and paid for the new stops."""
    try:
        controller, end_s = old.controller(), new.seen_s
    except (BadInput, *GARBLED):
        controller, end_s = Controller(), new.seen_s
        controller.tell(Cap(end_s, 0.0))
    controller.tell(DryRun(old.seen_s, False))
    for _, event, _ in new.told():
        if isinstance(event, Idle | Busy | Cut | Configure | DryRun):
            controller.tell(event)
    controller.tell(DryRun(end_s, False))
    stops = json.loads(new.disk.tally).get("stops", 0) if new.disk else 0
    controller.tell(Cap(end_s, max(controller.budget.level_at(end_s) - stops, 0.0)))
    return controller.save()


def _names(old: Row | None, new: Row | None) -> Row | None:
    """The newer names, with the totals of both."""
    if old is None or new is None:
        return old or new
    first, second = rows.tally_of(old), rows.tally_of(new)
    first.close_open()
    second.close_open()
    today = [tally for tally in (first, second) if tally.day == max(first.day, second.day)]
    tally = replace(
        second if second.stops else first,
        day=today[0].day,
        stops_that_day=sum(tally.stops_that_day for tally in today),
        asleep_that_day_s=sum(tally.asleep_that_day_s for tally in today),
        watched_that_day_s=sum(tally.watched_that_day_s for tally in today),
        stops=first.stops + second.stops,
        speed_ups=first.speed_ups + second.speed_ups,
        slows=first.slows + second.slows,
        slow_s=first.slow_s + second.slow_s,
        saved_j=[sum(pair) for pair in zip(first.saved_j, second.saved_j, strict=True)],
        wakes=dict(Counter(first.wakes) + Counter(second.wakes)),
    )
    shown = json.loads(new.traits)
    unset = {key for key, value in shown.items() if not value and value is not False}  # False is a finding
    shown |= {key: value for key, value in json.loads(old.traits).items() if key in unset or key not in shown}
    return new._replace(traits=dumps(shown), tally=rows.tally_text(tally))
