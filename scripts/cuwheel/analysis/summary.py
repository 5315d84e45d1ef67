"""Work out what a report says of a wheel besides its findings: its binaries, what they load, and what they require.

"Variants" are builds of one library for several CUDA versions, of which a package picks one at run time. A CUDA "major"
is 12 for CUDA 12.4. Device code comes as "images" of machine code (SASS) or of PTX, which the driver compiles. The
"grid" says for each GPU and driver whether that code runs.

The "baseline" is a simulated import with the newest dependencies. In it, a "link" joins a binary (the "importer") to
the library that was loaded for it (the "provider"). A "wrapper" is a library from `cuwheel wrap` that opens one of
NVIDIA's libraries at the first call.

A `WheelContext` holds the wheel alone, and an `EnvironmentContext` adds its dependencies. A `site` holds the installed
binaries, and its "own" binaries are the wheel's. A `LoadedBinary` is a binary in the simulated process. Its `chain` is
the binaries that led to it, itself included, and its `opener` is the binary that opened it at run time, if any.

`Requires` is what the binaries really need, whatever the wheel declares.
"""

from cuwheel.analysis import coverage, cuda_majors, torch_range
from cuwheel.analysis.context import EnvironmentContext, WheelContext
from cuwheel.analysis.coverage import GpuSupport
from cuwheel.analysis.messages import owning_package_label
from cuwheel.binary.facts import ImageKind
from cuwheel.catalog import libraries, releases
from cuwheel.catalog.versions import version_tuple
from cuwheel.loader import variants, wrappers
from cuwheel.loader.records import FoundBy, Link, LoadedBinary
from cuwheel.loader.simulation import LoadSimulation
from cuwheel.loader.site import File
from cuwheel.results import BinarySummary, GridRow, Node, Requires
from cuwheel.wheel import tagging
from cuwheel.wheel.facts import WheelFacts


def describe_binaries(wheel: WheelFacts) -> list[BinarySummary]:
    """Return what each of a wheel's binaries links, where it searches, and which GPUs it has code for."""
    summaries = []
    for member, binary in wheel.binaries.items():
        images = binary.images
        summaries.append(
            BinarySummary(
                path=member,
                needs=binary.needs,
                sass=tuple(dict.fromkeys(image.name for image in images if image.kind == ImageKind.SASS)),
                ptx=tuple(dict.fromkeys(image.name for image in images if image.kind == ImageKind.PTX)),
                ptx_isa=tuple(sorted({image.isa for image in images if image.isa}, key=version_tuple)),
                search_path=binary.search_path,
            )
        )
    return summaries


def make_tree(simulation: LoadSimulation) -> list[Node]:
    """Return each loaded library under the binary that first needed it. The only system library shown is the driver."""
    return _TreeBuilder(simulation).make_roots()


class _TreeBuilder:
    """Builds the tree of a simulation's libraries, in which each file appears once."""

    def __init__(self, simulation: LoadSimulation) -> None:
        self._simulation = simulation
        self._shown_paths: set[str] = set()
        self._links_by_importer: dict[LoadedBinary, list[Link]] = {}
        for link in simulation.links:
            self._links_by_importer.setdefault(link.importer, []).append(link)
        self._opened_by: dict[LoadedBinary | None, list[LoadedBinary]] = {}
        for loaded in simulation.loaded:
            self._opened_by.setdefault(loaded.opener, []).append(loaded)

    def make_roots(self) -> list[Node]:
        """Return a node for each binary that Python itself opened."""
        roots = []
        for loaded in self._simulation.loaded:
            if len(loaded.chain) == 1 and not self._is_shown(loaded):
                roots.append(self._make_node(loaded, loaded.found.how))
        return roots

    def _is_shown(self, loaded: LoadedBinary) -> bool:
        return loaded.file.path in self._shown_paths

    def _make_node(self, loaded: LoadedBinary, how_found: str) -> Node:
        self._shown_paths.add(loaded.file.path)
        children = []
        for link in self._links_by_importer.get(loaded, ()):
            if link.found is None:
                children.append(Node(link.name, origin="not found", how=""))
            elif link.provider is None:  # the system has it
                if libraries.is_driver_library(link.name):
                    children.append(Node(link.name, origin="the driver", how=link.found.how))
            elif link.found.how != FoundBy.ALREADY_LOADED and not self._is_shown(link.provider):
                children.append(self._make_node(link.provider, link.found.how))
        for opened in self._opened_by.get(loaded, ()):
            if not self._is_shown(opened):
                children.append(self._make_node(opened, "at run time"))

        site = self._simulation.site
        origin = "this wheel" if site.is_own(loaded.file) else owning_package_label(loaded.file, site)
        return Node(loaded.file.name, origin, how_found, tuple(children))


