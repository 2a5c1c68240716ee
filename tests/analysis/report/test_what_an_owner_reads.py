"""Disks that never idle, lose to ten minutes or are slowed, and many disks at once. The logs are made up."""

import json
import math
import re
from dataclasses import replace
from datetime import UTC

import pytest
from made_up_logs import DESKTOP, history, in_a_row, never_stopped, period, read_back, write_log

from spinwise.analysis.advice.agenda import agenda
from spinwise.analysis.report import notes, tables, words
from spinwise.analysis.report.findings import Findings
from spinwise.analysis.report.phrases import Price
from spinwise.analysis.report.shortfall import Shortfall
from spinwise.cli import logged
from spinwise.cli import report as command
from spinwise.learner.events import Burst
from spinwise.learner.records import Cause, Ending, Outcome
from spinwise.learner.settings import PROFILES

HOUR_S, DAY_S = 3600, 86_400
AUTO, SERVER = PROFILES["desktop"], PROFILES["server"]


def by(program):
    return (Cause(program, f"{program}.service", "write", True),)


def report(periods, **about):
    return Findings.of_log(read_back(history(periods, **about)), UTC).summary


def slowed(one, after_s=240.0):
    return one._replace(slow_at_s=one.start_s + after_s, slow_s=(one.stop_s or one.end_s) - one.start_s - after_s)


@pytest.mark.parametrize("before", [[], [period(0, 2.5, causes=by("recorder"))]], ids=["from the start", "later"])
@pytest.mark.parametrize("service", ["runs", "was shut down", "lost power"])
def test_a_recorder_that_writes_for_six_hours_is_counted_and_named(printed, tmp_path, monkeypatch, before, service):
    """Case 57."""
    end_s = 6 * HOUR_S + 2.5 * len(before)
    last = period(end_s, 0, ended_by=Ending.EXIT, burst=Burst(6 * HOUR_S, 0, 9000, 90_000), causes=by("recorder"))
    made = history([*before, last] if service == "was shut down" else before, seen_s=end_s * (service != "runs"))
    if service == "runs":
        user = {"program": "recorder", "unit": "recorder.service", "kind": "write", "busy_s": 6.0 * HOUR_S}
        shown = {"identity": made.identity, "idle_s": None, "busy_s": 6 * HOUR_S, "busy_by": [user]}
        monkeypatch.setattr(logged, "read_status", lambda dirs: {"running": True, "disks": [shown]})
    dirs, page = write_log(tmp_path, made), tmp_path / "page.html"
    [disk] = json.loads(printed("--json", *dirs))["disks"]
    assert (disk["watched_s"], disk["idle_periods"]) == (end_s, len(before))
    assert disk["used_wh"] == pytest.approx([6.98 * end_s / HOUR_S] * 2)
    named = before or service != "lost power"
    for said in (printed("--html", page, *dirs), page.read_text()):
        assert "In 6 h spinwise saved nothing, since the disk was never stopped. It used about 41.9 Wh." in said
        assert f"{'recorder kept it busy' if named else 'Busy'} for 6 h without a pause." in said
        assert "Never idle for the 30 s that a stop needs." in said
        assert "sudo spinwise why --watch" in said
    assert "<svg" not in page.read_text()


def test_a_log_that_ends_idle_or_unwatched_gains_no_burst(printed, tmp_path):
    disks = [
        history([period(0, HOUR_S, ended_by=ending)], f"/dev/sd{name}", seen_s=DAY_S)
        for name, ending in zip("xyz", (None, Ending.EXIT, Ending.SUSPEND), strict=True)
    ]
    shown = json.loads(printed("--json", *write_log(tmp_path, *disks)))
    assert [disk["watched_s"] for disk in shown["disks"]] == [HOUR_S] * 3


