"""A stop that is put off is tried again, and a disk's problem ends with its cause."""

import pytest
from disks import SAS, listen
from machine import DAY_S, check_budget, check_replay

from spinwise.daemon.host.simulated.firmware import ata_cdb
from spinwise.daemon.protocols.messages import ProgramResult


def array(machine):
    return [machine.disk(name, arrays=frozenset(["md0"])) for name in ("sda", "sdb")]


@pytest.mark.parametrize("cause", ["self-test", "rebuilt"])
def test_a_self_test_or_a_scrub_ends_and_the_disk_stays_in_use(either, cause):
    disk = either.disk(self_test_s=1800)
    either.start()
    either.use(disk, then=10)
    disk.rebuilding = cause == "rebuilt"
    if cause == "self-test":
        disk.foreign(ata_cdb(0xB0, 0xD4), "smartd")
    either.wait(1000)
    assert cause in either.status(disk)["problem"]
    either.every(20, lambda: either.host.use(disk))
    either.wait(1000)
    disk.rebuilding = False
    either.wait(700)
    assert (either.status(disk)["problem"], disk.stops_s) == (None, [])
    assert cause not in either.dirs.status.read_text().replace("self_test", "")


def test_a_problem_that_lasts_through_one_idle_period_is_announced_once(machine):
    disk = machine.disk(rebuilding=True)
    machine.start()
    told = listen(machine)
    machine.use(disk, then=5000)
    assert [event["event"] for event in told] == ["problem"]


def test_an_array_member_whose_stop_fails_is_tried_again_in_the_same_idle_period(either):
    sound, unlucky = array(either)
    unlucky.transport_errors = 2
    either.start()
    either.use(sound, then=36_000)
    assert (len(sound.stops_s), sound.wakes, unlucky.wakes) == (1, [], [])
    assert unlucky.stops_s == [pytest.approx(sound.stops_s[0] + 60 + 120, abs=5)]
    assert either.status(unlucky)["problem"] is None
    either.use(sound, then=20)
    assert either.log(unlucky)[-1].asleep_s == pytest.approx(36_000 - 240, abs=30)
    for disk in (sound, unlucky):
        check_replay(either.history(disk))


def test_a_member_that_rejects_its_stop_backs_off_and_costs_the_array_no_token(machine):
    sound, stubborn = array(machine)
    stubborn.ata, machine.config["cycles_per_day"] = "rejects", 4
    machine.start()
    machine.use(sound, then=4000)
    assert [name for _, name in stubborn.received].count("hdparm -y") == 7  # after 0, 1, 3, 7, 15, 31 and 63 minutes
    assert machine.status(sound)["budget_left"] == pytest.approx(3.2, abs=0.1)


def test_a_member_that_starts_again_after_each_stop_stays_within_the_budget(machine):
    sound, restless = array(machine)
    restless.on_stop, restless.spin_up_s = lambda: restless.start("itself"), 0.1
    machine.config["cycles_per_day"], machine.host.longest_skip_s = 2, 600
    machine.start()
    machine.use(sound, then=2 * DAY_S)
    assert (len(restless.stops_s) > 2, len(sound.stops_s)) == (True, 1)
    check_budget(restless.stops_s, 2)


def test_a_hold_keeps_a_member_that_missed_its_stop_spinning(machine):
    sound, unlucky = array(machine)
    unlucky.transport_errors = 1
    machine.start()
    machine.use(sound, then=80)
    machine.order("hold", unlucky)
    machine.wait(3000)
    assert unlucky.stops_s == []


@pytest.mark.usefixtures("tried")
def test_a_monitors_command_in_the_middle_of_the_reading_before_a_stop_delays_it_only_for_a_moment(either):
    disk = either.disk(**SAS)
    either.start()
    told = listen(either)
    either.use(disk, then=50)
    respond = disk.respond

    def with_a_monitor(command):
        if command.name != "REQUEST SENSE":
            disk.respond = respond
            disk.command(erred=True, by="smartd")
        return respond(command)

    disk.respond = with_a_monitor
    either.wait(30)
    assert (disk.respond, disk.spinning, [event["event"] for event in told]) == (respond, False, ["stop"])


def test_a_reading_that_is_lost_once_is_soon_made_again(machine):
    disk = machine.disk()
    machine.start()
    machine.use(disk, then=50)
    machine.host.faults["SMART READ DATA"] = ProgramResult(None, "")
    machine.wait(20)
    machine.host.faults.clear()
    assert disk.spinning
    machine.wait(60)
    assert not disk.spinning
