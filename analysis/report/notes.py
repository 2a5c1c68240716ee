"""What must be known before the figures are believed. A note that fits several disks is said once."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from spinwise.analysis.blame.words import about_burst
from spinwise.analysis.figures import Basis
from spinwise.analysis.periodic import Rhythm
from spinwise.analysis.report.findings import Summary
from spinwise.analysis.report.phrases import count, names
from spinwise.learner.energy import candidates
from spinwise.learner.records import Outcome
from spinwise.learner.settings import DAY_S
from spinwise.learner.text import amount, duration, printable

STEADY_SHARE = 0.5  # a job that runs for less of the time is listed, but not blamed


def notes(disks: list[Summary]) -> list[str]:
    """Among several disks, each begins with the names of those that it is about."""
    return [f"{names(its, disks)}: {note}" if len(disks) > 1 else note for its, note in _notes(disks)]


def about_rhythm(disk: Summary, rhythm: Rhythm) -> str:
    seen = (
        f"A periodic job touches the disk every {duration(rhythm.period_s)} "
        f"({rhythm.repeats:,} repeats, in {rhythm.share:.0%} of the time watched)."
    )
    return f"{seen} {_too_often(disk, rhythm) or 'It wakes the disk whenever it finds it asleep.'}"


def _notes(disks: list[Summary]) -> Iterator[tuple[list[Summary], str]]:
    def those(fits: Callable[[Summary], object]) -> list[Summary]:
        return list(filter(fits, disks))

    def outcomes(*wanted: Outcome) -> tuple[list[Summary], str]:
        its = those(lambda disk: any(map(disk.outcomes.get, wanted)))
        return its, count(sum(disk.outcomes.get(one, 0) for disk in its for one in wanted), "stop")

    alike = defaultdict(list)
    for disk in disks:
        for note in _about(disk):
            alike[note].append(disk)
    yield from ((its, note) for note, its in alike.items())
    its, stops = outcomes(Outcome.FAILED, Outcome.IGNORED)
    if its:
        yield its, f"{stops} failed or went unheeded, and saved nothing. See spinwise status."
    its, stops = outcomes(Outcome.UNCONFIRMED)
    if its:
        yield its, f"{stops} could not be confirmed: counted as wear, but not as a saving."
    if its := those(lambda disk: disk.figures.stopped_by_others_s):
        slept = duration(sum(disk.figures.stopped_by_others_s for disk in its))
        yield its, f"{slept} of sleep came from a disk's own timer or another program. Watt-hours count it as spinning."
    if dry := [disk.dry_run for disk in disks if disk.dry_run]:
        yield (
            those(lambda disk: disk.dry_run),
            f"A dry run of {duration(max(one.watched_s for one in dry))} is left out of these figures. It would have "
            f"saved {amount(np.sum([one.saved_wh for one in dry], axis=0))} Wh, in "
            f"{count(sum(one.stops for one in dry), 'stop')} and {count(sum(one.waits for one in dry), 'wait')}.",
        )
    if its := those(lambda disk: disk.figures.days < 1 and disk.present and any(disk.figures.saved_wh)):
        shortest = duration(min(disk.figures.days for disk in its) * DAY_S)
        yield its, f"Rates are scaled up from only {shortest}, as far as the budget allows."


def _about(disk: Summary) -> Iterator[str]:
    """The notes whose words are the same for all the disks that they fit."""
    yield from map(printable, disk.caveats)
    burst, figures = disk.longest_burst, disk.figures
    if not disk.by_day:
        yield "Nothing has been seen yet: watching has only just begun." if disk.identity else "It spans no time."
        return
    busy = [f"Never idle for the {duration(disk.least_timeout_s)} that a stop needs."] * disk.never_rested
    if disk.too_busy and not busy:
        busy = [f"Its longest idle period, {duration(disk.longest_idle_s)}, is too short to be worth a stop."]
    if said := about_burst(burst, figures.watched_s, disk.never_rested):
        busy.append(said)
    if busy:
        yield " ".join(busy)
    # Where the job has a name, the advice says so.
    for rhythm in () if disk.ranking else disk.rhythms:
        if why := _too_often(disk, rhythm):
            yield f"A periodic job touches it every {duration(rhythm.period_s)}. {why}"
    if figures.basis is Basis.DRY_RUN:
        yield "A dry run: no stop was sent, and nothing was saved. These figures are what would have happened."
    if not disk.present:
        yield "No longer there, and so left out of the figure for a year."
    if len(candidates(disk.settings)) > 1:
        yield "The watts of this kind of disk are not known, so watt-hours are a range. Setting its profile narrows it."


def _too_often(disk: Summary, rhythm: Rhythm) -> str:
    """Why the job keeps the disk awake, if it does."""
    settings, visits = disk.settings, round(disk.figures.watched_s / disk.figures.days / rhythm.period_s)
    if rhythm.share < STEADY_SHARE:
        return ""
    if rhythm.period_s <= settings.min_timeout_s + settings.break_even_s:
        return "That is too often for any stop to pay, so it keeps the disk awake while it runs."
    if settings.cycles_per_day is not None and visits > settings.cycles_per_day:
        return (
            f"Sleeping between its visits would take {visits:,} stops a day, and the budget is "
            f"{settings.cycles_per_day:g}, so the disk spins through some of those gaps."
        )
    return ""
