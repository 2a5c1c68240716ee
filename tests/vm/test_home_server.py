"""File systems on disks that keep a power state: their names, jobs that wait for them, and a log that lies on one."""

import json
import time

import pytest
from artefacts import BOOKWORM
from emulated.kinds import SAS, SAS_NO_END_DEVICE, SATA_ON_SAS
from guest import MKFS, boot, read_command, wait_for
from installed import CONFIG, STATE, table

pytestmark = [pytest.mark.vm, pytest.mark.xdist_group("home")]

DISK, OTHER, THIRD = DISKS = [kind._replace(spin_up_s=4) for kind in (SATA_ON_SAS, SAS, SAS_NO_END_DEVICE)]
HOUR_S = 3600


@pytest.fixture(scope="module")
def running_guest():
    with boot(BOOKWORM, DISKS) as guest:
        guest.run("systemctl enable spinwise")  # for the reboots
        yield guest


def mount(guest, undo, place, options="noatime"):
    guest.run(f"{MKFS} {DISK.path}; udevadm settle; mount --mkdir -o {options} {DISK.path} {place}; sync")
    undo(f"umount {place} || true; wipefs -aq {DISK.path}; udevadm settle")


def see_asleep(guest, service, *kinds):
    for kind in kinds:
        wait_for(lambda kind=kind: guest.record(kind).asleep, f"{kind.serial} to stop")
        service.wait_for_status(kind, "state", "standby")
    return time.time()


def test_every_name_finds_the_disks_beneath_it_and_wakes_none(guest, service, undo):
    part = f"{DISK.path}-part1"
    guest.run(f"""echo , | sfdisk -q {DISK.path}; udevadm settle; echo secret > /run/key
        cryptsetup luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000 {part} /run/key
        cryptsetup open --key-file /run/key {part} vault; vgcreate -q pool /dev/mapper/vault
        lvcreate -qy -n data -L 64M pool; {MKFS} -L photos /dev/pool/data
        mount --mkdir -o noatime /dev/pool/data /srv/photos; mkdir /srv/photos/2020
        mdadm --create /dev/md0 --run --level 0 --raid-devices 2 {OTHER.path} {THIRD.path}; {MKFS} -L films /dev/md0
        echo 'LABEL=films /srv/films ext4 noauto' > /etc/fstab; mkdir -p /srv/films; udevadm settle
        umount /srv/photos; mount -o noatime /dev/pool/data /srv/photos; sync""")
    undo(f"""umount /srv/photos; : > /etc/fstab; udevadm settle; vgchange -an pool; cryptsetup close vault
        mdadm --stop /dev/md0; wipefs -aq {part} {OTHER.path} {THIRD.path}; wipefs -aq {DISK.path}; udevadm settle""")
    uuid = guest.run("lsblk -no UUID /dev/pool/data")
    # Nothing has looked at 2020 since the mount, so to do so would wake the disk.
    of_disk = ["/srv/photos", "/srv/photos/2020", part, "/dev/mapper/vault", "/dev/pool/data"]
    of_disk += ["/dev/disk/by-label/photos", f"/dev/disk/by-uuid/{uuid}"]
    of_array = ["/dev/md0", "/dev/disk/by-label/films", "/srv/films"]

    def states(names):
        return guest.run(f"for name in {' '.join(names)}; do spinwise is-awake $name || true; done").split("\n")

    service.start(*(table(kind, HOUR_S) for kind in DISKS))
    guest.side_by_side(read_command(kind.path) for kind in DISKS)
    guest.wait_until("spinwise sleep /dev/pool/data")  # which is refused for a while after a write
    asleep_s = see_asleep(guest, service, DISK)
    assert states(of_disk + of_array) == ["standby"] * len(of_disk) + ["spinning"] * len(of_array)
    guest.run("spinwise sleep /dev/md0")  # which first wakes these SAS disks once, for their trial
    array_asleep_s = see_asleep(guest, service, OTHER, THIRD)
    assert [len(guest.record(kind, asleep_s).events("start")) for kind in DISKS] == [0, 1, 1]
    assert states(of_array) == ["standby"] * len(of_array)

    guest.write(CONFIG, '[disk."/dev/disk/by-label/photos"]\nmanage = false\n')
    guest.run("systemctl reload spinwise")
    assert [bool(service.status(kind)) for kind in DISKS] == [False, True, True]
    assert [guest.record(kind, array_asleep_s).events("start") for kind in DISKS] == [[], [], []]


