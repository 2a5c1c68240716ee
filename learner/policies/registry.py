"""Policies by name."""

import math
from collections.abc import Callable

from spinwise.learner.errors import BadInput
from spinwise.learner.policies.auto import Auto
from spinwise.learner.policies.base import Policy
from spinwise.learner.policies.share import Share
from spinwise.learner.policies.simple import BreakEven, Fixed

# Each is made from a seed. `fixed:SECONDS` is the only name that is not listed.
POLICIES: dict[str, Callable[[int], Policy]] = {
    "auto": lambda seed: Auto(),
    "share": lambda seed: Share(),
    "share:priced": lambda seed: Share(priced=True),
    "break-even": lambda seed: BreakEven(),
    "never": lambda seed: Fixed(math.inf),
}


def make_policy(name: str, seed: int = 0) -> Policy:
    if name in POLICIES:
        return POLICIES[name](seed)
    kind, _, argument = name.partition(":")
    if kind != "fixed":
        raise BadInput(f"unknown policy {name!r}: choose fixed:SECONDS, {', '.join(POLICIES)}")
    try:
        timeout_s = float(argument)
    except ValueError:
        timeout_s = math.nan
    if not 0 <= timeout_s < math.inf:
        raise BadInput(f"policy {name!r} needs a number of seconds, as in fixed:600")
    return Fixed(timeout_s)
