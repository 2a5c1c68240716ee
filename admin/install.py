"""Sets the service up for a copy of spinwise that is no package, and takes it away again.

`make uninstall` runs this without any library, so it and all that it imports use only Python's own.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import metadata, resources
from pathlib import Path

from spinwise.admin import dry_run, helper
from spinwise.admin.fixes import applied
from spinwise.admin.ownership import faults
from spinwise.admin.systemctl import SERVICE, run_checked
from spinwise.daemon.host.dirs import DEFAULT_CONFIG, DEFAULT_DIRS, HOOKS, MQTT_LOGIN
from spinwise.learner.errors import BadInput

SHIPPED = resources.files("spinwise.systemd")
# That folder is the list of units, here and in the packages. Those with an [Install] section start at boot.
UNITS = sorted(file.name for file in SHIPPED.iterdir() if re.fullmatch(r"spinwise.*\.(?!toml)\w+", file.name))
AT_BOOT = [name for name in UNITS if b"\n[Install]\n" in (SHIPPED / name).read_bytes()]

UNIT_FOLDER = Path("/etc/systemd/system")
UNIT = UNIT_FOLDER / SERVICE
DROP_IN = Path(f"{UNIT}.d/00-install.conf")  # it sorts first, so that the administrator's own drop-ins win
USERS = Path("/etc/sysusers.d/spinwise.conf")
RULES = Path("/etc/udev/rules.d/60-spinwise.rules")
PACKAGED_UNIT = Path("/usr/lib/systemd/system") / SERVICE
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Where `make install` puts spinwise on a system that takes no .deb.
PRIVATE_PROGRAM = Path("/usr/local/bin/spinwise")
PRIVATE_LIBRARIES = Path("/usr/local/lib/spinwise")

SAFE_PLACE = "Run `make install` in a clone of spinwise's source, which puts it in a safe place."
NOT_STARTED = "systemd is not running here, so nothing was started. The service will start at the next boot."


def install(try_first: bool) -> Iterator[str]:
    """Says what it has done, step by step. Every refusal comes before the first change."""
    _need_root()
    if not shutil.which("systemctl", path=SYSTEM_PATH):
        raise BadInput("This machine has no systemd. Have your init system start `spinwise run` instead.")
    if PACKAGED_UNIT.exists():
        raise BadInput(f"{PACKAGED_UNIT}: a package already provides the service. Remove that package first.")
    if not shutil.which("hdparm", path=SYSTEM_PATH):
        raise BadInput("hdparm is missing, and spinwise stops disks with it. Install your system's hdparm package.")
    program = _program()
    if fault := next(faults([program, *_code()]), None):
        raise BadInput(f"{fault}.\nThe service has raw access to disks, so only root may change its code. {SAFE_PLACE}")
    _refuse_foreign_files()
    files = {UNIT_FOLDER / name: _with_program(name, program) for name in UNITS}
    files |= {UNIT: _shipped(SERVICE), DROP_IN: _drop_in(program)}
    files |= {USERS: _shipped("sysusers.conf"), RULES: _shipped(RULES.name)}

    os.umask(0o022)
    off = switched_off()
    is_first = not DROP_IN.exists() and not DEFAULT_DIRS.log.exists()
    beside_hd_idle = is_first and dry_run.hd_idle_runs()
    if try_first or beside_hd_idle:
        dry_run.choose(True)
    for path, text in files.items():
        yield _write(path, text)
    if not os.path.lexists(DEFAULT_CONFIG):
        yield _write(DEFAULT_CONFIG, _shipped("spinwise.toml"))
    DEFAULT_CONFIG.with_name(HOOKS).mkdir(exist_ok=True)
    run_checked("systemd-sysusers", str(USERS))
    yield _enable_and_start(off)
    if beside_hd_idle:
        yield from dry_run.BESIDE_HD_IDLE
    elif dry_run.CHOICE.exists():
        yield from dry_run.WATCHING


def hand_over_to_package(off: list[str]) -> Iterator[str]:
    """Removes the files that hide those of a package that has just been installed, and restarts the service."""
    run_checked("systemctl", "disable", "--no-reload", *AT_BOOT)
    yield from _remove(filter(_is_ours, _own_files()))
    yield _enable_and_start(off)


def switched_off() -> list[str]:
    """The units that the administrator has disabled since `install` wrote them. An upgrade leaves those so."""
    written = [name for name in AT_BOOT if _is_ours(UNIT_FOLDER / name)]
    return [name for name in written if not any(UNIT_FOLDER.glob(f"*.wants/{name}"))]


def systemd_runs() -> bool:
    """A chroot may have been given the /run of the system outside it."""
    if not Path("/run/systemd/system").is_dir():
        return False
    return subprocess.run(["systemd-detect-virt", "--quiet", "--chroot"], check=False).returncode != 0


def set_up_program() -> Path | None:
    """The copy of spinwise for which `install` last wrote the units, in this release or an earlier one."""
    found = re.search(r'^ExecStart="(.*)" run$', DROP_IN.read_text(), re.M) if DROP_IN.exists() else None
    return Path(found[1].replace("%%", "%")) if found else None


def refuse_foreign_units() -> None:
    """Before a change of installation. Beside a package alone, a unit in /etc is the administrator's to keep."""
    if DROP_IN.exists() or not PACKAGED_UNIT.exists():
        _refuse_foreign_files()


