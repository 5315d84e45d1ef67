"""Edits that the user spells out, as with patchelf."""

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cuwheel.binary import change as changes
from cuwheel.binary import elf, pe
from cuwheel.binary.change import Change
from cuwheel.binary.edit import edit, refuse_signed
from cuwheel.binary.facts import Binary
from cuwheel.errors import InputError
from cuwheel.patch.plan import Plan
from cuwheel.results import Edit, WheelResult
from cuwheel.storage.cache import Cache
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.rewrite import copy_file, destination_for

REASON = "asked for"
_DLL = re.compile(r'(?!.*[<>:"/|?*\\])[ -~]{1,255}')
_FUNCTION = re.compile(r"#[1-9]\d{0,3}|[^\W\d][\w@?$]*|\?[\w@?$]+", re.ASCII)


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
                plan.binaries[member] = self._for(wheel.binaries[member], member)
                plan.because(member, REASON)
        return plan

    def edit_file(self, path: Path, folder: Path, cache: Cache, drop_signature: bool, dry_run: bool) -> WheelResult:
        with path.open("rb") as stream:
            binary = (pe.read if stream.read(2) == pe.MAGIC else elf.read)(stream)
        if binary is None or binary.defects:
            raise InputError(
                f"{path} cannot be edited: {binary.defects[0] if binary else 'it is not dynamically linked'}"
            )
        change, destination = self._for(binary, str(path)), destination_for(path, folder, path.name)
        refuse_signed({str(path): binary}, {str(path): change}, drop_signature)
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

    def _for(self, binary: Binary, name: str) -> Change:
        if binary.format != "pe":
            return replace(self.change, clear_stack=self.change.clear_stack and binary.executable_stack)
        return _for_windows(self.change, binary, name)


def _for_windows(change: Change, binary: Binary, name: str) -> Change:
    """A DLL to add may name the function to import from it, as in `other.dll!function`."""
    if change.search_path is not None or change.clear_stack:
        flag = "--clear-execstack" if change.clear_stack else "--set-runpath" if change.runpath else "--set-rpath"
        cure = "leave it out" if change.clear_stack else "without explicit edits, patch adds a loader in its place"
        raise InputError(f"{flag} is for ELF files, and {name} is a Windows binary; {cure}")
    added = [text.partition("!") for text in change.add]
    for dll in (*(dll for dll, _, _ in added), *change.rename.values()):
        if not _DLL.fullmatch(dll):
            raise InputError(f"{name} cannot need {dll!r}: give a DLL's name in ASCII, with no folder")
    for dll, mark, function in added:
        if mark and not _FUNCTION.fullmatch(function):
            raise InputError(
                f"{name} cannot import {function!r} from {dll}: give a function's name, or an ordinal as #7"
            )
    for group in binary.delayed:
        if group.library.lower() in map(str.lower, change.remove):
            raise InputError(f"{name} loads {group.library} by a delay import, which can be replaced but not removed")
    anchors = {dll: function for dll, mark, function in added if mark}
    return replace(change, add=tuple(dll for dll, _, _ in added), anchors=anchors)
