"""Makes the list: each disk's remedies and doctor's findings, each said once, in the order in which to see to them."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from spinwise.analysis.advice.advice import Advice, Finding
from spinwise.analysis.advice.evidence import Evidence
from spinwise.analysis.advice.settings import BUSY
from spinwise.analysis.blame import words
from spinwise.analysis.blame.cron import CRON_UNITS
from spinwise.analysis.blame.culprit import Culprit
from spinwise.analysis.blame.programs import DOCKER, FILE_SYSTEM_THREADS
from spinwise.analysis.blame.remedies import Remedy, join
from spinwise.analysis.figures import Range
from spinwise.learner.text import disk_name, listed, printable

COMM_BYTES = 15  # the kernel keeps no more of a program's name
MOST_NAMED_DISKS = 3
InOrder = Mapping[str, Collection[tuple[str, str]]]  # by device, programs with their units. "" stands for any unit


class Explains(NamedTuple):
    """The visits that one of doctor's checks accounts for."""

    programs: str  # a pattern for the whole name of a program, or of the go-between that hides it
    only_writes: bool = False
    maybe_containers: bool = False  # it may also be behind what containers write, unless that goes to a bind mount


EXPLAINS = {
    "journal": Explains("systemd-journal|rsyslogd|syslog-ng"),
    "swap": Explains(r"kswapd\d*"),
    "data-root": Explains(DOCKER, maybe_containers=True),
    # ZFS writes from threads that carry other programs' I/O as well, so those writes have no name.
    "file system": Explains(f"unknown|{FILE_SYSTEM_THREADS}", only_writes=True),
}


def agenda(
    disks: Sequence[Evidence],
    findings: Sequence[Finding] = (),
    labels: Mapping[str, str] | None = None,
    in_order: InOrder | None = None,
    others: Sequence[Evidence] = (),
) -> list[Advice]:
    """The list for `disks`. A job's lines also name those of the `others` that it uses.

    `labels` has the machine's disks by device, for those that are not in the log. `in_order` has the programs whose
    settings doctor has read, and which need no fix unless it has a finding. The log cannot show that they have had one.
    """
    every_disk = sorted([*disks, *others], key=lambda disk: disk.device)
    join(culprit.remedy for disk in every_disk for culprit in disk.culprits if culprit.remedy)
    return ranked(disks, findings, labels, in_order)


def ranked(
    disks: Sequence[Evidence],
    findings: Sequence[Finding] = (),
    labels: Mapping[str, str] | None = None,
    in_order: InOrder | None = None,
) -> list[Advice]:
    """The same for some of the disks of an agenda, whose jobs keep the lines that name all their disks."""
    present = [(disk.device, culprit) for disk in disks for culprit in disk.culprits]
    entries, settled, problems = list[Advice](), set[int](), set[str]()
    for number, finding in enumerate(findings):
        behind = [one for device, one in present if device in finding.devices and _explains(finding, one)]
        if finding.automatic and any(one.remedy and one.remedy.unit == finding.unit for one in behind):
            problems |= {finding.unit} if finding.serious else set()
            continue  # both would write the same drop-in, and the remedy's wait fits the log
        # A job that waits wakes the disk less whatever it does, so that remedy stands beside the finding.
        behind = [one for one in behind if id(one) not in settled and not (one.remedy and one.remedy.kind == "defer")]
        settled |= set(map(id, behind))
        maybe = [one for device, one in present if device in finding.devices and _may_explain(finding, one)]
        entries.append(_of_finding(finding, number, behind, maybe))
    each: list[Advice] = []
    for disk in disks:
        left = [culprit for culprit in disk.culprits if id(culprit) not in settled]
        is_explained = len(left) < len(disk.culprits)
        own = [one for one in disk.own_advice if not (is_explained and one.concerns == BUSY)]
        mended = {one.name for one in left if _is_in_order(one, (in_order or {}).get(disk.device, ()))}
        for one in (*_of_remedies([culprit for culprit in left if culprit.name not in mended]), *own):
            each.append(replace(one, devices=(disk.device,), after=[name for name in one.after if name not in mended]))
    entries += (replace(one, serious=one.unit in problems) for one in _merged(each))
    known = {disk.device: disk.label for disk in disks if disk.present} | dict(labels or {})
    return [replace(one, where=_where(one.devices, known)) for one in sorted(entries, key=_place)]


def _place(advice: Advice) -> tuple[bool, bool, bool, bool, float]:
    """Problems come first, and what no evidence speaks for comes last. Within each kind, what saves most leads.

    A setting comes after the causes, since it is priced with the visits that their fixes would end.
    """
    saved_wh = advice.saved_wh[-1] if advice.saved_wh else 0.0
    return not advice.serious, not advice.comes_first, not advice.seen, advice.source == "setting", -saved_wh


