"""Borrowing a disk's runtime PM settings and giving them back, in a made-up /sys. tests/vm has the real kernel's."""

import pytest

from spinwise.daemon.host.linux import runtime_pm, topology
from spinwise.daemon.host.linux.runtime_pm import CONTROL, DELAY, LONGEST_MS, POLL, STATUS

SWITCH = "scsi_disk/6:0:0:0/manage_runtime_start_stop"
KERNELS_OWN, TLP_ON_MAINS, TLP_ON_BATTERY = ("-1", "on"), ("15000", "on"), ("15000", "auto")


class Disk:
    def __init__(self, tree):
        self.tree = tree
        tree.disk("sda", address="6:0:0:0", files={STATUS: "active", SWITCH: 0, f"../{CONTROL}": "auto"})
        self.folder = (topology.BLOCK / "sda/device").resolve()
        self.set(KERNELS_OWN)

    def write(self, files):
        self.tree.write(self.folder, files)

    def set(self, settings):
        self.write(dict(zip((DELAY, CONTROL), settings, strict=True)))

    def read(self, *names):
        return tuple(topology.attribute(self.folder / name) for name in names)

    def stop(self):
        runtime_pm.stop("sda")
        assert self.read(DELAY, CONTROL, SWITCH) == (LONGEST_MS, "auto", "1")
        self.write({STATUS: "suspended"})

    def wake(self):
        """Returns the settings that the disk has once the helper has noticed."""
        self.write({STATUS: "active"})
        assert runtime_pm.release(wake=False) is None
        assert self.read(SWITCH, f"../{CONTROL}") == ("0", "auto")
        assert not list(runtime_pm.RECORDS.glob("*"))
        return self.read(DELAY, CONTROL)


@pytest.fixture
def disk(tree):
    return Disk(tree)


@pytest.mark.parametrize("settings", [KERNELS_OWN, TLP_ON_MAINS, TLP_ON_BATTERY])
def test_a_disk_gets_back_the_settings_that_it_had_however_often_it_is_stopped_meanwhile(disk, settings):
    disk.set(settings)
    assert runtime_pm.available("sda")
    disk.stop()
    disk.write({STATUS: "active"})
    disk.stop()
    assert runtime_pm.release(wake=False)
    assert disk.wake() == settings


def test_tlps_delay_is_taken_back_in_time_and_kept_for_later(disk):
    """With that delay the kernel would stop the disk 15 s after every request, whatever its budget."""
    disk.set(TLP_ON_MAINS)
    disk.stop()
    assert runtime_pm.release(wake=False) < 15
    disk.set(TLP_ON_BATTERY)
    assert runtime_pm.available("sda")
    runtime_pm.release(wake=False)
    assert disk.read(DELAY, CONTROL) == (LONGEST_MS, "auto")
    assert disk.wake() == TLP_ON_BATTERY


def test_what_tlp_writes_between_two_stops_is_what_the_disk_gets_back(disk):
    disk.stop()
    disk.set(TLP_ON_MAINS)
    disk.write({STATUS: "active"})
    disk.stop()
    assert disk.wake() == TLP_ON_MAINS


def test_a_disk_that_somebody_else_stops_or_has_suspended_is_left_as_it_is(disk):
    disk.set(TLP_ON_BATTERY)
    disk.write({STATUS: "suspended"})
    assert not runtime_pm.stop("sda")
    disk.write({STATUS: "active", SWITCH: 1})
    assert not runtime_pm.available("sda")
    assert runtime_pm.release(wake=True) is None
    assert disk.read(DELAY, CONTROL, SWITCH) == (*TLP_ON_BATTERY, "1")


def test_the_kernels_poll_for_a_removable_medium_is_off_while_the_disk_is_held(disk, tree, monkeypatch):
    monkeypatch.setattr(runtime_pm, "LAST_POLL_S", 0)
    tree.write(topology.BLOCK / "sda", {"removable": 1, POLL: 5000})
    disk.stop()
    disk.set(TLP_ON_MAINS)
    disk.write({STATUS: "active"})
    disk.stop()
    assert topology.attribute(topology.BLOCK / "sda" / POLL) == "0"
    disk.wake()
    assert topology.attribute(topology.BLOCK / "sda" / POLL) == "5000"


def test_a_stop_that_was_cut_short_leaves_no_delay_of_zero(disk):
    disk.stop()
    disk.write({DELAY: 0})
    runtime_pm.release(wake=False)
    assert disk.read(DELAY) == (LONGEST_MS,)
    assert disk.wake() == KERNELS_OWN


def test_a_disk_whose_record_is_missing_gets_the_kernels_own_settings(disk):
    disk.set((LONGEST_MS, "auto"))
    disk.write({SWITCH: 1})
    assert runtime_pm.available("sda")
    assert disk.wake() == KERNELS_OWN


def test_a_record_does_not_pass_to_the_next_disk_of_that_name(disk, tree):
    disk.set(TLP_ON_MAINS)
    disk.stop()
    tree.write(topology.BLOCK / "sda", {"diskseq": 99})
    disk.set(KERNELS_OWN)
    disk.write({SWITCH: 0, f"../{CONTROL}": "auto"})
    assert disk.wake() == KERNELS_OWN