def find_real_requirements(
    wheel_context: WheelContext, context: EnvironmentContext | None, grid: list[GridRow]
) -> Requires:
    """Return the CUDA, driver, GPUs and packages that a wheel's binaries need, whatever the wheel declares.

    `context` is None if the dependencies could not be fetched.
    """
    built_with = ""
    major = 0
    driver = 0
    for group in _group_usable_variants(wheel_context, context):
        # A library needs what its least demanding variant needs. The wheel needs what its most demanding library needs.
        builds = [file.binary for file in group]
        built_with = max(
            built_with, min(map(cuda_majors.compiler_release, builds), key=version_tuple), key=version_tuple
        )
        major = max(major, min(cuda_majors.major_of(binary) or 0 for binary in builds))
        driver = max(driver, min(map(coverage.oldest_driver, builds)))

    cuda = _find_oldest_cuda(context, major) if context else ""
    runs_on_older_minor = None  # whether it runs on an older CUDA than it was built with; None if unknown
    if cuda:
        driver = max(driver, releases.major_floor(version_tuple(cuda)[0]))  # that major's oldest driver
        if built_with:
            runs_on_older_minor = version_tuple(cuda) < version_tuple(built_with)

    lowest_versions = context.lowest_versions if context else {}
    # `wrapped` has a record of each wrapper, with the SONAME that it opens for each major that it serves.
    wrapped_majors = {int(served) for wrapped in wheel_context.wheel.wrapped for served in wrapped.sonames_by_major}
    return Requires(
        built_with=built_with or None,
        cuda=cuda or None,
        runs_on_older_minor=runs_on_older_minor,
        driver=driver or None,
        gpus=tuple(row.arch for row in grid if _runs_with_some_driver(row)),
        packages=dict(sorted(lowest_versions.items())),
        majors=tuple(sorted(wrapped_majors)),
        # The torch releases that an extension of torch works with, and the glibc and libstdc++ versions that it needs.
        torch=torch_range.describe(context) if context else None,
        system=tagging.newest_system_versions(wheel_context.wheel.binaries.values()),
    )


def _group_usable_variants(wheel_context: WheelContext, context: EnvironmentContext | None) -> list[list[File]]:
    """Return a group for each of the wheel's libraries: those of its variants that load, or all if none does."""
    loaded_members = set()
    if context:
        loaded_members = {loaded.file.member for loaded in context.baseline.loaded}
    groups = []
    # A forwarder is a library that offers nothing of its own, and only leads to another.
    for group in variants.group_by_family(variants.without_forwarders(wheel_context.site.own)):
        usable = [file for file in group if file.member in loaded_members]
        groups.append(usable or group)
    return groups


def _find_oldest_cuda(context: EnvironmentContext, major: int) -> str:
    """Return the oldest CUDA release whose libraries serve the wheel, or "" if the check could not tell.

    `major` is the CUDA major that the binaries need, or 0. The rest comes from `context.lowest_versions`, in which the
    rule `over-pinned` has recorded the oldest working version of each NVIDIA package.
    """
    used_packages = _directly_used_nvidia_packages(context.baseline)
    if (
        context.incomplete
        or not used_packages <= context.lowest_versions.keys()
        or _fails_on_cuda_library(context.baseline)
    ):
        return ""
    lower_bounds = [f"{major}.0" if major else ""]
    for package, version in context.lowest_versions.items():
        if package in used_packages:
            lower_bounds.append(releases.release_of(package, version))
    return max(lower_bounds, key=version_tuple)


def _directly_used_nvidia_packages(simulation: LoadSimulation) -> set[str]:
    """Return NVIDIA's packages whose libraries the wheel's own binaries link, or its wrappers open."""
    site = simulation.site
    files = [link.provider.file for link in simulation.all_links if link.provider and site.is_own(link.importer.file)]
    for wrapped in site.root.wrapped:
        files += wrappers.find_candidates(wrapped, site)
    # `component_of` gives the part of CUDA that a package holds, or None if the package is not NVIDIA's.
    return {file.package for file in files if not site.is_own(file) and libraries.component_of(file.package)}


def _fails_on_cuda_library(simulation: LoadSimulation) -> bool:
    # A failure is `required` unless the load is optional, and its `fault` names the library that is to blame.
    return any(failure.required and libraries.identify(failure.fault.library) for failure in simulation.failures)


def _runs_with_some_driver(row: GridRow) -> bool:
    return any(support in (GpuSupport.NATIVE, GpuSupport.JIT) for support in row.drivers.values())
