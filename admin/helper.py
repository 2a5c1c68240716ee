"""The root helper: it flushes file systems, stops disks by runtime PM and reads Docker's names for its containers.

The service's sandbox forbids all three.
The helper stays in memory, since starting a program would read the root disk and write to the journal.
"""

import os
import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from spinwise.daemon.host.linux import containers, flush, helper, runtime_pm
from spinwise.learner.errors import BadInput

VERBS: tuple[Callable[[str], bool | str], ...] = (flush.sync_mount, runtime_pm.stop, containers.docker_name)
WORK = {work.__name__: work for work in VERBS}
LONGEST_SILENCE_S = 120.0  # of a client that has connected


def main(words: list[str]) -> None:
    """`spinwise helper`, which only the units and the package's scripts run."""
    if words not in (["serve"], ["release"], ["release", "--wake"]):
        raise BadInput(f"`spinwise helper` is for {helper.NAME}.service to run.")
    if words == ["serve"]:
        Path("/proc/self/comm").write_text(helper.NAME)
        serve(socket.socket(fileno=0))
    release(wake="--wake" in words)


def serve(listener: socket.socket) -> None:
    while True:
        at_work = threading.active_count() > 1  # a release must not come in the middle of a stop
        wait_s = runtime_pm.CHECK_SHARED_EVERY_S if at_work else runtime_pm.release(wake=False)
        if select.select([listener], [], [], wait_s)[0]:
            # From Python 3.14 the kernel's trace shows a thread by this name, so the service knows its own flush.
            threading.Thread(target=answer, name=helper.NAME, args=(listener.accept()[0],), daemon=True).start()


def answer(client: socket.socket) -> None:
    with client, suppress(OSError, KeyError, ValueError):  # the client takes no answer for a failure
        client.settimeout(LONGEST_SILENCE_S)
        verb, _, argument = os.fsdecode(client.recv(8192)).partition(" ")
        client.send(helper.answer_of(WORK[verb](argument)))


def release(wake: bool) -> None:
    """Gives disks their own runtime PM settings back. `wake` is for the removal of spinwise."""
    runtime_pm.release(wake)
    if wake:
        with suppress(OSError):
            runtime_pm.RECORDS.rmdir()
