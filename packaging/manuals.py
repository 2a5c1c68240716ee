"""Usage: manuals.py SHARE. Writes the man pages there, from the commands and the models."""

import inspect
import re
import sys
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import click
import fields

from spinwise.admin.dry_run import CHOICE
from spinwise.admin.metrics import OF_EACH_DISK, OF_THE_SERVICE, Series
from spinwise.cli.commands import GROUPS, spinwise
from spinwise.daemon.config.file import (
    Config,
    DiskSection,
    EventsSection,
    GroupSection,
    Section,
    Tuning,
    drop_in_folder,
)
from spinwise.daemon.host.dirs import DEFAULT_CONFIG, DEFAULT_DIRS, GROUP, HOOKS, MQTT_LOGIN

FILES = {
    str(DEFAULT_CONFIG): "The configuration, which is optional.",
    str(drop_in_folder(DEFAULT_CONFIG)): "More settings, in files whose names end in .toml. `doctor --fix` writes its "
    "own here. The configuration beats them, and a later name beats an earlier one.",
    str(DEFAULT_CONFIG.with_name(HOOKS)): "Programs that are run as root for each event. Only root may be able to "
    "change them. After adding one, run `sudo spinwise reload`.",
    str(DEFAULT_CONFIG.with_name(MQTT_LOGIN)): "The MQTT broker's user name and password, on two lines. Mode 600.",
    str(CHOICE): "While it is there, the installed service is in a dry run.",
    str(DEFAULT_DIRS.log): f"The log, which only root and the group {GROUP} may read.",
    str(DEFAULT_DIRS.runtime): "The service's status, and the log's newest rows.",
}
EXIT_STATUS = "0 on success, and 2 for bad input, with one message that names the cause. Any other is given above."
CONFIG_INTRODUCTION = f"""{DEFAULT_CONFIG} is a TOML file, in which every key is optional.
Keys at the top apply to every disk, and a disk's own table beats them.
After a change, run `sudo spinwise reload`.

\b
Example:
  cycles_per_day = 20
  [battery]
  min_timeout_s = 10
  [disk."/dev/disk/by-id/NAME"]
  manage = false
"""
# Each model, the one whose keys it inherits, and where its own keys may stand.
CONFIG_SECTIONS = (
    ("TUNING", Tuning, Section, 'At the top, in [disk."NAME"], and in the battery and mains tables of either.'),
    ("DISKS", DiskSection, Tuning, 'At the top, and in [disk."NAME"].'),
    ("THE WHOLE SERVICE", Config, DiskSection, "At the top only."),
    ("GROUPS", GroupSection, Section, f"In [group.NAME]. {GroupSection.__doc__}"),
    ("EVENTS", EventsSection, Section, f"In [events]. {EventsSection.__doc__}"),
)


def roff(text: str) -> str:
    """Text that roff prints as it is, so that what is copied from the page runs."""
    marks = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", '"': r"\(dq", "~": r"\(ti", "^": r"\(ha"}
    return re.sub(r"(?m)^\.", r"\\&.", text.translate(str.maketrans(marks)))


def paragraphs(text: str) -> Iterator[str]:
    """As in click's help, a paragraph that starts with \\b keeps its lines."""
    for paragraph in inspect.cleandoc(text).split("\n\n"):
        kept = paragraph.removeprefix("\b\n")
        yield f".PP\n.nf\n{roff(kept)}\n.fi" if kept != paragraph else f".PP\n{roff(' '.join(paragraph.split()))}"


def definitions(pairs: Iterable[tuple[str, str]]) -> Iterator[str]:
    for term, meaning in pairs:
        yield f".TP\n\\fB{roff(term)}\\fR\n{roff(' '.join(meaning.split()))}"


def heading(name: str, section: int, summary: str) -> str:
    title = f'.TH {name.upper()} {section} "" "spinwise {version("spinwise")}"'
    return f"{title}\n.nh\n.ad l\n.SH NAME\n{name} \\- {summary}"


def usage(context: click.Context) -> str:
    return roff(" ".join([context.command_path, *context.command.collect_usage_pieces(context)]))


