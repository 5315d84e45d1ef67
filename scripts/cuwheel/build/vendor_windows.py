"""Copy the DLLs that a Windows wheel needs into it, with delvewheel: all but CUDA's, Windows' and other packages'.

The DLLs are chosen here, and delvewheel is shown only those. Their names are compared in lower case.

`WheelFacts` is what was read from the wheel. A `Binary` is the record of one PE file: its `imports` and `delayed`
(delay imports) have a group for each DLL, and its `defects` say how it is damaged.

A wheel's `listing` has its name, version, requirements and file names.
"""

import functools
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cuwheel.binary import pe
from cuwheel.binary.facts import Binary
from cuwheel.build.options import FinishOptions
from cuwheel.build.repair_tool import may_copy_from, run_repair_tool
from cuwheel.catalog import libraries, platforms, torch
from cuwheel.deps.resolver import Resolver
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError
from cuwheel.importscan import script
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.target import Target

_OTHER_NVIDIA_LIBRARIES = ("nvvm", "nvapi", "nvcuvid", "nvEncodeAPI")  # those missing from cuwheel's catalog


class _Dll(NamedTuple):
    """A DLL on this machine."""

    path: Path
    binary: Binary


def vendor(
    path: Path,
    wheel: WheelFacts,
    options: FinishOptions,
    store: WheelStore,
    excluded_folders: Sequence[Path],
    scratch: Path,
) -> Path:
    """Return the new wheel, or `path` itself if there is nothing to copy."""
    to_copy, left_out = _choose_dlls(wheel, options, store, excluded_folders)
    if not to_copy:
        return path
    folder = scratch / "dlls"
    folder.mkdir()
    for dll in to_copy:
        shutil.copyfile(dll, folder / dll.name)
    # `script.roots` are the wheel's outermost importable modules. Any package above one is a namespace package.
    namespace_packages = {name for root in wheel.script.roots for name in script.with_parent_packages(root)[:-1]}
    flags = ["--analyze-existing", "--no-diagnostic", f"--namespace-pkg={os.pathsep.join(sorted(namespace_packages))}"]
    return run_repair_tool("delvewheel", path, flags, left_out, {"PATH": str(folder)}, scratch)


def _choose_dlls(
    wheel: WheelFacts, options: FinishOptions, store: WheelStore, excluded_folders: Sequence[Path]
) -> tuple[list[Path], set[str]]:
    """Return the files to copy in, and the names of the imported DLLs to leave out."""
    own_names = {member.rpartition("/")[2].lower() for member in wheel.binaries}
    names_in_dependencies = functools.cache(lambda: _files_in_dependencies(wheel, options, store))  # it asks the index

    def find_copyable(name: str, machine: str) -> _Dll | None:
        if name in own_names or not _is_copyable_name(name):
            return None
        dll = _find_on_this_machine(name, machine)
        # Nothing is copied from a site-packages or from an excluded folder.
        if dll and may_copy_from(dll.path, excluded_folders) and name not in names_in_dependencies():
            return dll
        return None

    to_copy: dict[str, Path] = {}
    left_out: set[str] = set()
    importers = [(member, binary) for member, binary in wheel.binaries.items() if not binary.executable]
    for importer, binary in importers:  # each DLL that is to be copied is appended, as it has imports of its own
        for group in (*binary.imports, *binary.delayed):
            name = group.library.lower()
            if name not in to_copy and name not in left_out:
                if dll := find_copyable(name, binary.machine):
                    to_copy[name] = dll.path
                    importers.append((str(dll.path), dll.binary))
                else:
                    left_out.add(name)
            if name in to_copy and binary.signed and not options.drop_signature:  # delvewheel renames the import
                raise InputError(f"{importer} is signed, and copying {name} in would void that; give --drop-signature")
    return list(to_copy.values()), left_out


def _is_copyable_name(name: str) -> bool:
    """Return whether a DLL is none of NVIDIA's, torch's or Windows'. The Visual C++ runtime may be copied."""
    if _nvidia_dll_pattern().match(name) or torch.is_library(name):
        return False
    if platforms.is_redistributable(name):
        return True
    return not platforms.is_system(name) and not platforms.is_debug_runtime(name)


@functools.cache
def _nvidia_dll_pattern() -> re.Pattern[str]:
    """Return a looser pattern than the catalog's, as some of CUDA's DLLs have no number, or one of another form."""
    # A component is a set of NVIDIA's libraries that come in one package, as cuBLAS and cuBLASLt do.
    stems = [library for component in libraries.components().values() for library in component.libraries]
    alternatives = "|".join(map(re.escape, (*stems, *_OTHER_NVIDIA_LIBRARIES)))
    return re.compile(rf"({alternatives})(64)?[_.]", re.IGNORECASE)


def _find_on_this_machine(name: str, machine: str) -> _Dll | None:
    """Return the first undamaged DLL of this name and CPU on PATH, or None."""
    folders = os.environ.get("PATH", "").split(os.pathsep)
    if platforms.is_redistributable(name):  # other programs put older copies of the runtime on PATH
        folders.insert(0, os.path.join(os.environ.get("SYSTEMROOT", ""), "System32"))
    for folder in filter(os.path.isabs, folders):
        for path in _files_named(name, folder):
            with path.open("rb") as stream:
                binary = pe.read(stream)
            if binary and binary.machine == machine and not binary.defects:
                return _Dll(path, binary)
    return None


def _files_named(name: str, folder: str) -> list[Path]:
    """Return the DLLs in a folder that have this name in any letter case, as the wheel may be repaired on Linux."""
    if not name.endswith(".dll"):
        return []
    try:
        return sorted(Path(entry) for entry in os.scandir(folder) if entry.name.lower() == name and entry.is_file())
    except OSError:
        return []


def _files_in_dependencies(wheel: WheelFacts, options: FinishOptions, store: WheelStore) -> set[str]:
    """Return the names of all files in the packages that the wheel requires."""
    target = Target.for_wheel(wheel.listing, python=options.python_version)
    requirements = target.active_requirements(wheel.listing.requirements, options.extra)
    names = set()
    for release in Resolver(store, target).resolve(requirements, wheel.listing.name).items:
        listing = store.listing_or_download(release, on_windows=True)
        names |= {member.rpartition("/")[2].lower() for member in listing.files}
    return names
