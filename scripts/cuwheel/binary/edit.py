"""Apply a `Change` to an ELF or PE file and verify the result, or fail.

A `Change` is a set of edits, such as a new search path, and a `Binary` is what was read from a file.
"""

from collections.abc import Mapping
from pathlib import Path

from cuwheel.binary.change import Change
from cuwheel.binary.difference import FileDifference
from cuwheel.binary.elf import editor as elf_editor
from cuwheel.binary.facts import Binary, BinaryFormat
from cuwheel.binary.pe import editor as pe_editor
from cuwheel.binary.source import DamagedBinaryError
from cuwheel.errors import InputError, StepError


def edit_binary(path: Path, before: Binary, change: Change, name: str) -> FileDifference:
    """Edit the file at `path`, which `before` describes, and return which of its bytes changed.

    `path` must be a scratch copy, since a failure may leave it broken. `name` is what errors call the binary.

    Raise StepError, which blames the wheel, if the edit cannot be made safely.
    """
    try:
        return _edit_and_verify(path, before, change)
    except DamagedBinaryError as error:
        raise StepError(f"{name} cannot be edited safely, so nothing was written: {error}") from None


def refuse_signed(binaries: Mapping[str, Binary], changes: Mapping[str, Change], drop_signature: bool) -> None:
    """Raise if a change would void a signature without the user's consent. `edit_binary` does not check that."""
    if drop_signature:
        return
    for name, change in changes.items():
        binary = binaries[name]
        if binary.signed and not change.apply_to(binary).signed:  # `apply_to` only predicts, and writes nothing
            raise InputError(
                f"{name} is signed, and an edit would void that; give --drop-signature, then sign it again"
            )


def _edit_and_verify(path: Path, before: Binary, change: Change) -> FileDifference:
    if before.defects:
        raise DamagedBinaryError(before.defects[0])
    if before.format == BinaryFormat.PE:
        difference, problems = pe_editor.edit(path, before, change)
    else:
        difference, problems = elf_editor.edit(path, before, change)
    if problems:
        raise DamagedBinaryError(f"after the edit, {problems[0]}")
    return difference
