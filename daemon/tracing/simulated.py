"""A simulated tracer, which is told what the simulated programs do."""

from collections.abc import Callable, Collection

from spinwise.daemon.tracing.tracer import Layers, Read, Sighting, Who


class SimulatedTracer:
    problem = ""
    sees_commands = True
    writeback_s = 105.0

    def __init__(self, clock: Callable[[], float], ring: Callable[[], None] | None = None) -> None:
        """`ring` ends the service's wait."""
        self._clock, self._ring = clock, ring
        self.ready = False
        self.tops: dict[str, frozenset[str]] = {}  # by disk
        self.devices: Collection[str] = ()
        self.caches: Collection[str] = ()
        self.commanded: Collection[str] = ()
        self.containers: dict[str, str] = {}  # the names of those that exist, by unit
        self.names_disk: str | None = None  # the device that holds those names
        self._seen: list[Sighting] = []

    def tell(self, device: str, kind: str, who: Who | None, cdb: bytes = b"", ok: bool | None = None) -> None:
        """`kind` is a sighting's, or "metadata" for a read that the file system has marked as such."""
        read = None
        if kind in ("read", "metadata"):
            kind, read = "read", Read(0, 8, metadata=kind == "metadata")
        if device in {"dirty": self.caches, "command": self.commanded}.get(kind, self.devices):
            self._seen.append(Sighting(self._clock(), device, kind, who, cdb, ok, read))
            if self._ring:
                self.ready = True
                self._ring()

    def layers(self, device: str) -> Layers:
        tops = self.tops.get(device, frozenset())
        return Layers(device, tops, tops | {device})

    def read(self) -> list[Sighting]:
        seen, self._seen, self.ready = self._seen, [], False
        return seen

    def watch(self, devices: Collection[str], caches: Collection[str], commanded: Collection[str] = ()) -> None:
        self.devices, self.caches, self.commanded = devices, caches, commanded

    def container_name(self, unit: str, resting: Collection[str]) -> str:
        return "" if self.names_disk in resting else self.containers.get(unit, "")
