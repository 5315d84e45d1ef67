"""The rule `shadowable-library`: another copy of a library wins over the copy that the wheel's requirements provide.

The copy from the requirements is the "declared" copy. A "global" copy belongs to no wheel, so its `package` is empty:
it is part of a CUDA on LD_LIBRARY_PATH or PATH, or lies in System32. A "link" is one library that a binary (its
"importer") needs, with the file (its "provider") that was loaded for it.

All loading is simulated. The "baseline" is the simulation with the newest dependencies and no global CUDA, and a
"scenario" is the entry in the report that says how a test went.

A `File` is an installed binary, and a simulation's `site` holds them all. A `LoadFailure` is a load that fails in the
simulation, and its `fault` is the cause. A `Release` is one version of a package on the index. A finding's `fix` is
advice in words, and its `auto_fixes` are edits for `cuwheel patch`.

A binary is "optional" if the package can be imported and used without it.

A wheel's `facts` are what was read from it: its metadata, its binaries' links and symbols, and its Python imports.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from cuwheel.analysis import auto_fixes, messages, release_search
from cuwheel.analysis.context import EnvironmentContext, mark_scenario_if_failed
from cuwheel.analysis.messages import PATCH_ADVICE, describe_failure
from cuwheel.analysis.other_copies import find_displaced_copy
from cuwheel.analysis.rule import Rule
from cuwheel.catalog import libraries, releases
from cuwheel.catalog.versions import version_tuple
from cuwheel.deps.release import Release
from cuwheel.loader.ordering import sort_dependencies_first
from cuwheel.loader.records import FaultKind, FoundBy, Link
from cuwheel.loader.simulation import LoadFailure, LoadSimulation
from cuwheel.loader.site import GLOBAL_CUDA_FOLDER, SYSTEM32_FOLDER, File
from cuwheel.results import Finding, Severity, Step
from cuwheel.results.fixes import AutoFix, Preload


@dataclass(frozen=True)
class _OldCuda:
    """The oldest release of a package, and what goes wrong when its libraries are the global copies."""

    release: Release
    failures: list[LoadFailure]


def check_environment(context: EnvironmentContext) -> Iterator[Finding]:
    """Report the three ways in which the declared copy can lose."""
    yield from _check_global_cuda(context)
    yield from _check_copies_loaded_earlier(context.baseline)
    yield from _check_unordered_dll_directories(context.baseline)


def _check_global_cuda(context: EnvironmentContext) -> Iterator[Finding]:
    """Report the declared libraries that a global CUDA would shadow.

    The installed libraries first stand in for the global copies, which needs no download. Old releases are fetched only
    for the packages that turn out to be shadowed.
    """
    global_folders = [GLOBAL_CUDA_FOLDER]
    if context.wheel_context.target.windows:
        global_folders.append(SYSTEM32_FOLDER)
    with context.scenario("an old global CUDA") as scenario:
        for folder in global_folders:
            for package_files in _find_shadowable_packages(context, folder):
                yield from _check_package(context, package_files, folder, scenario)


def _find_shadowable_packages(context: EnvironmentContext, global_folder: str) -> list[list[File]]:
    """Return the NVIDIA libraries, grouped by package, of each package in which a global copy shadows a library."""
    installed = reversed(context.baseline.site.installed)  # so that the first file of each name wins in the dict
    declared_by_name = {file.name: file for file in installed if _may_have_older_namesake(file.name)}
    if not declared_by_name:
        return []
    # This only finds out which files are loaded, so the slow check of their symbols is turned off.
    global_files = _copy_into(global_folder, declared_by_name.values())
    simulation = context.simulate(global_files=global_files, binds_symbols=False)
    loaded_global_names = [loaded.file.name for loaded in simulation.loaded if not loaded.file.package]

    files_of_each_package = []
    for package in dict.fromkeys(declared_by_name[name].package for name in loaded_global_names):
        if package not in context.only_for_torch:  # torch answers for the packages that only it uses
            files_of_each_package.append([file for file in declared_by_name.values() if file.package == package])
    return files_of_each_package


def _may_have_older_namesake(name: str) -> bool:
    """Return whether an older CUDA release may have an NVIDIA library with the same file name.

    It cannot if the name holds CUDA's minor version, or a hash that a repair tool such as auditwheel put there.
    """
    return bool(libraries.identify(name)) and not libraries.is_renamed(name) and not libraries.has_minor_in_name(name)


def _copy_into(global_folder: str, files: Iterable[File]) -> list[File]:
    return [File(f"{global_folder}/{file.name}", package="", member=file.name, binary=file.binary) for file in files]


def _check_package(
    context: EnvironmentContext, package_files: list[File], global_folder: str, scenario: Step
) -> Iterator[Finding]:
    """Report each link that a global copy of one package's libraries takes over."""
    simulation = context.simulate(global_files=_copy_into(global_folder, package_files), binds_symbols=False)
    shadowed = _find_shadowed_links(simulation, package_files, context.baseline)
    shadowed_parts = _find_shadowed_parts(simulation, package_files)
    declared_copies = [declared for _, declared in shadowed] + shadowed_parts
    if not declared_copies:
        return
    old_cuda = _try_oldest_release(context, declared_copies[0], global_folder)
    if old_cuda:
        # The scenario fails if one of these failures stops the wheel from working.
        mark_scenario_if_failed(scenario, old_cuda.failures)
        yield from _report_shadowed_parts(shadowed_parts, simulation, old_cuda)
    for link, declared in shadowed:
        yield _report_global_copy(link, declared, simulation, old_cuda)


