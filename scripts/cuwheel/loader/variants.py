"""Binaries that are one library built for several CUDA versions, of which a package picks one at run time."""

import re
from collections.abc import Collection, Iterable

from cuwheel.catalog import libraries
from cuwheel.loader.site import File

_CUDA_VERSION = re.compile(r"(?<![a-z])(cuda|cu)[-_.]?1\d[\d._]*?x?(?=[-_/]|\.\D)", re.IGNORECASE)
_VENDOR = re.compile(r"(?<![a-z])(rocm|hip|xpu|sycl)[-_.]?[\d._]*?(?=[-_/]|\.\D)")


def family(file: File) -> str:
    """The same for all variants of a library, and the member itself for any other binary."""
    return file.member if libraries.identify(file.name) else _CUDA_VERSION.sub(r"\1*", file.member)


def for_other_vendors(files: Collection[File]) -> set[File]:
    """The builds for AMD's or Intel's GPUs that stand beside builds for CUDA. No CUDA user loads them."""
    families = {family(file) for file in files}
    return {
        file for file in files if (as_cuda := _VENDOR.sub("cuda*", file.member)) != file.member and as_cuda in families
    }


def grouped(files: Iterable[File]) -> list[list[File]]:
    groups: dict[tuple[str, str], list[File]] = {}
    for file in files:
        groups.setdefault((file.package, family(file)), []).append(file)
    return list(groups.values())
