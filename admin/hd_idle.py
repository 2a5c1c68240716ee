"""hd-idle's options as spinwise settings. Its file is a shell script, which is read and never run."""

import json
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from spinwise.admin.config_writing import replace_config, with_keys
from spinwise.admin.doctor.machine import Machine, lasting_link
from spinwise.admin.lines import Assignment, assignments_in
from spinwise.admin.units import words as split
from spinwise.daemon.config.file import parse_config, read_settings
from spinwise.daemon.config.statements import dotted
from spinwise.daemon.host.linux import topology
from spinwise.daemon.host.linux.discovery import list_disks
from spinwise.learner.errors import BadInput
from spinwise.learner.text import printable

Variant = Literal["c", "go"]  # the original, and the rewrite
Namer = Callable[[str], str | None]  # the lasting name of the disk at a path, or None if it is not there
Aliases = Callable[[str, Collection[str]], Collection[str]]  # which of some names also mean the disk at a path
Tables = dict[str, dict[str, object]]  # keys by disk, and under "" those for all

DEFAULTS_FILE = Path("/etc/default/hd-idle")
DEFAULT_TIMEOUT_S = 600

_JOINED = re.compile(r"-([ailt])([^\s]+)")  # getopt takes -i600, and only the original uses getopt
_GO_ONLY = ("-c", "-p", "-s", "-I")
_WITH_VALUE = ("-a", "-i", "-c", "-p", "-s", "-l", "-t")
_FILE_SYSTEM_LINK = re.compile(r"/dev/disk/by-(part)?(uuid|label)/")
_NOT_CARRIED = {
    "-l": "spinwise keeps its own log (spinwise log), and spinwise replay reads hd-idle's",
    "-p": "spinwise sends a SAS disk the standby condition (3), and stops any other",
    "-s": "spinwise always takes a disk up when its link appears",
    "-I": "spinwise notices when something else has woken a disk, and stops it again",
    "-d": "spinwise status and spinwise log show what it does",
}


@dataclass
class Rule:
    """What was said for one disk, or for all the others."""

    name: str = ""
    timeout_s: int | None = None
    command: str | None = None


@dataclass
class Setup:
    default: Rule = field(default_factory=Rule)
    disks: list[Rule] = field(default_factory=list)
    variants: tuple[Variant, ...] = ("c", "go")  # those that would take these options
    runs: bool = True  # false if it would end at once
    not_carried: list[str] = field(default_factory=list)

    def timeout_s(self, rule: Rule, variant: Variant) -> int:
        """A disk with no -i of its own gets the default -i from the rewrite, and ten minutes from the original."""
        stated = (rule.timeout_s, self.default.timeout_s if variant == "go" else None, DEFAULT_TIMEOUT_S)
        return next(timeout_s for timeout_s in stated if timeout_s is not None)

    def rules(self, variant: Variant, key: Callable[[str], str]) -> dict[str, Rule]:
        """Of two rules for one disk, the rewrite follows the first and the original the last."""
        rules: dict[str, Rule] = {}
        for rule in self.disks:
            if key(rule.name) not in rules or variant == "c":
                rules[key(rule.name)] = rule
        return rules


def as_started(machine: Machine) -> tuple[Setup, str]:
    """The options that it runs with, or that its unit would give it, and where they are. Failing both, its file's."""
    runs = machine.running("hd-idle") is not None
    started = machine.command_line("hd-idle") if runs else machine.units.arguments("hd-idle.service", "hd-idle")
    if started is None:
        if (path := machine.files.locate(str(DEFAULTS_FILE))) is None:
            raise BadInput(f"hd-idle is not running, and has neither a unit nor {DEFAULTS_FILE}")
        return read_setup(path), str(DEFAULTS_FILE)
    try:
        return parse(split(started.text)), started.where
    except ValueError as error:
        raise BadInput(f"{started.where}: {error}") from None


