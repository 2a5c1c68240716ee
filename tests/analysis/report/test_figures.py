"""The report's figures, against sums done on paper. The desktop profile saves 5.51 W, and a stop costs 54 s."""

import json
import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from made_up_logs import DESKTOP, MIDNIGHT_S, history, in_a_row, never_stopped, period, read_back, write_log

from spinwise.analysis.report import notes, tables, words
from spinwise.analysis.report.findings import Findings
from spinwise.analysis.report.phrases import Price
from spinwise.learner.records import Cause, Ending, Outcome

HOUR_S, DAY_S = 3600, 86_400
SAVES_AN_HOUR_S = HOUR_S + 154
PRICE = Price(1000.0, "€")


def findings(periods, zone=UTC, **about):
    return Findings.of_log(read_back(history(periods, **about)), zone)


def report(periods, zone=UTC, **about):
    return findings(periods, zone, **about).summary


def headline(disk):
    return {tile.label: tile for tile in words.tiles(disk, PRICE)}


def day_rows(disk):
    return [list(row.values()) for row in tables.day_rows(disk)]


def test_the_answer_at_the_top():
    found = headline(report(in_a_row([DAY_S / 2] * 4)))
    assert found["Saved against never stopping"].value == "264 Wh"
    assert "€263.54 in all, or €48,128.48 a year" in found["Saved against never stopping"].detail
    assert found["Saved against ten minutes"].value == "3.06 Wh"
    assert found["Stops a day"].value == "2.0"
    assert "That is safe: at this rate its rated 50,000 starts last a new drive 68.4" in found["Stops a day"].detail
    assert found["Time spent waiting"].value == "54 s"


def test_a_loss_is_shown_as_a_loss():
    saved = headline(report(in_a_row([118] * 100)))["Saved against never stopping"]
    assert (saved.value, saved.kind) == ("-5.51 Wh", "saving bad")
    assert "-€5.51 in all" in saved.detail


def test_a_disk_of_unknown_size_gets_a_range():
    disk = report([period(0, SAVES_AN_HOUR_S)], settings=DESKTOP.but(size_known=False))
    assert headline(disk)["Saved against never stopping"].value == "0.35 to 5.51 Wh"
    assert day_rows(disk)[-1][2] == "0.35 to 5.51"


@pytest.mark.parametrize(("outcome", "stops"), [(Outcome.FAILED, 0), (Outcome.IGNORED, 0), (Outcome.UNCONFIRMED, 1)])
def test_a_stop_that_is_not_known_to_have_happened_saves_nothing(outcome, stops):
    disk = report([period(0, DAY_S, outcome=outcome)])
    assert day_rows(disk)[-1] == ["total", "168", "0.00", "0.0", str(stops)]
    assert notes.notes([disk])[0].startswith("1 stop ")


def test_a_sleep_cut_short_saves_energy_but_makes_nobody_wait():
    woken = period(0, SAVES_AN_HOUR_S, spin_up_s=8.0)
    disk = report([woken, period(woken.end_s, SAVES_AN_HOUR_S, ended_by=Ending.SUSPEND)])
    assert headline(disk)["Saved against never stopping"].value == "11.0 Wh"
    assert headline(disk)["Time spent waiting"].value == "8 s"
    assert (disk.figures.stops, disk.figures.waits) == (2, 1)


def test_a_dry_run_says_what_it_would_have_saved_and_is_never_added_to_real_savings():
    pretended, real = period(0, SAVES_AN_HOUR_S, outcome=Outcome.DRY_RUN), period(DAY_S, SAVES_AN_HOUR_S)
    dry, both = report([pretended]), report([pretended, real])
    assert headline(dry)["Would save against never stopping"].value == "5.51 Wh"
    assert "nothing was saved" in notes.notes([dry])[0]
    assert "spinwise saved about 5.51 Wh, or" in words.opening([both, dry], PRICE).saved
    assert "would have saved 5.51 Wh, in 1 stop and 1 wait" in notes.notes([both])[0]


def test_a_night_is_shared_between_two_days_in_the_chosen_zone():
    night = [period(22 * HOUR_S - 100, 8 * HOUR_S + 100)]
    rows = [(row[0], *row[3:]) for row in day_rows(report(night))]
    assert rows == [("2026-03-02", "2.0", "1"), ("2026-03-03", "6.0", "0"), ("total", "8.0", "1")]
    assert day_rows(report(night, ZoneInfo("Asia/Tokyo")))[0][::3] == ["2026-03-03", "8.0"]


def test_summer_time_moves_midnight():
    at_s = [datetime(2026, month, 10, 22, 30, tzinfo=UTC).timestamp() - MIDNIGHT_S for month in (3, 4)]
    rows = day_rows(report([period(one_s, 200) for one_s in at_s], ZoneInfo("Europe/Paris")))
    assert [row[0] for row in rows] == ["2026-03-10", "2026-04-11", "total"]


