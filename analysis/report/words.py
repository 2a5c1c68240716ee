"""The report's sentences, which the page and the terminal share."""

from dataclasses import dataclass

from spinwise.analysis.bestshift.study import Entrant
from spinwise.analysis.bestshift.verdict import Verdict
from spinwise.analysis.blame.ranking import Ranking
from spinwise.analysis.figures import YEAR_DAYS, Basis, Figures, Range
from spinwise.analysis.report.findings import Summary
from spinwise.analysis.report.phrases import Price, count
from spinwise.analysis.report.shortfall import Shortfall
from spinwise.analysis.report.total import Total, counted_in
from spinwise.learner.energy import candidates
from spinwise.learner.settings import DAY_S, SERVICE_LIFE_DAYS
from spinwise.learner.text import amount, duration, listed, printable

LONG_LIFE_YEARS = 100
SAME_SHARE = 0.002  # of the energy used: a smaller difference from ten minutes is none
NO_ADVICE = "No change of a setting or a job was found that would save much more."
SHORTFALLS = {
    Shortfall.UNHEEDED: "stops failed, went unheeded or could not be confirmed",
    Shortfall.OTHERS: "something else stopped the disk first, and spinwise claims no saving for that",
    Shortfall.BUDGET: "stops were put off to keep within the wear budget",
    Shortfall.HELD: "stops were held back, as by a hold, hours awake, a self-test or a busy array",
    Shortfall.POLICY: "the policy that is set keeps the disk spinning for longer",
    Shortfall.WAITS: "spinwise chose longer timeouts, to spare waits and wear",
    Shortfall.LEARNING: "spinwise chose longer timeouts, from the idle periods that it had seen",
    Shortfall.EARLY: "some stops came too shortly before the next request to pay",
    Shortfall.WOKEN: "sleeps ended, or could no longer be confirmed, before the next request",
    Shortfall.POLLS: "spinwise does not stop a disk that a monitor's next poll would wake",
}


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    detail: str
    kind: str = "cost"  # the page's CSS classes


@dataclass(frozen=True)
class Opening:
    """What was saved, and how that compares with ten minutes."""

    saved: str
    compared: str


def opening(disks: list[Summary], price: Price) -> Opening | None:
    if (total := Total.of(disks)) is None:
        return None
    return Opening(_saved(total, disks, price), _compared(total, disks, price))


def tiles(disk: Summary, price: Price) -> list[Tile]:
    figures = disk.figures
    verb = "Saved" if figures.basis is Basis.LOGGED else "Would save"
    detail = f"It used {amount(figures.used_wh)} Wh."
    if any(figures.saved_wh):
        yearly = f", or {price.of(figures.saved_wh_a_year)} a year" * disk.present
        detail = f"{_shares(figures.saved_share)} of the energy: {price.of(figures.saved_wh)} in all{yearly}. {detail}"
    made = [_saving(f"{verb} against never stopping", figures.saved_wh, detail)]
    if (other := figures.ten_minutes) and (other.stops or figures.stops):
        detail = f"A fixed ten-minute timeout would have saved {amount(other.saved_wh)} Wh against never stopping"
        detail += f", in {_stops_and_waits(other.stops, other.waits)}"
        detail += "." if other.within_budget else ": more stops than the budget allows."
        if disk.shortfall:
            detail += f" It wins because {SHORTFALLS[disk.shortfall]}."
        detail = f"In money, {price.of(other.ahead_wh)}. {detail}"
        made.append(_saving(f"{verb} against ten minutes", other.ahead_wh, detail))
    if figures.stops:
        daily = f": {duration(figures.waiting_s / figures.days)} a day" * (figures.days >= 1)
        waits = f"For spin-ups, in {count(figures.waits, 'wait')}{daily}."
        made += [_wear(figures), Tile("Time spent waiting", duration(figures.waiting_s), waits)]
    if figures.slow_s:
        waits = f"{count(figures.slow_waits, 'short wait')} for it to regain speed"
        detail = f"At low RPM, which takes no start. It cost {waits}, {duration(figures.slow_waiting_s)} in all."
        made.append(Tile("Time spent slow", duration(figures.slow_s), detail))
    return made


def subtitle(disk: Summary) -> str:
    parts = [printable(disk.model)] if disk.model else []
    if disk.by_day:
        if not disk.by_day[0].day.startswith("day"):
            parts.append(" to ".join(dict.fromkeys((disk.by_day[0].day, disk.by_day[-1].day))))
        parts += [f"{duration(disk.figures.watched_s)} watched", count(disk.figures.idle_periods, "idle period")]
    return " · ".join([*parts, f"policy {disk.settings.policy}", f"{disk.settings.profile} profile"])


def method(disk: Summary) -> str:
    settings = disk.settings
    slow = f"{settings.slow_w:g} W slow, " * bool(disk.figures.slow_s)
    watts = f"{settings.idle_w:g} W spinning, {slow}{settings.standby_w:g} W asleep"
    if len(candidates(settings)) > 1:
        watts = "the disk fits no one profile, so they range over those that it may fit"
    earlier = " Earlier times are counted at the watts that were set then." * disk.watts_changed
    return (
        f"Watt-hours are an estimate from a profile, not a meter reading: {watts}.{earlier} "
        f"A stop costs as much as {duration(settings.break_even_s)} of spinning, which is its break-even time."
    )


def woken(ranking: Ranking) -> str:
    """The ranking's own saving is left out: it is for fewer days, and would pass for the disk's."""
    dry = ranking.figures.basis is Basis.DRY_RUN
    wakes = ranking.dry_run_wakes if dry else ranking.wakes + ranking.asked_wakes
    times = f"{'would have been' if dry else 'was'} woken {count(wakes, 'time')}" if wakes else "had no wake"
    return f"In the last {duration(ranking.watched_s)} that were watched it {times}."


