"""Calls to hdparm and smartctl, wherever they are run from, and the calls that must raise no alarm."""

import os
import random
import subprocess
from dataclasses import replace

import pytest
from made_up_root import BOTH, LINK, SDA, SDB

from spinwise.admin.doctor import search
from spinwise.admin.doctor.survey import check, notes, resting

A, B = BOTH[:1], BOTH[1:]
JOB = "/usr/local/bin/job"


@pytest.mark.parametrize(
    ("script", "devices", "what"),
    [
        ("hdparm -S 120 /dev/sda", A, "line 2: `hdparm -S 120 /dev/sda` sets the disk's own standby timer"),
        (f"# it's late\n/sbin/hdparm -q \\\n  -B127 {LINK} >/dev/null 2>&1", A, "line 3: `hdparm -q -B127"),
        ("for d in /dev/sd[b-z]; do sudo nice -n 5 hdparm -qS12 $d; done", B, "standby timer"),
        ('DISKS=(sdz "sdb")\nfor d in "${DISKS[@]}"\ndo\n hdparm -y "/dev/$d"\ndone', B, "line 5"),
        ("for i in 0 1; do\n smartctl -H /dev/${bays[$i]}\ndone", BOTH, "line 3"),
        ('HDPARM=$(command -v hdparm)\n"${HDPARM}" -S 240 /dev/sd{a..c}', BOTH, "line 3: `hdparm -S 240"),
        ("stop() {\n  hdparm -Y $1\n}\nstop `cat /etc/disk`", BOTH, "stops the disk"),
        ("ionice -c idle sudo smartctl -c /dev/sda", A, "wakes the disk"),
        ("ls /dev/sd? | xargs -n1 hdparm -S 60", BOTH, "standby timer"),
        ("flock /run/lock/x -c 'smartctl --set=standby,242 /dev/sdb'", B, "standby timer"),
        ("[ -b /dev/sda ] && smartctl -s apm,1 /dev/sda", A, "stop by itself"),
        ("echo \"temp: $(smartctl -A /dev/sda | awk '/^194/ {print $10}')\"", A, "wakes the disk"),
        ("smartctl -n standby -A /dev/sda\nsmartctl -n never -x /dev/sdb", B, "line 3"),
        ("cat <<END\nit's\nEND\nsg_start -r --stop /dev/sdb", B, "line 5"),
        ("sdparm --set STANDBY=1,SCT=9000 /dev/sdb", B, "standby timer"),
        ("hddtemp -wn SATA:/dev/sda", A, "wakes the disk"),
        ("python3 /opt/smartmon.py --wakeup-disks", BOTH, "wakes the disk"),
        ("/opt/scrutiny/bin/scrutiny-collector-metrics-linux-amd64 run", BOTH, "wakes the disk"),
        ("spinwise when-awake /srv -- hdparm -S 1 /dev/sda", A, "standby timer"),
    ],
)
def test_a_call_is_found_however_the_script_writes_it(root, script, devices, what):
    root.write("/etc/cron.d/job", f"MAILTO=root\n*/5 * * * * root {JOB}\n")
    root.script(JOB, script)
    root.finds(devices, what)
    root.finds(devices, "It is run by cron, from /etc/cron.d/job, line 2.")


