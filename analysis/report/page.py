"""The report as one HTML file that needs no network."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jinja2
from matplotlib.axes import Axes

from spinwise.analysis.bestshift.plot import draw_held_out, draw_hindsight
from spinwise.analysis.bestshift.splits import Progress, part, quietly
from spinwise.analysis.blame import words as blame
from spinwise.analysis.plots import inline_svg
from spinwise.analysis.report import charts, words
from spinwise.analysis.report.disk import DiskReport
from spinwise.learner.records import History

USUAL_PRICE = words.Price()


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    draw: Callable[[Axes], None]


@dataclass(frozen=True)
class Shifts:
    verdict: str
    terms: str
    charts: list[Chart]


def write_log_page(path: Path, histories: list[History], note: str = "") -> None:
    """The page for what the service did. `note` stands at its top."""
    write_page(path, [DiskReport.of_log(history) for history in histories], note=note)


def write_page(
    path: Path, disks: list[DiskReport], price: words.Price = USUAL_PRICE, note: str = "", progress: Progress = quietly
) -> None:
    def shifts(index: int) -> Shifts:
        return _shifts(disks[index], part(progress, index / len(disks), (index + 1) / len(disks)))

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["blame"] = blame
    page = templates.get_template("page.html").render(
        disks=disks, price=price, note=note, words=words, charts=_charts, shifts=shifts, inline_svg=inline_svg
    )
    path.write_text(page, encoding="utf-8")


def _charts(disk: DiskReport) -> list[Chart]:
    size = "" if disk.settings.size_known else " Drawn for a 3.5-inch disk."
    clock = f"Times are {disk.zone or 'local'}." if disk.calendar.dated else "Times run from the first request."
    step = charts.energy_step(disk)[0]
    wanted = [
        (
            charts.energy,
            "Energy by day" if step == "day" else "Energy over time",
            f"Estimated watt-hours in each {step}, standby included.{size}",
        ),
        (charts.sleep, "When the disk slept", f"A row for each day. White was not watched. {clock}"),
        (
            charts.idle_lengths,
            "How long the idle periods are",
            "Each length's share of the periods, and of the idle time. A stop can pay only right of the break-even.",
        ),
        (charts.timeouts, "The timeout over time", "A dot is the timeout that was chosen for one idle period."),
        (
            charts.trade_off,
            "Energy against stops",
            f"The line is every fixed timeout, with no budget. Lower and further left is better.{size}",
        ),
    ]
    return [
        Chart(title, caption, partial(draw, disk=disk))
        for draw, title, caption in wanted
        if draw is not charts.idle_lengths or len(disk.finished.start_s)
    ]


def _shifts(disk: DiskReport, progress: Progress) -> Shifts:
    verdict, entrants = disk.bestshift(progress)
    said, trials = " ".join(verdict.sentences(entrants)), len(verdict.study.loss)
    if trials < 2:
        return Shifts(said, "", [])
    terms = "The curves know no budget and no minimum timeout, so the policy is replayed here without them."
    if len(entrants) > 1:
        terms += " The service had to keep both, which can put it far above the curves."
    if trials < len(disk.finished.start_s):
        terms += f" They are drawn for the latest {trials:,} idle periods."
    hindsight = Chart(
        "BestShift in hindsight",
        "The least energy above standby when the idle periods are split into segments, each with its own timeout. "
        "What the shuffled periods gain is chance.",
        partial(draw_hindsight, verdict=verdict, entrants=entrants, variants={}),
    )
    held_out = Chart(
        "BestShift held out",
        "Chosen on every other idle period and charged on the rest, so it falls only where the shifts are real.",
        partial(draw_held_out, verdict=verdict, entrants=entrants),
    )
    return Shifts(said, terms, [hindsight, held_out])
