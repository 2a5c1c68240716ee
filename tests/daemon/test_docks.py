"""Backup disks that take turns in a USB dock, which shows its own serial number for each of them."""

from dataclasses import replace

import pytest
from disks import listen, wait_as_a_job, wakers
from machine import DAY_S, check_budget, check_replay

from spinwise.admin.events.topics import Topics
from spinwise.admin.log.history import read_histories
from spinwise.admin.metrics import metrics_text
from spinwise.daemon.core.power_probe import READ_EVERY_S
from spinwise.daemon.host.interface import Signal
from spinwise.daemon.host.simulated.firmware import JMICRON, ata_cdb
from spinwise.daemon.protocols.messages import ProgramResult, Response

CHECK_POWER, STANDBY_NOW = ata_cdb(0xE5), ata_cdb(0xE0)
DISKS = {
    "MONDAY": {"starts": 300, "hours": 900, "label": "monday"},
    "FRIDAY": {"starts": 2300, "hours": 7000, "reallocated": 8, "label": "friday"},
    "SUNDAY": {"starts": 1200, "hours": 3000, "label": "sunday"},
}


class Shelf:
    """The disks, and the docks that they are put in."""

    def __init__(self, machine, readable=True):
        self._machine, self._readable = machine, readable

    def take(self, name, **facts):
        facts = DISKS[name] | {"stated_serial": name if self._readable else ""} | facts
        disk = self._machine.disk("sdz", bus="usb", **facts)
        self._machine.host.unplug(disk)
        return disk

    def put_in(self, disk, dock="DOCK", device="/dev/sda", then=5, also_named=()):
        host = self._machine.host
        if device in host.plugged:
            host.unplug(host.plugged[device])
        disk.info = replace(disk.info, identity=dock, names=frozenset({dock, *also_named}))
        host.replug(disk, device)
        if then:
            self._machine.wait(then)
        return disk


@pytest.fixture
def shelf(machine):
    return Shelf(machine)


@pytest.fixture(params=["by serial number", "by odometer"])
def any_shelf(request, machine):
    return Shelf(machine, readable=request.param == "by serial number")


def use(machine, disk, times=1):
    for _ in range(times):
        machine.use(disk, then=100)


def swap_unnoticed(disk, other):
    """The kernel sees no new device, so one simulated disk plays both."""
    for fact in ("stated_serial", "starts", "hours", "reallocated"):
        ours, theirs = getattr(disk, fact), getattr(other, fact)
        setattr(disk, fact, theirs)
        setattr(other, fact, ours)


def stops_in_the_log(machine):
    histories = read_histories(machine.dirs)
    for history in histories:
        check_replay(history)
    return {history.label: sum(period.stopped for period in history.periods) for history in histories}


def test_three_disks_take_turns_and_each_has_its_own_history(machine, any_shelf):
    disks, identities = [any_shelf.take(name) for name in DISKS], {}
    machine.start()
    told = listen(machine)
    for _ in range(3):
        for turns, disk in enumerate(disks, 1):
            use(machine, any_shelf.put_in(disk), turns)
            status = machine.status(disk)
            assert (status["problem"], status["stops_total"]) == (None, len(disk.stops_s))
            assert identities.setdefault(disk, status["identity"]) == status["identity"]
            machine.wait(DAY_S / 4)
    assert (len(set(identities.values())), identities[disks[0]]) == (3, "DOCK")
    assert {event["event"] for event in told} == {"stop", "wake"}
    assert stops_in_the_log(machine) == {"monday": 3, "friday": 6, "sunday": 9}
    assert {by for disk in disks for by in wakers(disk)} == {"user"}


@pytest.mark.parametrize("restart", [False, True])
def test_no_swap_gains_a_token_and_no_disk_spends_anothers(machine, any_shelf, restart):
    disks = [any_shelf.take(name) for name in ("MONDAY", "FRIDAY")]
    machine.config["disk"] = {"DOCK": {"cycles_per_day": 3}}
    machine.start()
    for disk in disks * 4:
        use(machine, any_shelf.put_in(disk), 2)
        if restart:
            machine.stop()
            machine.start()
    assert [len(disk.stops_s) for disk in disks] == [3, 3]


