"""Dates that name no zone. A written time is the seconds since 1970 that a date would be in UTC."""

from datetime import UTC, datetime, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from spinwise.learner.energy import HOUR_S, Bools, Floats, Ints
from spinwise.learner.settings import DAY_S

QUARTER_S = 900  # clocks change on a quarter of an hour
FORTNIGHT_S = 14 * DAY_S  # clocks do not change and change back in so short a time


def unix_times(written_s: Floats, zone: tzinfo | None, back_s: float) -> tuple[Floats, Bools]:
    """Also which were skipped by summer time. An hour that comes twice begins again where time falls by `back_s`."""
    quarters_s, of_row = np.unique(written_s // QUARTER_S * QUARTER_S, return_inverse=True)
    old_s, new_s = np.array([[_offset_s(zone, at_s, fold) for at_s in quarters_s.tolist()] for fold in (0, 1)])
    time_s = written_s - old_s[of_row]
    twice = np.flatnonzero((new_s < old_s)[of_row])[:: -1 if is_newest_first(written_s) else 1]
    for night in np.split(twice, np.flatnonzero(np.diff(written_s[twice]) > 8 * QUARTER_S) + 1):
        steps_s = np.diff(written_s[night])
        again = night[1:][np.logical_or.accumulate(steps_s <= -back_s)]
        if len(steps_s) and not len(again) and _is_run_twice(written_s, night, back_s):
            again = night[len(night) // 2 :]
        elif len(night) and not len(again):
            again = _by_a_timer(written_s, night, back_s)
        time_s[again] = written_s[again] - new_s[of_row[again]]
    return time_s, (new_s > old_s)[of_row]


def changes_s(early_s: float, late_s: float) -> set[int]:
    """How far the clocks of any zone that changes them may have been put forward between two written times."""
    return {
        min(_offset_s(zone, late_s, fold) for fold in (0, 1)) - max(_offset_s(zone, early_s, fold) for fold in (0, 1))
        for zone in _zones_that_change(int(early_s // FORTNIGHT_S), int(late_s // FORTNIGHT_S))
    }


def is_newest_first(time_s: Floats) -> bool:
    return bool(np.sign(np.diff(time_s)).sum() < 0)


def _is_run_twice(written_s: Floats, rows: Ints, slack_s: float) -> bool:
    """Whether these rows are two runs of an hourly job: they start again halfway, with an hour's gap on each side."""
    first, last, half = rows.min(), rows.max(), len(rows) // 2
    if first == 0 or last == len(written_s) - 1 or written_s[rows[half]] > written_s[rows[half - 1]]:
        return False
    beside_s = abs(written_s[[first, last + 1]] - written_s[[first - 1, last]])
    return bool(np.all(abs(beside_s - HOUR_S) <= slack_s))


def _by_a_timer(written_s: Floats, rows: Ints, slack_s: float) -> Ints:
    """Of rows in the hour that comes twice, those that a timer's even steps before and after put in its second pass."""
    if rows.min() < 2 or rows.max() > len(written_s) - 3:
        return rows[:0]
    steps_s = np.diff(np.sort(written_s[rows.min() - 2 : rows.max() + 3]))
    usual_s = steps_s[0]
    short = np.flatnonzero(abs(steps_s[1:-2] + HOUR_S - usual_s) <= slack_s)
    return rows[short[0] :] if len(short) and abs(steps_s[-1] - usual_s) <= slack_s else rows[:0]


def _offset_s(zone: tzinfo | None, written_s: float, fold: int) -> int:
    """The zone None is this machine's. Within a change, fold 0 has the old offset and fold 1 the new."""
    return round(written_s - datetime.fromtimestamp(written_s, UTC).replace(tzinfo=zone, fold=fold).timestamp())


@cache
def _zones_that_change(first: int, last: int) -> list[ZoneInfo]:
    """From the start of one fortnight since 1970 to the end of another. It spares asking every zone about every gap."""
    ends_s = (first * FORTNIGHT_S - DAY_S, (last + 1) * FORTNIGHT_S + DAY_S)
    return [zone for zone in _zones() if len({_offset_s(zone, at_s, 0) for at_s in ends_s}) > 1]


@cache
def _zones() -> list[ZoneInfo]:
    return [ZoneInfo(name) for name in available_timezones()]