def _find_shadowed_links(
    simulation: LoadSimulation, package_files: list[File], baseline: LoadSimulation
) -> list[tuple[Link, File]]:
    """Return each link that got a global copy, with the one of `package_files` that it should have got."""
    # Skip the libraries that are not found even in the baseline. Another rule reports them, with the same fix.
    never_found = {
        (key.importer_package, key.importer_name, key.library)
        for key in (failure.fault.key for failure in baseline.failures)
        if key.kind in (FaultKind.NOT_FOUND, FaultKind.NO_SUBLIBRARY)
    }
    package_paths = {file.path for file in package_files}
    shadowed = []
    for link in filter(_gets_global_copy, simulation.all_links):
        importer = link.importer.file
        declared_copies = [file for file in simulation.site.files_named(link.name) if file.path in package_paths]
        if declared_copies and (importer.package, importer.name, link.name) not in never_found:
            shadowed.append((link, declared_copies[-1]))
    return shadowed


def _find_shadowed_parts(simulation: LoadSimulation, package_files: list[File]) -> list[File]:
    """Return those of a package's libraries for which another of them gets a global copy from dlopen."""
    if simulation.machine.windows:  # there such a load is among the links
        return []
    package_paths = {file.path for file in package_files}
    opened_names = {
        loaded.file.name
        for loaded in simulation.loaded
        if not loaded.file.package and loaded.opener and loaded.opener.file.path in package_paths
    }
    return [file for file in package_files if file.name in opened_names]


def _report_shadowed_parts(parts: list[File], simulation: LoadSimulation, old_cuda: _OldCuda) -> Iterator[Finding]:
    """Report, once for all of these parts, that an old copy of one does not load beside the package's other libraries.

    It is no error, since which parts are opened depends on the functions that are called.
    """
    part_names = {part.name for part in parts}
    for failure in old_cuda.failures:
        old_part = failure.fault.importer
        if old_part is None or old_part.file.package or old_part.file.name not in part_names:
            continue
        own_binary = messages.nearest_own_binary(old_part, simulation.site)
        message = (
            f"With {_name_cuda_of(old_cuda.release)} on {messages.name_global_location(old_part.file)}, a call that"
            f" opens {old_part.file.name} gets that copy, and fails: {messages.describe_fault(failure.fault)}"
        )
        yield RULE.make_finding(
            Severity.WARNING if own_binary else Severity.NOTE,
            message,
            fix=f"load the parts of {parts[0].package} by their full paths first; {PATCH_ADVICE} --preloader does",
            binary=own_binary.member if own_binary else None,
            library=old_part.file.name,
            chain=messages.load_chain_to(old_part, simulation.site),
            auto_fixes=[_preload_after_their_needs(parts, simulation)],
        )
        return


def _preload_after_their_needs(parts: list[File], simulation: LoadSimulation) -> Preload:
    """Return the edit that loads the parts after the libraries that they link, or they would get global copies."""

    def needs_in_same_package(file: File) -> list[File]:
        copies = [copy for name in file.binary.needs for copy in simulation.site.files_named(name)]
        return [copy for copy in copies if copy.package == file.package]

    members = [file.member for file in sort_dependencies_first(parts, needs_in_same_package)]
    return Preload(tuple(dict.fromkeys(members)))


def _gets_global_copy(link: Link) -> bool:
    """Return whether a link leads from any package's binary to a global copy.

    A copy that another binary had loaded earlier does not count, as it is reported for that binary's link.
    """
    provider = link.provider
    if provider is None or provider.file.package or not link.importer.file.package:
        return False
    loaded_by = provider.parent or provider.opener  # the binary that linked it, or else opened it at run time
    return loaded_by is link.importer or loaded_by is None


