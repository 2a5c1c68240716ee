"""The script of the write-back fix, on made-up /proc and /sys folders, with stand-ins that only note their calls."""

import subprocess
import time
from importlib.resources import files

import pytest
from made_up_root import Root

EXPIRE = "/proc/sys/vm/dirty_expire_centisecs"


def until(condition):
    deadline_s = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.02)


@pytest.mark.parametrize("tlp", [0, 1])
def test_writes_wait_only_on_a_battery_that_is_not_low(tmp_path, tlp):
    root = Root(tmp_path)
    text = (files("spinwise.admin.fixes") / "write-back.sh").read_text().replace("sleep 10", "sleep 0.02")
    root.script("/script", text.replace("/proc/sys", f"{tmp_path}/proc/sys").replace(" /sys/", f" {tmp_path}/sys/"))
    expire, calls = root.write(EXPIRE, "3000\n"), root.write("/calls")
    for program in ("mount", "journalctl", "sync"):
        root.script(f"/bin/{program}", f'echo {program} "$@" >> {calls}')
    root.script("/bin/findmnt", '[ "$3" = / ] && echo rw,commit=20 || echo rw')
    for name, value in {"AC/online": 1, "BAT0/status": "Discharging", "BAT0/capacity": 80}.items():
        root.write(f"/sys/class/power_supply/{name}", f"{value}\n")
    root.write("/sys/class/power_supply/mouse/scope", "Device\n")
    root.write("/sys/class/power_supply/mouse/online", "1\n")

    def after(name, value, last_call):
        calls.write_text("")
        root.write("/next", f"{value}\n").replace(tmp_path / "sys/class/power_supply" / name)
        until(lambda: calls.read_text().endswith(f"{last_call}\n"))
        return calls.read_text()

    environment = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin", "JOURNAL": "1"}
    with subprocess.Popen([tmp_path / "script", "/", "/my home"], env=environment) as script:
        try:
            for name, ends in (("AC/online", 1), ("BAT0/capacity", 15)):
                assert "commit=600 /my home" in after("AC/online", 0, "--relinquish-var")
                assert expire.read_text() == "60000\n"
                if tlp:  # it sets its own value for the battery, later than the script
                    expire.write_text("6000\n")
                    until(lambda: expire.read_text() == "60000\n")
                ended = after(name, ends, "sync -f /my home")
                assert all(call in ended for call in ("--flush", "commit=20 /\n", "commit=0 /my home"))
                assert expire.read_text() == "3000\n"
            if tlp:  # it knows no low battery
                expire.write_text("6000\n")
                until(lambda: expire.read_text() == "3000\n")
            after("BAT0/capacity", 80, "--relinquish-var")
            assert expire.read_text() == "60000\n"
        finally:
            script.terminate()
    assert calls.read_text().endswith("sync -f /my home\n")
    assert expire.read_text() == "3000\n"
