"""What goes wrong, or comes from another program, in the middle of a stop."""

import errno
import itertools

import pytest
from disks import MUTE, SAS, UAS, listen, periods, wakers
from machine import DAY_S, check_replay

from spinwise.daemon import sending
from spinwise.daemon.core.events import Sync
from spinwise.daemon.core.power_probe import READ_EVERY_S
from spinwise.daemon.host.simulated import firmware
from spinwise.daemon.host.simulated.world import SimulatedPort
from spinwise.daemon.log import spool
from spinwise.daemon.protocols.exchanges import Ask, Change, Read
from spinwise.daemon.protocols.messages import ProgramResult


def test_a_self_test_that_begins_during_the_flush_is_not_aborted(either):
    machine, disk = either, either.disk()
    flush = disk.flush

    def slow_flush():
        disk.flush = flush
        machine.host.job_s += 5
        machine.host.at(machine.now_s + 2, lambda: disk.foreign(firmware.ata_cdb(0xB0, 0xD4), "smartd"))
        return flush()

    disk.flush = slow_flush
    machine.start()
    machine.use(disk, then=50)
    disk.write_later()
    machine.wait(60)
    assert disk.self_testing
    assert disk.harm == []


def test_a_self_test_that_begins_just_before_the_last_check_is_not_aborted(either):
    machine, disk = either, either.disk()
    machine.start()
    check, calls = machine.service._sender.check, []

    def checking(*args):
        calls.append(1)
        if len(calls) == 3:
            disk.foreign(firmware.ata_cdb(0xB0, 0xD4), "smartd")
        return check(*args)

    machine.service._sender.check = checking
    machine.use(disk, then=100)
    assert disk.self_testing
    assert disk.harm == []


def test_a_self_test_that_begins_before_hdparm_has_ended_is_not_aborted_by_the_next_stop(either):
    machine, disk = either, either.disk(**MUTE)
    run = machine.host.run

    def and_then_a_test(arguments):
        result = run(arguments)
        if "-y" in arguments:
            machine.host.run = run
            disk.foreign(firmware.ata_cdb(0xB0, 0xD4, lba=2), "smartd")
        return result

    machine.host.run = and_then_a_test
    machine.start()
    machine.use(disk, then=200)
    assert disk.self_testing
    machine.use(disk, then=600)
    assert (disk.self_testing, disk.harm) == (True, [])
    machine.wait(2 * DAY_S)  # No request has had to wait, so nothing shows that the disk may be read.
    machine.use(disk, then=700)
    assert (disk.spinning, disk.harm) == (False, [])


def test_a_request_that_is_served_before_hdparm_has_ended_is_not_taken_to_have_failed(either):
    machine, disk = either, either.disk(spin_up_s=0.1)
    machine.start()
    result_of = machine.service._sender.result_of

    def after_a_request(managed, effect, job):
        if isinstance(getattr(effect, "exchange", None), Change):
            machine.service._sender.result_of = result_of
            machine.host.time_s += 1
            machine.host.use(disk)
            machine.host.time_s += 1
        return result_of(managed, effect, job)

    machine.service._sender.result_of = after_a_request
    machine.use(disk, then=1)
    while not disk.wakes:
        machine.wait(0.1)
    disk.command(erred=True)  # The kernel counts the answer to a power check as an error.
    machine.use(disk, then=200)
    assert (machine.status(disk)["problem"], len(disk.stops_s)) == (None, 2)


def test_an_untraced_write_while_xfs_settles_is_followed_by_the_minimum_timeout(machine):
    machine.untraced()
    disk = machine.disk(xfs=True)
    machine.start()
    machine.use(disk, then=50)
    disk.write_later()
    machine.wait(15)
    machine.host.at(disk.flushes_s[0] + 88.7, lambda: machine.host.use(disk, reads=0, writes=1))
    machine.wait(200)
    assert disk.shortest_idle_at_stop_s >= 30


