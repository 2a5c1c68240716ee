"""What the benchmarks share. Each prints its figures, and exits with 1 if one misses its target."""

import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"
SPINWISE = Path(sys.executable).with_name("spinwise")


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    wall_s: float
    peak_mb: float


# A child's peak memory starts at its parent's, so the command is started by a small process of its own.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
"""


def cost_of(*command: object) -> Cost:
    began_s = time.perf_counter()
    cpu_s, peak_mb = map(float, subprocess.check_output([sys.executable, "-c", _MEASURE, *map(str, command)]).split())
    return Cost(cpu_s, time.perf_counter() - began_s, peak_mb)


class Targets:
    def __init__(self, title: str) -> None:
        print(f"\n== {title}")
        self._missed = False

    def at_most(self, what: str, value: float, limit: float) -> None:
        self._missed |= not value <= limit
        print(f"{what}: {value:.4g} (at most {limit:g}: {'met' if value <= limit else 'MISSED'})")

    def at_least(self, what: str, value: float, limit: float) -> None:
        self._missed |= not value >= limit
        print(f"{what}: {value:.4g} (at least {limit:g}: {'met' if value >= limit else 'MISSED'})")

    def finish(self) -> None:
        sys.exit(int(self._missed))
