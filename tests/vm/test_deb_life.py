"""Each package, from an earlier release to its purge, and then anew as the README says."""

import json
import time

import pytest
from artefacts import BOOKWORM, ON_NEWEST, SID, TRIXIE, UPGRADED_FROM, wheels_for
from chroot import archive_of
from emulated.kinds import SAS, SATA_ON_SAS, UAS_NO_ATA
from guest import boot, read_command, wait_for
from installed import CONFIG, STATE, TIMEOUT_S, Service, table
from readme import CLONE, as_alice, commands_of, install_command

pytestmark = pytest.mark.vm

DISK, *OTHERS = DISKS = [kind._replace(spin_up_s=4) for kind in (SATA_ON_SAS, SAS, UAS_NO_ATA)]
FACTS = ("identity", "start", "idle_s", "timeout_s", "stopped", "asleep_s")


def on(*suites):
    marked = [pytest.param(suite, marks=pytest.mark.xdist_group(f"{suite}-life")) for suite in suites]
    return pytest.mark.parametrize("running_guest", marked, indirect=True, scope="module")


@pytest.fixture(scope="module")
def running_guest(request):
    with boot(request.param, DISKS, UPGRADED_FROM[request.param]) as guest:
        yield guest


@on(TRIXIE, BOOKWORM)
def test_upgrade_from_a_release_reboot_remove_and_purge(guest):
    service = Service(guest)

    def history():
        return [[period[fact] for fact in FACTS] for period in service.log(DISK)]

    def sleep_and_wake():
        guest.run(read_command(DISK.path))
        wait_for(lambda: guest.record(DISK).asleep, "a stop")
        service.wait_for_status(DISK, "state", "standby")
        guest.run(read_command(DISK.path))

    service.configure(table(DISK, cycles_per_day=10, verify=False, command="scsi"))
    guest.run("systemctl enable --now spinwise")
    sleep_and_wake()
    service.wait_for_log(DISK, lambda period: period["stopped"])
    wait_for(lambda: guest.record(DISK).asleep, "another stop")
    before, settings, old_process = history(), guest.run(f"cat {CONFIG}"), service.show("MainPID")

    service.install_package()
    assert not guest.run("dpkg-query --show spinwise").endswith(UPGRADED_FROM[guest.suite])
    assert service.show("MainPID") not in (old_process, "0")
    assert guest.run("systemctl is-enabled spinwise") == "enabled"
    assert guest.run(f"cat {CONFIG}") == settings
    assert history()[: len(before)] == before
    # The rest of a token is what has come in since.
    assert service.budget_left(DISK) == pytest.approx(10 - len(guest.record(DISK).times("stop")), abs=0.2)
    assert guest.record(DISK).asleep

    sleep_and_wake()
    wait_for(lambda: len(history()) > len(before), "another idle period")
    before = history()
    guest.reboot()
    sleep_and_wake()
    assert history()[: len(before)] == before
    for kind in OTHERS:
        assert guest.run(f"cat /sys/block/{guest.name_of(kind)}/device/scsi_disk/*/allow_restart") == "1"
    for command in ("install", "uninstall"):  # which are for a copy from pip
        assert "package" in guest.run(f"spinwise {command}", status=2)

    guest.run("dpkg --remove spinwise")
    assert not guest.succeeds("pgrep -u spinwise")
    guest.run(f"test -s {STATE}/log.db -a -s {CONFIG}")
    assert guest.run("find /usr -name '*spinwise*'") == ""

    guest.run("dpkg --purge spinwise")
    assert guest.run("find /etc /usr /var /run -name '*spinwise*' -not -path '/run/systemd/*'") == ""


@on(TRIXIE)
def test_beside_hd_idle_it_only_watches_until_it_is_told_to_act(guest):
    """Both packages have the same scripts, and this one installs sooner."""
    service = Service(guest)
    guest.run("dpkg --purge spinwise")

    def status():
        return json.loads(guest.run("spinwise status --json"))

    guest.run("cp /bin/sleep /tmp/hd-idle; systemd-run --unit rival /tmp/hd-idle infinity")
    guest.side_by_side(read_command(kind.path) for kind in DISKS)
    began_s = time.time()
    printed = service.install_package()
    assert "hd-idle is running" in printed
    assert "spinwise dry-run off" in printed
    assert "dry run" in guest.run("spinwise status").lower()

    service.configure(table(DISK))
    guest.run("systemctl stop rival; systemctl reload spinwise")
    for _ in range(2):
        guest.run(read_command(DISK.path))
        time.sleep(3 * TIMEOUT_S)
    guest.run("dpkg --install /tmp/spinwise.deb")  # as an upgrade would, with hd-idle gone
    assert status()["dry_run"]
    assert [period for period in service.log(DISK) if period["idle_s"] > 2 * TIMEOUT_S]
    assert guest.record(DISK, began_s).times("stop") == []

    guest.run("spinwise dry-run off")
    assert not status()["dry_run"]
    guest.run(read_command(DISK.path))
    wait_for(lambda: guest.record(DISK).asleep, "a stop")


@on(TRIXIE)
def test_as_the_readme_says_it_takes_every_disk_and_wakes_none(guest):
    service = Service(guest)
    service.put_clone()
    guest.run(f"""dpkg --purge spinwise; echo 'alice ALL = NOPASSWD: ALL' > /etc/sudoers.d/alice
        hdparm -y {DISK.path}""")
    began_s = time.time()
    printed = make_install(guest)
    assert "manage = false" in printed
    for kind in DISKS:
        assert guest.name_of(kind) in printed
        assert service.status(kind)

    # The report takes minutes to draw here, so tests/packaging has it.
    commands = [command for command in commands_of("(?:sudo )?spinwise ") if "spinwise report" not in command]
    assert any("doctor" in command for command in commands)
    for command in commands:
        status, printed = guest.attempt(as_alice(command))
        assert status == 0 or (status == 1 and "doctor" in command), f"{command}\n{printed}"  # it has findings
        assert "Traceback" not in printed
    assert guest.record(DISK, began_s).events("start") == []

    guest.run(as_alice(f"cd {CLONE}; packaging/install --remove"))  # which is all that `make uninstall` runs
    assert not guest.succeeds("pgrep -u spinwise")
    assert guest.run("find /usr -name '*spinwise*'") == ""


def make_install(guest):
    """Building takes minutes under emulation. So only `make test-newest` does it here, and CI does it in a chroot."""
    if not ON_NEWEST:
        guest.write("/tmp/spinwise.deb", Service(guest).package().read_bytes())
        return guest.run(f"python3 -IBS {CLONE}/packaging/as_root.py package /tmp/spinwise.deb")
    guest.run("mkdir -p /srv/wheels; tar -xC /srv/wheels", stdin=archive_of(wheels_for(SID)))
    guest.write("/etc/pip.conf", "[global]\nno-index = true\nfind-links = /srv/wheels\n")
    status, printed = guest.attempt(as_alice(f"cd {CLONE}; {install_command()}"), timeout_s=3600)
    assert status == 0, printed
    return printed
