"""keep_listings in a guest with little memory, judged by the disks' own records.

SCANS=4 has the pool scanned that often in each phase, with longer pauses, and adds a phase with `find` in a loop.
TRIES=100 takes a volume down that often, and adds a shutdown.
"""

import json
import os
import time

import pytest
from artefacts import TRIXIE
from emulated.kinds import SAS, SATA_ON_SAS
from guest import MKFS, boot, read_command, wait_for
from installed import CONFIG, table

pytestmark = [pytest.mark.vm, pytest.mark.xdist_group("listings")]

FIRST, SECOND = DISKS = [kind._replace(spin_up_s=2) for kind in (SATA_ON_SAS, SAS)]
SCANS, TRIES = int(os.environ.get("SCANS", 4)), int(os.environ.get("TRIES", 3))
TIMEOUT_S, ROUND_S = 4, 30 if "SCANS" in os.environ else 15
UNIT, STATUS = "spinwise-listings.service", "/run/spinwise-listings/status.json"

LUKS_FORMAT = "cryptsetup luksFormat -q --type luks1 --pbkdf-force-iterations 1000 --key-file /run/key"
# It takes memory until the kernel, which has dropped all that it can by then, kills it. It has a cgroup of its own,
# or systemd would end the agent for that. The ballast stands for a server's other programs, and makes this quicker.
HUNGRY = """(echo 0 > /sys/fs/cgroup/hungry/cgroup.procs; echo 1000 > /proc/self/oom_score_adj
    exec dd if=/dev/zero of=/dev/null count=1 bs=400M) || true"""
BALLAST = """mkdir -p /sys/fs/cgroup/hungry; mount -o remount,size=100% /dev/shm
    fallocate -l $(awk '/MemAvailable/ {print $2 - 70000}' /proc/meminfo)K /dev/shm/ballast"""
FOLDERS = 12  # on each branch. An emulated machine is slow to look at a file through FUSE
FILL = """
import os, sys
top, folders = sys.argv[1], int(sys.argv[2])
for number in range(folders):
    os.makedirs(folder := f"{top}/{number // 30}/{number}")
    for episode in range(9):
        os.mknod(f"{folder}/episode {episode}.mkv")
    if number % 30 == 0:
        os.setxattr(folder, "user.note", b"%d" % number * 200)
        os.symlink(f"{number:0100}", f"{folder}/link")
"""


@pytest.fixture(scope="module")
def running_guest():
    with boot(TRIXIE, DISKS, memory_mb=512) as guest:
        guest.write("/run/fill.py", FILL)
        guest.write("/run/key", "secret")
        yield guest


def kept(guest):
    """Each file system in the keeper's status, by its mount point."""
    told = json.loads(guest.run(f"cat {STATUS} 2> /dev/null || echo {{}}"))
    return {each["mount"]: each for each in told.get("file_systems", ())}


def wait_until_held(guest, *points, entries=1):
    def held():
        found = [kept(guest).get(point, {}) for point in points]
        return all(each.get("state") == "held" and each["entries"] >= entries for each in found) and found

    return wait_for(held, f"the listings of {points} to be held")


def wait_until_asleep(guest, *kinds):
    wait_for(lambda: all(guest.record(kind).asleep for kind in kinds), "the disks to stop")
    return time.time()


