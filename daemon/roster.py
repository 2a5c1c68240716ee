"""Which disks are there, which are managed, and in which groups: kept up to date as disks and settings change."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from spinwise.daemon.config import selection
from spinwise.daemon.config.file import Config
from spinwise.daemon.config.selection import Plan
from spinwise.daemon.core import events as e
from spinwise.daemon.core import questions
from spinwise.daemon.core.disk import Disk
from spinwise.daemon.core.disk_log import Recalled
from spinwise.daemon.core.group_state import GroupState
from spinwise.daemon.core.member import Member
from spinwise.daemon.core.step import step
from spinwise.daemon.docks import Docks
from spinwise.daemon.host.counters import Sample
from spinwise.daemon.host.interface import DiskInfo, Host
from spinwise.daemon.host.sampler import Sampler
from spinwise.daemon.log.rows import GARBLED, disk_id
from spinwise.daemon.log.store import Store
from spinwise.daemon.protocols.exchanges import ReadResult
from spinwise.daemon.quirks import Quirks, quirks_of
from spinwise.learner.budget import Budget
from spinwise.learner.controller import Controller
from spinwise.learner.errors import BadInput
from spinwise.learner.records import Ending
from spinwise.learner.settings import Power

BOOT_S = 600.0  # for this long after a boot, a disk that we have not stopped is taken to spin
MOST_WITHHELD = 1000  # effects. A guess that is still unchecked after so many, some days' worth, is let into the log
# Before the disks in a dock were told apart, the gap between their odometers was counted as one disk's own cycles.
NO_OWN_CYCLES = {"own_starts": 0.0, "own_head_loads": 0.0, "watched_days": 0.0}

Key = tuple[str, str]  # a disk's identity and its attachment
Plans = dict[str, tuple[DiskInfo, Plan]]  # by device


class Opened(NamedTuple):
    """A disk that is, or may become, a member of a group."""

    member: Member
    sampler: Sampler

    @property
    def disk(self) -> Disk:
        return self.member.disk


class Managed:
    """A group's state, with what the loop needs to run the group and what the log needs to know of it."""

    def __init__(self, state: GroupState, samplers: dict[str, Sampler], roster: "Roster") -> None:
        self.state, self.group, self.samplers, self._roster = state, state.group, samplers, roster
        self.keys = [disk.log.disk for disk in state.group.disks]
        self.deadline_s = math.inf
        # While a disk's identity is a guess, its rows and its alerts wait here, under its key in the log.
        self._withheld: dict[int | None, list[e.Effect]] = {
            disk.log.disk: [] for disk in state.group.disks if roster.is_guessed(disk.info)
        }

    def step(self, event: e.Event, now: e.Now) -> list[e.Effect]:
        """The core never sees a reading that came from another disk than the one that it manages."""
        replan: list[e.Effect] = []
        if isinstance(event, e.Answered) and isinstance(event.result, ReadResult):
            disk = self.state.members[event.device].disk
            identity = self._roster.identify(disk, event.result, now.s)
            if identity is None:
                event = event._replace(result=event.result._replace(clear=False))
            elif identity != disk.info.identity:
                return [e.Replan()]
            elif disk.info.bus == "usb":  # the reading may have borne a guess out
                replan = [e.Replan()]
        effects = step(self.state, event, now)
        self.deadline_s = self.state.deadline_s(now.s)
        if self._withheld:
            effects = self._withhold(effects, last=isinstance(event, e.Ended))
        return [*effects, *replan]

    def is_guessed(self, disk: Disk) -> bool:
        return self._roster.is_guessed(disk.info)

    def is_due(self, now_s: float) -> bool:
        return now_s >= min(self.deadline_s, self.state.routine_s) or any(map(Sampler.changed, self.samplers.values()))

    def sample(self) -> dict[str, Sample]:
        """The counters of every member, or nothing if a member has gone."""
        try:
            return {device: sampler.sample() for device, sampler in self.samplers.items()}
        except OSError:
            return {}

    @property
    def budget(self) -> Budget:
        return self.group.controller.budget

    @property
    def resting(self) -> bool:
        """True if I/O might wake one of the group's disks, or bring one back to full speed."""
        return self.state.resting

    @property
    def spun_s(self) -> float:
        """The last time by which every member is known to have been spinning."""
        return min(questions.last_spinning_s(disk) or -math.inf for disk in self.group.disks)

    def _withhold(self, effects: list[e.Effect], last: bool) -> list[e.Effect]:
        """Returns the effects to carry out now. What was withheld under a wrong guess is never carried out."""
        passed: list[e.Effect] = []
        for effect in effects:
            self._withheld.get(_disk_recorded_in(effect), passed).append(effect)
        for disk in self.group.disks:
            withheld = self._withheld.get(disk.log.disk)
            if withheld is None or self._roster.was_mistaken(disk.info):
                continue
            if last or not self._roster.is_guessed(disk.info) or len(withheld) > MOST_WITHHELD:
                passed = self._withheld.pop(disk.log.disk) + passed
        return passed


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
        """`wanted` are the names given with --disk, and `flags` the settings given on the command line."""
        self._host, self._store, self._tell, self._read_clock = host, store, tell, read_clock
        self._wanted, self._flags = wanted, flags
        self.groups: list[Managed] = []
        self.left_alone: list[tuple[DiskInfo, str]] = []
        self.absent: list[str] = []  # names that the user gave, and no disk has
        self._opened: dict[Key, Opened] = {}
        self._controllers: dict[Disk, Controller] = {}  # of the disks that are between two groups
        self._just_started: set[str] = set()  # the devices that are taken to spin when they join a group
        self._pinned: dict[str, str] = {}  # for each kernel name that the user gave: the identity that it first meant
        self._docks = Docks(None, host.boot_id, self._quirks_of)
        # These three are by attachment, and as of the last update.
        self._found: dict[str, DiskInfo] | None = None  # as udev describes each disk. None before the first update
        self._identities: dict[str, str] = {}  # a reading may correct these
        self._guessed: set[str] = set()  # the disk may not be the one whose identity it has, and will be read

    @property
    def disks(self) -> list[Disk]:
        return [disk for managed in self.groups for disk in managed.group.disks]

    def is_guessed(self, disk: DiskInfo) -> bool:
        return disk.attachment in self._guessed

    def was_mistaken(self, disk: DiskInfo) -> bool:
        """True if the disk is still attached, and has turned out to be another."""
        return self._identities.get(disk.attachment, disk.identity) != disk.identity

    def update(self, config: Config, power: Power, around: e.Surroundings, off_limits: set[str], reload: bool) -> None:
        """`off_limits`: the disks under the runtime directory. After a `reload`, kernel names mean what they do now."""
        if reload:
            self._pinned = {name: identity for name, identity in self._pinned.items() if name in self._wanted}
        disks = self._discover(config, power, around.dry_run)
        reasons = self._reasons_to_leave_alone(disks, config, off_limits)
        chosen = [disk for disk in disks if reasons[disk] is None]
        self._let_go_of_all_but(set(map(_key, chosen)))

        plans: Plans = {}
        for disk in chosen:
            try:
                quirks = self._open(disk).disk.quirks
                reasons[disk] = self._why_left_alone(disk, quirks, config)
                if reasons[disk] is None:
                    plans[disk.device] = disk, selection.plan_for(disk, quirks, config, power, self._flags)
            except OSError:
                continue  # the disk has gone again
            except BadInput as error:  # as when two tables name one disk
                reasons[disk] = f"its settings contradict each other: {error}"
        self.left_alone = [(disk, reason) for disk, reason in reasons.items() if reason]
        self._regroup(selection.groups_of([disk for disk, _ in plans.values()], config), plans, around, reload)
        # Nobody would take the answer to a command that is still out, so a disk that is let go has to begin afresh.
        self._close({_key(disk) for disk, _ in self.left_alone} & self._opened.keys())

    def identify(self, disk: Disk, result: ReadResult, now_s: float) -> str | None:
        """Returns the identity of the disk that gave a reading, or None if the reading does not show that."""
        info = disk.info
        if info.bus != "usb" or not result.clear:
            return info.identity
        assert self._found is not None
        others = {
            identity
            for attachment, identity in self._identities.items()
            if attachment not in (info.attachment, *self._guessed) and not self._found[attachment].empty
        }
        identity = self._docks.on_reading(self._found[info.attachment], info.identity, result, others, now_s)
        if identity not in (None, info.identity):
            self._identities[info.attachment] = identity
            self._just_started.add(info.device)
        return identity

    def outdated(self, managed: Managed, config: Config, power: Power) -> bool:
        """True if what the group's disks have told of themselves calls for an update."""
        if self._docks.stored() != self._store.get("docks"):
            return True
        for disk in managed.group.disks:
            if self.was_mistaken(disk.info) or self._why_left_alone(disk.info, disk.quirks, config):
                return True
            if selection.plan_for(disk.info, disk.quirks, config, power, self._flags) != disk.plan:
                return True
        return False

    def owner_of(self, sampler: Sampler) -> Managed | None:
        return next((managed for managed in self.groups if sampler in managed.samplers.values()), None)

    def finish(self) -> None:
        """A sleep goes on without the service, and the next service may carry it on."""
        for managed in list(self.groups):
            self._dissolve(managed, e.Ended(Ending.EXIT, for_good=False))

    def close(self) -> None:
        self._close(set(self._opened))

    def _discover(self, config: Config, power: Power, dry_run: bool) -> list[DiskInfo]:
        """Every disk of the machine, under its own identity and with all its names."""
        names, store = [*self._wanted, *config.disk_names], self._store
        found, sockets = self._host.disks(names, store.get("sockets") or {})
        store.set("sockets", {serial: list(socket) for serial, socket in sockets.items()} or None)
        found = self._with_pinned_names(found, names)
        self._note_new_attachments(found)
        if not self._opened:  # at the start, and after a merge of logs
            self._docks = Docks(store.get("docks"), self._host.boot_id, self._quirks_of)
        disks, guessed = self._docks.identify(found)
        store.set("docks", self._docks.stored())

        def will_be_read(disk: DiskInfo) -> bool:
            return not dry_run and config.keys_for(disk.names, power).get("self_test_check", True)

        self._identities = {disk.attachment: disk.identity for disk in disks}
        self._guessed = {disk.attachment for disk in disks if disk.attachment in guessed and will_be_read(disk)}
        self.absent = [name for name in names if not any(name in disk.names for disk in disks)]
        return disks

    def _with_pinned_names(self, disks: list[DiskInfo], names: list[str]) -> list[DiskInfo]:
        """A name such as /dev/sdb keeps to the disk or dock that it first meant, whichever takes the name later."""
        for disk in disks:
            if disk.device in names and not disk.empty:
                self._pinned.setdefault(disk.device, disk.identity)

        def names_of(disk: DiskInfo) -> frozenset[str]:
            kernel_names = {name for name, identity in self._pinned.items() if identity == disk.identity}
            return disk.names - {disk.device} | {disk.identity} | kernel_names

        return [replace(disk, names=names_of(disk)) for disk in disks]

    def _note_new_attachments(self, found: list[DiskInfo]) -> None:
        """A disk spins when it has just been plugged in, or has just been put in a dock, or the machine has booted."""
        before, self._found = self._found, {disk.attachment: disk for disk in found}
        if before is not None:
            new = [disk for disk in found if disk.attachment not in before or before[disk.attachment].empty]
        elif self._store.first_of_boot and self._host.now_s() < BOOT_S:
            new = found
        else:
            new = []
        self._just_started |= {disk.device for disk in new}

    def _reasons_to_leave_alone(
        self, disks: list[DiskInfo], config: Config, off_limits: set[str]
    ) -> dict[DiskInfo, str | None]:
        """As far as that can be told without the log. None for a disk to manage."""
        reasons = {disk: self._why_left_alone(disk, Quirks(), config) for disk in disks}
        for disk in [disk for disk in disks if reasons[disk] is None]:
            if twin := next((other for other in disks if reasons[other] and other.spindles & disk.spindles), None):
                reasons[disk] = f"it is one disk with {twin.device}, which is not managed"
            elif disk.device in off_limits:
                reasons[disk] = "the runtime directory is on it, and must be in memory"
        return reasons

    def _why_left_alone(self, disk: DiskInfo, quirks: Quirks, config: Config) -> str | None:
        """Only a managed disk is read, so a dock is managed for as long as its disk might be one to manage."""
        if not self.is_guessed(disk):
            return selection.why_left_alone(disk, quirks, config, self._wanted)
        assert self._found is not None
        possible = self._docks.possible_disks(self._found[disk.attachment])
        reasons = [selection.why_left_alone(each, Quirks(), config, self._wanted) for each in possible]
        return reasons[0] if all(reasons) else None

    def _quirks_of(self, identity: str) -> Quirks | None:
        """What is known of a USB disk, attached or not. None if the log has no such disk."""
        for opened in self._opened.values():
            if opened.disk.info.identity == identity and not self.is_guessed(opened.disk.info):
                return opened.disk.quirks
        if (row := self._store.recall(disk_id(identity)).disk) is None:
            return None
        with suppress(*GARBLED):
            return quirks_of(json.loads(row.traits) | NO_OWN_CYCLES, "usb")
        return Quirks()

    def _let_go_of_all_but(self, kept: set[Key]) -> None:
        for managed in list(self.groups):
            infos = [disk.info for disk in managed.group.disks]
            if kept.issuperset(map(_key, infos)):
                continue
            gone = frozenset(info.device for info in infos if info.attachment not in self._identities)
            swapped = frozenset(info.device for info in infos if self.was_mistaken(info))
            self._dissolve(managed, e.Ended(Ending.UNPLUG if gone or swapped else Ending.EXIT, gone, swapped))
        self._close(self._opened.keys() - kept)

    def _open(self, info: DiskInfo) -> Opened:
        if _key(info) in self._opened:
            return self._opened[_key(info)]
        assert self._found is not None
        sampler, store = Sampler(self._host.open(info)), self._store
        recalled = Recalled(store.recall(disk_id(info.identity)))
        if self.is_guessed(info) and not self._docks.has_been_read(self._found[info.attachment]):
            recalled.stored.update(NO_OWN_CYCLES)
        disk = Disk(info, recalled, sampler.sample(), log_is_complete=not store.generation)
        self._opened[_key(info)], self._controllers[disk] = Opened(Member(disk), sampler), recalled.controller
        store.note_cap(disk.log.disk, recalled.of.seen_s, self._read_clock().s if recalled.damage else None)
        return self._opened[_key(info)]

    def _close(self, keys: set[Key]) -> None:
        for opened in map(self._opened.pop, keys):
            opened.sampler.port.close()
            self._controllers.pop(opened.disk, None)

    def _regroup(
        self, wanted: list[tuple[str, list[DiskInfo]]], plans: Plans, around: e.Surroundings, reload: bool
    ) -> None:
        """A group whose members stay the same goes on. Any other is dissolved, and its disks join new groups."""
        existing = {tuple(_key(disk.info) for disk in managed.group.disks): managed for managed in self.groups}
        for keys in existing.keys() - {tuple(map(_key, infos)) for _, infos in wanted}:
            self._dissolve(existing[keys], e.Ended(Ending.EXIT))
        for name, infos in wanted:
            around = around._replace(name=name, group_size=len(infos))
            if managed := existing.get(tuple(map(_key, infos))):
                self._tell(managed, e.Planned(plans, around, reload))
            else:
                self._form([self._opened[_key(info)] for info in infos], plans, around)
        self._just_started = set()

    def _form(self, members: list[Opened], plans: Plans, around: e.Surroundings) -> None:
        controllers = [self._controllers.pop(member.disk) for member in members]
        state = GroupState([each.member for each in members], controllers, around.dry_run, self._read_clock())
        managed = Managed(state, {member.disk.info.device: member.sampler for member in members}, self)
        self.groups.append(managed)
        booted, caps = self._store.tell_once(managed.keys, "boot", None), self._store.take_caps(managed.keys)
        self._tell(managed, e.Joined(plans, around, booted, caps, set(self._just_started)))

    def _dissolve(self, managed: Managed, event: e.Ended) -> None:
        self._tell(managed, event)
        self.groups.remove(managed)
        self._controllers |= dict.fromkeys(managed.group.disks, managed.group.controller)


def _key(info: DiskInfo) -> Key:
    return info.identity, info.attachment


def _disk_recorded_in(effect: e.Effect) -> int | None:
    """The log's key of the disk that a row or an alert is about."""
    if isinstance(effect, e.Record):
        return int(effect.row.disk)
    if isinstance(effect, e.Announce) and effect.problem and effect.disk:
        return disk_id(effect.disk.identity)
    return None
