"""The list that `why`, `report` and `doctor` print, from synthetic logs and made-up findings."""

import json
import random
import re
from dataclasses import replace

import pytest
from click.testing import CliRunner
from made_up_logs import history, period, read_back, write_log

from spinwise.admin.doctor import finding as doctors
from spinwise.admin.doctor import survey
from spinwise.admin.doctor.survey import Standing
from spinwise.analysis.advice.advice import Finding
from spinwise.analysis.advice.agenda import agenda
from spinwise.analysis.advice.evidence import Evidence
from spinwise.analysis.blame.machine import Listings, Machine
from spinwise.analysis.blame.ranking import Inquiry
from spinwise.cli import advice as wiring
from spinwise.cli import doctor, report, why
from spinwise.daemon.host.interface import DiskInfo
from spinwise.learner.events import Burst
from spinwise.learner.records import Cause, Ending
from spinwise.learner.settings import PROFILES

HOUR_S, DAY_S = 3600, 86_400
ABOVE_STANDBY_W, STOP_S = 5.51, 600 + 54  # a wake costs the timeout and the break-even
TEN_MINUTES = PROFILES["desktop"].but(policy="fixed:600", cycles_per_day=None)
BOX = "ab" * 32
IN_BOX = f"docker-{BOX}.scope"
BURSTS = {"read": Burst(0.0, 9, 0, 9000), "write": Burst(0.0, 0, 9, 72), "metadata": Burst(0.0, 9, 0, 72)}
SMARTD = Finding("smartd", ("/dev/sdx",), "Line 1 polls.", "Mend it.", serious=True, program="smartd", polls=True)
EXT4 = Listings(("ext4",), what="Keep the folders of /srv in memory.", costs="About 23 MB.", automatic=True)


def visits(times_s, program, unit, kind):
    return [(float(at_s), kind, (Cause(program, unit, kind, True),) if program else ()) for at_s in times_s]


def every(period_s, program, unit, kind, from_s=7):
    return visits(range(from_s, 2 * DAY_S, period_s), program, unit, kind)


def at_random(count, program, unit, kind, seed=0):
    chance = random.Random(seed)
    return visits([chance.uniform(0, 2 * DAY_S) for _ in range(count)], program, unit, kind)


def log_of(each, device="/dev/sdx", bursts=BURSTS):
    periods, at_s, burst = [], 0.0, Burst()
    for next_s, kind, causes in sorted(each, key=lambda visit: visit[0]):
        ending = Ending.COMMAND if kind == "command" else Ending.REQUEST
        periods.append(period(at_s, next_s - at_s, 600.0, ended_by=ending, causes=causes, burst=burst))
        at_s, burst = next_s, bursts.get(kind, Burst())
    last = period(at_s, max(2 * DAY_S - at_s, 5.0), 600.0, ended_by=None, burst=burst)
    return history([*periods, last], device, settings=TEN_MINUTES)


def evidence(made, machine=None):
    return Evidence.of_log(Inquiry.of(read_back(made), machine=machine))


def about_causes(disks, findings=()):
    return [advice for advice in agenda(disks, findings) if advice.source != "setting"]


def run(command, *arguments):
    return CliRunner().invoke(command.command, list(map(str, arguments)), catch_exceptions=False).output


def test_the_three_commands_print_the_same_advice_in_the_same_order(tmp_path, monkeypatch):
    devices = ("/dev/sdx", "/dev/sdy")
    disks = [DiskInfo(device, f"id of {device}", "Synthetic", "ata") for device in devices]
    found = [
        doctors.Finding("mount options", devices, "It has relatime.", "Add noatime.", serious=False),
        doctors.Finding("hd-idle", devices, "It stops disks too.", "Remove it."),
        doctors.Finding("smartd", devices[1:], "Line 1 polls.", "Mend it.", terms=doctors.POLL, program="smartd"),
    ]
    surveyed = [Standing(disk, "", TEN_MINUTES) for disk in disks], found, []
    monkeypatch.setattr(wiring, "_disks_here", lambda: disks)
    for module in (survey, doctor):
        monkeypatch.setattr(module, "survey", lambda *arguments: surveyed)
    polls = every(1800, "smartd", "smartmontools.service", "command")
    dirs = write_log(tmp_path, log_of(every(900, "rsync", "cron.service", "write")), log_of(polls, devices[1]))

    of_why, of_report, of_doctor = (json.loads(run(each, "--json", *dirs))["advice"] for each in (why, report, doctor))
    assert of_why == of_report == of_doctor
    order = ["smartd", "hd-idle", "rsync (cron)", "policy", "mount options"]
    assert [advice["concerns"] for advice in of_why] == order
    assert of_why[0]["saved_wh"][0] == pytest.approx(95 * STOP_S * ABOVE_STANDBY_W / HOUR_S, rel=0.03)
    assert of_why[0]["how"] == "Fix: Mend it."  # doctor knows the place, so the general fix is not given

    page = tmp_path / "page.html"
    texts = [run(why, *dirs), run(report, "--html", page, *dirs), page.read_text(), run(doctor, *dirs)]
    headings = [re.findall(r"\d\. (?:Problem|Advice): (.*?), on ", text) for text in texts]
    assert headings == [order[:-1]] * 3 + [order]
    assert all("also has advice about: mount options." in text for text in texts[:3])
    assert texts[0].startswith("1. Problem: smartd")
    only_one = json.loads(run(why, devices[0], "--json", *dirs))
    assert [disk["device"] for disk in only_one["disks"]] == [devices[0]]
    assert "smartd" not in str(only_one["advice"])


