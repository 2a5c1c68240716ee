"""What the service has seen, and what the disks say of themselves."""

from dataclasses import replace

import pytest
from made_up_root import BOTH, LINK, SDA, SDB

from spinwise.admin.doctor.survey import Standing
from spinwise.admin.doctor.trial import judge, report
from spinwise.cli import doctor, terminal
from spinwise.daemon.host.simulated.firmware import ata_cdb
from spinwise.daemon.quirks import Quirks
from spinwise.learner.settings import PROFILES

A, B = BOTH[:1], BOTH[1:]
PARKED = {"head_loads": 250_000, "hours": 2000, "starts": 90}


def test_a_compiled_program_that_sets_a_timer_is_named_with_its_unit(root):
    root.sees(SDA, "nasd", "vendor.service", "timer", count=2, age_s=7200, every_s=20)
    assert root.finds(A, "nasd in vendor.service set a timer", "systemctl cat vendor.service").unit == "vendor.service"


@pytest.mark.parametrize(("enabled", "checks"), [(True, []), (False, ["nasd"])])
def test_a_timer_that_was_set_does_not_count_once_the_disk_says_that_it_is_off(root, enabled, checks):
    root.sees(SDA, "nasd", "vendor.service", "timer", every_s=None)
    root.tell(SDA, shown={"standby_s": 0, "conditions_enabled": enabled})
    assert [finding.check for finding in root.findings()] == checks


def test_an_apm_level_counts_only_if_the_disk_may_stop_at_it(root):
    root.sees(SDA, "nasd", "vendor.service", "apm", every_s=None)
    root.tell(SDA, shown={"apm": 254})
    assert root.findings() == []
    root.tell(SDA, shown={"apm": 1})
    assert [finding.check for finding in root.findings()] == ["nasd", "APM"]


@pytest.mark.parametrize(("unit", "serious"), [("idler.service", True), ("session-3.scope", False)])
def test_regular_stops_are_a_problem_unless_a_login_sends_them(root, unit, serious):
    root.sees(SDB, "hdparm", unit, "stop")
    root.finds(B, "stop the disk", "spinwise sleep", serious)


def test_nothing_is_a_poller_or_gets_a_fix_until_it_has_recurred(root):
    root.write("/etc/smartd.conf", "DEVICESCAN -n standby\n")
    root.run("smartd")
    root.script("/etc/cron.daily/report", "spinwise is-awake /dev/sda && smartctl -a /dev/sda")
    for disk in (SDA, SDB):
        root.sees(disk, "smartd", "smartmontools.service", "smart", count=2, wakes=2, every_s=None)
    root.sees(SDA, "smartctl", "session-3.scope", "smart", count=2, wakes=2, every_s=None)
    root.sees(SDA, "hdparm", "nightly.service", "stop", count=1, every_s=None)
    root.sees(SDB, "probe", "probe.service", "smart", count=1, wakes=1, every_s=None)
    assert root.findings() == []
    root.told[SDB.device]["commands"][-1] |= {"count": 2, "wakes": 2}
    root.finds(B, "probe in probe.service")


@pytest.mark.parametrize(("wakes_every_s", "checks"), [(86_400, []), (1800, ["smartd"])])
def test_smartd_may_wake_a_disk_for_its_self_tests_but_not_at_every_check(root, wakes_every_s, checks):
    root.write("/etc/smartd.conf", "DEVICESCAN -n standby,47,q -s L/../../7/04\n")
    root.run("smartd")
    root.sees(SDA, "smartd", "smartmontools.service", "power-check", count=500, every_s=1800)
    root.sees(SDA, "smartd", "smartmontools.service", "smart", wakes=9, every_s=wakes_every_s)
    assert [finding.check for finding in root.findings()] == checks


@pytest.mark.parametrize("action", ["smart", "identify", "power-check", "other", "start", "self-test", "idle"])
@pytest.mark.parametrize(("program", "unit"), [("sensord2", "x.service"), ("smartctl", ""), (None, None)])
def test_whatever_wakes_a_disk_by_a_command_gets_a_finding(root, action, program, unit):
    root.tell(SDB, last_wake={"program": program, "unit": unit, "age_s": 30})
    root.sees(SDB, program, unit, action, wakes=7)
    assert root.finds(B, "every 5 min, last 30 s ago. That caused 7 wakes.").fix


def test_a_poller_that_has_woken_nothing_yet_is_advice_and_one_that_has_gone_is_forgotten(root):
    root.sees(SDA, "smartctl", "cron.service", "smart")
    root.finds(A, "does not skip", "`-n standby`", serious=False)
    root.told[SDA.device]["commands"][0] |= {"age_s": 1000, "wakes": 5}
    assert root.findings() == []


