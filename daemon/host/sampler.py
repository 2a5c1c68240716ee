"""Polls a disk's counters, and parses them only when they have moved."""

from spinwise.daemon.host.counters import Sample, Stat, SysfsReading
from spinwise.daemon.host.interface import Port


class Sampler:
    def __init__(self, port: Port) -> None:
        self.port = port
        self._last: SysfsReading | None = None  # what the last sample was made from
        self._counters = Stat.parse(port.read_sysfs().stat)
        self._layers = False  # they are watched once commands are seen to count as reads, as on some 5.x kernels

    def changed(self) -> bool:
        """Whether a sample would differ from the last one."""
        try:
            return self.port.read_sysfs() != self._last
        except OSError:  # the disk has gone
            return True

    def sample(self) -> Sample:
        """The commands are read after `stat`, so that they include those of every request that `stat` shows."""
        port, before = self.port, self._counters
        reading, commands = port.read_sysfs(), port.commands()
        # A request that came between the two would show only as a command, so `stat` is checked once more.
        if commands.sent and (again := port.read_sysfs()).stat != reading.stat:
            reading, commands = again, port.commands()
        if self._last is None or reading.stat != self._last.stat:
            self._counters = Stat.parse(reading.stat)
            self._layers = self._layers or (not before.in_flight and self._counters.since(before).some_empty_reads)
        self._last = reading
        layer_reads, layered = (port.layer_reads(), port.used_through_layers()) if self._layers else (None, False)
        return Sample(
            self._counters,
            commands,
            reading.counted,
            reading.suspended,
            reading.resuming,
            reading.resets,
            layer_reads,
            layered,
        )
