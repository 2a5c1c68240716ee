"""What one service hands on to the next, across a restart or a reboot."""

import pytest
from disks import credited_s, periods
from machine import truly_asleep_s

BIG = {"has_idle_c": True, "inches": 3.5, "spin_up_s": 14, "idle_b_s": 120}


def test_a_restart_keeps_an_arrays_saving_though_one_member_fell_asleep_by_itself(machine):
    ours, own = (machine.disk(n, arrays=frozenset(["md0"]), standby_s=s) for n, s in (("sda", 0), ("sdb", 40)))
    machine.start()
    machine.use(own)
    machine.use(ours, then=600)
    machine.stop()
    machine.start()
    machine.wait(7200)
    machine.use(ours, then=20)
    saved_s = sum(period.saved_s for period in machine.history(ours).periods)
    assert saved_s == pytest.approx(truly_asleep_s(ours, machine.now_s), rel=0.05)


def test_a_restart_keeps_the_slow_time_before_a_stop(machine):
    disk, machine.config = machine.disk(**BIG), {"policy": "fixed:3600", "slow_after_s": 240}
    machine.start()
    machine.use(disk, then=4000)
    machine.stop()
    machine.start()
    machine.wait(60)
    machine.use(disk, then=20)
    assert sum(period.slow_s for period in machine.history(disk).periods) == pytest.approx(disk.slow_s(), rel=0.05)


def test_the_totals_in_status_agree_with_the_log_after_a_reboot(machine):
    disk, machine.config = machine.disk(**BIG), {"policy": "fixed:1200", "slow_after_s": 240}
    machine.start()
    machine.use(disk, then=7200)
    machine.stop()
    machine.reboot()
    machine.start()
    machine.use(disk, then=20)
    shown, slow_s = machine.status(disk), sum(period.slow_s for period in machine.history(disk).periods)
    assert (shown["asleep_today_s"], shown["slow_total_s"]) == pytest.approx((credited_s(machine, disk), slow_s), abs=5)


@pytest.mark.parametrize("stopped_by", ["us", "its timer"])
def test_time_that_it_spun_while_no_service_ran_is_not_credited(either, stopped_by):
    disk = either.disk(standby_s=0 if stopped_by == "us" else 40)
    either.start()
    either.use(disk, then=1500)
    either.stop() if stopped_by == "us" else either.kill()
    either.host.time_s += 100
    disk.monitor()
    disk.standby_s = 3000
    either.host.time_s += 4000
    either.start()
    either.wait(600)
    either.use(disk, then=20)
    assert credited_s(either, disk) <= truly_asleep_s(disk, either.now_s) + 2


def test_todays_totals_count_both_logs_after_a_merge(either):
    disk, away = either.disk(), either.dirs.state.with_name("away")
    either.start()
    periods(either, disk, 1, idle_s=2000)
    either.stop()
    either.reboot()
    either.dirs.state.rename(away)
    either.start()
    periods(either, disk, 1, idle_s=200)
    either.dirs.state.rename(away.with_name("hidden"))
    away.rename(either.dirs.state)
    periods(either, disk, 1, idle_s=700)
    assert any("come back" in message for message in either.host.messages)
    shown = either.status(disk)
    assert (shown["stops_today"], shown["asleep_today_s"]) == (3, pytest.approx(credited_s(either, disk), abs=3))
