"""One disk's files, in a made-up /sys."""

import itertools
from collections import Counter
from contextlib import closing

import psutil
import pytest
from sysfs import Tree

from spinwise.daemon.host.counters import Commands
from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.host.linux import topology
from spinwise.daemon.host.linux.port import SysfsPort, bytes_moved
from spinwise.daemon.host.sampler import Sampler

COUNTS = {"iorequest_cnt": "0x1a", "iodone_cnt": "0x19", "ioerr_cnt": "0x2", "iotmo_cnt": "0x1"}


@pytest.fixture
def tree(tmp_path, monkeypatch):
    made = Tree(tmp_path, monkeypatch)
    made.disk("sda", files=COUNTS)
    made.write(topology.BLOCK / "sda", {"queue/iostats": 1})
    read(made, "sda", 0, 0)
    return made


def read(tree, name, reads, sectors):
    tree.write(topology.BLOCK / name, {"stat": f"{reads} 0 {sectors} 0 0 0 0 0 0 0 0 0 0 0 0 0 0"})


def port_of(resets=()):
    return closing(SysfsPort(DiskInfo("/dev/sda", "serial", "sda:2", "ata"), Counter(resets)))


def test_commands_timeouts_resets_and_iostats(tree):
    with port_of([str((topology.BLOCK / "sda/device").resolve()), "/sys/devices/another"]) as port:
        sample = (sampler := Sampler(port)).sample()
        assert (sample.commands, sample.resets, sample.counted) == (Commands(26, 25, 2, 1), 1, True)
        assert not sampler.changed()
        tree.write(topology.BLOCK / "sda", {"queue/iostats": 0})
        assert (sampler.changed(), sampler.sample().counted) == (True, False)


def test_a_quiet_scsi_disks_files_are_read_once_and_again_only_if_a_request_came_meanwhile(tree, monkeypatch):
    with port_of() as port:
        sampler, read_sysfs, commands, readings = Sampler(port), port.read_sysfs, port.commands, []
        monkeypatch.setattr(port, "read_sysfs", lambda: readings.append(1) or read_sysfs())
        sampler.sample()
        assert len(readings) == 1

        def commands_after_a_request():
            read(tree, "sda", 1, 8)
            tree.write(topology.BLOCK / "sda/device", {"iorequest_cnt": "0x1b"})
            return commands()

        monkeypatch.setattr(port, "commands", commands_after_a_request)
        sample = sampler.sample()
    assert (sample.counters.reads, sample.commands.sent) == (1, 27)


def test_an_unmanaged_disks_data_is_counted_and_a_bare_flush_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "PROCFS_PATH", str(tmp_path))
    (tmp_path / "diskstats").write_text(
        "8 0 sda 1 0 8 0 1 0 16 0 0 0 0 0 0 0 0 0 0\n8 16 sdb 0 0 0 0 1 0 0 0 0 0 0 0 0 0 0 1 0\n"
    )
    assert bytes_moved(["/dev/sda", "/dev/sdb", "/dev/sdz"]) == {"/dev/sda": 24 * 512, "/dev/sdb": 0}


def test_a_job_that_looks_after_the_port_was_closed_finds_the_disk_gone(tree):
    with port_of() as port:
        port.close()
        with pytest.raises(OSError, match="Bad file"):
            port.read_sysfs()


def test_no_command_is_seen_to_end_before_it_began_while_another_program_sends_them(tree, monkeypatch):
    counts = iter(range(100))  # one more has come and gone by the time that each file is read
    with port_of() as port:
        monkeypatch.setattr(port, "_count", lambda name: next(counts))
        commands = port.commands()
    assert commands.sent >= max(commands.done, commands.errors, commands.timeouts)


@pytest.mark.parametrize("after_reads", range(1, 5))
def test_an_error_is_counted_together_with_the_end_of_its_command(tree, monkeypatch, after_reads):
    reads = itertools.count()
    with port_of() as port:
        monkeypatch.setattr(port, "_count", lambda name: int(next(reads) >= after_reads))
        commands = port.commands()
    assert commands.errors == commands.done
