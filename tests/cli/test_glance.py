"""`status` as people read it, with one disk and with twenty, in a terminal and on a phone."""

import os
import unicodedata

import pytest
from made_up_status import ASLEEP, HEALTH, disk, shelf, status

from spinwise.cli.glance import status_text

LONG = "/srv/dev-disk-by-uuid-0a1b2c3d-1111-2222-3333-444455556666"


@pytest.fixture
def shown(monkeypatch):
    def shown(*disks, columns=80, detailed=False, **more):
        monkeypatch.setattr(os, "get_terminal_size", lambda fd: os.terminal_size((columns, 24)))
        monkeypatch.setenv("NO_COLOR", "1")
        return status_text(status(*disks, **more), detailed)

    return shown


def words(text):
    return " ".join(text.split())


def test_one_disk_takes_two_lines(shown):
    assert shown(disk(**ASLEEP)).splitlines() == [
        "Disk              State           Asleep today  Last woken by",
        "/mnt/disk1 (sda)  asleep for 3 h           75%  jellyfin, 4 h ago",
    ]


def test_those_who_may_not_know_get_no_column_of_wakers(shown):
    assert "woken" not in shown(disk(last_wake=None))


@pytest.mark.parametrize(
    ("facts", "state"),
    [
        ({}, "in use"),
        ({"busy_s": 21_600.0}, "in use for 6 h"),
        ({"state": "unknown"}, "unknown"),
        ({"state": "standby"}, "asleep"),
        ({"idle_s": 60.0, "stop_in_s": 120.0}, "stops in 2 min"),
        ({"idle_s": 60.0, "stop_in_s": 120.0, "slow": True}, "slow, stops in 2 min"),
        ({"idle_s": 60.0, "stop_in_s": 120.0, "problem": "it ignores the stop"}, "idle for 60 s"),
        ({"idle_s": 60.0, "held": True}, "held awake"),
        ({"idle_s": 600.0, "budget_left": 0.5, "stop_in_s": 1800.0}, "waits for a token"),
        ({"idle_s": 600.0, "budget_left": 0.5}, "no stops left"),
        ({"idle_s": 600.0}, "idle for 10 min"),
    ],
)
def test_the_state_in_a_few_words(shown, facts, state):
    assert f"(sda)  {state}  " in shown(disk(**facts))


@pytest.mark.parametrize(("timeout_s", "waits"), [(180.0, True), (2400.0, False)])
def test_a_fixed_timeout_waits_for_a_token_only_if_the_token_comes_after_it(shown, timeout_s, waits):
    spent = disk(idle_s=600.0, stop_in_s=1800.0, timeout_s=timeout_s, budget_left=0.5)
    spent["settings"] = spent["settings"] | {"policy": f"fixed:{timeout_s:g}"}
    assert ("waits for a token" if waits else "stops in 30 min") in shown(spent)
    assert ("Next stop in 30 min: it waits for the wear budget's" in words(shown(spent, detailed=True))) == waits


def test_a_dry_run_promises_no_stop(shown):
    assert "would stop in 2 min" in shown(disk(idle_s=60.0, stop_in_s=120.0), dry_run=True)


@pytest.mark.parametrize("columns", [40, 60, 80, 200])
def test_twenty_disks_take_a_line_each_whatever_their_names(shown, columns):
    disks = shelf(20)
    disks[0]["label"], disks[2]["label"] = LONG, "/映画" * 9
    disks[1]["last_wake"] = disks[1]["last_wake"] | {"program": "Plex Media Scanner in a container with a long name"}
    lines = shown(*disks, columns=columns).splitlines()
    assert len(lines) == 21
    assert max(sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) for line in lines) <= columns
    assert all(any(f"(sd{letter})" in line for line in lines) for letter in "abcdefghijklmnopqrst")
    assert (LONG in "".join(lines)) == (columns == 200)


def test_disk2_comes_before_disk10(shown):
    assert [line.split()[0] for line in shown(disk("j"), disk("b")).splitlines()[1:]] == ["/mnt/disk2", "/mnt/disk10"]


def test_a_problem_is_said_once_after_the_table_and_the_worst_first(shown):
    disks = shelf(20)
    for each in disks[:3]:
        each["problem"] = f"its wake failed: run `spinwise clear {each['device']}`"
    disks[9]["health"] = HEALTH | {"passed": False}
    assert words(shown(*disks).split("\n\n")[1]) == (
        "/mnt/disk10 (sdj): SMART says that it is FAILING. Copy its data now. "
        "Each of /mnt/disk1 (sda), /mnt/disk2 (sdb), /mnt/disk3 (sdc): its wake failed: run `spinwise clear /dev/sdX`."
    )
    assert "clear /dev/sda`" in shown(disks[0])
    assert shown(*shelf(20, hint="it cannot be asked")).endswith("\n\nEvery disk: it cannot be asked.\n")


def test_the_details_say_the_profile_and_why_and_keep_slow_time_apart(shown):
    text = words(shown(disk(health=HEALTH | {"reallocated": 8}), detailed=True))
    assert "Profile server on mains: it turns at 7,200 rpm" in text
    assert "asleep for 7.5 h of the 10 h watched" in text
    assert "2 h at low RPM in all, for 7 short waits" in text
    assert "SMART passed, 34 °C, 1,200 starts, 5,400 head loads, 8 reallocated sectors" in text
    assert "(read 3 h ago)" in text
    assert "grown" not in text


def job(*letters, **changes):
    disks = [{key: disk(letter)[key] for key in ("device", "identity", "label")} for letter in letters]
    plain = {"any": False, "next_use": False, "deadline_in_s": 7200.0, "unit": None, "command": "snapraid sync"}
    return {"disks": disks} | plain | changes


def test_the_jobs_that_wait_come_by_their_deadlines_and_alike_ones_share_a_line(shown):
    unplugged = job("c", command="\x1b[2J", deadline_in_s=None)
    unplugged["disks"][0]["device"] = None
    mover = job("a", "b", any=True, next_use=True, unit="mover.service", deadline_in_s=600.0)
    waiting = [unplugged, job("a", "b"), mover, job("a", "b", deadline_in_s=9000.0)]
    assert shown(disk(), columns=200, waiting=waiting).split("\n\n")[1].splitlines() == [
        "Jobs that wait",
        "  `mover.service` waits for the next use of /mnt/disk1 (sda) or /mnt/disk2 (sdb), and runs in 10 min at the "
        "latest.",
        "  2 runs of `snapraid sync` wait for /mnt/disk1 (sda) and /mnt/disk2 (sdb), and the first runs in 2 h at the "
        "latest.",
        "  `\\x1b[2J` waits for /mnt/disk3 (unplugged), with no deadline.",
        "  To release a job now, wake its disks: sudo spinwise wake /dev/sda",
        "  To release a job now, wake its disks: sudo spinwise wake /dev/sda && sudo spinwise wake /dev/sdb",
        "  To release a job whose disk is unplugged, plug that disk in.",
    ]


@pytest.mark.parametrize("detailed", [False, True])
def test_names_stay_text(shown, detailed):
    name = "\x1b[2J\n"
    wake = {"cause": "request", "program": name, "unit": name, "age_s": 1.0}
    text = shown(disk(label=name, model=name, problem=name, last_wake=wake), detailed=detailed)
    assert ("\x1b" in text, r"\x1b[2J\n" in text) == (False, True)
