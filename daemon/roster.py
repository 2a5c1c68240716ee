"""Which disks are there, which are managed, and in which groups: kept up to date as disks and settings change."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from spinwise.daemon.config import selection
from spinwise.daemon.config.file import Config
from spinwise.daemon.config.selection import Plan
from spinwise.daemon.core import events as e
from spinwise.daemon.core.disk import Disk
from spinwise.daemon.core.disk_log import Recalled
from spinwise.daemon.core.group_state import GroupState
from spinwise.daemon.core.power import State
from spinwise.daemon.core.power_probe import PowerProbe
from spinwise.daemon.core.step import step
from spinwise.daemon.host.counters import Sample
from spinwise.daemon.host.interface import DiskInfo, Host
from spinwise.daemon.host.sampler import Sampler
from spinwise.daemon.log.rows import disk_id
from spinwise.daemon.log.store import Store
from spinwise.daemon.quirks import Quirks
from spinwise.learner.budget import Budget
from spinwise.learner.controller import Controller
from spinwise.learner.errors import BadInput
from spinwise.learner.records import Ending
from spinwise.learner.settings import Power

BOOT_S = 600.0  # for this long after a boot, a disk that we have not stopped is taken to spin


class Opened(NamedTuple):
    """A disk that is, or may become, a member of a group."""

    power_probe: PowerProbe
    sampler: Sampler


class Managed:
    """A group's state, with what the loop needs to run it, and what the log needs to know of it."""

    def __init__(self, state: GroupState, samplers: dict[str, Sampler]) -> None:
        self.state, self.group, self.samplers = state, state.group, samplers
        self.keys = [disk.log.disk for disk in state.group.disks]
        self.deadline_s = math.inf

    def step(self, event: e.Event, now: e.Now) -> list[e.Effect]:
        effects = step(self.state, event, now)
        self.deadline_s = self.state.deadline_s(now.s)
        return effects

    def is_due(self, now_s: float) -> bool:
        return now_s >= min(self.deadline_s, self.state.routine_s) or any(map(Sampler.changed, self.samplers.values()))

    def sample(self) -> dict[str, Sample]:
        """None of them, if one has gone."""
        try:
            return {device: sampler.sample() for device, sampler in self.samplers.items()}
        except OSError:
            return {}

    @property
    def budget(self) -> Budget:
        return self.group.controller.budget

    @property
    def resting(self) -> bool:
        """Whether I/O might wake one of its disks, or speed it up."""
        stopping = self.state.stopping.attempt is not None
        return stopping or any(disk.state not in (State.SPINNING, State.SPINNING_UP) for disk in self.group.disks)

    @property
    def spun_s(self) -> float:
        return min(disk.spun_s for disk in self.group.disks)


Tell = Callable[[Managed, e.Event], None]


