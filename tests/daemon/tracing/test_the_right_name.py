"""Long bursts, wakes by a command and removed containers: the real service on a simulated machine, and then `why`."""

from unittest.mock import patch

import pytest
from click.testing import CliRunner

from spinwise.analysis.blame.ranking import rank
from spinwise.cli import logged, report, why
from spinwise.daemon.host.simulated import firmware
from spinwise.daemon.host.simulated.firmware import ata_cdb
from spinwise.daemon.tracing.simulated import SimulatedTracer
from spinwise.daemon.tracing.tracer import OURSELVES, Read, Sighting, Who

ABOVE_STANDBY_W = 5.51
BOX = f"docker-{'ab' * 32}.scope"
RECORDER, LS = Who("ffmpeg", BOX), Who("ls", "session-1.scope")
SMART, POWER_CHECK = firmware.ata_cdb(0xB0, 0xD0), firmware.ata_cdb(0xE5)


class Scene:
    def __init__(self, machine, **facts):
        self.machine, self.disk = machine, machine.disk(**facts)
        machine.config |= {"profile": "desktop"}
        self.tracer = SimulatedTracer(machine.host.now_s, machine.host.ring)
        self.tracer.containers[BOX] = "cam"
        machine.start(tracer=self.tracer)

    def touch(self, who, kind="read", then=0.0):
        self.tracer.tell("/dev/sda", kind, who)
        self.machine.use(self.disk, then)

    def keep_busy(self, seconds, *programs):
        """So busily that the trace is switched off for most of the time."""

        def work():
            for _ in range(2 * seconds):
                for who in programs * 40 if self.tracer.devices else ():
                    self.tracer.tell("/dev/sda", "read", who)
                self.machine.host.use(self.disk, sectors=2048)
                yield 0.5

        self.machine.host.play(work())
        self.machine.wait(seconds)

    def culprits(self):
        return {culprit.name: culprit for culprit in rank(self.machine.history(self.disk)).culprits}

    def printed(self, command):
        dirs = self.machine.dirs
        status = self.machine.status() if self.machine.service else {"running": False}
        with patch.object(logged, "read_status", return_value=status):
            flags = ["--state-dir", str(dirs.state), "--runtime-dir", str(dirs.runtime)]
            return CliRunner().invoke(command.command, flags, catch_exceptions=False).output


@pytest.fixture
def scene(machine):
    return Scene(machine)


def wh(seconds):
    return pytest.approx(seconds * ABOVE_STANDBY_W / 3600, abs=120 * ABOVE_STANDBY_W / 3600)


def test_a_request_that_is_seen_long_after_it_was_traced_keeps_its_name(machine):
    """On some kernels the trace never ends the service's wait, and at rest its looks are far apart."""
    disk, tracer = machine.disk(), SimulatedTracer(machine.host.now_s)
    machine.start(tracer=tracer)
    machine.use(disk, then=4000)
    for _ in range(5):
        tracer.tell("/dev/sda", "read", LS)
        machine.use(disk, then=4007)
    assert machine.status(disk)["wakes"] == {"ls": 5}


@pytest.mark.parametrize("then", ["runs on", "is stopped", "is rebooted", "pauses once"])
def test_a_recorder_that_has_never_paused_is_named_with_its_container(scene, then):
    """Case 71."""
    scene.keep_busy(600, RECORDER)
    if then == "pauses once":
        scene.machine.wait(3)
    elif then != "runs on":
        scene.machine.stop()
    if then == "is rebooted":
        scene.machine.reboot()
        scene.machine.start(tracer=scene.tracer)
    for command in (why, report):
        said = scene.printed(command)
        assert "ffmpeg (container cam) kept it busy for 10 min without a pause." in said
        assert "1. Advice: ffmpeg (container cam)" in said
        assert "kWh a year" not in said


