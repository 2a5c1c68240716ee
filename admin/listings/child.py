"""Outside its unit, the service starts the keeper itself."""

import subprocess
import sys

from spinwise.daemon.host.dirs import Dirs


class Child:
    def __init__(self, dirs: Dirs) -> None:
        code = "from spinwise.cli.main import main; main()"
        self._command = [sys.executable, "-P", "-c", code, "listings", "--runtime-dir", str(dirs.runtime)]
        self._process: subprocess.Popen[bytes] | None = None

    def keep_running(self) -> None:
        """The keeper ends by itself when it is no longer wanted, or with the service. One that failed stays ended."""
        if self._process is None or self._process.poll() == 0:
            self._process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL, start_new_session=True)
