"""The adaptive cache's misses against the best single policy's, and how fast the simulation runs."""

import statistics
import tempfile
import time
from pathlib import Path

from cache_workloads import loops_and_recency, reads_of

from bench.common import SHARED, SPINWISE, Targets, cost_of
from bench.energy import require_traces
from spinwise.analysis.cache.blocks import BLOCK_BYTES, accesses_of
from spinwise.analysis.cache.policies import EXPERTS
from spinwise.analysis.cache.study import Rules, Study, size_text
from spinwise.analysis.readers.read import read_requests
from spinwise.learner.settings import DAY_S, make_settings

TRACES = ("hplajw_disk0", "msr_rsrch_1", "msr_wdev_1", "nexus5_idle", "nexus5_youtube", "cloudphysics_vm")
SIZES_BYTES = (1 << 20, 16 << 20)


def compare(name, requests, size_bytes):
    """Prints a row, and returns adaptive's misses over the best policy's, with refetching and without."""
    accesses, never = accesses_of(requests), make_settings(policy="never")
    began_s = time.process_time()
    study = Study.of(accesses, size_bytes, Rules(), never)
    rate = len(accesses.blocks) / (time.process_time() - began_s)
    drifting = Study.of(accesses, size_bytes, Rules(refetches_a_miss=0), never)
    best = min(EXPERTS, key=study.misses.get)
    ratios = [one.misses["adaptive"] / study.misses[best] for one in (study, drifting)]
    print(
        f"{name:16}{size_text(size_bytes):>7}{study.misses['belady']:11,}{best:>6}{study.misses[best]:11,}"
        f"{study.misses['adaptive']:11,}{study.refetches:11,}{ratios[0]:7.3f}{ratios[1]:12.3f}{rate:12,.0f}"
    )
    return ratios


def cost_of_weeks(weeks):
    header, *lines = (SHARED / "traces" / "hplajw_disk0.csv").read_text().splitlines(keepends=True)
    week = [line.split(",", 1) for line in lines]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trace.csv"
        rows = (f"{float(at_s) + k * 7 * DAY_S:.6f},{rest}" for k in range(weeks) for at_s, rest in week)
        path.write_text(header + "".join(rows))
        cost = cost_of(SPINWISE, "cache", path, "--size", "4M", "--json")
    print(f"hplajw_disk0 x {weeks}, the whole command: {cost.cpu_s:.1f} s of CPU")
    return cost


def main():
    targets = Targets("Adaptive cache")
    require_traces()
    print("trace              size     belady  best     misses   adaptive  refetches  ratio  no refetch  accesses/s")
    requests = {name: read_requests(str(SHARED / "traces" / f"{name}.csv")) for name in TRACES}
    ratios = [compare(name, requests[name], size_bytes) for name in TRACES for size_bytes in SIZES_BYTES]
    synthetic, _ = compare("synthetic", reads_of(loops_and_recency(256, seed=0)), 256 * BLOCK_BYTES)
    refetching, drifting = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"without refetching, geometric mean: {drifting:.4g}")
    targets.at_most("misses over the best policy's, geometric mean", refetching, 1)
    targets.at_most("the same on synthetic loops and recency", synthetic, 0.6)
    one, ten = cost_of_weeks(1), cost_of_weeks(10)
    targets.at_most("ten weeks' time, in one week's", ten.cpu_s / one.cpu_s, 12)
    targets.finish()


if __name__ == "__main__":
    main()
