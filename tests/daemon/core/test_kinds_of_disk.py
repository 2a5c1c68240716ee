"""Disks as people own them, in simulated time. The simulated disk's record is the witness."""

import random

import pytest
from disks import MUTE, SAS, UAS, credited_s, periods, wakers
from machine import DAY_S, check_budget, check_replay, truly_asleep_s

from spinwise.daemon.core import stopping

SOUND = {
    "sata": {},
    "idle_a": {"idle_code": 0x81},
    "usb, fixed sense": {"bus": "usb", "sense_format": "fixed"},
    "usb, no registers": {"bus": "usb", "sense_format": "zeroed"},
    "usb, no sense, no odometer": {"bus": "usb", "sense_format": "none", "odometer": False},
    "sas": SAS,
    "sas, no end device": SAS | {"bus": "scsi"},
    "uas": UAS | {"reports_sense": True},
    "uas, silent": UAS,
}
sound = pytest.mark.parametrize("facts", SOUND.values(), ids=SOUND)


@sound
@pytest.mark.usefixtures("either")
@pytest.mark.usefixtures("tried")
def test_a_sound_disk_is_stopped_credited_and_stopped_again_after_a_monitor(brisk, facts):
    disk = brisk.disk(**facts)
    if facts.keys() >= UAS.keys() or facts.get("sense_format") in ("zeroed", "none"):  # only a trace shows its wake
        brisk.trace()
    brisk.start()
    periods(brisk, disk, 5)
    assert len(disk.stops_s) == 5
    assert credited_s(brisk, disk) == pytest.approx(truly_asleep_s(disk, brisk.now_s), rel=0.03)
    brisk.wait(60)
    brisk.host.at(brisk.now_s, disk.monitor)
    brisk.wait(60)
    assert not disk.spinning
    assert ({by for _, by in disk.wakes}, disk.harm, brisk.status(disk)["problem"]) == ({"user", "smartd"}, [], None)
    check_replay(brisk.history(disk))


@pytest.mark.parametrize("name", [name for name in SOUND if "uas" not in name])  # which any command resumes
@pytest.mark.usefixtures("either")
@pytest.mark.usefixtures("tried")
def test_a_glance_at_a_sleeping_disk_costs_no_stop_and_no_wake(machine, name):
    disk = machine.disk(**SOUND[name])
    if " no " in name and "usb" in name:  # it cannot be asked, so only a trace tells a glance from a self-test
        machine.trace()
    machine.start()
    machine.every(60, lambda: disk.command(erred=True))
    periods(machine, disk, 2, idle_s=3000)
    assert ([by for _, by in disk.wakes], len(disk.stops_s), disk.harm) == (["user"] * 2, 2, [])
    assert machine.status(disk)["shown"]["harm"] is None


@sound
def test_a_disk_that_wakes_by_itself_is_credited_no_more_than_it_slept(machine, facts):
    disk = machine.disk(**facts)
    machine.start()
    machine.use(disk, then=92)
    disk.start("itself")
    machine.wait(420)
    machine.use(disk, then=10)
    assert credited_s(machine, disk) <= truly_asleep_s(disk, machine.now_s) + 1
    can_tell = facts.get("sense_format") in (None, "fixed")
    assert len(disk.stops_s) == 1 + can_tell


@pytest.mark.parametrize("odometer", [True, False])
@pytest.mark.parametrize("facts", [{}, SAS, {"bus": "usb", "sense_format": "none"}])
def test_it_says_standby_and_keeps_turning(brisk, facts, odometer):
    disk = brisk.disk(obeys=lambda: False, pretends=True, odometer=odometer, **facts)
    brisk.start()
    periods(brisk, disk, 2)
    brisk.use(disk, then=1)
    brisk.stop()
    brisk.start()
    periods(brisk, disk, 3)
    assert (credited_s(brisk, disk), brisk.status(disk)["saved_wh"]) == (0, pytest.approx([0, 0]))
    assert "still spins" in brisk.status(disk)["problem"]
    check_replay(brisk.history(disk))

    disk.obeys = lambda: True
    periods(brisk, disk, 1, idle_s=2000)
    assert brisk.status(disk)["problem"] is None
    assert credited_s(brisk, disk) == pytest.approx(truly_asleep_s(disk, brisk.now_s), rel=0.01)


@sound
def test_a_disk_that_took_one_stop_may_ignore_the_next(brisk, facts):
    obeyed = iter([True, False, True, True, False])
    disk = brisk.disk(obeys=lambda: next(obeyed, True), **facts)
    brisk.start()
    periods(brisk, disk, 5)
    assert 100 < credited_s(brisk, disk) <= truly_asleep_s(disk, brisk.now_s) + 3


