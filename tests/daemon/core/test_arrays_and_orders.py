"""Disks that sleep together, and what a user can ask for."""

import errno
import time

import pytest
from disks import MUTE, periods, wakers
from machine import check_budget, check_replay

from spinwise.daemon.host.simulated import firmware
from spinwise.daemon.host.simulated.world import SimulatedPort
from spinwise.learner.records import Ending


def array(machine, count, **facts):
    return [machine.disk(f"sd{chr(97 + n)}", arrays=frozenset(["md0"]), spin_up_s=10, **facts) for n in range(count)]


def test_members_sleep_together_and_the_first_to_wake_wakes_the_rest(machine):
    members, loner = array(machine, 3), machine.disk("sdx")
    machine.start()
    for disk in members * 2:
        machine.use(disk, then=40)
    assert not any(disk.stops_s for disk in members)
    machine.wait(500.3)
    assert [len(disk.stops_s) for disk in members] == [1, 1, 1]
    machine.use(members[1], then=30)
    woke_s = [disk.wakes[0][0] for disk in members]
    assert max(woke_s) - min(woke_s) < 1
    assert loner.wakes == []
    for disk in members:
        assert machine.log(disk)[-1].spin_up_s == pytest.approx(10, abs=0.1)
        check_replay(machine.history(disk))


def test_at_most_four_spin_up_at_once(machine):
    members = array(machine, 9)
    machine.start()
    machine.wait(200)
    machine.use(members[0], then=50)
    woke_s = sorted(disk.wakes[0][0] for disk in members)
    assert woke_s[3] - woke_s[0] < 1
    assert all(later_s - sooner_s >= 10 for sooner_s, later_s in zip(woke_s, woke_s[4:], strict=False))


def test_a_group_stops_only_while_every_member_has_budget(machine):
    worn, fresh = machine.disk("sda"), machine.disk("sdb")
    machine.config["cycles_per_day"] = 4
    machine.start()
    for _ in range(3):
        machine.use(worn, then=100)
    machine.reload(group={"pair": {"disks": ["serial-sda", "/dev/sdb"]}})
    for _ in range(3):
        machine.use(fresh, then=100)
    assert (len(worn.stops_s), len(fresh.stops_s)) == (4, 2)
    machine.reload(group={})
    for _ in range(3):
        machine.use(worn, then=100)
    check_budget(worn.stops_s, 4)
    for disk in (worn, fresh):
        check_replay(machine.history(disk))


def test_an_array_that_is_rebuilding_is_left_alone(machine):
    members = array(machine, 2)
    members[1].rebuilding = True
    machine.start()
    machine.wait(3600)
    assert not any(disk.stops_s for disk in members)
    assert "rebuilt" in machine.status(members[0])["problem"]
    members[1].rebuilding = False
    machine.wait(700)
    assert all(disk.stops_s for disk in members)


def test_a_member_that_ignores_the_stop_gets_no_saving(machine):
    good, bad = array(machine, 2)
    bad.ata = "ignores"
    machine.start()
    for _ in range(6):
        machine.use(good, then=200)
    assert all(period.saved_s > 0 for period in machine.log(good))
    assert not any(period.stopped or period.saved_s for period in machine.log(bad))
    for disk in (good, bad):
        check_replay(machine.history(disk))


def test_a_hold_keeps_the_disk_spinning_until_the_last_holder_goes(machine):
    disk = machine.disk()
    machine.start()
    (first, answers), (second, _) = machine.order("hold", disk), machine.order("hold", disk)
    machine.use(disk, then=500)
    machine.withdraw(first)
    machine.wait(500)
    assert (answers, disk.stops_s) == ([(True, "")], [])
    assert machine.order("sleep", disk)[1] == [(False, "it is held awake")]
    machine.withdraw(second)
    machine.wait(3)
    assert len(disk.stops_s) == 1
    machine.use(disk, then=5)
    check_replay(machine.history(disk))


