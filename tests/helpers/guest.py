"""A Debian machine under QEMU, without KVM. It reaches nothing but its disks: QEMU's own, or those of emulated/.

Booting takes a minute, so while you work keep one running, with by_hand.py.
"""

import json
import os
import re
import socket
import subprocess
import tempfile
import threading
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from artefacts import BOOKWORM, ON_NEWEST, PACKAGES, SID, installed_image_of
from emulated import iscsi, serve, usbip
from emulated.kinds import ISCSI, PLAIN_ADAPTER, ROOT, SAS_ADAPTER, USB_IP, USB_STORAGE, Kind
from emulated.spindle import Record, Spindle, keep_time
from witness import EVENTS, read_trace

PATIENCE_S = 420  # emulation on a busy host is slow, and only a failing test waits this long
QUICK_STOP_S = 1.0  # the longest stop command within which the service overlooks a request
PORTAL = "10.0.2.100"  # where the guest finds the disks that it logs in to
MKFS = "mkfs.ext4 -qF -E lazy_itable_init=0,lazy_journal_init=0"  # or the kernel would go on writing for hours
FROM_A_LOGIN = "systemd-run --quiet --scope --description=login"  # or `why` takes it for a part of the agent
IN_A_SECOND = "systemd-run --on-active=1 --timer-property=AccuracySec=1ms"  # so that the reply gets out first
# What the kernel logs when a request fails or is given up, or when it resets a device or a link.
HARM = re.compile(
    r"I/O error|FAILED Result|timing out command|Device offlined|abort_handler|task abort|_reset_handler"
    r"|reset [\w -]+ USB device|attempting \w+ reset|resetting link|exception Emask"
)


class Disk(NamedTuple):
    serial: str
    path: str  # in the guest
    address: str  # in the trace
    device: dict  # for QEMU

    def __hash__(self):
        return hash(self.serial)


def ata_disk(port):
    serial = f"ATA{port}"
    device = {"driver": "ide-hd", "bus": f"ide.{port}", "rotation_rate": 5400, "wwn": 0x5000C50000000000 + port}
    return Disk(serial, f"/dev/disk/by-id/ata-QEMU_HARDDISK_{serial}", f"ata{port}", device)


def scsi_disk(target):
    serial = f"SCSI{target}"
    device = {"driver": "scsi-hd", "bus": "scsi.0", "scsi-id": target, "rotation_rate": 7200}
    return Disk(serial, f"/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_{serial}", f"scsi{target}", device)


# The ATA disks take a standby command, but always say that they spin. The others reject ATA commands.
ATA, ATA_B, ATA_C = ata_disk(1), ata_disk(2), ata_disk(3)
SCSI = scsi_disk(1)
USB = Disk("USB0", "/dev/disk/by-id/usb-QEMU_QEMU_HARDDISK_USB0-0:0", "scsi0", {"driver": "usb-storage"})
SPARE = scsi_disk(2)  # not plugged in at boot
AT_BOOT = (ATA, ATA_B, ATA_C, SCSI, USB)


def read_command(path):
    return f"dd if={path} of=/dev/null bs=4k count=1 iflag=direct status=none"


def wait_for(condition, what):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        asked_s = time.monotonic()
        if value := condition():
            return value
        assert time.monotonic() < deadline, f"waited {PATIENCE_S} s for {what}"
        # Asking an emulated machine is dear, and must leave it time for what is waited for.
        time.sleep(min(0.2 + 3 * (time.monotonic() - asked_s), 1.5))


