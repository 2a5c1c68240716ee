"""A real mosquitto on the loopback, and a client that listens to all of it."""

import getpass
import shutil
import socket
import subprocess
from contextlib import ExitStack, suppress

from loop import until
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

MOSQUITTO = shutil.which("mosquitto") or shutil.which("/usr/sbin/mosquitto")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Mosquitto(ExitStack):
    """It keeps nothing across a restart. `port` is open to all, and `secure_port` needs TLS and a login."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.port, self.secure_port = folder, free_port(), free_port()
        self.config = [f"user {getpass.getuser()}", "per_listener_settings true"]
        self.config += [f"listener {self.port} 127.0.0.1", "allow_anonymous true"]
        self.process = None
        self.callback(self.stop)

    def secure(self, user, password):
        """Returns its certificate, which signs itself."""
        key, certificate, passwords = (self.folder / name for name in ("key.pem", "certificate.pem", "passwords"))
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=broker"
        names = ("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate)
        subprocess.run([*request.split(), *names], check=True, capture_output=True)
        subprocess.run(["mosquitto_passwd", "-b", "-c", passwords, user, password], check=True, capture_output=True)
        self.config += [f"listener {self.secure_port} 127.0.0.1", f"certfile {certificate}", f"keyfile {key}"]
        self.config += [f"password_file {passwords}"]
        return certificate

    def secure_as_its_manual_says(self):
        """By mosquitto-tls(7), for the name localhost. Returns the CA's certificate, which states no key usage."""
        key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        for command in (
            f"req -new -x509 -days 9 -extensions v3_ca {key} -subj /CN=authority -keyout ca.key -out ca.crt",
            f"req -new {key} -subj /CN=localhost -keyout server.key -out server.csr",
            "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt -days 9",
        ):
            subprocess.run(["openssl", *command.split()], check=True, capture_output=True, cwd=self.folder)
        self.config += [f"listener {self.secure_port} 127.0.0.1", "allow_anonymous true"]
        self.config += [f"certfile {self.folder}/server.crt", f"keyfile {self.folder}/server.key"]
        return self.folder / "ca.crt"

    def start(self):
        (self.folder / "mosquitto.conf").write_text("\n".join(self.config) + "\n")
        self.process = subprocess.Popen([MOSQUITTO, "-c", self.folder / "mosquitto.conf"], stderr=subprocess.DEVNULL)
        until(self._answers)

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()

    def listen(self):
        """Returns once all that was retained has come."""
        listener = Listener(self.port)
        self.callback(listener.client.disconnect)
        return listener

    def _answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True


class Listener:
    def __init__(self, port):
        self.heard, self.retained = [], {}
        self.client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        self.client.on_message = self._on_message
        self.client.connect("127.0.0.1", port)
        self.client.subscribe("#")
        self.client.publish("test/marker", id(self))
        self.client.loop_start()
        until(lambda: ("test/marker", str(id(self))) in self.heard)

    def values(self, ending):
        return [payload for topic, payload in self.heard if topic.startswith("spinwise/") and topic.endswith(ending)]

    def until(self, ending, value):
        until(lambda: self.values(ending)[-1:] == [value])

    def _on_message(self, client, data, message):
        if message.retain:
            self.retained[message.topic] = message.payload.decode()
        self.heard.append((message.topic, message.payload.decode()))
