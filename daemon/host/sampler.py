"""Polls a disk's counters, and parses them only when they have moved."""

from spinwise.daemon.host.counters import Sample, Stat, SysfsReading
from spinwise.daemon.host.interface import Port


class Sampler:
    def __init__(self, port: Port) -> None:
        self.port = port
        self._last: SysfsReading | None = None  # what the last sample was made from
        self._stat = port.read_sysfs().stat
        self._counters = Stat.parse(self._stat)

    def changed(self) -> bool:
        """Whether a sample would differ from the last one."""
        try:
            return self.port.read_sysfs() != self._last
        except OSError:  # the disk has gone
            return True

    def sample(self) -> Sample:
        """The commands are read after `stat`, so that they include those of every request that `stat` shows."""
        reading, commands = self.port.read_sysfs(), self.port.commands()
        # A request that began or ended between those two reads would show only as a command.
        sent_meanwhile = commands.sent != int(reading.commands_sent or b"0", 16)
        may_have_ended = commands.sent and self._parsed(reading.stat).in_flight
        if (sent_meanwhile or may_have_ended) and (again := self.port.read_sysfs()).stat != reading.stat:
            reading, commands = again, self.port.commands()
        self._last = reading
        counters = self._parsed(reading.stat)
        return Sample(counters, commands, reading.counted, reading.suspended, reading.resuming, reading.resets)

    def _parsed(self, stat: bytes) -> Stat:
        if stat != self._stat:
            self._stat, self._counters = stat, Stat.parse(stat)
        return self._counters