def test_a_hold_that_comes_in_the_middle_of_a_stop_calls_it_off(machine):
    disk = machine.disk()
    machine.start()
    machine.use(disk, then=50)
    respond = disk.respond
    disk.respond = lambda command: respond(command)._replace(took_s=5 if command.name == "SMART READ DATA" else 0)
    machine.wait(13)
    assert machine.status(disk)["budget_left"] < 23.1  # The stop has its token, and waits for the reading.
    machine.order("hold", disk)
    machine.wait(100)
    assert disk.stops_s == []


def test_a_hold_follows_its_disk_out_of_a_group(machine):
    first, held = array(machine, 2)
    machine.start()
    machine.order("hold", held)
    machine.host.unplug(first)
    machine.wait(500)
    assert held.stops_s == []


def test_sleep_and_wake_act_now_are_logged_and_count(machine):
    disk = machine.disk()
    machine.config |= {"policy": "never", "cycles_per_day": 1}
    machine.start()
    for _ in range(2):
        machine.use(disk, then=5)
        for verb in ("sleep", "wake"):
            _, answers = machine.order(verb, disk)
            machine.wait(10)
            assert (answers, disk.spinning) == ([(True, "")], verb == "wake")
    assert [period.ended_by for period in machine.log(disk) if period.stopped] == [Ending.WAKE] * 2
    assert machine.status(disk)["budget_left"] == pytest.approx(0, abs=0.01)
    check_replay(machine.history(disk))


def test_sleep_is_refused_with_a_request_in_flight(machine):
    disk = machine.disk(spin_up_s=30, spinning=False)
    machine.start()
    machine.use(disk, then=2)
    _, answers = machine.order("sleep", disk)
    machine.wait(20)
    assert (answers, disk.stops_s) == ([(False, "it is in use")], [])


def test_configured_hours_wake_the_disk_and_keep_it_awake(machine):
    disk = machine.disk()
    first, last = (time.strftime("%H:%M", time.localtime(machine.host.wall_s() + h * 3600)) for h in (1, 20))
    machine.config["awake_hours"] = [f"{first}-{last}"]
    machine.start()
    machine.wait(21 * 3600)
    assert disk.wakes == [(pytest.approx(7200, abs=30), "spinwise")]
    assert disk.stops_s == [pytest.approx(3660, abs=5), pytest.approx(21 * 3600, abs=30)]


def test_hours_awake_do_not_fight_the_disks_own_timer(either):
    disk, either.config["awake_hours"] = either.disk(standby_s=300), ["06:00-23:00"]
    either.start()
    either.use(disk, then=7200)
    assert len(disk.wakes) <= 1


def test_hours_awake_do_not_read_a_failing_disk_every_ten_seconds(either, monkeypatch):
    def fail(port):
        raise OSError(errno.EIO, "Input/output error")

    disk = either.disk()
    either.start()
    either.use(disk, then=100)
    monkeypatch.setattr(SimulatedPort, "wake", fail)
    either.reload(awake_hours=["06:00-23:00"])
    either.wait(3600)
    assert len(either.log(disk)) < 10


def test_hours_awake_do_not_fill_a_dry_runs_log(machine):
    disk, machine.config["awake_hours"] = machine.disk(), ["06:00-23:00"]
    machine.start(dry_run=True)
    machine.use(disk, then=100)
    disk.foreign(firmware.ata_cdb(0xE0), "hdparm")
    machine.wait(3600)
    assert len(machine.log(disk)) < 10


def test_an_order_to_sleep_does_not_wake_a_mute_disk_that_we_stopped(either):
    disk = either.disk(**MUTE)
    either.start()
    periods(either, disk, 1, idle_s=100)
    either.wait(300)
    _, answers = either.order("sleep", disk)
    either.wait(60)
    assert (answers, wakers(disk)) == ([(True, "")], ["user"])


def test_an_order_to_sleep_that_waits_behind_a_slow_wake_is_carried_out(either):
    disk = either.disk(spin_up_s=14)
    either.start()
    either.use(disk, then=300)
    (_, woken), (_, slept) = either.order("wake", disk), either.order("sleep", disk)
    either.wait(25)
    assert (woken, slept, len(disk.stops_s), disk.spinning) == ([(True, "")], [(True, "")], 2, False)
