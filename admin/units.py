"""systemd's units, as systemd itself reports them.

`systemctl show` makes systemd look at a unit's files, so it is not asked while those are on a disk that may be asleep.
"""

import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from posixpath import basename
from typing import NamedTuple

from spinwise.admin.files import Files
from spinwise.admin.lines import Line, assignments, lines_of

Systemctl = Callable[[Sequence[str], int | None], str]  # from its arguments, and a user's id, to what it prints
PATIENCE_S = 120

_FOLDERS = ("/etc/systemd/system", "/run/systemd/system", "/run/systemd/generator", "/usr/lib/systemd/system")
_NAME = re.compile(r"[\w:.\\-]+(@[\w:.@\\-]+)?\.(service|timer|path|target)", re.A)
_EXEC = ("ExecCondition", "ExecStartPre", "ExecStart", "ExecStartPost")
_PROPERTIES = (
    *("Id", "Names", "LoadState", "FragmentPath", "DropInPaths", "SourcePath", "Wants", "Requires", "Triggers"),
    *("TimersCalendar", "TimersMonotonic", "Restart", "RestartUSec", "Environment", "EnvironmentFiles", *_EXEC),
)
_VARIABLE = re.compile(r"\$\$|\$\{(\w+)\}|\$(\w+)")


class Unit(NamedTuple):
    name: str
    commands: dict[str, list[Line]]  # by key, such as ExecStart. Each is a shell's line, with its variables filled in
    starts: list[str]  # the unit that a timer or a path unit starts
    wants: list[str]
    times: list[str]  # at which a timer comes again, such as "*-*-* 03:00:00" or "5min"
    restarts_after_a_pause: bool
    source: str  # the file from which a generator has made it


def ask_systemd(arguments: Sequence[str], user_id: int | None) -> str:
    """Empty if systemd does not run this machine, or gives no answer."""
    if not Path("/run/systemd/system").is_dir() or (user_id is not None and os.geteuid() not in (0, user_id)):
        return ""
    # `systemctl --machine` would open a session for the user, which is written to the journal.
    environment = {"PATH": "/usr/bin:/bin", "XDG_RUNTIME_DIR": f"/run/user/{user_id}"}
    command = ["systemctl", "--system" if user_id is None else "--user", *arguments]
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(command, capture_output=True, env=environment, cwd="/", user=user_id, timeout=PATIENCE_S)
        return os.fsdecode(done.stdout)
    return ""