def test_a_clock_that_is_set_after_the_boot_loses_nothing_and_adds_no_days():
    walls_s = [50.0, MIDNIGHT_S + 9000, MIDNIGHT_S + 8000]
    disk = report([period(n * 4000, SAVES_AN_HOUR_S, wall_s=wall_s) for n, wall_s in enumerate(walls_s)])
    assert [row[::2] for row in day_rows(disk)] == [["2026-03-02", "16.5", "3"], ["total", "16.5", "3"]]


def test_time_with_the_service_off_uses_no_energy_but_counts_as_days():
    disk = report([period(0, HOUR_S), period(4 * DAY_S - HOUR_S, HOUR_S)])
    assert [day.used_wh[0] + day.saved_wh[0] for day in disk.by_day] == pytest.approx([6.98, 6.98], abs=1e-4)
    assert disk.figures.stops_per_day == 0.5


def test_a_job_every_ten_minutes_is_pointed_out_and_the_budget_holds(spinwise, printed, tmp_path):
    path = tmp_path / "job.csv"
    path.write_text("time\n" + "".join(f"{at_s}\n{at_s + 5}\n" for at_s in range(0, 7 * DAY_S, 600)))
    said = printed(path, "--profile", "desktop", "--details")
    assert "every 10 min" in said
    assert "144 stops a day, and the budget is 24, so the disk spins through some of those gaps" in said
    assert "1. Advice: a periodic job" in said
    assert "Keep the job that runs every 10 min from waking the disk. That would save" in said
    [total] = [line.split() for line in said.splitlines() if line.startswith("total")]
    replayed = json.loads(spinwise("replay", path, "--profile", "desktop", "--json").stdout)
    assert float(total[1].replace(",", "")) == round(replayed["watt_hours"][0])
    assert int(total[4]) == replayed["stops"] <= 24 * 8


def test_every_disk_in_the_log_or_the_one_named_or_a_what_if(printed, tmp_path):
    disks = [history(in_a_row([SAVES_AN_HOUR_S] * count), f"/dev/sd{name}") for name, count in (("x", 1), ("y", 2))]
    dirs = write_log(tmp_path, *disks)
    assert "spinwise saved about 16.5 Wh on 2 disks" in printed(*dirs)
    said = printed("--disk", "/dev/sdy", "--policy", "never", "--details", *dirs)
    assert "/dev/sdx" not in said
    assert "not what the service did" in said
    assert "Would save against never stopping: 0.00 Wh" in said


def test_no_comparison_with_ten_minutes_where_the_file_hides_such_gaps(printed, tmp_path):
    path = tmp_path / "hd-idle.log"
    path.write_text("date: 2026-01-01, time: 09:00:00, disk: sdb, running: 2000, stopped: 500\n")
    said = printed(path, "--hd-idle-timeout", 900, "--details", "--html", tmp_path / "page.html")
    assert "hides gaps under 15 min" in said
    assert "too coarse to tell what a fixed ten-minute timeout would have done" in said
    assert "against ten minutes" not in said


def test_an_empty_log_says_so(printed, tmp_path):
    assert "Nothing has been logged yet" in printed("--html", tmp_path / "page.html", *write_log(tmp_path))
    assert "Nothing has been logged yet" in (tmp_path / "page.html").read_text()


def test_the_page_never_replaces_its_input(spinwise, tmp_path):
    path = tmp_path / "gaps.csv"
    path.write_text("idle\n100\n")
    spinwise("report", path, "--html", path, status=2)
    assert path.read_text() == "idle\n100\n"


def test_an_hours_stops_are_not_scaled_up_past_the_budget():
    found = headline(report(in_a_row([360] * 10)))
    assert found["Stops a day"].value == "24.0"
    assert "last a new drive 5.7 years" in found["Stops a day"].detail


def test_a_job_is_blamed_on_a_machine_that_is_on_for_a_third_of_the_day():
    disk = report([one for day in range(7) for one in in_a_row([60] * 480, start_s=day * DAY_S)])
    [rhythm] = disk.rhythms
    assert rhythm.share > 0.95
    assert "keeps the disk awake" in notes.about_rhythm(disk, rhythm)


@pytest.mark.parametrize("spread_s", [300, 1200])
def test_a_person_who_comes_at_about_the_same_time_each_day_is_no_job(spread_s):
    chance, times_s = random.Random(spread_s), [0.0]
    for day in range(1, 15):
        times_s.append(day * DAY_S + chance.gauss(0, spread_s))
        for _ in range(chance.randrange(30)):
            times_s.append(times_s[-1] + 1 + chance.expovariate(1 / 60))
    disk = report(in_a_row(np.diff(times_s), causes=(Cause("smbd", "smbd.service", "read", True),)))
    assert disk.rhythms == []
    assert [(culprit.every_s, culprit.remedy) for culprit in disk.ranking.culprits] == [(None, None)]


