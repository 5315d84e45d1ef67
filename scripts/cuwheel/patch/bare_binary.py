"""Make explicit edits, such as --set-rpath, to a bare binary: a library or program that is not in a wheel.

A `Binary` is what was read from an ELF or PE file, and a `Change` is the set of edits to make to it. `edit_binary`
writes a change to a file, `describe_change` puts it into words, and an `Edit` is one such line of the report.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path

from cuwheel.binary import elf, pe
from cuwheel.binary.change import Change, describe_change
from cuwheel.binary.edit import edit_binary, refuse_signed
from cuwheel.binary.facts import Binary
from cuwheel.errors import InputError
from cuwheel.patch.explicit import EXPLICIT_REASON, ExplicitEdits
from cuwheel.results import Edit
from cuwheel.storage.cache import Cache
from cuwheel.wheel.rewrite import copy_file


def is_binary(path: Path) -> bool:
    """Return whether there is a file at `path` that starts as an ELF or a PE file does."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(elf.MAGIC)).startswith((elf.MAGIC, pe.MAGIC))


@dataclass(frozen=True)
class BinaryPlan:
    """A bare binary, and the change that is to be made to it."""

    path: Path
    binary: Binary
    change: Change

    def describe_edits(self) -> list[Edit]:
        """Return the report's lines for the change."""
        return [Edit(self.path.name, words, EXPLICIT_REASON) for words in describe_change(self.binary, self.change)]

    def write(self, folder: Path, cache: Cache) -> Path:
        """Write an edited copy into `folder`, and return its path. The editing happens in the cache's scratch space."""
        destination = folder / self.path.name
        with cache.scratch() as scratch:
            scratch_copy = scratch / "binary"
            shutil.copyfile(self.path, scratch_copy)
            # A change that alters nothing has no lines, and the file is then only copied.
            if self.describe_edits():
                edit_binary(scratch_copy, self.binary, self.change, str(self.path))
            copy_file(scratch_copy, destination)
        shutil.copymode(self.path, destination)
        return destination


def plan_file(path: Path, explicit: ExplicitEdits, drop_signature: bool) -> BinaryPlan:
    """Read a binary and return the plan for it, or raise if the edits cannot be made.

    `drop_signature` allows editing a signed Windows binary, which then loses its signature.
    """
    name = str(path)
    binary = _read_editable_binary(path)
    change = explicit.change_for(binary, name)
    # This raises for a signed file that would be edited.
    refuse_signed({name: binary}, {name: change}, drop_signature=drop_signature)
    return BinaryPlan(path, binary, change)


def _read_editable_binary(path: Path) -> Binary:
    with path.open("rb") as stream:
        is_pe = stream.read(len(pe.MAGIC)) == pe.MAGIC
        binary = pe.read(stream) if is_pe else elf.read(stream)
    if binary is None:
        raise InputError(f"{path} cannot be edited: it is not dynamically linked")
    if binary.defects:
        raise InputError(f"{path} cannot be edited: {binary.defects[0]}")
    return binary
