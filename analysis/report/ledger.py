"""What happened in each idle period, whether the log says so or a replay does."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from spinwise.analysis.replay import Run, as_logged
from spinwise.analysis.trace import Bools, Trace
from spinwise.learner.energy import Floats
from spinwise.learner.records import Ending, History, Outcome
from spinwise.learner.settings import Settings


@dataclass(frozen=True)
class Ledger:
    trace: Trace
    timeout_s: Floats
    stopped: Bools
    asleep_s: Floats  # taken to be the end of the period
    saved_s: Floats
    waited_s: Floats

    @classmethod
    def of_run(cls, run: Run, settings: Settings) -> Self:
        stopped = ~np.isnan(run.stop_s)
        asleep_s = np.nan_to_num(run.trace.end_s - run.stop_s)
        return cls(run.trace, run.timeout_s, stopped, asleep_s, run.saved_s, stopped * settings.spin_up_s)

    @classmethod
    def of_log(cls, history: History) -> Self:
        """What the service really did, in periods that were cut short too. Only a request waits for a spin-up."""
        periods, usual_s = history.periods, history.settings.spin_up_s
        run = as_logged(history, periods)
        asleep_s = np.array([p.asleep_s for p in periods], np.float64)
        waited_s = np.array(
            [(p.spin_up_s or usual_s) * (p.stopped and p.ended_by is Ending.REQUEST) for p in periods], np.float64
        )
        return cls(run.trace, run.timeout_s, ~np.isnan(run.stop_s), asleep_s, run.saved_s, waited_s)

    @classmethod
    def of_dry_run(cls, history: History) -> Self:
        """What the stops that were decided and not sent would have done."""
        periods, settings = history.periods, history.settings
        run = as_logged(history, periods)
        asleep_s = np.array(
            [p.end_s - p.stop_s if p.outcome is Outcome.DRY_RUN and p.stop_s is not None else 0.0 for p in periods]
        )
        stopped = np.array([p.outcome is Outcome.DRY_RUN for p in periods], np.bool_)
        requested = np.array([p.ended_by is Ending.REQUEST for p in periods], np.bool_)
        saved_s = asleep_s - stopped * settings.break_even_s
        waited_s = np.where(stopped & requested, settings.spin_up_s, 0.0)
        return cls(run.trace, run.timeout_s, stopped, asleep_s, saved_s, waited_s)

    @property
    def stops(self) -> int:
        return int(np.count_nonzero(self.stopped))

    @property
    def spent_s(self) -> float:
        return self.trace.span_s - float(self.saved_s.sum())
