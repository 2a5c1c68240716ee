"""What goes wrong for users of spin-down tools, in simulated time. The simulated disk is the witness."""

import pytest
from machine import DAY_S, Machine, check_budget, check_replay

from spinwise.daemon.host.interface import Signal
from spinwise.learner.records import Ending, Outcome


def smart_poll(disk):
    disk.command()
    disk.command(sectors=1)


def sent(disk, words):
    return [at_s for at_s, command in disk.received if command == words]


def test_an_idle_disk_is_stopped_once_and_the_log_says_so(machine):
    disk = machine.disk(inches=3.5, spin_up_s=8)
    machine.start()
    machine.use(disk, then=1000)
    assert machine.status(disk)["state"] == "standby"
    machine.use(disk, then=20)
    [period] = machine.log(disk)
    assert disk.stops_s == [pytest.approx(3660, abs=2)]
    assert (period.outcome, period.timeout_s) == (Outcome.STOPPED, 60)
    assert period.idle_s == pytest.approx(1000, abs=2)
    assert period.spin_up_s == pytest.approx(8, abs=0.1)
    assert machine.status(disk)["saved_wh"] == [pytest.approx((940 - 54) * (6.98 - 1.47) / 3600, rel=0.01)] * 2
    assert {"READY", "STATUS"} <= machine.host.notified


def test_a_monitor_reads_the_temperature_every_minute(machine):
    disk = machine.disk()
    machine.config["policy"] = "fixed:300"
    machine.every(60, lambda: smart_poll(disk))
    machine.start()
    machine.use(disk, then=3630)
    machine.use(disk, then=10)
    assert len(disk.stops_s) == 1
    assert [round(period.idle_s, -1) for period in machine.log(disk)] == [3630]


@pytest.mark.parametrize("sectors", [1, 8])
def test_a_disk_passed_whole_to_a_virtual_machine(machine, sectors):
    disk = machine.disk()
    machine.every(45, lambda: disk.request(sectors=sectors))
    machine.every(60, lambda: smart_poll(disk))
    machine.start()
    machine.wait(3600)
    assert disk.stops_s == []


def test_a_smart_query_spins_the_disk_up_and_moves_no_counter(machine):
    disk = machine.disk()
    machine.config["cycles_per_day"] = 5
    machine.every(1800, disk.monitor)
    machine.start()
    machine.use(disk, then=DAY_S)
    log = machine.log(disk)
    assert 8 <= len(disk.stops_s) <= 10
    check_budget(disk.stops_s, 5)
    assert [period.ended_by for period in log if period.stopped] == [Ending.COMMAND] * len(disk.wakes)
    really_asleep_s = sum(woke_s - stop_s for stop_s, (woke_s, _) in zip(disk.stops_s, disk.wakes, strict=False))
    assert 0.95 * really_asleep_s < sum(period.asleep_s for period in log) <= really_asleep_s


def test_a_stop_that_is_taken_on_trust_is_not_refuted_by_an_odometer_that_stands_still(machine):
    disk = machine.disk(obeys=lambda: False)
    machine.config |= {"verify": False}
    machine.start()
    for _ in range(4):
        machine.use(disk, then=1000)
    assert [period.stopped for period in machine.log(disk)] == [True] * 3
    assert machine.status(disk)["problem"] is None


@pytest.mark.parametrize("self_test_check", [False, True])
def test_a_query_to_a_disk_that_cannot_be_asked_ends_the_saving(machine, self_test_check):
    machine.untraced()
    machine.watched = True  # The odometer is read only after a request that is seen at once.
    disk = machine.disk()
    machine.config |= {"verify": False, "self_test_check": self_test_check}
    machine.start()
    machine.use(disk, then=1000)
    disk.command()
    machine.wait(3600)
    assert (machine.status(disk)["state"], len(disk.stops_s)) == ("unknown", 1)
    machine.wait(7200)
    assert (len(disk.stops_s), disk.wakes) == (1, [])
    machine.use(disk, then=5)
    # Only its odometer can show that it slept on after the query.
    assert machine.log(disk)[0].asleep_s == pytest.approx(11_740 if self_test_check else 940, abs=25)
    assert not sent(disk, "CHECK POWER MODE")