class Guest:
    def __init__(self, folder):
        self.folder = Path(folder)
        self._trace_offset, self._hung = 0, False

    @property
    def suite(self):
        name = self.run(". /etc/os-release; echo $VERSION_CODENAME")
        return name if name in PACKAGES else SID  # which bears the name of the next release

    def attempt(self, command, stdin=b"", timeout_s=PATIENCE_S):
        """Runs a bash command as root. Returns its exit status, and its output and errors together."""
        request = {"id": uuid.uuid4().hex, "command": command, "size": len(stdin), "timeout_s": timeout_s}
        with self._connect("agent", timeout_s + 5) as port:
            port.write(json.dumps(request).encode() + b"\n" + stdin)
            port.flush()
            # An interrupted test may have left its reply behind.
            reply = json.loads(next(line for line in port if request["id"].encode() in line))
        return reply["status"], reply["output"]

    def run(self, command, status=0, stdin=b""):
        assert not self._hung, "the guest has stopped answering"  # so that the rest of its tests do not wait in turn
        try:
            found, output = self.attempt(command, stdin)
        except TimeoutError:
            self._hung = True
            raise
        assert found == status, f"{command}: exit status {found}\n{output}"
        return output.strip()

    def succeeds(self, command):
        return self.attempt(command)[0] == 0

    def wait_until(self, command):
        wait_for(lambda: self.succeeds(command), command)

    def write(self, path, content):
        self.run(f"install -Dm644 /dev/stdin {path}", stdin=content.encode() if isinstance(content, str) else content)

    def qmp(self, command, **arguments):
        with self._connect("qmp", PATIENCE_S) as monitor:
            for message in ({"execute": "qmp_capabilities"}, {"execute": command, "arguments": arguments}):
                monitor.write(json.dumps(message).encode() + b"\n")
                monitor.flush()
                reply = next(line for line in map(json.loads, monitor) if line.keys() & {"return", "error"})
                assert "return" in reply, reply
        return reply["return"]

    def forget_commands(self):
        self._trace_offset = (self.folder / "trace").stat().st_size

    def commands(self, disk):
        """What has reached the disk, as the host saw it. Times are the host's `time.time()`."""
        return [c for c in read_trace(self.folder / "trace", self._trace_offset) if c.address == disk.address]

    def times(self, disk, kind):
        return [command.at_s for command in self.commands(disk) if command.kind == kind]

    def wait_for(self, disk, kind, after_s=0.0):
        """The time of the first such command."""
        return wait_for(lambda: [t for t in self.times(disk, kind) if t > after_s], f"{kind} on {disk.serial}")[0]

    def record(self, kind, since_s=0.0, until_s=None):
        return Record(self.folder / f"{kind.serial}.record", since_s, until_s)

    def wait_past_trial(self, kind, since_s):
        """Until the first stop that leaves the disk asleep. A trial wakes the disk again at once."""
        wait_for(lambda: len(self.record(kind, since_s).times("stop")) > kind.trials, f"a real stop of {kind.serial}")

    def forget_settings(self, kind):
        """The disk loses those that it has not saved, as when its power is cut."""
        (asked := self.folder / f"{kind.serial}.forget").touch()
        wait_for(lambda: not asked.exists(), f"{kind.serial} to forget its settings")

    def swap(self, dock, replug):
        """The dock gets its next disk. With `replug` it leaves the bus meanwhile, as when it is switched off."""
        port = self.run(f"grep -lx {dock.serial} /sys/bus/usb/devices/*/serial").removesuffix("/serial")
        if replug:
            self.run(f"echo 0 > {port}/authorized")
            self.wait_until(f"test ! -e {dock.path}")
        (asked := self.folder / f"{dock.serial}.swap").touch()
        wait_for(lambda: not asked.exists(), f"{dock.serial} to get its next disk")
        if replug:
            self.run(f"echo 1 > {port}/authorized")
            self.wait_for_disks([dock.path])

    def harm(self):
        """What the kernel has logged against sound disks since this was last asked."""
        lines = self.run("journalctl -q -o cat --cursor-file /root/harm.cursor _TRANSPORT=kernel").splitlines()
        found = list(filter(HARM.search, lines))
        for path in (self.folder / "unsound").read_text().split() if found else ():
            place = self.run(f"realpath /sys/block/$(basename $(realpath {path}))")
            names = "|".join(re.findall(r"(?<=/)(?:sd[a-z]+$|\d+-\d+(?=/))", place))  # its own, and its USB port's
            found = [line for line in found if not re.search(rf"\b({names})\b", line)]
        return found

    def name_of(self, disk):
        return Path(self.run(f"realpath -e {disk.path}")).name

    def read(self, disk):
        """Returns when the read reached the disk.

        QEMU's disk needs no spin-up. The service takes a read that ends during a stop command for one that woke
        nothing, as it would be on a real disk. So the read keeps clear of any stop, and is repeated if one came close.
        """

        def clear_from_s(at_s):
            return max((stop_s + QUICK_STOP_S for stop_s in self.times(disk, "stop") if stop_s < at_s), default=0.0)

        while True:
            time.sleep(max(clear_from_s(time.time()) - time.time(), 0.0))
            self.run(read_command(disk.path))
            read_s = self.times(disk, "read")[-1]
            if read_s >= clear_from_s(read_s):
                return read_s

    def run_as(self, name, program, arguments):
        """Under a name and in a unit of its own."""
        self.run(f"""cp $(type -P {program}) /tmp/{name}
            systemd-run --quiet --wait --collect --unit {name} /tmp/{name} {arguments}""")

    def side_by_side(self, commands):
        """Returns when they began, and when all had ended, whether or not they failed."""
        began_s = time.time()
        self.run("".join(f"{command} & " for command in commands) + "wait")
        return began_s, time.time()

    def plug(self, disk):
        self.qmp("device_add", **_device(disk))
        self.wait_until(f"test -e {disk.path} && udevadm settle")

    def unplug(self, disk):
        self.qmp("device_del", id=disk.serial)
        self.wait_until(f"test ! -e {disk.path}")

    def suspend(self, duration_s):
        """Suspends to RAM for that long. Returns when it was woken."""
        assert self.harm() == []
        self.run(f"{IN_A_SECOND} systemctl suspend")
        wait_for(lambda: self.qmp("query-status")["status"] == "suspended", "the guest to suspend")
        time.sleep(duration_s)
        woken_s = time.time()
        self.qmp("system_wakeup")
        wait_for(self._answers, "the guest to resume")
        assert [line for line in self.harm() if "USB device" not in line] == []  # which a resume always resets
        return woken_s

    def synchronise_clock(self):
        """Tells the kernel what a time server's client would: ADJ_MAXERROR and ADJ_STATUS, both with zero."""
        self.run(
            """python3 -c 'import ctypes; exit(ctypes.CDLL(None).adjtimex(bytes([0x14]).ljust(512, b"\\0")) < 0)'"""
        )

    def reboot(self, cleanly=True):
        """Without `cleanly`, no service is stopped and nothing is unmounted, as in a crash of the machine."""
        boots, disks = _boots(self.folder), self.run("ls /dev/disk/by-id/{wwn,usb}-* 2> /dev/null || true").split()
        self.run(f"{IN_A_SECOND} systemctl reboot" + ("" if cleanly else " --force --force"))
        wait_for(lambda: _boots(self.folder) > boots and self._answers(), "the guest to boot again")
        self.wait_for_disks(disks)

    def wait_for_disks(self, paths):
        self.wait_until("".join(f"test -e {path} && " for path in paths) + "udevadm settle")

    @contextmanager
    def slow_start(self, disk, stall_s):
        """The disk's next request waits this long, as for a spin-up: a throttle is put that far into debt."""
        limits = dict.fromkeys(["bps", "bps_rd", "bps_wr", "iops", "iops_rd", "iops_wr"], 0)
        self.qmp("block_set_io_throttle", id=disk.serial, **limits | {"bps": 1024})
        try:
            self.qmp("human-monitor-command", **{"command-line": f'qemu-io -d {disk.serial} "read 0 {stall_s}k"'})
            yield
        finally:
            self.qmp("block_set_io_throttle", id=disk.serial, **limits)

    @contextmanager
    def before_other_guests(self):
        """Gives this guest the host's processors first, so that a time in it does not depend on what else runs."""
        threads = [thread.id for thread in psutil.Process(int((self.folder / "pid").read_text())).threads()]

        def renice(niceness):
            for thread in threads:
                with suppress(OSError):  # QEMU's workers come and go, and a container may lack the right.
                    os.setpriority(os.PRIO_PROCESS, thread, niceness)

        renice(-15)
        try:
            yield
        finally:
            renice(os.nice(0))

    def _answers(self):
        with suppress(TimeoutError):  # what is sent while the port is made anew is lost
            return self.attempt("true", timeout_s=5)[0] == 0

    @contextmanager
    def _connect(self, name, timeout_s):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(timeout_s)
            connection.connect(str(self.folder / name))
            with connection.makefile("rwb") as file:
                yield file


