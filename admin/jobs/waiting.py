"""Waiting for disks to spin. The service tells of each change, so nothing is asked again and again."""

import hashlib
import json
import math
import os
import shlex
import socket
import struct
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from spinwise.admin.connection import LONGEST_ANSWER_S, give
from spinwise.admin.jobs.holding import Hold, now_s, readable
from spinwise.admin.jobs.trigger import own_unit
from spinwise.daemon.host.dirs import PACKET_BYTES
from spinwise.learner.errors import BadInput
from spinwise.learner.text import printable

CLOCK_LOOK_S = 60.0  # a wait's own clock stands still in suspend, and the deadline's does not
SENT_CHARACTERS = 1000  # of the command, so that the order fits in a packet

Disks = Mapping[str, Mapping[str, Any]]  # as the service tells them: each one's `asleep` and `uses`, by identity


class Wish(NamedTuple):
    any_disk: bool = False
    next_use: bool = False

    def is_met(self, keys: Collection[str], first: Disks, now: Disks) -> bool:
        """A disk that is no longer told of holds no job back."""

        def will_do(key: str) -> bool:
            if key not in first or key not in now:
                return True
            unused = self.next_use and now[key]["uses"] == first[key]["uses"]
            return not (now[key]["asleep"] or unused)

        return (any if self.any_disk else all)(map(will_do, keys))


def hold_when_awake(hold: Hold, wish: Wish, at_most_s: float, command: Sequence[str]) -> list[str]:
    """Waits until the wish is met, and then takes the hold. Returns what stood in the way of either."""
    deadline_s, (disks, faults) = now_s() + at_most_s, hold.disks()
    keys = [disk.key for disk in disks]
    if not keys or (faults and wish.any_disk):  # one of them is not known to sleep
        return hold.take()
    request = _request(keys, wish, at_most_s, command)
    try:
        with give(hold.dirs.events, "wait", "", LONGEST_ANSWER_S, **request) as connection:
            first = now = latest_news(connection, {}, LONGEST_ANSWER_S)
            while (left_s := deadline_s - now_s()) > 0:
                if wish.is_met(keys, first, now):
                    faults = hold.take()
                    if wish.is_met(keys, first, now := latest_news(connection, now, 0.0)):
                        return faults
                    hold.release()  # a stop was under way
                now = latest_news(connection, now, min(left_s, CLOCK_LOOK_S))
    except (BadInput, OSError) as error:
        return [f"the command runs now, without waiting for its disk: {error}", *hold.take()]
    return hold.take()


def _request(keys: Sequence[str], wish: Wish, at_most_s: float, command: Sequence[str]) -> dict[str, Any]:
    """What the service needs to know of a job, for its news and for `status`."""
    unit = own_unit()
    return {
        "disks": keys,
        "any_disk": wish.any_disk,
        "next_use": wish.next_use,
        "at_most_s": None if at_most_s == math.inf else at_most_s,
        "pid": os.getpid(),
        "unit": unit and printable(unit.name),
        "command": printable(shlex.join(command)[:SENT_CHARACTERS]),
    }


def latest_news(connection: socket.socket, known: Disks, within_s: float) -> Disks:
    """On a connection that was given the order "wait"."""
    while readable([connection.fileno()], within_s):
        if not (packet := connection.recv(PACKET_BYTES)):
            raise BadInput("the service has ended")
        known, within_s = json.loads(packet)["disks"], 0.0
    return known


@contextmanager
def first_in_line(words: Sequence[str]) -> Iterator[bool]:
    """Whether no other process of this user's waits with the same words in the same folder.

    The lock is a socket's name, which needs no file and goes with its process. Anyone may take a name, so its owner is
    checked, and in doubt the job is not skipped.
    """
    job = hashlib.sha256(ascii((os.getuid(), os.readlink("/proc/self/cwd"), *words)).encode()).hexdigest()
    address, owner = f"\0spinwise-{job}", None
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as lock:
        try:
            lock.bind(address)
            lock.listen(socket.SOMAXCONN)
        except OSError:
            with suppress(OSError):
                lock.connect(address)
                _, owner, _ = struct.unpack("iII", lock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        yield owner != os.geteuid()
