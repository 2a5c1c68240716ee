"""What the commands that change the installed service have in common."""

import os
import shutil
import subprocess
from pathlib import Path

from spinwise.admin.units import Units, words
from spinwise.learner.errors import BadInput

SERVICE = "spinwise.service"
EVENTS_SERVICE = "spinwise-events.service"


def need_root_and_systemd() -> None:
    if os.geteuid() != 0:
        raise BadInput("Only root may change the system's services. Run this with sudo.")
    if not Path("/run/systemd/system").is_dir():
        raise BadInput("systemd does not run this machine. Have your init system start `spinwise run` instead.")


def own_program() -> str:
    """spinwise as cron and systemd will find it.

    pip puts it where neither looks. Root is to run it, so it is the service's copy, which only root can change.
    """
    service = None if shutil.which("spinwise", path="/usr/bin:/bin") else Units().get("spinwise.service")
    return next(
        (word for line in (service.commands["ExecStart"] if service else ()) for word in words(line.text)), "spinwise"
    )


def restart_events() -> None:
    """That unit reads its settings and its hooks only as it starts. It is left alone if it is off or not installed."""
    if os.geteuid() != 0 or not Path("/run/systemd/system").is_dir():
        return
    if subprocess.run(["systemctl", "--quiet", "is-enabled", EVENTS_SERVICE], capture_output=True).returncode != 0:
        return
    # After a few quick starts systemd would refuse another.
    subprocess.run(["systemctl", "reset-failed", EVENTS_SERVICE], capture_output=True)
    if subprocess.run(["systemctl", "restart", EVENTS_SERVICE], capture_output=True).returncode != 0:
        raise BadInput(f"{EVENTS_SERVICE} did not start: `systemctl status {EVENTS_SERVICE}` says why")


def run_checked(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise BadInput(f"`{' '.join(command)}` failed: {done.stderr.strip()}")
    return done.stdout.strip()
