"""Read an ELF file's dynamic symbols, and group them by symbol version.

An `ElfLayout` gives access to the file's tables. A `Symbols` is a group of names that share one version.
"""

from collections import defaultdict
from typing import Any, NamedTuple

from cuwheel.binary.elf.constants import DT_VERSYM, STB_GNU_UNIQUE, STB_LOCAL, STB_WEAK, VER_NDX_GLOBAL, VERSYM_HIDDEN
from cuwheel.binary.elf.layout import ElfLayout
from cuwheel.binary.facts import Symbols

_LONG_NAME = 256  # only longer names count towards the layout's limit on text read from a damaged file


class DynamicSymbols(NamedTuple):
    """What an ELF file imports and exports."""

    imports: tuple[Symbols, ...]
    exports: tuple[Symbols, ...]
    imports_dlopen: bool
    unique_locale_ids: int  # exports such as std::num_put<char>::id, of which a process has only one


def read(layout: ElfLayout) -> DynamicSymbols:
    """Return the file's global and weak symbols."""
    symbols = layout.symbols
    versions = _version_numbers(layout, len(symbols))
    imported: dict[tuple[int, bool], list[bytes]] = defaultdict(list)  # by version number, and whether they are weak
    exported: dict[int, list[bytes]] = defaultdict(list)  # by version number, with its VERSYM_HIDDEN bit
    imports_dlopen = False
    unique_locale_ids = 0
    strings = layout.strings
    # This runs for each of up to 100,000 symbols, so the usual path calls no helper and decodes no name.
    for number, ((name_offset, info, section_number), (version,)) in enumerate(zip(symbols, versions, strict=True)):
        binding = info >> 4  # the upper four bits of st_info
        if not name_offset or binding == STB_LOCAL:
            continue
        name = strings[name_offset : strings.find(b"\0", name_offset)]
        if len(name) > _LONG_NAME:
            layout.charge(len(name))
        if section_number:  # the symbol is defined in this file
            exported[version or VER_NDX_GLOBAL].append(name)
            # These are the two ends of the mangled name of a `std::...::id`.
            if binding == STB_GNU_UNIQUE and name.startswith(b"_ZNSt") and name.endswith(b"2idE"):
                unique_locale_ids += 1
            continue
        if name == b"dlopen":
            imports_dlopen = True
        # A linker can leave an import in the table after it has dropped the code that used it. That counts as weak.
        is_weak = binding == STB_WEAK or number not in layout.relocated_symbols
        imported[max(version & ~VERSYM_HIDDEN, VER_NDX_GLOBAL), is_weak].append(name)
    imports = _import_groups(layout, imported)
    return DynamicSymbols(imports, _export_groups(layout, exported), imports_dlopen, unique_locale_ids)


def _version_numbers(layout: ElfLayout, symbol_count: int) -> list[tuple[Any, ...]]:
    """Return each symbol's version number, as a tuple of one."""
    if DT_VERSYM not in layout.tags:
        return [(VER_NDX_GLOBAL,)] * symbol_count
    return layout.source.table("<H", layout.table_offset(DT_VERSYM), symbol_count, "symbol versions")


def _import_groups(layout: ElfLayout, imported: dict[tuple[int, bool], list[bytes]]) -> tuple[Symbols, ...]:
    required = {}
    for requirement in layout.version_requirements():
        version = layout.string(requirement.version_name)
        library = layout.string(requirement.library_name)
        required[requirement.number] = (version, library)
    groups = []
    for (number, is_weak), names in sorted(imported.items()):
        version, library = required.get(number, ("", ""))
        groups.append(Symbols(_as_lines(names), version=version, library=library, weak=is_weak))
    return tuple(groups)


def _export_groups(layout: ElfLayout, exported: dict[int, list[bytes]]) -> tuple[Symbols, ...]:
    defined = {}
    for definition in layout.version_definitions():
        if not definition.is_base:  # the base definition names the file itself, and is no version
            defined[definition.number] = layout.string(definition.names[0])
    groups = []
    for number, names in sorted(exported.items()):
        version = defined.get(number & ~VERSYM_HIDDEN, "")
        groups.append(Symbols(_as_lines(names), version=version, hidden=bool(number & VERSYM_HIDDEN)))
    return tuple(groups)


def _as_lines(names: list[bytes]) -> str:
    return b"\n".join(names).decode("utf-8", "surrogateescape")
