"""The service's end of its sockets: orders, holds, events, the status, and the jobs that wait."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

from spinwise.daemon.core import events as e
from spinwise.daemon.core import questions
from spinwise.daemon.core.orders import INTERRUPTED
from spinwise.daemon.host.interface import DiskInfo, Order
from spinwise.daemon.ipc.claims import Claim
from spinwise.daemon.ipc.waiting import WaitingJobs
from spinwise.daemon.roster import Managed, Roster, Tell

# Anyone may give these orders. Their answers leave out programs and commands, which are as private as the log.
PUBLIC_VERBS = ("public-events", "public-status", "public-jobs", "watch", "wait")
VERBS = ("hold", "sleep", "wake", "clear", "reload", "events", "status", "jobs", *PUBLIC_VERBS)


class Clients:
    def __init__(self, roster: Roster, tell: Tell, dry_run: bool) -> None:
        self._roster, self._tell, self._dry_run = roster, tell, dry_run
        self._holds: dict[Order, Claim] = {}
        self._listeners: list[Order] = []  # they are told each event
        self._watchers: dict[Order, object] = {}  # they are told each change of state. The value is the last news
        self.jobs = WaitingJobs(roster)
        self._unanswered: set[Order] = set()  # the core has these orders
        self._answers: list[tuple[Order, str | None]] = []  # for the end of the turn, each with its refusal or None
        self.problems: list[str] = []  # the service's own, as last announced

    @property
    def waiting(self) -> bool:
        """True if some client wants to hear of a wake at once."""
        return bool(self._listeners or self._watchers or self.jobs)

    def holds(self, managed: Managed) -> bool:
        return any(claim.find() in managed.group.disks for claim in set(self._holds.values()))

    def take(self, order: Order, now: e.Now) -> None:
        if order.withdrawn:
            self._forget(order)
            return
        match order.verb.removeprefix("public-"):
            case "status" | "jobs":
                self.answer(order, None)
            case "events":
                order.answer(True, "")
                self._listeners.append(order)
            case "watch":
                order.answer(True, "")
                self._watchers[order] = None
            case "wait":
                refusal = self.jobs.add(order, now.s)
                order.answer(refusal is None, refusal or "")
            case _:
                self._pass_to_core(order)

    def answer(self, order: Hashable, refusal: str | None) -> None:
        """The answer goes out at the end of the turn, when all that the order did is written down."""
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
        self._tell_watchers()
        self.jobs.tell_news()
        while self._answers:
            order, refusal = self._answers.pop(0)
            order.answer(refusal is None, refusal or "")
            private = order.verb not in PUBLIC_VERBS
            if order.verb.endswith("status"):
                order.tell(status(private))
            elif order.verb.endswith("jobs"):
                order.tell(self.jobs.page(order.details, now.s, now.wall_s, private))

    def close(self) -> None:
        for order, refusal in (*self._answers, *((order, INTERRUPTED) for order in self._unanswered)):
            order.answer(refusal is None, refusal or "")
        self._answers, self._unanswered = [], set()

    def _forget(self, order: Order) -> None:
        self._holds.pop(order, None)
        self._watchers.pop(order, None)
        self.jobs.remove(order)
        self._listeners = [listener for listener in self._listeners if listener is not order]

    def _pass_to_core(self, order: Order) -> None:
        if (found := self._find(order.disk)) is None:
            self.answer(order, "the service does not manage it: see spinwise status")
            return
        if self._dry_run and order.verb in ("sleep", "wake"):
            self.answer(order, "this is a dry run, which sends no commands (sudo spinwise dry-run off ends it)")
            return
        managed, disk = found
        self._unanswered.add(order)
        if order.verb == "hold":
            # The holds on one disk share a claim, so that a thousand holds cost no more to follow than one.
            same = (claim for claim in set(self._holds.values()) if (held := claim.find()) and held.info == disk)
            self._holds[order] = next(same, None) or Claim(self._roster, disk)
            self._tell(managed, e.Held(True, False))
        self._tell(managed, e.Ordered(order, order.verb))

    def _tell_watchers(self) -> None:
        if not self._watchers:
            return
        states = {disk.info.identity: {"state": questions.shown_state(disk)} for disk in self._roster.disks}
        for watcher in [watcher for watcher, told in self._watchers.items() if told != states]:
            self._watchers[watcher] = states
            watcher.tell({"disks": states})

    def _find(self, name: str) -> tuple[Managed, DiskInfo] | None:
        """An identity beats any other name, since two bridges with one serial number both have it among their names."""
        infos = [(managed, disk.info) for managed in self._roster.groups for disk in managed.group.disks]
        found = [(managed, info) for managed, info in infos if name == info.identity]
        found += [(managed, info) for managed, info in infos if name == info.device or name in info.names]
        return found[0] if found else None
