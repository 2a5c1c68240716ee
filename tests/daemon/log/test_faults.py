"""Faults in the service's own surroundings. None may end it, hold up another disk or lose history."""

import errno
import os
import sqlite3
import stat
from contextlib import closing

import pytest
from machine import check_budget, check_replay

from spinwise.admin.log.history import read_histories
from spinwise.daemon.core import disk_log
from spinwise.daemon.core.activity import LOOK_S
from spinwise.daemon.host.interface import Signal
from spinwise.daemon.log import database, spool, store
from spinwise.daemon.loop import Options, Service
from spinwise.daemon.protocols.messages import ProgramResult
from spinwise.learner.errors import BadInput
from spinwise.learner.events import Checkpoint

MISSING, HUNG, NOVEL = (
    ProgramResult(None, "", missing=True),
    ProgramResult(None, "gave no answer in 60 s", 60),
    ProgramResult(3, "\0 news!"),
)


def cycle(machine, disk, times):
    for _ in range(times):
        machine.use(disk, then=100)


@pytest.mark.parametrize("fault", [MISSING, HUNG, NOVEL])
def test_a_failing_helper_holds_up_no_other_disk(machine, fault):
    bad, good = machine.disk("sda"), machine.disk("sdb")
    machine.start()
    machine.host.faults["/dev/sda"] = fault
    machine.use(bad)
    machine.use(good, then=600)
    machine.use(bad, then=5)
    assert good.stops_s == [pytest.approx(3660, abs=2)]
    assert not any(period.stopped for period in machine.log(bad))
    assert machine.status(bad)["problem"]
    machine.host.faults.clear()
    machine.wait(1500)
    assert (len(bad.stops_s), machine.status(bad)["problem"]) == (1, None)


def test_doubt_about_a_self_test_keeps_the_disk_spinning(machine):
    disk = machine.disk()
    machine.host.faults["SMART READ DATA"] = HUNG
    machine.start()
    machine.use(disk, then=1000)
    assert (disk.stops_s, "self-test" in machine.status(disk)["problem"]) == ([], True)


@pytest.mark.parametrize("save_s", [5, 1e6])
def test_the_first_stop_waits_for_the_save_that_marks_the_log(machine, save_s):
    disk = machine.disk()
    machine.host.save_s = save_s
    machine.config |= {"policy": "fixed:2", "min_timeout_s": 2}
    machine.start()
    machine.use(disk, then=4)
    assert (disk.stops_s, machine.status(disk)["budget_left"], machine.status(disk)["problem"]) == ([], 24, None)
    machine.wait(3600)
    if save_s == 5:
        assert disk.stops_s == [pytest.approx(3606, abs=1)]
    else:
        assert (disk.stops_s, "a save hangs" in machine.status(disk)["problem"]) == ([], True)
    machine.use(disk, then=1)
    assert len(machine.history(disk).events) < 100
    check_replay(machine.history(disk))


def test_requests_are_logged_while_a_command_hangs(machine):
    disk = machine.disk()
    machine.config |= {"policy": "fixed:2", "min_timeout_s": 2, "self_test_check": False}
    machine.start()
    machine.use(disk, then=1)
    machine.host.faults["hdparm"] = HUNG
    for _ in range(12):
        machine.use(disk, then=12)
    machine.use(disk, then=1)
    machine.stop()
    assert len(log := machine.log(disk)) == 12
    assert [period for period in log if period.stopped or abs(period.idle_s - 12) > LOOK_S] == []
    check_replay(machine.history(disk))


def test_a_request_during_a_slow_check_of_the_stop_is_a_wake(machine):
    disk = machine.disk(spin_up_s=0)
    machine.start()
    machine.use(disk, then=1)
    respond = disk.respond
    disk.respond = lambda command: respond(command)._replace(took_s=4 * (not disk.spinning))
    machine.wait(62)
    machine.use(disk, then=10)
    assert (len(disk.stops_s), machine.status(disk)["state"]) == (1, "spinning")
    assert machine.log(disk)[0].asleep_s < 4


