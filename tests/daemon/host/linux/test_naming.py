"""Names that people use, on a made-up NAS."""

import os

import pytest

from spinwise.daemon.host.linux import mounts, topology
from spinwise.daemon.host.linux.aliases import Aliases
from spinwise.daemon.host.linux.discovery import find_disks
from spinwise.daemon.host.linux.naming import Meaning, Resolver

FSTAB = (
    "# <file system> <mount point> <type> <options>\r\n"
    'UUID="u-backup"\t/mnt/backup/  ext4 noauto,x-systemd.automount 0 2\r\n'
    "LABEL=away /mnt/away ext4 nofail\n\n"
    "/dev/mapper/vault /mnt/vault ext4 noauto\n"
    "/mnt/backup/music /export/music none bind,noauto\n"
    "/mnt/b*:/srv/my\\040data=NC /mnt/merged fuse.mergerfs defaults\n"
    "nas:/share /mnt/share nfs noauto\n"
    "/mnt/circle /mnt/circle none bind\n"
    "/swapfile none swap sw"
)


@pytest.fixture
def nas(tree):
    for letter in "abcdefghi":
        tree.disk(f"sd{letter}", ID_SERIAL_SHORT=f"SERIAL-{letter}", links=[f"disk/by-id/ata-{letter}"])
    tree.partition("sda1", ID_FS_TYPE="ext4")
    tree.mount("/", "/dev/sda1")
    for name in ("sdb1", "sdc1"):
        tree.partition(name, ID_FS_TYPE="linux_raid_member")
    tree.stack("md0", ["sdb1", "sdc1"], {"md/level": "raid1"}, links=["md/mirror"])
    tree.stack("dm-0", ["md0"], links=["mapper/crypt"])
    tree.stack("dm-1", ["dm-0"], links=["mapper/vg-data", "vg/data"], DM_VG_NAME="vg", ID_FS_LABEL_ENC=r"My\x20Data")
    tree.mount("/srv/my data", "/dev/mapper/vg-data")
    for name in ("sdd1", "sde1"):
        known = {"ID_FS_TYPE": "btrfs", "ID_FS_LABEL_ENC": "butter", "ID_FS_UUID": "u-b", "ID_FS_UUID_ENC": "u-b"}
        tree.partition(name, links=["disk/by-label/butter", "disk/by-uuid/u-b"], **known)
        tree.write(topology.BTRFS / "u-b/devices", {name: ""})
    tree.mount("/mnt/butter", "/dev/sdd1", "btrfs", root="/@data")
    for name in ("sdf1", "sdg1"):
        tree.partition(name, ID_FS_TYPE="zfs_member", ID_FS_LABEL="tank", ID_FS_LABEL_ENC="tank")
    tree.stack("zd0", [], links=["zvol/tank/vm"])
    tree.mount("/tank/films", "tank/films", "zfs")
    tree.partition("sdh1", ID_FS_TYPE="ext4", ID_FS_UUID_ENC="u-backup", ID_PART_ENTRY_NAME="spare")
    tree.partition("sdi1", ID_FS_TYPE="crypto_LUKS", ID_FS_UUID_ENC="u-vault")
    tree.mount("/mnt/backup", "systemd-1", "autofs")
    tree.mount("/mnt/merged", "backup:butter", "fuse.mergerfs")
    tree.mount("/run", "tmpfs", "tmpfs")
    tree.append(mounts.FSTAB, FSTAB)
    tree.append(mounts.CRYPTTAB, "vault UUID=u-vault none luks,noauto")
    return tree


@pytest.fixture
def looks(monkeypatch, tmp_path):
    """Every path outside the made-up /sys that is given to the kernel to look up."""
    paths = []

    def spied(call):
        def spy(path, *rest, **options):
            if isinstance(path, str) and not (path.startswith(str(tmp_path)) or str(tmp_path).startswith(path)):
                paths.append(path)
            return call(path, *rest, **options)

        return spy

    for name in ("readlink", "stat", "lstat", "scandir", "listdir", "access"):
        monkeypatch.setattr(os, name, spied(getattr(os, name)))
    return paths


