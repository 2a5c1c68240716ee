"""Where each key and table stands in a TOML text, which tomllib does not say."""

import json
import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

Keys = tuple[str, ...]

# Strings and comments are single tokens, so that the marks inside them do not count.
_TOKEN = re.compile(
    r'''"""(?:[^\\]|\\.)*?(?:"{3,5}|\Z)|'{3}.*?(?:'{3,5}|\Z)|"(?:[^"\\\n]|\\.)*"?|'[^'\n]*'?|#[^\n]*|[][{}=\n]|\Z''',
    re.S,
)


@dataclass(frozen=True)
class Statement:
    """A table's header, or a key with its value."""

    keys: Keys  # from the top of the file
    table: Keys  # of the header that the statement stands under. A header has its own keys here
    line: int
    start: int
    value_start: int  # a header has no value, and this is the header's end
    end: int  # just past the statement's newline


def statements(text: str) -> Iterator[Statement]:
    """Every header and every assignment in the text, which has to be valid TOML."""
    table: Keys = ()
    for line, start, equals, end in _spans(text):
        if equals is not None:
            yield Statement((*table, *_keys(f"{text[start:equals]}=0")), table, line, start, equals + 1, end)
        elif text[start:end].lstrip().startswith("["):
            table = _keys(text[start:end])
            yield Statement(table, table, line, start, end, end)


def line_of(keys: Sequence[str], text: str) -> int:
    """The first line that sets the key. If no line does, the header of the table where the key belongs."""

    def shared(statement: Statement) -> int:
        pairs = list(zip(statement.keys, keys, strict=False))
        return next((depth for depth, (ours, theirs) in enumerate(pairs) if ours != theirs), len(pairs))

    return max(statements(text), key=shared).line


def unfinished_line(text: str) -> int:
    """The line on which the last statement begins, for a text that ends in the middle of that statement."""
    return max((line for line, start, _, end in _spans(text) if text[start:end].strip()), default=1)


def dotted(keys: Sequence[str]) -> str:
    return ".".join(key if re.fullmatch(r"[\w-]+", key, re.A) else json.dumps(key, ensure_ascii=False) for key in keys)


def _spans(text: str) -> Iterator[tuple[int, int, int | None, int]]:
    """Yields the line number, start, equals sign and end of each statement, which may span several lines."""
    line, start, equals, depth = 1, 0, None, 0
    for token in _TOKEN.finditer(text):
        mark = token[0]
        if mark in ("[", "{"):
            depth += 1
        elif mark in ("]", "}"):
            depth -= 1
        elif mark == "=" and equals is None:
            equals = token.start()
        elif not mark or (mark == "\n" and depth == 0):
            yield line, start, equals, token.end()
            line, start, equals = line + text.count("\n", start, token.end()), token.end(), None


def _keys(toml: str) -> Keys:
    keys = []
    inner: Any = tomllib.loads(toml)
    while isinstance(inner, dict) and inner:
        [(key, inner)] = inner.items()
        keys.append(key)
    return tuple(keys)
