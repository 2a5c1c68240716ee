"""Low RPM, a disk's own timers, other programs' commands, a hot spare and the flush, by the disks' own record.

Some of these take minutes to come about. So one service runs throughout, every test has disks of its own, and the
tests that wait longest come last.
"""

import time

import pytest
from artefacts import TRIXIE
from emulated.kinds import (
    CONDITIONS_DISABLED,
    LOSES_A_STOP,
    MUTE,
    OWN_TIMER,
    PARKING_SAS,
    PLAIN_ADAPTER,
    SATA_ON_SAS,
    SLOWABLE,
    STANDBY_Y,
    STUCK_AT_F0,
    UAS_NO_ATA,
    Kind,
)
from guest import MKFS, boot, read_command, wait_for
from installed import Service, table

pytestmark = [pytest.mark.vm, pytest.mark.xdist_group("states")]

HOUR_S, SLOW_AFTER_S = 3600, 240
EXT4, XFS, *MEMBERS, SPARE = PLAIN = [Kind(name, PLAIN_ADAPTER, "ata") for name in ("EXT4", "XFS", "MD1", "MD2", "MD3")]
POLLED, SLOW_TO_STOP = SATA_ON_SAS, UAS_NO_ATA._replace(spin_down_s=15)
WOKEN_BY_HDPARM = Kind("HDPARM", PLAIN_ADAPTER, "ata", spin_up_s=10)
TABLES = {
    **{kind: table(kind, 8) for kind in (*PLAIN, LOSES_A_STOP, WOKEN_BY_HDPARM)},
    **{kind: table(kind, HOUR_S) for kind in (POLLED, SLOW_TO_STOP, OWN_TIMER, *STANDBY_Y)},
    **{kind: table(kind, policy="never", slow_after_s=SLOW_AFTER_S) for kind in (*SLOWABLE, CONDITIONS_DISABLED)},
    PARKING_SAS: table(PARKING_SAS, 20),
}


def each(*kinds):
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.serial)


@pytest.fixture(scope="module")
def running_guest():
    with boot(TRIXIE, (*TABLES, STUCK_AT_F0, MUTE)) as guest:
        yield guest


@pytest.fixture(scope="module")
def low_rpm_fix(running_guest):
    """It comes first, while doctor has no other disk to find fault with."""
    guest, service, kind = running_guest, Service(running_guest), CONDITIONS_DISABLED
    service.forget()
    service.start(TABLES[kind])
    wait_for(lambda: guest.run(read_command(kind.path)) or service.status(kind)["health"], "a reading")
    assert service.status(kind)["settings"]["slow_after_s"] is None
    service.follow(guest.run("spinwise doctor"))
    wait_for(lambda: not service.findings(), "doctor to find nothing")


@pytest.fixture(scope="module")
def began_s(running_guest, low_rpm_fix):
    """When every disk had been read, and a file on each file system written to the cache."""
    guest, service = running_guest, Service(running_guest)
    service.forget()
    members = " ".join(kind.path for kind in (*MEMBERS, SPARE))
    guest.run(f"""{MKFS} -J size=4 {EXT4.path} 32M; mkfs.xfs -qf {XFS.path}
        mount --mkdir -o noatime {EXT4.path} /mnt/EXT4; mount --mkdir -o noatime {XFS.path} /mnt/XFS
        mdadm --create /dev/md0 --run --assume-clean --bitmap none -l 1 -n 2 --spare-devices 1 {members}
        touch /mnt/{{EXT4,XFS}}/file; udevadm settle
        systemd-run --unit reader sh -c 'while {read_command("/dev/md0")}; do sleep 2; done'""")
    service.start(*TABLES.values())
    guest.side_by_side(read_command(kind.path) for kind in TABLES)
    guest.side_by_side(f"({read_command(kind.path)}; echo unsaved >> /mnt/{kind.serial}/file)" for kind in (EXT4, XFS))
    return time.time()


@pytest.fixture
def service(guest, began_s):
    return Service(guest)


def wait_for_event(guest, kind, what, after_s):
    return wait_for(lambda: guest.record(kind, after_s).events(what), f"{kind.serial} to {what}")[0]