def _refuse_foreign_files() -> None:
    for path in _own_files():
        if os.path.lexists(path) and not _is_ours(path):
            raise BadInput(
                f"{path}: spinwise did not write this, or it has been edited since. Move it away and try again. "
                "`systemctl edit spinwise` is the place for changes to the unit."
            )


def _enable_and_start(off: list[str]) -> str:
    on = [name for name in AT_BOOT if name not in off]
    if on:
        # `enable` would keep a link that leads to the unit of a package that has gone.
        run_checked("systemctl", "reenable", "--no-reload", *on)
    if not systemd_runs():
        return NOT_STARTED
    with suppress(OSError, BadInput):  # udev also finds new rules by itself, a few seconds later
        run_checked("udevadm", "control", "--reload")
    allow_restarts(Path("/sys/block"))
    run_checked("systemctl", "daemon-reload")
    run_checked("systemctl", "reset-failed", "spinwise*")  # after a few failed starts systemd would refuse another
    run_checked("systemctl", "try-restart", *(name for name in UNITS if name.endswith(".service") and name not in on))
    for name in sorted(on, key=lambda name: name != SERVICE):
        run_checked("systemctl", "restart", name)
    if SERVICE in off:
        return f"{SERVICE} stays disabled. `sudo systemctl enable --now spinwise` starts it."
    return f"Started {SERVICE}, which also starts at boot."


def allow_restarts(block: Path) -> None:
    """What the udev rule does, for the disks that are here already: an event would have udev read, and wake, each."""
    for setting in block.glob("sd*/device/scsi_disk/*/allow_restart"):
        with suppress(OSError):  # only plain and zoned disks take it
            if (setting.parents[3] / "queue/rotational").read_text().strip() == "1":
                setting.write_text("1")


def uninstall(purge: bool) -> Iterator[str]:
    _need_root()
    if PACKAGED_UNIT.exists():
        raise BadInput(f"{PACKAGED_UNIT}: a package provides the service. Remove it with your package manager.")
    if os.path.lexists(UNIT) and not (_is_ours(UNIT) or _is_ours(DROP_IN)):
        raise BadInput(f"{UNIT}: spinwise did not write this, so its service is left as it is.")
    units = [name for name in UNITS if (UNIT_FOLDER / name).is_file()]
    if at_boot := [name for name in units if name in AT_BOOT]:
        run_checked("systemctl", "disable", *at_boot)
    if units and systemd_runs():
        run_checked("systemctl", "stop", *units)
        yield f"Stopped {SERVICE}."
        helper.release(wake=True)
    # allow_restart stays set: a disk may be stopped at this moment.

    for fix in applied.recorded() if purge else ():
        yield from applied.undo(fix)
    yield from (f"Kept {path}, which has been edited." for path in _own_files() if path.exists() and not _is_ours(path))
    yield from _remove(filter(_is_ours, _own_files()))
    if systemd_runs():
        run_checked("systemctl", "daemon-reload")
    if purge:
        settings = (DEFAULT_CONFIG, DEFAULT_CONFIG.with_name(MQTT_LOGIN), dry_run.CHOICE)
        yield from _remove([*DEFAULT_CONFIG.parent.glob(f"{DEFAULT_CONFIG.name}.old*"), *filter(Path.exists, settings)])
        for folder in filter(Path.exists, (DEFAULT_DIRS.state, DEFAULT_DIRS.runtime)):
            run_checked("rm", "-r", "--one-file-system", str(folder))
            yield f"Removed {folder}"
    for folder in (DEFAULT_CONFIG.with_name(HOOKS), DEFAULT_CONFIG.parent):
        with suppress(OSError):  # gone, or it holds settings or somebody else's files
            folder.rmdir()