class Units:
    """Those of the system, or of one user's own systemd."""

    def __init__(self, files: Files | None = None, ask: Systemctl = ask_systemd, user_id: int | None = None) -> None:
        self._files, self._ask, self._user_id = files or Files(), ask, user_id
        self._known: dict[str, Unit | None] = {}

    def get(self, name: str) -> Unit | None:
        """None if there is no such unit, or it is masked. An alias gives the unit that it stands for."""
        return next(iter(self.load([name])), None)

    def load(self, names: Iterable[str]) -> list[Unit]:
        """Asks once for all that are not known yet, which is much quicker than asking for each."""
        names = list(dict.fromkeys(names))
        new = [name for name in names if name not in self._known and self._may_ask_for(name)]
        self._known |= dict.fromkeys(new)
        shown = self._systemctl("show", f"--property={','.join(_PROPERTIES)}", "--", *new) if new else ""
        for block in shown.split("\n\n"):
            if _values(block, "LoadState") == ["loaded"]:
                self._known |= dict.fromkeys(_words(block, "Names"), self._unit(block))
        return [unit for name in names if (unit := self._known.get(name))]

    def arguments(self, name: str, program: str) -> Line | None:
        """What a unit's ExecStart gives to a program."""
        for line in unit.commands["ExecStart"] if (unit := self.get(name)) else ():
            if found := re.search(rf"(?<![\w.-]){re.escape(program)}(?!\S)(.*)", line.text):
                return line._replace(text=found[1].strip())
        return None

    @cached_property
    def enabled(self) -> list[str]:
        """Those that systemd starts without being asked."""
        links = self._files.glob(*(f"{at}/*.{how}/*" for at in _FOLDERS for how in ("wants", "requires")))
        names = dict.fromkeys(map(basename, links))
        return [name for name in names if self._files.resolve(f"/etc/systemd/system/{name}") != "/dev/null"]

    @cached_property
    def timers(self) -> list[Unit]:
        """Those that are running, and the system's enabled ones."""
        listed = self._systemctl("list-units", "--type=timer", "--plain", "--no-legend", "--full")
        enabled = [name for name in self.enabled if name.endswith(".timer")] if self._user_id is None else []
        return self.load([*re.findall(r"^\S+", listed, re.M), *enabled])

    @cached_property
    def timed(self) -> set[str]:
        """The services that a timer starts."""
        return {name for timer in self.timers for name in timer.starts}

    @cached_property
    def waiting(self) -> set[str]:
        """Those of `timed` that are behind `when-awake` already."""
        services = self.load(sorted(self.timed))
        return {unit.name for unit in services if any("when-awake" in line.text for line in all_commands(unit))}

    def _systemctl(self, *arguments: str) -> str:
        is_harmless = all(map(self._files.resolve, ("/usr/bin", *_FOLDERS)))
        return self._ask(arguments, self._user_id) if is_harmless else ""

    def _may_ask_for(self, name: str) -> bool:
        """`systemctl link` can put a unit's file on any disk."""
        return bool(_NAME.fullmatch(name)) and self._files.resolve(f"/etc/systemd/system/{name}") is not None

    def _unit(self, block: str) -> Unit:
        paths = [*_values(block, "FragmentPath"), *_words(block, "DropInPaths")]
        written = list(lines_of(self._files, *paths))
        name = _words(block, "Id")[0]
        fallback = Line("", paths[0] if paths else name)
        environment = self._environment(block, _places(written, "Environment")[-1:] or [fallback])
        commands = {}
        for key in _EXEC:
            found = re.findall(rf"^{key}=\{{ path=(.*?) ; argv\[\]=(.*?) ; ignore_errors=", block, re.M | re.S)
            places = _places(written, key)
            places = places if len(places) == len(found) else [fallback] * len(found)
            commands[key] = [
                _command(path, argv, at, environment) for (path, argv), at in zip(found, places, strict=True)
            ]
        times = re.findall(r"^Timers\w+=\{ (?:OnCalendar|OnUnit\w+)=(.*?) ;", block, re.M)
        pauses = _values(block, "Restart") == ["always"] and _values(block, "RestartUSec") not in (["100ms"], ["0"])
        wants = _words(block, "Wants") + _words(block, "Requires")
        source = "".join(_values(block, "SourcePath"))
        return Unit(name, commands, _words(block, "Triggers"), wants, times, pauses, source)

    def _environment(self, block: str, places: Sequence[Line]) -> dict[str, Line]:
        """systemd reads the files only as it starts a command, and what they say wins."""
        pairs = (word.partition("=") for word in words(" ".join(_values(block, "Environment"))))
        patterns = [value.rpartition(" (ignore_errors=")[0] for value in _values(block, "EnvironmentFiles")]
        own = {name: places[-1]._replace(text=value) for name, _, value in pairs}
        return own | assignments(self._files, *self._files.glob(*patterns))


def all_commands(unit: Unit) -> list[Line]:
    return [line for lines in unit.commands.values() for line in lines]


def words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:  # a quote that is never closed
        return command.split()


def _values(block: str, key: str) -> list[str]:
    return re.findall(rf"^{key}=(.+)", block, re.M)


def _words(block: str, key: str) -> list[str]:
    return words(" ".join(_values(block, key)))


def _places(written: Sequence[Line], key: str) -> list[Line]:
    """The lines that give a key its values, which systemd does not tell. An empty value takes the earlier ones back."""
    places: list[Line] = []
    for line in written:
        name, _, value = line.text.partition("=")
        if name.strip() == key:
            places = [*places, line] if value.strip() else []
    return places


def _command(program: str, argv: str, place: Line, environment: dict[str, Line]) -> Line:
    """It has the place of its last variable. systemd has joined the arguments by blanks, and lost their quotes."""
    arguments = argv.removeprefix(program) if argv.startswith(program) else argv.partition(" ")[2]
    names = [found[1] or found[2] for found in _VARIABLE.finditer(arguments)]
    is_for_a_shell = bool(re.search(r"sh -\w*c ", argv))  # which has variables of its own

    def value(found: re.Match[str]) -> str:
        if found[0] == "$$":
            return "$"
        if set_to := environment.get(found[1] or found[2]):
            return set_to.text
        return found[0] if is_for_a_shell else ""

    places = [place, *(environment[name] for name in names if name in environment)]
    return places[-1]._replace(text=shlex.join([program, *_VARIABLE.sub(value, arguments).split()]))
