"""Guess from the headers that a project includes whether one wheel of it serves every later torch."""

import re
from pathlib import Path

from cuwheel.config.project_sources import C_SUFFIXES, find_files
from cuwheel.plan.matrix_spec import TorchAbi

_TORCH_HEADER = re.compile(rb"""#[ \t]*include[ \t]*[<"]((?:torch|ATen|c10)/[^>"\n]+)""")
_STABLE_HEADERS = (b"torch/csrc/stable/", b"torch/headeronly/", b"torch/csrc/inductor/aoti_torch/c/")


def guess_torch_abi(project: Path) -> TorchAbi:
    """Return STABLE if the sources include some of torch's headers, and only those of its stable ABI.

    After a wrong guess of STABLE, the tests with later torch releases fail, as the wheel does not allow them.
    """
    abi = TorchAbi.CXX
    for path in find_files(project, C_SUFFIXES):
        for header in _TORCH_HEADER.findall(path.read_bytes()):
            if not header.startswith(_STABLE_HEADERS):
                return TorchAbi.CXX
            abi = TorchAbi.STABLE
    return abi
