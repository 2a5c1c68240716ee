"""is-awake, when-awake, hold and events as a user runs them, against the real service on loop devices."""

import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import psutil
import pytest
from loop import SPINWISE, Rig, until

from spinwise.admin.connection import give
from spinwise.admin.status import read_status
from spinwise.daemon.host.dirs import MOST_WAITING_JOBS, Dirs

NEVER = ("--policy", "never")

# Drops root only once the code is loaded, since another user may not be able to read this environment.
AS_NOBODY = """
import os, sys, spinwise.cli.main as main, spinwise.cli.commands as commands
commands.spinwise.get_command(None, sys.argv[1])
os.setgroups([]); os.setgid(65534); os.setuid(65534)
main.main()
"""


class Shell:
    def __init__(self, rig, spinwise):
        self.rig, self._spinwise = rig, spinwise

    def run(self, command, *words, **options):
        return self._spinwise(command, *self.rig.dirs, *words, timeout=60, **options)

    def begin(self, command, *words, nobody=False):
        program = [sys.executable, "-c", AS_NOBODY] if nobody else [SPINWISE]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen([*program, command, *self.rig.dirs, *map(str, words)], text=True, **pipes)
        self.rig.enter_context(process)
        self.rig.callback(process.kill)
        return process

    def disks(self, key):
        written = read_status(Dirs(self.rig.state, self.rig.runtime))
        return [disk[key] for device in self.rig.devices for disk in written["disks"] if disk["device"] == device]

    def start(self, *flags):
        service = self.rig.start(*NEVER, "--min-timeout", "1", *flags)
        for device in self.rig.devices:
            self.rig.touch(device)
        until(lambda: set(self.disks("state")) == {"spinning"})
        return service

    def make_file_system(self, device):
        subprocess.run(["mkfs.ext4", "-q", "-E", "lazy_itable_init=0,lazy_journal_init=0", device], check=True)
        (point := self.rig.folder / "my disk").mkdir()
        return point

    def mount(self, device, point):
        """Read-only and fresh, so nothing writes to it and any look inside it has to read."""
        subprocess.run(["mount", "-o", "ro", device, point], check=True)
        self.rig.callback(subprocess.run, ["umount", "-q", point], check=False)


