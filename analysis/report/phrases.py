"""Counts, lists and money in words."""

from dataclasses import dataclass

from spinwise.analysis.figures import Range
from spinwise.analysis.report.findings import Summary
from spinwise.learner.text import listed, printable

MOST_NAMES = 2  # more disks go by their devices alone, which the table explains


@dataclass(frozen=True)
class Price:
    per_kwh: float = 0.30
    currency: str = "$"

    def __str__(self) -> str:
        return f"{printable(self.currency)}{self.per_kwh:.{2 if round(self.per_kwh, 2) == self.per_kwh else 4}f} a kWh"

    def of(self, watt_hours: Range) -> str:
        low, high = (round(one * self.per_kwh / 1000, 2) for one in watt_hours)
        if not (low or high) and any(watt_hours):
            return f"under {self._money(0.01)}"
        return self._money(low) if low == high else f"{self._money(low)} to {self._money(high)}"

    def _money(self, value: float) -> str:
        return f"{'-' * (value < 0)}{printable(self.currency)}{abs(value):,.2f}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def names(its: list[Summary], among: list[Summary]) -> str:
    if len(its) <= MOST_NAMES:
        return listed([disk.name for disk in its])
    return f"all {len(its)} disks" if len(its) == len(among) else listed([disk.short_name for disk in its])
