"""Requests whose dates name no zone: another zone's summer time is asked about, and an ordinary trace is not."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from spinwise.analysis.readers.options import ReadOptions
from spinwise.analysis.readers.read import read_trace
from spinwise.learner.errors import BadInput

ASKS = r"line \d+: .*summer time.*--time-zone"
PARIS = "Europe/Paris"


def table(zone, first_day, gaps_s, step=1):
    time_s = datetime.fromisoformat(f"{first_day}T00:10Z").timestamp() + np.cumsum([0, *gaps_s])
    return "time\n" + "".join(f"{datetime.fromtimestamp(at_s, ZoneInfo(zone)):%F %T}\n" for at_s in time_s[::step])


def at_random(mean_s, days, seed):
    return np.ceil(np.random.default_rng(seed).exponential(mean_s, days * 86_400 // mean_s)).tolist()


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("apart_s", [420, 3600, 20_000])
@pytest.mark.parametrize(
    ("here", "zone", "first_day"),
    [
        ("UTC", PARIS, "2026-03-28"),
        ("UTC", PARIS, "2026-10-24"),
        (PARIS, "America/New_York", "2026-03-07"),
        (PARIS, "America/New_York", "2026-10-31"),
        (PARIS, "UTC", "2026-03-28"),
        (PARIS, "UTC", "2026-10-24"),
        ("Asia/Tokyo", "Australia/Lord_Howe", "2026-10-02"),
    ],
)
def test_a_timers_requests_from_another_zone_need_its_name(saved, machine_zone, here, zone, first_day, apart_s, step):
    machine_zone(here)
    path = saved(table(zone, first_day, [apart_s] * (3 * 86_400 // apart_s), step))
    with pytest.raises(BadInput, match=ASKS):
        read_trace(path)
    assert set(read_trace(path, ReadOptions(time_zone=ZoneInfo(zone))).gap_s) == {apart_s}


@pytest.mark.parametrize("first_day", ["2026-03-27", "2026-10-23"])
@pytest.mark.parametrize("mean_s", [60, 300])
def test_a_busy_disks_requests_from_another_zone_need_its_name(saved, first_day, mean_s):
    for seed in range(5):
        with pytest.raises(BadInput, match=ASKS):
            read_trace(saved(table(PARIS, first_day, at_random(mean_s, 4, seed))))


def test_an_hourly_job_runs_twice_in_the_hour_that_comes_twice(saved):
    path = saved(table(PARIS, "2026-10-24", [5, 3595] * 40))
    with pytest.raises(BadInput, match=ASKS):
        read_trace(path)
    assert read_trace(path, ReadOptions(time_zone=ZoneInfo(PARIS))).gap_s.tolist() == [5, 3595] * 40


def test_an_hour_that_goes_unnoticed_in_spring_lies_in_a_gap_that_the_disk_sleeps_in_anyway(saved):
    unnoticed = 0
    for seed in range(40):
        gaps_s = np.array(at_random(3000, 4, seed))
        try:
            read_s = read_trace(saved(table(PARIS, "2026-03-27", gaps_s))).gap_s
        except BadInput:
            continue
        unnoticed += 1
        assert np.all(gaps_s[read_s != gaps_s] >= 900)
    assert 0 < unnoticed < 40


@pytest.mark.parametrize("zone", ["UTC", PARIS])
@pytest.mark.parametrize("apart_s", [420, 3600, 3700, 5000, 7200, 20_000, 86_400])
def test_a_year_of_a_timer_on_this_machine_needs_no_flag(saved, machine_zone, zone, apart_s):
    machine_zone(zone)
    trace = read_trace(saved(table(zone, "2026-01-01", [apart_s] * (364 * 86_400 // apart_s))))
    assert set(trace.gap_s) == {apart_s}


@pytest.mark.parametrize("mean_s", [600, 3000, 20_000])
def test_this_machines_weeks_around_other_zones_changes_are_read(saved, mean_s):
    refused = 0
    for seed in range(10):
        for first_day in ("2026-03-05", "2026-03-25", "2026-10-21", "2026-10-28"):
            gaps_s = at_random(mean_s, 7, seed)
            try:
                assert read_trace(saved(table("UTC", first_day, gaps_s))).gap_s.tolist() == gaps_s
            except BadInput:
                refused += 1
    assert refused <= 4  # a gap of just over an hour can fall on a change by chance