def test_smartd_that_woke_three_disks_once_and_one_typed_smartctl_are_no_pollers(tmp_path):
    """Case 73."""
    once = visits([5000], "smartd", "smartmontools.service", "command")
    typed = visits([9000], "smartctl", "session-1.scope", "command")
    made = [log_of(once + typed, f"/dev/sd{letter}") for letter in "xyz"]
    shown = json.loads(run(why, "--json", *write_log(tmp_path, *made)))
    for culprit in (culprit for disk in shown["disks"] for culprit in disk["culprits"]):
        assert (culprit["wakes"], culprit["saved_wh"][0] > 0) == (1, True)
        assert (culprit["every_s"], culprit["saved_wh_a_year"], culprit["remedy"]) == (None, None, None)
    assert [advice for advice in shown["advice"] if advice["source"] != "setting"] == []


def test_what_somebody_types_now_and_then_is_no_poll_and_a_service_that_does_the_same_is():
    def advised(unit):
        return about_causes([evidence(log_of(at_random(12, "smartctl", unit, "command")))])

    assert advised("session-1.scope") == []
    assert [advice.lines for advice in advised("dashboard.service")] == [["spinwise metrics"]]


def test_a_poller_that_doctor_has_no_finding_for_is_not_sent_to_doctor():
    disk = evidence(log_of(every(1800, "smartd", "smartmontools.service", "command")))
    [alone], [merged] = about_causes([disk]), about_causes([disk], [SMARTD])
    assert ("-n standby" in alone.how, "doctor" in str(alone)) == (True, False)
    assert (merged.how, merged.saved_wh_a_year) == ("Fix: Mend it.", alone.saved_wh_a_year)


@pytest.mark.parametrize(
    ("container", "program", "kind", "known", "fits"),
    [
        ("jellyfin", "jellyfin", "read", "Scan Media Library", True),
        ("jellyfin", "jellyfin", "write", "Scan Media Library", False),
        ("jellyfin-backup", "restic", "read", "Scan Media Library", False),
        ("plex-sync", "rclone", "read", "Scan my library", False),
        ("sonarr-backup", "tar", "read", "Rescan Series", False),
        ("nextcloud-cron", "php", "write", "cron.php", True),
        ("nextcloud-redis", "redis-server", "write", "cron.php", False),
        ("nextcloud", "php-fpm", "write", "cron.php", False),
    ],
)
def test_a_known_cause_is_given_only_where_the_visits_fit_it(container, program, kind, known, fits):
    """Case 74."""
    machine = Machine(containers={BOX: container})
    [advice] = about_causes([evidence(log_of(every(300, program, IN_BOX, kind)), machine)])
    assert (known in advice.how, advice.lines) == (fits, [] if fits else ["sudo spinwise why --watch"])


@pytest.mark.parametrize(
    ("check", "writes"),
    [
        ("data-root", every(30, "dockerd", "docker.service", "write")),
        ("file system", every(600 + 60, "", "", "write")),
        ("file system", every(5, "mmp", "kernel", "write")),
        ("file system", every(20, "bch-reclaim/sdx", "kernel", "write")),
    ],
)
def test_dockers_data_root_and_a_file_system_that_writes_by_itself_are_named_and_priced(check, writes):
    """Case 78."""
    findings = [
        Finding(name, ("/dev/sdx",), "It is there.", "Move it.") for name in ("swap", "data-root", "file system")
    ]
    first, *others = about_causes([evidence(log_of(writes))], findings)
    assert (first.concerns, first.seen) == (check, True)
    assert first.saved_wh[0] == pytest.approx(48 * ABOVE_STANDBY_W, rel=0.02)
    assert [(other.seen, other.saved_wh) for other in others] == [(False, None)] * 2


