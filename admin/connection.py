"""The users' end of the service's sockets. `is-awake` runs on this, so it imports next to nothing."""

import json
import socket
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from spinwise.daemon.host.dirs import GROUP, PACKET_BYTES, Dirs, short_address
from spinwise.learner.errors import BadInput

LONGEST_ORDER_S = 270.0  # the service itself gives an order up sooner
LONGEST_ANSWER_S = 5.0  # a service that hangs must not keep a command from running


class NotRunning(BadInput):
    """Nothing listens on the socket, or the service is too slow to answer."""


class Forbidden(BadInput):
    """The socket is not for this user."""


def not_running(path: Path) -> NotRunning:
    return NotRunning(f"the service is not running, or does not answer at {path}")


def give(
    path: Path, verb: str, disk: str = "", patience_s: float = LONGEST_ORDER_S, /, **details: Any
) -> socket.socket:
    """Gives an order and waits until it is carried out. Closing the socket ends a hold."""
    client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    client.settimeout(patience_s)
    try:
        with short_address(path) as address:
            client.connect(address)
        answer = json.loads(_exchange(client, json.dumps({"verb": verb, "disk": disk, **details}).encode()))
    except PermissionError:
        client.close()
        raise Forbidden(f"only root and the group {GROUP} may do that: use sudo, or join that group") from None
    except TimeoutError:
        client.close()
        raise NotRunning("the service has not answered yet") from None
    except (OSError, ValueError):
        client.close()
        raise not_running(path) from None
    if not answer["done"]:
        client.close()
        raise BadInput(answer["why"])
    client.settimeout(None)
    return client


def _exchange(client: socket.socket, packet: bytes) -> bytes:
    """A service with too many clients says so and hangs up at once. The kernel reports the hang-up first."""
    with suppress(ConnectionError):
        client.send(packet)
        return client.recv(PACKET_BYTES)
    return client.recv(PACKET_BYTES)


def ask(dirs: Dirs, verb: str, **details: Any) -> dict[str, Any]:
    """For the "status" or the "jobs". Programs' names come only to those who may read the log."""
    try:
        client = give(dirs.control, verb, "", LONGEST_ANSWER_S, **details)
    except Forbidden:
        client = give(dirs.events, f"public-{verb}", "", LONGEST_ANSWER_S, **details)
    with client:
        client.settimeout(LONGEST_ANSWER_S)
        try:
            packet = client.recv(PACKET_BYTES)
            answer: dict[str, Any] = json.loads(packet if packet.startswith(b"{") else zlib.decompress(packet))
        except (OSError, zlib.error):
            raise NotRunning("the service has not answered") from None
    return answer