def read_setup(path: Path) -> Setup:
    text = re.sub(r"\r\n?", "\n", read_settings(path))
    last = {found.name: found for found in assignments_in(text)}
    values: dict[str, list[str]] = {}
    setup = Setup()
    for name in ("START_HD_IDLE", "HD_IDLE_OPTS"):
        if found := last.get(name):
            try:
                values[name] = _words(found)
                setup = parse(values[name]) if name == "HD_IDLE_OPTS" else setup
            except ValueError as error:
                raise BadInput(f"{path}: line {found.number}: {name}: {error}") from None
    if not values:
        raise BadInput(f"{path}: it sets neither HD_IDLE_OPTS nor START_HD_IDLE, so there is nothing to import")
    setup.runs &= values.get("START_HD_IDLE") != ["false"]
    return setup


def parse(words: Sequence[str]) -> Setup:
    """hd-idle's command line. Each -i and -c belongs to the -a before it. Raises ValueError."""
    setup = Setup()
    rule = setup.default
    for flag, value, variant in _flags(words):
        setup.variants = (variant,) if variant else setup.variants
        if flag == "-a":
            setup.disks.append(rule := Rule(value if value.startswith("/") else f"/dev/{value}"))
        elif flag == "-i":
            if not re.fullmatch(r"[0-9]{1,9}", value):
                raise ValueError(f"-i {value}: should be a whole number of seconds")
            rule.timeout_s = int(value)
        elif flag == "-c":
            if value not in ("ata", "scsi"):
                raise ValueError(f"-c {value}: should be ata or scsi")
            rule.command = value
        elif flag in ("-h", "-t"):
            setup.runs = False
        else:
            why = _NOT_CARRIED.get(flag, "spinwise has nothing like it")
            setup.not_carried.append(f"{flag} {value}".strip() + f": {why}")
    return setup


@dataclass(frozen=True)
class Imported:
    tables: Tables
    given_names: dict[str, str]  # what hd-idle called each disk
    notes: list[str]

    @property
    def text(self) -> str:
        """A whole configuration, with the notes as comments."""
        lines = ["# Imported from hd-idle.", *(f"# {printable(note)}" for note in self.notes)]
        for name, keys in self.tables.items():
            if name:
                was = f"  # {printable(self.given_names[name])}" if self.given_names[name] != name else ""
                lines += ["", f"[{dotted(['disk', name])}]{was}"]
            lines += [f"{setting} = {json.dumps(value)}" for setting, value in keys.items()]
        return "\n".join(lines) + "\n"


def convert(setup: Setup, lasting_name: Namer, keep_timeouts: bool, variant: Variant | None) -> Imported:
    names = {rule.name: lasting_name(rule.name) for rule in setup.disks}

    def key(name: str) -> str:
        return names[name] or re.sub(r"-part\d+$|(?<=^/dev/sd[a-z])\d+$", "", name)

    notes = [] if setup.runs else ["hd-idle was switched off, by START_HD_IDLE=false, -h or -t."]
    tables: Tables = {}
    variants = (variant,) if variant else setup.variants
    rules = {each: {"": setup.default, **setup.rules(each, key)} for each in variants}
    for name, rule in rules[variants[0]].items():
        timeouts = {setup.timeout_s(rules[each][name], each) for each in variants}
        commands = {rules[each][name].command for each in variants}
        if len(commands) > 1 or (len(timeouts) > 1 and (keep_timeouts or 0 in timeouts)):
            raise BadInput(
                f"the two programs called hd-idle treat {name} differently under these options: say which you ran "
                "with --variant c (the original, which Debian packages) or --variant go (the rewrite)"
            )
        timeout_s = max(timeouts)
        if len(timeouts) > 1:
            notes.append(
                f"The two programs called hd-idle stop {name} after {min(timeouts)} s or {timeout_s} s. "
                "The longer is taken, unless --variant says which you ran."
            )
        keys = tables[name] = {"manage": timeout_s > 0} if name or not timeout_s else {}
        if command := commands.pop():
            keys["command"] = command
        # Ten minutes that nobody asked for, and that never applied, are no choice to keep.
        if timeout_s and (setup.runs or keep_timeouts or rule.timeout_s or setup.default.timeout_s):
            keys |= {"min_timeout_s": timeout_s} | ({"policy": f"fixed:{timeout_s}"} if keep_timeouts else {})

    if not keep_timeouts and any("min_timeout_s" in keys for keys in tables.values()):
        notes.append("Each old timeout is now a minimum, min_timeout_s: spinwise may wait longer, but never less.")
        notes.append("To let it stop a disk sooner, lower min_timeout_s, or delete it to get the default.")
    notes += [f"Not carried over: {what}." for what in setup.not_carried]
    for name in (name for name, lasting in names.items() if lasting is None):
        if _FILE_SYSTEM_LINK.match(name):
            notes.append(f"{name} is not there. Its table applies once it is.")
        elif not name.startswith("/dev/disk/"):
            notes.append(f"{name} is not there, and may be another disk after a reboot: name it by /dev/disk/by-id.")
    return Imported(tables, {key(name): name for name in names}, notes)