def test_a_dashboard_that_usually_asks_first_is_named_with_its_wakes(root):
    unit, root.containers = f"docker-{'a' * 64}.scope", {"a" * 64: "dashboard"}
    root.sees(SDA, "smartctl", unit, "power-check", count=90)
    root.sees(SDA, "smartctl", unit, "smart", wakes=4, age_s=4000, woke_age_s=4100, wakes_every_s=5400)
    root.finds(A, "smartctl in container dashboard read SMART data", "every `smartctl`")
    root.finds(A, "That caused 4 wakes.")
    root.told[SDA.device]["commands"][1] |= {"age_s": 10, "woke_age_s": 17_000}
    assert root.findings() == []


def test_the_dashboards_bare_command_is_blamed_once_it_has_been_seen(root):
    root.write("/etc/cron.d/a", "*/5 * * * * root /opt/board\n")
    root.script("/opt/board", 'smartctl -n standby -A /dev/sda\n[ "$n" = 18 ] && smartctl -x /dev/sda')
    assert root.findings() == []
    root.sees(SDA, "smartctl", "cron-a-root-0.service", "power-check", count=90)
    root.sees(SDA, "smartctl", "cron-a-root-0.service", "smart", wakes=4, wakes_every_s=5400)
    root.finds(A, "/opt/board, line 3", "3s/smartctl  *-/smartctl -n standby -/")


def test_a_poller_passes_as_soon_as_it_begins_to_ask_first(root):
    root.sees(SDA, "smartctl", "cron.service", "smart", wakes=4, age_s=330)
    root.sees(SDA, "smartctl", "cron.service", "power-check", count=1, every_s=None)
    assert root.findings() == []


def test_evidence_and_the_file_that_it_comes_from_are_one_finding(root):
    root.script("/opt/temp", "smartctl -H /dev/${bays[$i]}")
    root.write("/etc/systemd/system/temp.service", "[Service]\nExecStart=/opt/temp\n")  # and it is not enabled
    for disk in (SDA, SDB):
        root.sees(disk, "smartctl", "temp.service", "smart", wakes=2)
    finding = root.finds(BOTH, "/opt/temp, line 2", "sudo systemctl try-restart temp.service")
    assert finding.seen.endswith(
        "smartctl in temp.service read SMART data, every 5 min, last 30 s ago. That caused 4 wakes."
    )


@pytest.mark.parametrize(("every_s", "waits"), [(300, True), (86_400, False)])
def test_a_frequent_timer_with_a_hidden_poller_is_made_to_wait(root, every_s, waits):
    root.write("/etc/systemd/system/probe.service", "[Service]\nExecStart=/opt/probe\n")
    root.enable("probe.timer", "[Timer]\nOnUnitActiveSec=5min\n")
    root.tell(SDA, identity='50% "$odd"\nExecStart=x')
    root.sees(SDA, "probe", "probe.service", "smart", wakes=3, every_s=every_s)
    finding = root.finds(A, "probe in probe.service")
    assert bool(finding.files) == waits
    for text in finding.files.values():
        assert text.splitlines()[2].endswith(r'12h --unless-by-hand "50%% \x22$$odd\x22\x0aExecStart=x" -- true')
        assert text.splitlines()[1] == r'# 50% "$odd"\nExecStart=x is the disk /dev/sda.'
        root.follow(finding)
        assert root.findings() == []


def test_udisks_is_told_through_udev_and_a_serial_number_stays_text(root):
    root.udev[SDB.device]["ID_SERIAL"] = 'Big_Disk", RUN+="x|*'
    root.sees(SDB, "udisksd", "udisks2.service", "smart", wakes=3)
    [rule] = root.finds(B, "udisksd", "udev").files.values()
    assert '=="Big_Disk???RUN+??x??", ENV{ID_ATA_SMART_ACCESS}="none"' in rule


@pytest.mark.parametrize(
    ("bus", "shown", "what", "fix"),
    [
        ("ata", {"apm": 96}, "APM level is 96", f"hdparm -B 254 {LINK}"),
        ("ata", {"standby_s": 900}, "after 15 min", f"--count=0 --lba=0x13 {LINK}"),
        ("sas", {"standby_s": 900, "smart_enabled": True}, "after 15 min", "Install the package sg3-utils"),
        ("sas", {"standby_s": 900}, "after 15 min", "sdparm"),
        ("ata", {"has_idle_c": True, "conditions_enabled": False}, "idle_c", "--feature=0x4a --lba=4"),
        ("ata", {"apm": 128} | PARKED, "level of 128", "hdparm -B 254"),
        ("ata", {"idle_b_s": 8, "conditions_enabled": True} | PARKED, "after 8 s", "--count=0x82 --lba=0x177032"),
    ],
)
def test_what_a_disk_says_of_itself(root, bus, shown, what, fix):
    root.disks[0] = disk = replace(SDA, bus=bus)
    root.tell(disk, shown={"apm": 128, "standby_s": 0, "has_idle_c": True, "conditions_enabled": True})
    assert root.findings() == []
    root.tell(disk, shown=shown)
    root.finds(A, what, fix, serious=False)


