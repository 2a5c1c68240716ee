"""What one script or command line may run: the known tools, other scripts, and its own functions."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import islice
from posixpath import basename, dirname
from typing import NamedTuple

from spinwise.admin.doctor.calls import TOOL, Call, calls_of, tool_named
from spinwise.admin.doctor.machine import Machine
from spinwise.admin.doctor.shell import Command, commands_in
from spinwise.admin.install import SYSTEM_PATH
from spinwise.admin.lines import Line, lines_of

DEEPEST = 10  # of wrappers and `sh -c` within one another
LONGEST_LINE = 2000
MOST_FOLDERS = 3  # of those that a script has changed to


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
    repeats: bool = False  # it runs again and again after one start of its script


class Script(NamedTuple):
    steps: Sequence[Step]
    repeats: bool  # it queues itself again, or runs under `watch`


class _Shell(NamedTuple):
    """What decides which program a command's words name."""

    machine: Machine
    environment: Mapping[str, str]
    wrappers: Collection[str]  # the script's functions that run their arguments
    folders: tuple[str, ...] = ()  # that it has changed to, the latest first


_SHELL = r"(?:(?:ba|da|a|k|z)?sh|\$SHELL|\$\{SHELL(?::-\w*sh)?\})"
_INTERPRETER = re.compile(rf"\.|source|{_SHELL}|python[\d.]*|perl|ruby|php[\d.]*|run-parts")
# These take a script after -c, if at most so many operands come first. A later -c belongs to the command that they run.
_TAKES_A_SCRIPT = ((_SHELL, 0), ("su|runuser|flock", 1))
# Programs, and their options whose value could be mistaken for an operand or a command.
_TAKES_A_VALUE = (
    (_SHELL, r"[-+][a-z]*[oO]|--rcfile|--init-file"),
    (r"python[\d.]*", r"-[WX]"),
    ("su|runuser", r"-[sgG]|--shell|--group"),
    ("flock", r"-[wE]|--timeout|--wait|--conflict-exit-code"),
    ("ionice", r"-c|--class"),
    ("screen", r"-[a-zA-Z]*S"),
    (r"systemd-\w+", r"--unit|--identifier|--who|--why|--what"),
    ("systemd-cat", r"-[tp]"),
)
# These run one of their arguments.
_WRAPPER = re.compile(
    r"sudo|doas|su|runuser|setpriv|env|exec|command|time|nice|ionice|chrt|taskset|timeout|nohup|setsid|stdbuf|flock"
    r"|xargs|find|parallel|watch|chronic|cronic|run-one|busybox|screen|systemd-(?:run|cat|inhibit)|start-stop-daemon"
    r"|docker|podman|nsenter|spinwise|\$\{?\w*(?:SUDO|NICE|sudo|nice)\w*\}?"
)
_ONLY_TEXT = ("echo", "printf", "logger", "wall", "mail", "man", "which", "type", ":", "true", "false", "alias")
# A loop without an end, in a language other than the shell's.
_ENDLESS = re.compile(r"^[^#\n]*\bwhile[ [(]*(?:true|True|:|1\b|sleep)", re.M)
# These do what their settings say, and another check reads those.
_NOT_SEARCHED = re.compile(r"/(proc|sys|dev)/.*|.*/(tlp[\w-]*|laptop_mode|lmt-udev|95hdparm-apm|udev/hdparm|spinwise)")
# In any other language: a call that starts a program, or a list whose first item is a known tool.
_STARTS_A_PROGRAM = re.compile(
    r"\b(?:system|exec\w*|spawn\w*|p?open|Popen|run|call|check_call|check_output|get\w*output|shell_exec|passthru|qx)"
    rf"""\s*[({{"']|=\s*`|\[(?=\s*["'](?:\S*/)?(?:sudo|{TOOL})["']\s*,)"""
)


