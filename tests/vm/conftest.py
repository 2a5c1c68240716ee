"""The tests of an xdist_group share a guest, and the groups run side by side.

Ask for `service` (the package, stopped and with no history) or `bare` (no spinwise). A file that needs other disks
than QEMU's own, or Debian 13, has its own `running_guest`.
"""

import os

import pytest
from guest import boot
from installed import Service

LONGEST_FIRST = ("bookworm", "trixie", "fixes", "disks", "states", "unit", "listings", "home", "trials", "dock")


def pytest_collection_modifyitems(items):
    def place(item):
        group = next((mark.args[0] for mark in item.iter_markers("xdist_group")), None)
        # A guest comes with the package, so the tests that purge it are the last of their group.
        return (*LONGEST_FIRST, group).index(group), "bare" in item.fixturenames

    items.sort(key=place)


@pytest.fixture(scope="session")
def running_guest():
    with boot() as guest:
        yield guest


@pytest.fixture
def guest(running_guest):
    """Its trace begins with the test, which fails if the kernel has logged an I/O error or a reset for a sound disk.

    pytest shows the service's journal after a failure.
    """
    running_guest.forget_commands()
    yield running_guest
    print(running_guest.run("journalctl -q -u 'spinwise*' -o short-unix --cursor-file /root/spinwise.cursor"))
    assert running_guest.harm() == []


@pytest.fixture
def undo(guest):
    """Takes shell commands to run after the test, the last first."""
    commands = []
    yield commands.append
    for command in reversed(commands):
        guest.run(command)


@pytest.fixture
def service(guest, undo):
    made = Service(guest)
    if "GUEST" in os.environ:
        made.use_working_tree()
    made.forget()
    guest.forget_commands()
    yield made
    guest.run("systemctl stop spinwise")


@pytest.fixture
def bare(guest):
    guest.run("dpkg --purge spinwise; rm -rf /usr/lib/spinwise")  # the working tree may have added files
    return Service(guest)
