"""Which disks are managed, under which settings, and which of them sleep together. Pure."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from spinwise.daemon.config.file import Config, minutes_of
from spinwise.daemon.config.wear import affords_slowing, allowance
from spinwise.daemon.host.interface import DiskInfo
from spinwise.daemon.quirks import Quirks
from spinwise.learner.settings import SLOW_AFTER_S, Power, Settings, learns, make_settings

# Servers have 2.5-inch disks of 7,200 rpm too, so at that speed only these families count as a laptop's: Travelstar,
# Momentus and its successors, Scorpio Black, and Toshiba's.
FAST_RPM = 7200
_FAST_LAPTOP_MODELS = re.compile(r"\bHTS72|\bST9\d+ASG?\b|\bST\d+LM\d|\bWD\d+(B[EP][JK]|LPL)|\bMQ\d+ACF|\bMK\d+GSY")
GREEN_BELOW_RPM = 6000
_VIRTUAL_MODELS = ("QEMU", "VBOX", "VMWARE", "VIRTUAL")


class Fit(NamedTuple):
    """The profile that suits a disk."""

    profile: str
    why: str
    lightest_profile: str | None = None  # for a disk that no profile fits: the low end of its range of watts


@dataclass(frozen=True)
class Plan:
    """How one disk is to be treated on the present power source."""

    settings: Settings
    command: str = "auto"
    verify: bool = True
    self_test_check: bool = True
    keep_listings: bool = False
    awake_minutes: tuple[tuple[int, int], ...] = ()
    worn: str | None = None  # the reason, if the disk can afford no stop
    profile_why: str = ""

    def awake_at(self, minute: int) -> bool:
        """True if this minute of the local day lies in the disk's hours awake."""
        for first, end in self.awake_minutes:
            past_midnight = end <= first
            inside = (minute >= first or minute < end) if past_midnight else first <= minute < end
            if inside:
                return True
        return False


def why_left_alone(disk: DiskInfo, quirks: Quirks, config: Config, wanted: Collection[str] = ()) -> str | None:
    """None for a disk to manage. `wanted` are the paths given with --disk."""
    manage = config.manage is not False
    named_in_own_table = False
    for table in config.sections_of(disk.names):
        if table.manage is not None:
            manage, named_in_own_table = table.manage, True
    if wanted and disk.names.isdisjoint(wanted):
        return "it was not named with --disk"
    if disk.empty:
        return "it holds no medium"
    if wanted or (manage and named_in_own_table):
        return None
    if not manage:
        return "the configuration says manage = false"
    if any(section.manage is False for section in config.sections_of(disk.maybe_names)):
        return "it may be the disk of a path with manage = false that is not mounted"
    rpm = quirks.rpm if disk.rpm is None else disk.rpm
    reasons = (
        (disk.optical, "it is an optical drive"),
        (not disk.rotational or rpm == 0, "it is solid state"),
        (disk.bus in ("loop", "other"), "it is not an ATA, SCSI or USB hard disk"),
        (disk.removable and not rpm, "it has removable media, like a card reader or a stick"),
        (
            not rpm and disk.bus == "ata" and disk.model.upper().startswith(_VIRTUAL_MODELS),
            "it is a virtual disk",
        ),
        (
            not rpm and disk.bus == "scsi",
            "it states no rotation rate, like a virtual or RAID volume (manage = true takes it)",
        ),
    )
    return next((reason for applies, reason in reasons if applies), None)


def plan_for(disk: DiskInfo, quirks: Quirks, config: Config, power: Power, flags: Mapping[str, Any]) -> Plan:
    """The flags beat the settings, which beat what the disk states, which beats the profile."""
    keys = config.keys_for(disk.names, power) | dict(flags)
    keys.pop("manage", None)
    handling = {key: keys.pop(key) for key in ("command", "verify", "self_test_check", "keep_listings") if key in keys}
    awake_minutes = tuple(map(minutes_of, keys.pop("awake_hours", ())))
    fit = Fit(keys["profile"], "the settings name it") if "profile" in keys else fit_of(disk, quirks)
    if keys.keys().isdisjoint(("profile", "idle_w", "standby_w")):
        keys |= {"size_known": bool(disk.inches or quirks.inches), "lightest_profile": fit.lightest_profile}
    stated: dict[str, Any] = {"profile": fit.profile, "speed_up_s": quirks.idle_c_recovery_s}
    if "rated_cycles" not in keys:
        stated |= {"rated_cycles": quirks.rated_cycles, "rated_head_loads": quirks.rated_head_loads}
    if learns(keys.get("policy", "auto")):
        stated["slow_after_s"] = max(SLOW_AFTER_S, quirks.idle_c_default_s or 0.0)
    settings = make_settings(power=power, **{key: value for key, value in stated.items() if value} | keys)
    worn = None
    if "cycles_per_day" not in flags and not _has_own_budget(disk, config, power):
        per_day, worn = allowance(quirks, settings)
        # A budget that is set for all disks holds for each disk that can afford its profile's default budget.
        if per_day < (make_settings(fit.profile, power).cycles_per_day or 0.0):
            wanted = settings.cycles_per_day
            settings = settings.but(cycles_per_day=per_day if wanted is None else min(per_day, wanted))
    if not (quirks.has_idle_c and quirks.conditions_enabled and affords_slowing(quirks, settings)):
        settings = settings.but(slow_after_s=None)
    return Plan(settings, awake_minutes=awake_minutes, worn=worn, profile_why=fit.why, **handling)


