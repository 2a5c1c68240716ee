"""The service's sockets. A socket's mode decides who may use it.

An order is one packet of JSON, and so is its answer. A hold lasts as long as its connection, so the kernel ends it
however its holder dies. Events or the status follow their order's answer, a packet each. A long packet is compressed.
"""

import json
import math
import resource
import select
import socket
import zlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from spinwise.daemon.host import private
from spinwise.daemon.host.dirs import PACKET_BYTES, short_address
from spinwise.daemon.host.interface import Order

LONGEST_SILENCE_S = 2.0
OWN_FILES = 1024  # what the service may need for its disks, its log and tracing


@dataclass
class _Client:
    connection: socket.socket
    order: Order | None = None


def share_of_files(clients: int) -> float:
    """Raises the limit on open files for this many clients, and returns the share of them that it then allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(clients + OWN_FILES, hard)), hard))
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(max(limit - OWN_FILES, limit // 2) / clients, 1.0)


class Listener:
    def __init__(self, path: Path, poller: select.epoll, mode: int, verbs: Collection[str], most: int) -> None:
        self._path, self._poller, self._mode, self._verbs, self._most = path, poller, mode, verbs, most
        self._clients: dict[int, _Client] = {}
        self._silent: dict[int, float] = {}  # the clients that have given no order yet, and since when. Oldest first
        self._socket = self._bind()

    def handle(self, fd: int, now_s: float) -> list[Order]:
        """Deals with a descriptor that the poller has reported, unless the descriptor is another listener's."""
        if fd == self._socket.fileno():
            self._accept(now_s)
            return []
        if (client := self._clients.get(fd)) is None:
            return []
        try:
            packet = client.connection.recv(PACKET_BYTES)
        except BlockingIOError:
            return []  # the report was for the last client with this descriptor
        except OSError:
            packet = b""
        if client.order is None and packet and (order := self._order_in(packet, client.connection)):
            client.order = order
            del self._silent[fd]
            return [order]
        self._drop(fd)
        if client.order is None:
            return []
        client.order.withdrawn = True
        return [client.order]

    @property
    def deadline_s(self) -> float:
        return min(self._silent.values(), default=math.inf) + LONGEST_SILENCE_S

    def drop_silent(self, now_s: float) -> None:
        for fd in [fd for fd, since_s in self._silent.items() if since_s + LONGEST_SILENCE_S <= now_s]:
            self._drop(fd)

    def restore(self) -> None:
        """Makes the socket's file again if it has gone. Clients stay connected."""
        if not self._path.exists():
            old, self._socket = self._socket, self._bind()
            self._poller.unregister(old)
            old.close()

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        for each in (self._socket, *(client.connection for client in self._clients.values())):
            each.close()

    def _bind(self) -> socket.socket:
        self._path.unlink(missing_ok=True)
        with short_address(self._path) as address:
            made = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
            made.bind(address)
        private.share(self._path, self._mode)  # before anyone can connect
        made.listen(socket.SOMAXCONN)
        self._poller.register(made, select.EPOLLIN)
        return made

    def _accept(self, now_s: float) -> None:
        with suppress(OSError):
            connection, _ = self._socket.accept()
            connection.setblocking(False)
            if len(self._clients) >= self._most:
                if not self._silent:
                    with connection:
                        _answer(
                            connection, False, f"the service has {self._most:,} clients already, which is its limit"
                        )
                    return
                self._drop(next(iter(self._silent)))
            self._clients[connection.fileno()] = _Client(connection)
            self._silent[connection.fileno()] = now_s
            self._poller.register(connection, select.EPOLLIN)

    def _drop(self, fd: int) -> None:
        self._poller.unregister(fd)
        self._silent.pop(fd, None)
        self._clients.pop(fd).connection.close()

    def _order_in(self, packet: bytes, connection: socket.socket) -> Order | None:
        with suppress(ValueError, RecursionError):
            match json.loads(packet):
                case {"verb": str(verb), "disk": str(disk)} as details if verb in self._verbs:
                    answer, tell = partial(_answer, connection), partial(_send, connection)
                    return Order(verb, disk, answer, tell=tell, details=details)
        _answer(connection, False, "the service does not know that order: restart it after an upgrade")
        return None


def _answer(connection: socket.socket, done: bool, why: str) -> None:
    _send(connection, {"done": done, "why": why})


def _send(connection: socket.socket, message: Mapping[str, Any]) -> None:
    """This never blocks. A client whose buffer is full is cut off, so that it knows that it has missed something."""
    try:
        packet = json.dumps(message).encode()
        connection.send(packet if len(packet) <= PACKET_BYTES else zlib.compress(packet))
    except OSError:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
