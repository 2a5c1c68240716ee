"""What a check finds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from spinwise.admin.fixes.fix import Command


class Terms(NamedTuple):
    saves: str
    costs: str


NEEDED = Terms("What is lost while spinwise cannot do its work.", "Nothing.")
RIVAL = Terms("Wear, since every stop is then inside the budget.", "Nothing, since spinwise stops the disk instead.")
POLL = Terms(
    "The wakes that it causes.",
    "It gets no reading while the disk sleeps. `spinwise metrics` has the temperature and the SMART verdict.",
)


@dataclass(frozen=True)
class Finding:
    """Its sentences name no disk, so that it is said once for all that it fits. Its lines may."""

    check: str
    devices: tuple[str, ...]
    what: str
    fix: str
    serious: bool = True  # if not, it is advice: spinwise works as it is
    terms: Terms = NEEDED
    lines: tuple[str, ...] = field(default=(), compare=False)  # to type, after `fix`
    seen: str = ""  # what the service has seen it do
    program: str = ""  # as the service would see it, and in which unit
    unit: str = ""
    only_if_seen: bool = False  # its line may never run, so it is dropped unless the service has seen that
    # If `doctor --fix` can do it. These are as in a Fix.
    files: Mapping[str, str] = field(default_factory=dict, compare=False)
    commands: tuple[Command, ...] = ()
    before_undo: tuple[Command, ...] = ()
    optional: bool = False


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for all the disks that it holds for."""
    alike: dict[Finding, list[Finding]] = {}
    for finding in findings:
        alike.setdefault(replace(finding, devices=()), []).append(finding)
    return [
        replace(
            group[0],
            devices=tuple(dict.fromkeys(device for each in group for device in each.devices)),
            # The last line puts the others in force, so of equal lines the latest stays.
            lines=tuple(dict.fromkeys(line for each in group[::-1] for line in each.lines[::-1]))[::-1],
        )
        for group in alike.values()
    ]
