"""The report's plots. No name from a user's file or disk is drawn in them."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgba
from matplotlib.patches import Rectangle
from matplotlib.ticker import NullLocator

from spinwise.analysis.baselines import fixed
from spinwise.analysis.ledger import Ledger
from spinwise.analysis.plots import BLUE, GREEN, INK, ORANGE, PALE, RED
from spinwise.analysis.report.days import Calendar
from spinwise.analysis.report.findings import Findings
from spinwise.analysis.tokens import token_in_s
from spinwise.learner.energy import HOUR_S, Bools, Floats
from spinwise.learner.events import Configure
from spinwise.learner.settings import DAY_S, learns
from spinwise.learner.text import duration

DURATION_TICKS_S = (1, 10, 60, 600, HOUR_S, 6 * HOUR_S, 2 * DAY_S, 30 * DAY_S, 365 * DAY_S)
FINER_TICKS_S = (2, 5, 30, 120, 300, 1800, 2 * HOUR_S)
CLOCK_STEPS_S = (60, 300, 900, 1800, HOUR_S, 2 * HOUR_S, 3 * HOUR_S, 6 * HOUR_S, 12 * HOUR_S)
MARKED_TIMEOUTS_S = (600.0, 60.0, HOUR_S)
LABEL_ROOM = (0.2, 0.1)  # of the plot's width and height
FIXED_TIMEOUTS = 40
MOST_BARS = 60
MOST_DOTS = 4000
SLEEP_COLUMNS = 288
MOST_SLEEP_CELLS = 50_000  # years of days are drawn in coarser steps
TREND_POINTS = 48
# What is drawn as pixels cannot follow the page's theme, so these suit a light and a dark one.
ASLEEP, SLOW, SPINNING = to_rgba("#129474"), to_rgba("#5b9bea"), to_rgba("#8593a1", 0.3)
NO_TOKEN = to_rgba("#e07b1a")


def energy_step(disk: Findings) -> tuple[str, float]:
    """A short log is drawn in finer steps than days."""
    begin_s, end_s = disk.calendar.extent_s
    if end_s - begin_s <= 4 * HOUR_S:
        return "ten minutes", 600.0
    return ("hour", HOUR_S) if end_s - begin_s <= 2 * DAY_S else ("day", DAY_S)


def energy(axes: Axes, disk: Findings) -> None:
    calendar, step_s = disk.calendar, energy_step(disk)[1]
    begin_s, end_s = calendar.extent_s
    edges_s = np.arange(begin_s // step_s, math.ceil(end_s / step_s) + 1) * step_s
    totals = calendar.totals(disk.ledger, edges_s)
    never = totals.never_wh[-1]  # where the disk's size is unknown, for the larger
    used = never - totals.saved_wh[-1]
    middles_s = edges_s[:-1] + step_s / 2
    for values, colour, label in ((never, PALE, "never stop"), (used, GREEN, "spinwise")):
        if len(values) <= MOST_BARS:
            axes.bar(middles_s, values, 0.8 * step_s, color=colour, label=label)
        else:
            axes.stairs(values, edges_s, fill=True, color=colour, label=label)
    if disk.account.ten_minutes:
        other = never - calendar.totals(disk.account.ten_minutes, edges_s).saved_wh[-1]
        if len(other) <= MOST_BARS:
            axes.hlines(other, middles_s - 0.4 * step_s, middles_s + 0.4 * step_s, ORANGE, lw=2, label="ten minutes")
        else:
            axes.plot(middles_s, other, color=ORANGE, linewidth=0.6, label="ten minutes")
    axes.set(ylabel="watt-hours", xlim=(edges_s[0], edges_s[-1]))
    _time_ticks(axes.xaxis, calendar, edges_s[0], edges_s[-1])


def sleep(axes: Axes, disk: Findings) -> None:
    calendar, days = disk.calendar, len(disk.calendar.days)
    begin_s, end_s = calendar.extent_s
    one_row = end_s - begin_s < DAY_S / 2 or days == 1
    if one_row:
        days, edges_s = 1, np.linspace(begin_s, end_s, SLEEP_COLUMNS + 1)
    else:
        columns = min(max(MOST_SLEEP_CELLS // days, 24), SLEEP_COLUMNS)
        begin_s, end_s, edges_s = 0.0, DAY_S, np.linspace(0, days * DAY_S, days * columns + 1)
    totals = calendar.totals(disk.ledger, edges_s)
    watched = totals.watched_s > 0.01 * (edges_s[1] - edges_s[0])
    spent_s = np.stack([totals.asleep_s, totals.slow_s, totals.watched_s - totals.asleep_s - totals.slow_s], axis=1)
    shares = np.divide(spent_s, totals.watched_s[:, None], out=np.zeros_like(spent_s), where=watched[:, None])
    colours = (shares @ [ASLEEP, SLOW, SPINNING]).clip(0, 1).reshape(days, -1, 4)
    axes.imshow(colours, aspect="auto", interpolation="nearest", extent=(begin_s, end_s, days * DAY_S, 0.0))
    for colour, label in ((ASLEEP, "asleep"), *[(SLOW, "slow")] * bool(totals.slow_s.any()), (SPINNING, "spinning")):
        axes.add_artist(Rectangle((begin_s, 0), 0, 0, color=colour, label=label, linewidth=0))
    axes.grid(visible=False)
    if days <= MOST_BARS / 2:
        axes.hlines(calendar.midnights_s[1:days], begin_s, end_s, "white", linewidth=1.5)
    _clock_ticks(axes.xaxis, begin_s, end_s)
    _day_ticks(axes.yaxis, calendar, days, 8)


def idle_lengths(axes: Axes, disk: Findings) -> None:
    gap_s, price_s = disk.finished.gap_s, disk.settings.break_even_s
    shortest_s = disk.trace.shortest_known_s
    # Octaves around 1, 2, 4, ... times the shortest: polled gaps are whole seconds, and finer bins would be a comb.
    octaves = math.ceil(math.log2(max(gap_s.max(), price_s, 10 * shortest_s) / shortest_s))
    edges_s = shortest_s * 2 ** (np.arange(octaves + 2) - 0.5)
    periods, time_s = (np.histogram(gap_s.clip(shortest_s), edges_s, weights=w)[0] for w in (None, gap_s))
    axes.stairs(time_s / time_s.sum(), edges_s, fill=True, color=GREEN, alpha=0.75, label="idle time")
    axes.stairs(periods / periods.sum(), edges_s, color=INK, linewidth=1.3, label="periods")
    if price_s >= shortest_s:
        axes.axvline(price_s, color=ORANGE, linestyle="--", label="break-even")
    axes.set(xscale="log", xlabel="length", ylabel="share")
    axes.yaxis.set_major_formatter("{x:.0%}")
    axes.locator_params(axis="y", nbins=5, steps=[1, 2, 5, 10])
    _duration_ticks(axes.xaxis, edges_s[0], edges_s[-1])


def timeouts_with_the_budget(disk: Findings) -> tuple[Floats, Bools]:
    """How long each idle period had to last for a stop, and whether the stop had to wait for a token."""
    ledger, timeout_s = disk.ledger, disk.account.timeout_s
    events = disk.history.events if disk.history else [Configure(min(disk.trace.first_s, 0.0), disk.settings)]
    token_s = token_in_s(events, ledger.at_s[ledger.stopped], disk.trace.start_s)
    # A learner's own timeout already allows for the token, so any token after the minimum timeout has put it off.
    wanted_s = ledger.eras.at("min_timeout_s", disk.trace.start_s) if learns(disk.settings.policy) else timeout_s
    return np.maximum(timeout_s, token_s), token_s > wanted_s


def timeouts(axes: Axes, disk: Findings) -> None:
    idle = disk.trace.gap_s > 0
    timeout_s, waited = (each[idle] for each in timeouts_with_the_budget(disk))
    at_s = disk.calendar.start_s[idle]
    finite = np.isfinite(timeout_s)
    low_s = float(timeout_s[finite].min(initial=max(disk.settings.min_timeout_s, 1.0))) / 1.5
    high_s = float(timeout_s[finite].max(initial=60.0)) * 1.5
    never_s = high_s * (high_s / low_s) ** 0.12
    shown_s = np.where(finite, timeout_s, never_s)
    dots = np.linspace(0, len(at_s) - 1, min(len(at_s), MOST_DOTS)).astype(int)
    alpha = 0.8 if len(dots) < 300 else 0.3
    for its, colour in ((dots[~waited[dots]], ASLEEP), (dots[waited[dots]], NO_TOKEN)):
        axes.plot(at_s[its], shown_s[its], ".", color=colour, alpha=alpha, markeredgewidth=0, rasterized=True)
    if waited.any():
        axes.plot([], [], "o", color=NO_TOKEN, markersize=4, label="waited for a token")
    begin_s, end_s = disk.calendar.extent_s
    if len(at_s) >= 10 * TREND_POINTS:
        step = ((at_s - begin_s) / (end_s - begin_s) * TREND_POINTS).astype(int)
        trend = np.full((TREND_POINTS + 1, 2), np.nan)  # the line breaks where nothing was watched
        for n in np.unique(step):
            trend[n] = np.median(at_s[step == n]), np.median(shown_s[step == n])
        axes.plot(*trend.T, color=INK, linewidth=1.2, label="median")
    axes.set(yscale="log", xlim=(begin_s, end_s), ylim=(low_s, high_s if finite.all() else never_s * 1.4))
    _duration_ticks(axes.yaxis, low_s, high_s, None if finite.all() else never_s)
    _time_ticks(axes.xaxis, disk.calendar, begin_s, end_s)


def trade_off(axes: Axes, disk: Findings) -> None:
    demand, eras, budget = disk.account.demand, disk.ledger.eras, disk.settings.cycles_per_day
    days, never_wh = max(disk.account.figures.days, 1.0), disk.ledger.never_wh[-1]

    def place(ledger: Ledger) -> tuple[Floats, Floats]:
        return np.array([ledger.stops / days]), never_wh - ledger.saved_wh[-1:]

    def of_fixed(timeout_s: float) -> tuple[Floats, Floats]:
        return place(Ledger.of_run(fixed("", demand, timeout_s, disk.settings), eras))

    floor_s = max(disk.settings.min_timeout_s, demand.shortest_known_s)
    timeout_s = np.geomspace(floor_s, max(demand.gap_s.max(), floor_s), FIXED_TIMEOUTS)
    tried_s = [mark_s for mark_s in MARKED_TIMEOUTS_S if timeout_s[0] <= mark_s < timeout_s[-1]]
    line = np.hstack([of_fixed(one_s) for one_s in sorted([*timeout_s, *tried_s])])
    axes.plot(*line, color=BLUE, label="fixed timeouts")
    mine = place(disk.ledger)
    axes.plot(*mine, "o", color=GREEN, markersize=9, markeredgecolor="white", label="spinwise", clip_on=False, zorder=4)
    if budget is not None:
        axes.axvline(budget, color=RED, linestyle="--", linewidth=1, label="budget")
    axes.set_xscale("symlog", linthresh=1, linscale=0.3)
    axes.set(xlabel="stops a day" if disk.account.figures.days >= 1 else "stops so far", ylabel="watt-hours")
    axes.set_xlim(0, 2 * max(line[0, 0], mine[0][0], budget or 0, 5))
    axes.margins(y=0.12)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter("{x:,g}")
    _mark(axes, {_round_duration(mark_s): of_fixed(mark_s) for mark_s in tried_s})


def _mark(axes: Axes, points: dict[str, tuple[Floats, Floats]]) -> None:
    """Labels each point that has room, the first ones first."""
    axes.autoscale_view()
    taken: list[Floats] = []
    for label, ((x,), (y,)) in points.items():
        spot = (axes.transScale + axes.transLimits).transform((x, y))
        if not any((np.abs(spot - other) < LABEL_ROOM).all() for other in taken):
            taken.append(spot)
            axes.plot(x, y, "o", color=BLUE, markersize=4)
            axes.annotate(label, (x, y), (3, 6), textcoords="offset points", color=BLUE)


def _round_duration(seconds: float) -> str:
    return duration(seconds).replace("60 min", "1 h").replace("60 s", "1 min")


def _duration_ticks(axis: Axis, low_s: float, high_s: float, never_s: float | None = None) -> None:
    ticks_s = DURATION_TICKS_S + (FINER_TICKS_S if high_s < 30 * low_s else ())
    ticks = {tick_s: _round_duration(tick_s) for tick_s in sorted(ticks_s) if low_s <= tick_s <= high_s}
    if len(ticks) > 6:
        ticks = dict(list(ticks.items())[::2])
    if never_s is not None:
        ticks[never_s] = "no stop"
    axis.set_ticks(list(ticks), list(ticks.values()))
    axis.set_minor_locator(NullLocator())


def _time_ticks(axis: Axis, calendar: Calendar, begin_s: float, end_s: float) -> None:
    if end_s - begin_s <= 2 * DAY_S + HOUR_S:
        _clock_ticks(axis, begin_s, end_s)
    else:
        _day_ticks(axis, calendar, len(calendar.days), 4)
    axis.set_view_interval(begin_s, end_s, ignore=True)


def _clock_ticks(axis: Axis, begin_s: float, end_s: float) -> None:
    step_s = next(step_s for step_s in CLOCK_STEPS_S if end_s - begin_s <= 5 * step_s)
    ticks_s = np.arange(math.ceil(begin_s / step_s), end_s // step_s + 1) * step_s
    axis.set_ticks(ticks_s, [f"{at_s % DAY_S // HOUR_S:02.0f}:{at_s % HOUR_S // 60:02.0f}" for at_s in ticks_s])


def _day_ticks(axis: Axis, calendar: Calendar, days: int, most: int) -> None:
    step = math.ceil(days / most)
    shown = range(step // 2, days, step)
    pattern = "%-d %b" if days <= 400 else "%b %Y"
    axis.set_ticks([(index + 0.5) * DAY_S for index in shown], [calendar.label(index, pattern) for index in shown])
