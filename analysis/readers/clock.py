"""A column of times: numbers, MSR Cambridge's ticks, or dates."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice

import numpy as np

from spinwise.analysis.readers.batches import BATCH_ROWS, Batch, Table, joined
from spinwise.analysis.readers.dates import EITHER_ORDER, parse_date
from spinwise.analysis.readers.layout import MSR_TIME
from spinwise.analysis.readers.lines import bad_line
from spinwise.analysis.readers.numbers import possible_marks
from spinwise.analysis.readers.options import ReadOptions
from spinwise.analysis.readers.other_zone import doubtful_row
from spinwise.analysis.readers.spacing import SLIGHTLY_S
from spinwise.analysis.readers.units import SECONDS
from spinwise.analysis.readers.zones import changes_s, is_newest_first, unix_times
from spinwise.learner.energy import Bools, Floats, Ints
from spinwise.learner.errors import BadInput
from spinwise.learner.settings import DAY_S

EPOCH = datetime(1970, 1, 1)
EARLIEST_UNIX_S = 5e8  # 1985: smaller numbers count from some other moment, such as a boot
LATEST_UNIX_S = 1e11
FINE_UNITS = {"ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
FINE_UNIX_S = (1e9, 2.2e9)  # 2001 to 2039: what a number must come to, for its unit to be told from its size
TICKS_A_SECOND = 10_000_000
TICKS_AT_1970 = 116_444_736_000_000_000
SERIAL_AT_1970 = 25_569  # a spreadsheet counts days from the end of 1899
SERIAL_DAYS = (29_221, 58_441)  # 1980 to 2060
LONGEST_SERIAL_DAYS = 3660

ROUNDED = "has been rounded, probably by a spreadsheet; export the column with all its digits"
HOUR_S = 3600
MOST_SUSPECTS = 200  # rows to hold against every zone, which takes a second

Lateness = Callable[[Floats], Floats]  # where a format can tell: how much later than expected each further row comes


@dataclass(frozen=True)
class Times:
    """In the file's order."""

    time_s: Floats
    lines: Ints
    is_unix: bool
    caveats: tuple[str, ...]


