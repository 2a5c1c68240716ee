"""spinwise doctor"""

import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from spinwise.admin.doctor.finding import Finding
from spinwise.admin.doctor.survey import Standing, survey
from spinwise.admin.doctor.trial import stop_and_wake
from spinwise.admin.fixes import applied
from spinwise.admin.fixes.fix import RELOAD_UNITS, Fix, drop_in
from spinwise.admin.listings.offer import offer_for
from spinwise.admin.lookup import Board
from spinwise.admin.systemctl import need_root_and_systemd
from spinwise.analysis.advice import words
from spinwise.analysis.advice.advice import Advice
from spinwise.analysis.advice.evidence import Evidence
from spinwise.analysis.blame.ranking import Inquiry
from spinwise.analysis.gains import MOST_PERIODS, USUAL_DAYS
from spinwise.cli.advice import show_entries, show_indented, show_lines, this_machine, with_findings
from spinwise.cli.logged import each_history
from spinwise.cli.options import config_option, dirs_options, json_option
from spinwise.cli.terminal import say, show_json, show_line, show_table
from spinwise.daemon.config.file import load_config
from spinwise.daemon.host.dirs import Dirs
from spinwise.learner.errors import BadInput
from spinwise.learner.text import disk_name, printable

MOST_NAMED = 3  # then "all 20 disks" says it better


@click.command("doctor")
@click.option("--fix", is_flag=True, help="Go through the list, and offer the fixes that need only a file.")
@click.option("--undo", is_flag=True, help="Remove what --fix has written.")
@click.option("--yes", is_flag=True, help="Ask nothing. A fix that puts data at risk is then left out.")
@click.option("--test", "dev", metavar="DEV", help="Instead, have the service stop this disk once, and time its wake.")
@config_option
@json_option
@dirs_options
def command(fix: bool, undo: bool, yes: bool, dev: str | None, config: Path | None, as_json: bool, dirs: Dirs) -> None:
    """Find what stands in the way, and fix it.

    It reports which programs the service has seen polling or stopping a disk, what each disk says of its own timers,
    and the files that those come from, in the same list of advice that why and report give. By itself it changes
    nothing and wakes no disk, and exits with 1 if it finds a problem. --fix writes only files of spinwise's own, and
    shows each one first.

    \b
    Examples:
      sudo spinwise doctor
      sudo spinwise doctor --fix
      sudo spinwise doctor --test /srv/data
    """
    if fix + undo + (dev is not None or as_json) > 1:
        raise BadInput("--fix and --undo go neither together, nor with --test or --json")
    if yes and not (fix or undo):
        raise BadInput("--yes goes with --fix or --undo")
    if dev is not None:
        sys.exit(_test(dev, as_json, dirs))
    if fix or undo:
        need_root_and_systemd()
    if undo:
        sys.exit(_undo(ask=not yes and sys.stdin.isatty()))
    standings, findings, notes = survey(load_config(config), dirs, fix)
    logged, unread = _from_the_log(dirs, may_wake=fix)
    agenda, notes = with_findings(logged, standings, findings), [*notes, *unread]
    if fix:
        sys.exit(_fix(agenda, partial(_fix_of, findings, standings, dirs), yes))
    if as_json:
        found = [asdict(finding) | {"terms": finding.terms._asdict()} for finding in findings]
        listed = {"findings": found, "advice": list(map(asdict, agenda)), "notes": notes}
        show_json({"disks": list(map(_record, standings)), **listed})
    else:
        show(standings, agenda, notes)
    sys.exit(1 if any(advice.serious for advice in agenda) else 0)


def show(standings: list[Standing], agenda: list[Advice], notes: list[str]) -> None:
    if rows := [_row(standing) for standing in standings if standing.settings]:
        show_table(("Disk", "Model", "Profile", ">Stops a day"), rows)
    left = [standing for standing in standings if not standing.settings]
    for why in dict.fromkeys(standing.why for standing in left):
        say(f"Left alone: {_names(standings, [each.disk.device for each in left if each.why == why])}, since {why}.")
    if not standings:
        say("This machine has no disk.")
    say()
    show_entries(words.entries(agenda))
    if agenda:
        say()
    for note in notes:
        say(note, "dim")
    if not any(advice.serious for advice in agenda):
        say("No problem found, beside that advice." if agenda else "No problem found.")


def _from_the_log(dirs: Dirs, may_wake: bool) -> tuple[list[Evidence], list[str]]:
    """Each logged disk's evidence, or else a note that says why there is none."""
    try:
        beneath = [] if may_wake else Board(dirs).named(str(dirs.state))
    except BadInput:  # it is on no disk
        beneath = []
    if resting := [disk.device for disk in beneath if disk.managed and disk.state != "spinning"]:
        return [], [f"The log was not read, since that could wake {', '.join(resting)}. `spinwise why` reads it."]
    machine = this_machine(dirs)
    try:
        histories = each_history(dirs, None, MOST_PERIODS, USUAL_DAYS)
        return [Evidence.of_log(Inquiry.of(history, machine=machine)) for history in histories], []
    except BadInput as error:
        return [], [f"The log was not read. {error}"]


