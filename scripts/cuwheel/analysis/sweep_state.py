"""Read and write a sweep's state: the JSON file in which it keeps what it found, for the next sweep to compare with.

A sweep is a scheduled check of wheels against the newest releases of their dependencies. It makes one entry, a
`Swept`, for each wheel in each "cell", a combination of system, CUDA and Python.
"""

import json
from collections.abc import Sequence
from pathlib import Path

from cuwheel.errors import InputError
from cuwheel.results.matrix import Swept
from cuwheel.storage.files import atomic_write
from cuwheel.storage.locks import locked_with_temporary_file
from cuwheel.util import serialize
from cuwheel.util.redaction import redact
from cuwheel.util.text import read_text

_SCHEMA = 1


def read_state(path: Path) -> list[Swept]:
    """Return the entries of a state file, or [] if it does not exist. A sweep's JSON report is accepted too."""
    if not path.exists():
        return []
    try:
        state = json.loads(read_text(path))
        if state["schema"] != _SCHEMA:
            raise InputError(f"{path} has schema {state['schema']!r:.20}; a later cuwheel wrote it")
        return serialize.load(list[Swept], state["sweep"])
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is not a sweep's state; name another file, or remove it to start anew") from None


def replace_cell(path: Path, cell: str, entries: Sequence[Swept]) -> None:
    """Replace the entries of one cell, and keep all others, also those that a parallel sweep has written meanwhile."""
    path = path.resolve()
    with locked_with_temporary_file(path.with_name(f".{path.name}.lock")):
        of_other_cells = [entry for entry in read_state(path) if entry.cell != cell]
        write_state(path, [*of_other_cells, *entries])


def write_state(path: Path, entries: Sequence[Swept]) -> None:
    """Replace a state file. Passwords are left out, since the file is uploaded as an artifact."""
    state = {"schema": _SCHEMA, "sweep": serialize.dump(entries)}
    text = redact(json.dumps(state, indent=1))
    with atomic_write(path.resolve()) as stream:  # a link to a shared state must stay a link
        stream.write(text.encode())
