"""Keeps a tracer on the managed disks while that is cheap, and says which group each sighting concerns."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from spinwise.daemon.tracing.tracer import Layers, Sighting, Tracer

HEAVY_EVENTS = 128  # after this many the rest of a burst is not traced
IDLE_WINDOW_S = 5.0  # while only a disk's cache is busy, they are counted afresh this often

G = TypeVar("G", bound=Hashable)


@dataclass
class Watch:
    """What has been seen of one group since its last burst."""

    layers: dict[str, Layers]  # by device
    on_disks: int = 0
    above: int = 0
    above_from_s: float = -math.inf


class TraceReader(Generic[G]):
    def __init__(self, tracer: Tracer | None) -> None:
        self._tracer, self._allowed = tracer, True
        self._watches: dict[G, Watch] = {}
        self._by_key: dict[str, dict[G, str | None]] = {}  # with the device, if the key is one of the disks themselves
        self._told: object = None  # what the tracer watches
        self._retuning = self._has_rung = False
        self.stale = False  # it may have to watch something else
        self._unmute_s = math.inf

    def deadline_s(self, now_s: float) -> float:
        """A tracer that has had much to tell does not ring again until it is read."""
        return min(self._unmute_s, now_s + 1.0) if self._tracer and self._tracer.ready else self._unmute_s

    @property
    def problem(self) -> str | None:
        if not self._allowed:
            return "the configuration says trace = false"
        if self._tracer is None:
            return "the service was not started by its systemd unit, which sets tracing up"
        return self._tracer.problem or None

    @property
    def rings(self) -> bool:
        """Whether a request ends the loop's wait. On some kernels the tracer's pipe never does."""
        return self._has_rung and not self.problem

    @property
    def sees_commands(self) -> bool:
        return self._tracer is not None and not self.problem and self._tracer.sees_commands

    @property
    def writeback_s(self) -> float:
        return self._tracer.writeback_s if self._tracer else 0.0

    def allow(self, allowed: bool) -> None:
        self._allowed = allowed

    def place(self, groups: Mapping[G, Sequence[str]]) -> None:
        """Each with its devices."""
        if (tracer := self._tracer) is None:
            return
        by_key: defaultdict[str, dict[G, str | None]] = defaultdict(dict)
        self._watches = {g: Watch({d: tracer.layers(d) for d in groups[g]}) for g in (() if self.problem else groups)}
        for group, watch in self._watches.items():
            for device, layers in watch.layers.items():
                for key in (*layers.tops, *layers.caches, layers.disk):
                    by_key[key][group] = device if key == layers.disk else None
        self._by_key, self.stale = dict(by_key), True

    def begin_again(self, group: G, now_s: float) -> None:
        if watch := self._watches.get(group):
            self.stale |= max(watch.on_disks, watch.above) >= HEAVY_EVENTS
            watch.on_disks, watch.above, watch.above_from_s = 0, 0, now_s

    def read(self, stirred: bool, offset_s: float) -> Iterator[tuple[G, Sighting, str | None]]:
        """`stirred`: a counter has moved, so there may be more than the pipe has said."""
        if (tracer := self._tracer) is None or not (
            tracer.ready or (self._watches and (stirred or not self._has_rung))
        ):
            return
        self._has_rung |= tracer.ready
        for sighting in tracer.read():
            sighting = sighting._replace(at_s=sighting.at_s + offset_s)
            for group, device in self._by_key.get(sighting.device, {}).items():
                watch, device = self._watches[group], None if sighting.kind == "dirty" else device
                if sighting.kind != "command":
                    # A flood in the cache must not hide the request that ends the idle period.
                    if max(watch.on_disks, 0 if device else watch.above) >= HEAVY_EVENTS:
                        continue
                    watch.on_disks, watch.above = watch.on_disks + bool(device), watch.above + (not device)
                    self.stale |= max(watch.on_disks, watch.above) >= HEAVY_EVENTS
                yield group, sighting, device

    def retune(self, now_s: float) -> Callable[[], None] | None:
        """The work that has the tracer watch what it now should, which blocks."""
        devices, caches, commanded = set[str](), set[str](), set[str]()
        self._unmute_s = math.inf
        for watch in self._watches.values():
            if watch.above >= HEAVY_EVENTS > watch.on_disks:
                if watch.above == HEAVY_EVENTS:
                    watch.above, watch.above_from_s = HEAVY_EVENTS + 1, now_s
                if now_s >= watch.above_from_s + IDLE_WINDOW_S:
                    watch.above = 0
                else:
                    self._unmute_s = min(self._unmute_s, watch.above_from_s + IDLE_WINDOW_S)
            for layers in watch.layers.values():
                commanded.add(layers.disk)
                devices |= {layers.disk} if watch.on_disks < HEAVY_EVENTS else set()
                if max(watch.on_disks, watch.above) < HEAVY_EVENTS:
                    devices, caches = devices | layers.tops, caches | layers.caches
        self.stale = self._retuning or self._unmute_s < math.inf
        if self._tracer is None or self._retuning or self._tracer.problem or self._told == (devices, caches, commanded):
            return None
        self._told, self._retuning = (devices, caches, commanded), True
        return partial(self._tracer.watch, devices, caches, commanded)

    def retuned(self) -> bool:
        """Returns whether that has failed."""
        self._retuning = False
        return self._tracer is not None and bool(self._tracer.problem)
