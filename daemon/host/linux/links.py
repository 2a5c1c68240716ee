"""Follows the links in a path one step at a time, so that the caller can refuse a step that would wake a disk."""

import os
from collections.abc import Callable

MOST_LINKS = 40  # as in the kernel


def without_links(path: str, target_of: Callable[[str], str | None]) -> str | None:
    """Like realpath for an absolute path. Returns None if the links lead in a circle.

    `target_of` gives where a link leads, or None for a path that is no link or may not be looked at.
    """
    real, steps, followed = "/", path.split("/")[::-1], 0
    while steps:
        step = steps.pop()
        if step == "..":
            real = os.path.dirname(real)
        elif step not in ("", "."):
            here = f"{real.rstrip('/')}/{step}"
            if (target := target_of(here)) is None:
                real = here
                continue
            followed += 1
            if followed > MOST_LINKS:
                return None
            steps += target.split("/")[::-1]
            if target.startswith("/"):
                real = "/"
    return real