def _try_oldest_release(context: EnvironmentContext, declared: File, global_folder: str) -> _OldCuda | None:
    """Simulate using the wheel with the oldest release of a library as the global CUDA, if there is an older one."""
    resolver = context.environment.resolver
    installed = context.environment.releases.get(declared.package)
    release = release_search.find_oldest_with_library(declared.name, installed, resolver)
    if release is None:
        return None
    binaries = resolver.store.facts(release).binaries
    old_files = [File(path=member, package="", member=member, binary=binary) for member, binary in binaries.items()]
    simulation = context.simulate(global_files=_copy_into(global_folder, old_files))
    return _OldCuda(release, context.new_failures(simulation))


def _report_global_copy(link: Link, declared: File, simulation: LoadSimulation, old_cuda: _OldCuda | None) -> Finding:
    assert link.provider is not None
    global_copy = link.provider.file
    preposition = "in" if global_copy.folder == SYSTEM32_FOLDER else "on"
    where = f"{preposition} {messages.name_global_location(global_copy)}"
    own_binary = messages.nearest_own_binary(link.importer, simulation.site)

    # The wheel's maintainer can do nothing about a dependency's own links, so they count only if they fail.
    severity = Severity.WARNING if simulation.site.is_own(link.importer.file) else Severity.NOTE
    message = f"A CUDA {where} wins over the {link.name} of {declared.package}."
    if old_cuda is None:
        message += " No older release was found to compare with."
    elif failure := _find_failure_through(link, old_cuda.failures):
        message = f"With {_name_cuda_of(old_cuda.release)} {where}, {describe_failure(failure)}"
        # It is an error if the wheel can fix it. A dependency must fix a load that its own code started, and a link
        # between two of its own libraries, so those are less grave unless a binary of the wheel led to them.
        wheel_started_load = simulation.is_own(failure.attempt)
        is_between_packages = link.importer.file.package != declared.package
        if is_between_packages:
            severity = Severity.WARNING
        if own_binary or (wheel_started_load and is_between_packages):
            severity = Severity.ERROR
        # No code was seen to make the load. The code that does may first open the wheel's other library by its path.
        if failure.attempt.is_guessed and simulation.site.is_own(declared):
            severity = Severity.WARNING
    else:
        message += " Its oldest release has every symbol in use."

    fix, edits = _make_declared_copy_win(link, declared, simulation)
    return RULE.make_finding(
        severity,
        message,
        fix,
        binary=own_binary.member if own_binary else None,
        library=link.name,
        chain=messages.load_chain_of_link(link, simulation.site),
        auto_fixes=edits,
    )


def _find_failure_through(link: Link, failures: list[LoadFailure]) -> LoadFailure | None:
    """Return the first failure that a link causes: in the importer itself, or in a library that the importer loaded."""
    for failure in failures:
        fault = failure.fault
        if fault.library not in ("", link.name):  # it is empty for a symbol that no particular library should define
            continue
        involved = [fault.importer]
        if fault.provider:
            involved.append(fault.provider.parent)
        if any(binary and binary.file.path == link.importer.file.path for binary in involved):
            return failure
    return None


def _name_cuda_of(release: Release) -> str:
    """Return the CUDA release that a package's release is part of, as `CUDA 12.0`, or else its own name."""
    cuda = releases.release_of(release.name, str(release.version))
    if not cuda:
        return str(release)
    # For a version that is older than the table, that is only the nearest release, which may well work.
    if version_tuple(str(release.version)) < version_tuple(releases.first_version(release.name, cuda) or "0"):
        return str(release)
    return f"CUDA {cuda}"


def _make_declared_copy_win(link: Link, declared: File, simulation: LoadSimulation) -> tuple[str, list[AutoFix]]:
    """Return the advice to the maintainer, and the edits that `cuwheel patch` would make."""
    if simulation.machine.windows:  # the package is made to load that DLL itself, when it is imported
        return PATCH_ADVICE, [auto_fixes.reach_dll(declared, simulation.site, load=True)]
    was_searched_for = link.found is None or link.found.how != FoundBy.ALREADY_LOADED
    if was_searched_for:
        rpath_edits = auto_fixes.reach_through_rpath(link.importer, link.name, declared, simulation.site)
        if rpath_edits:
            return PATCH_ADVICE, list(rpath_edits)
    return f"load {link.name} by its full path first; {PATCH_ADVICE} --preloader does", [Preload((declared.member,))]


