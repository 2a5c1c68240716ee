"""A status as `read_status` gives it, for a synthetic home server of any size."""

import itertools
import string

from spinwise.learner.text import HEALTH_COUNTS

HEALTH = {"temperature_c": 34, "passed": True, "starts": 1200, "head_loads": 5400, "age_s": 10_800.0}
HEALTH |= dict.fromkeys(HEALTH_COUNTS, 0) | {"grown_defects": None}
SETTINGS = {"profile": "server", "power": "mains", "policy": "auto", "cycles_per_day": 24.0, "size_known": True}
SETTINGS |= {"idle_w": 5.38, "standby_w": 1.47}
ASLEEP = {"state": "standby", "idle_s": 11_000.0, "asleep_s": 10_800.0}
DOINGS = (ASLEEP, {"idle_s": 60.0, "stop_in_s": 120.0}, {}, {"idle_s": 900.0, "slow": True, "budget_left": 0.4})


def disk(letter="a", **changes):
    return {
        "device": f"/dev/sd{letter}",
        "identity": f"SERIAL-{letter}",
        "label": f"/mnt/disk{string.ascii_lowercase.index(letter) + 1}",
        "model": "EXAMPLE HD8000",
        "serial": None,
        "group": None,
        "state": "spinning",
        "slow": False,
        "held": False,
        "problem": None,
        "hint": None,
        "idle_s": None,
        "busy_s": 2.0,
        "timeout_s": 180.0,
        "stop_in_s": None,
        "asleep_s": 0.0,
        "slow_s": 0.0,
        "reason": "most idle periods that last 3 min go on for an hour",
        "asleep_today_s": 27_000.0,
        "today_s": 36_000.0,
        "stops_today": 3,
        "stops_total": 212,
        "most_stops_total": 212,
        "budget_left": 21.5,
        "slow_total_s": 7200.0,
        "slows_total": 9,
        "speed_ups_total": 7,
        "saved_wh": [1830.0, 1830.0],
        "profile_why": "it turns at 7,200 rpm, and parks its heads by a timer",
        "route": "ata",
        "health": HEALTH,
        "settings": SETTINGS,
        "shown": {"spin_up_s": 9.5, "asking_wakes": None},
        "last_wake": {"cause": "request", "program": "jellyfin", "unit": "jellyfin.service", "age_s": 14_400.0},
        "wakes": {"jellyfin": 31},
        "commands": [],
        "busy_with": [],
        "busy_by": [],
    } | changes


def status(*disks, **changes):
    whole = {"running": True, "dry_run": False, "problems": [], "left_alone": [], "absent": [], "waiting": []}
    return whole | {"disks": list(disks)} | changes


def shelf(count, **changes):
    """Disks that are in turn asleep, about to stop, in use and slow."""
    doings = zip(string.ascii_lowercase[:count], itertools.cycle(DOINGS))
    return [disk(letter, **doing | changes) for letter, doing in doings]


def event(kind, letter="a", **changes):
    names = {key: disk(letter)[key] for key in ("device", "identity", "label")}
    return {"time": 1.5e9, "event": kind, **names, "cause": None, "program": None, "problem": None} | changes
