"""The rule `over-pinned`: the wheel's requirement on an NVIDIA package excludes versions that would work.

A version is taken to work if its libraries have every symbol that the wheel uses. The "bounds" are the requirement's
version specifiers, and a CUDA "major" is 12 for CUDA 12.4. The "baseline" is a simulated import with the newest
dependencies, and a "scenario" is the entry in the report that says whether this check ran.

A wheel's `listing` has its name, version, requirements and file names.
"""

from collections.abc import Iterator

from packaging.specifiers import SpecifierSet

from cuwheel.analysis.context import EnvironmentContext
from cuwheel.analysis.lowest_version import LowestVersionSearch
from cuwheel.analysis.other_copies import WRONG_MAJOR_REASON, fails_for_other_major
from cuwheel.analysis.rule import Rule
from cuwheel.catalog import libraries
from cuwheel.deps.environment import Environment
from cuwheel.results import Finding, Severity
from cuwheel.results.fixes import Require
from cuwheel.util.threads import in_parallel


def check_plain_install(context: EnvironmentContext) -> Iterator[Finding]:
    """Find each NVIDIA package's lowest working version, record it for the report, and compare the bounds with it.

    "Plain install" means that this runs once, and is not repeated for each extra.
    """
    with context.scenario("lowest working versions") as scenario:
        if context.wheel_context.options.no_lowest:
            scenario.skip("--no-lowest was given")
            return
        # If the dependencies bring another CUDA major than the wheel links, no version of them works.
        if fails_for_other_major(context.baseline):
            scenario.skip(WRONG_MAJOR_REASON)
            return
        environment = context.environment
        resolver = environment.resolver
        # Of the dependencies whose libraries are loaded, keep those that are components of CUDA.
        packages = [package for package in context.library_providers if libraries.component_of(package)]
        releases_of_each = in_parallel(resolver.releases, packages)
        for package, available in zip(packages, releases_of_each, strict=True):
            # The search gets each candidate's wheel from `resolver.store`, which downloads and caches wheels.
            search = LowestVersionSearch(context.baseline, resolver.store, environment.releases[package], available)
            context.lowest_versions[package] = str(search.lowest.version)
            if finding := _check_bounds(package, _declared_bounds(package, environment), search):
                yield finding


def _declared_bounds(package: str, environment: Environment) -> SpecifierSet:
    """Return the versions of a package that the wheel's own requirements allow, whatever its dependencies say."""
    wheel_name = environment.root.listing.name
    # An edge is one requirement on the package, and its parent is the distribution that declares it.
    own_edges = [edge for edge in environment.edges.get(package, ()) if edge.parent == wheel_name]
    return SpecifierSet(",".join(str(edge.requirement.specifier) for edge in own_edges))


def _check_bounds(package: str, bounds: SpecifierSet, search: LowestVersionSearch) -> Finding | None:
    """Report bounds that shut out the lowest working release, or the newest of the same CUDA major."""
    lowest = search.lowest
    newest_if_any = search.same_major_releases[-1:]  # a list of one, or empty if the index does not list the package
    for release in (lowest, *newest_if_any):
        if release.version not in bounds and search.has_every_symbol(release):
            fix = f"if you know that it behaves correctly, require {package}>={lowest.version}"
            if release is lowest and any(bound.operator == ">=" for bound in bounds):
                fix += '; if cuwheel added this bound, to match the build\'s CUDA, set bounds = "symbols" instead'
            # `auto_fixes` are edits for `cuwheel patch`. With `widen`, this one replaces the author's stricter bound.
            return RULE.make_finding(
                Severity.NOTE,
                f"{package}{bounds} excludes {release.version}, which has every symbol that the wheel uses.",
                fix=fix,
                library=search.used_libraries[0],
                auto_fixes=[Require(package, lowest=str(lowest.version), widen=True)],
            )
    return None


RULE = Rule(
    name="over-pinned",
    summary="A requirement excludes versions that have every symbol.",
    explanation="""
        A requirement on one of NVIDIA's packages excludes a version that has every symbol the wheel uses. Tight pins
        make a wheel hard to install together with torch. The pin may still be right, since equal symbols do not prove
        equal behaviour. For that reason a bound that cuwheel adds starts at the build's CUDA, and may get this note.
        It needs no action, and `bounds = "symbols"` lowers it.
    """,
    severity="A note.",
    fix="Widen the requirement, or run `cuwheel patch --bounds symbols --relax`.",
    check_plain_install=check_plain_install,
)
