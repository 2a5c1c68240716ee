"""Disks and links that misbehave in small ways, and upsets in the middle of a stop. In simulated time."""

import random

import pytest
from disks import MUTE, SAS, UAS, credited_s, periods
from machine import check_replay, truly_asleep_s

from spinwise.daemon.host.interface import Order, Signal
from spinwise.daemon.host.simulated import firmware
from spinwise.daemon.protocols.messages import Response

UPSETS = [
    "use",
    "use",
    "monitor",
    "read_sysfs",
    "suspend",
    "unplug",
    "reload",
    "regroup",
    "manage_or_not",
    "sleep",
    "sleep",
    "wake",
    "clear",
    "restart",
]


def wakers(disk):
    return {by for _, by in disk.wakes}


def intercept(disk, change):
    respond = disk.respond
    disk.respond = lambda command: change(command, respond(command))


def cached(machine, disk, **request):
    start, disk.start = disk.start, lambda by: None
    machine.host.use(disk, **request)
    disk.start = start


def test_unplug_just_before_a_review(machine):
    disk = machine.disk()
    machine.every(100, lambda: disk.monitor())
    machine.start()
    machine.use(disk, then=450)
    assert machine.status(disk)["shown"]["monitor_wakes"] == 2
    del machine.host.plugged[disk.info.device]  # udev has yet to say so
    machine.host.at(machine.now_s + 10, lambda: None)
    machine.host.time_s += 10  # the next turn is a review's
    machine.wait(5)
    assert machine.status()["disks"] == []


@pytest.mark.usefixtures("either")
def test_self_test_behind_a_bridge_that_swallows_ata_stops(machine):
    disk = machine.disk(bus="usb", ata="ignores", reports_sense=True)
    machine.start()
    periods(machine, disk, 6, idle_s=1000)
    disk.foreign(firmware.ata_cdb(0xB0, 0xD4), "smartd")
    assert disk.self_test_until_s > machine.now_s + 200
    disk.monitor()
    machine.wait(200)
    assert disk.harm == []


def test_self_test_and_one_aborted_command(machine):
    disk, fail = machine.disk(self_test_until_s=machine.now_s + 7200), []
    lost = Response(2, firmware.sense(0xB, 0x47))  # a CRC error on the link
    intercept(disk, lambda c, r: fail.pop() if fail and c.name == "SMART READ DATA" else r)
    machine.start()
    machine.use(disk, then=200)
    fail.append(lost)
    machine.wait(700)
    assert disk.harm == []


@pytest.mark.parametrize("facts", [{}, {"bus": "usb"}, SAS])
def test_it_spins_down_two_seconds_after_the_command(brisk, facts):
    disk = brisk.disk(**facts)
    stop = disk.stop
    disk.stop = lambda **how: brisk.host.at(brisk.now_s + 2, lambda: disk.spinning and stop(**how))
    brisk.start()
    periods(brisk, disk, 5)
    got = (len(disk.stops_s), round(credited_s(brisk, disk)), round(truly_asleep_s(disk, brisk.now_s)))
    assert got[0] >= 4 and got[1] >= 0.7 * got[2], (got, brisk.status(disk)["problem"], wakers(disk))


@pytest.mark.parametrize("facts", [{}, {"bus": "usb"}, SAS])
def test_it_answers_standby_late(brisk, facts):
    disk = brisk.disk(**facts)
    intercept(disk, lambda c, r: r if disk.spinning else r._replace(took_s=2.5))
    brisk.start()
    periods(brisk, disk, 5)
    got = (len(disk.stops_s), round(credited_s(brisk, disk)), round(truly_asleep_s(disk, brisk.now_s)))
    assert got[0] >= 4 and got[1] >= 0.7 * got[2], (got, brisk.status(disk)["problem"], wakers(disk))


@pytest.mark.parametrize("facts", [{"sense_format": "none"}, MUTE])
def test_no_dialect_tells_and_a_monitor_wakes_it(brisk, facts):
    disk = brisk.disk(**facts)
    intercept(disk, lambda c, r: Response(0, data=bytes(252)) if c.name == "REQUEST SENSE" else r)
    brisk.start()
    periods(brisk, disk, 3)
    brisk.wait(60)
    brisk.host.at(brisk.now_s, disk.monitor)
    brisk.wait(120)
    assert not disk.spinning, brisk.status(disk)["problem"]


@pytest.mark.parametrize("facts", [MUTE, UAS | {"log_pages": True}])
def test_own_timer_on_a_disk_that_cannot_be_asked(machine, facts):
    disk = machine.disk(**facts)
    machine.start()
    machine.use(disk, then=40)
    disk.spinning = False
    machine.wait(100)
    assert wakers(disk) == set()


@pytest.mark.parametrize("facts", [{"bus": "usb"}, {}, SAS])
def test_own_timer_before_the_first_stop_after_a_boot(machine, facts):
    disk = machine.disk(**facts)
    machine.host.boot()
    machine.start()
    machine.wait(40)
    disk.spinning = False
    machine.wait(100)
    assert wakers(disk) == set()


def test_a_timeout_long_after_a_good_wake_is_no_ban(machine):
    disk = machine.disk()
    machine.start()
    periods(machine, disk, 1, idle_s=200)
    periods(machine, disk, 100, idle_s=30)
    disk.resets += 1  # say, somebody's smartctl timed out, 50 minutes after the wake
    periods(machine, disk, 30, idle_s=30)
    assert machine.status(disk)["shown"]["harm"] is None


