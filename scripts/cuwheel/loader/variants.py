"""Recognise variants: builds of one library for several CUDA versions, of which a package picks one at run time.

`libfoo_cuda118.so` and `libfoo_cuda126.so` are two variants. Together they are a family, here `libfoo_cuda*.so`.
Builds for several releases of torch, such as `torch-2.9/libfoo.so`, are variants too.

A `File` is an installed binary. Its `member` is its path in its wheel, and `fatbins` are its containers of CUDA code.
"""

import re
from collections.abc import Collection, Iterable

from cuwheel.catalog import libraries
from cuwheel.loader.site import File

CUDA_VERSION_IN_PATH = re.compile(r"(?<![a-z])(cuda|cu)[-_.]?1\d(?:_\d(?!\d))?[\d._]*?x?(?=[-_/]|\.\D)", re.IGNORECASE)
_TORCH_VERSION_IN_PATH = re.compile(r"(?<![a-z])((?:py)?torch)[-_]?[12][._]?\d[\d._]*?(?=[-_/]|\.\D)")
_OTHER_VENDOR_IN_PATH = re.compile(r"(?<![a-z])(rocm|hip|xpu|sycl)[-_.]?[\d._]*?(?=[-_/]|\.\D)")
_OTHER_VENDORS_RUNTIME = re.compile(r"(lib)?(amdhip64|hsa-runtime64|sycl\d*|ze_loader|ascendcl|musart)[._]")


def family_of(file: File) -> str:
    """Return a name that all variants of a library share. For any other binary, it is its path in the wheel."""
    if libraries.identify(file.name):  # NVIDIA's own libraries have no variants
        return file.member
    return _TORCH_VERSION_IN_PATH.sub(r"\1*", for_any_cuda(file.member))


def for_any_cuda(path: str) -> str:
    """Return a binary's path with `*` for each CUDA version in it. That of one of NVIDIA's libraries stays as it is."""
    if libraries.identify(path.rpartition("/")[2]):
        return path
    return CUDA_VERSION_IN_PATH.sub(r"\1*", path)


def without_forwarders(files: Iterable[File]) -> list[File]:
    """Leave out the libraries that only lead to another. Such a variant needs all that the one it leads to needs."""
    # `forwarded_to` is the one library that a binary links, if the binary offers nothing of its own.
    return [file for file in files if not file.binary.forwarded_to]


def group_by_family(files: Iterable[File]) -> list[list[File]]:
    """Group the variants of each library. Any other binary is a group by itself."""
    groups: dict[tuple[str, str], list[File]] = {}
    for file in files:
        groups.setdefault((file.package, family_of(file)), []).append(file)
    return list(groups.values())


def uses_cuda(file: File) -> bool:
    """Return whether a binary has device code, or is or links one of NVIDIA's libraries."""
    return bool(file.binary.fatbins) or any(map(libraries.identify, (file.name, *file.binary.needs)))


def builds_for_other_vendors(files: Collection[File]) -> set[File]:
    """Return the builds for AMD's or Intel's GPUs that stand beside builds for CUDA. No CUDA user loads them."""
    families = {family_of(file) for file in files}
    other_builds = set()
    for file in files:
        cuda_family = _OTHER_VENDOR_IN_PATH.sub("cuda*", file.member)
        if cuda_family != file.member and cuda_family in families:
            other_builds.add(file)
    if any(map(uses_cuda, files)):
        other_builds.update(file for file in files if any(map(_OTHER_VENDORS_RUNTIME.match, file.binary.needs)))
    return other_builds
