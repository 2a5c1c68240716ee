"""Each check against a made-up root. Field case 18: another tool also manages the disk's power."""

import os
from dataclasses import asdict, replace

import pytest
from made_up_root import BOTH, LINK, SDA, SDB

from spinwise.admin.doctor import needs
from spinwise.admin.doctor.survey import standing_of
from spinwise.admin.doctor.trial import judge
from spinwise.daemon.config.file import Config
from spinwise.daemon.host.linux.runtime_pm import LONGEST_MS
from spinwise.daemon.quirks import Quirks
from spinwise.learner.settings import PROFILES

TLP_DEFAULTS = """TLP_ENABLE=1
DISK_DEVICES="nvme0n1 sda"
DISK_APM_LEVEL_ON_BAT="128 128"
DISK_APM_CLASS_DENYLIST="usb ieee1394"
AHCI_RUNTIME_PM_ON_AC=on
AHCI_RUNTIME_PM_ON_BAT=auto
"""


def test_a_clean_machine_has_no_finding(root):
    assert root.findings() == []


def test_hdparm_is_needed_but_not_for_a_sas_disk(root):
    root.install("apt")
    (root.path / "usr/sbin/hdparm").unlink()
    root.disks[1] = replace(SDB, bus="sas")
    root.finds(BOTH[:1], "hdparm is not installed", "sudo apt install hdparm")


def test_counters_that_are_switched_off_are_traced_to_their_rule(root):
    root.write("/sys/class/block/sda/queue/iostats", "1\n")
    root.write("/sys/class/block/sdb/queue/iostats", "0\n")
    root.write("/etc/udev/rules.d/tune.rules", '\nKERNEL=="sdb", ATTR{queue/iostats}="0"\n')
    root.finds(BOTH[1:], "never stopped", "tune.rules, line 2.\necho 1 | sudo tee /sys/class/block/sdb/queue/iostats")


def test_a_dry_run_is_no_problem_and_comes_with_the_command_that_ends_it(root):
    status = {"running": True, "dry_run": True, "problems": [], "absent": [], "disks": []}
    [finding] = needs.service(root.machine(), status)
    assert not finding.serious
    assert "`sudo spinwise dry-run off`" in finding.fix


@pytest.mark.parametrize(
    ("shown", "fix", "serious"),
    [
        (Quirks(harm="a read failed"), "sudo spinwise clear /dev/sda", True),
        (Quirks(monitor_wakes=9), "end that. sudo spinwise clear /dev/sda", True),
        (Quirks(failures=1), "--test /dev/sda", True),
        (Quirks(), "--test /dev/sda", False),
    ],
)
def test_a_problem_that_the_service_reports_comes_with_its_way_out(root, shown, fix, serious):
    disk = {"device": "/dev/sda", "problem": "something", "shown": shown._asdict()}
    status = {"running": True, "dry_run": False, "problems": [], "absent": [], "disks": [disk]}
    [finding] = needs.service(root.machine(), status)
    assert (fix in " ".join([finding.fix, *finding.lines]), finding.serious) == (True, serious)


def test_a_disk_that_the_group_may_not_read_and_a_service_without_its_capability(root):
    root.write("/dev/sda").chmod(0o660)
    root.write("/dev/sdb").chmod(0o600)
    root.write("/etc/group", f"root:x:0:\ndisk:x:{os.getegid()}:\n")
    root.finds(("/dev/sdb",), "may not read", "chmod g+r /dev/sdb")
    root.write("/proc/7/status", "CapPrm:\t0000000000020000\nCapEff:\t0000000000000000\n")
    root.write("/proc/8/status", "CapEff:\t0000000000020000\n")
    assert [len(list(needs.capability(root.machine(), pid))) for pid in (7, 8)] == [1, 0]


