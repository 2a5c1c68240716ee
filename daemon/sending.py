"""Carries out the effects that touch a disk, as jobs beside the loop, and turns their ends into events."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from spinwise.daemon.core import events as e
from spinwise.daemon.core import questions
from spinwise.daemon.core.disk import Disk
from spinwise.daemon.core.foreign import include_others
from spinwise.daemon.host.counters import Commands, Sample, Stat
from spinwise.daemon.host.interface import Host, Job, Port
from spinwise.daemon.protocols.exchanges import Change, Exchange, Read, TrialWake
from spinwise.daemon.protocols.kinds import Kernel, Message
from spinwise.daemon.protocols.messages import Command, ProgramResult, Response
from spinwise.daemon.roster import Managed, Roster
from spinwise.daemon.saving.location import LogLocation


class Sender:
    def __init__(self, host: Host, roster: Roster) -> None:
        self._host, self._roster = host, roster

    def check(self, managed: Managed, journal: LogLocation) -> dict[str, e.Conditions]:
        ports = {disk: managed.samplers[disk.info.device].port for disk in managed.group.disks}
        return {disk.info.device: _conditions_of(disk, port, managed, journal) for disk, port in ports.items()}

    def work_for(self, managed: Managed, effect: e.Send | e.Wake | e.Sync) -> Callable[[], object]:
        if isinstance(effect, e.Sync):
            disks = [disk for each in self._roster.groups for disk in each.group.disks]
            spinning = {disk.info.device for disk in disks if questions.is_ready(disk)}
            return partial(self._host.flush, effect.devices, spinning)
        port, disk = managed.samplers[effect.device].port, managed.state.members[effect.device].disk
        if isinstance(effect, e.Wake):
            return port.wake
        # The kernel adds commands of its own, which cannot be counted: a start in a trial, and checks of a removable
        # medium whenever the device is opened or closed.
        countable = not (isinstance(effect.exchange, TrialWake) or disk.info.removable)
        return partial(self._exchange, port, effect, disk.sample, countable)

    def result_of(self, managed: Managed, effect: e.Send | e.Wake | e.Sync, job: Job) -> tuple[Managed, e.Event] | None:
        """The event for the end of a job, with the group to tell, since the disk may have joined another meanwhile."""
        if job.error and not isinstance(job.error, OSError):
            raise job.error
        if isinstance(effect, e.Sync):
            return (managed, e.Synced(managed.sample(), job.value)) if managed in self._roster.groups else None
        sampler = managed.samplers[effect.device]
        if (owner := self._roster.owner_of(sampler)) is None:
            return None
        try:
            sample = sampler.sample()
        except OSError:  # The disk has gone.
            return None
        if isinstance(effect, e.Wake):
            return owner, e.Woken(effect.device, sample, str(job.error) if job.error else None)
        return owner, e.Answered(effect.device, job.value[0], sample, job.value[1])

    def _exchange(self, port: Port, effect: e.Send, checked: Sample, countable: bool) -> tuple[Any, Commands | None]:
        """Returns the exchange's result, and the commands that it took if they are known."""
        with suppress(OSError):  # On a busy machine, the last check may be some time ago.
            if is_overtaken(effect.exchange, port, checked):
                return None, Commands()
        steps = effect.exchange.run()
        response: ProgramResult | Response | None = None
        ours = Commands() if countable else None
        try:
            while True:
                message = steps.send(response)
                response = _no_response(message)
                with suppress(OSError):
                    if may_go_on(effect.exchange, port, checked, ours):
                        response = self._send(message, port, effect.device)
                        ours = _counted(ours, message, response)
        except StopIteration as end:
            return end.value, ours

    def _send(self, message: Message, port: Port, device: str) -> ProgramResult | Response:
        if isinstance(message, Command):
            return port.send(message)
        if isinstance(message, Kernel):
            return Response(0 if port.suspend() else None)
        return self._host.run([*message, device])


def _conditions_of(disk: Disk, port: Port, managed: Managed, journal: LogLocation) -> e.Conditions:
    is_real = not disk.kind.probe.on_trust
    # The kernel logs each stop by runtime PM, which would wake the disk again if the journal is on it.
    can_suspend = is_real and managed not in journal.managed and port.can_suspend()
    return e.Conditions(
        there=port.still_there(),
        identified=not managed.is_guessed(disk),
        array_at_work=port.array_at_work(),
        missing_members=port.missing_members() if is_real else 0,
        mounted=is_real and port.is_mounted(),
        can_suspend=can_suspend,
        journal_sleeps=journal.resting,
    )


def is_overtaken(exchange: Exchange, port: Port, checked: Sample) -> bool:
    """True if a stop or a slowing must not be sent, since the disk has had a request or a command after its check."""
    if not isinstance(exchange, Change):
        return False
    has_had_command = port.commands().since(checked.commands).sent > 0  # It may have begun a self-test.
    return has_had_command or Stat.parse(port.read_sysfs().stat).since(checked.counters).moved


def may_go_on(exchange: Exchange, port: Port, checked: Sample, ours: Commands | None) -> bool:
    """Asked before each message, since the disk can change between two."""
    if not port.still_there():  # Another disk may have taken its name.
        return False
    if port.read_sysfs().suspended and not isinstance(exchange, TrialWake):  # Any command would resume the disk.
        return False
    if isinstance(exchange, Read) and ours is not None:
        # Another program's command may have been a stop, which the rest of the reading would undo.
        commands = port.commands().since(checked.commands)  # These are read first, so `stat` shows their requests.
        return not include_others(commands, ours, checked.counters, Stat.parse(port.read_sysfs().stat))
    return True


def _no_response(message: Message) -> ProgramResult | Response:
    return Response(None) if isinstance(message, Command | Kernel) else ProgramResult(None, "was not run")


def _counted(ours: Commands | None, message: Message, response: ProgramResult | Response) -> Commands | None:
    """Nothing shows how many commands a program or the kernel has sent."""
    if ours is None or not isinstance(message, Command):
        return None
    return ours.plus(Commands(sent=1, done=1, errors=0 if response.status == 0 else 1))
