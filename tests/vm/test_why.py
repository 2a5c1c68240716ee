"""Who woke the disk, from the real kernel's trace events under the shipped unit."""

import json

import pytest
from guest import ATA, ATA_B, ATA_C, FROM_A_LOGIN, MKFS, read_command, wait_for
from installed import table

pytestmark = [pytest.mark.vm, pytest.mark.xdist_group("disks")]

INSTANCE = "/sys/kernel/tracing/instances/spinwise"
PARTITION = f"{ATA.path}-part1"
LUKS = f"""echo secret > /run/key
    cryptsetup luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000 {PARTITION} /run/key
    cryptsetup open --key-file /run/key {PARTITION} vault"""
# What makes each stack, the device at its top, and what takes it down. Both stand on a partition.
STACKS = {
    "LVM on LUKS": (
        f"{LUKS}; vgcreate -q pool /dev/mapper/vault; lvcreate -qy -n data -L 64M pool",
        "/dev/pool/data",
        "vgchange -an pool; cryptsetup close vault",
    ),
    "md": (
        f"mdadm --create /dev/md0 --run --force --level 1 --raid-devices 1 {PARTITION}",
        "/dev/md0",
        "mdadm --stop /dev/md0",
    ),
}


def ranking(guest, disk=ATA):
    [found] = json.loads(guest.run(f"spinwise why --json --disk {disk.path}"))["disks"]
    return {culprit["program"]: culprit for culprit in found["culprits"]}


def wakes(service):
    return service.shown(ATA)["wakes"]


def wake_with(guest, service, name, program, arguments, states=("standby",)):
    wait_for(lambda: service.status(ATA)["state"] in states, "a stop")
    before = sum(wakes(service).values())
    guest.run_as(name, program, arguments)
    wait_for(lambda: sum(wakes(service).values()) > before, f"{name} to wake the disk")


@pytest.fixture(params=STACKS)
def mounted(request, guest, service, undo):
    make, top, take_down = STACKS[request.param]
    guest.run(f"echo , | sfdisk -q {ATA.path}; udevadm settle; {make}; udevadm settle")
    undo(f"udevadm settle; {take_down}; wipefs -aq {PARTITION}; wipefs -aq {ATA.path}; udevadm settle")
    # Without that option, ext4 reads its bitmaps at a random moment in the next few seconds.
    mount = f"mount -o noatime,no_prefetch_block_bitmaps {top} /mnt"
    guest.run(f"""{MKFS} {top}; {mount}; head -c 1M /dev/urandom > /mnt/old
        umount /mnt; {mount}; ls -l /mnt; : > /mnt/new; sync; udevadm settle""")
    undo("umount /mnt")


def test_each_kind_of_use_is_put_down_to_its_program(guest, service, mounted):
    service.start(table(ATA))
    service.see_stop(ATA)
    wake_with(guest, service, "direct-reader", "dd", "if=/mnt/old of=/dev/null bs=4k count=1 iflag=direct")
    wake_with(guest, service, "cache-misser", "cksum", "/mnt/old")
    service.wait_for_status(ATA, "state", "standby")
    guest.run_as("smart-poller", "smartctl", f"-q silent -i {ATA.path}")
    # It has long ended when the kernel reads a bitmap and writes for it.
    # The query may by now have put the disk's state in doubt.
    write = "if=/dev/zero of=/mnt/new bs=4k count=1 conv=notrunc"
    wake_with(guest, service, "buffered-writer", "dd", write, states=("standby", "unknown"))

    found = ranking(guest)
    seen = {program: (culprit["kinds"], culprit["wakes"] > 0) for program, culprit in found.items() if culprit["named"]}
    seen.pop("dd", None)  # the first read, if the service had found the disk idle before it
    assert "write" in seen.pop("buffered-writer")[0]
    assert found["buffered-writer"]["wakes"] >= 1
    assert seen == {
        "direct-reader": (["read"], True),
        "cache-misser": (["read"], True),
        "smart-poller": (["command"], False),
    }
    assert found["smart-poller"]["polls"] == 1
    assert "unknown" not in wakes(service)


def test_a_write_to_raid_5_is_its_writers_though_the_kernel_reads_first(guest, service, undo):
    members = (ATA, ATA_B, ATA_C)
    paths = " ".join(disk.path for disk in members)
    guest.run(f"mdadm --create /dev/md0 --run --assume-clean --level 5 --raid-devices 3 --size 16M {paths}")
    undo(f"udevadm settle; mdadm --stop /dev/md0; wipefs -aq {paths}; udevadm settle")
    # The array then stays marked as in use, so no write of that mark comes before the read.
    write = "if=/dev/zero of=/dev/md0 bs=4k count=1 oflag=direct"
    guest.run(f"echo 0 > /sys/block/md0/md/safe_mode_delay; dd {write} seek=1000")
    guest.run("udevadm settle; udevadm control --stop-exec-queue")
    undo("udevadm control --start-exec-queue")
    service.start(*map(table, members))
    for disk in members:
        guest.read(disk)
    wake_with(guest, service, "array-writer", "dd", write)
    assert wakes(service).keys() - {"dd"} == {"array-writer"}


