"""What the defaults cost in energy, stops and waits, and the learner's headline figures on energy alone."""

import os
import sys
from statistics import geometric_mean

import households
import numpy as np
from figures import (
    CONTROLS,
    DEFAULTS,
    DEFAULTS_LIMITS,
    DEFAULTS_SET,
    ENERGY_SET,
    FIGURES,
    LIMITS,
    SLOWING,
    SLOWING_LIMITS,
    defaults_figure,
    of_held_out_bottom,
    polled_stops_s,
    real_trace,
    stalls_and_nights,
)
from workloads import WORKLOADS, fourteen_films, without_bursts

from bench.common import SHARED, Targets
from spinwise.analysis import baselines
from spinwise.analysis.replay import replay
from spinwise.cli.terminal import show_table
from spinwise.learner.energy import watt_hours
from spinwise.learner.settings import DAY_S
from spinwise.learner.text import amount


def require_traces():
    if not (SHARED / "traces").is_dir():
        print("skipped: needs the real traces in ../shared")
        sys.exit(int(os.environ.get("CI") == "true"))


def by_policy(policy):
    return lambda real, settings: replay(real.trace, settings.but(policy=policy)).stop_s


def by_baseline(rule):
    return lambda real, settings: rule(real.trace, settings).stop_s


# The baselines keep no budget from day to day, so their stops are scored without one.
BASELINES = {
    "ten minutes": by_baseline(baselines.ten_minutes),
    "best fixed": by_baseline(baselines.best_fixed),
    "clairvoyant": by_baseline(baselines.clairvoyant),
}
POLICIES = {"share:priced": by_policy("share:priced"), "auto": by_policy("auto")}
HANDICAPPED = {
    "auto, polled": polled_stops_s,
    "auto, gaps only": lambda real, settings: replay(without_bursts(real.trace), settings).stop_s,
}


def outcome(span_s, energy_s, stops, baseline_s, settings):
    """The ratio above standby, watt-hours a day and stops a day."""
    days = span_s / DAY_S
    return energy_s / baseline_s, watt_hours(energy_s, span_s, settings) / days, stops / days


def measure(name, figure, label):
    real, (all_settings, baseline) = real_trace(SHARED, name), FIGURES[figure]
    outcomes = []
    for settings in all_settings:
        stop_s = (BASELINES | POLICIES | HANDICAPPED)[label](real, settings)
        # Waiting for the next look can bring two stops up to a second closer than the budget had them.
        rules = settings if label in POLICIES else settings.but(cycles_per_day=None)
        energy_s, stops = real.energy_s(stop_s, rules), np.count_nonzero(~np.isnan(stop_s))
        outcomes.append(outcome(real.trace.span_s, energy_s, stops, real.baselines(settings)[baseline], settings))
    return outcomes


def summary(outcomes):
    ratios, energies_wh, stops = zip(*outcomes, strict=True)
    return geometric_mean(ratios), np.mean(energies_wh), np.mean(stops)


def cell(outcomes):
    ratio, energy_wh, stops = summary(outcomes)
    return f"{ratio:.3f} / {amount([energy_wh])} / {stops:.0f}"


def show_figure(figure):
    """Returns auto's outcomes."""
    labels = [*BASELINES, *POLICIES, *HANDICAPPED]
    table = {name: {label: measure(name, figure, label) for label in labels} for name in ENERGY_SET}
    table["mean"] = {label: [one for name in ENERGY_SET for one in table[name][label]] for label in labels}
    print(f"\n{figure}: energy above standby as a part of {FIGURES[figure][1]} / estimated Wh a day / stops a day")
    show_table(["trace", *(f">{label}" for label in labels)], ([n, *map(cell, r.values())] for n, r in table.items()))
    return table["mean"]["auto"]


def show_synthetic():
    def outcomes(trace, run):
        for settings in FIGURES["free"][0]:
            ran, best = run(trace, settings), baselines.best_fixed(trace, settings)
            yield outcome(trace.span_s, ran.energy_s, ran.stops, best.energy_s, settings)

    def learner(policy):
        return lambda trace, settings: replay(trace, settings.but(policy=policy))

    runs = {"best fixed": baselines.best_fixed, "clairvoyant": baselines.clairvoyant}
    runs |= {policy: learner(policy) for policy in ("share", "auto")}
    traces = [workload(seed=1) for workload in WORKLOADS]
    print("\nfree, on synthetic workloads")
    rows = ([trace.name, *(cell(outcomes(trace, run)) for run in runs.values())] for trace in traces)
    show_table(["workload", *(f">{label}" for label in runs)], rows)


def a_day(real, stop_s, settings):
    """Watt-hours, stops and waits. A wait is a stop whose sleep ends in a burst with a read."""
    stopped, days = ~np.isnan(stop_s), real.trace.span_s / DAY_S
    energy_wh = watt_hours(real.energy_s(stop_s, settings), real.trace.span_s, settings)
    return np.array([energy_wh, stopped.sum(), np.count_nonzero(real.trace.reads[1:][stopped[:-1]])]) / days


