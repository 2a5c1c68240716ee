"""The part of `make install` and `make uninstall` that changes the system.

    as_root.py package FILE.deb [--try-first]
    as_root.py private FOLDER [--try-first]
    as_root.py uninstall --remove|--purge

It runs the clone's own code on the standard library alone, since the installed copy may have lost its Python.
"""

import os
import shutil
import subprocess
import sys
import types
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path

# The clone's top folder is the package.
sys.modules["spinwise"] = types.ModuleType("spinwise")
sys.modules["spinwise"].__path__ = [str(Path(__file__).resolve().parents[1])]

from spinwise.admin import install, ownership  # noqa: E402
from spinwise.admin.install import PRIVATE_LIBRARIES, PRIVATE_PROGRAM  # noqa: E402
from spinwise.daemon.host.dirs import DEFAULT_CONFIG, DRY_RUN_VARIABLE  # noqa: E402
from spinwise.learner.errors import BadInput  # noqa: E402

PREFIX = Path("/usr/local")
# The folders that only spinwise uses. Its other files lie among other programs', and are listed in MANIFEST.
OWN_FOLDERS = (PRIVATE_LIBRARIES, PREFIX / "libexec/spinwise", PREFIX / "share/doc/spinwise")
MANIFEST = PRIVATE_LIBRARIES / "installed-files"
# cron looks for programs only in /usr/bin and /bin.
PACKAGED_PROGRAM = Path("/usr/bin/spinwise")
# Where the program has been on this machine, one path a line. A crontab may name any of them.
EARLIER_PATHS = DEFAULT_CONFIG.with_name("earlier-paths")
PIP_PATHS = (Path("/opt/spinwise/bin/spinwise"), Path("/opt/pipx/venvs/spinwise/bin/spinwise"))
# It tells the package's scripts that another kind of installation is being swapped in or out.
REPLACING = {"SPINWISE_REPLACING": "1"}


def install_package(package: Path, try_first: bool) -> None:
    install.refuse_foreign_units()
    paths, replacing = program_paths(), install.DROP_IN.exists()
    off = install.switched_off()
    variables = {DRY_RUN_VARIABLE: str(int(try_first))} | (REPLACING if replacing else {})
    flags = ("--yes", "--quiet", "--reinstall", "--no-install-recommends", "--no-remove")
    run("apt-get", "install", *flags, package, **variables)
    link(paths, PACKAGED_PROGRAM)
    remove_private_files()
    if replacing:
        show(install.hand_over_to_package(off))
    elif not install.systemd_runs():
        print(install.NOT_STARTED)


def install_private(built: Path, try_first: bool) -> None:
    install.refuse_foreign_units()
    if install.PACKAGED_UNIT.exists() and package_state() != "installed":
        raise BadInput(f"{install.PACKAGED_UNIT}: a package already provides the service. Remove that package first.")
    places = [Path(sys.executable), *(folder.parent for folder in (*OWN_FOLDERS[:2], PRIVATE_PROGRAM))]
    standard_library = Path(os.__file__).parent
    if fault := next(chain(ownership.faults_on_the_way(places), ownership.faults([standard_library])), None):
        raise BadInput(f"{fault}. The service has raw access to disks, so only root may be able to change its code.")
    refuse_foreign_private_files()
    paths = program_paths()
    copy_private_files(built)
    link(paths, PRIVATE_PROGRAM)
    if package_state() == "installed":
        run("dpkg", "--remove", "spinwise", **REPLACING)
    try:
        link_one(PACKAGED_PROGRAM, PRIVATE_PROGRAM)
    except OSError as error:
        print(f"{PACKAGED_PROGRAM}: {error.strerror}. In a crontab, call it as {PRIVATE_PROGRAM}.")
    run(PRIVATE_PROGRAM, "install", *(["--try-first"] if try_first else []))


def uninstall(purge: bool) -> None:
    state, from_pip = package_state(), install.set_up_program()
    names_its_callers = Path("/usr/share/spinwise/callers.sh").exists()
    if state == "installed" or (state and purge):
        run("dpkg", "--purge" if purge else "--remove", "spinwise")
    links = earlier_paths()
    if purge:
        EARLIER_PATHS.unlink(missing_ok=True)
    show(install.uninstall(purge))
    remove_private_files()
    for path in (*links, PACKAGED_PROGRAM):
        if is_our_link(path):
            path.unlink()
    if not names_its_callers:
        show(install.callers())
    if from_pip and from_pip.exists():
        print(f"The service is removed. {from_pip} came from pip or pipx, and is left for that to remove.")
    else:
        print("spinwise is removed.")
    if purge:
        print("Its log and settings are deleted.")
    else:
        print("The log in /var/lib/spinwise and the settings in /etc/spinwise are kept.")
        print("`make uninstall PURGE=1` deletes them.")


def refuse_foreign_private_files() -> None:
    """A private installation replaces these, so each must be from an earlier installation."""
    foreign = [PRIVATE_LIBRARIES] if PRIVATE_LIBRARIES.exists() and not MANIFEST.exists() else []
    if is_owners_program(PRIVATE_PROGRAM):
        foreign.append(PRIVATE_PROGRAM)
    if foreign:
        raise BadInput(f"{foreign[0]}: spinwise did not put this here. Move it away, and run make again.")


def is_owners_program(path: Path) -> bool:
    """True for a file that is neither a link, nor from `make install`, nor the script that pip writes."""
    if path.is_symlink() or not path.exists() or path in lines_of(MANIFEST):
        return False
    return b"from spinwise.cli.main import main" not in path.read_bytes()


