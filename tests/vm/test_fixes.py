"""`doctor --fix` and the lines that it prints, for disks' own settings and for a home server that never sleeps."""

import json
import time
from itertools import pairwise

import pytest
from artefacts import TRIXIE
from emulated.kinds import LOW_APM, PARKING_APM, PLAIN_ADAPTER, SAS, SATA, SATA_ON_SAS, SHORT_TIMERS, Kind
from guest import MKFS, boot, read_command, wait_for
from installed import Service, table

pytestmark = [pytest.mark.vm, pytest.mark.slow, pytest.mark.xdist_group("fixes")]

FILMS, SPARE = DISKS = (SATA_ON_SAS._replace(spin_up_s=2), SAS._replace(spin_up_s=2))
THIRD = SATA._replace(spin_up_s=2)  # udisks takes no fixed-format sense, which is all that QEMU's USB passes on
SELF_WILLED = (LOW_APM, PARKING_APM, *SHORT_TIMERS)
CLOCK = Kind("CLOCK", PLAIN_ADAPTER, "ata", spin_up_s=0, timers_s=(("standby", 14),))  # theirs end within 10 s
TIMEOUT_S = 8
QUIET_S = 35  # three rounds of the slowest waker

SERVER = f"""
for pair in {FILMS.path}=films {SPARE.path}=spare; do
    mkfs.ext4 -qF -E lazy_itable_init=0,lazy_journal_init=0 ${{pair%=*}}
    mount --mkdir -o noatime ${{pair%=*}} /mnt/${{pair#*=}}
done
mkdir -p /srv/pool /srv/box/bin /mnt/films/media; head -c 256k /dev/urandom > /mnt/films/media/film
mergerfs -o cache.files=off,noatime /mnt/films:/mnt/spare /srv/pool
cp /bin/busybox /srv/box/bin/; mkfifo /srv/box/requests; sync
podman run -d --name player --network none -v /srv/pool:/pool --rootfs /srv/box /bin/busybox sh /player
systemctl unmask smartmontools; systemctl enable smartmontools
"""
SMARTD_IN_A_GUEST = "/etc/systemd/system/smartmontools.service.d/guest.conf"
SMARTD_RESTS = "systemctl show --value -p StatusText smartmontools | grep -q '^Next check'"
DOCKER = '{"data-root": "/mnt/films/docker", "bridge": "none", "iptables": false, "ip6tables": false}'
PLAY = "echo film > /srv/box/requests"
FILES = {
    "/srv/box/player": """while read -r film < /requests; do
        /bin/busybox dd if=/pool/media/$film bs=4k iflag=direct status=none | /bin/busybox sleep 60
    done""",
    "/etc/smartd.conf": f"{FILMS.path} -d sat -a\n{SPARE.path} -a\n",
    "/etc/default/smartmontools": "smartd_opts=--interval=10\n",
    SMARTD_IN_A_GUEST: "[Unit]\nConditionVirtualization=\n",
    # No file names a known command.
    "/opt/probe": f"#!/bin/sh\ntool=sg_l; ${{tool}}ogs --readonly --temperature {SPARE.path}\n",
    "/etc/systemd/system/probe.service": "[Service]\nType=oneshot\nExecStart=/bin/sh /opt/probe\n",
    "/etc/systemd/system/probe.timer": "[Timer]\nOnActiveSec=1\nOnUnitInactiveSec=10\nAccuracySec=1\n",
    "/opt/fans": f"bays=({FILMS.path[5:]})\nwhile true; do\n smartctl -H /dev/${{bays[0]}}; sleep 10\ndone\n",
    "/etc/systemd/system/fans.service": "[Service]\nExecStart=/bin/bash /opt/fans\n",
    "/opt/copy": "date > /srv/pool/media/stamp; sync -f /mnt/films; echo >> /run/copies\n",
    "/etc/systemd/system/copy.service": "[Service]\nType=oneshot\nExecStart=/bin/sh /opt/copy\n",
    "/etc/systemd/system/copy.timer": "[Timer]\nOnActiveSec=1\nOnUnitInactiveSec=5\nAccuracySec=1\n",
}


@pytest.fixture(scope="module")
def running_guest():
    with boot(TRIXIE, [*DISKS, THIRD, *SELF_WILLED, CLOCK]) as guest:
        yield guest


def sleeps_s(record):
    """The length of each, the one that goes on too."""
    times_s = [event.at_s for event in record.events("stop", "start")] + [time.time()]
    return [later_s - at_s for at_s, later_s in pairwise(times_s) if at_s in record.times("stop")]


