"""Disks that come and go. QEMU's SCSI and USB disks reject ATA commands."""

import pytest
from guest import SPARE, USB, wait_for
from installed import CLOCK, TIMEOUT_S, table

pytestmark = [pytest.mark.vm, pytest.mark.xdist_group("disks")]


@pytest.fixture
def spare(guest):
    yield SPARE
    if guest.succeeds(f"test -e {SPARE.path}"):
        guest.unplug(SPARE)


def test_a_disk_whose_link_appears_after_the_start_is_picked_up(guest, service, spare):
    service.start(table(spare))
    guest.plug(spare)
    assert guest.run(f"cat /sys/block/{guest.name_of(spare)}/device/scsi_disk/*/allow_restart") == "1"
    stop_s = guest.wait_for(spare, "stop")  # which is a trial, so a read follows it at once
    assert stop_s >= max(at_s for at_s in guest.times(spare, "read") if at_s < stop_s) + TIMEOUT_S


def test_budget_and_history_follow_a_disk_to_its_new_name_and_its_old_name_gets_no_command(guest, service, spare):
    service.start(table(USB, timeout_s=10, cycles_per_day=2), CLOCK)
    service.see_stop(USB)
    service.wait_for_status(USB, "state", "standby")
    old_name = guest.name_of(USB)
    guest.read(USB)
    service.wait_for_status(USB, "state", "spinning")
    guest.unplug(USB)
    guest.plug(spare)
    guest.plug(USB)
    assert guest.name_of(spare) == old_name != guest.name_of(USB)
    assert any(period["stopped"] for period in service.wait_for_log(USB))

    wait_for(lambda: len(guest.times(USB, "stop")) == 2, "the budget's second stop")
    guest.read(USB)
    service.let_time_pass()
    service.let_time_pass()
    assert len(guest.times(USB, "stop")) == 2
    assert guest.times(spare, "stop") == guest.times(spare, "ata stop") == []
