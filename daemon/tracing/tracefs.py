"""The kernel's trace events, from the instances that the unit has made and handed over.

Commands have an instance of their own, so that no flood of requests can crowd one out.
"""

import os
import re
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from spinwise.daemon.host.linux import containers, helper, listings
from spinwise.daemon.host.linux.kernel import kernel_version
from spinwise.daemon.host.linux.mounts import own_mounts
from spinwise.daemon.host.linux.topology import (
    BLOCK,
    BTRFS,
    NUMBERS,
    attribute,
    entries,
    holders,
    stack_above,
    target_of,
)
from spinwise.daemon.protocols import scsi
from spinwise.daemon.tracing import processes
from spinwise.daemon.tracing.tracer import OURSELVES, WATCHER, Layers, Read, Sighting, Who

Key = TypeVar("Key")
Value = TypeVar("Value")

# Calls back once when a descriptor is readable, and returns what to call to be told again.
Alarm = Callable[[int, Callable[[], None]], Callable[[], None]]

PROMPT_READS_A_SECOND = 8  # a prompt read finds a program while it still runs. Further events wait for a poll
MOST_READS = 64  # from one pipe at one time. Each read gives a page
MOST_KEPT = 256  # of the exits, the requests to mergerfs and the commands under way
# Linux 6.12 numbers a FUSE request only after tracing it, so a request cannot be matched with its answer. A request to
# mergerfs is therefore taken to last until the pool next answers, within these limits.
SHORTEST_REQUEST_S, LONGEST_REQUEST_S = 1.0, 60.0
# From Linux 6.19 a cgroup is found empty only once its last process is dead, and that is traced under the next task.
EMPTIED_BY_ITS_LAST_PROCESS = kernel_version() < (6, 19)
LONGEST_EXIT_S = 1.0
_MINOR_BITS = 20
# SCSI's reads, writes, cache flushes and discards, and what manages a zoned disk's zones.
_DATA_OPCODES = bytes.fromhex("08 28 a8 88  0a 2a aa 8a 7f  35 91  41 42 93  94 95")

# A name is any 15 bytes, newlines included, so records are found by their columns and not by lines.
_RECORD = re.compile(
    rb"(?P<task>.{16})-(?P<id>\d+) +\[\d+\] +(?P<at>\d+\.\d+): (?:"
    rb"writeback_dirty_\w+: bdi (?P<cache>\S+): [^\n]*"
    rb"|block_bio_queue: (?P<major>\d+),(?P<minor>\d+) (?P<op>\w+) (?P<sector>\d+) \+ (?P<sectors>\d+)"
    rb"[^\[\n]*\[(?P<name>.{0,15}?)\]"
    rb"|scsi_dispatch_cmd_\w+: (?P<address>host_no=.*?) data_sgl=.*? raw=(?P<cdb>[0-9a-f ]*)\)(?P<result>[^\n]*)"
    rb"|signal_generate: [^\n]*? comm=.{0,15}? pid=(?P<parent>\d+) grp=[^\n]*"
    rb"|cgroup_notify_populated: [^\n]*? path=(?P<cgroup>[^\n]*) val=0"
    rb"|fuse_request_(?P<fuse>send|end): connection (?P<connection>\d+) [^\n]*"
    rb")\n",
    re.S,
)
_LOST = re.compile(rb"^CPU:\d+ \[LOST[ \d]* EVENTS\]$", re.M)


