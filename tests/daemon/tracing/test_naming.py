"""The real service on a simulated machine, with a simulated tracer."""

import json

import pytest
from disks import UAS
from machine import check_replay

from spinwise.analysis.blame.ranking import rank
from spinwise.analysis.report.findings import Findings
from spinwise.analysis.report.page import Page
from spinwise.daemon.host.simulated.firmware import ata_cdb
from spinwise.daemon.log.tally import MOST_PROGRAMS
from spinwise.daemon.protocols import scsi
from spinwise.daemon.tracing.simulated import SimulatedTracer
from spinwise.daemon.tracing.suspects import MOST_CAUSES
from spinwise.daemon.tracing.tracer import OURSELVES, Who
from spinwise.learner.records import Cause

BACKUP, EDITOR, KERNEL = Who("backup", "backup.service"), Who("editor"), None


class Scene:
    def __init__(self, machine):
        self.machine, self.disk = machine, machine.disk()
        self.tracer = SimulatedTracer(machine.host.now_s)
        self.tracer.tops["/dev/sda"] = frozenset({"luks"})
        machine.start(tracer=self.tracer)
        self.touch(EDITOR, then=200)

    def tell(self, who, kind, device="/dev/sda", then=0.0):
        self.tracer.tell(device, kind, who)
        self.machine.wait(then)

    def touch(self, who, kind="read", then=5.0):
        self.tracer.tell("/dev/sda", kind, who)
        self.machine.use(self.disk, then, reads=int(kind == "read"), writes=int(kind == "write"))

    def causes(self):
        return self.machine.log(self.disk)[-1].causes

    def wakes(self):
        lines = self.machine.dirs.spool.read_text().splitlines()
        return json.loads(json.loads([line for line in lines if line.startswith('["disks"')][-1])[8])["wakes"]

    def ranking(self, days=7):
        return {culprit.program: culprit for culprit in rank(self.machine.history(self.disk), days).culprits}


@pytest.fixture
def scene(machine):
    return Scene(machine)


def test_the_first_of_a_burst_woke_the_disk_and_the_others_took_part(scene):
    scene.touch(BACKUP, then=0.5)
    scene.touch(EDITOR, "write")
    assert scene.causes() == (Cause(*BACKUP, "read", True), Cause(*EDITOR, "write", False))
    scene.touch(EDITOR)
    assert scene.wakes() == {"backup": 1}
    assert {name: (c.wakes, c.kept_awake) for name, c in scene.ranking().items()} == {
        "backup": (1, 0),
        "editor": (0, 2),
    }
    check_replay(scene.machine.history(scene.disk))


def test_each_part_of_a_buffered_write_is_put_down_to_its_writer_but_not_a_write_long_after(scene):
    scene.tell(EDITOR, "dirty", then=5)
    scene.touch(KERNEL, "write", then=30)
    assert scene.causes() == (Cause(*EDITOR, "write", True),)
    scene.tell(KERNEL, "dirty")
    scene.touch(KERNEL, "write", then=10)
    assert scene.causes() == (Cause(*EDITOR, "write", True),)
    scene.tell(BACKUP, "dirty", then=5)
    scene.touch(KERNEL, "write", then=300)
    assert scene.causes() == (Cause(*BACKUP, "write", True),)
    scene.touch(KERNEL, "write")
    assert (scene.causes(), scene.wakes()) == ((), {"editor": 1, "unknown": 1})


def test_a_write_is_followed_down_through_luks_and_one_that_goes_to_another_disk_is_not(scene):
    scene.tell(EDITOR, "write", "luks", then=10)
    scene.tell(BACKUP, "write", "luks")
    scene.touch(KERNEL, "write", then=100)
    assert scene.causes() == (Cause(*BACKUP, "write", True),)
    scene.tell(EDITOR, "dirty", "luks", then=5)
    scene.tell(KERNEL, "write", "luks")
    scene.touch(KERNEL, "write")
    assert scene.causes() == (Cause(*EDITOR, "write", True),)


