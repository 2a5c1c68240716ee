"""The branches of a mergerfs pool, as fstab writes them. Parsing only: no path is looked at."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

_WILDCARD = re.compile(r"[*?[]")
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


def branches_of(source: str) -> list[str]:
    """Each branch without its mode, such as `=NC`, and with `{a,b}` written out."""
    return [each for branch in source.split(":") if branch for each in _without_braces(branch.partition("=")[0])]


def split_glob(branch: str) -> tuple[str, list[str]]:
    """The folder before the branch's first wildcard, and the names from there on, of which a plain branch has none."""
    names = [name for name in branch.split("/") if name]
    first = next((place for place, name in enumerate(names) if _WILDCARD.search(name)), len(names))
    return "/" + "/".join(names[:first]), names[first:]


def matching(folder: str, patterns: list[str], paths: Iterable[str]) -> list[str]:
    """The paths in the folder whose names match the patterns, or as many of the patterns as the path has names.

    `/mnt/hdd/one` counts as a match for `/mnt/hdd/*/media`. Only a look at that disk could show that it has no `media`.
    """
    prefix, found = folder.rstrip("/") + "/", []
    for path in paths:
        names = path.removeprefix(prefix).split("/")
        is_in_folder = path.startswith(prefix) and path != prefix
        if is_in_folder and len(names) <= len(patterns) and all(map(fnmatchcase, names, patterns)):
            found.append(path)
    return found


def _without_braces(branch: str) -> list[str]:
    if not (found := _BRACES.search(branch)):
        return [branch]
    before, after = branch[: found.start()], branch[found.end() :]
    return [each for choice in found[1].split(",") for each in _without_braces(before + choice + after)]