def learning(verdict: Verdict) -> str:
    if verdict.every_s is None:
        return (
            "Not much. This disk is used in much the same way throughout, so one well-chosen timeout does about as "
            "well as one that changes. What is left to learn is which one."
        )
    return (
        f"Yes. The way this disk is used changes about every {duration(verdict.every_s)}, so a timeout that follows "
        "it can use less energy than any single one."
    )


def learning_terms(verdict: Verdict, entrant: Entrant) -> str:
    best = verdict.study.hindsight(1)
    return (
        "These curves count energy alone, with no limit on wear or waits, and so are no measure of the saving above. "
        f"On their terms the best single timeout, chosen with hindsight, makes {count(best.stops, 'stop')}, and the "
        f"policy {entrant.label} makes {entrant.stops:,}."
    )


def _saved(total: Total, disks: list[Summary], price: Price) -> str:
    who = {
        Basis.LOGGED: "spinwise saved",
        Basis.DRY_RUN: "of a dry run spinwise would have saved",
        Basis.REPLAYED: "spinwise would have saved",
    }[total.basis]
    on = f" on {total.disks} disks" if total.disks > 1 else ""
    during = f"In {duration(total.days * DAY_S)} {who}"
    if not total.stops and not any(total.saved_wh):
        if any(disk.figures.stopped_by_others_s for disk in disks):
            return f"{during} nothing{on}, since it made no stop."
        why = "no disk was stopped. They" if on else "the disk was never stopped. It"
        return f"{during} nothing{on}, since {why} used about {amount(total.used_wh)} Wh."
    costs = [count(total.stops, "stop"), f"{count(total.waits, 'wait')} for a spin-up"] * bool(total.stops)
    cost = listed(costs + [f"{count(total.slow_waits, 'short wait')} at low RPM"] * bool(total.slow_waits)) or "no stop"
    if total.saved_wh[-1] < 0:
        return f"{during} nothing{on}: {cost} used about {amount(-wh for wh in total.saved_wh)} Wh more than spinning."
    yearly = f", or {price.of(total.saved_wh_a_year)} a year" if any(total.saved_wh_a_year) else ""
    return f"{during} about {amount(total.saved_wh)} Wh{on}{yearly}, at the cost of {cost}."


def _compared(total: Total, disks: list[Summary], price: Price) -> str:
    if (other := total.ten_minutes) is None:
        return "The file is too coarse to tell what a fixed ten-minute timeout would have done."
    usual, cost = "A fixed ten-minute timeout, the usual setting,", _stops_and_waits(other.stops, other.waits)
    if not other.stops:
        return f"{usual} would never have stopped {'a' if total.disks > 1 else 'the'} disk."
    cost += "" if other.within_budget else ", which is more wear than the budget allows"
    if abs(sum(other.ahead_wh)) <= SAME_SHARE * sum(total.used_wh):
        return f"{usual} would have saved about the same, in {cost}."
    apart_wh = sorted(wh if sum(other.ahead_wh) > 0 else -wh for wh in other.ahead_wh)
    money = price.of(apart_wh)
    # The start of a log is paid for from a full budget, so that a year may go the other way.
    if total.days >= 1 and sum(total.ahead_wh_a_year) * sum(other.ahead_wh) > 0:
        money = f"{price.of(sorted(map(abs, total.ahead_wh_a_year)))} a year"
    if sum(other.ahead_wh) > 0:
        return f"{usual} would have saved {amount(apart_wh)} Wh less, or {money}, in {cost}."
    behind = {
        sum(disk.figures.ten_minutes.ahead_wh): (disk, disk.shortfall)
        for disk in counted_in(disks)
        if disk.shortfall and disk.figures.ten_minutes
    }
    worst, cause = behind[min(behind)]
    return (
        f"{usual} would have saved {amount(apart_wh)} Wh more, or {money}, in {cost}. "
        f"It wins mostly because {f'on {worst.name} ' * (len(disks) > 1)}{SHORTFALLS[cause]}."
    )


def _stops_and_waits(stops: int, waits: int) -> str:
    return f"{count(stops, 'stop')} and {count(waits, 'wait')}"


def _saving(label: str, saved_wh: Range, detail: str) -> Tile:
    return Tile(label, f"{amount(saved_wh)} Wh", detail, "saving bad" if round(saved_wh[0], 2) < 0 else "saving")


def _wear(figures: Figures) -> Tile:
    budget, years = figures.cycles_per_day, figures.years_to_rating
    fine = years * YEAR_DAYS >= SERVICE_LIFE_DAYS - 1
    pace = f"{figures.lasting_stops_per_day:g} a day" if figures.stops_per_day > figures.lasting_stops_per_day else ""
    lasts = f"over {LONG_LIFE_YEARS}" if years > LONG_LIFE_YEARS else f"{years:.1f}"
    detail = (
        f"{'That is safe' if fine else 'That is too many'}: at {pace or 'this rate'} its rated "
        f"{figures.rated_cycles:,} starts last a new drive {lasts} years, and they {'need to' if fine else 'should'} "
        "last five. "
    )
    detail += (
        "There is no budget." if budget is None else f"The budget is {budget:g}{', and starts full' * bool(pace)}."
    )
    so_far = f"{figures.stops:,} so far. " * (figures.days < 1)
    return Tile("Stops a day", f"{figures.stops_per_day:,.1f}", so_far + detail, "cost" if fine else "bad")


def _shares(ends: Range) -> str:
    return " to ".join(dict.fromkeys(f"{share:z.0%}" for share in ends))