def test_an_hdparm_block_counts_only_for_its_own_disk_and_starts_from_the_defaults_above_it(root):
    root.write(
        "/etc/hdparm.conf", f"quiet\n#apm = 1\n/dev/sdz {{\n apm = 1\n}}\n{LINK} {{\n\tspindown_time = 240\n}}\n"
    )
    root.follow(root.finds(("/dev/sda",), "/etc/hdparm.conf, line 7: `spindown_time = 240`", "spindown_time = 0"))
    assert root.findings() == []
    root.write("/etc/hdparm.conf", "force_spindown_time = 12\n/dev/sda {\n force_spindown_time = 0\n apm = 128\n}\n")
    root.finds(("/dev/sdb",), "line 1: `force_spindown_time = 12`")
    root.write("/etc/hdparm.conf", "apm = 127\n")
    root.finds(("/dev/sda",), "`apm = 127`", "apm = 254")  # Debian's script leaves USB disks out
    root.udev["/dev/sdb"]["ID_PATH"] = "platform-fd500000.pcie-pci-0000:01:00.0-usb-0:2:1.0-scsi-0:0:0:0"
    root.write("/etc/hdparm.conf", "/dev/sdb {\n spindown_time = 120\n}\n")
    root.finds(("/dev/sdb",), "line 2: `spindown_time = 120`")  # but not on a Raspberry Pi
    root.write("/proc/cmdline", "ro nohdparm\n")
    assert root.findings() == []


def test_debians_battery_default_is_found_on_a_laptop_and_its_fix_cures_it(root):
    root.write("/lib/hdparm/hdparm-functions", "hdparm_set_option -S36\n")
    root.install("on_ac_power")
    root.write("/sys/class/power_supply/mouse/type", "Battery\n")
    root.write("/sys/class/power_supply/mouse/scope", "Device\n")
    assert root.findings() == []
    root.add_battery()
    root.write("/etc/hdparm.conf", "quiet\n")
    root.follow(root.finds(("/dev/sda",), "-B128 -S36", "`spindown_time = 0`"))
    assert root.findings() == []


def test_tlps_default_suspends_a_laptops_first_disk_and_its_fix_cures_it(root):
    root.write("/usr/share/tlp/defaults.conf", TLP_DEFAULTS)
    root.install("tlp")
    assert root.findings() == []
    root.add_battery()
    root.follow(root.finds(("/dev/sda",), 'AHCI_RUNTIME_PM_ON_BAT="auto"', 'AHCI_RUNTIME_PM_ON_BAT="on"'))
    assert root.findings() == []
    root.write("/etc/tlp.conf", "AHCI_RUNTIME_PM_ON_BAT=auto\n")  # which no file of ours can override
    assert not root.finds(("/dev/sda",), "/etc/tlp.conf, line 1").files


def test_tlps_lists_go_by_place_and_the_last_value_stands_for_the_rest(root):
    root.write("/usr/share/tlp/defaults.conf", TLP_DEFAULTS)
    root.write("/etc/tlp.d/10.conf", 'DISK_DEVICES="ata-MODEL_SER-1 sdz"\nDISK_SPINDOWN_TIMEOUT_ON_AC="12"\n')
    root.write("/etc/tlp.conf", 'DISK_DEVICES+="sdb"\nDISK_SPINDOWN_TIMEOUT_ON_AC="keep 60"\n')
    assert root.findings() == []  # it has been removed, and its files were left
    root.install("tlp")
    root.finds(("/dev/sdb",), "/etc/tlp.conf, line 2", 'DISK_SPINDOWN_TIMEOUT_ON_AC="keep 0"')
    root.write("/etc/tlp.d/20.conf", "TLP_ENABLE=0\n")
    assert root.findings() == []


def test_a_timer_set_in_gnome_disks(root):
    root.write("/etc/udisks2/MODEL-OTHERSER2.conf", "[ATA]\nStandbyTimeout=1\n")
    root.write("/etc/udisks2/MODEL-SER-1.conf", "[ATA]\nAPMLevel=200\nStandbyTimeout=120\n")
    root.finds(("/dev/sda",), "MODEL-SER-1.conf, line 3: `StandbyTimeout=120`", "StandbyTimeout=0")


def test_hd_idle_is_named_for_just_the_disks_that_it_stops(root):
    root.write("/etc/default/hd-idle", 'HD_IDLE_OPTS="-h"\n')
    root.enable("hd-idle.service")
    assert root.findings() == []
    root.write("/etc/default/hd-idle", 'HD_IDLE_OPTS="-i 180"\n')
    root.finds(BOTH, "starts at boot (/etc/default/hd-idle), and stops the disk after 180 s")
    root.run("hd-idle", "-i", "0", "-a", "sdb", "-i", "300")
    root.finds(("/dev/sdb",), "is running, and stops the disk after 300 s", "spinwise import-hd-idle")


