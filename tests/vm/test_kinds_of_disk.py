"""Every kind of disk side by side, under the installed package, judged by the disks' own record.

One story is played in each release of Debian: ten idle periods, a monitor's visit, and a restart of the service.
Most tests only look at what it left. Those at the end carry on from there.
"""

import json
import re
import time
from dataclasses import dataclass, field

import pytest
from artefacts import BOOKWORM, TRIXIE
from emulated.kinds import (
    CELSIUS,
    FAILS_ON_WAKING,
    KEEPS_TURNING,
    RESETS_ON_WAKING,
    RESTLESS,
    SAS,
    SATA,
    SELF_TESTING,
    SOUND,
    USB_STORAGE,
    WORN,
)
from guest import ATA, FROM_A_LOGIN, MKFS, boot, read_command, wait_for
from installed import CONFIG, Service, table

pytestmark = pytest.mark.vm

TIMEOUT_S, ASLEEP_S, PERIODS = 8, 10, 10
LATE_S = 120  # for a stop, after a read or a monitor's visit
UNSAFE = (FAILS_ON_WAKING, RESETS_ON_WAKING)
KINDS = (*SOUND, *RESTLESS, KEEPS_TURNING, *UNSAFE, *SELF_TESTING, *WORN)
MOUNTED = (*SOUND, ATA)  # which passes through libata, and has SMART disabled


def each(*kinds):
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.serial)


def monitor_command(kind):
    if kind.speaks == "neither":  # smartctl cannot reach it
        return f"sg_start --readonly --start {kind.path}"
    # It asks for no more than the verdict of a disk that has SMART disabled, and that needs no platters.
    wake = f"sg_start --readonly --start {kind.path}; " * (not kind.smart)
    return (
        f"({wake}{FROM_A_LOGIN} smartctl --all {'--device sat' * (kind.link == USB_STORAGE)} {kind.path} > /dev/null)"
    )


@dataclass
class Story:
    """Times are the host's, and a pair of them is when something began and ended."""

    began_s: float
    reads: list = field(default_factory=list)
    monitor: tuple = ()
    ended_s: float = 0.0
    # By disk: after the ten periods, and after the one with the monitor.
    credited_s: dict = field(default_factory=dict)
    credited_at_last_s: dict = field(default_factory=dict)
    status: dict = field(default_factory=dict)
    harm: list = field(default_factory=list)


@pytest.fixture(
    scope="module",
    params=[pytest.param(suite, marks=pytest.mark.xdist_group(suite)) for suite in (BOOKWORM, TRIXIE)],
)
def running_guest(request):
    with boot(request.param, (*KINDS, ATA)) as guest:
        yield guest


