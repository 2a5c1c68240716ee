"""The address of an MQTT broker, as the settings and the command line give it."""

from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

_PORTS = {"mqtt": 1883, "mqtts": 8883}


class Broker(NamedTuple):
    host: str
    port: int
    tls: bool


def broker_at(url: str) -> Broker:
    """Raises a ValueError for a bad URL. The message does not repeat the URL, which may hold a password."""
    if "@" in url:
        raise ValueError("should hold no login, which other users could read: that goes in the login file")
    with suppress(ValueError):
        parts = urlsplit(url)
        bare = parts.path in ("", "/") and not parts.query and not parts.fragment and " " not in url
        if bare and parts.scheme in _PORTS and parts.hostname and parts.hostname.encode("idna") and parts.port != 0:
            return Broker(parts.hostname, parts.port or _PORTS[parts.scheme], parts.scheme == "mqtts")
    raise ValueError("should look like mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS")