def test_a_disk_takes_its_budget_to_another_dock_and_its_old_dock_takes_another(machine, shelf):
    monday, friday = shelf.take("MONDAY"), shelf.take("FRIDAY")
    machine.config["cycles_per_day"] = 2
    machine.start()
    use(machine, shelf.put_in(monday), 2)
    machine.host.unplug(monday)
    use(machine, shelf.put_in(monday, "OTHER", "/dev/sdb"), 2)
    use(machine, shelf.put_in(friday), 1)
    assert [machine.status(disk)["identity"] for disk in (monday, friday)] == ["DOCK", "FRIDAY"]
    use(machine, shelf.put_in(monday, "0x5000", "/dev/sdb", also_named=["MONDAY"]), 2)  # udev can read this one
    assert machine.status(monday)["identity"] == "DOCK"
    check_budget(monday.stops_s, 2)
    assert stops_in_the_log(machine) == {"monday": 2, "friday": 1}


def test_two_disks_that_give_one_serial_number_stay_two(machine, shelf):
    one, other = shelf.take("MONDAY", stated_serial="0123"), shelf.take("FRIDAY", stated_serial="0123")
    machine.start()
    for _ in range(2):
        use(machine, shelf.put_in(one))
        use(machine, shelf.put_in(other, "OTHER", "/dev/sdb"))
    assert stops_in_the_log(machine) == {"monday": 2, "friday": 2}


def test_a_ban_stays_with_the_disk_that_earned_it(machine, any_shelf):
    faulty, sound = any_shelf.take("MONDAY", first_read="fails"), any_shelf.take("FRIDAY")
    machine.start()
    use(machine, any_shelf.put_in(faulty), 2)
    told = listen(machine)
    use(machine, any_shelf.put_in(sound), 2)
    assert [event for event in told if event["problem"]] == []
    use(machine, any_shelf.put_in(faulty), 2)
    assert (len(faulty.stops_s), len(sound.stops_s)) == (1, 2)
    assert "no longer stopped" in machine.status(faulty)["problem"]


def test_a_hold_stays_with_its_disk(machine, shelf):
    held, other = shelf.take("MONDAY"), shelf.take("FRIDAY")
    machine.start()
    machine.order("hold", shelf.put_in(held))
    use(machine, shelf.put_in(other))
    use(machine, shelf.put_in(held))
    assert (len(held.stops_s), len(other.stops_s)) == (0, 1)


def test_a_hold_that_comes_before_the_first_reading_is_for_the_disk_in_the_dock(machine, shelf):
    last, held = shelf.take("MONDAY"), shelf.take("FRIDAY")
    machine.start()
    shelf.put_in(last)
    machine.host.faults["IDENTIFY DEVICE"] = ProgramResult(None, "")
    machine.order("hold", shelf.put_in(held))
    assert machine.status(held)["identity"] == "DOCK"
    machine.host.faults.clear()
    use(machine, held, 10)
    assert machine.status(held)["identity"] == "FRIDAY"
    use(machine, shelf.put_in(last))
    assert (len(held.stops_s), len(last.stops_s)) == (0, 1)


def test_a_job_waits_for_its_own_disk_to_come_back(machine, shelf):
    awaited, other = shelf.take("MONDAY"), shelf.take("FRIDAY")
    machine.start()
    use(machine, shelf.put_in(awaited))
    told = wait_as_a_job(machine, awaited)
    machine.wait(1)
    use(machine, shelf.put_in(other), 2)
    assert {news["disks"]["DOCK"]["asleep"] for news in told} == {True}
    shelf.put_in(awaited)
    assert told[-1]["disks"]["DOCK"]["asleep"] is False


def test_the_names_in_mqtt_and_the_metrics_follow_the_disk(machine, shelf):
    machine.start()
    for name, identity, sectors in (("MONDAY", "DOCK", 0), ("FRIDAY", "FRIDAY", 8), ("MONDAY", "DOCK", 0)):
        shelf.put_in(shelf.take(name))
        status = machine.status()
        assert Topics("nas", "1").retained(status)[f"spinwise/nas/{identity}/reallocated"] == str(sectors)
        assert f'reallocated_sectors{{device="/dev/sda",disk="{identity}"' in metrics_text(status)


def test_a_disk_whose_serial_number_is_lost_on_the_way_is_not_stopped_until_it_is_read(machine, shelf):
    last, new = shelf.take("MONDAY"), shelf.take("FRIDAY", starts=310, hours=900)  # its odometer would pass
    machine.start()
    use(machine, shelf.put_in(last))
    told, machine.host.faults["IDENTIFY DEVICE"] = listen(machine), ProgramResult(None, "")
    use(machine, shelf.put_in(new), 3)
    assert new.stops_s == []
    machine.host.faults.clear()
    use(machine, new, 10)
    assert stops_in_the_log(machine) == {"monday": 1, "friday": len(new.stops_s)}
    assert new.stops_s
    assert "health" not in [event["event"] for event in told]


