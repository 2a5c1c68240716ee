"""What `status` says of the listings. It imports little, since `status` has to be quick."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from spinwise.admin.listings.wanted import read_wanted
from spinwise.daemon.host.dirs import DEFAULT_DIRS, Dirs
from spinwise.daemon.host.linux import listings

Listings = dict[str, Any]


def kept_file_systems(dirs: Dirs) -> list[Listings] | None:
    """As the keeper describes them. None if it does not run."""
    try:
        told = json.loads((listings.keepers_folder(dirs) / listings.STATUS).read_bytes())
    except OSError:
        return None
    # systemd removes the file of a keeper that was killed. Without systemd, only the process shows that it runs.
    runs = dirs.runtime == DEFAULT_DIRS.runtime or os.path.exists(f"/proc/{told['pid']}")
    return list(told["file_systems"]) if runs else None


def with_listings(dirs: Dirs, disks: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Gives each disk of a status the key `listings`: whether they are wanted, and each file system's state."""
    wanted = None
    with suppress(OSError):
        wanted = read_wanted(listings.wanted_file(dirs))
    file_systems = kept_file_systems(dirs) if wanted else None

    def of(device: str) -> Listings:
        own = [each for each in file_systems or () if device in each["disks"]]
        is_wanted = bool(own or (wanted and os.path.basename(device) in wanted.kept))
        return {"wanted": is_wanted, "running": file_systems is not None, "file_systems": own}

    return [disk | {"listings": of(disk["device"])} for disk in disks]


def facts(of_disk: Listings) -> Iterator[str]:
    """A line for each file system, for `status DEV`."""
    if not of_disk["wanted"]:
        yield "not kept in memory, since keep_listings is off"
    elif not of_disk["running"]:
        yield f"not kept in memory, since {listings.UNIT} is not running"
    elif not of_disk["file_systems"]:
        yield "nothing to keep in memory, since no file system on it is mounted"
    for each in of_disk["file_systems"]:
        if each["held_bytes"]:
            behind = f"; the newest wait, since {each['why']}" if each["why"] else ""
            yield f"{each['mount']}: {each['entries']:,} entries held in {megabytes(each['held_bytes']):,} MB{behind}"
        elif each["state"] == "waiting":
            yield f"{each['mount']}: not held yet, since {each['why']}"
        else:
            yield f"{each['mount']}: {'being read' if each['state'] == 'reading' else 'not held'}"


def remarks(of_disk: Listings) -> Iterator[str]:
    """What keeps the setting from doing its job, and will not pass by itself."""
    for each in of_disk["file_systems"]:
        not_kept = f"the listings of {each['mount']} are not kept"
        if each["state"] == "refused":
            yield f"{not_kept}, since {each['why']}."
        elif each["state"] == "too large":
            yield f"{not_kept}: {_too_large(each)}"
        elif each["with_atime"]:
            points = ", ".join(each["with_atime"])
            yield f"a scan still wakes it to write access times, since {points} is not mounted noatime."


def megabytes(size_bytes: int) -> int:
    return math.ceil(size_bytes / 1e6)


def _too_large(each: Listings) -> str:
    from spinwise.admin.listings.mounted import limit_bytes

    left_mb = (each["limit_bytes"] - each["others_bytes"]) // 1_000_000
    all_bytes = each["needs_bytes"] + each["others_bytes"]
    needs = f"they need {megabytes(each['needs_bytes']):,} MB, and the limit leaves {left_mb:,} MB"
    if limit_bytes(megabytes(all_bytes)) < all_bytes:
        return f"{needs}. spinwise never takes more than half of the machine's memory."
    return f"{needs}. Set listings_limit_mb to {megabytes(all_bytes)} or more."
