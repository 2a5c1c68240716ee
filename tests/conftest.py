import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"
REAL_TIME_FIXTURES = {"rig", "shell", "chromium"}

# The caller's settings must reach no test. Some are read on import, so they go before anything imports the service.
for name in [name for name in os.environ if name.startswith("SPINWISE_")]:
    del os.environ[name]


@pytest.hookimpl(tryfirst=True)  # before -m chooses
def pytest_collection_modifyitems(items):
    for item in items:
        if REAL_TIME_FIXTURES & set(item.fixturenames):
            item.add_marker("realtime")


@pytest.fixture(scope="session")
def shared():
    """The folder of real traces, which belong to others and are not part of the project."""
    if not (SHARED / "traces").is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs the real traces in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def spinwise():
    """Runs the installed command, and returns the finished process."""

    def run(*arguments, status=0, **options):
        command = [Path(sys.executable).with_name("spinwise"), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def machine():
    """In memory, since the service syncs its log at every stop."""
    from machine import Machine

    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        made = Machine(Path(folder))
        yield made
        made.kill()


@pytest.fixture
def tried(monkeypatch):
    """Every disk's log says that its SCSI stops have passed their trials, which would otherwise cost it a wake."""
    from spinwise.daemon.core import disk

    def quirks_of(stored, bus, original=disk.quirks_of):
        return original(stored, bus)._replace(passed_trials={"standby": 99, "runtime-pm": 99})

    monkeypatch.setattr(disk, "quirks_of", quirks_of)


@pytest.fixture(params=["untraced", "traced"])
def either(request, machine):
    """The machine without tracing, and with it."""
    if request.param == "untraced":
        machine.untraced()
    return machine
