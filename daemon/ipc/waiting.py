"""The jobs that wait in `when-awake`: what each job is told of its disks, and what `status` is told of the jobs."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from spinwise.daemon.core import questions
from spinwise.daemon.host.dirs import MOST_WAITING_JOBS, PACKET_BYTES
from spinwise.daemon.host.interface import Order
from spinwise.daemon.ipc.claims import Claim
from spinwise.daemon.roster import Roster

LONGEST_TEXT = 400  # characters of a command or a unit's name that are kept
PAGE_BYTES = PACKET_BYTES // 2


class Request(BaseModel):
    """What a job says of itself. Any user may send this, so every field is checked."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    disks: list[str] = Field(min_length=1, max_length=1024)  # their identities
    any_disk: bool
    next_use: bool
    at_most_s: float | None = Field(ge=0, le=1e15)
    pid: int = Field(ge=0, lt=2**32)
    unit: str | None
    command: str


@dataclass
class _Job:
    number: int
    request: Request
    claims: dict[str, Claim]  # by the identity that the job gave
    since_s: float
    told: object = None  # the news that it was last sent


class WaitingJobs:
    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._jobs: dict[Order, _Job] = {}  # the oldest first
        self._new: list[Order] = []  # these jobs have had no news yet
        self._numbers = count(1)
        self._told_all: object = None  # what was true of the disks when every job was last brought up to date

    def __len__(self) -> int:
        return len(self._jobs)

    def add(self, order: Order, now_s: float) -> str | None:
        """Returns the reason if the job is refused."""
        if len(self._jobs) >= MOST_WAITING_JOBS:
            return f"{MOST_WAITING_JOBS:,} jobs are waiting already, which is the limit (spinwise status lists them)"
        try:
            request = Request.model_validate(order.details)
        except ValidationError:
            return "the service does not understand that job: restart it after an upgrade"
        shortened = {"command": _shortened(request.command), "unit": request.unit and _shortened(request.unit)}
        infos = [disk.info for disk in self._roster.disks if disk.info.identity in request.disks]
        claims = {info.identity: Claim(self._roster, info) for info in infos}
        if not claims:
            return "the service manages none of its disks"
        self._jobs[order] = _Job(next(self._numbers), request.model_copy(update=shortened), claims, now_s)
        self._new.append(order)
        return None

    def remove(self, order: Order) -> None:
        self._jobs.pop(order, None)

    def tell_news(self) -> None:
        """Each job hears only what could end its own wait, so that a busy disk does not wake a thousand processes."""
        if not self._jobs:
            return
        roster = self._roster
        facts = [
            (disk, questions.is_left_stopped(disk), disk.uses, roster.is_guessed(disk.info)) for disk in roster.disks
        ]
        to_tell = self._new if (facts, roster.left_alone) == self._told_all else list(self._jobs)
        self._told_all, self._new = (facts, roster.left_alone), []
        for order in to_tell:
            job = self._jobs.get(order)
            if job and (news := _news_for(job)) != job.told:
                job.told = news
                order.tell({"disks": news})

    def page(self, details: Mapping[str, Any], now_s: float, wall_s: float, private: bool) -> dict[str, Any]:
        """The jobs after number `after`, as many as fit in a packet. `next` is the `after` of the next page."""
        after = details.get("after")
        entries: list[dict[str, Any]] = []
        size = 0
        for job in self._jobs.values():
            if isinstance(after, int) and job.number <= after:
                continue
            entries.append(self._describe(job, now_s, wall_s, private))
            size += len(json.dumps(entries[-1]))
            if size >= PAGE_BYTES:
                return {"waiting": entries, "next": job.number}
        return {"waiting": entries, "next": None}

    def _describe(self, job: _Job, now_s: float, wall_s: float, private: bool) -> dict[str, Any]:
        request, waited_s = job.request, now_s - job.since_s
        left_s = None if request.at_most_s is None else max(request.at_most_s - waited_s, 0.0)
        return {
            "disks": [_names_of(claim) for claim in job.claims.values()],
            "any": request.any_disk,
            "next_use": request.next_use,
            "waited_s": waited_s,
            "deadline": None if left_s is None else round(wall_s + left_s, 3),
            "deadline_in_s": left_s,
            "pid": request.pid if private else None,
            "unit": request.unit if private else None,
            "command": request.command if private else None,
        }


def _news_for(job: _Job) -> dict[str, dict[str, Any]]:
    """A disk that is left out holds the job back no longer. A USB disk that was taken away counts as asleep."""
    news: dict[str, dict[str, Any]] = {}
    for identity, claim in job.claims.items():
        if disk := claim.find():
            news[identity] = {
                "asleep": questions.is_left_stopped(disk),
                "uses": disk.uses if job.request.next_use else 0,
            }
        elif claim.may_come_back():
            news[identity] = {"asleep": True, "uses": None}
    return news


def _names_of(claim: Claim) -> dict[str, str | None]:
    device = claim.info.device if claim.find() else None
    return {"device": device, "identity": claim.info.identity, "label": claim.info.label}


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST_TEXT else f"{text[: LONGEST_TEXT - 1]}…"
