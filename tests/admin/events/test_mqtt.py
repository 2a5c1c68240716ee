"""Against a real mosquitto."""

import json
import re
import ssl

import pytest
from loop import until
from made_up_status import ASLEEP, HEALTH, disk, event, shelf, status

from spinwise.admin.events.mqtt import Mqtt
from spinwise.admin.events.topics import Topics
from spinwise.daemon.config.broker import Broker
from spinwise.learner.errors import BadInput

# From Home Assistant's mqtt/discovery.py, after the prefix.
DISCOVERY_TOPIC = r"homeassistant/(sensor|binary_sensor)/[a-zA-Z0-9_-]+/[a-zA-Z0-9_-]+/config"


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def connect(mosquitto, warnings):
    def connect(first, login=None, ca=None, programs=False, tls=False, host="127.0.0.1"):
        broker = Broker(host, mosquitto.secure_port if tls else mosquitto.port, tls)
        outlet = Mqtt(broker, login, ca, programs, warnings.append)
        mosquitto.callback(outlet.close)
        outlet.on_status(first)
        return outlet

    return connect


@pytest.fixture
def listener(mosquitto):
    mosquitto.start()
    return mosquitto.listen()


def login_file(folder, content, mode=0o600):
    (folder / "login").write_bytes(content)
    (folder / "login").chmod(mode)
    return folder / "login"


def test_twenty_disks_are_announced_and_every_entity_finds_a_retained_value(mosquitto, listener, connect):
    disks = shelf(20)
    disks[0] |= {"health": HEALTH | {"passed": False, "pending": 3}, "problem": "it ignores the stop"}
    disks[1] |= {"health": None}
    connect(status(*disks))
    listener.until("/status", "online")
    retained = mosquitto.listen().retained
    configs = {topic: json.loads(text) for topic, text in retained.items() if topic.startswith("homeassistant/")}
    assert all(re.fullmatch(DISCOVERY_TOPIC, topic) for topic in configs)
    assert len({config["unique_id"] for config in configs.values()}) == len(configs)
    devices = {}
    for config in configs.values():
        assert retained[config["availability_topic"]] == "online"
        devices.setdefault(config["device"]["name"], {})[config["name"]] = retained[config["state_topic"]]
    assert len(devices) == 21
    sick = {"State": "standby", "Temperature": "34", "Health": "failed", "Stops": "212", "Problem": "ON"}
    assert devices["Disk /mnt/disk1"].items() >= (sick | {"Pending sectors": "3"}).items()
    mute = {"State": "spinning", "Temperature": "None", "Health": "None", "Stops": "212", "Problem": "OFF"}
    assert devices["Disk /mnt/disk2"] == mute


def test_only_what_has_changed_is_sent(listener, connect):
    outlet = connect(status(disk()))
    listener.until("/status", "online")
    listener.heard.clear()
    outlet.on_status(status(disk(idle_s=5.0)))
    outlet.on_status(status(disk(**ASLEEP)))
    listener.until("/state", "standby")
    assert len(listener.heard) == 1


def test_a_broker_that_restarts_empty_is_told_the_present_and_the_events_that_it_missed(mosquitto, connect, warnings):
    mosquitto.start()
    outlet = connect(status(disk()))
    mosquitto.listen().until("/status", "online")
    mosquitto.stop()
    until(lambda: warnings)
    outlet.on_status(status(disk(**ASLEEP)))
    outlet.on_event(event("stop"))
    with outlet._lock:  # it sends nothing until the listener is there
        mosquitto.start()
        listener = mosquitto.listen()
    listener.until("/status", "online")
    assert set(listener.values("/state")) == {"standby"}
    assert any(topic.startswith("homeassistant/") for topic, _ in listener.heard)
    assert json.loads(until(lambda: listener.values("/event"))[0])["event"] == "stop"


