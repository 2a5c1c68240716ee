"""The real service and keeper on a mounted image, judged by the loop device's counters."""

import json
import os
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest
from ext_images import LAYOUTS, make_image, run
from loop import Rig, until

from spinwise.admin.connection import give
from spinwise.admin.listings.offer import offer_for
from spinwise.admin.listings.shown import kept_file_systems
from spinwise.daemon.host.dirs import Dirs, short_address
from spinwise.daemon.host.linux import listings

NEVER, QUICK = ("--policy", "never"), ("--policy", "fixed:2", "--min-timeout", "1")


class Library(Rig):
    def __init__(self):
        super().__init__()
        (point := self.folder / "mount").mkdir()
        self.point, self.places = point, Dirs(self.state, self.runtime)
        self.callback(subprocess.run, ["umount", "--quiet", point], check=False)
        self.configure("keep_listings = true")

    def configure(self, text):
        (self.folder / "config.toml").write_text(text)

    def mount(self, layout=None, options="noatime"):
        if layout:
            image = make_image(self.folder / "image", LAYOUTS[layout][0] + " -E lazy_itable_init=0")
            run("dd", f"if={image}", f"of={self.device}", "bs=1M", "conv=fsync")
        run("mount", "-t", "ext4", "-o", f"no_prefetch_block_bitmaps,{options}", self.device, self.point)

    def fill(self, name, folders):
        for number in range(folders):
            (folder := self.point / name / str(number)).mkdir(parents=True)
            (folder / "film").touch()

    def told(self):
        return (kept_file_systems(self.places) or [{}])[0]

    def wait_for(self, state, entries=0, in_use=True):
        def is_so():
            if in_use:
                self.touch()
            return (told := self.told()).get("state") == state and (told["entries"] or 0) >= entries and told

        return until(is_so, 60)

    def reads(self):
        return int(self.stat().split()[0])

    def reads_of_a_cold_scan(self):
        """A remount drops the folders that the kernel has parsed, and the flush drops the blocks that it may."""
        for mode in ("rw", "ro"):  # which also empties the journal
            run("mount", "-o", f"remount,{mode}", self.point)
        run("blockdev", "--flushbufs", self.device)
        before = self.reads()
        for folder, folders, files in os.walk(self.point):
            assert not os.path.lexists(f"{folder}/missing")
            for path in (f"{folder}/{name}" for name in (*folders, *files)):
                for key in os.listxattr(path, follow_symlinks=False):
                    os.getxattr(path, key, follow_symlinks=False)
                if os.path.islink(path):
                    os.readlink(path)
        return self.reads() - before

    def holders(self):
        """The keeper's processes that have the device mapped."""
        found = subprocess.run(["pgrep", listings.NAME], capture_output=True, text=True).stdout.split()
        return [pid for pid in found if f" {self.device}\n" in _text(f"/proc/{pid}/maps")]


def _text(path):
    with suppress(OSError):
        return Path(path).read_text()
    return ""


