"""Asks the root helper (admin/helper.py) for the few things that the service's sandbox forbids."""

import os
import socket
from collections.abc import Callable

NAME = "spinwise-helper"  # of its unit, and of its process in a trace
SOCKET = os.environ.get("SPINWISE_HELPER")  # set by the service's unit
PATIENCE_S = 300.0
LONGEST_ANSWER = 256  # bytes


def as_root(work: Callable[[str], bool], argument: str) -> bool:
    return ask_root(work, argument) is not None


def ask_root(work: Callable[[str], bool | str], argument: str) -> str | None:
    """Returns the work's text, or None for a failure. This blocks, and never raises.

    Outside the unit there is no helper, and this process does the work.
    """
    try:
        if not SOCKET:
            return _text_of(answer_of(work(argument)))
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as helper:
            helper.settimeout(PATIENCE_S)
            helper.connect(SOCKET)
            helper.send(os.fsencode(f"{work.__name__} {argument}"))
            return _text_of(helper.recv(LONGEST_ANSWER))
    except OSError:
        return None


def answer_of(result: bool | str) -> bytes:
    """The first byte says whether the work has succeeded, and any text follows it."""
    if not result:
        return b"0"
    return b"1" + result.encode() if isinstance(result, str) else b"1"


def _text_of(answer: bytes) -> str | None:
    return answer[1:].decode(errors="replace") if answer.startswith(b"1") else None
