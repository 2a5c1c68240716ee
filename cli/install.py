"""`spinwise install`"""

import click

from spinwise.admin.install import install
from spinwise.cli.terminal import say
from spinwise.daemon.host.dirs import DEFAULT_CONFIG, DRY_RUN_VARIABLE


@click.command("install")
@click.option(
    "--try-first",
    is_flag=True,
    envvar=DRY_RUN_VARIABLE,
    help="Start in a dry run, which stops no disk. So does a first installation while hd-idle runs.",
)
def command(try_first: bool) -> None:
    """Set up and start the systemd service. `make install` does this for you.

    It writes the unit, the service's user, a udev rule and an example configuration, and overwrites no file that it
    did not write. Python and spinwise must lie where only root can change them. Run it again after an upgrade.

    \b
    Examples:
      sudo spinwise install
    """
    for step in install(try_first):
        say(step)
    say("`spinwise status` lists the disks that it manages.")
    say(f'To leave one alone, put `manage = false` under [disk."/dev/disk/by-id/NAME"] in {DEFAULT_CONFIG}.')
