"""Remembered idle periods, and the experts that say which of them the next one will resemble.

A remembered period's distance from now is a weighted sum of the differences in their clues. Each expert trusts that
distance to a different degree, from not at all to so much that only the nearest few periods count.
"""

import base64
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spinwise.learner import updates
from spinwise.learner.policies.context import CLUES, Clues

Singles = NDArray[np.float32]

PERIODS = 1024
OLD_PERIODS = 256  # of those, a thinned sample from before the rest, so that a busy day does not erase the nights
ALWAYS_KEPT_S = 32.0
MOST_THINNING = 8.0
SHARPNESS = np.array([0.0, 0.5, 1.0, 2.0], np.float32)  # one for each expert
ALPHA = 0.02
FIRST_IMPORTANCE = 0.5
MOST_IMPORTANCE = 8.0
IMPORTANCE_RATE = 0.2
ALIKE_LOG_RATIO = 0.7  # a gap within a factor of two or so counts as foreseen
SURPRISE = 0.01  # bounds what one unforeseen gap can change
AGE_UNIT_PERIODS = 100

_AGES = np.sqrt(np.arange(PERIODS, 0, -1, dtype=np.float32) / AGE_UNIT_PERIODS)
_LEAST_EXPONENT = -30.0  # floating point is slow near zero


@dataclass(frozen=True, slots=True)
class Recall:
    """The last axis of `differences`, `votes` and `chances` runs over the remembered periods."""

    clues: Clues
    differences: Singles  # by clue, and last by age
    votes: Singles  # by expert; each row sums to one
    chances: Singles  # the experts' votes, mixed


class Memory:
    def __init__(self) -> None:
        self.gaps_s: Singles = np.empty(0, np.float32)  # oldest first
        self._clues: Singles = np.empty((CLUES, 0), np.float32)
        self._counts: Singles = np.empty(0, np.float32)  # how many periods each stands for
        self._credit = 0.0
        self._importance: Singles = np.full(CLUES + 1, FIRST_IMPORTANCE, np.float32)
        self._weights = updates.uniform(len(SHARPNESS))

    def recall(self, clues: Clues) -> Recall:
        periods = len(self.gaps_s)
        differences = np.empty((CLUES + 1, periods), np.float32)
        np.subtract(self._clues, clues.astype(np.float32)[:, None], out=differences[:-1])
        # The root makes an exact match worth far more than a near one, as it is for the work of programs.
        np.sqrt(np.abs(differences[:-1], out=differences[:-1]), out=differences[:-1])
        differences[-1] = _AGES[PERIODS - periods :]
        # Unlike `@`, einsum never uses threads, whose number could change the rounding and so a decision.
        distances = np.einsum("c,cp->p", self._importance, differences)
        votes = np.exp(np.maximum(SHARPNESS[:, None] * (distances.min(initial=np.inf) - distances), _LEAST_EXPONENT))
        votes *= self._counts
        votes /= votes.sum(axis=1, keepdims=True)
        return Recall(clues, differences, votes, self._weights.astype(np.float32) @ votes)

    def learn(self, recall: Recall, gap_s: float) -> None:
        if len(self.gaps_s):
            self._judge(recall, gap_s)
        self._remember(recall.clues, gap_s)

    def save(self) -> dict[str, Any]:
        return {
            "gaps_s": _pack(self.gaps_s, "<f4"),
            "clues": _pack(self._clues, "<f2"),
            "counts": _pack(self._counts, "<f4"),
            "credit": self._credit,
            "importance": self._importance.tolist(),
            "weights": self._weights.tolist(),
        }

    def load(self, state: dict[str, Any]) -> None:
        self.gaps_s = _unpack(state["gaps_s"], "<f4")
        self._clues = _unpack(state["clues"], "<f2").reshape(CLUES, -1)
        self._counts = _unpack(state["counts"], "<f4")
        self._credit = state["credit"]
        self._importance = np.array(state["importance"], np.float32)
        self._weights = np.array(state["weights"])

    def _judge(self, recall: Recall, gap_s: float) -> None:
        """Rewards the experts that voted for gaps like this one, and the clues that led them there."""
        alike = np.exp(np.maximum(-((np.log(self.gaps_s / gap_s) / ALIKE_LOG_RATIO) ** 2), _LEAST_EXPONENT)) + SURPRISE
        scores = recall.votes @ alike
        total = self._weights @ scores
        # The gradient of the logarithm of that total, with respect to each period's distance.
        pull = (self._weights * SHARPNESS / total).astype(np.float32)
        gradient = (pull * scores) @ recall.votes - (pull @ recall.votes) * alike
        step = IMPORTANCE_RATE * np.einsum("cp,p->c", recall.differences, gradient)
        self._importance = np.minimum(np.maximum(self._importance + step, 0), MOST_IMPORTANCE)
        self._weights = updates.fixed_share(self._weights * scores / total, ALPHA)

    def _remember(self, clues: Clues, gap_s: float) -> None:
        if len(self.gaps_s) < PERIODS:
            self.gaps_s, self._counts, self._clues = map(_widened, (self.gaps_s, self._counts, self._clues))
        else:
            forgotten = self._thin()
            for array in (self.gaps_s, self._counts, self._clues):
                array[..., forgotten:-1] = array[..., forgotten + 1 :]
        self.gaps_s[-1], self._counts[-1], self._clues[:, -1] = gap_s, 1, clues

    def _thin(self) -> int:
        """Which period to forget. Of the short ones that grow old, one in several stays and stands for the others."""
        count = min(max(ALWAYS_KEPT_S / float(self.gaps_s[OLD_PERIODS]), 1.0), MOST_THINNING)
        self._credit += 1 / count
        if self._credit < 1:
            return OLD_PERIODS
        self._credit -= 1
        self._counts[OLD_PERIODS] = count
        return 0


def _widened(values: Singles) -> Singles:
    return np.concatenate([values, np.empty((*values.shape[:-1], 1), np.float32)], axis=-1)


def _pack(values: Singles, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def _unpack(text: str, dtype: str) -> Singles:
    return np.frombuffer(base64.b64decode(text), dtype).astype(np.float32)
