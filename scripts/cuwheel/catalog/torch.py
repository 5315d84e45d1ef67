"""What is known about torch: its versions, its libraries and the symbols of its C++ interface."""

import functools
import re

from cuwheel.catalog.tables import load_table

PACKAGE = "torch"


def cuda_of_label(label: str) -> str:
    """Return the CUDA release in a local version: `12.6` for `cu126`, and an empty string for `cpu`."""
    match = re.match(r"cu([0-9]{2})([0-9]{1,2})\b", label)
    if match is None:
        return ""
    return f"{match[1]}.{match[2]}"


def label_of_cuda(cuda: str) -> str:
    """Return the name of a build on PyTorch's index: `cu126` for CUDA 12.6, and `cpu` for no CUDA."""
    if not cuda:
        return "cpu"
    return "cu" + cuda.replace(".", "")


def known_builds() -> dict[str, list[str]]:
    """Return the CUDA releases of each torch minor that the table has."""
    return dict(load_table("torch")["builds"])


def is_library(filename: str) -> bool:
    """Return whether a file name, such as `libc10.so` or `c10.dll`, is one of torch's own libraries."""
    match = re.fullmatch(r"lib(\w+)\.so|(\w+)\.dll", filename.lower())
    return match is not None and (match[1] or match[2]) in load_table("torch")["libraries"]


def is_cxx_symbol(symbol: str) -> bool:
    """Return whether a mangled name refers to torch's C++ interface."""
    return _cxx_symbol().match(symbol) is not None


@functools.cache
def _cxx_symbol() -> re.Pattern[str]:
    """Match a namespace as gcc spells it, `N3c10`, and as MSVC does, `@c10@@`."""
    namespaces = load_table("torch")["namespaces"]
    gcc = "|".join(f"{len(name)}{name}" for name in namespaces)
    msvc = "|".join(namespaces)
    return re.compile(rf"_Z.*N[KRO]*({gcc})|\?.*@({msvc})@@")
