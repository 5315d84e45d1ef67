"""The rule `loose-bound`: the wheel's requirements allow an old version of a dependency with which it fails to load.

Nothing is installed: each version is tried in a simulation of the system's loader. The "baseline" is the simulation
with the newest versions, and a "scenario" is the entry in the report that says how these tests went.

`context.environment` is the wheel with one `Release` (version) of each dependency, and `allowed` gives the versions
that all the requirements permit. A `LoadFailure` is a load that fails in the simulation, and its `fault` is the cause.
It is `required` if the wheel cannot work without that load. `new_failures` are those that the baseline does not have. A
`Require` is the edit with which `cuwheel patch` raises a bound.

A binary is "optional" if the package can be imported and used without it.
"""

from collections.abc import Iterator
from functools import partial

from cuwheel.analysis import release_search
from cuwheel.analysis.context import EnvironmentContext, mark_scenario_if_failed
from cuwheel.analysis.messages import PATCH_ADVICE, describe_failure
from cuwheel.analysis.other_copies import WRONG_MAJOR_REASON, fails_for_other_major, find_copy_of_other_major
from cuwheel.analysis.rule import Rule
from cuwheel.analysis.rules import mixed_cuda_majors
from cuwheel.catalog import torch
from cuwheel.deps.release import Release
from cuwheel.deps.resolver import pins_one_version
from cuwheel.loader.records import FaultKind
from cuwheel.loader.simulation import LoadFailure, LoadSimulation
from cuwheel.loader.site import SitePackagesModel
from cuwheel.remote.uv import UnresolvableError
from cuwheel.results import Finding, Severity, Status, Step
from cuwheel.results.fixes import Require

_WHY_NO_OLDER_TORCH = "each is a large download; cuwheel check tries them, unless it is given --no-lowest"


def check_environment(context: EnvironmentContext) -> Iterator[Finding]:
    """Try the oldest allowed version of each dependency that provides a loaded library, or requires one that does.

    One package is downgraded at a time, and the others stay as new as they can.
    """
    with context.scenario("each dependency at its oldest") as scenario:
        # The dependencies give another CUDA major version, such as 13 for 12.
        if fails_for_other_major(context.baseline):
            scenario.skip(WRONG_MAJOR_REASON)
            return
        # `with_dependents` adds the dependencies that require those packages, directly or not.
        for package in context.environment.with_dependents(context.library_providers):
            # A pinned package has no older version to try, and the wheel sets no bound on one that only --with brings.
            if pins_one_version(context.environment.allowed(package)) or package in context.environment.only_for_hosts:
                continue
            if package == torch.PACKAGE and not context.wheel_context.tries_older_torch:
                context.scenarios.append(Step("older releases of torch", Status.SKIPPED, _WHY_NO_OLDER_TORCH))
            elif finding := _try_oldest_version(context, package, scenario):
                yield finding


def _try_oldest_version(context: EnvironmentContext, package: str, scenario: Step) -> Finding | None:
    """Report a package's oldest installable release if it fails, and name the first release that works."""
    environment = context.environment
    newest = environment.releases[package]
    allowed = environment.resolver.releases(package, environment.allowed(package))
    older = [release for release in allowed if release.version < newest.version]
    for position, release in enumerate(older):
        simulation = _simulate_with(context, release)
        if simulation is None:
            continue
        failures = context.new_failures(simulation)
        if not failures:
            return None
        # This marks the scenario as failed if one of the failures is required.
        mark_scenario_if_failed(scenario, failures)
        first_working = release_search.find_first_working(older[position:], partial(_works, context))
        return _report(release, first_working or newest, failures, simulation.site)
    return None


def _simulate_with(context: EnvironmentContext, release: Release) -> LoadSimulation | None:
    """Simulate using the wheel with this release, or return None if no user can install the two together."""
    try:
        return context.simulate(context.environment.with_version(release))
    except UnresolvableError:
        return None


def _works(context: EnvironmentContext, release: Release) -> bool:
    simulation = _simulate_with(context, release)
    return simulation is not None and not context.new_failures(simulation)


def _report(oldest: Release, first_working: Release, failures: list[LoadFailure], site: SitePackagesModel) -> Finding:
    worst = max(failures, key=lambda failure: failure.required)
    message = f"With {oldest}, which the requirements allow, {describe_failure(worst)}"
    fix = f"require {first_working.name}>={first_working.version}, the first version that works"
    if first_working.name != torch.PACKAGE:
        fix += f" ({PATCH_ADVICE} does)"
    raise_bound = Require(first_working.name, lowest=str(first_working.version))

    # A missing library is only a warning if the load is optional. A library that is too old is always an error.
    is_optional = worst.fault.kind == FaultKind.NOT_FOUND and not worst.required
    severity = Severity.WARNING if is_optional else Severity.ERROR
    # If the old release brings another CUDA major version, report the failure under the rule for that.
    rule = mixed_cuda_majors.RULE if find_copy_of_other_major(worst.fault, site) else RULE
    return rule.report_failure(worst, site, message, fix, severity=severity, auto_fixes=[raise_bound])


RULE = Rule(
    name="loose-bound",
    summary="A version that the requirements allow does not work.",
    explanation="""
        The wheel loads with the newest dependencies, but fails for a user who has an older version that the
        requirements allow. The loose bound may be a dependency's own: nvidia-cusparse-cu12 12.3.1.170 allows any
        nvJitLink, and needs 12.4.
    """,
    severity="""
        An error, or a warning if the old version only lacks a library that an [optional binary](#optional-binaries)
        needs.
    """,
    fix="""
        Require the first version that works, which the finding names. `cuwheel patch` does that for every package but
        torch.
    """,
    check_environment=check_environment,
)
