"""Who took part in each burst. Few sets of causes come again and again, so a question is put to each set once."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from spinwise.analysis.logged import in_burst
from spinwise.learner.energy import Bools, Floats, Ints
from spinwise.learner.records import Cause

Causes = tuple[Cause, ...]
Name = str | None  # of an actor. None stands for what is unknown


@dataclass(frozen=True)
class Parts:
    sets: list[Causes]
    places: Ints  # for each period, that of its causes among the sets

    @classmethod
    def of(cls, column: Iterable[Causes]) -> Self:
        """The log's reader shares equal sets between its rows, which spares comparing them."""
        rows = list(column)
        _, firsts, places = np.unique(np.fromiter(map(id, rows), np.int64, len(rows)), True, True)
        order = np.argsort(firsts)
        return cls([rows[index] for index in firsts[order].tolist()], np.argsort(order)[places])

    def counted(self, among: Bools | slice = slice(None)) -> list[tuple[Causes, int]]:
        counts = np.bincount(self.places[among], minlength=len(self.sets)).tolist()
        return [(causes, count) for causes, count in zip(self.sets, counts, strict=True) if count]

    def spans(self, times_s: Floats) -> Iterator[tuple[Causes, float, float]]:
        """Each set with its first time and its last. `times_s` has one for each period."""
        first_s, last_s = np.full(len(self.sets), np.inf), np.full(len(self.sets), -np.inf)
        np.minimum.at(first_s, self.places, times_s)
        np.maximum.at(last_s, self.places, times_s)
        return zip(self.sets, first_s.tolist(), last_s.tolist(), strict=True)

    def where(self, test: Callable[[Causes], object]) -> Bools:
        return np.array([bool(test(causes)) for causes in self.sets], np.bool_)[self.places]

    def with_part_of(self, name: str, kinds: Iterable[str] | None = None) -> Bools:
        wanted = None if kinds is None else set(kinds)

        def is_its(cause: Cause) -> bool:
            return cause.program == name and in_burst(cause) and (wanted is None or cause.kind in wanted)

        return self.where(lambda causes: any(map(is_its, causes)))

    def only(self, belongs: Callable[[Cause], bool], unknown: bool = False) -> Bools:
        """The bursts that had no other part. One that names nobody is among them if `unknown` is true."""

        def is_theirs(causes: Causes) -> bool:
            if not (present := list(filter(in_burst, causes))):
                return unknown
            return any(cause.first for cause in present) and all(map(belongs, present))

        return self.where(is_theirs)
