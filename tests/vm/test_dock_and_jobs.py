"""Two backup disks take turns in a USB dock, and a timer's job waits for a USB disk that cannot be asked."""

import json
import time

import pytest
from artefacts import PROJECT
from emulated.kinds import DOCK, JMICRON
from guest import MKFS, boot, read_command, wait_for
from installed import table

pytestmark = [pytest.mark.vm, pytest.mark.xdist_group("dock")]

BUDGET = 3
UNITS = "/run/systemd/system"


@pytest.fixture(scope="module")
def running_guest():
    with boot(disks=(DOCK, JMICRON._replace(spin_up_s=3))) as guest:
        yield guest


def test_two_disks_that_take_turns_in_a_dock_are_each_stopped_on_their_own_budget(guest, service, undo):
    began_s = time.time()
    guest.run(f"mkdir -p /run/files; head -c 256K /dev/urandom > /run/files/a; {MKFS} -d /run/files {DOCK.path} 32M")
    service.start(table(DOCK, cycles_per_day=BUDGET))  # under the dock's name
    guest.run("systemd-run --quiet --unit heard -p StandardOutput=truncate:/run/heard spinwise events --json")
    undo("systemctl stop heard")

    def use_and_see_it_stop():
        since_s = time.time()
        guest.run(f"mount --mkdir -o ro {DOCK.path} /mnt/dock; cmp /run/files/a /mnt/dock/a; umount /mnt/dock")
        wait_for(lambda: guest.record(DOCK, since_s).times("stop") and guest.record(DOCK).asleep, "its stop")
        return service.wait_for_status(DOCK, "state", "standby")

    use_and_see_it_stop()
    monday = use_and_see_it_stop()
    guest.swap(DOCK, replug=True)
    use_and_see_it_stop()
    friday = use_and_see_it_stop()
    guest.swap(DOCK, replug=False)
    monday_again = use_and_see_it_stop()
    guest.swap(DOCK, replug=True)
    friday_again = use_and_see_it_stop()

    shown = [(each["serial"], each["stops_total"], each["problem"]) for each in (monday_again, friday_again)]
    assert shown == [("MONDAY", BUDGET, None), ("FRIDAY", BUDGET, None)]
    assert monday["identity"] == monday_again["identity"] != friday["identity"] == friday_again["identity"]

    guest.swap(DOCK, replug=True)
    service.wait_for_status(DOCK, "serial", "MONDAY")
    guest.run(read_command(DOCK.path))
    wait_for(lambda: (service.shown(DOCK)["idle_s"] or 0) > 20, "the time for another stop")
    record = guest.record(DOCK, began_s)
    turns = [event.by if event.what == "insert" else "stop" for event in record.events("insert", "stop")]
    assert turns == ["stop", "stop", "FRIDAY", "stop", "stop", "MONDAY", "stop", "FRIDAY", "stop", "MONDAY"]
    assert {event.by for event in record.events("start")} == {"read", "power"}
    assert {json.loads(line)["event"] for line in guest.run("cat /run/heard").splitlines()} == {"stop", "wake"}


def test_a_timers_job_waits_for_a_disk_that_cannot_be_asked_and_a_start_by_hand_runs_it_now(guest, service, undo):
    example = (PROJECT / "systemd/when-awake.conf").read_text()
    guest.write(f"{UNITS}/backup.service", "[Service]\nType=oneshot\nExecStart=sh -c 'echo run >> /run/runs'\n")
    guest.write(f"{UNITS}/backup.service.d/wait.conf", example.replace("/srv/data", JMICRON.path))
    guest.write(f"{UNITS}/backup.timer", "[Timer]\nOnActiveSec=1\nOnUnitActiveSec=1h\nAccuracySec=1ms\n")
    undo(f"systemctl stop backup.timer backup.service; rm -r {UNITS}/backup.* /run/runs")
    guest.run("touch /run/runs; systemctl daemon-reload")
    service.start(table(JMICRON))

    def runs():
        return int(guest.run("wc -l < /run/runs"))

    def let_it_stop():
        wait_for(lambda: guest.record(JMICRON).asleep, "its stop")
        service.wait_for_status(JMICRON, "state", "unknown")

    guest.run(read_command(JMICRON.path))
    let_it_stop()
    guest.run("timeout 300 systemctl start backup.service")  # its timer is not even loaded
    assert runs() == 1

    guest.run("systemctl start backup.timer")
    [job] = wait_for(lambda: json.loads(guest.run("spinwise status --json"))["waiting"], "the job to wait")
    assert (job["unit"], [disk["device"] for disk in job["disks"]]) == (
        "backup.service",
        [f"/dev/{guest.name_of(JMICRON)}"],
    )
    public = guest.run("setpriv --reuid nobody --regid nogroup --clear-groups spinwise status")
    assert ("A job waits for" in public, "backup" in public) == (True, False)
    printed = guest.run("spinwise status")
    assert ("`backup.service` waits for" in printed, runs(), guest.record(JMICRON).asleep) == (True, 1, True)
    guest.run(printed.partition("wake its disks: ")[2].splitlines()[0])
    wait_for(lambda: runs() == 2 and guest.run("systemctl show --value -p SubState backup") == "dead", "the job to run")

    let_it_stop()
    guest.run("timeout 300 systemctl start backup.service")  # after a run that its timer started
    assert (runs(), guest.record(JMICRON).asleep) == (3, True)
    limits = guest.run(f"grep 'open files' /proc/{service.show('MainPID')}/limits")
    assert int(limits.split()[3]) > 2048  # for a thousand jobs, in the unit's sandbox too
