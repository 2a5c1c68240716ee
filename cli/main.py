"""The entry point. It imports click only once the command is known to be neither `is-awake` nor `status`."""

import io
import os
import sys

from spinwise.cli import quick
from spinwise.learner.errors import BadInput


def main() -> None:
    # The arrays are small, and each BLAS thread costs the service memory. This must come before numpy's import.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # A disk's label or a program's name may have letters that the locale lacks. Those are spelled out, as on stderr.
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            _dispatch(sys.argv[1:])
        finally:
            if sys.stdout is not None:
                sys.stdout.flush()  # or a full device would show only as Python exits
    except BadInput as error:
        _fail(str(error))
    except OSError as error:
        where = "" if error.filename is None else f"{error.filename}: "
        _fail(f"{where}{error.strerror or error}")


def _dispatch(words: list[str]) -> None:
    if (status := quick.answer(words)) is not None:
        raise SystemExit(status)
    if words[:1] == ["helper"]:  # it stays in memory, and so does without click too
        from spinwise.admin import helper

        return helper.main(words[1:])
    if words[:1] == ["listings"]:  # and so does this
        from spinwise.admin.listings import keeper

        return keeper.main(words[1:])
    from spinwise.cli.commands import spinwise

    spinwise(prog_name="spinwise")


def _fail(message: str) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # what could not be written is not tried again
    quick.warn(message, "Error")
    raise SystemExit(2)
