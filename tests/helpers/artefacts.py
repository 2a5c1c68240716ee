"""What the guest tests need built: this version's packages, the earlier releases', and the guests' images."""

import fcntl
import hashlib
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parents[1]
BOOKWORM, TRIXIE, SID = "bookworm", "trixie", "sid"  # Debian 12, 13 and unstable
PACKAGES = {BOOKWORM: "*_amd64.deb", TRIXIE: "*_all.deb", SID: "*_all.deb"}
RELEASES = {"0.1.0": "425bfe5", "0.2.0": "140ee0c", "0.3.0": "1ad479c"}
UPGRADED_FROM = {BOOKWORM: "0.1.0", TRIXIE: "0.2.0"}
TOOLS = ["hdparm", "sg3-utils", "smartmontools", "cryptsetup", "mdadm", "lvm2", "xfsprogs", "cron", "rsync"]
TOOLS += ["perl", "iw", "pciutils", "rfkill", "usbutils"]  # for tlp
EXTRAS = {
    BOOKWORM: ["python3-pip", "python3-venv"],
    TRIXIE: ["btrfs-progs", "mergerfs", "fuse3", "podman", "crun", "busybox-static", "fatrace", "mosquitto", "sdparm"],
}
EXTRAS[SID] = [*EXTRAS[TRIXIE], "initramfs-tools", "make", "python3-venv"]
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
SPARES = ["tlp", "hd-idle", "udisks2"]  # for a test to install: doctor would find them in every other


def built(pattern):
    found = list((PROJECT / "dist").glob(pattern))
    assert len(found) == 1, f"dist/ should hold one {pattern}: run `make deb deb-system`"
    return found[0]


def image_of(suite):
    """A folder with root.img, vmlinuz and initrd.img, which are never written to."""
    packages = TOOLS + EXTRAS[suite]
    if suite != BOOKWORM:  # what the package depends on, since unpacking that in the guest would take many minutes
        depends = subprocess.check_output([sys.executable, PROJECT / "packaging/depends.py", "debian"], text=True)
        packages += re.findall(r"(?:^|, )([^\s,]+)", depends)
    arguments = [",".join(packages), *SPARES]
    recipe = [(HERE / "build-image").read_text(), (HERE / "agent.py").read_text(), *arguments]
    if suite == SID:  # it changes every day, so an image serves only for the month in which it was built
        recipe.append(time.strftime("%Y-%m"))
    name = f"{suite}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
    return _once(name, lambda folder: subprocess.run([HERE / "build-image", folder, suite, *arguments], check=True))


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
    for suite in UPGRADED_FROM:
        installed_image_of(suite), installed_image_of(suite, UPGRADED_FROM[suite])
