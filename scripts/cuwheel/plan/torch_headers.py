"""Guess from the headers that a project includes whether one wheel of it serves every later torch."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cuwheel.plan.matrix_spec import TorchAbi

_SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp")
_FOLDERS_OF_OTHERS = ("site-packages", "node_modules", "build")
_TORCH_HEADER = re.compile(rb"""#[ \t]*include[ \t]*[<"]((?:torch|ATen|c10)/[^>"\n]+)""")
_STABLE_HEADERS = (b"torch/csrc/stable/", b"torch/headeronly/", b"torch/csrc/inductor/aoti_torch/c/")


def guess_torch_abi(project: Path) -> TorchAbi:
    """Return STABLE if the sources include some of torch's headers, and only those of its stable ABI.

    After a wrong guess of STABLE, the tests with later torch releases fail, as the wheel does not allow them.
    """
    abi = TorchAbi.CXX
    for path in _find_sources(project):
        for header in _TORCH_HEADER.findall(path.read_bytes()):
            if not header.startswith(_STABLE_HEADERS):
                return TorchAbi.CXX
            abi = TorchAbi.STABLE
    return abi


def _find_sources(project: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(project):
        subfolders[:] = [name for name in subfolders if not name.startswith(".") and name not in _FOLDERS_OF_OTHERS]
        for name in names:
            path = Path(folder, name)
            if name.endswith(_SOURCE_SUFFIXES) and path.is_file():
                yield path