class Tracefs:
    def __init__(self, instance: Path, alarm: Alarm, proc: Path = Path("/proc")) -> None:
        self._requests, self._commands = instance, Path(f"{instance}-commands")
        self._senders = SenderLookup(Path(f"{instance}-context"), proc)
        self.problem, self.ready = "", False
        self.sees_commands = os.access(self._commands / "events/scsi/scsi_dispatch_cmd_done/enable", os.W_OK)
        self._filters: dict[Path, str] = {}
        self._disks: dict[tuple[bytes, ...], str] = {}  # the disks' keys, by SCSI address
        self._under_way: dict[tuple[str, bytes], Who | None] = {}  # the sender of each command that has not ended
        self._second, self._reads = 0, 0  # the current second, and the reads made in it
        self._proc, self.writeback_s = proc, _writeback_s(proc)
        try:
            self._pipes = [_pipe_of(folder) for folder in (self._requests, self._commands)]
        except OSError as error:
            self.problem = (
                f"the unit could not make a tracefs instance ({error.strerror}): that takes tracefs mounted at "
                "/sys/kernel/tracing, and a kernel with block and writeback events that is not locked down"
            )
        else:
            self._rearms = [alarm(pipe, partial(setattr, self, "ready", True)) for pipe in self._pipes]

    def layers(self, device: str) -> Layers:
        name = Path(device).name
        stack = set(stack_above(name))
        # A partition's I/O is reported under its disk's number.
        whole = [above for above in stack - {name} if not (BLOCK / above / "partition").exists()]
        tops = {attribute(BLOCK / above / "dev") for above in whole if not holders(above)}
        caches = entries(BTRFS, "*/bdi")
        btrfs = [fs for fs in caches if any((fs.parent / "devices" / above).exists() for above in stack)]
        disk = attribute(BLOCK / name / "dev")
        return Layers(disk, frozenset(tops), frozenset({disk, *tops, *(target_of(fs).name for fs in btrfs)}))

    def read(self) -> list[Sighting]:
        requests, commands = map(_drained, self._pipes)
        second = int(time.monotonic())
        if second // 60 != self._second // 60:  # A laptop's write-back follows its power source.
            self.writeback_s = _writeback_s(self._proc)
        if second != self._second:
            self._second, self._reads = second, 0
        self._reads += 1
        emptied = max(len(requests), len(commands)) < MOST_READS
        if emptied and self._reads < PROMPT_READS_A_SECOND:
            self.ready = False
            for rearm in self._rearms:
                rearm()
        self._senders.identify.cache_clear()
        # Commands come first, because their senders end soonest.
        seen = list(self._sightings(b"".join((*commands, *requests))))
        if _LOST.search(b"".join(commands)):
            now_s = time.clock_gettime(time.CLOCK_BOOTTIME)
            seen += [Sighting(now_s, disk, "command", None) for disk in self._disks.values()]
        return sorted(seen, key=lambda sighting: sighting.at_s)

    def watch(self, devices: Collection[str], caches: Collection[str], commanded: Collection[str] = ()) -> None:
        # A disk that has just gone has no number.
        numbers = [device.split(":") for device in sorted(devices) if device]
        on_device = "||".join(f"dev=={int(major) << _MINOR_BITS | int(minor)}" for major, minor in numbers)
        in_cache = "||".join(f'name=="{name}"' for name in sorted(caches) if name)
        events = self._requests / "events"
        wanted = {
            events / "block/block_bio_queue": on_device,
            events / "writeback/writeback_dirty_inode": in_cache,
            events / "writeback/writeback_dirty_folio": in_cache,
        }
        if self.sees_commands:
            found = ((key, path) for key in sorted(commanded) for path in entries(NUMBERS / key, "device/scsi_disk/*"))
            self._disks = {tuple(path.name.encode().split(b":")): key for key, path in found}
            # The filter leaves out the channel and the LUN, since it must fit in a page.
            to_disk = "||".join(f"host_no=={int(host)}&&id=={int(target)}" for host, _, target, _ in self._disks)
            no_data = "&&".join(f"opcode!={opcode}" for opcode in _DATA_OPCODES)
            for end in ("start", "done"):
                wanted[self._commands / f"events/scsi/scsi_dispatch_cmd_{end}"] = to_disk and f"{no_data}&&({to_disk})"
        self._senders.record(bool(devices or commanded))
        try:
            for event, condition in wanted.items():
                if condition and condition != self._filters.get(event):
                    (event / "filter").write_text(condition)
                    self._filters[event] = condition
                (event / "enable").write_text("1" if condition else "0")
        except OSError as error:
            self.problem, self.sees_commands = f"the kernel refused to trace {event.name} ({error.strerror})", False
            for event in wanted:  # an event whose filter was refused has none, and would report every device
                with suppress(OSError):
                    (event / "enable").write_text("0")

    def container_name(self, unit: str, resting: Collection[str]) -> str:
        return containers.name_of(unit, [Path(device).name for device in resting])

    def _sightings(self, data: bytes) -> Iterator[Sighting]:
        for found in _RECORD.finditer(data):
            at_s = float(found["at"])
            if found["cache"]:
                yield Sighting(at_s, found["cache"].decode(), "dirty", self._senders.behind(found))
            elif found["op"]:
                yield _request_in(found, self._senders.behind(found))
            elif disk := self._disks.get(tuple(re.findall(rb"\d+", found["address"] or b""))):
                cdb = bytes.fromhex(found["cdb"].decode())
                if found["result"]:  # a command ends in an interrupt, under any task's name
                    who = self._under_way.pop((disk, cdb), None)
                    yield Sighting(at_s, disk, "command", who, cdb, _succeeded(cdb, found["result"]))
                else:
                    _keep(self._under_way, (disk, cdb), who := self._senders.behind(found))
                    yield Sighting(at_s, disk, "command", who, cdb)


