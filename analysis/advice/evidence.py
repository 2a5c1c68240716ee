"""What one disk's log or trace contributes to the list. It is small, so that those of many disks can be kept."""

import shlex
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from spinwise.analysis.advice import settings as about
from spinwise.analysis.advice.advice import Advice
from spinwise.analysis.blame.culprit import Culprit
from spinwise.analysis.blame.ranking import Inquiry, Ranking
from spinwise.analysis.figures import Account, Figures
from spinwise.analysis.gains import Scenario, gain, latest
from spinwise.analysis.periodic import Rhythm
from spinwise.analysis.report.shortfall import UNHEEDED
from spinwise.analysis.trace import Trace
from spinwise.learner.events import Configure
from spinwise.learner.records import Outcome
from spinwise.learner.settings import Settings


@dataclass(frozen=True)
class Evidence:
    device: str
    label: str
    present: bool
    ranking: Ranking | None  # None for a trace, which names no programs
    own_advice: list[Advice]  # all but the ranking's remedies

    @property
    def culprits(self) -> list[Culprit]:
        """Those that a fix could still stop."""
        if self.ranking is None or not self.present:
            return []
        return [culprit for culprit in self.ranking.culprits if not culprit.gone_s]

    @classmethod
    def of_log(cls, inquiry: Inquiry, as_logged: bool = True) -> Self:
        """`as_logged` is false for a log under other settings, where no dry run and no failed stop is in the way."""
        history, ranking = inquiry.history, inquiry.ranking
        own: list[Advice] = []
        if history.present and ranking.watched_s > 0:
            own = _first_of_all(inquiry) if as_logged else []
            own = own or [*about.about_settings(history.settings, inquiry.scenario, ranking.figures, history.can_slow)]
            has_a_remedy = any(culprit.remedy for culprit in ranking.culprits)
            if not has_a_remedy and too_busy(inquiry.demand.requests, history.settings, ranking.figures):
                own.append(about.find_its_user())
        return cls(history.device, history.label, history.present, ranking, own)

    @classmethod
    def of_trace(cls, account: Account, rhythms: list[Rhythm]) -> Self:
        trace, settings = account.ledger.trace, account.ledger.eras.latest
        if not len(trace.start_s) or trace.span_s <= 0:
            return cls(trace.name, "", True, None, [])
        recent = trace.take(latest(trace, account.ledger.eras))
        floor_s = max(settings.min_timeout_s, recent.shortest_known_s)
        standing = Configure(0.0, settings.but(min_timeout_s=floor_s))
        scenario = Scenario(replace(recent, shift_s=np.zeros(len(recent.start_s))), [standing])
        own = [*about.about_unnamed_jobs(rhythms, scenario), *about.about_settings(settings, scenario, account.figures)]
        if not own and too_busy(trace, settings, account.figures):
            own.append(about.find_its_user())
        return cls(trace.name, "", True, None, own)


def too_busy(trace: Trace, settings: Settings, figures: Figures) -> bool:
    """True if the disk was watched for long enough to be stopped, and no idle period would have repaid a stop."""
    least_s, longest_s = max(settings.min_timeout_s, trace.shortest_known_s), trace.gap_s.max(initial=0.0)
    needed_s = (least_s, least_s + settings.stop_price_s)
    return not figures.stops and any(longest_s <= each_s < figures.watched_s for each_s in needed_s)


def _first_of_all(inquiry: Inquiry) -> list[Advice]:
    history, periods = inquiry.history, inquiry.history.periods
    if periods.dry[-1]:
        dry_run = inquiry.accounts[-1].figures
        return [about.end_the_dry_run(dry_run)] if dry_run.saved_wh[-1] > 0 else []
    if periods.has(*UNHEEDED).sum() > periods.has(Outcome.STOPPED).sum():
        lost = gain(inquiry.accounts[0].ledger, inquiry.scenario.ledger)
        return [about.mend_the_stops(lost, shlex.quote(history.device))]
    return []
