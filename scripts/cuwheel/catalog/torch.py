"""What is known about torch: its versions, its libraries and the symbols of its C++ interface.

torch is built several times for each version. A "label" names one such build, as `cu126` or `cpu` does. It is the local
part of the version, as in `2.8.0+cu126`, and the name of that build's folder on PyTorch's index. The tables are in
data/torch.yml.
"""

import fnmatch
import functools
import re
from dataclasses import dataclass

from cuwheel.catalog.tables import load_table

PACKAGE = "torch"
INDEX_URL = "https://download.pytorch.org/whl"


@dataclass(frozen=True)
class TorchRelease:
    """What the table says of one minor release of torch, such as 2.9."""

    patches: int  # how many versions it has: 2 for 2.9.0 and 2.9.1
    cuda: list[str]  # the CUDA releases of its builds for Linux x86-64 and for Windows
    aarch64: list[str]  # the CUDA releases of its builds for Linux on aarch64
    pypi: str  # the CUDA release of its build on PyPI, for Linux x86-64
    python: list[str]  # the Pythons that it has on every system


def known_releases() -> dict[str, TorchRelease]:
    """Return the table's releases by their minor version, oldest first."""
    return {minor: TorchRelease(**entry) for minor, entry in load_table("torch")["releases"].items()}


def cuda_of_label(label: str) -> str:
    """Return the CUDA release that a build's label names: `12.6` for `cu126`, and an empty string for `cpu`."""
    match = re.match(r"cu([0-9]{2})([0-9]{1,2})\b", label)
    if match is None:
        return ""
    return f"{match[1]}.{match[2]}"


def label_of_cuda(cuda: str) -> str:
    """Return the label of the build for a CUDA release: `cu126` for CUDA 12.6, and `cpu` for no CUDA."""
    if not cuda:
        return "cpu"
    return "cu" + cuda.replace(".", "")


def known_builds() -> dict[str, list[str]]:
    """Return the CUDA releases of each known torch version's x86-64 builds, as in `{"2.8": ["12.6", ...]}`."""
    return {minor: release.cuda for minor, release in known_releases().items()}


def is_library(filename: str) -> bool:
    """Return whether a file name, such as `libc10.so` or `c10.dll`, is one of torch's own libraries."""
    match = re.fullmatch(r"lib(\w+)\.so|(\w+)\.dll", filename.lower())
    return match is not None and (match[1] or match[2]) in load_table("torch")["libraries"]


def is_cxx_symbol(symbol: str) -> bool:
    """Return whether a mangled name refers to torch's C++ interface."""
    return _cxx_symbol().match(symbol) is not None


def is_stable_symbol(symbol: str) -> bool:
    """Return whether a name is that of a function of torch's stable ABI, which is C."""
    return symbol.startswith("aoti_torch_") or (symbol.startswith("torch_") and bool(first_release_with(symbol)))


@functools.cache
def first_release_with(symbol: str) -> str:
    """Return the minor release that brought a function of the stable ABI, or an empty string if the table lacks it."""
    for minor, patterns in load_table("torch")["stable_functions"].items():
        if any(fnmatch.fnmatchcase(symbol, pattern) for pattern in patterns.split()):
            return str(minor)
    return ""


@functools.cache
def _cxx_symbol() -> re.Pattern[str]:
    """Match a mangled C++ name that mentions one of torch's namespaces, such as `c10`.

    gcc starts a name with `_Z`, and spells the namespace `N3c10`: `N`, the length, and the name. A method's qualifiers
    come after the `N`: `K` for const, `R` for `&` and `O` for `&&`. MSVC starts a name with `?`, and writes `@c10@@`.
    """
    namespaces = load_table("torch")["namespaces"]
    gcc = "|".join(f"{len(name)}{name}" for name in namespaces)
    msvc = "|".join(namespaces)
    return re.compile(rf"_Z.*N[KRO]*({gcc})|\?.*@({msvc})@@")