def test_a_bridge_that_swallows_ata_stops_gets_a_scsi_one(machine):
    disk = machine.disk(bus="usb", ata="ignores", reports_sense=True)
    machine.start()
    periods(machine, disk, 6, idle_s=1000)
    assert len(disk.stops_s) >= 2
    assert machine.status(disk)["problem"] is None


def test_a_uas_disk_is_not_stopped_once_the_kernel_would_not_restart_it(machine):
    disk = machine.disk(**UAS)
    machine.start()
    periods(machine, disk, 1)
    disk.runtime_pm = False
    periods(machine, disk, 2, idle_s=200)
    assert (len(disk.stops_s), disk.harm) == (1, [])
    assert "runtime PM" in machine.status(disk)["problem"]


@pytest.mark.parametrize("first_read", ["fails", "resets"])
@pytest.mark.parametrize("facts", [{}, SAS, UAS])
@pytest.mark.usefixtures("tried")
def test_after_one_bad_wake_it_is_not_stopped_until_its_owner_says_so(machine, facts, first_read):
    disk = machine.disk(first_read=first_read, **facts)
    machine.config["cycles_per_day"] = "unlimited"  # The power cut would empty a bucket.
    machine.start()
    periods(machine, disk, 3)
    machine.reboot()
    machine.start()
    machine.reload()
    periods(machine, disk, 3)
    assert len(disk.stops_s) == 1
    assert "spinwise clear /dev/sda" in machine.status(disk)["problem"]
    assert machine.order("sleep", disk)[1][0][0] is False
    assert machine.order("clear", disk)[1] == [(True, "")]
    machine.wait(100)
    assert (len(disk.stops_s), machine.status(disk)["shown"]["harm"]) == (2, None)


def test_a_disk_that_drops_off_its_bus_as_it_wakes_is_not_stopped_again(machine):
    disk = machine.disk(bus="usb", spin_up_s=8)
    machine.start()
    machine.use(disk, then=100)
    machine.use(disk, then=3)
    machine.host.unplug(disk)
    machine.wait(5)
    machine.host.replug(disk, "/dev/sdb")
    periods(machine, disk, 2)
    assert len(disk.stops_s) == 1
    assert "dropped off" in machine.status(disk)["problem"]


@pytest.mark.parametrize("facts", [{}, MUTE])
def test_a_monitor_wakes_it_every_minute(machine, facts):
    machine.use_defaults()
    disk, polite = machine.disk(**facts), []
    machine.host.longest_skip_s = 60
    machine.every(60, lambda: disk.command() if polite else disk.monitor())
    machine.start()
    machine.use(disk, then=1.2 * DAY_S)
    assert len(disk.stops_s) <= 3
    assert "monitor" in machine.status(disk)["problem"]
    polite.append(True)
    machine.wait(DAY_S)
    assert not disk.spinning
    assert "monitor" not in (machine.status(disk)["problem"] or "")


def test_one_slow_answer_does_not_mark_a_bridge_and_a_mark_wears_off(machine):
    disk = machine.disk(bus="usb")
    machine.start()
    machine.use(disk, then=200)
    disk.asking_wakes = "slowly"
    machine.wait(15)
    disk.asking_wakes = "no"
    machine.wait(200)
    assert (len(disk.wakes), machine.status(disk)["state"], machine.status(disk)["shown"]["ask_strikes"]) == (
        1,
        "standby",
        0,
    )
    disk.asking_wakes = "slowly"
    machine.wait(600)
    assert machine.status(disk)["shown"]["asking_wakes"]
    disk.asking_wakes = "no"
    machine.host.longest_skip_s = DAY_S
    machine.wait(31 * DAY_S)
    machine.use(disk, then=200)
    assert (machine.status(disk)["state"], machine.status(disk)["shown"]["asking_wakes"]) == ("standby", None)


def test_a_kernel_that_does_not_count_requests(machine):
    disk = machine.disk(iostats=False)
    machine.start()
    periods(machine, disk, 30, idle_s=10)
    assert disk.stops_s == []
    assert "/sys/block/sda/queue/iostats" in machine.status(disk)["problem"]
    disk.iostats = True
    machine.wait(200)
    assert (len(disk.stops_s), machine.status(disk)["problem"]) == (1, None)
    assert disk.shortest_idle_at_stop_s >= 30