class Roster:
    def __init__(
        self,
        host: Host,
        store: Store,
        tell: Tell,
        read_clock: Callable[[], e.Now],
        wanted: Sequence[str],
        flags: Mapping[str, Any],
    ) -> None:
        self._host, self._store, self._tell, self._wanted, self._flags = host, store, tell, wanted, flags
        self._read_clock = read_clock
        self.groups: list[Managed] = []
        self.left_alone: list[tuple[DiskInfo, str]] = []
        self.absent: list[str] = []  # names that the user gave, and no disk has
        self._opened: dict[tuple[str, str], Opened] = {}
        self._controllers: dict[Disk, Controller] = {}  # for a disk between two groups
        self._just_started: set[str] = set()
        self._attached: set[str] | None = None  # at the last update
        self._first_under: dict[str, str] = {}  # the identity that each kernel name meant when it was first seen

    @property
    def disks(self) -> list[Disk]:
        return [disk for managed in self.groups for disk in managed.group.disks]

    def update(self, config: Config, power: Power, around: e.Surroundings, off_limits: set[str], reload: bool) -> None:
        """`off_limits`: the disks under the runtime directory. After a `reload`, kernel names mean what they do now."""
        if reload:
            self._first_under = {name: disk for name, disk in self._first_under.items() if name in self._wanted}
        names = [*self._wanted, *config.disk_names]
        disks, sockets = self._host.disks(names, self._store.get("sockets") or {})
        disks = self._pinned(disks, names)
        self._store.set("sockets", {serial: list(socket) for serial, socket in sockets.items()} or None)
        self.absent = [name for name in names if not any(name in disk.names for disk in disks)]
        reasons = {disk: selection.why_left_alone(disk, Quirks(), config, self._wanted) for disk in disks}
        for disk in [disk for disk in disks if reasons[disk] is None]:
            if twin := next((d for d in disks if reasons[d] and d.spindles & disk.spindles), None):
                reasons[disk] = f"it is one disk with {twin.device}, which is not managed"
            elif disk.device in off_limits:
                reasons[disk] = "the runtime directory is on it, and must be in memory"

        present, unplugged = {_key(d) for d in disks if not reasons[d]}, self._opened.keys() - set(map(_key, disks))
        for managed in list(self.groups):
            infos = [disk.info for disk in managed.group.disks]
            if not present.issuperset(map(_key, infos)):
                gone = frozenset(info.device for info in infos if _key(info) in unplugged)
                self._dissolve(managed, e.Ended(Ending.UNPLUG if gone else Ending.EXIT, gone))
        self._close(self._opened.keys() - present)

        plans: dict[str, tuple[DiskInfo, Plan]] = {}
        for disk in [disk for disk in disks if not reasons[disk]]:
            try:
                quirks = self._open(disk).power_probe.disk.spindle.quirks
                reasons[disk] = selection.why_left_alone(disk, quirks, config, self._wanted)
                if not reasons[disk]:
                    plans[disk.device] = disk, selection.plan_for(disk, quirks, config, power, self._flags)
            except OSError:
                continue  # it has gone again
            except BadInput as error:  # as when two tables name one disk
                reasons[disk] = f"its settings contradict each other: {error}"
        self.left_alone = [(disk, reason) for disk, reason in reasons.items() if reason]
        self._attached = {disk.attachment for disk in disks}
        self._regroup(selection.groups_of([disk for disk, _ in plans.values()], config), plans, around, reload)
        # Nobody takes the answer to a command that is still out, so such a disk has to begin afresh.
        self._close({_key(disk) for disk, _ in self.left_alone} & self._opened.keys())

    def outdated(self, managed: Managed, config: Config, power: Power) -> bool:
        """Whether what its disks have told of themselves calls for an update."""
        for disk in managed.group.disks:
            known = disk.info, disk.spindle.quirks, config
            if (
                selection.why_left_alone(*known, self._wanted)
                or selection.plan_for(*known, power, self._flags) != disk.plan
            ):
                return True
        return False

    def owner_of(self, sampler: Sampler) -> Managed | None:
        return next((managed for managed in self.groups if sampler in managed.samplers.values()), None)

    def finish(self) -> None:
        """A sleep goes on without the service, and the next one may carry it on."""
        for managed in list(self.groups):
            self._dissolve(managed, e.Ended(Ending.EXIT, for_good=False))

    def close(self) -> None:
        self._close(set(self._opened))

    def _open(self, info: DiskInfo) -> Opened:
        if _key(info) not in self._opened:
            sampler, store = Sampler(self._host.open(info)), self._store
            recalled = Recalled(store.recall(disk_id(info.identity)))
            disk = Disk(info, recalled, sampler.sample(), whole=not store.generation)
            self._opened[_key(info)], self._controllers[disk] = Opened(PowerProbe(disk), sampler), recalled.controller
            store.note_cap(disk.log.disk, recalled.of.seen_s, self._read_clock().s if recalled.damage else None)
            if self._attached is None:
                self._just_started |= {info.device} if store.first_of_boot and self._host.now_s() < BOOT_S else set()
            elif info.attachment not in self._attached:
                self._just_started.add(info.device)
        return self._opened[_key(info)]

    def _close(self, keys: set[tuple[str, str]]) -> None:
        for opened in map(self._opened.pop, keys):
            opened.sampler.port.close()
            self._controllers.pop(opened.power_probe.disk, None)

    def _pinned(self, disks: list[DiskInfo], names: list[str]) -> list[DiskInfo]:
        """A name such as /dev/sdb keeps to the disk that it first meant, whichever disk takes it later."""
        for disk in disks:
            if disk.device in names and not disk.empty:
                self._first_under.setdefault(disk.device, disk.identity)

        def kernel_names(disk: DiskInfo) -> set[str]:
            return {name for name, identity in self._first_under.items() if identity == disk.identity}

        return [replace(d, names=d.names - {d.device} | {d.identity} | kernel_names(d)) for d in disks]

    def _regroup(
        self,
        wanted: list[tuple[str, list[DiskInfo]]],
        plans: Mapping[str, tuple[DiskInfo, Plan]],
        around: e.Surroundings,
        reload: bool,
    ) -> None:
        kept = {tuple(_key(disk.info) for disk in managed.group.disks): managed for managed in self.groups}
        for keys in kept.keys() - {tuple(map(_key, infos)) for _, infos in wanted}:
            self._dissolve(kept[keys], e.Ended(Ending.EXIT))
        for name, infos in wanted:
            if managed := kept.get(tuple(map(_key, infos))):
                self._tell(managed, e.Planned(plans, around._replace(name=name), reload))
                continue
            members = [self._opened[_key(info)] for info in infos]
            controllers = [self._controllers.pop(member.power_probe.disk) for member in members]
            state = GroupState(
                [member.power_probe for member in members], controllers, around.dry_run, self._read_clock()
            )
            self.groups.append(managed := Managed(state, {m.power_probe.disk.info.device: m.sampler for m in members}))
            booted, caps = self._store.tell_once(managed.keys, "boot", None), self._store.take_caps(managed.keys)
            self._tell(managed, e.Joined(plans, around._replace(name=name), booted, caps, set(self._just_started)))
            self._just_started -= managed.samplers.keys()

    def _dissolve(self, managed: Managed, event: e.Ended) -> None:
        self._tell(managed, event)
        self.groups.remove(managed)
        self._controllers |= dict.fromkeys(managed.group.disks, managed.group.controller)


def _key(info: DiskInfo) -> tuple[str, str]:
    return info.identity, info.attachment