@pytest.mark.parametrize(
    "script",
    [
        "# hdparm -S 120 /dev/sda\ntrue # ; hdparm -y /dev/sda",
        'echo "hdparm -S 120 /dev/sda"; logger try smartctl -a /dev/sda; sudo echo hdparm -y /dev/sda',
        "hdparm -C /dev/sda; hdparm -S 0 -B 254 -W 1 /dev/sda; hdparm -B /dev/sda; hdparm -B128 /dev/sdb",
        "hdparm -S 120 /dev/sdz; for n in 0 1; do smartctl -a /dev/nvme$n; done; smartctl -a /dev/nvme$(cat n)",
        "smartctl -n standby,0 -A /dev/sda; smartctl --nocheck=idle -x /dev/sdb",
        "smartctl --scan; smartctl -V; smartctl -s on -s standby,off /dev/sda; smartctl -t long /dev/sda",
        'smartctl -n standby "$1" >/dev/null || exit\nsmartctl -A "$1"',
        "if hdparm -C /dev/sda | grep -q active; then smartctl -A /dev/sda; fi",
        "spinwise is-awake /srv/data && smartctl -A /dev/sda",
        "spinwise when-awake --at-latest 1d /dev/sda -- smartctl -a /dev/sda",
        "hddtemp -n /dev/sda; sensors -j",
        'hdparm -B "$1" /dev/sda; note "try hdparm -B 1 by hand"; die \'run\n smartctl -a /dev/sda\'',
        'usage() {\n cat <<-"END"\n\thdparm -S 1 /dev/sda\n\tEND\n}\nusage',
        'MSG="hdparm -y /dev/sda failed"; warn "$MSG"',
        "exit 0\nhdparm -S 1 /dev/sda",
        "sdparm --set=SCT=0 /dev/sda; sdparm --set=SYCT=100 /dev/sda; ssh other smartctl -a /dev/sda",
        '#!/usr/bin/python3\n"""Then hdparm -S 1 /dev/sda"""\nlog.warning("smartctl -a %s failed", disk)\n',
        '#!/usr/bin/python3\nprint("smartctl failed")\nrun(["smartctl", "-n", "standby", "-A", disk])\n',
        f"{JOB}; . {JOB}; echo 'never closed $( ` \"",
    ],
)
def test_a_harmless_script_raises_no_alarm(root, script):
    root.write("/etc/cron.d/job", f"*/5 * * * * root {JOB}\n")
    root.script(JOB, script)
    assert root.findings() == []


@pytest.mark.parametrize(
    "path",
    [
        "/etc/rc.local",
        "/etc/cron.daily/disks",
        "/etc/rc3.d/S01disks",
        "/etc/pm/power.d/disks",
        "/usr/lib/systemd/system-sleep/disks",
        "/etc/NetworkManager/dispatcher.d/disks",
        "/etc/some-nas/boot/hooks.d/disks",
    ],
)
def test_a_script_that_runs_because_of_where_it_is(root, path):
    root.write(path, "#!/bin/sh\nhdparm -S 12 /dev/sda\n")
    assert root.findings() == []  # it is not executable
    (root.path / path[1:]).chmod(0o755)
    root.finds(A, f"{path}, line 2", "Take `-S 12` out")


@pytest.mark.parametrize(
    "path", ["/etc/init.d/disks", "/etc/rc3.d/K01disks", "/etc/cron.daily/disks.sh", "/etc/pm/power.d/a.bak", JOB]
)
def test_a_script_that_nothing_runs(root, path):
    root.script(path, "hdparm -S 12 /dev/sda")
    assert root.findings() == []


@pytest.mark.parametrize(
    ("path", "line", "serious"),
    [
        ("/etc/crontab", "17 * * * * root smartctl -A /dev/sda", True),
        ("/etc/cron.d/root", "*/2 * * * * smartctl -A /dev/sda", True),
        ("/var/spool/cron/crontabs/root", "@hourly ~/temp.sh /dev/sda", True),
        ("/var/spool/cron/crontabs/root", "30 4 * * sun smartctl -a /dev/sda | mail root", False),
        ("/etc/anacrontab", "7 10 report smartctl -a /dev/sda", False),
        ("/etc/crontab", "@reboot root smartctl -a /dev/sda; hdparm -y /dev/sda", None),
        ("/etc/cron.d/temp.dpkg-old", "* * * * * root smartctl -A /dev/sda", None),
    ],
)
def test_a_poll_matters_by_how_often_it_runs(root, path, line, serious):
    root.script("/root/temp.sh", 'smartctl -A "$1"')
    root.write(path, f"{line}\n")
    if serious is None:
        assert root.findings() == []
    else:
        root.finds(BOTH if "temp.sh" in line else A, "wakes the disk", "`-n standby`", serious)


