"""The README's commands, to be run as they are written."""

import re
import shlex

from artefacts import PROJECT

CLONE = "/home/alice/spinwise"


def commands_of(start):
    return re.findall(rf"^    ({start}.*)", (PROJECT / "README.md").read_text(), re.MULTILINE)


def install_command():
    [found] = commands_of("make install")
    return found.partition("#")[0].strip()


def as_alice(command):
    """In her home folder, with her own PATH."""
    return f"runuser --login alice --command {shlex.quote(command)}"