@pytest.mark.parametrize("lies", [False, True])
def test_a_command_that_makes_io_of_its_own_starts_no_loop(machine, lies):
    disk = machine.disk(always_says_standby=lies, spin_up_s=0)
    machine.start()
    machine.use(disk, then=1)
    answer = disk.answer
    disk.answer = lambda command: ("-y" in command and disk.request(by="log")) or answer(command)
    machine.wait(3000)
    assert (len(disk.stops_s), machine.log(disk)) == (1, [])


def test_a_file_system_that_writes_again_after_a_sync_starts_no_loop(machine):
    disk = machine.disk()
    machine.host.state_disk, machine.host.echo_s, machine.config["cycles_per_day"] = disk, 40, 3
    machine.start()
    for _ in range(2):
        machine.use(disk, then=3000, reads=0, writes=1)
    assert ([by for _, by in disk.wakes], len(disk.stops_s)) == (["user"], 2)
    machine.reboot()
    machine.start()
    for _ in range(4):
        machine.use(disk, then=200)
    check_budget(disk.stops_s, 3)


@pytest.mark.parametrize("touched", [False, True])
def test_a_sleep_outlasts_a_crash_unless_the_disk_was_used_meanwhile(machine, touched):
    disk = machine.disk(spin_up_s=0)
    machine.start()
    machine.use(disk, then=500)
    machine.kill()
    if touched:
        machine.host.use(disk)
    machine.start()
    machine.wait(500)
    machine.use(disk, then=5)
    [period], true_s = machine.log(disk), 440 if touched else 940
    assert true_s - 120 <= period.asleep_s <= true_s  # as last confirmed, since this disk's wake shows nothing
    check_replay(machine.history(disk))


def test_damage_to_old_rows_is_found_at_the_first_save(machine):
    disk = machine.disk()
    machine.start()
    for _ in range(300):
        machine.use(disk, then=5)
    machine.stop()
    page = machine.dirs.log.read_bytes().index(b"spunrequest") // 4096
    with machine.dirs.log.open("r+b") as log:
        log.seek(page * 4096)
        log.write(b"\xff" * 4096)
    machine.start()
    cycle(machine, disk, 2)
    assert (machine.dirs.state / "log.db.damaged-1").exists()
    assert machine.log(disk)


