"""What the service cannot see neither wakes a disk, nor aborts its self-test, nor counts as sleep."""

import pytest
from disks import MUTE, credited_s, wakers
from machine import truly_asleep_s

from spinwise.daemon.host.simulated.firmware import ata_cdb


@pytest.mark.parametrize("written", [False, True])
def test_a_usb_disk_that_cannot_be_asked_has_been_stopped_by_its_enclosures_own_timer(either, written):
    disk = either.disk(standby_s=120, xfs=True, **MUTE)
    either.config["policy"] = "fixed:300"
    either.start()
    either.use(disk, then=1)
    if written:
        disk.write_later(after_s=30)
    either.wait(2000)
    assert (disk.spinning, disk.wakes) == (False, [])


def test_a_script_wakes_a_disk_that_cannot_be_asked_and_stops_it_at_once(either):
    disk = either.disk(spin_up_s=5, **MUTE)
    either.start()
    either.use(disk, then=200)
    disk.monitor("script")
    either.host.at(either.now_s + 5.1, lambda: disk.foreign(ata_cdb(0xE0), "script"))
    either.host.ring()
    either.wait(2000)
    assert (wakers(disk), len(disk.sent_stops_s), disk.spinning) == (["script"], 1, False)
    assert either.status(disk)["state"] == "unknown"


def test_without_tracing_a_self_test_that_begins_just_after_a_resume_is_not_aborted(machine):
    machine.untraced()
    disk = machine.disk(sense_format="none")
    machine.start()
    machine.use(disk, then=20)
    machine.host.suspend(3600)
    disk.foreign(ata_cdb(0xB0, 0xD4), "smartd")
    machine.wait(3000)
    assert (disk.self_testing, disk.harm) == (True, [])
    machine.wait(5000)
    machine.status()
    machine.use(disk, then=1)
    machine.use(disk, then=700)
    assert (disk.spinning, disk.harm) == (False, [])


@pytest.mark.parametrize("odometer", [False, True])
def test_a_short_break_in_the_service_in_which_the_disk_spun_is_not_credited(either, odometer):
    disk = either.disk(odometer=odometer)
    either.start()
    either.use(disk, then=1000)
    either.stop()
    disk.monitor()
    either.host.time_s += 600
    disk.foreign(ata_cdb(0xE0), "hdparm")
    either.start()
    either.wait(1000)
    either.use(disk, then=20)
    assert credited_s(either, disk) == pytest.approx(truly_asleep_s(disk, either.now_s), abs=130)
    assert credited_s(either, disk) <= truly_asleep_s(disk, either.now_s) + 2


def test_the_odometer_gives_back_a_break_in_which_the_disk_was_only_asked(machine):
    disk = machine.disk()
    machine.start()
    machine.use(disk, then=1000)
    machine.stop()
    disk.command(erred=True)
    machine.host.time_s += 600
    machine.start()
    machine.wait(1000)
    machine.use(disk, then=20)
    assert credited_s(machine, disk) == pytest.approx(truly_asleep_s(disk, machine.now_s), abs=2)
