"""What the guest tests need built: this version's packages, the earlier releases', and the guests' images."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parents[1]
BOOKWORM, TRIXIE, SID = "bookworm", "trixie", "sid"  # Debian 12, 13 and unstable
PACKAGES = {BOOKWORM: "*_amd64.deb", TRIXIE: "*_all.deb", SID: "*_all.deb"}
RELEASES = {"0.1.0": "425bfe5", "0.2.0": "140ee0c", "0.3.0": "1ad479c"}
UPGRADED_FROM = {BOOKWORM: "0.1.0", TRIXIE: "0.3.0", SID: "0.3.0"}  # in the guests. The chroots have the others
# `make test-newest` sets this, and then every guest and chroot is Debian unstable.
ON_NEWEST = os.environ.get("NEWEST") == "1"
SUITES = [SID] if ON_NEWEST else [BOOKWORM, TRIXIE]
TOOLS = ["hdparm", "sg3-utils", "smartmontools", "cryptsetup", "mdadm", "lvm2", "xfsprogs", "cron", "rsync"]
TOOLS += ["perl", "iw", "pciutils", "rfkill", "usbutils"]  # for tlp
EXTRAS = {
    BOOKWORM: ["python3-pip", "python3-venv"],
    TRIXIE: ["btrfs-progs", "mergerfs", "fuse3", "podman", "crun", "busybox-static", "fatrace", "mosquitto", "sdparm"],
}
EXTRAS[TRIXIE] += [
    "docker.io",
    "docker-cli",
    "samba",
    "smbclient",
    "cifs-utils",
    "nfs-kernel-server",
    "ntfs-3g",
    "attr",
]
EXTRAS[SID] = [*EXTRAS[TRIXIE], "initramfs-tools", "make", "python3-venv"]
SPARES = ["tlp", "hd-idle", "udisks2"]  # for a test to install: doctor would find them in every other


def built(pattern):
    found = list((PROJECT / "dist").glob(pattern))
    assert len(found) == 1, f"dist/ should hold one {pattern}: run `make deb deb-system`"
    return found[0]


def image_of(suite):
    """A folder with root.img, vmlinuz and initrd.img, which are never written to."""
    packages = TOOLS + EXTRAS[suite]
    if suite != BOOKWORM:  # what the package depends on, since unpacking that in the guest would take many minutes
        packages += _system_libraries()
    arguments = [",".join(packages), *SPARES]
    recipe = [(HERE / "build-image").read_text(), (HERE / "agent.py").read_text(), *arguments]
    recipe += _age_of(suite)
    name = f"{suite}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
    return _once(name, lambda folder: subprocess.run([HERE / "build-image", folder, suite, *arguments], check=True))


def chroot_of(suite):
    """A small system with what the README asks for, and a user alice who may use sudo. It is never written to."""
    packages = ["systemd", "udev", "hdparm", "passwd", "sudo", "make", "python3-venv", "pipx", "man-db", "procps"]
    packages += [] if suite == BOOKWORM else _system_libraries()
    add_alice = 'chroot "$1" useradd -m alice && echo "alice ALL = NOPASSWD: ALL" > "$1/etc/sudoers.d/alice"'
    command = ["mmdebstrap", "--variant=apt", f"--include={','.join(packages)}", "--skip=cleanup/apt/lists"]
    command += ['--aptopt=Acquire::Check-Valid-Until "false"', "--dpkgopt=force-unsafe-io"]
    command += [f"--customize-hook={add_alice}", suite]

    def build(folder):
        targets = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
        mirror = subprocess.check_output(targets, text=True).split()[0]
        # As an archive, so that what mmdebstrap mounts never lies in a folder that is deleted after a failure.
        subprocess.run([*command, folder / "root.tar", mirror], check=True)
        (folder / "root").mkdir()
        subprocess.run(["tar", "-xf", "root.tar", "-C", "root"], cwd=folder, check=True)
        (folder / "root.tar").unlink()

    recipe = repr([*command, *_age_of(suite)]).encode()
    return _once(f"{suite}-{hashlib.sha256(recipe).hexdigest()[:12]}", build, "chroots") / "root"


def wheels_for(suite):
    """All that pip would download there."""
    python = (chroot_of(suite) / "usr/bin/python3").readlink().name.removeprefix("python")
    wanted = [*tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"], "setuptools", "pip"]

    def build(folder):
        pip = [sys.executable, "-m", "pip", "--quiet"]
        subprocess.run([*pip, "wheel", "sdnotify"], cwd=folder, check=True)  # which is published only as source
        flags = ["--only-binary", ":all:", "--python-version", python, "--find-links", folder]
        flags += ["--constraint", PROJECT / "packaging/constraints.txt"]
        subprocess.run([*pip, "download", *flags, *wanted, "wheel"], cwd=folder, check=True)

    recipe = repr([python, *wanted, *_age_of(suite)]).encode()
    return _once(f"wheels-{hashlib.sha256(recipe).hexdigest()[:12]}", build, "chroots")


def source_of(release=None):
    """A tar archive of that release, or of the working tree."""
    listed = "git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T -"
    return subprocess.check_output(f"git archive {RELEASES[release]}" if release else listed, shell=True, cwd=PROJECT)


def installed_image_of(suite, release=None):
    """The same with the package of dist/ or of that release, which under emulation would take minutes to install.

    Its service is disabled. The folder `root` has the same files, for a chroot with no /sys and no disks.
    """
    image, package = image_of(suite), released_package(release, suite) if release else built(PACKAGES[suite])
    name = f"{suite}-{(release or 'dist').replace('.', '_')}"

    def build(folder):
        for older in set(folder.parent.glob(f"{name}-*/")) - {folder}:
            shutil.rmtree(older)
        wheel = [built("*.whl")] if suite == BOOKWORM and not release else []
        subprocess.run([HERE / "install-in-image", folder, image, package, *wheel], check=True)

    recipe = image.name.encode() + (HERE / "install-in-image").read_bytes() + package.read_bytes()
    return _once(f"{name}-{hashlib.sha256(recipe).hexdigest()[:12]}", build, "installed")


def released_package(release, suite):
    """Built by the release's own script, from its own commit."""
    commit, kind = RELEASES[release], "bundled" if suite == BOOKWORM else "system"

    def build(folder):
        script = 'git clone -q "$1" .; git checkout -q "$2"; packaging/build-deb "$3" "$4"; mv dist/*.deb "$5"'
        with tempfile.TemporaryDirectory() as source:
            subprocess.run(
                ["sh", "-ec", script, "-", PROJECT, commit, kind, sys.executable, folder], cwd=source, check=True
            )

    [package] = _once(f"{commit}-{kind}", build).glob("*.deb")
    return package


