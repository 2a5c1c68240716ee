"""keep_listings as a fix for `why` and `doctor --fix`. Nothing here wakes a disk."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from spinwise.admin.listings import mounted
from spinwise.admin.listings.mounted import FileSystem
from spinwise.admin.listings.shown import kept_file_systems, megabytes, with_listings
from spinwise.daemon.config.file import drop_in_folder, load_config
from spinwise.daemon.host.dirs import DEFAULT_CONFIG, DEFAULT_DIRS, Dirs
from spinwise.daemon.host.linux import mounts
from spinwise.daemon.host.linux.discovery import list_disks
from spinwise.learner.errors import BadInput

# The kernel tells how many inodes are in use, but not how many are folders. This is for one folder in ten entries.
ENTRY_BYTES = 256 + 4096 // 10
RELOAD = ("systemctl", "try-reload-or-restart", "spinwise.service")


class Offer(NamedTuple):
    kinds: tuple[str, ...]  # the types of the disk's file systems
    refusal: str  # a sentence, if the listings of none of them can be kept
    already: bool  # the setting is on
    entries: int
    megabytes: int  # an estimate
    noatime_lines: tuple[str, ...]
    # These are as in a Fix. There are no files if the setting is on already, or the owner has turned it off.
    what: str = ""
    costs: str = ""
    files: dict[str, str] = {}  # noqa: RUF012
    commands: tuple[tuple[str, ...], ...] = ()
    lines: tuple[str, ...] = ()

    @property
    def done(self) -> bool:
        """True if the setting is on, and nothing is known to stand in its way."""
        return self.already and not self.refusal and not self.lines


def offer_for(device: str, identity: str, dirs: Dirs = DEFAULT_DIRS, config_file: Path | None = None) -> Offer | None:
    """None if no file system on the disk is mounted."""
    table = mounts.mounts_in(mounted.mount_table())
    if not (found := mounted.file_systems_on([Path(device).name], table)):
        return None
    kinds = tuple(dict.fromkeys(each.kind for each in found))
    if not (usable := [each for each in found if not each.refusal]):
        return Offer(
            kinds, f"The listings of {found[0].point} cannot be kept, since {found[0].refusal}.", False, 0, 0, ()
        )
    settings_file = config_file or DEFAULT_CONFIG
    limit_mb, own_choice = _settings(device, config_file)
    kept = with_listings(dirs, [{"device": device}])[0]["listings"]
    already = own_choice is True or kept["wanted"]
    entries = sum(_entries(each, table) for each in usable)
    # The keeper has counted what is otherwise an estimate.
    counted_bytes = sum(each["held_bytes"] or each["needs_bytes"] or 0 for each in kept["file_systems"])
    size_bytes = counted_bytes or entries * ENTRY_BYTES
    size_mb, noatime = megabytes(size_bytes), tuple(_noatime_lines(usable))
    if kept["file_systems"] and all(each["state"] == "refused" for each in kept["file_systems"]):
        refusal = "The listings of {mount} cannot be kept, since {why}.".format_map(kept["file_systems"][0])
        return Offer(kinds, refusal, already, entries, size_mb, ())
    others_bytes = _held_elsewhere_bytes(dirs, usable)
    # The library may have more folders than was assumed, and it grows.
    wish_mb = megabytes(others_bytes) + size_mb * 3 // 2
    if mounted.limit_bytes(wish_mb) < others_bytes + size_bytes:
        refusal = f"Its listings would take about {size_mb:,} MB, and spinwise never takes over half of the memory."
        return Offer(kinds, refusal, already, entries, size_mb, ())

    lines, files = list(noatime), {}
    if others_bytes + size_bytes > mounted.limit_bytes(limit_mb):
        lines += [f"# They may not fit the limit. At the top of {settings_file}:", f"listings_limit_mb = {wish_mb}"]
    if own_choice is False:
        lines += [f"# In this disk's table in {settings_file}:", "keep_listings = true"]
    elif not already:
        # A bridge that shares its serial number has its socket after an @, and a loop device has no serial number.
        name = device if identity.startswith("loop:") else identity.partition("@")[0]
        path = drop_in_folder(settings_file) / f"listings-{re.sub(r'[^A-Za-z0-9_.-]', '_', name)}.toml"
        files[str(path)] = f"[disk.{json.dumps(name, ensure_ascii=False)}]\nkeep_listings = true\n"
    points = ", ".join(each.point for each in usable)
    what = f"Keep the folders of {points} in memory, so that a scan wakes no disk."
    if noatime:
        what += " That also needs the mount option noatime, or else a scan writes access times once a day."
    assumed = "" if counted_bytes else ", if one in ten is a folder"
    costs = f"About {size_mb:,} MB of memory for {entries:,} files and folders{assumed}."
    commands = (RELOAD,) if files else ()
    return Offer(kinds, "", already, entries, size_mb, noatime, what, costs, files, commands, tuple(lines))


def _settings(device: str, config_file: Path | None) -> tuple[int | None, bool | None]:
    """The limit, and what the disk's own tables say of keep_listings. Both are None if the file cannot be read."""
    try:
        config = load_config(config_file)
    except BadInput:
        return None, None
    names = next((disk.names for disk in list_disks(config.disk_names) if disk.device == device), ())
    choices = [table.keep_listings for table in config.sections_of(names) if table.keep_listings is not None]
    return config.listings_limit_mb, choices[-1] if choices else None


def _entries(file_system: FileSystem, table: list[mounts.Mount]) -> int:
    """ext4 answers from memory, and the kernel keeps the path to a mount point there too."""
    visible = mounts.mount_of(file_system.point, table)
    with suppress(OSError):
        if visible and visible.point == file_system.point and visible.kind == file_system.kind:
            counts = os.statvfs(file_system.point)
            return counts.f_files - counts.f_ffree
    return 0


def _held_elsewhere_bytes(dirs: Dirs, usable: Sequence[FileSystem]) -> int:
    own = {f"/dev/{each.device}" for each in usable}
    return sum(each["held_bytes"] for each in kept_file_systems(dirs) or () if each["device"] not in own)


def _noatime_lines(usable: Sequence[FileSystem]) -> Iterator[str]:
    points = [point for each in usable for point in each.with_atime]
    for point in points:
        yield f"sudo mount -o remount,bind,noatime {shlex.quote(point)}"
    if points:
        yield f"# In /etc/fstab, add noatime to the options of {', '.join(points)}. Restart the containers that use it."
