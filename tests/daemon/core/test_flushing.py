"""A disk that sleeps holds all that was written before it slept, and write-back does not wake it."""

import pytest
from disks import MUTE, SAS, UAS, wakers
from machine import check_replay, truly_asleep_s


@pytest.mark.parametrize("facts", [{}, SAS, UAS, {"xfs": True}], ids=["ata", "sas", "uas", "xfs"])
@pytest.mark.usefixtures("tried")
def test_dirty_data_is_flushed_before_the_stop_and_restarts_no_timeout(either, facts):
    disk = either.disk(**facts)
    if facts is UAS:  # it cannot be asked whether it still spins, so only a traced write has it flushed
        either.trace()
    either.start()
    start_s = either.now_s
    either.use(disk, then=10)
    disk.write_later(after_s=600)
    either.wait(2000)
    assert (disk.wakes, disk.harm, len(disk.flushes_s), len(disk.stops_s)) == ([], [], 1, 1)
    assert 60 <= disk.flushes_s[0] - start_s <= 66
    least_s, most_s = (89, 120) if disk.xfs else (0, 3)  # XFS writes for that long after a sync
    assert least_s <= disk.stops_s[0] - disk.flushes_s[0] <= most_s
    either.use(disk, then=20)
    period = either.log(disk)[-1]
    assert (period.stopped, period.idle_s) == (True, pytest.approx(2010, rel=0.02))
    check_replay(either.history(disk))


def test_xfs_is_waited_for_after_its_last_write_even_if_the_flush_finds_it_clean(either):
    disk = either.disk(xfs=True)
    either.start()
    either.host.at(either.now_s + 85, lambda: disk.request(reads=0, writes=1, by="flush"))
    either.use(disk, reads=0, writes=1, then=1000)
    assert (len(disk.stops_s), disk.wakes) == (1, [])


def test_a_read_while_xfs_settles_calls_the_stop_off(either):
    disk = either.disk(xfs=True)
    either.start()
    either.use(disk, then=10)
    disk.write_later(after_s=600)
    either.wait(110)
    assert (len(disk.flushes_s), disk.stops_s) == (1, [])
    either.use(disk, then=1000)
    assert (len(disk.stops_s), disk.wakes) == (1, [])
    assert disk.shortest_idle_at_stop_s >= 60


def test_a_root_disk_sleeps_most_of_the_time_beside_a_program_that_logs_every_ten_seconds(either):
    disk = either.host.state_disk = either.disk(inches=2.5, rpm=5400)
    either.config["cycles_per_day"] = 100
    either.start()
    either.every(10, lambda: disk.write_later(after_s=600))
    either.use(disk, then=7200)
    assert set(wakers(disk)) == {"writeback"}
    sleeps_s = [woke_s - stop_s for stop_s, (woke_s, _) in zip(disk.stops_s, disk.wakes, strict=False)]
    assert min(sleeps_s) > 590  # each begins with nothing dirty
    assert truly_asleep_s(disk, either.now_s) > 0.8 * 7200


def test_flushing_one_disk_wakes_no_other(machine):
    root, home = machine.disk("sda"), machine.disk("sdb")
    machine.start()
    machine.use(home, then=400)
    for disk in (root, home):
        disk.write_later(after_s=600)
    machine.use(root, then=400)
    assert (root.dirty, root.spinning, home.dirty, home.wakes) == (False, False, True, [])


def test_a_disk_that_its_own_timer_has_just_stopped_is_not_woken_for_a_flush(machine):
    disk = machine.disk(standby_s=50)
    machine.start()
    machine.use(disk, then=10)
    disk.write_later(after_s=600)
    machine.wait(500)
    assert (len(disk.stops_s), disk.wakes) == (1, [])


def test_a_write_that_never_reaches_a_disk_that_cannot_be_asked_brings_no_flush_minutes_later(machine):
    """As with `lazytime`, or a volume that lies on two disks. XFS makes every flush reach the disk."""
    disk = machine.disk(standby_s=120, xfs=True, **MUTE)
    machine.config["policy"] = "fixed:300"
    machine.start()
    machine.use(disk, then=10)
    disk.on_request("dirty", "user")
    machine.wait(3000)
    assert (disk.spinning, disk.wakes) == (False, [])


def test_every_member_of_an_array_is_flushed_before_any_is_stopped(machine):
    disks = [machine.disk(name, arrays=frozenset(["md0"])) for name in ("sda", "sdb")]
    machine.start()
    machine.use(disks[0], then=10)
    for disk in disks:
        disk.write_later(after_s=600)
    machine.wait(2000)
    assert [(disk.wakes, len(disk.stops_s)) for disk in disks] == [([], 1)] * 2
    assert max(disk.flushes_s[0] for disk in disks) <= min(disk.stops_s[0] for disk in disks)


def test_sleep_flushes_too(machine):
    disk = machine.disk()
    machine.start()
    machine.use(disk, then=10)
    disk.write_later()
    _, answers = machine.order("sleep", disk)
    machine.wait(100)
    assert (answers, disk.wakes, disk.spinning) == ([(True, "")], [], False)


def test_a_dry_run_flushes_nothing(machine):
    disk = machine.disk()
    machine.start(dry_run=True)
    machine.use(disk, then=10)
    disk.write_later(after_s=600)
    machine.wait(400)
    assert (disk.flushes_s, disk.dirty) == ([], True)


def with_a_large_flush(disk, late_writes=3):
    flush = disk.flush

    def large():
        for _ in range(200 * disk.dirty):
            disk.request(reads=0, writes=1, by="flush")
        echo_s = flush()
        del disk._later[late_writes:]
        return echo_s

    disk.flush = large


def test_a_write_while_xfs_settles_after_a_large_flush_restarts_the_timeout(machine):
    disk = machine.disk(xfs=True)
    with_a_large_flush(disk, late_writes=2)
    machine.start()
    machine.use(disk, then=50)
    disk.write_later()
    machine.wait(95)
    machine.use(disk, reads=0, writes=1, then=300)
    assert disk.stops_s and disk.shortest_idle_at_stop_s >= 30


def test_an_array_wakes_together_after_a_large_flush(machine):
    first, second = (machine.disk(name, arrays=frozenset(["md0"])) for name in ("sda", "sdb"))
    with_a_large_flush(first)
    machine.start()
    machine.use(first, then=50)
    first.write_later()
    machine.wait(3000)
    machine.host.at(machine.now_s + 5, lambda: machine.host.use(first))
    machine.wait(100)
    assert second.wakes[0][0] - first.wakes[0][0] < 1


def test_an_order_to_sleep_is_not_refused_and_then_carried_out(either):
    disk = either.disk(xfs=True)
    either.config |= {"min_timeout_s": 180, "policy": "fixed:600"}
    either.start()
    either.use(disk, then=10)
    disk.write_later()
    _, answers = either.order("sleep", disk)
    either.wait(400)
    assert (answers, len(disk.stops_s)) == ([(True, "")], 1)
