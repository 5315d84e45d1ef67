"""Make explicit edits, such as --set-rpath, to a bare binary: a library or program that is not in a wheel.

A `Binary` is what was read from an ELF or PE file, and a `Change` is the set of edits to make to it. `edit` writes a
change to a file, `describe` puts it into words, and an `Edit` is one such line of the report.
"""

import shutil
from pathlib import Path

from cuwheel.binary import elf, pe
from cuwheel.binary.change import describe
from cuwheel.binary.edit import edit, refuse_signed
from cuwheel.binary.facts import Binary
from cuwheel.errors import InputError
from cuwheel.patch.explicit import EXPLICIT_REASON, ExplicitEdits
from cuwheel.results import Edit, WheelResult
from cuwheel.storage.cache import Cache
from cuwheel.wheel.rewrite import copy_file, destination_for


def is_binary(path: Path) -> bool:
    """Return whether there is a file at `path` that starts as an ELF or a PE file does."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(elf.MAGIC)).startswith((elf.MAGIC, pe.MAGIC))


def patch_file(
    path: Path, explicit: ExplicitEdits, folder: Path, cache: Cache, drop_signature: bool, dry_run: bool
) -> WheelResult:
    """Write an edited copy of a binary into `folder`. Return its path and its edits, in the form used for wheels.

    The editing happens in the cache's scratch space. With `dry_run`, nothing is written and the path is the original's.
    """
    name = str(path)
    binary = _read_editable_binary(path)
    change = explicit.change_for(binary, name)
    destination = destination_for(path, folder, path.name)
    # Editing voids a Windows code signature, so this raises for a signed file unless `drop_signature` allows that.
    refuse_signed({name: binary}, {name: change}, drop_signature=drop_signature)
    edits = [Edit(path.name, description, EXPLICIT_REASON) for description in describe(binary, change)]
    if dry_run:
        return WheelResult(name, edits=edits)
    with cache.scratch() as scratch:
        scratch_copy = scratch / "binary"
        shutil.copyfile(path, scratch_copy)
        if edits:
            edit(scratch_copy, binary, change, name)
        copy_file(scratch_copy, destination)
    shutil.copymode(path, destination)
    return WheelResult(str(destination), edits=edits)


def _read_editable_binary(path: Path) -> Binary:
    with path.open("rb") as stream:
        is_pe = stream.read(len(pe.MAGIC)) == pe.MAGIC
        binary = pe.read(stream) if is_pe else elf.read(stream)
    if binary is None:
        raise InputError(f"{path} cannot be edited: it is not dynamically linked")
    if binary.defects:
        raise InputError(f"{path} cannot be edited: {binary.defects[0]}")
    return binary
