"""Work out what a wheel needs of a machine: from its binaries if they were read, or else from its name and metadata.

A `WheelListing` is a wheel's file names and requirements, and `WheelFacts` add what its binaries hold. A label is the
local part of a version, such as `cu128torch2.9`. A CUDA "major" is 12 for CUDA 12.8. A "grid" says for each GPU and
driver whether the wheel's kernels run. A "wrapped" wheel chooses among several majors at run time.

`releases.major_floor` gives the oldest driver that runs a major. In a grid, NATIVE means that the wheel has machine
code for the GPU, and JIT that the driver must first compile its PTX.

`variants` deals with the builds of one library for several CUDA or torch versions.
"""

import re
from collections.abc import Iterable
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from cuwheel.analysis import coverage, cuda_majors, summary, torch_range
from cuwheel.analysis.context import WheelContext
from cuwheel.analysis.coverage import GpuSupport
from cuwheel.analysis.options import CheckOptions
from cuwheel.catalog import libraries, releases, torch
from cuwheel.catalog.versions import version_tuple
from cuwheel.listed.manifest import MachineNeeds
from cuwheel.loader import variants
from cuwheel.results import GridRow
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.listing import WheelListing
from cuwheel.wheel.target import Target, is_cuda_platform

# As in cu128torch2.9, pt28cu128, cuda12.4 and cu12.
_CUDA_IN_LABEL = re.compile(r"(?<![a-z])cu(?:da)?\.?(?P<major>1\d)(?:\.?(?P<minor>\d))?(?!\d)")
_LOWER_BOUND_OPERATORS = (">=", "==", "~=")


def guess_needs(listing: WheelListing) -> MachineNeeds:
    """Return what a wheel's name and requirements say that it needs."""
    requirements = [requirement for requirement in listing.readable_requirements if not _is_for_extra(requirement)]
    lowest_cuda = _find_lowest_cuda(requirements)
    cuda = _find_cuda_in_name(listing) or lowest_cuda
    majors = version_tuple(cuda)[:1]
    return MachineNeeds(
        cuda=cuda,
        cuda_majors=majors,
        lowest_cuda=lowest_cuda,
        driver=max(map(releases.major_floor, majors), default=0),
        torch=_find_torch_versions(listing, requirements),
    )


def read_needs(facts: WheelFacts) -> MachineNeeds:
    """Return what a wheel needs. Its name and requirements fill in what its binaries do not show."""
    listing = facts.listing
    guessed = guess_needs(listing)
    if not is_cuda_platform(listing.platforms[0]):
        return guessed
    context = WheelContext(facts, CheckOptions(), Target.for_wheel(listing))
    grid = coverage.make_grid(context.binaries_and_needed_kernel_files, context.target.machine)
    # This is what the binaries need, whatever the wheel declares. None says that no dependency was fetched.
    requires = summary.find_real_requirements(context, None, grid)
    majors = requires.majors or _find_majors(context) or guessed.cuda_majors

    cuda = requires.built_with or guessed.cuda
    if majors and not any(major in majors for major in version_tuple(cuda)[:1]):
        cuda = str(majors[0])
    torch_versions = guessed.torch
    if torch_versions is None and _links_torch(facts) and listing.name != torch.PACKAGE:
        torch_versions = ""
    labelled_minor = torch_range.find_minor_in(listing.version.local or "")
    if labelled_minor and _uses_cxx_interface_of_torch(facts):  # that changes with each minor, whatever is required
        torch_versions = f"=={labelled_minor}.*"
    needs = replace(
        guessed,
        cuda=cuda,
        cuda_majors=majors,
        cuda_extras=tuple(major for major in requires.majors if f"cu{major}" in listing.extras),
        driver=max(requires.driver or 0, min(map(releases.major_floor, majors), default=0)),
        torch=torch_versions,
        from_binaries=True,
    )
    return with_supported_gpus(needs, grid)


