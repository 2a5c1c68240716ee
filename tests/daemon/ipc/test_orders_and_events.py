"""The service's end of orders and events, in simulated time."""

import json

import pytest

from spinwise.daemon.host.interface import Order, Signal
from spinwise.daemon.protocols.messages import ProgramResult
from spinwise.daemon.tracing.simulated import SimulatedTracer
from spinwise.daemon.tracing.tracer import Who
from spinwise.learner.errors import BadInput

ARRAY = frozenset({"md0"})


def send(machine, verb, name="", **details):
    """Unlike `machine.order`, no time passes."""
    answers, told = [], []
    machine.host.news.append(
        Order(verb, name, lambda *answer: answers.append(answer), tell=told.append, details=details)
    )
    return answers, told


def suspend(machine, disks):
    machine.host.suspend(100)


def unplug_the_other(machine, disks):
    machine.host.unplug(disks[1])


def unplug_it(machine, disks):
    machine.host.unplug(disks[0])


def let_go(machine, disks):
    machine.config["manage"] = False
    machine.host.news.append(Signal.RELOAD)


def exit_after(machine, disks):
    machine.host.news.append(Signal.EXIT)


def exit_before(machine, disks):
    machine.host.news.insert(0, Signal.EXIT)


def crash(machine, disks):
    machine.service.turn()
    machine.kill()


@pytest.mark.parametrize("later_s", [0, 0.002, 0.7])
@pytest.mark.parametrize("mishap", [suspend, unplug_the_other, unplug_it, let_go, exit_after, exit_before, crash])
@pytest.mark.parametrize("verb", ["sleep", "wake", "hold"])
def test_every_order_gets_exactly_one_answer(machine, verb, mishap, later_s):
    disks = [machine.disk(name, arrays=ARRAY) for name in ("sda", "sdb")]
    machine.start()
    machine.use(disks[0], then=100 if verb == "wake" else 0.5)
    answers, _ = send(machine, verb, "/dev/sda")
    machine.wait(later_s)
    mishap(machine, disks)
    end_s = machine.now_s + 200
    while machine.service and machine.service.running and machine.now_s < end_s:
        machine.service.turn()
    assert len(answers) == 1
    machine.kill()
    assert len(answers) == 1


def test_the_status_shows_what_an_order_did_by_the_time_that_it_is_answered(machine):
    disk, states = machine.disk(), []
    machine.start()
    machine.use(disk, then=5)
    for verb in ("sleep", "wake"):
        machine.host.news.append(Order(verb, "/dev/sda", lambda *_: states.append(machine.status(disk)["state"])))
        machine.wait(30)
    assert states == ["standby", "spinning"]


JOB = {"any_disk": False, "next_use": False, "at_most_s": 3600.0, "pid": 7, "unit": None, "command": "backup"}


def test_a_job_waits_for_a_usb_disk_that_cannot_be_asked_and_that_we_have_stopped(machine):
    disk = machine.disk(bus="usb", always_says_standby=True)
    machine.start()
    machine.use(disk, then=200)
    assert (disk.spinning, machine.status(disk)["state"]) == (False, "unknown")
    _, told = send(machine, "wait", disks=["serial-sda"], **JOB)
    machine.wait(1800)
    assert [news["disks"]["serial-sda"]["asleep"] for news in told] == [True]
    machine.use(disk, then=10)
    assert [news["disks"]["serial-sda"]["asleep"] for news in told] == [True, False]


def test_a_job_hears_nothing_of_another_disk(machine):
    awaited, busy = machine.disk("sda"), machine.disk("sdb")
    machine.start()
    machine.use(awaited, then=200)
    _, told = send(machine, "wait", disks=["serial-sda"], **JOB)
    for _ in range(3):
        machine.use(busy, then=100)
    assert len(told) == 1


@pytest.mark.parametrize(
    "fault", [{"disks": ["other"]}, {"disks": "sda"}, {"at_most_s": float("nan")}, {"command": ["a"]}]
)
def test_a_job_that_makes_no_sense_is_refused(machine, fault):
    machine.disk()
    machine.start()
    answers, _ = send(machine, "wait", **{"disks": ["serial-sda"]} | JOB | fault)
    machine.wait(1)
    assert [done for done, _ in answers] == [False]


def test_a_hold_by_identity_is_not_taken_by_a_twin_with_that_serial_number(machine):
    twin = machine.disk("sda", identity="BRIDGE@usb-1", names=frozenset({"BRIDGE"}))
    first = machine.disk("sdb", identity="BRIDGE", names=frozenset({"BRIDGE"}))
    machine.start()
    send(machine, "hold", "BRIDGE")
    machine.use(first)
    machine.use(twin, then=200)
    assert (first.spinning, twin.spinning) == (True, False)