def test_the_flush_wakes_no_member_that_may_be_asleep(machine):
    a = machine.disk("sda", arrays=frozenset(["md0"]))
    b = machine.disk("sdb", arrays=frozenset(["md0"]), **MUTE)
    machine.start()
    machine.use(b)
    machine.use(a, then=200)
    assert (a.spinning, b.spinning) == (False, False)
    # A file system is synced, clean or not, unless a disk under it is in neither set.
    machine.host.flush = lambda ours, others: max(a.flush(), b.flush()) if "/dev/sdb" in {*ours, *others} else None
    a.monitor()
    machine.wait(600)
    assert (wakers(b), b.spinning) == ([], False)


def test_one_error_in_running_hdparm_does_not_end_the_stops(machine):
    disk = machine.disk()
    machine.start()
    periods(machine, disk, 1)
    run = machine.host.run

    def once(*args):
        machine.host.run = run
        raise OSError(errno.ENOMEM, "no memory")

    machine.host.run = once
    periods(machine, disk, 5, idle_s=1000)
    assert len(disk.stops_s) > 1


def test_a_ban_outlasts_a_replug_while_the_runtime_directory_is_full(machine, monkeypatch):
    disk = machine.disk(bus="usb", first_read="fails")
    machine.start()
    machine.use(disk, then=100)

    def full(self):
        if self._waiting:
            raise OSError(errno.ENOSPC, "full")

    with monkeypatch.context() as patch:
        patch.setattr(spool.Spool, "flush", full)
        machine.use(disk, then=20)
        assert machine.status(disk)["shown"]["harm"]
        machine.host.unplug(disk)
        machine.wait(5)
        machine.host.replug(disk, "/dev/sda")
        machine.wait(5)
    machine.wait(100)
    assert machine.status(disk)["shown"]["harm"]
    assert len(disk.stops_s) == 1


def test_a_read_during_a_slow_search_for_disks_restarts_the_timeout(either):
    machine, host = either, either.host
    machine.start()
    disk, find = machine.disk(), host.disks

    def slowly(*known):
        host.time_s += 5
        host.use(disk)
        host.disks = find
        return find(*known)

    host.disks = slowly
    machine.wait(100)
    assert len(disk.stops_s) == 1
    assert disk.shortest_idle_at_stop_s >= 60


def test_a_read_during_a_slow_look_after_a_resume_restarts_the_timeout(either):
    machine, disk = either, either.disk()
    machine.start()
    machine.use(disk, then=10)
    stat = disk.stat

    def slowly():
        machine.host.time_s += 5
        disk.stat = stat
        machine.host.use(disk)
        return stat()

    machine.host.suspend(100)
    disk.stat = slowly
    machine.wait(100)
    assert len(disk.stops_s) == 1
    assert disk.shortest_idle_at_stop_s >= 60


@pytest.mark.parametrize("facts", [{}, UAS, {"arrays": frozenset(["md0"])}])
def test_a_read_between_the_last_check_and_the_command_calls_the_stop_off(either, facts):
    machine, disk, other = either, either.disk(**facts), either.disk("sdb", **facts)
    machine.start()
    work_for = machine.service._sender.work_for

    def late(managed, effect):
        work = work_for(managed, effect)
        if isinstance(getattr(effect, "exchange", None), Change) and effect.device == disk.info.device:
            machine.service._sender.work_for = work_for
            machine.host.use(disk)
        return work

    machine.service._sender.work_for = late
    machine.host.use(other)
    machine.use(disk, then=100)
    status = machine.status(disk)
    assert (disk.stops_s, status["state"], status["problem"], status["stops_total"]) == ([], "spinning", None, 0)
    assert disk.info.arrays or status["budget_left"] == pytest.approx(24)
    machine.wait(60)
    assert len(disk.stops_s) == 1
    assert disk.shortest_idle_at_stop_s >= 60
    check_replay(machine.history(disk))


