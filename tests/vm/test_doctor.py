"""doctor and import-hd-idle on real /proc, /sys and udev."""

import json
import tomllib

import pytest
from guest import AT_BOOT, ATA, ATA_B
from installed import table

pytestmark = [pytest.mark.vm, pytest.mark.xdist_group("unit")]


def test_doctor_finds_what_is_on_the_disk_and_sends_it_nothing(guest, service, undo):
    device, part = f"/dev/{guest.name_of(ATA)}", f"{ATA.path}-part"
    guest.run(f"""printf ',64M\\n,\\n' | sfdisk -q {ATA.path}; udevadm settle; mkswap -q {part}1; swapon {part}1
        mkfs.ext4 -q -E lazy_itable_init=0,lazy_journal_init=0 {part}2; mount -o strictatime {part}2 /mnt; sync
        printf '{ATA.path} {{\\n force_spindown_time = 12\\n}}\\n' >> /etc/hdparm.conf
        echo 'HD_IDLE_OPTS="-a {part}2 -i 0 -a {guest.name_of(ATA_B)} -i 60"' > /tmp/hd-idle; udevadm settle""")
    undo(f"""sed -i '/^.dev/,$d' /etc/hdparm.conf; umount /mnt; swapoff {part}1
        wipefs -aq {part}1 {part}2; udevadm settle; wipefs -aq {ATA.path}; udevadm settle""")
    service.start(table(ATA))
    service.see_stop(ATA)
    service.wait_for_status(ATA, "state", "standby")

    guest.forget_commands()
    found = json.loads(guest.run("spinwise doctor --json", status=1))
    assert [disk["device"] for disk in found["disks"] if disk["managed"]] == [device]
    checks = {finding["check"]: finding["devices"] for finding in found["findings"]}
    assert checks == {"hdparm": [device], "mount options": [device], "swap": [device]}
    assert "usermod -aG spinwise" in guest.run("runuser -u alice -- spinwise doctor", status=1)
    imported = tomllib.loads(guest.run("spinwise import-hd-idle /tmp/hd-idle 2>/dev/null"))
    assert imported["disk"] == {ATA.path: {"manage": False}, ATA_B.path: {"manage": True, "min_timeout_s": 60}}
    assert [guest.commands(disk) for disk in AT_BOOT] == [[]] * len(AT_BOOT)


def test_the_test_stops_the_disk_once_times_its_wake_and_is_logged(guest, service):
    service.start(table(ATA, timeout_s=3600))
    guest.read(ATA)
    guest.run(f"systemd-run --unit trial -p StandardOutput=file:/run/trial spinwise doctor --json --test {ATA.path}")
    stop_s = guest.wait_for(ATA, "stop")
    with guest.slow_start(ATA, 16):
        guest.wait_until("grep verdict /run/trial")
    trial = json.loads("{" + guest.run("cat /run/trial; rm /run/trial").partition("{")[2])
    waited_s = guest.times(ATA, "finished")[-1] - guest.wait_for(ATA, "read", stop_s)
    assert trial["stopped"]
    assert "HARDDISK" in trial["report"]["disk"] and ATA.serial not in str(trial["report"])
    assert trial["wake_s"] == pytest.approx(waited_s, abs=1.0)
    assert guest.times(ATA, "stop") == [stop_s]
    assert [period["ended_by"] for period in service.log(ATA) if period["stopped"]] == ["wake"]


def test_systemd_tells_the_options_in_hd_idles_drop_in(guest, service, undo):
    unit = "/etc/systemd/system/hd-idle.service"
    guest.write(unit, "[Service]\nExecStart=/usr/sbin/hd-idle -h\n[Install]\nWantedBy=multi-user.target\n")
    start = f"ExecStart=\nExecStart=/usr/sbin/hd-idle -i 0 \\\n -a {ATA.path} $MORE"
    guest.write(f"{unit}.d/mine.conf", f'[Service]\nEnvironment="MORE=-i 300"\n{start}\n')
    guest.run("systemctl enable hd-idle")
    undo(f"systemctl disable hd-idle; rm -r {unit} {unit}.d; systemctl daemon-reload")
    service.configure(table(ATA))
    findings = json.loads(guest.run("spinwise doctor --json", status=1))["findings"]
    [what] = [finding["what"] for finding in findings if finding["check"] == "hd-idle"]
    assert f"starts at boot ({unit}.d/mine.conf, line 2), and stops the disk after 300 s" in what
