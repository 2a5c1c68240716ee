"""Real Docker, Podman, mergerfs, Samba, NFS and smartd, from the disks' own record to the printed advice."""

import json
import re
import time

import pytest
from artefacts import TRIXIE
from emulated.kinds import SATA, SATA_ON_SAS
from guest import FROM_A_LOGIN, MKFS, boot, read_command, wait_for
from installed import table

pytestmark = [pytest.mark.vm, pytest.mark.slow, pytest.mark.xdist_group("watch")]

NEAR, FAR = DISKS = [kind._replace(spin_up_s=3) for kind in (SATA_ON_SAS, SATA)]
FREELY = {"cycles_per_day": "unlimited"}
FILES = {
    "/etc/docker/daemon.json": '{"bridge": "none", "iptables": false, "ip6tables": false}',
    "/etc/samba/smb.conf": "[global]\nmap to guest = bad user\nload printers = no\n"
    "[pool]\npath = /mnt/pool\nguest ok = yes\n[near]\npath = /mnt/near\nguest ok = yes\n",
    "/etc/exports": "/mnt/pool 127.0.0.1(ro,fsid=1,no_subtree_check)\n",
    "/etc/default/smartmontools": "smartd_opts=--interval=10\n",
    "/etc/systemd/system/smartmontools.service.d/guest.conf": "[Unit]\nConditionVirtualization=\n",
}
FORGET = f"umount /mnt/near; mount -o noatime {NEAR.path} /mnt/near; sync"  # what it has cached
RUN = "docker run --network none --stop-signal KILL"
WRITE = "echo a line | dd of=/data/log conv=fsync,notrunc status=none"


@pytest.fixture(scope="module")
def running_guest():
    with boot(TRIXIE, DISKS) as guest:
        for path, text in FILES.items():
            guest.write(path, text)
        guest.run("ip link set lo up; systemctl unmask smartmontools; systemctl daemon-reload")
        yield guest


@pytest.fixture
def mount(guest, undo):
    def at(disk, point):
        guest.run(f"{MKFS} {disk.path}; mount --mkdir -o noatime {disk.path} {point}")
        undo(f"umount {point}")

    return at


@pytest.fixture
def docker(guest):
    """It has the image `box`, and keeps running for the next test."""
    guest.run("""systemctl start docker; docker image inspect box > /dev/null 2>&1 && exit
        mkdir -p /run/box/bin; cp /bin/busybox /run/box/bin/; cd /run/box
        for name in sh dd sleep cat; do ln -sf busybox bin/$name; done; tar -c . | docker import - box""")


def see_asleep(guest, service, disk):
    wait_for(lambda: guest.record(disk).asleep and service.status(disk)["state"] == "standby", f"{disk.serial} to stop")
    return time.time()


def culprits(guest, disk):
    [ranking] = json.loads(guest.run(f"spinwise why --json {disk.path}"))["disks"]
    return {culprit["name"]: culprit for culprit in ranking["culprits"]}


def test_a_container_that_reads_through_a_pool_is_named_with_its_file_and_no_other_disk_wakes(
    guest, service, mount, undo
):
    mount(NEAR, "/mnt/near")
    mount(FAR, "/mnt/far")
    guest.run("""for name in 'a film.mkv' poster; do head -c 1M /dev/urandom > "/mnt/near/$name"; sync
            dd if="/mnt/near/$name" iflag=nocache count=0; done
        mkdir -p /mnt/pool /root/box/bin; cp /bin/busybox /root/box/bin/sh; mkfifo /root/box/go
        systemd-run --collect --unit pool mergerfs -f -o fsname=pool /mnt/near:/mnt/far /mnt/pool""")
    undo("systemctl stop pool; umount -l /mnt/pool || true")
    guest.wait_until("test -e '/mnt/pool/a film.mkv'")
    script = 'read x < /go; read x < "/media/a film.mkv"; read x < /direct/poster; read x < /go'
    volumes = "-v /mnt/pool:/media -v /mnt/near:/direct"
    guest.run(f"podman run -d --name films --network none {volumes} --rootfs /root/box /bin/sh -c '{script}'")
    undo("podman rm -ft0 films; rm /root/box/go")
    service.start(*map(table, DISKS))
    guest.run(read_command(FAR.path))
    wait_for(lambda: all(guest.record(disk).asleep for disk in DISKS), "both disks to stop")
    since_s = time.time()

    guest.run("systemd-run --collect --unit watch -p StandardOutput=truncate:/run/watched spinwise why --watch")
    undo("systemctl stop watch; rm /run/watched")
    guest.wait_until("grep -q Ctrl-C /run/watched")
    guest.run("echo > /root/box/go")
    guest.wait_until("grep -q poster /run/watched && grep -q film.mkv /run/watched && grep -q woken /run/watched")
    watched = guest.run("cat /run/watched")
    assert "woken by sh\n" in watched  # the service's tracer, too, sees through the pool
    for path in ("/mnt/near/a film.mkv", "/direct/poster"):
        assert f"/mnt/near ({guest.name_of(NEAR)}): sh (container films) read {path}" in watched

    wait_for(lambda: guest.record(NEAR, since_s).times("stop"), "the next stop")
    [ranking] = json.loads(guest.run(f"spinwise why --json --disk {NEAR.path}"))["disks"]
    assert [one["name"] for one in ranking["culprits"] if one["container"]] == ["sh (container films)"]
    assert "mergerfs" not in [one["program"] for one in ranking["culprits"]]
    assert guest.record(FAR, since_s).times("start") == []
    assert not guest.succeeds("grep -rqs 'a film' /var/lib/spinwise /run/spinwise/spool")


