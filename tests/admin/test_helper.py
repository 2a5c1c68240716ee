"""The root helper's side of its socket."""

import socket
import threading
from unittest.mock import Mock

import pytest

from spinwise.admin import helper


def test_the_helper_works_in_a_thread_that_bears_its_own_name(monkeypatch):
    """Python 3.14 gives that name to the kernel. Under any other, a flush passes for a program's write."""
    monkeypatch.setitem(helper.WORK, "name", lambda argument: threading.current_thread().name)
    monkeypatch.setattr(helper.runtime_pm, "release", lambda wake: None)
    client, served = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with client:
        client.send(b"name ")
        listener = Mock(accept=Mock(side_effect=[(served, None), SystemExit]))
        monkeypatch.setattr(helper, "select", Mock(select=lambda *_: ([listener], [], [])))
        with pytest.raises(SystemExit):
            helper.serve(listener)
        assert client.recv(100) == b"1spinwise-helper"
