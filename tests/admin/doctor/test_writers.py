"""Field case 78: Docker's data-root is on the disk, or a file system writes by itself."""

import json
import os

from made_up_root import BOTH

A, B = BOTH[:1], BOTH[1:]


def test_dockers_data_root_is_named_wherever_it_is_set(root):
    root.under |= {"/srv/docker": {"/dev/sda"}, "/mnt/docker": {"/dev/sdb"}}
    settings = root.write("/etc/docker/daemon.json", '{"debug": true,\n "data-root": "/srv/docker"}')
    assert root.findings() == []
    root.enable("docker.service", "[Service]\nExecStart=/usr/sbin/dockerd -H fd://\n")
    root.finds(A, "Docker's data-root, /srv/docker, is on the disk", "cp -aT /srv/docker", serious=False)
    settings.write_text(json.dumps([]))
    assert root.findings() == []
    root.run("dockerd", "--data-root=/mnt/docker")
    assert not root.finds(B, "/mnt/docker", serious=False).lines


def test_a_data_root_behind_a_link_is_found_without_a_look_at_the_sleeping_disk(root, monkeypatch):
    root.write("/proc/self/mounts", "/dev/vda / ext4 rw 0 0\n/dev/sda1 /srv ext4 rw,noatime 0 0\n")
    root.under |= {"/srv": {"/dev/sda"}, "/srv/apps/docker": {"/dev/sda"}}
    root.resting = {"/dev/sda"}
    root.link("/var/lib/docker", "/srv/apps/docker")
    root.run("dockerd")
    touched, readlink = [], os.readlink
    monkeypatch.setattr(os, "readlink", lambda path: touched.append(str(path)) or readlink(path))
    root.finds(A, "/var/lib/docker, is on the disk", serious=False)
    assert touched and not [path for path in touched if "/srv/" in path]


def test_zfs_2_4_0_writes_every_ten_minutes(root):
    root.write("/proc/self/mounts", "tank /tank zfs rw,noatime 0 0\ntank/a /tank/a zfs rw,noatime 0 0\n")
    root.under |= {"/tank": {*BOTH}, "/tank/a": {*BOTH}}
    root.write("/sys/module/zfs/version", "2.4.1-1\n")
    assert root.findings() == []
    root.write("/sys/module/zfs/version", "2.4.0-pve1\n")
    root.finds(BOTH, "OpenZFS 2.4.0", "spa_flush_txg_time", serious=False)
    root.write("/sys/module/zfs/parameters/spa_flush_txg_time", "604800\n")
    assert root.findings() == []


def test_multihost_is_asked_for_only_while_the_whole_pool_spins(root):
    root.write("/proc/self/mounts", "tank/a /a zfs rw,noatime 0 0\n")
    root.under["/a"], root.pools, root.resting = {*BOTH}, {"tank": {"multihost": "on"}}, {"/dev/sdb"}
    assert (root.findings(), root.pools_asked) == ([], [])
    root.resting = set()
    root.finds(BOTH, "every second", "zpool set multihost=off tank", serious=False)


def test_bcachefs_writes_unless_it_is_read_only(root):
    root.under["/pool"] = {*BOTH}
    root.write("/proc/self/mounts", "/dev/sda:/dev/sdb /pool bcachefs rw,noatime 0 0\n")
    root.finds(BOTH, "bcachefs", "remount,ro /pool", serious=False)
    root.write("/proc/self/mounts", "/dev/sda:/dev/sdb /pool bcachefs ro,noatime 0 0\n")
    assert root.findings() == []
