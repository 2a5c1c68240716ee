"""Reading years of log: one synthetic disk of 400,000 idle periods, and ten, against a short log."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from bench.common import SPINWISE, Targets, cost_of
from spinwise.daemon.host.dirs import Dirs
from spinwise.daemon.log import format, rows
from spinwise.learner.events import Configure, Quiet
from spinwise.learner.records import Cause
from spinwise.learner.settings import PROFILES

PERIODS = 400_000
TIMEOUT_S = 600.0
SETTINGS = PROFILES["desktop"].but(policy="fixed:600", cycles_per_day=None)
FIRST_WALL_S = 1_672_531_200  # 2023
CAUSES = [rows.causes_text([Cause(name, f"{name}.service", "read", True)]) for name in ("smbd", "rsync", "indexer")]


def write_log(folder, disks, periods, version, settings=SETTINGS):
    """Over two years for each disk, with some twenty stops a day."""
    dirs = Dirs(folder, folder)
    folder.mkdir()
    with closing(sqlite3.connect(dirs.log)) as db, db:
        db.executescript(f"{';'.join(format.MIGRATIONS[:version])}; PRAGMA user_version = {version}")
        for disk in range(disks):
            gap_s = 1 + np.random.default_rng(disk).lognormal(3.2, 2, periods).clip(max=40_000)
            end_s = np.cumsum(gap_s + 1)
            names = (disk, f"synthetic-{disk}", _device(disk), "Synthetic", "[]", 1e9, "{}", "{}")
            db.execute(f"INSERT INTO disks ({', '.join(format.COLUMNS['disks'][:8])}) VALUES (?{', ?' * 7})", names)
            stops = [(3 * n + 3, Quiet(end_s[n] - gap_s[n] + TIMEOUT_S)) for n in np.flatnonzero(gap_s > TIMEOUT_S)]
            told = (rows.event_row(disk, int(seq), event)[1:] for seq, event in [(1, Configure(0.0, settings)), *stops])
            db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?)", told)
            columns = len(db.execute("PRAGMA table_info(periods)").fetchall())
            each = (_period(disk, n, *pair)[:columns] for n, pair in enumerate(np.c_[end_s - gap_s, end_s].tolist()))
            db.executemany(f"INSERT INTO periods VALUES ({', '.join('?' * columns)})", each)
    return "--state-dir", folder, "--runtime-dir", folder


def _device(disk):
    return f"/dev/sd{chr(ord('k') + disk // 26)}{chr(ord('a') + disk % 26)}"


def _period(disk, n, start_s, end_s):
    """Two days are a dry run, and now and then the service restarts or a monitor wakes the disk."""
    asleep_s, dry = end_s - start_s - TIMEOUT_S, n < 400 or 5000 <= n < 5400
    stop = ("spun", None, 0.0, 0.0)
    if asleep_s > 0:
        stop = (
            ("dry-run", start_s + TIMEOUT_S, 0, 0) if dry else ("stopped", start_s + TIMEOUT_S, asleep_s, asleep_s - 54)
        )
    ending = "exit" if n % 5000 == 4999 else "command" if asleep_s > 0 and n % 10 == 0 else "request"
    times = (3 * n + 2, 3 * n + 4, start_s, end_s, FIRST_WALL_S + start_s)
    burst = (1.0, 3, 1, 0 if n % 10 == 1 else 64)
    return disk, *times, *burst, "mains", TIMEOUT_S, *stop, None, ending, CAUSES[n % 3], dry, None, 0.0


def main():
    targets = Targets("Reading years of log (synthetic)")
    with tempfile.TemporaryDirectory() as folder:
        for disks, version in ((1, 1), (1, format.VERSION), (10, format.VERSION)):
            about = f"{disks} x {PERIODS:,} periods, format {version}"
            short = write_log(Path(folder, f"short-{disks}-{version}"), disks, 300, version)
            long = write_log(Path(folder, f"long-{disks}-{version}"), disks, PERIODS, version)
            short_s, long_s = (min(cost_of(SPINWISE, "log", *log).cpu_s for _ in range(3)) for log in (short, long))
            targets.at_most(f"{about}: log's time, in a short log's", long_s / short_s, 2)
            limits_mb = {
                ("log",): 150,
                ("log", "--json") if disks == 1 else ("log", "--csv", "--since", "2025-01-01"): 150,
                ("why",): 150,
                ("report", "--html", Path(folder, "report.html")): 300,
                ("replay", "--disk", "synthetic-0"): 300,
                ("replay", "--policy", "fixed:300", "--disk", "synthetic-0"): 300,
            }
            if (disks, version) == (1, format.VERSION):  # these are slow
                limits_mb["replay", "--policy", "auto", "--disk", "synthetic-0"] = 300
                limits_mb["bestshift", "--disk", "synthetic-0"] = 300
            for command, limit_mb in limits_mb.items():
                cost = cost_of(SPINWISE, *command, *long)
                targets.at_most(
                    f"{about}: {' '.join(map(str, command[:3]))} ({cost.cpu_s:.1f} s), MB", cost.peak_mb, limit_mb
                )
    targets.finish()


if __name__ == "__main__":
    main()