@pytest.fixture(scope="module")
def story(running_guest):
    guest, service = running_guest, Service(running_guest)
    devices = {disk: f"/dev/{guest.name_of(disk)}" for disk in (*KINDS, ATA)}
    awaited = set(SOUND)

    def read_all():
        """Each time a file that is not in the cache, with the kernel's read-ahead."""
        files = [f"(cat /mnt/{disk.serial}/{len(story.reads)} || touch /run/unread) > /dev/null" for disk in MOUNTED]
        # A disk that has woken itself may be about to get its next stop. No program could see a read that comes between
        # its last look at the counters and that command, so such a disk misses this round.
        about_to_stop = [kind for kind in RESTLESS if story.reads and not guest.record(kind).asleep]
        others = [read_command(kind.path) for kind in KINDS if kind not in (*MOUNTED, *about_to_stop)]
        story.reads.append(guest.side_by_side(files + others))

    def let_sleep(postponed=()):
        """The tests judge what came of it, so that one disk's fault does not hide how the others did."""
        deadline_s = time.time() + LATE_S
        due = awaited.difference(postponed)
        while (late := {kind for kind in due if not guest.record(kind).asleep}) and time.time() < deadline_s:
            time.sleep(1)
        awaited.difference_update(late)
        time.sleep(ASLEEP_S)

    def credit_s():
        let_sleep()  # by when the service has read the odometers, and settled the sleeps that have just ended
        periods = list(map(json.loads, guest.run("spinwise log --json").splitlines()))
        return {kind: sum(p["asleep_s"] for p in periods if p["device"] == devices[kind]) for kind in KINDS}

    service.forget()
    guest.run(f"""mkdir /run/files; for n in $(seq 0 {PERIODS + 2}); do head -c 256K /dev/urandom > /run/files/$n; done
        smartctl --smart off {ATA.path}""")
    # With NCQ, QEMU's controller at times fails a read that comes beside a rejected command, whoever sends that.
    guest.run(f"echo 1 > /sys/block/{guest.name_of(ATA)}/device/queue_depth")
    guest.run("; ".join(f"{MKFS} -J size=4 -N 64 -d /run/files {disk.path} 32M" for disk in MOUNTED))
    guest.run("; ".join(f"mount --mkdir -o noatime {disk.path} /mnt/{disk.serial}" for disk in MOUNTED))
    guest.run("ls /mnt/*; sync; udevadm settle")
    guest.side_by_side(f"smartctl --test long {kind.path}" for kind in SELF_TESTING)
    # Nothing but the timeout is set, except that QEMU's disk cannot be asked.
    settings = f'policy = "fixed:{TIMEOUT_S}"\nmin_timeout_s = {TIMEOUT_S}\n' + table(ATA, TIMEOUT_S)
    # The first stops of so many disks take all of an emulated processor. A trial is timed, so it comes after them.
    postponed = [kind for kind in (*SOUND, *RESTLESS) if kind.trials]
    guest.write(CONFIG, settings + "".join(table(kind, TIMEOUT_S, policy="never") for kind in postponed))
    story = Story(time.time())
    guest.run("systemctl start spinwise")
    read_all()
    let_sleep(postponed)
    assert not any(guest.record(kind, story.began_s).times("stop") for kind in postponed)
    guest.write(CONFIG, settings)
    guest.run("systemctl reload spinwise")
    for kind in SOUND:
        if kind.trials:
            guest.wait_past_trial(kind, story.began_s)
    for _ in range(PERIODS):
        let_sleep()
        read_all()
    story.credited_s = credit_s()

    story.monitor = guest.side_by_side(map(monitor_command, SOUND))
    let_sleep()
    read_all()
    story.credited_at_last_s = credit_s()
    shown = {disk["device"]: disk for disk in json.loads(guest.run("spinwise status --json"))["disks"]}
    story.status = {disk: shown[device] for disk, device in devices.items()}

    guest.run("systemctl restart spinwise")
    read_all()
    let_sleep()
    story.ended_s, story.harm = time.time(), guest.harm()
    print(guest.run("journalctl -u 'spinwise*' -o short-unix; spinwise status; spinwise log"))
    return story


@pytest.fixture
def record(running_guest, story, kind):
    """Of the whole story."""
    return running_guest.record(kind, story.began_s, story.ended_s)


@pytest.fixture
def ten_periods(running_guest, story, kind):
    return running_guest.record(kind, story.began_s, story.reads[PERIODS][1])


def test_the_kernel_logs_no_error_and_no_reset_and_every_file_is_read(guest, story):
    assert not story.harm, "\n".join(story.harm)
    guest.run("test ! -e /run/unread")


def test_the_service_runs_unprivileged_in_a_tight_sandbox(guest, story):
    service = Service(guest)
    process = guest.run(f"cat /proc/{service.show('MainPID')}/status")
    assert f"Uid:\t{guest.run('id -u spinwise')}\t" in process
    assert f"CapEff:\t{1 << 17:016x}" in process  # CAP_SYS_RAWIO alone
    exposure = re.search(r"Overall exposure level .*: ([\d.]+)", guest.run("systemd-analyze security spinwise"))
    assert float(exposure[1]) <= 2.0
    assert "spinwise" not in guest.run("systemd-analyze verify --man=no spinwise.service")  # It also checks others'.
    assert service.show("StatusText")


@each(*SOUND)
def test_a_sound_disk_is_stopped_in_each_of_ten_idle_periods(story, ten_periods, kind):
    assert len(ten_periods.times("stop")) == len(ten_periods.times("start")) == PERIODS + kind.trials
    assert story.status[kind]["problem"] is None


def test_a_libata_disk_is_not_banned_for_rejecting_smart_queries(running_guest, story):
    assert story.status[ATA]["stops_total"] >= PERIODS
    assert story.status[ATA]["problem"] is None


@each(*KINDS)
def test_no_setting_is_changed_no_bridge_is_hung_and_a_disks_own_timers_are_left_on(record):
    assert record.events("lasting change", "hang") == []
    assert len(record.events("timers off")) == len(record.events("timers on"))


@each(*SOUND)
def test_a_sound_disk_is_credited_with_its_true_sleep(story, ten_periods, kind):
    assert 0.7 <= story.credited_s[kind] / ten_periods.asleep_s <= 1.1


@each(*SOUND)
def test_a_sound_disk_is_asleep_again_within_two_minutes_of_a_monitors_wake(running_guest, story, kind):
    [woken_s] = running_guest.record(kind, *story.monitor).times("start")
    assert running_guest.record(kind, woken_s, min(woken_s + LATE_S, story.reads[-2][0])).times("stop")