@pytest.mark.parametrize("facts", [{}, {"bus": "usb", "asking_wakes": "slowly"}, {"bus": "scsi", "ata": "rejects"}])
def test_the_disk_is_already_asleep_when_the_service_starts(machine, facts):
    disk = machine.disk(spinning=False, **facts)
    machine.host.state_disk = disk
    machine.start()
    machine.wait(3600)
    assert machine.status(disk)["state"] == ("unknown" if facts else "standby")
    assert machine.status(disk)["stops_today"] == 0
    machine.stop()
    assert (disk.stops_s, disk.wakes) == ([], [])


def test_a_disk_that_is_asleep_just_after_boot_stays_asleep(machine):
    disk = machine.disk(spinning=False)
    machine.host.boot()
    machine.start()
    machine.wait(600)
    assert (disk.stops_s, machine.status(disk)["state"]) == ([], "standby")


@pytest.mark.parametrize("how", ["slowly", "at once", "afterwards"])
def test_asking_a_usb_bridge_wakes_its_disk(machine, how):
    disk = machine.disk(bus="usb", asking_wakes=how)
    machine.start()
    for _ in range(6):
        machine.use(disk, then=3600)
    assert machine.status(disk)["shown"]["asking_wakes"]
    assert not disk.spinning
    assert [by for _, by in disk.wakes].count("a question") <= 2
    really_asleep_s = sum(woke_s - stop_s for stop_s, (woke_s, _) in zip(disk.stops_s, disk.wakes, strict=False))
    half_a_poll_each_s = 0.5 * len(disk.stops_s)
    assert 0.9 * really_asleep_s < sum(p.asleep_s for p in machine.log(disk)) <= really_asleep_s + half_a_poll_each_s


@pytest.mark.parametrize(
    ("facts", "outcome", "advice"),
    [
        ({"ata": "ignores"}, Outcome.IGNORED, "verify = false"),
        ({"ata": "rejects", "bus": "usb", "runtime_pm": False}, Outcome.FAILED, "runtime PM"),
    ],
)
def test_the_disk_ignores_or_rejects_the_command(machine, facts, outcome, advice):
    disk = machine.disk(**facts)
    machine.start()
    machine.use(disk, then=DAY_S)
    machine.use(disk, then=5)
    tries_s = sent(disk, "hdparm -y")
    assert len(tries_s) <= 11
    assert tries_s[-1] - tries_s[-2] > 100 * (tries_s[1] - tries_s[0])
    assert [(p.outcome, p.stopped, p.saved_s) for p in machine.log(disk)] == [(outcome, False, 0)]
    shown = machine.status(disk)
    assert (shown["state"], shown["saved_wh"], shown["stops_total"]) == ("spinning", [0, 0], 0)
    assert advice in shown["problem"]
    check_replay(machine.history(disk))


@pytest.mark.parametrize(("ata", "saves"), [("ignores", False), ("obeys", True)])
def test_a_bridge_that_always_says_standby_is_judged_by_its_wakes(machine, ata, saves):
    disk = machine.disk(bus="usb", ata=ata, always_says_standby=True)
    machine.start()
    machine.use(disk, then=1000)
    assert (machine.status(disk)["state"], machine.status(disk)["saved_wh"]) == ("unknown", [0, 0])
    machine.use(disk, then=10)
    assert (machine.log(disk)[0].saved_s > 0) == saves


def test_a_long_self_test_is_not_aborted(machine):
    disk = machine.disk(self_test_until_s=machine.now_s + 7200)
    machine.start()
    machine.use(disk, then=3600)
    assert "self-test" in machine.status(disk)["problem"]
    machine.wait(7200)
    assert (len(disk.stops_s), disk.harm, disk.wakes) == (1, [], [])
    assert machine.status(disk)["budget_left"] > 23


