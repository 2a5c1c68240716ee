"""An entry of the list, and what `doctor` contributes to it."""

from dataclasses import dataclass, field
from typing import Literal

from spinwise.analysis.figures import Range


@dataclass(frozen=True)
class Finding:
    """What one of doctor's checks has found on the machine. Its sentences name no disk."""

    check: str
    devices: tuple[str, ...]
    what: str
    fix: str
    lines: tuple[str, ...] = ()  # to type
    seen: str = ""  # what the service has seen the program do
    costs: str = ""  # what the owner gives up
    serious: bool = False
    program: str = ""  # as the service would see it
    unit: str = ""
    automatic: bool = False  # `doctor --fix` can apply the fix


@dataclass(frozen=True)
class Advice:
    concerns: str  # the program, the check or the setting
    source: Literal["program", "machine", "setting"]
    devices: tuple[str, ...]
    what: str  # sentences that give the cause, or the change
    how: str  # sentences that lead up to the lines
    lines: list[str] = field(default_factory=list)  # to type
    costs: str = ""
    serious: bool = False
    # What following it would have saved. These are None without evidence in the log.
    saved_wh: Range | None = None
    saved_wh_a_year: Range | None = None
    more_stops_per_day: float | None = None
    finding: int | None = None  # its place among the findings that were given