def test_the_printed_line_cures_a_script_whatever_its_name(root):
    root.script("/opt/my scripts/temp", "#!/bin/sh\n\ncommand -v smartctl && smartctl -A /dev/sda | grep Temp\n")
    root.write("/etc/cron.d/a", "* * * * * root '/opt/my scripts/temp'\n")
    root.follow(root.finds(A, "line 3", "-n standby"))
    assert root.findings() == []


@pytest.mark.parametrize("script", ["smartctl -A /dev/sdb", "smartctl -n standby -A /dev/sdb", "hdparm -C /dev/sdb"])
def test_where_any_command_resumes_the_disk_only_spinwise_can_be_asked(root, script):
    root.tell(SDB, route="runtime-pm")
    root.write("/etc/cron.d/a", f"* * * * * root {script}\n")
    assert "-n standby" not in root.finds(B, "wakes", "spinwise is-awake").fix
    root.write("/etc/cron.d/a", f"* * * * * root spinwise is-awake /dev/sdb && {script}\n")
    assert root.findings() == []


@pytest.mark.parametrize("start", ["/bin/bash", "/usr/bin/env sh -e", "cd /opt && .", "true;python3", "nice sh"])
def test_a_script_that_is_not_executable_is_found_behind_its_interpreter(root, start):
    root.write("/opt/temp", "smartctl -A /dev/sda")
    root.write("/etc/cron.d/a", f"* * * * * root {start} /opt/temp\n")
    root.finds(A, "/opt/temp, line 1")


def test_a_guard_covers_what_its_script_calls_and_not_another_way_there(root):
    root.script(JOB, "smartctl -A /dev/sda")
    root.write("/etc/cron.d/a", "* * * * * root spinwise is-awake /dev/sda && job\n")
    assert root.findings() == []
    root.write("/etc/cron.d/b", "* * * * * root job\n")
    root.finds(A, "from /etc/cron.d/b, line 1")


@pytest.mark.parametrize(
    ("match", "devices"),
    [
        ('ACTION=="add|change", KERNEL=="sd[a-z]", ATTR{queue/rotational}=="1"', BOTH),
        ('SUBSYSTEM=="block", ENV{ID_SERIAL_SHORT}=="SER2"', B),
        ('SUBSYSTEMS=="usb", \\\n  KERNEL=="sd*"', B),
        ('KERNEL=="sd*", KERNEL!="sdb*"', A),
        ('KERNEL=="sd*", ATTR{queue/rotational}=="0"', None),
        ('KERNEL=="nvme*"', None),
        ('ACTION=="remove"', None),
        ('# KERNEL=="sd*"', None),
    ],
)
def test_a_udev_rule_counts_for_the_disks_that_it_matches(root, match, devices):
    root.write("/lib/udev/rules.d/69-disks.rules", f'{match}, RUN+="/usr/bin/hdparm -B 254 -S 41 /dev/%k"\n')
    if devices:
        root.finds(devices, "/lib/udev/rules.d/69-disks.rules, line 1", "`-S 41`")
        root.link("/etc/udev/rules.d/69-disks.rules", "/dev/null")
    assert root.findings() == []


def test_udev_may_leave_it_to_a_helper_of_its_own_or_to_a_unit(root):
    root.write(
        "/etc/udev/rules.d/a.rules", 'KERNEL=="sda", RUN+="idle"\nKERNEL=="sdb", ENV{SYSTEMD_WANTS}+="i@%k.service"'
    )
    root.script("/lib/udev/idle", "hdparm -S 1 $DEVNAME")
    root.write("/etc/systemd/system/i@.service", "[Service]\nExecStart=hdparm -S 2 /dev/%I\n")
    assert [finding.devices for finding in root.findings()] == [A, B]