@contextmanager
def boot(suite=BOOKWORM, disks=AT_BOOT, release=None, memory_mb=1024):
    """With any of QEMU's own disks and those of emulated/. If ROOT is among them, the guest runs from it.

    It has the package of dist/, or of that release. The service meets the disks only when a test starts it.
    """
    if folder := os.environ.get("GUEST"):
        yield Guest(folder)
        return
    image = installed_image_of(SID if ON_NEWEST else suite, release)
    kinds = [disk for disk in disks if isinstance(disk, Kind)]
    with tempfile.TemporaryDirectory(prefix="spinwise-guest-") as name, ExitStack() as stack:
        guest, ended, ports = Guest(name), threading.Event(), {}
        stack.callback(ended.set)
        for kind in kinds:
            spindle = Spindle(
                kind, guest.folder / f"{kind.serial}.record", image / "root.img" if kind == ROOT else None
            )
            ports[kind] = stack.enter_context(serve(spindle, (usbip if kind.link == USB_IP else iscsi).Session))
            keep_time(spindle, ended)
        (guest.folder / "unsound").write_text(" ".join(kind.path for kind in kinds if not kind.is_sound))
        devices = _emulated_disks(ports) + _own_disks(guest.folder, [disk for disk in disks if disk not in kinds])
        # QEMU ends with the tests, even if they are killed.
        command = ["setpriv", "--pdeathsig", "KILL", *_qemu(image, guest.folder, ROOT in kinds), *devices]
        command += ["-m", str(memory_mb)]
        # The root disk's changes go to a file in TMPDIR.
        qemu = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"TMPDIR": name})
        try:
            wait_for(lambda: qemu.poll() is not None or _boots(guest.folder), "the guest to boot")
            assert qemu.poll() is None, "QEMU has ended"
            _connect_disks(guest, ports)
            guest.wait_for_disks(disk.path for disk in disks)
            yield guest
        finally:
            qemu.kill()
            qemu.wait()