def _explains(finding: Finding, culprit: Culprit) -> bool:
    if row := EXPLAINS.get(finding.check):
        fits = culprit.kinds == ["write"] or not row.only_writes
        return fits and culprit.goes_on and bool(re.fullmatch(row.programs, culprit.through or culprit.program))
    if not finding.polls or "command" not in culprit.kinds:
        return False
    if finding.unit in culprit.units and finding.unit not in CRON_UNITS:
        return True
    # The unit of a short-lived program may have been missed.
    in_its_unit = finding.unit in culprit.units or not finding.unit or not culprit.units
    return finding.program[:COMM_BYTES] == culprit.program and in_its_unit


def _is_in_order(culprit: Culprit, programs: Collection[tuple[str, str]]) -> bool:
    """The folders that such a program lists can still be kept in memory."""
    if culprit.container or not culprit.remedy or culprit.remedy.kind == "listings":
        return False
    its = culprit.cron_programs or (culprit.program,)
    units = {"", *culprit.units, *(CRON_UNITS if culprit.cron_programs else ())}
    return any(program[:COMM_BYTES] in its and unit in units for program, unit in programs)


def _may_explain(finding: Finding, culprit: Culprit) -> bool:
    row = EXPLAINS.get(finding.check)
    return bool(row and row.maybe_containers and culprit.container and "write" in culprit.kinds[:1])


def _of_finding(finding: Finding, number: int, behind: list[Culprit], maybe: list[Culprit]) -> Advice:
    """It takes the price of the culprits that it is known to be `behind`."""
    seen = finding.seen or next((words.seen(culprit) for culprit in behind + maybe if culprit.goes_on), "")
    offer = " `sudo spinwise doctor --fix` does that." if finding.automatic else ""
    advice = Advice(
        concerns=finding.check,
        source="machine",
        what=f"{seen} {finding.what}".strip(),
        how=f"Fix: {finding.fix}{offer}",
        lines=list(finding.lines),
        costs=finding.costs,
        devices=finding.devices,
        serious=finding.serious,
        seen=bool(seen),
        finding=number,
    )
    remedies = [remedy for culprit in behind if (remedy := culprit.remedy or culprit.removal)]
    return _with_sums(advice, [_with_figures(advice, remedy) for remedy in remedies]) if remedies else advice


def _of_remedies(culprits: list[Culprit]) -> Iterator[Advice]:
    """Of one disk. Its scanners share one remedy."""
    sharing: dict[int, tuple[Remedy, list[Culprit]]] = {}
    for culprit in culprits:
        if culprit.remedy:
            sharing.setdefault(id(culprit.remedy), (culprit.remedy, []))[1].append(culprit)
    for remedy, its in sharing.values():
        lines = list(map(printable, remedy.lines))
        if remedy.kind == "listings":
            advice = Advice("listings", "listings", words.about_listings(its), remedy.how, lines, remedy.costs)
        else:
            what = words.what_to_do(its[0], remedy)
            concerns = remedy.job_here.name if remedy.job_here else its[0].name
            advice = Advice(concerns, "program", what, remedy.how, lines, words.costs(remedy), unit=remedy.unit)
        yield _with_figures(advice, remedy)


def _with_figures(advice: Advice, remedy: Remedy) -> Advice:
    if not any(remedy.saved_wh):  # the log is too short to tell
        return advice
    return replace(
        advice,
        saved_wh=remedy.saved_wh,
        saved_wh_a_year=remedy.saved_wh_a_year,
        more_stops_per_day=remedy.more_stops_per_day,
        after=remedy.after,
    )


def _merged(each: list[Advice]) -> Iterator[Advice]:
    """Advice that fits several disks is one change."""
    alike: dict[tuple[str, ...], list[Advice]] = {}
    for one in each:
        alike.setdefault((one.concerns, one.how, *one.lines), []).append(one)
    for its in alike.values():
        yield _with_sums(replace(its[0], devices=tuple(device for one in its for device in one.devices)), its)


def _with_sums(advice: Advice, parts: list[Advice]) -> Advice:
    stops = [part.more_stops_per_day for part in parts if part.more_stops_per_day is not None]
    return replace(
        advice,
        saved_wh=_sum(part.saved_wh for part in parts),
        saved_wh_a_year=_sum(part.saved_wh_a_year for part in parts),
        more_stops_per_day=sum(stops) if stops else None,
        after=list(dict.fromkeys(name for part in parts for name in part.after)),
    )


def _sum(ranges: Iterable[Range | None]) -> Range | None:
    known = [one for one in ranges if one is not None]
    return [sum(one[end] for one in known) for end in (0, -1)] if known else None


def _where(devices: Sequence[str], labels: Mapping[str, str]) -> str:
    if len(devices) <= MOST_NAMED_DISKS:
        return listed([disk_name(labels.get(device, ""), device) for device in devices])
    if set(devices) == labels.keys():
        return f"all {len(devices)} disks"
    return listed([device.removeprefix("/dev/") for device in devices])
