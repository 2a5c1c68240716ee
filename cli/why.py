"""spinwise why"""

import math
from dataclasses import asdict

import click

from spinwise.admin.fixes.applied import in_force
from spinwise.admin.status import read_status
from spinwise.analysis.advice import words as advice_words
from spinwise.analysis.advice.evidence import Evidence
from spinwise.analysis.blame import words
from spinwise.analysis.blame.outcome import Effect, effects
from spinwise.analysis.blame.ranking import Inquiry, Ranking
from spinwise.analysis.gains import MOST_PERIODS, USUAL_DAYS
from spinwise.cli.advice import show_entries, this_machine, with_survey
from spinwise.cli.logged import each_history
from spinwise.cli.options import Number, dirs_options, json_option
from spinwise.cli.terminal import say, show_json, show_table
from spinwise.cli.why_watch import show_live
from spinwise.daemon.host.dirs import Dirs
from spinwise.learner.errors import BadInput
from spinwise.learner.text import disk_name, duration, listed

ROWS_AMONG_SEVERAL = 3  # for each disk
HEADERS = [*words.TEXT_HEADERS, *(f">{header}" for header in words.FIGURE_HEADERS)]


@click.command("why")
@click.argument("dev", required=False)
@click.option("--disk", metavar="DEV", help="The same as DEV.")
@click.option(
    "--days", type=Number(0.001), default=USUAL_DAYS, show_default=True, help="How far back in the log to look."
)
@click.option(
    "--watch",
    is_flag=True,
    help="Show the program, its container and the file or folder behind each burst as it happens, through mergerfs "
    "too. It needs root, stores nothing and wakes no disk.",
)
@json_option
@dirs_options
def command(dev: str | None, disk: str | None, days: float, watch: bool, as_json: bool, dirs: Dirs) -> None:
    """Say what to do about each disk's wakes, and rank the programs behind them.

    The advice is the same list that report and doctor give. The table has each program's container or unit, what it
    did and how often, any regular period, and what the disk would have saved without it. For a fix that is some days
    old it says whether that has helped. DEV is one disk, or a name with disks beneath it, such as a mount point. Names
    are recorded while the service runs under its unit.

    \b
    Examples:
      sudo spinwise why
      sudo spinwise why /srv/media --days 1
      sudo spinwise why --watch
    """
    if dev is not None and disk not in (None, dev):
        raise BadInput(f"{dev}: --disk names another disk, {disk}. Give one of them")
    name = disk if dev is None else dev
    if watch:
        show_live(dirs, name, as_json)
        return
    disks, rankings, fixes = _inquire(dirs, name, days)
    agenda = with_survey(disks, dirs, only_these=name is not None, days=days)
    status = read_status(dirs)
    missing = status["not_tracing"] if status["running"] else "the service is not running"
    if as_json:
        each = [asdict(one) | {"fixes": list(map(asdict, its))} for one, its in zip(rankings, fixes, strict=True)]
        show_json({"not_tracing": missing, "advice": list(map(asdict, agenda)), "disks": each})
        return
    in_full, rest = advice_words.split(agenda)
    show_entries(advice_words.entries(in_full))
    if in_full:
        say()
    if not rankings:
        say(f"Nothing has been logged yet in {dirs.state}.")
    elif name is not None or len(rankings) == 1:
        _show_each(rankings, fixes)
    else:
        _show_together(rankings, fixes)
    if rest:
        say(rest, "dim")
    if missing:
        say(f"No names are being recorded: {missing}.", "yellow")


def _inquire(dirs: Dirs, name: str | None, days: float) -> tuple[list[Evidence], list[Ranking], list[list[Effect]]]:
    machine, applied = this_machine(dirs), in_force()
    disks, rankings, fixes = [], [], []
    # A fix is judged against the days before it, however long ago that was.
    for history in each_history(dirs, name, MOST_PERIODS, math.inf if applied else days):
        inquiry = Inquiry.of(history, days, machine)
        disks.append(Evidence.of_log(inquiry))
        rankings.append(inquiry.ranking)
        its = [(fix.since_s, fix.concerns) for fix in applied if history.identity in fix.disks or not fix.disks]
        fixes.append(effects(history.periods, its))
    return disks, rankings, fixes


def _show_each(rankings: list[Ranking], fixes: list[list[Effect]]) -> None:
    for ranking, its in zip(rankings, fixes, strict=True):
        say(_name(ranking), "bold")
        say(f"{words.summary(ranking)} {_about_burst(ranking)}".strip())
        if rows := words.rows(ranking):
            show_table(HEADERS, rows)
        for effect in its:
            say(words.outcome(effect), "" if effect.helped else "yellow")
        say()
    for note in words.notes(*rankings):
        say(note, "dim")


def _show_together(rankings: list[Ranking], fixes: list[list[Effect]]) -> None:
    """In one table, with a line for each disk above its dearest programs."""
    rows, quiet = [], []
    for ranking in rankings:
        if its_rows := words.rows(ranking, ROWS_AMONG_SEVERAL):
            rows.append([_name(ranking), "", words.wakes(ranking.wakes, ranking.dry_run_wakes), "", "", ""])
            rows += [[f"  {program}", *cells] for program, *cells in its_rows]
        else:
            quiet.append(_name(ranking))
    say(f"In the last {duration(max(ranking.watched_s for ranking in rankings))}:")
    if rows:
        show_table(["disk and program", *HEADERS[1:]], rows)
    if quiet:
        say(f"No program woke {listed(quiet)}.")
    for ranking, its in zip(rankings, fixes, strict=True):
        if said := _about_burst(ranking):
            say(f"{_name(ranking)}: {said}")
        for effect in its:
            say(f"{_name(ranking)}: {words.outcome(effect)}", "" if effect.helped else "yellow")
    say()
    for note in words.notes(*rankings, most=ROWS_AMONG_SEVERAL):
        say(note, "dim")


def _name(ranking: Ranking) -> str:
    return disk_name(ranking.label, ranking.device)


def _about_burst(ranking: Ranking) -> str:
    return words.about_burst(ranking.longest_burst, ranking.watched_s, never_rested=not ranking.figures.stops)