class SenderLookup:
    """Finds the program behind a record, with the help of a third instance.

    That instance holds the latest exits and FUSE requests of the whole machine. The service never waits for it, so it
    costs no wake-up.
    """

    def __init__(self, instance: Path, proc: Path) -> None:
        self._instance, self._proc = instance, proc
        self._pipe = _pipe_of(instance) if (instance / "trace_pipe").exists() else None
        self._exits: dict[tuple[int, bool], re.Match[bytes]] = {}  # by process, and whether it left its cgroup empty
        self._requests: dict[re.Match[bytes], float] = {}  # each with when it ended
        self._unanswered: deque[re.Match[bytes]] = deque(maxlen=MOST_KEPT)
        self.identify = cache(self._identify)

    def record(self, on: bool) -> None:
        with suppress(OSError):
            (self._instance / "tracing_on").write_text(str(int(on)))

    def behind(self, record: re.Match[bytes]) -> Who | None:
        """The record's sender. For mergerfs, that is the program which was asking the pool at the time."""
        who, at_s = self._sender(record), float(record["at"])
        if who is None or who.program != "mergerfs":
            return who
        asking = (sent for sent, end_s in self._requests.items() if float(sent["at"]) <= at_s < end_s)
        # `why --watch` opens every file that another program has opened.
        others = filter(None, map(self._sender, list(asking)))
        callers = {one for one in others if one.program not in (who.program, OURSELVES.program)}
        # If several programs were asking, any of them may have wanted another disk of the pool.
        return callers.pop() if len(callers) == 1 else who

    def _sender(self, record: re.Match[bytes]) -> Who | None:
        name = record["name"] or record["task"].lstrip(b" ")
        return self.identify(int(record["id"]), None if name == b"<...>" else processes.text(name))

    def _identify(self, thread_id: int, name: str | None) -> Who | None:
        who = processes.identify(self._proc, thread_id, name)
        if who is None or who.program == WATCHER:
            return None
        if who.program == helper.NAME and who.unit in ("", f"{helper.NAME}.service"):
            return OURSELVES
        if who.program == listings.NAME and who.unit in ("", listings.UNIT):
            return OURSELVES
        if not who.unit or who.program == "mergerfs":
            self._catch_up()
        return who if who.unit else who._replace(unit=self._last_unit(thread_id))

    def _last_unit(self, process: int) -> str:
        """The unit of a process that has ended: the unit that it left empty, or else its parent's unit."""
        for _ in range(8):
            if emptied := self._exits.get((process, True)):
                return processes.unit_of(f"0::{processes.text(emptied['cgroup'])}")
            if not (ended := self._exits.get((process, False))):
                break
            parent = processes.identify(self._proc, process := int(ended["parent"]), None)
            if parent and parent.unit != "init.scope":  # systemd starts every unit and adopts every orphan
                return parent.unit
        return ""

    def _catch_up(self) -> None:
        """Reads the exits and the FUSE requests that the third instance has gathered."""
        records = list(_RECORD.finditer(b"".join(_drained(self._pipe)))) if self._pipe is not None else []
        mounts = own_mounts() if any(found["fuse"] for found in records) else []
        pools = {mount.number.removeprefix("0:").encode() for mount in mounts if mount.kind == "fuse.mergerfs"}
        for found in records:
            at_s = float(found["at"])
            if found["fuse"] == b"send" and found["connection"] in pools:
                _keep(self._requests, found, at_s + LONGEST_REQUEST_S)
                self._unanswered.append(found)
            elif found["fuse"] == b"end" and found["connection"] in pools:
                while self._unanswered:
                    sent = self._unanswered.pop()
                    _keep(self._requests, sent, max(at_s, float(sent["at"]) + SHORTEST_REQUEST_S))
            elif found["parent"]:
                _keep(self._exits, (int(found["id"]), False), found)
            elif (found["cgroup"] or b"").endswith((b".service", b".scope")) and (last := self._last_process(found)):
                _keep(self._exits, (last, True), found)

    def _last_process(self, emptied: re.Match[bytes]) -> int | None:
        """The process whose exit has left a cgroup empty, or None if that is in doubt."""
        if EMPTIED_BY_ITS_LAST_PROCESS:
            return int(emptied["id"])
        if not (emptied["cgroup"].startswith(b"/system.slice/") and emptied["cgroup"].endswith(b".service")):
            return None
        # The last process of a system service is systemd's child. So are its own helpers, such as "(sd-close)".
        from_s = float(emptied["at"]) - LONGEST_EXIT_S
        recent = {process: ended for (process, _), ended in self._exits.items() if float(ended["at"]) >= from_s}
        children = [
            process
            for process, ended in recent.items()
            if ended["parent"] == b"1" and not ended["task"].endswith(b")") and (process, True) not in self._exits
        ]
        return children[0] if len(children) == 1 else None


