"""Which disks a line in the system's log is written to. That goes for the kernel's lines as for the service's."""

from pathlib import Path

from spinwise.daemon.host.linux import topology
from spinwise.daemon.host.linux.topology import attribute

MACHINE_ID = Path("/etc/machine-id")
IN_MEMORY = Path("/run/log/journal")
RUNNING_UNITS = Path("/run/systemd/units")


class SystemLog:
    """Only files under /run are consulted, since reading journald's settings could wake the root disk."""

    def __init__(self) -> None:
        self._machine_id = attribute(MACHINE_ID)

    def folders(self) -> list[Path]:
        """Where a line is written at present."""
        # journald removes its folder in memory when it moves to a disk. With Storage=volatile the folder stays.
        journal_in_memory = bool(self._machine_id) and (IN_MEMORY / self._machine_id).is_dir()
        folders = [] if journal_in_memory else [Path("/var/log/journal")]
        if any(RUNNING_UNITS.glob("invocation:*syslog*.service")):
            folders.append(Path("/var/log"))
        return folders

    def devices(self) -> set[str]:
        return set[str]().union(*map(topology.devices_under, self.folders()))