def lasting_name(path: str) -> str | None:
    """A name that outlasts a reboot, for the disk that a path leads to or is a partition of."""
    if (name := topology.name_at(path)) is None:
        return None
    if (topology.BLOCK / name / "partition").exists():
        name = (topology.BLOCK / name).resolve().parent.name
    elif path.startswith("/dev/disk/by-id/"):
        return path
    return next((lasting_link(disk) for disk in list_disks() if disk.device == f"/dev/{name}"), f"/dev/{name}")


def aliases_here(path: str, names: Collection[str]) -> list[str]:
    disks = [disk for disk in list_disks([path, *names]) if path in disk.names]
    return [name for name in names if any(name in disk.names for disk in disks)]


def merge(tables: Tables, path: Path, aliases: Aliases) -> list[str]:
    """Adds to the configuration each key that it does not set, under any name of the disk. Says what it did."""
    old = text = re.sub(r"\r(?!\n)", "\n", read_settings(path)) if path.exists() else ""
    config, report = parse_config(text, path), []
    for name, keys in tables.items():
        table = ("disk", name) if name else ()
        sections = config.sections_of({name, *aliases(name, config.disk)}) if name else [config]
        own = {key: getattr(section, key) for section in sections for key in section.model_fields_set}
        for key, value in keys.items():
            if key not in own:
                report.append(f"Added {dotted([*table, key])} = {json.dumps(value)}")
            elif own[key] != value:
                yours = f"{own[key]:g}" if isinstance(own[key], float) else json.dumps(own[key])
                report.append(f"Kept your {dotted([*table, key])} = {yours}, where hd-idle had {json.dumps(value)}")
        if new := {key: value for key, value in keys.items() if key not in own}:
            text = with_keys(text, table, new)
    if text == old:
        return [*report, f"{path} has nothing to gain, and is as it was."]
    kept = replace_config(path, text)
    return [
        *report,
        f"Wrote {path}." + (f" The old one is {kept}." if kept else ""),
        "`sudo spinwise reload` puts it in force.",
    ]


def _words(assignment: Assignment) -> list[str]:
    if not assignment.is_well_quoted:
        raise ValueError("its quotes do not match")
    if re.search("[$`]", assignment.value):
        raise ValueError("it uses $ or `, and the file is not run as a script: write the options out")
    words = shlex.split(assignment.value)
    if odd := next((word for word in words if not word.isprintable()), None):
        raise ValueError(f"{odd!r} holds a character that cannot be printed")
    return words


def _flags(words: Sequence[str]) -> Iterator[tuple[str, str, Variant | None]]:
    """Each flag, its value, and the one variant that would take it."""
    left = list(reversed(words))
    while left:
        flag, value = left.pop(), ""
        if joined := _JOINED.fullmatch(flag):
            yield f"-{joined[1]}", joined[2], "c"
            continue
        if not flag.startswith("-"):
            raise ValueError(f"{flag!r} is not one of hd-idle's options")
        if re.fullmatch(r"-d[ailt].*", flag):
            left.append(f"-{flag[2:]}")
            yield "-d", "", "c"
            continue
        if flag not in ("-d", "-h", "-I") and left and not left[-1].startswith("-"):
            value = left.pop()
        if flag in _WITH_VALUE and not value:
            raise ValueError(f"{flag} needs a value")
        yield flag, value, "go" if flag in _GO_ONLY else None
