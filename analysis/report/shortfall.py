"""Why a ten-minute timeout saved more: the cause of the largest part of the difference."""

from enum import StrEnum

import numpy as np

from spinwise.analysis.baselines import TEN_MINUTES_S
from spinwise.analysis.figures import Account
from spinwise.analysis.ledger import Ledger
from spinwise.learner.energy import Floats
from spinwise.learner.policies.scarcity import AIMED_LEVEL
from spinwise.learner.records import Outcome
from spinwise.learner.settings import DAY_S, learns

UNHEEDED = (Outcome.FAILED, Outcome.IGNORED, Outcome.UNCONFIRMED)
LOW_BUDGET_SHARE = 2 * AIMED_LEVEL  # under a scarce budget the learner's bucket swings about that level
LATE_S = 60.0  # more than the service takes to look, and to flush


class Shortfall(StrEnum):
    UNHEEDED = "unheeded"  # stops were sent, and are not known to have worked
    OTHERS = "others"  # its own timer or another program stopped it first
    BUDGET = "budget"
    HELD = "held"  # a stop was due, and something forbade it
    POLICY = "policy"  # a longer timeout was set
    WAITS = "waits"  # the learner chose a longer one, to spare waits
    LEARNING = "learning"  # it chose a longer one for another reason
    EARLY = "early"  # stops came too shortly before the next request to pay
    WOKEN = "woken"  # a sleep ended, or was no longer confirmed, before its idle period did
    POLLS = "polls"  # a monitor's polls counted as uses, and a fixed timeout sleeps between those that wake the disk


def shortfall(account: Account) -> Shortfall:
    ledger, settings = account.ledger, account.ledger.eras.latest
    its = np.union1d(np.flatnonzero(ledger.trace.gap_s > TEN_MINUTES_S), ledger.period)  # the rest cost both the same
    trace, timeout_s, entries = ledger.trace.take(its), account.timeout_s[its], np.searchsorted(its, ledger.period)
    stop_s, ours_s = trace.end_s.copy(), np.zeros(len(its))
    stop_s[entries], ours_s[entries] = ledger.at_s, ledger.asleep_s * ledger.claimed
    ours_s[entries] -= settings.break_even_s * ledger.obeyed
    theirs_s = (trace.gap_s - TEN_MINUTES_S - settings.break_even_s) * (trace.gap_s > TEN_MINUTES_S)
    longer, late = timeout_s > TEN_MINUTES_S, stop_s > trace.start_s + timeout_s + LATE_S
    low = _budget_spent(ledger, trace.start_s) > 1 - LOW_BUDGET_SHARE
    unheeded = np.zeros_like(late) if account.periods is None else account.periods.take(its).has(*UNHEEDED)
    over = account.figures.ten_minutes is not None and not account.figures.ten_minutes.within_budget
    causes = {  # each period has the first that fits
        Shortfall.UNHEEDED: unheeded,
        Shortfall.OTHERS: np.isin(its, ledger.period[~ledger.claimed & (ledger.asleep_s > 0)]),
        Shortfall.EARLY: ours_s < 0,
        Shortfall.POLICY: longer & (not learns(settings.policy)),
        Shortfall.BUDGET: (late & low) | (longer & (low | over)),
        Shortfall.HELD: late,
        Shortfall.WAITS if settings.wait_cost else Shortfall.LEARNING: longer,
        Shortfall.WOKEN: np.ones_like(late),
    }
    lost_s = np.bincount(np.argmax(list(causes.values()), axis=0), (theirs_s - ours_s).clip(0), minlength=1)
    if account.ten_minutes is not None and len(account.demand.polls_s):
        # Polls cut the logged periods short, so what ten minutes saves across them shows in no period.
        across_polls_s = (account.ten_minutes.asleep_s - settings.break_even_s).sum() - theirs_s.sum()
        if across_polls_s > lost_s.max():
            return Shortfall.POLLS
    return list(causes)[int(lost_s.argmax())]


def _budget_spent(ledger: Ledger, at_s: Floats) -> Floats:
    """The share of the bucket that is missing at these times. Each stop takes one, and it fills at its daily rate."""
    budget, stop_s = ledger.eras.latest.cycles_per_day, ledger.at_s[ledger.stopped]
    if not budget:
        return np.full(len(at_s), float(budget == 0))
    ahead = np.arange(len(stop_s)) - stop_s * budget / DAY_S
    missing = np.append(0.0, ahead + 1 - np.minimum.accumulate(ahead))  # just after each stop
    last = np.searchsorted(stop_s, at_s)
    spent: Floats = missing[last] / budget - (at_s - np.append(0.0, stop_s)[last]) / DAY_S
    return spent