def test_laptop_mode_tools(root):
    root.install("laptop_mode")
    root.write("/etc/laptop-mode/laptop-mode.conf", 'CONTROL_HD_IDLE_TIMEOUT=0\nCONTROL_HD_POWERMGMT="auto"\n')
    root.finds(BOTH, "line 2", "CONTROL_HD_POWERMGMT=0")


def test_runtime_pm_competes_only_with_a_delay(root):
    for name, delay_ms in (("sda", -1), ("sdb", 15_000)):
        root.write(f"/sys/class/block/{name}/device/power/control", "auto\n")
        root.write(f"/sys/class/block/{name}/device/power/autosuspend_delay_ms", f"{delay_ms}\n")
    root.finds(("/dev/sdb",), "after 15 s", "echo on | sudo tee /sys/class/block/sdb/device/power/control")


@pytest.mark.parametrize("delay_ms", [LONGEST_MS, "0"])
def test_a_disk_that_spinwise_has_stopped_by_runtime_pm_is_judged_by_the_settings_that_it_gets_back(root, delay_ms):
    root.write("/sys/class/block/sdb/device/power/control", "auto\n")
    root.write("/sys/class/block/sdb/device/power/autosuspend_delay_ms", f"{delay_ms}\n")
    root.write("/run/spinwise-runtime-pm/b", "15000 on")
    assert root.findings() == []
    root.write("/run/spinwise-runtime-pm/b", "15000 auto")
    root.finds(("/dev/sdb",), "after 15 s")


@pytest.mark.parametrize(
    ("conf", "devices", "line"),
    [
        ("DEVICESCAN -a\n", BOTH, 1),
        ("DEVICESCAN -d removable -n standby -m root\n/dev/sda -a\n", None, 0),
        (f"# -n standby\n{LINK} -a \\ # more\n  -n standby,q\n\nDEVICESCAN -a # -n standby\n", BOTH[1:], 5),
        ("DEFAULT -n standby,q\n/dev/sda -a\n/dev/sdb -n sleep\n", BOTH[1:], 3),
        ("/dev/sdb -d ignore\nDEVICESCAN\n", BOTH[:1], 2),
    ],
)
def test_smartd_polls_that_wake_a_disk(root, conf, devices, line):
    root.write("/etc/smartd.conf", conf)
    assert root.findings() == []
    root.run("smartd", "-n")
    if devices:
        root.follow(root.finds(devices, f"/etc/smartd.conf, line {line}:", "-n standby,q"))
    assert root.findings() == []


def test_smartd_is_judged_by_the_file_and_the_interval_that_it_starts_with(root):
    root.write("/etc/smartd.conf", "DEVICESCAN -n standby,q\n")
    root.write("/etc/mine.conf", "DEVICESCAN -a\n")
    root.write("/etc/default/smartmontools", 'smartd_opts="--interval=600 -c /etc/mine.conf"\n')
    unit = "[Service]\nEnvironmentFile=-/etc/default/smartmontools\nExecStart=/usr/sbin/smartd -n $smartd_opts\n"
    root.enable("smartmontools.service", unit)
    assert "every 10 min" in root.finds(BOTH, "/etc/mine.conf, line 1").what


@pytest.mark.parametrize("conf", ["DEVICESCAN -n standby,q\n", "/dev/sdb -a -n standby\n"])
def test_smartd_is_kept_off_a_disk_that_any_command_resumes(root, conf):
    root.write("/etc/smartd.conf", conf)
    root.run("smartd")
    root.tell(SDB, route="runtime-pm")
    finding = root.finds(BOTH[1:], "is a wake here", "-d ignore")
    assert "-n standby" not in str(finding)
    root.follow(finding)
    assert root.findings() == []


