"""Runs inside the guest: takes shell commands from the host on a virtio serial port, one at a time."""

import json
import subprocess
import tempfile
import time

PORT = "/dev/virtio-ports/agent"


def answer(request, requests):
    # Files, not pipes: a command may leave a child behind that keeps them open.
    with tempfile.TemporaryFile(dir="/run") as output:
        command = ["timeout", str(request["timeout_s"]), "bash", "-euo", "pipefail", "-c", request["command"]]
        done = subprocess.run(command, input=requests.read(request["size"]), stdout=output, stderr=output, check=False)
        output.seek(0)
        return {"id": request["id"], "status": done.returncode, "output": output.read().decode(errors="replace")}


while True:
    # The port reads as empty while no host is connected, and is made anew after a suspend.
    try:
        with open(PORT, "r+b", buffering=0) as port:
            requests, replies = open(port.fileno(), "rb", closefd=False), open(port.fileno(), "wb", closefd=False)  # noqa: SIM115
            while line := requests.readline():
                replies.write(json.dumps(answer(json.loads(line), requests)).encode() + b"\n")
                replies.flush()
    except OSError:
        pass
    time.sleep(0.2)
