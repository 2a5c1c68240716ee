"""What programs cost, and which remedies are worth giving. One frequent visitor hides what another costs."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from spinwise.analysis.advice.advice import worthwhile
from spinwise.analysis.baselines import TEN_MINUTES_S
from spinwise.analysis.blame.parts import Name, Parts
from spinwise.analysis.blame.remedies import Remedy
from spinwise.analysis.blame.visits import Visits
from spinwise.analysis.estimate import Estimate
from spinwise.analysis.gains import Gain, Scenario
from spinwise.analysis.logged import Demand
from spinwise.learner.records import Cause

REPLAYED_FROM_SHARE = 0.03  # of what never stopping uses: a smaller cost is lost in the noise of a learner's replay


class Proposal(NamedTuple):
    remedy: Remedy
    visits: Visits
    names: tuple[Name, ...]  # the actors that it concerns

    def ends(self, cause: Cause) -> bool:
        if cause.program not in self.names or self.remedy.kind == "metrics":
            return False
        return self.remedy.kind != "listings" or cause.kind == "metadata"


class Pricing:
    def __init__(self, demand: Demand, parts: Parts, scenario: Scenario) -> None:
        """`parts` are those of the demand's bursts."""
        self._demand, self._parts, self._scenario = demand, parts, scenario

    @cached_property
    def before(self) -> Estimate:
        return Estimate.of(self._scenario)

    def cost_of(self, name: Name) -> Gain:
        """The gain without the bursts and the commands that were this actor's alone."""
        its = self._demand.requests.adjoins & self._parts.only(lambda cause: cause.program == name, name is None)
        without = replace(self._scenario, trace=self._demand.without_pollers({name}).trace.without_bursts(its))
        gain = self.before.gain_of(Estimate.of(without))
        if gain.saved_wh[-1] < REPLAYED_FROM_SHARE * self.before.never_wh:
            return gain
        return self._scenario.gain_of(without)

    def choose(self, proposals: Mapping[int, Proposal]) -> dict[int, tuple[Gain, list[int]]]:
        """Those that save something beside the others, each with its gain and the others that it takes for granted."""

        @cache
        def with_(keys: frozenset[int]) -> Scenario:
            return self._applied([proposals[key] for key in keys]) if keys else self._scenario

        @cache
        def estimate_with(keys: frozenset[int]) -> Estimate:
            return Estimate.of(with_(keys))

        def gain_among(key: int, keys: frozenset[int], replayed: bool = False) -> Gain:
            before, after = keys - {key}, keys | {key}
            # Only a replay knows when a job that waits would have run.
            if replayed or any(with_(each).patience_s is not None for each in (before, after)):
                return with_(before).gain_of(with_(after))
            return estimate_with(before).gain_of(estimate_with(after))

        kept = frozenset(proposals)
        while idle := [key for key in proposals if key in kept and not worthwhile(gain_among(key, kept), self.before)]:
            kept -= {idle[-1]}
        chosen: dict[int, tuple[Gain, list[int]]] = {}
        for key in (key for key in proposals if key in kept):
            alone, among = gain_among(key, frozenset()), gain_among(key, kept)
            by_itself = worthwhile(alone, self.before) and alone.saved_wh[-1] >= among.saved_wh[-1] / 2
            others = frozenset() if by_itself else kept - {key}
            # A fix promises its figure, so that is replayed. For a program that is only to be looked into it is rough.
            gain = gain_among(key, others, replayed=proposals[key].remedy.kind != "watch")
            if worthwhile(gain, self.before):
                chosen[key] = gain, [other for other in proposals if other in others]
        return chosen

    def _applied(self, proposals: list[Proposal]) -> Scenario:
        monitors = [name for one in proposals if one.remedy.kind == "metrics" for name in one.names]
        trace = self._demand.without_pollers(monitors).trace
        others = [one for one in proposals if one.remedy.kind != "metrics"]
        unknown = any(None in one.names for one in others)
        theirs = trace.adjoins & self._parts.only(lambda cause: any(one.ends(cause) for one in others), unknown)
        # What wakes or reads the disk. A wait also ends with the watching.
        after_s = np.diff(trace.end_s[~theirs], prepend=-np.inf)
        used = ~theirs
        used[~theirs] = (np.roll(trace.reads, -1)[~theirs] > 0) | (after_s > TEN_MINUTES_S) | ~trace.adjoins[~theirs]
        gone, patience_s = theirs.copy(), np.full(len(theirs), np.inf)
        for remedy, visits, _ in (one for one in others if one.remedy.kind != "listings"):
            if remedy.at_latest_s is None:
                stays = visits.its & ~visits.rounds[1]
            elif remedy.next_use:
                stays = visits.its & ~visits.spared_by_next_use(remedy.at_latest_s, used)
            else:
                stays = visits.its
            waits_s = 0.0 if remedy.next_use else remedy.at_latest_s or 0.0
            gone &= ~stays
            patience_s[stays] = np.minimum(patience_s[stays], waits_s)
        patience_s[~theirs] = 0.0
        left = trace.without_bursts(gone)
        pieces = left.split(left.polls_s)
        spread_s = np.zeros(len(pieces.end_s))
        spread_s[~np.isin(pieces.end_s, left.polls_s) | np.isin(pieces.end_s, left.end_s)] = patience_s[~gone]
        return replace(self._scenario, trace=pieces, patience_s=spread_s if spread_s.any() else None)
