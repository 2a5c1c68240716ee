"""What `why`, `report` and `doctor` share: the machine's facts for the one list of advice, and how it is printed."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

from rich.padding import Padding
from rich.text import Text

from spinwise.admin.containers import container_names
from spinwise.admin.doctor import finding as doctors
from spinwise.admin.lookup import Board
from spinwise.admin.systemctl import own_program
from spinwise.admin.units import Units
from spinwise.analysis.advice import words
from spinwise.analysis.advice.advice import Advice, Finding
from spinwise.analysis.advice.agenda import agenda
from spinwise.analysis.advice.evidence import Evidence
from spinwise.analysis.blame.machine import Listings, Machine
from spinwise.analysis.blame.ranking import Inquiry
from spinwise.analysis.gains import MOST_PERIODS, USUAL_DAYS
from spinwise.cli.logged import each_history
from spinwise.cli.terminal import console, say, show_line
from spinwise.daemon.host.dirs import Dirs
from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.host.linux.discovery import list_disks
from spinwise.learner.errors import BadInput
from spinwise.learner.text import printable

if TYPE_CHECKING:
    from spinwise.admin.doctor.survey import Standing


def this_machine(dirs: Dirs) -> Machine:
    units = Units()
    return Machine(units.timed, units.waiting, container_names(Board(dirs)), own_program(), partial(_listings, dirs))


def with_survey(disks: Sequence[Evidence], dirs: Dirs, only_these: bool, days: float = USUAL_DAYS) -> list[Advice]:
    """The list for disks from the log. doctor's findings join it if any of those disks is in this machine."""
    others = _others(disks, dirs, days) if only_these else []
    if not any(_is_here(disk.device, disk.ranking.identity) for disk in disks if disk.ranking and disk.present):
        return agenda(disks, others=others)
    # These take a while to import, which a trace or another machine's log can do without.
    from spinwise.admin.doctor.survey import survey
    from spinwise.daemon.config.file import load_config

    try:
        standings, findings, _ = survey(load_config(None), dirs)
    except BadInput:  # doctor and status say what is wrong with the settings, and the log can be judged without them
        return agenda(disks, others=others)
    if only_these:
        devices = {disk.device for disk in disks}
        findings = [finding for finding in findings if not finding.devices or devices.intersection(finding.devices)]
    return with_findings(disks, standings, findings, others)


def with_findings(
    disks: Sequence[Evidence],
    standings: Sequence["Standing"],
    findings: Sequence[doctors.Finding],
    others: Sequence[Evidence] = (),
) -> list[Advice]:
    labels: Mapping[str, str] = {each.disk.device: each.disk.label for each in standings if each.settings}
    in_order = {each.disk.device: each.in_order for each in standings}
    return agenda(disks, list(map(_as_data, findings)), labels, in_order, others)


def show_entries(entries: Iterable[words.Entry]) -> None:
    for number, entry in enumerate(entries):
        if number:
            say()
        say(entry.heading, "bold red" if entry.serious else "bold")
        show_indented(*entry.paragraphs)
        show_lines(entry.lines)
        show_indented(entry.costs)


def show_indented(*paragraphs: str) -> None:
    for text in filter(None, paragraphs):
        console().print(Padding(Text(printable(text)), (0, 0, 0, 2), expand=False))


def show_lines(lines: Iterable[str]) -> None:
    for line in lines:
        show_line(f"    {line}")


def _others(disks: Sequence[Evidence], dirs: Dirs, days: float) -> list[Evidence]:
    """The rest of the log, if a job is to wait. Its one line has to name every disk that it uses."""
    if not any(culprit.remedy and culprit.remedy.kind == "defer" for disk in disks for culprit in disk.culprits):
        return []
    chosen, machine = {disk.ranking.identity for disk in disks if disk.ranking}, this_machine(dirs)
    histories = (history for history in each_history(dirs, None, MOST_PERIODS, days) if history.identity not in chosen)
    return [Evidence.of_log(Inquiry.of(history, days, machine)) for history in histories]


def _as_data(finding: doctors.Finding) -> Finding:
    return Finding(
        check=finding.check,
        devices=finding.devices,
        what=finding.what,
        fix=finding.fix,
        lines=finding.lines,
        seen=finding.seen,
        costs="" if finding.terms.costs == doctors.NEEDED.costs else finding.terms.costs,
        serious=finding.serious,
        program=finding.program,
        unit=finding.unit,
        polls=finding.terms.saves == doctors.POLL.saves,
        automatic=bool(finding.files),
    )


def _is_here(device: str, identity: str) -> bool:
    """A log may have come from another machine. The service adds its socket to a serial number that is shared."""
    return any(disk.device == device and identity.startswith(disk.identity) for disk in _disks_here())


@cache
def _disks_here() -> list[DiskInfo]:
    return list_disks([])


def _listings(dirs: Dirs, device: str, identity: str) -> Listings | None:
    from spinwise.admin.listings.offer import offer_for

    if not _is_here(device, identity) or (offer := offer_for(device, identity, dirs)) is None:
        return None
    return Listings(offer.kinds, offer.refusal, offer.done, offer.what, offer.costs, offer.lines, bool(offer.files))