def test_a_disk_that_is_excluded_by_a_mount_point_in_home_is_let_go_once_it_is_mounted_there(guest, service, undo):
    guest.write(CONFIG, '[disk."/home/alice/disk"]\nmanage = false\n')
    guest.run("systemctl start spinwise")
    service.wait_for_status(DISK, "state")
    mount(guest, undo, "/home/alice/disk")
    wait_for(lambda: not service.status(DISK), "the disk to be left alone")
    assert service.status(OTHER)


def test_the_shipped_drop_in_makes_a_timers_job_wait_for_the_disk_and_events_tells_of_it(guest, service, undo):
    mount(guest, undo, "/srv/data")
    units = "/run/systemd/system"
    guest.write(f"{units}/job.service", "[Service]\nType=oneshot\nUser=alice\nExecStart=touch /tmp/ran\n")
    guest.write(f"{units}/job.timer", "[Timer]\nOnActiveSec=1\nAccuracySec=1ms\n")
    guest.run(f"install -Dm644 -t {units}/job.service.d /usr/share/doc/spinwise/examples/when-awake.conf")
    undo(f"systemctl stop job.timer job; rm -rf {units}/job.* /tmp/ran")
    service.start(table(DISK, 10))
    guest.run("systemd-run --unit listener -p StandardOutput=truncate:/run/events spinwise events --json")
    undo("systemctl stop listener")
    guest.run(read_command(DISK.path))
    asleep_s = see_asleep(guest, service, DISK)

    guest.run("systemctl daemon-reload; systemctl start job.timer")
    guest.wait_until("pgrep -f 'when-[a]wake'")
    time.sleep(20)
    assert guest.run("systemctl show --value -p SubState job; test ! -e /tmp/ran") == "condition"
    assert guest.record(DISK, asleep_s).events("start") == []
    guest.run(f"cp /bin/dd /tmp/player; /tmp/player {read_command(DISK.path).removeprefix('dd')}")
    guest.wait_until("rm /tmp/ran")

    def last_events():
        return [json.loads(line) for line in guest.run("cat /run/events").splitlines() if line[0] == "{"][-2:]

    wait_for(lambda: [event["event"] for event in last_events()] == ["wake", "stop"], "a wake and a stop")
    wake, stop = last_events()
    assert (wake["cause"], wake["program"]) == ("request", "player")
    assert wake["device"] == stop["device"] == f"/dev/{guest.name_of(DISK)}"

    # A job that is waiting runs when the service dies.
    guest.run("systemctl start --no-block job")
    guest.wait_until("pgrep -f 'when-[a]wake'")
    guest.run("test ! -e /tmp/ran; systemctl stop spinwise")
    guest.wait_until("rm /tmp/ran")


def test_doctor_follows_a_cron_job_into_a_script_only_while_its_disk_spins(guest, service, undo):
    mount(guest, undo, "/mnt")
    guest.write("/mnt/poll", f"#!/bin/sh\nsmartctl -A {DISK.path}\n")
    guest.write("/etc/cron.d/poll", "*/5 * 1 1 * root poll\n")
    guest.write("/etc/udev/rules.d/69-timer.rules", 'ENV{NEVER}=="1", RUN+="/usr/sbin/hdparm -S 41 /dev/%k"\n')
    guest.run("chmod +x /mnt/poll; ln -s /mnt/poll /usr/local/bin/; sync; echo 2 > /proc/sys/vm/drop_caches")
    undo("rm /usr/local/bin/poll /etc/cron.d/poll /etc/udev/rules.d/69-timer.rules")
    service.start(table(DISK))
    guest.run(read_command(DISK.path))
    asleep_s = see_asleep(guest, service, DISK)

    def findings():
        found = json.loads(guest.run("spinwise doctor --json", status=1))
        return {finding["check"]: finding["what"] for finding in found["findings"]}

    assert "69-timer.rules, line 1" in (found := findings())["hdparm"]
    assert "smartctl" not in found
    assert guest.record(DISK, asleep_s).events("start") == []
    service.configure(table(DISK, HOUR_S))
    guest.run(f"systemctl reload spinwise; {read_command(DISK.path)}")
    service.wait_for_status(DISK, "state", "spinning")
    assert "/mnt/poll, line 2" in findings()["smartctl"]


