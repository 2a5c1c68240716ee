"""Keeps an MQTT broker up to date. paho's own thread does all the waiting, and connects again when it must."""

import json
import os
import socket
import ssl
import stat
import sys
import threading
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from spinwise.admin.events.following import Event, Outlet, Status, Warn
from spinwise.admin.events.topics import OFFLINE, ONLINE, UNKNOWN, Topics
from spinwise.daemon.config.broker import Broker
from spinwise.learner.errors import BadInput

KEEPALIVE_S = 120
LONGEST_RETRY_S = 30
KEPT_EVENTS = 1000  # while the broker is away
GOODBYE_S = 2.0


class _RestingClient(Client):
    def loop_forever(self, timeout: float = 1.0, retry_first_connection: bool = False) -> MQTTErrorCode:
        """paho wakes every second to see whether a ping is due. Traffic either way wakes it in any case."""
        return super().loop_forever(KEEPALIVE_S / 4, retry_first_connection)


class Mqtt(Outlet):
    def __init__(self, broker: Broker, login: Path | None, ca: Path | None, programs: bool, warn: Warn) -> None:
        self._topics = Topics(socket.gethostname().partition(".")[0], version("spinwise"))
        self._programs, self._warn, self._name = programs, warn, f"the broker at {broker.host}:{broker.port}"
        self._lock = threading.Lock()  # or paho's thread could send an old value after a new one
        self._retained: dict[str, str] = {}
        self._fault = ""
        self._client = client = _RestingClient(CallbackAPIVersion.VERSION2)
        if login:
            client.username_pw_set(*_login_in(login))
        if broker.tls:
            client.tls_set_context(_trusting(ca))
        elif ca:
            raise BadInput(f"{ca}: a certificate is of no use without TLS: begin the broker's address with mqtts://")
        client.will_set(self._topics.availability, OFFLINE, qos=1, retain=True)
        client.max_queued_messages_set(KEPT_EVENTS)
        client.reconnect_delay_set(1, LONGEST_RETRY_S)
        client.on_connect, client.on_connect_fail = self._on_connect, self._on_connect_fail
        client.on_disconnect, client.on_message = self._on_disconnect, self._on_message
        client.connect_async(broker.host, broker.port, KEEPALIVE_S)

    def on_status(self, status: Status) -> None:
        with self._lock:
            before = self._retained
            gone = {topic: UNKNOWN for topic in before if topic.endswith("/state")}
            self._retained = gone | self._topics.retained(status)
            self._send({topic: value for topic, value in self._retained.items() if before.get(topic) != value})
        if not before:
            self._client.loop_start()

    def on_event(self, event: Event) -> None:
        told = event if self._programs else event | {"program": None}
        self._client.publish(self._topics.events, json.dumps(told), qos=1)

    def close(self) -> None:
        """A broker drops the last will of a client that takes its leave."""
        with self._lock:
            self._retained = {topic: UNKNOWN for topic in self._retained if topic.endswith("/state")}
            self._send(self._retained)
        with suppress(RuntimeError, ValueError):  # it is not connected, or has too much to send
            self._client.publish(self._topics.availability, OFFLINE, 1, retain=True).wait_for_publish(GOODBYE_S)
        self._client.disconnect()

    def _send(self, values: dict[str, str]) -> None:
        """At QoS 0 nothing is queued for a broker that is away. All is sent again when it is back."""
        for topic, value in values.items() if self._client.is_connected() else ():
            self._client.publish(topic, value, retain=True)

    def _on_connect(self, client: Client, _data: Any, _flags: Any, reason: ReasonCode, _properties: Any) -> None:
        if reason.is_failure:
            self._complain(f"refuses the connection: {reason}")
            return
        if self._fault:
            self._fault = ""
            self._warn(f"{self._name} is connected again")
        with self._lock:
            self._send(self._retained)
        client.subscribe([(self._topics.availability, 0), (f"{self._topics.root}/+/state", 0)])

    def _on_connect_fail(self, _client: Client, _data: Any) -> None:
        self._complain(f"cannot be reached: {sys.exception()}")  # paho calls this as it handles the error

    def _on_disconnect(self, _client: Client, _data: Any, _flags: Any, reason: ReasonCode, _properties: Any) -> None:
        if reason.is_failure and not self._fault.startswith("refuses"):
            self._complain("has hung up")

    def _complain(self, fault: str) -> None:
        """Not at each new try."""
        if fault != self._fault:
            self._fault = fault
            self._warn(f"{self._name} {fault}")

    def _on_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        """Mends what earlier connections leave: a last will that comes late, and the state of a disk that has gone."""
        with self._lock:
            if message.topic == self._topics.availability:
                if message.payload == OFFLINE.encode() and self._retained.get(message.topic) == ONLINE:
                    self._send({message.topic: ONLINE})
            elif message.retain and message.topic not in self._retained:
                self._send({message.topic: UNKNOWN})


def _login_in(path: Path) -> tuple[str, str]:
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_mode & (stat.S_IRGRP | stat.S_IROTH):
            raise BadInput(f"{path}: other users can read the password in it: run `chmod 600` on it")
        content = file.read(4096)
    with suppress(ValueError):
        user, password = content.decode("utf-8-sig").replace("\r\n", "\n").strip("\n").split("\n")
        return user.strip(), password
    raise BadInput(f"{path}: it should be two lines of UTF-8 text: the user name, and then the password")


def _trusting(ca: Path | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca)
    except ssl.SSLError:
        raise BadInput(f"{ca}: it holds no certificate in PEM form") from None
    except OSError as error:
        raise BadInput(f"{ca}: {error.strerror}") from None
    # Python 3.13 demands extensions that the certificates of mosquitto's manual lack. The signatures, the dates and the
    # host's name are checked without this flag too.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