def read_during_the_next_stop(machine, disk):
    """The stop takes two seconds to answer."""
    run = machine.host.run

    def slow(command):
        if "-y" not in command:
            return run(command)
        machine.host.job_s += 2
        if command[-1] == disk.info.device:
            machine.host.at(machine.now_s + 0.4, lambda: (machine.host.use(disk), setattr(machine.host, "run", run)))
        return run(command)

    machine.host.run = slow


@pytest.mark.parametrize("bus", ["ata", "loop"])
def test_a_read_during_an_arrays_stop_wakes_the_other_member_too(either, bus):
    machine = either
    a, b = (machine.disk(name, bus=bus, arrays=frozenset(["md0"]), spin_up_s=4) for name in ("sda", "sdb"))
    machine.config["disk"] = {disk.info.device: {"manage": True} for disk in (a, b)}
    machine.start()
    events = listen(machine, "events")
    read_during_the_next_stop(machine, a)
    machine.host.use(b)
    machine.use(a, then=80)
    assert (len(a.stops_s), len(b.stops_s), a.spinning, b.spinning) == (1, 1, True, True)
    assert b.wakes[0][0] - a.wakes[0][0] < 2
    machine.wait(60)
    assert (len(a.stops_s), len(b.stops_s), a.spinning, b.spinning) == (2, 2, False, False)
    assert [event for event in events if event["event"] == "problem"] == []
    for disk in (a, b):
        assert machine.status(disk)["stops_total"] == 2
        check_replay(machine.history(disk))


def test_a_stop_that_a_read_overtakes_is_counted_as_a_stop_and_not_as_a_failure(either):
    machine, disk = either, either.disk(spin_up_s=4)
    machine.start()
    read_during_the_next_stop(machine, disk)
    machine.use(disk, then=80)
    status = machine.status(disk)
    assert (len(disk.stops_s), status["stops_total"], status["problem"]) == (1, 1, None)
    assert machine.log(disk)[-1].stopped
    check_replay(machine.history(disk))


@pytest.mark.parametrize("request_after_s", [1.5, 3, 8, 50])
def test_a_stop_that_fell_due_while_the_service_stalled_is_in_no_replay(either, request_after_s):
    machine, disk = either, either.disk()
    machine.start()
    machine.use(disk, then=58)
    machine.host.time_s += 2 + request_after_s
    machine.host.use(disk)
    machine.host.time_s += 20
    machine.wait(5)
    assert (disk.stops_s, machine.status(disk)["budget_left"]) == ([], pytest.approx(24))
    machine.wait(70)
    machine.use(disk, then=10)
    assert len(disk.stops_s) == 1
    check_replay(machine.history(disk), missed=1)


def test_a_self_test_that_begins_during_the_reading_before_a_stop_is_not_aborted(machine):
    disk = machine.disk()
    machine.start()
    machine.use(disk, then=10)
    respond = disk.respond

    def and_then_a_test(command):
        if command.name == "SMART READ DATA" and not disk.self_testing:
            disk.respond = respond
            machine.host.at(machine.now_s, lambda: disk.foreign(firmware.ata_cdb(0xB0, 0xD4, lba=2), "smartd"))
        return respond(command)

    disk.respond = and_then_a_test
    machine.wait(600)
    assert (disk.self_testing, disk.harm) == (True, [])


def test_a_request_during_a_rejected_stop_calls_off_the_next_kind_of_stop(either):
    disk = either.disk(**SAS)
    either.start()
    either.use(disk, then=10)
    answer = disk.answer

    def and_then_a_read(command):
        disk.answer = answer
        either.host.at(either.now_s, lambda: either.host.use(disk))
        return answer(command)

    disk.answer = and_then_a_read
    either.wait(300)
    assert disk.answer == answer and disk.stops_s
    assert disk.shortest_idle_at_stop_s >= 30


