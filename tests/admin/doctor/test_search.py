"""Which scripts the search follows, and which of their lines plainly run."""

import pytest
from made_up_root import BOTH, SDA

A, B = BOTH[:1], BOTH[1:]
JOB = "/opt/job.sh"
POLL = "smartctl -a /dev/sda"


def run_often(root, command):
    root.write("/etc/cron.d/job", f"*/5 * * * * root {command}\n")


@pytest.mark.parametrize(
    "command",
    [
        f"flock -n /run/l ionice -c 3 {JOB}",
        f"flock -w 5 /run/l -c '{JOB} -c conf'",
        f"flock /run/l {JOB} -c conf",
        f"runuser -u backup -- ionice -c 3 {JOB}",
        f"su -s /bin/sh backup -c {JOB}",
        f"bash {JOB} -c conf",
        f"bash -euo pipefail {JOB}",
        f"bash -o pipefail -c {JOB}",
        f"systemd-cat -t backup ionice -c idle {JOB}",
        f"nice {JOB} -- now",
        f"chronic flock /run/l timeout 1h nice ionice -c3 bash {JOB}",
    ],
)
def test_an_option_belongs_to_the_program_that_it_follows(root, command):
    root.install("backup", "idle")
    root.script(JOB, POLL)
    run_often(root, command)
    root.finds(A, f"{JOB}, line 2")


@pytest.mark.parametrize(
    ("table", "text", "script"),
    [
        ("/etc/crontab", "@hourly root cd /opt/x && ./s.sh", "/opt/x/s.sh"),
        ("/etc/crontab", "@hourly root cd /opt; cd x; nice bash s.sh", "/opt/x/s.sh"),
        ("/etc/crontab", "@hourly root cd /opt && flock /run/l -c 'x/s.sh'", "/opt/x/s.sh"),
        ("/etc/crontab", "@hourly root sh -c 'cd /opt/x && ./s.sh'", "/opt/x/s.sh"),
        ("/etc/crontab", "@hourly alice ~/bin/s.sh", "/home/alice/bin/s.sh"),
        ("/etc/crontab", "@hourly root ~alice/bin/s.sh", "/home/alice/bin/s.sh"),
        ("/etc/crontab", "BIN=/opt/x\n@hourly root $BIN/s.sh\nBIN=/opt/y", "/opt/x/s.sh"),
        ("/etc/crontab", "BIN = \"/opt/x\"\n@hourly root sh -c '${BIN}/s.sh'", "/opt/x/s.sh"),
        ("/etc/crontab", "PATH=/opt/x:/usr/bin\n@hourly root s.sh", "/opt/x/s.sh"),
        ("/etc/crontab", "HOME=/opt\n@hourly root x/s.sh", "/opt/x/s.sh"),
        ("/var/spool/cron/crontabs/root", "@hourly ~/bin/s.sh", "/root/bin/s.sh"),
        ("/var/spool/cron/crontabs/root", "@hourly $HOME/bin/s.sh", "/root/bin/s.sh"),
        ("/var/spool/cron/crontabs/alice", "@hourly ~/bin/s.sh", "/home/alice/bin/s.sh"),
        ("/var/spool/cron/crontabs/alice", "@hourly $HOME/bin/s.sh", "/home/alice/bin/s.sh"),
        ("/var/spool/cron/crontabs/alice", "@hourly bin/s.sh", "/home/alice/bin/s.sh"),
        ("/var/spool/cron/crontabs/alice", "@hourly cd ~/bin && ./s.sh", "/home/alice/bin/s.sh"),
        ("/var/spool/cron/crontabs/alice", f"@hourly {JOB}", "/home/alice/lib/s.sh"),
        ("/var/spool/fcron/alice.orig", "@ 30 ~/bin/s.sh", "/home/alice/bin/s.sh"),
    ],
)
def test_a_script_is_found_by_the_folder_the_home_and_the_variables_of_its_job(root, table, text, script):
    root.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\nalice:x:1000:1000::/home/alice:/bin/sh\n")
    root.script(JOB, 'LIB=$HOME/lib\n"$LIB/s.sh"')
    root.script("/root/s.sh", "smartctl -a /dev/sdb")  # Nothing runs this script of the same name.
    root.script(script, POLL)
    root.write(table, f"{text}\n")
    root.finds(A, f"{script}, line 2")