def _fix_of(findings: list[Finding], standings: list[Standing], dirs: Dirs, advice: Advice) -> Fix:
    identities = {each.disk.device: each.disk.identity for each in standings}
    disks = tuple(identities[device] for device in advice.devices if device in identities)
    saves, costs = words.saves(advice), advice.costs or "Nothing."
    if advice.finding is not None:
        found = findings[advice.finding]
        concerns = (found.files and found.unit) or found.program or found.check
        fix = Fix(f"{advice.what} {found.fix}", disks, concerns, saves or found.terms.saves, costs, found.files)
        return replace(
            fix, commands=found.commands, lines=found.lines, before_undo=found.before_undo, optional=found.optional
        )
    saves = saves or "The log is too short to say how much."
    if advice.unit:
        files = {drop_in(advice.unit): "".join(f"{line}\n" for line in advice.lines[1:])}
        return Fix(advice.what, disks, advice.unit, saves, costs, files, [RELOAD_UNITS])
    if advice.source == "listings":
        offers = [offer_for(device, identities[device], dirs) for device in advice.devices if device in identities]
        if ready := [offer for offer in offers if offer and offer.files]:
            files = {path: text for offer in ready for path, text in offer.files.items()}
            what = f"{advice.what} {ready[0].what}"
            return Fix(what, disks, advice.concerns, saves, costs, files, ready[0].commands, advice.lines)
    return Fix(f"{advice.what} {advice.how}", disks, advice.concerns, saves, costs, lines=advice.lines)


def _fix(agenda: list[Advice], fix_of: Callable[[Advice], Fix], yes: bool) -> int:
    done, failed, fixes = 0, 0, list[Fix]()
    for number, advice in enumerate(agenda, 1):
        if applied.is_applied(fix := fix_of(advice)):
            continue
        fixes.append(fix)
        where = f", on {advice.where}" if advice.where else ""
        say()
        say(f"{number}. {'' if fix.files else 'For you to do: '}{fix.concerns}{where}", "bold")
        show_indented(fix.what)
        show_lines(fix.lines)
        show_indented(f"Saves: {fix.saves}", f"Costs: {fix.costs}")
        for path, text in applied.contents(fix).items():
            show_line(f"  It writes {path}:")
            show_lines(f"| {line}" for line in text.splitlines())
        for command in fix.commands:
            show_indented(f"It runs `{shlex.join(command)}`.")
        if fix.files and yes and fix.optional:
            show_indented("Left out, since it puts data at risk. Run this without --yes to choose it.")
        elif fix.files and (yes or _confirm("  Apply it?")):
            try:
                applied.apply(fix)
                done += 1
            except BadInput as error:
                failed += 1
                say(f"  {error}", "red")
    say()
    if not fixes:
        say("No fix is known yet. One for a program that `sudo spinwise why` names takes about a day of log.")
    else:
        yours = sum(not fix.files for fix in fixes)
        say(f"Applied: {done} of {len(fixes) - yours}. For you to do: {yours}.")
    if done:
        say("In a few days `sudo spinwise why` shows whether it helped. `sudo spinwise doctor --undo` takes it back.")
    return int(failed > 0)


def _undo(ask: bool) -> int:
    if not (fixes := applied.recorded()):
        say("No fix has been applied.")
    for fix in fixes:
        if not ask or _confirm(f"Undo the fix for {printable(fix.concerns)}?"):
            for line in applied.undo(fix):
                show_line(line)
    return 0


def _test(dev: str, as_json: bool, dirs: Dirs) -> int:
    trial = stop_and_wake(dirs, dev, lambda news: click.echo(printable(news), err=True))
    if as_json:
        show_json(asdict(trial))
    else:
        say(trial.verdict)
        say()
        say("For a bug report, or to say that it works. It has no serial number:")
        show_lines(f"{key + ':':10}{value}" for key, value in trial.report.items())
    return 0 if trial.stopped else 1


def _confirm(question: str) -> bool:
    """No answer at all, as in a script, is a no."""
    print(question, "[y/N] ", end="", flush=True)
    answer = sys.stdin.readline()
    if not sys.stdin.isatty():
        show_line(answer.strip())
    return answer.strip().lower() in ("y", "yes")


def _names(standings: list[Standing], keys: Sequence[str]) -> str:
    """`keys` are devices or identities."""
    these = [each for each in standings if each.disk.device in keys or each.disk.identity in keys]
    if len(these) > MOST_NAMED and these == [each for each in standings if each.settings]:
        return f"all {len(these)} disks"
    return ", ".join(disk_name(each.disk.label, each.disk.device) for each in these)


def _row(standing: Standing) -> list[str]:
    disk, settings = standing.disk, standing.settings
    assert settings is not None
    budget = "unlimited" if settings.cycles_per_day is None else f"{settings.cycles_per_day:g}"
    profile = settings.profile + " on battery" * (settings.power == "battery")
    return [disk_name(disk.label, disk.device), disk.model, profile, budget]


def _record(standing: Standing) -> dict[str, Any]:
    disk, settings = standing.disk, standing.settings
    names = {"device": disk.device, "label": disk.label, "identity": disk.identity, "model": disk.model}
    return names | {"managed": settings is not None, "why": standing.why, "settings": settings and asdict(settings)}
