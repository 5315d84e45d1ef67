"""Copy the DLLs that a Windows wheel needs into it, with delvewheel: all but CUDA's and other packages'."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from cuwheel.binary import pe
from cuwheel.binary.facts import Binary
from cuwheel.build.repairer import repaired
from cuwheel.catalog import libraries, platforms, torch
from cuwheel.config import Settings
from cuwheel.deps.resolver import Resolver
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError
from cuwheel.importscan import script
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.target import Target


def vendor(
    built: Path, facts: WheelFacts, settings: Settings, is_private: Callable[[Path], bool], scratch: Path
) -> Path:
    """The new wheel, or `built` if there is nothing to copy. delvewheel sees only the files that are chosen here."""
    own = {member.rpartition("/")[2].lower() for member in facts.binaries}
    provided = cache(lambda: _provided(facts, settings))
    queue = [(member, binary) for member, binary in facts.binaries.items() if not binary.executable]
    chosen: dict[str, Path] = {}
    left_out = set[str]()
    for user, binary in queue:
        for name in (group.library.lower() for group in (*binary.imports, *binary.delayed)):
            if name not in {*chosen, *left_out}:
                copy = None if name in own or not _may_be_copied(name) else next(_copies(name, binary.machine), None)
                if copy and not is_private(copy[0]) and name not in provided():
                    chosen[name] = copy[0]
                    queue.append((str(copy[0]), copy[1]))
                else:
                    left_out.add(name)
            if name in chosen and binary.signed and not settings.drop_signature:
                raise InputError(f"{user} is signed, and copying {name} in would void that; give --drop-signature")
    if not chosen:
        return built
    (folder := scratch / "dlls").mkdir()
    for path in chosen.values():
        shutil.copyfile(path, folder / path.name)
    namespaces = {name for root in facts.script.roots for name in script.lineage(root)[:-1]}
    flags = ["--analyze-existing", "--no-diagnostic", f"--namespace-pkg={os.pathsep.join(sorted(namespaces))}"]
    return repaired("delvewheel", built, flags, left_out, {"PATH": str(folder)}, scratch)


def _may_be_copied(name: str) -> bool:
    """The Visual C++ runtime may. Some of CUDA's DLLs have no number in their names, or one of another form."""
    cudas = (library for component in libraries.components().values() for library in component.libraries)
    if re.match(rf"({'|'.join(map(re.escape, cudas))}|nvvm|nvapi|nvcuvid|nvEncodeAPI)(64)?[_.]", name, re.IGNORECASE):
        return False
    if torch.is_library(name):
        return False
    return platforms.is_redistributable(name) or not (platforms.is_system(name) or platforms.is_debug_runtime(name))


def _copies(name: str, machine: str) -> Iterator[tuple[Path, Binary]]:
    """On PATH. For the Visual C++ runtime System32 comes first, as other programs put older ones there."""
    system = [os.path.join(os.environ.get("SYSTEMROOT", ""), "System32")] * platforms.is_redistributable(name)
    for folder in filter(os.path.isabs, (*system, *os.environ.get("PATH", "").split(os.pathsep))):
        for path in (Path(folder, entry) for entry in _entries(folder) if entry.lower() == name):
            with path.open("rb") as stream:
                binary = pe.read(stream)
            if binary and binary.machine == machine and not binary.defects:
                yield path, binary


def _entries(folder: str) -> list[str]:
    try:
        return sorted(
            entry.name for entry in os.scandir(folder) if entry.name.lower().endswith(".dll") and entry.is_file()
        )
    except OSError:
        return []


def _provided(facts: WheelFacts, settings: Settings) -> set[str]:
    """The names of the files in the packages that the wheel requires, with the extras of the settings."""
    store, target = WheelStore(settings.index_options), Target.of(facts.listing, python=settings.python_version)
    wanted = target.active(facts.listing.requirements, settings.extra)
    releases = Resolver(store, target).resolve(wanted, facts.listing.name).items
    listings = (store.listing(release) or store.facts(release, on_windows=True).listing for release in releases)
    return {member.rpartition("/")[2].lower() for listing in listings for member in listing.files}
