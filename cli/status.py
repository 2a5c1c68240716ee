"""spinwise status. Without --watch, a well-formed call is answered by `quick` before click is loaded."""

import sys
import time
from contextlib import suppress

import click

from spinwise.cli.glance import show_status, status_of, status_text
from spinwise.cli.json_output import show_json
from spinwise.cli.options import dirs_options, json_option
from spinwise.daemon.host.dirs import Dirs

HOME, CLEAR_LINE, CLEAR_BELOW = "\x1b[H", "\x1b[K", "\x1b[J"


@click.command("status")
@click.argument("dev", required=False)
@json_option
@click.option("--watch", is_flag=True, help="Show it again every second, until Ctrl-C.")
@dirs_options
def command(dev: str | None, as_json: bool, watch: bool, dirs: Dirs) -> None:
    """Show what each disk is doing, or all about one.

    Anyone may run it, and it touches no disk. Only root and the group spinwise see which program woke a disk, and
    the commands of the jobs that wait.

    \b
    Examples:
      spinwise status
      spinwise status /srv/media
      spinwise status --watch
    """
    if not watch:
        show_status(dirs, dev, as_json)
        return
    with suppress(KeyboardInterrupt):
        while True:
            status = status_of(dirs, dev)
            if as_json:
                show_json(status, indent=None)
            elif sys.stdout.isatty():  # drawn over the last, since clearing the screen first would flicker
                text = status_text(status, dev is not None).replace("\n", f"{CLEAR_LINE}\n")
                print(HOME, text, CLEAR_BELOW, sep="", end="", flush=True)
            else:
                print(status_text(status, dev is not None), flush=True)
            time.sleep(1)
