"""The curves, with policies drawn across them."""

import itertools
import textwrap
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from spinwise.analysis import plots
from spinwise.analysis.bestshift.study import Entrant
from spinwise.analysis.bestshift.verdict import Verdict
from spinwise.learner.energy import Floats
from spinwise.learner.text import printable

HIGHEST_LEVEL = 1.6  # of a single timeout's energy: a higher line would flatten the curves
VARIANT_STYLES = {"follow_the_leader": ("follow the leader", "-."), "shift_cost": ("with shift cost", ":")}


def draw_hindsight(axes: Axes, verdict: Verdict, entrants: list[Entrant], variants: dict[str, Floats]) -> None:
    curves = verdict.study.curves
    _draw_curves(axes, curves.curve, curves.permuted)
    for key, values in variants.items():
        label, style = VARIANT_STYLES[key]
        axes.plot(_segments(values), values, style, color=plots.BLUE, label=label)
    _draw_levels(axes, verdict, entrants, [entrant.energy_s for entrant in entrants])


def draw_held_out(axes: Axes, verdict: Verdict, entrants: list[Entrant]) -> None:
    curves = verdict.study.curves
    _draw_curves(axes, curves.held_out, curves.held_out_permuted)
    if verdict.shifts:
        axes.plot(verdict.segments, curves.held_out.min(), "o", color=plots.BLUE)
    _draw_levels(axes, verdict, entrants, [entrant.held_out_s for entrant in entrants])


def write_plot(path: Path, verdict: Verdict, entrants: list[Entrant], variants: dict[str, Floats]) -> None:
    with plots.figure(12, max(4.8, 1.5 + len(entrants) / 4)) as drawn:
        left, right = drawn.subplots(1, 2)
        draw_hindsight(left, verdict, entrants, variants)
        draw_held_out(right, verdict, entrants)
        left.set_title("In hindsight, on all idle periods")
        right.set_title("On the held-out half")
        drawn.suptitle(textwrap.fill(printable(f"BestShift: {verdict.study.trace.name}"), 100), weight="bold")
        drawn.legend(*left.get_legend_handles_labels(), loc="outside right center", borderpad=1)
        plots.save(drawn, path)


def _draw_curves(axes: Axes, in_order: Floats, shuffled: Floats) -> None:
    marker = "." if len(in_order) < 20 else ""
    axes.plot(_segments(in_order), in_order, color=plots.BLUE, linewidth=2, marker=marker, label="in order")
    axes.plot(_segments(shuffled), shuffled, color=plots.GREY, marker=marker, label="shuffled")
    axes.set(xlabel="segments", ylabel="spinning seconds")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter("{x:,.0f}")


def _draw_levels(axes: Axes, verdict: Verdict, entrants: list[Entrant], levels_s: list[float]) -> None:
    others = matplotlib.colormaps["tab10"](np.array([3, 4, 5, 6, 8, 9]))
    styles = itertools.cycle(itertools.product(("--", ":", "-."), (plots.GREEN, plots.ORANGE, *others)))
    for entrant, level_s, (style, colour) in zip(entrants, levels_s, styles, strict=False):
        if entrant.energy_s > HIGHEST_LEVEL * verdict.study.curves.curve[0]:
            axes.plot([], [], " ", label=f"{entrant.label}: far above")
        else:
            axes.axhline(level_s, linestyle=style, linewidth=1.2, color=colour, label=entrant.label)
            axes.update_datalim([(1, level_s)])
    axes.autoscale_view()


def _segments(values: Floats) -> range:
    return range(1, len(values) + 1)
