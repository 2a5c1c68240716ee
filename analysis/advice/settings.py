"""The advice that concerns no named program: spinwise's own settings, and what only a trace's times show."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from spinwise.analysis.advice.advice import LEAST_SHARE, Advice, worthwhile
from spinwise.analysis.blame.programs import WATCH
from spinwise.analysis.estimate import Estimate
from spinwise.analysis.figures import YEAR_DAYS, Figures
from spinwise.analysis.gains import Gain, Scenario
from spinwise.analysis.periodic import Rhythm
from spinwise.analysis.subject import Changes, changed
from spinwise.learner.settings import LEAST_SLOW_AFTER_S, SERVICE_LIFE_DAYS, Settings, make_settings
from spinwise.learner.text import duration

LEAST_WH_A_WAIT = 0.1  # nobody is advised to wait for less
SHORTEST_LOG_S = 3600.0  # a shorter log says nothing of what a setting would save in a year
LEAST_DAYS_TO_RAISE = 2.0  # a budget's first day is paid from its full bucket
REPLAYED_FROM_SHARE = LEAST_SHARE / 4  # a change with a smaller estimate is not replayed
# A disk's own table beats the top of the file, and the import from hd-idle writes such tables.
HOW_TO_SET = (
    "Put this in /etc/spinwise/spinwise.toml, in place of each line that sets it for this disk, or at the top if none "
    "does. Then run `sudo spinwise reload`:"
)
BUSY = "never idle"
GO_LIVE = "sudo spinwise dry-run off"


def about_unnamed_jobs(rhythms: list[Rhythm], scenario: Scenario) -> Iterator[Advice]:
    trace = scenario.trace
    for rhythm in rhythms:
        gain = scenario.gain_of_trace(trace.without_bursts(trace.adjoins & np.isin(trace.end_s, rhythm.visits_s)))
        if worthwhile(gain, Estimate.of(scenario)):
            what = f"Keep the job that runs every {duration(rhythm.period_s)} from waking the disk."
            how = "Once the service has run for a day, this names it:"
            yield replace(_priced("a periodic job", what, gain, how, "sudo spinwise why"), source="program")


def about_settings(
    settings: Settings, scenario: Scenario, figures: Figures, can_slow: bool | None = None
) -> Iterator[Advice]:
    if scenario.trace.span_s < SHORTEST_LOG_S:
        return
    before = Estimate.of(scenario)
    for what, line, changes in _changes(settings, figures, can_slow):
        after = replace(scenario, standing=changed(scenario.standing, changes))
        if before.gain_of(Estimate.of(after)).saved_wh[-1] <= REPLAYED_FROM_SHARE * before.never_wh:
            continue
        gain = scenario.gain_of(after)
        repays_its_waits = gain.saved_wh_a_year[-1] >= LEAST_WH_A_WAIT * gain.more_stops_per_day * YEAR_DAYS
        if worthwhile(gain, before) and (repays_its_waits or "wait_cost" not in changes):
            yield _priced(next(iter(changes)), what, gain, HOW_TO_SET, line)


def end_the_dry_run(figures: Figures) -> Advice:
    gain = Gain(figures.saved_wh, figures.saved_wh_a_year, figures.stops, figures.stops_per_day)
    return replace(_priced("dry run", "End the dry run.", gain, "This makes it real:", GO_LIVE), comes_first=True)


def mend_the_stops(gain: Gain, disk: str) -> Advice:
    """`disk` is its name, quoted for a shell."""
    what = "Get the disk to obey its stops, most of which failed or could not be confirmed."
    how, line = "This stops it once, and says what comes of that:", f"sudo spinwise doctor --test {disk}"
    return replace(_priced("stops", what, gain, how, line), comes_first=True)


def find_its_user() -> Advice:
    what = "It is never idle for long enough to be worth a stop, so find what is using it."
    return Advice(BUSY, "program", what, "This shows each program and its files, as they use a disk:", [WATCH])


def _changes(settings: Settings, figures: Figures, can_slow: bool | None) -> Iterator[tuple[str, str, Changes]]:
    """Each as a sentence, as a line of the settings file, and as changes to the settings."""
    may_slow = settings.profile != "laptop" if can_slow is None else can_slow
    if settings.policy == "never" and settings.slow_after_s is None and may_slow:
        condition = "" if can_slow else ", if it has a low-RPM state"
        what = f"Slow the disk after {duration(LEAST_SLOW_AFTER_S)}{condition}."
        what += f" A slow disk makes a request wait about {duration(settings.speed_up_s)}."
        yield what, f"slow_after_s = {LEAST_SLOW_AFTER_S:g}", {"slow_after_s": LEAST_SLOW_AFTER_S}
    if settings.policy != "auto":
        yield "Let spinwise learn the timeout.", 'policy = "auto"', {"policy": "auto"}
    elif settings.wait_cost:
        yield "Accept more waits for a spin-up.", "wait_cost = 0", {"wait_cost": 0.0}
    if raised := _higher_budget(settings, figures):
        what = f"Raise the wear budget from {settings.cycles_per_day:g} to {raised} stops a day,"
        what += " at which a new disk is rated to last five years."
        if settings.profile == "laptop":
            what += " That budget then holds on battery and on mains alike."
        yield what, f"cycles_per_day = {raised}", {"cycles_per_day": float(raised)}


def _higher_budget(settings: Settings, figures: Figures) -> int | None:
    """Only a budget that nobody chose is raised, and only as far as five years of it stay within the rating."""
    budget, raised = settings.cycles_per_day, settings.rated_cycles // SERVICE_LIFE_DAYS
    if budget is None or budget != make_settings(settings.profile, settings.power).cycles_per_day or raised <= budget:
        return None
    # The bucket starts full, so a short log has not felt its budget, and may even average more than the raised one.
    has_felt_the_budget = figures.days >= LEAST_DAYS_TO_RAISE and figures.stops > budget
    return raised if has_felt_the_budget and figures.stops_per_day < (budget + raised) / 2 else None


def _priced(concerns: str, what: str, gain: Gain, how: str, line: str) -> Advice:
    advice = Advice(concerns, "setting", what, how, [line], more_stops_per_day=gain.more_stops_per_day)
    return replace(advice, saved_wh=gain.saved_wh, saved_wh_a_year=gain.saved_wh_a_year)
