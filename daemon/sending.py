"""Carries out the effects that touch a disk, as jobs beside the loop, and turns their ends into events."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from spinwise.daemon.core import events as e
from spinwise.daemon.core.power import State
from spinwise.daemon.host.counters import Commands, Sample, Stat
from spinwise.daemon.host.interface import Host, Job, Port
from spinwise.daemon.protocols.exchanges import Change, Read
from spinwise.daemon.protocols.kinds import Kernel
from spinwise.daemon.protocols.messages import Command, ProgramResult, Response
from spinwise.daemon.roster import Managed, Roster
from spinwise.daemon.saving.location import LogLocation


class Sender:
    def __init__(self, host: Host, roster: Roster) -> None:
        self._host, self._roster = host, roster

    def check(self, managed: Managed, journal: LogLocation) -> dict[str, e.Conditions]:
        conditions = {}
        for disk in managed.group.disks:
            port = managed.samplers[disk.info.device].port
            # The kernel logs such a stop, which would wake the disk again if the journal is on it.
            can_suspend = not disk.kind.probe.on_trust and managed not in journal.managed and port.can_suspend()
            at_work = port.array_at_work()
            conditions[disk.info.device] = e.Conditions(port.still_there(), at_work, can_suspend, journal.resting)
        return conditions

    def work_for(self, managed: Managed, effect: e.Send | e.Wake | e.Sync) -> Callable[[], object]:
        if isinstance(effect, e.Sync):
            disks = [disk for each in self._roster.groups for disk in each.group.disks]
            spinning = {disk.info.device for disk in disks if disk.state is State.SPINNING}
            return partial(self._host.flush, effect.devices, spinning)
        port, checked = managed.samplers[effect.device].port, managed.state.members[effect.device].disk.sample
        return port.wake if isinstance(effect, e.Wake) else partial(self._exchange, port, effect, checked)

    def result_of(self, managed: Managed, effect: e.Send | e.Wake | e.Sync, job: Job) -> tuple[Managed, e.Event] | None:
        """With the group that is to be told, since a disk may have joined another meanwhile."""
        if job.error and not isinstance(job.error, OSError):
            raise job.error
        if isinstance(effect, e.Sync):
            return (managed, e.Synced(managed.sample(), job.value)) if managed in self._roster.groups else None
        sampler = managed.samplers[effect.device]
        if (owner := self._roster.owner_of(sampler)) is None:
            return None
        try:
            sample = sampler.sample()
        except OSError:  # the disk has gone
            return None
        if isinstance(effect, e.Wake):
            return owner, e.Woken(effect.device, sample, str(job.error) if job.error else None)
        return owner, e.Answered(effect.device, job.value[0], sample, job.value[1])

    def _exchange(self, port: Port, effect: e.Send, checked: Sample) -> tuple[Any, Commands | None]:
        """Its result, and the commands that it took if they are known."""
        with suppress(OSError):  # on a busy machine the last check may be some time ago
            if isinstance(effect.exchange, Change) and _used_since(port, checked):
                return None, Commands()
        steps = effect.exchange.run()
        response: ProgramResult | Response | None = None
        ours: Commands | None = Commands()
        try:
            while True:
                message = steps.send(response)
                response = (
                    Response(None) if isinstance(message, Command | Kernel) else ProgramResult(None, "was not run")
                )
                with suppress(OSError):
                    # No command may go to a disk that has taken the name, nor resume one that the kernel suspended.
                    if not port.still_there() or port.read_sysfs().suspended:
                        continue
                    # Another program's command may have been a stop, which the rest of a reading would undo.
                    foreign = ours is not None and port.commands().since(checked.commands).sent > ours.sent
                    if isinstance(effect.exchange, Read) and foreign and not _used_since(port, checked):
                        continue
                    if isinstance(message, Command):
                        response = port.send(message)
                        ours = ours and ours.plus(Commands(1, 1, errors=response.status != 0))
                    elif isinstance(message, Kernel):
                        response, ours = Response(0 if port.suspend() else None), None
                    else:
                        response, ours = self._host.run([*message, effect.device]), None
        except StopIteration as end:
            return end.value, ours


def _used_since(port: Port, before: Sample) -> bool:
    return Stat.parse(port.read_sysfs().stat).since(before.counters).moved
