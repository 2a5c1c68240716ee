"""What the benchmarks share. Each prints its figures, and exits with 1 if one misses its target."""

import os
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


def cost_of(*command: object) -> Cost:
    began_s = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - began_s, usage.ru_maxrss * 1024 / 1e6)


class Targets:
    def __init__(self, title: str) -> None:
        print(f"\n== {title}")
        self._missed = False

    def at_most(self, what: str, value: float, limit: float) -> None:
        self._missed |= not value <= limit
        print(f"{what}: {value:.4g} (at most {limit:g}: {'met' if value <= limit else 'MISSED'})")

    def finish(self) -> None:
        sys.exit(int(self._missed))
