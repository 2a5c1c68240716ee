"""What one script or command line may run: the known tools, other scripts, and its own functions."""

import re
from collections.abc import Collection, Iterator, Sequence
from enum import IntEnum
from posixpath import basename, dirname
from typing import NamedTuple

from spinwise.admin.doctor.calls import TOOL, Call, calls_of, tool_named
from spinwise.admin.doctor.machine import Machine
from spinwise.admin.doctor.shell import Command, commands_in
from spinwise.admin.lines import Line, lines_of

DEEPEST = 5  # of `sh -c` within `sh -c`
LONGEST_LINE = 2000


class Certainty(IntEnum):
    DOUBTFUL = 0  # it is reported only once the service has seen it run
    CONDITIONAL = 1  # it stands under a condition, so it is advice until then
    PLAIN = 2


class Step(NamedTuple):
    """One of `call`, `script` and `name` is set."""

    line: Line
    certainty: Certainty
    function: str  # the function in whose body it stands, if any
    call: Call | None = None
    script: str = ""  # a path without links
    name: str = ""  # of a command, which may be a function


class Script(NamedTuple):
    steps: Sequence[Step]
    repeats: bool  # it loops for ever, or queues itself again


_SHELL = r"(?:ba|da|a|k|z)?sh"
_INTERPRETER = re.compile(rf"\.|source|{_SHELL}|python[\d.]*|perl|ruby|php[\d.]*|run-parts")
_TAKES_A_SCRIPT = re.compile(rf"{_SHELL}|su|runuser|flock")  # after -c
# These run one of their arguments.
_WRAPPER = re.compile(
    r"sudo|doas|su|runuser|setpriv|env|exec|command|time|nice|ionice|chrt|taskset|timeout|nohup|setsid|stdbuf|flock"
    r"|xargs|find|parallel|watch|chronic|cronic|run-one|busybox|screen|systemd-(?:run|cat|inhibit)|start-stop-daemon"
    r"|docker|podman|nsenter|spinwise|\$\{?\w*(?:SUDO|NICE|sudo|nice)\w*\}?"
)
_ONLY_TEXT = ("echo", "printf", "logger", "wall", "mail", "man", "which", "type", ":", "true", "false", "alias")
_ENDLESS = re.compile(r"^[^#\n]*\bwhile[ [(]*(?:true|True|:|1\b|sleep)", re.M)
# These do what their settings say, and another check reads those.
_NOT_SEARCHED = re.compile(r"/(proc|sys|dev)/.*|.*/(tlp[\w-]*|laptop_mode|lmt-udev|95hdparm-apm|udev/hdparm|spinwise)")
# In any other language: a call that starts a program, or a list whose first item is a known tool.
_STARTS_A_PROGRAM = re.compile(
    r"\b(?:system|exec\w*|spawn\w*|p?open|Popen|run|call|check_call|check_output|get\w*output|shell_exec|passthru|qx)"
    rf"""\s*[({{"']|=\s*`|\[(?=\s*["'](?:\S*/)?(?:sudo|{TOOL})["']\s*,)"""
)


def script_at(machine: Machine, path: str) -> Script:
    start = machine.files.text(path, 200)
    if "\0" in start:
        return Script((), False)
    text = machine.text(path)
    if _is_shell(path, start):
        located = [(command, Line("", path, command.line + 1)) for command in commands_in(text)]
    else:
        starts = ((line, _STARTS_A_PROGRAM.search(line.text[:LONGEST_LINE])) for line in lines_of(machine.files, path))
        located = _located([line._replace(text=embedded(line.text[found.end() :])) for line, found in starts if found])
    return _script(machine, located, text)


def script_of(machine: Machine, lines: Sequence[Line]) -> Script:
    """Each of the lines is a shell's command line."""
    return _script(machine, _located(lines), "\n".join(line.text for line in lines))


def embedded(text: str) -> str:
    """The command line within a line of some other syntax, such as a monitor's settings or a list in Python."""
    plain = re.sub(r"""["']\s*,|["'`\]]""", "", text[:LONGEST_LINE])
    found = re.search(rf"(?<![\w./-])(?:/|(?:{TOOL}|{'|'.join(_ONLY_TEXT[:3])})\b).*", plain)
    return f"env {found[0]}" if found else ""


def _is_shell(path: str, start: str) -> bool:
    if start.startswith("#!"):
        return bool(re.search(rf"\b{_SHELL}\b", start.partition("\n")[0]))
    return not path.endswith((".py", ".pl", ".rb", ".php", ".js", ".lua"))


def _located(lines: Sequence[Line]) -> list[tuple[Command, Line]]:
    return [(command, line) for line in lines for command in commands_in(line.text)]


