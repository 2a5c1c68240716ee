"""Which Linux is running."""

import os
import re


def kernel_version() -> tuple[int, ...]:
    """The major and the minor number."""
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
