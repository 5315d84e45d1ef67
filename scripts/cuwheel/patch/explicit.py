"""Edits that the user spells out, as with patchelf."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cuwheel.binary import change as changes
from cuwheel.binary import elf
from cuwheel.binary.change import Change
from cuwheel.binary.edit import edit
from cuwheel.binary.facts import Binary
from cuwheel.cache import Cache
from cuwheel.errors import InputError
from cuwheel.patch.plan import Plan
from cuwheel.results import Edit, WheelResult
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.rewrite import copy_file, destination_for

REASON = "asked for"


@dataclass(frozen=True)
class Explicit:
    change: Change
    patterns: tuple[str, ...] = ()

    @classmethod
    def from_flags(cls, flags: Mapping[str, Any]) -> "Explicit | None":
        if flags["set_rpath"] is not None and flags["set_runpath"] is not None:
            raise InputError("give --set-rpath or --set-runpath, not both")
        path = flags["set_runpath"] if flags["set_rpath"] is None else flags["set_rpath"]
        change = Change(
            search_path=None if path is None else tuple(path.split(":")) if path else (),
            runpath=flags["set_runpath"] is not None,
            add=tuple(flags["add_needed"] or ()),
            remove=tuple(flags["remove_needed"] or ()),
            rename=dict(flags["replace_needed"] or ()),
            clear_stack=bool(flags["clear_execstack"]),
        )
        if "" in (*change.add, *change.rename.values()):
            raise InputError("a needed library cannot have an empty name")
        if change == Change() and flags["binary"]:
            raise InputError("--binary limits explicit edits such as --set-rpath, and none was given")
        return cls(change, tuple(flags["binary"] or ())) if change != Change() else None

    def plan(self, wheel: WheelFacts) -> Plan:
        plan = Plan.empty(wheel)
        for pattern in self.patterns or ("*",):
            for member in wheel.matching(pattern):
                plan.binaries[member] = self._for(wheel.binaries[member])
                plan.because(member, REASON)
        return plan

    def edit_file(self, path: Path, folder: Path, cache: Cache, dry_run: bool) -> WheelResult:
        with path.open("rb") as stream:
            binary = elf.read(stream)
        if binary is None or binary.defects:
            raise InputError(
                f"{path} cannot be edited: {binary.defects[0] if binary else 'it is not dynamically linked'}"
            )
        change, destination = self._for(binary), destination_for(path, folder, path.name)
        edits = [Edit(path.name, text, REASON) for text in changes.describe(binary, change)]
        if dry_run:
            return WheelResult(str(path), edits=edits)
        with cache.scratch() as scratch:
            shutil.copyfile(path, copy := scratch / "binary")
            if edits:
                edit(copy, binary, change, str(path))
            copy_file(copy, destination)
        shutil.copymode(path, destination)
        return WheelResult(str(destination), edits=edits)

    def _for(self, binary: Binary) -> Change:
        return replace(self.change, clear_stack=self.change.clear_stack and binary.executable_stack)


def is_elf(argument: str) -> bool:
    if not Path(argument).is_file():
        return False
    with Path(argument).open("rb") as stream:
        return stream.read(4) == elf.MAGIC
