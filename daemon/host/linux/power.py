"""Whether the machine runs on its own battery.

psutil is not asked: it can take a mouse's battery for the machine's, and knows a mains adapter only as AC or AC0.
"""

from pathlib import Path

from spinwise.daemon.host.linux.topology import attribute
from spinwise.learner.settings import Power

SUPPLIES = Path("/sys/class/power_supply")


def power_source() -> Power:
    # The battery of a mouse, a pen or a HID UPS has the scope "Device". Any other UPS has the type "UPS".
    kinds = {path: attribute(path / "type") for path in SUPPLIES.glob("*") if attribute(path / "scope") != "Device"}
    batteries = [path for path, kind in kinds.items() if kind == "Battery" and attribute(path / "present") != "0"]
    plugs = {path: attribute(path / "online") for path, kind in kinds.items() if kind not in ("Battery", "UPS")}
    plugged_in = any(online not in ("", "0") for online in plugs.values())
    if plugged_in or not batteries:
        return "mains"
    # A desktop's USB-C ports are offline too, so only an offline mains adapter shows that the machine is unplugged.
    unplugged = any(kinds[path] == "Mains" and online == "0" for path, online in plugs.items())
    discharging = any(attribute(path / "status") == "Discharging" for path in batteries)
    return "battery" if unplugged or discharging else "mains"
