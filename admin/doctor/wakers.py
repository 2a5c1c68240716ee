"""What keeps a disk awake, or wakes it, on a machine that seems idle."""

from collections.abc import Iterator
from shlex import quote

from spinwise.admin.doctor.finding import POLL, Finding, Terms
from spinwise.admin.doctor.machine import Machine
from spinwise.admin.lines import assignments, overlaid

JOURNAL = "/var/log/journal"
WRITES = "The wakes that those writes cause."


def mounts(machine: Machine) -> Iterator[Finding]:
    seen = set()
    for mount in machine.mounts:
        source, place, kind, options = mount
        if source in seen or not mount.on_a_device or not (on := machine.holding(place)):
            continue
        seen.add(source)
        if "ro" not in options and "noatime" not in options:
            daily = "relatime" in options
            reads = "the first read of a file each day" if daily else "every read"
            what = f"Without noatime, {reads} writes to the disk, even if it comes from the cache."
            fix = "Turn access times off." if kind == "zfs" else "Add `noatime` to its options in /etc/fstab."
            line = f"zfs set atime=off {quote(source)}" if kind == "zfs" else f"mount -o remount,noatime {quote(place)}"
            terms = Terms(WRITES, "Files no longer show when they were last read.")
            yield Finding("mount options", on, what, fix, not daily, terms, (f"sudo {line}",))
        if kind == "ext4" and "noinit_itable" not in options and machine.running("ext4lazyinit") is not None:
            what = "ext4lazyinit is preparing a new file system. If that is on this disk, it writes every few seconds."
            terms, line = (
                Terms(WRITES, "The disk is busy meanwhile."),
                f"sudo mount -o remount,init_itable=0 {quote(place)}",
            )
            yield Finding("mount options", on, what, "Wait until it ends, or hurry it.", False, terms, (line,))


def swap(machine: Machine) -> Iterator[Finding]:
    for path in machine.swaps:
        if on := machine.holding(path):
            what = f"{path} is swap, so the disk wakes whenever memory is paged in or out."
            fix = f"Set up swap on an SSD or in zram, then `sudo swapoff {quote(path)}` and take it out of /etc/fstab."
            yield Finding("swap", on, what, fix, False, Terms(POLL.saves, "Hibernation needs swap on a disk."))


def system_logs(machine: Machine) -> Iterator[Finding]:
    if (on := journal_disks(machine)) and not machine.has_battery:  # a laptop's is part of the write-back fix
        yield Finding(
            "journal",
            on,
            f"{JOURNAL} is on the disk, so any program's log message wakes it.",
            "Move it to an SSD, or keep it in memory with `Storage=volatile`.",
            serious=False,
            terms=Terms(WRITES, "A journal in memory is lost at each reboot or crash."),
            files={"/etc/systemd/journald.conf.d/spinwise.conf": "[Journal]\nStorage=volatile\n"},
            # After an undo, journald stays in memory until it is flushed.
            commands=(("systemctl", "restart", "systemd-journald"), ("journalctl", "--flush")),
            optional=True,
        )
    for program, unit in (("rsyslogd", "rsyslog"), ("syslog-ng", "syslog-ng")):
        if machine.running(program) is not None and (on := machine.holding("/var/log")):
            what = f"{program} writes to /var/log, which is on the disk, so any program's log message wakes it."
            fix = f"Move /var/log to an SSD or, if the journal is enough, `sudo systemctl disable --now {unit}`."
            yield Finding("journal", on, what, fix, False, Terms(WRITES, "Only the journal then has the messages."))


def journal_disks(machine: Machine) -> tuple[str, ...]:
    drop_ins = overlaid(machine.files, *(f"{at}/systemd/journald.conf.d/*.conf" for at in ("/etc", "/run", "/usr/lib")))
    storage = assignments(machine.files, "/etc/systemd/journald.conf", *drop_ins).get("Storage", ("auto",))[0]
    on_disk = storage == "persistent" or (storage == "auto" and machine.files.is_folder(JOURNAL))
    return machine.holding(JOURNAL) if on_disk else ()
