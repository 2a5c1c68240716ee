"""Disks that reject ATA commands, and disks that come and go."""

import pytest
from guest import SCSI, SPARE, USB, Disk, read_command, wait_for
from installed import CLOCK, TIMEOUT_S, table

pytestmark = pytest.mark.vm

# The guest's kernel plays this one, so its commands are in the kernel's log and not in the host's trace.
# Once stopped, it really fails reads.
DEBUG = Disk("scsi_debug", "/dev/disk/by-id/scsi-debug", "", {})


def allow_restart(guest, disk, value=1):
    return f"echo {value} | tee /sys/block/{guest.name_of(disk)}/device/scsi_disk/*/allow_restart"


def add_rule(guest, undo, rule):
    guest.write("/run/udev/rules.d/99-test.rules", rule + "\n")
    guest.run("udevadm control --reload")
    undo("rm /run/udev/rules.d/99-test.rules; udevadm control --reload")


@pytest.fixture
def spare(guest):
    yield SPARE
    if guest.succeeds(f"test -e {SPARE.path}"):
        guest.unplug(SPARE)


@pytest.fixture
def scsi_debug(guest, undo):
    add_rule(guest, undo, 'KERNEL=="sd?", ATTRS{model}=="scsi_debug*", SYMLINK+="disk/by-id/scsi-debug"')
    guest.run("modprobe scsi_debug opts=1")
    undo("udevadm settle; modprobe -r scsi_debug")
    guest.wait_until(f"test -e {DEBUG.path} && udevadm settle")
    return DEBUG


def test_a_disk_that_rejects_ata_standby_and_would_not_restart_keeps_spinning(guest, service):
    service.start(table(SCSI, verify=True), CLOCK)
    guest.wait_for(SCSI, "ata stop", guest.read(SCSI))
    assert service.wait_for_status(SCSI, "problem", "allow_restart")["state"] == "spinning"
    service.let_time_pass()
    assert guest.times(SCSI, "stop") == []
    guest.read(SCSI)
    assert not any(period["stopped"] for period in service.wait_for_log(SCSI, lambda p: p["idle_s"] > TIMEOUT_S))


def test_a_usb_disk_that_rejects_ata_standby_gets_a_scsi_stop_and_is_not_probed_awake(guest, service):
    service.start(table(USB, verify=True), CLOCK)
    assert service.see_stop(USB) >= TIMEOUT_S
    service.let_time_pass()
    assert [command.kind for command in guest.commands(USB)][-1] == "stop"
    assert guest.times(USB, "ata stop")[0] < guest.times(USB, "stop")[0]


@pytest.mark.parametrize("command", ["auto", "scsi"])
def test_a_disk_that_would_fail_reads_once_stopped_is_never_stopped(guest, scsi_debug, service, command):
    service.start(table(scsi_debug, verify=True, command=command), CLOCK)
    guest.run(read_command(scsi_debug.path))
    service.wait_for_status(scsi_debug, "problem", "allow_restart")
    service.let_time_pass()
    guest.run(f"sg_turs {scsi_debug.path}; {read_command(scsi_debug.path)}")

    # The danger is real.
    guest.run(f"sg_start -r --stop {scsi_debug.path}")
    assert "Input/output error" in guest.run(read_command(scsi_debug.path), status=1)


def test_a_disk_that_the_kernel_restarts_is_stopped_and_fails_no_read(guest, scsi_debug, service):
    guest.run(allow_restart(guest, scsi_debug))
    service.start(table(scsi_debug, verify=True))
    guest.run(f"dmesg --clear; {read_command(scsi_debug.path)}")
    stop, start = "cmd 1b 00 00 00 00", "cmd 1b 00 00 00 01"
    for _ in range(2):
        guest.wait_until(f"dmesg | grep '{stop}'")
        assert start in guest.run(f"dmesg --clear; {read_command(scsi_debug.path)}; dmesg")


def test_a_disk_whose_link_appears_after_the_start_is_picked_up(guest, service, spare, undo):
    add_rule(guest, undo, 'ACTION=="add", SUBSYSTEM=="scsi_disk", ATTR{allow_restart}="1"')
    service.start(table(spare))
    guest.plug(spare)
    assert guest.wait_for(spare, "stop") >= guest.times(spare, "read")[-1] + TIMEOUT_S


def test_budget_and_history_follow_a_disk_to_its_new_name_and_its_old_name_gets_no_command(guest, service, spare):
    service.start(table(USB, timeout_s=10, cycles_per_day=2), CLOCK)
    service.see_stop(USB)
    service.wait_for_status(USB, "state", "standby")
    old_name = guest.name_of(USB)
    guest.read(USB)
    service.wait_for_status(USB, "state", "spinning")
    guest.unplug(USB)
    guest.plug(spare)
    guest.run(allow_restart(guest, spare))
    guest.plug(USB)
    assert guest.name_of(spare) == old_name != guest.name_of(USB)
    assert any(period["stopped"] for period in service.wait_for_log(USB))

    wait_for(lambda: len(guest.times(USB, "stop")) == 2, "the budget's second stop")
    guest.read(USB)
    service.let_time_pass()
    service.let_time_pass()
    assert len(guest.times(USB, "stop")) == 2
    assert guest.times(spare, "stop") == guest.times(spare, "ata stop") == []
