"""The wear rule, on made-up odometers and on those of real disks."""

import csv
from collections import Counter

import pytest

from spinwise.daemon.config.file import Config
from spinwise.daemon.config.selection import plan_for
from spinwise.daemon.config.wear import parking_wear
from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.quirks import Quirks

DAY_S, FIVE_YEARS_DAYS = 86_400, 5 * 365.25
LAPTOP = {"inches": 2.5, "rpm": 5400, "hours": 10_000, "starts": 3000, "head_loads": 900_000}
EPC = {"inches": 3.5, "rpm": 7200, "hours": 30_000, "starts": 100, "has_idle_c": True, "conditions_enabled": True}


def plan(quirks, model="", **keys):
    return plan_for(DiskInfo("/dev/sda", "S", "1", "ata", model), quirks, Config(**keys), "battery", {})


def seen(**facts):
    return Quirks().after_reading(facts, 0.0)


def watched(quirks, days, starts_a_day=0.0, loads_a_day=0.0, stops_a_day=0):
    """After it has made these cycles by itself, beside our stops."""
    first = quirks
    for day in range(1, days + 1):
        counts = {
            name: getattr(first, name) + int(day * (rate + stops_a_day))
            for name, rate in (("starts", starts_a_day), ("head_loads", loads_a_day))
            if getattr(first, name) is not None
        }
        quirks = quirks._replace(stops_unread=stops_a_day).after_reading(counts, day * DAY_S)
    return quirks


def budget(quirks, **keys):
    return plan(quirks, **keys).settings.cycles_per_day


def test_a_laptops_disk_that_parks_all_day_is_stopped_like_any_other():
    first = seen(**LAPTOP)
    assert budget(first) == budget(watched(first, 30, 2, 700, stops_a_day=60)) == 100


def test_what_is_observed_corrects_the_lifetime_counts():
    no_longer_parks = plan(watched(seen(**LAPTOP), 4, stops_a_day=60))
    assert no_longer_parks.settings.cycles_per_day == 0
    assert "900,240 head loads" in no_longer_parks.worn
    says_that_it_does_not = seen(**LAPTOP, apm=254)
    assert (budget(says_that_it_does_not), budget(watched(says_that_it_does_not, 1, 0, 300))) == (0, 100)


def test_the_head_loads_of_power_cycles_are_no_parking():
    assert budget(watched(seen(**LAPTOP), 10, 8, 8)) == 0


def test_parking_spares_no_start():
    assert budget(seen(**LAPTOP | {"starts": 290_000})) == 5
    assert budget(watched(seen(**LAPTOP | {"starts": 200_000}), 10, 50, 500)) == 4
    assert "301,000 starts" in plan(seen(**LAPTOP | {"starts": 301_000, "starts_normalised": 80})).worn


@pytest.mark.parametrize(("idle_b_s", "loads_a_day", "per_day"), [(120, 0, 24), (0, 30, 0), (3600, 3, 3)])
def test_a_stated_timer_covers_only_the_stops_that_it_would_have_parked_for(idle_b_s, loads_a_day, per_day):
    assert budget(watched(seen(**EPC, head_loads=400_000, idle_b_s=idle_b_s), 5, 0, loads_a_day)) == per_day


@pytest.mark.parametrize(
    ("head_loads", "gauge", "per_day"),
    [
        (400_000, 60, 91),  # of 567,000, if it fell from 200
        (400_000, 160, 100),
        (400_000, 100, 0),  # it has not moved
        (400_000, 1, 0),
        (640_000, 99, 0),  # past any data sheet
        (0x0C_0000_1234, 90, 100),  # packed
        (0x0C_0000_1234, 1, 0),
    ],
)
def test_its_own_gauge_counts_where_the_count_is_packed_or_the_assumed_rating_too_low(head_loads, gauge, per_day):
    assert budget(seen(**LAPTOP | {"head_loads": head_loads}, head_loads_normalised=gauge, apm=255)) == per_day


def test_the_gauge_does_not_overrule_a_rating_that_somebody_gave():
    facts = LAPTOP | {"head_loads": 400_000, "head_loads_normalised": 160, "apm": 255}
    assert budget(seen(**facts), rated_cycles=200_000) == budget(seen(**facts, rated_head_loads=300_000)) == 0


