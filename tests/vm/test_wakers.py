"""Real Docker, Podman, mergerfs, Samba, NFS and smartd, from the disks' own record to the printed advice."""

import json
import re
import time

import pytest
from artefacts import TRIXIE
from emulated.kinds import SAS, SATA, SATA_ON_SAS
from guest import FROM_A_LOGIN, MKFS, boot, read_command, wait_for
from installed import table

pytestmark = [pytest.mark.vm, pytest.mark.xdist_group("watch")]

NEAR, FAR, THIRD = ALL = [kind._replace(spin_up_s=3) for kind in (SATA_ON_SAS, SAS, SATA)]
DISKS = NEAR, FAR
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
    with boot(TRIXIE, ALL) as guest:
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
    guest.run(read_command(FAR.path))  # a SAS disk is left alone until it is seen to spin
    wait_for(lambda: all(guest.record(disk).asleep for disk in DISKS), "both disks to stop")
    since_s = time.time()

    guest.run("systemd-run --collect --unit watch -p StandardOutput=truncate:/run/watched spinwise why --watch")
    undo("systemctl stop watch; rm /run/watched")
    guest.wait_until("grep -q Ctrl-C /run/watched")
    guest.run("echo > /root/box/go")
    guest.wait_until("grep -q poster /run/watched && grep -q woken /run/watched")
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


def test_each_wake_and_each_long_burst_goes_to_the_right_container(guest, service, docker, mount, undo):
    """Cases 71 and 75, and containers that have been removed."""
    mount(NEAR, "/mnt/near")
    mount(THIRD, "/mnt/third")
    guest.run("head -c 64k /dev/urandom > /mnt/near/film; mkdir /mnt/near/folder; mkfifo /run/go")
    guest.run(FORGET)
    undo("docker rm -f cam copier; rm /run/go")
    # dd does not end between its requests, so that a slow machine leaves no idle period between them.
    record = "while :; do echo a line; sleep 0.1; done | dd of=/data/log bs=512 conv=sync oflag=direct"
    guest.run(f"{RUN} -d --name cam -v /mnt/third:/data box sh -c '{record}'")
    service.start(table(NEAR, **FREELY), table(THIRD, 30))
    began_s = time.time()
    guest.run(read_command(NEAR.path))

    since_s = see_asleep(guest, service, NEAR)
    for name in ("monday", "tuesday"):
        read = "dd if=/data/film of=/dev/null bs=4k iflag=direct; sleep 2"
        guest.run(f"{RUN} --rm --name {name} -v /mnt/near:/data box sh -c '{read}'")
        see_asleep(guest, service, NEAR)
    # The reader waits until the disk has been sent the command.
    sent = f"/sys/block/{guest.name_of(NEAR)}/device/device_busy"
    guest.run(f"""{FROM_A_LOGIN} smartctl -q silent -A {NEAR.path} &
        until [ $(< {sent}) != 0 ] && sleep 0.5 && [ $(< {sent}) != 0 ]; do :; done; {read_command(NEAR.path)}; wait""")
    see_asleep(guest, service, NEAR)
    found = culprits(guest, NEAR)
    wakes = {name: culprit["wakes"] for name, culprit in found.items() if culprit["wakes"]}
    assert wakes == {"dd (container monday)": 1, "dd (container tuesday)": 1, "smartctl": 1}
    assert len(guest.record(NEAR, since_s).times("start")) == 3

    copy = "read go < /go; for turn in $(busybox seq 750); do echo; sleep 0.1; done"
    copy += " | dd of=/data/film bs=512 conv=sync,notrunc oflag=direct"
    guest.run(f"{RUN} -d --name copier -v /mnt/near:/data -v /run/go:/go box sh -c '{copy}'")
    since_s = see_asleep(guest, service, NEAR)
    guest.run(f"{FROM_A_LOGIN} sh -c '(sleep 2; echo > /run/go) & exec ls /mnt/near/folder'; docker wait copier")
    see_asleep(guest, service, NEAR)
    writes_s, found = guest.record(NEAR, since_s).commands("write"), culprits(guest, NEAR)
    copied_wh = (writes_s[-1] - writes_s[0]) * 5.51 / 3600
    print(found, copied_wh)
    assert found["ls"]["wakes"] == 1
    assert found["dd (container copier)"]["saved_wh"][-1] > copied_wh / 2 > 2 * found["ls"]["saved_wh"][-1]

    assert guest.record(THIRD, began_s).times("stop") == []
    for _ in ("while the service runs", "and after it has stopped"):
        for command in (f"why {THIRD.path}", f"report --disk {THIRD.path}"):
            assert "dd (container cam)" in guest.run(f"spinwise {command}")
        guest.run("systemctl stop spinwise")


def test_why_report_and_doctor_give_the_same_advice_and_only_for_what_recurs(guest, service, docker, mount, undo):
    """Cases 73 and 74."""

    def advice(command):
        listed = json.loads(guest.run(f"spinwise {command} --json || true"))["advice"]
        return [one for one in listed if one["source"] != "setting"]

    def start_smartd(directives):
        guest.write("/etc/smartd.conf", f"{THIRD.path} -d sat -a {directives}\n")
        guest.run("systemctl restart smartmontools")

    mount(NEAR, "/mnt/near")
    undo("systemctl stop smartmontools; docker rm -f jellyfin")
    service.start(table(NEAR, **FREELY), table(THIRD, **FREELY))
    guest.side_by_side(read_command(disk.path) for disk in (NEAR, THIRD))
    see_asleep(guest, service, NEAR)
    since_s = see_asleep(guest, service, THIRD)
    start_smartd("-n standby,q")
    guest.run(f"{FROM_A_LOGIN} smartctl -q silent -A {NEAR.path} || true")
    for disk in (NEAR, THIRD):
        see_asleep(guest, service, disk)
        assert len(guest.record(disk, since_s).times("start")) == 1
    shown = json.loads(guest.run("spinwise why --json"))
    once = [culprit for disk in shown["disks"] for culprit in disk["culprits"] if culprit["wakes"]]
    assert sorted(culprit["program"] for culprit in once) == ["smartctl", "smartd"]
    assert {(culprit["every_s"], culprit["saved_wh_a_year"]) for culprit in once} == {(None, None)}
    assert [one for one in shown["advice"] if one["source"] != "setting"] == []

    since_s = time.time()
    start_smartd("")
    guest.run(f"{RUN} -d --name jellyfin -v /mnt/near:/data box sh -c 'while sleep 3; do {WRITE}; done'")
    wait_for(lambda: len(guest.record(THIRD, since_s).times("start")) >= 4, "smartd to wake its disk again and again")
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
        assert re.findall(r"\d\. (?:Problem|Advice): (.*?), on ", text)[:2] == expected

    service.follow(printed)
    since_s = see_asleep(guest, service, THIRD)
    wait_for(lambda: len(guest.record(THIRD, since_s).commands("check power mode")) >= 3, "smartd's next rounds")
    assert guest.record(THIRD, since_s).times("start") == []
