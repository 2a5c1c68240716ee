"""The report's tables, for the page and the terminal alike: a line a disk, and a line a day."""

from itertools import groupby

import numpy as np

from spinwise.analysis.blame.culprit import Culprit
from spinwise.analysis.figures import Basis
from spinwise.analysis.report.findings import Day, Summary
from spinwise.learner.energy import HOUR_S
from spinwise.learner.records import UNKNOWN
from spinwise.learner.text import amount, printable

MOST_DAY_ROWS, LATEST_DAY_ROWS = 31, 14

Row = dict[str, str]  # by header


def disk_rows(disks: list[Summary]) -> list[Row]:
    slow = any(disk.figures.slow_s for disk in disks)
    some_real = any(disk.figures.basis is Basis.LOGGED for disk in disks)
    return [_disk_row(disk, slow, some_real) for disk in disks]


def day_rows(disk: Summary) -> list[Row]:
    """With the total last. In a long report all but the latest days go by the month."""
    days, figures = disk.by_day, disk.figures
    older = days[:-LATEST_DAY_ROWS] if len(days) > MOST_DAY_ROWS else []
    split = _month(days[len(older)])
    months = [_sum(f"{month} (rest)" if month == split else month, list(its)) for month, its in groupby(older, _month)]
    total = Day("total", figures.stops, figures.asleep_s, figures.slow_s, figures.used_wh, figures.saved_wh)
    return [
        {
            "day": day.day,
            "watt-hours": amount(day.used_wh),
            "saved": amount(day.saved_wh),
            "hours asleep": f"{day.asleep_s / HOUR_S:z,.1f}",
            **({"hours slow": f"{day.slow_s / HOUR_S:z,.1f}"} if figures.slow_s else {}),
            "stops": f"{day.stops:,}",
        }
        for day in (*months, *days[len(older) :], total)
    ]


def _disk_row(disk: Summary, slow: bool, some_real: bool) -> Row:
    figures, watched_s = disk.figures, disk.figures.watched_s or 1.0
    waits_per_day = figures.waits * figures.stops_per_day / figures.stops if figures.stops else 0.0
    marks = ["gone"] * (not disk.present) + ["dry run"] * (some_real and figures.basis is Basis.DRY_RUN)
    return {
        "disk": disk.name + "".join(f", {mark}" for mark in marks),
        "asleep": f"{figures.asleep_s / watched_s:.0%}",
        **({"slow": f"{figures.slow_s / watched_s:.0%}"} if slow else {}),
        "saved Wh": amount(figures.saved_wh),
        "stops a day": f"{figures.stops_per_day:,.1f}",
        "waits a day": f"{waits_per_day:,.1f}",
        "main waker": _waker(disk),
    }


def _waker(disk: Summary) -> str:
    """With its share of the wakes. Of a disk that nothing woke, what used it most."""
    culprits = disk.ranking.culprits if disk.ranking else []
    if wakes := sum(one.wakes + one.dry_run_wakes for one in culprits):
        first = max(culprits, key=lambda one: one.wakes + one.dry_run_wakes)
        return f"{(first.wakes + first.dry_run_wakes) / wakes:.0%} {printable(_name(first))}"
    known = [one for one in culprits if one.kept_awake and one.name != UNKNOWN]
    users = [_name(one) for one in sorted(known, key=lambda one: -one.kept_awake)]
    busy = disk.longest_burst.names if disk.longest_burst.duration_s > disk.figures.watched_s / 2 else ()
    user = next(iter([*busy, *users]), "")
    return "" if disk.figures.stops else printable(user)


def _name(culprit: Culprit) -> str:
    """Without a unit that only repeats the program."""
    return culprit.name.removesuffix(f" ({culprit.program}.service)")


def _month(day: Day) -> str:
    if day.day.startswith("day"):
        return f"from day {(int(day.day.split()[1]) - 1) // 30 * 30 + 1}"
    return day.day[:7]


def _sum(label: str, days: list[Day]) -> Day:
    used_wh, saved_wh = np.sum([(day.used_wh, day.saved_wh) for day in days], axis=0).tolist()
    asleep_s, slow_s = np.sum([(day.asleep_s, day.slow_s) for day in days], axis=0).tolist()
    return Day(label, sum(day.stops for day in days), asleep_s, slow_s, used_wh, saved_wh)