@pytest.mark.parametrize(
    ("facts", "command"),
    [
        ({"bus": "sas", "runtime_pm": False}, "START STOP UNIT (standby)"),
        ({"bus": "sas", "runtime_pm": False, "takes_power_conditions": False}, None),
        ({"bus": "sas", "takes_power_conditions": False}, "runtime suspend"),
        ({"bus": "usb", "runtime_pm": False}, None),
        ({"bus": "usb"}, "runtime suspend"),
    ],
)
@pytest.mark.parametrize("setting", ["auto", "scsi"])
@pytest.mark.usefixtures("tried")
def test_a_scsi_disk_gets_only_a_command_that_it_wakes_from(machine, facts, command, setting):
    disk = machine.disk(ata="rejects", allow_restart=False, **facts)
    machine.config["command"] = setting
    machine.start()
    for _ in range(3):
        machine.use(disk, then=1000)
    assert disk.harm == []
    assert len(disk.stops_s) == (3 if command else 0)
    assert not command or len(sent(disk, command)) == 3


@pytest.mark.parametrize(
    ("facts", "why"),
    [
        ({"bus": "usb", "removable": True, "empty": True}, "no medium"),
        ({"bus": "usb", "removable": True}, "card reader"),
        ({"bus": "usb", "stated_rpm": 0}, "solid state"),
        ({"bus": "other"}, "not an ATA, SCSI or USB"),
        ({"bus": "scsi"}, "virtual"),
        ({"bus": "ata", "model": "VBOX HARDDISK"}, "virtual"),
        ({"bus": "other", "optical": True}, "optical"),
    ],
)
def test_something_that_only_claims_to_rotate_is_left_alone(machine, facts, why):
    disk = machine.disk(rpm=None, **facts)
    machine.start()
    machine.use(disk, then=3600)
    assert (disk.stops_s, machine.status()["disks"]) == ([], [])
    assert why in machine.status()["left_alone"][0]["why"]
    assert any("no hard disk" in message for message in machine.host.messages)


def test_a_night_in_suspend_is_not_an_idle_period(machine):
    disk = machine.disk()
    machine.config["policy"] = "share"
    machine.start()
    machine.use(disk, then=200)
    timeout_s = machine.status(disk)["timeout_s"]
    machine.host.suspend(8 * 3600)
    resumed_s = machine.now_s
    machine.wait(5)
    assert (machine.status(disk)["state"], machine.status(disk)["timeout_s"]) == ("spinning", timeout_s)
    machine.wait(200)
    assert disk.stops_s[1] == pytest.approx(resumed_s + timeout_s, abs=2)
    [period] = [period for period in machine.history(disk).periods if period.ended_by]
    assert (period.ended_by, round(period.idle_s, -1)) == (Ending.SUSPEND, 200)


@pytest.mark.parametrize("wanted", [(), ("/dev/sdb",)])
def test_a_usb_disk_comes_back_under_another_name(machine, wanted):
    first, other = machine.disk("sdb", bus="usb"), machine.disk("sdz", bus="usb")
    machine.host.unplug(other)
    machine.config |= {"cycles_per_day": 2, "disk": {"serial-sdz": {"manage": False}}}
    machine.start(disks=wanted)
    machine.use(first, then=100)
    machine.use(first, then=50)
    machine.host.unplug(first)
    machine.host.replug(other, "/dev/sdb")
    machine.wait(100)
    machine.host.replug(first, "/dev/sdc")
    for _ in range(3):
        machine.use(first, then=100)
    assert (len(first.stops_s), other.received) == (2, [])
    history = machine.history(first)
    assert history.device == "/dev/sdc"
    assert [period.ended_by for period in history.periods][:2] == [Ending.REQUEST, Ending.UNPLUG]


