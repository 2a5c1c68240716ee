"""The service's messages to the journal."""

from spinwise.daemon.host.interface import Host
from spinwise.daemon.saving.held_lines import HeldLines
from spinwise.daemon.saving.location import LogLocation


class Messages(HeldLines):
    def __init__(self, host: Host) -> None:
        super().__init__(host.emit)
        self.location = LogLocation(host)

    def say(self, message: str) -> None:
        """A message is not repeated, since `status` shows a fault for as long as it lasts."""
        self.add(message)

    def write_if_in_use(self, now_s: float) -> None:
        if self.any_waiting:
            self.location.read_counters(now_s)
            if self.location.hard_disks(now_s).in_use:
                self.write()

    def write_if_spinning(self, now_s: float) -> None:
        """At exit. If the journal's disk may be asleep, the messages are dropped."""
        if self.location.hard_disks(now_s).spinning:
            self.write()
