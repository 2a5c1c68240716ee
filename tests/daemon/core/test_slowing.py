"""Low RPM for disks that are not stopped. The simulated disk's record is the witness."""

import pytest
from disks import SAS, credited_s, listen, periods, wakers
from machine import check_replay

BIG = {"has_idle_c": True, "inches": 3.5, "spin_up_s": 14, "idle_b_s": 120}
both_kinds = pytest.mark.parametrize("facts", [BIG, BIG | SAS], ids=["ata", "sas"])


@pytest.fixture
def slowing(machine):
    machine.config = {"policy": "never", "slow_after_s": 240}
    return machine


def tries(disk):
    return [at_s for at_s, name in disk.received if "idle_c" in name]


@both_kinds
def test_an_owner_who_never_stops_a_disk_has_it_slowed(slowing, facts):
    disk = slowing.disk(**facts)
    slowing.start()
    told, start_s = listen(slowing), slowing.now_s
    slowing.use(disk, then=7200)
    assert (len(disk.slows_s), disk.speed_ups, disk.stops_s) == (1, [], [])
    assert 240 <= disk.slows_s[0] - start_s <= 255
    assert [slowing.status(disk)[key] for key in ("state", "slow", "problem")] == ["spinning", True, None]
    slowing.use(disk, then=20)
    shown, period = slowing.status(disk), slowing.log(disk)[-1]
    assert (shown["slow"], shown["slows_total"], shown["stops_total"], period.stopped) == (False, 1, 0, False)
    assert 0.95 * disk.slow_s() <= period.slow_s <= disk.slow_s() + 1
    assert shown["slow_total_s"] == pytest.approx(period.slow_s)
    assert (credited_s(slowing, disk), shown["saved_wh"][0] > 0) == (0, True)
    assert ([event["event"] for event in told], disk.timers_on, disk.harm) == (["slow"], True, [])
    check_replay(slowing.history(disk))


@both_kinds
@pytest.mark.parametrize(("own_default_s", "after_s"), [(240, 600), (1800, 1800)])
@pytest.mark.usefixtures("tried")
def test_by_default_a_disk_whose_budget_has_run_out_is_slowed(machine, facts, own_default_s, after_s):
    disk = machine.disk(idle_c_default_s=own_default_s, **facts)
    machine.use_defaults()
    machine.config["cycles_per_day"] = 1
    machine.start()
    machine.use(disk, then=20)
    machine.order("sleep", disk)
    machine.wait(100)
    machine.use(disk)
    ready_s = disk.ready_s
    machine.wait(3600)
    assert (len(disk.stops_s), len(disk.slows_s)) == (1, 1)
    assert after_s <= disk.slows_s[0] - ready_s <= 1.05 * after_s


@pytest.mark.parametrize("policy", ["never", "fixed:5000"])
def test_under_never_and_fixed_it_is_off_unless_set(machine, policy):
    disk = machine.disk(**BIG)
    machine.config["policy"] = policy
    machine.start()
    machine.use(disk, then=4000)
    assert tries(disk) == []


@both_kinds
@pytest.mark.usefixtures("tried")
def test_a_slow_disk_is_stopped_later_and_a_stopped_one_is_not_slowed(slowing, facts):
    disk = slowing.disk(**facts)
    slowing.config["policy"] = "fixed:2000"
    slowing.start()
    periods(slowing, disk, 1, idle_s=5000)
    slowing.wait(20)
    assert (len(disk.slows_s), len(disk.stops_s)) == (1, 1)
    assert all(0 <= disk.stops_s[0] - at_s < 20 for at_s, _ in disk.speed_ups)
    [period] = [period for period in slowing.log(disk) if period.stopped]
    assert 0.9 * disk.slow_s() <= period.slow_s <= disk.slow_s() + 1
    slowing.reload(policy="fixed:60")
    slowing.use(disk, then=2000)
    assert (len(disk.slows_s), len(disk.stops_s), wakers(disk)) == (1, 2, ["user"])
    check_replay(slowing.history(disk))


