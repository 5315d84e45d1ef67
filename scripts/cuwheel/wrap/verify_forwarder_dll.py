"""Read a forwarder DLL back with pefile. It has no code, and forwards each export to another DLL, its target."""

from collections.abc import Collection

import pefile  # type: ignore[import-untyped]

_MACHINES = {"x86_64": "IMAGE_FILE_MACHINE_AMD64", "aarch64": "IMAGE_FILE_MACHINE_ARM64"}
_MOST_EXPORTS = 0x10000


def forwards_to(content: bytes, *, target: str, exports: Collection[str], machine: str) -> bool:
    """Return whether a DLL loads the target, and forwards exactly these exports, each to the same name in it."""
    file = pefile.PE(data=content, max_symbol_exports=_MOST_EXPORTS)
    (imported,) = file.DIRECTORY_ENTRY_IMPORT
    if imported.dll.decode() != target or pefile.MACHINE_TYPE[file.FILE_HEADER.Machine] != _MACHINES[machine]:
        return False

    # pefile's own lists cut long names short, so the tables are read through their addresses.
    hint_size = 2
    imported_name = file.get_string_at_rva(imported.imports[0].hint_name_table_rva + hint_size)
    table = file.DIRECTORY_ENTRY_EXPORT.struct
    names = []
    for number in range(table.NumberOfNames):
        name = file.get_string_at_rva(file.get_dword_at_rva(table.AddressOfNames + 4 * number))
        index = file.get_word_at_rva(table.AddressOfNameOrdinals + 2 * number)
        forward = file.get_string_at_rva(file.get_dword_at_rva(table.AddressOfFunctions + 4 * index))
        module, _, function = forward.rpartition(b".")
        if function != name or module.decode() not in (target, target[: -len(".dll")]):
            return False
        names.append(name)
    return imported_name in names and names == sorted(export.encode() for export in exports)
