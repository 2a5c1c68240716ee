"""`make install` and `make uninstall` on Debian's own files. The guests' tests have what needs a running systemd."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest
from artefacts import (
    BOOKWORM,
    ON_NEWEST,
    PACKAGES,
    PROJECT,
    SID,
    SUITES,
    TRIXIE,
    built,
    debian_12_python,
    released_package,
    source_of,
)
from chroot import Chroot
from readme import CLONE, as_alice, commands_of, install_command

pytestmark = pytest.mark.deb

FIXTURES = Path(__file__).parents[1] / "fixtures"
VERSION = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["version"]
RECENT = SID if ON_NEWEST else TRIXIE  # which has the libraries
PRIVATE = "make install KIND=private"
INSTALLED = "dpkg-query --show --showformat '${db:Status-Status} ${Package}\\n' | sed -n 's/^installed //p'"
CONFIG, SETTINGS = "/etc/spinwise/spinwise.toml", "cycles_per_day = 7"
CRONTAB = "/var/spool/cron/crontabs/alice"
BY_HAND = "/etc/systemd/system/backup.service.d/override.conf"
FROM_DOCTOR = "/etc/systemd/system/sync.service.d/spinwise.conf"
CONDITION = "[Service]\nExecCondition=-+spinwise when-awake --at-latest 6h /srv -- true\n"
# The manual of 0.3.0 had these two ways for other systems. Each is followed by the path that `why` printed for cron.
BY_PIP = {
    "venv": (
        """sh -c 'umask 022; /usr/bin/python3 -m venv /opt/spinwise; /opt/spinwise/bin/pip install --no-compile .'
        /opt/spinwise/bin/spinwise install; ln -s /opt/spinwise/bin/spinwise /usr/local/bin/""",
        "/opt/spinwise/bin/spinwise",
    ),
    "pipx": (
        "PIPX_HOME=/opt/pipx PIPX_BIN_DIR=/usr/local/bin pipx install --pip-args=--no-compile .; spinwise install",
        "/opt/pipx/venvs/spinwise/bin/spinwise",
    ),
}


@pytest.fixture
def root(request, tmp_path):
    yield Chroot(tmp_path, request.param)
    shutil.rmtree(tmp_path / "changes")


def on(*suites):
    return pytest.mark.parametrize("root", suites, indirect=True)


def give_a_past(root, log="format-3"):
    root.copy(FIXTURES / log / "state", "/var/lib/spinwise")
    root.write(CONFIG, SETTINGS)
    return history(root)


def history(root):
    periods = [json.loads(line) for line in root.run("spinwise log --json").splitlines()]
    assert periods
    return root.run(f"cat {CONFIG}"), [(period["idle_s"], period["stopped"]) for period in periods]


def as_cron(root, command, status=0):
    return root.run(f"runuser -u alice -- env -i PATH=/usr/bin:/bin sh -c '{command}'", status)


def program_of_the_service(root):
    """By the unit that the link for the boot leads to, and its drop-ins."""
    wanted = "/etc/systemd/system/multi-user.target.wants"
    root.run(f"test -e {wanted}/spinwise-events.service; id spinwise")
    unit = root.run(f"shopt -s nullglob; cat {wanted}/spinwise.service /etc/systemd/system/spinwise.service.d/*.conf")
    return [line for line in unit.splitlines() if line.startswith("ExecStart=")][-1].split("=")[1].split()[0].strip('"')


def assert_is_installed(root, private=False, also_as=()):
    assert program_of_the_service(root) == ("/usr/local/bin/spinwise" if private else "/usr/bin/spinwise")
    assert ("spinwise" in root.run(INSTALLED).split()) != private
    for path in ("spinwise", program_of_the_service(root), *also_as):
        assert as_cron(root, f"{path} --version") == f"spinwise {VERSION}"
        assert as_cron(root, f"{path} when-awake /srv -- echo backed up").endswith("backed up")
    for page in ("spinwise", "spinwise.toml"):
        assert f"spinwise {VERSION}" in root.in_clone(f"man {page}")
    assert len(root.run("find /usr -path '*complet*/*spinwise*' -o -name _spinwise").split()) == 3


def assert_jobs_outlive_python(root):
    assert "make install" in as_cron(root, "spinwise status", status=2)
    assert "backed up" in as_cron(root, "spinwise when-awake --at-latest 6h /srv -- echo backed up")
    as_cron(root, 'spinwise hold --all -- sh -c "exit 7"', status=7)


def assert_removal_is_clean(root, remove="make uninstall", program="spinwise"):
    root.write(CRONTAB, f"# spinwise hold\n0 3 * * * {program} when-awake /srv -- backup\n0 4 * * * other\n")
    root.write(BY_HAND, CONDITION)
    root.run(f"""mkdir /tmp/code; ln -s {CLONE} /tmp/code/spinwise; cd /tmp/code; python3 -Bc 'if True:
        from spinwise.admin.fixes import applied, fix
        applied.apply(fix.Fix("", (), "", "", "", {json.dumps({FROM_DOCTOR: CONDITION})}))'""")
    printed = root.in_clone(remove)
    named = [line.split(": ")[0].strip() for line in printed.splitlines() if ", line " in line]
    assert sorted(named) == [f"{BY_HAND}, line 2", f"{CRONTAB}, line 2"]
    root.run(f"test ! -e {FROM_DOCTOR}; grep -q when-awake {CRONTAB}; grep -q when-awake {BY_HAND}")
    assert root.run("find /usr /opt -name '*spinwise*' -not -type d -o -path '/usr/*spinwise*'") == ""
    assert root.run(f"test -s /var/lib/spinwise/log.db; cat {CONFIG}") == SETTINGS

    root.in_clone("make uninstall PURGE=1")
    assert root.run("find /etc /var -name '*spinwise*'") == ""