def _connect_disks(guest, ports):
    """Those that come by the network. iSCSI sends no pings, which a slow machine would take for a lost connection."""
    targets, bridges = ([port for kind, port in ports.items() if kind.link == link] for link in (ISCSI, USB_IP))
    if targets or bridges:
        guest.wait_until("modprobe virtio_net && udevadm settle")  # With many disks, udev's own patience runs out.
        guest.run("ip address add 10.0.2.15/24 dev eth0; ip link set eth0 up")
    if targets:
        guest.run("modprobe iscsi_tcp; sed -i '/noop_out/s/=.*/= 0/' /etc/iscsi/iscsid.conf; systemctl start iscsid")
    for port in targets:
        node = f"iscsiadm --mode node --targetname {iscsi.NAME} --portal {PORTAL}:{port}"
        guest.run(f"{node} --op new; {node} --login")
    for slot, port in enumerate(bridges):  # the driver takes a slot, a socket, a device's number and its speed
        guest.run(f"""modprobe vhci-hcd; exec 3<> /dev/tcp/{PORTAL}/{port}
            echo {slot} 3 {slot + 2} 3 > /sys/devices/platform/vhci_hcd.0/attach""")


def _boots(folder):
    console = folder / "console"
    return len(re.findall(rb"Reached target.*Multi-User System", console.read_bytes())) if console.exists() else 0


