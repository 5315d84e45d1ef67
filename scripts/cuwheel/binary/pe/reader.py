"""Read a Windows DLL or program into a `Binary`: its imports, its exports and its device code.

A function that is imported or exported by ordinal gets a name such as `#7`. An RVA is an address relative to where the
file is loaded.

Device code is CUDA's code for GPUs. It is stored in "fatbins", each of which holds "images" for several GPUs. A "delay
import" is a DLL that is loaded only when one of its functions is first called. `what` names the table that is
being read, for the error if it is damaged.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

from cuwheel.binary import fatbin, numpy_texts
from cuwheel.binary.facts import Binary, BinaryFormat, Forward, Image, Symbols
from cuwheel.binary.pe import constants as pe
from cuwheel.binary.pe.layout import PeLayout
from cuwheel.binary.source import ByteSource, DamagedBinaryError, as_source

# The fields that are read of each structure.
_IMPORT_DESCRIPTOR = "<I8xII"  # the RVAs of the lookup table, the DLL's name and the address table
_DELAY_DESCRIPTOR = "<II8xI12x"  # the attributes, and the RVAs of the DLL's name and the lookup table
_EXPORT_DIRECTORY = "<12x7I"

_DELAY_DESCRIPTOR_HAS_RVAS = 1  # only linkers of the 1990s wrote absolute addresses there
_ORDINAL_MASK = 0xFFFF
_HINT_SIZE = 2  # the bytes before an imported function's name
_FATBIN_SECTION = b".nv_fatb"  # a section's name has at most 8 characters
_RELOCATABLE_FATBIN_SECTION = b"__nv_rel"

_DLL_SUFFIX = b".dll\0"
_DLL_STEM = re.compile(rb"[\w%+.-]+\Z")  # it may be a template for printf
_LONGEST_STEM = 100
_CHUNK_SIZE = 1 << 22


def read(file: BinaryIO | ByteSource) -> Binary | None:
    """Return a record of the file, or None for a .NET assembly that runs on any processor.

    Damage is listed in `defects`, and never raised.
    """
    machine = "unknown"
    try:
        layout = PeLayout(as_source(file))
        machine = layout.machine
        is_dotnet = bool(layout.directory(pe.IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR).rva)
        if is_dotnet and machine == "i686":  # such an assembly is marked as i686
            return None
        return _with_exports(_read_all_but_exports(layout), layout)
    except DamagedBinaryError as error:
        return Binary(BinaryFormat.PE, machine, defects=(str(error),))


def read_needs(path: str) -> tuple[list[str], bool]:
    """Return the DLLs that a file imports, at once or delayed, and whether it has device code.

    Return `([], False)` for a file that is unreadable or is not PE.
    """
    try:
        with open(path, "rb") as stream:
            layout = PeLayout(ByteSource(stream))
            needs = [group.library for group in (*_imports(layout), *_delay_imports(layout))]
            has_device_code = bool(layout.regions_of_section(_FATBIN_SECTION))
            return needs, has_device_code
    except (OSError, DamagedBinaryError):
        return [], False


def fatbin_sections(source: ByteSource) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
    """Return the start and end of the sections of linked fatbins, and of those that can be linked at run time."""
    layout = PeLayout(source)
    return layout.regions_of_section(_FATBIN_SECTION), layout.regions_of_section(_RELOCATABLE_FATBIN_SECTION)


def fatbins_in(file: BinaryIO) -> Iterator[tuple[int, int, tuple[Image, ...]]]:
    """Return the offset, size and images of each fatbin in the file. The file must stay open while they are read."""
    layout = PeLayout(ByteSource(file))
    return fatbin.locate(layout.source, _fatbin_offsets(layout))


def relocatable_fatbins_in(file: BinaryIO) -> Iterator[tuple[int, int, tuple[Image, ...]]]:
    """Return the same as `fatbins_in`, for the fatbins that the driver can link at run time."""
    layout = PeLayout(ByteSource(file))
    return fatbin.locate(layout.source, _fatbin_offsets(layout, _RELOCATABLE_FATBIN_SECTION))


def module_name(name: str) -> str:
    """Return the file name that Windows looks for. It adds `.dll` to a name without a dot, and drops a last dot."""
    if "." not in name:
        return f"{name}.dll"
    return name.removesuffix(".")


def _read_all_but_exports(layout: PeLayout) -> Binary:
    imports = tuple(_imports(layout))
    relocatable_offsets = _fatbin_offsets(layout, _RELOCATABLE_FATBIN_SECTION)
    device_code = fatbin.read(layout.source, _fatbin_offsets(layout), relocatable_offsets)
    return Binary(
        format=BinaryFormat.PE,
        machine=layout.machine,
        executable=not layout.is_dll,
        needs=tuple(dict.fromkeys(group.library for group in imports)),
        imports=imports,
        signed=bool(layout.directory(pe.IMAGE_DIRECTORY_ENTRY_SECURITY).size),
        delayed=tuple(_delay_imports(layout)),
        mentions=_dll_names_in_constants(layout) if _includes_load_library(imports) else (),
        fatbins=device_code.fatbins,
        device_bytes=device_code.sizes,
        # The strings that show how the file gets at NumPy's C API.
        numpy_texts=numpy_texts.find(layout.source, layout.regions_of_section(b".rdata"), imports),
    )


def _includes_load_library(imports: tuple[Symbols, ...]) -> bool:
    return any(name.startswith("LoadLibrary") for group in imports for name in group.names)


def _imports(layout: PeLayout) -> Iterator[Symbols]:
    what = "import table"
    table = layout.directory(pe.IMAGE_DIRECTORY_ENTRY_IMPORT)
    for lookup_table_rva, dll_name_rva, address_table_rva in layout.rows(_IMPORT_DESCRIPTOR, table.rva, what):
        if not dll_name_rva or not address_table_rva:
            return
        # Until the file is loaded, the address table is a copy of the lookup table, which some linkers leave out.
        yield _imports_from_dll(layout, dll_name_rva, lookup_table_rva or address_table_rva, what)


def _delay_imports(layout: PeLayout) -> Iterator[Symbols]:
    what = "table of delay imports"
    table = layout.directory(pe.IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT)
    for attributes, dll_name_rva, lookup_table_rva in layout.rows(_DELAY_DESCRIPTOR, table.rva, what):
        if not dll_name_rva:
            return
        if attributes & _DELAY_DESCRIPTOR_HAS_RVAS:
            yield _imports_from_dll(layout, dll_name_rva, lookup_table_rva, what)


def _imports_from_dll(layout: PeLayout, dll_name_rva: int, lookup_table_rva: int, what: str) -> Symbols:
    """Read a lookup table. Each entry, or thunk, is an ordinal or the RVA of a name, and a zero ends it."""
    thunk_format = "<Q" if layout.is_64_bit else "<I"
    ordinal_flag = pe.IMAGE_ORDINAL_FLAG64 if layout.is_64_bit else pe.IMAGE_ORDINAL_FLAG32
    dll = layout.string(dll_name_rva, what)
    functions = []
    for (thunk,) in layout.rows(thunk_format, lookup_table_rva, what):
        if not thunk:
            break
        if thunk & ordinal_flag:
            functions.append(f"#{thunk & _ORDINAL_MASK}")
        else:
            functions.append(layout.string(thunk + _HINT_SIZE, what))
    return Symbols.of(functions, library=dll)


def _with_exports(binary: Binary, layout: PeLayout) -> Binary:
    """Add the exports. Each function counts under its ordinal, and under each of its names."""
    what = "export table"
    directory = layout.directory(pe.IMAGE_DIRECTORY_ENTRY_EXPORT)
    if not directory.rva:
        return binary
    (header,) = layout.table(_EXPORT_DIRECTORY, directory.rva, 1, what)
    own_name_rva, first_ordinal, function_count, name_count, functions_rva, names_rva, indexes_rva = header
    function_rvas = [rva for (rva,) in layout.table("<I", functions_rva, function_count, what)]
    name_rvas = layout.table("<I", names_rva, name_count, what)
    function_indexes = layout.table("<H", indexes_rva, name_count, what)

    rvas_by_name = {}
    for (name_rva,), (index,) in zip(name_rvas, function_indexes, strict=True):
        if index < function_count:
            rvas_by_name[layout.string(name_rva, what)] = function_rvas[index]
    for ordinal, rva in enumerate(function_rvas, first_ordinal):
        rvas_by_name[f"#{ordinal}"] = rva

    # An export that points into the export table itself is forwarded to another DLL, as `other.function`.
    forwards = []
    directory_end = directory.rva + directory.size
    for name, rva in rvas_by_name.items():
        if directory.rva <= rva < directory_end:
            dll, _, symbol = layout.string(rva, what).rpartition(".")
            forwards.append(Forward(name, library=module_name(dll), symbol=symbol))

    exported = Symbols.of(name for name, rva in rvas_by_name.items() if rva)  # an unused ordinal has the RVA 0
    linked_as = layout.string(own_name_rva, what) if own_name_rva else ""
    return replace(binary, exports=(exported,), forwards=tuple(forwards), linked_as=linked_as)


def _dll_names_in_constants(layout: PeLayout) -> tuple[str, ...]:
    """Return the strings such as `foo.dll` in .rdata, which the file may pass to LoadLibrary."""
    names: set[str] = set()
    for start, end in layout.regions_of_section(b".rdata"):
        for offset in range(start, end, _CHUNK_SIZE):
            # A name may straddle two chunks, so each is read with a margin on both sides.
            margin = min(offset - start, _LONGEST_STEM)
            size = margin + min(_CHUNK_SIZE + len(_DLL_SUFFIX) - 1, end - offset)
            data = layout.source.read(offset - margin, size, "constants")
            names.update(_dll_names_in_chunk(data, margin))
    return tuple(sorted(names))


def _dll_names_in_chunk(data: bytes, chunk_start: int) -> Iterator[str]:
    """Yield each name whose `.dll` starts in the chunk. `find` leads the search, as it is far quicker than a regex."""
    dot = data.find(_DLL_SUFFIX, chunk_start)
    while dot >= 0:
        if stem := _DLL_STEM.search(data, max(dot - _LONGEST_STEM, 0), dot):
            yield f"{stem[0].decode()}.dll"
        dot = data.find(_DLL_SUFFIX, dot + 1)


def _fatbin_offsets(layout: PeLayout, section: bytes = _FATBIN_SECTION) -> Iterator[int]:
    for start, end in layout.regions_of_section(section):
        yield from fatbin.find(layout.source, start, end)
