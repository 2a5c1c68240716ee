"""The kernel sends commands of its own: it starts a disk at a resume, and checks a dock's medium at each open."""

import pytest
from disks import UAS, wakers

from spinwise.daemon.host.simulated.world import SimulatedPort

TEST_UNIT_READY = bytes(6)


def test_a_disk_that_runtime_pm_had_stopped_is_stopped_again_if_a_resume_starts_it(either):
    disk = either.disk(**UAS)
    either.start()
    either.use(disk, then=200)
    either.host.suspend(1000)
    assert disk.spinning
    either.wait(200)
    assert (len(disk.stops_s), wakers(disk), either.status(disk)["state"]) == (2, [], "standby")


def test_a_disk_that_the_kernel_keeps_suspended_through_a_resume_is_left_alone(either):
    disk = either.disk(**UAS, starts_at_resume=False)
    either.start()
    either.use(disk, then=200)
    either.host.suspend(1000)
    either.wait(200)
    assert (len(disk.stops_s), wakers(disk), either.status(disk)["state"]) == (1, [], "standby")


@pytest.mark.parametrize("facts", [UAS, {"bus": "usb"}], ids=["runtime pm", "ata"])
def test_a_disk_whose_medium_is_checked_at_each_of_our_commands_is_still_stopped(machine, monkeypatch, facts):
    disk, send = machine.disk(removable=True, **facts), SimulatedPort.send

    def open_send_and_close(port, command):
        disk.foreign(TEST_UNIT_READY, "spinwise")
        response = send(port, command)
        disk.foreign(TEST_UNIT_READY, "kernel")
        return response

    monkeypatch.setattr(SimulatedPort, "send", open_send_and_close)
    machine.every(2, lambda: disk.suspended_by_kernel or disk.foreign(TEST_UNIT_READY, "kernel"))
    machine.config["disk"] = {"/dev/sda": {"manage": True}}
    machine.start()
    for _ in range(3):
        machine.use(disk, then=200)
    assert (len(disk.stops_s), wakers(disk)) == (3, ["user", "user"])
    assert (machine.status(disk)["state"], machine.status(disk)["problem"]) == ("standby", None)


def test_a_request_that_comes_during_a_query_to_such_a_disk_still_shows_that_it_spins(machine, monkeypatch):
    disk, send = machine.disk(removable=True, **UAS), SimulatedPort.send

    def with_a_second_request(port, command):
        monkeypatch.setattr(SimulatedPort, "send", send)
        machine.host.use(disk)
        return send(port, command)

    machine.config["disk"] = {"/dev/sda": {"manage": True}}
    machine.start()
    machine.wait(10)
    monkeypatch.setattr(SimulatedPort, "send", with_a_second_request)
    machine.use(disk, then=200)
    assert (len(disk.stops_s), machine.status(disk)["state"]) == (1, "standby")