@pytest.fixture
def shell(request, spinwise):
    if os.geteuid() != 0 or not os.path.exists("/dev/loop-control"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs root, to make a loop device")
    with Rig(getattr(request, "param", 1)) as rig:
        for folder in (rig.folder, rig.memory):
            folder.chmod(0o755)
        yield Shell(rig, spinwise)


def waits(process):
    """Whether it has loaded and has gone to sleep."""
    with open(f"/proc/{process.pid}/wchan") as file:
        return any(map(file.read().__contains__, ("poll", "select", "wait_for_more_packets")))


def times_woken(process):
    return psutil.Process(process.pid).num_ctx_switches().voluntary


def test_jobs_wait_for_the_disk_by_its_mount_point_and_wake_nothing(shell):
    rig = shell.rig
    shell.mount(rig.device, point := shell.make_file_system(rig.device))
    (rig.folder / "link").symlink_to(point)
    service = shell.start()
    assert shell.run("is-awake", point).stdout == "spinning\n"
    shell.run("when-awake", point, "--", "sh", "-c", "exit 7", status=7)
    shell.run("sleep", point)
    asleep = rig.stat()
    for name in (rig.device, point / "lost+found/a", rig.folder / "link/lost+found"):
        assert shell.run("is-awake", name, status=1).stdout == "standby\n"
    assert "mounted there" in shell.run("is-awake", rig.memory, status=2).stderr
    assert shell.run("when-awake", "--at-latest", "0.5s", point, "--", "echo", "late").stdout == "late\n"
    jobs = [shell.begin("when-awake", point / "films", "--", "sh", "-c", "echo ran; cat") for _ in range(3)]
    until(lambda: all(map(waits, jobs)))
    jobs[0].terminate()
    assert jobs[0].communicate(timeout=10) == ("", "Error: sh did not run: SIGTERM ended its wait for the disk\n")
    assert jobs.pop(0).returncode == -signal.SIGTERM
    assert (rig.stat(), shell.disks("held")) == (asleep, [False])
    rig.touch()
    assert [job.stdout.readline() for job in jobs] == ["ran\n"] * 2
    assert shell.disks("held") == [True]
    assert [job.communicate(timeout=10) for job in jobs] == [("", "")] * 2

    shell.run("sleep", point)
    orphan = shell.begin("when-awake", point, "--", "echo", "ran")
    until(lambda: waits(orphan))
    service.kill()  # and it stays a zombie
    assert orphan.communicate(timeout=10)[0] == "ran\n"
    assert shell.run("is-awake", point, status=3).stdout == "unknown\n"


@pytest.mark.parametrize("shell", [2], indirect=True)
def test_a_job_waits_for_all_its_disks_or_any_or_the_next_use_and_sleeps_meanwhile(shell):
    rig, (one, other) = shell.rig, shell.rig.devices
    shell.start()
    shell.run("sleep", "--all")
    both, either = (shell.begin("when-awake", *flag, one, other, "--", "echo", "ran") for flag in ([], ["--any"]))
    until(lambda: waits(both) and waits(either))
    switches = times_woken(both)
    time.sleep(1.2)
    assert times_woken(both) == switches
    rig.touch(one)
    assert either.communicate(timeout=10) == ("ran\n", "")

    next_use = shell.begin("when-awake", "--next-use", one, "--", "echo", "ran")
    until(lambda: waits(next_use))
    rig.touch(one, write=True)
    assert shell.run("is-awake", one).stdout == "spinning\n"  # and so the service has seen the write
    assert waits(both) and waits(next_use)
    rig.touch(other)
    assert both.communicate(timeout=10) == ("ran\n", "")
    assert waits(next_use)
    rig.touch(one)
    assert next_use.communicate(timeout=10) == ("ran\n", "")


def test_only_the_very_same_job_is_skipped_while_one_waits(shell):
    shell.start()
    shell.run("sleep", shell.rig.device)
    words = ("when-awake", "--skip-if-waiting", shell.rig.device, "--", "echo")
    jobs = [shell.begin(*words, name) for name in ("photos", "mail")]
    until(lambda: all(map(waits, jobs)))
    assert shell.run(*words, "photos").stdout == ""
    shell.rig.touch()
    assert [job.communicate(timeout=10)[0] for job in jobs] == ["photos\n", "mail\n"]
    assert shell.run(*words, "photos").stdout == "photos\n"


def test_status_lists_a_job_that_waits_and_its_printed_line_releases_it(shell):
    device = shell.rig.device
    shell.start()
    shell.run("sleep", device)
    job = shell.begin(
        "when-awake",
        "--at-latest",
        "6h",
        "--next-use",
        device,
        "--",
        "echo",
        "a secret",
        b"\xff".decode(errors="surrogateescape"),
    )
    [entry] = until(lambda: json.loads(shell.run("status", "--json").stdout)["waiting"])
    assert ([disk["device"] for disk in entry["disks"]], entry["pid"]) == ([device], job.pid)
    assert entry["deadline"] == pytest.approx(time.time() + 6 * 3600, abs=120)
    private, public = shell.run("status").stdout, shell.begin("status", nobody=True).communicate(timeout=60)[0]
    assert "`echo 'a secret' '\\udcff'` waits" in private
    assert f"A job waits for the next use of {device}, and runs in 6 h at the latest." in public
    assert "secret" not in public + shell.begin("status", "--json", nobody=True).communicate(timeout=60)[0]
    shell.run(*private.partition("sudo spinwise ")[2].splitlines()[0].split())
    assert job.wait(30) == 0
    assert json.loads(shell.run("status", "--json").stdout)["waiting"] == []


def test_a_thousand_jobs_wait_and_the_one_past_the_limit_says_why_it_does_not(shell):
    rig, (soft, hard) = shell.rig, resource.getrlimit(resource.RLIMIT_NOFILE)
    rig.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))  # as systemd starts a service
    shell.start()
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    shell.run("sleep", rig.device)
    request = {"disks": shell.disks("identity"), "any_disk": False, "next_use": False, "at_most_s": None, "unit": None}
    commands = [os.urandom(150).hex() for _ in range(MOST_WAITING_JOBS - 1)]  # too much for a packet, even compressed
    for pid, command in enumerate(commands):
        rig.enter_context(give(rig.runtime / "events", "wait", **request, pid=pid, command=command))
    last = shell.begin("when-awake", rig.device, "--", "echo", "ran")
    until(lambda: len(json.loads(shell.run("status", "--json").stdout)["waiting"]) == MOST_WAITING_JOBS > 1000)
    waiting = json.loads(shell.run("status", "--json").stdout)["waiting"]
    assert [job["command"] for job in waiting] == [*commands, "echo ran"]
    assert "lists the other 1,014." in shell.run("status").stdout
    refused = shell.run("when-awake", rig.device, "--", "echo", "ran")
    assert (refused.stdout, last.poll()) == ("ran\n", None)
    assert "runs now, without waiting for its disk: 1,024 jobs are waiting already" in refused.stderr
    rig.touch()
    assert last.communicate(timeout=30) == ("ran\n", "")