def test_a_unit_counts_while_it_is_enabled_with_its_drop_ins_and_its_environment(root):
    root.write(
        "/lib/systemd/system/idle@.service", "[Service]\nEnvironmentFile=-/etc/idle\nExecStart=-hdparm $O /dev/%i\n"
    )
    root.write("/etc/idle", 'O="-S 240"\n')
    assert root.findings() == []
    root.enable("idle@sdb.service")
    root.finds(B, "/etc/idle, line 1: `hdparm -S 240 /dev/sdb`")
    root.write("/etc/systemd/system/idle@.service.d/a.conf", "[Service]\nExecStart=\nExecStop=hdparm -y /dev/%i\n")
    assert root.findings() == []


def test_a_timers_poll_and_the_condition_that_cures_it(root):
    root.enable("temp.service", '[Service]\nExecStart=/bin/sh -c "smartctl -A /dev/sda > /run/temp"\n')
    assert root.findings() == []  # once, at boot
    root.enable("often.timer", "[Timer]\nOnCalendar=*:0/5\nUnit=temp.service\n")
    root.finds(A, "It is run by temp.service.")
    root.write("/etc/systemd/system/temp.service.d/a.conf", "[Service]\nExecCondition=spinwise is-awake /dev/sda\n")
    assert root.findings() == []


def test_a_script_that_loops_is_found_while_it_runs_and_so_is_what_it_calls(root):
    root.write("/root/fans", 'while true; do\n "$(dirname "$0")/temp"; sleep 60\ndone\n')
    root.script("/root/temp", "smartctl -l scttemp /dev/sdb")
    root.run("bash", "/root/fans")
    root.finds(B, "/root/temp, line 2")


@pytest.mark.parametrize(
    "script",
    ['hdparm -S "$(cat /etc/timer)" /dev/sda', "unused() { hdparm -S 1 /dev/sda; }", "try hdparm -S 1 /dev/sda"],
)
def test_a_line_that_may_do_nothing_counts_only_once_the_service_has_seen_it(root, script):
    root.script("/etc/rc.local", script)
    assert root.findings() == []
    root.sees(SDA, "hdparm", "rc-local.service", "timer", count=1, every_s=None)
    root.finds(A, "/etc/rc.local, line 2")


def test_text_in_a_log_message_is_no_command_even_when_the_script_has_been_seen(root):
    root.write("/etc/cron.d/job", f"*/5 * * * * root {JOB}\n")
    root.script(JOB, 'note() { logger "$*"; }\nnote "try hdparm -B 1 by hand"\nhdparm -B "$1" /dev/sda')
    assert root.findings() == []
    root.tell(SDA, shown={"apm": 1})
    root.sees(SDA, "hdparm", "cron.service", "apm")
    assert [finding.what.partition(":")[0] for finding in root.findings() if finding.seen] == [f"{JOB}, line 4"]


@pytest.mark.parametrize(
    ("script", "serious"),
    [
        ('if [ "$QUIET" = 1 ]; then\n hdparm -S 1 /dev/sda\nfi', False),
        ('[ -n "$1" ] && { sync; hdparm -S 1 /dev/sda; }', False),
        ("mountpoint /srv || hdparm -S 1 /dev/sda", False),
        ('case "$1" in\n start) : ;;\n # the rest\n (quiet|q) hdparm -S 1 /dev/sda ;;\nesac', False),
        ('set_it() { hdparm -S 1 /dev/sda; }\nif [ "$1" ]; then set_it; fi', False),
        ("if [ -b /dev/sda ]; then\n hdparm -S 1 /dev/sda\nfi", True),
        ("if command -v hdparm >/dev/null 2>&1; then hdparm -S 1 /dev/sda; fi", True),
        ("function go {\n hdparm -S 1 /dev/sda\n}\ncase $1 in stop) exit;; start|restart) go;; esac", True),
        ('if [ "$1" ]; then exit 1; fi; cd / || exit\nT=12 D=/dev/sda\nhdparm -S "$T" $D', True),
        ('CMD="hdparm -S 12"\n$SUDO $CMD /dev/sda', True),
        ('run() { echo "$*"; "$@"; }\nrun hdparm -S 1 /dev/sda', True),
        ("su -c 'hdparm -S 1 /dev/sda' root; x=$((1 << n))", True),
        ("$(which hdparm) -S 1 /dev/sda", True),
    ],
)
def test_a_line_is_a_problem_only_if_it_plainly_runs(root, script, serious):
    root.script("/etc/rc.local", script)
    root.finds(A, "standby timer", serious=serious)


