"""Make a forwarder, and verify it with a reader that did not write it: pyelftools for ELF, and pefile for PE.

A forwarder is a library with no code that stands in for another, its target. On Linux it only links the target, since
`dlsym` and the loader search a library's dependencies too. On Windows each of its exports is forwarded to the target.

A `File` is a binary of the wheel. Its `member` is its path in the wheel, and its `path` is where it is installed.
"""

import io
import posixpath

import pefile  # type: ignore[import-untyped]
from elftools.elf.elffile import ELFFile

from cuwheel.binary import forwarder_dll, stub
from cuwheel.binary.facts import Binary, BinaryFormat
from cuwheel.errors import StepError
from cuwheel.loader.site import File, install_location
from cuwheel.wrap.wrapper_spec import ORDINAL_PREFIX

MACHINES = ("x86_64", "aarch64")  # the CPUs for which a forwarder can be written
_ELF_MACHINES = {"x86_64": "EM_X86_64", "aarch64": "EM_AARCH64"}
_PE_MACHINES = {"x86_64": "IMAGE_FILE_MACHINE_AMD64", "aarch64": "IMAGE_FILE_MACHINE_ARM64"}
_MOST_EXPORTS_OF_A_DLL = 0x10000


def make_forwarder(member: str, target: File) -> bytes:
    """Return the content of a forwarder at the path `member` of the wheel. A DLL must be in its target's folder."""
    name = posixpath.basename(member)
    machine = target.binary.machine
    if target.binary.format == BinaryFormat.PE:
        exports = _forwardable_exports(target.binary)
        content = forwarder_dll.library(name, target=target.name, exports=exports, machine=machine)
        is_right = _dll_forwards_to(content, target, exports)
    else:
        folder = posixpath.dirname(install_location(member))
        needed = target.name
        if folder != target.folder:  # the two may have one file name, by which the loader would find the forwarder
            needed = f"$ORIGIN/{posixpath.relpath(target.path, folder)}"
        content = stub.forwarder(needed, machine=machine)
        is_right = _elf_leads_to(content, target, folder)
    if not is_right:
        raise StepError(f"the forwarder {member} does not lead to {target.member}, so nothing was written")
    return content


def _forwardable_exports(dll: Binary) -> set[str]:
    """Return a DLL's exports that have a name. Windows would take a dot in a name for the end of the DLL's."""
    return {name for name in dll.exported_names if not name.startswith(ORDINAL_PREFIX) and "." not in name}


def _elf_leads_to(content: bytes, target: File, folder: str) -> bool:
    """Return whether the one library that an ELF file in `folder` links is the target, and it hides no symbol."""
    file = ELFFile(io.BytesIO(content))
    (dynamic,) = file.iter_segments("PT_DYNAMIC")
    tags = list(dynamic.iter_tags())  # type: ignore[attr-defined]
    needs = [tag.needed for tag in tags if tag.entry.d_tag == "DT_NEEDED"]
    search_path = [tag.rpath for tag in tags if tag.entry.d_tag == "DT_RPATH"]
    symbols = [symbol.name for symbol in dynamic.iter_symbols() if symbol.name]  # type: ignore[attr-defined]
    if len(needs) != 1 or search_path != ["$ORIGIN"] or symbols:
        return False
    found = posixpath.normpath(posixpath.join(folder, needs[0].removeprefix("$ORIGIN/")))
    return found == target.path and file["e_machine"] == _ELF_MACHINES[target.binary.machine]


def _dll_forwards_to(content: bytes, target: File, exports: set[str]) -> bool:
    """Return whether a DLL loads the target, and forwards each of these exports to the same name in it."""
    file = pefile.PE(data=content, max_symbol_exports=_MOST_EXPORTS_OF_A_DLL)
    (imported,) = file.DIRECTORY_ENTRY_IMPORT
    if imported.dll.decode() != target.name or imported.imports[0].name.decode() not in exports:
        return False
    if pefile.MACHINE_TYPE[file.FILE_HEADER.Machine] != _PE_MACHINES[target.binary.machine]:
        return False

    # pefile cuts long names short, so the table is read through its addresses.
    table = file.DIRECTORY_ENTRY_EXPORT.struct
    names = []
    for number in range(table.NumberOfNames):
        name = file.get_string_at_rva(file.get_dword_at_rva(table.AddressOfNames + 4 * number))
        index = file.get_word_at_rva(table.AddressOfNameOrdinals + 2 * number)
        forward = file.get_string_at_rva(file.get_dword_at_rva(table.AddressOfFunctions + 4 * index))
        module, _, function = forward.rpartition(b".")
        if function != name or module.decode() not in (target.name, target.name[: -len(".dll")]):
            return False
        names.append(name)
    return names == sorted(export.encode() for export in exports)