def test_a_hot_spare_sleeps_beside_a_busy_array_and_is_not_woken_with_it(guest, service, began_s):
    wait_for(lambda: guest.record(SPARE).asleep, "the spare to stop")
    assert [guest.record(kind, began_s).events("stop") for kind in MEMBERS] == [[], []]
    guest.run("systemctl stop reader")
    for kind in MEMBERS:
        service.wait_for_status(kind, "state", "standby")
    asleep_s = time.time()
    guest.run(read_command("/dev/md0"))
    for kind in MEMBERS:
        wait_for_event(guest, kind, "start", asleep_s)
    assert guest.record(SPARE, asleep_s).events("start") == []


def test_a_sas_disks_own_timer_still_parks_it_after_a_stop_and_a_wake(guest, service, began_s):
    wait_for(lambda: guest.record(PARKING_SAS).asleep, "a stop")
    woken_s = time.time()
    guest.run(read_command(PARKING_SAS.path))
    stop = wait_for_event(guest, PARKING_SAS, "stop", woken_s)
    assert [event.by for event in guest.record(PARKING_SAS, woken_s, stop.at_s).events("park")][-1:] == ["timer"]


def test_status_names_who_read_smart_set_a_timer_and_stopped_the_disk_and_that_takes_no_token(guest, service):
    budget_left = service.budget_left(POLLED)
    guest.run_as("poller", "smartctl", f"-q silent -A {POLLED.path}")
    guest.run_as("tuner", "hdparm", f"-S 241 {POLLED.path}")
    guest.run_as("stopper", "hdparm", f"-y {POLLED.path}")
    stopped_s = time.time()
    service.wait_for_status(POLLED, "state", "standby")
    shown = service.shown(POLLED)
    sent = {(entry["program"], entry["action"]): entry for entry in shown["commands"]}
    assert sent.keys() >= {("poller", "smart"), ("tuner", "timer"), ("stopper", "stop")}
    assert {program for program, _ in sent} == {"poller", "tuner", "stopper"}
    assert all(entry["wakes"] == 0 for entry in sent.values())
    assert shown["budget_left"] >= budget_left
    assert "poller" not in guest.run("runuser -u alice -- spinwise status --json")
    assert guest.record(POLLED, stopped_s).events("start") == []


def test_a_read_behind_a_command_that_waits_for_the_spin_up_is_not_taken_to_have_failed(guest, service):
    kind = WOKEN_BY_HDPARM
    service.wait_for_status(kind, "state", "standby")
    began_s = time.time()
    guest.run(f"hdparm -S 241 {kind.path} & sleep 3; {read_command(kind.path)}; wait; sleep 3")
    assert [event.by for event in guest.record(kind, began_s).events("start")] == ["idle"]
    assert service.shown(kind)["problem"] is None
    wait_for_event(guest, kind, "stop", began_s)


def test_after_a_usb_transport_error_the_next_stop_is_the_same_command(guest, service, began_s):
    stop = wait_for_event(guest, LOSES_A_STOP, "stop", 0)
    record = guest.record(LOSES_A_STOP)
    assert record.times("transport error")[0] < stop.at_s
    assert stop.by == "standby immediate"
    assert record.commands("start stop unit") == []
    assert service.wait_for_status(LOSES_A_STOP, "state", "standby")["problem"] is None


def test_a_helper_that_is_killed_during_a_stop_leaves_no_delay_of_zero(guest, service):
    """With that, the kernel would stop the disk after every request."""
    delay = f"cat /sys/block/{guest.name_of(SLOW_TO_STOP)}/device/power/autosuspend_delay_ms"
    guest.run(f"systemd-run --unit order spinwise sleep {SLOW_TO_STOP.path}")
    wait_for_event(guest, SLOW_TO_STOP, "stop", 0)
    guest.run("systemctl kill --signal KILL spinwise-helper")
    guest.wait_until(f"test $({delay}) != 0 && systemctl is-active spinwise-helper")
    guest.run(f"{read_command(SLOW_TO_STOP.path)}; sleep 3")
    assert len(guest.record(SLOW_TO_STOP).events("stop")) == 1

    guest.run(f"spinwise sleep {SLOW_TO_STOP.path}")
    assert guest.record(SLOW_TO_STOP).asleep


@each(*SLOWABLE)
def test_a_disk_that_is_never_stopped_is_slowed_and_still_counts_as_spinning(guest, service, began_s, kind):
    slowed = wait_for_event(guest, kind, "slow", began_s)
    assert slowed.at_s - guest.record(kind).commands("read")[-1] >= SLOW_AFTER_S
    wait_for(lambda: service.status(kind)["slow"], "the disk's answer")
    assert service.status(kind)["state"] == "spinning"
    guest.run(f"spinwise is-awake {kind.path}")


