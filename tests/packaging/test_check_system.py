"""What `make install` says first, on made-up systems: only their files and version numbers are like the real ones."""

import subprocess
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[2] / "packaging/check-system"
OLD_PYTHON = '[ "$1" = -V ] && echo Python 3.10.12'
NO_VENV = 'case "$3" in *ensurepip*) exit 1; esac'
UBUNTU = 'ID=ubuntu\nID_LIKE=debian\nPRETTY_NAME="Ubuntu 22.04.5 LTS"'


def check(root, release="ID=debian", systemd="252", linux="6.1.0-18-amd64", files=(), **changed):
    """A program is given as its script, or as None if it is missing."""
    programs = dict.fromkeys(("python3", "hdparm", "udevadm", "systemd-sysusers", "tar", "gzip"), "") | {
        "systemctl": f"echo 'systemd {systemd} ({systemd}.4-1)'; echo +PAM",
        "uname": f'[ "$1" = -s ] && echo Linux || echo {linux}',
    }
    texts = {f"usr/bin/{name}": f"#!/bin/sh\n{run}\n" for name, run in (programs | changed).items() if run is not None}
    for name, text in (texts | dict.fromkeys(files, "") | {"etc/os-release": f"{release}\n"}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755)
    done = subprocess.run([CHECK, root], capture_output=True, text=True, check=False)
    assert done.returncode == (2 if done.stderr else 0)
    return done.stderr or done.stdout.strip().removeprefix(str(root))


@pytest.mark.parametrize("linux", ["6.1.0-18-amd64", "6.10.3-arch1-1", "7.0.0"])
def test_a_system_that_has_everything_gives_its_python(tmp_path, linux):
    assert check(tmp_path, linux=linux) == "/usr/bin/python3"


def test_a_newer_python_beside_the_systems_own_is_taken(tmp_path):
    assert check(tmp_path, "ID=rhel", python3=OLD_PYTHON, **{"python3.12": ""}) == "/usr/bin/python3.12"


@pytest.mark.parametrize(
    ("release", "lacks", "line"),
    [
        ("ID=debian", {"python3": NO_VENV}, "sudo apt install python3-venv hdparm"),
        ('ID=linuxmint\nID_LIKE="ubuntu debian"', {"python3": None}, "sudo apt install python3 python3-venv hdparm"),
        ("ID=fedora", {"udevadm": None, "apt": ""}, "sudo dnf install hdparm systemd-udev"),
        ("ID=manjaro\nID_LIKE=arch", {"python3": None}, "sudo pacman -S --needed python hdparm"),
        (
            'ID="opensuse-leap"\nID_LIKE="suse opensuse"',
            {"python3": OLD_PYTHON},
            "sudo zypper install python311 hdparm",
        ),
        ("ID=unheard-of", {"dnf": ""}, "sudo dnf install hdparm"),
        (
            "ID=gentoo",
            {},
            "spinwise needs hdparm. Install that with your package manager, and then run 'make install' again.",
        ),
    ],
)
def test_what_is_missing_is_named_in_that_systems_own_line(tmp_path, release, lacks, line):
    assert line in map(str.strip, check(tmp_path, release, hdparm=None, **lacks).splitlines())


@pytest.mark.parametrize(
    ("system", "why"),
    [
        ({"release": UBUNTU, "systemd": "249", "hdparm": None}, "Ubuntu 22.04.5 LTS: it has systemd 249"),
        ({"linux": "5.15.0-91-generic"}, "it has Linux 5.15.0-91-generic"),
        ({"python3": OLD_PYTHON}, "it has Python 3.10.12"),
        ({"systemctl": None}, "it has no systemd"),
        ({"midclt": ""}, "TrueNAS: each update"),
        ({"linux": "6.6.44-production+truenas"}, "TrueNAS: each update"),
        ({"files": ["etc/unraid-version"], "systemctl": None, "python3": None}, "Unraid: it has no systemd"),
        ({"findmnt": "echo ro,relatime"}, "/etc is read-only"),
    ],
)
def test_a_system_that_cannot_be_served_is_told_why_and_to_install_nothing(tmp_path, system, why):
    said = check(tmp_path, **system)
    assert why in said
    assert "sudo" not in said


def test_an_image_is_judged_by_its_own_kernel(tmp_path):
    assert check(tmp_path, linux="5.10.0", files=["lib/modules/6.12.0/modules.dep"]) == "/usr/bin/python3"