@pytest.mark.parametrize(
    ("name", "path", "text", "serious"),
    [
        ("fcron", "/var/spool/fcron/root.orig", f"!mail(no)\n@first(5) 30 {JOB}", True),
        ("fcron", "/var/spool/fcron/systab.orig", f"&bootrun 10 4 * * * {JOB}", False),
        ("fcron", "/var/spool/fcron/root.orig", f"%hourly,nice(5) 10-20 {JOB}", True),
        ("fcron", "/var/spool/fcron/root.orig", f"@ 2d {JOB}", False),
        ("mcron", "/home/alice/.config/cron/a.vixie", f"*/5 * * * * {JOB}", True),
        ("mcron", "/root/.cron/a.guile", f"""(job '(next-hour) "{JOB}")""", True),
        ("at", "/var/spool/cron/atjobs/a0000101c4d2aa", f"#!/bin/sh\ncd /root || {{\n exit 1\n}}\n{JOB}", None),
        ("at", "/var/spool/cron/atjobs/a0000101c4d2aa", f"#!/bin/sh\n{JOB}; echo job | at now + 5 minutes", True),
        ("ssh-cron", "/home/alice/table", f"*/5 * * * * {JOB}", True),
    ],
)
def test_every_scheduler_is_searched(root, name, path, text, serious):
    root.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\nalice:x:1000:1000:A,,,:/home/alice:/bin/sh\n")
    root.script(JOB, "smartctl -A /dev/sda")
    root.write(path, f"{text}\n")
    root.run(name, path)
    if serious is None:  # a poll that comes once
        assert root.findings() == []
    else:
        root.finds(A, f"It is run by {name}", serious=serious)


def test_incron_and_a_users_timer_are_searched(root):
    root.write("/etc/incron.d/a", "/srv/in IN_CREATE,IN_MOVED_TO hdparm -S 1 /dev/sdb\n")
    root.finds(B, "It is run by incron")
    root.write("/etc/incron.d/a")
    root.write("/etc/passwd", "alice:x:1000:1000::/home/alice:/bin/sh\n")
    units = "/home/alice/.config/systemd/user"
    root.write(f"{units}/temp.service", "[Service]\nExecStart=sudo smartctl -A /dev/sda\n")
    root.write(f"{units}/temp.timer", "[Timer]\nOnUnitActiveSec=5min\n")
    root.write(f"{units}/timers.target.wants/temp.timer")
    assert root.findings() == []  # her systemd is not running
    root.write("/run/user/1000/bus")
    root.finds(A, "temp.service, line 2: `smartctl -A /dev/sda` wakes the disk. It is run by alice's temp.service.")


@pytest.mark.parametrize("option", ["--set=SCT=1200", "-s SZCT=1200,STANDBY_Z=1 --save", "--set STANDBY_Z"])
def test_a_timer_that_sdparm_sets_at_boot_is_found_and_its_line_takes_it_out(root, option):
    root.script("/etc/rc.local", f"if [ -b /dev/sdb ]; then\n  /usr/bin/sdparm {option} /dev/sdb 2>&1\nfi")
    root.follow(root.finds(B, "standby timer", "--clear=STANDBY_Z /dev/sdb"))
    assert root.findings() == []
    subprocess.run(["sh", "-n", root.path / "etc/rc.local"], check=True)