def with_supported_gpus(needs: MachineNeeds, grid: Iterable[GridRow]) -> MachineNeeds:
    """Return the needs with the GPUs of a grid. An empty grid is that of a wheel without kernels."""
    rows = list(grid)
    if not rows:
        return needs
    oldest_drivers = {}
    for row in rows:
        working = [int(driver) for driver, cell in row.drivers.items() if cell in (GpuSupport.NATIVE, GpuSupport.JIT)]
        if working:
            oldest_drivers[row.arch] = max(min(working), needs.driver)
    natively_served = {row.arch for row in rows if GpuSupport.NATIVE in row.drivers.values()}
    jit_gpus = tuple(arch for arch in oldest_drivers if arch not in natively_served)
    return replace(needs, gpus=oldest_drivers, jit_gpus=jit_gpus)


def _find_majors(context: WheelContext) -> tuple[int, ...]:
    """Return the majors that a wheel chooses among, if it has builds for several, or else the newest that it needs."""
    own_binaries = context.site.own
    majors_of_each = []
    for builds in variants.group_by_family(own_binaries):  # each group is the builds of one library
        majors = {major for build in builds if (major := cuda_majors.major_of(build.binary))}
        if majors:
            majors_of_each.append(majors)
    if not majors_of_each:
        return ()
    # Beside such builds, a library for one major is most often a copy of one of them under an older name.
    with_several = [majors for majors in majors_of_each if len(majors) > 1]
    shared = set.intersection(*(with_several or majors_of_each))
    return tuple(sorted(shared or {max(map(max, majors_of_each))}))


def _links_torch(facts: WheelFacts) -> bool:
    return any(torch.is_library(name) for binary in facts.binaries.values() for name in binary.all_needs)


def _uses_cxx_interface_of_torch(facts: WheelFacts) -> bool:
    groups = (group for binary in facts.binaries.values() for group in binary.imports if not group.weak)
    return any(torch.is_cxx_symbol(symbol) for group in groups for symbol in group.names)


def _is_for_extra(requirement: Requirement) -> bool:
    return "extra" in str(requirement.marker)


def _find_cuda_in_name(listing: WheelListing) -> str:
    """Return the CUDA version in a wheel's label, or the major in a project's name such as `demo-cu12`."""
    if match := _CUDA_IN_LABEL.search(listing.version.local or ""):
        return ".".join(filter(None, match.group("major", "minor")))
    return str(libraries.labelled_major(listing.name) or "")


def _find_lowest_cuda(requirements: Iterable[Requirement]) -> str:
    """Return the oldest CUDA release that has the required versions of NVIDIA's packages, or an empty string."""
    lower_bounds = []
    for requirement in requirements:
        for clause in requirement.specifier:
            version = clause.version.removesuffix(".*")
            if clause.operator in _LOWER_BOUND_OPERATORS and version_tuple(version):
                lower_bounds.append(releases.release_of(canonicalize_name(requirement.name), version))
    return max(lower_bounds, key=version_tuple, default="")


def _find_torch_versions(listing: WheelListing, requirements: Iterable[Requirement]) -> str | None:
    """Return the versions of torch that both the requirements and the label allow, or None if neither names torch."""
    specifiers = [
        requirement.specifier for requirement in requirements if canonicalize_name(requirement.name) == torch.PACKAGE
    ]
    labelled_minor = torch_range.find_minor_in(listing.version.local or "")
    # A wheel on torch's stable ABI is labelled with the torch of its build, and requires that one or any later.
    starts_at_label = any(specifier == SpecifierSet(f">={labelled_minor or 0}") for specifier in specifiers)
    if labelled_minor and not starts_at_label:
        specifiers.append(SpecifierSet(f"=={labelled_minor}.*"))
    if not specifiers:
        return None
    return ",".join(sorted({str(clause) for specifier in specifiers for clause in specifier}))