class Clock:
    """Gathers a column. Its first cell decides between numbers and dates."""

    def __init__(self, name: str, column: str, options: ReadOptions, unit: str | None = None) -> None:
        self._name, self._column, self._options = name, column, options
        self._unit = options.time_unit or unit  # a key of SECONDS, or "ticks"
        self._first: str | None = None
        self._lines: list[Ints] = []
        self._zoneless: list[Bools] = []
        self._caveats: tuple[str, ...] = ()
        # 03/04/2026 is read both ways, until a date rules one out.
        orders = [options.date_order] if options.date_order else ["dmy", "mdy"]
        self._readings: dict[str, list[Floats]] = {order: [] for order in orders}
        self._doubt: BadInput | None = None

    def add(self, batch: Batch) -> None:
        if self._first is None:
            self._first = batch.cells[self._column][0].strip()
        self._lines.append(np.array(batch.lines, np.int64))
        if not (self._unit == "ticks" or possible_marks(self._first)):
            self._add_dates(batch)
            return
        time_s = self._ticks(batch) if self._unit == "ticks" else self._numbers(batch)
        self._zoneless.append(np.full(len(time_s), self._unit == "days"))
        for parts in self._readings.values():
            parts.append(time_s)

    def as_written(self) -> Floats:
        """So far, and with every doubt left open: enough to see how the rows are spaced."""
        return np.concatenate(next(iter(self._readings.values())))

    def finish(self, lateness: Lateness | None = None) -> Times:
        if self._doubt is not None and len(self._readings) > 1:
            # In the wrong order, rows that run through midnight jump by a month.
            misfits = {
                order: np.sum(abs(lateness(np.concatenate(parts))) > SLIGHTLY_S) if lateness else 0
                for order, parts in self._readings.items()
            }
            if misfits["dmy"] == misfits["mdy"]:
                raise self._doubt
            del self._readings["dmy" if misfits["dmy"] > misfits["mdy"] else "mdy"]
        time_s, lines, zoneless = self.as_written(), joined(self._lines), np.concatenate(self._zoneless)
        self._readings.clear()
        if self._unit is None and possible_marks(self._first or "") and _may_be_serial(time_s):
            cause = f"{self._column} {self._first!r} may be seconds or a spreadsheet's serial date; "
            raise bad_line(self._name, lines[0], cause + "say which with --time-unit s or --time-unit days")
        if zoneless.any():
            if not zoneless.all() and self._options.time_zone is None:
                cause = "there are dates with and without a zone; name the missing one with --time-zone"
                raise bad_line(self._name, lines[np.argmax(zoneless != zoneless[0])], cause)
            time_s[zoneless] = self._in_zone(time_s[zoneless], lines[zoneless], lateness)
        return Times(time_s, lines, bool(time_s.min() >= EARLIEST_UNIX_S), self._caveats)

    def _in_zone(self, written_s: Floats, lines: Ints, lateness: Lateness | None) -> Floats:
        zone = self._options.time_zone
        # In evenly spaced rows, even a time that stands still is the hour coming again.
        time_s, skipped = unix_times(written_s, zone, 0 if lateness else SLIGHTLY_S)
        way = -1 if is_newest_first(time_s) else 1
        if zone is None and lateness:
            late_s = lateness(time_s)
            hours_s = np.sign(late_s) * HOUR_S * (np.sum(abs(late_s) <= SLIGHTLY_S) >= len(late_s) // 2)
            forward_s = np.round(np.diff(written_s - time_s) + hours_s) * way
            for at in np.flatnonzero((hours_s != 0) & (abs(late_s - hours_s) <= SLIGHTLY_S))[:MOST_SUSPECTS]:
                if forward_s[at] in changes_s(*written_s[at : at + 2][::way]):
                    time_s[at + 1 :] -= hours_s[at]
                    self._caveats += (f"Line {lines[at + 1]} is an hour out, which is put down to summer time.",)
            return time_s
        for at in np.flatnonzero(skipped)[:1]:
            raise bad_line(self._name, lines[at], "the time was skipped when summer time began; check --time-zone")
        if zone is None:
            self._check_this_zone(written_s[::way], time_s[::way], lines[::way])
        return time_s

    def _check_this_zone(self, written_s: Floats, time_s: Floats, lines: Ints) -> None:
        """Refuses rows, oldest first, that show signs of another zone's change of summer time."""
        ask = "name the dates' zone with --time-zone"
        for at in np.flatnonzero(np.diff(time_s) < -SLIGHTLY_S)[:MOST_SUSPECTS]:
            if -HOUR_S in changes_s(*written_s[at : at + 2]):
                raise bad_line(self._name, lines[at + 1], f"time goes back, perhaps because summer time ended; {ask}")
        if (row := doubtful_row(written_s, time_s)) is not None:
            cause = "the time seems an hour out, where summer time begins or ends in some zones and not in others"
            raise bad_line(self._name, lines[row], f"{cause}; {ask}")
        if np.ptp(written_s - time_s) > SLIGHTLY_S:
            self._caveats += ("The dates name no zone, and follow this machine's change of summer time.",)

    def _ticks(self, batch: Batch) -> Floats:
        texts = batch.cells[self._column]
        for index, text in enumerate(map(str.strip, texts)):
            if not (len(text) == 18 and text.isdecimal()):
                raise batch.bad(index, self._column, ROUNDED if MSR_TIME.fullmatch(text) else "is not 18 digits")
        return (np.array(texts, np.int64) - TICKS_AT_1970) / TICKS_A_SECOND

    def _numbers(self, batch: Batch) -> Floats:
        values = batch.numbers(self._column, 0 if self._unit == "days" else -LATEST_UNIX_S, 1e30)
        for unit, word in FINE_UNITS.items():
            if self._unit is None and len(self._lines) == 1 and _within(values * SECONDS[unit], FINE_UNIX_S):
                self._unit, self._caveats = unit, (f"The times are read as {word} since 1970.",)
        unit_s = SECONDS[self._unit or "s"]
        time_s = values / round(1 / unit_s) if unit_s < 1 else values * unit_s
        latest_s = LATEST_UNIX_S if self._unit != "days" else SERIAL_DAYS[1] * DAY_S
        if time_s.max() > latest_s:
            cause = "is too large; if it is in milliseconds or another unit, give --time-unit"
            raise batch.bad(int(np.argmax(time_s > latest_s)), self._column, cause)
        for index, place in batch.exponents(self._column):
            if time_s[index] >= EARLIEST_UNIX_S and place * unit_s >= 1000:
                raise batch.bad(index, self._column, ROUNDED)
        if self._unit == "days":  # a spreadsheet's own precision is a millisecond
            return np.round(time_s - SERIAL_AT_1970 * DAY_S, 3)
        return time_s

    def _add_dates(self, batch: Batch) -> None:
        texts = batch.cells[self._column]
        if "date" in batch.cells and re.match(r"\d\d?:", self._first or ""):
            batch.cells[self._column] = texts = [
                f"{day.strip()} {hour.strip()}" for day, hour in zip(batch.cells["date"], texts, strict=True)
            ]
        either, short_years = EITHER_ORDER.search("\n".join(texts)), self._options.date_order is not None
        faults = []
        dates: list[datetime] = []
        for order in list(self._readings):
            if either or len(dates) < len(texts):
                dates = []
                try:
                    dates.extend(parse_date(text, order, short_years) for text in texts)
                except ValueError as error:
                    faults.append((len(dates), str(error)))
                    del self._readings[order]
                    continue
                time_s = np.array([one.timestamp() if one.tzinfo else (one - EPOCH).total_seconds() for one in dates])
                zoneless = np.array([one.tzinfo is None for one in dates])
            self._readings[order].append(time_s)
        if not self._readings:
            index, cause = max(faults)
            raise batch.bad(index, self._column, cause)
        self._zoneless.append(zoneless)
        if self._doubt is None and len(self._readings) > 1:
            differ = np.flatnonzero(self._readings["dmy"][-1] != self._readings["mdy"][-1])
            if differ.size:
                cause = "may have the day or the month first; say which with --date-order dmy or mdy"
                self._doubt = batch.bad(int(differ[0]), self._column, cause)


def column_clock(table: Table, column: str) -> Clock:
    unit, options = table.layout.units.get(column), table.options
    if unit == "utc":
        unit, options = None, replace(options, time_zone=UTC)
    return Clock(table.name, column, options, unit)


def read_times(
    name: str, lines: Sequence[int], texts: Iterable[str], options: ReadOptions, lateness: Lateness | None = None
) -> Times:
    """For a format that is not a table."""
    clock, texts = Clock(name, "time", options, "s"), iter(texts)
    for at in range(0, len(lines), BATCH_ROWS):
        clock.add(Batch(name, {"time": list(islice(texts, BATCH_ROWS))}, list(lines[at : at + BATCH_ROWS]), "."))
    return clock.finish(lateness)


def _within(values: Floats, bounds: tuple[float, float]) -> bool:
    return bool(bounds[0] <= values.min() and values.max() <= bounds[1])


def _may_be_serial(values: Floats) -> bool:
    return _within(values, SERIAL_DAYS) and bool(np.ptp(values) <= LONGEST_SERIAL_DAYS and np.any(values % 1))
