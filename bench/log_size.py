"""The log's size for a disk-year, from the real service on a synthetic week of laptop use."""

import tempfile
from pathlib import Path

from bench.common import Targets
from spinwise.admin.log.history import read_histories
from spinwise.daemon.demo.week import Week
from spinwise.daemon.host.dirs import Dirs

targets = Targets("The log's size: a synthetic laptop week, scaled to a year")
with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
    dirs = Dirs(Path(folder, "state"), Path(folder, "run"))
    Week(dirs, seed=1).on_a_laptop()
    size, periods = dirs.log.stat().st_size, len(read_histories(dirs)[0].periods)
print(f"{periods / 7:,.0f} idle periods a day: {size / periods:.0f} bytes each, {size * 365 / 7e6:.0f} MB a disk-year")
targets.finish()