MEANINGS = {
    "a": ["/", "/dev/sda", "sda", "sda1", "SERIAL-a", "ata-a", "/dev/disk/by-id/ata-a", "/home", "/var/"],
    "b": ["/dev/sdb1"],
    "bc": [
        *("/dev/md0", "md0", "mirror", "crypt", "/dev/mapper/crypt", "vg", "vg/data", "vg-data", "My Data"),
        *('LABEL="My Data"', "/srv/my data", "/srv//my data/", "/srv/my data/no/such/file", "/mnt/../srv/my data"),
    ],
    "d": ["/dev/sdd", "/dev/sdd1"],
    "de": ["butter", "LABEL=butter", "UUID=u-b", "/dev/disk/by-label/butter", "/dev/disk/by-uuid/u-b", "/mnt/butter/x"],
    "fg": ["tank", "tank/films", "/tank/films/a.mkv", "/dev/zvol/tank/vm"],
    "h": ["/mnt/backup", "/mnt/backup/daily", "PARTLABEL=spare", "/export/music"],
    "i": ["/mnt/vault", "/dev/mapper/vault"],
    "bcdeh": ["/mnt/merged/films"],
    "": ["/mnt/away", "/mnt/away/daily", "/dev/sdz", "LABEL=away", "mistyped"],
}


@pytest.mark.parametrize("lasting", [False, True])
@pytest.mark.parametrize(("letters", "name"), [(key, name) for key, names in MEANINGS.items() for name in names])
def test_a_name_means_the_disks_beneath_it_and_nothing_on_them_is_looked_at(nas, looks, letters, name, lasting):
    assert Resolver(lasting=lasting).resolve(name) == Meaning(frozenset(f"sd{letter}" for letter in letters))
    resting = ("/srv/my data/", "/mnt/butter/", "/tank/films/", "/mnt/backup/", "/mnt/merged/")
    assert not [path for path in looks if path.startswith(resting)]


@pytest.mark.parametrize("lasting", [False, True])
@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("/mnt/usb", "nothing is mounted there"),
        ("/srv/backup/daily", "nothing is mounted there"),
        ("/var/no-such-folder", "nothing is mounted there"),
        ("/tank", "nothing is mounted there"),
        ("/run/media/me/usb", "it is on tmpfs"),
        ("/mnt/share", "fstab gives it no disk"),
        ("/mnt/circle", "circle"),
        ("/dev/null", "not a block device"),
        ("", "not the name"),
        ("a\0b", "not the name"),
    ],
)
def test_what_is_not_mounted_is_never_the_root_disk(nas, name, fault, lasting):
    meaning = Resolver(lasting=lasting).resolve(name)
    assert (meaning.disks, fault in meaning.fault) == (set(), True)


@pytest.fixture
def pool(nas):
    """Adds a mergerfs pool's line to fstab. There are an SSD and three hard disks, of which sdm is not mounted."""
    for name, point in (("sdj", "/mnt/fast"), ("sdk", "/mnt/hdd/one"), ("sdl", "/mnt/hdd/two"), ("sdm", None)):
        nas.disk(name, ID_FS_TYPE="ext4", ID_FS_LABEL_ENC=name, rotational=int(name != "sdj"))
        if point:
            nas.mount(point, f"/dev/{name}")
    nas.mount("/mnt/pool", "fast:hdd/one/media:hdd/two/media", "fuse.mergerfs")
    return lambda source, rest="fuse.mergerfs defaults": nas.append(
        mounts.FSTAB, f"LABEL=sdm /mnt/hdd/three ext4 noauto\n{source} /mnt/pool {rest}"
    )


