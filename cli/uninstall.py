"""`spinwise uninstall`"""

from pathlib import Path

import click

from spinwise.admin.install import callers, uninstall
from spinwise.cli.terminal import say, show_line
from spinwise.daemon.host.dirs import DEFAULT_CONFIG, DEFAULT_DIRS


@click.command("uninstall")
@click.option("--purge", is_flag=True, help="Delete the log and the configuration too.")
def command(purge: bool) -> None:
    """Stop the service, and undo `spinwise install`.

    The log and the settings stay, and so does any file that you have edited. It undoes the fixes that call spinwise,
    and names the lines of your own that do. `make uninstall`, in a clone, removes the program too.

    \b
    Examples:
      sudo spinwise uninstall
      sudo spinwise uninstall --purge
    """
    for step in list(uninstall(purge)) or ["The service is not installed, so there is nothing to undo."]:
        say(step)
    for path in filter(Path.exists, (DEFAULT_CONFIG, DEFAULT_DIRS.state)):
        say(f"Kept {path}. `spinwise uninstall --purge` deletes it.")
    for line in callers():
        show_line(line)