@on(*SUITES)
def test_as_the_readme_says_it_installs_a_package_that_draws_the_demo_and_the_report(root):
    before = root.run(INSTALLED).split()
    if root.suite != BOOKWORM:  # apt is to bring a library that is missing
        root.write("/etc/resolv.conf", Path("/etc/resolv.conf").read_text())
        root.run("dpkg --purge python3-tomlkit; apt-get update")
    assert "nothing was started" in root.in_clone(install_command())
    assert set(root.run(INSTALLED).split()) == {*before, "spinwise"}
    architecture = root.run("dpkg-query --show --showformat '${Architecture}' spinwise")
    assert architecture == ("amd64" if root.suite == BOOKWORM else "all")
    assert root.run(f"find {CLONE} -not -user alice") == ""
    assert_is_installed(root)

    give_a_past(root, "format-2")
    [report] = commands_of("sudo spinwise report")
    for command, page in {report: "report.html", "spinwise demo --html demo.html": "demo.html"}.items():
        root.run(as_alice(command))
        root.run(f"grep -q '<svg' /home/alice/{page}")
    assert_removal_is_clean(root, "sudo apt-get remove --yes spinwise")


@pytest.mark.parametrize(
    ("root", "release"), [*((suite, "0.3.0") for suite in SUITES), (RECENT, "0.2.0")], indirect=["root"]
)
def test_it_upgrades_the_package_of_an_earlier_release(root, release):
    root.write("/srv/old.deb", released_package(release, root.suite).read_bytes())
    root.run("dpkg --install /srv/old.deb")
    before = give_a_past(root, "format-2")
    root.in_clone(install_command())
    assert_is_installed(root)
    assert history(root) == before
    assert_removal_is_clean(root)


@pytest.mark.parametrize(
    ("root", "way", "command"),
    [(RECENT, "pipx", "make install"), (SUITES[0], "venv", PRIVATE)],
    indirect=["root"],
)
def test_it_upgrades_a_copy_from_pip_and_the_paths_in_a_crontab_go_on_working(root, way, command):
    script, printed_path = BY_PIP[way]
    root.unpack(source_of("0.3.0"), "/srv/old")
    # That release would only install under a running systemd.
    root.run(f"mkdir -p /run/systemd/system; export SYSTEMD_OFFLINE=1; cd /srv/old; {script}; rm -r /run/systemd")
    mine = Path(printed_path).with_name("my-script")
    root.write(mine, "#!/bin/sh\n")
    before = give_a_past(root)

    assert ("pipx will call" in root.in_clone(command)) == (way == "pipx")
    assert_is_installed(root, command == PRIVATE, also_as=(printed_path, "/usr/local/bin/spinwise"))
    assert history(root) == before
    assert sorted(root.run(f"find {mine.parents[1]} -not -type d -not -name .gitignore").split()) == [
        str(mine),
        printed_path,
    ]
    assert_removal_is_clean(root, program=printed_path)


