"""Arrange a toolkit for Windows as NVIDIA's installer does, whichever way its source arranges the files.

A source is where the packages come from: conda-forge, PyPI or NVIDIA's archives. INTEGRATION_FOLDER holds the files
with which Visual Studio compiles CUDA.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from cuwheel.binary import implib, pe
from cuwheel.catalog.components import INTEGRATION_FOLDER

_MACHINE_FOLDERS = {"x86_64": "x64", "aarch64": "arm64"}
# The start of a path in a source's package, and what the installer has in its place. `{}` is the machine's folder.
_MOVES = (
    (re.compile(r"include/targets/[^/]+/"), "include/"),  # conda's
    (re.compile(r"lib/(x64|arm64)/cmake/"), "lib/cmake/"),  # conda's
    (re.compile(r"lib/(?=[^/]+\.lib$)"), "lib/{}/"),  # conda's
    (re.compile(r"bin/x86_64/"), "bin/x64/"),  # PyPI's
    (re.compile(r"visual_studio_integration/"), f"{INTEGRATION_FOLDER}/"),  # NVIDIA's archive's
)
_CONDAS_INCLUDE_FOLDER = re.compile(rb'include/targets/[^/"\s]+')
_DLL_NAME = re.compile(r"(?P<library>[\w-]+?)(64)?(_[\d_.]+)?\.dll")  # cublas64_13.dll is of the library cublas


def path_in_tree(path_in_package: str, machine: str) -> str:
    """Return where a file of a package belongs. Both paths are from the toolkit's root."""
    for old_start, new_start in _MOVES:
        match = old_start.match(path_in_package)
        if match:
            return new_start.format(_MACHINE_FOLDERS[machine]) + path_in_package[match.end() :]
    return path_in_package


def generate_files(root: Path, machine: str, driver_functions: list[str]) -> Iterator[tuple[Path, bytes]]:
    """Yield the path and content of each file to write into an assembled toolkit.

    The files are conda's nvcc.profile without conda's own folders, and the import libraries that PyPI's wheels lack.
    `driver_functions` are the names for cuda.lib, the import library of NVIDIA's driver.
    The caller must write each file before it asks for the next, so that only a library's first DLL is used.
    """
    profile = root / "bin" / "nvcc.profile"
    if profile.is_file():
        content = profile.read_bytes()
        if b"include/targets/" in content:
            yield profile, _CONDAS_INCLUDE_FOLDER.sub(b"include", content)

    machine_folder = _MACHINE_FOLDERS[machine]
    lib_folder = root / "lib" / machine_folder
    if driver_functions and not (lib_folder / "cuda.lib").exists():
        yield lib_folder / "cuda.lib", implib.library("nvcuda.dll", driver_functions, machine)

    for dll in sorted([*root.glob("bin/*.dll"), *root.glob(f"bin/{machine_folder}/*.dll")]):
        match = _DLL_NAME.fullmatch(dll.name)
        if match is None:
            continue
        import_library = lib_folder / f"{match['library']}.lib"
        if import_library.exists():
            continue
        exports = _read_named_exports(dll, machine)
        if exports:
            yield import_library, implib.library(dll.name, exports, machine)


def _read_named_exports(dll: Path, machine: str) -> list[str]:
    """Return the names that a DLL exports, or none if it is no DLL for this machine."""
    with dll.open("rb") as stream:
        binary = pe.read(stream)
    if not binary or binary.machine != machine:
        return []
    names = []
    for group in binary.exports:
        names += [name for name in group.names if not name.startswith("#")]  # `#9` is an ordinal without a name
    return sorted(names)
