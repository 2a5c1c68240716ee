"""An entry of the list, what `doctor` contributes to it, and the one test of whether a change is worth naming."""

from dataclasses import dataclass, field
from typing import Literal

from spinwise.analysis.estimate import Estimate
from spinwise.analysis.figures import Range
from spinwise.analysis.gains import Gain

LEAST_SHARE = 0.01  # of what never stopping uses: less is within the noise of a learner's replay
FEWER_STOPS_SHARE = 0.1  # a change that spares this part of the stops is worth naming, however small its share
LEAST_WH_A_YEAR = 100.0  # less is not worth anybody's trouble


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
    polls: bool = False  # the program's commands wake the disk
    automatic: bool = False  # `doctor --fix` can apply the fix


@dataclass(frozen=True)
class Advice:
    concerns: str  # the program, the check or the setting
    source: Literal["program", "listings", "machine", "setting"]
    what: str  # sentences that give the cause, or the change
    how: str  # sentences that lead up to the lines
    lines: list[str] = field(default_factory=list)  # to type
    costs: str = ""
    devices: tuple[str, ...] = ()
    where: str = ""  # the same disks in words
    serious: bool = False
    comes_first: bool = False  # no other change can save anything on these disks before this one is made
    seen: bool = True  # the log or the service has evidence of it
    # What following it would have saved. These are None where the log cannot tell.
    saved_wh: Range | None = None
    saved_wh_a_year: Range | None = None  # None as well for what has not recurred
    more_stops_per_day: float | None = None
    after: list[str] = field(default_factory=list)  # the programs whose fixes these figures take for granted
    finding: int | None = None  # its place among doctor's findings
    unit: str | None = None  # the timer's unit whose drop-in is in the lines


def worthwhile(gain: Gain, before: Estimate) -> bool:
    """Every change that is priced passes this before it is advised."""
    spares_stops = -gain.more_stops > max(FEWER_STOPS_SHARE * before.stops, 1)
    is_large = gain.saved_wh[-1] > LEAST_SHARE * before.never_wh
    return gain.saved_wh_a_year[-1] > LEAST_WH_A_YEAR and (is_large or spares_stops)
