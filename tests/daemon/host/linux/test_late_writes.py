"""Where messages are written, and for how long a file system goes on writing, on a made-up machine."""

import pytest

from spinwise.daemon.host.linux import flush, helper, journal, topology

MACHINE = "0123456789abcdef0123456789abcdef"


@pytest.mark.parametrize("timeout_s", [None, 5, 60])
def test_the_wait_after_a_zfs_flush_outlasts_its_transaction_groups(tree, monkeypatch, timeout_s):
    tree.disk("sda", ID_FS_TYPE="zfs_member", ID_FS_LABEL="tank")
    tree.mount("/tank", "tank", "zfs")
    if timeout_s:
        tree.append(topology.ZFS_TXG_TIMEOUT, timeout_s)
    monkeypatch.setattr(helper, "as_root", lambda work, argument: True)
    assert flush.flush(["/dev/sda"], []) == {None: 20, 5: 20, 60: 185}[timeout_s]


@pytest.mark.parametrize(("centisecs", "wait_s"), [(None, 95), (3000, 95), (6000, 185)])
def test_the_wait_after_an_xfs_flush_outlasts_three_rounds_of_its_log_worker(tree, monkeypatch, centisecs, wait_s):
    tree.disk("sda")
    tree.mount("/srv", "/dev/sda", "xfs")
    if centisecs:
        tree.append(topology.XFS_SYNC_CENTISECS, centisecs)
    monkeypatch.setattr(helper, "as_root", lambda work, argument: True)
    assert flush.flush(["/dev/sda"], []) == wait_s


@pytest.mark.parametrize(
    ("in_memory", "units", "devices"),
    [
        ([], [], {"/dev/sda"}),
        ([MACHINE], ["cron.service", "syslog.socket"], set()),
        ([MACHINE], ["rsyslog.service"], {"/dev/sda"}),
        (["f" * 32, f"{MACHINE}.namespace"], [], {"/dev/sda"}),  # the initrd's journal, and another journald's
    ],
)
def test_messages_reach_no_disk_while_the_journal_is_in_memory_and_no_syslog_runs(tree, in_memory, units, devices):
    tree.disk("sda")
    tree.mount("/", "/dev/sda")
    tree.append(journal.MACHINE_ID, MACHINE)
    tree.write(journal.IN_MEMORY, {f"{name}/system.journal": "" for name in in_memory})
    tree.write(journal.RUNNING_UNITS, {f"invocation:{name}": "" for name in units})
    assert journal.SystemLog().devices() == devices
