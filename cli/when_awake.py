"""spinwise when-awake"""

import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import click

from spinwise.admin.jobs.holding import Hold
from spinwise.admin.jobs.trigger import own_unit, started_by_hand
from spinwise.admin.jobs.waiting import Wish, first_in_line, hold_when_awake
from spinwise.cli.hold import JobCommand, run_holding
from spinwise.cli.options import Duration, all_option, dirs_options
from spinwise.cli.quick import warn
from spinwise.daemon.host.dirs import Dirs

ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)


@click.command("when-awake", cls=JobCommand)
@click.argument("devs", metavar="DEV... -- COMMAND...", nargs=-1)
@all_option
@click.option("--at-latest", "at_most_s", type=Duration(), help="Wait no longer than this, such as 90s, 4h or 2d.")
@click.option("--any", "any_disk", is_flag=True, help="One of the disks is enough, as for a job on a pool.")
@click.option(
    "--next-use",
    is_flag=True,
    help="Spinning is not enough: wait until something wakes or reads the disk. For a job that comes so often that it "
    "always finds the disk spinning from its own last run.",
)
@click.option(
    "--skip-if-waiting",
    is_flag=True,
    help="Exit with 0 at once if the same command of the same user waits already. For a job that cron starts again "
    "and again.",
)
@click.option(
    "--unless-by-hand",
    is_flag=True,
    help="For a line in a systemd unit that has a timer: wait only in the runs that the timer starts, so that "
    "`systemctl start` runs the unit at once.",
)
@dirs_options
def command(
    devs: tuple[str, ...],
    program: list[str],
    every: bool,
    at_most_s: float | None,
    any_disk: bool,
    next_use: bool,
    skip_if_waiting: bool,
    unless_by_hand: bool,
    dirs: Dirs,
) -> None:
    """Run a command when something else has woken its disks.

    It waits until none of the disks is known to sleep, so the command also runs if the service does not, or dies. The
    disks are held while it runs. It takes the place of this process, as behind nice, so its environment, signals and
    exit status are its own. If the wait is ended, as by a shutdown, the command does not run, and this says so.
    `spinwise status` lists the jobs that wait, and `spinwise wake DEV` releases them.

    \b
    Examples:
      spinwise when-awake --at-latest 6h /srv/data -- rsync -a /home /srv/data/
      spinwise when-awake --at-latest 20h /mnt/data1 /mnt/parity -- snapraid sync
      spinwise when-awake --at-latest 1h --next-use --any /mnt/pool -- mover
    """
    if every == bool(devs) or not program:
        raise click.UsageError("Name the disks, or give --all, and put -- before the command.")
    hold = Hold(dirs, devs)
    if unless_by_hand and (unit := own_unit()) and started_by_hand(unit):
        run_holding(hold, hold.take(), program)
    line = first_in_line([*devs, "--", *program]) if skip_if_waiting else nullcontext(True)
    with _saying_if_ended(program[0]), line as first:
        if not first:
            return
        faults = hold_when_awake(hold, Wish(any_disk, next_use), math.inf if at_most_s is None else at_most_s, program)
    run_holding(hold, faults, program)


@contextmanager
def _saying_if_ended(name: str) -> Iterator[None]:
    def end(number: int, frame: object) -> None:
        warn(f"{name} did not run: {signal.Signals(number).name} ended its wait for the disk", "Error")
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    heeded = [number for number in ENDING_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    for number in heeded:
        signal.signal(number, end)
    yield
    for number in heeded:
        signal.signal(number, signal.SIG_DFL)
