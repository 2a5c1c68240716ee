"""The installed program's two scripts, which run a job whatever has become of Python and the libraries."""

import subprocess
import sys
from pathlib import Path

import pytest

PACKAGING = Path(__file__).parents[2] / "packaging"
JOBS = ["when-awake --at-latest 1h /no/disk", "hold /no/disk"]


def lay_out(prefix, python=sys.executable, flags=""):
    """With -IBS, Python finds no library of the tests' environment."""
    for source, name in {"launcher.sh.in": "bin/spinwise", "start.py.in": "libexec/spinwise/spinwise"}.items():
        text = (PACKAGING / source).read_text().replace(" -IBS", flags).replace("${PYTHON}", python)
        (prefix / name).parent.mkdir(parents=True)
        (prefix / name).write_text(text.replace("${PREFIX}", str(prefix)).replace("${LIBRARIES}", str(prefix)))
        (prefix / name).chmod(0o755)
    return prefix / "bin/spinwise"


@pytest.fixture(params=[{"python": "/gone/python3.11"}, {"flags": " -IBS"}], ids=["no Python", "no libraries"])
def broken(request, tmp_path):
    return lay_out(tmp_path, **request.param)


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


@pytest.mark.parametrize("words", JOBS)
def test_a_job_runs_with_its_own_arguments_input_and_status(broken, words):
    job = ["sh", "-c", 'cat; printf "[%s]" "$@"; env | grep SPINWISE; exit 7', "-", "a b", "--", "*"]
    done = run(broken, *words.split(), "--", *job, input="in")
    assert (done.returncode, done.stdout) == (7, "in[a b][--][*]")
    assert "make install" in done.stderr


def test_a_job_runs_though_the_warning_cannot_be_written(broken):
    assert run("sh", "-c", f"{broken} hold --all -- echo ran 2> /dev/full").stdout == "ran\n"


@pytest.mark.parametrize(("words", "status"), [("status", 2), ("run", 2), ("hold --all --", 2), ("is-awake /", 3)])
def test_any_other_command_says_to_install_again(broken, words, status):
    done = run(broken, *words.split())
    assert done.returncode == status
    assert "Install it again: run `make install`" in done.stderr


@pytest.mark.parametrize("words", JOBS)
def test_the_shell_leaves_no_mark_on_a_jobs_environment(tmp_path, words):
    given = {"PATH": "/usr/bin:/bin", "odd.name": "two\nlines", "PWD": "/elsewhere", "IFS": "x"}
    dirs = ("--state-dir", tmp_path, "--runtime-dir", tmp_path)
    done = run(lay_out(tmp_path), *words.split(), *dirs, "--", "env", "-0", env=given)
    assert "cannot start" not in done.stderr
    assert done.stdout.split("\0")[:-1] == [f"{name}={value}" for name, value in given.items()]


def test_a_job_runs_with_an_environment_too_large_to_copy(tmp_path):
    given = {"PATH": "/usr/bin:/bin", "A": "a" * 100_000, "B": "b" * 100_000}
    done = run(lay_out(tmp_path), "hold", "/no/disk", "--runtime-dir", tmp_path, "--", "printenv", "B", env=given)
    assert done.stdout.strip() == given["B"]


def test_what_make_runs_as_root_needs_no_library():
    done = run(sys.executable, "-IBS", PACKAGING / "as_root.py")
    assert (done.returncode, "as_root.py package FILE.deb" in done.stderr) == (2, True), done.stderr
