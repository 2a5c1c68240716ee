"""The service's status as its users see it."""

import json
from typing import Any

from spinwise.admin.connection import NotRunning, ask
from spinwise.daemon.host.dirs import Dirs
from spinwise.learner.errors import BadInput

_NOTHING = {"running": False, "dry_run": False, "problems": [], "disks": [], "left_alone": [], "absent": []}
_UNKNOWN = {"state": "unknown", "slow": False, "idle_s": None, "busy_s": None, "stop_in_s": None, "asleep_s": 0.0}


def read_status(dirs: Dirs, with_jobs: bool = False) -> dict[str, Any]:
    """The service's answer, or else what it left in the runtime directory.

    `with_jobs` adds `waiting`, as `status --json` prints it. Every job reads the status too, and has no use for that.
    """
    try:
        told = ask(dirs, "status")
        status, jobs = present(told, running=True), _jobs(dirs) if with_jobs and told.get("jobs_wait") else []
    except NotRunning:
        status, jobs = _last_status(dirs), []
    return status | {"waiting": jobs} if with_jobs else status


def _jobs(dirs: Dirs) -> list[dict[str, Any]]:
    page = ask(dirs, "jobs")
    jobs: list[dict[str, Any]] = page["waiting"]
    while page["next"] is not None:
        page = ask(dirs, "jobs", after=page["next"])
        jobs += page["waiting"]
    return jobs


def _last_status(dirs: Dirs) -> dict[str, Any]:
    try:
        left = json.loads(dirs.status.read_bytes())
        # What a release before 0.3.0 left has other fields, and lasts only until the service starts.
        return present(left, running=False) if all("label" in disk for disk in left["disks"]) else dict(_NOTHING)
    except FileNotFoundError:
        return dict(_NOTHING)
    except (ValueError, LookupError, TypeError) as error:
        raise BadInput(f"{dirs.status}: not understood ({error!r}): restart the service") from None


def present(told: dict[str, Any], running: bool) -> dict[str, Any]:
    return {**told["service"], "running": running, "disks": [d if running else d | _UNKNOWN for d in told["disks"]]}
