"""`why` and `report` on 60 synthetic disks of 30,000 idle periods each, under the learner."""

import tempfile
from pathlib import Path

from bench.common import SPINWISE, Targets, cost_of
from bench.log_reading import write_log
from spinwise.daemon.log import format
from spinwise.learner.settings import PROFILES

DISKS, PERIODS = 60, 30_000
# The yardstick is one disk's whole log under the learner, which is what either command must not do for each disk.
MOST_REPLAYS = {"why": 6, "report": 10}


def main():
    targets = Targets(f"{DISKS} disks of {PERIODS:,} idle periods (synthetic)")
    with tempfile.TemporaryDirectory() as folder:
        log = write_log(Path(folder, "log"), DISKS, PERIODS, format.VERSION, PROFILES["desktop"])
        replay_s = cost_of(SPINWISE, "replay", "--disk", "synthetic-0", "--wait-cost", 0, *log).cpu_s
        for command, limit in MOST_REPLAYS.items():
            cost = cost_of(SPINWISE, command, *log)
            about = f"{command} ({cost.cpu_s:.1f} s, {cost.peak_mb:.0f} MB), in replays of one disk ({replay_s:.1f} s)"
            targets.at_most(about, cost.cpu_s / replay_s, limit)
    targets.finish()


if __name__ == "__main__":
    main()
