"""Which of cron's programs belong to one job. They all run in cron's unit, so only their times tell."""

from collections import Counter

import numpy as np

from spinwise.analysis.blame.parts import Parts
from spinwise.learner.energy import Bools, Floats
from spinwise.learner.records import Cause

CRON_UNITS = frozenset({"cron.service", "crond.service", "cronie.service", "anacron.service"})
PAUSE_S = 45.0  # a longer pause ends a run, since cron starts a job at most once a minute
FEWEST_SHARED_RUNS = 3
MOST_PROGRAMS = 30  # the commonest


def cron_jobs(parts: Parts, idle_s: Floats) -> dict[str, list[str]]:
    """For each program, all those of its job, the commonest first. `idle_s` has the length of each period."""
    counts = Counter[str]()
    for causes, count in parts.counted():
        counts.update({cause.program: count for cause in causes if cause.unit in CRON_UNITS and _is_io(cause)})
    visits = {program: _visits(parts, program) for program, _ in counts.most_common(MOST_PROGRAMS)}
    if not visits:
        return {}
    any_of_them = np.any([*visits.values()], axis=0)
    run_numbers = np.cumsum(np.diff(np.cumsum(idle_s)[any_of_them], prepend=-np.inf) > PAUSE_S)
    runs = {program: set(run_numbers[its[any_of_them]].tolist()) for program, its in visits.items()}
    jobs: dict[str, list[str]] = {}
    for program in runs:
        jobs[program] = next((job for job in jobs.values() if _mostly_the_same(runs[job[0]], runs[program])), [])
        jobs[program].append(program)
    return jobs


def _is_io(cause: Cause) -> bool:
    """A program that only sends commands is a monitor, and has a fix of its own."""
    return cause.kind != "command"


def _visits(parts: Parts, program: str) -> Bools:
    def is_its(cause: Cause) -> bool:
        # The unit of a short-lived program may have been missed.
        return cause.program == program and _is_io(cause) and (cause.unit in CRON_UNITS or not cause.unit)

    return parts.where(lambda causes: any(map(is_its, causes)))


def _mostly_the_same(runs: set[int], others: set[int]) -> bool:
    """A daily job that starts with an hourly one shares all its runs, but few of the other's."""
    shared = len(runs & others)
    return shared >= FEWEST_SHARED_RUNS and shared > len(runs | others) / 2
