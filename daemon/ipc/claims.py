"""The disk that a hold or a waiting job is for, followed while disks take turns in a dock."""

from spinwise.daemon.core.disk import Disk
from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.roster import Roster


class Claim:
    def __init__(self, roster: Roster, disk: DiskInfo) -> None:
        self._roster = roster
        self.info = disk  # as last seen
        # A client that comes while the identity is a guess means the disk that is in the dock, whichever that is.
        self._by_attachment = roster.is_guessed(disk)

    def find(self) -> Disk | None:
        """The disk, if it is managed now. Another disk that is merely guessed to be this one does not count."""
        for disk in self._roster.disks:
            guessed = self._roster.is_guessed(disk.info)
            same_place = self._by_attachment and disk.info.attachment == self.info.attachment
            if same_place or (disk.info.identity == self.info.identity and not guessed):
                self.info, self._by_attachment = disk.info, guessed
                return disk
        return None

    def may_come_back(self) -> bool:
        """For a disk that is not managed now. True if it is a USB disk that has been taken away."""
        left_alone = [disk.identity for disk, _ in self._roster.left_alone if not disk.empty]
        return self.info.bus == "usb" and self.info.identity not in left_alone
