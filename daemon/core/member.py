"""One disk of a group, with the parts that watch it. Each part has one job, and its own file."""

import math

from spinwise.daemon.core.activity import SOON_S, Activity
from spinwise.daemon.core.announcer import Announcer
from spinwise.daemon.core.disk import Disk
from spinwise.daemon.core.events import Now
from spinwise.daemon.core.foreign import ForeignCommands
from spinwise.daemon.core.power_probe import PowerProbe
from spinwise.daemon.core.self_test import SelfTestWatch
from spinwise.daemon.core.wake_check import WakeCheck
from spinwise.daemon.protocols.commands import Action, action_of
from spinwise.daemon.tracing.tracer import Sighting

CHANGES_SETTINGS = frozenset({Action.TIMER, Action.APM, Action.SETTING})


class Member:
    def __init__(self, disk: Disk) -> None:
        self.disk = disk
        self.foreign = ForeignCommands(disk)
        self.self_test = SelfTestWatch(disk)
        self.wake_check = WakeCheck(disk)
        self.activity = Activity(disk, self.foreign, self.self_test, self.wake_check)
        self.probe = PowerProbe(disk, self.foreign, self.self_test)
        self.announcer = Announcer(disk)

    @property
    def free(self) -> bool:
        """True if no command is under way or waiting to be sent, whether the service's or another program's."""
        return not (self.probe.tasks or self.disk.sent or self.foreign.run)

    def deadlines_s(self, now_s: float) -> tuple[float, ...]:
        """The times at which the disk's counters are to be looked at, even if they stand still."""
        return self.probe.due_s(now_s), self.wake_check.due_s, now_s + SOON_S if self.foreign.run else math.inf

    def on_traced_command(self, seen: Sighting, now: Now) -> None:
        action = action_of(seen.cdb)
        self.foreign.on_traced_command(seen, action, now)
        self.self_test.on_traced_command(seen, action, now)
        if seen.ok is not False and action in CHANGES_SETTINGS:  # A request could bring a reading before it has ended.
            self.probe.on_setting_changed(now.s)
