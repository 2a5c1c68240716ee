"""What might help against each culprit, before it is priced. A known cause is given only where the visits fit it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spinwise.analysis.blame import programs
from spinwise.analysis.blame.actors import JOBS, Role
from spinwise.analysis.blame.culprit import Culprit
from spinwise.analysis.blame.machine import Listings, Machine
from spinwise.analysis.blame.parts import Name, Parts
from spinwise.analysis.blame.pricing import Proposal
from spinwise.analysis.blame.remedies import Job, Remedy
from spinwise.analysis.blame.visits import FEWEST_VISITS, Visits
from spinwise.analysis.logged import trace_of_log
from spinwise.learner.energy import Floats
from spinwise.learner.history import History
from spinwise.learner.records import Ending
from spinwise.learner.text import disk_name

FITTING_SHARE = 0.5  # of a daemon's rounds must be of the kind that its known setting causes
SHUTDOWN_S = 900.0  # a shorter absence is a reboot, which keeps no hours
ALWAYS_SPINS_S = 2700.0  # a job that comes more often than this mostly finds the disk spinning from its last run
LATER = "Its work is done later, or less often."


@dataclass(frozen=True)
class Proposer:
    """For one disk."""

    history: History
    parts: Parts  # of the bursts that the visits refer to
    machine: Machine

    def propose(
        self, culprits: Mapping[Name, Culprit], visits: Mapping[Name, Visits], monitors: set[Name]
    ) -> list[Proposal]:
        """The commonest culprits' come first."""
        own: dict[Name, Remedy] = {}
        for name in visits:
            culprit = culprits[name]
            if culprit.role is Role.TIMER and culprit.units[0] in self.machine.waiting:
                continue
            if remedy := _for_monitor(culprit) if name in monitors else self._for_visitor(name, culprit, visits[name]):
                own[name] = remedy
        scanners = [name for name in visits if "metadata" in culprits[name].kinds]
        listings = self.machine.listings(self.history.device, self.history.identity) if scanners else None
        if listings is None or listings.refusal or listings.done:
            # The scanner's own setting, or a wait, is then the better help.
            scanners = [name for name in scanners if name not in own or own[name].kind == "watch"]
        shared = []
        if scanners and not (listings and listings.done):
            scans = self.parts.only(lambda cause: cause.program in scanners and cause.kind == "metadata")
            its = Visits(visits[scanners[0]].trace, scans, scheduled=False, writes=False)
            # A scan reaches the disk only when the cache is cold, so it keeps no beat. A single one wakes it once.
            wakes = sum(culprits[name].metadata_wakes for name in scanners)
            if its.recurs or wakes >= FEWEST_VISITS:
                shared = [Proposal(_for_scans(listings), its, tuple(scanners))]
                own = {name: one for name, one in own.items() if not (name in scanners and culprits[name].only_lists)}
        return shared + [Proposal(remedy, visits[name], (name,)) for name, remedy in own.items()]

    def _for_visitor(self, name: Name, culprit: Culprit, visits: Visits) -> Remedy | None:
        """Only a job that something starts is made to wait."""
        if culprit.role is Role.SYSTEM or not visits.its.any():
            return None
        if culprit.every_s is None and not (culprit.role in (Role.DAEMON, Role.HIDDEN) and visits.constant):
            return None
        if culprit.every_s and culprit.role in JOBS:
            return self._deferral(culprit, culprit.every_s, visits)
        if name and culprit.role is Role.DAEMON:
            for row in programs.settings_of(_known_as(culprit), culprit.program, programs.DAEMONS):
                fits = self.parts.with_part_of(name, row.kinds)[visits.rounds[1]].sum()
                if fits > FITTING_SHARE * visits.rounds[1].sum() and (culprit.every_s or not row.regular):
                    return Remedy("setting", row.how, rounds=row.rounds, costs=LATER if row.regular else "")
        return look_into(culprit, "visits" if culprit.every_s else "")

    def _deferral(self, culprit: Culprit, every_s: float, visits: Visits) -> Remedy | None:
        unit = culprit.units[0] if culprit.role is Role.TIMER else None
        if not (wait_s := visits.wait_s(every_s, self._shutdowns_s)):
            return None
        skips = bool(wait_s >= np.diff(visits.starts_s[-10:]).min(initial=every_s))
        next_use = skips and (every_s < ALWAYS_SPINS_S or not culprit.wakes + culprit.dry_run_wakes)
        trace, history = visits.trace, self.history
        wall_s = (trace.gap_s + (trace.start_s if trace.wall_s is None else trace.wall_s))[visits.its]
        disk = history.identity, disk_name(history.label, history.device)
        job = Job(culprit.name, frozenset(culprit.cron_programs), *disk, wall_s, self.machine.program)
        return Remedy("defer", unit=unit, at_latest_s=wait_s, next_use=next_use, skips=skips, job=job)

    @cached_property
    def _shutdowns_s(self) -> Floats:
        """When the machine was switched off, or the disk unplugged. A wait outlasts a suspend."""
        trace, periods = trace_of_log(self.history), self.history.periods
        away_s = (trace.real_end_s - trace.gap_s - trace.burst_s)[1:] - trace.real_end_s[:-1]
        return trace.real_end_s[:-1][(away_s >= SHUTDOWN_S) & ~periods.ended(Ending.SUSPEND)[:-1]]


def look_into(culprit: Culprit, rounds: str = "") -> Remedy:
    if row := programs.go_between(culprit.through or ""):
        return Remedy("watch", row.how, [row.line], rounds)
    how = "This shows the files, as it happens. Move those to an SSD, or have the program come less often:"
    return Remedy("watch", how if culprit.named else programs.NAMES_IT, [programs.WATCH], rounds)


def _for_monitor(culprit: Culprit) -> Remedy:
    row, *_ = *programs.settings_of(_known_as(culprit), culprit.program, programs.MONITORS), programs.ANY_MONITOR
    return Remedy("metrics", row.how, [*row.lines], row.rounds)


def _for_scans(listings: Listings | None) -> Remedy:
    if listings is None:
        return Remedy("listings", programs.ON_ANY_FILE_SYSTEM)
    if listings.refusal:
        helps = (programs.WITHOUT_LISTINGS.get(kind, programs.SCAN_LESS) for kind in listings.kinds)
        return Remedy("listings", " ".join([listings.refusal, *dict.fromkeys(helps)]))
    offer = " `sudo spinwise doctor --fix` sets `keep_listings = true` for the disk." if listings.automatic else ""
    return Remedy("listings", listings.what + offer, list(listings.lines), costs=listings.costs)


def _known_as(culprit: Culprit) -> str:
    return " ".join([culprit.name, *culprit.units])
