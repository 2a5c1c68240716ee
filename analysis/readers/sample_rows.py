"""A table with a sample a row, as Grafana and Netdata export it."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from spinwise.analysis.readers.batches import Batch, Table
from spinwise.analysis.readers.clock import column_clock
from spinwise.analysis.readers.lines import bad_line, quoted
from spinwise.analysis.readers.sample_cells import is_rounded, sample_values
from spinwise.analysis.readers.sample_columns import decimal_mark, listed
from spinwise.analysis.readers.samples import lateness_s, trace_of_samples
from spinwise.analysis.trace import Trace
from spinwise.learner.energy import Floats
from spinwise.learner.errors import BadInput

OF_A_RATE = re.compile(r"/s(ec)?\b|\bper sec|iops|\btps|%|\b(i?rate|increase|delta)\(", re.IGNORECASE)
OF_A_COUNTER = re.compile(r"_total\b|counter|cumulative", re.IGNORECASE)
COARSE_UNIT = re.compile(
    r"(?<![a-z])([mgt]i?b|min(ute)?s|hours|days)(?![a-z])|[(\[](min|h|hrs?|hour|d|day)[)\]]", re.IGNORECASE
)
LARGEST_VALUE = 1e30
IRATE = (
    "If these are from Prometheus's irate, as Node Exporter Full's panels are, most traffic is left out and the saving "
    "is too high. Export the counter itself: node_disk_reads_completed_total + node_disk_writes_completed_total."
)
LONGEST_SCRAPE_S = 60  # Prometheus's default. irate sees only the last scrape of each step.
IRATE_NAMED = (
    "these are from Prometheus's irate, which leaves out most traffic at this step; export the counter itself, "
    "node_disk_reads_completed_total + node_disk_writes_completed_total, or give --rows rate if each step is one scrape"
)


def read_sample_table(table: Table, batches: Iterable[Batch], places: list[int]) -> Trace:
    clock, what = column_clock(table, "time"), listed(table, places)
    parts: list[Floats] = []
    rounded, said = None, " ".join(table.layout.others[at] for at in places)
    for batch in batches:
        clock.add(batch)
        columns = [batch.other(at) for at in places]
        values = np.array([sample_values(texts, decimal_mark(table)) for texts in columns])
        for column, index in np.argwhere(values > LARGEST_VALUE)[:1]:
            cause = f"{listed(table, [places[column]])} {quoted(columns[column][index])} is not a number"
            raise bad_line(table.name, batch.lines[index], cause)
        if not parts:
            said += " ".join(["", *{text for texts in columns for text in texts}])
        rounded = rounded or _rounded(batch, columns)
        parts.append(values)
    times, values = clock.finish(lateness_s), np.concatenate(parts, axis=1)
    values = values[~np.isnan(values).all(axis=1)] if not np.isnan(values).all() else values
    total = values.sum(axis=0)
    in_order = total[np.argsort(times.time_s, kind="stable")]
    kind = table.options.rows or _kind(in_order[~np.isnan(in_order)], said)
    if kind is None:
        raise BadInput(f"{table.name}: {what} may be a rate or a counter; say which with --rows rate or --rows counter")
    if not rounded and (COARSE_UNIT.search(what) or any(map(_rises_by_its_last_digit, values))):
        rounded = times.lines[0], what
    if kind == "counter" and rounded:
        cause = f"the counter {quoted(rounded[1])} is rounded, which hides traffic; export it with all its digits"
        raise bad_line(table.name, rounded[0], cause)
    if kind == "rate":  # traffic in one column is traffic, whatever the others lack
        total = np.where((values > 0).any(axis=0), np.nansum(values, axis=0), total)
        times = replace(times, caveats=(*times.caveats, IRATE))
    trace = trace_of_samples(table.name, times, total, kind, what)
    if table.options.rows is None and "irate(" in said.casefold() and trace.shortest_known_s > LONGEST_SCRAPE_S:
        raise BadInput(f"{table.name}: {IRATE_NAMED}")
    return trace


def _rounded(batch: Batch, columns: list[list[str]]) -> tuple[int, str] | None:
    for texts in columns:
        if re.search("[A-Za-z]", "".join(texts)):
            for text in filter(is_rounded, dict.fromkeys(texts)):
                return batch.lines[texts.index(text)], text
    return None


def _rises_by_its_last_digit(values: Floats) -> bool:
    """As 5.56 does to 5.57. The kernel counts whole requests, half kilobytes and thousandths of a second."""
    rises = np.unique(abs(np.diff(values)).round(4))
    return bool(rises[rises > 0].min(initial=1) in (0.1, 0.01))


def _kind(values: Floats, said: str) -> str | None:
    """An idle rate is zero, and an idle counter stands still, then climbs on. `said` is the names and the units."""
    if OF_A_RATE.search(said):
        return "rate"
    steps = np.diff(values)
    still = (steps == 0) & (values[1:] != 0)
    stills, zeros = np.count_nonzero(still), np.count_nonzero(values == 0)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    stairs = np.count_nonzero(still[:-1] & (steps[1:] > 0))
    if (stairs or (rises > 1 and not zeros)) and 3 * falls <= rises and not (falls > 1 and zeros > stills):
        return "counter"
    if not stills or (falls and (zeros > 4 * stills or stills < len(values) / 10)):
        return "rate"
    if OF_A_COUNTER.search(said) and not falls:
        return "counter"
    # What falls back to zero nearly as often as it rises is no counter, however often the machine is restarted.
    return "rate" if zeros and falls > 1 and (not stairs or zeros > stills or 2 * falls > rises > 8) else None
