"""Finish a freshly built wheel, so that it works on other machines.

The wheel gets its label (a local version such as +cu128), its requirements on torch and NumPy, and its true platform
tag. Libraries that nothing else provides are copied into it (vendored). Search paths (RPATH) that name the build's
folders are dropped. `WheelFacts` is what has been read from a wheel: its `listing` of files and requirements, and its
`binaries`.

A `Change` lists the edits to one binary, and its `apply_to` predicts the edited binary without reading it again.
An `Edit` is one line of the report. The `WheelStore` downloads wheels, and holds the cache.
"""

from collections.abc import Sequence
from pathlib import Path

from cuwheel.analysis import summary
from cuwheel.binary.change import Change
from cuwheel.build import manylinux, numpy_api, torch_abi, vendor_linux, vendor_windows
from cuwheel.build.identity import BuildIdentity, plan_metadata
from cuwheel.build.options import FinishOptions
from cuwheel.build.repair_tool import is_within
from cuwheel.catalog.torch import PACKAGE as TORCH
from cuwheel.deps.store import WheelStore
from cuwheel.deps.torch_builds import TorchBuild
from cuwheel.results import Edit, Torch, WheelResult
from cuwheel.wheel import fact_reader, rewrite
from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.facts import WheelFacts

VENDORED_CHANGE = "add it"  # the `change` of the edit that is reported for a library which was copied in


def finish_wheel(
    built: Path,
    folder: Path,
    options: FinishOptions,
    store: WheelStore,
    build_folders: Sequence[Path] = (),
    identity: BuildIdentity | None = None,
    torch: TorchBuild | None = None,
) -> WheelResult:
    """Write the finished wheel into `folder`. `torch` is the one that it was built against.

    `build_folders` mean nothing on another machine, so nothing is copied from them and no search path may name them.
    `identity`, the label and name suffix, is given only for a wheel that cuwheel has built.
    Only such a wheel is made to require NumPy.
    """
    with store.cache.scratch() as scratch:
        archive = WheelArchive(built)
        wheel = fact_reader.read(archive, scratch)

        requirements, torch_report = _require_torch(wheel, torch)
        if identity and (numpy := numpy_api.undeclared_requirement(archive, wheel)):
            requirements.append(numpy)
        new_metadata, edits = plan_metadata(archive, wheel.listing, identity or BuildIdentity(), requirements)
        if edits:
            archive = WheelArchive(rewrite.write(archive, wheel, new_metadata, scratch / "named", store.cache))
            wheel = fact_reader.read(archive, scratch)

        torch_libraries = torch.libraries if torch and torch_report else frozenset()
        vendored = _vendor(archive.path, wheel, options, store, build_folders, torch_libraries, scratch)
        if vendored != archive.path:
            own_binaries = wheel.binaries
            archive = WheelArchive(vendored)
            wheel = fact_reader.read(archive, scratch)
            copied = [member for member in wheel.binaries if member not in own_binaries]
            edits += [Edit(member, VENDORED_CHANGE, "no dependency provides it") for member in copied]

        last_rewrite = manylinux.plan_retag(archive, wheel, manylinux.parse_glibc(options.manylinux))
        changes = _drop_search_paths(wheel, build_folders)
        last_rewrite.binaries.update(changes)
        path = rewrite.write(archive, wheel, last_rewrite, folder, store.cache)
        binaries = {member: changes.get(member, Change()).apply_to(binary) for member, binary in wheel.binaries.items()}
        summaries = summary.describe_binaries(WheelFacts(wheel.listing, binaries))
        return WheelResult(str(path), summaries, edits=edits, torch=torch_report)


def _require_torch(wheel: WheelFacts, torch: TorchBuild | None) -> tuple[list[str], Torch | None]:
    """Return the wheel's requirements with the torch that it works with, and a report on that torch, if any."""
    if torch is None:
        return list(wheel.listing.requires), None
    interface = torch_abi.interface_used_by(wheel)
    if interface is torch_abi.TorchInterface.NONE:
        return list(wheel.listing.requires), None
    report = Torch(
        version=torch.version,
        cuda=torch.cuda or None,
        cxx11_abi=None,
        stable_abi=interface is torch_abi.TorchInterface.STABLE,
        requirement=f"{TORCH}{torch_abi.allowed_versions(interface, torch.version)}",
        index=torch.index or None,
    )
    return torch_abi.with_requirement(wheel.listing.requires, interface, torch.version), report


def _vendor(
    path: Path,
    wheel: WheelFacts,
    options: FinishOptions,
    store: WheelStore,
    build_folders: Sequence[Path],
    torch_libraries: frozenset[str],
    scratch: Path,
) -> Path:
    """Return a wheel with the libraries that it needs copied in, or `path` itself if there are none."""
    excluded_folders = [*build_folders, store.cache.root]
    platform_tag = wheel.listing.platforms[0]
    if platform_tag.startswith("win"):
        return vendor_windows.vendor(path, wheel, options, store, excluded_folders, scratch)
    if platform_tag.startswith(("linux_", "manylinux")):
        return vendor_linux.vendor(path, wheel, torch_libraries, excluded_folders, scratch)
    return path


def _drop_search_paths(wheel: WheelFacts, folders: Sequence[Path]) -> dict[str, Change]:
    """Return the change for each binary whose search path leads into one of these folders, unless it is damaged."""
    changes = {}
    for member, binary in wheel.binaries.items():
        kept = tuple(entry for entry in binary.search_path if not is_within(entry, folders))
        if kept != binary.search_path and not binary.defects:
            # The new search path stays a RUNPATH or an RPATH, as it was.
            changes[member] = Change(kept, runpath=binary.runpath is not None)
    return changes