def test_disks_no_longer_park_or_stop_by_themselves_after_the_lines_for_their_apm_level_and_timers(guest, service):
    def read(kinds):
        guest.run("; ".join(read_command(kind.path) for kind in kinds))

    def since_the_read():
        records = [guest.record(kind, guest.record(kind).commands("read")[-1]) for kind in SELF_WILLED]
        return [{(event.what, event.by) for event in record.events("park", "stop")} for record in records]

    guest.forget_settings(LOW_APM)  # Debian's hdparm package has raised both levels
    guest.forget_settings(PARKING_APM)
    service.start(*(table(kind, policy="never") for kind in SELF_WILLED))
    wait_for(lambda: read(SELF_WILLED) or all(service.status(kind)["health"] for kind in SELF_WILLED), "the readings")
    by_apm, by_timers = ({("park", by), ("stop", by)} for by in ("apm", "timer"))
    wait_for(lambda: since_the_read() == [by_apm, {("park", "apm")}, by_timers, by_timers], "them to park and stop")

    began_s = time.time()
    service.follow(guest.run("spinwise doctor"))
    # On a slow machine, so short a timer may run out between the wake and the command.
    read(kind for kind in SELF_WILLED if guest.record(kind, began_s).events("stop"))
    wait_for(lambda: not service.findings(), "doctor to find nothing")
    assert [service.status(kind)["shown"]["idle_b_s"] for kind in SHORT_TIMERS] == [600, 600]

    guest.run("systemctl stop spinwise")  # its readings would restart their timers
    for kind in SHORT_TIMERS:  # doctor says that an APM level does not last
        guest.forget_settings(kind)
    read([*SELF_WILLED, CLOCK])
    wait_for(lambda: guest.record(CLOCK).asleep, "their old timers to run out")
    assert since_the_read() == [set()] * len(SELF_WILLED)


def stops_by_its_own_timer(guest, kind):
    """Whether it does within the time that CLOCK takes, which is longer than any timer that these tests set."""
    began_s = time.time()
    guest.run(f"{read_command(kind.path)}; {read_command(CLOCK.path)}")
    wait_for(lambda: guest.record(CLOCK).asleep, "the clock's timer to run out")
    read_s = guest.record(kind, began_s).commands("read")[-1]
    return any(event.by == "timer" for event in guest.record(kind, read_s).events("stop"))


def follow(guest, *checks):
    """Runs and returns the lines of these kinds of finding, each of which must be there."""
    findings = json.loads(guest.run("spinwise doctor --json || true"))["findings"]
    assert {finding["check"] for finding in findings} >= {*checks}, findings
    lines = [line for check in checks for found in findings if found["check"] == check for line in found["lines"]]
    for line in lines:
        print(line)
        guest.run(line)
    return lines


def test_timers_from_a_boot_script_hdparm_conf_and_tlp_are_gone_after_their_fixes(guest, service, undo):
    sas = SHORT_TIMERS[1]

    def boot_script():
        guest.run("/etc/rc.local")

    def power_on(command):
        guest.forget_settings(THIRD)
        guest.run(command)

    undo("rm -f /etc/rc.local /etc/tlp.d/*.conf; sed -i '/^.dev/,$d' /etc/hdparm.conf; dpkg --purge tlp")
    service.configure(table(sas, policy="never"), table(THIRD, policy="never"))

    guest.write("/etc/rc.local", f"#!/bin/sh\nsdparm --readonly --set=STANDBY_Z=1,SZCT=80 {sas.path}\n")
    guest.run("chmod +x /etc/rc.local")
    boot_script()
    assert stops_by_its_own_timer(guest, sas)
    guest.run("systemctl start spinwise")
    follow(guest, "sdparm")
    guest.run("systemctl stop spinwise")  # its readings would restart the timers
    boot_script()
    assert not stops_by_its_own_timer(guest, sas)

    appears = f"udevadm trigger --action add --settle {THIRD.path}"
    guest.run(f"printf '{THIRD.path} {{\\n force_spindown_time = 1\\n}}\\n' >> /etc/hdparm.conf")
    power_on(appears)
    assert stops_by_its_own_timer(guest, THIRD)
    follow(guest, "hdparm")
    power_on(appears)
    assert not stops_by_its_own_timer(guest, THIRD)

    guest.run("sed -i '/^.dev/,$d' /etc/hdparm.conf; apt-get install --yes --no-install-recommends tlp")
    guest.write("/etc/tlp.d/10-mine.conf", f"DISK_DEVICES={guest.name_of(THIRD)}\nDISK_SPINDOWN_TIMEOUT_ON_AC=1\n")
    power_on("tlp start")
    assert stops_by_its_own_timer(guest, THIRD)
    assert "Applied: 1 of 1." in guest.run("spinwise doctor --fix --yes")
    undo("spinwise doctor --undo")
    assert not stops_by_its_own_timer(guest, THIRD)