def test_a_pool_that_a_container_scans_under_memory_pressure_sleeps_after_the_fix(guest, service, undo):
    guest.run(f"""{LUKS_FORMAT} {SECOND.path}; cryptsetup open --key-file /run/key {SECOND.path} vault
        for pair in {FIRST.path}=first /dev/mapper/vault=second; do
            {MKFS} ${{pair%=*}}; mount --mkdir -o noatime ${{pair%=*}} /mnt/${{pair#*=}}
            python3 /run/fill.py /mnt/${{pair#*=}}/${{pair#*=}} {FOLDERS}
            umount ${{pair%=*}}; mount -o noatime ${{pair%=*}} /mnt/${{pair#*=}}  # or the journal would hold it all
        done
        mkdir -p /srv/pool /srv/scanner/bin; mergerfs -o cache.files=off,noatime /mnt/first:/mnt/second /srv/pool
        cp /bin/busybox /srv/scanner/bin/; cd /srv/scanner; rm -f go done; mkfifo go done; sync
        podman run -d --name scanner --network none -v /srv/pool:/pool --rootfs /srv/scanner /bin/busybox sh -c \
            'while read -r _ < /go; do /bin/busybox ls -lR /pool | /bin/busybox grep -c mkv > /done; done'""")
    undo(f"""podman rm -ft0 scanner; umount /srv/pool /mnt/first /mnt/second; cryptsetup close vault
        wipefs -aq {FIRST.path} {SECOND.path}; rm -rf /etc/spinwise/fixes /etc/spinwise/spinwise.conf.d""")
    undo("rm -f /dev/shm/ballast")
    started_s = time.time()
    service.start(*(table(kind, TIMEOUT_S, cycles_per_day="unlimited", break_even_s=2) for kind in DISKS))
    guest.side_by_side(read_command(kind.path) for kind in DISKS)
    guest.wait_past_trial(SECOND, started_s)

    def measure(phase, scans, lets_them_sleep=True):
        guest.run(f"{BALLAST}; {HUNGRY}")
        began_s = time.time()
        for _ in range(scans):
            next_s = time.time() + ROUND_S
            assert guest.run("echo > /srv/scanner/go; cat /srv/scanner/done") == str(2 * FOLDERS * 9)
            guest.run(HUNGRY)
            if lets_them_sleep:
                wait_until_asleep(guest, *DISKS)
            time.sleep(max(next_s - time.time(), 0))
        records, span_s = [guest.record(kind, began_s) for kind in DISKS], time.time() - began_s
        wakes = sum(len(record.times("start")) for record in records)
        reads = sum(len(record.commands("read")) for record in records)
        asleep = sum(record.asleep_s for record in records) / len(records) / span_s
        print(f"{phase}: {scans} scans in {span_s:.0f} s, {wakes} wakes, {reads} reads, asleep {asleep:.0%}")
        guest.run("rm /dev/shm/ballast")
        return wakes, reads

    wait_until_asleep(guest, *DISKS)
    assert measure("nothing", SCANS)[0] >= 2 * SCANS
    assert not guest.succeeds(f"systemctl is-active {UNIT}")
    asleep_s = wait_until_asleep(guest, *DISKS)
    print(printed := guest.run("spinwise doctor --fix --yes"))
    assert all(words in " ".join(printed.split()) for words in ("only listed folders", "MB of memory"))
    wait_for(lambda: [each["state"] for each in kept(guest).values()] == ["waiting"] * 2, "the keeper to wait")
    assert [guest.record(kind, asleep_s).events("start") for kind in DISKS] == [[], []]
    guest.side_by_side(read_command(kind.path) for kind in DISKS)
    wait_until_held(guest, "/mnt/first", "/mnt/second", entries=10 * FOLDERS)
    wait_until_asleep(guest, *DISKS)
    assert measure("after doctor --fix", SCANS) == (0, 0)
    print(shown := guest.run("spinwise status /mnt/first; spinwise status /mnt/second"))
    assert shown.count("entries held in") == 2

    asleep_s = time.time()
    guest.run("spinwise doctor --undo")
    guest.wait_until(f"! systemctl is-active {UNIT}")
    assert [guest.record(kind, asleep_s).events("start") for kind in DISKS] == [[], []]
    if "SCANS" in os.environ:
        guest.run("systemd-run --unit loop sh -c 'while sleep 1; do find /mnt/first /mnt/second -ls; done > /dev/null'")
        undo("systemctl stop loop")
        assert measure("find in a loop", SCANS, lets_them_sleep=False)[1] > 0


