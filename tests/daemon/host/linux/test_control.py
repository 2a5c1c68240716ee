"""The sockets, with the loop's part played by hand."""

import json
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from spinwise.admin.connection import give
from spinwise.daemon.host.linux.control import Listener
from spinwise.learner.errors import BadInput


@pytest.fixture
def talk(tmp_path, monkeypatch):
    """Sends a packet, and returns the client and the orders that came of it."""

    def pump():
        orders = []
        while ready := poller.poll(0):
            orders += listener.handle(ready[0][0], 0.0)
        return orders

    def send(packet):
        if packet:
            client.send(packet)
        return client, pump()

    monkeypatch.chdir(tmp_path)
    with (
        select.epoll() as poller,
        closing(listener := Listener(tmp_path / "socket", poller, 0o600, ["public-events"], 2)),
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client,
    ):
        client.settimeout(10)
        client.connect("socket")
        yield send


@pytest.mark.parametrize(
    "packet", [b'{"verb": "sleep", "disk": "sda"}', b'{"verb": "events", "disk": ""}', b"[" * 9999]
)
def test_an_order_that_a_socket_does_not_take_is_refused(talk, packet):
    client, orders = talk(packet)
    assert (orders, json.loads(client.recv(999))["done"], client.recv(999)) == ([], False, b"")


def test_a_client_past_the_limit_is_told_so_and_not_that_the_service_is_gone(tmp_path):
    with (
        select.epoll() as poller,
        closing(listener := Listener(tmp_path / "socket", poller, 0o600, ["watch"], 0)),
        ThreadPoolExecutor(1) as pool,
    ):
        order = pool.submit(give, tmp_path / "socket", "watch")
        [(fd, _)] = poller.poll(10)
        with pytest.raises(TimeoutError):
            order.result(0.1)  # its packet is sent, and is never read
        listener.handle(fd, 0.0)
        with pytest.raises(BadInput, match="0 clients already"):
            order.result(10)


def test_a_reader_that_falls_behind_is_cut_off_with_no_gap_before_that(talk):
    client, [order] = talk(b'{"verb": "public-events", "disk": ""}')
    for number in range(20_000):
        order.tell({"number": number})
    numbers = [json.loads(packet)["number"] for packet in iter(lambda: client.recv(999), b"")]
    assert 100 < len(numbers) < 20_000
    assert numbers == list(range(len(numbers)))
    assert (talk(None)[1], order.withdrawn) == ([order], True)
