"""Names, periods and the choice of advice, on synthetic logs with known contents."""

import json
import os
import random
import shlex
import subprocess
from dataclasses import replace

import pytest
from loop import SPINWISE
from made_up_logs import MIDNIGHT_S, history, period, read_back, write_log

from spinwise.analysis.advice.agenda import agenda
from spinwise.analysis.advice.evidence import Evidence
from spinwise.analysis.advice.words import entries
from spinwise.analysis.blame import words
from spinwise.analysis.blame.machine import Machine
from spinwise.analysis.blame.outcome import effects
from spinwise.analysis.blame.ranking import rank
from spinwise.learner.records import Cause
from spinwise.learner.settings import PROFILES

MINUTE_S, HOUR_S, DAY_S = 60, 3600, 86_400
TEN_MINUTES = PROFILES["desktop"].but(policy="fixed:600", cycles_per_day=None)
OLD, NEW = "a" * 64, "b" * 64
TIMERS = Machine({"sync.service", "backup.service", "borg@.service"})
PERSON = ("vim", "session-1.scope")


def every(period_s, program, unit, kind="read", days=2, from_s=0):
    return [(at_s, Cause(program, unit, kind, True)) for at_s in range(from_s + 7, int(days * DAY_S), period_s)]


def now_and_then(who=PERSON, count=6, days=2):
    chance = random.Random(0)
    return [(chance.uniform(0, days * DAY_S), Cause(*who, "read", True)) for _ in range(count)]


def log_of(visits, device="/dev/sdx"):
    """Each visit is its time and its causes, and ends an idle period."""
    periods, at_s = [], 0.0
    for next_s, *causes in sorted(visits, key=lambda visit: visit[0]):
        if next_s > at_s:
            periods.append(period(at_s, next_s - at_s, 600.0, causes=tuple(causes)))
        at_s = next_s
    return history([*periods, period(at_s, 5.0, ended_by=None)], device, settings=TEN_MINUTES)


def ranked(visits, machine=TIMERS, device="/dev/sdx"):
    return rank(read_back(log_of(visits, device)), machine=machine)


def advised(*rankings, findings=()):
    return agenda([Evidence(one.device, one.label, True, one, []) for one in rankings], findings)


def printed(*rankings):
    texts = (text for one in entries(advised(*rankings)) for text in (*one.paragraphs, *one.lines, one.costs))
    return "\n".join([*texts, *words.notes(*rankings)])


@pytest.mark.parametrize(
    ("program", "unit", "name", "advice"),
    [
        ("jellyfin", "jellyfin.service", "jellyfin (jellyfin.service)", "Scan Media Library"),
        ("ffprobe", f"docker-{NEW}.scope", "ffprobe (container my_jellyfin_1)", "Scan Media Library"),
        ("Plex Media Scan", "lxc.payload.films", "Plex Media Scan (container films)", "Scan my library periodically"),
        ("Sonarr", "sonarr.service", "Sonarr (sonarr.service)", "Rescan Series Folder"),
        ("Radarr", f"libpod-{OLD}.scope", "Radarr (container aaaaaaaaaaaa)", "Rescan Movie Folder"),
        ("php", "lxc.payload.nextcloud", "php (container nextcloud)", "cron.php"),
        ("duplexer", "scan.service", "duplexer (scan.service)", "why --watch"),
    ],
)
def test_a_daemon_that_scans_every_quarter_hour_is_named_and_never_made_to_wait(program, unit, name, advice):
    ranking = ranked(every(900, program, unit) + now_and_then(), Machine(containers={NEW: "my_jellyfin_1"}))
    first, said = ranking.culprits[0], printed(ranking)
    assert (first.name, first.program, first.every_s) == (name, program, pytest.approx(900, abs=1))
    assert advice in said
    assert "every 15 min" in said
    assert "when-awake" not in said


