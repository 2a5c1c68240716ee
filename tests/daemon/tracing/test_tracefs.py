"""The kernel's text and /proc, from made-up files."""

import os

import psutil
import pytest
from sysfs import Tree

from spinwise.daemon.host.linux import programs, topology
from spinwise.daemon.tracing import processes, tracefs
from spinwise.daemon.tracing.reads import only_metadata
from spinwise.daemon.tracing.tracefs import PROMPT_READS_A_SECOND, Tracefs
from spinwise.daemon.tracing.tracer import OURSELVES, Read, Sighting, Who

EVENTS = (
    "block/block_bio_queue",
    "writeback/writeback_dirty_inode",
    "writeback/writeback_dirty_folio",
)
GONE = 5_000_000  # past any real process's number


def record(task, event, process=GONE):
    return b"%16s-%-7d [001] %5d.500000: %s\n" % (task, process, 12, event)


@pytest.fixture
def parsed(instance, monkeypatch):
    """What a tracer makes of the text in its three pipes. It watches a SCSI disk at 6:0:2:0, whose key is 8:3."""
    tree = Tree(instance.parent / "root", monkeypatch)
    tree.disk("sdb"), tree.disk("sda", address="6:0:2:0")
    monkeypatch.setattr(tracefs, "NUMBERS", topology.NUMBERS)
    tracer = Tracefs(instance, lambda fd, ring: lambda: None)
    tracer.watch({"8:3"}, (), {"8:3"})

    def parse(requests=b"", commands=b"", context=b""):
        for suffix, text in (("", requests), ("-commands", commands), ("-context", context)):
            with open(f"{instance}{suffix}/trace_pipe", "wb") as pipe:
                pipe.write(text)
        return tracer.read()

    return parse


def command(task, end, cdb, target=2, result=b""):
    address = b"host_no=6 channel=0 id=%d lun=0 data_sgl=1 prot_sgl=0 prot_op=SCSI_PROT_NORMAL" % target
    return record(task, b"scsi_dispatch_cmd_%s: %s cmnd=(ATA_16 - raw=%s)%s" % (end, address, cdb, result))


@pytest.mark.parametrize(
    ("flags", "status", "ok"),
    [
        (b"0e", b"SAM_STAT_GOOD)", True),
        (b"0e", b"SAM_STAT_CHECK_CONDITION)", False),
        (b"20", b"SAM_STAT_CHECK_CONDITION)", True),  # it asked for the registers, and this kernel shows no sense
        (b"20", b"SAM_STAT_CHECK_CONDITION) sense=(key=0x5 asc=0x20 ascq=0)", False),
    ],
)
def test_a_command_is_seen_with_its_bytes_its_sender_and_its_result(parsed, flags, status, ok):
    raw = b"85 08 %s 00 d0 00 01 00 00 00 4f 00 c2 00 b0 00" % flags
    result = b" result=(driver=DRIVER_OK host=DID_OK message=COMMAND_COMPLETE status=" + status
    text = command(b"smartctl", b"start", raw) + command(b"other", b"start", raw, target=3)
    sent = Sighting(12.5, "8:3", "command", Who("smartctl"), bytes.fromhex(raw.decode()))
    assert parsed(commands=text + command(b"<idle>", b"done", raw, result=result)) == [sent, sent._replace(ok=ok)]


def emptied(unit, process):
    return record(b"any", b"cgroup_notify_populated: root=0 id=9 level=2 path=/system.slice/%s val=0" % unit, process)


def ended(process, task=b"any"):
    return record(task, b"signal_generate: sig=17 errno=0 code=1 comm=systemd pid=1 grp=1 res=0", process)


@pytest.mark.parametrize(
    ("before_6_19", "context", "unit"),
    [
        (True, [emptied(b"poll.service", GONE), ended(GONE)], "poll.service"),
        (False, [ended(GONE + 1, b"(sd-close)"), ended(GONE), emptied(b"poll.service", 1)], "poll.service"),
        (False, [ended(GONE + 1), emptied(b"copy.service", GONE), ended(GONE)], ""),
        (
            False,
            [ended(GONE + 1), emptied(b"copy.service", 0), ended(GONE), emptied(b"poll.service", 0)],
            "poll.service",
        ),
        (False, [ended(GONE + 1), ended(GONE), emptied(b"copy.service", 0), emptied(b"poll.service", 0)], ""),
    ],
    ids=["by itself", "by the next task", "it was the next task", "one after the other", "two at once"],
)
def test_a_sender_that_has_ended_gets_the_unit_that_it_left_empty(parsed, monkeypatch, before_6_19, context, unit):
    monkeypatch.setattr(tracefs, "EMPTIED_BY_ITS_LAST_PROCESS", before_6_19)
    [seen] = parsed(commands=command(b"hdparm", b"start", b"1b 00 00 00 30 00"), context=b"".join(context))
    assert seen.who == Who("hdparm", unit)