@pytest.mark.parametrize("top", ["/dev/sda", "luks"])
def test_the_metadata_that_write_back_reads_first_is_part_of_the_write(scene, top):
    scene.tell(EDITOR, "dirty", top, then=5)
    scene.tell(KERNEL, "metadata", top)
    scene.touch(KERNEL, then=8)  # md drops the mark from what it hands down.
    scene.tell(KERNEL, "write", top)
    scene.touch(KERNEL, "write", then=200)
    assert (scene.causes(), scene.wakes()) == ((Cause(*EDITOR, "write", True),), {"editor": 1})


def test_the_parity_that_an_array_reads_first_is_part_of_the_write(scene):
    scene.tell(BACKUP, "write", "luks")
    scene.touch(KERNEL)
    assert (scene.causes(), scene.wakes()) == ((Cause(*BACKUP, "write", True),), {"backup": 1})


def test_metadata_that_the_kernel_reads_after_a_write_has_ended_is_not_the_writers(scene):
    scene.tell(EDITOR, "dirty", then=5)
    scene.touch(KERNEL, "write", then=30)
    scene.tell(KERNEL, "metadata")
    scene.touch(KERNEL)
    assert scene.causes() == ()


def test_a_later_program_is_not_blamed_for_a_wake_whose_cause_is_unknown(scene):
    scene.tell(EDITOR, "dirty")
    scene.touch(KERNEL, then=0.5)
    scene.touch(BACKUP)
    assert (scene.causes(), scene.wakes()) == ((Cause(*BACKUP, "read", False),), {"unknown": 1})


def test_the_services_own_writes_and_commands_are_nobody_elses(scene):
    scene.tell(OURSELVES, "command", then=20)
    scene.touch(BACKUP, then=0.5)
    scene.tell(OURSELVES, "dirty")
    scene.touch(KERNEL, "write")
    assert scene.causes() == (Cause(*BACKUP, "read", True),)
    scene.touch(KERNEL, "write")
    assert scene.causes() == (Cause(*OURSELVES, "write", True),)


@pytest.mark.parametrize("pollers", [["smartctl"], ["smartctl", "udisksd"]])
def test_a_command_is_blamed_only_if_no_other_can_have_woken_the_disk(scene, pollers):
    scene.tell(Who("earlier"), "command", then=30)
    for name in pollers:
        scene.tell(Who(name), "command")
    scene.disk.monitor()
    scene.machine.wait(20)
    alone = len(pollers) == 1
    assert scene.wakes() == {"smartctl" if alone else "unknown": 1}
    found = scene.ranking()
    assert [(found[name].wakes, found[name].polls) for name in ("earlier", "smartctl")] == [(0, 1), (alone, not alone)]


@pytest.mark.parametrize("units", [("poll.service", ""), ("", "poll.service")])
def test_a_monitor_that_has_ended_before_its_last_command_is_read_is_still_one_sender(scene, units):
    for unit in units:
        scene.tell(Who("smartctl", unit), "command")
    scene.disk.monitor()
    scene.machine.wait(20)
    assert scene.causes() == (Cause("smartctl", "poll.service", "command", True),)


def test_a_long_burst_is_only_sampled(scene):
    traced = []

    def copy():
        for _ in range(1200):
            traced.append(bool(scene.tracer.devices or scene.tracer.caches))
            for _ in range(200 * traced[-1]):
                scene.tracer.tell("/dev/sda", "read", BACKUP)
            scene.machine.host.use(scene.disk)
            yield 0.5

    scene.machine.host.play(copy())
    scene.machine.wait(605)
    assert 10 <= sum(traced) < 0.05 * len(traced)
    assert scene.causes() == (Cause(*BACKUP, "read", True, pytest.approx(600, abs=2)),)
    scene.touch(EDITOR)
    assert scene.causes() == (Cause(*EDITOR, "read", True),)


def test_a_flood_in_the_cache_does_not_hide_the_write_that_follows(scene):
    for _ in range(1000):
        scene.tell(BACKUP, "dirty")
    scene.machine.wait(2)
    assert not scene.tracer.caches
    scene.touch(KERNEL, "write")
    assert scene.causes() == (Cause(*BACKUP, "write", True),)
    assert scene.tracer.caches