def test_a_long_log_gets_curves_for_its_latest_periods(monkeypatch):
    monkeypatch.setattr("spinwise.analysis.report.findings.MOST_TRIALS", 50)
    verdict, entrant = findings(in_a_row([1000] * 5 + [20] * 50)).bestshift(lambda fraction: None)
    assert (verdict.study.trace.span_s, entrant.energy_s) == (1000, 1000)


@pytest.mark.parametrize(
    ("periods", "said"),
    [
        (in_a_row([DAY_S / 2] * 4), "would have saved 3.06 Wh less, or €559.04 a year, in 4 stops and 4 waits."),
        (
            in_a_row([DAY_S / 2] * 4, timeout_s=1100.0),
            "would have saved 3.06 Wh more, or €559.04 a year, in 4 stops and 4 waits.",
        ),
        (in_a_row([DAY_S / 2] * 4, timeout_s=600.0), "would have saved about the same, in 4 stops and 4 waits."),
        (in_a_row([500] * 4), "would never have stopped the disk."),
        (
            in_a_row([900] * 96, timeout_s=1000.0),
            "in 96 stops and 96 waits, which is more wear than the budget allows.",
        ),
    ],
)
def test_the_comparison_with_ten_minutes_is_in_words(periods, said):
    assert said in words.opening([report(periods)], PRICE).compared


def test_a_long_report_goes_by_the_month_and_loses_nothing():
    rows = day_rows(report(in_a_row([DAY_S] * 70)))
    assert [row[0] for row in rows[:3]] == ["2026-03", "2026-04 (rest)", "2026-04-27"]
    assert sum(int(row[4]) for row in rows[:-1]) == int(rows[-1][4]) == 70


def test_the_text_the_page_the_json_and_why_show_the_same_figures(spinwise, printed, tmp_path):
    dirs = write_log(tmp_path, history(in_a_row([DAY_S / 2] * 4)))
    [disk] = json.loads(printed("--json", "--html", tmp_path / "page.html", *dirs))["disks"]
    assert (disk["stops"], disk["stops_per_day"]) == (4, 2)
    assert disk["saved_wh"] == pytest.approx([4 * (DAY_S / 2 - 154) * 5.51 / HOUR_S] * 2)
    [ranking] = json.loads(spinwise("why", "--json", *dirs).stdout)["disks"]
    assert ranking["figures"].items() <= disk.items()
    for said in (printed(*dirs), (tmp_path / "page.html").read_text()):
        assert "In 2 days spinwise saved about 264 Wh, or $14.44 a year, at the cost of 4 stops and 4 waits" in said


def test_the_services_own_saves_do_not_split_the_sleep_that_a_program_costs():
    visit = {"causes": (Cause("indexer", "indexer.service", "read", True),)}
    periods = [period(20 * n, 20, **(visit if n % 30 else {"ended_by": Ending.SAVE})) for n in range(1, 541)]
    assert report(periods).ranking.culprits[0].saved_wh == pytest.approx([(3 * HOUR_S - 154) * 5.51 / HOUR_S] * 2)


@pytest.mark.parametrize(
    ("periods", "settings", "line"),
    [
        (in_a_row([DAY_S / 4] * 8, outcome=Outcome.IGNORED), DESKTOP, "sudo spinwise doctor --test /dev/sdx"),
        (in_a_row([DAY_S / 4] * 8, outcome=Outcome.DRY_RUN), DESKTOP, "sudo spinwise dry-run off"),
        (never_stopped(range(9000, 30_000, 700)), DESKTOP.but(policy="never"), 'policy = "auto"'),
    ],
)
def test_what_would_save_most_comes_first(periods, settings, line):
    first = report(periods, settings=settings).advice[0]
    assert (first.lines, first.saved_wh_a_year[0] > 40_000) == ([line], True)


@pytest.mark.parametrize(("profile", "advised"), [("desktop", True), ("laptop", False)])
def test_nobody_is_advised_to_wait_for_a_trifle(printed, tmp_path, profile, advised):
    gaps_s = [380 + 7 * (turn * turn % 11) if profile == "desktop" else 150 + turn * turn % 97 for turn in range(400)]
    (tmp_path / "gaps.csv").write_text("idle\n" + "".join(f"{gap_s}\n" for gap_s in gaps_s))
    said = printed(tmp_path / "gaps.csv", "--profile", profile, "--cycles-per-day", "unlimited", "--details")
    assert ("wait_cost = 0" in said) == advised
