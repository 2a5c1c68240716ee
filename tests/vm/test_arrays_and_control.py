"""An md array, and hold, sleep and wake."""

import time

import pytest
from guest import ATA, ATA_B, read_command
from installed import CLOCK, table

pytestmark = [pytest.mark.vm, pytest.mark.xdist_group("disks")]

ALICE = "runuser -u alice --"


def test_two_md_members_sleep_together_and_wake_within_a_second_of_each_other(guest, service, undo):
    members = (ATA, ATA_B)
    paths = " ".join(disk.path for disk in members)
    guest.run(f"mdadm --create /dev/md0 --run --level 0 --raid-devices 2 {paths}; udevadm settle")
    undo(f"mdadm --stop /dev/md0; wipefs -aq {paths}; udevadm settle")
    service.start(*map(table, members))
    for disk in members:
        guest.read(disk)

    for chunk, (first, second) in enumerate([members, members[::-1]]):
        for disk in members:
            service.wait_for_status(disk, "state", "standby")
        asleep_s = time.time()
        # One block of a stripe lies on one member, so only the service can have woken the other.
        with guest.before_other_guests():
            guest.run(f"{read_command('/dev/md0')} skip={chunk * 128}")
            first_s, second_s = guest.wait_for(first, "read", asleep_s), guest.wait_for(second, "read", asleep_s)
        assert 0 < second_s - first_s <= 1.0
        for disk in members:
            guest.wait_for(disk, "stop", second_s)


def test_another_user_is_refused_hold_sleep_and_wake_until_she_joins_the_group(guest, service, undo):
    service.start(table(ATA, timeout_s=3600, self_test_check=False))
    read_s = guest.read(ATA)
    for command in ("sleep", "wake"):
        refusal = guest.run(f"{ALICE} spinwise {command} {ATA.path}", status=2)
        assert "group" in refusal
        assert "Traceback" not in refusal
    # Her command runs all the same.
    assert "no disk is held awake" in guest.run(f"{ALICE} spinwise hold {ATA.path} -- touch /tmp/ran; rm /tmp/ran")
    assert (guest.times(ATA, "stop"), guest.times(ATA, "read")[-1]) == ([], read_s)

    guest.run("gpasswd --add alice spinwise")
    undo("gpasswd --delete alice spinwise")
    guest.run(f"{ALICE} spinwise sleep {ATA.path}")
    [stop_s] = guest.times(ATA, "stop")
    guest.run(f"{ALICE} spinwise wake {ATA.path}")
    assert guest.times(ATA, "read")[-1] > stop_s


def test_a_held_disk_spins_until_its_holder_is_killed(guest, service):
    service.start(table(ATA), CLOCK)
    guest.run(f"systemd-run --unit holder spinwise hold {ATA.path} -- sh -c 'touch /tmp/holding; exec sleep 3600'")
    guest.wait_until("rm /tmp/holding")
    read_s = guest.read(ATA)
    service.let_time_pass()
    assert all(stop_s < read_s for stop_s in guest.times(ATA, "stop"))

    guest.run("systemctl kill --signal KILL holder")
    guest.wait_for(ATA, "stop", read_s)