def test_a_traced_program_that_writes_to_the_cache_while_xfs_settles_restarts_the_timeout(machine):
    disk = machine.disk(xfs=True)
    machine.start()
    disk.write_later(5)
    machine.use(disk, then=70)
    assert disk.flushes_s and not disk.stops_s
    disk.write_later(15)
    machine.wait(900)
    assert disk.stops_s and disk.shortest_idle_at_stop_s >= 30


def test_a_disk_that_is_left_alone_while_a_command_is_out_is_stopped_once_it_is_managed_again(machine):
    disk = machine.disk()
    machine.start()
    machine.host.faults["CHECK POWER MODE"] = ProgramResult(None, "no answer", 20)
    machine.use(disk, then=65)
    machine.host.faults.clear()
    machine.reload(disk={"serial-sda": {"idle_w": 3}, "/dev/sda": {"standby_w": 4}})
    assert "contradict" in machine.service.roster.left_alone[0][1]
    machine.wait(60)
    machine.reload(disk={})
    machine.use(disk, then=3600)
    assert disk.stops_s


def test_a_reading_ends_when_another_program_stops_the_disk_in_the_middle_of_it(either):
    disk = either.disk()
    either.start()
    either.use(disk, then=30)
    respond = disk.respond

    def and_then_a_stop(command):
        response = respond(command)
        if command.name == "CHECK POWER MODE":
            return response
        disk.respond = respond
        disk.foreign(firmware.ata_cdb(0xE0), "hdparm")
        return response

    disk.respond = and_then_a_stop
    either.wait(300)
    assert (disk.respond, disk.wakes, disk.sent_stops_s) == (respond, [], [])
    assert (either.status(disk)["state"], either.status(disk)["problem"]) == ("standby", None)


def test_a_setting_that_changes_just_as_a_reading_ends_is_read_again(machine):
    disk = machine.disk(apm=96)
    machine.config["policy"] = "never"
    machine.start()
    machine.use(disk, then=700)
    result_of = machine.service._sender.result_of

    def after_a_change(managed, effect, job):
        if isinstance(getattr(effect, "exchange", None), Read) and disk.apm == 96:
            disk.foreign(firmware.ata_cdb(0xEF, 0x05, count=254), "hdparm")
        return result_of(managed, effect, job)

    machine.service._sender.result_of = after_a_change
    machine.use(disk, then=30)
    assert machine.status(disk)["shown"]["apm"] == 254


def test_a_changed_setting_is_read_even_if_another_command_cuts_its_reading_short(machine):
    disk = machine.disk(apm=96)
    machine.config["policy"] = "never"
    machine.start()
    machine.use(disk, then=10)
    disk.foreign(firmware.ata_cdb(0xEF, 0x05, count=254), "hdparm")
    work_for = machine.service._sender.work_for

    def and_then_a_command(managed, effect):
        work = work_for(managed, effect)
        if isinstance(getattr(effect, "exchange", None), Read):
            machine.service._sender.work_for = work_for
            disk.foreign(firmware.ata_cdb(0xE5), "hdparm")
        return work

    machine.service._sender.work_for = and_then_a_command
    machine.wait(30)
    assert machine.status(disk)["shown"]["apm"] == 254


@pytest.mark.parametrize("pause_s", [0.7, 1.0, 2.0])
def test_no_reading_comes_between_the_commands_of_a_script_that_sets_a_timer_and_stops_the_disk(machine, pause_s):
    """A stop could land between the last check and a command of that reading."""
    disk = machine.disk()
    machine.start()
    machine.use(disk, then=20)
    before = len(disk.received)
    disk.foreign(firmware.ata_cdb(0xE3, count=241), "hdparm")
    machine.host.at(machine.now_s + pause_s, lambda: disk.foreign(firmware.ata_cdb(0xE0), "hdparm"))
    machine.wait(20)
    assert {name for _, name in disk.received[before:]} == {"CHECK POWER MODE"}
    assert machine.status(disk)["state"] == "standby"