def test_one_spindle_with_two_names(machine):
    paths = [machine.disk(name, arrays=frozenset(["spindle:1"]), **SAS) for name in ("sda", "sdb")]
    machine.start()
    machine.use(paths[0])
    periods(machine, paths[1], 10, idle_s=30)
    assert paths[0].stops_s == []
    machine.wait(1000)
    assert [bool(machine.status(disk)["stops_total"]) for disk in paths] == [True, False]
    machine.reload(disk={"serial-sdb": {"manage": False}})
    assert "one disk with /dev/sdb" in machine.status()["left_alone"][0]["why"]


@pytest.mark.parametrize(("model", "profile"), [("ST91000640NS", "desktop"), ("HGST HTS721010A9E630", "laptop")])
def test_a_servers_small_disk_does_not_get_a_laptops_budget(machine, model, profile):
    disk = machine.disk(inches=2.5, rpm=7200, model=model)
    machine.start()
    assert machine.status(disk)["settings"]["profile"] == profile


@pytest.mark.parametrize("facts", [{}, SAS, {"bus": "usb"}, {"bus": "usb", "sense_format": "none"}])
@pytest.mark.parametrize("used", [False, True])
def test_neither_the_timeout_nor_sleep_aborts_a_self_test(machine, facts, used):
    disk = machine.disk(self_test_until_s=machine.now_s + 7200, **facts)
    machine.start()
    machine.use(disk, then=200) if used else machine.wait(200)
    _, answers = machine.order("sleep", disk)
    machine.wait(5)
    assert (answers, disk.harm) == ([(False, "a self-test is running")], [])


@pytest.mark.usefixtures("tried")
def test_a_request_that_the_drives_cache_serves_does_not_have_the_service_wake_it(machine):
    for name, facts in SOUND.items():
        if facts.get("takes_power_conditions", True):  # after a plain stop even the cache is not served
            machine.disk(name, **facts)
    machine.start()
    for disk in (disks := list(machine.host.plugged.values())):
        machine.use(disk)
    machine.wait(200)
    for disk in disks:
        start, disk.start = disk.start, lambda by: None
        machine.host.use(disk)
        disk.start = start
    machine.wait(200)
    assert [disk.wakes for disk in disks] == [[]] * len(disks)


def test_sleep_says_which_member_ignored_it(machine):
    good = machine.disk("sda", arrays=frozenset(["md0"]))
    machine.disk("sdb", arrays=frozenset(["md0"]), ata="ignores")
    machine.start()
    machine.use(good, then=5)
    _, answers = machine.order("sleep", good)
    machine.wait(5)
    assert [(done, why[:9]) for done, why in answers] == [(False, "/dev/sdb:")]


@pytest.mark.parametrize(
    ("facts", "per_day"),
    [
        ({}, 24),
        ({"starts": 40_000}, 5),
        ({"head_loads": 290_000}, 5),
        (SAS | {"rated_starts": 10_000, "starts": 4000}, 3),
        (SAS | {"rated_starts": 50_000, "rated_head_loads": 600_000, "head_loads": 400_000}, 24),
        ({"head_loads": 640_000}, 0),
        (SAS | {"rated_starts": 10_000, "starts": 10_001}, 0),
    ],
)
@pytest.mark.parametrize("for_all", [{}, {"cycles_per_day": 24}])
@pytest.mark.usefixtures("tried")
def test_the_budget_is_what_the_disk_has_left(machine, facts, per_day, for_all):
    disk = machine.disk(**facts)
    machine.config |= for_all
    machine.host.boot()
    machine.start()
    machine.wait(200)
    shown = machine.status(disk)
    assert (shown["settings"]["cycles_per_day"], len(disk.stops_s)) == (per_day, per_day > 0)
    assert per_day or "rated for" in shown["problem"]


def test_the_owners_budget_for_a_worn_disk_wins(machine):
    disk = machine.disk(head_loads=640_000)
    machine.config["disk"] = {"serial-sda": {"cycles_per_day": 3}}
    machine.start()
    periods(machine, disk, 5)
    assert (len(disk.stops_s), machine.status(disk)["problem"]) == (3, None)


def test_a_disk_that_parks_its_heads_by_itself_is_stopped_past_its_rated_head_loads(machine):
    disk = machine.disk(head_loads=640_000)
    machine.host.longest_skip_s = 3600
    machine.every(DAY_S / 100, lambda: setattr(disk, "head_loads", disk.head_loads + 1))
    machine.start()
    periods(machine, disk, 10, idle_s=DAY_S / 2)
    shown = machine.status(disk)
    assert (shown["settings"]["cycles_per_day"], shown["problem"], len(disk.stops_s) >= 7) == (24, None, True)