def _request_in(record: re.Match[bytes], who: Who | None) -> Sighting:
    at_s, device, flags = float(record["at"]), f"{int(record['major'])}:{int(record['minor'])}", record["op"]
    if not flags.startswith(b"R"):
        return Sighting(at_s, device, "write", who)
    read = Read(int(record["sector"]), int(record["sectors"]), metadata=b"M" in flags, ahead=b"A" in flags)
    return Sighting(at_s, device, "read", who, read=read)


def _succeeded(cdb: bytes, result: bytes) -> bool:
    """ATA pass-through can ask for the disk's registers. They come back as CHECK CONDITION even after a success."""
    if b"host=DID_OK" not in result:
        return False
    if b"status=SAM_STAT_CHECK_CONDITION" not in result:
        return b"status=SAM_STAT_GOOD" in result
    key = re.search(rb"sense=\(key=(\w+)", result)  # Linux 6.1 does not show the sense key
    if key:
        return int(key[1], 16) <= scsi.RECOVERED
    asked_for_registers = cdb[0] in (0x85, 0xA1) and bool(cdb[2] & 0x20)
    return asked_for_registers


def _keep(latest: dict[Key, Value], key: Key, value: Value) -> None:
    """Stores a value, and forgets the oldest one if there are too many."""
    latest.pop(key, None)
    latest[key] = value
    if len(latest) > MOST_KEPT:
        del latest[next(iter(latest))]


def _writeback_s(proc: Path) -> float:
    """Write-back takes three rounds: the data, then the journal's record of it, and then the metadata itself."""
    ages = (attribute(proc / f"sys/vm/dirty_{key}_centisecs") for key in ("expire", "writeback"))
    return 3 * max(sum(int(age or 0) for age in ages) / 100, 35.0)


def _pipe_of(instance: Path) -> int:
    return os.open(instance / "trace_pipe", os.O_RDONLY | os.O_NONBLOCK)


def _drained(pipe: int) -> list[bytes]:
    pages: list[bytes] = []
    with suppress(OSError):  # the pipe is empty
        while len(pages) < MOST_READS and (page := os.read(pipe, 1 << 16)):
            pages.append(page)
    return pages
