"""Which systemd unit this process belongs to, and whether that unit's timer started it."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

CGROUP = Path("/proc/self/cgroup")
LONGEST_ANSWER_S = 20.0


class Unit(NamedTuple):
    name: str
    of_a_user: bool


def own_unit() -> Unit | None:
    """The service of which this process is one of the Exec lines. A job that cron started has none."""
    if os.environ.get("SYSTEMD_EXEC_PID") != str(os.getpid()):
        return None
    try:
        groups = CGROUP.read_text(errors="replace")
    except OSError:
        return None
    path = re.search(r"^(?:0:|\d+:name=systemd):(.*)", groups, re.MULTILINE)
    services = [part for part in path[1].split("/") if part.endswith(".service")] if path else []
    if not services:
        return None
    # systemd puts _ before a name that the kernel might use. A user's units lie inside user@UID.service.
    return Unit(services[-1].removeprefix("_"), of_a_user=len(services) > 1)


def started_by_hand(unit: Unit) -> bool:
    """True if the unit has a timer, and this run is not that timer's. In doubt, False.

    A timer is in the state "running" from when it starts its unit until that unit ends. $TRIGGER_UNIT cannot tell,
    since systemd goes on setting it for every later run once the timer has started the unit.
    """
    # systemd unloads a timer that is stopped and disabled, and then only its name leads to it.
    triggers = _show(unit, "TriggeredBy", [unit.name]) or [f"{unit.name.removesuffix('.service')}.timer"]
    states = _show(unit, "LoadState,SubState", triggers)
    return "loaded" in states and "running" not in states


def _show(unit: Unit, properties: str, names: list[str]) -> list[str]:
    manager = "--user" if unit.of_a_user else "--system"
    command = ["systemctl", manager, "show", "--value", f"--property={properties}", "--", *names]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=LONGEST_ANSWER_S)
    except (OSError, subprocess.TimeoutExpired):
        return []
    return os.fsdecode(done.stdout).split()