@pytest.mark.parametrize("busy_s", [1, 100, 1500])
@pytest.mark.parametrize("replug", [True, False])
def test_a_disk_that_cannot_be_read_while_it_is_busy_does_not_spin_on_the_last_disks_empty_budget(
    machine, shelf, replug, busy_s
):
    last, new = shelf.take("MONDAY"), shelf.take("FRIDAY")
    machine.config["cycles_per_day"] = 2
    machine.start()
    use(machine, shelf.put_in(last), 2)
    machine.host.faults["IDENTIFY DEVICE"] = ProgramResult(None, "")
    if replug:
        disk = shelf.put_in(new, then=0)
    else:
        swap_unnoticed(disk := last, new)
        machine.use(disk, then=disk.spin_up_s)
    for _ in range(busy_s):
        machine.use(disk, then=1)
    machine.host.faults.clear()
    machine.wait(100)
    assert (machine.status(disk)["identity"], disk.spinning) == ("FRIDAY", False)


def miss_a_reading_and_raise_a_doubt(machine, shelf, command, **facts):
    """Without tracing, a command that comes with the last request may have been a stop."""
    machine.untraced()
    machine.config["cycles_per_day"] = 2
    machine.start()
    use(machine, shelf.put_in(shelf.take("MONDAY", **facts)), 2)
    machine.host.faults["IDENTIFY DEVICE"] = ProgramResult(None, "")
    disk = shelf.put_in(shelf.take("FRIDAY", **facts), then=0)
    machine.use(disk, then=1)
    machine.use(disk, then=1)
    machine.host.faults.clear()
    machine.host.use(disk)
    disk.foreign(command, "hdparm")
    machine.wait(100)
    return disk


def test_a_missed_reading_is_repeated_once_the_disk_has_said_that_it_spins(machine, shelf):
    disk = miss_a_reading_and_raise_a_doubt(machine, shelf, CHECK_POWER)
    assert (machine.status(disk)["identity"], disk.spinning) == ("FRIDAY", False)


@pytest.mark.parametrize("facts", [{}, {"sense_format": "none"}, {"asking_wakes": "slowly"}])
def test_the_repeat_of_a_missed_reading_wakes_no_disk(machine, shelf, facts):
    disk = miss_a_reading_and_raise_a_doubt(machine, shelf, STANDBY_NOW, **facts)
    assert (disk.spinning, disk.wakes) == (False, [])


def test_a_disk_that_never_answers_is_not_read_after_each_burst(machine, shelf, monkeypatch):
    """Behind some bridges each reading ends in a timeout and a reset."""
    disk, sent = shelf.take("MONDAY"), []
    answer = disk.respond

    def respond(command):
        sent.append(command.name)
        return Response(None) if command.name == "IDENTIFY DEVICE" else answer(command)

    monkeypatch.setattr(disk, "respond", respond)
    machine.config["policy"] = "never"
    machine.start()
    shelf.put_in(disk)
    for _ in range(100):
        machine.use(disk, then=20)
    assert sent.count("IDENTIFY DEVICE") == 2 + 2000 // READ_EVERY_S  # the first, its repeat, and the routine ones


def test_a_disk_that_is_found_at_low_rpm_is_not_stopped_before_it_is_read(machine, shelf):
    last, new = shelf.take("MONDAY"), shelf.take("FRIDAY", has_idle_c=True)
    machine.start()
    use(machine, shelf.put_in(last), 2)
    machine.stop()
    shelf.put_in(new, then=0).slow_down("its own timer")
    machine.start()
    machine.wait(3000)
    assert (machine.status(new)["slow"], new.stops_s, new.speed_ups) == (True, [], [])


@pytest.mark.parametrize("reboot", [False, True])
@pytest.mark.parametrize("swapped", [False, True])
def test_the_service_starts_while_the_disk_in_the_dock_sleeps(machine, shelf, reboot, swapped):
    first, last = shelf.take("MONDAY"), shelf.take("FRIDAY")
    machine.start()
    use(machine, shelf.put_in(first), 2)
    use(machine, shelf.put_in(last), 2)
    machine.stop()
    if reboot:
        machine.reboot()
    disk = shelf.put_in(first, then=0) if swapped else last
    disk.power_on(spinning=False)
    machine.host.time_s += 700
    wakes = len(disk.wakes)
    machine.start()
    machine.wait(5000)
    assert len(disk.wakes) == wakes
    use(machine, disk)
    assert machine.status(disk)["identity"] == ("DOCK" if swapped else "FRIDAY")
    assert stops_in_the_log(machine) == {"monday": len(first.stops_s), "friday": len(last.stops_s)}
    long_periods = [
        period for period in read_histories(machine.dirs, "FRIDAY")[0].periods if period.end_s > period.start_s + 4000
    ]
    assert len(long_periods) == (0 if swapped else 1)


