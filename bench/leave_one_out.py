"""What each part of `auto` gains, and whether that choice of parts holds on a trace that had no say in it."""

from statistics import geometric_mean
from unittest import mock

import households
import numpy as np
from figures import DEFAULTS, ENERGY_SET, FIGURES, LIMITS, defaults_figure, stalls_and_nights
from workloads import fourteen_films

from bench.common import SHARED, Targets
from bench.energy import measure, require_traces, summary
from spinwise.cli.terminal import show_table
from spinwise.learner.policies import auto, context, memory, scarcity, timers

LEAST_GAIN = 0.002
# Near the default wait_cost, 1% fewer stops cost about this many percent more energy.
ENERGY_PER_STOPS = 0.25


def blind_to(*names):
    clues, kept = context.Context.clues, np.isin(context.CLUES, names, invert=True)
    return context.Context, "clues", lambda *arguments: clues(*arguments) * kept


WHOLE = "nothing"
WITHOUT = {
    WHOLE: (memory, "ALPHA", memory.ALPHA),
    "the bursts": blind_to("writes", "sectors", "duration", "sectors before"),
    "the earlier gaps": blind_to("last gap", "second last gap", "third last gap", "last rest"),
    "the times since a gap": blind_to("since a pause", "since a rest"),
    "periodic jobs": (timers, "SHORTEST_GAP_S", np.inf),
    "age": (memory, "_AGES", np.zeros(memory.PERIODS, np.float32)),
    "learning the clues' weights": (memory, "IMPORTANCE_RATE", 0.0),
    "all experts but one": (memory, "SHARPNESS", np.ones(1, np.float32)),
    "the blur": (auto, "_BLUR", np.ones(1)),
    "the price on a draining budget": (scarcity.Scarcity, "price_s", lambda self, plain_s, situation: plain_s),
    "learning the going price": (scarcity, "RATE_PER_DAY", 0.0),
    "the discount for a flush": (auto, "FLUSH_DISCOUNT", 0.0),
}


def main():
    targets = Targets("Leaving one part or one trace out")
    require_traces()
    free, table, stalls, fortnights = {}, {}, {}, [fourteen_films(seed) for seed in range(5)]
    for label, change in WITHOUT.items():
        with mock.patch.object(*change):
            ratios = {f: {name: summary(measure(name, f, "auto"))[0] for name in ENERGY_SET} for f in FIGURES}
            energy, stops = defaults_figure(SHARED)
            stalls[label] = sum(stalls_and_nights(films, DEFAULTS["laptop on battery"])[0] for films in fortnights)
            missed = 1 - np.mean([households.share_of_the_best(SHARED, name) for name in households.TUNED])
        free[label] = ratios["free"]
        table[label] = np.array(
            [*(geometric_mean(r.values()) for r in ratios.values()), energy * stops**ENERGY_PER_STOPS, missed]
        )
    heads = [
        "without",
        *(f">{figure}" for figure in FIGURES),
        ">defaults, at ten minutes' stops",
        ">households",
        ">stalls on battery",
    ]
    show_table(heads, ([label, *(f"{one:.4f}" for one in row), str(stalls[label])] for label, row in table.items()))

    def chosen_without(left_out):
        others = [name for name in ENERGY_SET if name != left_out]
        return min(free, key=lambda label: geometric_mean(free[label][name] for name in others))

    def earns_its_place(label):
        return max(table[label] - table[WHOLE]) >= LEAST_GAIN or stalls[label] > stalls[WHOLE]

    idle = sum(not earns_its_place(label) for label in table if label != WHOLE)
    targets.at_most(f"parts that gain under {LEAST_GAIN} on every figure, and prevent no stall", idle, 0)
    left_out = geometric_mean(free[chosen_without(name)][name] for name in ENERGY_SET)
    targets.at_most("free, by the row that does best on the other four traces", left_out, LIMITS["free"])
    targets.finish()


if __name__ == "__main__":
    main()
