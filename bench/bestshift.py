"""`spinwise bestshift --curves-only` against the paper's recurrence, and as the trace grows. The trace is synthetic."""

import tempfile
import time
from pathlib import Path

import numpy as np

from bench.common import SPINWISE, Cost, Targets, cost_of
from spinwise.analysis.bestshift.curves import curve
from spinwise.learner.energy import Floats, energy_s

TRIALS, EXPERTS, SEGMENTS = 100_000, 50, 100
SLICE = 4000


def gaps_s(trials: int) -> Floats:
    random = np.random.default_rng(0)
    return 1 + random.lognormal(np.repeat(random.uniform(0, 4, trials // 500), 500), 1.0)


def papers_curve(loss: Floats) -> Floats:
    """Every expert looks at every expert before it: O(KN²T), in one numpy operation a trial."""
    so_far = np.zeros((SEGMENTS, EXPERTS))
    barred = np.diag(np.full(EXPERTS, np.inf))  # a shift is to another expert
    for row in loss:
        np.minimum(so_far[1:], (so_far[:-1, :, None] + barred).min(axis=1), out=so_far[1:])
        so_far += row
    return so_far.min(axis=1)


def papers_cpu_s() -> float:
    loss = energy_s(gaps_s(SLICE)[:, None], np.geomspace(1, 600, EXPERTS), 26.0)
    began_s = time.process_time()
    theirs = papers_curve(loss)
    spent_s = time.process_time() - began_s
    np.testing.assert_allclose(theirs, curve(loss, SEGMENTS))
    return spent_s * TRIALS / SLICE


def command_cost(trials: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "synthetic.csv")
        np.savetxt(path, gaps_s(trials), "%.3f", header="idle", comments="")
        return cost_of(SPINWISE, "bestshift", path, "--curves-only", "--json")


targets = Targets(f"BestShift: {TRIALS:,} synthetic idle periods, {EXPERTS} timeouts, {SEGMENTS} segments")
tenth, whole, tenfold = map(command_cost, (TRIALS // 10, TRIALS, TRIALS * 10))
paper_s = papers_cpu_s()
print(f"the command, four curves: {whole.cpu_s:.2f} s of CPU; the paper's recurrence, one curve: {paper_s:.1f} s")
targets.at_most("the command's time against the paper's", whole.cpu_s / paper_s, 0.2)
targets.at_most("peak memory, MB", whole.peak_mb, 500)
targets.at_most("time against a tenth of the trials", whole.cpu_s / tenth.cpu_s, 12)
targets.at_most("time of ten times the trials", tenfold.cpu_s / whole.cpu_s, 12)
added_bytes = (tenfold.peak_mb - whole.peak_mb) * 1e6 / (9 * TRIALS)
targets.at_most("bytes for each further trial, against one for each of K x N", added_bytes / (SEGMENTS * EXPERTS), 0.5)
targets.finish()
