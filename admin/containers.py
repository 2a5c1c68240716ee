"""The names of the containers that exist now, for the commands that show them."""

from pathlib import Path

from spinwise.admin.lookup import Board
from spinwise.daemon.host.linux.containers import DOCKER_SETTINGS, docker_names, podman_names
from spinwise.learner.errors import BadInput


def container_names(board: Board, root: Path = Path("/")) -> dict[str, str]:
    """By id. Only root can read Docker's, and they are left out while their disk may be asleep."""

    def may_read(path: str) -> bool:
        if path == DOCKER_SETTINGS:  # the disk that holds it has just started this command
            return True
        try:
            return all(disk.state == "spinning" for disk in board.named(path) if disk.managed)
        except BadInput:  # it is on no disk
            return True

    return dict((*docker_names(may_read, root), *podman_names(root)))
