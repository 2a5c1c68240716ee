"""Which wakes ban a disk or its array, and which do not."""

import pytest
from disks import SAS, periods

from spinwise.daemon.host.simulated.firmware import ata_cdb

SMART_READ_LOG = ata_cdb(0xB0, 0xD5)


def array(machine, count=2, **facts):
    return [machine.disk(f"sd{name}", arrays=frozenset(["md0"]), **facts) for name in "abcd"[:count]]


def test_an_array_that_loses_a_request_at_a_wake_is_not_stopped_again(either):
    sound, failing = array(either)
    failing.first_read = "fails"
    either.start()
    periods(either, sound, 4, idle_s=400)
    either.stop()
    either.start()
    periods(either, sound, 2, idle_s=400)
    assert (len(sound.stops_s), len(failing.stops_s)) == (1, 1)
    assert "a member of its array failed" in either.status(sound)["problem"]
    assert "a request failed" in either.status(failing)["problem"]
    failing.first_read = "works"
    either.order("clear", sound)
    either.wait(400)
    assert (sound.spinning, failing.spinning) == (False, False)


@pytest.mark.parametrize("restart", [False, True])
def test_the_last_member_of_a_mirror_that_lost_the_other_at_a_wake_is_not_stopped_again(machine, restart):
    """The array's own record shows the loss, though no counter does, and the two disks are no longer one group."""
    last, dropped = array(machine)
    machine.start()
    machine.use(last, then=400)
    if restart:
        machine.stop()
        machine.start()
    machine.use(last, then=5)
    last.missing_members = 1
    machine.host.unplug(dropped)
    machine.wait(20)
    assert "its array had lost a member" in machine.status(last)["problem"]
    periods(machine, last, 3, idle_s=400)
    assert len(last.stops_s) == 1


@pytest.mark.parametrize("shutdown", [False, True], ids=["restart", "shutdown"])
def test_an_array_that_loses_a_member_at_a_wake_that_the_service_did_not_see_out_is_not_stopped(machine, shutdown):
    last, dropped = array(machine, spin_up_s=9)
    machine.start()
    machine.use(last, then=400)
    if not shutdown:
        machine.use(last, then=1)
    machine.stop()
    machine.host.use(last)  # At a shutdown, the unmount wakes the array.
    machine.host.time_s += 15
    last.missing_members = 1
    machine.host.unplug(dropped)
    if shutdown:
        machine.reboot()
    machine.start()
    periods(machine, last, 3, idle_s=400)
    assert (len(last.stops_s), "its array had lost a member" in machine.status(last)["problem"]) == (1, True)
    machine.order("clear", last)
    machine.use(last, then=400)
    assert (last.spinning, machine.status(last)["problem"]) == (False, None)


def test_a_member_that_goes_while_the_service_is_off_is_not_put_down_to_a_wake_long_before(machine):
    last, dropped = array(machine)
    machine.config["policy"] = "fixed:600"
    machine.start()
    machine.use(last, then=1000)
    machine.use(last, then=400)
    machine.stop()
    last.missing_members = 1
    machine.host.unplug(dropped)
    machine.reboot()
    machine.start()
    machine.use(last, then=1000)
    assert (last.spinning, machine.status(last)["problem"]) == (False, None)


def test_an_array_that_was_degraded_before_its_stop_or_long_after_its_wake_is_still_stopped(machine):
    members = array(machine, 3, missing_members=1)
    machine.config["policy"] = "fixed:600"
    machine.start()
    machine.use(members[0], then=1000)
    machine.use(members[0], then=400)
    for disk in members:
        disk.missing_members = 2
    machine.wait(400)
    assert [(len(disk.stops_s), machine.status(disk)["problem"]) for disk in members] == [(2, None)] * 3


@pytest.mark.parametrize("facts", [{}, SAS], ids=["sata", "sas"])
@pytest.mark.parametrize("mishap", ["timeout", "reset"])
@pytest.mark.usefixtures("tried")
def test_a_fan_controller_reads_drivetemp_and_its_command_times_out_or_resets_the_disk(either, facts, mishap):
    disk = either.disk(spin_up_s=8, **facts)
    either.start()
    either.use(disk, then=200)
    if mishap == "timeout":
        either.host.play(disk.time_out(SMART_READ_LOG, "fancontrol"))
    else:
        disk.monitor("fancontrol")
        disk.reset("the kernel reset it")
    either.host.ring()
    either.wait(100)
    periods(either, disk, 3, idle_s=400)
    assert len(disk.stops_s) == 1
    assert "timed out or was reset" in either.status(disk)["problem"]


