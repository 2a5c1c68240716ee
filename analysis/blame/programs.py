"""What is known of particular programs. docs/internals/why.md has the source of each row."""

import re
from functools import cache
from typing import NamedTuple

WATCH = "sudo spinwise why --watch"
DOCKER = "dockerd|containerd(-shim.*)?"
_DOTNET_AND_ITS_PROBES = r"dotnet|mono|\.NET .*|ffprobe|ffmpeg"
_ZFS_THREADS = r"(z|zvol|arc|dbuf|dbu|dp|spl|txg)_.*|zvol|l2arc_feed"
FILE_SYSTEM_THREADS = f"{_ZFS_THREADS}|mmp|bch[-_].*"  # of the file systems that are known to write by themselves


class GoBetween(NamedTuple):
    """It uses the disk only for others."""

    pattern: str  # the whole of a program's name
    user: str  # who gets the blame
    how: str  # to find out who that is
    line: str = WATCH

    @property
    def local(self) -> bool:
        """Whether its users are programs of this machine."""
        return self.line == WATCH


class Setting(NamedTuple):
    """Where a daemon's rounds are set."""

    pattern: str  # found in its name, its unit's or its container's
    rounds: str
    how: str
    lines: tuple[str, ...] = ()
    # The visits that this setting can be behind.
    kinds: tuple[str, ...] = ("read", "metadata")
    # The whole of the name of the commonest program. A container that backs up a server is often named after it.
    programs: str = ".*"
    regular: bool = True


NAMES_IT = "This names the program and its files, as it happens:"
GO_BETWEENS = (
    GoBetween("mergerfs|fuse\\.(read|process)", "a user of mergerfs", NAMES_IT),
    GoBetween(r"smbd([-\[:].*)?", "a Samba client", "This lists the clients and their open files:", "sudo smbstatus"),
    GoBetween(r"nfsd|ganesha\.nfsd", "an NFS client", "This lists the clients:", "ss -tn 'sport = :nfs'"),
    GoBetween(
        _ZFS_THREADS,
        "a user of ZFS",
        f"Reads for which no file is opened are listings, which a special vdev on an SSD ends. {NAMES_IT}",
    ),
)


def _rescan(folder: str, default: str) -> str:
    return (
        f"It rescans its folders every {default}: under Settings > Media Management, show the advanced settings and "
        f'set "Rescan {folder} Folder after Refresh" to "After Manual Refresh". Files that others add are then found '
        'only when you refresh. Visits every few minutes are its "RSS Sync Interval", under Settings > Indexers.'
    )


DAEMONS = (
    Setting(
        r"\bjellyfin",
        "library scans",
        'In its Dashboard, under Scheduled Tasks, give "Scan Media Library" one daily trigger, at an hour when the '
        'disk is in use anyway. "Enable real time monitoring" in each library finds new files between scans.',
        programs=f"jellyfin|{_DOTNET_AND_ITS_PROBES}",
    ),
    Setting(
        r"\bplex",
        "library scans",
        'In its Settings, under Library, turn off "Scan my library periodically" and turn on "Scan my library '
        'automatically". Its nightly work is under Settings > Scheduled Tasks.',
        programs="Plex.*|PMS.*",
    ),
    Setting(r"\bsonarr", "scans", _rescan("Series", "12 h"), programs=f"Sonarr|{_DOTNET_AND_ITS_PROBES}"),
    Setting(r"\bradarr", "scans", _rescan("Movie", "24 h"), programs=f"Radarr|{_DOTNET_AND_ITS_PROBES}"),
    Setting(
        r"\bnextcloud",
        "background jobs",
        "They are its cron.php, which a crontab or a timer starts every 5 min, in a container too: have that start it "
        "less often, and its clean-ups and notifications come that much later. Its log is in its data folder unless "
        "`logfile` in config.php names another place.",
        kinds=("read", "metadata", "write"),
        programs=r"php[\d.]*",
    ),
    Setting(
        "",
        "writes",
        "Docker keeps its containers' logs and health checks in its data-root. Stop Docker, move that folder to an "
        'SSD, and name the new place as "data-root" in /etc/docker/daemon.json. Volumes can stay on the disk.',
        kinds=("write",),
        programs=DOCKER,
        regular=False,
    ),
)

# These are for a monitor that doctor has no finding for, as in a log from another machine.
MONITORS = (
    Setting(
        r"\bsmartd\b",
        "health polls",
        "Give the disk's line in smartd.conf `-n standby,q`. If it has that already, the question itself wakes this "
        "disk: give it `-d ignore`.",
    ),
    Setting(
        r"\budisks",
        "health polls",
        "Its round of 10 min is built in, but a udev rule that sets ID_ATA_SMART_ACCESS to none takes a disk out of "
        "it.",
    ),
)
ANY_MONITOR = Setting(
    "",
    "health polls",
    "Have the monitor take the temperature and the SMART verdict from this command, which wakes no disk:",
    ("spinwise metrics",),
)


# What helps against scans where keep_listings cannot, by the type of the file system.
SCAN_LESS = "Scan less often, or at an hour when the disk spins anyway. More free memory keeps folders cached longer."
WITHOUT_LISTINGS = {
    "btrfs": f"{SCAN_LESS} An SSD cache beneath the file system, such as bcache or lvmcache, can hold them for good.",
    "xfs": f"{SCAN_LESS} An SSD cache beneath the file system, such as bcache or lvmcache, can hold them for good.",
    "zfs": "Add a mirrored special vdev on SSDs, which holds the metadata of all that is written from then on.",
}
ON_ANY_FILE_SYSTEM = (
    "On ext4 that is mounted with noatime, `keep_listings = true` in /etc/spinwise/spinwise.toml keeps the folders in "
    f"memory. On XFS, btrfs and ZFS that cannot be done. {SCAN_LESS}"
)


@cache
def go_between(program: str) -> GoBetween | None:
    return next((row for row in GO_BETWEENS if re.fullmatch(row.pattern, program)), None)


def settings_of(name: str, program: str, rows: tuple[Setting, ...]) -> list[Setting]:
    """The rows for a program, whose `name` has its unit and its container too."""
    named = (row for row in rows if re.search(row.pattern, name.replace("_", " "), re.IGNORECASE))
    return [row for row in named if re.fullmatch(row.programs, program, re.IGNORECASE)]
