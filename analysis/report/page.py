"""The report as one HTML file that needs no network."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jinja2
from matplotlib.axes import Axes

from spinwise.analysis.advice import words as advice_words
from spinwise.analysis.advice.advice import Advice
from spinwise.analysis.bestshift.plot import draw_held_out, draw_hindsight
from spinwise.analysis.blame import words as blame
from spinwise.analysis.plots import BLUE, GREEN, GREY, INK, ORANGE, PALE, RED, inline_svg
from spinwise.analysis.progress import Progress, quietly
from spinwise.analysis.report import charts, notes, tables, words
from spinwise.analysis.report.findings import MOST_TRIALS, Findings, Summary
from spinwise.analysis.report.phrases import Price
from spinwise.learner.energy import candidates

USUAL_PRICE = Price()
FEWEST_PERIODS = 10  # for a plot of their lengths or their timeouts to show anything
# The plots' colours, as the style sheet's variables, which follow the theme.
THEMED = {INK: "ink", GREY: "quiet", PALE: "line", GREEN: "good", BLUE: "link", ORANGE: "warn", RED: "bad"}
THEMED |= {"#ffffff": "card", "#edf0f3": "rule", "#000000": "ink"}


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    draw: Callable[[Axes], None]


@dataclass(frozen=True)
class Shifts:
    answer: str
    terms: str
    charts: list[Chart]


class Page:
    """It takes one disk at a time, and keeps only its summary and its finished part."""

    def __init__(self, price: Price = USUAL_PRICE, note: str = "") -> None:
        """`note` stands at its top."""
        self._templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.globals |= {"advice": advice_words}
        self._templates.globals |= {"blame": blame, "notes": notes, "tables": tables, "words": words}
        self._templates.globals |= {"price": price, "note": note, "svg": _themed_svg}
        self._parts: list[tuple[Summary, str]] = []

    def add(self, found: Findings, progress: Progress = quietly) -> None:
        part = self._templates.get_template("disk.html").render(
            disk=found.summary,
            key=f"disk{len(self._parts) + 1}",
            charts=[] if found.empty else _charts(found),
            shifts=None if found.empty else _shifts(found, progress),
        )
        self._parts.append((found.summary, part))

    def html(self, agenda: list[Advice]) -> str:
        disks, parts = [disk for disk, _ in self._parts], [part for _, part in self._parts]
        return self._templates.get_template("page.html").render(disks=disks, parts=parts, agenda=agenda)


def _themed_svg(draw: Callable[[Axes], None], key: str) -> str:
    svg = inline_svg(draw, key)
    for colour, name in THEMED.items():
        svg = svg.replace(f": {colour}", f": var(--{name})")
    return svg


def _charts(disk: Findings) -> list[Chart]:
    size = " Drawn for the top of the range." * (len(candidates(disk.settings)) > 1)
    clock = f"Times are {disk.zone or 'local'}." if disk.calendar.dated else "Times run from the first request."
    step = charts.energy_step(disk)[0]
    among = f", among the latest {MOST_TRIALS:,}" * (len(disk.finished.start_s) == MOST_TRIALS)
    wanted = [
        (
            charts.energy,
            "Energy by day" if step == "day" else "Energy over time",
            f"Estimated watt-hours in each {step}, standby included.{size}",
        ),
        (charts.sleep, "When the disk slept", f"A row for each day. What is blank was not watched. {clock}"),
        (
            charts.idle_lengths,
            "How long the idle periods are",
            "An idle period is a pause of a second or more between requests. This is each length's share of the "
            f"periods, and of the idle time{among}. A stop pays only in a period that outlasts the break-even: "
            "the time of spinning that uses as much energy as one stop and start.",
        ),
        (
            charts.timeouts,
            "The timeout over time",
            "A dot is how long the disk had to be idle for a stop, in one period. Each stop takes a token from the "
            "wear budget, and waits if none is left.",
        ),
        (
            charts.trade_off,
            "Energy against stops",
            f"The line is what fixed timeouts would do. The budget is the most stops a day that are allowed, to limit "
            f"wear. Lower and further left is better.{size}",
        ),
    ]
    figures, many = disk.summary.figures, len(disk.finished.start_s) >= FEWEST_PERIODS
    shows = {
        charts.energy: figures.asleep_s or figures.slow_s or (figures.ten_minutes and figures.ten_minutes.stops),
        charts.sleep: figures.asleep_s or figures.slow_s,
        charts.idle_lengths: many,
        charts.timeouts: many and figures.stops,
        charts.trade_off: many and not disk.summary.never_rested,
    }
    return [Chart(title, caption, partial(draw, disk=disk)) for draw, title, caption in wanted if shows[draw]]


def _shifts(disk: Findings, progress: Progress) -> Shifts | None:
    if disk.summary.never_rested or (found := disk.bestshift(progress)) is None:
        return None
    verdict, entrant = found
    terms = words.learning_terms(verdict, entrant)
    if (trials := len(verdict.study.loss)) == MOST_TRIALS:
        terms += f" They are drawn for the latest {trials:,} idle periods."
    hindsight = Chart(
        "BestShift in hindsight",
        "The least energy above standby, in seconds of spinning, if the idle periods are split into this many "
        "segments and each gets its best timeout. What the shuffled periods gain is chance.",
        partial(draw_hindsight, verdict=verdict, entrants=[entrant], variants={}),
    )
    held_out = Chart(
        "BestShift held out",
        "Chosen on every other idle period and charged on the rest, so it falls only where the shifts are real.",
        partial(draw_held_out, verdict=verdict, entrants=[entrant]),
    )
    return Shifts(words.learning(verdict), terms, [hindsight, held_out])