def test_a_crontabs_variable_holds_only_in_that_crontab(root):
    root.script("/opt/x/s.sh", POLL)
    root.write("/etc/cron.d/a", "BIN=/opt/x\n")
    run_often(root, "$BIN/s.sh")
    assert root.findings() == []


def test_variables_that_double_one_another_do_not_fill_the_memory(root):
    root.script(JOB, "v0=x\n" + "".join(f"v{n + 1}=$v{n}$v{n}\n" for n in range(24)) + f"echo $v24; {POLL}")
    run_often(root, JOB)
    root.finds(A, f"{JOB}, line 27")


@pytest.mark.parametrize(
    ("path", "text"), [("/etc/cron.d/report", f"30 4 * * sun root {POLL}"), ("/etc/cron.weekly/report", POLL)]
)
def test_a_frequent_sender_is_not_blamed_on_a_weekly_line(root, path, text):
    root.script(path, text)
    root.sees(SDA, "smartctl", "cron.service", "smart", wakes=4)
    sender, weekly = root.findings()
    assert sender.serious and "every 5 min" in sender.seen and path not in f"{sender.what} {sender.lines}"
    assert path in weekly.what and not weekly.serious and not weekly.seen

    root.script(JOB, f"try {POLL}")
    run_often(root, JOB)
    assert [finding.what.partition(",")[0] for finding in root.findings() if finding.seen] == [JOB]


def test_a_frequent_sender_is_not_blamed_on_a_line_that_cron_runs_at_boot(root):
    root.write("/etc/crontab", "@reboot root hdparm -S 12 /dev/sda\n")
    root.sees(SDA, "hdparm", "cron.service", "stop")
    assert [("/etc/crontab" in f.what, bool(f.seen)) for f in root.findings()] == [(False, True), (True, False)]


def test_a_daily_sender_is_blamed_on_a_daily_line(root):
    root.script("/etc/cron.daily/report", POLL)
    root.sees(SDA, "smartctl", "cron.service", "smart", wakes=4, every_s=86_000)
    assert root.finds(A, "/etc/cron.daily/report, line 2").seen


@pytest.mark.parametrize(
    ("script", "devices", "action"),
    [
        ('#!/usr/bin/python3\nimport subprocess\nsubprocess.run(["smartctl", "-A", disk])\n', BOTH, "smart"),
        (f'#!/usr/bin/python3\nif is_awake():\n    os.system("{POLL}")\n', A, "smart"),
        (f'#!/usr/bin/python3\n"""Usage:\nrun("{POLL}")\n"""\n', A, "smart"),
        (f"#!/usr/bin/python3\nimport sys\nprint(\"Please run '{POLL}'\")\n", A, "smart"),
        ('#!/usr/bin/perl\n\nsystem("/sbin/hdparm -S 12 /dev/sda");\n', A, "timer"),
    ],
)
def test_a_line_in_another_language_counts_only_once_the_service_has_seen_it(root, script, devices, action):
    root.script("/opt/job", script)
    run_often(root, "/opt/job")
    assert root.findings() == []
    root.sees(SDA, "hdparm" if action == "timer" else "smartctl", "cron.service", action, wakes=3)
    root.finds(devices, "/opt/job, line 3")
    root.finds(devices, "It is run by cron, from /etc/cron.d/job, line 1.")


