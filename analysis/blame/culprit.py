"""A row of the ranking."""

from dataclasses import dataclass, field

from spinwise.analysis.blame.actors import Role
from spinwise.analysis.blame.remedies import Remedy
from spinwise.analysis.figures import Range


@dataclass
class Culprit:
    program: str
    name: str  # to show: the program with its container or its unit
    named: bool = True  # false for the row of what is unknown, and for one behind a go-between
    role: Role = Role.UNKNOWN
    container: str | None = None
    through: str | None = None  # the go-between, such as mergerfs
    cron_programs: tuple[str, ...] = ()  # all those of one of cron's jobs
    units: list[str] = field(default_factory=list)  # the commonest first
    kinds: list[str] = field(default_factory=list)
    wakes: int = 0  # times that it was what woke the stopped disk
    metadata_wakes: int = 0  # those of them in which it only listed folders
    dry_run_wakes: int = 0  # times that it would have been
    kept_awake: int = 0  # the other bursts that it took part in
    polls: int = 0  # idle periods in which it sent the stopped disk commands that are not known to have woken it
    recurs: bool = False  # it has come often enough to be expected again
    constant: bool = False  # it was hardly ever away
    every_s: float | None = None
    only_lists: bool = False  # nearly all its visits, or all its regular ones, read nothing but metadata
    gone_s: float | None = None  # the time watched since its last visit, if it came regularly and has clearly stopped
    # Without it. These are None for the rarest of many programs, and the rates are None unless it recurs.
    saved_wh: Range | None = None
    saved_wh_a_year: Range | None = None
    more_stops: int | None = None
    more_stops_per_day: float | None = None
    worth_ending: bool = False
    remedy: Remedy | None = None

    @property
    def goes_on(self) -> bool:
        return self.recurs or self.constant

    @property
    def removal(self) -> Remedy | None:
        """The figures for keeping it off the disk altogether, if that is worth it."""
        if not (self.worth_ending and self.saved_wh):
            return None
        remedy = Remedy("watch", saved_wh=self.saved_wh, saved_wh_a_year=self.saved_wh_a_year)
        remedy.more_stops, remedy.more_stops_per_day = self.more_stops or 0, self.more_stops_per_day
        return remedy
