"""One disk's files, in a made-up /sys."""

import itertools
from collections import Counter
from contextlib import closing

import pytest
from sysfs import Tree

from spinwise.daemon.host.counters import Commands
from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.host.linux import topology
from spinwise.daemon.host.linux.port import SysfsPort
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
