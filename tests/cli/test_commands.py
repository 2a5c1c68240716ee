"""status, log, metrics and demo, as a user runs them."""

import csv
import json
import re
import subprocess
from pathlib import Path

import made_up_status
import pytest
from loop import SPINWISE
from prometheus_client.parser import text_string_to_metric_families

HOSTILE = '=\x1b[31m[bold]"x"\n'


@pytest.fixture
def dirs(machine):
    """Two disks that were stopped twice and three times, by a service that was then killed."""
    first, second = machine.disk("sda", identity=HOSTILE, model=HOSTILE), machine.disk("sdb", inches=3.5)
    machine.config["disk"] = {HOSTILE: {"policy": "fixed:400"}}
    machine.start()
    for pause_s in (500, 200, 500, 5):
        machine.use(first)
        machine.use(second, then=pause_s)
    machine.kill()
    return "--state-dir", machine.dirs.state, "--runtime-dir", machine.dirs.runtime


def test_the_log_as_json_by_disk_and_by_time(spinwise, dirs):
    def rows(*flags):
        return [json.loads(line) for line in spinwise("log", "--json", *dirs, *flags).stdout.splitlines()]

    mine = rows("--disk", "/dev/sda")
    assert [(round(r["idle_s"], -1), r["timeout_s"], r["stopped"]) for r in mine] == [
        (500, 400, True),
        (200, 400, False),
        (500, 400, True),
    ]
    assert len(rows()) == 6
    assert rows("--disk", "sda", "--since", "2026-01-01T13:05Z", "--until", "2026-01-01T13:10Z") == mine[1:2]
    assert "not in the log" in spinwise("log", "--disk", "/dev/sdq", *dirs, status=2).stderr
    assert "neither a date" in spinwise("log", "--since", "03/04/2026", *dirs, status=2).stderr


def test_the_log_as_csv_replays_to_the_same_stops(spinwise, dirs):
    text = spinwise("log", "--csv", "--disk", "/dev/sdb", *dirs).stdout
    assert len(list(csv.DictReader(text.splitlines()))) == 3
    flags = ("--policy", "fixed:60", "--profile", "desktop", "--min-timeout", "30")
    from_csv = spinwise("replay", "-", "--json", *flags, input=text)
    from_log = spinwise("replay", "--disk", "/dev/sdb", "--json", *dirs)
    assert json.loads(from_csv.stdout)["stops"] == json.loads(from_log.stdout)["stops"] == 3
    assert json.loads(from_csv.stdout)["energy_s"] == pytest.approx(json.loads(from_log.stdout)["energy_s"], abs=0.1)


def test_flags_that_repeat_the_logged_settings_replay_the_logged_decisions(spinwise, machine):
    disk = machine.disk(ata="ignores")
    machine.start(flags={"profile": "laptop", "min_timeout_s": 7.0})
    for _ in range(3):
        machine.use(disk, then=500)
    machine.stop()
    dirs = ("--state-dir", machine.dirs.state, "--runtime-dir", machine.dirs.runtime)
    replay = ("replay", "--disk", "sda", "--json", *dirs)
    assert json.loads(spinwise(*replay, "--profile", "laptop", "--policy", "fixed:60").stdout)["stops"] == 0
    assert json.loads(spinwise(*replay, "--policy", "fixed:61").stdout)["stops"] == 2


def test_names_stay_text_in_status(spinwise, dirs):
    shown = spinwise("status", "/dev/sda", *dirs).stdout
    assert "\x1b" not in shown
    assert r'=\x1b[31m[bold]"x"\n' in shown


def test_metrics_parse_and_count_the_stops(spinwise, dirs):
    families = text_string_to_metric_families(spinwise("metrics", *dirs).stdout)
    samples = [sample for family in families for sample in family.samples]
    stops = {s.labels["disk"]: s.value for s in samples if s.name == "spinwise_stops_total"}
    assert stops == {r'=\x1b[31m[bold]"x"\n': 2, "serial-sdb": 3}


def test_the_health_that_a_disk_gave_shows_in_status_and_the_metrics(spinwise, machine):
    disk = machine.disk(label="/srv/media", reallocated=8, pending=3)
    machine.disk("sdb")
    machine.start()
    machine.use(disk, then=3 * 3600)
    machine.serve()
    dirs = ("--runtime-dir", machine.dirs.runtime)
    table = spinwise("status", *dirs).stdout
    assert re.search(r"/srv/media \(sda\) +asleep for 3 h +99%.*\(sda\): it has sectors", table, re.S)
    details = spinwise("status", "/dev/sda", *dirs).stdout
    assert ("8 reallocated sectors, 3 pending sectors" in details, "sdb" in details) == (True, False)
    assert [each["device"] for each in json.loads(spinwise("status", "--json", "/dev/sdb", *dirs).stdout)["disks"]] == [
        "/dev/sdb"
    ]
    assert 'spinwise_pending_sectors{device="/dev/sda",disk="serial-sda",label="/srv/media"} 3.0' in (
        spinwise("metrics", *dirs).stdout
    )


def test_the_made_up_status_of_other_tests_has_the_fields_of_the_real_one(machine):
    disk = machine.disk()
    machine.start()
    machine.use(disk, then=100)
    real, made_up = machine.status(disk), made_up_status.disk()
    assert (made_up.keys(), made_up["health"].keys()) == (real.keys(), real["health"].keys())


def test_the_status_that_an_earlier_release_left_reads_as_no_service(spinwise):
    left = ("--runtime-dir", Path(__file__).parents[1] / "fixtures/format-2/run")
    assert "not running" in spinwise("status", *left).stdout
    assert "spinwise_up 0.0" in spinwise("metrics", *left).stdout


@pytest.mark.parametrize("words", ["--help", "status", "status --json", "log --csv", "metrics", "is-awake /dev/sda"])
def test_output_to_a_full_device_gets_one_line(dirs, words, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [SPINWISE, *words.split(), *(dirs * (words != "--help"))], stdout=full, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr) == (2, b"Error: No space left on device\n")


def test_with_no_service_and_no_log_each_command_says_so(spinwise, tmp_path):
    dirs = ("--state-dir", tmp_path / "s", "--runtime-dir", tmp_path / "r")
    assert "not running" in spinwise("status", *dirs).stdout
    assert json.loads(spinwise("status", "--json", *dirs).stdout)["disks"] == []
    assert "No log" in spinwise("log", *dirs).stdout
    assert "not running" in spinwise("sleep", *dirs, "/dev/none", status=2).stderr
    assert "not running" in spinwise("hold", *dirs, "/dev/none", "--", "sh", "-c", "exit 7", status=7).stderr
    assert "not a block device" in spinwise("run", "--dry-run", "--disk", "/dev/null", *dirs, status=2).stderr
    assert list(tmp_path.iterdir()) == []


def test_the_demo_says_that_it_is_synthetic_and_ends_in_the_table(spinwise, tmp_path):
    shown = spinwise("demo", "--state-dir", tmp_path).stdout
    assert all(words in shown for words in ("synthetic", "auto", "ten minutes", "best fixed", "clairvoyant"))
    assert re.search("on 3 disks.*/srv/media.*photo-sync.*would save about.*when-awake", shown, re.DOTALL)
    assert "a log already" in spinwise("demo", "--state-dir", tmp_path, status=2).stderr
    dirs = ("--state-dir", tmp_path, "--runtime-dir", tmp_path)
    assert [len(json.loads(spinwise(name, "--json", *dirs).stdout)["disks"]) for name in ("why", "report")] == [3, 3]
