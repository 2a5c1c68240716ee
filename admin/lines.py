"""The lines of other programs' settings, each with the place where its owner will find it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from spinwise.admin.files import Files

_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?([\w.]+)[ \t]*(\+?)=[ \t]*("(?:[^"\\]|\\.)*"|'[^']*'|(?:[^\n\\#]|\\.)*)([^\n]*)""",
    re.M | re.S,
)


class Line(NamedTuple):
    text: str
    path: str
    number: int = 0  # 0: its place has no lines

    @property
    def where(self) -> str:
        return f"{self.path}, line {self.number}" if self.number else self.path


class Assignment(NamedTuple):
    name: str
    adds: bool  # TLP's KEY+=VALUE adds to a list
    value: str  # without its quotes
    is_well_quoted: bool
    number: int  # of its first line


def assignments_in(text: str) -> Iterator[Assignment]:
    """The KEY=VALUE lines of a file that a shell or systemd would read. No variable is filled in."""
    for found in _ASSIGNMENT.finditer(text):
        name, plus, written, rest = found.groups()
        is_quoted = len(written) > 1 and written[0] in "\"'" and written[-1] == written[0]
        is_well_quoted = rest.strip()[:1] in ("", "#") and (is_quoted or not written.startswith(('"', "'")))
        value = (written[1:-1] if is_quoted else written.lstrip("\"'")).replace("\\\n", "")
        yield Assignment(name, bool(plus), value, is_well_quoted, text.count("\n", 0, found.start()) + 1)


def lines_of(files: Files, *paths: str) -> Iterator[Line]:
    """Without comment lines and blank lines. One that ends in a backslash is joined to the next."""
    for path in paths:
        parts, first = list[str](), 0
        for number, text in enumerate([*files.text(path).split("\n"), ""], 1):
            if not text.lstrip().startswith(("#", ";")):
                first = first if parts else number
                parts.append(text.strip().removesuffix("\\"))
                if not text.rstrip().endswith("\\"):
                    if joined := " ".join(parts).strip():
                        yield Line(joined, path, first)
                    parts = []


def assignments(files: Files, *paths: str) -> dict[str, Line]:
    """Each key's value, after all of the files."""
    keys: dict[str, Line] = {}
    for path in paths:
        for name, adds, value, _, number in assignments_in(files.text(path)):
            before = keys[name].text if adds and name in keys else ""
            keys[name] = Line(f"{before} {value}".strip(), path, number)
    return keys


def sections(files: Files, path: str) -> dict[str, dict[str, Line]]:
    """The same, for a file with [sections]."""
    found: dict[str, dict[str, Line]] = {}
    keys: dict[str, Line] = {}
    for line in lines_of(files, path):
        key, equals, value = line.text.partition("#")[0].partition("=")
        if key.startswith("["):
            keys = found.setdefault(key.strip('[]" '), {})
        elif equals:
            keys[key.strip()] = line._replace(text=value.strip('" \t'))
    return found


def overlaid(files: Files, *patterns: str) -> list[str]:
    """Drop-ins as systemd and udev take them: in the order of their names, and of each name only the first."""
    paths = {path.rpartition("/")[2]: path for path in reversed(files.glob(*patterns))}
    return [paths[name] for name in sorted(paths)]