def test_a_hung_state_disk_holds_up_no_stop_once_the_log_is_marked(machine):
    disk = machine.disk()
    machine.host.save_s = 0.01
    machine.start()
    machine.wait(1)
    machine.host.save_s = 1e6
    cycle(machine, disk, 3)
    assert (len(disk.stops_s), machine.status(disk)["problem"]) == (3, None)


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS])
def test_the_state_disk_cannot_be_written_for_a_while(machine, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    disk = machine.disk()
    machine.start()
    cycle(machine, disk, 2)
    with monkeypatch.context() as patch:
        patch.setattr(database, "write", refuse)
        cycle(machine, disk, 2)
        assert os.strerror(number) in machine.status()["problems"][0]
        machine.stop()
        machine.start()
        cycle(machine, disk, 2)
    assert len(disk.stops_s) == 6
    cycle(machine, disk, 1)
    assert (len(disk.stops_s), machine.status()["problems"]) == (7, [])
    machine.stop()
    machine.reboot()
    assert sum(period.stopped for period in machine.history(disk).periods) == 7


def test_no_disk_is_stopped_while_the_runtime_directory_is_full(machine, monkeypatch):
    def refuse(self):
        raise OSError(errno.ENOSPC, "No space left on device")

    disk = machine.disk()
    machine.start()
    with monkeypatch.context() as patch:
        patch.setattr(spool.Spool, "flush", refuse)
        cycle(machine, disk, 3)
    assert disk.stops_s == []
    machine.use(disk, then=700)
    assert (len(disk.stops_s), len(machine.log(disk))) == (1, 3)


@pytest.mark.parametrize("damage", [b"", b"garbage" * 1000, None])
@pytest.mark.parametrize("reboot", [False, True])
def test_a_damaged_log_is_set_aside_and_the_budget_taken_as_spent(machine, damage, reboot):
    disk = machine.disk()
    machine.start()
    cycle(machine, disk, 2)
    machine.stop()
    if reboot:
        machine.reboot()
    damage = machine.dirs.log.read_bytes()[:5000] if damage is None else damage
    machine.dirs.log.write_bytes(damage)
    machine.start()
    machine.use(disk, then=3000)
    assert len(disk.stops_s) == 2
    machine.use(disk, then=1000)
    assert len(disk.stops_s) == 3
    assert (machine.dirs.state / "log.db.damaged-1").read_bytes() == damage
    assert any("damaged" in message for message in machine.host.messages)


def test_damage_while_the_service_runs_begins_a_new_log(machine):
    disk = machine.disk()
    machine.start()
    cycle(machine, disk, 2)
    machine.dirs.log.write_bytes(b"garbage" * 1000)
    cycle(machine, disk, 3)
    machine.stop()
    machine.reboot()
    assert len(machine.log(disk)) == 4
    assert (machine.dirs.state / "log.db.damaged-1").exists()


@pytest.mark.parametrize("what", ["spool", "learned"])
def test_other_damaged_state_spends_the_budget_and_keeps_the_history(machine, what):
    disk = machine.disk()
    machine.start()
    cycle(machine, disk, 3)
    machine.use(disk, then=5)
    machine.stop()
    if what == "spool":
        machine.dirs.spool.write_text("garbage\n")
    else:
        machine.reboot()
        with closing(sqlite3.connect(machine.dirs.log)) as db, db:
            db.execute("UPDATE resume SET state = '{}'")
    machine.start()
    cycle(machine, disk, 2)
    assert (len(disk.stops_s), len(machine.log(disk))) == (3, 4)
    check_replay(machine.history(disk))


def test_a_log_from_a_newer_version_is_refused_and_left_untouched(machine):
    machine.disk()
    machine.start()
    machine.stop()
    with closing(sqlite3.connect(machine.dirs.log)) as db:
        db.execute("PRAGMA user_version = 99")
    before = machine.dirs.log.read_bytes()
    machine.dirs.status.unlink()
    for opener in (machine.start, lambda: read_histories(machine.dirs)):
        with pytest.raises(BadInput, match="newer spinwise"):
            opener()
    assert (machine.dirs.log.read_bytes(), list(machine.dirs.state.iterdir())) == (before, [machine.dirs.log])


@pytest.mark.parametrize("own", ["state", "runtime"])
def test_a_second_instance_refuses_to_start(machine, tmp_path, own):
    machine.start()
    dirs = type(machine.dirs)(**machine.dirs._asdict() | {own: tmp_path})
    with pytest.raises(BadInput, match="already running"):
        Service(machine.host, Options(dirs, machine.load_config))


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("power_cut", [False, True])
def test_a_kill_at_any_turn_keeps_the_budget_and_the_history(machine, on_disk, power_cut):
    disk = machine.disk(spin_up_s=0)
    machine.host.state_disk = disk if on_disk else None
    machine.config |= {"policy": "fixed:2", "min_timeout_s": 2, "cycles_per_day": 8}
    for turns in range(29, 0, -1):
        machine.start()
        machine.host.use(disk)
        for _ in range(turns):
            machine.service.turn()
        before = len(machine.log(disk))
        machine.reboot() if power_cut else machine.kill()
        assert power_cut or len(machine.log(disk)) == before
    assert len(disk.stops_s) >= (1 if power_cut else 3)  # A power cut empties the bucket.
    check_budget(disk.stops_s, 8)
    check_replay(machine.history(disk))


def test_a_power_cut_while_the_logs_disk_sleeps_refills_no_other_disks_budget(machine):
    home, other = machine.disk("sda"), machine.disk("sdb")
    machine.host.state_disk, machine.config["cycles_per_day"] = home, 3
    machine.start()
    machine.use(home, then=200)
    cycle(machine, other, 3)
    assert home.wakes == []
    machine.reboot()
    machine.start()
    cycle(machine, other, 3)
    assert (len(other.stops_s), len(home.stops_s)) == (3, 1)


def test_a_restart_wakes_no_disk_and_exit_saves_other_disks_history(machine):
    home, other = machine.disk("sda"), machine.disk("sdb")
    machine.host.state_disk = home
    machine.start()
    machine.use(home, then=200)
    machine.use(other, then=1)
    machine.use(home, then=200)
    machine.host.news.append(Signal.RESTART)
    machine.stop()
    machine.start()
    machine.wait(200)
    assert len(home.wakes) == 1
    cycle(machine, other, 3)
    rows = len(machine.log(other))
    machine.stop()
    machine.reboot()
    assert len(machine.log(other)) == rows


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_what_was_learned_survives_a_restart_and_other_settings(machine, end):
    disk = machine.disk()
    machine.config["policy"] = "share"
    machine.start()
    machine.wait(5)
    untaught_s = machine.status(disk)["timeout_s"]
    for _ in range(10):
        machine.use(disk, then=900)
    taught_s = machine.status(disk)["timeout_s"]
    machine.reload(policy="never", break_even_s=500.0)
    getattr(machine, end)()
    machine.config = {"policy": "share"}
    machine.host.use(disk)
    machine.host.pass_time(machine.now_s + 5)
    machine.start()
    machine.wait(5)
    assert machine.status(disk)["timeout_s"] == taught_s < untaught_s


def test_a_bad_file_on_reload_leaves_the_old_settings(machine):
    def load():
        if machine.config.get("bad"):
            raise BadInput("line 3: polcy: unknown key")
        return type(machine).load_config(machine)

    disk, machine.load_config = machine.disk(), load
    machine.start()
    machine.reload(policy="fixed:200")
    machine.reload(bad=True)
    machine.use(disk, then=300)
    assert disk.stops_s == [pytest.approx(3802, abs=3)]
    assert "polcy" in machine.status()["problems"][0]


def test_pruning_bounds_the_log_and_leaves_one_that_replays(machine, monkeypatch):
    monkeypatch.setattr(database, "KEPT_SEQS", 600)
    monkeypatch.setattr(disk_log, "CHECKPOINT_EVERY_SEQS", 200)
    monkeypatch.setattr(store, "SPOOL_SLACK_BYTES", 0)
    disk, sizes = machine.disk(), []
    machine.config["policy"] = "share"
    machine.start()
    for turn in range(1500):
        machine.use(disk, then=20 + turn * 37 % 200)
        sizes.append((machine.dirs.log.stat().st_size, machine.dirs.spool.stat().st_size))
    machine.stop()
    machine.reboot()
    history = machine.history(disk)
    assert isinstance(history.events[0], Checkpoint)
    assert 150 < len(history.periods) < (600 + 2 * 200) / 2
    check_replay(history)
    assert max(log for log, _ in sizes) < 1.3 * sizes[600][0]
    assert max(spool for _, spool in sizes) < 150_000


def test_the_log_is_private_whatever_the_umask(machine):
    before = os.umask(0)
    try:
        machine.start()
        machine.stop()
    finally:
        os.umask(before)
    for path in (machine.dirs.state, machine.dirs.log, machine.dirs.spool.parent, machine.dirs.spool):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o027, path


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give files away")
def test_a_run_by_root_does_not_lock_the_service_out_of_its_files(machine):
    for folder in (machine.dirs.state, machine.dirs.runtime):
        folder.mkdir()
        os.chown(folder, 4321, 8765)
    machine.start()
    machine.stop()
    for path in (machine.dirs.log, machine.dirs.spool.parent, machine.dirs.spool):
        assert (path.stat().st_uid, path.stat().st_gid) == (4321, 8765)


def test_two_tables_that_contradict_each_other_leave_the_disk_spinning(machine):
    disk = machine.disk()
    machine.start()
    machine.reload(disk={"serial-sda": {"idle_w": 3}, "/dev/sda": {"standby_w": 4}})
    machine.wait(500)
    assert disk.stops_s == []
    assert "contradict" in machine.status()["left_alone"][0]["why"]


def test_a_dry_run_decides_and_logs_but_sends_nothing(machine):
    disk = machine.disk()
    machine.start(dry_run=True)
    cycle(machine, disk, 3)
    assert disk.received == []
    assert [(p.outcome, p.stopped, p.saved_s) for p in machine.log(disk)] == [("dry-run", False, 0)] * 2
    check_replay(machine.history(disk))
