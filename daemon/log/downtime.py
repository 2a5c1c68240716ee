"""How long the machine was switched off. The log's clock stands still meanwhile, and the wall clock runs on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from spinwise.daemon.log import format
from spinwise.learner.state import by_keys


@dataclass(frozen=True)
class Downtime:
    """What one boot knows. An epoch is the Unix time at which the log's clock read zero, by a synchronised clock."""

    boot_s: float = 0.0  # On the log's clock.
    epoch_s: float | None = None
    last_epoch_s: float | None = None  # The epoch of the boot before, if that boot ended cleanly.
    counted_s: float = 0.0  # The Unix time up to which time off has been counted.
    off_s: float | None = None
    told: dict[str, str] = field(default_factory=dict)  # By disk: the last of "boot" and "off" that its budget heard.

    @classmethod
    def of(cls, meta: Mapping[str, Any]) -> Self:
        return cls(**meta.get("downtime", {}))

    def stored(self) -> dict[str, Any]:
        return by_keys(self, format.DOWNTIME)

    def after_boot(self, now_s: float, shut_down_cleanly: bool) -> Self:
        """After a power cut nobody knows when the machine went off, so no time off is counted."""
        last_epoch_s = self.epoch_s if shut_down_cleanly else None
        return type(self)(boot_s=now_s, last_epoch_s=last_epoch_s, counted_s=self.counted_s)

    def synchronised(self, epoch_s: float) -> Self:
        """The first epoch of a boot gives the time off. A later jump of the wall clock gives none."""
        if self.epoch_s is not None and abs(epoch_s - self.epoch_s) < 1:
            return self
        if self.epoch_s is not None or self.last_epoch_s is None:
            return replace(self, epoch_s=epoch_s)
        on_again_s = epoch_s + self.boot_s
        off_s = max(min(epoch_s - self.last_epoch_s, on_again_s - self.counted_s), 0.0)
        return replace(self, epoch_s=epoch_s, off_s=off_s, counted_s=max(self.counted_s, on_again_s))
