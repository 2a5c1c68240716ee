"""spinwise hold"""

import errno
import math
from collections.abc import Sequence
from typing import NoReturn

import click

from spinwise.admin.jobs.holding import Hold
from spinwise.admin.jobs.running import become
from spinwise.cli.options import Duration, all_option, dirs_options
from spinwise.cli.quick import warn
from spinwise.daemon.host.dirs import Dirs
from spinwise.learner.errors import BadInput
from spinwise.learner.text import disk_name, duration, printable

NOT_FOUND, CANNOT_RUN = 127, 126  # as from a shell


class JobCommand(click.Command):
    """Passes what follows `--` as `program`. click itself would let a word of it stand in for a missing DEV."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["program"] = args[end + 1 :]
        if args[end:] and not any(args[end + 1 : end + 2]) and not ctx.resilient_parsing:
            ctx.fail("Give a command after --.")
        return rest


@click.command("hold", cls=JobCommand)
@click.argument("devs", metavar="DEV [-- COMMAND...]", nargs=-1)
@all_option
@click.option("--for", "for_s", type=Duration(), help="End the hold after this long, such as 90s, 4h or 2d.")
@dirs_options
def command(devs: tuple[str, ...], program: list[str], every: bool, for_s: float | None, dirs: Dirs) -> None:
    """Keep a disk from being stopped while a command runs, or for a time.

    The command always runs, with a warning if there is nothing to hold. It takes the place of this process, as behind
    nice, so its environment, signals and exit status are its own. With --for and no command, this waits until the time
    is up, or Ctrl-C. The hold outlasts a restart of the service, and ends with this process, however that dies. A disk
    that already sleeps is left to its first request.

    \b
    Examples:
      spinwise hold /srv/films -- mpv /srv/films/film.mkv
      spinwise hold --all --for 2h
    """
    if len(devs) + every != 1:
        raise click.UsageError("Name one disk, or give --all, and put -- before the command.")
    hold = Hold(dirs, devs)
    if program:
        run_holding(hold, hold.take(), program, math.inf if for_s is None else for_s)
    if for_s is None:
        raise click.UsageError("Give a command after --, or a time with --for.")
    faults = hold.take()
    if not hold.held:
        raise BadInput(f"nothing to hold: {'; '.join(faults)}")
    _warn_of(hold, faults)
    names = ", ".join(disk_name(disk.label, disk.device) for disk in hold.disks()[0])
    print(printable(f"Holding {names} for {duration(for_s)}. Ctrl-C ends the hold."), flush=True)
    hold.keep(for_s)


def run_holding(hold: Hold, faults: Sequence[str], program: Sequence[str], for_s: float = math.inf) -> NoReturn:
    try:
        hold.keep_beside(for_s)
    except OSError as error:
        hold.release()
        faults = [*faults, str(error)]
    _warn_of(hold, faults)
    failure = become(program)
    warn(f"{program[0]}: {failure.strerror}", "Error")
    raise SystemExit(NOT_FOUND if failure.errno == errno.ENOENT else CANNOT_RUN)


def _warn_of(hold: Hold, faults: Sequence[str]) -> None:
    if faults:
        warn("; ".join(faults) if hold.held else f"the command runs, but no disk is held awake: {'; '.join(faults)}")
