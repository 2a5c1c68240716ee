"""The wall clock: its zone, and whether it can be believed."""

import ctypes
import os
import time

_LIBC, _TIME_ERROR = ctypes.CDLL(None), 5
_TIMEX_BYTES = 512  # more than `struct timex` takes on any architecture


def utc_offset_s() -> float:
    # glibc looks at the file that TZ names again only if TZ has changed, so it is spelled in two ways by turns.
    if (path := os.environ.get("TZ", "").removeprefix(":")).startswith("/"):
        os.environ["TZ"] = path[1:] if path.startswith("//") else f"/{path}"
    time.tzset()
    return time.localtime().tm_gmtoff


def synchronised() -> bool:
    """As the kernel has it from chrony, ntpd or systemd-timesyncd. Setting the clock by hand withdraws it."""
    # With `modes` zero, adjtimex(2) only reads, and needs no privilege. A sandbox that denies it makes it return -1.
    return 0 <= int(_LIBC.adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES))) < _TIME_ERROR
