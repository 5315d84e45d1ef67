"""Binaries that are one library built for several CUDA versions, of which a package picks one at run time."""

import re
from collections.abc import Iterable

from cuwheel.catalog import libraries
from cuwheel.loader.site import File

_CUDA_VERSION = re.compile(r"(?<![a-z])(cuda|cu)[-_.]?1\d[\d._]*?x?(?=[-_/]|\.\D)", re.IGNORECASE)


def family(file: File) -> str:
    """The same for all variants of a library, and the member itself for any other binary."""
    return file.member if libraries.identify(file.name) else _CUDA_VERSION.sub(r"\1*", file.member)


def grouped(files: Iterable[File]) -> list[list[File]]:
    groups: dict[tuple[str, str], list[File]] = {}
    for file in files:
        groups.setdefault((file.package, family(file)), []).append(file)
    return list(groups.values())
