"""The `spinwise` command."""

import importlib
import os
from typing import Any

import click

from spinwise.learner.errors import BadInput
from spinwise.learner.text import printable

# Each is `command` in the module of its name, imported on use: the service must not pay for the plots' libraries.
COMMANDS = (
    "status",
    "doctor",
    "why",
    "report",
    "log",
    "replay",
    "bestshift",
    "cache",
    "hold",
    "sleep",
    "wake",
    "metrics",
    "run",
    "install",
    "uninstall",
    "import-hd-idle",
    "demo",
)


class Refused(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"spinwise.cli.{cmd_name.replace('-', '_')}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BadInput as error:
            raise Refused("\n".join(map(printable, str(error).split("\n")))) from None
        except OSError as error:
            if error.filename is None:
                raise
            raise Refused(printable(f"{error.filename}: {error.strerror}")) from None


@click.group("spinwise", cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="spinwise", message="spinwise %(version)s")
def spinwise() -> None:
    """Learn when to spin hard disks down, and show what that saves.

    \b
    Examples:
      spinwise status                  what each disk is doing
      sudo spinwise doctor             what stands in the way
      sudo spinwise why                what wakes the disks
      spinwise replay trace.csv        judge a policy on a trace
    """


def main() -> None:
    # The arrays are small, and each BLAS thread costs the service memory. This must come before numpy's import.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    spinwise(prog_name="spinwise")
