"""Copy the libraries that a Linux wheel needs into it, with auditwheel: all but CUDA's, torch's and the system's."""

import functools
import os
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from cuwheel.binary import elf
from cuwheel.binary.facts import Binary
from cuwheel.build.repair_tool import may_copy_from, run_repair_tool
from cuwheel.catalog import libraries, platforms, torch
from cuwheel.host.disk import read_ld_so_cache
from cuwheel.loader.glibc import expand_origin
from cuwheel.loader.site import SitePackagesModel
from cuwheel.wheel.facts import WheelFacts

_OTHER_NVIDIA_LIBRARIES = re.compile(r"libnvidia-|libnvvm\.")  # NVIDIA's libraries that cuwheel's catalog does not list


def vendor(
    path: Path, wheel: WheelFacts, torch_libraries: Collection[str], excluded_folders: Sequence[Path], scratch: Path
) -> Path:
    """Return the new wheel, or `path` itself if there is nothing to copy.

    `wheel` is what has been read from `path`. No library is copied from `excluded_folders`.
    """
    read_loader_cache = functools.cache(read_ld_so_cache)  # most wheels never need it
    seen = {member.rpartition("/")[2] for member in wheel.binaries}
    left_out = _find_unreached_own_libraries(wheel)  # the names that auditwheel is told not to copy
    has_any_to_copy = False
    binaries = list(wheel.binaries.values())
    for binary in binaries:  # each library that is to be copied is appended, as it has needs of its own
        for name in binary.needs:
            if name in seen:
                continue
            seen.add(name)
            if _comes_from_elsewhere(name, torch_libraries):
                left_out.add(name)
                continue
            if platforms.is_system(name):
                continue
            library = _find_on_this_machine(name, binary, read_loader_cache)
            # A library in site-packages belongs to a Python package, and may not be copied either.
            if library is None or not may_copy_from(library, excluded_folders):
                left_out.add(name)
                continue
            has_any_to_copy = True
            with library.open("rb") as stream:
                if library_binary := elf.read(stream):
                    binaries.append(library_binary)
    if not has_any_to_copy:
        return path
    return run_repair_tool("auditwheel", path, flags=(), excluded=left_out, variables={}, scratch=scratch)


def _find_unreached_own_libraries(wheel: WheelFacts) -> set[str]:
    """Return the wheel's libraries that another of its binaries needs and has no search path to.

    auditwheel would stop at them. `patch` adds the path later.
    """
    site = SitePackagesModel([wheel])  # a model of the wheel as installed, whose `own` files are its binaries
    names = set()
    for file in site.own:
        folders = [expand_origin(entry, file) for entry in file.binary.search_path]
        for name in file.binary.needs:
            if site.files_named(name) and not any(site.file_at(f"{folder}/{name}") for folder in folders):
                names.add(name)
    return names


def _comes_from_elsewhere(name: str, torch_libraries: Collection[str]) -> bool:
    """Return whether users get a library from NVIDIA's packages, the driver, torch or their Python."""
    if libraries.identify(name) or libraries.driver_library_of(name) or _OTHER_NVIDIA_LIBRARIES.match(name):
        return True
    return name in torch_libraries or torch.is_library(name) or name.startswith("libpython")


def _find_on_this_machine(
    name: str, needed_by: Binary, read_loader_cache: Callable[[], dict[str, list[str]]]
) -> Path | None:
    """Return the file that this machine's loader would take for a name, or None."""
    folders = [*needed_by.search_path, *os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)]
    for folder in filter(os.path.isabs, folders):
        if Path(folder, name).is_file():
            return Path(folder, name)
    if cached_paths := read_loader_cache().get(name):
        return Path(cached_paths[0])
    return None
