"""The names that owners know their Docker and Podman containers by. The kernel shows only an id."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from spinwise.daemon.host.linux import helper
from spinwise.daemon.host.linux.naming import Resolver
from spinwise.daemon.host.linux.topology import attribute

DOCKER_SETTINGS = "/etc/docker/daemon.json"
DOCKER_ROOTS = ("/var/lib/docker", "/var/snap/docker/common/var-lib-docker")
UNIT = re.compile(r"(docker|libpod)-([0-9a-f]{64})\.scope")
_NAME = re.compile(r"[a-zA-Z0-9][a-zA-Z0-9_.-]{0,119}")  # Both engines allow only these characters.

MayRead = Callable[[str], bool]  # True if reading that path wakes no disk


def name_of(unit: str, resting: Collection[str]) -> str:
    """The name of a running container, or "". No disk in `resting`, by the kernel's name, is read. This blocks."""
    if not (found := UNIT.fullmatch(unit)):
        return ""
    if found[1] == "docker":
        return helper.ask_root(docker_name, " ".join([found[2], *resting])) or ""
    # A command line is read from the process's own memory, which may have been swapped out.
    swaps = [line.split()[0] for line in attribute(Path("/proc/swaps")).splitlines()[1:]]
    name = dict(podman_names()).get(found[2], "") if all(map(_spares(resting), swaps)) else ""
    return name if _NAME.fullmatch(name) else ""


def docker_name(request: str) -> str:
    """For the root helper, since only root can read Docker's files. `request` is an id, and then the resting disks."""
    digits, *resting = request.split(" ")
    if not re.fullmatch("[0-9a-f]{64}", digits):
        return ""
    names = (_name_in(folder / digits) for folder in _docker_folders(_spares(resting), Path("/")))
    return next(filter(_NAME.fullmatch, names), "")


def docker_names(may_read: MayRead, root: Path = Path("/")) -> Iterator[tuple[str, str]]:
    """Yields each container's id with its name."""
    for folder in _docker_folders(may_read, root):
        with suppress(OSError):
            for container in folder.iterdir():
                if name := _name_in(container):
                    yield container.name, name


def podman_names(root: Path = Path("/")) -> Iterator[tuple[str, str]]:
    """Each running container has a conmon process, with the container's id and name on its command line."""
    for process in (root / "proc").glob("[0-9]*"):
        with suppress(OSError, KeyError):
            if (process / "comm").read_bytes() == b"conmon\n":
                options = dict(pairwise((process / "cmdline").read_text(errors="replace").split("\0")))
                yield options["-c"], options["-n"]


def _docker_folders(may_read: MayRead, root: Path) -> list[Path]:
    if not may_read(DOCKER_SETTINGS):
        return []
    moved = _text_in(root / DOCKER_SETTINGS.lstrip("/"), "data-root")
    return [root / each.lstrip("/") / "containers" for each in ([moved] if moved else DOCKER_ROOTS) if may_read(each)]


def _spares(resting: Collection[str]) -> MayRead:
    def may_read(path: str) -> bool:
        meaning = Resolver(dict.fromkeys(resting, False)).resolve(path)
        return (meaning.disks | meaning.maybe).isdisjoint(resting)

    return may_read


def _name_in(container: Path) -> str:
    return _text_in(container / "config.v2.json", "Name").removeprefix("/")


def _text_in(path: Path, key: str) -> str:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return str(json.loads(path.read_bytes())[key])
    return ""
