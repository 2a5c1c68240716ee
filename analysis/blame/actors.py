"""Who stands behind the causes in a log, as the machine's owner thinks of them: a job, a service or a container."""

from collections import Counter, defaultdict
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

from spinwise.analysis.blame.cron import CRON_UNITS, cron_jobs
from spinwise.analysis.blame.machine import Machine
from spinwise.analysis.blame.parts import Parts
from spinwise.analysis.blame.programs import go_between
from spinwise.learner.energy import Floats
from spinwise.learner.records import UNKNOWN, Cause
from spinwise.learner.text import listed

MOST_NAMED_PROGRAMS = 3  # of one of cron's jobs
ONE_RUN_S = 600.0  # of idle time, between the first visit and the last of a container that was made for one run
FEWEST_NEW_CONTAINERS = 6  # of one program, for them to be the runs of a job


class Role(StrEnum):
    TIMER = "timer"
    CRON = "cron"
    BRIEF = "brief"  # something starts it: it ends before its unit can be read, or has a new container each time
    DAEMON = "daemon"  # a service or a container
    LOGIN = "login"
    HIDDEN = "hidden"  # behind a go-between
    SYSTEM = "system"  # the kernel's threads, and spinwise
    UNKNOWN = "unknown"


JOBS = (Role.TIMER, Role.CRON, Role.BRIEF)


class Actor(NamedTuple):
    name: str
    program: str  # the commonest of its programs
    role: Role
    container: str | None = None
    through: str | None = None  # the go-between
    cron_programs: tuple[str, ...] = ()  # all those of its job


NOBODY = Actor(UNKNOWN, UNKNOWN, Role.UNKNOWN)


class Cast:
    """All the programs of a service, a container or a job are one actor, since one change reaches them all."""

    def __init__(self, parts: Parts, idle_s: Floats, machine: Machine) -> None:
        """`idle_s` has the length of the period before each burst."""
        self._machine, self._cron_jobs = machine, cron_jobs(parts, idle_s)
        self._programs: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by unit
        for causes, count in parts.counted():
            for cause in causes:
                if not go_between(cause.program):
                    self._programs[cause.unit][cause.program] += count
        self._containers = {unit: machine.container(unit) for unit in self._programs}
        self._by_container: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        for unit, container in self._containers.items():
            self._by_container[container].update(self._programs[unit])
        self._made_for_a_run = self._new_containers(parts, idle_s)
        self.actors: dict[str | None, Actor] = {None: NOBODY}  # by name, as `recast` meets them

    def recast(self, causes: tuple[Cause, ...]) -> tuple[Cause, ...]:
        """With each actor's name in place of the program's. A pool is left out where its user was seen."""
        users = [cause for cause in causes if not ((row := go_between(cause.program)) and row.local)]
        if behind := next((cause for cause in users if cause.kind != "command"), None):
            pools = [cause for cause in causes if cause not in users]
            # The user has then done more than list folders, if the pool has read files.
            reads_files = behind.kind == "metadata" and any(cause.kind == "read" for cause in pools)
            first, kind = any(cause.first for cause in (behind, *pools)), "read" if reads_files else behind.kind
            causes = tuple(replace(cause, first=first, kind=kind) if cause is behind else cause for cause in users)
        return tuple(replace(cause, program=self._name(cause)) for cause in causes)

    def _name(self, cause: Cause) -> str:
        actor = self._actor(cause.program, cause.unit or self._likely_unit(cause.program))
        return self.actors.setdefault(actor.name, actor).name

    def _actor(self, program: str, unit: str) -> Actor:
        if row := go_between(program):
            return Actor(row.user, UNKNOWN, Role.HIDDEN, through=program)
        if container := self._containers.get(unit):
            program = _commonest(self._by_container[container])
            if container in self._made_for_a_run:
                return Actor(f"{program} (new containers)", program, Role.BRIEF)
            return Actor(f"{program} (container {container})", program, Role.DAEMON, container)
        if unit in CRON_UNITS:
            job = self._cron_jobs.get(program, [program])
            name = f"{listed(sorted(job), MOST_NAMED_PROGRAMS)} (cron)"
            return Actor(name, job[0], Role.CRON, cron_programs=tuple(job))
        if unit in ("kernel", "spinwise.service"):
            return Actor(program, program, Role.SYSTEM)
        if not unit.endswith(".service"):
            return Actor(program, program, Role.LOGIN if unit else Role.BRIEF)
        program, role = _commonest(self._programs[unit]), Role.TIMER if self._machine.has_a_timer(unit) else Role.DAEMON
        return Actor(f"{program} ({unit})", program, role)

    def _new_containers(self, parts: Parts, idle_s: Floats) -> set[str]:
        """`docker run --rm` gives each run of a job another container, with another name."""
        ends_s: defaultdict[str, list[float]] = defaultdict(list)
        for causes, first_s, last_s in parts.spans(idle_s.cumsum()):
            for container in filter(None, (self._containers.get(cause.unit) for cause in causes)):
                ends_s[container] += first_s, last_s
        brief = [container for container, its_s in ends_s.items() if max(its_s) - min(its_s) < ONE_RUN_S]
        programs = {container: _commonest(self._by_container[container]) for container in brief}
        runs = Counter(programs.values())
        return {container for container in brief if runs[programs[container]] >= FEWEST_NEW_CONTAINERS}

    def _likely_unit(self, program: str) -> str:
        """Of a program that had ended when it was looked up: the one unit in which it was seen otherwise."""
        units = [unit for unit, programs in self._programs.items() if unit and program in programs]
        return units[0] if len({self._actor(program, unit).name for unit in units}) == 1 else ""


def _commonest(counts: Counter[str]) -> str:
    return counts.most_common(1)[0][0]
