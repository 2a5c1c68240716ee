"""SAS disks that do not wake cleanly from the standby condition, and wakes that do harm.

One story is played, through ext4 and md, and judged by the disks' own record and the kernel's log.
"""

import json
import os
import time
from types import SimpleNamespace

import pytest
from artefacts import TRIXIE
from emulated.kinds import FAILS_ON_WAKING, NEEDS_A_START, SATA, SATA_ON_SAS, SHORT_OF_POWER
from guest import MKFS, boot, read_command, wait_for
from installed import CONFIG, Service

pytestmark = [pytest.mark.vm, pytest.mark.xdist_group("trials")]

TIMEOUT_S, STOPS = 6, 5
SAS_DISKS = (NEEDS_A_START, *SHORT_OF_POWER)
SURVIVOR, DROPPED = FRAIL_MIRROR = SATA._replace(spin_up_s=2), FAILS_ON_WAKING._replace(spin_up_s=2)
POLLED = SATA_ON_SAS  # its 15 s are more than drivetemp waits
DISKS = (*SAS_DISKS, *FRAIL_MIRROR, POLLED)


@pytest.fixture(scope="module")
def running_guest():
    with boot(TRIXIE, DISKS) as guest:
        yield guest


def make_mirror(guest, name, members):
    paths = " ".join(kind.path for kind in members)
    guest.run(f"mdadm --create {name} --run --assume-clean --bitmap none --level 1 --raid-devices 2 --size 64M {paths}")


@pytest.fixture(scope="module")
def story(running_guest):
    guest, service = running_guest, Service(running_guest)
    if "GUEST" in os.environ:
        service.use_working_tree()
    service.forget()
    make_mirror(guest, "/dev/md0", SHORT_OF_POWER)
    make_mirror(guest, "/dev/md1", FRAIL_MIRROR)
    mounts = {"alone": NEEDS_A_START.path, "mirror": "/dev/md0"}
    guest.run(f"mkdir -p /run/files; for n in $(seq 0 {STOPS}); do head -c 256K /dev/urandom > /run/files/$n; done")
    for name, path in mounts.items():
        guest.run(f"{MKFS} -J size=4 -N 64 -d /run/files {path} 32M; mount --mkdir -o noatime {path} /mnt/{name}")
    guest.run("ls /mnt/*; sync; udevadm settle")
    guest.write(CONFIG, f'policy = "fixed:{TIMEOUT_S}"\nmin_timeout_s = {TIMEOUT_S}\n')
    began_s = time.time()
    guest.run("systemctl start spinwise")
    guest.side_by_side(read_command(kind.path) for kind in DISKS)

    def wait_for_stops(kinds, count):
        records = lambda: (guest.record(kind, began_s) for kind in kinds)  # noqa: E731
        wait_for(lambda: all(len(each.times("stop")) >= count and each.asleep for each in records()), f"stop {count}")
        time.sleep(3)

    wait_for_stops(FRAIL_MIRROR, 1)
    guest.run("dd if=/dev/zero of=/dev/md1 bs=4k count=1 oflag=direct status=none")
    for number in range(STOPS):
        wait_for_stops(SAS_DISKS, number + 3)  # the first two are the trials of the standby condition and runtime PM
        # A write goes to both members of the mirror at once.
        guest.run(f"""cmp /mnt/alone/{number} /run/files/{number} & reader=$!
            cp /run/files/0 /mnt/mirror/new{number}; sync -f /mnt/mirror; wait $reader""")
        guest.run(f"cmp /mnt/mirror/{number} /run/files/{number}; {read_command('/dev/md1')}")
    shown = {disk["device"]: disk for disk in json.loads(guest.run("spinwise status --json"))["disks"]}
    print(guest.run("journalctl -u 'spinwise*' -o short-unix; spinwise status; cat /proc/mdstat"))
    yield SimpleNamespace(
        status={kind: shown[f"/dev/{guest.name_of(kind)}"] for kind in DISKS},
        record={kind: guest.record(kind, began_s) for kind in DISKS},
        harm=guest.harm(),
    )
    guest.run("systemctl stop spinwise; umount /mnt/alone /mnt/mirror; mdadm --stop /dev/md0 /dev/md1")


def test_the_kernel_logs_no_error_and_the_mirror_keeps_both_members(guest, story):
    assert story.harm == []
    assert guest.run("cat /sys/block/md0/md/degraded") == "0"


@pytest.mark.parametrize("kind", SAS_DISKS, ids=lambda kind: kind.serial)
def test_a_disk_that_fails_its_trial_gets_that_stop_only_once_and_then_sleeps_by_runtime_pm(story, kind):
    stops = [event.by for event in story.record[kind].events("stop")]
    assert (stops[0], set(stops[1:]), len(stops) >= STOPS + 2) == ("standby condition", {"stop unit"}, True)
    assert (story.status[kind]["problem"], story.status[kind]["route"]) == (None, "runtime-pm")


def test_the_only_read_that_a_disk_refuses_is_the_trials_own(story):
    assert story.record[NEEDS_A_START].times("refused request") == []
    [refused_s] = [at_s for kind in SHORT_OF_POWER for at_s in story.record[kind].times("refused request")]
    assert refused_s < min(story.record[kind].times("stop")[1] for kind in SHORT_OF_POWER)


def test_a_mirror_that_loses_a_member_at_a_wake_is_not_stopped_again_and_status_says_so(guest, story):
    assert guest.run("cat /sys/block/md1/md/degraded") == "1"
    assert [len(story.record[kind].times("stop")) for kind in FRAIL_MIRROR] == [1, 1]
    assert all("spinwise clear" in story.status[kind]["problem"] for kind in FRAIL_MIRROR)


def test_a_disk_whose_wake_makes_drivetemps_command_time_out_is_not_stopped_again(guest, story, undo):
    service, sensor = Service(guest), f"/sys/block/{guest.name_of(POLLED)}/device/hwmon/*/temp1_input"
    guest.run(f"{read_command(POLLED.path)}; modprobe drivetemp")
    undo("modprobe -r drivetemp")
    wait_for(lambda: guest.record(POLLED).asleep, "a stop")
    service.wait_for_status(POLLED, "state", "standby")
    woken_s = time.time()
    guest.attempt(f"cat {sensor}")
    service.wait_for_status(POLLED, "problem", "timed out or was reset")
    guest.run(read_command(POLLED.path))
    time.sleep(3 * TIMEOUT_S)
    assert guest.record(POLLED, woken_s).times("stop") == []
    assert guest.harm()  # the kernel's own account of the timeout