def test_a_trace_that_never_idles_has_its_span_and_its_energy(printed, tmp_path):
    path, page = tmp_path / "busy.csv", tmp_path / "page.html"
    path.write_text("time\n" + "".join(f"{half / 2}\n" for half in range(2 * HOUR_S + 1)))
    said = printed(path, "--profile", "desktop", "--html", page)
    assert "In 60 min spinwise would have saved nothing, since the disk was never stopped. It used about 6.98" in said
    assert "Never idle for the 3 min" in said
    assert "why --watch" in said
    assert "<svg" not in page.read_text()


def spent_budget():
    """Its 24 stops go in the first hours. After that one is free each hour, and a request comes each half hour."""
    periods = in_a_row([900] * 32, timeout_s=300.0)
    for turn in range(40):
        one = period(periods[-1].end_s, 1800, 300.0 if turn % 2 else math.inf)
        periods.append(one._replace(timeout_s=300.0))
    return periods


@pytest.mark.parametrize(
    ("periods", "settings", "cause"),
    [
        (in_a_row([DAY_S / 4] * 8, timeout_s=3000.0), DESKTOP.but(policy="fixed:3000"), Shortfall.POLICY),
        (in_a_row([DAY_S / 4] * 8, timeout_s=3000.0), AUTO, Shortfall.WAITS),
        (in_a_row([DAY_S / 4] * 8, timeout_s=3000.0), AUTO.but(wait_cost=0.0), Shortfall.LEARNING),
        (in_a_row([DAY_S / 4] * 8, outcome=Outcome.IGNORED), AUTO, Shortfall.UNHEEDED),
        ([one._replace(timeout_s=300.0) for one in never_stopped([DAY_S / 4] * 8)], AUTO, Shortfall.HELD),
        (in_a_row([DAY_S / 4] * 8, asleep_s=1000.0), AUTO, Shortfall.WOKEN),
        (in_a_row([105] * 20 + [700]), DESKTOP, Shortfall.EARLY),
        (spent_budget(), AUTO, Shortfall.BUDGET),
    ],
)
def test_when_ten_minutes_wins_the_cause_is_named_beside_its_waits(periods, settings, cause):
    disk, long = report(periods, settings=settings), sum(one.idle_s > 600 for one in periods)
    assert (disk.shortfall, disk.figures.ten_minutes.waits) == (cause, long)
    said = words.opening([disk], Price()).compared
    assert re.search(f"Wh more, or [^,]*, in {long} stops? and {long} waits?.* because {words.SHORTFALLS[cause]}", said)


def test_a_disks_line_names_the_program_behind_most_wakes_however_cheap():
    periods = in_a_row([2000 + turn * turn % 700 for turn in range(43)], causes=by("poker"))
    periods[:12] = [one._replace(causes=by(f"player{n % 3}")) for n, one in enumerate(periods[:12])]
    for n in range(3):
        periods += in_a_row([90] * 300, periods[-1].end_s, causes=by(f"player{n}"))
    disk = report(periods)
    assert disk.ranking.culprits[3].program == "poker"
    assert tables.disk_rows([disk])[0]["main waker"].startswith("72% poker")


def test_one_saving_is_one_figure(printed, tmp_path):
    """523.497 Wh must not be rounded twice, nor stand beside the saving of the last seven days."""
    gaps_s = [DAY_S, *[(523.497 * HOUR_S / 5.51 - DAY_S + 154) / 7 + 154] * 7]
    periods = [period(2 * n * DAY_S, gap_s, causes=by("editor")) for n, gap_s in enumerate(gaps_s)]
    said = printed("--html", tmp_path / "page.html", "--details", *write_log(tmp_path, history(periods)))
    page = re.sub("<svg.*?</svg>", "", (tmp_path / "page.html").read_text(), flags=re.DOTALL)
    assert re.findall(r"\b52\d\b", said) == ["523"] * 4
    assert re.findall(r"\b52\d\b", page) == ["523"] * 4
    assert re.findall(r"saved (?:about )?([\d.]+) Wh[.,]", page + said) == ["523"] * 2


