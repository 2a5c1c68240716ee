"""Words for figures and names, so that the service, the terminal and the report all say them alike."""

import math
import re
from collections.abc import Iterable, Sequence

# The counts of a disk's faults, by their keys in its health.
HEALTH_COUNTS = {
    "reallocated": "reallocated sectors",
    "pending": "pending sectors",
    "uncorrectable": "uncorrectable sectors",
    "crc_errors": "CRC errors",
    "grown_defects": "grown defects",
}


def printable(text: str) -> str:
    """Somebody else's text, with anything that a terminal would act on spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def disk_name(label: str, device: str) -> str:
    """As in "/srv/media (sdb)". The label comes first, since the device may be another disk after a reboot."""
    return f"{label} ({device.removeprefix('/dev/')})" if label else device


def listed(names: Sequence[str], most: int | None = None) -> str:
    items = [printable(name) for name in dict.fromkeys(names)]
    if most is not None and len(items) > most + 1:
        items = [*items[:most], f"{len(items) - most} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def exec_word(word: str) -> str:
    """Any text as one argument in a unit's Exec line."""
    if re.fullmatch(r"[\w/.:=@,+-]+", word, re.A):
        return word
    escaped = re.sub(r'[\x00-\x1f\x7f"\\]', lambda found: f"\\x{ord(found[0]):02x}", word)
    return f'"{escaped}"'.replace("%", "%%").replace("$", "$$")


def duration(seconds: float) -> str:
    if math.isinf(seconds):
        return "never"
    for unit, size_s, up_to_s in (("s", 1, 120), ("min", 60, 7200), ("h", 3600, 172_800)):
        if abs(seconds) < up_to_s:
            return f"{_short(seconds / size_s)} {unit}"
    return f"{_short(seconds / 86_400)} days"


def amount(values: Iterable[float]) -> str:
    """One estimate, or the range of several, to about three figures."""
    shown = [f"{v:z,.{0 if abs(v) >= 100 else 1 if abs(v) >= 10 else 2}f}" for v in sorted(values)]
    return shown[0] if shown[0] == shown[-1] else f"{shown[0]} to {shown[-1]}"


def _short(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 else f"{value:.1f}".removesuffix(".0")
