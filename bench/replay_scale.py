"""Replay of a year of requests, made by repeating a real week, against a tenth of it."""

import tempfile
from itertools import islice
from pathlib import Path

from bench.common import SHARED, SPINWISE, Targets, cost_of
from bench.energy import require_traces
from spinwise.learner.settings import DAY_S

WEEKS = 52


def main():
    targets = Targets("Replay at scale")
    require_traces()
    header, *lines = (SHARED / "traces" / "hplajw_disk0.csv").read_text().splitlines(keepends=True)
    week = [line.split(",", 1) for line in lines]
    requests, costs = WEEKS * len(week), []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trace.csv"
        for count in (requests // 10, requests):
            year = (f"{float(at_s) + k * 7 * DAY_S:.6f},{rest}" for k in range(WEEKS) for at_s, rest in week)
            with path.open("w") as file:
                file.write(header)
                file.writelines(islice(year, count))
            costs.append(cost := cost_of(SPINWISE, "replay", path, "--json"))
            print(f"{count:,} requests: {cost.cpu_s:.1f} s of CPU, {cost.peak_mb:.0f} MB")
    tenth, whole = costs
    targets.at_most("a year's peak memory, MB", whole.peak_mb, 500)
    targets.at_most("a year's time, in tenths' times", whole.cpu_s / tenth.cpu_s, 12)
    targets.finish()


if __name__ == "__main__":
    main()