def test_unknown_reads_are_not_put_down_to_the_file_system_and_docker_is_named_without_doctor():
    finding = Finding("file system", ("/dev/sdx",), "It writes.", "Upgrade it.")
    assert about_causes([evidence(log_of(every(660, "", "", "read")))], [finding])[-1].saved_wh is None
    [advice] = about_causes([evidence(log_of(every(30, "dockerd", "docker.service", "write")))])
    assert "data-root" in advice.how


def scanned(listings, bursts=BURSTS):
    """Two programs list folders at no regular times, and one of them also plays films."""
    scans = at_random(20, "jellyfin", IN_BOX, "metadata") + at_random(10, "smbd", "smbd.service", "metadata", seed=1)
    films = at_random(4, "jellyfin", IN_BOX, "read", seed=2)
    machine = Machine(containers={BOX: "media"}, listings=lambda device, identity: listings)
    logs = log_of(scans + films, bursts=bursts), log_of(films)
    before, after = (evidence(each, machine) for each in logs)
    return before, after.ranking.figures.saved_wh[0] - before.ranking.figures.saved_wh[0]


def test_scans_at_no_regular_times_are_told_from_films_priced_together_and_given_keep_listings():
    disk, truly_wh = scanned(EXT4)
    [advice] = about_causes([disk])
    assert all(name in advice.what for name in ("jellyfin (container media)", "a Samba client"))
    assert ("keep_listings = true" in advice.how, advice.costs) == (True, "About 23 MB.")
    assert advice.saved_wh[0] == pytest.approx(truly_wh, rel=0.01)
    server = disk.ranking.culprits[0]
    assert (server.every_s, server.kinds) == (None, ["metadata", "read"])
    assert 0 < server.wakes - server.metadata_wakes <= 4


@pytest.mark.parametrize(("wakes", "is_advised"), [(2, False), (3, True)])
def test_scans_that_come_close_together_are_given_keep_listings_at_their_third_wake(wakes, is_advised):
    scan = (Cause("jellyfin", IN_BOX, "metadata", True),)
    spans_s = [(0, 410), (410, 540), (950, 470)][:wakes]
    periods = [period(*span_s, 180.0, causes=scan, burst=BURSTS["metadata"]) for span_s in spans_s]
    last = period(sum(spans_s[-1]), 300, 180.0, ended_by=None, burst=BURSTS["metadata"])
    made = history([*periods, last], "/dev/sdx", settings=TEN_MINUTES.but(policy="fixed:180"))
    found = about_causes([evidence(made, Machine(listings=lambda device, identity: EXT4))])
    assert any("keep_listings = true" in advice.how for advice in found) == is_advised


@pytest.mark.parametrize(("kind", "helps"), [("xfs", "Scan less"), ("btrfs", "bcache"), ("zfs", "special vdev")])
def test_where_listings_cannot_be_kept_the_advice_is_what_does_help(kind, helps):
    [advice] = about_causes([scanned(Listings((kind,), "They cannot be kept."))[0]])
    assert ("only listed folders" in advice.what, helps in advice.how) == (True, True)
    assert "keep_listings" not in advice.how


def test_keep_listings_is_not_advised_again_nor_for_bursts_whose_requests_are_as_large_as_a_films():
    assert about_causes([scanned(EXT4._replace(done=True))[0]]) == []
    assert about_causes([scanned(EXT4, BURSTS | {"metadata": BURSTS["read"]})[0]]) == []


def test_a_timers_wait_takes_the_place_of_doctors_drop_in_for_the_same_unit_and_stays_a_problem():
    job = every(HOUR_S, "rsync", "sync.service", "write")
    runs = [(at_s, kind, (*its, Cause("smartctl", "sync.service", "command", False))) for at_s, kind, its in job]
    finding = replace(SMARTD, program="smartctl", unit="sync.service", automatic=True)
    [advice] = about_causes([evidence(log_of(runs), Machine({"sync.service"}))], [finding])
    assert (advice.unit, advice.serious, advice.finding) == ("sync.service", True, None)


def test_five_disks_take_a_screenful_with_no_zeros_and_no_cost_below_nothing(tmp_path):
    small = [one for n in range(6) for one in visits([7.5 + n * 7200], f"tool{n}", "session-1.scope", "read")]
    made = [log_of(every(7200, "rsync", "cron.service", "write") + small, f"/dev/sd{letter}") for letter in "vwx"]
    said = run(why, *write_log(tmp_path, *made, log_of([], "/dev/sdy"), log_of([], "/dev/sdz")))
    table = said[said.index("In the last") :]
    assert len(table.splitlines()) <= 14
    assert not re.search(r" 0\b| -\d|tool", table)
    assert "No program woke /dev/sdy and /dev/sdz." in table