@pytest.mark.parametrize(
    ("line", "letters"),
    [
        (["/mnt/fast:/mnt/hdd/*/media"], "jklm"),
        (["/mnt/hdd/*/media=NC,10G"], "klm"),
        (["/mnt/hdd/t?o:/mnt/hdd/[a-o]*/a/*"], "kl"),
        (["/mnt/hdd/{one,three}/media"], "km"),
        (["/mnt/fast/*:/mnt/hdd/one/shares/*"], "jk"),
        (["/mnt/[fh]*/two/"], "jl"),  # the SSD may have such a folder too
        (["mergerfs#/mnt/hdd/one:/mnt/fast", "fuse defaults"], "jk"),
        (["pool", "mergerfs nofail,branches=/mnt/hdd/*/media,minfreespace=1G"], "klm"),
    ],
)
def test_a_pool_means_every_disk_that_its_branches_may_be_on_and_none_is_looked_at(pool, looks, line, letters):
    pool(*line)
    assert Resolver(lasting=True).resolve("/mnt/pool") == Meaning(frozenset(f"sd{letter}" for letter in letters))
    assert not [path for path in looks if path.startswith(("/mnt/hdd/one", "/mnt/hdd/two", "/mnt/pool"))]


@pytest.mark.parametrize("branch", ["/mnt/usb/*/media", "/mnt/usb", "/disk*", "media"])
def test_a_branch_that_cannot_be_placed_is_an_error_and_the_other_branches_stay_marked(pool, branch):
    pool(f"/mnt/fast:{branch}:/mnt/hdd/one")
    meaning = Resolver(lasting=True).resolve("/mnt/pool")
    assert (meaning.disks, f"branch {branch} " in meaning.fault) == (set(), True)
    assert meaning.maybe >= {"sdj", "sdk"}


def test_a_glob_over_a_folder_of_links_means_the_disks_that_they_lead_to(nas, pool, tmp_path):
    nas.mount(folder := tmp_path / "branches", "tmpfs", "tmpfs")
    folder.mkdir()
    for name in ("one", "two"):
        (folder / name).symlink_to(f"/mnt/hdd/{name}")
    pool(f"{folder}/*/media")
    assert Resolver(lasting=True).resolve("/mnt/pool") == Meaning(frozenset({"sdk", "sdl"}))


def test_a_folder_of_the_system_is_the_root_disk_and_is_not_looked_at_while_that_sleeps(nas, looks):
    assert Resolver({"sda": False}).resolve("/usr/bin").disks == {"sda"}
    assert looks == []
    assert Resolver({"sda": True}).resolve("/usr/bin").disks == {"sda"}
    assert "/usr/bin" in looks


def test_a_link_is_followed_only_on_a_disk_that_spins(nas, tmp_path):
    (folder := tmp_path / "disk").mkdir()
    (folder / "films").symlink_to("/tank/films")
    (folder / "circle").symlink_to("circle")
    nas.mount(folder, "/dev/sdh1")
    assert Resolver({"sdh": True}).resolve(f"{folder}/films/a.mkv").disks == {"sdf", "sdg"}
    assert "circle" in Resolver({"sdh": True}).resolve(f"{folder}/circle").fault
    assert Resolver().resolve(f"{folder}/films/a.mkv").disks == {"sdh"}


def test_a_relative_path_counts_from_the_current_folder_and_a_mistyped_label_does_not(nas, tmp_path, monkeypatch):
    nas.mount(tmp_path, "/dev/sdh1")
    monkeypatch.chdir(tmp_path)
    assert [Resolver().resolve(name).disks for name in (".", "./a", "buter")] == [{"sdh"}, {"sdh"}, set()]


def test_the_service_reads_a_root_disk_that_can_sleep_only_once(nas, looks):
    aliases = Aliases()
    aliases.resolve(["/mnt/backup", "/mnt/usb"])
    assert looks
    looks.clear()
    mounts.FSTAB.unlink()
    assert not aliases.look_again()
    assert aliases.resolve(["/mnt/backup", "/mnt/usb"])["/mnt/backup"].disks == {"sdh"}
    assert [path for path in looks if not path.startswith("/dev/")] == []


def test_a_mount_that_the_sandbox_hides_is_found(nas):
    nas.mount("/home", "tmpfs", "tmpfs", root="/systemd/inaccessible/dir", tables=["OWN_MOUNTS"])
    nas.mount("/home/me/usb", "/dev/sdh1", tables=["SYSTEM_MOUNTS"])
    resolve = Resolver(lasting=True).resolve
    assert [resolve(name).disks for name in ("/home/me/usb/a", "/home", "/home/me/other")] == [{"sdh"}, {"sda"}, set()]


