"""Finds where a table begins, and which column is which."""

import csv
import re
from dataclasses import dataclass

from spinwise.analysis.readers.lines import bad_line

DELIMITERS = ",;\t"
REQUEST_COLUMNS = ("time", "date", "op", "offset", "size")
IDLE_COLUMNS = ("idle", "start", "burst", "reads", "writes", "sectors", "ended_by")
DISK_COLUMNS = ("host", "device", "disk")

# Units that are ours anyway. Any other, as in "time (ms)", leaves the name unknown, and so is never misread.
OUR_UNIT = re.compile(r"[ _]*[(\[ _](s|secs?|seconds|b|bytes|utc)[)\]]?$")
MSR_TIME = re.compile(r"1\d{17}|1[.,]\d+e\+?17", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    delimiter: str | None  # None: there is only one column
    columns: dict[str, int]
    width: int
    in_ticks: bool = False  # times are MSR Cambridge's: 100 ns since 1601


def header_layout(name: str, line: int, text: str) -> Layout | None:
    for delimiter in DELIMITERS:
        names = [OUR_UNIT.sub("", cell.casefold().lstrip("# ")) for cell in _cells(text, delimiter)]
        # "Time,12:30" is a detail above the table.
        if not {"time", "idle"} & set(names) or any(re.match(r"\d+[-:/.]\d", cell) for cell in names):
            continue
        if "time" in names and "idle" in names:
            raise bad_line(name, line, "a row is a request (`time`) or an idle period (`idle`); rename one column")
        used = [one for one in (REQUEST_COLUMNS if "time" in names else IDLE_COLUMNS) + DISK_COLUMNS if one in names]
        for column in used:
            if names.count(column) > 1:
                raise bad_line(name, line, f"two columns are named `{column}`")
        return Layout(delimiter if len(names) > 1 else None, {c: names.index(c) for c in used}, len(names))
    return None


def msr_layout(text: str) -> Layout | None:
    """MSR Cambridge has no header, and copies lack some columns: the rest are placed around the operation."""
    for delimiter in DELIMITERS:
        cells = _cells(text, delimiter)
        ops = [index for index, cell in enumerate(cells) if cell.casefold() in ("read", "write")]
        if not ops or not MSR_TIME.fullmatch(cells[0]):
            continue
        op = ops[0]
        columns = {"time": 0, "op": op, **dict(zip(("host", "disk"), range(1, op), strict=False))}
        if len(cells) > op + 2:
            columns |= {"offset": op + 1, "size": op + 2}
        return Layout(delimiter, columns, len(cells), in_ticks=True)
    return None


def _cells(text: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:
        return []