def test_the_locks_follow_new_files_a_resize_a_remount_and_a_restart_and_end_with_the_disk(guest, service, undo):
    guest.run(f"""mdadm --create /dev/md0 --run --force --level 1 --raid-devices 1 --bitmap none {FIRST.path}
        {LUKS_FORMAT} /dev/md0; cryptsetup open --key-file /run/key /dev/md0 vault; vgcreate -q pool /dev/mapper/vault
        lvcreate -qy -n data -L 16M pool; {MKFS} -N 512 /dev/pool/data; mount --mkdir /dev/pool/data /srv/data
        python3 /run/fill.py /srv/data/old 20; sync""")
    undo(f"""umount /srv/data || true; vgchange -qan pool; cryptsetup close vault; mdadm --stop /dev/md0
        wipefs -aq {FIRST.path}; udevadm settle""")
    settings = table(FIRST, TIMEOUT_S, cycles_per_day="unlimited")
    service.start(settings)
    assert not guest.succeeds(f"systemctl is-active {UNIT}")
    service.configure(settings, '[disk."/srv/data"]\nkeep_listings = true\n')
    guest.run("systemctl reload spinwise")
    guest.wait_until(f"test -e {STATUS}")
    guest.run(read_command(FIRST.path))
    assert wait_until_held(guest, "/srv/data", entries=200)[0]["with_atime"] == ["/srv/data"]

    offer = "from spinwise.admin.listings.offer import *; print(*offer_for('/dev/%s', '').noatime_lines, sep='\\n    ')"
    service.follow("    " + guest.run(f'python3 -c "{offer % guest.name_of(FIRST)}"'))
    wait_for(lambda: not kept(guest)["/srv/data"]["with_atime"], "the keeper to see the remount")
    guest.run("lvextend -qr -L 200M pool/data; python3 /run/fill.py /srv/data/new 100; mount -o remount,ro /srv/data")
    wait_until_held(guest, "/srv/data", entries=1200)
    asleep_s, processes = wait_until_asleep(guest, FIRST), guest.run("pgrep spinwise-lists")
    guest.run("systemctl restart spinwise; echo 3 > /proc/sys/vm/drop_caches")
    guest.run("cd /srv/data; ls -lR . > /dev/null; getfattr -hRd . > /dev/null; find -type d -exec test -e {}/no ';'")
    assert guest.record(FIRST, asleep_s).commands("read") == []
    assert guest.run("pgrep spinwise-lists") == processes
    assert "spinwise-lists" not in guest.run("spinwise log --all --json")

    worker = f"/proc/{processes.split()[-1]}"
    assert guest.run(f"grep CapEff {worker}/status").split()[1] == "0" * 16
    assert guest.run(f"stat -c %u {worker}") not in ("0", guest.run("id -u spinwise"))
    assert guest.run(f"tail -n +3 {worker}/net/dev | cut -d: -f1") == "lo"
    assert guest.run("journalctl -q -t spinwise-listings") == ""

    guest.run(f"sed -i /keep_listings/d {CONFIG}; spinwise reload")
    guest.wait_until(f"! systemctl is-active {UNIT} && ! pgrep spinwise-lists")


# The unmount comes as soon as the keeper has mapped the device, so that it often falls in the middle of a walk.
# The load runs only then, since it would slow the rest of the test down to no purpose.
TAKE_DOWN = """
node=$(realpath {device}); mount $node /mnt/volume; : > /mnt/volume/$RANDOM
keeper=$(pgrep -o spinwise-lists); load=$(< /sys/fs/cgroup/system.slice/load.service/cgroup.procs)
is_mapped() {{
    for pid in $(< /proc/$keeper/task/$keeper/children); do grep -qs " $node$" /proc/$pid/maps && return; done; false
}}
until is_mapped; do sleep 0.1; if grep refused /run/spinwise-listings/status.json; then exit 1; fi; done
kill -CONT $load; umount /mnt/volume; {close}; kill -STOP $load
"""
PART = f"{FIRST.path}-part"
VOLUMES = (  # how each is opened, its device, and how it is closed
    (f"cryptsetup open --key-file /run/key {PART}1 vault", "/dev/mapper/vault", "cryptsetup close vault"),
    ("vgchange -qqay pool", "/dev/pool/data", "vgchange -qqan pool"),
    (f"mdadm -q --assemble /dev/md0 {PART}3", "/dev/md0", "mdadm -q --stop /dev/md0"),
)


