"""Make a freshly built wheel fit to leave the machine: its other libraries inside it, and its true tag."""

import functools
import os
import platform
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from cuwheel.analysis import summary
from cuwheel.binary import elf
from cuwheel.binary.change import Change
from cuwheel.binary.facts import Binary
from cuwheel.build import dlls, identity, numpy_api, torch_abi
from cuwheel.build.identity import Identity
from cuwheel.build.repairer import repaired
from cuwheel.catalog import libraries, platforms
from cuwheel.catalog import torch as torch_catalog
from cuwheel.catalog.versions import numbers
from cuwheel.config import Settings
from cuwheel.deps.torch_builds import TorchBuild
from cuwheel.errors import InputError, StepError
from cuwheel.loader.disk import loader_cache
from cuwheel.results import Edit, Torch, WheelResult
from cuwheel.wheel import facts as wheel_facts
from cuwheel.wheel import metadata, rewrite, tagging
from cuwheel.wheel.archive import Archive
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.rewrite import Rewrite

_NEWEST_GLIBC = (2, 50)  # beyond this and the build machine's own, a level is taken for a slip


def glibc_of(settings: Settings) -> tuple[int, ...] | None:
    """What --manylinux asks for. A manylinux image names its own level."""
    text = settings.manylinux.lower() or re.sub(r"^(?!manylinux).*", "", os.environ.get("AUDITWHEEL_PLAT", ""))
    if not text:
        return None
    level = platforms.promised_glibc(f"{text}_") or numbers(re.sub(r"^manylinux_?", "", text).replace("_", "."))
    level = platforms.promised_glibc(f"manylinux{text}_") or level
    if len(level) != 2 or level[0] != 2 or level < platforms.oldest_glibc():
        raise InputError(f"--manylinux {text}: give a glibc version from 2_17 on, such as 2_28")
    if level > max(_NEWEST_GLIBC, numbers(platform.libc_ver()[1])):
        raise InputError(f"--manylinux {text}: no system has such a glibc; give a version such as 2_28")
    return level


def finish(
    built: Path,
    folder: Path,
    settings: Settings,
    private: Sequence[Path] = (),
    named: Identity | None = None,
    torch: TorchBuild | None = None,
) -> WheelResult:
    """Write the finished wheel into `folder`. `torch` is the one that it was built against.

    `named` is given for a wheel that cuwheel has built. Only such a one is made to require NumPy.

    Search paths into the `private` folders, which mean nothing on another machine, are dropped.
    """
    with settings.cache.scratch() as scratch:
        archive = Archive(built)
        facts = wheel_facts.read(archive, scratch)
        requires, torch_used = _with_torch(facts, torch)
        if named and (numpy := numpy_api.undeclared_requirement(archive, facts)):
            requires.append(numpy)
        renaming, edits = identity.planned(archive, facts.listing, named or Identity(), requires)
        if edits:
            built = rewrite.write(archive, facts, renaming, scratch / "named", settings.cache)
            archive = Archive(built)
            facts = wheel_facts.read(archive, scratch)
        of_torch = torch.libraries if torch and torch_used else frozenset()
        if (vendored := _vendor(built, facts, settings, [*private, settings.cache.root], of_torch, scratch)) != built:
            archive = Archive(vendored)
            before, facts = facts, wheel_facts.read(archive, scratch)
            added = (member for member in facts.binaries if member not in before.binaries)
            edits += [Edit(member, "add it", "no dependency provides it") for member in added]
        plan = _with_true_tag(archive, facts, glibc_of(settings))
        for member, binary in facts.binaries.items():
            kept = tuple(entry for entry in binary.search_path if not _is_within(entry, private))
            if kept != binary.search_path and not binary.defects:
                plan.binaries[member] = Change(kept, runpath=binary.runpath is not None)
        path = rewrite.write(archive, facts, plan, folder, settings.cache)
        binaries = {member: plan.binaries.get(member, Change()).applied(one) for member, one in facts.binaries.items()}
        summaries = summary.binaries(WheelFacts(facts.listing, binaries))
        return WheelResult(str(path), summaries, edits=edits, torch=torch_used)


