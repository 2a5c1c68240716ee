"""Becoming the job, as `nice` does. Its signals, its terminal and its status are then its own."""

import base64
import ctypes
import os
import signal
from collections.abc import Sequence
from pathlib import Path


def become(command: Sequence[str]) -> OSError:
    """Returns only if it cannot. Unlike Python's, the C library's call gives a script without #! to the shell."""
    # Python ignores both, and forgets what the caller had set. systemd ignores SIGPIPE for a unit's own commands.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if os.environ.get("SYSTEMD_EXEC_PID") != str(os.getpid()):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    arguments = list(map(os.fsencode, command))
    ctypes.CDLL(None, use_errno=True).execvpe(arguments[0], _array(arguments), _array(_callers_environment()))
    return OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _callers_environment() -> list[bytes]:
    """Python adds LC_CTYPE to its own before any code of ours runs. The kernel still has the first."""
    # The installed program begins as a shell script, which changes the environment too, and so passes on a copy.
    if copy := os.environ.get("SPINWISE_CALLERS_ENVIRONMENT"):
        return base64.b64decode(copy).split(b"\0")[:-1]
    try:
        return Path("/proc/self/environ").read_bytes().split(b"\0")[:-1]
    except OSError:  # the job runs all the same
        return [b"=".join(pair) for pair in os.environb.items()]


def _array(words: list[bytes]) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * (len(words) + 1))(*words, None)
