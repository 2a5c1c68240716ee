"""What one service hands on to the next, across a restart or a reboot."""

import pytest
from disks import credited_s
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