def test_systemd_is_not_asked_about_a_unit_whose_file_is_on_a_sleeping_disk(root):
    root.write("/proc/self/mounts", "/dev/vda / ext4 rw 0 0\n/dev/sdb1 /srv ext4 rw,noatime 0 0\n")
    root.under["/srv"], root.resting = {"/dev/sdb"}, {"/dev/sdb"}
    root.enable("near.service")
    root.enable("far.service")
    root.link("/etc/systemd/system/far.service", "/srv/far.service")
    asked = []
    check(replace(root.machine(), systemctl=lambda words, _: asked.extend(words) or ""))
    assert "near.service" in asked and "far.service" not in asked
    root.under["/"] = {"/dev/sdb"}
    check(replace(root.machine(), systemctl=lambda *_: pytest.fail("it was asked")))


def test_only_a_pools_own_disks_need_to_spin_before_it_is_searched(root):
    root.write("/proc/self/mounts", "/dev/vda / ext4 rw 0 0\na:b /pool fuse.mergerfs rw 0 0\n")
    root.script("/pool/job", "hdparm -S 1 /dev/sda")
    root.script("/etc/rc.local", "/pool/job")
    root.resting = {"/dev/sdb"}
    assert root.findings() == []  # its disks are not known
    root.under["/pool"] = {"/dev/sda"}
    root.finds(A, "/pool/job, line 2")


@pytest.mark.parametrize(
    ("program", "path", "line"),
    [
        ("zabbix_agentd", "/etc/zabbix/zabbix_agentd.d/a.conf", "UserParameter=temp[*],sudo smartctl -A $1"),
        ("snmpd", "/etc/snmp/snmpd.conf", f"extend smart {JOB}"),
        ("nrpe", "/etc/nagios/nrpe.d/a.cfg", f"command[temp]={JOB} -w 50"),
        ("telegraf", "/etc/telegraf/telegraf.conf", f'[[inputs.exec]]\n commands = ["{JOB}"]'),
        ("collectd", "/etc/collectd/collectd.conf", f'Exec "nobody" "{JOB}"'),
    ],
)
def test_a_command_that_a_monitor_is_given(root, program, path, line):
    root.script(JOB, "smartctl -H $disk")
    root.write(path, line)
    assert root.findings() == []
    root.run(program)
    root.finds(BOTH, f"It is run by {program}")


def test_openmediavault_is_changed_in_its_web_interface(root):
    script = f"# This file is auto-generated by openmediavault\nsmartctl --set=standby,120 --set=wcache,off {LINK}"
    root.script("/etc/smartmontools/hdparm.d/openmediavault-1", script)
    root.finds(A, "standby timer", "Storage > Disks > Edit")


@pytest.mark.parametrize(
    ("settings", "is_cured"),
    [
        ('# filter = [ "a|.*|" ]', True),
        ('global_filter=["r|/dev/zd.*|",\n "r|/dev/rbd.*|"]', True),
        ('global_filter = [ "r|/dev/zd.*|", "a|.*|" ]', True),
        (f'global_filter = [ "r|{LINK}.*|", "a|.*|" ]', True),  # which lets /dev/sda through
        ('global_filter = [ "r|/dev/zd.*|",\n "a|.*|" ]\nfilter = [ "a/.*/" ]', True),
        ('global_filter = [ "r|/dev/sdb|", "a|.*|" ]\nfilter = [ "a|.*|" ]', False),  # that would hide sdb
    ],
)
def test_proxmox_is_told_to_filter_only_a_disk_outside_lvm(root, settings, is_cured):
    root.run("pvestatd")
    root.write("/etc/pve/storage.cfg", "lvmthin: local-lvm\n")
    root.write("/sys/class/block/dm-0/dm/uuid", "LVM-abc\n")
    root.under["/dev/dm-0"] = {"/dev/sdb"}
    root.udev["/dev/sdb"]["DEVLINKS"] = "/dev/disk/by-id/usb-SER2"
    root.write("/etc/lvm/lvm.conf", f"devices {{\n{settings}\n}}\n")
    root.follow(finding := root.finds(A, "pvestatd", serious=False))
    assert (bool(finding.lines), root.findings() == []) == (is_cured, is_cured)


