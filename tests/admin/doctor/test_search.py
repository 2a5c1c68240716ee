"""Which scripts the search follows, and which of their lines plainly run."""

import pytest
from made_up_root import BOTH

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