def _script(machine: Machine, located: Sequence[tuple[Command, Line]], text: str) -> Script:
    # A function such as `run() { "$@"; }` is a wrapper too.
    wrappers = {command.function for command, _ in located if command.words[0] in ("$@", "$*")}
    steps: list[Step] = []
    for command, line in located:
        certainty = Certainty.CONDITIONAL if command.is_conditional else Certainty.PLAIN
        steps += _steps(machine, command.words, Step(line, certainty, command.function), wrappers, DEEPEST)
    loops = bool(_ENDLESS.search(text)) and "sleep" in text
    return Script(steps, loops or any(step.name in ("at", "batch", "watch") for step in steps))


def _steps(machine: Machine, words: Sequence[str], step: Step, wrappers: Collection[str], depth: int) -> Iterator[Step]:
    """What one command runs. `step` has all that its steps share."""
    if not words or not depth:
        return
    name, arguments = basename(words[0]), words[1:]
    if name in _ONLY_TEXT or (name == "command" and arguments[:1] in (("-v",), ("-V",))):
        return
    yield step._replace(name=name)
    if tool := tool_named(words[0]):
        yield from (step._replace(call=call) for call in calls_of(tool, arguments))
    if (inner := _inner_script(name, arguments)) is not None:
        for command in commands_in(inner):
            certainty = min(step.certainty, Certainty.CONDITIONAL) if command.is_conditional else step.certainty
            yield from _steps(machine, command.words, step._replace(certainty=certainty), wrappers, depth - 1)
    elif _WRAPPER.fullmatch(name) or name in wrappers:
        yield from _steps(machine, _wrapped(machine, arguments, step.line), step, wrappers, depth - 1)
    elif _INTERPRETER.fullmatch(name):
        rest = next((arguments[place:] for place, word in enumerate(arguments) if not word.startswith("-")), ())
        if rest and (tool := tool_named(rest[0])):
            yield from (step._replace(call=call) for call in calls_of(tool, rest[1:]))
        for path in _interpreted(machine, name, rest[0], step.line) if rest else ():
            yield from _following(machine, path, step)
    elif not tool:
        yield from _following(machine, _executable(machine, words[0], step.line), step)
        # An unknown command may run its arguments, or only print them.
        for place, word in enumerate(arguments, 1):
            for call in calls_of(tool, arguments[place:]) if (tool := tool_named(word)) else ():
                yield step._replace(call=call, certainty=Certainty.DOUBTFUL)


def _inner_script(name: str, arguments: Sequence[str]) -> str | None:
    """The text that a command hands to a shell."""
    if name in ("eval", "trap"):
        return " ".join(arguments)
    for place, word in enumerate(arguments, 1) if _TAKES_A_SCRIPT.fullmatch(name) else ():
        if re.fullmatch(r"-[a-z]*c|--command", word):
            return " ".join(arguments[place:])
    return None


def _wrapped(machine: Machine, arguments: Sequence[str], line: Line) -> Sequence[str]:
    """The command among a wrapper's arguments. It begins at the first word that names a program."""
    if "--" in arguments and "--exec" not in arguments:
        arguments = arguments[arguments.index("--") + 1 :]
    for place, word in enumerate(arguments):
        is_a_user = place > 0 and arguments[place - 1] in ("-u", "-g")
        name = basename(word)
        is_known = tool_named(word) or name in _ONLY_TEXT or _WRAPPER.fullmatch(name) or _INTERPRETER.fullmatch(name)
        if not is_a_user and word != "." and (is_known or _executable(machine, word, line)):
            return arguments[place:]
    return ()


def _candidates(word: str, line: Line) -> list[str]:
    """A path that begins with a variable most likely leads to the script's own folder, or to root's."""
    if word.startswith("/"):
        return [word]
    return [f"{folder}/{basename(word)}" for folder in (dirname(line.path), "/root")]


def _executable(machine: Machine, word: str, line: Line) -> str | None:
    if "/" not in word:
        return machine.programs.get(word)
    return next(filter(machine.files.is_executable, _candidates(word, line)), None)


def _interpreted(machine: Machine, interpreter: str, word: str, line: Line) -> list[str]:
    if interpreter == "run-parts":
        names = machine.files.names(word) if word.startswith("/") else []
        return [f"{word}/{name}" for name in names if re.fullmatch(r"[\w-]+", name)]
    return [path for path in _candidates(word, line) if machine.files.locate(path)][:1]


def _following(machine: Machine, path: str | None, step: Step) -> Iterator[Step]:
    if path and (real := machine.files.resolve(path)) and not _NOT_SEARCHED.fullmatch(real):
        yield step._replace(script=real)