def test_a_timeout_early_in_a_sleep_is_no_ban(machine):
    disk = machine.disk()
    machine.start()
    machine.use(disk, then=200)
    disk.resets += 1  # one of our questions was lost, which iotmo_cnt counts
    machine.wait(3000)
    machine.use(disk, then=20)
    assert machine.status(disk)["shown"]["harm"] is None


def test_a_failed_first_read_among_writes_that_succeed(machine):
    disk = machine.disk(first_read="fails")
    machine.start()
    machine.use(disk, then=200)
    machine.host.use(disk)
    machine.host.use(disk, reads=0, writes=2)
    machine.wait(200)
    assert len(disk.stops_s) == 1


def test_a_failed_read_after_one_from_the_cache(machine):
    disk = machine.disk(first_read="fails")
    machine.start()
    machine.use(disk, then=200)
    disk.first_read = "works"
    cached(machine, disk)
    disk.first_read = "fails"
    machine.wait(5)
    machine.use(disk, then=200)
    assert (disk.harm, len(disk.stops_s)) == (["a read failed"], 1)


@pytest.mark.parametrize("facts", [{}, SAS])
def test_a_stuck_odometer_and_a_monitor(brisk, facts):
    disk = brisk.disk(**facts)
    start = disk.start
    disk.start = lambda by: (start(by), setattr(disk, "starts", 7))[0]
    disk.starts = 7
    brisk.start()
    periods(brisk, disk, 3)
    brisk.wait(3000)
    brisk.host.at(brisk.now_s, disk.monitor)
    brisk.wait(25)
    got = (round(credited_s(brisk, disk)), round(truly_asleep_s(disk, brisk.now_s)), brisk.status(disk)["problem"])
    assert got[0] >= 0.7 * got[1], got


@pytest.mark.parametrize(("facts", "what"), [({}, {}), (MUTE, {"reads": 0, "writes": 1, "sectors": 0})])
def test_three_requests_that_need_no_platters(machine, facts, what):
    disk = machine.disk(**facts)
    machine.start()
    periods(machine, disk, 2, idle_s=200)
    machine.wait(1000)
    for _ in range(3):
        cached(machine, disk, **what)  # a cached read, or `sync` with nothing dirty
        machine.wait(1000)
    assert wakers(disk) == {"user"}, (credited_s(machine, disk), machine.status(disk)["problem"])


@pytest.mark.parametrize("seed", [0, 1, 28, 39, 49, 90, 107, 113, 135])
def test_upsets_at_any_turn_leave_no_harm_and_a_log_that_replays(machine, seed):
    chance, host = random.Random(seed), machine.host
    machine.config |= {"policy": "fixed:20", "min_timeout_s": 20, "cycles_per_day": 1000}
    kinds = [{}, SAS, UAS | {"reports_sense": True}, {"bus": "usb"}, {"bus": "loop"}]
    array = {"arrays": frozenset(["md0"])} if seed % 2 else {}
    disks = [machine.disk(f"sd{n}", **chance.choice(kinds), **array) for n in "ab"]
    machine.config["disk"] = {d.info.identity: {"manage": True} for d in disks}
    for disk in disks:
        intercept(disk, lambda c, r: r._replace(took_s=r.took_s + chance.choice([0, 0, 0, 0.5, 1.5])))
    if seed % 5 == 0:
        host.state_disk, host.save_s = disks[0], 0.3
    machine.start()
    story = []

    def upset():
        disk = chance.choice(disks)
        what = chance.choice(UPSETS)
        story.append((round(machine.now_s, 2), what, disk.info.device))
        if disk.info.device not in host.plugged:
            host.replug(disk, disk.info.device)
        elif what == "use":
            host.use(disk)
        elif what == "monitor":
            disk.monitor()
        elif what == "read_sysfs":
            disk.command(erred=True)
        elif what == "suspend":
            host.suspend(100)
        elif what == "unplug" and disk is not host.state_disk:
            del host.plugged[disk.info.device]
            host.at(host.time_s + chance.choice([0, 2]), lambda: host.news.append(Signal.RESCAN))
        elif what in ("reload", "regroup", "manage_or_not"):
            if what == "regroup":
                machine.config["group"] = chance.choice([{}, {"g": {"disks": [d.info.identity for d in disks]}}])
            if what == "manage_or_not":
                machine.config["disk"][disk.info.identity]["manage"] = chance.random() < 0.7
            host.news.append(Signal.RELOAD)
        elif what == "restart":
            machine.stop()
            machine.start()
        elif what != "unplug":
            host.news.append(Order(what, disk.info.device, lambda done, why: None))

    began_s, turns = machine.now_s, 0
    while machine.now_s < began_s + 900:
        busy = any(managed.state.at_work for managed in machine.service.roster.groups)
        if chance.random() < (0.1 if busy else 0.05):
            upset()
        machine.service.turn()
        turns += 1
        assert turns < 5000, story[-5:]
    for disk in disks:
        if disk.info.device not in host.plugged:
            host.replug(disk, disk.info.device)
        machine.config["disk"][disk.info.identity]["manage"] = True
    machine.reload()
    machine.wait(30)
    for disk in disks:
        machine.order("clear", disk)
        machine.use(disk)
    machine.wait(800)
    for disk in disks:
        assert disk.harm == [], story
        problem = machine.status(disk)["problem"] or ""
        # Only runtime PM stops this kind, and the kernel would log that to the disk itself.
        exempt = disk is host.state_disk and disk.reports_sense and disk.info.bus == "usb"
        assert (disk.spinning, "journal is on another disk" in problem) == (exempt, exempt), (problem, story[-5:])
        check_replay(machine.history(disk))