def test_a_broker_that_comes_late_is_found(mosquitto, connect, warnings):
    connect(status(disk()))
    assert "cannot be reached: [Errno 111] Connection refused" in until(lambda: warnings)[0]
    mosquitto.start()
    mosquitto.listen().until("/state", "spinning")


def test_what_an_earlier_connection_left_is_put_right(listener, connect):
    outlet = connect(status(disk()))
    listener.until("/status", "online")
    [root] = [topic.removesuffix("/status") for topic, _ in listener.heard if topic.endswith("/status")]
    listener.client.publish(f"{root}/status", "offline", retain=True)
    until(lambda: listener.values("/status")[-2:] == ["offline", "online"])
    outlet.on_status(status())
    listener.until("/SERIAL-a/state", "unknown")
    outlet.close()
    listener.until("/status", "offline")
    listener.client.publish(f"{root}/GONE/state", "standby", qos=1, retain=True).wait_for_publish()
    connect(status(disk()))
    listener.until("/GONE/state", "unknown")


@pytest.mark.parametrize("programs", [False, True])
def test_programs_are_named_only_if_the_owner_asks(listener, connect, programs):
    connect(status(disk()), programs=programs).on_event(event("wake", program="jellyfin"))
    listener.until("/status", "online")
    until(lambda: listener.values("/event"))
    assert ("jellyfin" in str(listener.heard)) == programs


def test_tls_and_the_login_are_both_checked(mosquitto, connect, warnings, tmp_path):
    ca = mosquitto.secure("nas", "p#ss word")
    mosquitto.start()
    listener = mosquitto.listen()
    connect(status(disk()), login_file(tmp_path, b"nas\np#ss word\n"), tls=True)
    until(lambda: "CERTIFICATE_VERIFY_FAILED" in str(warnings))
    connect(status(disk()), login_file(tmp_path, b"nas\nwrong\n"), ca, tls=True)
    until(lambda: "refuses the connection: Not authorized" in str(warnings))
    assert listener.values("") == []
    connect(status(disk()), login_file(tmp_path, b"\xef\xbb\xbfnas\r\np#ss word\r\n\r\n"), ca, tls=True)
    listener.until("/state", "spinning")


def test_a_ca_made_as_mosquittos_manual_says_is_trusted_for_its_own_host(mosquitto, connect, warnings, monkeypatch):
    def as_in_python_3_13(make=ssl.create_default_context, **options):
        context = make(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    ca = mosquitto.secure_as_its_manual_says()
    mosquitto.start()
    listener = mosquitto.listen()
    connect(status(disk()), ca=ca, tls=True)
    assert "IP address mismatch" in until(lambda: warnings)[0]
    connect(status(disk()), ca=ca, tls=True, host="localhost")
    listener.until("/state", "spinning")


@pytest.mark.parametrize(
    ("content", "mode", "cause"),
    [(b"nas\nhunter2\n", 0o644, "chmod 600"), (b"nas:hunter2\n", 0o600, "two lines"), (b"\xff\n2", 0o600, "UTF-8")],
)
def test_a_bad_login_file_is_refused_and_not_quoted(tmp_path, content, mode, cause):
    with pytest.raises(BadInput, match=cause) as refusal:
        Mqtt(Broker("127.0.0.1", 1, False), login_file(tmp_path, content, mode), None, False, print)
    assert "hunter2" not in str(refusal.value).replace(str(tmp_path), "")


def test_no_name_leaves_its_level_of_a_topic_and_no_two_meet():
    names = ("a/b", "a+b", "a#b", "a_b", "a\0b", "a\udcffb", "x" * 300 + "/1", "y" + "x" * 299 + "/1")
    topics = Topics("my/host", "1").retained(status(*(disk(identity=name, label=name) for name in names)))
    states = [topic for topic in topics if topic.endswith("/state")]
    assert len(states) == len(names)
    assert all(re.fullmatch(r"spinwise/[\w-]+/[\w-]+/state", topic, re.A) for topic in states)
