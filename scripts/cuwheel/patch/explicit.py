"""Read and validate explicit edits: the edits that the user requests with flags such as --set-rpath, as in patchelf.

A `Change` is the set of edits to one binary. Its `add`, `remove` and `rename` act on the libraries that the binary
links, and its `runpath` is a switch that writes `search_path` as DT_RUNPATH instead of DT_RPATH. A `Binary` and a
`WheelFacts` hold what was read from a binary and from a wheel. A member is a file's path in the wheel.
"""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cuwheel.binary.change import Change
from cuwheel.binary.facts import Binary, BinaryFormat
from cuwheel.errors import InputError
from cuwheel.patch.edit_plan import EditPlan
from cuwheel.wheel.facts import WheelFacts

EXPLICIT_REASON = "asked for"  # what a report gives as the reason for such an edit

_DLL_NAME = re.compile(r'(?!.*[<>:"/|?*\\])[ -~]{1,255}')  # printable ASCII, less what Windows forbids in a file name
# An ordinal such as `#7`, a C name, or a C++ name as MSVC mangles it.
_FUNCTION_NAME = re.compile(r"#[1-9]\d{0,3}|[^\W\d][\w@?$]*|\?[\w@?$]+", re.ASCII)


@dataclass(frozen=True)
class ExplicitEdits:
    """One change, and the binaries to make it to."""

    change: Change
    patterns: tuple[str, ...] = ()  # globs for the paths or names of a wheel's binaries; () means all binaries

    @classmethod
    def from_flags(cls, flags: Mapping[str, Any]) -> "ExplicitEdits | None":
        """Read the command line's flags. Return None if they ask for no explicit edit."""
        change = Change(
            search_path=_parse_search_path(flags["set_rpath"], flags["set_runpath"]),
            runpath=flags["set_runpath"] is not None,
            add=tuple(flags["add_needed"] or ()),
            remove=tuple(flags["remove_needed"] or ()),
            rename=dict(flags["replace_needed"] or ()),
            clear_stack=bool(flags["clear_execstack"]),
        )
        if "" in change.add or "" in change.rename.values():
            raise InputError("a needed library cannot have an empty name")
        patterns = tuple(flags["binary"] or ())
        if change != Change():
            return cls(change, patterns)
        if patterns:
            raise InputError("--binary limits explicit edits such as --set-rpath, and none was given")
        return None

    def plan_for(self, wheel: WheelFacts) -> EditPlan:
        """Return the plan that makes the change to each of the wheel's binaries that a pattern matches."""
        # A plan holds the change to each member, and the reasons that the report gives.
        plan = EditPlan.empty(wheel)
        for pattern in self.patterns or ("*",):
            for member in wheel.find_binaries(pattern):
                plan.changes[member] = self.change_for(wheel.binaries[member], member)
                plan.add_reason(member, EXPLICIT_REASON)
        return plan

    def change_for(self, binary: Binary, name: str) -> Change:
        """Return the change as it applies to one binary, or raise if it cannot. `name` names the binary in errors."""
        if binary.format == BinaryFormat.PE:
            return _change_for_pe(self.change, binary, name)
        return replace(self.change, clear_stack=self.change.clear_stack and binary.executable_stack)

    def describe_unused(self, binaries: Sequence[Binary]) -> Iterator[str]:
        """Yield a warning for each library to remove or replace that none of the edited binaries needs."""
        flags_by_library = dict.fromkeys(self.change.remove, "--remove-needed")
        flags_by_library |= dict.fromkeys(self.change.rename, "--replace-needed")
        needed = sorted({name for binary in binaries for name in _list_needed(binary)})
        for library, flag in flags_by_library.items():
            if any(_needs(binary, library) for binary in binaries):
                continue
            warning = f"{flag} {library} has no effect, since no binary"
            if self.patterns:
                warning += " that --binary matches"
            warning += " needs it"
            if close_matches := difflib.get_close_matches(library, needed, n=1):
                warning += f"; did you mean {close_matches[0]}?"
            yield warning


def _list_needed(binary: Binary) -> list[str]:
    return [*binary.needs, *(group.library for group in binary.delayed)]


def _needs(binary: Binary, library: str) -> bool:
    if binary.format == BinaryFormat.PE:
        return library.lower() in map(str.lower, _list_needed(binary))
    return library in binary.needs


def _parse_search_path(rpath: str | None, runpath: str | None) -> tuple[str, ...] | None:
    """Return the entries of whichever flag was given, or None if neither was. An empty value has no entries."""
    if rpath is not None and runpath is not None:
        raise InputError("give --set-rpath or --set-runpath, not both")
    text = runpath if rpath is None else rpath
    if text is None:
        return None
    if not text:
        return ()
    return tuple(text.split(":"))


def _change_for_pe(change: Change, binary: Binary, name: str) -> Change:
    """Validate a change to a Windows binary, and split each addition such as `other.dll!function` into its parts."""
    _refuse_elf_edits(change, name)
    additions = [addition.partition("!") for addition in change.add]
    added_dlls = tuple(dll for dll, _, _ in additions)
    for dll in (*added_dlls, *change.rename.values()):
        if not _DLL_NAME.fullmatch(dll):
            raise InputError(f"{name} cannot need {dll!r}: give a DLL's name in ASCII, with no folder")

    functions_by_dll = {}
    for dll, separator, function in additions:
        if not separator:
            continue
        if not _FUNCTION_NAME.fullmatch(function):
            raise InputError(
                f"{name} cannot import {function!r} from {dll}: give a function's name, or an ordinal as #7"
            )
        functions_by_dll[dll] = function

    removed_dlls = {dll.lower() for dll in change.remove}
    for group in binary.delayed:  # the imports from each DLL that is loaded only at its first call
        if group.library.lower() in removed_dlls:
            raise InputError(f"{name} loads {group.library} by a delay import, which can be replaced but not removed")
    # Windows loads a DLL only if something is imported from it. `anchors` names the function to import from each.
    return replace(change, add=added_dlls, anchors=functions_by_dll)


def _refuse_elf_edits(change: Change, name: str) -> None:
    """Raise if the change sets something that a Windows binary does not have."""
    if change.clear_stack:
        flag = "--clear-execstack"
        advice = "leave it out"
    elif change.search_path is not None:
        flag = "--set-runpath" if change.runpath else "--set-rpath"
        advice = "without explicit edits, patch adds Python code that finds the DLLs"
    else:
        return
    raise InputError(f"{flag} is for ELF files, and {name} is a Windows binary; {advice}")