def test_rows_and_metrics_stay_bounded_however_many_programs_there_are(scene):
    for round_ in range(MOST_PROGRAMS + 5):
        for number in range(30):
            scene.touch(Who(f"job-{round_}-{number}"), then=0.0)
        scene.machine.wait(4000)
    assert len(scene.causes()) == MOST_CAUSES
    assert (len(scene.wakes()), scene.wakes()["other"]) == (MOST_PROGRAMS + 1, 5)


def test_with_trace_false_no_name_is_kept_anywhere_and_why_says_so(scene):
    machine, secret = scene.machine, Who("secret", "secret.service")
    machine.reload(trace=False)
    scene.tracer.tell("/dev/sda", "command", secret, ata_cdb(0xB0, 0xD0))
    scene.tracer.tell("/dev/sda", "command", secret, ata_cdb(0xB0, 0xD0), ok=True)
    machine.wait(5)
    scene.tell(secret, "dirty", then=30)
    scene.touch(KERNEL, "write", then=4000)
    scene.touch(secret, then=4000)
    assert "trace = false" in machine.status()["not_tracing"]
    assert "secret" not in json.dumps(machine.service.status(private=True))
    machine.stop()
    files = [path for folder in machine.dirs for path in folder.rglob("*") if path.is_file()]
    assert any(b"editor" in path.read_bytes() or b"unknown" in path.read_bytes() for path in files)
    assert not [path for path in files if b"secret" in path.read_bytes()]
    assert list(scene.ranking()) == ["unknown"]


def test_with_trace_false_another_programs_stop_is_still_seen(machine):
    disk = machine.disk(**UAS)
    machine.config = {"trace": False, "policy": "fixed:3000"}
    machine.start()
    machine.use(disk, then=100)
    disk.foreign(scsi.STOP.cdb, by="sg_start")
    machine.wait(30)
    [shown] = machine.service.status(private=True)["disks"]
    assert [(sent["program"], sent["action"]) for sent in shown["commands"]] == [("unknown", "stop")]


def test_a_job_that_keeps_the_disk_awake_is_first_with_its_period_and_what_it_costs(scene):
    for visit in range(90):
        scene.touch(Who("poller"), then=40)
        if visit == 45:
            scene.touch(BACKUP, then=0)  # in one burst with the next visit, which therefore stays
    scene.touch(EDITOR)
    found = scene.ranking()
    poller = found["poller"]
    assert next(iter(found)) == "poller"
    assert (poller.wakes, poller.kept_awake, poller.every_s) == (1, 89, pytest.approx(40, abs=1))
    # It would sleep through the 3,600 s but for one more timeout and stop. Its size is unknown, so both profiles.
    assert poller.more_stops == 1
    assert poller.saved_wh == pytest.approx([(3600 - 60 - 54) * watts / 3600 for watts in (0.35, 5.51)], rel=0.005)
    assert found["backup"].saved_wh == [0, 0]
    assert scene.ranking(days=400 / 86_400)["poller"].kept_awake == pytest.approx(10, abs=1)


def test_a_hostile_name_stays_text_in_the_terminal_and_the_page(scene, spinwise):
    scene.touch(Who("\x1b[2J<img>[b]", "<script>.service"), then=100)
    scene.touch(EDITOR)
    made = Page()
    made.add(Findings.of_log(scene.machine.history(scene.disk)))
    page = made.html([])
    assert r"\x1b[2J&lt;img&gt;[b]" in page
    assert "&lt;script&gt;.service" in page
    scene.machine.stop()
    dirs = ("--state-dir", scene.machine.dirs.state, "--runtime-dir", scene.machine.dirs.runtime)
    for command in ("why", "report"):
        printed = spinwise(command, *dirs).stdout
        assert r"\x1b[2J<img>[b]" in printed
        assert "\x1b" not in printed
    assert json.loads(spinwise("why", "--json", *dirs).stdout)["not_tracing"] == "the service is not running"


def test_a_plain_run_records_no_names_and_says_why(machine):
    machine.untraced()
    disk = machine.disk()
    machine.start()
    machine.use(disk, then=100)
    machine.use(disk, then=5)
    assert "systemd unit" in machine.status()["not_tracing"]
    assert [(c.program, c.wakes) for c in rank(machine.history(disk)).culprits] == [("unknown", 1)]
