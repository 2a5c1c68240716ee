"""Runs hdparm or smartctl, which may be missing or may hang, and remembers which threads are the service's own."""

import os
import subprocess
import time
from collections import deque
from collections.abc import Sequence

from spinwise.daemon.protocols.messages import ProgramResult

LONGEST_RUN_S = 60.0  # a command can queue behind a whole spin-up
OURS_FOR_S = 120.0  # after that the kernel may have given the number to another program

_ours: deque[tuple[int, float]] = deque(maxlen=64)


def claim(thread_id: int) -> None:
    """Marks a thread or a program that the service has started, so that a trace does not blame it for a wake."""
    _ours.append((thread_id, time.monotonic()))


def is_ours(thread_id: int) -> bool:
    return any(ours == thread_id and time.monotonic() < at_s + OURS_FOR_S for ours, at_s in tuple(_ours))


def run(command: Sequence[str], at_most_s: float = LONGEST_RUN_S) -> ProgramResult:
    began_s = time.monotonic()
    environment = {key: value for key, value in os.environ.items() if key != "NOTIFY_SOCKET"} | {"LC_ALL": "C"}
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            errors="replace",
        )
    except FileNotFoundError:
        return ProgramResult(None, "", missing=True)
    except OSError as error:
        return ProgramResult(None, f"could not be run: {error.strerror}")
    claim(process.pid)
    try:
        output, _ = process.communicate(timeout=at_most_s)
    except subprocess.TimeoutExpired:
        # The program is not waited for, because one that is stuck in the kernel does not die until the disk answers.
        process.kill()
        if process.stdout is not None:
            process.stdout.close()
        return ProgramResult(None, f"gave no answer in {at_most_s:g} s", at_most_s)
    return ProgramResult(process.returncode, output, time.monotonic() - began_s)
