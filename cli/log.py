"""spinwise log"""

import csv
import math
import re
import sys
import time
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from itertools import islice
from typing import Any

import click

from spinwise.admin.log.history import Listed, LoggedDisk, Selection, open_log
from spinwise.cli.logged import chosen_disks
from spinwise.cli.options import dirs_options
from spinwise.cli.terminal import say, show_json, show_line
from spinwise.daemon.host.dirs import Dirs
from spinwise.learner.text import disk_name, duration, printable

TABLE_ROWS = 200
_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_CSV_COLUMNS = [
    "device",
    "start",
    "idle",
    "timeout",
    "outcome",
    "stop_after",
    "asleep",
    "spin_up",
    "power",
    "ended_by",
    "burst",
    "reads",
    "writes",
    "sectors",
    "dry_run",
    "slow_after",
    "slow",
]


def _moment(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if ago := re.fullmatch(r"(\d+(?:\.\d+)?) *([smhdw])", text):
        return time.time() - float(ago[1]) * _UNITS_S[ago[2]]
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise click.BadParameter(
            f"{text!r} is neither a date such as 2026-03-04T18:00 nor an age such as 12h"
        ) from None


@click.command("log")
@click.option("--disk", metavar="DEV", help="Only this disk, or the disks beneath this name.")
@click.option("--since", metavar="WHEN", callback=_moment, help="Only periods that began then or later.")
@click.option("--until", metavar="WHEN", callback=_moment, help="Only periods that began before then.")
@click.option(
    "--all", "everything", is_flag=True, help="Also the periods that suspend, unplugging, a save or an exit cut short."
)
@click.option("--json", "form", flag_value="json", help="Print one JSON object a line.")
@click.option("--csv", "form", flag_value="csv", help="Print CSV, which replay reads.")
@dirs_options
def command(
    disk: str | None, since: float | None, until: float | None, everything: bool, form: str | None, dirs: Dirs
) -> None:
    """Show each finished idle period, and what was decided in it.

    WHEN is a local date, with or without a time, or an age such as 30m, 12h or 7d. Without --since or --until, the
    table shows the latest 200. Resting is the time asleep or at low RPM.

    \b
    Examples:
      sudo spinwise log --since 12h
      sudo spinwise log --disk /dev/sdb --csv > sdb.csv
    """
    chosen = Selection(-math.inf if since is None else since, math.inf if until is None else until, everything)
    with open_log(dirs) as log:
        disks = chosen_disks(log, dirs, disk)
        if form == "json":
            for one in log.listed(disks, chosen):
                show_json(_fields(one), indent=None, flush=False)
        elif form == "csv":
            _write_csv(log.listed(disks, chosen), disks)
        elif not (latest := list(islice(log.listed(disks, chosen, backwards=True), TABLE_ROWS + 1))):
            say("No idle period matches." if disks else f"No log in {dirs.state} yet.")
        elif since is None and until is None:
            _show_table(reversed(latest[:TABLE_ROWS]), disks)
            if len(latest) > TABLE_ROWS:
                say(f"The latest {TABLE_ROWS}. For more, give --since.", "dim")
        else:
            _show_table(log.listed(disks, chosen), disks)


def _fields(one: Listed) -> dict[str, Any]:
    period = one.period
    return {
        "device": one.disk.device,
        "identity": one.disk.identity,
        "start": datetime.fromtimestamp(period.wall_s).astimezone().isoformat(timespec="milliseconds"),
        "idle_s": period.idle_s,
        "timeout_s": period.timeout_s,
        "stopped": period.stopped,
        "outcome": period.outcome,
        "stop_after_s": None if period.stop_s is None else period.stop_s - period.start_s,
        "asleep_s": period.asleep_s,
        "slow_after_s": None if period.slow_at_s is None else period.slow_at_s - period.start_s,
        "slow_s": period.slow_s,
        "spin_up_s": period.spin_up_s,
        "power": period.power,
        "ended_by": period.ended_by,
        "woken_by": next((cause.program for cause in period.causes if cause.first), None),
        "burst_s": period.burst.duration_s,
        "reads": period.burst.reads,
        "writes": period.burst.writes,
        "sectors": period.burst.sectors,
        "dry_run": one.dry,
    }


def _write_csv(rows: Iterable[Listed], disks: list[LoggedDisk]) -> None:
    devices = Counter(disk.device for disk in disks)
    writer = csv.DictWriter(sys.stdout, _CSV_COLUMNS, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for one in rows:
        fields = {key.removesuffix("_s"): value for key, value in _fields(one).items()}
        # Two disks that had one name must not read as one trace, and no name may read as a formula.
        name = printable(one.disk.device if devices[one.disk.device] == 1 else one.disk.identity)
        fields["device"] = f"'{name}" if name.startswith(("=", "+", "-", "@")) else name
        fields["dry_run"] = None if one.dry is None else int(one.dry)
        writer.writerow({key: "" if value == math.inf else value for key, value in fields.items()})


def _show_table(rows: Iterable[Listed], disks: list[LoggedDisk]) -> None:
    """Its columns have set widths, so that each row can be printed as it comes."""
    labels = Counter(disk.label for disk in disks)
    names = {
        disk.key: printable(
            disk.label if disk.label and labels[disk.label] == 1 else disk_name(disk.label, disk.device)
        )
        for disk in disks
    }
    line = f"{{:15}} {{:{max(4, *map(len, names.values()))}}} {{:>7}} {{:>7}} {{:11}} {{:>7}} {{}}".format
    say(line("Began", "Disk", "Idle", "Timeout", "Outcome", "Resting", "Ended by"), "bold")
    for disk, period, dry in rows:
        outcome = "slowed" if period.slow_s and period.stop_s is None else period.outcome
        cells = (
            time.strftime("%b %d %H:%M:%S", time.localtime(period.wall_s)),
            names[disk.key],
            duration(period.idle_s),
            duration(period.timeout_s),
            f"{outcome} (dry)" if dry and period.stop_s is None else outcome,
            duration(resting_s) if (resting_s := period.asleep_s + period.slow_s) else "",
            next((cause.program for cause in period.causes if cause.first), period.ended_by),
        )
        show_line(line(*cells))