@pytest.mark.parametrize(
    ("facts", "loads_a_day", "slowed"),
    [
        ({"head_loads": 1000, "idle_b_s": 0}, 50, True),
        ({"head_loads": 1000, "idle_b_s": 0}, 200, False),
        ({"head_loads": 290_000, "idle_b_s": 0}, 0, False),  # its stops take all that is left
        ({"head_loads": 400_000, "idle_b_s": 600}, 50, True),
        ({"head_loads": 400_000, "idle_b_s": 1200}, 50, False),
    ],
)
def test_slowing_takes_its_head_loads_from_what_is_left(facts, loads_a_day, slowed):
    assert (plan(watched(seen(**EPC | facts), 5, 0, loads_a_day)).settings.slow_after_s is not None) == slowed


def test_parking_is_blamed_only_where_it_wears_the_disk_out():
    def said(quirks):
        return parking_wear(quirks, plan(quirks).settings)

    young = seen(**LAPTOP | {"head_loads": 100_000})
    assert "2,153 times for each day of running" in said(seen(**LAPTOP))
    assert "500 times a day" in said(watched(young, 10, 0, 500))
    assert "in 1.1 years" in said(watched(young, 10, 0, 500))
    assert said(watched(young, 10, 0, 100)) is said(seen(**LAPTOP, apm=254)) is said(Quirks()) is None
    assert said(watched(seen(**EPC, head_loads=1000, idle_b_s=0), 5, 0, 200)) is None


@pytest.mark.parametrize(
    ("facts", "change"),
    [(LAPTOP | {"apm": 128}, {"apm": 254}), (EPC | {"head_loads": 400_000, "idle_b_s": 120}, {"idle_b_s": 3600})],
)
def test_how_often_it_parked_under_other_settings_no_longer_counts(facts, change):
    before = watched(seen(**facts), 30, 0, 700)
    same, changed = (before.after_reading(facts | told, 30 * DAY_S) for told in ({}, change))
    assert "700 times a day" in parking_wear(same, plan(same).settings)
    later = changed.after_reading({"head_loads": changed.head_loads}, 33 * DAY_S)
    assert parking_wear(later, plan(later).settings) is None
    assert (budget(same) > 0, budget(later)) == (True, 0)  # each stop now adds a head load, and none is left


def fleet(shared):
    with (shared / "fleet" / "disks.csv").open() as file:
        for row in csv.DictReader(file):
            counts = ("rpm", "hours", "starts", "power_cycles", "head_loads", "head_loads_normalised")
            facts = {key: int(row[key]) for key in counts if row[key]}
            apm = int(row["apm"]) if row["apm"].isdigit() else {"disabled": 255}.get(row["apm"])
            yield row["model"], seen(**facts, apm=apm, inches=float(row["inches"] or 0) or None)


@pytest.mark.parametrize("days", [0, 5], ids=["at first sight", "after eight hours a day at its lifetime rate"])
def test_real_disks_get_stops_that_they_can_afford(shared, days):
    small = Counter()
    for model, first in fleet(shared):
        rates = [8 * (count or 0) / (first.hours or 1e9) for count in (first.starts, first.head_loads)]
        quirks = watched(first, days, *rates)
        planned = plan(quirks, model)
        per_day, rated = planned.settings.cycles_per_day, 300_000 if planned.settings.profile == "laptop" else 50_000
        left = rated - (quirks.starts or 0)
        assert per_day == 0 or per_day * (FIVE_YEARS_DAYS + 1) <= left, model
        assert (per_day == 0) == bool(planned.worn), model
        if planned.worn and "head loads" in planned.worn:
            assert quirks.head_loads > 300_000 - FIVE_YEARS_DAYS - 1, model
            assert rates[1] - rates[0] < 2 or (quirks.apm >= 254 and not days), model
        elif planned.worn:
            assert left < (FIVE_YEARS_DAYS + 1) * (1.5 + rates[0] * bool(days)), model
        small[per_day > 0] += first.inches == 2.5
    print(f"{small[True]} of {small.total()} 2.5-inch disks get stops")
    assert small[True] >= 0.95 * small.total() > 500


@pytest.mark.parametrize(("power_cycles", "own_starts"), [(41, 350), (42, 0)])
def test_starts_made_on_another_machine_wear_a_disk_but_are_not_taken_for_its_habit(power_cycles, own_starts):
    here = Quirks("usb").after_reading({"starts": 300, "power_cycles": 40}, 0.0)
    back = here.after_reading({"starts": 650, "power_cycles": power_cycles}, 86_400.0)
    assert (back.starts, back.own_starts) == (650, own_starts)
