"""Where the service and the keeper of listings (admin/listings/) meet, and the service's call to it before a stop."""

import json
import socket
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from spinwise.daemon.host.dirs import DEFAULT_DIRS, Dirs, short_address

UNIT = "spinwise-listings.service"
NAME = "spinwise-lists"  # of the keeper's processes in a trace, which has room for 15 letters
PATIENCE_S = 20.0  # the longest that a stop waits for a refresh
SOCKET, STATUS = "refresh", "status.json"  # in the keeper's folder


def wanted_file(dirs: Dirs) -> Path:
    """The service's wishes. The file is there only while the setting is on, and systemd starts the keeper for it."""
    return dirs.runtime / "listings" / "wanted.json"


def keepers_folder(dirs: Dirs) -> Path:
    """Under its unit the keeper is another user, who may not write to the service's folder."""
    if dirs.runtime == DEFAULT_DIRS.runtime:
        return dirs.runtime.with_name("spinwise-listings")
    return dirs.runtime / "listings" / "kept"


def refresh(dirs: Dirs, devices: Collection[str], spinning: Collection[str]) -> None:
    """Has the keeper lock what is new on disks that are about to stop. Blocks, and never raises."""
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as keeper:
        keeper.settimeout(PATIENCE_S)
        with short_address(keepers_folder(dirs) / SOCKET) as address:
            keeper.connect(address)
        keeper.send(json.dumps({"stopping": list(devices), "spinning": list(spinning)}).encode())
        keeper.recv(1)  # the keeper hangs up when it has finished