def _check_copies_loaded_earlier(simulation: LoadSimulation) -> Iterator[Finding]:
    """Report each link that gets a different copy from another package, because that copy was loaded first."""
    for link in simulation.all_links:
        if not (link.provider and link.found and link.found.how == FoundBy.ALREADY_LOADED):
            continue
        failure = _find_failure_of(link, simulation.failures)
        if failure is None and not libraries.identify(link.name):  # without a failure, warn only for CUDA libraries
            continue
        # This is the file that the importer would have found, had the other copy not been loaded first.
        declared = find_displaced_copy(simulation, link.importer, link.name, link.provider)
        if declared and declared.binary != link.provider.file.binary:
            yield _report_earlier_copy(link, declared, failure, simulation)


def _find_failure_of(link: Link, failures: list[LoadFailure]) -> LoadFailure | None:
    """Return the first failure between a link's importer and its library."""
    for failure in failures:
        key = failure.fault.key
        if key.importer_name == link.importer.file.name and key.library == link.name:
            return failure
    return None


def _report_earlier_copy(
    link: Link, declared: File, failure: LoadFailure | None, simulation: LoadSimulation
) -> Finding:
    assert link.provider is not None
    winner = link.provider.file
    own_binary = messages.nearest_own_binary(link.importer, simulation.site)
    severity = Severity.WARNING if own_binary or simulation.site.is_own(winner) else Severity.NOTE
    message = (
        f"{winner.member} of {winner.package} is loaded earlier, and wins over the {link.name} of {declared.package}."
    )
    if failure:
        severity = Severity.ERROR if failure.required else Severity.WARNING
        message = f"{messages.capitalise(describe_failure(failure))}. {message}"
    kind_of_name = "name" if simulation.machine.windows else "SONAME"
    return RULE.make_finding(
        severity,
        message,
        fix=f"use the same {link.name} as {winner.package}, or give the copy a {kind_of_name} of its own",
        binary=own_binary.member if own_binary else None,
        library=link.name,
        chain=messages.load_chain_of_link(link, simulation.site),
    )


def _check_unordered_dll_directories(simulation: LoadSimulation) -> Iterator[Finding]:
    """Report each DLL of which two folders of add_dll_directory have different copies."""
    for link in simulation.all_links:
        if not (link.provider and link.found and link.found.other_candidate):
            continue
        own_binary = messages.nearest_own_binary(link.importer, simulation.site)
        if own_binary is None:
            continue
        first = link.provider.file
        second = link.found.other_candidate
        message = (
            f"Windows may take {first.member} of {first.package} or {second.member} of {second.package}, which differ:"
            " the folders of add_dll_directory are searched in no set order."
        )
        yield RULE.make_finding(
            Severity.WARNING,
            message,
            fix="load the right one by its full path first, or give the copy a name of its own",
            binary=own_binary.member,
            library=link.name,
            chain=messages.load_chain_of_link(link, simulation.site),
        )


RULE = Rule(
    name="shadowable-library",
    summary="A global CUDA, or a copy loaded earlier, wins over the declared library.",
    explanation="""
        The import fails with "undefined symbol" on a machine that has an older CUDA, because the loader takes that copy
        of a library instead of the one that the wheel requires. The other copy is on `LD_LIBRARY_PATH`, or another
        package has loaded it first. `LD_LIBRARY_PATH` is searched before `DT_RUNPATH`, and a dependency that has a
        `DT_RUNPATH` ignores your `DT_RPATH`. On Windows the other copy is on `PATH`, under `CUDA_PATH` or in System32,
        if [the search](check.md#windows) reaches those.
    """,
    severity="""
        It depends on whether the oldest release with that file name lacks a symbol, and on who links the library. Two
        folders of `os.add_dll_directory` that hold different DLLs of one name are a warning. So is a copy loaded
        earlier that breaks only an [optional binary](#optional-binaries), and a link between two of the wheel's own
        libraries that no Python code is seen to load. On Linux, an old copy that breaks a part which a library opens
        at run time, such as cuDNN's engines, is a warning too, or a note if no binary of the wheel is involved.

        | the library is linked by | an old copy lacks a symbol | no old copy does |
        |---|---|---|
        | A binary of the wheel | error | warning |
        | A dependency that the wheel loads | error | note |
        | A dependency, during its own import | warning | note |
        | Another library of the same dependency, with no binary of the wheel involved | note | note |
    """,
    fix="""
        `cuwheel patch` sets `DT_RPATH`. If only a dependency links the library, it also links the wheel's binary to it,
        so that the right copy is loaded first. On Windows it loads the right copy by its full path.
    """,
    check_environment=check_environment,
)
