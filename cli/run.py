"""spinwise run"""

import os
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from spinwise.admin.listings.child import Child
from spinwise.cli.options import Flags, config_option, dirs_options, policy_options
from spinwise.daemon.config.file import load_config
from spinwise.daemon.host.dirs import DRY_RUN_VARIABLE, Dirs
from spinwise.daemon.host.linux import helper
from spinwise.daemon.host.linux.discovery import check_is_disk
from spinwise.daemon.host.linux.system import LinuxHost
from spinwise.daemon.ipc.clients import PUBLIC_VERBS, VERBS
from spinwise.daemon.loop import Options, Service
from spinwise.daemon.tracing.tracefs import Tracefs


@click.command("run")
@click.option("--disk", "disks", metavar="DEV", multiple=True, help="Manage this disk and no other. May be repeated.")
@config_option
@click.option(
    "--dry-run",
    is_flag=True,
    envvar=DRY_RUN_VARIABLE,
    help="Decide and log, but send no command. This also captures a trace.",
)
@dirs_options
@policy_options()
def command(disks: tuple[str, ...], config: Path | None, dry_run: bool, dirs: Dirs, flags: Flags) -> None:
    """Run the service in the foreground.

    SIGHUP reloads the configuration, and SIGTERM ends it.

    \b
    Examples:
      sudo spinwise run --dry-run
      sudo spinwise run --disk /dev/disk/by-id/ata-EXAMPLE --policy fixed:900
    """
    for disk in disks:
        check_is_disk(disk)
    options = Options(dirs, partial(load_config, config), disks, flags, dry_run)
    if not helper.SOCKET:  # so this is not the unit, for which systemd starts the keeper of listings
        options = replace(options, start_keeper=Child(dirs).keep_running)
    with closing(LinuxHost()) as host:
        if instance := os.environ.get("SPINWISE_TRACE_INSTANCE"):  # set by the unit, which makes it
            options = replace(options, tracer=Tracefs(Path(instance), host.alarm))
        service = Service(host, options)
        host.listen(dirs, VERBS, PUBLIC_VERBS)
        service.run()
