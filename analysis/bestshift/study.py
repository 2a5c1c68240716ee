"""BestShift on a disk: a trial is an idle period, an expert is a timeout, and a loss is energy."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from spinwise.analysis.bestshift.curves import Curves, curves
from spinwise.analysis.bestshift.losses import Losses
from spinwise.analysis.bestshift.variants import along_line, with_shift_cost
from spinwise.analysis.progress import Progress, part, quietly
from spinwise.analysis.replay import Pace, replay
from spinwise.analysis.trace import Trace
from spinwise.learner.energy import SHORTEST_IDLE_S, Floats, candidates, energy_s, watt_hours
from spinwise.learner.errors import BadInput
from spinwise.learner.history import Periods
from spinwise.learner.records import Outcome
from spinwise.learner.settings import DAY_S, Settings
from spinwise.learner.text import duration

TIMEOUTS = 50
LONGEST_TIMEOUT_S = 600.0
SEGMENTS = 100
FEWEST_PAIRS = 20
ALTERNATING_SHARE = 0.75  # by chance, half of the pairs have their longer gap on the same side as the pair before

TERMS = ("cycles_per_day", "min_timeout_s", "wait_cost")  # flags that take a policy off the curves' terms

MOST_SEGMENTS = 5000
MOST_CELLS = 3e8  # T(N + K), which sets the memory
MOST_STEPS = 2e10  # KNT, which sets the time


@dataclass(frozen=True)
class Entrant:
    """One way of deciding, charged as the curves are: for the idle periods only."""

    label: str
    energy_s: float
    held_out_s: float
    stops: int


@dataclass(frozen=True)
class Segment:
    first: int  # the idle period that it begins with
    idle_periods: int
    start_s: float
    wall_s: float | None
    timeout_s: float


@dataclass(frozen=True)
class Study:
    trace: Trace
    settings: Settings
    timeouts_s: Floats
    loss: Losses
    curves: Curves

    @classmethod
    def of(
        cls,
        trace: Trace,
        settings: Settings,
        timeouts_s: Floats,
        most: int = SEGMENTS,
        seed: int = 0,
        random_pairs: bool | None = None,
        progress: Progress = quietly,
    ) -> Self:
        """Unless `random_pairs` settles it, a coin picks the held-out trials only where the gaps alternate."""
        _check(trace, timeouts_s, most)
        if random_pairs is None:
            random_pairs = gaps_alternate(trace)
        loss = _losses(trace, timeouts_s, settings)
        return cls(trace, settings, timeouts_s, loss, curves(loss, most, seed, random_pairs, progress))

    @property
    def equal_terms(self) -> Settings:
        """The curves know no budget, no minimum but their shortest timeout, and no price on waiting."""
        return self.settings.but(
            cycles_per_day=None, min_timeout_s=float(self.timeouts_s.min()), wait_cost=0.0, slow_after_s=None
        )

    def entrants(self, policies: list[str], flags: dict[str, Any], progress: Progress = quietly) -> list[Entrant]:
        """Each policy on equal terms, but for those of TERMS that `flags` set."""
        terms = self.equal_terms.but(**{key: flags[key] for key in TERMS if key in flags})
        return [
            self.replayed(terms.but(policy=policy), part(progress, n / len(policies), (n + 1) / len(policies)))
            for n, policy in enumerate(policies)
        ]

    def figures(self, entrant: Entrant) -> dict[str, Any]:
        """Its watt-hours are for the whole trace, busy time and standby included."""
        span_s = self.trace.span_s
        spent_s = entrant.energy_s + span_s - float(self.trace.gap_s.sum())
        return {
            **asdict(entrant),
            "watt_hours": [watt_hours(spent_s, span_s, one) for one in candidates(self.settings)],
            "stops_per_day": entrant.stops * DAY_S / self.trace.elapsed_s if span_s else 0.0,
        }

    def replayed(self, settings: Settings, progress: Progress = quietly) -> Entrant:
        run = replay(self.trace, settings, Pace(progress, every_timeout=False))
        return self._entrant(settings.policy, run.saved_s, run.stops)

    def logged(self, periods: Periods) -> Entrant:
        """What the service did in the trace's own periods. Its stops cost what the curves' stops cost."""
        price_s = self.settings.break_even_s
        saved_s = (periods.asleep_s - price_s) * periods.has(Outcome.STOPPED)
        return self._entrant("as logged", saved_s, int(periods.stopped.sum()))

    def hindsight(self, segments: int) -> Entrant:
        """The curves at one k."""
        path = self.curves.splits[segments - 1].path(len(self.loss))
        stops = int(np.count_nonzero(self.trace.gap_s > self.timeouts_s[path]))
        label = f"best {segments} segments" if segments > 1 else "best single timeout"
        return Entrant(label, float(self.curves.curve[segments - 1]), float(self.curves.held_out[segments - 1]), stops)

    def segments(self, most: int) -> list[Segment]:
        """The best split. Segments that would gain nothing are not made."""
        split, trace = self.curves.splits[most - 1], self.trace
        counts = np.diff(split.starts, append=len(self.loss))
        return [
            Segment(
                first=first,
                idle_periods=count,
                start_s=float(trace.start_s[first]),
                wall_s=None if trace.wall_s is None else float(trace.wall_s[first]),
                timeout_s=float(self.timeouts_s[expert]),
            )
            for first, count, expert in zip(split.starts.tolist(), counts.tolist(), split.experts, strict=True)
        ]

    def with_shift_cost(self, cost: float, progress: Progress = quietly) -> Floats:
        """A shift costs `cost` spinning seconds for each second between the two timeouts."""
        rising_s = np.sort(self.timeouts_s)
        loss, shift = _losses(self.trace, rising_s, self.settings), along_line(cost * rising_s)
        return with_shift_cost(loss, len(self.curves.curve), shift, progress)

    def _entrant(self, label: str, saved_s: Floats, stops: int) -> Entrant:
        spent_s = self.trace.gap_s - saved_s
        return Entrant(label, float(spent_s.sum()), float(spent_s[self.curves.tested].sum()), stops)


def default_timeouts(trace: Trace, shortest_s: float = SHORTEST_IDLE_S) -> Floats:
    """Evenly spaced in their logarithm. They begin above any gaps that the trace hides, and span at least tenfold."""
    shortest_s = max(shortest_s, trace.shortest_known_s)
    return np.geomspace(shortest_s, max(LONGEST_TIMEOUT_S, 10 * shortest_s), TIMEOUTS)


def gaps_alternate(trace: Trace) -> bool:
    """True if the longer gap of a pair keeps to one side, as when a journal commit follows each run of a job.

    The first of each pair is then no sample of the second.
    """
    sides = np.sign(trace.gap_s[1::2] - trace.gap_s[:-1:2])
    kept = sides[1:] * sides[:-1] > 0
    return len(kept) >= FEWEST_PAIRS and bool(kept.mean() > ALTERNATING_SHARE)


def _losses(trace: Trace, timeouts_s: Floats, settings: Settings) -> Losses:
    gap_s = trace.gap_s
    return Losses(
        lambda trials: energy_s(gap_s[trials, None], timeouts_s, settings.break_even_s), np.arange(len(gap_s))
    )


def _check(trace: Trace, timeouts_s: Floats, most: int) -> None:
    if trace.shortest_known_s > max(SHORTEST_IDLE_S, timeouts_s.min()):
        raise BadInput(
            f"{trace.name}: it hides gaps under {duration(trace.shortest_known_s)}, so nothing is known about a "
            f"timeout of {timeouts_s.min():g} s; give --timeouts of {trace.shortest_known_s:g} or more"
        )
    trials, experts = len(trace.start_s), len(timeouts_s)
    if trials * (experts + most) > MOST_CELLS or trials * experts * most > MOST_STEPS:
        raise BadInput(
            f"{trace.name}: {trials:,} idle periods with {experts:,} timeouts and {most:,} segments are past the "
            "size limit; give fewer --timeouts or a lower --max-segments"
        )
