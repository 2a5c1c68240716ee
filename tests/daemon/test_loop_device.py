"""Real counters, real signals and real time."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest
from loop import SPINWISE, Rig, until

QUICK = ("--policy", "fixed:3", "--min-timeout", "1")

# Drops root only once the code is loaded, since another user may not be able to read this environment.
AS_NOBODY = """
import os, sys, spinwise.cli.main as main, spinwise.cli.commands as commands
commands.spinwise.get_command(None, sys.argv[1])
os.setgroups([]); os.setgid(65534); os.setuid(65534)
main.main()
"""


@pytest.fixture
def rig():
    if os.geteuid() != 0 or not os.path.exists("/dev/loop-control"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs root, to make a loop device")
    with Rig() as made:
        yield made


def test_it_stops_an_idle_disk_on_time_and_never_a_busy_one(rig, spinwise):
    service = rig.start(*QUICK)
    for turn in range(16):
        last_s = rig.touch(write=turn >= 8)
        time.sleep(0.6)
    assert rig.stops_s() == []
    [stop_s] = until(rig.stops_s)
    assert 3 <= stop_s - last_s <= 5
    until(lambda: json.loads(spinwise("status", "--json", *rig.dirs).stdout)["disks"][0]["state"] == "standby")
    woke_s = rig.touch()
    time.sleep(1.5)
    service.terminate()
    assert service.wait(20) == 0
    rig.lose_runtime_directory()
    rows = [json.loads(line) for line in spinwise("log", "--json", *rig.dirs).stdout.splitlines()]
    [row] = [row for row in rows if row["stopped"]]
    assert (row["device"], row["timeout_s"], len(rig.stops_s())) == (rig.device, 3, 1)
    assert row["idle_s"] == pytest.approx(woke_s - last_s, abs=2)
    assert json.loads(spinwise("replay", "--disk", rig.device, "--json", *rig.dirs).stdout)["stops"] == 1


def test_the_budget_outlives_a_kill_and_is_empty_once_the_runtime_directory_is_lost_too(rig):
    flags = ("--policy", "fixed:1", "--min-timeout", "1", "--cycles-per-day", "3")
    for stops in (1, 2):
        service = rig.start(*flags)
        rig.touch()
        until(lambda stops=stops: len(rig.stops_s()) == stops)
        service.kill()
        service.wait()
        rig.touch()
    rig.lose_runtime_directory()
    rig.start(*flags)
    rig.touch()
    time.sleep(5)
    assert len(rig.stops_s()) == 2


def test_with_the_log_on_the_disk_nothing_reaches_it_after_a_stop(rig, spinwise):
    rig.put_state_on_the_device()
    service = rig.start(*QUICK)
    rig.touch()
    [stop_s] = until(rig.stops_s)
    asleep = rig.stat()
    for command in ("status", "metrics", "log"):
        spinwise(command, *rig.dirs)
    service.send_signal(signal.SIGHUP)
    time.sleep(max(stop_s + 40 - time.time(), 0))
    service.send_signal(signal.SIGUSR1)
    assert service.wait(20) == 0
    service = rig.start(*QUICK)
    time.sleep(4)
    assert (rig.stat(), len(rig.stops_s())) == (asleep, 1)
    service.terminate()
    assert service.wait(20) == 0
    slept_s = time.time() - stop_s
    rig.lose_runtime_directory()
    with closing(sqlite3.connect(rig.state / "log.db")) as db:
        assert db.execute("SELECT total(asleep_s) FROM periods").fetchone()[0] == pytest.approx(slept_s, abs=4)


def test_a_read_only_log_returns_no_token_when_the_runtime_directory_is_lost(rig, spinwise):
    flags = ("--policy", "fixed:1", "--min-timeout", "1", "--cycles-per-day", "2")
    rig.put_state_on_the_device()
    service = rig.start(*flags)
    until(rig.stops_s)
    subprocess.run(["mount", "-o", "remount,ro", rig.state.parent], check=True)
    rig.touch()
    until(lambda: len(rig.stops_s()) == 2)
    service.kill()
    service.wait()
    rig.lose_runtime_directory()
    subprocess.run(["mount", "-o", "remount,rw", rig.state.parent], check=True)
    rig.start(*flags)
    until(lambda: json.loads(spinwise("status", "--json", *rig.dirs).stdout)["disks"])
    rig.touch()
    time.sleep(5)
    assert len(rig.stops_s()) == 2


def test_a_dry_run_writes_nothing_to_an_idle_disk(rig, spinwise):
    rig.put_state_on_the_device()
    subprocess.run(["sync", "--file-system", rig.state.parent], check=True)
    assert not rig.state.exists()  # which leaves the answer in the kernel's cache
    idle = rig.stat()
    service = rig.start("--dry-run", *QUICK)
    time.sleep(5)
    service.terminate()
    assert service.wait(20) == 0
    assert (rig.stat(), rig.state.exists()) == (idle, False)
    assert "dry-run" in spinwise("log", "--all", "--json", *rig.dirs).stdout


def test_systemd_is_told_and_sighup_reloads(rig, spinwise):
    def status():
        return json.loads(spinwise("status", "--json", *rig.dirs).stdout)

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(rig.memory / "notify"))
        systemd.settimeout(30)
        service = rig.start(
            "--dry-run", "--min-timeout", "1", NOTIFY_SOCKET=systemd.getsockname(), WATCHDOG_USEC="60000000"
        )
        assert {systemd.recv(999).partition(b"=")[0] for _ in range(3)} == {b"STATUS", b"READY", b"WATCHDOG"}
        (rig.folder / "config.toml").write_text('policy = "fixed:77"')
        service.send_signal(signal.SIGHUP)
        until(lambda: status()["disks"][0]["timeout_s"] == 77)
        (rig.folder / "config.toml").write_text("polcy = 1")
        service.send_signal(signal.SIGHUP)
        assert "polcy" in until(lambda: status()["problems"])[0]
        assert status()["disks"][0]["timeout_s"] == 77
        service.terminate()
        until(lambda: systemd.recv(999) == b"STOPPING=1")
        assert service.wait(20) == 0
    assert (rig.folder / "calls").read_text() == ""


def test_a_hold_outlasts_a_restart_and_ends_when_its_holder_is_killed(rig, spinwise):
    service = rig.start("--policy", "never")
    holder = subprocess.Popen(
        [SPINWISE, "hold", *rig.dirs, rig.device, "--", "sh", "-c", "echo; exec cat"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    with holder:
        holder.stdout.readline()
        service.terminate()
        service.wait()
        rig.start(*QUICK)
        time.sleep(6)
        assert rig.stops_s() == []
        holder.kill()  # its command lives on
        until(rig.stops_s)
    before = rig.stat()
    spinwise("wake", *rig.dirs, rig.device)
    assert rig.stat() != before


def test_another_user_sees_the_state_but_not_the_log_and_controls_nothing(rig):
    def as_nobody(*words):
        return subprocess.run([sys.executable, "-c", AS_NOBODY, *words], capture_output=True, text=True, check=False)

    for folder in (rig.folder, rig.memory):
        folder.chmod(0o755)
    rig.start("--policy", "never")
    assert json.loads(as_nobody("status", "--json", *rig.dirs).stdout)["running"]
    assert "spinwise_stops_total" in as_nobody("metrics", *rig.dirs).stdout
    for command, *rest in (["log"], ["sleep", rig.device], ["wake", rig.device]):
        done = as_nobody(command, *rig.dirs, *rest)
        assert (done.returncode, "only root and the group spinwise" in done.stderr) == (2, True), done.stderr
    assert rig.stops_s() == []
