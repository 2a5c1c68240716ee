"""`spinwise install` and `spinwise uninstall` for a copy that pip installed, and `make install` over that."""

import subprocess

import pytest
from artefacts import PROJECT
from chroot import archive_of
from guest import ATA
from installed import CONFIG, STATE, table
from readme import CLONE

pytestmark = [pytest.mark.vm, pytest.mark.usefixtures("bare"), pytest.mark.xdist_group("unit")]

PLACE = "/opt/spin wise"  # as helpers/install-in-image leaves it
LIBRARIES = f"{PLACE}/lib/python3.11/site-packages"
SPINWISE = f"'{PLACE}/bin/spinwise'"
UNIT = "/etc/systemd/system/spinwise.service"
TRACES = "find /etc -name '*spinwise*'"


def test_install_starts_the_same_unit_and_uninstall_undoes_it(guest, bare, undo):
    undo(f"{SPINWISE} uninstall --purge")
    guest.run(f"umask 077; {SPINWISE} install")
    assert guest.run("systemctl is-enabled spinwise") == "enabled"
    packaged = "dpkg-deb --fsys-tarfile /srv/spinwise.deb | tar -xO ./usr/lib/systemd/system/spinwise.service"
    assert guest.run(f"tail -n +2 {UNIT}") == guest.run(packaged)
    guest.run("test -s /etc/udev/rules.d/60-spinwise.rules")
    assert PLACE in guest.run(f"ps -o args= {bare.show('MainPID')}")
    assert "spinwise uninstall" in guest.run("dpkg --install /srv/spinwise.deb", status=1)

    # Run again, as after an upgrade, it keeps the user's configuration.
    bare.configure(table(ATA))
    guest.run(f"{SPINWISE} install")
    assert bare.see_stop(ATA) < 30

    assert f"Kept {CONFIG}" in guest.run(f"{SPINWISE} uninstall")
    assert not guest.succeeds("pgrep -u spinwise")
    assert guest.run(TRACES).split() == ["/etc/spinwise", CONFIG]
    guest.run(f"test -s {STATE}/log.db")

    guest.run(f"{SPINWISE} uninstall --purge")
    assert guest.run(f"{TRACES}; test ! -e {STATE}") == ""


def test_a_running_service_moves_from_pip_to_a_private_environment_and_on_to_a_package(guest, bare, undo, tmp_path):
    """This is the part of `make install` that runs as root. The build is done here, where it is quick."""
    subprocess.run([PROJECT / "packaging/lay-out", "private", tmp_path / "root", "/usr/bin/python3"], check=True)
    # The guest has the same libraries already, and sending them would take minutes.
    subprocess.run("rm -r root/usr/local/lib/spinwise/*", shell=True, cwd=tmp_path, check=True)
    guest.run("mkdir /srv/built; tar -xC /srv/built", stdin=archive_of(tmp_path / "root"))
    guest.run(f"cp -al '{LIBRARIES}'/* /srv/built/usr/local/lib/spinwise/")
    bare.put_clone()
    as_root = f"python3 -IBS {CLONE}/packaging/as_root.py"
    guest.run(f"cp {SPINWISE} /srv/from-pip")
    undo(f"{as_root} uninstall --purge; mv /srv/from-pip {SPINWISE}; rm -r /srv/built")
    bare.configure(table(ATA))
    guest.run(f"{SPINWISE} install")

    for words, prefix in (("private /srv/built", "/usr/local"), ("package /srv/spinwise.deb", "/usr")):
        guest.run(f"{as_root} {words}")
        assert guest.run("systemctl is-enabled spinwise") == "enabled"
        for unit in ("spinwise", "spinwise-helper"):
            assert f" {prefix}/libexec/" in guest.run(f"ps -o args= $(systemctl show --value -p MainPID {unit})")
        assert bare.see_stop(ATA) < 30
        assert guest.run(f"{SPINWISE} hold {ATA.path} -- echo held") == "held"

    guest.run(f"{as_root} uninstall --remove")
    assert not guest.succeeds("pgrep -u spinwise")
    assert guest.run(f"find /usr -name '*spinwise*'; test -s {STATE}/log.db -a -s {CONFIG}") == ""


def test_neither_touches_a_unit_that_somebody_else_wrote(guest, undo):
    guest.write(UNIT, "# Mine\n")
    undo(f"rm {UNIT}")
    for command in ("install", "uninstall"):
        assert f"{UNIT}: spinwise did not write this" in guest.run(f"{SPINWISE} {command}", status=2)
    assert guest.run(f"cat {UNIT}") == "# Mine"
    assert guest.run(TRACES) == UNIT


@pytest.mark.parametrize(
    ("spoil", "mend", "path", "cause"),
    [
        ("chown alice", "chown root", f"{LIBRARIES}/numpy/version.py", "does not belong to root"),
        ("chmod o+w", "chmod o-w", "/opt", "can be changed by users other than root"),
        ("chmod o-x", "chmod o+x", PLACE, "is closed to the service's user"),
    ],
)
def test_code_in_an_unsafe_place_is_refused(guest, undo, spoil, mend, path, cause):
    guest.run(f"{spoil} '{path}'")
    undo(f"{mend} '{path}'")
    refusal = guest.run(f"{SPINWISE} install", status=2)
    assert f"{path} {cause}" in refusal
    assert "make install" in refusal
    assert guest.run(TRACES) == ""


def test_an_ordinary_user_is_told_to_use_sudo(guest):
    assert "sudo" in guest.run(f"runuser -u alice -- {SPINWISE} install", status=2)