def test_a_path_in_the_settings_marks_its_possible_disks_then_finds_its_own_and_keeps_it(nas):
    def marked(field):
        disks, _ = find_disks(aliases.resolve(["/mnt/usb"]), {})
        return [disk.device for disk in disks if "/mnt/usb" in getattr(disk, field)]

    aliases = Aliases()
    assert (marked("names"), marked("maybe_names")) == ([], ["/dev/sdh", "/dev/sdi"])
    nas.mount("/mnt/usb", "/dev/sdh1")
    assert aliases.look_again()
    assert (marked("names"), marked("maybe_names")) == (["/dev/sdh"], [])
    nas.unmount("/mnt/usb")
    assert marked("names") == ["/dev/sdh"]
    nas.unplug("sdh")
    nas.disk("sdh")
    assert marked("names") == []


def test_a_partition_by_its_kernel_name_does_not_pass_to_another_disk(nas):
    aliases = Aliases()
    assert aliases.resolve(["/dev/sdh1"])["/dev/sdh1"].disks == {"sdh"}
    nas.unplug("sdh")
    nas.disk("sdh")
    nas.partition("sdh1")
    assert "unplugged" in aliases.resolve(["/dev/sdh1"])["/dev/sdh1"].fault
    aliases.forget()
    assert aliases.resolve(["/dev/sdh1"])["/dev/sdh1"].disks == {"sdh"}


def test_a_link_that_is_made_later_is_noticed_and_another_mount_changes_nothing(nas, tmp_path):
    nas.mount(tmp_path, "tmpfs", "tmpfs")
    aliases, link = Aliases(), tmp_path / "link"
    aliases.resolve([str(link)])
    nas.mount("/run/user/1000", "tmpfs", "tmpfs")
    assert not aliases.look_again()
    link.symlink_to("/dev/sdh")
    assert aliases.look_again()
    assert aliases.resolve([str(link)])[str(link)].disks == {"sdh"}


def labels():
    return {disk.device[-1]: disk.label for disk in find_disks({}, {})[0]}


def test_a_disk_is_labelled_by_its_mount_point_through_whatever_lies_between(nas, looks):
    nas.mount("/var/lib/docker/volumes/x", "/dev/mapper/vg-data")
    nas.mount("/x", "/dev/mapper/vg-data", root="/films")
    nas.mount("/tank", "tank", "zfs")
    expected = {"a": "/", "bc": "/srv/my data", "de": "/mnt/butter", "fg": "/tank", "hi": ""}
    assert labels() == {letter: label for letters, label in expected.items() for letter in letters}
    assert all(path.startswith("/dev/") for path in looks)


def test_what_is_not_mounted_is_labelled_by_its_file_system_or_pool(nas):
    for point in (r"/srv/my\040data", "/mnt/butter", "/tank/films"):
        nas.unmount(point)
    nas.append(topology.UDEV / f"b{nas.number('sdb1')}", "E:ID_FS_LABEL_ENC=nas:0")
    assert [labels()[letter] for letter in "bdf"] == ["My Data", "butter", "tank"]


def test_a_member_of_an_array_with_no_label_is_shown_by_the_array(tree):
    for letter, array, known in (("a", "md0", {"MD_DEVNAME": "vm:0"}), ("b", "md127", {"MD_DEVNAME": "films"})):
        tree.disk(f"sd{letter}", ID_SERIAL_SHORT=letter, ID_FS_TYPE="linux_raid_member", ID_FS_LABEL_ENC="vm:0")
        tree.stack(array, [f"sd{letter}"], {"md/level": "raid1"}, **known)
    assert labels() == {"a": "md0", "b": "md/films"}


def test_of_several_file_systems_the_root_or_the_largest_labels_the_disk_in_printable_text(nas):
    for name, point in (("sda2", "/home"), ("sdh2", "/mnt/caf\udce9")):
        nas.partition(name)
        nas.write(topology.BLOCK / name, {"size": 5000})
        nas.mount(point, f"/dev/{name}")
    nas.mount("/boot", "/dev/sdh1")
    assert (labels()["a"], labels()["h"]) == ("/", r"/mnt/caf\udce9")