@pytest.mark.parametrize("kind", ["/dev/sdb1 /srv/my\\040disk ext4", "pool /srv/my\\040disk fuse.mergerfs"])
@pytest.mark.parametrize(
    "called", ["'/srv/my disk/bin/job'", "job", "sh /opt/../opt/there/job", "run-parts /opt/there"]
)
def test_nothing_on_a_sleeping_disk_is_touched_even_by_way_of_a_link(root, monkeypatch, kind, called):
    root.write("/proc/self/mounts", f"/dev/vda / ext4 rw 0 0\n{kind} rw,noatime 0 0\n")
    root.under["/srv/my disk"] = {"/dev/sdb"}
    root.script("/srv/my disk/bin/job", "hdparm -S 1 /dev/sda")
    root.link(JOB, "/srv/my disk/bin/job")
    root.link("/opt/there", "../srv/my disk/bin")
    root.script("/etc/rc.local", called)
    root.finds(A, "/srv/my disk/bin/job, line 2")

    root.resting, touched = {"/dev/sdb"}, []
    with monkeypatch.context() as patch:
        for name in ("stat", "lstat", "readlink", "scandir"):
            real = getattr(os, name)
            patch.setattr(os, name, lambda path, *a, real=real, **k: touched.append(str(path)) or real(path, *a, **k))
        assert check(machine := root.machine()) == []
    assert any("rc.local" in path for path in touched)
    assert not [path for path in touched if "my disk" in path or "/there/" in path]
    assert "could wake /dev/sdb" in notes(machine)[0]


def test_a_disk_may_be_asleep_unless_it_is_known_to_spin_or_has_just_started_doctor():
    def status(**states):
        return {"disks": [{"device": f"/dev/{name}", "state": state} for name, state in states.items()]}

    assert resting([SDA, SDB], status(sda="unknown", sdb="unknown"), {"/dev/sda"}) == {"/dev/sdb"}
    assert resting([SDA, SDB], status(sda="standby", sdb="spinning"), {"/dev/sda"}) == {"/dev/sda"}


def test_the_search_ends_whatever_it_meets_and_says_where_it_gave_up(root, monkeypatch):
    root.script("/etc/rc.local", "sh /pipe; /loop; . /dev/zero; /a; /b")
    os.mkfifo(root.path / "pipe")
    root.link("/loop", "/loop")
    root.script("/a", "true")
    root.script("/b", "hdparm -S 1 /dev/sda")
    root.finds(A, "/b, line 2")
    monkeypatch.setattr(search, "MOST_SCRIPTS", 2)
    assert check(machine := root.machine()) == []
    assert notes(machine) == [
        "Not searched for disk commands: /b, since the search follows at most 2 scripts from one place."
    ]


def test_what_cannot_be_read_while_the_system_disk_sleeps_is_not_taken_to_be_missing(root):
    root.write("/proc/self/mounts", "/dev/sda1 / ext4 rw,noatime 0 0\nproc /proc proc rw 0 0\nsys /sys sysfs rw 0 0\n")
    root.write("/etc/smartd.conf", "DEVICESCAN -n standby,q\n")
    root.run("smartd")
    root.write("/sys/class/block/sdb/queue/iostats", "0\n")
    root.under["/"], root.resting = {"/dev/sda"}, {"/dev/sda"}
    root.finds(B, "iostats")


def test_no_jumble_of_shell_words_breaks_the_search(root):
    parts = [*"\"'`(){}$\\\n;|&<>#=*[] é", "$(", "${", "<<E", "for", "in", "sh", "-c", "sudo", ".", "run-parts", "x"]
    parts += ["hdparm", "smartctl", "-S", "-A", "1", "/dev/sd", "/etc/rc.local", "~/", "..", *" " * 20]
    chance = random.Random(1)
    for _ in range(30):
        root.script("/etc/rc.local", "hdparm -S 77 /dev/sda\n" + "".join(chance.choices(parts, k=600)))
        root.write("/etc/crontab", "* * * * * /\0; " + "".join(chance.choices(parts, k=100)))
        assert any("-S 77" in finding.what for finding in root.findings())
