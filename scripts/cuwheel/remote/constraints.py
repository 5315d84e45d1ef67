"""A pip constraints file."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from cuwheel.errors import InputError
from cuwheel.util.redaction import redact
from cuwheel.util.text import read_text

_NESTED = re.compile(r"(?:-[cr]|--constraint|--requirement)(?:\s*=\s*|\s*)(.+)")


def requirements(lines: Iterable[str]) -> list[Requirement]:
    return [Requirement(line) for line in lines if not line.startswith("-")]


def read(path: Path, within: tuple[Path, ...] = ()) -> list[str]:
    """Its constraints and its options, one to a line, with those of the files that it names by -c or -r."""
    found, pending = [], ""
    for number, line in enumerate([*read_text(path).splitlines(), ""], 1):
        pending += re.sub(r"(^|\s)#.*", "", line).rstrip()
        if pending.endswith("\\"):
            pending = pending[:-1]
            continue
        entry, pending, where = re.sub(r"\s--hash\b.*", "", pending).strip(), "", f"{path}, line {number}"
        if nested := _NESTED.fullmatch(entry):
            found += _nested(nested[1].strip("\"'"), where, (*within, path))
        elif entry:
            found.append(entry if entry.startswith("-") else _checked(entry, where))
    return found


def _nested(name: str, where: str, within: tuple[Path, ...]) -> list[str]:
    path = within[-1].parent / name
    if "://" in name or "\0" in name or not os.path.isfile(path):
        raise InputError(f"{where}: {redact(name)} is not a file")
    if any(path.samefile(outer) for outer in within):
        raise InputError(f"{where}: {name} is already being read, so the files name each other in a circle")
    return read(path, within)


def _checked(entry: str, where: str) -> str:
    try:
        Requirement(entry)
    except (InvalidRequirement, RecursionError):
        shown = redact(entry)
        raise InputError(f"{where}: {shown!r} is not a constraint; write one on each line, as torch==2.5.1") from None
    return entry