def options(context: click.Context) -> Iterator[str]:
    flags = (param for param in context.command.params if isinstance(param, click.Option))
    return definitions(filter(None, (flag.get_help_record(context) for flag in flags)))


def metrics(each: Iterable[Series]) -> dict[str, str]:
    return {f"spinwise_{s.name}" + (f"{{{s.label}}}" if s.label else ""): s.meaning for s in each}


def reference() -> Iterator[str]:
    parts = (
        ("STATUS", "`spinwise status --json` prints an object with these fields.", fields.STATUS),
        ("", "Each of the disks has these.", fields.DISK),
        ("", "Each job that waits has these.", fields.JOB),
        (
            "EVENTS",
            "`spinwise events --json` prints an object a line, with these fields. A hook, or what --run starts, gets "
            "each as a variable, such as SPINWISE_EVENT and SPINWISE_DEVICE, which is empty for null.",
            fields.EVENT,
        ),
        (
            "MQTT TOPICS",
            "HOST is this machine's name, and DISK a disk's identity. All but the events are retained.",
            fields.TOPICS,
        ),
        ("METRICS", "These are of the whole service.", metrics(OF_THE_SERVICE)),
        (
            "",
            "These have the labels device, disk (its identity) and label, and any that is shown in braces. What a disk "
            "does not give is left out.",
            metrics(OF_EACH_DISK),
        ),
    )
    for title, introduction, meanings in parts:
        yield from [f".SH {title}"] if title else []
        yield from (*paragraphs(introduction), *definitions(meanings.items()))


def command_page() -> Iterator[str]:
    top = click.Context(spinwise, info_name="spinwise")
    yield heading("spinwise", 1, "learn when to spin hard disks down")
    yield from (".SH SYNOPSIS", usage(top), ".SH DESCRIPTION", *paragraphs(spinwise.help or ""))
    yield from (".SH OPTIONS", *options(top), *definitions([("-h, --help", "Show a command's help and exit.")]))
    for title, names in GROUPS.items():
        yield f".SH COMMANDS: {roff(title.upper())}"
        for name in names:
            command = spinwise.get_command(top, name)
            assert command is not None
            context = click.Context(command, info_name=name, parent=top)
            yield from (f".SS {usage(context)}", *paragraphs(command.help or ""), *options(context))
    yield from reference()
    yield from (".SH EXIT STATUS", EXIT_STATUS)
    yield from (".SH ENVIRONMENT", *definitions([("NO_COLOR", "If it is set, no colour is printed.")]))
    yield from (".SH FILES", *definitions(FILES.items()))
    yield ".SH SEE ALSO\n.BR spinwise.toml (5),\n.BR hdparm (8)"


def term(key: str, schema: dict[str, Any]) -> str:
    """A key, with its range and its default if it has those."""
    numbers = (kind for kind in schema.get("anyOf", [schema]) if "maximum" in kind)
    notes = [f"{kind['minimum']:g} to {kind['maximum']:,.0f}" for kind in numbers]
    notes += [f"default {str(schema['default']).lower()}"] if isinstance(schema.get("default"), int) else []
    return f"{key} ({'; '.join(notes)})" if notes else key


def config_page() -> Iterator[str]:
    yield heading("spinwise.toml", 5, "configuration of the spinwise service")
    yield from (".SH DESCRIPTION", *paragraphs(CONFIG_INTRODUCTION))
    for title, model, parent, where in CONFIG_SECTIONS:
        yield from (f".SH {title}", roff(where))
        own = {key: field for key, field in model.model_fields.items() if key not in parent.model_fields}
        schema = model.model_json_schema()["properties"]
        yield from definitions(
            (term(key, schema[key]), field.description) for key, field in own.items() if field.description
        )
    yield ".SH SEE ALSO\n.BR spinwise (1)"


def main(share: Path) -> None:
    files = {"man/man1/spinwise.1": command_page(), "man/man5/spinwise.toml.5": config_page()}
    for path, lines in files.items():
        (share / path).parent.mkdir(parents=True, exist_ok=True)
        (share / path).write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
