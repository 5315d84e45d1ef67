"""Recognise the CUDA libraries that a wrapper can stand in for by the names under which a binary links them.

A wrapper is the small library that `cuwheel wrap` adds, which opens CUDA's libraries at the first call.

A SONAME is the file name by which a library is linked, here also for a DLL. CUDART stands for CUDA's runtime library,
and DRIVER_SONAME for the NVIDIA driver's library. A CUDA major is a version such as 12, and a release is one such as
12.6.
"""

from dataclasses import replace

from cuwheel.binary.facts import Binary, BinaryFormat
from cuwheel.catalog import libraries, wrapping
from cuwheel.catalog.wrapping import DRIVER_SONAME, WINDOWS_DRIVER
from cuwheel.wrap.wrapper_spec import CUDART


def replaceable_library_of(soname: str) -> str | None:
    """Return `cublas` for libcublas.so.12, or CUDART or DRIVER_SONAME. Return None if no wrapper stands in for it."""
    if soname in (DRIVER_SONAME, WINDOWS_DRIVER):
        return DRIVER_SONAME
    # A copy that auditwheel or delvewheel renamed belongs to its wheel. An `.alt.` name, such as libnvrtc.alt.so.12, is
    # NVIDIA's alternative build of a library. cuwheel has no record of its functions, so it stays linked.
    if libraries.is_renamed(soname) or ".alt." in soname:
        return None
    library = libraries.identify(soname)
    # `version` is the 12 of libcublas.so.12. Without it, the name does not say which CUDA the binary was linked with.
    if library is None or not library.version:
        return None
    if library.name in wrapping.wrappable_libraries() or library.name == CUDART:
        return library.name
    return None


def is_soname_of_one_release(library: str, soname: str, major: int, *, windows: bool) -> bool:
    """Return whether a SONAME is specific to one CUDA release, as NVRTC's was before 11.2.

    The wrapper knows only the SONAME that a whole CUDA major shares, so such a library stays linked.
    """
    wrappable = wrapping.wrappable_libraries().get(library)
    if wrappable is None or major not in wrappable.sonames:
        return False
    return soname != wrappable.soname(major, windows)


def normalise_imports(binary: Binary) -> Binary:
    """Return a DLL with its delay imports among the others, and one spelling for each name. ELF needs no change.

    A delay import is loaded at its first call. Imports come in one group for each DLL, and `needs` names those DLLs.
    """
    if binary.format != BinaryFormat.PE:
        return binary
    groups = (*binary.imports, *binary.delayed)
    imports = tuple(replace(group, library=normalise_dll_name(group.library)) for group in groups)
    needs = tuple(dict.fromkeys(group.library for group in imports))
    return replace(binary, needs=needs, imports=imports, delayed=())


def normalise_dll_name(name: str) -> str:
    """Return a DLL's name as NVIDIA spells it if it is of a wrappable library, and otherwise in lower case."""
    for library in wrapping.wrappable_libraries().values():
        for nvidias_spelling in library.dlls.values():
            if nvidias_spelling.lower() == name.lower():
                return nvidias_spelling
    return name.lower()
