"""Asks the root helper (admin/helper.py) for the two things that the service's sandbox forbids."""

import os
import socket
from collections.abc import Callable

NAME = "spinwise-helper"  # of its unit, and of its process in a trace
SOCKET = os.environ.get("SPINWISE_HELPER")  # set by the service's unit
PATIENCE_S = 300.0


def as_root(work: Callable[[str], bool], argument: str) -> bool:
    """This blocks, and never raises. Outside the unit there is no helper, and this process does the work."""
    try:
        if not SOCKET:
            return work(argument)
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as helper:
            helper.settimeout(PATIENCE_S)
            helper.connect(SOCKET)
            helper.send(os.fsencode(f"{work.__name__} {argument}"))
            return helper.recv(1) == b"1"
    except OSError:
        return False