def test_commands_that_the_kernel_dropped_are_not_taken_for_none(parsed):
    [seen] = parsed(commands=b"CPU:1 [LOST 3 EVENTS]\n")
    assert (seen.device, seen.kind, seen.cdb) == ("8:3", "command", b"")


@pytest.mark.parametrize(
    ("task", "event", "device", "kind", "name"),
    [
        (b"<...>", b"block_bio_queue: 8,16 RA 2048 + 8 [cat]", "8:16", "read", "cat"),
        (b"sync", b"block_bio_queue: 253,0 FWS 0 + 0 [sync]", "253:0", "write", "sync"),
        (b"my-job-1", b"writeback_dirty_folio: bdi btrfs-1: ino=12 index=0", "btrfs-1", "dirty", "my-job-1"),
        (b"<...>", b"writeback_dirty_inode: bdi 8:0: ino=2 state= flags=I_DIRTY_SYNC", "8:0", "dirty", None),
        (b"spinwise-watch", b"block_bio_queue: 8,16 W 2048 + 8 [spinwise-watch]", "8:16", "write", None),
    ],
)
def test_each_event(parsed, task, event, device, kind, name):
    read = Read(2048, 8, ahead=True) if kind == "read" else None
    assert parsed(record(task, event)) == [Sighting(12.5, device, kind, name and Who(name), read=read)]


def inode_table(from_sector, blocks):
    return [b"RA %d + 8" % (from_sector + 8 * block) for block in range(blocks)]


@pytest.mark.parametrize(
    ("requests", "listed"),
    [
        ([b"RM 74000 + 8", *inode_table(8200, 32), b"RM 8192 + 8"], True),
        ([b"RM 74000 + 8", *inode_table(8200, 5)], True),  # the trace was cut off
        ([b"RM 74000 + 8", b"RA 74008 + 32"], True),  # lost+found
        ([b"RA 74008 + 8", b"RA 74016 + 32"], True),  # the same, after a pause in which another disk spun up
        ([b"RA 74008 + 32", b"RA 74040 + 64"], False),
        ([b"RAM 640 + 32", b"RSM 900000 + 32"], True),  # XFS and btrfs
        ([b"RM 74000 + 8", b"RA 270000 + 8", b"RM 74008 + 8"], False),  # a small file
        ([b"RM 74000 + 8", b"RA 74008 + 1024"], False),
        ([b"RM 74000 + 8", b"RS 74008 + 8"], False),  # direct I/O
        (inode_table(270000, 5), False),  # small files whose inodes were in the cache
    ],
)
def test_a_listing_is_told_from_the_reading_of_files(parsed, requests, listed):
    seen = parsed(b"".join(record(b"find", b"block_bio_queue: 8,16 %s [find]" % request) for request in requests))
    assert only_metadata([sighting.read for sighting in seen]) == listed


@pytest.mark.parametrize("name", [b"a\nb", b"[x] y]", b"\xff\x1b[2J", b"x-1 [0] 1.0: ", b"fifteen-letters"])
def test_a_hostile_name_neither_hides_a_record_nor_forges_one(parsed, name):
    events = (b"block_bio_queue: 8,0 W 0 + 8 [%s]" % name, b"writeback_dirty_folio: bdi 8:0: ino=1 index=0")
    seen = parsed(b"CPU:1 [LOST 3 EVENTS]\n" + b"".join(record(name, event) for event in events * 2))
    assert [sighting.who for sighting in seen] == [Who(name.decode(errors="backslashreplace"))] * 4