def show_defaults(label, by_trace):
    settings, rows = DEFAULTS[label], {}
    for name in DEFAULTS_SET:
        real = real_trace(SHARED, name)
        ours, theirs = POLICIES["auto"](real, settings), BASELINES["ten minutes"](real, settings)
        rows[name.removeprefix("weeks/")] = (
            a_day(real, np.full_like(ours, np.nan), settings),
            a_day(real, theirs, settings.but(cycles_per_day=None)),
            a_day(real, ours, settings),
            real.against_ten_minutes(ours, settings),
        )
    *days, ratios = map(np.array, zip(*rows.values(), strict=True))
    mean = (*(each.mean(axis=0) for each in days), [geometric_mean(each) for each in ratios.T])

    def cells(never, theirs, ours, ratio):
        spent = (f"{amount([wh])} / {stops:.1f} / {waits:.1f}" for wh, stops, waits in (theirs, ours))
        return amount([never[0]]), *spent, f"{ratio[0]:.3f}", f"{ratio[1]:.2f}"

    print(f"\nthe defaults, {label}: estimated Wh / stops / waits a day, and ratios to ten minutes")
    heads = ["trace", ">never stopping", ">ten minutes", ">defaults", ">energy above standby", ">stops"]
    show_table(heads, ([name, *cells(*row)] for name, row in ((rows if by_trace else {}) | {"mean": mean}).items()))
    return mean[-1]


def show_slowing():
    """Returns each way's mean watt-hours a day."""
    reals = {name.removeprefix("weeks/"): real_trace(SHARED, name) for name in DEFAULTS_SET}
    table = {name: [real.a_servers_day(settings) for settings in SLOWING.values()] for name, real in reals.items()}
    table["mean"] = np.mean(list(table.values()), axis=0)

    def cell(day):
        return " / ".join([amount(day[:1]), *(f"{count:.1f}" for count in day[1:])])

    print("\nthe profile server: estimated Wh / stops / waits for a spin-up / short waits for speed a day")
    show_table(["trace", *(f">{label}" for label in SLOWING)], ([n, *map(cell, days)] for n, days in table.items()))
    return dict(zip(SLOWING, table["mean"][:, 0], strict=True))


def show_wait_costs():
    print("\nthe defaults figure, by wait_cost")
    figures = {cost: defaults_figure(SHARED, DEFAULTS["desktop"].but(wait_cost=cost)) for cost in (0, 10, 100)}
    rows = ([str(cost), f"{energy:.3f}", f"{stops:.2f}"] for cost, (energy, stops) in figures.items())
    show_table([">wait_cost", ">energy above standby", ">stops"], rows)


def show_films():
    """Returns each profile's most stalls and fewest nights asleep."""
    fortnights, worst = [fourteen_films(seed) for seed in range(5)], {}
    for label, settings in (DEFAULTS | {"server": SLOWING["defaults"]}).items():
        stalls, nights = zip(*(stalls_and_nights(films, settings) for films in fortnights), strict=True)
        worst[label] = max(stalls), min(nights)
    print("\n14 synthetic films under the defaults, the worst of five seeds")
    show_table(["profile", ">stalls", ">nights asleep"], ([label, *map(str, row)] for label, row in worst.items()))
    return worst


def show_households():
    """Returns the least share of each regular pattern under the default budget."""
    least = {}
    for title, names, seeds in (
        ("that auto was tuned on", households.TUNED, (0,)),
        ("that auto was tuned on, at other seeds", households.TUNED, (1, 2)),
        ("that were held out", households.HELD_OUT, (0, 1, 2)),
    ):
        table = {
            name: np.array(
                [[households.share_of_the_best(SHARED, name, b, s) for b in households.BUDGETS] for s in seeds]
            )
            for name in names
        }
        for name in table.keys() & {*households.VISITORS, *households.HELD_OUT_REGULAR}:
            least[name] = min(least.get(name, 1.0), table[name][:, households.BUDGETS.index(24)].min())
        means = {name: shares.mean(axis=0) for name, shares in table.items()}
        means["mean"] = np.mean(list(means.values()), axis=0)
        print(f"\nsynthetic households {title}: the share of the clairvoyant's saving, under desktop")
        heads = ["household", *(f">{budget} stops a day" for budget in households.BUDGETS)]
        show_table(heads, ([name, *(f"{share:.2f}" for share in shares)] for name, shares in means.items()))
    return least


def main():
    targets = Targets("Energy")
    require_traces()
    defaults = {label: show_defaults(label, by_trace=label == "desktop") for label in DEFAULTS}
    server_wh = show_slowing()
    show_wait_costs()
    films = show_films()
    auto = {figure: show_figure(figure) for figure in FIGURES}
    show_synthetic()
    visitors = show_households()
    print()
    for name, share in sorted(visitors.items()):
        targets.at_least(f"of the clairvoyant's saving, {name}", share, households.LEAST_SHARE)
    for what, ratio, limit in zip(("energy", "stops"), defaults["desktop"], DEFAULTS_LIMITS, strict=True):
        targets.at_most(f"the defaults figure, {what}", ratio, limit)
    for (ours, theirs), limit in SLOWING_LIMITS.items():
        targets.at_most(f"server, {ours}, in watt-hours of {theirs}", server_wh[ours] / server_wh[theirs], limit)
    for label, (stalls, nights) in films.items():
        targets.at_most(f"stalls in 14 films, {label}", stalls, 0)
        targets.at_most(f"nights awake between them, {label}", 14 - nights, 0)
    for figure, limit in LIMITS.items():
        targets.at_most(figure, summary(auto[figure])[0], limit)
    targets.at_most("worst trace and break-even, free", max(ratio for ratio, _, _ in auto["free"]), 1.10)
    targets.at_most("of the held-out curve's bottom", of_held_out_bottom(SHARED), 1.0)
    controls = [one for name in CONTROLS for figure in ("laptop", "desktop") for one in measure(name, figure, "auto")]
    targets.at_most("stops a day on the controls", max(stops for _, _, stops in controls), 0)
    targets.finish()


if __name__ == "__main__":
    main()
