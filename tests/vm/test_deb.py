"""The .deb, from installation to purge."""

import re
import shutil
import subprocess

import pytest
from guest import ATA
from installed import CONFIG, STATE, built, table

pytestmark = pytest.mark.vm


def next_version(folder):
    """The same files under a higher version."""
    package = shutil.copy(built("*.deb"), folder / "next.deb")
    script = """dpkg-deb --control next.deb; sed -i '/^Version:/s/$/+next/' DEBIAN/control
        tar -czf control.tar.gz -C DEBIAN .; ar r next.deb control.tar.gz"""
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
    return package


def test_lintian_finds_no_error_or_warning():
    command = ["lintian", "--allow-root", "--fail-on", "error,warning", built("*.deb")]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_package_draws_a_report_with_its_own_libraries(guest, service):
    guest.write("/tmp/trace.csv", "idle\n" + "2\n400\n30\n" * 10)
    guest.run("runuser -u alice -- spinwise report /tmp/trace.csv --html /home/alice/report.html")
    assert "<svg" in guest.run("cat /home/alice/report.html")


@pytest.mark.parametrize("command", ["install", "uninstall"])
def test_the_commands_for_pip_leave_the_package_alone(guest, service, command):
    assert "package" in guest.run(f"spinwise {command}", status=2)
    assert guest.run("systemctl is-enabled spinwise") == "enabled"


def test_install_upgrade_remove_and_purge(guest, bare, tmp_path):
    printed = bare.install_package()
    assert "hdparm" in guest.run("dpkg-query --show --showformat '${Depends}' spinwise")
    assert re.search(rf"/dev/{guest.name_of(ATA)}\b", printed)
    assert "manage = false" in printed
    assert guest.run("systemctl is-enabled spinwise") == "enabled"
    # With nothing configured, and no sooner than the desktop profile allows.
    read_s = guest.read(ATA)
    assert guest.wait_for(ATA, "stop", read_s) >= read_s + 30

    bare.configure(table(ATA))
    guest.run("systemctl reload spinwise")
    guest.read(ATA)
    history, configuration = bare.wait_for_log(ATA), guest.run(f"cat {CONFIG}")
    old_process = bare.show("MainPID")
    bare.install_package(next_version(tmp_path))
    assert guest.run("dpkg-query --show spinwise").endswith("+next")
    assert bare.show("MainPID") not in (old_process, "0")
    assert bare.log(ATA)[: len(history)] == history
    assert guest.run(f"cat {CONFIG}") == configuration
    bare.see_stop(ATA)

    guest.run("dpkg --remove spinwise")
    assert not guest.succeeds("pgrep -u spinwise")
    guest.run(f"test -s {STATE}/log.db -a -s {CONFIG} -a ! -e /usr/lib/spinwise")

    guest.run("dpkg --purge spinwise")
    assert guest.run("find /etc /usr /var /run -name '*spinwise*' -not -path '/run/systemd/*'") == ""
