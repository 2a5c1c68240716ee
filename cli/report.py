"""`spinwise report`."""

import gc
from collections.abc import Iterator
from pathlib import Path

import click

from spinwise.analysis.advice import words as advice_words
from spinwise.analysis.advice.advice import Advice
from spinwise.analysis.report import notes, tables, words
from spinwise.analysis.report.days import display_zone
from spinwise.analysis.report.findings import Findings, Summary
from spinwise.analysis.report.phrases import Price
from spinwise.analysis.report.total import plain
from spinwise.analysis.subject import Subject, changes_anything
from spinwise.cli.advice import show_entries, this_machine, with_survey
from spinwise.cli.logged import each_history
from spinwise.cli.options import Flags, Number, dirs_options, json_option, policy_options
from spinwise.cli.output import write_private
from spinwise.cli.subject import Origin, load_subject, subject_options
from spinwise.cli.terminal import console, progress, say, show_json, show_table
from spinwise.daemon.host.dirs import Dirs
from spinwise.learner.history import History

GUTTER = 2  # between a table's columns


@click.command("report")
@subject_options
@click.option(
    "--html",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Also write a page with plots to this file, which only you may read.",
)
@click.option("--details", is_flag=True, help="Also show each disk's figures, days and periodic jobs.")
@click.option("--price", "per_kwh", type=Number(), default=Price.per_kwh, show_default=True, help="The price of a kWh.")
@click.option("--currency", default=Price.currency, show_default=True, help="The sign to put before money.")
@json_option
@policy_options()
@dirs_options
def command(
    origin: Origin,
    html: Path | None,
    details: bool,
    per_kwh: float,
    currency: str,
    as_json: bool,
    flags: Flags,
    dirs: Dirs,
) -> None:
    """Show the energy that was saved, what it cost in stops and waiting, and what would save more.

    Without TRACE it shows what the service really did with every disk in the log, or with the one that --disk names.
    With a policy flag it shows what the log would have been under that setting. TRACE is replayed, as for `replay`.

    \b
    Examples:
      spinwise report
      spinwise report --details --disk /srv/media
      spinwise report --html report.html --price 0.25 --currency £
      spinwise report --disk /dev/sdb --cycles-per-day 50
      spinwise report trace.csv --profile desktop --html report.html
    """
    origin.protect(html, dirs)
    price = Price(per_kwh, currency)
    page, disks = None, []
    if html:
        from spinwise.analysis.report.page import Page

        page = Page(price)
    with progress("Reporting") as advance:
        for found in _each_disk(origin, dirs, flags):
            disks.append(found.summary)
            if page:
                page.add(found, advance)
            del found
            if page:
                gc.collect()  # a plot refers to itself, and would keep this disk's columns beside the next one's
    agenda = with_survey([disk.evidence for disk in disks], dirs, only_these=origin.options.disk is not None)
    if html and page:
        write_private(html, page.html(agenda))
    if as_json:
        show_json(plain(disks, agenda))
        return
    show_report(disks, agenda, price, details)
    if not disks:
        say(f"Nothing has been logged yet in {dirs.state}. Name a TRACE, or record one with `spinwise run`.")
    if html:
        say(f"Wrote {html}")


def _each_disk(origin: Origin, dirs: Dirs, flags: Flags) -> Iterator[Findings]:
    zone = display_zone(origin.options.time_zone, logged=origin.path is None)
    if origin.path is not None:
        return iter([Findings.of_replay(load_subject(origin, dirs, flags), zone)])
    machine = this_machine(dirs)

    def findings(history: History) -> Findings:
        if changes_anything(history, flags):
            return Findings.of_replay(Subject.of_log(history, flags), zone, machine)
        return Findings.of_log(history, zone, machine)

    return map(findings, each_history(dirs, origin.options.disk))


def show_report(disks: list[Summary], agenda: list[Advice], price: Price, details: bool = False) -> None:
    """Without `details` it is a screenful."""
    if not disks:
        return
    if opening := words.opening(disks, price):
        say(opening.saved, "bold")
        say(opening.compared)
        say()
    _show_disks(tables.disk_rows(disks))
    for note in notes.notes(disks):
        say(note, "yellow")
    say()
    in_full, rest = advice_words.split(agenda)
    show_entries(advice_words.entries(in_full, price.of))
    if opening and not in_full:
        say(words.NO_ADVICE)
    if details:
        say()
    for disk in disks if details else ():
        _show_disk(disk, price)
    if rest:
        say(rest, "dim")
    say(f"Watt-hours are estimates, at {price}." + " --details has each disk." * (not details), "dim")


def _show_disks(rows: list[tables.Row]) -> None:
    """A line each: the names give way, and the figures never do. A disk's name keeps its end, which tells it apart."""
    name, *figures, waker = rows[0]
    headers = {header: header.replace(" ", "\n", 1) for header in figures}
    widths = {key: max(map(len, [*headers.get(key, key).split("\n"), *(row[key] for row in rows)])) for key in rows[0]}
    room = max(console().width - sum(widths[key] + GUTTER for key in figures) - GUTTER, 2 * len(waker))
    for_name = min(widths[name], max(room - widths[waker], room // 2))
    show_table(
        [name, *(f">{header}" for header in headers.values()), waker],
        [
            [_cut(row[name][::-1], for_name)[::-1], *(row[key] for key in figures), _cut(row[waker], room - for_name)]
            for row in rows
        ],
    )


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def _show_disk(disk: Summary, price: Price) -> None:
    if not disk.by_day:
        return
    say(disk.name, "bold")
    say(words.subtitle(disk))
    say()
    for tile in words.tiles(disk, price):
        say(f"{tile.label}: {tile.value}", "bold")
        say(f"  {tile.detail}")
    say(words.method(disk), "dim")
    say()
    days = tables.day_rows(disk)
    show_table([header if header == "day" else f">{header}" for header in days[0]], [[*day.values()] for day in days])
    say()
    for rhythm in disk.rhythms:
        say(notes.about_rhythm(disk, rhythm))
    if disk.ranking and disk.ranking.culprits:
        say(f"{words.woken(disk.ranking)} `spinwise why` ranks the programs that use it.")
    say()
