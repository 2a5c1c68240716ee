"""What a user can say about a file that the file does not say itself."""

from dataclasses import dataclass
from datetime import tzinfo


@dataclass(frozen=True)
class ReadOptions:
    disk: str | None = None  # which one, where a file holds several
    date_order: str | None = None  # "dmy" or "mdy"
    time_zone: tzinfo | None = None  # of dates that name none
    decimal: str | None = None  # "point" or "comma"
    hd_idle_timeout_s: float | None = None


NO_OPTIONS = ReadOptions()