def _with_torch(facts: WheelFacts, torch: TorchBuild | None) -> tuple[list[str], Torch | None]:
    """Return the wheel's requirements with the torch that it works with, and the report on that torch."""
    interface = torch_abi.of(facts) if torch else torch_abi.Interface.NONE
    if torch is None or interface is torch_abi.Interface.NONE:
        return list(facts.listing.requires), None
    report = Torch(
        version=torch.version,
        cuda=torch.cuda or None,
        cxx11_abi=None,
        stable_abi=interface is torch_abi.Interface.STABLE,
        requirement=f"{torch_catalog.PACKAGE}{torch_abi.allowed_versions(interface, torch.version)}",
        index=torch.index or None,
    )
    return torch_abi.with_requirement(facts.listing.requires, interface, torch.version), report


def _vendor(
    built: Path,
    facts: WheelFacts,
    settings: Settings,
    private: Sequence[Path],
    of_torch: Collection[str],
    scratch: Path,
) -> Path:
    """Return the wheel with the libraries that it needs copied in. Those that torch has are left to torch."""
    if facts.listing.platforms[0].startswith("win"):
        return dlls.vendor(built, facts, settings, lambda path: _is_private(path, private), scratch)
    if not facts.listing.platforms[0].startswith(("linux_", "manylinux")):
        return built
    found, absent = _foreign(facts, private, of_torch)
    return repaired("auditwheel", built, (), absent, {}, scratch) if found else built


def _is_private(path: Path, private: Sequence[Path]) -> bool:
    return "site-packages" in path.parts or _is_within(str(path), private)


def _is_within(entry: str, folders: Sequence[Path]) -> bool:
    return os.path.isabs(entry) and any(Path(entry).resolve().is_relative_to(folder.resolve()) for folder in folders)


def _is_cudas(name: str) -> bool:
    return bool(libraries.identify(name) or libraries.driver_named(name) or re.match(r"libnvidia-|libnvvm\.", name))


def _foreign(facts: WheelFacts, private: Sequence[Path], of_torch: Collection[str]) -> tuple[set[str], set[str]]:
    """The needed libraries to copy in, and those to leave out: CUDA's, and those that a Python package provides."""
    own = {member.rpartition("/")[2] for member in facts.binaries}
    cached = functools.cache(loader_cache)
    found, absent, queue = set[str](), set[str](), list(facts.binaries.values())
    for binary in queue:
        for name in (n for n in binary.needs if n not in {*own, *found, *absent}):
            left_to_others = _is_cudas(name) or name in of_torch or torch_catalog.is_library(name)
            system = platforms.is_system(name) and not left_to_others
            path = None
            if not (system or left_to_others or name.startswith("libpython")):
                path = next(_copies(name, binary, cached), None)
            if path and not _is_private(path, private):
                found.add(name)
                with path.open("rb") as stream:
                    queue += filter(None, [elf.read(stream)])
            elif not system:
                absent.add(name)
    return found, absent


def _copies(name: str, binary: Binary, cached: Callable[[], dict[str, list[str]]]) -> Iterator[Path]:
    """Where this machine's loader would find it."""
    folders = [*binary.search_path, *os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)]
    yield from (Path(folder, name) for folder in folders if os.path.isabs(folder) and Path(folder, name).is_file())
    yield from map(Path, cached().get(name, ()))


def _with_true_tag(archive: Archive, facts: WheelFacts, promised: tuple[int, ...] | None) -> Rewrite:
    """Package indexes refuse `linux_x86_64`. The tag is the level that was asked for, or the oldest that is true."""
    listing, binaries = facts.listing, facts.binaries.values()
    match = re.fullmatch(r"(?:many)?linux.*?_(x86_64|aarch64)", listing.platforms[0])
    if match is None or not binaries:
        return Rewrite(listing.filename)
    tag = tagging.true_tag(binaries, match[1])
    stated = min(filter(None, map(platforms.promised_glibc, listing.platforms)), default=())
    if not promised and stated >= (platforms.promised_glibc(tag) or ()):  # the backend's own tag is true
        return Rewrite(listing.filename)
    if promised and (platforms.promised_glibc(tag) or ()) > promised:
        member, (_, version) = max(
            ((member, need) for member, binary in facts.binaries.items() for need in tagging.system_versions(binary)),
            key=lambda pair: pair[1],
        )
        raise StepError(f"{member} needs {version}, which manylinux_{promised[0]}_{promised[1]} does not have")
    name = metadata.retagged_name(
        listing.filename, f"manylinux_{promised[0]}_{promised[1]}_{match[1]}" if promised else tag
    )
    member = f"{listing.dist_info}/WHEEL"
    return Rewrite(name, files={member: metadata.with_tags_of(archive.read(member), name)})
