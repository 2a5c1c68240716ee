"""spinwise as it is installed in the guest."""

import io
import json
import re
import tarfile

from artefacts import PACKAGES, PROJECT, built, source_of
from emulated.kinds import Kind
from guest import ATA_C, wait_for
from readme import CLONE

CONFIG = "/etc/spinwise/spinwise.toml"
STATE = "/var/lib/spinwise"
RUNTIME = "/run/spinwise"
DROP_IN = "/run/systemd/system/spinwise.service.d/test.conf"
TIMEOUT_S = 5


def table(disk, timeout_s=TIMEOUT_S, **keys):
    """A disk's table for the configuration, with a short timeout.

    QEMU's own disks never say that they have stopped, so they are not asked. The service then leaves each alone
    until its first request.
    """
    verify = isinstance(disk, Kind)
    keys = {"manage": True, "policy": f"fixed:{timeout_s}", "min_timeout_s": timeout_s, "verify": verify} | keys
    return f'[disk."{disk.path}"]\n' + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


class Service:
    def __init__(self, guest):
        self.guest = guest

    def package(self):
        return built(PACKAGES[self.guest.suite])

    def install_package(self):
        """With apt, and so with whatever it recommends. Returns what is printed."""
        self.guest.write("/tmp/spinwise.deb", self.package().read_bytes())
        return self.guest.run("apt-get install --yes /tmp/spinwise.deb")

    def put_clone(self):
        self.guest.run(f"rm -rf {CLONE}; mkdir {CLONE}; tar -xC {CLONE}; chown -R alice: {CLONE}", stdin=source_of())

    def use_working_tree(self):
        """Lays the working tree's code, units and rules over the package's. Only what differs is compiled."""
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for package in PROJECT.glob("*/__init__.py"):
                tar.add(package.parent, package.parent.name, filter=lambda f: None if "__pycache__" in f.name else f)
        self.guest.run(
            """rm -rf /run/tree; mkdir /run/tree; tar -xC /run/tree --no-same-owner; shopt -s nullglob
            cd /usr/lib/spinwise/spinwise 2> /dev/null || cd /usr/lib/python3/dist-packages/spinwise
            rsync -rcp --delete --exclude __pycache__ /run/tree/ .; python3 -m compileall -q .
            cp systemd/spinwise*.{service,socket,path,timer} /usr/lib/systemd/system/
            cp systemd/*-spinwise.rules /usr/lib/udev/rules.d/; udevadm control --reload; systemctl daemon-reload""",
            stdin=archive.getvalue(),
        )

    def forget(self):
        self.guest.run(f"""systemctl stop spinwise; systemctl reset-failed; rm -rf {STATE} {RUNTIME}
            if [ -e {DROP_IN} ]; then rm {DROP_IN}; systemctl daemon-reload; fi""")

    def configure(self, *tables):
        """Only the disks of these tables are managed."""
        self.guest.write(CONFIG, "manage = false\n" + "".join(tables))

    def start(self, *tables):
        self.configure(*tables)
        self.guest.run("systemctl start spinwise")

    def override(self, line):
        self.guest.write(DROP_IN, f"[Service]\n{line}\n")
        self.guest.run("systemctl daemon-reload")

    def show(self, name):
        return self.guest.run(f"systemctl show --value -p {name} spinwise")

    def status(self, disk):
        """The disk's entry in the file behind `spinwise status`, which takes seconds to start here."""
        device, text = self.guest.run(f"realpath -e {disk.path}; cat {RUNTIME}/status.json").split("\n", 1)
        disks = json.loads(text)["disks"]
        return next((entry for entry in disks if entry["device"] == device), {})

    def shown(self, disk):
        """The disk's entry in `spinwise status --json`."""
        device, disks = (
            f"/dev/{self.guest.name_of(disk)}",
            json.loads(self.guest.run("spinwise status --json"))["disks"],
        )
        return next(entry for entry in disks if entry["device"] == device)

    def findings(self):
        """What `doctor` finds, as pairs of a check and a device."""
        found = json.loads(self.guest.run("spinwise doctor --json || true"))["findings"]
        return {(finding["check"], device) for finding in found for device in finding["devices"]}

    def follow(self, printed):
        """Runs the lines that `doctor` has printed."""
        print(printed)
        for line in re.findall(r"^    (sudo (?!spinwise (?:why|doctor)|systemctl edit).*)", printed, re.M):
            self.guest.run(line)

    def budget_left(self, disk):
        return self.shown(disk)["budget_left"]

    def wait_for_status(self, disk, key, text=""):
        """Returns the entry once `key` holds `text`."""

        def entry():
            found = self.status(disk)
            return found.get(key) and text in found[key] and found

        return wait_for(entry, f"{key} {text!r} in the status of {disk.serial}")

    def log(self, disk):
        device = f"/dev/{self.guest.name_of(disk)}"
        periods = map(json.loads, self.guest.run("spinwise log --json").splitlines())
        return [period for period in periods if period["device"] == device]

    def wait_for_log(self, disk, wanted=bool):
        return wait_for(lambda: list(filter(wanted, self.log(disk))), f"an idle period of {disk.serial} in the log")

    def see_stop(self, disk):
        """Reads the disk and waits for its stop. Returns the seconds between the two."""
        read_s = self.guest.read(disk)
        return self.guest.wait_for(disk, "stop", read_s) - read_s

    def let_time_pass(self):
        """Until the service has twice stopped the disk of CLOCK, and so has had its chance to stop any other."""
        self.see_stop(ATA_C)
        self.see_stop(ATA_C)


CLOCK = table(ATA_C, cycles_per_day="unlimited", self_test_check=False)
