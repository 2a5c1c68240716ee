"""What a user could change, and what each change would save."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from spinwise.analysis.blame import words as blame
from spinwise.analysis.blame.ranking import Ranking
from spinwise.analysis.figures import YEAR_DAYS, Figures, Range
from spinwise.analysis.gains import Gain, Scenario
from spinwise.analysis.periodic import Rhythm
from spinwise.learner.settings import LEAST_SLOW_AFTER_S, SERVICE_LIFE_DAYS, Settings, make_settings
from spinwise.learner.text import duration, printable

LEAST_SHARE = 0.01  # of a year's energy: less is within the noise of a learner's replay
LEAST_WH_A_YEAR = 500.0  # less is not worth anybody's trouble
FEWER_STOPS_SHARE = 0.25  # a change that spares this part of the stops is worth naming, however little it saves
LEAST_WH_A_WAIT = 0.1  # nobody is advised to wait for less
LEAST_DAYS_TO_RAISE = 2.0  # a budget's first day is paid from its full bucket
HOW_TO_SET = "Put this at the top of /etc/spinwise/spinwise.toml, and run sudo spinwise reload:"
GO_LIVE = "sudo spinwise dry-run off"


@dataclass(frozen=True)
class Advice:
    what: str  # it begins a sentence
    saved_wh_a_year: Range
    more_stops_per_day: float
    how: str
    lines: list[str]  # to type
    in_ranking: bool = False  # the ranking of programs says it too
    always_shown: bool = False  # even in brief, and beside a change that saves more

    @classmethod
    def of(cls, what: str, gain: Gain, how: str, *lines: str) -> Self:
        return cls(what, gain.saved_wh_a_year, gain.more_stops_per_day, how, list(lines))


def worthwhile(advice: Iterable[Advice], figures: Figures) -> list[Advice]:
    """What would save most comes first."""
    least_wh = LEAST_SHARE * (figures.used_wh[-1] + figures.saved_wh[-1]) / figures.days * YEAR_DAYS

    def matters(one: Advice) -> bool:
        spares_stops = -one.more_stops_per_day > FEWER_STOPS_SHARE * figures.stops_per_day
        return one.saved_wh_a_year[-1] > max(LEAST_WH_A_YEAR, 0.0 if spares_stops else least_wh)

    return sorted(filter(matters, advice), key=lambda one: -one.saved_wh_a_year[-1])


def about_programs(ranking: Ranking) -> Iterator[Advice]:
    """Only what the ranking prescribes."""
    figures = ranking.figures
    budget = math.inf if figures.cycles_per_day is None else figures.cycles_per_day
    for culprit in ranking.culprits:
        if remedy := culprit.remedy:
            after = min(max(figures.stops + remedy.more_stops, 0) / figures.days, budget)
            what, how, lines = blame.what_to_do(culprit, remedy), blame.how_to(remedy), map(printable, remedy.lines)
            yield Advice(what, remedy.saved_wh_a_year, after - figures.lasting_stops_per_day, how, list(lines), True)


def about_unnamed_jobs(rhythms: list[Rhythm], scenario: Scenario) -> Iterator[Advice]:
    for rhythm in rhythms:
        gain = scenario.gain_of_trace(
            scenario.trace.without_bursts(scenario.trace.adjoins & np.isin(scenario.trace.end_s, rhythm.visits_s))
        )
        what = f"Keeping the job that runs every {duration(rhythm.period_s)} from waking the disk"
        yield Advice.of(what, gain, "Once the service runs, this names it:", "sudo spinwise why")


def about_settings(settings: Settings, scenario: Scenario, can_slow: bool | None = None) -> Iterator[Advice]:
    how = HOW_TO_SET
    may_slow = settings.profile != "laptop" if can_slow is None else can_slow
    if settings.policy == "never" and settings.slow_after_s is None and may_slow:
        what = f"Slowing the disk after {duration(LEAST_SLOW_AFTER_S)}{', if it has a low-RPM state,' * (not can_slow)}"
        gain = scenario.gain_of_settings({"slow_after_s": LEAST_SLOW_AFTER_S})
        cost = f"A slow disk makes a request wait about {duration(settings.speed_up_s)}. "
        # Whoever will not stop a disk has no use for the advice that would save more.
        yield replace(Advice.of(what, gain, cost + how, f"slow_after_s = {LEAST_SLOW_AFTER_S:g}"), always_shown=True)
    if settings.policy != "auto":
        yield Advice.of(
            "Letting spinwise learn the timeout", scenario.gain_of_settings({"policy": "auto"}), how, 'policy = "auto"'
        )
    elif settings.wait_cost:
        what = "Accepting more waits for a spin-up"
        advice = Advice.of(what, scenario.gain_of_settings({"wait_cost": 0.0}), how, "wait_cost = 0")
        if advice.saved_wh_a_year[-1] >= LEAST_WH_A_WAIT * advice.more_stops_per_day * YEAR_DAYS:
            yield advice


def about_the_budget(settings: Settings, scenario: Scenario, figures: Figures) -> Iterator[Advice]:
    """Only a budget that nobody chose is raised, and only as far as five years of it stay within the rating."""
    budget, raised = settings.cycles_per_day, settings.rated_cycles // SERVICE_LIFE_DAYS
    if budget is None or budget != make_settings(settings.profile, settings.power).cycles_per_day or raised <= budget:
        return
    # The bucket starts full, so a short log has not felt its budget, and may even average more than the raised one.
    has_felt_the_budget = figures.days >= LEAST_DAYS_TO_RAISE and figures.stops > budget
    if has_felt_the_budget and round(figures.stops_per_day, 1) < raised:
        what = (
            f"Raising the wear budget from {budget:g} to {raised} stops a day, "
            "which a new disk is rated to last five years at,"
        )
        gain = scenario.gain_of_settings({"cycles_per_day": float(raised)})
        yield Advice.of(what, gain, HOW_TO_SET, f"cycles_per_day = {raised}")


def end_the_dry_run(figures: Figures) -> Advice:
    return Advice(
        "Ending the dry run", figures.saved_wh_a_year, figures.stops_per_day, "This makes it real:", [GO_LIVE]
    )


def mend_the_stops(gain: Gain) -> Advice:
    return Advice.of(
        "Getting the disk to obey its stops", gain, "This says what is in the way:", "sudo spinwise doctor"
    )