def test_a_thread_gets_its_programs_name_and_unit_but_only_while_it_is_the_same_thread(tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "PROCFS_PATH", str(tmp_path))
    (tmp_path / "stat").write_text("btime 1\n")

    def add(thread_id, name, group, parent, cgroup):
        (folder := tmp_path / str(thread_id)).mkdir()
        (folder / "comm").write_text(f"{name}\n")
        (folder / "status").write_text(f"Name:\t{name}\nTgid:\t{group}\nPid:\t{thread_id}\nPPid:\t{parent}\n")
        (folder / "stat").write_text(f"{thread_id} ({name}) S {parent}{' 0' * 48}\n")
        (folder / "cgroup").write_text(f"0::{cgroup}\n")

    def who(number, name):
        return processes.identify(tmp_path, GONE + number, name)

    app = "/user.slice/user@1000.service/app.slice/app-firefox.scope"
    add("self", "spinwise", 9, 1, "/system.slice/spinwise.service")
    add(GONE + 1, "firefox", GONE + 1, 1, app)
    add(GONE + 2, "Cache2 I/O", GONE + 1, 1, app)
    add(GONE + 3, "jbd2/sda1-8", GONE + 3, 2, "/")
    add(GONE + 4, "kswapd0", GONE + 4, 2, "/")
    add(GONE + 5, "hdparm", GONE + 5, 9, "/system.slice/spinwise.service")
    add(GONE + 6, "kworker/0:1", GONE + 6, 1, "/system.slice/liar.service")
    assert who(2, "Cache2 I/O") == who(2, None) == Who("firefox", "app-firefox.scope")
    assert who(2, "cat") == who(7, "cat") == Who("cat", "")
    assert who(3, "jbd2/sda1-8") is who(7, "kworker/u2:0") is who(7, None) is None
    assert who(4, "kswapd0") == Who("kswapd0", "kernel")
    assert who(6, "kworker/0:1") == Who("kworker/0:1", "liar.service")
    programs.claim(GONE + 8)
    assert who(5, "hdparm") == who(8, "smartctl") == OURSELVES


@pytest.fixture
def instance(tmp_path):
    events = {"": EVENTS, "-commands": ("scsi/scsi_dispatch_cmd_start", "scsi/scsi_dispatch_cmd_done"), "-context": "x"}
    for suffix, names in events.items():
        for event in names:
            (tmp_path / f"trace{suffix}/events" / event).mkdir(parents=True)
        os.mkfifo(tmp_path / f"trace{suffix}/trace_pipe")
    (tmp_path / "trace-commands/events/scsi/scsi_dispatch_cmd_done/enable").touch()
    return tmp_path / "trace"


def test_only_the_watched_devices_are_traced_and_a_refused_filter_ends_all_tracing(instance):
    def enabled():
        return [(instance / "events" / event / "enable").read_text() for event in EVENTS]

    tracer = Tracefs(instance, lambda fd, ring: lambda: None)
    tracer.watch({"8:16", "253:0"}, ())
    assert (instance / "events" / EVENTS[0] / "filter").read_text() == "dev==265289728||dev==8388624"
    assert (enabled(), tracer.problem) == (["1", "0", "0"], "")
    (instance / "events" / EVENTS[2] / "filter").mkdir()
    tracer.watch({"8:16"}, {"8:16"})
    assert enabled() == ["0"] * 3
    assert "writeback_dirty_folio" in tracer.problem


def test_a_stream_of_events_wakes_the_service_only_a_few_times_a_second(instance, monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: 100.0)
    armed = []
    tracer = Tracefs(instance, lambda fd, ring: lambda: armed.append(fd))
    for _ in range(100):
        tracer.read()
    assert len(armed) == 2 * (PROMPT_READS_A_SECOND - 1)  # two pipes
    monkeypatch.setattr("time.monotonic", lambda: 101.0)
    tracer.read()
    assert len(armed) == 2 * PROMPT_READS_A_SECOND


def test_the_reads_of_the_keeper_of_listings_are_the_services_own(parsed):
    (seen,) = parsed(record(b"spinwise-lists", b"block_bio_queue: 8,16 RA 2048 + 8 [spinwise-lists]"))
    assert seen.who == OURSELVES


def test_the_time_for_write_back_follows_the_kernels_settings(instance, tmp_path, monkeypatch):
    (vm := tmp_path / "proc/sys/vm").mkdir(parents=True)
    (vm / "dirty_writeback_centisecs").write_text("500\n")
    (vm / "dirty_expire_centisecs").write_text("3000\n")
    tracer = Tracefs(instance, lambda fd, ring: lambda: None, tmp_path / "proc")
    tracer.read()
    assert tracer.writeback_s == 105
    (vm / "dirty_expire_centisecs").write_text("60000\n")
    a_minute_on_s = tracefs.time.monotonic() + 60
    monkeypatch.setattr(tracefs.time, "monotonic", lambda: a_minute_on_s)
    tracer.read()
    assert tracer.writeback_s == 1815