def test_a_program_that_waits_for_the_spin_up_is_named_with_its_unit_and_a_hostile_name_stays_text(guest, service):
    service.start(table(ATA))
    service.see_stop(ATA)
    with guest.slow_start(ATA, 3):
        wake_with(guest, service, "backup", "dd", f"if={ATA.path} of=/dev/null bs=4k count=1 iflag=direct")
    service.wait_for_status(ATA, "state", "standby")
    guest.run(rf"""name=$'\e[2J\n<b>"\xff'; cp /bin/dd "/tmp/$name"
        {FROM_A_LOGIN} "/tmp/$name" {read_command(ATA.path)[3:]}""")
    wait_for(lambda: len(wakes(service).keys() - {"dd"}) == 2, "the second wake")
    found = ranking(guest)
    assert found["backup"]["units"] == ["backup.service"]
    assert found['\x1b[2J\n<b>"\\xff']["wakes"] == 1
    assert r'\x1b[2J\n<b>"\xff' in guest.run("spinwise why")
    assert 'program="backup"} 1.0' in guest.run("spinwise metrics")
    assert "backup" not in guest.run("runuser -u alice -- spinwise metrics; runuser -u alice -- spinwise status --json")
    assert "group" in guest.run("runuser -u alice -- spinwise why", status=2)


def test_programs_that_have_ended_before_the_trace_is_read_keep_their_units(guest, service):
    service.start(table(ATA, policy="never"))
    guest.wait_until(f"grep -q 1 {INSTANCE}-commands/events/scsi/scsi_dispatch_cmd_done/enable")
    guest.run("systemctl kill --kill-whom main --signal STOP spinwise")
    try:
        for name in ("first", "second"):
            guest.run_as(name, "hdparm", f"-C {ATA.path}")
    finally:
        guest.run("systemctl kill --kill-whom main --signal CONT spinwise")
    senders = wait_for(lambda: {(sent["program"], sent["unit"]) for sent in service.shown(ATA)["commands"]}, "names")
    assert senders == {("first", "first.service"), ("second", "second.service")}


def test_a_disk_under_heavy_io_is_only_sampled_until_it_is_idle_again(guest, service, undo):
    def traced(disk):
        major, minor = map(int, guest.run(f"cat /sys/block/{guest.name_of(disk)}/dev").split(":"))
        return guest.succeeds(f"grep -w {major << 20 | minor} {INSTANCE}/events/block/block_bio_queue/filter")

    service.start(table(ATA), table(ATA_B))
    wait_for(lambda: traced(ATA), "tracing to begin")
    service.see_stop(ATA)
    guest.run(f"systemd-run --unit flood sh -c 'while :; do {read_command(ATA.path)} count=50000; done'")
    undo("systemctl stop flood || true")
    wait_for(lambda: not traced(ATA), "tracing to pause")
    assert traced(ATA_B)
    guest.run("systemctl stop flood")
    wake_with(guest, service, "afterwards", "dd", f"if={ATA.path} of=/dev/null bs=4k count=1 iflag=direct")
    assert wakes(service)["afterwards"] == 1


def test_the_service_owns_no_more_of_tracefs_than_it_needs_and_leaves_nothing_behind(guest, service):
    service.start(table(ATA))
    owned = guest.run("find /sys/kernel/tracing -type f -user spinwise").split()
    assert len(owned) == 14
    assert {path.rpartition("/")[2] for path in owned} == {"filter", "enable", "trace_pipe", "tracing_on"}
    assert all(path.startswith(INSTANCE) for path in owned)

    wait_for(lambda: guest.run(f"cat {INSTANCE}/set_event"), "tracing to begin")
    service.configure("trace = false\n", table(ATA))
    guest.run("systemctl reload spinwise")
    guest.run_as("secret", "hdparm", f"-C {ATA.path}")
    commands = wait_for(lambda: service.shown(ATA)["commands"], "the command to be seen")
    assert {command["program"] for command in commands} == {"unknown"}
    assert "trace = false" in guest.run("spinwise why")
    guest.run(f"systemctl stop spinwise; test ! -e {INSTANCE}")


def test_without_tracefs_the_disk_is_still_stopped_and_why_says_what_is_missing(guest, service, undo):
    guest.run("systemctl stop sys-kernel-tracing.mount")
    undo("systemctl start sys-kernel-tracing.mount")
    service.start(table(ATA))
    service.see_stop(ATA)
    guest.read(ATA)
    service.wait_for_log(ATA)
    assert "tracefs mounted at /sys/kernel/tracing" in guest.run("spinwise why")
    assert list(ranking(guest)) == ["unknown"]
