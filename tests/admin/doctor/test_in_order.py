"""What has had its fix, by the machine's files."""

import numpy as np
import pytest

from spinwise.admin.doctor.in_order import in_order
from spinwise.analysis.blame.remedies import Job, Remedy

RSYNC = ("rsync", "cron.service")


def as_advised(command):
    job = Job("rsync (cron)", frozenset({"rsync"}), "SER-1", "sda", np.zeros(1), "/usr/bin/spinwise")
    [line] = Remedy("defer", at_latest_s=6 * 3600, skips=True, job=job).lines
    return line.replace("COMMAND", command)


@pytest.mark.parametrize("command", ["rsync -a /a /b", "cd /a && nice rsync -a . /b", "/opt/job.sh"])
def test_a_cron_job_is_in_order_once_it_has_the_advised_line(root, command):
    root.install("rsync", "spinwise")
    root.script("/opt/job.sh", "find /a -mtime +9\nrsync -a /a /b")
    root.write("/etc/cron.d/job", f"0 * * * * root {command}\n")
    assert RSYNC not in in_order(root.machine())
    root.write("/etc/cron.d/job", f"0 * * * * root {as_advised(command)}\n")
    assert RSYNC in in_order(root.machine())
    root.write("/etc/cron.d/other", "30 * * * * root rsync -a /c /d\n")
    assert RSYNC not in in_order(root.machine())


def test_smartd_is_left_to_doctor_only_where_doctor_can_read_its_settings(root):
    root.write("/etc/smartd.conf", "DEVICESCAN -n standby,47,q -s S/../.././02\n")
    assert in_order(root.machine()) == set()
    root.run("smartd")
    assert (in_order(root.machine()), root.findings()) == ({("smartd", "")}, [])
