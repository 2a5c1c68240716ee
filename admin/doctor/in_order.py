"""The programs whose settings show that they have had their fix. The log alone would give the same advice again."""

from collections.abc import Iterable

from spinwise.admin.doctor.machine import Machine
from spinwise.admin.doctor.places import Place
from spinwise.admin.doctor.schedulers import CRON_UNIT, scheduled
from spinwise.admin.doctor.search import steps_of
from spinwise.admin.doctor.smartd import is_smartd_understood


def in_order(machine: Machine) -> frozenset[tuple[str, str]]:
    """Each program comes with its unit, or with "" for any."""
    # smartd's fix lets it wake a disk for its self-tests, and any other fault of its settings is a finding.
    found = {("smartd", "")} if is_smartd_understood(machine) else set()
    jobs = [place for place in scheduled(machine) if place.unit == CRON_UNIT]
    if waiting := [job for job in jobs if any("when-awake" in line.text for line in job.lines)]:
        only_waiting = _programs(machine, waiting) - _programs(machine, (job for job in jobs if job not in waiting))
        found |= {(program, CRON_UNIT) for program in only_waiting}
    return frozenset(found)


def _programs(machine: Machine, places: Iterable[Place]) -> set[str]:
    return {step.name for _, steps in steps_of(machine, places) for step in steps if step.name}
