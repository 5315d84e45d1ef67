"""The rule `split-install`: the wheel loads only when its dependencies are in the same site-packages folder.

Loading is simulated, and compared with the "baseline", the simulation with one shared folder. A "link" joins a binary
(the "importer") to the library that was loaded for it (the "provider"). The automatic fix makes the wheel load those
libraries by their full paths first.

A `LoadFailure` is a load that fails in the simulation, and its `fault` is the cause. It is `required` if the wheel
cannot work without that load. A `site` holds the installed binaries, and its "own" binaries are the wheel's. A
"scenario" is the entry in the report that says how this test went.
"""

from collections.abc import Iterator

from cuwheel.analysis import auto_fixes
from cuwheel.analysis.context import EnvironmentContext, mark_scenario_if_failed
from cuwheel.analysis.messages import PATCH_ADVICE, describe_failure
from cuwheel.analysis.rule import Rule
from cuwheel.loader.records import FaultKind
from cuwheel.loader.simulation import LoadFailure, LoadSimulation
from cuwheel.loader.site import File, SitePackagesModel
from cuwheel.results import Finding, Severity
from cuwheel.results.fixes import AutoFix, Preload


def check_plain_install(context: EnvironmentContext) -> Iterator[Finding]:
    """Simulate a separate site-packages for each wheel, and report the first library that is then not found.

    Only required loads that the wheel itself starts are reported, and not those of a dependency's own import.
    """
    with context.scenario("split site-packages") as scenario:
        if not context.library_providers:  # the wheel loads no library from a dependency
            return
        # Only the search for libraries matters here, so their symbols are not checked.
        simulation = context.simulate(split=True, binds_symbols=False)
        new_failures = context.new_failures(simulation)
        # This marks the scenario as failed if any of those loads is required.
        mark_scenario_if_failed(scenario, new_failures)
        failures = [
            failure
            for failure in new_failures
            if failure.required and failure.fault.kind == FaultKind.NOT_FOUND and simulation.is_own(failure.attempt)
        ]
        if not failures:
            return

        if simulation.machine.windows:
            edits = _reach_each_dll(failures, simulation.site)
        else:
            edits = [Preload(tuple(file.member for file in _list_libraries_to_preload(context.baseline)))]
        message = f"Where each wheel has a folder of its own, as under Bazel or Nix, {describe_failure(failures[0])}."
        fix = f"{PATCH_ADVICE} --preloader"
        yield RULE.report_failure(failures[0], simulation.site, message, fix, severity=Severity.NOTE, auto_fixes=edits)


def _reach_each_dll(failures: list[LoadFailure], site: SitePackagesModel) -> list[AutoFix]:
    """Return an edit for each missing DLL, which adds its folder to the search.

    Windows' legacy search ignores added folders, so where that search failed, the edit loads the DLL instead.
    """
    edits: list[AutoFix] = []
    for failure in failures:
        if copies := site.files_named(failure.fault.library):
            edits.append(auto_fixes.reach_dll(copies[0], site, load=failure.fault.legacy_search))
    return edits


def _list_libraries_to_preload(simulation: LoadSimulation) -> list[File]:
    """Return the dependencies' libraries that the wheel's binaries need, each after the libraries that it needs."""
    site = simulation.site
    unvisited_needs: dict[File, list[File]] = {}
    for link in simulation.links:
        if link.provider and not site.is_own(link.provider.file):
            unvisited_needs.setdefault(link.importer.file, []).append(link.provider.file)
    ordered: list[File] = []

    def visit(file: File) -> None:
        for needed in unvisited_needs.pop(file, []):
            visit(needed)
        if not site.is_own(file) and file not in ordered:
            ordered.append(file)

    for own_binary in site.own:
        visit(own_binary)
    return ordered


RULE = Rule(
    name="split-install",
    summary="The wheel loads only when its dependencies share its folder.",
    explanation="""
        The import fails under Bazel, Nix and layered environments, which put each package in a folder of its own. The
        wheel finds its libraries only when its dependencies are in the same `site-packages`.
    """,
    severity="A note.",
    fix="Run `cuwheel patch --preloader`.",
    # It runs once, with only the extras that the user named.
    check_plain_install=check_plain_install,
)
