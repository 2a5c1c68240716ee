"""Whether the wall clock can be believed."""

import ctypes

_LIBC, _TIME_ERROR = ctypes.CDLL(None), 5
_TIMEX_BYTES = 512  # more than `struct timex` takes on any architecture


def synchronised() -> bool:
    """As the kernel has it from chrony, ntpd or systemd-timesyncd. Setting the clock by hand withdraws it."""
    # With `modes` zero, adjtimex(2) only reads, and needs no privilege. A sandbox that denies it makes it return -1.
    return 0 <= int(_LIBC.adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES))) < _TIME_ERROR