@pytest.mark.parametrize("rejections_end", [False, True], ids=["6.1", "6.12"])
def test_a_monitors_rejected_command_just_after_its_slow_one_is_no_timeout(either, rejections_end):
    disk = either.disk(spin_up_s=8, rejections_end=rejections_end)
    either.start()
    either.use(disk, then=200)
    disk.monitor()
    either.host.at(either.now_s + 8.001, lambda: disk.foreign(ata_cdb(0xEF, 0x05, 128), "smartd"))
    either.host.ring()
    either.wait(400)
    assert (disk.timeouts(), len(disk.stops_s), either.status(disk)["problem"]) == (1, 2, None)


def come_before_the_next_query(disk, commands):
    """Another program's commands come after the service's last look, and its query waits for their spin-up."""

    def respond(command):
        del disk.respond
        commands()
        return disk.respond(command)._replace(took_s=disk.spin_up_s)

    disk.respond = respond


@pytest.mark.parametrize("facts", [{}, SAS], ids=["sata", "sas"])
@pytest.mark.parametrize("mishap", ["timeout", "reset"])
@pytest.mark.parametrize("rejections_end", [False, True], ids=["6.1", "6.12"])
@pytest.mark.usefixtures("tried")
def test_harm_to_a_command_is_seen_while_a_power_query_waits_behind_it(either, facts, mishap, rejections_end):
    disk = either.disk(spin_up_s=8, rejections_end=rejections_end, **facts)
    either.start()
    either.use(disk, then=200)
    mishaps = {
        "timeout": lambda: either.host.play(disk.time_out(SMART_READ_LOG, "fancontrol")),
        "reset": lambda: (disk.monitor("fancontrol"), disk.reset("the kernel reset it")),
    }
    come_before_the_next_query(disk, mishaps[mishap])
    either.wait(600)
    assert len(disk.stops_s) == 1
    assert "timed out or was reset" in either.status(disk)["problem"]


@pytest.mark.parametrize("rejections_end", [False, True], ids=["6.1", "6.12"])
def test_a_monitors_rejected_command_while_a_power_query_waits_is_no_timeout(either, rejections_end):
    disk = either.disk(spin_up_s=8, rejections_end=rejections_end)
    either.start()
    either.use(disk, then=200)
    come_before_the_next_query(disk, lambda: (disk.monitor(), disk.foreign(ata_cdb(0xEF, 0x05, 128), "smartd")))
    either.wait(900)
    assert (disk.timeouts(), len(disk.stops_s), either.status(disk)["problem"]) == (1, 2, None)


def pull_and_plug_in_again(machine, disk, after_s):
    """Nothing makes the service look just before the disk goes."""
    machine.host.at(machine.now_s + after_s, lambda: machine.host.unplug(disk))
    machine.wait(after_s + 60)
    machine.host.replug(disk, disk.info.device)
    machine.use(disk, then=400)


@pytest.mark.parametrize("pulled_after_s", [0.2, 0.9, 2.7, 3.4])
@pytest.mark.parametrize("phase_s", [0.0, 0.35, 0.7])
def test_a_sleeping_usb_disk_is_unmounted_and_pulled_within_a_second(either, pulled_after_s, phase_s):
    """The unmount's write takes 2.5 s, and the disk is pulled just after its beginning or its end."""
    disk = either.disk(bus="usb", mounted=True)
    either.start()
    either.use(disk, then=200 + phase_s)
    disk.mounted = False
    either.host.use(disk, reads=0, writes=1)
    pull_and_plug_in_again(either, disk, pulled_after_s)
    assert (either.status(disk)["problem"], disk.spinning) == (None, False)


@pytest.mark.parametrize("spin_up_s", [5.4, 5.7, 6.0])
def test_a_usb_disk_is_pulled_just_after_the_write_that_woke_it_has_ended(either, spin_up_s):
    disk = either.disk(bus="usb", spin_up_s=spin_up_s)
    either.start()
    either.use(disk, then=200)
    either.use(disk, then=200)
    either.host.use(disk, reads=0, writes=1)
    pull_and_plug_in_again(either, disk, spin_up_s + 0.2)
    assert (either.status(disk)["problem"], disk.spinning) == (None, False)


@pytest.mark.parametrize("drops_after_s", [1.5, 30])
def test_a_mounted_disk_that_drops_off_its_bus_as_it_wakes_is_banned(either, drops_after_s):
    disk = either.disk(bus="usb", mounted=True, spin_up_s=6)
    either.start()
    either.use(disk, then=200)
    either.use(disk, then=200)
    disk.hangs = True
    either.host.use(disk)
    either.host.at(either.now_s + drops_after_s + 1, lambda: setattr(disk, "hangs", False))
    pull_and_plug_in_again(either, disk, drops_after_s)
    assert (disk.spinning, "dropped off its bus" in either.status(disk)["problem"]) == (True, True)
