"""When the wear budget had a token, which the log does not store, since its events and its stops settle that."""

import heapq
from collections.abc import Iterable
from dataclasses import replace
from operator import attrgetter

import numpy as np

from spinwise.learner.controller import Controller
from spinwise.learner.energy import Floats
from spinwise.learner.events import Boot, Burst, Cap, Checkpoint, Configure, Cut, DryRun, Event, Idle, Off, StopOrder


def token_in_s(events: Iterable[Event], stop_s: Floats, start_s: Floats) -> Floats:
    """For each idle period's start, how long it was until the bucket held a token."""
    told = [_without_learner(e) for e in events if isinstance(e, (Configure, Checkpoint, Cap, Boot, Off, DryRun))]
    controller, from_s, token_s = Controller(), [-np.inf], [-np.inf]
    for event in heapq.merge(told, map(StopOrder, stop_s.tolist()), key=attrgetter("at_s")):
        if isinstance(event, StopOrder):  # only an idle disk can be stopped
            controller.tell(Cut(event.at_s))
            controller.tell(Idle(event.at_s, Burst()))
        controller.tell(event)
        from_s.append(max(event.at_s, from_s[-1]))
        token_s.append(controller.budget.next_stop_s)
    in_s: Floats = (np.array(token_s)[np.searchsorted(from_s, start_s, "right") - 1] - start_s).clip(0)
    return in_s


def _without_learner(event: Event) -> Event:
    if isinstance(event, Configure):
        return replace(event, settings=event.settings.but(policy="never"))
    if isinstance(event, Checkpoint):
        return replace(event, state=event.state | {"settings": event.state["settings"] | {"policy": "never"}})
    return event