def script_at(machine: Machine, path: str, environment: Mapping[str, str]) -> Script:
    start = machine.files.text(path, 200)
    if "\0" in start:
        return Script((), False)
    text = machine.text(path)
    if _is_shell(path, start):
        located = [(command, Line("", path, command.line + 1)) for command in commands_in(text, environment)]
        return _script(machine, located, environment)
    # Other languages are not parsed, so a call that runs looks the same as a message or a call under a condition.
    starts = ((line, _STARTS_A_PROGRAM.search(line.text[:LONGEST_LINE])) for line in lines_of(machine.files, path))
    lines = [line._replace(text=embedded(line.text[found.end() :])) for line, found in starts if found]
    steps = _script(machine, _located(lines, environment), environment).steps
    loops = bool(_ENDLESS.search(text)) and "sleep" in text
    return Script([step._replace(certainty=Certainty.DOUBTFUL, repeats=loops) for step in steps], False)


def script_of(machine: Machine, lines: Sequence[Line], environment: Mapping[str, str]) -> Script:
    """Each of the lines is a shell's command line."""
    return _script(machine, _located(lines, environment), environment)


def embedded(text: str) -> str:
    """The command line within a line of some other syntax, such as a monitor's settings or a list in Python."""
    plain = re.sub(r"""["']\s*,|["'`\]]""", "", text[:LONGEST_LINE])
    found = re.search(rf"(?<![\w./-])(?:/|(?:{TOOL}|{'|'.join(_ONLY_TEXT[:3])})\b).*", plain)
    return f"env {found[0]}" if found else ""


def _is_shell(path: str, start: str) -> bool:
    if start.startswith("#!"):
        return bool(re.search(rf"\b{_SHELL}\b", start.partition("\n")[0]))
    return not path.endswith((".py", ".pl", ".rb", ".php", ".js", ".lua"))


def _located(lines: Sequence[Line], environment: Mapping[str, str]) -> list[tuple[Command, Line]]:
    return [(command, line) for line in lines for command in commands_in(line.text, environment)]


def _script(machine: Machine, located: Sequence[tuple[Command, Line]], environment: Mapping[str, str]) -> Script:
    # A function such as `run() { "$@"; }` is a wrapper too.
    wrappers = {command.function for command, _ in located if command.words[0] in ("$@", "$*")}
    shell = _Shell(machine, environment, wrappers)
    steps: list[Step] = []
    for command, line in located:
        steps += _steps(shell, command.words, _within(Step(line, Certainty.PLAIN, command.function), command), DEEPEST)
        shell = _after(shell, command.words, line)
    return Script(steps, any(step.name in ("at", "batch", "watch") for step in steps))


def _within(step: Step, command: Command) -> Step:
    """The step with the conditions and the loops that a command stands in."""
    certainty = min(step.certainty, Certainty.CONDITIONAL) if command.is_conditional else step.certainty
    return step._replace(certainty=certainty, repeats=step.repeats or command.repeats)


def _steps(shell: _Shell, words: Sequence[str], step: Step, depth: int) -> Iterator[Step]:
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
        for command in commands_in(inner, shell.environment):
            yield from _steps(shell, command.words, _within(step, command), depth - 1)
            shell = _after(shell, command.words, step.line)
    elif _WRAPPER.fullmatch(name) or name in shell.wrappers:
        yield from _steps(shell, _wrapped(shell, name, arguments, step.line), step, depth - 1)
    elif _INTERPRETER.fullmatch(name):
        rest = next((arguments[place:] for place in _operands(name, arguments)), ())
        if rest and (tool := tool_named(rest[0])):
            yield from (step._replace(call=call) for call in calls_of(tool, rest[1:]))
        for path in _interpreted(shell, name, rest[0], step.line) if rest else ():
            yield from _following(shell.machine, path, step)
    elif not tool:
        yield from _following(shell.machine, _executable(shell, words[0], step.line), step)
        # An unknown command may run its arguments, or only print them.
        for place, word in enumerate(arguments, 1):
            for call in calls_of(tool, arguments[place:]) if (tool := tool_named(word)) else ():
                yield step._replace(call=call, certainty=Certainty.DOUBTFUL)


