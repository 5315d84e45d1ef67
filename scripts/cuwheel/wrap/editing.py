"""Carry out a wheel's plan in memory: compile its wrappers, and work out every change to its files.

A wrapper is the small library that `cuwheel wrap` adds, which opens CUDA's libraries at the first call. It spans the
CUDA majors (12 and 13, say) whose libraries it accepts. A spec lists one wrapper's binaries and functions. A member is
a file's path in the wheel. cudart is CUDA's runtime library, of which the wheel gets a private copy. The default major
is the major whose packages the wheel requires when it is installed without an extra.

A spec's `links` maps each of its binaries to the CUDA libraries that it links, with their file names (SONAMEs).
`plan.wheel` is what was read from the original wheel. A `Rewrite` collects the new wheel's files, and a `Change` for
each binary to edit. `Change.apply_to` only predicts the edited binary.

Three records describe the outcome. An `Edit` is one line of the report, and a `Wrapping` is the report on one wrapper.
A `Wrapped` is stored in the wheel, and tells later commands of one library that a wrapper stands in for.

A wheel's `listing` has its name, version, requirements and file names.
"""

import json
import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from cuwheel.binary.change import Change, describe_change
from cuwheel.binary.edit import refuse_signed
from cuwheel.binary.facts import BinaryFormat
from cuwheel.catalog import libraries, wrapping
from cuwheel.deps.store import WheelStore
from cuwheel.results import Edit, Wrapping
from cuwheel.util import serialize
from cuwheel.util.text import count_with_noun
from cuwheel.wheel import dll_loader
from cuwheel.wheel.rewrite import Rewrite
from cuwheel.wheel.wrap_record import WRAP_RECORD, Wrapped, WrapRecord
from cuwheel.wrap import abi_verdict, compilation, nvidia_packages, placement, private_cudart
from cuwheel.wrap.generated_sources import BIND_ALL_SYMBOL, GeneratedSources
from cuwheel.wrap.metadata_editor import MetadataEditor
from cuwheel.wrap.private_cudart import Cudart
from cuwheel.wrap.wrap_plan import WrapPlan, choose_default_major
from cuwheel.wrap.wrapper_spec import CUDART, WrapperSpec

log = logging.getLogger(__name__)

# The reasons that the report gives for each kind of edit.
_WHY_WRAPPER = "opens the library at the first call"
_WHY_CUDART_COPY = "cudart stays private"
_WHY_LICENCE = "cudart is under NVIDIA's licence"
_WHY_EXTRAS = "the user picks the major"
_WHY_PRELOAD = "the wheel loads DLLs without searching their folder"


@dataclass
class WrappedWheel:
    """A draft of the new wheel: the changes that wrap it, not yet written, and what to tell the user of them."""

    plan: WrapPlan
    rewrite: Rewrite
    edits: list[Edit] = field(default_factory=list)
    reports: list[Wrapping] = field(default_factory=list)  # one for each of the plan's specs
    has_own_cudart: bool = False  # whether a copy of cudart was put into the wheel

    def still_linked(self, member: str) -> list[libraries.Library]:
        """Return the CUDA libraries that a binary will link after the edits, apart from renamed copies in the wheel."""
        change = self.rewrite.binaries.get(member, Change())
        needs = change.apply_to(self.plan.wheel.binaries[member]).all_needs
        return _identify_all(soname for soname in needs if not libraries.is_renamed(soname))


def apply_plan(plan: WrapPlan, store: WheelStore) -> WrappedWheel:
    """Return the changes that wrap a wheel.

    This modifies the plan's specs: cudart is removed from each, unless its static archive is linked into the wrapper.
    """
    draft = WrappedWheel(plan, Rewrite(plan.wheel.listing.filename))
    default_major = choose_default_major(plan)
    record_entries = []
    for spec in plan.specs:
        cudart = _make_cudart_private(draft, spec, store)
        wrapper_by_member = _add_wrapper(draft, spec, cudart.static_archive, store)
        draft.reports.append(_report(spec, plan.majors[spec], wrapper_by_member, cudart.description))
        record_entries += _record_entries(spec, plan.majors[spec], wrapper_by_member, default_major)
    # Editing voids a Windows code signature, so this raises for a signed binary unless --drop-signature is given.
    refuse_signed(plan.wheel.binaries, draft.rewrite.binaries, plan.options.drop_signature)

    if record_entries:
        earlier_entries = plan.wheel.wrapped  # from an earlier `cuwheel wrap` of other binaries
        write_record(draft, (*earlier_entries, *record_entries))
    for member, change in draft.rewrite.binaries.items():
        for description in describe_change(plan.wheel.binaries[member], change):
            draft.edits.append(Edit(member, description, _WHY_WRAPPER))
    if draft.rewrite.binaries:
        _preload_added_dlls(draft)
        _move_requirements_to_extras(draft, default_major)
    return draft


