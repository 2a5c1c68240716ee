"""The disks' figures together, and the report as plain data."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from spinwise.analysis.advice.advice import Advice
from spinwise.analysis.figures import YEAR_DAYS, Basis, Figures, Range, TenMinutes
from spinwise.analysis.report.findings import Summary


@dataclass(frozen=True)
class Total:
    basis: Basis
    disks: int
    days: float  # of the disk that has most
    stops: int
    waits: int
    slow_waits: int
    used_wh: Range
    saved_wh: Range
    saved_wh_a_year: Range  # of the disks that are still there
    ten_minutes: TenMinutes | None
    ahead_wh_a_year: Range  # of ten minutes, on the disks that are still there

    @classmethod
    def of(cls, disks: list[Summary]) -> Self | None:
        """None if there is nothing to count."""
        if not (counted := counted_in(disks)):
            return None
        each = [disk.figures for disk in counted]
        others = [one.ten_minutes for one in each if one.ten_minutes]
        ten_minutes = TenMinutes(
            stops=sum(other.stops for other in others),
            stops_per_day=sum(other.stops_per_day for other in others),
            within_budget=all(other.within_budget for other in others),
            waits=sum(other.waits for other in others),
            saved_wh=_sum([other.saved_wh for other in others]),
            ahead_wh=_sum([other.ahead_wh for other in others]),
        )
        return cls(
            basis=each[0].basis,
            disks=len(each),
            days=max(one.days for one in each),
            stops=sum(one.stops for one in each),
            waits=sum(one.waits for one in each),
            slow_waits=sum(one.slow_waits for one in each),
            used_wh=_sum([one.used_wh for one in each]),
            saved_wh=_sum([one.saved_wh for one in each]),
            saved_wh_a_year=_sum([disk.figures.saved_wh_a_year for disk in counted if disk.present]),
            ten_minutes=ten_minutes if len(others) == len(each) else None,
            ahead_wh_a_year=_sum([_ahead_wh_a_year(disk.figures) for disk in counted if disk.present]),
        )


def counted_in(disks: list[Summary]) -> list[Summary]:
    """What one disk would have saved is never added to what another did."""
    seen = [disk for disk in disks if disk.by_day]
    return [disk for disk in seen if disk.figures.basis is Basis.LOGGED] or seen


def plain(disks: list[Summary], agenda: list[Advice]) -> dict[str, Any]:
    """What `report --json` prints."""
    total = Total.of(disks)
    return {"disks": list(map(_plain, disks)), "total": total and asdict(total), "advice": list(map(asdict, agenda))}


def _plain(disk: Summary) -> dict[str, Any]:
    return {
        **{key: getattr(disk, key) for key in ("device", "label", "identity", "model", "present")},
        **asdict(disk.figures),
        "dry_run": disk.dry_run and asdict(disk.dry_run),
        "shortfall": disk.shortfall,
        "longest_burst": asdict(disk.longest_burst),
        "caveats": disk.caveats,
        "periodic_jobs": [
            {"every_s": job.period_s, "repeats": job.repeats, "share": job.share} for job in disk.rhythms
        ],
        "culprits": list(map(asdict, disk.ranking.culprits)) if disk.ranking else [],
        "advice": list(map(asdict, disk.advice)),
        "by_day": list(map(asdict, disk.by_day)),
    }


def _ahead_wh_a_year(figures: Figures) -> Range:
    """A fixed timeout has no budget, so its pace lasts."""
    if figures.ten_minutes is None or not figures.days:
        return [0.0, 0.0]
    pairs = zip(figures.saved_wh_a_year, figures.ten_minutes.saved_wh, strict=True)
    return [ours_wh - theirs_wh / figures.days * YEAR_DAYS for ours_wh, theirs_wh in pairs]


def _sum(ranges: list[Range]) -> Range:
    summed: Range = np.sum([[0.0, 0.0], *ranges], axis=0).tolist()
    return summed