def test_in_a_short_log_the_advices_stops_are_scaled_like_its_money():
    """Three stops in six hours, each of which saves 7,200 s less a timeout of some minutes."""
    [advice] = report(never_stopped([2 * HOUR_S] * 3), settings=PROFILES["laptop"].but(policy="never")).advice
    assert advice.more_stops_per_day == pytest.approx(12)
    assert advice.saved_wh_a_year[0] == pytest.approx(12 * 2 * 0.35 * 365.25, rel=0.1)


def test_in_a_short_log_the_stops_that_a_program_costs_are_scaled_too():
    """Without it, twelve hours have one stop in place of six: ten fewer a day."""
    [advice] = report(in_a_row([2 * HOUR_S] * 6, causes=by("indexer")), settings=DESKTOP.but(idle_w=9.0)).advice
    assert advice.more_stops_per_day == pytest.approx(-10)


def test_no_advice_is_worth_a_fraction_of_a_cent():
    """On a laptop that is hardly ever on, the best that any change can do is some 50 Wh a year."""
    periods = [period(day * DAY_S, 1800, math.inf) for day in range(7)]
    assert report(periods, settings=PROFILES["laptop"].but(policy="never")).advice == []
    assert (Price().of([13.0, 13.0]), Price().of([0.0, 0.0])) == ("under $0.01", "$0.00")


def test_the_report_has_no_advice_of_its_own_about_a_program_or_a_pool():
    disk = report(in_a_row([5] * 3000, causes=by("mergerfs")))
    [culprit], [advice] = disk.ranking.culprits, disk.advice
    assert (advice.how, advice.lines) == (culprit.remedy.how, ["sudo spinwise why --watch"])
    assert tables.disk_rows([disk])[0]["main waker"] == "a user of mergerfs"


@pytest.mark.parametrize(("stops", "verdict", "kind"), [(27, "That is safe", "cost"), (28, "That is too many", "bad")])
def test_the_years_to_the_rating_are_called_good_or_bad(stops, verdict, kind):
    disk = report(in_a_row([DAY_S / stops] * 2 * stops), settings=DESKTOP.but(cycles_per_day=None))
    [tile] = [tile for tile in words.tiles(disk, Price()) if tile.label == "Stops a day"]
    assert (tile.detail.partition(":")[0], tile.kind) == (verdict, kind)


def test_the_curves_are_folded_away_and_not_drawn_from_three_periods(printed, tmp_path):
    def page(gaps_s):
        printed("--html", tmp_path / "page.html", *write_log(tmp_path / str(len(gaps_s)), history(in_a_row(gaps_s))))
        return (tmp_path / "page.html").read_text()

    assert re.findall('<h4 id="[^>]*>([^<]*)', page([DAY_S] * 3)) == ["Energy by day", "When the disk slept"]
    shown, _, folded = page(([20] * 60 + [5000] * 60) * 2).partition("Is there anything")[2].partition("<details")
    assert "Yes. The way this disk is used changes" in shown
    assert (shown.count("<svg"), folded.count("<svg")) == (0, 2)
    assert "that gain" not in shown + folded


def test_slow_time_and_its_short_waits_are_shown_apart():
    """Slow saves 1.68 W and costs 63 J, unless a stop follows. Asleep saves 3.91 W, and a stop costs 76 s of that."""
    periods = [slowed(period(0, 240 + 23 * HOUR_S, math.inf))]
    periods.append(slowed(period(periods[0].end_s, 240 + 5 * HOUR_S, 240 + 3 * HOUR_S)))
    disk = report(periods, settings=SERVER)
    figures = disk.figures
    assert (figures.slow_s, figures.slow_waits, figures.slow_waiting_s) == (26 * HOUR_S, 1, 3.2)
    assert (figures.asleep_s, figures.stops, figures.waits) == (2 * HOUR_S, 1, 1)
    assert figures.saved_wh == pytest.approx([26 * 1.68 + 2 * 3.91 - (63 + 76 * 3.91) / HOUR_S] * 2)
    assert [day.saved_wh[0] for day in disk.by_day] == pytest.approx([23.87 * 1.68, 2.13 * 1.68 + 2 * 3.91], abs=0.12)
    assert [row["hours slow"] for row in tables.day_rows(disk)] == ["23.9", "2.1", "26.0"]
    assert "1 stop, 1 wait for a spin-up and 1 short wait at low RPM" in words.opening([disk], Price()).saved