@pytest.mark.parametrize(
    ("script", "devices"),
    [
        ("for d in /dev/nvme?n1; do smartctl -a $d; done", None),
        ('SSDS="nvme0 nvme1"\nfor d in $SSDS\ndo\n smartctl -a "/dev/${d}"\ndone', None),
        ("for d in /dev/nvme0 /dev/sdb; do smartctl -a $d; done", B),
        ("for d in /dev/nvme?; do smartctl -a $d; done; for d in /dev/sda; do smartctl -a $d; done", A),
        ("for d in /dev/nvme0 $(cat /etc/disks); do smartctl -a $d; done", BOTH),
        ("for d in /dev/nvme?; do d=$(disk_behind $d); smartctl -a $d; done", BOTH),
        ("for d; do smartctl -a $d; done", BOTH),
    ],
)
def test_a_loop_polls_only_the_disks_in_its_list(root, script, devices):
    root.script(JOB, script)
    run_often(root, JOB)
    assert [finding.devices for finding in root.findings()] == ([devices] if devices else [])


@pytest.mark.parametrize(
    ("arguments", "devices", "is_plain"),
    [
        ("$OPTS -a /dev/sda", A, False),
        ('-a "${OPTS[@]}" /dev/sda', A, False),
        ("-a $(cat /etc/options) /dev/sda", A, False),
        ('-a $OPTS "$1"', BOTH, False),
        ('-a "$1"', BOTH, True),
        ("-a -d $TYPE /dev/sda", A, True),
        ('-l "$LOG" --device $TYPE $disk', BOTH, True),
    ],
)
def test_a_variable_that_may_hold_n_standby_makes_a_poll_doubtful(root, arguments, devices, is_plain):
    root.script(JOB, f"smartctl {arguments}")
    run_often(root, JOB)
    assert bool(root.findings()) == is_plain
    root.sees(SDA, "smartctl", "cron.service", "smart", wakes=3)
    root.finds(devices, f"{JOB}, line 2")


@pytest.mark.parametrize(
    ("script", "repeats"),
    [
        (f"while true; do sleep 1; ping -c1 nas && break; done\n{POLL}", False),
        (f"while :; do\n {POLL} && break\n sleep 1\ndone", False),
        (f"wait_for() {{ while true; do {POLL} && return; sleep 1; done; }}\nwait_for", False),
        (f"while sleep 1; do if {POLL}; then exit; fi; done", False),
        (f"{POLL}\nwhile true; do date; sleep 60; done", False),
        (f"{POLL}\n/opt/daemon", False),
        (f"echo 'while true; do sleep 1; done'; {POLL}", False),
        (f"while true; do {POLL}; sleep 60; done", True),
        (f"while [ 1 ]; do {POLL}; sleep 60; done", True),
        (f"while true; do for n in 1 2; do {POLL} && break; done; sleep 60; done", True),
        (f"poll() {{ {POLL}; return; }}\nwhile sleep 60; do poll; done", True),
        (f"sh -c 'while sleep 60; do {POLL}; done' &", True),
        ("while true; do /opt/poll; sleep 60; done", True),
    ],
)
def test_a_boot_script_polls_only_from_within_a_loop_that_never_ends(root, script, repeats):
    root.script("/opt/daemon", "#!/usr/bin/python3\nwhile True:\n    time.sleep(1)\n")
    root.script("/opt/poll", POLL)
    root.script("/etc/rc.local", script)
    assert [finding.serious for finding in root.findings()] == ([True] if repeats else [])


def test_a_loop_in_another_language_is_named_once_the_service_has_seen_it(root):
    root.script("/opt/daemon", f'#!/usr/bin/python3\nwhile True:\n    os.system("{POLL}")\n    time.sleep(60)\n')
    root.write("/etc/crontab", "@reboot root /opt/daemon\n")
    root.sees(SDA, "smartctl", "cron.service", "smart", wakes=3)
    root.finds(A, "/opt/daemon, line 3")