def _operands(name: str, arguments: Sequence[str]) -> list[int]:
    """The places of the arguments that are neither an option nor an option's value."""
    options = [option for program, option in _TAKES_A_VALUE if re.fullmatch(program, name)]
    values = {place for place, word in enumerate(arguments, 1) if any(re.fullmatch(each, word) for each in options)}
    return [place for place, word in enumerate(arguments) if place not in values and not word.startswith(("-", "+"))]


def _inner_script(name: str, arguments: Sequence[str]) -> str | None:
    """The text that a command hands to a shell."""
    if name in ("eval", "trap"):
        return " ".join(arguments)
    option = next((place for place, word in enumerate(arguments) if re.fullmatch(r"-[a-z]*c|--command", word)), None)
    for program, most in _TAKES_A_SCRIPT:
        if option is not None and re.fullmatch(program, name) and len(_operands(name, arguments[:option])) <= most:
            return " ".join(arguments[option + 1 :])
    return None


def _wrapped(shell: _Shell, wrapper: str, arguments: Sequence[str], line: Line) -> Sequence[str]:
    """The command among a wrapper's arguments. It begins at the first word that names a program."""
    places = _operands(wrapper, arguments)
    if "--" in arguments and "--exec" not in arguments:
        # The command most likely follows `--`, but that may also be the command's own argument.
        dashes = arguments.index("--")
        places.sort(key=lambda place: place < dashes)
    for place in places:
        word = arguments[place]
        is_a_user = place > 0 and arguments[place - 1] in ("-u", "-g")
        name = basename(word)
        is_known = tool_named(word) or name in _ONLY_TEXT or _WRAPPER.fullmatch(name) or _INTERPRETER.fullmatch(name)
        if not is_a_user and word != "." and (is_known or _executable(shell, word, line)):
            return arguments[place:]
    return ()


def _candidates(shell: _Shell, word: str, line: Line) -> list[str]:
    """Where a path may lead, the likeliest first. An unknown variable often stands for the script's own folder."""
    homes = {f"~{user.name}": user.home for user in shell.machine.users} if word.startswith("~") else {}
    homes["~"] = shell.environment.get("HOME", "/root")
    first, slash, rest = word.partition("/")
    if first in homes:
        return [homes[first] + slash + rest]
    if word.startswith("/"):
        return [word]
    if "$" in word:
        paths = dict.fromkeys((rest or word, basename(word)))
        return [f"{folder}/{path}" for path in paths for folder in (dirname(line.path), homes["~"])]
    return [f"{folder}/{word}" for folder in (*shell.folders, dirname(line.path), homes["~"])]


def _after(shell: _Shell, words: Sequence[str], line: Line) -> _Shell:
    """The shell as a command leaves it. Earlier folders are kept, since a `cd` may hold only within a subshell."""
    if words[0] not in ("cd", "pushd"):
        return shell
    target = words[-1] if len(words) > 1 else "~"
    # The folder is not looked at, so that one on a sleeping disk is reported only if a script is sought in it.
    return shell._replace(folders=(_candidates(shell, target, line)[0], *shell.folders)[:MOST_FOLDERS])


def _executable(shell: _Shell, word: str, line: Line) -> str | None:
    files = shell.machine.files
    if "/" in word:
        return next(filter(files.is_executable, _candidates(shell, word, line)), None)
    added = (at for at in shell.environment.get("PATH", "").split(":") if at not in SYSTEM_PATH.split(":"))
    own = (f"{at}/{word}" for at in added if at.startswith("/") and files.is_folder(at))
    return next(filter(files.is_executable, own), shell.machine.programs.get(word))


def _interpreted(shell: _Shell, interpreter: str, word: str, line: Line) -> list[str]:
    if interpreter == "run-parts":
        names = shell.machine.files.names(word) if word.startswith("/") else []
        return [f"{word}/{name}" for name in names if re.fullmatch(r"[\w-]+", name)]
    return [*islice(filter(shell.machine.files.locate, _candidates(shell, word, line)), 1)]


def _following(machine: Machine, path: str | None, step: Step) -> Iterator[Step]:
    if path and (real := machine.files.resolve(path)) and not _NOT_SEARCHED.fullmatch(real):
        yield step._replace(script=real)
