"""The wall clock: its zone, and whether it is synchronised."""

import ctypes
import os
import time

_LIBC, _TIME_ERROR = ctypes.CDLL(None), 5
_TIMEX_BYTES = 512  # more than `struct timex` takes on any architecture


def utc_offset_s() -> float:
    # glibc reads the file that TZ names again only if TZ has changed, so the path gets one slash and two by turns.
    if (path := os.environ.get("TZ", "").removeprefix(":")).startswith("/"):
        os.environ["TZ"] = path[1:] if path.startswith("//") else f"/{path}"
    time.tzset()
    return time.localtime().tm_gmtoff


def synchronised() -> bool:
    """What chrony, ntpd or systemd-timesyncd has told the kernel. Setting the clock by hand makes it false."""
    # With `modes` zero, adjtimex(2) only reads, and needs no privilege. It returns -1 if a sandbox denies it.
    return 0 <= int(_LIBC.adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES))) < _TIME_ERROR
