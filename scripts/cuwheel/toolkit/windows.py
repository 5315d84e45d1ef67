"""The tree that NVIDIA's installer makes on Windows, from sources that each arrange it in their own way."""

import re
from collections.abc import Iterator
from pathlib import Path

from cuwheel.binary import implib, pe
from cuwheel.catalog.components import INTEGRATION

_FOLDERS = {"x86_64": "x64", "aarch64": "arm64"}
_MOVES = (
    (r"include/targets/[^/]+/", "include/"),  # conda's
    (r"lib/(x64|arm64)/cmake/", "lib/cmake/"),
    (r"lib/(?=[^/]+\.lib$)", "lib/{}/"),
    (r"bin/x86_64/", "bin/x64/"),  # PyPI's
    (r"visual_studio_integration/", f"{INTEGRATION}/"),  # NVIDIA's archive
)
_DLL = re.compile(r"(?P<name>[\w-]+?)(64)?(_[\d_.]+)?\.dll")


def place(name: str, machine: str) -> str:
    """Where a part's file belongs."""
    for old, new in _MOVES:
        if match := re.match(old, name):
            return new.format(_FOLDERS[machine]) + name[match.end() :]
    return name


def additions(root: Path, machine: str, driver_functions: list[str]) -> Iterator[tuple[Path, bytes]]:
    """The files to write: conda's nvcc.profile without its own folders, and the import libraries that PyPI lacks."""
    profile, folder = root / "bin" / "nvcc.profile", root / "lib" / _FOLDERS[machine]
    if profile.is_file() and b"include/targets/" in (text := profile.read_bytes()):
        yield profile, re.sub(rb'include/targets/[^/"\s]+', b"include", text)
    if driver_functions and not (folder / "cuda.lib").exists():
        yield folder / "cuda.lib", implib.library("nvcuda.dll", driver_functions, machine)
    for path in sorted([*root.glob("bin/*.dll"), *root.glob(f"bin/{_FOLDERS[machine]}/*.dll")]):
        match = _DLL.fullmatch(path.name)
        if match and not (library := folder / f"{match['name']}.lib").exists() and (names := _exports(path, machine)):
            yield library, implib.library(path.name, names, machine)


def _exports(path: Path, machine: str) -> list[str]:
    with path.open("rb") as stream:
        binary = pe.read(stream)
    groups = binary.exports if binary and binary.machine == machine else ()
    return sorted(name for group in groups for name in group.names if not name.startswith("#"))