def copy_private_files(built: Path) -> None:
    """The libraries are copied beside the old ones and then swapped in, so that a full disk spoils nothing."""
    new, old = (PRIVATE_LIBRARIES.with_name(f".spinwise-install.{age}") for age in ("new", "old"))
    libraries = built / PRIVATE_LIBRARIES.relative_to("/")
    others = {
        Path("/", file.relative_to(built)): file
        for file in built.rglob("*")
        if not file.is_dir() and not file.is_relative_to(libraries)
    }
    remove_folders(new, old)
    new.parent.mkdir(parents=True, exist_ok=True)
    # The bytecode is valid only with the times of its source. Owners and security labels are not taken over.
    run("cp", "--recursive", "--preserve=timestamps", libraries, new)
    (new / MANIFEST.name).write_text("".join(f"{path}\n" for path in others))
    outdated = set(lines_of(MANIFEST)) - others.keys()
    if PRIVATE_LIBRARIES.exists():
        PRIVATE_LIBRARIES.rename(old)
    new.rename(PRIVATE_LIBRARIES)
    for path, file in others.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        beside = path.with_name(f".{path.name}.new")
        run("cp", "--no-dereference", "--remove-destination", file, beside)
        beside.replace(path)
    for path in outdated:
        path.unlink(missing_ok=True)
    remove_folders(old)


def remove_private_files() -> None:
    if MANIFEST.exists():
        for path in lines_of(MANIFEST):
            if not is_our_link(path):  # It leads to the package that has taken over.
                path.unlink(missing_ok=True)
        remove_folders(*OWN_FOLDERS)


def program_paths() -> list[Path]:
    """Each path by which the program can be called now, or could before it was removed."""
    found = [path for path in (install.set_up_program(), *PIP_PATHS, PRIVATE_PROGRAM) if path and os.path.lexists(path)]
    return [path for path in dict.fromkeys([*earlier_paths(), *found]) if not is_owners_program(path)]


def earlier_paths() -> list[Path]:
    return lines_of(EARLIER_PATHS)


def link(paths: list[Path], program: Path) -> None:
    """Has each of those paths lead to the new program."""
    paths = [path for path in paths if path not in (program, PACKAGED_PROGRAM)]
    if paths:
        EARLIER_PATHS.parent.mkdir(exist_ok=True)
        EARLIER_PATHS.write_text("".join(f"{path}\n" for path in paths))
    for path in paths:
        link_one(path, program)
        if path in PIP_PATHS:
            empty_environment(path.parents[1])
        print(f"{path} now leads to {program}, so a crontab that names it goes on working.")
        if "pipx" in path.parts:
            print(f"pipx will call {path.parents[1]} broken. Delete it once no job names it, and do not reinstall it.")


def link_one(path: Path, program: Path) -> None:
    """In one step, since cron may call it at any moment."""
    path.parent.mkdir(parents=True, exist_ok=True)
    beside = path.with_name(f".{path.name}.new")
    beside.unlink(missing_ok=True)
    beside.symlink_to(program)
    beside.replace(path)


def is_our_link(path: Path) -> bool:
    return path.is_symlink() and path.readlink() in (PACKAGED_PROGRAM, PRIVATE_PROGRAM)


def empty_environment(folder: Path) -> None:
    """Removes what venv and pip put there for an earlier release. Whatever else the owner keeps there stays."""
    if not (folder / "pyvenv.cfg").exists():
        return
    for path in (folder / "bin").iterdir():
        leads_to_python = path.is_symlink() and path.readlink().name.startswith("python")
        if leads_to_python or path.stem.lower() == "activate" or was_written_by_pip(path, folder):
            path.unlink()
    remove_folders(*folder.glob("lib/python3*"), *folder.glob("include/python3*"), folder / "share/man")
    for name in ("pyvenv.cfg", "pipx_metadata.json"):
        (folder / name).unlink(missing_ok=True)
    if (folder / "lib64").is_symlink():
        (folder / "lib64").unlink()
    for name in ("lib", "include", "share"):
        with suppress(OSError):
            (folder / name).rmdir()


def was_written_by_pip(program: Path, environment: Path) -> bool:
    records = environment.glob("lib/python3*/site-packages/*.dist-info/RECORD")
    entry = f"../../../bin/{program.name},".encode()
    return not program.is_symlink() and any(entry in record.read_bytes() for record in records)


def package_state() -> str | None:
    """What dpkg has of spinwise: "installed", "config-files" after a removal, or None."""
    if not shutil.which("dpkg-query"):
        return None
    query = ["dpkg-query", "--show", "--showformat", "${db:Status-Status}", "spinwise"]
    state = subprocess.run(query, capture_output=True, text=True, check=False).stdout
    if state in ("", "not-installed"):
        return None
    return state if state == "config-files" else "installed"


def lines_of(path: Path) -> list[Path]:
    return [Path(line) for line in path.read_text().splitlines() if line.startswith("/")] if path.exists() else []


def remove_folders(*folders: Path) -> None:
    run("rm", "--recursive", "--force", "--one-file-system", "--", *folders)


def run(*command: str | Path, **variables: str) -> None:
    sys.stdout.flush()
    if subprocess.run(command, env=os.environ | variables, check=False).returncode != 0:
        raise BadInput(f"`{command[0]}` failed, for the reason above. Mend that, and run make again.")


def show(lines: Iterable[str]) -> None:
    for line in lines:
        print(line)


def main(words: list[str]) -> None:
    os.umask(0o022)
    os.environ["PATH"] = install.SYSTEM_PATH
    match words:
        case ["package", file, *flags]:
            install_package(Path(file), "--try-first" in flags)
        case ["private", folder, *flags]:
            install_private(Path(folder), "--try-first" in flags)
        case ["uninstall", "--remove" | "--purge" as how]:
            uninstall(purge=how == "--purge")
        case _:
            raise BadInput(__doc__)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (BadInput, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
