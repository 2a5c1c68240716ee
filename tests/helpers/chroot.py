"""A Debian system in a chroot, with no /sys, no disks and no running systemd. It runs at full speed.

What a test changes lies in an overlay. That is mounted anew for each command, in a namespace which ends with the
command, so no mount is ever in the way when the folder is deleted.
"""

import io
import subprocess
import tarfile

from artefacts import chroot_of, source_of, wheels_for
from readme import CLONE, as_alice

ENTER = """mount -t overlay overlay -o "lowerdir=$1,upperdir=changes,workdir=work" root
    mount -t proc proc root/proc
    exec chroot root bash -ec "$2" """


class Chroot:
    def __init__(self, folder, suite):
        self.folder, self.suite = folder, suite
        self._base = chroot_of(suite)
        for name in ("root", "changes", "work"):
            (folder / name).mkdir()
            (folder / name).chmod(0o755)
        self.copy(wheels_for(suite), "/srv/wheels")
        self.write("/etc/pip.conf", "[global]\nno-index = true\nfind-links = /srv/wheels\n")
        self.unpack(source_of(), CLONE)
        self.run(f"chown -R alice: {CLONE}; chmod 1777 /dev/shm")

    def run(self, script, status=0, stdin=b""):
        """As root. Returns its output and its errors together."""
        command = ["unshare", "--mount", "--pid", "--fork", "sh", "-ec", ENTER, "-", self._base, script]
        env = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}
        done = subprocess.run(
            command, cwd=self.folder, env=env, input=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        printed = done.stdout.decode(errors="replace").strip()
        assert done.returncode == status, f"{script}\n{printed}"
        return printed

    def in_clone(self, command, status=0):
        return self.run(as_alice(f"cd {CLONE} && {command}"), status)

    def write(self, path, content):
        self.run(f"install -Dm644 /dev/stdin '{path}'", stdin=content.encode() if isinstance(content, str) else content)

    def unpack(self, archive, folder):
        self.run(f"mkdir -p {folder}; tar -x --no-same-owner -C {folder}", stdin=archive)

    def copy(self, source, folder):
        self.unpack(archive_of(source), folder)


def archive_of(folder):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(folder, ".")
    return archive.getvalue()
