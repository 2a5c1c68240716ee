"""The service's memory, wake-ups and CPU on four loop devices, beside a bare Python loop in the same minutes.

With the argument `brief`, each load lasts 40 s and the rests are left out.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path

import psutil
from loop import SPINWISE, Rig

from bench.common import Targets

BRIEF = sys.argv[1:] == ["brief"]
SETTLE_S, WINDOW_S, REST_WINDOW_S = 10, 40 if BRIEF else 120, 480
MOST_MB = 58
# These two are what release 0.3.0 achieved, and must not get worse. The counters are polled every 1.05 s.
DEAREST_LOAD_CPU, GAP_ERROR_S = 3.27, 1.1
RESTS = ((300, 3, 6), (3600, 0.1, 2))  # after so long a quiet: the most CPU, and the most wake-ups a minute
BARE_LOOP = """
import sys, time
while True:
    for path in sys.argv[1:]:
        with open(path) as file:
            file.read()
    time.sleep(1)
"""
READ = 'while :; do dd if="$1" of=/dev/null bs=4k iflag=direct status=none; done'


def usage(pid: int) -> tuple[float, int]:
    """Seconds of CPU, threads that have ended included, and times that the main thread slept."""
    cpu_clock = ~pid << 3 | 2  # what clock_getcpuclockid(3) gives
    return time.clock_gettime(cpu_clock), psutil.Process(pid).num_ctx_switches().voluntary


def peak_mb(pid: int) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) * 1024 / 1e6


def gap_errors_s(rig: Rig, requests_s: dict[str, list[float]]) -> list[float]:
    """By how much each logged idle period differs from the true time between its two requests."""
    time.sleep(3)  # until the service has seen the last request
    rows = list(map(json.loads, subprocess.check_output([SPINWISE, "log", "--json", *rig.dirs]).splitlines()))
    errors_s = []
    for device, times_s in requests_s.items():
        true_s = [later - earlier for earlier, later in pairwise(times_s)]
        logged_s = [row["idle_s"] for row in rows if row["device"] == device][-len(true_s) :]
        errors_s += [abs(logged - true) for logged, true in zip(logged_s, true_s, strict=True)]
    return errors_s


def measure(service: int, bare: int, each_second, window_s: int = WINDOW_S) -> tuple[float, float, float]:
    """CPU as a share of a core and against the bare loop, and wake-ups a minute."""
    time.sleep(SETTLE_S)
    (cpu_s, sleeps), (bare_s, _) = usage(service), usage(bare)
    for second in range(window_s):
        each_second(second)
        time.sleep(1)
    (cpu_end_s, sleeps_end), (bare_end_s, _) = usage(service), usage(bare)
    cpu_s = cpu_end_s - cpu_s
    return cpu_s / window_s, cpu_s / (bare_end_s - bare_s), (sleeps_end - sleeps) * 60 / window_s


@contextmanager
def reading(devices: list[str]):
    """A reader for each, as fast as it can."""
    readers = [subprocess.Popen(["sh", "-c", READ, "sh", device]) for device in devices]
    try:
        yield
    finally:
        for reader in readers:
            reader.kill()
            reader.wait()


def main() -> None:
    targets = Targets(f"Footprint: four loop devices, `auto`, {WINDOW_S} s a case")
    if os.geteuid() != 0:
        print("skipped: it needs root, to make loop devices")
        return
    with Rig(disks=4) as rig:
        service = rig.start().pid
        stats = [f"/sys/block/{Path(device).name}/stat" for device in rig.devices]
        bare = subprocess.Popen([sys.executable, "-c", BARE_LOOP, *stats])
        rig.callback(bare.wait)
        rig.callback(bare.kill)

        requests_s = {device: [] for device in rig.devices}

        def now_and_then(every_s: int, second: int) -> None:
            for turn, device in enumerate(rig.devices):
                if (second + 7 * turn) % every_s == 0:
                    requests_s[device].append(rig.touch(device))

        def judge(case: str, most_cpu: float, most_wakeups: float | None, *load) -> None:
            share, ratio, wakeups = measure(service, bare.pid, *load)
            targets.at_most(f"{case}: CPU against the bare loop ({share:.3%} of a core)", ratio, most_cpu)
            if most_wakeups is None:
                print(f"{case}: wake-ups a minute: {wakeups:.3g}")
            else:
                targets.at_most(f"{case}: wake-ups a minute", wakeups, most_wakeups)

        judge("a request to each disk every 30 s", 3, None, partial(now_and_then, 30))
        # The dearest load: the learner decides and the log is written every second.
        judge("a request to each disk every 4 s", DEAREST_LOAD_CPU, None, partial(now_and_then, 4))
        errors_s = gap_errors_s(rig, requests_s)
        print(f"mean error of {len(errors_s)} logged idle periods, in seconds: {sum(errors_s) / len(errors_s):.2f}")
        targets.at_most("their largest error, in seconds", max(errors_s), GAP_ERROR_S)
        with reading(rig.devices):
            judge("saturating reads of all four", 3, None, lambda second: None)
        quiet_from_s = time.monotonic()
        for quiet_s, most_cpu, most_wakeups in () if BRIEF else RESTS:
            time.sleep(max(quiet_from_s + quiet_s - time.monotonic(), 0))
            judge(f"quiet for {quiet_s // 60} minutes", most_cpu, most_wakeups, lambda second: None, REST_WINDOW_S)
        targets.at_most("peak resident MB", peak_mb(service), MOST_MB)
    targets.finish()


main()
