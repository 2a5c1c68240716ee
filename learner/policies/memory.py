"""Remembered idle periods, and the experts that say which of them the next one will resemble.

A remembered period's distance from now is a weighted sum of the differences in their clues. Each expert trusts that
distance to a different degree, from not at all to so much that only the nearest few periods count.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spinwise.learner import updates
from spinwise.learner.policies.context import CLUES, Clues
from spinwise.learner.policies.stored import pack, unpack

Singles = NDArray[np.float32]

PERIODS = 1024
SPARE_COLUMNS = 64  # so many periods are added between two moves of the table
SHARPNESS = np.array([0.0, 0.5, 1.0, 2.0], np.float32)  # one for each expert
ALPHA = 0.01
FIRST_IMPORTANCE = 0.5
IMPORTANCE_RATE = 0.2
ALIKE_LOG_RATIO = 0.7  # a gap within a factor of two or so counts as foreseen
SURPRISE = 0.01  # bounds what one unforeseen gap can change
AGE_UNIT_PERIODS = 100

_ONES = np.ones(PERIODS, np.float32)
_AGES = np.sqrt(np.arange(PERIODS, 0, -1, dtype=np.float32) / AGE_UNIT_PERIODS)
# Limits are arrays, since `maximum` takes several times as long with one number.
_LEAST_IMPORTANCE, _MOST_IMPORTANCE = (np.full(len(CLUES) + 1, limit, np.float32) for limit in (0.0, 8.0))
_LEAST_EXPONENTS = np.full((len(SHARPNESS), PERIODS), -30.0, np.float32)  # floating point is slow near zero


class Recall(NamedTuple):
    """The last axis of `differences` and `votes` runs over the remembered periods."""

    clues: Clues
    differences: Singles  # by clue, and last by age
    votes: Singles  # by expert, with 1 for the nearest period
    totals: Singles  # of each expert's votes


class Memory:
    _end: int  # the table's first free column

    def __init__(self) -> None:
        # A column for each period, the oldest first: its clues, its gap, and 1 if writes alone ended it.
        self._table: Singles = np.empty((len(CLUES) + 2, PERIODS + SPARE_COLUMNS), np.float32)
        self._keep(0)
        self._importance: Singles = np.full(len(CLUES) + 1, FIRST_IMPORTANCE, np.float32)
        self._weights = updates.uniform(len(SHARPNESS))

    def recall(self, clues: Clues) -> Recall:
        periods = len(self.gaps_s)
        differences = np.empty((len(CLUES) + 1, periods), np.float32)
        by_clue = differences[:-1]
        by_clue[:] = clues.astype(np.float32)[:, None]
        by_clue -= self._clues
        # The root makes an exact match worth far more than a near one, as it is for the work of programs.
        np.sqrt(np.abs(by_clue, by_clue), by_clue)
        differences[-1] = _AGES[PERIODS - periods :]
        # `spinwise` gives BLAS one thread, so their number cannot change the rounding and with it a decision.
        distances = self._importance.dot(differences)
        nearness = distances[distances.argmin()] - distances if periods else distances
        votes = SHARPNESS[:, None].dot(nearness[None])
        np.exp(np.maximum(votes, _LEAST_EXPONENTS[: len(votes), :periods], out=votes), votes)
        return Recall(clues, differences, votes, votes.dot(_ONES[:periods]))

    def chances(self, recall: Recall) -> Singles:
        """The experts' votes, mixed, as shares of one."""
        chances: Singles = (self._weights / np.maximum(recall.totals, 1)).astype(np.float32).dot(recall.votes)
        return chances

    def learn(self, recall: Recall, gap_s: float, after_flush: bool) -> None:
        """`after_flush` is about the burst before this gap, which is what ended the gap before."""
        if len(self.gaps_s):
            self._judge(recall, gap_s)
            self.flushed[-1] = after_flush
        self._remember(recall.clues, gap_s)

    def save(self) -> dict[str, Any]:
        return {
            "gaps_s": pack(self.gaps_s, "<f4"),
            "flushed": pack(self.flushed, "?"),
            "clues": pack(self._clues, "<f2"),
            "importance": self._importance.tolist(),
            "weights": self._weights.tolist(),
        }

    def load(self, state: dict[str, Any]) -> None:
        gaps_s, clues = unpack(state["gaps_s"], "<f4"), unpack(state["clues"], "<f2").reshape(len(CLUES), -1)
        self._table[:, : len(gaps_s)] = (*clues, gaps_s, unpack(state["flushed"], "?"))
        self._keep(len(gaps_s))
        self._importance = np.array(state["importance"], np.float32)
        self._weights = np.array(state["weights"])

    def _judge(self, recall: Recall, gap_s: float) -> None:
        """Rewards the experts that voted for gaps like this one, and the clues that led them there."""
        apart = np.log(self.gaps_s * (1 / gap_s))
        alike = np.maximum(apart * apart * -(ALIKE_LOG_RATIO**-2), _LEAST_EXPONENTS[0, : len(apart)])
        alike = np.exp(alike, alike) + SURPRISE
        scores = recall.votes.dot(alike) / recall.totals
        earned = self._weights * scores
        total = sum(earned.tolist())
        # The gradient of that total with respect to each period's distance. The step follows that of its logarithm.
        pull = self._weights.astype(np.float32) * SHARPNESS / recall.totals
        gradient = (pull * scores).dot(recall.votes) - pull.dot(recall.votes) * alike
        step = IMPORTANCE_RATE / total * recall.differences.dot(gradient)
        self._importance = np.minimum(np.maximum(self._importance + step, _LEAST_IMPORTANCE), _MOST_IMPORTANCE)
        self._weights = updates.fixed_share(earned / total, ALPHA)

    def _remember(self, clues: Clues, gap_s: float) -> None:
        if self._end == self._table.shape[1]:
            self._table[:, :PERIODS], self._end = self._table[:, -PERIODS:], PERIODS
        self._table[:, self._end] = (*clues.tolist(), gap_s, 0.0)
        self._keep(self._end + 1)

    def _keep(self, end: int) -> None:
        self._end, kept = end, self._table[:, max(end - PERIODS, 0) : end]
        self._clues, self.gaps_s, self.flushed = kept[:-2], kept[-2], kept[-1]