def _has_own_budget(disk: DiskInfo, config: Config, power: Power) -> bool:
    """True if the disk's own table sets a budget, which then holds however worn the disk is."""
    for table in config.sections_of(disk.names):
        for layer in (table, table.battery if power == "battery" else table.mains):
            if layer and layer.cycles_per_day is not None:
                return True
    return False


def fit_of(disk: DiskInfo, quirks: Quirks) -> Fit:
    """Chooses a profile by what the disk says of itself. The first row that applies wins."""
    inches, rpm = disk.inches or quirks.inches, disk.rpm or quirks.rpm or 0
    laptop_speed = rpm < FAST_RPM or (rpm == FAST_RPM and bool(_FAST_LAPTOP_MODELS.search(disk.model)))
    kind = f"it is a {inches or 0:g}-inch disk of {rpm:,} rpm"
    rows = (
        (not inches, Fit("desktop", "it does not state its size")),
        # Behind USB, a disk that states its size at all has answered an ATA command to do so.
        (
            inches == 2.5 and disk.bus in ("ata", "usb") and laptop_speed,
            Fit("laptop", "it is a laptop's 2.5-inch disk"),
        ),
        (inches == 2.5, Fit("desktop", "it is a server's 2.5-inch disk, which no profile fits", "laptop")),
        (not rpm, Fit("desktop", "it does not state its speed", "green")),
        (rpm < GREEN_BELOW_RPM, Fit("green", kind)),
        (rpm != FAST_RPM, Fit("desktop", f"{kind}, which no profile fits", "green" if rpm < FAST_RPM else None)),
        (
            quirks.helium,
            Fit("server" if quirks.idle_b_s else "desktop", f"{kind} in helium, which no profile fits", "green"),
        ),
        (quirks.idle_b_s and quirks.conditions_enabled, Fit("server", f"{kind} that parks its heads by a timer")),
    )
    return next((fit for applies, fit in rows if applies), Fit("desktop", f"{kind} that shows no timer for parking"))


def strictest(members: Iterable[Settings]) -> dict[str, Any]:
    """The settings that decide for an array, such that no member's own limits are broken."""
    all_of = list(members)
    policies = [s.policy for s in all_of]
    budgets = [s.cycles_per_day for s in all_of if s.cycles_per_day is not None]
    slow_after_s = [s.slow_after_s for s in all_of if s.slow_after_s is not None]
    dearest = max(all_of, key=lambda s: s.wait_price_s)
    return {
        "policy": "never" if "never" in policies else policies[0],
        "cycles_per_day": min(budgets, default=None),
        "slow_after_s": max(slow_after_s) if len(slow_after_s) == len(all_of) else None,
        **{key: max(getattr(s, key) for s in all_of) for key in ("break_even_s", "min_timeout_s")},
        **{key: getattr(dearest, key) for key in ("spin_up_s", "wait_cost")},
    }


def groups_of(disks: Iterable[DiskInfo], config: Config) -> list[tuple[str, list[DiskInfo]]]:
    """Each group's name, empty for a disk on its own, and its members. Arrays that share a disk are one group."""
    groups: list[tuple[set[str], list[DiskInfo]]] = []
    for disk in disks:
        keys = {*disk.arrays, *(name for name, group in config.group.items() if not disk.names.isdisjoint(group.disks))}
        members = [disk]
        for other_keys, other_members in [group for group in groups if group[0] & keys]:
            groups.remove((other_keys, other_members))
            keys |= other_keys
            members += other_members
        groups.append((keys, members))
    return [
        (", ".join(sorted(keys)) if len(members) > 1 else "", sorted(members, key=lambda disk: disk.identity))
        for keys, members in groups
    ]
