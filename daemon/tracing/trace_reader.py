"""Keeps a tracer on the managed disks while that is cheap, and says which group each sighting concerns.

Tracing all that a busy disk does would cost much, so a burst is only sampled: at its start, and then ever more rarely.
Commands are always traced. Requests to the disks are counted apart from the events *above* them, which are writes to a
page cache and requests to a LUKS, LVM or md device. A flood above must not hide the request that ends an idle period.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from spinwise.daemon.tracing.reads import BLOCK_SECTORS
from spinwise.daemon.tracing.tracer import LONGEST_MUTE_S, NAMELESS, OURSELVES, Layers, Sighting, Tracer
from spinwise.daemon.tracing.unnamed import Unnamed

HEAVY_EVENTS = 128  # A sample ends after this many events.
READ_AHEAD_WEIGHT = 1 / 8
FIRST_MUTE_S = 2.0  # The pause after a sample is twice as long each time, up to LONGEST_MUTE_S.
IDLE_WINDOW_S = 5.0  # a flood above an idle disk is left untraced for this long, and then sampled again

G = TypeVar("G", bound=Hashable)


@dataclass
class Watch:
    """How many events of one group have been traced in the present sample."""

    layers: dict[str, Layers]  # by device
    on_disks: float = 0
    above: float = 0
    above_muted_s: float | None = None  # when a flood above the disks was switched off
    muted_s: float | None = None  # when the last sample of a burst ended
    mute_s: float = FIRST_MUTE_S  # how long after that the next one begins

    @property
    def traces_disks(self) -> bool:
        return self.on_disks < HEAVY_EVENTS

    @property
    def traces_above(self) -> bool:
        return self.traces_disks and self.above < HEAVY_EVENTS

    def count(self, on_disk: bool, weight: float) -> bool:
        """Counts an event. Returns False for one that is over the limit, and is to be dropped."""
        if on_disk and self.traces_disks:
            self.on_disks += weight
        elif not on_disk and self.traces_above:
            self.above += weight
        else:
            return False
        return True

    def unmute_if_due(self, now_s: float) -> float:
        """Lets a burst, or a flood above idle disks, be sampled again after a while. Returns when that is next due."""
        if self.traces_above:
            return math.inf
        return self._unmute_above(now_s) if self.traces_disks else self._unmute_disks(now_s)

    def _unmute_disks(self, now_s: float) -> float:
        if self.muted_s is None:
            self.muted_s = now_s
        if now_s < self.muted_s + self.mute_s:
            return self.muted_s + self.mute_s
        self.on_disks, self.above, self.muted_s, self.above_muted_s = 0, 0, None, None
        self.mute_s = min(2 * self.mute_s, LONGEST_MUTE_S)
        return math.inf

    def _unmute_above(self, now_s: float) -> float:
        if self.above_muted_s is None:
            self.above_muted_s = now_s
        if now_s < self.above_muted_s + IDLE_WINDOW_S:
            return self.above_muted_s + IDLE_WINDOW_S
        self.above, self.above_muted_s = 0, None
        return math.inf


class Filters(NamedTuple):
    """The arguments of `Tracer.watch`."""

    devices: set[str]
    caches: set[str]
    commanded: set[str]


class TraceReader(Generic[G]):
    def __init__(self, tracer: Tracer | None) -> None:
        self._tracer = tracer
        self._names_allowed = True
        self._watches: dict[G, Watch] = {}
        # The groups that each of the tracer's keys concerns. If the key is a disk itself, its device is given too.
        self._by_key: dict[str, dict[G, str | None]] = {}
        self._filters: Filters | None = None  # what the tracer was last told to watch
        self._retuning = False  # a job is changing the filters
        self._has_rung = False  # the tracer has ended the loop's wait at least once
        self._is_silenced = False  # after many events, the tracer ends no wait until it is read again
        self._unmute_s = math.inf
        self.unnamed = Unnamed()
        self.stale = False  # the filters may have to change

    def deadline_s(self, now_s: float) -> float:
        """After many events the tracer stops ending the loop's wait, so it must be read again within a second."""
        if self._tracer and self._tracer.ready:
            return min(self._unmute_s, now_s + 1.0)
        return self._unmute_s

    @property
    def problem(self) -> str | None:
        """Why no program's name is being recorded."""
        if not self._names_allowed:
            return "the configuration says trace = false"
        if self._tracer is None:
            return "the service was not started by its systemd unit, which sets tracing up"
        return self._tracer.problem or None

    @property
    def rings(self) -> bool:
        """Whether a request ends the loop's wait. On some kernels the tracer's pipe never does."""
        return self._has_rung and not self._is_silenced and self._works

    @property
    def sees_commands(self) -> bool:
        return self._tracer is not None and self._works and self._tracer.sees_commands

    @property
    def writeback_s(self) -> float:
        return self._tracer.writeback_s if self._tracer else 0.0

    @property
    def _works(self) -> bool:
        return self._tracer is not None and not self._tracer.problem

    def allow_names(self, allowed: bool) -> None:
        """The setting `trace`. Without names the service still sees every request and command."""
        self._names_allowed = allowed

    def place(self, groups: Mapping[G, Sequence[str]]) -> None:
        """Sets the groups to trace, each with its devices."""
        if (tracer := self._tracer) is None:
            return
        self._watches = {}
        if self._works:
            for group, devices in groups.items():
                self._watches[group] = Watch({device: tracer.layers(device) for device in devices})
        by_key: defaultdict[str, dict[G, str | None]] = defaultdict(dict)
        for group, watch in self._watches.items():
            for device, layers in watch.layers.items():
                for key in (*layers.tops, *layers.caches, layers.disk):
                    by_key[key][group] = device if key == layers.disk else None
        self._by_key, self.stale = dict(by_key), True

    def begin_again(self, group: G) -> None:
        """The group's burst has ended, so its next events are traced."""
        if watch := self._watches.get(group):
            if not watch.traces_above:
                self.stale = True
            self._watches[group] = Watch(watch.layers)

    def read(self, counters_moved: bool, offset_s: float) -> Iterator[tuple[G, Sighting, str | None]]:
        """Yields each new sighting with its group, and with its device if it was seen on a disk and not above one."""
        if (tracer := self._tracer) is None:
            return
        # The pipe may hold events that it has not announced, above all on a kernel where it never announces any.
        may_hold_more = self._watches and (counters_moved or not self._has_rung)
        if not (tracer.ready or may_hold_more):
            return
        self._has_rung |= tracer.ready
        sightings = tracer.read()
        self._is_silenced = tracer.ready
        for sighting in sightings:
            sighting = sighting._replace(at_s=sighting.at_s + offset_s)
            if not self._names_allowed and sighting.who not in (None, OURSELVES):
                sighting = sighting._replace(who=NAMELESS)
            if sighting.who:
                self.unnamed.see(sighting.who.unit, sighting.at_s)
            for group, disk in self._by_key.get(sighting.device, {}).items():
                watch = self._watches[group]
                device = None if sighting.kind == "dirty" else disk  # a disk's own page cache has the disk's key
                if sighting.kind != "command":
                    if not watch.count(device is not None, _weight_of(sighting)):
                        continue
                    if not watch.traces_above:
                        self.stale = True
                yield group, sighting, device

    def retune(self, now_s: float) -> Callable[[], None] | None:
        """Returns the blocking work that brings the tracer's filters up to date, or None if there is none to do now."""
        self._unmute_s = min((watch.unmute_if_due(now_s) for watch in self._watches.values()), default=math.inf)
        self.stale = self._retuning or self._unmute_s < math.inf
        if self._tracer is None or not self._works or self._retuning:
            return None
        if (filters := self._wanted_filters()) == self._filters:
            return None
        self._filters, self._retuning = filters, True
        return partial(self._tracer.watch, *filters)

    def retuned(self) -> bool:
        """The work of `retune` has ended. Returns True if it failed, which ends all tracing."""
        self._retuning = False
        return not self._works

    def _wanted_filters(self) -> Filters:
        filters = Filters(set(), set(), set())
        for watch in self._watches.values():
            for layers in watch.layers.values():
                filters.commanded.add(layers.disk)
                if watch.traces_disks:
                    filters.devices.add(layers.disk)
                if watch.traces_above:
                    filters.devices.update(layers.tops)
                    filters.caches.update(layers.caches)
        return filters


def _weight_of(sighting: Sighting) -> float:
    """ext4 reads 32 single blocks ahead of an inode, so a few lookups would fill a sample before any file is read."""
    read = sighting.read
    return READ_AHEAD_WEIGHT if read and read.ahead and read.sectors <= BLOCK_SECTORS else 1.0
