"""One disk's files under /sys, and its device node.

psutil's counters will not do for a managed disk. They lack the requests in flight, flushes, discards and SCSI commands.
"""

import mmap
import os
import random
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import psutil

from spinwise.daemon.host.counters import Commands, SysfsReading
from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.host.linux import runtime_pm, sg, topology
from spinwise.daemon.host.linux.discovery import attachment_of
from spinwise.daemon.host.linux.topology import attribute
from spinwise.daemon.protocols.messages import Command, Response

BLOCK_BYTES = 4096
_CLOSED = -1  # a read from this descriptor fails, as it does when the disk has gone


class SysfsPort:
    def __init__(self, disk: DiskInfo, resets: Counter[str]) -> None:
        """`resets` counts the resets that udev has announced, by the SCSI device's folder."""
        self._resets = resets
        self._disk, self._name = disk, Path(disk.device).name
        self._folder = topology.BLOCK / self._name
        self._device = str((self._folder / "device").resolve())
        self._is_scsi = (self._folder / "device/iorequest_cnt").exists()
        # The files stay open. A read then costs one system call, and fails once this disk has gone, even if another
        # disk has taken its name.
        self._stat = os.open(self._folder / "stat", os.O_RDONLY)
        self._iostats = self._open_if_there("queue/iostats")
        self._commands_sent = self._open_if_there("device/iorequest_cnt")
        self._runtime_status = self._open_if_there("device/power/runtime_status") if self._is_scsi else None

    def read_sysfs(self) -> SysfsReading:
        commands_sent = _read(self._commands_sent)
        stat, counted = _read(self._stat), not _read(self._iostats).startswith(b"0")
        resets = self._resets.get(self._device, 0)
        return SysfsReading(stat, commands_sent, counted, _read(self._runtime_status), resets)

    def commands(self) -> Commands:
        """Each count is a file. The commands sent are read last, or one could be seen to end before it began."""
        if not self._is_scsi:
            return Commands()
        # The errors are read before and after the commands done. If a command failed in between, its error would
        # be counted without its end, and be taken for a request's.
        for _ in range(3):
            earlier, done, errors, timeouts, sent = map(self._count, ("ioerr", "iodone", "ioerr", "iotmo", "iorequest"))
            if errors == earlier:
                break
        return Commands(sent, done, errors, timeouts)

    def still_there(self) -> bool:
        return attachment_of(self._name) == self._disk.attachment

    def can_suspend(self) -> bool:
        return self._is_scsi and runtime_pm.available(self._name)

    def suspend(self) -> bool:
        return runtime_pm.suspend(self._name)

    def array_at_work(self) -> bool:
        return topology.array_at_work(self._name)

    def missing_members(self) -> int:
        return topology.missing_members(self._name)

    def is_mounted(self) -> bool:
        return topology.is_mounted(self._name)

    def close(self) -> None:
        """A job may still read the files afterwards, and then finds the disk gone."""
        descriptors = (self._stat, self._iostats, self._commands_sent, self._runtime_status)
        self._stat = self._iostats = self._commands_sent = self._runtime_status = _CLOSED
        for fd in descriptors:
            if fd is not None and fd != _CLOSED:
                os.close(fd)

    def send(self, command: Command) -> Response:
        try:
            # After a read-write open, udev would probe the disk on close, which wakes it.
            with open(os.open(self._disk.device, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as disk:
                return sg.send(disk.fileno(), command) if self.still_there() else Response(None)
        except OSError:
            return Response(None)

    def wake(self) -> None:
        """The read bypasses the page cache, and goes to a random place so that the disk's own cache cannot answer."""
        with open(os.open(self._disk.device, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as disk:
            blocks = max(disk.seek(0, os.SEEK_END) // BLOCK_BYTES, 1)
            with mmap.mmap(-1, BLOCK_BYTES) as aligned:
                os.preadv(disk.fileno(), [aligned], random.randrange(blocks) * BLOCK_BYTES)

    def _open_if_there(self, name: str) -> int | None:
        path = self._folder / name
        return os.open(path, os.O_RDONLY) if path.exists() else None

    def _count(self, name: str) -> int:
        return int(attribute(self._folder / f"device/{name}_cnt") or "0", 16)


def bytes_moved(devices: Collection[str]) -> dict[str, int]:
    """How much has been read from and written to each of these disks. A disk that has gone is left out."""
    counters = {f"/dev/{name}": each for name, each in psutil.disk_io_counters(perdisk=True, nowrap=False).items()}
    return {name: counters[name].read_bytes + counters[name].write_bytes for name in devices if name in counters}


def _read(fd: int | None) -> bytes:
    return b"" if fd is None else os.pread(fd, 512, 0)