@on(RECENT)
def test_a_private_environment_outlives_its_python_and_changes_places_with_a_package(root):
    root.write("/srv/new.deb", built(PACKAGES[root.suite]).read_bytes())
    root.run("dpkg --install /srv/new.deb")
    before = give_a_past(root)
    root.in_clone(f"umask 077; SPINWISE_DRY_RUN=1 {PRIVATE}")
    assert_is_installed(root, private=True)
    assert history(root) == before

    # The interpreter that it was built for goes, and python3 leads to another.
    python = root.run("readlink /usr/bin/python3")
    root.run(f"cd /usr/bin; mv {python} python3.99; ln -sf python3.99 python3")
    assert_jobs_outlive_python(root)
    root.in_clone(PRIVATE)
    assert_is_installed(root, private=True)

    root.run(f"cd /usr/bin; mv python3.99 {python}; ln -sf {python} python3")
    root.run("systemctl disable spinwise-events")
    root.in_clone(install_command())
    assert root.run("systemctl is-enabled spinwise-events", status=1) == "disabled"
    root.run("systemctl enable spinwise-events; test -e /etc/spinwise/dry-run.env")
    assert_is_installed(root, also_as=["/usr/local/bin/spinwise"])
    assert root.run("find /usr/local /etc/systemd/system -name '*spinwise*' -not -type l") == ""
    assert history(root) == before


@on(RECENT)
def test_a_system_that_lacks_something_or_is_unsafe_is_left_as_it_is(root):
    root.run("mv /usr/sbin/hdparm /srv")
    assert "sudo apt install hdparm" in root.in_clone("make install", status=2)
    root.run("mv /srv/hdparm /usr/sbin; echo '# Mine' > /etc/systemd/system/spinwise.service")
    assert "spinwise did not write this" in root.in_clone("make install", status=2)
    assert root.run("find /etc /usr /opt /var -name '*spinwise*'") == "/etc/systemd/system/spinwise.service"
    root.run("rm /etc/systemd/system/spinwise.service; mkdir /usr/local/lib/spinwise")
    root.run("echo mine | tee /usr/local/lib/spinwise/notes /usr/local/bin/spinwise")
    assert "spinwise did not put this here" in root.in_clone(PRIVATE, status=2)
    root.in_clone("make install")
    assert root.run("cat /usr/local/lib/spinwise/notes /usr/local/bin/spinwise").split() == ["mine", "mine"]


@pytest.mark.skipif(ON_NEWEST, reason="it is about Debian 12 and 13")
@on(TRIXIE)
def test_debian_12s_package_stays_and_runs_jobs_after_an_upgrade_to_debian_13(root):
    root.write("/srv/old.deb", built(PACKAGES[BOOKWORM]).read_bytes())
    root.run("test ! -e /usr/bin/python3.11; dpkg --install /srv/old.deb; apt-get check")
    assert_jobs_outlive_python(root)
    root.in_clone(install_command())
    assert_is_installed(root)
    root.run("test ! -e /usr/lib/spinwise")


@pytest.mark.skipif(ON_NEWEST, reason="it is about Debian 12 and 13")
@on(TRIXIE)
def test_after_an_upgrade_to_debian_13_its_package_replaces_the_first_release_and_reads_its_log(root):
    for number, package in enumerate([*debian_12_python(), released_package("0.1.0", BOOKWORM)]):
        root.write(f"/srv/{number}.deb", package.read_bytes())
    root.write("/etc/resolv.conf", Path("/etc/resolv.conf").read_text())
    root.run("apt-get update; apt-get install --yes --no-install-recommends /srv/*.deb")
    before = give_a_past(root, "format-1")
    root.in_clone(install_command())
    assert history(root) == before
    root.run("test ! -e /usr/lib/spinwise")