@pytest.mark.parametrize(
    ("before", "is_plain"),
    [
        ("[ -e /run/x ] || exit 0", False),
        ("FLAG=/run/x\n[ -f $FLAG ] ||\n exit 1", False),
        ("[ -e /run/x ] && exit", False),
        ("[ -e /run/x ] &&", False),
        ("[ -x /usr/sbin/anacron ] && exit 0", False),
        ("hdparm -C /dev/sda | grep -q active || exit", False),
        ("/opt/is-idle || { echo busy; exit 0; }", False),
        ("if [ ! -e /run/x ]; then\n logger no\n exit 0\nfi", False),
        ("if pgrep rsync; then :; else exit; fi", False),
        ("[ -x /usr/sbin/hdparm ] && [ -e /run/x ] || exit 0", False),
        ("case $(cat /run/mode) in day) exit;; esac", False),
        ("command -v hdparm >/dev/null 2>&1 || exit", True),
        ("[ -x /usr/sbin/hdparm ] || exit 0", True),
        ("test -f /sbin/hdparm || exit 0", True),
        ("[ ! -b /dev/sda ] && exit 0", True),
        ("if ! which hdparm; then echo missing; exit 1; fi", True),
        ("if [ -x /usr/sbin/hdparm ]; then :; else exit; fi", True),
        ('[ "$(id -u)" = 0 ] || exit 1', True),
        ("exec 9>/run/l; flock -n 9 || exit", True),
        ("case $1 in stop) [ -e /run/x ] || exit;; esac", True),
        ("( [ -e /run/x ] || exit; date )", True),
        ("rotate() { [ -e /run/x ] || return; date; }; rotate", True),
        ("for f in /tmp/*; do [ -s $f ] || continue; done", True),
    ],
)
def test_a_guard_makes_advice_of_what_follows_unless_it_nearly_always_passes(root, before, is_plain):
    root.script(JOB, f"{before}\nhdparm -y /dev/sda")
    run_often(root, JOB)
    root.finds(A, "stops the disk", serious=is_plain)


@pytest.mark.parametrize(
    ("script", "is_plain"),
    [
        (f"poll() {{ [ -e /run/x ] || return; {POLL}; }}; poll", False),
        ("for d in /dev/sda; do is_busy $d || continue; smartctl -a $d; done", False),
        (f"case $1 in start) [ -e /run/x ] || exit; {POLL};; esac", False),
        ('for d in /dev/sda; do [ -e "$d" ] || continue; smartctl -a $d; done', True),
        (f"{POLL}; [ -e /run/x ] || exit", True),
    ],
)
def test_a_guard_covers_the_rest_of_its_function_loop_or_branch(root, script, is_plain):
    root.script(JOB, script)
    run_often(root, JOB)
    root.finds(A, "wakes the disk", serious=is_plain)


@pytest.mark.parametrize(
    ("lines", "repeats"),
    [
        (f"ExecStartPre={POLL}\nExecStart=/opt/daemon", False),
        (f"ExecStart=/opt/daemon\nExecStartPost={JOB}", False),
        (f"ExecStartPre=spinwise is-awake /dev/sda\nExecStart={POLL}", False),
        (f"ExecStartPre=/bin/true\nExecStart={JOB}", True),
    ],
)
def test_a_unit_that_restarts_repeats_only_its_main_command(root, lines, repeats):
    root.script(JOB, POLL)
    root.enable("a.service", f"[Service]\nRestart=always\nRestartSec=60\n{lines}\n")
    assert [finding.serious for finding in root.findings()] == ([True] if repeats else [])


def test_a_daemon_that_is_seen_to_poll_does_not_make_a_poller_of_its_preparation(root):
    root.enable("a.service", f"[Service]\nRestart=always\nRestartSec=60\nExecStartPre={POLL}\nExecStart=/opt/nasd\n")
    root.sees(SDA, "nasd", "a.service", "smart", wakes=3)
    root.finds(A, "nasd in a.service")