@pytest.mark.slow
def test_a_frozen_service_holds_up_no_job_and_no_order(shell):
    service = shell.start()
    shell.run("sleep", shell.rig.device)
    service.send_signal(signal.SIGSTOP)
    job = shell.begin("when-awake", shell.rig.device, "--", "echo", "ran")
    assert shell.run("sleep", shell.rig.device, status=2).stderr
    assert job.communicate(timeout=30)[0] == "ran\n"


@pytest.mark.parametrize("shell", [2], indirect=True)
def test_all_disks_at_once_and_for_a_time(shell):
    shell.start()
    holder = shell.begin("hold", "--all", "--for", "1h30m")
    until(lambda: shell.disks("held") == [True, True])
    assert shell.run("sleep", "--all", status=2).stderr.count("held") == 2
    holder.kill()
    began_s = time.monotonic()
    said = shell.run("hold", "--for", "1s", shell.rig.device).stdout
    assert said == f"Holding {shell.rig.device} for 1 s. Ctrl-C ends the hold.\n"
    assert time.monotonic() - began_s >= 1
    shell.run("sleep", "--all")
    assert (shell.disks("state"), len(shell.rig.stops_s())) == (["standby"] * 2, 2)
    shell.run("wake", "--all")
    assert shell.disks("state") == ["spinning"] * 2


def test_a_disk_that_is_named_by_a_mount_that_comes_later_is_picked_up(shell):
    rig = shell.rig
    point = shell.make_file_system(rig.device)
    rig.devices = [str(point)]
    rig.start(*NEVER, "--dry-run")
    status = json.loads(shell.run("status", "--json").stdout)
    assert (status["disks"], f"{point} names no disk" in status["problems"][0]) == ([], True)
    rig.devices = [rig.device]
    shell.mount(rig.device, point)
    until(lambda: shell.disks("device"))
    assert json.loads(shell.run("status", "--json").stdout)["problems"] == []


def test_another_user_runs_its_job_unheld_and_hears_events(shell):
    shell.start()
    job = shell.begin("hold", shell.rig.device, "--", "echo", "ran", nobody=True)
    out, warning = job.communicate(timeout=30)
    assert (job.returncode, out, "no disk is held awake: only root and the group" in warning) == (0, "ran\n", True)
    readers = [shell.begin("events", "--json", nobody=True), shell.begin("events")]
    until(lambda: all(map(waits, readers)))
    shell.run("sleep", shell.rig.device)
    shell.rig.touch()
    told = [json.loads(readers[0].stdout.readline()) for _ in range(2)]
    assert [(event["event"], event["cause"]) for event in told] == [("stop", None), ("wake", "request")]
    lines = [readers[1].stdout.readline().split()[1:] for _ in range(2)]
    assert lines == [["stop", shell.rig.device], ["wake", shell.rig.device, "request"]]


def test_the_service_is_in_reach_without_its_folder_and_among_silent_clients(shell):
    rig = shell.rig
    shell.start()
    holder = shell.begin("hold", rig.device, "--", "cat")
    until(lambda: shell.disks("held") == [True])
    shutil.rmtree(rig.runtime)
    until(lambda: all((rig.runtime / name).exists() for name in ("status.json", "control", "spool/rows.jsonl")), 10)
    assert (shell.disks("held"), rig.runtime.stat().st_mode & 0o777) == ([True], 0o755)
    holder.communicate(timeout=10)
    with ExitStack() as stack:
        silent = [stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)) for _ in range(600)]
        for client in silent:
            client.connect(str(rig.runtime / "control"))
        assert shell.run("hold", rig.device, "--", "true").stderr == ""
        silent[-1].settimeout(10)
        assert silent[-1].recv(1) == b""


