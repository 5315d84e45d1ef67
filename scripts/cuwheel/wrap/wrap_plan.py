"""Decide, before anything is compiled, which wrappers a wheel gets and which CUDA majors each of them spans.

A wrapper is the small library that `cuwheel wrap` adds, which opens CUDA's libraries at the first call. It spans the
majors (12 and 13, say) whose libraries it will accept. A spec lists one wrapper's binaries and imported functions. A
major is safe if each of those functions has the same ABI in it as in the major of the build.

A `WheelFacts` is what was read from a wheel: its `listing` of file names and requirements, and its `binaries`. A
`WheelArchive` is the wheel's zip file, and a member is a file's path in it. `spec.major` is the major of the build. If
that is in doubt, `spec.possible_majors` lists the candidates. A `Finding` is a reported reason to refuse the wheel.

The "default major" is the one whose NVIDIA packages the wheel requires without an extra. `spec.called_libraries` are
the CUDA libraries of which a function is in use. `options.stated_cuda` is the CUDA that the user says built the wheel.

`wrapped` has a record for each CUDA library that `cuwheel wrap` has made a wheel open at its first call.
"""

import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from cuwheel.binary import elf
from cuwheel.catalog import abi, wrapping
from cuwheel.catalog.versions import major_minor
from cuwheel.errors import InputError
from cuwheel.results import Finding
from cuwheel.storage.cache import Cache
from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wrap import abi_verdict
from cuwheel.wrap.binary_survey import BinarySurvey
from cuwheel.wrap.compilation import SUPPORTED_MACHINES
from cuwheel.wrap.linked_names import normalise_imports
from cuwheel.wrap.options import MAJOR_OF_BUILD, NO_DEFAULT_MAJOR, WrapOptions
from cuwheel.wrap.wrapper_spec import UNKNOWN_MAJOR, WrapperSpec


@dataclass(frozen=True, eq=False)
class WrapPlan:
    """A wheel as it was given, and the wrappers that it is to get."""

    archive: WheelArchive
    wheel: WheelFacts
    options: WrapOptions
    specs: list[WrapperSpec]  # one for each wrapper
    majors: dict[WrapperSpec, list[int]]  # the majors that each wrapper spans, newest first

    @property
    def all_majors(self) -> set[int]:
        """Return the majors that any of the wrappers spans."""
        return set().union(*self.majors.values())


def plan_wheel(archive: WheelArchive, wheel: WheelFacts, options: WrapOptions, cache: Cache) -> WrapPlan:
    """Return a wheel's plan. Raise InputError if the options cannot be met, for a reason other than its ABI."""
    specs = _find_specs(archive, wheel, _select_members(wheel, options.only), options, cache)
    file_name = wheel.listing.filename
    for spec in specs:
        _refuse_unsupported_machine(spec, file_name)
    if not specs:
        _refuse_to_add_majors(wheel, options.majors)
    majors = {spec: _safe_majors(spec, options, is_only_wrapper=len(specs) == 1) for spec in specs}
    for spec in specs:
        _refuse_doubtful_major(spec, majors[spec], options, file_name)
    return WrapPlan(archive, wheel, options, specs, majors)


def plan_for_fewer_binaries(plan: WrapPlan, smaller_wheel: WheelFacts, cache: Cache) -> WrapPlan:
    """Return the plan for a wheel that has lost some binaries. The others keep their majors and the default major."""
    options = plan.options
    if default_major := choose_default_major(plan):
        options = replace(options, default_major=str(default_major))
    members = [member for member in _select_members(plan.wheel, options.only) if member in smaller_wheel.binaries]
    specs = _find_specs(plan.archive, smaller_wheel, members, options, cache)
    majors = {spec: _safe_majors(spec, options, is_only_wrapper=len(plan.specs) == 1) for spec in specs}
    return WrapPlan(plan.archive, smaller_wheel, options, specs, majors)


def _find_specs(
    archive: WheelArchive, wheel: WheelFacts, members: list[str], options: WrapOptions, cache: Cache
) -> list[WrapperSpec]:
    """Return what each wrapper for these binaries must stand in for."""

    @functools.cache
    def read_imported_variables(member: str) -> Collection[str]:
        with cache.scratch() as folder:
            archive.extract(member, folder / "binary")
            with (folder / "binary").open("rb") as stream:
                return elf.imported_variables(stream)

    toolkit_release = ""
    if options.toolkit:
        toolkit_release = major_minor(options.toolkit.version)
    survey = BinarySurvey(wheel, read_imported_variables, toolkit_release or options.stated_cuda, toolkit_release)
    return survey.find_specs(members)


