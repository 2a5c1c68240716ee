"""Looks at a disk's counters, and does no more than a glance while they stand still."""

from spinwise.daemon.host.counters import Sample, Stat
from spinwise.daemon.host.interface import Port

SUSPENDED = (b"suspended\n", b"suspending\n")


class Sampler:
    def __init__(self, port: Port) -> None:
        self.port = port
        self._glance: tuple[object, ...] = (None,)
        self._counters = Stat.parse(port.read_sysfs()[0])
        self._layers = False  # they are watched once commands are seen to count as reads, as on some 5.x kernels

    def changed(self) -> bool:
        try:
            return self.port.read_sysfs() != self._glance
        except OSError:  # the disk has gone
            return True

    def sample(self) -> Sample:
        """The commands are read last, so that they include those of every request that `stat` shows."""
        port, before, last_stat = self.port, self._counters, self._glance[0]
        glance, commands = port.read_sysfs(), port.commands()
        if commands.sent and (again := port.read_sysfs())[0] != glance[0]:  # or that request would pass for a command
            glance, commands = again, port.commands()
        self._glance = stat, _, counted, runtime, resets = glance
        if stat != last_stat:
            self._counters = Stat.parse(stat)
            self._layers = self._layers or (not before.in_flight and self._counters.since(before).some_empty_reads)
        layer_reads, layered = (port.layer_reads(), port.used_through_layers()) if self._layers else (None, False)
        suspended, resuming = runtime in SUSPENDED, runtime == b"resuming\n"
        return Sample(self._counters, commands, counted, suspended, resuming, resets, layer_reads, layered)