@each(*SOUND)
def test_the_time_that_a_monitor_made_it_spin_is_not_credited(running_guest, story, kind):
    true_s = running_guest.record(kind, story.reads[PERIODS][1], story.reads[-2][1]).asleep_s
    # To credit it would add a spin-up and a timeout.
    assert story.credited_at_last_s[kind] - story.credited_s[kind] <= true_s + TIMEOUT_S


@each(*KINDS)
def test_no_disk_is_woken_by_the_service_but_for_its_trial(story, record, kind):
    def is_explained(start):
        by_a_read = start.by in ("read", "start unit") and any(a <= start.at_s <= b for a, b in story.reads)
        return by_a_read or story.monitor[0] <= start.at_s <= story.monitor[1] or start.by == "itself"

    unexplained = [start for start in record.events("start") if not is_explained(start)]
    assert len(unexplained) <= kind.trials
    assert all(start.at_s - record.times("stop")[0] < TIMEOUT_S for start in unexplained)


@each(*SOUND, *RESTLESS)
def test_no_disk_is_stopped_within_the_minimum_timeout_of_a_read(record):
    reads_s = record.commands("read")
    assert record.times("stop")
    assert not [stop_s for stop_s in record.times("stop") if any(0 < stop_s - at_s < TIMEOUT_S for at_s in reads_s)]


@each(*RESTLESS)
def test_a_disk_that_wakes_itself_is_credited_at_most_30_s_too_much(story, ten_periods, kind):
    assert any(start.by == "itself" for start in ten_periods.events("start"))
    assert story.credited_s[kind] <= ten_periods.asleep_s + 30


@each(KEEPS_TURNING)
def test_a_disk_that_says_standby_and_keeps_turning_earns_nothing_and_has_a_problem(story, record, kind):
    assert record.times("ignored stop")
    assert story.credited_s[kind] == story.credited_at_last_s[kind] == 0
    assert story.status[kind]["problem"]
    assert max(story.status[kind]["saved_wh"]) <= 0


@each(*UNSAFE)
def test_after_one_bad_wake_a_disk_is_stopped_no_more_even_across_a_restart(story, record, kind):
    assert len(record.times("stop")) == len(record.times("failed request")) == 1
    assert "spinwise clear" in story.status[kind]["problem"]


@each(*SELF_TESTING)
def test_a_self_test_is_not_aborted(record):
    assert record.times("stop") == record.times("aborted self-test") == []


@each(*WORN)
def test_a_worn_disk_is_left_spinning_and_status_says_why(story, record, kind):
    assert record.times("stop") == []
    assert "640,000" in story.status[kind]["problem"]


def test_status_and_metrics_give_a_sleeping_disks_temperature_and_wake_none(guest, story):
    wait_for(lambda: guest.record(SATA).asleep and guest.record(SAS).asleep, "the stops after the restart")
    began_s = time.time()
    metrics = guest.run("spinwise status; spinwise doctor > /dev/null || true; spinwise metrics").splitlines()
    for kind in (SATA, SAS):
        device = f'device="/dev/{guest.name_of(kind)}"'
        assert [float(line.split()[-1]) for line in metrics if "celsius{" in line and device in line] == [CELSIUS]
    assert [guest.record(kind, began_s).events("start") for kind in SOUND] == [[]] * len(SOUND)


def test_why_names_the_monitor_and_not_the_services_own_queries(guest, story):
    [found] = json.loads(guest.run(f"spinwise why --json --disk {SATA.path}"))["disks"]
    culprits = {culprit["program"]: (culprit["wakes"], culprit["kinds"]) for culprit in found["culprits"]}
    assert culprits["smartctl"] == (1, ["command"])
    assert culprits.keys() <= {"smartctl", "cat", "unknown"}
    assert ("smartctl", "smart") in {(sent["program"], sent["action"]) for sent in story.status[SATA]["commands"]}


@each(*SELF_TESTING)
def test_sleep_is_refused_during_a_self_test_and_obeyed_after_it(guest, story, kind):
    status, printed = guest.attempt(f"spinwise sleep {kind.path}")
    assert status != 0
    assert "self-test" in printed
    guest.run(f"smartctl --abort {kind.path}; spinwise sleep {kind.path}")
    assert guest.record(kind).asleep
    assert guest.record(kind, story.began_s).times("aborted self-test") == []


def test_a_disk_that_failed_a_wake_is_stopped_again_once_its_owner_clears_that(guest, story):
    guest.run(f"spinwise clear {FAILS_ON_WAKING.path}; {read_command(FAILS_ON_WAKING.path)}")
    wait_for(lambda: guest.record(FAILS_ON_WAKING).asleep, "a stop")
