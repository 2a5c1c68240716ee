"""Stops among other parts of the system that touch a disk: TLP, the kernel's media poll, a system resume and FUSE."""

import time

import pytest
from artefacts import TRIXIE
from emulated.kinds import PLAIN_ADAPTER, UAS, USB_STORAGE, Kind
from guest import boot, read_command, wait_for
from installed import table

pytestmark = [pytest.mark.vm, pytest.mark.xdist_group("runtime")]

UNDER_TLP = Kind("UNDERTLP", UAS, "neither", spin_up_s=4)
DOCKS = (
    Kind("POLLEDNOATA", UAS, "neither", spin_up_s=4, removable=True),
    Kind("POLLEDATA", USB_STORAGE, "ata", spin_up_s=4, removable=True),
)
NTFS = Kind("NTFS", PLAIN_ADAPTER, "ata", spin_up_s=2)


@pytest.fixture(scope="module")
def running_guest():
    with boot(TRIXIE, (UNDER_TLP, *DOCKS, NTFS)) as guest:
        yield guest


def read_and_see_stop(guest, kind):
    began_s = time.time()
    guest.run(read_command(kind.path))
    wait_for(lambda: (record := guest.record(kind, began_s)).events("stop") and record.asleep, f"{kind.serial} to stop")


def settings_of(guest, kind):
    """Its delay, its control, and whether a runtime suspend stops it."""
    files = "power/autosuspend_delay_ms power/control scsi_disk/*/manage_runtime_start_stop"
    return guest.run(f"cd /sys/block/{guest.name_of(kind)}/device; cat {files}").split()


def test_a_disk_under_tlp_is_stopped_five_times_and_gets_tlps_values_back(guest, service, undo):
    """TLP's defaults name sda. Which disk that is differs from boot to boot here, so the test names its own."""
    kind, began_s = UNDER_TLP, time.time()
    guest.write("/etc/tlp.d/test.conf", f'DISK_DEVICES="{kind.path.rpartition("/")[2]}"\n')
    guest.run("apt-get install --yes --no-install-recommends tlp; tlp ac")
    undo("tlp ac; dpkg --remove tlp")
    assert settings_of(guest, kind) == ["15000", "on", "0"]
    service.start(table(kind))
    for _ in range(2):
        read_and_see_stop(guest, kind)
    assert not {check for check, _ in service.findings()} & {"TLP", "runtime PM"}

    guest.run("tlp ac")  # its `on` starts the disk
    wait_for(lambda: len(guest.record(kind, began_s).events("stop")) == 3, "a stop after TLP has started the disk")
    service.wait_for_status(kind, "state", "standby")
    guest.suspend(3)  # TLP writes its values again at the resume
    wait_for(lambda: len(guest.record(kind, began_s).events("stop")) == 4, "a stop after the resume")
    read_and_see_stop(guest, kind)
    service.wait_for_status(kind, "state", "standby")

    # On battery TLP writes `auto`. With its delay, the kernel would now stop the disk 15 s after every request.
    service.configure(table(kind, policy="never"))
    guest.run("spinwise reload; tlp bat")
    assert guest.record(kind).asleep
    guest.run(read_command(kind.path))
    wait_for(lambda: settings_of(guest, kind) == ["15000", "auto", "0"], "TLP's values")
    guest.wait_until(f"grep -qx suspended /sys/block/{guest.name_of(kind)}/device/power/runtime_status")
    record = guest.record(kind, began_s)
    assert (len(record.events("stop")), len(record.events("start")), record.events("failed request")) == (5, 5, [])


@pytest.mark.parametrize("kind", DOCKS, ids=lambda kind: kind.serial)
def test_a_disk_in_a_dock_that_the_kernel_polls_for_its_medium_stays_stopped(guest, service, kind):
    folder = f"/sys/block/{guest.name_of(kind)}"
    assert guest.run(f"cat {folder}/removable") == "1"
    service.start(table(kind))
    for _ in range(2):
        read_and_see_stop(guest, kind)
        stopped_s = guest.record(kind).times("stop")[-1]
        time.sleep(12)
        assert guest.record(kind, stopped_s).events("start") == []
        assert service.wait_for_status(kind, "state", "standby")["problem"] is None
    # The helper looks at the disks that it holds when it starts, and otherwise only every two minutes.
    guest.run(f"systemctl stop spinwise spinwise-helper; {read_command(kind.path)}; systemctl start spinwise-helper")
    woken_s = time.time()
    wait_for(lambda: len(guest.record(kind, woken_s).commands("test unit ready")) > 2, "the kernel to poll again")


def test_ntfs_on_luks_is_flushed_before_the_stop(guest, service, undo):
    """ntfs-3g leaves its writes in the cache of the LUKS device, which the service's sandbox may not open."""
    guest.run(f"""head -c 32 /dev/urandom > /run/key
        cryptsetup luksFormat -q --type luks1 --pbkdf-force-iterations 1000 {NTFS.path} /run/key
        cryptsetup open --key-file /run/key {NTFS.path} vault; mkntfs -qQ /dev/mapper/vault 65536
        mount --mkdir -t ntfs-3g /dev/mapper/vault /mnt/ntfs; udevadm settle; sync""")
    undo("umount /mnt/ntfs; udevadm settle; cryptsetup close vault")
    guest.run("sysctl vm.dirty_expire_centisecs=60000")
    undo("sysctl vm.dirty_expire_centisecs=3000")
    guest.run("echo unsaved > /mnt/ntfs/file")
    service.start(table(NTFS))
    read_and_see_stop(guest, NTFS)
    stopped_s = time.time()
    guest.run("sync")
    assert guest.record(NTFS, stopped_s).commands("write") == []