@pytest.mark.parametrize("facts", [{"sense_format": "fixed"}, SAS])
@pytest.mark.usefixtures("tried")
def test_health_is_read_while_the_disk_spins_anyway(machine, facts):
    disk = machine.disk(temperature_c=41, failing=True, starts=12, head_loads=34, **facts)
    machine.start()
    machine.use(disk, then=200)
    machine.use(disk, then=1063)
    health = {"temperature_c": 41, "passed": False, "starts": 13, "head_loads": 35, "age_s": pytest.approx(1000, abs=3)}
    shown = machine.status(disk)["health"]
    assert ({key: shown[key] for key in health}, [by for _, by in disk.wakes]) == (health, ["user"])
    assert disk.stops_s == pytest.approx([3660, 3863], abs=2)


def test_replaying_the_log_shows_a_stop_that_the_service_missed(machine, monkeypatch):
    disk = machine.disk()
    machine.start()
    periods(machine, disk, 1, idle_s=200)
    check_replay(machine.history(disk))
    monkeypatch.setattr(stopping.Stopping, "begin", lambda self, now: None)
    periods(machine, disk, 1, idle_s=70)
    with pytest.raises(AssertionError):
        check_replay(machine.history(disk))


@pytest.mark.parametrize("seed", [*range(8), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(8, 80))])
def test_no_mix_of_quirks_breaks_a_guarantee(machine, seed):
    chance, host = random.Random(seed), machine.host
    machine.config |= {"cycles_per_day": 12}
    if seed % 2 == 0:
        machine.untraced()
    host.longest_skip_s = 60

    def quirky(name):
        link = chance.choice([{}, {"bus": "usb"}, SAS, SAS | {"bus": "scsi"}, UAS])
        lost, ignored = chance.choice([0, 0, 0.3]), chance.choice([0, 0, 0.3, 1])
        quirks = {
            "sense_format": chance.choice(["descriptor", "fixed", "zeroed", "none"]),
            "idle_code": chance.choice([0x41, 0x80, 0x81, 0x82, 0xFF]),
            "standby_code": chance.choice([0x00, 0x40]),
            "idle_qualifier": chance.choice([0, 1, 3, 5, 6]),
            "standby_qualifier": chance.choice([2, 4]),
            "reports_sense": chance.random() < 0.7,
            "odometer": chance.random() < 0.7,
            "loses_answer": lambda: chance.random() < lost,
            "obeys": lambda: chance.random() >= ignored,
            "spin_up_s": chance.uniform(2.5, 15),
        }
        return machine.disk(name, **link | quirks)

    def life(disk, act, usual_s):
        while True:
            yield chance.expovariate(1 / usual_s)
            act(disk)

    disks = [quirky(f"sd{n}") for n in range(4)]
    for disk in disks:
        host.play(life(disk, host.use, 2000))
        host.play(life(disk, lambda disk: disk.start("itself"), chance.choice([4000, 1e9])))
        host.play(life(disk, lambda disk: disk.monitor(), chance.choice([4000, 1e9])))
        host.play(life(disk, lambda disk: disk.command(erred=True), chance.choice([600, 1e9])))
    machine.start()
    machine.wait(DAY_S / 3)
    for disk in disks:
        assert disk.harm == []
        assert machine.status(disk)["shown"]["harm"] is None
        assert {by for _, by in disk.wakes} <= {"user", "itself", "smartd", "smartctl", "spinwise"}
        assert wakers(disk).count("spinwise") <= (2 if disk.info.bus in ("sas", "scsi") else 0)  # a trial of each stop
        assert disk.shortest_idle_at_stop_s >= 30
        check_budget(disk.stops_s, 12)
        check_replay(machine.history(disk))
        assert credited_s(machine, disk) <= truly_asleep_s(disk, machine.now_s) + len(disk.stops_s)
    # Some mixes have no disk that can safely be stopped, and then each must say why.
    assert any(credited_s(machine, disk) for disk in disks) or all(machine.status(disk)["problem"] for disk in disks)


@pytest.mark.parametrize(("runtime_pm", "route"), [(True, "runtime-pm"), (False, "ata")])
def test_an_ata_disk_that_is_set_to_scsi_commands_is_stopped(machine, runtime_pm, route):
    disk = machine.disk(runtime_pm=runtime_pm)
    machine.config["disk"] = {disk.info.identity: {"command": "scsi"}}
    machine.start()
    periods(machine, disk, 3)
    assert (len(disk.stops_s), machine.status(disk)["route"], disk.harm) == (3, route, [])
