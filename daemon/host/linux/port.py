"""One disk's files under /sys, and its device node."""

import mmap
import os
import random
from collections import Counter
from pathlib import Path

from spinwise.daemon.host.counters import Commands, Stat
from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.host.linux import runtime_pm, sg, topology
from spinwise.daemon.host.linux.discovery import attachment_of
from spinwise.daemon.host.linux.topology import attribute
from spinwise.daemon.protocols.messages import Command, Response

BLOCK_BYTES = 4096


class SysfsPort:
    def __init__(self, disk: DiskInfo, resets: Counter[str]) -> None:
        """`resets`: as udev has told of them, by the SCSI device's folder."""
        self._resets = resets
        self._disk, self._name = disk, Path(disk.device).name
        self._folder = topology.BLOCK / self._name
        self._device = str((self._folder / "device").resolve())
        # Kept open: a read costs one system call, and fails once this disk has gone, whichever takes its name.
        self._is_scsi = (self._folder / "device/iorequest_cnt").exists()
        names = ("queue/iostats", "device/iorequest_cnt", "device/power/runtime_status")
        paths = {place: self._folder / name for place, name in enumerate(names, 1) if self._is_scsi or place == 1}
        paths = {0: self._folder / "stat"} | {place: path for place, path in paths.items() if path.exists()}
        self._fds = {place: os.open(path, os.O_RDONLY) for place, path in paths.items()}

    def read_sysfs(self) -> tuple[bytes, object, bool, bytes, int]:
        read = [b""] * 4
        for place, fd in self._fds.items():
            read[place] = os.pread(fd, 512, 0)
        return read[0], read[2], not read[1].startswith(b"0"), read[3], self._resets.get(self._device, 0)

    def commands(self) -> Commands:
        """Each count is a file. Those sent are read last, or a command could be seen to end before it began."""
        if not self._is_scsi:
            return Commands()
        for _ in range(3):  # an error that is counted apart from its command's end would pass for a request's
            earlier, done, errors, timeouts, sent = map(self._count, ("ioerr", "iodone", "ioerr", "iotmo", "iorequest"))
            if errors == earlier:
                break
        return Commands(sent, done, errors, timeouts)

    def layer_reads(self) -> int:
        stats = (
            attribute(topology.BLOCK / name / "stat") for name in (*topology.partitions(self._name), *self._holders())
        )
        return sum(Stat.parse(stat.encode()).reads for stat in stats if stat)

    def used_through_layers(self) -> bool:
        return bool(self._holders()) or topology.in_use(topology.partitions(self._name))

    def still_there(self) -> bool:
        return attachment_of(self._name) == self._disk.attachment

    def can_suspend(self) -> bool:
        return self._is_scsi and runtime_pm.available(self._name)

    def suspend(self) -> bool:
        return runtime_pm.suspend(self._name)

    def array_at_work(self) -> bool:
        return topology.array_at_work(self._name)

    def close(self) -> None:
        """A job may still look, and then finds the disk gone."""
        fds, self._fds = self._fds, {0: -1}
        for fd in set(fds.values()) - {-1}:
            os.close(fd)

    def send(self, command: Command) -> Response:
        try:
            # Read-only, or on close udev would probe the disk awake.
            with open(os.open(self._disk.device, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as disk:
                return sg.send(disk.fileno(), command) if self.still_there() else Response(None)
        except OSError:
            return Response(None)

    def wake(self) -> None:
        """Past the page cache, and at a random place so that the disk's own cache cannot answer either."""
        with open(os.open(self._disk.device, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as disk:
            blocks = max(disk.seek(0, os.SEEK_END) // BLOCK_BYTES, 1)
            with mmap.mmap(-1, BLOCK_BYTES) as aligned:
                os.preadv(disk.fileno(), [aligned], random.randrange(blocks) * BLOCK_BYTES)

    def _count(self, name: str) -> int:
        return int(attribute(self._folder / f"device/{name}_cnt") or "0", 16)

    def _holders(self) -> list[str]:
        return [path.name for path in self._folder.glob("holders/*")]
