"""A disk can be pulled between any two system calls that read /sys."""

import itertools
import os
import shutil
from pathlib import Path

import pytest
from sysfs import Tree

from spinwise.daemon.host.linux import runtime_pm, topology
from spinwise.daemon.host.linux.discovery import list_disks

READERS = {
    "disks": lambda: list_disks(["/srv"]),
    "array at work": lambda: topology.array_at_work("sdb"),
    "missing members": lambda: topology.missing_members("sdb"),
    "mounted": lambda: topology.is_mounted("sdb"),
    "devices under": lambda: topology.devices_under(Path("/srv")),
    "runtime PM": lambda: runtime_pm.available("sdb"),
}


def machine_with_a_backup_disk(folder, monkeypatch):
    """Returns a function that pulls that disk."""
    tree = Tree(folder, monkeypatch)
    tree.disk("sda", ID_SERIAL="STAYS")
    tree.disk("sdb", "usb2/2-1", ID_SERIAL="GOES")
    tree.partition("sdb1")
    tree.stack("dm-0", ["sdb1"], {"dm/name": "backup"})
    tree.write(topology.BTRFS / "uuid", {"devices/dm-0": "", "devinfo/1/missing": 0})
    tree.mount("/srv", "/dev/dm-0", "btrfs")

    def pull():
        shutil.rmtree(topology.BTRFS / "uuid")
        tree.unplug("dm-0")
        tree.unplug("sdb")

    return pull


def pull_before_call(number, pull, monkeypatch):
    """Returns the list of calls that are made."""
    calls = []

    def counted(call):
        def wrapper(*arguments, **keywords):
            calls.append(call.__name__)
            if len(calls) == number:
                pull()
            return call(*arguments, **keywords)

        return wrapper

    for name in ("scandir", "listdir", "readlink"):
        monkeypatch.setattr(os, name, counted(getattr(os, name)))
    return calls


@pytest.mark.parametrize("reader", READERS)
def test_a_disk_that_is_pulled_while_sys_is_read_is_no_error(tmp_path, reader):
    for number in itertools.count(1):
        with pytest.MonkeyPatch.context() as monkeypatch:
            calls = pull_before_call(
                number, machine_with_a_backup_disk(tmp_path / str(number), monkeypatch), monkeypatch
            )
            found = READERS[reader]()
        if reader == "disks":
            assert "STAYS" in [disk.identity for disk in found]
        if len(calls) < number:
            break
    assert number > 1
