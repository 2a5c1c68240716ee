"""The one form that a refusal takes inside the service."""

from typing import NamedTuple


class Veto(NamedTuple):
    """A reason against a stop."""

    why: str  # a clause about the disk, such as "it is in use"
    retry_in_s: float  # No stop is tried for this long, even if the reason passes or the disk is used meanwhile.
    problem: bool = False  # `status` shows the reason as the disk's problem, which raises an alert.
    holds_for_array: bool = True  # The reason holds for the rest of the disk's array too.