def test_names_are_swapped_in_the_middle_of_a_stop(machine):
    first, other = machine.disk("sdb"), machine.disk("sdz")
    machine.host.unplug(other)
    machine.start()
    machine.use(first, then=50)
    respond = first.respond
    first.respond = lambda command: respond(command)._replace(took_s=5 if command.name == "SMART READ DATA" else 0)
    machine.wait(13)
    assert machine.status(first)["budget_left"] < 23.1  # The stop has its token, and waits for the reading.
    machine.host.unplug(first)
    machine.host.replug(other, "/dev/sdb")
    machine.host.news.clear()  # udev has not said so yet
    machine.wait(20)
    assert not sent(first, "hdparm -y")
    assert not sent(other, "hdparm -y")


def test_the_kernel_has_suspended_the_disk(machine):
    disk = machine.disk()
    machine.start()
    machine.use(disk, then=10)
    disk.suspended_by_kernel = True
    machine.wait(3600)
    assert (disk.harm, disk.stops_s) == ([], [])
    assert "runtime PM" in machine.status(disk)["problem"]


def test_the_log_lies_on_the_managed_disk(machine):
    disk, broken = machine.disk(), machine.disk("sdb", ata="ignores")
    machine.host.state_disk = disk
    machine.every(700, lambda: machine.host.use(broken))
    machine.start()
    for _ in range(5):
        machine.use(disk, then=5000)
    assert [by for _, by in disk.wakes] == ["user"] * 4
    assert len(disk.stops_s) == 5
    assert [round(period.idle_s, -1) for period in machine.log(disk)] == [5000] * 4
    assert any("still spins" in message for message in machine.host.messages)


@pytest.mark.parametrize("policy", ["auto", "share", "fixed:30"])
def test_a_job_touches_the_disk_every_ten_minutes(machine, policy):
    disk = machine.disk()
    machine.config["policy"], machine.host.longest_skip_s = policy, 600
    machine.every(600, lambda: machine.host.use(disk))
    machine.start()
    machine.wait(3 * DAY_S)
    assert len(disk.stops_s) > 48
    check_budget(disk.stops_s, 24)


def test_a_link_appears_only_after_boot(machine):
    link = "/dev/disk/by-id/ata-LATE"
    other = machine.disk("sdb")
    machine.start(disks=[link])
    machine.wait(100)
    assert machine.status()["absent"] == [link]
    disk = machine.disk(names=frozenset([link]))
    machine.wait(100)
    assert (len(disk.stops_s), other.received, machine.status()["absent"]) == (1, [], [])


def test_the_wall_clock_jumps(machine, tmp_path):
    def live(machine, jump_s):
        disk = machine.disk()
        machine.config = {"cycles_per_day": 4}
        machine.start()
        for turn in range(40):
            machine.use(disk, then=200 + 700 * (turn % 3))
            machine.host.wall_offset_s += jump_s * (-1) ** turn * turn
            if turn % 10 == 9:
                machine.stop()
                machine.reboot()
                machine.start()
        machine.stop()
        return disk.stops_s

    steady = live(machine, 0)
    assert steady
    assert live(Machine(tmp_path), 5 * DAY_S + 1234) == steady
    check_budget(steady, 4)


def test_the_disk_states_its_size_and_rating(machine):
    small = machine.disk(bus="usb", rpm=None, stated_rpm=5400, stated_inches=2.5)
    rated = machine.disk("sdb", bus="sas", ata="rejects", log_pages=True, rated_starts=10_000)
    machine.start()
    assert not machine.status(small)["settings"]["size_known"]
    machine.use(small)
    machine.use(rated, then=10)
    assert machine.status(small)["settings"]["profile"] == "laptop"
    assert machine.status(rated)["settings"]["cycles_per_day"] == 5


def test_unplugging_the_charger_changes_the_minimum_timeout(machine):
    disk = machine.disk(inches=2.5, rpm=5400)
    machine.use_defaults()
    machine.config["policy"], machine.host.power_source = "fixed:1", "mains"
    machine.start()
    machine.use(disk, then=200)
    machine.host.power_source = "battery"
    machine.host.news.append(Signal.RESCAN)
    machine.use(disk, then=100)
    machine.use(disk, then=5)
    assert [(period.power, period.timeout_s) for period in machine.log(disk)][1:] == [("battery", 5)]
    assert disk.stops_s[0] == pytest.approx(3780, abs=2)
