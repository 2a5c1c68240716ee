"""The service's end of orders, holds, events and watching."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

from spinwise.daemon.core import events as e
from spinwise.daemon.core.orders import INTERRUPTED
from spinwise.daemon.host.interface import Order
from spinwise.daemon.roster import Managed, Roster, Tell

PUBLIC_VERBS = ("public-events", "public-status", "watch")  # they leave out programs, which are as private as the log
VERBS = ("hold", "sleep", "wake", "clear", "reload", "events", "status", *PUBLIC_VERBS)


class Clients:
    def __init__(self, roster: Roster, tell: Tell, dry_run: bool) -> None:
        self._roster, self._tell, self._dry_run = roster, tell, dry_run
        self._holds: dict[Order, str] = {}  # each with its disk's identity
        self._listeners: list[Order] = []
        self._watchers: dict[Order, object] = {}  # each with what it was last told
        self._unanswered: set[Order] = set()
        self._answers: list[tuple[Order, str | None]] = []
        self.problems: list[str] = []  # the service's own, as last told

    @property
    def waiting(self) -> bool:
        return bool(self._listeners or self._watchers)

    def holds(self, managed: Managed) -> bool:
        return any(disk.info.identity in self._holds.values() for disk in managed.group.disks)

    def take(self, order: Order) -> None:
        if order.withdrawn:
            self._holds.pop(order, None)
            self._watchers.pop(order, None)
            self._listeners = [listener for listener in self._listeners if listener is not order]
        elif order.verb.endswith("status"):
            self.answer(order, None)
        elif order.verb == "watch":
            order.answer(True, "")
            self._watchers[order] = None
        elif order.verb.endswith("events"):
            order.answer(True, "")
            self._listeners.append(order)
        elif (found := self._find(order.disk)) is None:
            self.answer(order, "the service does not manage it: see spinwise status")
        elif self._dry_run and order.verb in ("sleep", "wake"):
            self.answer(order, "this is a dry run, which sends no commands (sudo spinwise dry-run off ends it)")
        else:
            self._unanswered.add(order)
            if order.verb == "hold":
                self._holds[order] = found[1]
                self._tell(found[0], e.Held(True, False))
            self._tell(found[0], e.Ordered(order, order.verb))

    def answer(self, order: Hashable, refusal: str | None) -> None:
        """It goes out at the end of the turn, when all that the order did is written down."""
        assert isinstance(order, Order)
        self._unanswered.discard(order)
        self._answers.append((order, refusal))

    def announce(self, news: e.Announce, now: e.Now) -> None:
        disk = news.disk
        event = {
            "time": round(now.wall_s, 3),
            "event": news.event,
            "device": disk and disk.device,
            "identity": disk and disk.identity,
            "label": disk and disk.label,
            "cause": news.cause,
            "problem": news.problem,
        }
        for listener in self._listeners:
            listener.tell(event | {"program": news.program if listener.verb == "events" else None})

    def finish_turn(self, problems: list[str], status: Callable[[bool], Mapping[str, Any]], now: e.Now) -> None:
        for problem in problems:
            if problem not in self.problems:
                self.announce(e.Announce(None, "problem", problem=problem), now)
        self.problems = problems
        if self._watchers:
            disks = [disk for managed in self._roster.groups for disk in managed.group.disks]
            states = {disk.info.identity: {"state": disk.says, "uses": disk.uses} for disk in disks}
            for watcher in [watcher for watcher, told in self._watchers.items() if told != states]:
                self._watchers[watcher] = states
                watcher.tell({"disks": states})
        while self._answers:
            order, refusal = self._answers.pop(0)
            order.answer(refusal is None, refusal or "")
            if order.verb.endswith("status"):
                order.tell(status(order.verb == "status"))

    def close(self) -> None:
        for order, refusal in (*self._answers, *((order, INTERRUPTED) for order in self._unanswered)):
            order.answer(refusal is None, refusal or "")
        self._answers, self._unanswered = [], set()

    def _find(self, name: str) -> tuple[Managed, str] | None:
        """Identities first: a second bridge with the same serial number has the first one's among its names."""
        infos = [(managed, disk.info) for managed in self._roster.groups for disk in managed.group.disks]
        found = [(managed, info) for managed, info in infos if name == info.identity]
        found += [(managed, info) for managed, info in infos if name == info.device or name in info.names]
        return (found[0][0], found[0][1].identity) if found else None