def callers() -> list[str]:
    """Undoes the fixes that call spinwise, and says which other lines on this machine still do."""
    script = (resources.files("spinwise.admin") / "callers.sh").read_bytes()
    done = subprocess.run(["sh", "-c", script], stdout=subprocess.PIPE, check=False)
    return done.stdout.decode(errors="replace").splitlines()


def _need_root() -> None:
    if os.geteuid() != 0:
        raise BadInput("Only root may change the system's services. Run this with sudo.")


def _own_files() -> list[Path]:
    return [*(UNIT_FOLDER / name for name in UNITS), DROP_IN, USERS, RULES]


def _remove(paths: Iterable[Path]) -> Iterator[str]:
    for path in paths:
        path.unlink()
        yield f"Removed {path}"
    with suppress(OSError):  # gone, or it holds the administrator's own drop-ins
        DROP_IN.parent.rmdir()


def _program() -> Path:
    if Path(__file__).resolve().is_relative_to(PRIVATE_LIBRARIES.resolve()):
        return PRIVATE_PROGRAM
    for file in metadata.files("spinwise") or ():
        if file.parts[-2:] == ("bin", "spinwise"):
            return Path(os.path.normpath(file.locate()))
    raise BadInput(f"This copy has no `spinwise` program for the service to run. {SAFE_PLACE}")


def _code() -> list[Path]:
    """Everything that Python may load for the service."""
    # The first entry of sys.path is the program's own folder, which the drop-in leaves out.
    search = sys.path[0 if sys.flags.safe_path else 1 :]
    # An editable installation's packages lie outside sys.path.
    packages = [
        Path(__file__).parent.with_name(name) for name in ("admin", "analysis", "cli", "daemon", "learner", "systemd")
    ]
    places = [Path(sys.executable), Path(sys.prefix, "pyvenv.cfg"), *packages, *map(Path, search)]
    return [place for place in places if place.is_absolute()]


def _drop_in(program: Path) -> str:
    quoted = _quoted(program)
    return (
        f"[Service]\nExecStart=\nExecStart={quoted} run\nExecReload=\nExecReload={quoted} reload\n"
        "Environment=PYTHONSAFEPATH=1\n"
    )


def _with_program(name: str, program: Path) -> str:
    unit = _shipped(name).replace("[Service]\n", "[Service]\nEnvironment=PYTHONSAFEPATH=1\n")
    return unit.replace("=/usr/bin/spinwise ", f"={_quoted(program)} ")


def _quoted(program: Path) -> str:
    return f'"{program}"'.replace("%", "%%")


def _shipped(name: str) -> str:
    return (SHIPPED / name).read_text(encoding="utf-8")


def _signed(body: bytes) -> bytes:
    """The first line lets a later version tell a file that spinwise wrote from one that somebody has edited."""
    return f"# Written by `spinwise install`. Checksum: {hashlib.sha256(body).hexdigest()[:16]}\n".encode() + body


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    content = path.read_bytes()
    return content == _signed(content.partition(b"\n")[2])


def _write(path: Path, text: str) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_signed(text.encode()))
    return f"Wrote {path}"
