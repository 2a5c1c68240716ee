"""The known commands in each place and in the scripts that it runs, as findings."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache, partial
from shlex import quote
from typing import NamedTuple

from spinwise.admin.doctor.calls import IF_AWAKE, SDPARM_TIMER, SMART_POLL, Call, Effect
from spinwise.admin.doctor.finding import POLL, RIVAL, Finding
from spinwise.admin.doctor.firmware import turning_the_timer_off
from spinwise.admin.doctor.machine import Machine, devices
from spinwise.admin.doctor.places import Place, Runs
from spinwise.admin.doctor.schedulers import CRON_UNIT
from spinwise.admin.doctor.scripts import Certainty, Script, Step, script_at, script_of
from spinwise.admin.doctor.seen import is_sent_more_than_daily
from spinwise.admin.lines import Line
from spinwise.daemon.host.interface import DiskInfo

MOST_SCRIPTS = 200  # from any one place
# A change to these takes effect only through their own tool.
_NOT_EDITED = re.compile(r"/systemd/|/spool/(fcron|incron)/")


class Sighting(NamedTuple):
    call: Call
    line: Line
    certainty: Certainty
    place: Place
    disks: Sequence[DiskInfo]


def steps_of(machine: Machine, places: Iterable[Place]) -> Iterator[tuple[Place, list[Step]]]:
    """All that each place may run, through its scripts."""

    @cache
    def read(environment: tuple[tuple[str, str], ...], path: str) -> Script:
        return script_at(machine, path, dict(environment))

    for place in places:
        start = script_of(machine, place.lines, dict(place.environment))
        start = start._replace(steps=[s._replace(repeats=s.repeats or s.line in place.repeated) for s in start.steps])
        steps, repeats = _reached(machine, start, partial(read, place.environment))
        yield place, [step._replace(repeats=True) for step in steps] if repeats else steps


def sightings(machine: Machine, places: Iterable[Place]) -> list[Sighting]:
    found: list[Sighting] = []
    for place, steps in steps_of(machine, places):
        seen = []
        for step in steps:
            if call := step.call:
                certainty = step.certainty if call.certain else Certainty.DOUBTFUL
                its_place = place._replace(runs=Runs.OFTEN) if step.repeats else place
                seen.append(Sighting(call, step.line, certainty, its_place, _disks(machine, call, place)))
        found += _with_guards(machine, seen)
    return found


def findings(machine: Machine, seen: Iterable[Sighting]) -> Iterator[Finding]:
    """A line that several places lead to is told once, with the place that runs it most surely and most often."""
    firsts: dict[tuple[str, str], Sighting] = {}
    for sighting in sorted(seen, key=lambda sighting: (-sighting.certainty, -sighting.place.runs)):
        effect = sighting.call.use.effect
        lasts = effect in (Effect.TIMER, Effect.LOW_APM)
        recurs = sighting.place.runs is not Runs.ONCE and effect in (Effect.POLL, Effect.ASKS, Effect.STOP)
        if sighting.disks and (lasts or recurs):
            first = firsts.setdefault((sighting.line.where, sighting.call.option), sighting)
            if first.certainty == sighting.certainty:
                yield _finding(machine, sighting._replace(place=first.place), lasts)


def _finding(machine: Machine, sighting: Sighting, lasts: bool) -> Finding:
    call, line, certainty, place, disks = sighting
    program, polls = call.command.split()[0], call.use.effect in (Effect.POLL, Effect.ASKS)
    start = place.lines[-1]
    origin = "" if start.path == line.path or place.unit in place.runner.split() else f", from {start.where}"
    does = call.use.effect.value + ("" if call.certain else ", unless a variable in it turns that off")
    condition = " It stands under a condition, so it may never run." if certainty is Certainty.CONDITIONAL else ""
    what = f"{line.where}: `{call.command}` {does}. It is run by {place.runner}{origin}.{condition}"
    serious = certainty is Certainty.PLAIN and (lasts or place.runs is Runs.OFTEN)
    # One fix has to do for all of its disks.
    fix = IF_AWAKE if polls and any(map(machine.wakes_if_asked, disks)) else call.use.fix.format(option=call.option)
    lines: tuple[str, ...] = ()
    if fix == SMART_POLL.fix:
        lines = _skipping(machine, line, place)
    elif call.use is SDPARM_TIMER:
        lines = (*_taking_out(machine, line), *(turning_the_timer_off(machine, disk) for disk in disks))
    finding = Finding(
        program,
        devices(disks),
        what,
        fix,
        serious,
        POLL if polls else RIVAL,
        lines,
        program=program,
        unit=place.unit,
        only_if_seen=certainty is Certainty.DOUBTFUL,
    )
    is_rare = place.runs is Runs.RARELY or (place.runs is Runs.ONCE and place.unit == CRON_UNIT)
    if is_rare and is_sent_more_than_daily(machine, finding):
        # All of cron's jobs share a unit. A finding that names no sender is not taken for the frequent job's cause.
        return replace(finding, program="", unit="")
    return finding


def _written(machine: Machine, line: Line) -> str:
    """The line as it stands in its file. Empty if sed should not edit that."""
    if not line.number or _NOT_EDITED.search(line.path):
        return ""
    return "".join(machine.text(line.path).split("\n")[line.number - 1 : line.number])


def _skipping(machine: Machine, line: Line, place: Place) -> tuple[str, ...]:
    """The lines that add `-n standby`, where the command is written out on one line of a script."""
    if not re.search(r"smartctl +-(?!.*(-n|--nocheck)[ =])", _written(machine, line)):
        return ()
    edit = f"sudo sed -i '{line.number}s/smartctl  *-/smartctl -n standby -/g' {quote(line.path)}"
    looping = place.runner == place.unit and place.unit not in machine.units.timed
    return (edit, f"sudo systemctl try-restart {quote(place.unit)}") if looping else (edit,)


def _taking_out(machine: Machine, line: Line) -> tuple[str, ...]:
    """The line that makes a comment of sdparm's command, if that is all that the comment would swallow."""
    if not re.fullmatch(r"""[^"'`(=]*sdparm ([^;|&`()\\]|>&)*""", _written(machine, line)) or "/udev/" in line.path:
        return ()
    return (f"sudo sed -i '{line.number}s/[^[:space:]]*sdparm /true # &/' {quote(line.path)}",)


