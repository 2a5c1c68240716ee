"""spinwise demo"""

import tempfile
from pathlib import Path

import click

from spinwise.admin.log.history import read_histories
from spinwise.analysis.advice.agenda import agenda
from spinwise.analysis.blame.machine import Machine
from spinwise.analysis.comparison import Comparison
from spinwise.analysis.report.findings import Findings
from spinwise.analysis.report.phrases import Price
from spinwise.analysis.subject import Subject
from spinwise.cli.comparison import show_comparison
from spinwise.cli.output import write_private
from spinwise.cli.report import show_report
from spinwise.cli.terminal import progress, say
from spinwise.daemon.demo.week import TIMED, Week
from spinwise.daemon.host.dirs import Dirs
from spinwise.learner.errors import BadInput

MACHINES = {
    "server": (Week.on_a_server, "a simulated home server"),
    "laptop": (Week.on_a_laptop, "a simulated laptop on battery"),
}


@click.command("demo")
@click.option(
    "--machine", type=click.Choice(list(MACHINES)), default="server", show_default=True, help="What to simulate."
)
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Also write the week's report here.")
@click.option("--state-dir", type=click.Path(file_okay=False, path_type=Path), help="Keep the week's log here.")
@click.option("--seed", default=1, show_default=True, help="Another number gives another week.")
def command(machine: str, html: Path | None, state_dir: Path | None, seed: int) -> None:
    """Run the service through a synthetic week on a home server or a laptop.

    It takes seconds, in simulated time, and needs no root and no disk.

    \b
    Examples:
      spinwise demo --html demo.html
      spinwise demo --machine laptop
      spinwise demo --state-dir week && spinwise log --state-dir week --runtime-dir week
    """
    live, what = MACHINES[machine]
    note = f"This week is synthetic: {what}, and no real disk."
    # In memory, since the service syncs its log at every stop.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        dirs = Dirs(state_dir or Path(folder, "state"), Path(folder, "run"))
        if dirs.log.exists():
            raise BadInput(f"{dirs.log}: there is a log already, and a synthetic week must not be mixed into it")
        say(note, "yellow")
        with progress("Simulating"):
            live(Week(dirs, seed))
        histories = read_histories(dirs)
    disks = [Findings.of_log(history, machine=Machine(TIMED)) for history in histories]
    advice = agenda([disk.summary.evidence for disk in disks])
    show_report([disk.summary for disk in disks], advice, Price())
    say()
    subject = Subject.of_log(max(histories, key=lambda history: history.periods.stopped.sum()), {})
    show_comparison(Comparison.of(subject, [subject.run()]))
    if html:
        from spinwise.analysis.report.page import Page

        page = Page(note=note)
        for disk in disks:
            page.add(disk)
        write_private(html, page.html(advice))
        say(f"The week's report is in {html}.")
