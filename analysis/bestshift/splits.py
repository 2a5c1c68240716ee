"""The best split of the trials into at most k segments, for every k at once, in O(KNT) time and O((K + N)T) memory."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spinwise.analysis.trace import Ints
from spinwise.learner.energy import Floats

Progress = Callable[[float], None]  # is told the fraction done

BLOCK = 2048  # trials between two reports of progress


def quietly(fraction: float) -> None:
    """Progress that nobody watches."""


def part(progress: Progress, begin: float, end: float) -> Progress:
    """For a step that takes the whole job from `begin` to `end`."""
    return lambda fraction: progress(begin + fraction * (end - begin))


@dataclass(frozen=True)
class Split:
    """Segment i follows `experts[i]` from trial `starts[i]` to the next start."""

    starts: Ints
    experts: Ints

    def path(self, trials: int) -> Ints:
        """The expert at each trial."""
        return np.repeat(self.experts, np.diff(self.starts, append=trials))


def best_splits(loss: Floats, most: int, progress: Progress = quietly) -> list[Split]:
    """Entry k - 1 has the least loss of any split into at most k segments.

    Ties go to fewer shifts, then to earlier shifts, then to the first expert.
    """
    trials = len(loss)
    if trials == 0:
        return [Split(np.zeros(0, np.int64), np.zeros(0, np.int64))] * most
    age_bits = trials.bit_length()
    units = _whole_units(loss, 62 - age_bits)
    ages, totals = _forward(units, min(most, trials), age_bits, progress)
    so_far = np.cumsum(units, axis=0, out=units)
    splits: list[Split] = []
    for k in range(most):
        gains = k == 0 or (k < trials and totals[k] < totals[k - 1])
        splits.append(_trace_back(ages, so_far, k) if gains else splits[-1])
    return splits


def charge(splits: list[Split], loss: Floats) -> Floats:
    """What each split pays on these trials, which need not be those that it was chosen on."""
    so_far = np.zeros((len(loss) + 1, loss.shape[1]))
    np.cumsum(loss, axis=0, out=so_far[1:])
    return np.array(
        [(so_far[np.append(s.starts, len(loss))[1:], s.experts] - so_far[s.starts, s.experts]).sum() for s in splits]
    )


def _whole_units(loss: Floats, bits: int) -> Ints:
    """Each loss above its trial's least, as integers whose sums fit in `bits`.

    Integers add up the same in any order, so a tie stays a tie and rounding never passes for a reason to shift.
    """
    least = loss.min(axis=1, keepdims=True)
    _, exponent = math.frexp(float((loss.max(axis=1, keepdims=True) - least).sum()))
    units = np.empty(loss.shape, np.int64)
    for at in range(0, len(loss), BLOCK):
        rows = slice(at, at + BLOCK)
        units[rows] = np.rint(np.ldexp(loss[rows] - least[rows], bits - exponent))
    return units


def _forward(units: Ints, most: int, age_bits: int, progress: Progress) -> tuple[NDArray[np.uint32], Ints]:
    """For each trial and k, the length of the last segment of the best split that ends there. Also the final losses.

    `state[n, k]` is the least loss of at most k + 1 segments that end on expert n. Its low bits count down as that
    last segment grows, so one minimum finds both the best loss and where its segment began, with no argmin.
    """
    trials, experts = units.shape
    newborn = np.array((1 << age_bits) - 1, np.int64)
    state = np.full((experts, most), newborn)
    shifted = np.full(most, np.iinfo(np.int64).max)  # a single segment has nowhere to shift from
    after_first = shifted[1:]
    ages = np.empty((trials, most), np.uint32)
    for at in range(0, trials, BLOCK):
        steps = (units[at : at + BLOCK, :, None] << age_bits) - 1
        bests = np.empty((len(steps), most), np.int64)
        for step, best, before_last in zip(steps, bests, bests[:, :-1], strict=True):
            np.add(state, step, out=state)
            np.minimum.reduce(state, axis=0, out=best)
            np.bitwise_or(before_last, newborn, out=after_first)
            np.minimum(state, shifted, out=state)
        ages[at : at + BLOCK] = newborn - (bests & newborn)
        progress((at + len(steps)) / trials)
    return ages, bests[-1] >> age_bits


def _trace_back(ages: NDArray[np.uint32], so_far: Ints, k: int) -> Split:
    bounds = [len(ages)]
    while bounds[-1]:
        bounds.append(bounds[-1] - int(ages[bounds[-1] - 1, k]))
        k -= 1
    edges = np.array(bounds[::-1], np.int64)
    segment_losses = np.diff(so_far[edges[1:] - 1], axis=0, prepend=0)
    return Split(edges[:-1], segment_losses.argmin(axis=1))