def _device(disk):
    return {"id": disk.serial, "drive": f"{disk.serial}-data", "serial": disk.serial, **disk.device}


def _qemu(image, folder, root_on_a_test_disk):
    # QEMU's default processor is the oldest kind of x86-64, so the package is shown to run on those.
    words = f"""qemu-system-x86_64 -machine q35 -accel tcg,tb-size=512 -nodefaults -display none
        -global ICH9-LPC.disable_s3=0 -device virtio-rng-pci -device qemu-xhci,p2=12,p3=12
        -device virtio-serial-pci -device virtserialport,chardev=agent,name=agent
        -msg timestamp=on {" ".join(f"-trace {event}" for event in EVENTS)}""".split()
    words += [
        "-kernel",
        image / "vmlinuz",
        "-initrd",
        image / ("initrd-sd.img" if root_on_a_test_disk else "initrd.img"),
    ]
    # With libraries at the same addresses in every process, QEMU translates their code only once.
    speed = "norandmaps mitigations=off cryptomgr.notests"
    patience = f"systemd.default_timeout_start_sec={PATIENCE_S}"
    words += ["-append", f"root=LABEL=guest-root rw console=ttyS0 loglevel=4 net.ifnames=0 {speed} {patience}"]
    if not root_on_a_test_disk:
        words += ["-drive", f"file={image}/root.img,format=raw,if=virtio,snapshot=on"]
    words += ["-chardev", f"socket,id=agent,path={folder}/agent,server=on,wait=off"]
    words += ["-qmp", f"unix:{folder}/qmp,server=on,wait=off"]
    return [*words, "-serial", f"file:{folder}/console", "-D", folder / "trace", "-pidfile", folder / "pid"]


def _emulated_disks(ports):
    networked = {kind: port for kind, port in ports.items() if kind.link in (ISCSI, USB_IP)}
    forwards = [f"guestfwd=tcp:{PORTAL}:{port}-tcp:127.0.0.1:{port}" for port in networked.values()]
    words = ["-nic", ",".join(["user,model=virtio-net-pci,restrict=on,ipv6=off", *forwards]) if forwards else "none"]
    adapters = {SAS_ADAPTER: "mptsas1068", PLAIN_ADAPTER: "virtio-scsi-pci"}
    for link in adapters.keys() & {kind.link for kind in ports}:
        words += ["-device", f"{adapters[link]},id={link}"]
    for kind, port in ports.items():
        if kind in networked:
            continue
        target = f"transport=tcp,portal=127.0.0.1:{port},target={iscsi.NAME},lun=0"
        words += ["-blockdev", f"driver=iscsi,node-name={kind.serial}-data,{target}"]
        if kind.link in adapters:
            place = f"bus={kind.link}.0"
        else:
            bridge = "usb-bot" if kind.link == USB_STORAGE else "usb-uas"
            words += ["-device", f"{bridge},id={kind.serial},serial={kind.serial}"]
            place = f"bus={kind.serial}.0,scsi-id=0,lun=0"
        words += ["-device", f"scsi-generic,drive={kind.serial}-data,{place}"]
    return words


def _own_disks(folder, disks):
    words = ["-device", "virtio-scsi-pci,id=scsi"]
    for disk in (*disks, SPARE):
        with (folder / disk.serial).open("wb") as file:
            file.truncate(512 << 20)
        data = {"driver": "file", "filename": str(folder / disk.serial), "cache": {"no-flush": True}}
        words += ["-blockdev", json.dumps({"node-name": f"{disk.serial}-data", **data})]
    for disk in disks:
        words += ["-device", json.dumps(_device(disk))]
    return words