def test_a_request_that_comes_while_a_script_is_setting_a_timer_brings_no_reading(machine):
    disk = machine.disk()
    machine.config["policy"] = "never"
    machine.start()
    machine.use(disk, then=READ_EVERY_S + 100)
    before = len(disk.received)
    disk.on_command(firmware.ata_cdb(0xE3, count=241), "hdparm", None)  # The command is sent, and has not ended.
    machine.use(disk, then=2)
    assert {name for _, name in disk.received[before:]} <= {"CHECK POWER MODE"}


def test_a_request_that_the_counters_show_after_the_trace_has_shown_a_later_stop_is_no_sign_of_spinning(machine):
    disk = machine.disk(**MUTE)
    machine.config |= {"policy": "fixed:10", "min_timeout_s": 10}
    machine.start()
    result_of = machine.service._sender.result_of

    def after_a_short_job(managed, effect, job):
        if isinstance(effect, Sync):
            machine.service._sender.result_of = result_of
            machine.host.use(disk)
            disk.foreign(firmware.ata_cdb(0xE0), "hdparm")
        return result_of(managed, effect, job)

    machine.service._sender.result_of = after_a_short_job
    machine.use(disk, then=300)
    assert machine.service._sender.result_of == result_of
    assert (disk.spinning, disk.wakes) == (False, [])


def test_a_stop_that_the_counters_show_before_the_trace_does_is_not_undone_by_a_reading(machine):
    disk = machine.disk()
    machine.start()
    machine.use(disk, then=30)
    result_of = machine.service._sender.result_of

    def after_a_stop(managed, effect, job):
        if isinstance(getattr(effect, "exchange", None), Ask) and disk.spinning:
            disk.foreign(firmware.ata_cdb(0xE0), "hdparm")
        return result_of(managed, effect, job)

    machine.service._sender.result_of = after_a_stop
    machine.wait(300)
    assert (disk.wakes, disk.sent_stops_s, machine.status(disk)["state"]) == ([], [], "standby")


def test_a_request_that_comes_while_the_counters_are_read_is_not_taken_for_a_self_test(machine, monkeypatch):
    """Its enclosure hides self-tests, so it would keep spinning for two days."""
    disk, commands = machine.disk(**UAS), SimulatedPort.commands
    machine.start()
    machine.use(disk, then=20)
    looks = itertools.count(1)

    def after_a_request(port):
        if next(looks) == 2:  # the look that finds it idle
            monkeypatch.undo()
            machine.host.use(disk)
        return commands(port)

    machine.use(disk)
    monkeypatch.setattr(SimulatedPort, "commands", after_a_request)
    machine.wait(300)
    assert (SimulatedPort.commands, len(disk.stops_s)) == (commands, 1)


def test_an_order_to_sleep_wakes_no_disk_that_its_own_timer_has_just_stopped(either):
    disk = either.disk(standby_s=100)
    either.config["policy"] = "fixed:3000"
    either.start()
    either.use(disk, then=110)
    _, answers = either.order("sleep", disk)
    either.wait(20)
    assert (answers, disk.wakes, disk.spinning) == ([(True, "")], [], False)


@pytest.mark.parametrize("bus", ["ata", "sas"])
@pytest.mark.usefixtures("tried")
def test_a_command_overtakes_one_members_stop_while_another_member_rejects_its_own(machine, monkeypatch, bus):
    sata = machine.disk("sda", bus=bus, arrays=frozenset(["md0"]))
    sas = machine.disk("sdb", arrays=frozenset(["md0"]), **SAS)
    is_overtaken = sending.is_overtaken

    def after_a_command(exchange, port, checked):
        if isinstance(exchange, Change):
            monkeypatch.setattr(sending, "is_overtaken", is_overtaken)
            sata.command(by="smartd")
        return is_overtaken(exchange, port, checked)

    monkeypatch.setattr(sending, "is_overtaken", after_a_command)
    machine.start()
    machine.use(sata, then=400)
    assert (sata.spinning, sas.spinning, machine.status(sata)["route"]) == (False, False, "ata")