def of_cron(period_s, *steps, from_s=7):
    """Each step is a program, and the seconds after the job's start at which it comes."""
    return [
        one for program, after_s in steps for one in every(period_s, program, "cron.service", "write", from_s + after_s)
    ]


def test_the_programs_of_one_cron_job_get_one_fix_and_other_jobs_their_own():
    script = of_cron(HOUR_S, ("find", 0), ("rsync", 20), ("rm", 50))
    [advice] = about_causes([evidence(log_of(script))])
    [alone] = about_causes([evidence(log_of(of_cron(HOUR_S, ("rsync", 0))))])
    assert (advice.concerns, advice.lines, advice.after) == ("find, rm and rsync (cron)", alone.lines, [])
    assert advice.saved_wh[0] == pytest.approx(alone.saved_wh[0], rel=0.15)

    others = of_cron(HOUR_S, ("tar", 0), from_s=1800) + of_cron(3 * HOUR_S, ("borg", 0), from_s=17)
    names = {culprit.name for culprit in evidence(log_of(script + others)).culprits}
    assert names == {"find, rm and rsync (cron)", "tar (cron)", "borg (cron)"}


def test_a_cron_job_that_runs_fewer_programs_on_its_second_disk_waits_for_both():
    source = log_of(of_cron(HOUR_S, ("find", 0), ("rsync", 20)))
    target = log_of(of_cron(HOUR_S, ("rsync", 21)), "/dev/sdy")
    [advice] = about_causes([evidence(target), evidence(source)])
    assert advice.concerns == "find and rsync (cron)"
    assert all(f"'id of /dev/sd{letter}'" in advice.lines[0] for letter in "xy")


@pytest.mark.parametrize(("command", "flags"), [(why, ()), (report, ("--disk",))])
def test_the_advice_for_one_disk_has_the_same_lines_as_that_for_all(tmp_path, command, flags):
    job = of_cron(HOUR_S, ("rsync", 0))
    dirs = write_log(tmp_path, log_of(job), log_of(job, "/dev/sdy"))
    of_all, of_one = (
        json.loads(run(command, *which, "--json", *dirs))["advice"][0] for which in ((), (*flags, "/dev/sdy"))
    )
    assert "'id of /dev/sdx' 'id of /dev/sdy'" in of_all["lines"][0]
    assert (of_one["lines"], of_one["devices"]) == (of_all["lines"], ["/dev/sdy"])


def test_a_monitor_that_waits_for_the_disk_already_gets_no_more_advice():
    polls = log_of(every(HOUR_S, "smartctl", "health.service", "command"))
    assert about_causes([evidence(polls, Machine({"health.service"}))])
    assert about_causes([evidence(polls, Machine({"health.service"}, waiting={"health.service"}))]) == []


def test_what_doctor_has_found_in_order_gets_no_advice_and_is_not_taken_for_granted():
    polls = every(600, "smartd", "smartmontools.service", "command", from_s=300)
    job = of_cron(600, ("find", 0), ("rsync", 5))

    def advised(*in_order):
        found = agenda([evidence(log_of(polls + job))], in_order={"/dev/sdx": in_order})
        return {advice.concerns: advice.after for advice in found if advice.source != "setting"}

    smartd, cron = "smartd (smartmontools.service)", "find and rsync (cron)"
    assert advised() == {smartd: [cron], cron: [smartd]}
    assert advised(("smartd", "")) == {cron: []}
    assert advised(("rsync", "cron.service")) == {smartd: []}
    assert advised(("rsync", "backup.service")) == advised()


def test_a_job_that_starts_a_new_container_for_each_run_is_one_job():
    units = [f"docker-{run:064x}.scope" for run in range(1, 48)]
    runs = [one for run, unit in enumerate(units) for one in visits([7 + run * HOUR_S], "restic", unit, "write")]
    stays = at_random(5, "restic", IN_BOX, "read")
    names = {BOX: "browser"} | {f"{run:064x}": f"backup-run-{run}" for run in range(1, 48)}
    disk = evidence(log_of(runs + stays), Machine(containers=names))
    assert {culprit.name for culprit in disk.culprits} == {"restic (new containers)", "restic (container browser)"}
    [advice] = about_causes([disk])
    assert "runs every 60 min" in advice.what and "when-awake" in advice.lines[0]