def test_smartds_weekly_test_still_runs_after_the_fix(guest, service, undo):
    """A week passes by the guest's clock. A signal stands in for each of smartd's checks, which are 8 hours apart."""

    def check():
        signals = "$(journalctl -q -u smartmontools --grep 'Signal USR1' | wc -l)"
        before = guest.run(f"echo {signals}; systemctl kill --signal USR1 smartmontools")
        guest.wait_until(f"test {signals} -gt {before} && {SMARTD_RESTS}")

    def a_week_later():
        wait_for(lambda: guest.record(FILMS).asleep, "the disk to stop")
        guest.run("date --set '+7 days'")
        return time.time()

    def end_the_tests():
        for kind in (FILMS, SPARE):
            guest.wait_until(f"[[ $(smartctl -c -l selftest {kind.path}) = *'in progress'* ]]")
            guest.run(f"smartctl -X {kind.path} || true")

    weekly = "-H -s L/../../7/04 -c i=28800"
    guest.write("/etc/smartd.conf", f"{FILMS.path} -d sat -n standby,q {weekly}\n{SPARE.path} {weekly}\n")
    guest.write(SMARTD_IN_A_GUEST, FILES[SMARTD_IN_A_GUEST])
    guest.run(": > /etc/default/smartmontools; systemctl unmask smartmontools; systemctl enable --now smartmontools")
    undo("rm -r /etc/systemd/system/smartd.service.d; systemctl disable --now smartmontools")
    service.start(table(FILMS, cycles_per_day="unlimited", self_test_check=False), table(SPARE, policy="never"))
    guest.run(read_command(FILMS.path))
    check()  # from which smartd counts the hours
    began_s = a_week_later()
    for _ in range(3):
        check()
    assert guest.record(FILMS, began_s).commands("smart") == []

    guest.run("systemctl stop spinwise")  # which has been told to take no notice of a self-test
    follow(guest, "smartd")
    assert "-n standby,2,q" in guest.run("cat /etc/smartd.conf")
    end_the_tests()  # the overdue one has begun as smartd started
    service.start(table(FILMS, cycles_per_day="unlimited"), table(SPARE, policy="never"))
    guest.run(read_command(FILMS.path))
    began_s = a_week_later()
    check()
    check()
    assert guest.record(FILMS, began_s).times("start") == []
    check()
    assert len(guest.record(FILMS, began_s).times("start")) == 1
    end_the_tests()
    assert not guest.record(FILMS, began_s).events("aborted self-test")


def test_drivetemps_reader_is_named_and_reaches_the_disk_no_more_after_the_fix(guest, service, undo):
    def commands_for_a_reading():
        began_s = time.time()
        guest.run_as("fanctl", "cat", "/dev/null $(ls /sys/class/hwmon/*/temp1_input 2> /dev/null)")
        return len(guest.record(THIRD, began_s).commands("smart"))

    service.start(table(THIRD, policy="never"))
    guest.run(read_command(THIRD.path))
    guest.run("echo drivetemp > /etc/modules-load.d/fans.conf; systemctl restart systemd-modules-load")
    undo("rm /etc/modules-load.d/fans.conf; modprobe -r drivetemp")
    assert commands_for_a_reading() > 0
    wait_for(lambda: "fanctl" in str(service.shown(THIRD)["commands"]), "the service to see the reader")
    printed = guest.run("spinwise doctor", status=1)
    assert "Problem: drivetemp" in printed and "read by fanctl" in " ".join(printed.split())
    service.follow(printed)
    guest.run("systemctl stop spinwise; systemctl restart systemd-modules-load")  # as at the next boot
    assert commands_for_a_reading() == 0