@pytest.mark.parametrize("count", [1, 20])
def test_a_finding_is_said_once_and_fits_80_columns(root, count, capsys, monkeypatch):
    monkeypatch.setattr(terminal, "PIPE_WIDTH", 80)
    names = [f"sd{letter}" for letter in "abcdefghijklmnopqrst"[:count]]
    root.disks = [
        replace(SDA, device=f"/dev/{n}", identity=n, names=frozenset(), label=f"/srv/{n}", model="WDC WD80EFPX-68C4ZN0")
        for n in names
    ]
    root.write("/proc/self/mounts", "".join(f"/dev/{n} /srv/{n} ext4 rw,relatime 0 0\n" for n in names))
    root.under = {f"/srv/{n}": {f"/dev/{n}"} for n in names}
    root.write("/etc/smartd.conf", "DEVICESCAN\n")
    root.run("smartd")
    for disk in root.disks:
        root.tell(disk, shown={"apm": 96})
        root.sees(disk, "smartd", "smartmontools.service", "smart", wakes=2)
    standings = [Standing(disk, "", PROFILES["desktop"]) for disk in root.disks]
    doctor.show(standings, doctor.with_findings([], standings, root.findings()), [])
    lines = capsys.readouterr().out.splitlines()
    on = "/srv/sda (sda)" if count == 1 else "all 20 disks"
    headings = [line for line in lines if line[:1].isdigit()]
    titles = ("1. Problem: smartd", "2. Advice: APM", "3. Advice: mount options")
    assert headings == [f"{title}, on {on}" for title in titles]
    assert max(len(line) for line in lines if not line.startswith("    sudo")) <= 80
    assert len(lines) <= 30 + 3 * count


def test_the_report_of_a_test_has_the_result_and_no_serial_number():
    status = {"state": "standby", "group": None, "identity": "SER-1", "route": "ata", "shown": {"rpm": 5400}}
    text = str(report(judge("/dev/sda", status, 6.0), status, status, {"disk": "MODEL"}))
    assert all(part in text for part in ("MODEL", "stop by ata", "rpm=5400", "stopped", "6.0 s", "kernel"))
    assert "SER-1" not in text


def test_the_service_and_doctor_name_a_dashboard_that_wakes_the_disk_every_90_minutes(machine, root):
    def let_it_run(hours, bare_every):
        for visit in range(1, hours * 12 + 1):
            machine.wait(300)
            if visit % bare_every:
                disk.foreign(ata_cdb(0xE5), "smartctl")
            if disk.spinning or visit % bare_every == 0:
                disk.foreign(ata_cdb(0xB0, 0xD0), "smartctl")
        machine.wait(60)
        root.tell(SDA, commands=machine.status(disk)["commands"])

    disk = machine.disk()
    machine.config["policy"] = "fixed:200"
    machine.start()
    machine.use(disk)
    let_it_run(2, bare_every=18)
    assert (len(disk.wakes), root.findings()) == (1, [])
    let_it_run(7, bare_every=18)
    assert len(disk.wakes) == 5
    root.finds(A, "That caused 5 wakes.", "`-n standby`")
    let_it_run(3, bare_every=1000)
    assert (len(disk.wakes), len(root.findings())) == (5, 1)
    let_it_run(2, bare_every=1000)
    assert root.findings() == []


def test_the_parking_finding_ends_three_days_after_the_makers_timer_was_changed(root):
    def is_found(quirks, days):
        for _ in range(days * 24):  # in which it parks no more
            quirks = quirks.after_reading({"head_loads": 250_000, "starts": 90}, quirks.read_at_s + 3600)
        root.tell(SDA, shown=quirks.stored())
        return "spinwise clear" in str(root.findings())

    parked = Quirks(bus="ata", **PARKED, own_head_loads=180_000, watched_days=60, read_at_s=0.0)
    assert is_found(parked, days=21)
    assert is_found(parked.forgiven(), days=1)
    assert not is_found(parked.forgiven(), days=3)