def test_a_long_burst_is_charged_to_whoever_kept_the_disk_busy_and_the_wake_to_whoever_began_it(scene):
    scene.touch(LS, then=200)
    for _ in range(200):  # which is more than a sample holds
        scene.tracer.tell("/dev/sda", "metadata", LS)
    scene.touch(LS, "metadata", then=0.5)
    scene.keep_busy(1200, RECORDER)
    scene.keep_busy(600, Who("restic", "backup.service"))
    scene.machine.wait(200)
    scene.touch(Who("vim"), then=5)
    found = scene.culprits()
    assert (found["ls"].metadata_wakes, found["ls"].saved_wh[-1] < 0.1) == (1, True)
    assert found["ffmpeg (container cam)"].saved_wh[-1] == wh(1200 - 114)  # less the timeout and a stop
    assert found["restic (backup.service)"].saved_wh[-1] == wh(600)


def test_two_programs_that_keep_the_disk_busy_together_cost_nothing_alone(scene):
    scene.touch(LS, then=200)
    scene.keep_busy(900, RECORDER, Who("torrent", "torrent.service"))
    scene.machine.wait(200)
    scene.touch(LS, then=5)
    found = scene.culprits()
    assert [found[name].saved_wh[-1] for name in ("ffmpeg (container cam)", "torrent (torrent.service)")] == [0, 0]


@pytest.mark.parametrize(
    ("cdb", "lead_s", "waker"), [(SMART, 2.0, "smartctl"), (SMART, -0.3, "mpv"), (POWER_CHECK, 0.1, "mpv")]
)
def test_a_wake_is_the_commands_if_that_had_begun_the_spin_up_when_the_reader_came(machine, cdb, lead_s, waker):
    """Case 75."""
    scene, smartctl = Scene(machine, spin_up_s=10.0), Who("smartctl", "dashboard.service")
    scene.touch(LS, then=200)
    at_s = machine.host.time_s + 5
    machine.host.at(at_s - lead_s, lambda: scene.tracer.tell("/dev/sda", "command", smartctl, cdb))
    machine.host.at(at_s + 8, lambda: scene.tracer.tell("/dev/sda", "command", smartctl, cdb, True))
    if waker == "smartctl":
        machine.host.at(at_s - lead_s, lambda: scene.disk.command(by="smartctl") or scene.disk.start("smartctl"))
    machine.wait(5)
    scene.touch(Who("mpv"), then=30)
    assert machine.status(scene.disk)["wakes"] == {waker: 1}
    assert {one.program: one.wakes for one in scene.culprits().values()} == {"smartctl": 0, "mpv": 0, waker: 1}


@pytest.mark.parametrize(("names_disk", "name"), [(None, "cam"), ("/dev/sda", "cam"), ("/dev/sdb", "abababababab")])
def test_a_removed_container_keeps_its_name_unless_reading_that_could_have_woken_a_disk(machine, names_disk, name):
    machine.disk("sdb")
    scene = Scene(machine)
    scene.tracer.names_disk = names_disk
    scene.touch(LS, then=200)
    scene.keep_busy(5, RECORDER)
    del scene.tracer.containers[BOX]
    machine.wait(10)
    assert [one.container for one in scene.culprits().values()] == [name]


def test_a_small_file_that_is_read_after_several_cold_lookups_is_no_listing(scene):
    scene.touch(LS, then=200)
    lookups = [Read(80_000 * table + 8 * block, 8, not block, bool(block)) for table in range(6) for block in range(33)]
    for read in (*lookups, Read(9_000_000, 64, ahead=True)):
        scene.tracer._seen.append(Sighting(scene.machine.host.now_s(), "/dev/sda", "read", Who("cat"), read=read))
    scene.machine.use(scene.disk, then=10)
    assert scene.culprits()["cat"].kinds == ["read"]


def test_the_flush_before_the_stop_is_not_taken_for_the_request_that_ends_a_very_short_sleep(machine):
    scene, smartctl, cdb = Scene(machine, spin_up_s=10.0), Who("smartctl", "dashboard.service"), ata_cdb(0xB0, 0xD0)
    scene.touch(LS, then=50)
    scene.disk.on_stop = lambda: scene.tracer.tell("/dev/sda", "write", OURSELVES)
    while machine.status(scene.disk)["state"] != "standby":
        machine.wait(0.1)
    scene.tracer.tell("/dev/sda", "command", smartctl, cdb)
    scene.disk.command(by="smartctl")
    scene.disk.start("smartctl")
    machine.wait(0.3)
    scene.touch(Who("mpv"), then=30)
    assert machine.status(scene.disk)["wakes"] == {"smartctl": 1}
