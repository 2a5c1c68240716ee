"""The status, written out field by field. A file keeps a copy for the time when the service does not run."""

import json
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from spinwise.daemon.core import problems, questions
from spinwise.daemon.core.accounts import today_s
from spinwise.daemon.core.disk import Disk
from spinwise.daemon.core.events import Now
from spinwise.daemon.core.group_state import GroupState
from spinwise.daemon.core.power import as_if_confirmed
from spinwise.daemon.host import private
from spinwise.daemon.host.dirs import Dirs
from spinwise.daemon.host.interface import DiskInfo, Host
from spinwise.learner.energy import HOUR_S
from spinwise.learner.state import SETTINGS, by_keys
from spinwise.learner.text import HEALTH_COUNTS

_HEALTH = ("temperature_c", "passed", "starts", "head_loads", *HEALTH_COUNTS)


class StatusFile:
    """Keeps status.json and the line in `systemctl status` up to date. Only groups that changed are described anew."""

    def __init__(self, host: Host, dirs: Dirs, say: Callable[[str], None]) -> None:
        self._host, self._path, self._say = host, dirs.status, say
        self.stale, self._summary = True, ""
        self._described: dict[GroupState, list[dict[str, Any]]] = {}

    def expire(self, state: GroupState | None = None) -> None:
        """Marks the description of one group as out of date, or with None those of all groups."""
        self.stale = True
        if state is None:
            self._described = {}
        else:
            self._described.pop(state, None)

    def write(self, service: dict[str, Any], states: Sequence[GroupState], now: Now) -> None:
        self.stale = False
        self._described = {
            state: self._described.get(state) or of_disks([state], now, private=False) for state in states
        }
        disks = sorted((disk for each in self._described.values() for disk in each), key=lambda disk: disk["device"])
        try:
            with private.replacing(self._path, 0o644) as file:
                file.write(json.dumps({"service": service, "disks": disks}).encode())
        except OSError as error:
            self._say(f"{self._path}: {error.strerror}")
        summary = ", ".join(f"{disk['device']} {disk['state']}" for disk in disks) or "no hard disk to manage"
        if summary != self._summary:
            self._summary = summary
            self._host.notify(f"STATUS={summary}")


def of_service(running: bool, dry_run: bool, problems: list[str], not_tracing: str | None) -> dict[str, Any]:
    return {
        "running": running,
        "pid": os.getpid(),
        "dry_run": dry_run,
        "problems": problems,
        "not_tracing": not_tracing,
    }


def of_others(left_alone: Sequence[tuple[DiskInfo, str]], absent: list[str]) -> dict[str, Any]:
    others = [{**by_keys(disk, ("device", "label", "model")), "why": why} for disk, why in left_alone]
    return {"left_alone": others, "absent": absent}


def of_disks(states: Iterable[GroupState], now: Now, private: bool) -> list[dict[str, Any]]:
    disks = [
        _describe(state, disk, now) | _programs(state, disk, now, private)
        for state in states
        for disk in state.group.disks
    ]
    return sorted(disks, key=lambda disk: disk["device"])


def _describe(state: GroupState, disk: Disk, now: Now) -> dict[str, Any]:
    group, controller, period, quirks = state.group, state.group.controller, disk.log.open, disk.quirks
    tally, settings = disk.accounts.tally, disk.plan.settings
    credit = disk.accounts.so_far(as_if_confirmed(disk.spindle, now.s), now.s, settings)
    totals = tally.published(now.local_s)
    # The period that is still open is not in the tally yet.
    totals["asleep_today_s"] += credit.today_s(now)
    totals["today_s"] += today_s((period or group).burst_from_s, now.s, now)
    totals["slow_total_s"] += credit.slow_s
    health = None
    if quirks.read_at_s is not None:
        health = by_keys(quirks, _HEALTH) | {"age_s": max(now.s - quirks.read_at_s, 0.0)}
    return {
        **by_keys(disk.info, ("device", "identity", "label", "model")),
        "serial": disk.info.serial or None,
        "state": questions.shown_state(disk),
        "slow": questions.is_slow(disk),
        "group": group.around.name or None,
        "held": state.orders.held,
        "problem": state.problem_of(disk.info.device, now.s) or None,
        "hint": problems.hint_of(disk),
        "route": quirks.route,
        "timeout_s": controller.timeout_s,
        "reason": controller.policy.reason() if disk.log.period is not None else None,
        "settings": by_keys(settings, SETTINGS),
        "profile_why": disk.plan.profile_why,
        "shown": quirks.shown(),
        "health": health,
        "idle_s": now.s - period.start_s if period else None,
        "busy_s": None if group.idle else now.s - group.burst_from_s,
        "stop_in_s": max(controller.due_s - now.s, 0.0) if controller.due_s < math.inf else None,
        "asleep_s": credit.asleep_s,
        "slow_s": credit.slow_s,
        **totals,
        "budget_left": controller.budget.level_at(now.s),
        "saved_wh": sorted((a + b) / HOUR_S for a, b in zip(tally.saved_j, credit.joules(settings), strict=True)),
    }


def _programs(state: GroupState, disk: Disk, now: Now, private: bool) -> dict[str, Any]:
    """The fields that name programs. They are null for a client that may not read the log."""
    if not private:
        return dict.fromkeys(("wakes", "last_wake", "commands", "busy_with", "busy_by"))
    tally, users = disk.accounts.tally, () if state.group.idle else state.group.busy_with()

    def aged(record: Mapping[str, Any]) -> dict[str, Any]:
        """Each time, such as `at_s` or `woke_at_s`, is shown as an age."""
        shown = {}
        for key, value in record.items():
            if key.endswith("at_s"):
                shown[key.removesuffix("at_s") + "age_s"] = None if value is None else max(now.s - value, 0)
            else:
                shown[key] = value
        return shown

    return {
        "wakes": tally.wakes,
        "last_wake": aged(tally.last_wake) if tally.last_wake else None,
        "commands": [aged(record) for record in tally.commands],
        "busy_with": list(dict.fromkeys(cause.program for cause in users)),
        "busy_by": [by_keys(cause, ("program", "unit", "container", "kind", "busy_s")) for cause in users],
    }
