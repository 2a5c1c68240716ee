"""Whether auto's constants are fitted to the traces: choose among variants on four, and score the fifth."""

from statistics import geometric_mean
from unittest import mock

import numpy as np
from figures import ENERGY_SET, LIMITS

from bench.common import Targets
from bench.energy import cell, measure, require_traces, summary
from spinwise.cli.terminal import show_table
from spinwise.learner.policies import context, memory, timers

# Each changes one constant, for the most part by a factor of two.
VARIANTS = {
    "as shipped": (memory, "ALPHA", memory.ALPHA),
    "importance not learned": (memory, "IMPORTANCE_RATE", 0.0),
    "importance learned half as fast": (memory, "IMPORTANCE_RATE", memory.IMPORTANCE_RATE / 2),
    "importance learned twice as fast": (memory, "IMPORTANCE_RATE", memory.IMPORTANCE_RATE * 2),
    "gaps alike half as widely": (memory, "ALIKE_LOG_RATIO", memory.ALIKE_LOG_RATIO / 2),
    "gaps alike twice as widely": (memory, "ALIKE_LOG_RATIO", memory.ALIKE_LOG_RATIO * 2),
    "a quarter of the sharing": (memory, "ALPHA", memory.ALPHA / 4),
    "one expert": (memory, "SHARPNESS", np.ones(1, np.float32)),
    "no thinning": (memory, "MOST_THINNING", 1.0),
    "rests half as long": (context, "REST_S", context.REST_S / 2),
    "rests twice as long": (context, "REST_S", context.REST_S * 2),
    "no timers": (timers, "SHORTEST_GAP_S", np.inf),
}


def main():
    targets = Targets("Leaving one trace out")
    require_traces()
    table = {}
    for label, change in VARIANTS.items():
        with mock.patch.object(*change):
            table[label] = {name: measure(name, "free", "auto") for name in ENERGY_SET}

    def chosen_without(left_out):
        others = [name for name in ENERGY_SET if name != left_out]
        return min(table, key=lambda label: geometric_mean(summary(table[label][name])[0] for name in others))

    table["chosen on the other four"] = {name: table[chosen_without(name)][name] for name in ENERGY_SET}
    pooled = {label: [one for outcomes in row.values() for one in outcomes] for label, row in table.items()}
    show_table(["variant", ">free / estimated Wh a day / stops a day"], ([k, cell(v)] for k, v in pooled.items()))
    targets.at_most("free, left out", summary(pooled["chosen on the other four"])[0], LIMITS["free"])
    targets.finish()


if __name__ == "__main__":
    main()