def test_samba_and_nfs_clients_get_their_own_files_and_a_listing_is_told_from_a_read(guest, service, mount, undo):
    """Case 75."""
    mount(NEAR, "/mnt/near")
    guest.run("""for name in first second; do mkdir /mnt/near/$name; head -c 256k /dev/urandom > /mnt/near/$name/1.mkv
        done; mkdir /mnt/near/many; touch /mnt/near/many/{1..200}; mkdir -p /mnt/pool /mnt/nfs""")
    guest.run(FORGET)
    guest.run("systemd-run --collect --unit pool mergerfs -f -o fsname=pool,allow_other,noforget /mnt/near /mnt/pool")
    undo("umount -l /mnt/nfs; systemctl stop smbd nfs-server pool; umount -l /mnt/pool || true")
    guest.wait_until("test -e /mnt/pool/first")
    guest.run("systemctl start smbd nfs-server; mount -t nfs -o vers=4 127.0.0.1:/mnt/pool /mnt/nfs")
    service.start(table(NEAR, **FREELY))
    guest.run(read_command(NEAR.path))

    since_s = see_asleep(guest, service, NEAR)
    guest.run("smbclient -N //127.0.0.1/near -c 'ls many/*'")
    see_asleep(guest, service, NEAR)
    listed = culprits(guest, NEAR)["a Samba client"]
    assert listed["kinds"] == ["metadata"]
    assert listed["metadata_wakes"] == len(guest.record(NEAR, since_s).times("start")) > 0

    guest.run("systemd-run --collect --unit watch -p StandardOutput=truncate:/run/watched spinwise why --watch")
    undo("systemctl stop watch; rm /run/watched")
    guest.wait_until("grep -q Ctrl-C /run/watched")
    guest.side_by_side(["smbclient -N //127.0.0.1/pool -c 'get first/1.mkv /dev/null'", "cksum /mnt/nfs/second/1.mkv"])
    guest.wait_until("grep -q first/1.mkv /run/watched && grep -q second/1.mkv /run/watched")
    readers = re.findall(r": (.*) read /mnt/near/(\w+)/1.mkv", guest.run("cat /run/watched"))
    assert {*readers} - {("a user of mergerfs", "first"), ("a user of mergerfs", "second")} == {
        ("a Samba client", "first"),
        ("an NFS client", "second"),
    }
    see_asleep(guest, service, NEAR)
    assert "read" in {kind for culprit in culprits(guest, NEAR).values() for kind in culprit["kinds"]}


def test_a_wake_goes_to_a_container_that_has_been_removed_or_to_the_command_before_a_reader(
    guest, service, docker, mount
):
    """Case 75."""
    mount(NEAR, "/mnt/near")
    guest.run(f"head -c 64k /dev/urandom > /mnt/near/film; {FORGET}")
    service.start(table(NEAR, **FREELY))
    guest.run(read_command(NEAR.path))
    since_s = see_asleep(guest, service, NEAR)
    for name in ("monday", "tuesday"):
        read = "dd if=/data/film of=/dev/null bs=4k iflag=direct; sleep 2"
        guest.run(f"{RUN} --rm --name {name} -v /mnt/near:/data box sh -c '{read}'")
        see_asleep(guest, service, NEAR)
    guest.run(f"systemd-run --collect --unit dashboard smartctl -q silent -A {NEAR.path}")
    wait_for(lambda: not guest.record(NEAR).asleep, "the spin-up to begin")
    guest.run(read_command(NEAR.path))
    see_asleep(guest, service, NEAR)
    assert [start.by for start in guest.record(NEAR, since_s).events("start")] == ["read", "read", "smart"]
    wakes = {name: culprit["wakes"] for name, culprit in culprits(guest, NEAR).items() if culprit["wakes"]}
    assert wakes == {"dd (container monday)": 1, "dd (container tuesday)": 1, "smartctl (dashboard.service)": 1}


