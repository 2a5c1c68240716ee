"""The report's figures and sentences, which the page and the terminal share."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from spinwise.analysis.periodic import Rhythm
from spinwise.analysis.report.disk import YEAR_DAYS, Basis, DiskReport
from spinwise.analysis.report.ledger import Ledger
from spinwise.learner.energy import HOUR_S, SHORTEST_IDLE_S, Floats
from spinwise.learner.records import Outcome
from spinwise.learner.settings import DAY_S
from spinwise.learner.text import amount, duration, printable

DAY_HEADERS = ("day", "watt-hours", "saved", "hours asleep", "stops")
LONG_LIFE_YEARS = 100
STEADY_SHARE = 0.5  # a job that runs for less of the time is listed, but not blamed


@dataclass(frozen=True)
class Price:
    per_kwh: float = 0.30
    currency: str = "$"

    def __str__(self) -> str:
        return f"{printable(self.currency)}{self.per_kwh:.{2 if round(self.per_kwh, 2) == self.per_kwh else 4}f} a kWh"

    def of(self, watt_hours: Floats) -> str:
        low, high = (self._money(one * self.per_kwh / 1000) for one in sorted(watt_hours))
        return low if low == high else f"{low} to {high}"

    def _money(self, value: float) -> str:
        places = 4 if 0 < abs(value) < 0.01 else 2
        return f"{'-' if round(value, places) < 0 else ''}{printable(self.currency)}{abs(value):,.{places}f}"


@dataclass(frozen=True)
class Figure:
    label: str
    value: str
    detail: str
    kind: str = "cost"  # the page's CSS classes


def savings(disks: list[DiskReport], price: Price) -> list[Figure]:
    """For these disks together. What one would have saved is never added to what another did."""
    counted = [disk for disk in disks if disk.basis is Basis.LOGGED] or disks
    verb = "Saved" if counted[0].basis is Basis.LOGGED else "Would save"

    def against(label: str, others_s: list[float], overspends: bool = False) -> Figure:
        pairs = list(zip(counted, others_s, strict=True))
        each = np.array([disk.watt_hours(other_s - disk.ledger.spent_s) for disk, other_s in pairs])
        yearly = each * [[YEAR_DAYS / disk.days] for disk in counted]
        # A disk that lost energy lost most if it is large, so the ends of the range are summed apart.
        saved, a_year = np.sort(each).sum(axis=0), np.sort(yearly).sum(axis=0)
        theirs = sum(disk.watt_hours(other_s, disk.trace.span_s) for disk, other_s in pairs)
        shares = " to ".join(dict.fromkeys(f"{share:z.0%}" for share in sorted(each.sum(axis=0) / theirs)))
        detail = f"{shares} of the energy: {price.of(saved)} in all, or {price.of(a_year)} a year at this rate."
        if overspends:
            detail += " A ten-minute timeout stops more often than the wear budget allows."
        return Figure(
            f"{verb} against {label}", f"{amount(saved)} Wh", detail, "saving bad" if saved[0] < 0 else "saving"
        )

    figures = [against("never stopping", [disk.trace.span_s for disk in counted])]
    if all(disk.ten_minutes for disk in counted):
        others_s = [disk.ten_minutes.spent_s for disk in counted if disk.ten_minutes]
        figures.append(against("ten minutes", others_s, any(map(_ten_minutes_overspends, counted))))
    return figures


def costs(disk: DiskReport) -> list[Figure]:
    years, waited_s = disk.years_to_rating, float(disk.ledger.waited_s.sum())
    daily = f": {duration(waited_s / disk.days)} a day" if disk.days >= 1 else ""
    return [
        _stops(disk),
        Figure(
            "Years to the rated cycles",
            f"over {LONG_LIFE_YEARS}" if years > LONG_LIFE_YEARS else f"{years:.1f}",
            f"For a new drive rated for {disk.settings.rated_cycles:,}, from these stops alone.",
        ),
        Figure(
            "Time spent waiting", duration(waited_s), f"For spin-ups after {_count(disk.ledger.stops, 'stop')}{daily}."
        ),
    ]


def subtitle(disk: DiskReport) -> str:
    parts = [printable(disk.history.model)] if disk.history and disk.history.model else []
    if not disk.empty:
        if disk.calendar.dated:
            parts.append(" to ".join(dict.fromkeys(disk.calendar.label(index) for index in (0, -1))))
        parts += [f"{duration(disk.trace.span_s)} watched", _count(len(disk.trace.start_s), "idle period")]
    return " · ".join([*parts, f"policy {disk.settings.policy}", f"{disk.settings.profile} profile"])


def warnings(disk: DiskReport) -> list[str]:
    """What must be known before the figures are believed."""
    if disk.empty:
        return ["No idle period has ended yet, so there is nothing to report."]
    said = []
    if disk.basis is Basis.DRY_RUN:
        said.append("A dry run: no stop was sent, and nothing was saved. These figures are what would have happened.")
    elif disk.basis is Basis.REPLAYED and disk.history:
        said.append("The log replayed with other settings: these figures are not what the service did.")
    elif disk.history:
        said += _about_outcomes(Counter(period.outcome for period in disk.history.periods))
        if (dry := Ledger.of_dry_run(disk.history)).stops:
            would = amount(disk.watt_hours(float(dry.saved_s.sum())))
            said.append(f"{_count(dry.stops, 'stop')} in a dry run saved nothing, and would have saved {would} Wh.")
    if disk.days < 1:
        said.append(f"Figures for a year are scaled up from only {duration(disk.days * DAY_S)}.")
    if disk.trace.shortest_known_s > SHORTEST_IDLE_S:
        said.append(
            f"This file hides gaps under {duration(disk.trace.shortest_known_s)}. They count as busy time, "
            "and no shorter timeout is tried or compared."
        )
    return said


def method(disk: DiskReport) -> str:
    settings = disk.settings
    watts = f"{settings.idle_w:g} W spinning, {settings.standby_w:g} W asleep"
    if not settings.size_known:
        watts = "the disk's size is unknown, so they range from a 2.5-inch to a 3.5-inch disk"
    return (
        f"Watt-hours are an estimate from a profile, not a meter reading: {watts}. "
        f"A stop costs as much as {duration(settings.break_even_s)} of spinning."
    )


def keeps_awake(disk: DiskReport, rhythm: Rhythm) -> bool:
    return rhythm.share >= STEADY_SHARE and (_too_brief(disk, rhythm) or _past_budget(disk, rhythm))


def alarm(rhythm: Rhythm) -> str:
    return f"A job that runs every {duration(rhythm.period_s)} keeps this disk awake."


def about_rhythm(disk: DiskReport, rhythm: Rhythm) -> str:
    seen = (
        f"A periodic job touches the disk every {duration(rhythm.period_s)} "
        f"({rhythm.repeats:,} repeats, over {rhythm.share:.0%} of the time)."
    )
    if _too_brief(disk, rhythm):
        return f"{seen} That is too often for any stop to pay, so it keeps the disk awake while it runs."
    if keeps_awake(disk, rhythm):
        return (
            f"{seen} Sleeping between its visits would take {_visits_per_day(disk, rhythm):,} stops a day, and the "
            f"budget is {disk.settings.cycles_per_day:g}, so it keeps the disk awake."
        )
    return f"{seen} It wakes the disk whenever it finds it asleep."


def day_rows(disk: DiskReport) -> list[list[str]]:
    """Under `DAY_HEADERS`, with the total last."""
    days = disk.by_day
    table = np.column_stack([days.watched_s, days.spent_s, days.asleep_s, days.stops])
    labels = [*map(disk.calendar.label, range(len(table))), "total"]
    return [
        [
            label,
            amount(disk.watt_hours(spent_s, watched_s)),
            amount(disk.watt_hours(round(watched_s - spent_s, 2))),
            f"{asleep_s / HOUR_S:z,.1f}",
            f"{stops:,.0f}",
        ]
        for label, (watched_s, spent_s, asleep_s, stops) in zip(labels, [*table, table.sum(axis=0)], strict=True)
    ]


def _about_outcomes(outcomes: Counter[Outcome]) -> list[str]:
    said = []
    if refused := outcomes[Outcome.FAILED] + outcomes[Outcome.IGNORED]:
        said.append(f"{_count(refused, 'stop')} failed or went unheeded, and saved nothing. See spinwise status.")
    if unsure := outcomes[Outcome.UNCONFIRMED]:
        said.append(f"{_count(unsure, 'stop')} could not be confirmed: counted as wear, but not as a saving.")
    return said


def _stops(disk: DiskReport) -> Figure:
    """Less than a day is not scaled up: the budget would cut in long before."""
    budget, days = disk.settings.cycles_per_day, max(disk.days, 1.0)
    per_day, places = disk.ledger.stops / days, int(disk.days >= 1)
    detail = "There is no budget" if budget is None else f"The budget is {budget:g}"
    if budget is not None and round(per_day, 1) > budget:
        detail += ", plus one day's worth at the start"
    if disk.ten_minutes:
        detail += f". Ten minutes makes {disk.ten_minutes.stops / days:,.{places}f}"
    return Figure("Stops a day", f"{per_day:,.{places}f}{'' if places else ' so far'}", f"{detail}.")


def _ten_minutes_overspends(disk: DiskReport) -> bool:
    return disk.ten_minutes is not None and not disk.within_budget(disk.ten_minutes)


def _visits_per_day(disk: DiskReport, rhythm: Rhythm) -> int:
    return round(DAY_S * disk.watched_share / rhythm.period_s)


def _too_brief(disk: DiskReport, rhythm: Rhythm) -> bool:
    return rhythm.period_s <= disk.settings.min_timeout_s + disk.settings.break_even_s


def _past_budget(disk: DiskReport, rhythm: Rhythm) -> bool:
    return disk.settings.cycles_per_day is not None and _visits_per_day(disk, rhythm) > disk.settings.cycles_per_day


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