def test_an_owner_who_never_stops_is_told_what_slowing_would_save(printed, tmp_path):
    made = history(never_stopped([DAY_S / 4] * 8), settings=SERVER.but(policy="never", slow_after_s=None))
    dirs = write_log(tmp_path, made)
    a_year_kwh = 4 * ((DAY_S / 4 - 240) * 1.68 - 63) / HOUR_S * 365.25 / 1000
    assert re.search(f"Slow the disk.* about {a_year_kwh:.1f} kWh.*\n.*\n +slow_after_s = 240\n", printed(*dirs))
    [disk] = json.loads(printed("--json", "--slow-after", 240, *dirs))["disks"]
    assert (disk["stops"], disk["saved_wh_a_year"][0]) == (0, pytest.approx(a_year_kwh * 1000))


@pytest.mark.parametrize(
    ("quirks", "what"),
    [
        ({"has_idle_c": True, "conditions_enabled": True}, ["Slow the disk after 4 min"]),
        ({}, ["Slow the disk after 4 min, if it has a low-RPM state"]),
        ({"has_idle_c": False}, []),
        ({"has_idle_c": True, "conditions_enabled": False}, []),
    ],
)
def test_slowing_is_not_advised_for_a_disk_that_says_it_cannot(quirks, what):
    disk = report(never_stopped([DAY_S] * 2), settings=AUTO.but(policy="never"), **quirks)
    assert [one.what.partition(".")[0] for one in disk.advice if "slow_after_s = 240" in one.lines] == what


@pytest.mark.parametrize("count", [1, 20])
def test_the_terminal_has_a_line_a_disk_in_80_columns_and_says_each_note_once(monkeypatch, capsys, count):
    periods = in_a_row([HOUR_S, 2000, 5000], outcome=Outcome.DRY_RUN, causes=by("a-program-with-a-very-long-name"))
    one = report(periods, settings=DESKTOP.but(size_known=False), label="/srv/dev-disk-by-uuid-0123456789abcdef/media")
    disks = [replace(one, device=f"/dev/sd{chr(97 + n)}") for n in range(count)]
    monkeypatch.setattr("spinwise.cli.terminal.PIPE_WIDTH", 80)
    command.show_report(disks, agenda([disk.evidence for disk in disks]), Price())
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 21 + count
    assert max(map(len, lines)) <= 80
    rows = [line for line in lines if re.match(r"….*/media \(sd.\)", line)]
    assert len(rows) == count
    assert all(tables.disk_rows([one])[0]["saved Wh"] in row and "100% a-prog" in row for row in rows)
    assert sum("no stop was sent" in line for line in lines) == sum("dry-run off" in line for line in lines) == 1


def test_a_note_names_its_disks_and_adds_up_their_counts():
    sound, deaf = report(in_a_row([DAY_S] * 2)), report(in_a_row([DAY_S] * 2, outcome=Outcome.IGNORED), label="/srv/a")
    disks = [sound, *(replace(deaf, device=f"/dev/sd{name}") for name in "abc")]
    assert notes.notes(disks[:2])[0].startswith("/srv/a (sda): 2 stops failed or went unheeded")
    assert [note[:28] for note in notes.notes(disks)] == ["sda, sdb and sdc: 6 stops fa"]
