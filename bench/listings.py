"""What it costs to keep a synthetic library's listings in memory, on an image file. It needs root, to mount that."""

import os
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from bench.common import Targets, cost_of
from spinwise.admin.listings.worker import Worker

SIZES = (100_000, 1_000_000)
FILES_IN_A_FOLDER = 9
READ_AHEAD_BYTES = 128 << 10


def run(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True).strip()


def fill(top: Path, entries: int) -> None:
    for number in range(entries // (FILES_IN_A_FOLDER + 1)):
        os.makedirs(folder := f"{top}/series {number // 100}/season {number}")
        for episode in range(FILES_IN_A_FOLDER):
            os.mknod(f"{folder}/episode {episode} of a series with a long name.mkv")


def refresh(worker: Worker) -> dict:
    began_s = time.perf_counter()
    worker.refresh(READ_AHEAD_BYTES)
    while "asks_bytes" in (told := worker.listen()):
        worker.answer(True)
    assert told.get("fits"), told
    return told | {"wall_s": time.perf_counter() - began_s}


def measure(entries: int, targets: Targets) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        run("mkfs.ext4", "-q", "-E", "lazy_itable_init=0,lazy_journal_init=0", folder / "image", "32G")
        device = run("losetup", "--find", "--show", folder / "image")
        stack.callback(run, "losetup", "--detach", device)
        mount = ("mount", "--mkdir", "-o", "noatime,no_prefetch_block_bitmaps", device, point := folder / "library")
        run(*mount)
        stack.callback(run, "umount", point)
        fill(point, entries)

        def reads() -> int:
            return int(Path("/sys/block", Path(device).name, "stat").read_text().split()[0])

        def cool() -> int:
            run("umount", point)
            run(*mount)
            return reads()

        before = cool()
        find, find_reads = cost_of("find", point, "-ls"), reads() - before
        before = cool()
        worker = Worker(device, 1 << 40)
        stack.callback(lambda: os.waitpid(worker.end(), 0))
        first, first_reads = refresh(worker), reads() - before
        run("blockdev", "--flushbufs", device)  # which drops whatever is not locked
        before = reads()
        again, again_reads = refresh(worker), reads() - before
        cost_of("find", point, "-ls")
        scan_reads = reads() - before - again_reads

    print(f"{first['entries']:,} entries in {first['bytes'] / 1e6:.0f} MB")
    print(f"a cold find -ls: {find.wall_s:.2f} s, {find.cpu_s:.2f} s of CPU, {find_reads:,} reads")
    print(f"the first lock: {first['wall_s']:.2f} s, {first['cpu_s']:.2f} s of CPU, {first_reads:,} reads")
    print(f"a refresh: {again['cpu_s']:.2f} s of CPU")
    targets.at_most("bytes locked for each entry", first["bytes"] / first["entries"], 1000)
    targets.at_most("the first lock's time, against find's", first["wall_s"] / find.wall_s, 1)
    targets.at_most("the first lock's reads, against find's", first_reads / find_reads, 1)
    targets.at_most("reads of a refresh with nothing changed", again_reads, 0)
    targets.at_most("reads of a scan after that", scan_reads, 0)


def main() -> None:
    targets = Targets("Listings in memory")
    if os.geteuid() != 0 or not os.path.exists("/dev/loop-control"):
        print("Left out: it needs root, to mount an image.")
        return
    for entries in SIZES:
        measure(entries, targets)
    targets.finish()


if __name__ == "__main__":
    main()