def test_which_socket_has_a_serial_number_outlasts_a_reboot(machine):
    disk, find, given = machine.disk(), machine.host.disks, []
    machine.host.disks = lambda names, sockets: (find(names, sockets)[0], {"BRIDGE": ("usb-2", True)})
    machine.start()
    machine.use(disk, then=5)
    machine.stop()
    machine.reboot()
    machine.host.disks = lambda names, sockets: given.append(sockets) or find(names, sockets)
    machine.start()
    assert given == [{"BRIDGE": ["usb-2", True]}]


def test_reload_answers_with_the_mistake(machine, monkeypatch):
    def load():
        if machine.config is None:
            raise BadInput("line 3: polcy")
        return good()

    good = machine.load_config
    monkeypatch.setattr(machine, "load_config", load)
    machine.start()
    first, _ = send(machine, "reload")
    machine.wait(1)
    machine.config = None
    (second, _), (_, told) = send(machine, "reload"), send(machine, "events")
    machine.wait(1)
    assert (first, second[0][0], "line 3" in second[0][1]) == ([(True, "")], False, True)
    assert [(event["event"], event["device"], event["problem"]) for event in told] == [("problem", None, second[0][1])]


def test_each_stop_and_wake_is_told_once_with_its_cause_and_time(machine):
    disk = machine.disk()
    machine.start()
    _, told = send(machine, "events")
    machine.use(disk, then=200)
    woke_s = machine.host.wall_s()
    machine.use(disk, then=200)
    send(machine, "wake", "/dev/sda")
    machine.wait(30)
    machine.use(disk, then=5)
    stop = ("stop", None)
    assert [(e["event"], e["cause"]) for e in told] == [stop, ("wake", "request"), stop, ("wake", "wake")]
    assert told[1]["time"] == pytest.approx(woke_s, abs=1.1)
    assert {(e["device"], e["identity"]) for e in json.loads(json.dumps(told))} == {("/dev/sda", "serial-sda")}


def test_a_disk_that_is_found_asleep_tells_only_its_wake(machine):
    disk = machine.disk()
    disk.spinning = False
    machine.start()
    _, told = send(machine, "events")
    machine.wait(100)
    machine.use(disk, then=20)
    assert [(event["event"], event["cause"]) for event in told] == [("wake", "request")]


def test_a_stop_that_fails_again_and_again_is_one_problem_and_no_stop(machine):
    disk = machine.disk()
    machine.start()
    _, told = send(machine, "events")
    machine.use(disk, then=5)
    machine.host.faults["/dev/sda"] = ProgramResult(None, "gave no answer")
    machine.wait(5000)
    assert [(event["event"], event["problem"]) for event in told] == [("problem", machine.status(disk)["problem"])]


def test_the_program_is_told_only_to_those_who_may_read_the_log(machine):
    disk, tracer = machine.disk(), SimulatedTracer(machine.host.now_s)
    machine.start(tracer=tracer)
    machine.use(disk, then=200)
    (_, private), (_, public) = send(machine, "events"), send(machine, "public-events")
    machine.wait(1)
    tracer.tell("/dev/sda", "read", Who("backup"))
    machine.use(disk, then=5)
    assert [(event["event"], event["program"]) for event in private + public] == [("wake", "backup"), ("wake", None)]


def test_a_monitor_and_a_resume_are_told_as_causes_for_each_member_of_an_array(machine):
    disks = [machine.disk(name, arrays=ARRAY) for name in ("sda", "sdb")]
    machine.start()
    machine.use(disks[0], then=200)
    _, told = send(machine, "events")
    machine.wait(1)
    machine.host.suspend(1000)
    machine.wait(200)
    disks[0].monitor()
    machine.wait(40)
    assert [(event["event"], event["cause"]) for event in told if event["device"] == "/dev/sda"] == [
        ("wake", "suspend"),
        ("stop", None),
        ("wake", "command"),
    ]
    assert [event["event"] for event in told if event["device"] == "/dev/sdb"][:2] == ["wake", "stop"]


def test_a_disk_that_an_unmounted_exclusion_may_mean_keeps_spinning_and_status_says_why(machine):
    doubtful, other = machine.disk("sda", maybe_names=frozenset({"/mnt/usb"})), machine.disk("sdb")
    machine.config["disk"], machine.host.unresolved = {"/mnt/usb": {"manage": False}}, {"/mnt/usb": "not mounted"}
    machine.start()
    machine.use(doubtful)
    machine.use(other, then=200)
    assert (doubtful.spinning, other.spinning) == (True, False)
    assert machine.status()["problems"] == ["/mnt/usb names no disk: not mounted."]