def test_a_volume_can_be_closed_straight_after_its_unmounting_under_load(guest, service, undo):
    guest.run(f"""printf ',100M\n,100M\n,100M\n' | sfdisk -q {FIRST.path}; udevadm settle
        {LUKS_FORMAT} {PART}1; {VOLUMES[0][0]}; vgcreate -qy pool {PART}2; lvcreate -qy -n data -L 80M pool
        mdadm --create /dev/md0 --run --force --level 1 --raid-devices 1 --bitmap none {PART}3""")
    undo(f"wipefs -aq {PART}? && wipefs -aq {FIRST.path}; udevadm settle")
    for _, device, close in VOLUMES:
        guest.run(f"""{MKFS} {device}; mount --mkdir {device} /mnt/volume; python3 /run/fill.py /mnt/volume 100
            umount /mnt/volume; udevadm settle; {close}""")
    # The service opens none of these volumes, and would take most of the guest's time in following them.
    wanted = {"limit_mb": None, "disks": {guest.name_of(FIRST): {"keep": True, "spins_until_s": 1e9}}}
    guest.write("/run/spinwise/listings/wanted.json", json.dumps(wanted))
    guest.run(f"systemctl start {UNIT}")
    undo(f"rm -r /run/spinwise/listings; systemctl stop {UNIT}")
    guest.wait_until(f"test -e {STATUS}")
    guest.run(f"""systemd-run --unit load python3 -c 'while disk := open("{FIRST.path}", "rb"):
        while disk.read(1 << 16): pass'""")
    undo("systemctl kill -s KILL load; systemctl reset-failed")
    # When udev is late, a volume is mounted while its node is still only for root.
    opening, device, close = VOLUMES[2]
    guest.run(f"""{opening}; udevadm settle; chmod 600 {device}; (sleep 5; chmod 660 {device}) &> /dev/null &
        {TAKE_DOWN.format(device=device, close=close)}""")
    for number in range(TRIES):
        opening, device, close = VOLUMES[number % len(VOLUMES)]
        guest.run(opening + TAKE_DOWN.format(device=device, close=close))
        print(f"try {number + 1}: {close}")
    assert guest.run("dmsetup ls; grep md0 /proc/mdstat || true") == "No devices found"


def test_a_disk_can_be_unplugged_while_its_listings_are_held(guest, service, undo):
    guest.run(f"{MKFS} {SECOND.path}; mount --mkdir -o noatime {SECOND.path} /mnt/gone; sync")
    service.start("keep_listings = true\n", *(table(kind, policy="never") for kind in DISKS))
    guest.wait_until(f"test -e {STATUS}")
    guest.run(read_command(SECOND.path))
    wait_until_held(guest, "/mnt/gone")
    name = guest.name_of(SECOND)
    guest.run(f"mount -o remount,ro /mnt/gone; echo 1 > /sys/block/{name}/device/delete")
    guest.wait_until("test $(pgrep -c spinwise-lists) = 1")
    guest.run("umount /mnt/gone || true; echo - - - | tee /sys/class/scsi_host/host*/scan")
    guest.wait_for_disks([SECOND.path])
    # ext4 complains when it is unmounted from a disk that has gone. Nothing may be said of any other disk.
    assert [line for line in guest.harm() if name not in line] == []
    assert guest.name_of(SECOND) == name  # the kernel gives a name out again only once the old device is closed
    guest.run(f"mount -o noatime {SECOND.path} /mnt/gone")
    guest.wait_until(f"{read_command(SECOND.path)}; grep -q '\"held\"' {STATUS}")
    if "TRIES" in os.environ:
        guest.reboot()
        assert not guest.succeeds("journalctl -q -b -1 --grep 'Failed unmounting|spinwise-listings.*(timed out|Fail)'")
    else:
        guest.run("umount /mnt/gone")
