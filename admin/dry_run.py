"""Switches the installed service between a dry run and stopping disks."""

import json
from collections.abc import Iterator
from pathlib import Path

from spinwise.admin.systemctl import SERVICE, need_root_and_systemd, run_checked
from spinwise.daemon.host.dirs import DEFAULT_CONFIG, DEFAULT_DIRS, DRY_RUN_VARIABLE
from spinwise.daemon.host.linux.topology import attribute
from spinwise.learner.errors import BadInput

CHOICE = DEFAULT_CONFIG.with_name("dry-run.env")  # the unit's EnvironmentFile

WATCHING = (
    "Dry run: spinwise watches and learns, and stops no disk.",
    "After a day, `sudo spinwise report` says what it would have saved. `sudo spinwise dry-run off` makes it real.",
)
BESIDE_HD_IDLE = (
    "hd-idle is running, so spinwise starts in a dry run: it watches and learns, and stops no disk. To change over:",
    "  sudo spinwise import-hd-idle --write",
    "  sudo systemctl disable --now hd-idle",
    "  sudo spinwise dry-run off",
)


def hd_idle_runs() -> bool:
    return any(attribute(process / "comm") == "hd-idle" for process in Path("/proc").glob("[0-9]*"))


def choose(on: bool) -> None:
    """For the service's next start."""
    if on:
        CHOICE.parent.mkdir(parents=True, exist_ok=True)
        CHOICE.write_text(f"{DRY_RUN_VARIABLE}=1\n")
    else:
        CHOICE.unlink(missing_ok=True)


def switch(on: bool) -> Iterator[str]:
    """Says what is so afterwards, from the service's own word."""
    need_root_and_systemd()
    if _unit("LoadState") == "not-found":
        raise BadInput("The service is not installed. `sudo spinwise install --try-first` starts it in a dry run.")
    choose(on)
    if _unit("ActiveState") != "active":
        then = "only watch" if on else "stop idle disks"
        yield f"The service is not running. After `sudo systemctl restart spinwise` it will {then}."
        return
    if _watches() != on:
        run_checked("systemctl", "restart", SERVICE)
    if _watches() != on:
        raise BadInput(
            f"The service is {'not' if on else 'still'} in a dry run, since its unit has been changed: "
            "see `systemctl cat spinwise`."
        )
    yield from WATCHING if on else ["spinwise stops idle disks now, and keeps what it has learned."]
    if not on and hd_idle_runs():
        yield "hd-idle is stopping them too, outside the wear budget: run `sudo systemctl disable --now hd-idle`."


def _unit(name: str) -> str:
    return run_checked("systemctl", "show", "--value", "--property", name, SERVICE)


def _watches() -> bool:
    return bool(json.loads(DEFAULT_DIRS.status.read_bytes())["service"]["dry_run"])