def test_two_removed_containers_are_two_rows_under_their_short_ids_and_take_no_other_ones_name():
    units = [f"docker-{digits}.scope" for digits in (OLD, "c" * 64, NEW)]
    visits = [one for day, unit in enumerate(units) for one in every(900, "sh", unit, days=day + 1, from_s=day * DAY_S)]
    found = ranked(visits, Machine(containers={NEW: "media"})).culprits
    assert {one.container for one in found} == {"a" * 12, "c" * 12, "media"}


def test_all_the_programs_of_one_unit_are_one_culprit_even_those_that_had_ended():
    runs = [
        (at_s, replace(tar, unit=tar.unit * (run % 2)), Cause("gzip", tar.unit, "write", False))
        for run, (at_s, tar) in enumerate(every(HOUR_S, "tar", "borg@home.service"))
    ]
    first, _ = ranked(runs + now_and_then()).culprits
    assert (first.remedy.unit, first.kinds) == ("borg@home.service", ["read", "write"])


@pytest.mark.parametrize(
    ("program", "unit", "way"),
    [
        ("mergerfs", "cron.service", "why --watch"),  # a pool's unit is whichever mounted it
        ("smbd[192.168.1.", "smbd.service", "smbstatus"),
        ("nfsd", "kernel", "ss -tn"),
        ("z_prefetch", "kernel", "why --watch"),
    ],
)
@pytest.mark.parametrize("visits", [lambda *who: every(900, *who), lambda *who: now_and_then(who)])
def test_a_go_between_is_never_blamed_and_the_way_to_its_user_is_given(program, unit, way, visits):
    ranking = ranked(visits(program, unit))
    [culprit], said = ranking.culprits, printed(ranking)
    assert (culprit.program, culprit.through) == ("unknown", program)
    assert way in said
    assert "when-awake" not in said


def test_the_program_that_was_seen_behind_a_pool_takes_its_place():
    player = Cause("mpv", "session-1.scope", "read", False)
    [culprit] = ranked([(*visit, player) for visit in now_and_then(("mergerfs", "pool.service"))]).culprits
    assert (culprit.program, culprit.wakes) == ("mpv", 6)
    lister = replace(player, kind="metadata")
    [culprit] = ranked([(*visit, lister) for visit in now_and_then(("mergerfs", "pool.service"))]).culprits
    assert (culprit.kinds, culprit.metadata_wakes) == (["read"], 0)
    beside_samba = ranked([(*visit, player) for visit in now_and_then(("smbd", "smbd.service"))]).culprits
    assert {one.name: one.wakes for one in beside_samba} == {"a Samba client": 6, "mpv": 0}


@pytest.mark.parametrize("unit", ["sync.service", "indexer.service"])
@pytest.mark.parametrize("seed", range(3))
def test_a_long_and_unpunctual_job_of_the_daytime_comes_every_two_hours(unit, seed):
    chance, visits = random.Random(seed), []
    for at_s, cause in every(2 * HOUR_S, "job", unit, days=7):
        if at_s % DAY_S < 14 * HOUR_S and chance.random() > 0.1:
            at_s += chance.uniform(0, 100)
            visits += [(at_s + later_s, cause) for later_s in (0, *(chance.uniform(1, 900) for _ in range(4)))]
    assert ranked(visits).culprits[0].every_s == pytest.approx(2 * HOUR_S, rel=0.02)


def test_the_kernels_flush_is_no_daemons_period():
    steady = ranked(every(35, "influxd", "db.service", "write", days=0.2))
    assert steady.culprits[0].every_s is None
    assert "why --watch" in printed(steady)
    rounds = every(900, "influxd", "db.service", "write", days=0.5)
    flushed = [(at_s + later_s, cause) for at_s, cause in rounds for later_s in range(0, 300, 5)]
    assert ranked(flushed).culprits[0].every_s == pytest.approx(900)


