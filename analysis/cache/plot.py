"""Miss rate, energy and stops by size, and below them each size's BestShift curves."""

import math
import textwrap
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from spinwise.analysis import plots
from spinwise.analysis.cache.study import Study, size_text
from spinwise.analysis.replay import Run
from spinwise.learner.energy import watt_hours
from spinwise.learner.settings import DAY_S, Settings
from spinwise.learner.text import printable

ACROSS = 3


def write_plot(path: Path, studies: list[Study], accesses: int, uncached: Run, settings: Settings) -> None:
    rows = math.ceil(len(studies) / ACROSS)
    with plots.figure(12, 4 + 3.4 * rows) as drawn:
        drawn.suptitle(textwrap.fill(printable(f"A cache in front of {uncached.trace.name}"), 110), weight="bold")
        grid = drawn.add_gridspec(2, 1, height_ratios=[4, 3.4 * rows])
        above, below = drawn.add_subfigure(grid[0]), drawn.add_subfigure(grid[1])
        missing, energy, stopping = above.subplots(1, ACROSS)
        _draw_miss_rates(missing, studies, accesses)
        runs = {"none": uncached} | {size_text(study.size_bytes): study.run for study in studies}
        used = [watt_hours(run.energy_s, run.trace.span_s, settings) for run in runs.values()]
        stops = [run.stops * DAY_S / run.trace.span_s if run.stops else 0.0 for run in runs.values()]
        _draw_bars(energy, list(runs), used, "Watt-hours (an estimate)")
        _draw_bars(stopping, list(runs), stops, "Stops a day")
        above.legend(loc="outside lower left", ncols=8, borderpad=0.5)
        for index, study in enumerate(studies, 1):
            axes = below.add_subplot(rows, min(ACROSS, len(studies)), index)
            _draw_curves(axes, study)
        below.legend(*axes.get_legend_handles_labels(), loc="outside lower left", ncols=4, borderpad=0.5)
        plots.save(drawn, path)


def _draw_miss_rates(axes: Axes, studies: list[Study], accesses: int) -> None:
    sizes = [size_text(study.size_bytes) for study in studies]
    special = {"adaptive": (plots.GREEN, 2.5), "belady": (plots.INK, 1.0)}
    for index, (name, marker) in enumerate(zip(studies[0].misses, "v^<>sD_o", strict=True)):
        colour, width = special.get(name, (f"C{'013456'[index % 6]}", 0.8))
        rates = [100 * study.misses[name] / accesses for study in studies]
        axes.plot(sizes, rates, marker=marker, markersize=5, color=colour, linewidth=width, label=name)
    axes.set(title="Miss rate (%)", ylim=(0, None))
    axes.tick_params("x", rotation=45)


def _draw_bars(axes: Axes, names: list[str], values: list[float], title: str) -> None:
    axes.bar_label(axes.bar(names, values, color=[plots.GREY] + [plots.GREEN] * (len(names) - 1)), fmt="{:,.1f}")
    axes.set(title=title, ylim=(0, 1.12 * max(values) or 1))
    axes.tick_params("x", rotation=45)


def _draw_curves(axes: Axes, study: Study) -> None:
    curves = study.shifts.curves
    segments = range(1, len(curves.curve) + 1)
    axes.plot(segments, curves.curve, color=plots.BLUE, linewidth=2, label="in order")
    axes.plot(segments, study.shifts.shift_cost, ":", color=plots.BLUE, label="with shift cost")
    axes.plot(segments, curves.permuted, color=plots.GREY, label="shuffled")
    axes.plot(segments, [study.misses["adaptive"]] * len(segments), "--", color=plots.GREEN, label="adaptive")
    title = f"BestShift at {size_text(study.size_bytes)} ({study.refetches:,} refetches)"
    axes.set(title=title, xlabel="segments", ylabel="misses")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter("{x:,.0f}")
