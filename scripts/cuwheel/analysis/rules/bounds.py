"""Version bounds that let in too much, or too little."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from packaging.specifiers import SpecifierSet

from cuwheel.analysis import release_search
from cuwheel.analysis.context import EnvironmentContext, judge
from cuwheel.analysis.lowest import Search
from cuwheel.analysis.messages import PATCH, failure
from cuwheel.analysis.rules.linking import finding, other_major
from cuwheel.catalog import libraries, torch
from cuwheel.deps.release import Release
from cuwheel.deps.resolver import is_exact
from cuwheel.loader.process import NOT_FOUND
from cuwheel.loader.simulation import LoadFailure
from cuwheel.loader.site import Site
from cuwheel.remote.uv import UnresolvableError
from cuwheel.results import Finding, Severity, Status, Step
from cuwheel.results.fixes import Require
from cuwheel.util.threads import in_parallel

_WRONG_MAJOR = "the newest versions give another CUDA major"
_NO_OLDER_TORCH = "each is a large download; cuwheel check tries them, unless it is given --no-lowest"


def loose_bound(study: EnvironmentContext) -> Iterator[Finding]:
    """Each package on the way to a loaded library, in turn, at the oldest version that the newest others allow."""
    with study.scenario("each dependency at its oldest") as step:
        if _has_wrong_major(study):
            step.status, step.reason = Status.SKIPPED, _WRONG_MAJOR
            return
        environment = study.environment
        for name in environment.lineage(study.providers):
            current, allowed = environment.releases[name], environment.allowed(name)
            if name == torch.PACKAGE and not study.subject.tries_older_torch:
                if not is_exact(allowed):
                    study.scenarios.append(Step("older releases of torch", Status.SKIPPED, _NO_OLDER_TORCH))
                continue
            older = (
                []
                if is_exact(allowed)
                else [r for r in environment.resolver.releases(name, allowed) if r.version < current.version]
            )
            while older and (tried := _try(study, older[0])) is None:
                del older[0]
            if older and tried and judge(step, tried[1]):
                first = release_search.first_working(older, partial(_works, study))
                yield _too_loose(older[0], first or current, *tried)


def _has_wrong_major(study: EnvironmentContext) -> bool:
    """Then the bounds are not the first thing to mend, and trying them would download a second CUDA."""
    return any(outcome.required and other_major(outcome, study.baseline.site) for outcome in study.baseline.outcomes)


def _try(study: EnvironmentContext, release: Release) -> tuple[Site, list[LoadFailure]] | None:
    """None if no user can have this version together with the wheel."""
    try:
        trial = study.trial(study.environment.with_version(release))
    except UnresolvableError:
        return None
    return trial.site, study.new_faults(trial)


def _works(study: EnvironmentContext, release: Release) -> bool:
    tried = _try(study, release)
    return tried is not None and not tried[1]


def _too_loose(oldest: Release, first: Release, site: Site, faults: list[LoadFailure]) -> Finding:
    outcome = min(faults, key=lambda outcome: not outcome.required)
    remedy = Require(first.name, str(first.version))
    fix = f"require {first.name}>={first.version}, the first version that works"
    if first.name != torch.PACKAGE:
        fix += f" ({PATCH} does)"
    message = f"With {oldest}, which the requirements allow, {failure(outcome)}"
    rule = "mixed-cuda-majors" if other_major(outcome, site) else "loose-bound"
    found = finding(rule, outcome, site, message, fix, remedy)
    return found if outcome.fault.kind == NOT_FOUND else replace(found, severity=Severity.ERROR)


def over_pinned(study: EnvironmentContext) -> Iterator[Finding]:
    """Finds the lowest working version of each of NVIDIA's packages, and compares the declared bounds with it."""
    with study.scenario("lowest working versions") as step:
        if study.subject.options.no_lowest or _has_wrong_major(study):
            step.status = Status.SKIPPED
            step.reason = "--no-lowest was given" if study.subject.options.no_lowest else _WRONG_MAJOR
            return
        environment, root = study.environment, study.subject.wheel.listing.name
        names = [name for name in study.providers if libraries.component_of(name)]
        for name, offered in zip(names, in_parallel(environment.resolver.releases, names), strict=True):
            search = Search(study, environment.releases[name], offered)
            study.lowest[name] = str(search.lowest.version)
            edges = environment.edges.get(name, ())
            declared = SpecifierSet(",".join(str(edge.requirement.specifier) for edge in edges if edge.parent == root))
            ends = (search.lowest, *search.same_major[-1:])
            if shut_out := next((r for r in ends if r.version not in declared and search.works(r)), None):
                message = f"{name}{declared} shuts out {shut_out.version}, which has every symbol that the wheel uses."
                fix = f"if its behaviour is known to suit, require {name}>={search.lowest.version}"
                remedies = (Require(name, str(search.lowest.version), widen=True),)
                yield Finding("over-pinned", Severity.NOTE, None, search.libraries[0], message, fix, remedies=remedies)