def test_a_long_burst_goes_to_the_container_that_kept_the_disk_busy(guest, service, docker, mount, undo):
    """`ls` begins one of the bursts, and the other began before the service did: case 71."""
    mount(NEAR, "/mnt/near")
    mount(FAR, "/mnt/far")
    guest.run(f"mkdir /mnt/near/folder; head -c 1M /dev/zero > /mnt/near/film; mkfifo /run/{{cam,copier}}; {FORGET}")
    undo("docker rm -f cam copier; systemctl stop feed || true; rm /run/{cam,copier}")
    for name, folder in (("cam", "far"), ("copier", "near")):
        write = "dd if=/feed of=/data/film bs=4k conv=sync,notrunc oflag=direct"
        guest.run(f"{RUN} -d --name {name} -v /mnt/{folder}:/data -v /run/{name}:/feed box {write}")
    # It starts no program, so that a slow machine leaves no idle period between the writes.
    feed = "exec 3<> <(:); while ((SECONDS < {})); do echo; read -t 0.2 -u 3 || true; done > /run/{}"
    guest.write("/run/feed", feed.format(3600, "cam"))
    guest.run("systemd-run --collect --unit feed bash /run/feed")
    service.start(table(NEAR, **FREELY), table(FAR, 30))
    began_s = time.time()
    guest.run(read_command(NEAR.path))

    since_s = see_asleep(guest, service, NEAR)
    guest.run(f"({FROM_A_LOGIN} ls /mnt/near/folder; SECONDS=0; {feed.format(75, 'copier')})")
    see_asleep(guest, service, NEAR)
    writes_s, found = guest.record(NEAR, since_s).commands("write"), culprits(guest, NEAR)
    copied_wh = (writes_s[-1] - writes_s[0]) * 5.51 / 3600
    print(found, copied_wh)
    assert found["ls"]["wakes"] == 1
    assert found["dd (container copier)"]["saved_wh"][-1] > copied_wh / 2 > 2 * found["ls"]["saved_wh"][-1]

    assert guest.record(FAR, began_s).times("stop") == []
    assert "dd (container cam)" in guest.run(f"spinwise why {FAR.path}")
    guest.run("systemctl stop spinwise; docker rm -f cam")
    assert "dd (container cam)" in guest.run(f"spinwise report --disk {FAR.path}")


def test_why_report_and_doctor_give_the_same_advice_and_only_for_what_recurs(guest, service, docker, mount, undo):
    """Cases 73 and 74."""

    def advice(command):
        listed = json.loads(guest.run(f"spinwise {command} --json || true"))["advice"]
        # The service may also have given the disk up for a day, since commands keep waking it.
        return [one for one in listed if one["concerns"] != "service"]

    def start_smartd(directives):
        guest.write("/etc/smartd.conf", f"{FAR.path} -d sat -a {directives}\n")
        guest.run("systemctl restart smartmontools")

    mount(NEAR, "/mnt/near")
    undo("systemctl stop smartmontools; docker rm -f jellyfin")
    service.start(table(NEAR, **FREELY), table(FAR, **FREELY))
    guest.side_by_side(read_command(disk.path) for disk in (NEAR, FAR))
    see_asleep(guest, service, NEAR)
    since_s = see_asleep(guest, service, FAR)
    start_smartd("-n standby,q")
    guest.run(f"{FROM_A_LOGIN} smartctl -q silent -A {NEAR.path} || true")
    for disk in (NEAR, FAR):
        see_asleep(guest, service, disk)
        assert len(guest.record(disk, since_s).times("start")) == 1
    shown = json.loads(guest.run("spinwise why --json"))
    once = [culprit for disk in shown["disks"] for culprit in disk["culprits"] if culprit["wakes"]]
    assert sorted(culprit["program"] for culprit in once) == ["smartctl", "smartd"]
    assert {(culprit["every_s"], culprit["saved_wh_a_year"]) for culprit in once} == {(None, None)}
    assert shown["advice"] == []

    service.forget()
    start_smartd("")
    guest.run(f"{RUN} -d --name jellyfin -v /mnt/near:/data box sh -c 'while sleep 2; do {WRITE}; done'")
    service.start(table(NEAR, **FREELY), table(FAR, **FREELY))
    since_s = time.time()
    wait_for(lambda: len(guest.record(FAR, since_s).times("start")) >= 4, "smartd to wake its disk again and again")
    expected = ["smartd", "dd (container jellyfin)"]
    wait_for(lambda: [one["concerns"] for one in advice("why")] == expected, "the advice")
    lists = [
        [(one["concerns"], one["how"], one["lines"]) for one in advice(each)] for each in ("why", "report", "doctor")
    ]
    assert lists[0] == lists[1] == lists[2]
    assert "Scan Media Library" not in str(lists)
    printed = guest.run("spinwise doctor", status=1)
    for text in (
        printed,
        guest.run("spinwise why"),
        guest.run("spinwise report --html /run/page > /dev/null; cat /run/page"),
    ):
        assert re.findall(r"\d\. (?:Problem|Advice): (?!service)(.*?), on ", text)[:2] == expected

    service.follow(printed)
    since_s = see_asleep(guest, service, FAR)
    wait_for(lambda: len(guest.record(FAR, since_s).commands("check power mode")) >= 6, "smartd's next rounds")
    assert guest.record(FAR, since_s).times("start") == []