def write_record(draft: WrappedWheel, entries: tuple[Wrapped, ...]) -> None:
    """Add or replace the file that tells later commands which libraries are wrapped."""
    text = json.dumps(serialize.dump(WrapRecord(libraries=entries)), indent=1)
    draft.rewrite.files[f"{draft.plan.wheel.listing.dist_info}/{WRAP_RECORD}"] = text.encode()


@dataclass(frozen=True)
class _CudartOutcome:
    """What became of a spec's cudart."""

    description: str | None = None  # None if no binary links it
    static_archive: bytes = b""  # to link into the wrapper, if it is not empty


def _make_cudart_private(draft: WrappedWheel, spec: WrapperSpec, store: WheelStore) -> _CudartOutcome:
    """Give the spec's binaries a cudart of their own, if one can be had: in the wrapper, or else as a renamed copy."""
    soname = spec.sonames.get(CUDART)
    if soname is None:
        spec.remove_library(CUDART)
        return _CudartOutcome()
    cudart = private_cudart.find_cudart(spec, store, draft.plan.options.toolkit)
    if cudart is None:
        spec.remove_library(CUDART)
        return _CudartOutcome(f"{soname} stays linked, as no release that suits the build can be had")

    licence = f"{draft.plan.wheel.listing.dist_info}/licenses/NVIDIA-cudart-{cudart.version}.txt"
    _add_files(draft, [licence], cudart.licence, "add it", _WHY_LICENCE)
    draft.has_own_cudart = True
    if cudart.is_static:
        return _CudartOutcome(f"cudart {cudart.version} is linked into the wrapper", cudart.content)

    _add_cudart_copy(draft, spec, cudart)
    spec.remove_library(CUDART)
    description = f"cudart {cudart.version} is copied into the wheel"
    if not spec.windows:
        description += ", as no static archive of it can be had"
    return _CudartOutcome(description)


def _add_cudart_copy(draft: WrappedWheel, spec: WrapperSpec, cudart: Cudart) -> None:
    """Add a shared cudart under a name of its own, and point the binaries that link cudart at it."""
    file_name = private_cudart.name_for_copy(spec, cudart)
    users = [member for member, linked in spec.links.items() if CUDART in linked]
    copy_by_member = {member: placement.member_for(draft.plan.wheel, member, file_name) for member in users}
    description = f"add it, an unchanged copy of cudart {cudart.version}"
    _add_files(draft, copy_by_member.values(), cudart.content, description, _WHY_CUDART_COPY)
    for member, copy in copy_by_member.items():
        _redirect(draft, member, [spec.sonames[CUDART]], copy, export="cudaGetLastError")


def _add_wrapper(draft: WrappedWheel, spec: WrapperSpec, static_cudart: bytes, store: WheelStore) -> dict[str, str]:
    """Compile and add a spec's wrapper, and point its binaries at it. Return the copy of it that each of them uses."""
    if not spec.links:
        return {}
    log.info("generating the wrapper for %s", ", ".join(spec.sonames.values()))
    plan = draft.plan
    # Whether to require at least the build's release of each library.
    no_older_than_build = plan.options.no_older_than_build
    majors = plan.majors[spec]
    sources = GeneratedSources(
        spec,
        majors,
        project=plan.wheel.listing.name,
        pip_arguments={
            major: nvidia_packages.pip_arguments(spec, major, no_older_than_build=no_older_than_build)
            for major in majors
        },
        wrapper_folders=placement.wrapper_folders(spec.links),
    )
    if spec.windows:
        wrapper = compilation.compile_for_windows(sources, store.cache)
    else:
        wrapper = compilation.compile_for_linux(sources, plan.wheel.listing.platforms, static_cudart, store.cache)

    wrapper_by_member = {member: placement.member_for(plan.wheel, member, wrapper.name) for member in spec.links}
    description = f"add it, with {count_with_noun(len(spec.functions), 'function')}"
    _add_files(draft, wrapper_by_member.values(), wrapper.content, description, _WHY_WRAPPER)
    for member, linked in spec.links.items():
        _redirect(draft, member, linked.values(), wrapper_by_member[member], export=BIND_ALL_SYMBOL)
    return wrapper_by_member


def _add_files(draft: WrappedWheel, members: Iterable[str], content: bytes, description: str, reason: str) -> None:
    """Add the same content as each of these members, once, and note the edits."""
    for member in dict.fromkeys(members):
        draft.rewrite.files[member] = content
        draft.edits.append(Edit(member, description, reason))


def _redirect(draft: WrappedWheel, member: str, sonames: Collection[str], target: str, *, export: str) -> None:
    """Make a binary link the member `target` instead of these SONAMEs. `export` is any function that `target` has."""
    binary = draft.plan.wheel.binaries[member]
    change = draft.rewrite.binaries.get(member, Change())
    if binary.format == BinaryFormat.PE:
        change = placement.redirect_dll(binary, change, sonames, target, export)
    else:
        change = placement.redirect_elf(binary, change, sonames, target, member)
    draft.rewrite.binaries[member] = change