def find_refusals(plan: WrapPlan) -> Iterator[Finding]:
    """Yield why the majors that the user asked for are not safe. Any other unsafe major is simply not spanned."""
    if not plan.options.majors:
        return
    for spec in plan.specs:
        # A binary outside `spec.links` may be at fault too: it may use these libraries without linking them, or its
        # library may have had to stay linked.
        blames_any_binary = len(plan.specs) == 1 or spec.unwrappable_imports
        imports_by_member = {
            member: _imported_names(plan.wheel, member)
            for member in plan.wheel.binaries
            if blames_any_binary or member in spec.links
        }
        for major in plan.options.majors:
            yield from abi_verdict.mismatch_findings(spec, major, imports_by_member)


def choose_default_major(plan: WrapPlan) -> int | None:
    """Return the major whose packages the wheel is to require outright, or None if each is left to an extra."""
    asked = plan.options.default_major
    calling_specs = [spec for spec in plan.specs if spec.called_libraries]
    if asked == NO_DEFAULT_MAJOR or not calling_specs:
        return None
    if asked != MAJOR_OF_BUILD:
        major = int(asked)
    elif any(spec.possible_majors for spec in calling_specs):
        return None
    else:
        major = max(spec.major for spec in calling_specs)

    spanned: set[int] = set()
    for spec in calling_specs:
        spanned.update(plan.majors[spec])
    if major not in spanned:
        file_name = plan.wheel.listing.filename
        raise InputError(f"the default major is {major}, and {file_name} would run with {_list_majors(spanned)}")
    return major


def _select_members(wheel: WheelFacts, patterns: tuple[str, ...]) -> list[str]:
    """Return the binaries that match any of the patterns, or all if there are none, in the wheel's order."""
    if not patterns:
        return list(wheel.binaries)
    matching: set[str] = set()
    for pattern in patterns:
        matching.update(wheel.find_binaries(pattern))
    return [member for member in wheel.binaries if member in matching]


def _safe_majors(spec: WrapperSpec, options: WrapOptions, *, is_only_wrapper: bool) -> list[int]:
    """Return the majors that a wrapper is to span, newest first."""
    if options.majors:
        candidates = set(options.majors)
        if not is_only_wrapper:  # in a wheel with a build for each major, each build keeps its own
            candidates.add(spec.major)
    else:
        candidates = {spec.major, *wrapping.known_majors()}
        if options.skip_older_majors:
            candidates = {major for major in candidates if major >= spec.major}
    candidates.discard(UNKNOWN_MAJOR)
    return sorted((major for major in candidates if not abi_verdict.find_obstacles(spec, major)), reverse=True)


def _refuse_unsupported_machine(spec: WrapperSpec, file_name: str) -> None:
    system = "Windows" if spec.windows else "Linux"
    if spec.machine not in SUPPORTED_MACHINES[system]:
        supported = " and ".join(SUPPORTED_MACHINES[system])
        raise InputError(f"{file_name} is built for {spec.machine}, and on {system} wrap handles only {supported}")


def _refuse_to_add_majors(wheel: WheelFacts, asked_majors: tuple[int, ...]) -> None:
    """Refuse a wheel that is wrapped already, if it does not span all the majors that are now asked for."""
    spanned: set[int] = set()
    for wrapped in wheel.wrapped:  # one record for each library that an earlier `cuwheel wrap` took over
        spanned.update(map(int, wrapped.sonames_by_major))
    if spanned and not spanned.issuperset(asked_majors):
        raise InputError(
            f"{wheel.listing.filename} is wrapped already, for CUDA {_list_majors(spanned)};"
            " give the wheel as it was built"
        )


def _refuse_doubtful_major(spec: WrapperSpec, safe_majors: list[int], options: WrapOptions, file_name: str) -> None:
    """Refuse binaries whose build's major is in doubt, if the outcome depends on which it is."""
    if not spec.possible_majors:
        return
    # With `add_requirements`, the wheel may get requirements that its author did not give it.
    must_require_build_major = options.default_major == MAJOR_OF_BUILD and options.add_requirements
    has_no_major = not safe_majors and not options.majors
    if must_require_build_major or has_no_major:
        possible = " or ".join(map(str, spec.possible_majors))
        raise InputError(f"{file_name} may be built with CUDA {possible}, and nothing in it says which; give --cuda")


def _imported_names(wheel: WheelFacts, member: str) -> set[str]:
    """Return the names of all that a binary imports, as the ABI catalog spells them."""
    names: set[str] = set()
    for group in normalise_imports(wheel.binaries[member]).imports:
        names.update(map(abi.strip_version_from_symbol, group.names))
    return names


def _list_majors(majors: set[int]) -> str:
    return ", ".join(map(str, sorted(majors)))
