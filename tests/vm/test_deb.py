"""What is in the .deb."""

import subprocess

import pytest
from installed import built

pytestmark = pytest.mark.vm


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