def test_scans_are_priced_without_the_films_that_the_same_server_plays():
    scans, chance = every(1800, "jellyfin", "jellyfin.service"), random.Random(0)
    films = [(day * DAY_S + chance.uniform(18, 23) * HOUR_S, scans[0][1]) for day in (0, 1) for _ in range(150)]
    [server] = ranked(scans + films).culprits
    assert server.every_s == pytest.approx(1800)
    # About 38 hours have only the scans, and spin for a third of the time.
    assert server.remedy.saved_wh[0] == pytest.approx(38 * (600 + 54) / 1800 * 5.51, rel=0.1)
    assert server.saved_wh[0] > 1.5 * server.remedy.saved_wh[0]


def test_two_visitors_that_hide_each_other_are_both_advised_and_advice_that_saves_nothing_is_not_printed():
    job = every(300, "rsync", "sync.service")
    ranking = ranked(job + every(240, "scan", "scan.service", from_s=30))
    assert [one.saved_wh for one in ranking.culprits] == [[0, 0]] * 2
    assert {one.program: one.remedy.after for one in ranking.culprits} == {
        "rsync": ["scan (scan.service)"],
        "scan": ["rsync (sync.service)"],
    }
    assert advised(ranked(job + now_and_then(count=5000))) == []


def test_a_job_that_waits_already_is_not_advised_again():
    visits = every(HOUR_S, "rsync", "sync.service")
    assert ranked(visits).culprits[0].remedy
    assert not ranked(visits, replace(TIMERS, waiting={"sync.service"})).culprits[0].remedy


@pytest.mark.parametrize("unit", ["cron.service", "sync.service", "scan.service"])
def test_a_regular_visitor_that_has_stopped_coming_is_shown_as_such_with_no_fix(spinwise, tmp_path, unit):
    visits = [*every(1800, "rsync", unit, days=1), *now_and_then(), (2 * DAY_S, Cause(*PERSON, "read", True))]
    flags = write_log(tmp_path, log_of(visits))
    [disk] = json.loads(spinwise("why", "--json", *flags).stdout)["disks"]
    first = disk["culprits"][0]
    assert (first["program"], first["remedy"], first["saved_wh"][0] > 0) == ("rsync", None, True)
    assert first["gone_s"] == pytest.approx(DAY_S + 1800, abs=10)
    said = " ".join(spinwise("why", *flags).stdout.split())
    assert ("has not woken the disk in the last 24 h" in said, "Advice: rsync" in said) == (True, False)


def test_a_visitor_that_is_only_late_or_resting_or_unnamed_keeps_its_fix():
    def remedy(visits, until_s):
        ranking = ranked([*visits, (until_s, Cause(*PERSON, "read", True))])
        return next(one.remedy for one in ranking.culprits if one.program == "rsync")

    hourly = every(HOUR_S, "rsync", "sync.service", days=3)
    assert remedy(hourly, 3 * DAY_S + 1.5 * HOUR_S)
    assert remedy([visit for visit in hourly if visit[0] % DAY_S < 12 * HOUR_S], 3 * DAY_S)  # as every night
    assert remedy(hourly[:48] + [(at_s,) for at_s, _ in hourly[48:]], 3 * DAY_S)  # tracing was turned off


def test_a_visitor_that_has_gone_does_not_hide_the_one_that_is_left():
    ranking = ranked(every(300, "rsync", "sync.service") + every(240, "scan", "scan.service", days=1.9, from_s=30))
    assert {one.program: one.remedy.after for one in ranking.culprits if one.remedy} == {"rsync": []}


def test_minutes_of_log_are_enough_for_a_timer_that_leaves_no_time_to_sleep():
    said = printed(ranked(every(20, "dd", "sync.service", "write", days=100 / DAY_S)))
    assert "--at-latest 1h --next-use" in said
    assert "would save" not in said


def lines_for(*visits):
    rankings = [ranked(each, device=f"/dev/sd{letter}") for each, letter in zip(visits, "ab", strict=True)]
    return [line for one in advised(*rankings) for line in one.lines if "when-awake" in line]


