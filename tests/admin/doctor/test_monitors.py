"""Monitors and tuned: each is found, and what doctor says to do cures it."""

from dataclasses import replace

import pytest
from made_up_root import BOTH, LINK, SDA


@pytest.mark.parametrize(
    ("program", "path", "start", "bad", "good"),
    [
        (
            "collectd",
            "/etc/collectd/collectd.conf",
            "LoadPlugin smart",
            "IgnoreSleepMode true",
            "IgnoreSleepMode false",
        ),
        ("telegraf", "/etc/telegraf/telegraf.d/a.conf", "[[inputs.smart]]", 'nocheck = "never"', '"standby"'),
        (
            "netdata",
            "/etc/netdata/go.d/smartctl.conf",
            "",
            "no_check_power_mode: never",
            "no_check_power_mode: standby",
        ),
        ("munin-node", "/etc/munin/plugin-conf.d/a", "[smart_*]", "env.ignorestandby False", ""),
        ("monitorix", "/etc/monitorix/monitorix.conf", "", "disk = y", "disk = y\nrespect_standby = y"),
    ],
)
def test_a_monitor_that_is_told_to_read_a_sleeping_disk(root, program, path, start, bad, good):
    root.script("/etc/munin/plugins/smart_sda", '#!/usr/bin/python3\n"""\nenv.ignorestandby True\n"""')
    root.write(path, f"{start}\n  {bad}\n")
    assert root.findings() == []
    root.enable(f"{program}.service")
    root.finds(BOTH, f"{path}, line 2: `{bad}`", good.split("\n")[-1])
    root.write(path, f"{start}\n# {bad}\n{good}\n")
    assert root.findings() == []


def test_monitors_that_are_known_by_their_process(root):
    root.run("smartctl_exporter")
    root.run("hddtemp", "-d", "/dev/sda")
    root.run("zabbix_agent2")
    assert root.findings() == []
    root.run("prometheus-smartctl-exporter", "--smartctl.powermode-check=never")
    root.run("scrutiny", "start")
    root.write("/etc/sudoers.d/zabbix", "zabbix ALL=(ALL) NOPASSWD: /usr/sbin/smartctl\n")
    assert [finding.check for finding in root.findings()] == ["Zabbix", "Scrutiny", "smartctl_exporter"]


def test_a_fan_controller_that_reads_drivetemp_is_a_problem_and_is_named(root):
    root.write("/sys/class/block/sda/device/hwmon/hwmon3/name", "drivetemp\n")
    root.finds(BOTH[:1], "resets the disk", "blacklist drivetemp")
    root.run("fan2go")
    root.finds(BOTH[:1], "probably read by fan2go")
    root.write("/etc/fancontrol", "DEVNAME=hwmon1=nct6775 hwmon3=drivetemp\n")
    root.finds(BOTH[:1], "is read by fancontrol.", "First give fancontrol another sensor")
    root.sees(SDA, "cat", "fancontrol.service", "smart", count=1, every_s=None)
    root.sees(SDA, "systemd-modules", "systemd-modules-load.service", "smart", count=1, every_s=None)
    root.finds(BOTH[:1], "is read by cat in fancontrol.service.")
    root.told[SDA.device]["commands"][0] |= {"count": 9, "wakes": 3, "every_s": 60}
    modules = root.write("/etc/modules", "coretemp\ndrivetemp\n")
    root.link("/etc/modules-load.d/modules.conf", "../modules")
    root.follow(root.finds(BOTH[:1], "3 wakes", "modprobe -r drivetemp"))
    assert modules.read_text() == "coretemp\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("DEVICESCAN -a -s L/../../7/04\n", "DEVICESCAN -n standby,47,q -a -s L/../../7/04\n"),
        ("DEVICESCAN -n standby,q -s (S/../.././02|L/../../6/03:003)\n", "DEVICESCAN -n standby,47,q -s"),
        ("DEFAULT -s O/../.././(00|06|12|18) -n never\nDEVICESCAN\n", "\nDEVICESCAN -n standby,11,q\n"),
        ("DEVICESCAN -s L/../../7/04 -c i=3600\n", "-n standby,23,q"),
        ("DEVICESCAN -s L/(\n", "-n standby,47,q"),
        (
            "/dev/sda -s L/../../7/04 \\\n -n standby\n/dev/sdb -n sleep\n",
            "/dev/sda -s L/../../7/04 \\\n -n standby,47,q\n/dev/sdb -n standby,q\n",
        ),
    ],
)
def test_smartds_scheduled_self_tests_outlast_the_fix(root, before, after):
    conf = root.write("/etc/smartd.conf", before)
    root.run("smartd")
    findings = root.findings()
    assert findings[0].serious and "A self-test starts up to" in findings[0].terms.costs
    for finding in findings:
        root.follow(finding)
    assert after in conf.read_text()
    assert root.findings() == []


def test_a_sas_disk_with_scheduled_self_tests_is_checked_daily_and_not_ignored(root):
    root.disks[0] = replace(SDA, bus="sas")
    root.run("smartd")
    conf = root.write("/etc/smartd.conf", "DEFAULT -m root\nDEVICESCAN -a -n never -s L/../../7/04\n")
    for finding in root.findings():
        root.follow(finding)
    assert conf.read_text().splitlines()[1:] == [
        f"{LINK} -a -n never -s L/../../7/04 -c i=86400",
        "DEVICESCAN -a -n standby,47,q -s L/../../7/04",
    ]
    assert root.findings() == []


def test_smartd_wakes_a_sas_disk_whatever_it_is_told_and_can_set_a_timer(root):
    root.disks[0] = replace(SDA, bus="sas")
    root.run("smartd")
    root.write("/etc/smartd.conf", "DEVICESCAN -n standby,q\n")
    root.finds(BOTH[:1], "ATA disks only", f"i {LINK} -d ignore")
    root.write("/etc/smartd.conf", f"{LINK} -d ignore\nDEVICESCAN -n standby,q -e standby,60\n")
    root.finds(BOTH[1:], "line 2: `-e standby,60`")


def test_tuned_sets_a_timer_by_its_profile_and_by_itself(root):
    root.write("/usr/lib/tuned/base/tuned.conf", "[disk]\ndevices=sd*, !sda\napm=128\nspindown=6\n")
    root.write("/usr/lib/tuned/quiet/tuned.conf", "[main]\ninclude=base\n")
    root.write("/etc/tuned/active_profile", "quiet\n")
    assert root.findings() == []
    root.run("tuned")
    root.finds(
        BOTH[1:], "base/tuned.conf, line 4", "`include=quiet`, `[disk]` and `spindown=0` to /etc/tuned/no-spindown"
    )
    root.write("/etc/tuned/no-spindown/tuned.conf", "[main]\ninclude=quiet\n[disk]\nspindown=0\n")
    root.write("/etc/tuned/active_profile", "no-spindown\n")
    assert root.findings() == []
    root.write("/etc/tuned/tuned-main.conf", "dynamic_tuning = 1\n")
    root.finds(BOTH[1:], "dynamic tuning", "`dynamic_tuning = 0`")