@pytest.mark.parametrize("facts", [{}, SAS, BIG | {"conditions_enabled": False}], ids=["ata", "sas", "disabled"])
def test_a_disk_without_the_state_is_sent_no_such_command(slowing, facts):
    disk = slowing.disk(**facts)
    slowing.start()
    periods(slowing, disk, 2, idle_s=1000)
    assert (tries(disk), disk.timeouts(), slowing.status(disk)["problem"]) == ([], 0, None)


@both_kinds
@pytest.mark.parametrize("answer", ["rejects", "ignores"])
def test_a_disk_that_does_not_slow_is_left_alone_and_that_is_no_problem(slowing, facts, answer):
    disk = slowing.disk(slowing=answer, **facts)
    slowing.start()
    periods(slowing, disk, 10, idle_s=1000)
    shown = slowing.status(disk)
    assert 1 <= len(tries(disk)) <= 3
    assert (shown["slow_total_s"], shown["slows_total"], shown["problem"], disk.timers_on) == (0, 0, None, True)


@both_kinds
def test_time_that_its_own_timer_keeps_it_slow_is_counted_and_not_cut_short(machine, facts):
    disk = machine.disk(idle_c_s=900, **facts)
    machine.config["policy"] = "never"
    machine.start()
    machine.use(disk, then=4 * 3600)
    assert (disk.slow, disk.speed_ups, tries(disk), machine.status(disk)["slow"]) == (True, [], [], True)
    machine.use(disk, then=20)
    assert disk.slow_s() - 330 <= machine.status(disk)["slow_total_s"] <= disk.slow_s() + 1


@both_kinds
def test_time_after_a_monitor_sped_it_up_is_not_counted(slowing, facts):
    disk = slowing.disk(**facts)
    slowing.start()
    slowing.use(disk, then=2000)
    disk.monitor()
    slowing.wait(100)
    assert (disk.slow, slowing.status(disk)["slow"]) == (False, False)
    slowing.wait(2000)
    slowing.use(disk, then=20)
    assert 0.8 * disk.slow_s() <= slowing.status(disk)["slow_total_s"] <= disk.slow_s() + 1


@pytest.mark.parametrize("reason", ["hold", "self-test", "rebuild", "request in flight", "no counters", "dry run"])
def test_whatever_forbids_a_stop_forbids_slowing(slowing, reason):
    facts = {
        "self-test": {"self_test_until_s": slowing.now_s + 7200},
        "rebuild": {"rebuilding": True, "arrays": frozenset(["md0"])},
        "request in flight": {"hangs": True},
        "no counters": {"iostats": False},
    }
    disk = slowing.disk(**BIG | facts.get(reason, {}))
    slowing.start(dry_run=reason == "dry run")
    if reason == "hold":
        slowing.order("hold", disk)
    slowing.use(disk, then=3000)
    assert (tries(disk), disk.harm) == ([], [])


def test_an_array_slows_and_speeds_up_together(slowing):
    disks = [slowing.disk(name, arrays=frozenset(["md0"]), **BIG) for name in ("sda", "sdb", "sdc")]
    slowing.start()
    for disk in disks:
        slowing.use(disk, then=200)
    assert not any(disk.slows_s for disk in disks)
    slowing.wait(1000)
    slowing.use(disks[1], then=20)
    for times_s in [disk.slows_s[0] for disk in disks], [disk.speed_ups[0][0] for disk in disks]:
        assert max(times_s) - min(times_s) <= 1


@pytest.mark.parametrize(("idle_b_s", "slows"), [(0, 0), (120, 3)], ids=["never parks", "parks anyway"])
def test_with_no_head_loads_left_a_disk_is_slowed_only_if_that_adds_none(slowing, idle_b_s, slows):
    disk = slowing.disk(**BIG | SAS | {"idle_b_s": idle_b_s, "rated_head_loads": 300_000, "head_loads": 300_001})
    slowing.start()
    periods(slowing, disk, 3, idle_s=1000)
    assert len(disk.slows_s) == slows


def test_hours_awake_bring_a_slowed_disk_back_to_speed(slowing):
    disk = slowing.disk(**BIG)
    slowing.start()
    slowing.use(disk, then=600)
    slowing.reload(awake_hours=["00:00-23:59"])
    slowing.wait(3600)
    assert (len(disk.slows_s), len(disk.speed_ups), slowing.status(disk)["slow"]) == (1, 1, False)
    check_replay(slowing.history(disk))