def test_lvm_no_longer_reads_a_disk_though_its_filter_ended_in_accept_all(guest, service, undo):
    def reads_by_a_scan():
        began_s = time.time()
        assert guest.run("vgs") == ""  # and so no complaint of its settings
        return len(guest.record(THIRD, began_s).commands("read"))

    guest.write("/etc/pve/storage.cfg", "lvmthin: local-lvm\n")
    guest.run("cp /etc/lvm/lvm.conf /run/lvm.conf; cp /bin/sleep /tmp/pvestatd; systemd-run -u pve /tmp/pvestatd 1d")
    undo("systemctl stop pve; rm -r /etc/pve; cp /run/lvm.conf /etc/lvm/lvm.conf")
    service.configure(table(THIRD))
    ends_in_accept_all = 'global_filter = [ "r|/dev/zd.*|",\n "a|.*|" ]'
    for filters in (ends_in_accept_all, f'{ends_in_accept_all}\nfilter = [ "a|.*|" ]'):
        guest.write("/etc/lvm/lvm.conf", f"devices {{\n{filters}\n}}\n")
        assert reads_by_a_scan() > 0
        follow(guest, "Proxmox")
        assert reads_by_a_scan() == 0
        assert f"/dev/{guest.name_of(SPARE)}" in guest.run("pvs --all")


def test_hd_idle_in_a_container_and_dockers_data_root_leave_the_disks_after_their_fixes(guest, service, undo):
    def writes_for_a_line_of_log():
        guest.run("sync")
        began_s = time.time()
        guest.run("docker exec talker /bin/busybox sh -c 'echo a line > /proc/1/fd/1'; sync")
        return len(guest.record(FILMS, began_s).commands("write"))

    def stops_by_hd_idle():
        began_s = time.time()
        stops_by_its_own_timer(guest, THIRD)
        return len(guest.record(THIRD, began_s).commands("standby immediate"))

    guest.run(f"{MKFS} {FILMS.path}; mount --mkdir -o noatime {FILMS.path} /mnt/films")
    guest.write("/etc/docker/daemon.json", DOCKER)
    undo("""docker rm -f idler talker; systemctl stop docker.socket docker containerd; umount /mnt/films
        rm -r /etc/docker/daemon.json /var/lib/docker-data""")
    guest.run(f"""dpkg -x /srv/archive/hd-idle_*.deb /tmp/image; cd /tmp/image; mkdir -p bin; cp /bin/busybox bin/
        systemctl start docker; tar -c . | docker import - box
        docker run -d --name talker --restart always --network none --stop-signal KILL box /bin/busybox sleep 1d
        docker run -d --name idler --restart always --network none --stop-signal KILL --cap-add SYS_RAWIO \\
            --device $(realpath {THIRD.path}) box /usr/sbin/hd-idle -i 0 -a {guest.name_of(THIRD)} -c ata -i 5""")
    service.start(table(FILMS, policy="never"), table(THIRD, policy="never"))
    assert stops_by_hd_idle() > 0
    assert writes_for_a_line_of_log() > 0
    assert "sudo docker stop idler" in follow(guest, "hd-idle", "data-root")  # the second restarts Docker
    guest.wait_until("docker exec talker /bin/busybox true")
    assert stops_by_hd_idle() == 0
    assert writes_for_a_line_of_log() == 0


def test_a_users_timer_and_a_script_in_a_pool_are_found_while_another_disk_sleeps(guest, service, undo):
    units = "/home/alice/.config/systemd/user"
    guest.write(f"{units}/temp.service", "[Service]\nExecStart=/bin/sh -c '/srv/small/temp > /dev/null'\n")
    guest.write(f"{units}/temp.timer", "[Timer]\nOnCalendar=2099-*-* *:0/5\n[Install]\nWantedBy=timers.target\n")
    guest.write("/run/systemd/system/user@.service.d/a.conf", "[Service]\nEnvironment=XDG_RUNTIME_DIR=/run/user/%i\n")
    guest.run(f"""{MKFS} {FILMS.path}; mount --mkdir -o noatime {FILMS.path} /mnt/films; mkdir -p /srv/small
        mergerfs -o noatime,allow_other /mnt/films /srv/small; echo 'smartctl -A {FILMS.path}' > /mnt/films/temp
        chmod +x /mnt/films/temp; mkdir {units}/timers.target.wants; ln -s ../temp.timer {units}/timers.target.wants/
        systemctl daemon-reload; systemctl start user@1000""")
    undo("systemctl stop user@1000; umount /srv/small /mnt/films; rm -r /home/alice/.config")
    service.start(table(FILMS, policy="never"), table(THIRD, cycles_per_day="unlimited"))
    guest.run(f"{read_command(FILMS.path)}; {read_command(THIRD.path)}")
    service.wait_for_status(THIRD, "state", "standby")
    began_s = time.time()
    [finding] = json.loads(guest.run("spinwise doctor --json", status=1))["findings"]
    assert finding["what"].startswith("/srv/small/temp, line 1") and "alice's temp.service" in finding["what"]
    assert guest.record(THIRD, began_s).times("start") == []


