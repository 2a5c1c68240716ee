"""spinwise why --watch"""

import os
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from spinwise.admin.containers import container_names
from spinwise.admin.lookup import Board
from spinwise.admin.status import read_status
from spinwise.admin.watching.live import Watch
from spinwise.analysis.blame.machine import Machine, container_id
from spinwise.analysis.blame.programs import go_between
from spinwise.cli.quick import warn
from spinwise.cli.terminal import show_json
from spinwise.daemon.host.dirs import Dirs
from spinwise.daemon.tracing.tracer import WATCHER
from spinwise.learner.errors import BadInput
from spinwise.learner.text import disk_name, printable

SENTENCES = {
    "read": "{who} read {path}",
    "wrote": "{who} wrote {path}",
    "woke": "woken by {who}",
    "used": "used, though no file was opened: by a look at names or sizes, or by the kernel",
}


def show_live(dirs: Dirs, name: str | None, as_json: bool) -> None:
    if os.geteuid() != 0:
        raise BadInput("only root may watch other programs' files: use sudo")
    board = Board(dirs)
    if not (disks := board.managed if name is None else board.named(name)):
        raise BadInput("the service manages no disk, or is not running: name one")
    labels = {disk["device"]: disk.get("label", "") for disk in read_status(dirs)["disks"]}

    @cache  # containers come and go, so their names are read for each new one
    def place_of(unit: str) -> str:
        return Machine(containers=container_names(Board(dirs)) if container_id(unit) else {}).place(unit)

    # Closing a file that fanotify has handed over can start its writer's write-back, which is no use of ours.
    Path("/proc/self/comm").write_text(WATCHER)
    watch = Watch(dirs, disks, warn)
    warn(f"{len(disks)} disk{'s' * (len(disks) > 1)}, until Ctrl-C. No path is stored.", "Watching")
    with suppress(KeyboardInterrupt):
        for device, did, (program, unit), path in watch:
            program, place = (row.user, "") if (row := go_between(program)) else (program, place_of(unit))
            if as_json:
                told = {"time": time.time(), "device": device, "did": did, "path": path}
                show_json(told | {"program": program or None, "place": place or None}, indent=None)
            else:
                who = (program or "an unknown program") + f" ({place})" * bool(place)
                said = f"{disk_name(labels.get(device, ''), device)}: {SENTENCES[did].format(who=who, path=path)}"
                print(time.strftime("%H:%M:%S"), printable(said), flush=True)
