"""What a command line does to a disk. Each use of a tool that matters is a row."""

import re
from collections.abc import Callable, Sequence
from enum import Enum
from itertools import pairwise
from typing import NamedTuple

NEXT_BOOT = "The disk keeps its old setting until it is next powered off."
IF_AWAKE = "Put `spinwise is-awake DEV &&` before it, with the disk or its mount point for DEV."


class Effect(Enum):
    TIMER = "sets the disk's own standby timer"
    LOW_APM = "lets the disk stop by itself"
    STOP = "stops the disk, outside the wear budget"
    POLL = "wakes the disk"
    ASKS = "asks the disk whether it sleeps, and even that wakes this one"
    GUARD = "asks spinwise whether the disk sleeps"


def is_timer(value: str) -> bool:
    return bool(re.fullmatch(r"0*[1-9][0-9]{0,2}", value))


def is_low_apm(value: str) -> bool:
    """The ATA standard lets a disk spin down at levels 1 to 127."""
    return is_timer(value) and int(value) < 128


class Use(NamedTuple):
    program: str  # a regular expression, as is the next
    option: str  # its group, if it has one, is the value
    effect: Effect
    fix: str = IF_AWAKE  # may name the {option} as it was found
    harms: Callable[[str], bool] | None = None  # whether a value does


_SET = r"(?:-s ?|--set[= ])"
_LEAVE_IT = "Take the command out. To stop a disk at a set time, run `spinwise sleep DEV`."
SMART_POLL = Use(
    "smartctl",
    r"-[ij]*[aAxHcl]\w*|--(?:x?all|attributes|health|capabilities|log\S*)",
    Effect.POLL,
    "Give `smartctl` the option `-n standby`: it then skips a sleeping disk, and exits with 2.",
)
SDPARM_TIMER = Use(
    "sdparm",
    rf"{_SET}(?:\S*,)?(?:STANDBY(?:_Z)?(?:=1)?|SZ?CT=(?!0+\b)\w+)(?:,\S*)?",
    Effect.TIMER,
    "Take the command out, and turn the timer off.",
)
USES = (
    Use("hdparm", r"-[a-zA-Z]*S ?(\S+)", Effect.TIMER, f"Take `{{option}}` out, or use `-S 0`. {NEXT_BOOT}", is_timer),
    Use("hdparm", r"-[a-zA-Z]*B ?([\d$%]\S*)", Effect.LOW_APM, f"Use `-B 254` instead. {NEXT_BOOT}", is_low_apm),
    Use("hdparm", r"-[qf]*[yY]", Effect.STOP, _LEAVE_IT),
    Use("hdparm", r"-q?(?:I|[tT]+)", Effect.POLL),
    Use("hdparm", r"-q?C", Effect.ASKS),
    Use("smartctl", rf"{_SET}standby,(\S+)", Effect.TIMER, f"Use `standby,off` instead. {NEXT_BOOT}", is_timer),
    Use("smartctl", rf"{_SET}apm,(\S+)", Effect.LOW_APM, f"Use `apm,254` instead. {NEXT_BOOT}", is_low_apm),
    Use("smartctl", rf"{_SET}standby,now", Effect.STOP, _LEAVE_IT),
    SMART_POLL,
    Use("smartctl", r"(?:-[ijaAxH]*n ?|--nocheck[= ])(?:standby|idle|\$)\S*", Effect.ASKS),
    SDPARM_TIMER,
    Use("sdparm", r"(?:-C ?|--command[= ])stop", Effect.STOP, _LEAVE_IT),
    Use("sg_start", r"--stop|-r?S|--pc[= ]3", Effect.STOP, _LEAVE_IT),
    Use("hd-idle", r"-t", Effect.STOP, _LEAVE_IT),
    Use("hddtemp", r"-[nq]*w[nq]*|--wake-up", Effect.POLL, "Run it without `-w`."),
    Use(r"smartmon\.py", r"-s|--wakeup-disks", Effect.POLL, "Take `{option}` out: it then skips a sleeping disk."),
    Use(
        r"scrutiny-collector-metrics[\w.-]*",
        r"run",
        Effect.POLL,
        "Put `spinwise when-awake --at-latest 1d --all --` before it. Scrutiny shows a disk as failed if smartctl "
        "is given `-n standby`.",
    ),
    Use("spinwise", r"is-awake|when-awake", Effect.GUARD),
)
TOOL = "|".join(dict.fromkeys(use.program for use in USES))
# A tool's name or path, a variable that is named after it, or a search for it.
_NAMES_A_TOOL = re.compile(
    rf"(?:.*/)?({TOOL})|\$\{{?(?i:({TOOL})(?:_?(?:bin|cmd|path|exe))?)(?::?[-=][^}}]*)?\}}?"
    rf"|\$\((?:which|command -v|type -[pP]) ({TOOL})\)"
)
_SMARTCTL_TAKES_A_VALUE = re.compile(r"-[a-zA-Z]*[bBdfFglnoPqrsStTv]|--(?:device|log|tolerance|format)")


class Call(NamedTuple):
    use: Use
    command: str
    option: str
    certain: bool  # if not, that depends on a value which is only known when it runs
    targets: tuple[str, ...]  # the devices that it names, as patterns


def tool_named(word: str) -> str | None:
    found = _NAMES_A_TOOL.fullmatch(word)
    return found and (found[1] or found[2] or found[3]).lower()


def calls_of(tool: str, words: Sequence[str]) -> list[Call]:
    """What a tool does with these arguments."""
    arguments = " ".join(" ".join(words).split())
    named = re.findall(r"/dev/(?!null)[^\s)`]*", arguments)
    targets = tuple(re.sub(r"[$%{].*", "*", name) for name in named) or ("*",)
    calls = []
    for use in (use for use in USES if re.fullmatch(use.program, tool)):
        for found in re.finditer(rf"(?<!\S)(?:{use.option})(?!\S)", arguments):
            unknown = use.harms is not None and bool(re.search("[$%]", found[1]))
            if unknown or use.harms is None or use.harms(found[1]):
                may_ask_first = use is SMART_POLL and _has_unknown_options(words)
                certain = not unknown and not may_ask_first
                calls.append(Call(use, f"{tool} {arguments}"[:200].strip(), found[0], certain, targets))
                break
    asks_first = any(call.use.effect is Effect.ASKS for call in calls) and tool == "smartctl"
    return [call for call in calls if not (asks_first and call.use.effect is Effect.POLL)]


def _has_unknown_options(words: Sequence[str]) -> bool:
    """True if smartctl is given a variable that is neither an option's value nor its one device."""
    free = [word for before, word in pairwise(["", *words]) if not _SMARTCTL_TAKES_A_VALUE.fullmatch(before)]
    unknown = [word for word in free if word.startswith("$") and "/dev/" not in word]
    names_its_device = any("/dev/" in word for word in words)
    return len(unknown) > (0 if names_its_device else 1)
