"""Synthetic logs with known contents, for the commands that judge them."""

import json
import math
import tempfile
from collections import namedtuple
from datetime import UTC, datetime
from pathlib import Path

from spinwise.admin.log.history import read_histories
from spinwise.daemon.host.dirs import Dirs
from spinwise.daemon.log.rows import disk_id, event_row, period_row
from spinwise.daemon.log.spool import Spool
from spinwise.learner.events import Burst, Configure
from spinwise.learner.records import Ending, Outcome, Period
from spinwise.learner.settings import PROFILES

MIDNIGHT_S = datetime(2026, 3, 2, tzinfo=UTC).timestamp()
DESKTOP = PROFILES["desktop"].but(policy="fixed:100", min_timeout_s=30.0, wait_cost=0.0)
MadeUp = namedtuple("MadeUp", "identity device model settings periods label seen_s quirks")


def period(start_s, gap_s, timeout_s=100.0, outcome=Outcome.STOPPED, ended_by=Ending.REQUEST, wall_s=None, **more):
    """`outcome` is what comes of the stop, if the gap is long enough for one."""
    wall_s = MIDNIGHT_S + start_s if wall_s is None else wall_s
    made = Period(start_s, start_s + gap_s, wall_s, Burst(0.0, 1), "battery", timeout_s, ended_by=ended_by)
    if gap_s > timeout_s:
        made = made._replace(outcome=outcome, stop_s=start_s + timeout_s)
    if made.outcome is Outcome.STOPPED:
        made = made._replace(asleep_s=gap_s - timeout_s, saved_s=gap_s - timeout_s - DESKTOP.break_even_s)
    return made._replace(dry=outcome is Outcome.DRY_RUN, **more)


def in_a_row(gaps_s, start_s=0.0, **fields):
    periods = []
    for gap_s in gaps_s:
        periods.append(period(periods[-1].end_s if periods else start_s, float(gap_s), **fields))
    return periods


def never_stopped(gaps_s):
    return in_a_row(gaps_s, timeout_s=math.inf)


def history(periods, device="/dev/sdx", model="Synthetic 4TB", settings=DESKTOP, label="", seen_s=0.0, **quirks):
    return MadeUp(f"id of {device}", device, model, settings, periods, label, seen_s, quirks)


def write_log(folder, *histories):
    """Returns the command line's flags for it."""
    rows = []
    for one in histories:
        disk = disk_id(one.identity)
        rows.append(
            (
                "disks",
                disk,
                one.identity,
                one.device,
                one.model,
                "[]",
                one.seen_s,
                json.dumps(one.quirks),
                "{}",
                one.label,
            )
        )
        rows.append(event_row(disk, 1, Configure(0.0, one.settings)))
        rows += [period_row(disk, 2 * n, p.ended_by and 2 * n + 1, p) for n, p in enumerate(one.periods, 1)]
    spool = Dirs(folder, folder).spool
    spool.parent.mkdir(parents=True, exist_ok=True)
    Spool(spool, rows).close()
    return "--state-dir", folder, "--runtime-dir", folder


def read_back(made_up):
    """As the commands get it."""
    with tempfile.TemporaryDirectory() as folder:
        write_log(Path(folder), made_up)
        return read_histories(Dirs(Path(folder), Path(folder)))[0]
