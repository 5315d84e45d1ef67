"""Read a pip constraints file, with the files that it includes."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from cuwheel.errors import InputError
from cuwheel.util.redaction import redact
from cuwheel.util.text import read_text

_INCLUDE = re.compile(r"(?:-[cr]|--constraint|--requirement)(?:\s*=\s*|\s*)(?P<file>.+)")
_COMMENT = re.compile(r"(^|\s)#.*")
_HASHES = re.compile(r"\s--hash\b.*")


def requirements(lines: Iterable[str]) -> list[Requirement]:
    """Return the requirements among the lines that `read` gives, without the options."""
    return [Requirement(line) for line in lines if not line.startswith("-")]


def read(path: Path, included_by: tuple[Path, ...] = ()) -> list[str]:
    """Return a file's constraints and options, one to a line, including the files that it names by -c or -r."""
    lines = []
    for number, line in _logical_lines(read_text(path)):
        where = f"{path}, line {number}"
        if include := _INCLUDE.fullmatch(line):
            lines += _read_included(include["file"].strip("\"'"), where, (*included_by, path))
            continue
        if not line.startswith("-"):
            _validate(line, where)
        lines.append(line)
    return lines


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each entry with the number of its last line. Lines that end in a backslash are joined to the next."""
    entry = ""
    for number, line in enumerate([*text.splitlines(), ""], start=1):  # "" flushes a final continued line
        entry += _COMMENT.sub("", line).rstrip()
        if entry.endswith("\\"):
            entry = entry.removesuffix("\\")
            continue
        entry = _HASHES.sub("", entry).strip()
        if entry:
            yield number, entry
        entry = ""


def _read_included(name: str, where: str, included_by: tuple[Path, ...]) -> list[str]:
    path = included_by[-1].parent / name
    if "://" in name or "\0" in name or not os.path.isfile(path):
        raise InputError(f"{where}: {redact(name)} is not a file")
    if any(path.samefile(outer) for outer in included_by):
        raise InputError(f"{where}: {name} is already being read, so the files name each other in a circle")
    return read(path, included_by)


def _validate(line: str, where: str) -> None:
    try:
        Requirement(line)
    except (InvalidRequirement, RecursionError):
        advice = "write one on each line, as torch==2.5.1"
        raise InputError(f"{where}: {redact(line)!r} is not a constraint; {advice}") from None