def _report(spec: WrapperSpec, majors: list[int], wrapper_by_member: dict[str, str], cudart: str | None) -> Wrapping:
    """Describe a wrapper for the result, with why it does not span the other majors."""
    refused = {}
    for major in wrapping.known_majors():
        if major in majors:
            continue
        obstacles = abi_verdict.find_obstacles(spec, major)
        if obstacles:
            refused[str(major)] = tuple(obstacle.reason for obstacle in obstacles)

    removed_enumerators = {}  # by major: the enum values that the build's major has and that major lacks
    for major in sorted(majors):
        lost = abi_verdict.find_lost_enumerators(spec, major)
        if lost:
            removed_enumerators[str(major)] = tuple(lost)

    # `possible_majors` lists the candidates if the build's major is in doubt, and is otherwise empty.
    is_build_major_known = spec.major and not spec.possible_majors
    return Wrapping(
        wrapper=next(iter(wrapper_by_member.values()), None),
        built_for=spec.major if is_build_major_known else None,
        majors=tuple(sorted(majors)),
        binaries=tuple(spec.links),
        libraries=tuple(spec.sonames.values()),
        cudart=cudart,
        refused=refused,
        removed_enumerators=removed_enumerators,
    )


def _record_entries(
    spec: WrapperSpec, majors: list[int], wrapper_by_member: dict[str, str], default_major: int | None
) -> list[Wrapped]:
    """Return an entry for each copy of a wrapper and each library, for the record that `check` and `smoke` read."""
    default = str(default_major) if default_major in majors else ""
    called_libraries = spec.called_libraries
    entries = []
    for wrapper in dict.fromkeys(wrapper_by_member.values()):
        users = [member for member, copy in wrapper_by_member.items() if copy == wrapper]
        for library in dict.fromkeys((*called_libraries, *spec.sonames)):
            is_called = library in called_libraries
            sonames_by_major = {}
            if is_called:
                sonames_by_major = {str(major): spec.soname(library, major) for major in majors}
            entry = Wrapped(
                wrapper=wrapper,
                library=spec.soname(library),
                symbols=tuple(spec.function_names(library)),
                importers=tuple(member for member in users if library in spec.links[member]),
                majors=sonames_by_major,
                default=default,
                opened=is_called,
            )
            entries.append(entry)
    return entries


def _preload_added_dlls(draft: WrappedWheel) -> None:
    """Have the package load the added DLLs when it is imported, if Windows might not find them otherwise."""
    plan = draft.plan
    patterns = placement.dlls_to_preload(plan.archive, plan.wheel, draft.rewrite.files)
    if not patterns:
        return
    # An entry module is an outermost module that is, holds or opens a binary.
    for entry_module in dll_loader.find_entry_modules(plan.wheel):
        draft.rewrite.files.update(entry_module.generate_files(plan.archive, [], patterns))
        draft.edits.append(Edit(entry_module.member, f"preload {', '.join(patterns)}", _WHY_PRELOAD))


def _move_requirements_to_extras(draft: WrappedWheel, default_major: int | None) -> None:
    """Edit METADATA: what the import no longer needs becomes an extra for each major, such as `cu12`."""
    plan = draft.plan
    linked_before = []
    for member in draft.rewrite.binaries:
        linked_before += _identify_all(plan.wheel.binaries[member].all_needs)
    linked_after = []
    for member in plan.wheel.binaries:
        linked_after += draft.still_linked(member)

    # A component is a part of CUDA with its own package, such as cublas. It is "freed" if the import stops needing it.
    editor = MetadataEditor(plan.wheel.listing)
    editor.move_to_extras(
        nvidia_packages.freed_components(plan.wheel, linked_before, linked_after),
        built_major=max(spec.major for spec in plan.specs),
        default_major=default_major,
    )
    for major in sorted(plan.all_majors):
        specs = [spec for spec in plan.specs if major in plan.majors[spec]]
        needed = nvidia_packages.combined_requirements(
            specs, major, no_older_than_build=plan.options.no_older_than_build
        )
        editor.require(needed, extra=wrapping.extra_for_major(major))
        if major == default_major:
            # `editor.moved` has the components whose requirements were just moved into an extra.
            if not plan.options.add_requirements:  # require outright only what the wheel's author did
                needed = {component: needed[component] for component in needed if component in editor.moved}
            editor.require(needed)

    changes = editor.describe_changes()
    if changes:
        member = f"{plan.wheel.listing.dist_info}/METADATA"
        draft.rewrite.files[member] = editor.apply_to(plan.archive.read(member))
        draft.edits += [Edit(member, change, _WHY_EXTRAS) for change in changes]


def _identify_all(sonames: Iterable[str]) -> list[libraries.Library]:
    """Return the CUDA libraries among these SONAMEs."""
    return [library for library in map(libraries.identify, sonames) if library]