def test_a_job_on_two_disks_gets_one_line_with_any_if_it_uses_one_at_a_time():
    hourly, disks = every(HOUR_S, "snapraid", "sync.service"), '"id of /dev/sda" "id of /dev/sdb"'
    [line] = lines_for(hourly, hourly)
    assert line == f"ExecCondition=-+spinwise when-awake --at-latest 6h --unless-by-hand {disks} -- true"
    [line] = lines_for(hourly[::2], hourly[1::2])
    assert f"--any --unless-by-hand {disks}" in line


def test_two_of_crons_jobs_that_both_run_rsync_get_a_line_each_and_share_no_lock():
    lines = lines_for(every(HOUR_S, "rsync", "cron.service"), every(HOUR_S, "rsync", "cron.service", from_s=1800))
    assert sorted(shlex.split(line)[-5] for line in lines) == ["id of /dev/sda", "id of /dev/sdb"]
    assert "lock" not in "".join(lines)


def test_the_line_for_cron_runs_a_whole_command_whatever_the_disk_is_called(spinwise, tmp_path):
    name = """/dev/a'b"c $(touch bad) %d"""
    made = log_of(every(HOUR_S, "rsync", "cron.service"), name)
    [disk] = json.loads(spinwise("why", "--json", *write_log(tmp_path, made)).stdout)["disks"]
    [line] = disk["culprits"][0]["remedy"]["lines"]
    (tmp_path / "x").mkdir()
    line = line.replace("COMMAND", "cd x && pwd > ran").replace("when-awake", f"when-awake --runtime-dir {tmp_path}")
    assert "%" not in line.replace(r"\%", "")  # cron would end the line there
    path = f"{SPINWISE.parent}:/usr/bin:/bin"
    subprocess.run(["sh", "-c", line.replace(r"\%", "%")], env={"PATH": path}, cwd=tmp_path, check=True)
    assert (tmp_path / "x/ran").read_text() == f"{tmp_path}/x\n"
    assert not (tmp_path / "bad").exists()


@pytest.mark.parametrize(("then_s", "helped"), [(6 * HOUR_S, True), (20 * MINUTE_S, False)])
def test_a_fix_is_judged_once_it_is_some_days_old(then_s, helped):
    visits = every(20 * MINUTE_S, *PERSON, days=3) + every(then_s, *PERSON, days=6, from_s=3 * DAY_S)
    periods, since_s = read_back(log_of(visits)).periods, MIDNIGHT_S + 3 * DAY_S
    [effect] = effects(periods, [(since_s, "sync.service"), (since_s + 60, "smartd")])
    assert (effect.before.wakes, effect.before.asleep_h) == pytest.approx((72, 12), rel=0.01)
    assert (effect.after.wakes, effect.after.asleep_h) == pytest.approx((DAY_S / then_s, 24 - 14_400 / then_s), rel=0.1)
    assert ("sync.service and smartd has not helped" in words.outcome(effect)) != helped
    assert effects(periods, [(since_s + 2 * DAY_S, "smartd"), (0.0, "before the log")]) == []


@pytest.mark.parametrize("count", [1, 20])
def test_why_fits_eighty_columns_and_says_what_fits_several_disks_once(tmp_path, count):
    visits = every(1800, "Plex Media Scan", f"docker-{NEW}.scope", days=0.3) + now_and_then(("smbd", ""), 1, 0.3)
    flags = write_log(tmp_path, *(log_of(visits, f"/dev/sd{chr(97 + number)}") for number in range(count)))
    command = shlex.join(map(str, [SPINWISE, "why", *flags]))
    terminal = {"env": os.environ | {"COLUMNS": "80", "TERM": "dumb"}, "stdin": subprocess.DEVNULL, "text": True}
    shown = subprocess.check_output(["script", "-qec", command, "/dev/null"], **terminal)
    for once in ("Scan my library periodically", "smbstatus", words.METHOD):
        assert " ".join(shown.split()).count(once) == 1
    assert max(map(len, shown.splitlines())) <= 80


def test_a_log_that_is_too_short_for_advice_says_so():
    visits = every(900, "indexer", "index.service")
    assert words.TOO_SOON in printed(ranked(visits[:2]))
    assert words.TOO_SOON not in printed(ranked(visits))
