"""Describe an edit to an ELF file's dynamic section or a PE file's imports, and predict its result.

Nothing here touches a file. The function `edit_binary` in binary/edit.py writes a `Change` to disk.

A `Binary` holds the "facts" that were read from a file. Its `needs` are the libraries that it links, and its imports
come in "groups", one for each library or symbol version. A group is a `Symbols`, and `delayed` has the groups that a
DLL imports only at their first call. `version_needs` are the symbol versions that an ELF file asks of each library.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from cuwheel.binary.facts import Binary, BinaryFormat, Symbols

_FIRST_ORDINAL = "#1"  # a DLL's function can be imported by its number, its ordinal, instead of by name


@dataclass(frozen=True)
class Change:
    """The edits to make to one binary."""

    search_path: tuple[str, ...] | None = None  # the new search path; None keeps the old one, and () removes it
    # A switch: write `search_path` as DT_RUNPATH, which ld.so searches after LD_LIBRARY_PATH, and not as DT_RPATH.
    # `Binary.runpath` is a different thing: it holds the folders of a file's DT_RUNPATH, or None.
    runpath: bool = False
    add: tuple[str, ...] = ()  # libraries to start needing
    remove: tuple[str, ...] = ()  # libraries to stop needing
    rename: dict[str, str] = field(default_factory=dict)  # a needed library -> the library to need in its place
    clear_stack: bool = False  # stop asking for an executable stack
    # PE: a DLL in `add` -> the function to import from it, since Windows skips a DLL from which nothing is imported
    anchors: dict[str, str] = field(default_factory=dict)

    def new_name(self, library: str) -> str:
        """Return the name by which a library is needed after the change."""
        return self.rename.get(library, library)

    def new_needs(self, old_needs: tuple[str, ...]) -> tuple[str, ...]:
        """Return the libraries that a binary needs after the change, in order and each once."""
        kept = [self.new_name(library) for library in old_needs if library not in self.remove]
        return tuple(dict.fromkeys((*kept, *self.add)))

    def function_to_import(self, added_dll: str) -> str:
        """Return the function to import from a DLL in `add`. The default is the function with ordinal 1."""
        return self.anchors.get(added_dll, _FIRST_ORDINAL)

    def matching_case_of(self, binary: Binary) -> "Change":
        """Return the change with DLL names spelt as the binary spells them, since Windows ignores their case.

        DLLs that it needs already are dropped from `add`. A change to an ELF file is returned as it is.
        """
        if binary.format != BinaryFormat.PE:
            return self
        imported_dlls = [group.library for group in (*binary.imports, *binary.delayed)]
        lowercase_renames = {old.lower(): new for old, new in self.rename.items()}
        lowercase_removals = {dll.lower() for dll in self.remove}
        without_additions = replace(
            self,
            add=(),
            remove=tuple(dll for dll in binary.needs if dll.lower() in lowercase_removals),
            rename={dll: lowercase_renames[dll.lower()] for dll in imported_dlls if dll.lower() in lowercase_renames},
        )
        already_needed = {dll.lower() for dll in without_additions.new_needs(binary.needs)}
        additions = {dll.lower(): dll for dll in self.add if dll.lower() not in already_needed}
        return replace(without_additions, add=tuple(additions.values()))

    def apply_to(self, binary: Binary) -> Binary:
        """Predict the change's result: return a new `Binary` with the facts that the file would have afterwards.

        Neither the file nor `binary` is modified.
        """
        if binary.format == BinaryFormat.PE:
            return self.matching_case_of(binary)._predict_pe(binary)
        return self._predict_elf(binary)

    def _predict_pe(self, binary: Binary) -> Binary:
        kept = [self._with_new_library(group) for group in binary.imports if group.library not in self.remove]
        added = [Symbols.of([self.function_to_import(dll)], library=dll) for dll in self.add]
        changed = replace(
            binary,
            needs=self.new_needs(binary.needs),
            imports=(*kept, *added),
            delayed=tuple(self._with_new_library(group) for group in binary.delayed),
        )
        keeps_signature = binary.signed and changed == binary  # any real edit voids a code signature
        return replace(changed, signed=keeps_signature)

    def _predict_elf(self, binary: Binary) -> Binary:
        kept_version_needs = [need for need in binary.version_needs if need.library not in self.remove]
        changed = replace(
            binary,
            needs=self.new_needs(binary.needs),
            imports=tuple(self._new_elf_imports(group) for group in binary.imports),
            version_needs=tuple(replace(need, library=self.new_name(need.library)) for need in kept_version_needs),
            executable_stack=binary.executable_stack and not self.clear_stack,
        )
        if self.search_path is None:
            return changed
        new_path = self.search_path or None
        if self.runpath:
            return replace(changed, rpath=None, runpath=new_path)
        return replace(changed, rpath=new_path, runpath=None)

    def _new_elf_imports(self, group: Symbols) -> Symbols:
        """Return a group of imports after the change. Imports from a removed library stay, but lose their version."""
        if group.library in self.remove:
            return replace(group, version="", library="")
        return self._with_new_library(group)

    def _with_new_library(self, group: Symbols) -> Symbols:
        if group.library not in self.rename:
            return group  # the same object, so that its cached `names` are kept
        return replace(group, library=self.rename[group.library])


def describe_change(before: Binary, change: Change) -> Iterator[str]:
    """Yield a phrase for each thing that the change really alters in this binary, such as `need libm.so.6`."""
    after = change.apply_to(before)
    change = change.matching_case_of(before)
    if before.rpath != after.rpath or before.runpath != after.runpath:
        if after.search_path:
            tag = "DT_RUNPATH" if change.runpath else "DT_RPATH"
            yield f"set {tag} to {':'.join(after.search_path)}"
        else:
            yield "remove the search path"
    delay_loaded = {group.library for group in before.delayed}
    for old_name, new_name in change.rename.items():
        is_used = old_name in before.needs or old_name in delay_loaded
        if is_used and old_name != new_name:
            yield f"need {new_name} instead of {old_name}"
    for library in change.add:
        if library not in before.needs:
            yield f"need {library}"
    for library in change.remove:
        if library in before.needs:
            yield f"stop needing {library}"
    if before.executable_stack != after.executable_stack:
        yield "clear the executable stack"
    if before.signed != after.signed:
        yield "drop the signature"
