"""How soon a laptop's writes reach its disk."""

from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files

from spinwise.admin.doctor.finding import Finding, Terms
from spinwise.admin.doctor.machine import Machine
from spinwise.admin.doctor.wakers import journal_disks
from spinwise.admin.fixes.fix import RELOAD_UNITS
from spinwise.learner.text import exec_word

SCRIPT, UNIT = "/etc/spinwise/write-back", "spinwise-write-back.service"
TLP_SETTING = "/etc/tlp.d/90-spinwise-write-back.conf"  # written by the fix of 0.3.0
_TERMS = Terms(
    "On battery, a program that keeps writing no longer keeps the disk spinning. One that syncs its files still does.",
    # The flusher comes every ten minutes, and takes what is ten minutes old.
    "A crash on battery loses up to 20 minutes of saved work, on any disk, unless the program synced it.",
)


def write_back(machine: Machine) -> Iterator[Finding]:
    """Only the system's own folders are written to all the time."""
    on = tuple(dict.fromkeys(device for path in ("/", "/var/log", "/home") for device in machine.holding(path)))
    if not machine.has_battery or not on or machine.files.resolve(SCRIPT) is None:
        return
    risks_work_on_mains = machine.files.exists(TLP_SETTING)
    if machine.files.exists(SCRIPT) and not risks_work_on_mains:
        return
    journalled = (m for m in machine.mounts if m.kind in ("ext3", "ext4", "btrfs") and "rw" in m.options)
    points = {m.source: m.point for m in [*journalled][::-1] if {*machine.holding(m.point)} & {*on}}.values()
    has_journal = bool(journal_disks(machine))
    unit = (
        "[Unit]\nDescription=Let writes wait while on battery\nAfter=tlp.service systemd-journal-flush.service\n\n"
        f"[Service]\nEnvironment=JOURNAL={int(has_journal)}\n"
        f"ExecStart={' '.join(map(exec_word, [SCRIPT, *sorted(points)]))}\n\n[Install]\nWantedBy=multi-user.target\n"
    )
    finding = Finding(
        "write-back",
        on,
        "Whatever a program writes reaches the disk within a minute, so the system's own disk hardly ever sleeps.",
        "Let writes wait for ten minutes on battery, until it is down to 15%.",
        serious=False,
        terms=_TERMS._replace(costs=_TERMS.costs + " It also loses the journal since unplugging." * has_journal),
        files={
            SCRIPT: (files("spinwise.admin.fixes") / "write-back.sh").read_text(),
            f"/etc/systemd/system/{UNIT}": unit,
        },
        commands=(RELOAD_UNITS, ("systemctl", "enable", "--now", UNIT)),
        before_undo=(("systemctl", "disable", "--now", UNIT),),
        optional=True,
    )
    if risks_work_on_mains:
        what = f"From TLP 1.9, {TLP_SETTING} lets writes wait on mains too, under the balanced profile."
        fix = "Replace that fix with one that goes by the power supply alone."
        finding = replace(finding, what=what, fix=fix, serious=True, optional=False)
    yield finding