def test_the_journal_wakes_its_disk_and_so_does_smartds_note_of_a_skipped_check(root):
    root.under["/var/log/journal"] = {"/dev/sda"}
    assert root.findings() == []
    root.write("/var/log/journal/system.journal")
    root.finds(("/dev/sda",), "/var/log/journal", "Storage=volatile", serious=False)
    root.write("/etc/smartd.conf", "DEVICESCAN -n standby\n")
    root.run("smartd")
    assert [(f.check, f.devices) for f in root.findings()] == [("smartd", BOTH[:1]), ("journal", BOTH[:1])]
    root.write("/etc/systemd/journald.conf", "[Journal]\nStorage=persistent\n")
    root.write("/etc/systemd/journald.conf.d/a.conf", "[Journal]\nStorage=volatile\n")
    assert root.findings() == []


@pytest.mark.parametrize(
    ("options", "serious"), [("rw", True), ("rw,relatime", False), ("rw,noatime", None), ("ro", None)]
)
def test_access_times_turn_reads_into_writes(root, options, serious):
    root.under |= {"/mnt/my films": {"/dev/sdb"}, "/": {"/dev/nvme0n1"}}
    root.write("/proc/self/mounts", f"/dev/nvme0n1p1 / ext4 rw 0 0\n/dev/dm-0 /mnt/my\\040films ext4 {options} 0 0\n")
    if serious is None:
        assert root.findings() == []
    else:
        root.finds(("/dev/sdb",), "Without noatime", "remount,noatime '/mnt/my films'", serious)


def test_swap_on_a_managed_disk(root):
    root.under["/dev/sda3"] = {"/dev/sda"}
    root.write("/proc/swaps", "Filename Type Size\n/dev/zram0 partition 1\n/dev/sda3 partition 1\n")
    root.finds(("/dev/sda",), "/dev/sda3 is swap", "swapoff /dev/sda3", serious=False)
    root.run("hd-idle", "-i", "0")
    assert root.machine().running("hd-idle") == ["-i", "0"]
    root.resting = {"/dev/sda"}
    assert root.machine().running("hd-idle") == []  # they may have been swapped out


def test_a_disks_standing_is_the_running_services_or_else_what_the_configuration_says():
    stopped = {"running": False, "disks": []}
    config = Config.model_validate({"disk": {"SER2": {"manage": False}}})
    assert standing_of(SDA, config, stopped, "mains").settings.profile == "laptop"
    left = standing_of(SDB, config, stopped, "mains")
    assert (left.settings, left.why) == (None, "the configuration says manage = false")

    entry = {
        "device": "/dev/sdb",
        "identity": "SER2",
        "shown": Quirks()._asdict(),
        "settings": asdict(PROFILES["laptop"]),
    }
    running = {"running": True, "disks": [entry], "left_alone": [{"device": "/dev/sda", "why": "it was not named"}]}
    assert standing_of(SDB, config, running, "mains").settings == PROFILES["laptop"]
    assert standing_of(SDA, config, running, "mains").why == "it was not named"


@pytest.mark.parametrize(
    ("state", "wake_s", "stopped"), [("standby", 6.0, True), ("standby", 0.02, False), ("spinning", 6.0, None)]
)
def test_only_a_slow_wake_shows_that_the_disk_had_stopped(state, wake_s, stopped):
    assert judge("/dev/sda", {"state": state, "group": None}, wake_s).stopped is stopped


@pytest.mark.parametrize(
    ("cgroup", "line"),
    [
        (f"system.slice/docker-{'a' * 64}.scope", "sudo docker update --restart=no idler\nsudo docker stop idler"),
        (f"machine.slice/libpod-{'b' * 64}.scope/container", f"sudo podman stop {'b' * 12}"),
        ("system.slice/rc-local.service", "take it out of rc-local.service"),
    ],
)
def test_hd_idle_is_ended_in_the_way_that_it_was_started(root, cgroup, line):
    root.containers = {"a" * 64: "idler"}
    root.run("hd-idle", "-i", "300", cgroup=cgroup)
    assert "systemctl" not in root.finds(BOTH, "is running", line).fix


def test_tlps_settings_for_the_battery_count_on_mains_where_the_owner_can_switch_profiles(root):
    root.write("/usr/share/tlp/defaults.conf", TLP_DEFAULTS)
    root.install("tlp", "tlp-pd")
    root.finds(("/dev/sda",), 'AHCI_RUNTIME_PM_ON_BAT="auto"')