def test_a_dock_that_stays_plugged_in_and_is_empty_for_a_while(machine, any_shelf):
    monday, friday = any_shelf.take("MONDAY"), any_shelf.take("FRIDAY")
    machine.start()
    use(machine, any_shelf.put_in(monday), 2)
    full = monday.info
    monday.info = replace(full, empty=True)
    machine.host.news.append(Signal.RESCAN)
    machine.wait(30)
    machine.host.plugged[full.device], friday.info = friday, replace(full, label="friday")
    machine.host.news.append(Signal.RESCAN)
    machine.wait(100)
    assert stops_in_the_log(machine) == {"monday": 2, "friday": 1}


@pytest.mark.parametrize("first_read", ["works", "resets"])
def test_a_swap_that_the_kernel_does_not_notice(machine, any_shelf, first_read):
    """The new disk may answer its first request by saying that it was powered on."""
    disk, other = any_shelf.take("MONDAY"), any_shelf.take("FRIDAY")

    machine.start()
    told = listen(machine)
    use(machine, any_shelf.put_in(disk), 2)
    swap_unnoticed(disk, other)
    disk.first_read = first_read
    machine.use(disk, then=30)
    disk.first_read = "works"
    machine.wait(100)
    second = machine.status(disk)
    swap_unnoticed(disk, other)
    use(machine, disk)
    first = machine.status(disk)
    assert (first["identity"], first["stops_total"], first["problem"], second["stops_total"]) == ("DOCK", 3, None, 1)
    assert "health" not in [event["event"] for event in told]


@pytest.mark.parametrize("order", [("MONDAY", "FRIDAY"), ("FRIDAY", "MONDAY")])
def test_what_an_earlier_release_stored_under_the_dock_stays_with_the_disk_that_it_last_read(machine, shelf, order):
    """That release took both disks for one, which started by itself so often that it could afford no stop."""
    disks = {name: shelf.take(name, stated_serial="", hours=None) for name in order}
    with pytest.MonkeyPatch.context() as earlier_release:
        earlier_release.setattr("spinwise.daemon.roster.Roster.identify", lambda self, disk, *_: disk.info.identity)
        machine.start()
        use(machine, shelf.put_in(disks["MONDAY"]), 2)
        use(machine, shelf.put_in(disks["FRIDAY"]), 2)
        assert disks["FRIDAY"].stops_s == []
        machine.stop()
    machine.start()
    for name in order:
        disks[name].stated_serial = name
    for name in order:
        use(machine, shelf.put_in(disks[name]))
        assert machine.status(disks[name])["identity"] == {"FRIDAY": "DOCK", "MONDAY": "MONDAY"}[name]
        machine.wait(4000)  # a budget of no stops has left the bucket empty
        assert not disks[name].spinning


def test_a_disk_that_is_left_alone_does_not_keep_the_next_from_being_read(machine, shelf):
    solid, excluded = shelf.take("MONDAY", rpm=None, stated_rpm=0), shelf.take("FRIDAY", rpm=None)
    hard = shelf.take("SUNDAY", rpm=None)
    machine.config["disk"] = {"FRIDAY": {"manage": False}}
    machine.start()
    for disk in (solid, hard, excluded, hard, solid, excluded):
        use(machine, shelf.put_in(disk))
    assert [len(disk.stops_s) for disk in (solid, excluded, hard)] == [0, 0, 2]


def test_smartctl_reads_the_serial_number_behind_a_bridge_with_its_makers_own_pass_through(machine, shelf):
    disks = [shelf.take(name, carrier=JMICRON, starts=300, hours=900) for name in ("MONDAY", "FRIDAY")]
    machine.host.has_smartctl = True
    machine.start()
    for disk in disks * 2:
        use(machine, shelf.put_in(disk))
    assert stops_in_the_log(machine) == {"monday": 2, "friday": 2}


def test_one_disk_that_was_used_elsewhere_for_a_week_stays_itself(machine, any_shelf):
    disk = any_shelf.take("MONDAY")
    machine.start()
    use(machine, any_shelf.put_in(disk))
    machine.stop()
    machine.reboot()
    disk.starts, disk.hours = disk.starts + 7 * 50, disk.hours + 7 * 24
    machine.start()
    status = machine.status(any_shelf.put_in(disk))
    assert (status["identity"], status["health"]["starts"], status["stops_total"]) == ("DOCK", disk.starts, 1)