def debian_12_python():
    """The packages that 0.1.0 depends on, and that an upgrade to Debian 13 therefore leaves installed."""
    names = ["python3.11", "python3.11-minimal", "libpython3.11-minimal", "libpython3.11-stdlib", "libnsl2"]
    folder = _once("python3", lambda folder: subprocess.run(["apt-get", "download", *names], cwd=folder, check=True))
    return list(folder.glob("*.deb"))


def _system_libraries():
    depends = subprocess.check_output([sys.executable, PROJECT / "packaging/depends.py", "debian"], text=True)
    return re.findall(r"(?:^|, )([^\s,]+)", depends)


def _age_of(suite):
    """Unstable changes every day, so what is built from it serves only for that month."""
    return [time.strftime("%Y-%m")] if suite == SID else []


def _once(name, build, shelf="vm"):
    """The folder of that name, which `build` fills the first time, however many processes ask for it."""
    folder = PROJECT / "build" / shelf / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            unfinished = folder.with_suffix(".unfinished")
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir()
            build(unfinished)
            unfinished.rename(folder)
    return folder


if __name__ == "__main__":  # to build them ahead of the tests, once dist/ has the packages
    for suite in SUITES:
        installed_image_of(suite), installed_image_of(suite, UPGRADED_FROM[suite]), wheels_for(suite)
