"""Numbers as spreadsheets write them, with either decimal mark and with thousands grouped."""

import math
import re
from decimal import Decimal

MARKS = {"point": ".", "comma": ","}
OTHER_MARK = {".": ",", ",": "."}


def _pattern(mark: str) -> re.Pattern[str]:
    group = rf"[{OTHER_MARK[mark]}'\s]"
    return re.compile(rf"[-+]?(?:[1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d*)(?:[{mark}]\d*)?(?:[eE][-+]?\d{{1,9}})?")


PATTERNS = {mark: _pattern(mark) for mark in OTHER_MARK}


def number(text: str, mark: str) -> float:
    """NaN unless the text is a number with this decimal mark."""
    try:
        return float(_plain(text, mark))
    except ValueError:
        return math.nan


def possible_marks(text: str) -> list[str]:
    return [mark for mark in OTHER_MARK if not math.isnan(number(text, mark))]


def last_place(text: str, mark: str) -> float:
    """What a number's last digit is worth: a million in 1.82083E+11."""
    return float(f"1e{Decimal(_plain(text, mark)).as_tuple().exponent}")


def _plain(text: str, mark: str) -> str:
    text = text.strip()
    if not PATTERNS[mark].fullmatch(text):
        raise ValueError(text)
    return "".join(text.split()).replace(OTHER_MARK[mark], "").replace("'", "").replace(mark, ".")