@pytest.fixture
def rig():
    if os.geteuid() != 0 or not os.path.exists("/dev/loop-control"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs root, to make a loop device")
    with Library() as made:
        yield made


def test_a_cold_scan_reads_nothing_in_any_layout_and_an_unmount_frees_the_device(rig):
    rig.mount("ext4")
    assert rig.reads_of_a_cold_scan() > 10
    rig.start(*NEVER)
    for layout in ("ext4", "ext3", "ext2 without dir_index, with small inodes", "meta_bg", "bigalloc", "inline_data"):
        run("umount", rig.point)
        until(lambda: not rig.holders() and not rig.told())
        rig.mount(layout)
        rig.wait_for("held")
        assert (layout, rig.reads_of_a_cold_scan()) == (layout, 0)


def test_files_that_are_added_are_held_before_the_stop_and_those_that_are_removed_are_released(rig, spinwise):
    rig.mount("ea_inode")
    rig.start(*QUICK)
    before = rig.wait_for("held")
    rig.fill("new", 2000)
    os.setxattr(rig.point / "new", "user.large", b"z" * 20_000)
    run("sync", "-f", rig.point)
    stops = len(rig.stops_s())
    until(lambda: len(rig.stops_s()) > stops)
    assert rig.told()["entries"] == before["entries"] + 4001
    assert rig.reads_of_a_cold_scan() == 0
    assert "entries held in" in spinwise("status", rig.device, *rig.dirs).stdout

    def locked_bytes():
        text = Path(f"/proc/{rig.holders()[0]}/smaps").read_text().partition(f" {rig.device}\n")[2]
        return int(text.partition("Rss:")[2].split()[0]) * 1024

    grown_bytes = locked_bytes()
    assert 2000 * 4096 < grown_bytes <= rig.told()["held_bytes"] < 1.05 * grown_bytes
    run("mount", "-o", "remount,rw", rig.point)
    run("rm", "-r", rig.point / "new")
    run("sync", "-f", rig.point)
    until(lambda: rig.told()["entries"] == before["entries"])
    assert locked_bytes() < grown_bytes - 500 * 4096


def test_the_first_lock_waits_until_the_disk_spins(rig, spinwise):
    rig.mount("ext4")
    rig.configure("")
    rig.start(*QUICK)
    until(lambda: '"state": "standby"' in (rig.runtime / "status.json").read_text())
    assert "keep_listings is off" in spinwise("status", rig.device, *rig.dirs).stdout
    stat = rig.stat()
    offer = offer_for(rig.device, "loop:image", rig.places, rig.folder / "config.toml")
    for path, text in offer.files.items():
        Path(path).parent.mkdir()
        Path(path).write_text(text)
    spinwise("reload", *rig.dirs)
    rig.wait_for("waiting", in_use=False)
    assert "not held yet, since the disk is idle" in spinwise("status", rig.device, *rig.dirs).stdout
    assert (rig.stat(), rig.holders()) == (stat, [])
    rig.touch()
    assert rig.wait_for("held", in_use=False)["entries"] == pytest.approx(offer.entries, abs=12)

    Path(path).unlink()
    spinwise("reload", *rig.dirs)
    until(lambda: not rig.holders() and not rig.told())


def test_a_library_that_outgrows_the_limit_is_left_out_until_the_limit_is_what_status_asks(rig, spinwise):
    rig.mount("ext4")
    rig.start(*NEVER)
    rig.configure(f"keep_listings = true\nlistings_limit_mb = {rig.wait_for('held')['held_bytes'] // 10**6 + 1}")
    spinwise("reload", *rig.dirs)
    assert rig.wait_for("held")["entries"] < 700
    rig.fill("new", 2000)
    run("sync", "-f", rig.point)
    rig.wait_for("too large")
    until(lambda: not rig.holders())
    offer = offer_for(rig.device, "loop:image", rig.places, rig.folder / "config.toml")
    assert (
        not offer.done and int(offer.lines[-1].removeprefix("listings_limit_mb = ")) * 10**6 > rig.told()["needs_bytes"]
    )
    line = spinwise("status", *rig.dirs).stdout.partition("Set listings_limit_mb to ")[2]
    for limit_mb, state in ((int(line.split()[0]), "held"), (int(line.split()[0]) - 1, "too large")):
        rig.configure(f"keep_listings = true\nlistings_limit_mb = {limit_mb}")
        spinwise("reload", *rig.dirs)
        rig.wait_for(state, entries=4000)


def test_a_damaged_file_system_is_refused_once_and_its_disk_still_stops(rig, spinwise):
    rig.mount("ext4")
    run("umount", rig.point)
    run("debugfs", "-wR", "set_inode_field empty block[5] 99999999", rig.device)
    rig.mount()
    rig.start(*QUICK)
    rig.wait_for("refused")
    stops, reads = len(rig.stops_s()), rig.reads()
    until(lambda: len(rig.stops_s()) > stops)
    assert (rig.reads(), rig.holders()) == (reads, [])
    shown = spinwise("status", *rig.dirs).stdout
    assert "seems damaged, since a block of inode" in shown and "empty" not in shown
    offer = offer_for(rig.device, "loop:image", rig.places, rig.folder / "config.toml")
    assert not offer.done and "seems damaged" in offer.refusal


def test_the_printed_line_gives_noatime(rig, spinwise):
    rig.mount("ext4", "relatime")
    rig.start(*NEVER)
    rig.wait_for("held")
    assert "is not mounted noatime" in spinwise("status", *rig.dirs).stdout
    offer = offer_for(rig.device, "loop:image", rig.places, rig.folder / "config.toml")
    assert (offer.already, offer.done, offer.files) == (True, False, {})
    run("sh", "-c", offer.noatime_lines[0].removeprefix("sudo "))
    until(lambda: not rig.told()["with_atime"])
    assert os.statvfs(rig.point).f_flag & os.ST_NOATIME
    assert offer_for(rig.device, "loop:image", rig.places, rig.folder / "config.toml").done


def test_two_file_systems_share_one_limit(rig):
    rig.devices.append(other := rig.attach(rig.folder / "other"))
    rig.mount("ext4")
    run("dd", f"if={rig.folder / 'image'}", f"of={other}", "bs=1M", "conv=fsync")
    run("mount", "--mkdir", "-o", "noatime", other, rig.folder / "second")
    rig.callback(subprocess.run, ["umount", "--quiet", rig.folder / "second"], check=False)
    rig.start(*NEVER)

    def states():
        for device in rig.devices:
            rig.touch(device)
        return sorted(each["state"] for each in kept_file_systems(rig.places) or ())

    until(lambda: states() == ["held", "held"])
    rig.configure(f"keep_listings = true\nlistings_limit_mb = {rig.told()['held_bytes'] // 10**6 + 1}")
    give(rig.places.control, "reload").close()
    until(lambda: states() == ["held", "too large"])
    run("umount", next(each["mount"] for each in kept_file_systems(rig.places) if each["state"] == "held"))
    until(lambda: states() == ["held"])


def test_reads_bring_no_refresh_and_a_stranger_cannot_say_that_the_disk_spins(rig):
    rig.mount("ext4", "ro")
    rig.start(*QUICK)
    rig.wait_for("held")
    switches = Path(f"/proc/{rig.holders()[0]}/status")
    before, stops = switches.read_text().partition("voluntary_ctxt")[2], len(rig.stops_s())
    rig.touch()
    until(lambda: len(rig.stops_s()) > stops)
    assert switches.read_text().partition("voluntary_ctxt")[2] == before

    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as stranger:
        with short_address(listings.keepers_folder(rig.places) / listings.SOCKET) as address:
            os.seteuid(65534)
            try:
                stranger.connect(address)
            finally:
                os.seteuid(0)
        stranger.settimeout(10)  # the service would be given longer to say what it wants
        assert stranger.recv(1) == b""


def test_a_stop_waits_only_so_long_for_a_keeper_that_hangs(tmp_path, monkeypatch):
    (folder := listings.keepers_folder(dirs := Dirs(tmp_path, tmp_path))).mkdir(parents=True)
    monkeypatch.setattr(listings, "PATIENCE_S", 0.2)
    monkeypatch.chdir(folder)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as keeper:
        keeper.bind(listings.SOCKET)
        keeper.listen()
        began_s = time.monotonic()
        listings.refresh(dirs, ["/dev/sda"], ["/dev/sda"])
        assert time.monotonic() - began_s >= 0.2
        assert json.loads(keeper.accept()[0].recv(999))["stopping"] == ["/dev/sda"]