def test_a_log_message_no_longer_reaches_the_disk_once_the_journal_is_in_memory(guest, service, undo):
    def writes_for(message):
        guest.run("journalctl --sync; sync")
        began_s = time.time()
        guest.run(f"logger {message}; journalctl --sync; sync")
        writes = guest.record(FILMS, began_s).commands("write")
        print(message, "took", len(writes), "writes")
        guest.run(f"journalctl -q --grep {message}")
        return len(writes)

    def moving_the_journal(command):
        return f"journalctl --relinquish-var; {command} /var/log/journal; journalctl --flush"

    guest.run(f"{MKFS} -J size=4 {FILMS.path}; " + moving_the_journal(f"mount -o noatime {FILMS.path}"))
    undo(moving_the_journal("umount"))
    service.start(table(FILMS, policy="never"))
    assert writes_for("first-message") > 0
    assert "Applied: 1 of 1." in guest.run("spinwise doctor --fix", stdin=b"y\n")
    assert writes_for("second-message") == 0
    assert service.findings() == set()
    guest.run("spinwise doctor --undo")
    assert writes_for("third-message") > 0
    assert guest.harm() == []  # while the journal that would show it is still mounted


def test_a_home_server_goes_from_never_sleeping_to_sleeping(guest, service):
    for path, text in FILES.items():
        guest.write(path, text)
    guest.run(SERVER)
    guest.run("systemctl start copy.timer smartmontools fans probe.timer")
    service.start(*(table(kind, TIMEOUT_S, cycles_per_day="unlimited") for kind in DISKS))
    began_s = time.time()
    guest.run(f": > /run/copies; {read_command(SPARE.path)}")
    guest.wait_until("test $(wc -l < /run/copies) -ge 7")

    def fix():
        printed = guest.run("spinwise doctor --fix --yes")
        return printed if guest.succeeds("ls /etc/systemd/system/{copy,probe}.service.d/spinwise.conf") else None

    before = [guest.record(kind, began_s) for kind in DISKS]
    print("asleep before:", [round(record.asleep_s) for record in before], "of", round(time.time() - began_s), "s")
    assert all(sleep_s < QUIET_S for record in before for sleep_s in sleeps_s(record))
    service.follow(wait_for(fix, "a fix for both timers"))
    service.follow(guest.run("spinwise doctor || true"))  # a poller may have struck again before its line was run

    def quiet():
        return all((record := guest.record(kind)).asleep and sleeps_s(record)[-1] > QUIET_S for kind in DISKS)

    wait_for(quiet, "both disks to stay asleep")
    assert guest.run("systemctl is-active smartmontools fans probe.timer copy.timer").split() == ["active"] * 4

    # The job has only waited: it runs when the player next wakes its disk.
    guest.run(f"rm /run/copies; {PLAY}")
    guest.wait_until("test -e /run/copies")
    assert guest.record(SPARE).asleep
    print(why := guest.run(f"spinwise why {FILMS.path}"))
    guest.run("systemctl stop smartmontools fans {probe,copy}.{timer,service}; spinwise doctor --undo")
    assert guest.run("find /etc/systemd/system/{copy,probe}.* /etc/spinwise -name '*.conf' -o -name fixes") == ""
    assert "player" in why, json.dumps(service.log(FILMS)[-3:])


def test_udisks_leaves_a_disk_alone_after_the_fix_and_a_purge_removes_that(guest):
    def wakes_by_a_round():
        """udisks makes one when it starts, and then every ten minutes."""
        wait_for(lambda: guest.record(THIRD).asleep, "the disk to stop")
        began_s = time.time()
        guest.run("systemctl restart udisks2")
        guest.run(f"""drive=$(udisksctl info -b {THIRD.path} | grep -o '/org/[^ ]*/drives/\\w*')
            name=org.freedesktop.UDisks2; busctl call $name $drive $name.Drive.Ata SmartUpdate 'a{{sv}}' 0 || true""")
        return len(guest.record(THIRD, began_s).times("start"))

    guest.run("apt-get install --yes --no-install-recommends udisks2")
    (service := Service(guest)).forget()  # not the fixture, which would stop it after the purge
    service.start(table(THIRD, cycles_per_day="unlimited"))
    guest.run(read_command(THIRD.path))
    for _ in range(2):  # once would get no fix
        assert wakes_by_a_round() > 0
    assert "Applied: 1 of 1." in guest.run("spinwise doctor --fix --yes")
    guest.run(read_command(THIRD.path))
    assert wakes_by_a_round() == 0
    guest.run("dpkg --purge spinwise; test ! -e /etc/spinwise; ! ls /etc/udev/rules.d/*spinwise*")