def test_a_log_on_the_managed_disk_never_wakes_it_and_loses_nothing_in_a_clean_shutdown(guest, service, undo):
    # The kernel is told to write back at once, so that a late write would show within the test.
    mount(guest, undo, STATE, "commit=1")
    guest.run(f"""echo '{DISK.path} {STATE} ext4 x-systemd.device-timeout=10min' > /etc/fstab
        systemctl daemon-reload
        sysctl vm.dirty_expire_centisecs=100 vm.dirty_writeback_centisecs=100""")
    undo("systemctl stop spinwise; : > /etc/fstab; systemctl daemon-reload")
    began_s = time.time()
    service.start(table(DISK, 10), table(OTHER))
    guest.run(read_command(OTHER.path))
    guest.wait_past_trial(OTHER, began_s)
    guest.side_by_side(read_command(kind.path) for kind in (DISK, OTHER))
    asleep_s = see_asleep(guest, service, DISK)
    writes_s = guest.record(DISK).commands("write")
    assert guest.record(DISK).times("stop")[-1] >= writes_s[-1] + 10

    for _ in range(2):  # which gives the service rows that only its memory holds
        see_asleep(guest, service, OTHER)
        guest.run(read_command(OTHER.path))
    see_asleep(guest, service, OTHER)
    guest.run("spinwise status; systemctl restart spinwise")
    assert guest.record(DISK, asleep_s).events("start") == []
    stops = len(guest.record(OTHER, asleep_s).times("start"))
    slept_s = time.time() - guest.record(DISK).times("stop")[-1]
    identities = {kind: service.status(kind)["identity"] for kind in (DISK, OTHER)}
    budget_left = service.budget_left(OTHER)

    service.configure(table(DISK, HOUR_S), table(OTHER, HOUR_S))  # for the next boot, which must spend nothing
    guest.reboot()
    periods = list(map(json.loads, guest.run("spinwise log --all --json").splitlines()))
    of = {kind: [period for period in periods if period["identity"] == name] for kind, name in identities.items()}
    assert sum(period["stopped"] for period in of[OTHER]) >= stops + 1 == 3  # the last sleep had not ended
    assert max(period["asleep_s"] for period in of[DISK]) >= 0.7 * slept_s
    assert service.budget_left(OTHER) == pytest.approx(budget_left, abs=0.2)


def test_time_switched_off_fills_the_budget_once_the_clock_is_synchronised(guest, service):
    guest.synchronise_clock()
    service.start(table(DISK, cycles_per_day=2))
    for _ in range(2):
        guest.run(read_command(DISK.path))
        see_asleep(guest, service, DISK)
    guest.reboot()
    guest.run(f"date --set '+12 hours'; {read_command(DISK.path)}")  # as if it had been off for that long
    time.sleep(15)
    assert service.budget_left(DISK) < 0.1
    assert not guest.record(DISK).asleep

    guest.synchronise_clock()
    see_asleep(guest, service, DISK)
    assert service.budget_left(DISK) < 0.1  # half a day brought one stop, which is spent


def test_a_crash_of_the_service_keeps_the_budget_and_a_crash_of_the_machine_empties_it(guest, service):
    began_s = time.time()
    service.start(table(DISK, cycles_per_day=5))
    guest.run(read_command(DISK.path))
    see_asleep(guest, service, DISK)
    guest.run("systemctl kill --signal KILL spinwise; sleep 1; systemctl start spinwise")
    assert service.budget_left(DISK) == pytest.approx(5 - len(guest.record(DISK, began_s).times("stop")), abs=0.1)
    guest.reboot(cleanly=False)
    guest.run(f"systemctl start spinwise; {read_command(DISK.path)}")
    time.sleep(15)
    assert service.budget_left(DISK) < 0.1
    assert not guest.record(DISK).asleep