def _reached(machine: Machine, start: Script, read: Callable[[str], Script]) -> tuple[list[Step], bool]:
    """The steps of a place and of the scripts that it runs, and whether any of those repeats.

    A step is no more certain than the way to its script, and to its function, and it repeats if either way does.
    One script may call another's function, so this goes round until nothing more is found.
    """
    scripts, ways, calls = {"": start}, {"": Certainty.PLAIN}, {"": Certainty.PLAIN}
    repeated: set[str] = set()  # the scripts and the functions that a repeating step runs
    while True:
        steps = [
            step._replace(
                certainty=min(step.certainty, ways[path], calls.get(step.function, Certainty.DOUBTFUL)),
                repeats=step.repeats or path in repeated or step.function in repeated,
            )
            for path, script in scripts.items()
            for step in script.steps
        ]
        before = dict(ways), dict(calls), set(repeated)
        for step in (step for step in steps if step.certainty > Certainty.DOUBTFUL):
            if step.repeats:
                repeated.update(filter(None, (step.script, step.name)))
            if step.script and step.script not in scripts and len(scripts) > MOST_SCRIPTS:
                reason = f"the search follows at most {MOST_SCRIPTS} scripts from one place"
                machine.files.leave_out(step.script, reason)
            elif step.script:
                scripts[step.script] = read(step.script)
                ways[step.script] = max(ways.get(step.script, step.certainty), step.certainty)
            elif step.name:
                calls[step.name] = max(calls.get(step.name, step.certainty), step.certainty)
        if before == (ways, calls, repeated):
            return steps, any(script.repeats for script in scripts.values())


def _disks(machine: Machine, call: Call, place: Place) -> list[DiskInfo]:
    """A disk that is not written out may be any disk."""
    found = [disk for pattern in call.targets for disk in machine.named(pattern)]
    for pattern in call.targets:
        among = place.disks if "*" in pattern and place.disks is not None else machine.disks
        found += [disk for disk in among if any(fnmatchcase(name, pattern) for name in (disk.device, *disk.names))]
    return [disk for disk in machine.disks if disk in found]


def _with_guards(machine: Machine, seen: list[Sighting]) -> Iterator[Sighting]:
    """A poll is doubtful if the same place asks whether that disk sleeps. A question that wakes the disk is a poll."""

    def asked(effect: Effect) -> set[DiskInfo]:
        run = (each for each in seen if each.certainty > Certainty.DOUBTFUL)
        return {disk for each in run if each.call.use.effect is effect for disk in each.disks}

    guarded = asked(Effect.GUARD)
    for each in seen:
        if each.call.use.effect is Effect.ASKS:
            yield each._replace(disks=[d for d in each.disks if machine.wakes_if_asked(d) and d not in guarded])
        elif each.call.use.effect is Effect.POLL:
            passed = guarded | asked(Effect.ASKS)
            yield each._replace(disks=[disk for disk in each.disks if disk not in passed])
            yield each._replace(disks=[disk for disk in each.disks if disk in passed], certainty=Certainty.DOUBTFUL)
        else:
            yield each
