"""The .deb, from installation to purge."""

import re
import shutil
import subprocess

import pytest
from guest import ATA, wait_for
from installed import CONFIG, STATE, built, table

pytestmark = pytest.mark.vm


def next_version(folder):
    """The same files under a higher version."""
    package = shutil.copy(built("*.deb"), folder / "next.deb")
    script = """dpkg-deb --control next.deb; sed -i '/^Version:/s/$/+next/' DEBIAN/control
        tar -czf control.tar.gz -C DEBIAN .; ar r next.deb control.tar.gz"""
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
    return package


def test_install_upgrade_reboot_remove_and_purge(guest, bare, tmp_path):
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
    wait_for(lambda: bare.status(ATA)["settings"]["policy"] != "auto", "the reload")
    guest.read(ATA)
    history, configuration = bare.wait_for_log(ATA), guest.run(f"cat {CONFIG}")
    old_process = bare.show("MainPID")
    bare.install_package(next_version(tmp_path))
    assert guest.run("dpkg-query --show spinwise").endswith("+next")
    assert bare.show("MainPID") not in (old_process, "0")
    assert bare.log(ATA)[: len(history)] == history
    assert guest.run(f"cat {CONFIG}") == configuration
    bare.see_stop(ATA)

    guest.read(ATA)
    wait_for(lambda: len(bare.log(ATA)) > len(history), "another idle period")
    history = [(period["start"], period["idle_s"]) for period in bare.log(ATA)]
    guest.reboot()
    bare.see_stop(ATA)
    assert [(period["start"], period["idle_s"]) for period in bare.log(ATA)][: len(history)] == history

    guest.run("dpkg --remove spinwise")
    assert not guest.succeeds("pgrep -u spinwise")
    guest.run(f"test -s {STATE}/log.db -a -s {CONFIG} -a ! -e /usr/lib/spinwise")

    guest.run("dpkg --purge spinwise")
    assert guest.run("find /etc /usr /var /run -name '*spinwise*' -not -path '/run/systemd/*'") == ""
