"""BestShift over the policies. A trial is a window of accesses, and a policy's loss is its misses there."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from spinwise.analysis.bestshift.curves import Curves, curves
from spinwise.analysis.bestshift.variants import by_distance, with_shift_cost
from spinwise.analysis.cache.blocks import Accesses, Blocks
from spinwise.analysis.cache.policies import HIT
from spinwise.learner.energy import Floats, Ints

WINDOWS = 2000
SEGMENTS = 100


@dataclass(frozen=True)
class Shifts:
    curves: Curves
    shift_cost: Floats  # the curve on which a shift pays for the blocks that the new policy holds and the old does not
    adaptive_held_out: int  # adaptive's misses in the windows that `curves.held_out` charges

    @classmethod
    def of(cls, accesses: Accesses, experts: Blocks, adaptive: Blocks) -> Self:
        total = len(accesses.blocks)
        edges = np.linspace(0, total, min(WINDOWS, total) + 1).round().astype(np.int64)

        def by_window(victims: Blocks) -> Floats:
            misses: Floats = np.add.reduceat(victims != HIT, edges[:-1], dtype=np.float64)
            return misses

        loss = np.column_stack([by_window(victims) for victims in experts])
        found = curves(loss, SEGMENTS)
        apart = list(distances(accesses, experts, edges))
        costed = with_shift_cost(loss, SEGMENTS, by_distance(apart.__getitem__))
        return cls(found, costed, int(by_window(adaptive)[found.tested].sum()))


def distances(accesses: Accesses, experts: Blocks, edges: Ints) -> Iterator[Floats]:
    """At each window's start, entry [i, j] counts the blocks that expert j holds and expert i does not."""
    bits = (1 << np.arange(len(experts)))[:, None]
    members = (np.arange(1 << len(experts)) & bits > 0).astype(np.float64)  # of each set of experts
    holders = np.zeros(accesses.distinct, np.int64)  # for each block, a bit for each expert that holds it
    blocks_of_set = np.zeros(1 << len(experts), np.int64)
    seen_at = np.zeros(accesses.distinct, np.int64)
    for begin, end in pairwise(edges):
        common = (members * blocks_of_set) @ members.T
        yield common.diagonal() - common
        blocks, evictions = accesses.blocks[begin:end], experts[:, begin:end]
        evicts = evictions >= 0
        changed = np.concatenate([blocks, evictions[evicts]])
        changes = np.concatenate([((evictions != HIT) * bits).sum(axis=0), -(evicts * bits)[evicts]])
        # Each block once, without sorting them.
        places = np.arange(len(changed))
        seen_at[changed] = places
        touched = changed[seen_at[changed] == places]
        blocks_of_set -= np.bincount(holders[touched], minlength=len(blocks_of_set))
        np.add.at(holders, changed, changes)
        blocks_of_set += np.bincount(holders[touched], minlength=len(blocks_of_set))