def test_a_disk_is_slowed_once_doctors_line_has_enabled_its_power_conditions(guest, began_s):
    assert wait_for_event(guest, CONDITIONS_DISABLED, "slow", began_s).by == "set features"


@each(EXT4, XFS)
def test_a_file_system_is_flushed_before_the_stop_so_that_no_late_write_wakes_the_disk(guest, began_s, kind):
    """Unflushed data would be written after 35 s, and XFS goes on writing for 90 s after a flush."""
    wait_for(lambda: guest.record(kind).asleep, "a stop")
    time.sleep(max(0, guest.record(kind).times("stop")[-1] + 100 - time.time()))
    assert guest.record(kind, began_s).events("start") == []
    guest.run(f"dd if={kind.path} bs=1M count=32 iflag=direct status=none | grep -ac unsaved")


def test_a_disk_that_its_own_timer_stops_is_known_to_sleep_within_five_minutes(guest, service, began_s):
    service.wait_for_status(OWN_TIMER, "state", "standby")
    stop = guest.record(OWN_TIMER).events("stop")[-1]
    assert stop.by == "timer"
    assert guest.record(OWN_TIMER, stop.at_s).commands("check power mode")[0] < stop.at_s + 300 + 10
    assert guest.record(OWN_TIMER, stop.at_s).events("start") == []
    assert service.budget_left(OWN_TIMER) == 24


@each(*STANDBY_Y)
def test_standby_y_is_low_rpm_and_earns_nothing_as_a_stop(guest, service, kind):
    wait_for(lambda: service.status(kind)["slow"], "the disk's answer")
    assert (guest.record(kind).motor, service.status(kind)["state"]) == ("slow", "spinning")
    guest.run(read_command(kind.path))
    periods = service.wait_for_log(kind, lambda period: period["slow_s"])
    assert [(period["stopped"], period["asleep_s"]) for period in periods] == [(False, 0)]


@each(*SLOWABLE)
def test_a_slowed_disk_stays_slow_until_it_is_read_and_is_credited_that_time(guest, service, began_s, kind):
    time.sleep(max(0, guest.record(kind).times("slow")[-1] + 40 - time.time()))
    guest.run(read_command(kind.path))
    record = guest.record(kind, began_s)
    assert [event.by for event in record.events("speed up", "stop", "lasting change")] == ["read"]
    assert len(record.events("timers off")) == len(record.events("timers on"))
    [period] = service.wait_for_log(kind, lambda period: period["slow_s"])
    assert 0.7 <= period["slow_s"] / record.slow_s <= 1.1
    assert not period["stopped"]


def test_an_idle_usb_disk_that_cannot_be_asked_raises_no_alert_and_status_says_how_to_settle_it(guest, service):
    """The log is kept, since the first service after a boot takes every disk to spin."""
    guest.run(f"systemctl stop spinwise; sg_start --readonly --stop {MUTE.path}")
    stopped_s = time.time()
    service.start(table(MUTE))
    shown = service.wait_for_status(MUTE, "hint")
    assert (shown["state"], shown["problem"]) == ("unknown", None)
    assert "spinwise wake" in shown["hint"]
    assert guest.record(MUTE, stopped_s).events("start") == []
    guest.run(f"spinwise wake {MUTE.path}")
    wait_for_event(guest, MUTE, "stop", stopped_s)


def test_a_self_test_that_has_been_about_to_end_for_seven_hours_is_taken_to_have_ended(guest, service, undo):
    service.forget()
    service.start(table(STUCK_AT_F0))
    guest.run(read_command(STUCK_AT_F0.path))
    service.wait_for_status(STUCK_AT_F0, "problem", "self-test")
    assert guest.record(STUCK_AT_F0).events("stop") == []
    guest.run(f"""systemctl stop spinwise
        systemd-run --unit later -p Type=notify -p NotifyAccess=all unshare --boottime {7 * HOUR_S} --time spinwise run
        {read_command(STUCK_AT_F0.path)}""")
    undo("systemctl stop later")
    wait_for_event(guest, STUCK_AT_F0, "stop", 0)