@pytest.fixture
def no_service(tmp_path):
    return "--state-dir", str(tmp_path / "state"), "--runtime-dir", str(tmp_path / "run")


# Each says something of how it was started. A shell would tidy its environment, so cat reads that.
AS_STARTED = {
    "environment": ["cat", "/proc/self/environ"],
    "signals": ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"],
    "files": ["ls", "/proc/self/fd"],
    "children": ["cat", "/proc/thread-self/children"],
    "arguments": ["printf", "[%s]", b"\xff", "", "--", "--help", "--all"],
    "a script without #!": ["./plain", "a b"],
    "killed": ["sh", "-c", "kill -PIPE $$"],
    "missing": ["no-such-program"],
    "not a program": ["/"],
}


@pytest.mark.parametrize("case", AS_STARTED)
def test_a_job_runs_exactly_as_behind_nice(no_service, tmp_path, case):
    (tmp_path / "plain").write_text('echo "$1"; exit 5\n')
    (tmp_path / "plain").chmod(0o755)
    # With no locale Python adds LC_CTYPE.
    environment = {b"PATH": b"/usr/bin:/bin", b"ODD": b"\xff=\n", b"OPENBLAS_NUM_THREADS": b"7"}

    def behind(*words):
        done = subprocess.run([*words, *AS_STARTED[case]], env=environment, cwd=tmp_path, capture_output=True)
        return done.stdout, done.returncode

    command = "hold" if list(AS_STARTED).index(case) % 2 else "when-awake"
    assert behind(SPINWISE, command, *no_service, "no-disk", "--") == behind("nice")


@pytest.mark.parametrize("command", ["hold", "when-awake"])
@pytest.mark.parametrize(
    "start",
    ["trap '' PIPE; export SYSTEMD_EXEC_PID=$$", "export SYSTEMD_EXEC_PID=$PPID"],
    ids=["as a unit's command", "as a job of cron.service"],
)
def test_a_job_under_systemd_has_sigpipe_as_behind_nice(no_service, command, start):
    def behind(*words):
        return subprocess.check_output(["sh", "-c", f'{start}; exec "$@"', "sh", *words, *AS_STARTED["signals"]])

    assert behind(SPINWISE, command, *no_service, "no-disk", "--") == behind("nice")


def test_a_signal_to_the_whole_group_comes_once(no_service):
    script = "n=0; trap 'n=$((n+1))' TERM; echo $$; while [ $n = 0 ]; do :; done; sleep 0.3; exit $n"
    words = [SPINWISE, "hold", *no_service, "--all", "--", "sh", "-c", script]
    # With a full device for its warning, too.
    with (
        open("/dev/full", "w") as full,
        subprocess.Popen(words, stdout=subprocess.PIPE, stderr=full, process_group=0) as process,
    ):
        assert int(process.stdout.readline()) == process.pid
        os.killpg(process.pid, signal.SIGTERM)
        assert process.wait(20) == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("when-awake -- touch ran", "Name the disks"),
        ("when-awake sdq touch ran", "put -- before"),
        ("when-awake --all sdq -- touch ran", "Name the disks"),
        ("when-awake sdq --", "Give a command"),
        ("when-awake --at-latest -4h sdq -- touch ran", "not a duration"),
        ("hold -- sdq touch ran", "Name one disk"),
        ("hold sdq touch ran", "put -- before"),
        ("hold --all touch ran", "put -- before"),
        ("hold --for 1s sdq", "nothing to hold"),
        ("hold sdq", "Give a command"),
        ("sleep --all sdq", "one disk, or give --all"),
        ("is-awake", "Missing argument"),
        ("is-awake /dev/sdqq", "no such disk"),
    ],
)
def test_what_is_refused_runs_nothing(spinwise, no_service, tmp_path, words, message):
    command, *rest = words.split()
    assert message in spinwise(command, *no_service, *rest, status=2, cwd=tmp_path).stderr
    assert not (tmp_path / "ran").exists()


def test_is_awake_loads_no_library(no_service):
    code = "import sys\nfrom spinwise.cli.main import main\ntry: main()\nfinally: print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", code, "is-awake", *no_service, "/"], capture_output=True, text=True)
    assert "spinwise.daemon.host.linux.naming" in (loaded := set(done.stderr.split()))
    assert not loaded & {"click", "numpy", "psutil", "pydantic", "pyudev", "rich", "dataclasses"}
