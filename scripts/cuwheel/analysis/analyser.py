"""Run every rule on a wheel: by itself, with its dependencies, and then with each of its extras.

A rule looks for one kind of fault, and reports each case as a "finding". The "plain install" is the wheel with its
newest dependencies and only the extras that the user named. The "baseline" is a simulated import of that install on a
machine with an NVIDIA driver and no other CUDA. A "scenario" is any setup that is simulated.

A wheel's "listing" is its file names and requirements. Its "facts" add what was read from its binaries and code.

The `WheelStore` downloads wheels and caches their facts. A `Resolver` resolves requirements for a `Target`, one
platform and Python. An `Environment` is the wheel with one choice of versions for its dependencies. Rules get a
`WheelContext`, the wheel alone, or an `EnvironmentContext`, which adds those dependencies. A "host" is a package
that users install beside the wheel although the wheel does not require it, such as one named with --with.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cuwheel.analysis import coverage, prefetch, rule_registry, search_path_users, summary, undeclared, users_choices
from cuwheel.analysis.context import EnvironmentContext, WheelContext, mark_scenario_if_failed
from cuwheel.analysis.extras import is_for_development
from cuwheel.analysis.findings import add_findings, finding_key, validate_ignores
from cuwheel.analysis.options import CheckOptions
from cuwheel.analysis.rules import metadata_differs
from cuwheel.deps.environment import Environment
from cuwheel.deps.locate import LocatedWheel
from cuwheel.deps.resolver import Resolver
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError, MachineError
from cuwheel.remote.uv import UnresolvableError
from cuwheel.results import Finding, Status, Step, WheelResult
from cuwheel.results.fixes import AutoFix, Require
from cuwheel.util.text import did_you_mean
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.listing import WheelListing
from cuwheel.wheel.name import parse_name
from cuwheel.wheel.target import Target, is_cuda_platform

if TYPE_CHECKING:
    from cuwheel.wheel.kept_binary import KeptBinary

NO_WHEEL_MESSAGE = "has no wheel, and may provide what is missing"  # follows the names of such dependencies


@dataclass(frozen=True)
class Analysis:
    """The report on one wheel, and the environment that it was checked in."""

    result: WheelResult
    context: EnvironmentContext | None  # None if the dependencies could not be fetched, or the platform has no CUDA


class Analyser:
    """Checks wheels, and reuses the resolved dependencies from one wheel to the next.

    The rules try the oldest allowed version of each dependency. Without `tries_older_torch` they leave out torch, since
    each of its releases is a download of gigabytes. With `seeks_working_torch` they still look for an older one if the
    newest fails.
    """

    def __init__(
        self,
        options: CheckOptions,
        store: WheelStore,
        tries_older_torch: bool = True,
        seeks_working_torch: bool = False,
    ) -> None:
        self.options = options
        self.store = store
        # `no_lowest` is --no-lowest, which leaves the oldest allowed versions untried.
        self._tries_older_torch = tries_older_torch and not options.no_lowest
        self._seeks_working_torch = seeks_working_torch or self._tries_older_torch
        self._resolvers: dict[Target, Resolver] = {}
        validate_ignores(options.ignore)

    def read_facts(self, wheel: LocatedWheel, kept: "KeptBinary | None" = None) -> WheelFacts:
        """Read a wheel's binaries and code, and meanwhile start asking the index for its dependencies.

        Its largest binary may be left in `kept`, for a caller that will edit it.
        """
        listing = self.store.listing(wheel.release)
        if listing and is_cuda_platform(listing.platforms[0]):
            resolver = self._resolver_for(self._target_of(listing))
            extras = self._choose_extras(listing, wheel.extras)
            prefetch.start(resolver, listing, extras, lists_older_releases=not self.options.no_lowest)
        is_pure_python = parse_name(wheel.release.filename).platform == "any"
        # A wheel tagged `any` names no system, so --platform decides which branches of its Python code are read.
        reads_as_windows = is_pure_python and Target.from_options(self.options.platform).windows
        return self.store.facts(wheel.release, reads_as_windows, kept)

    def analyse(
        self, wheel: WheelFacts, path: str, extras: Iterable[str] = (), siblings: Sequence[WheelListing] = ()
    ) -> Analysis:
        """Check a wheel that is installed with `extras`. `siblings` are the wheels that are published with it.

        `path` only names the wheel in the report. If the dependencies cannot be fetched, this does not raise: the
        report has the findings on the wheel alone, and its `incomplete` says why.
        """
        if not is_cuda_platform(wheel.listing.platforms[0]):  # a release's folder may hold a macOS wheel too
            return Analysis(self._compare_metadata_only(wheel.listing, path, siblings), context=None)

        target = self._target_of(wheel.listing)
        wheel_context = WheelContext(
            wheel, self.options, target, self._tries_older_torch, siblings, self._seeks_working_torch
        )
        result = WheelResult(path, summary.describe_binaries(wheel))
        findings = [finding for check in rule_registry.load_wheel_checks() for finding in check(wheel_context)]

        context: EnvironmentContext | None
        try:
            context = self._resolve_environment(wheel_context, self._choose_extras(wheel.listing, extras))
            # Keep the fixes from removing a search path entry that something may use.
            findings = list(search_path_users.keep_entries_in_use(findings, context))
            findings += self._check_with_dependencies(context)
            result.scenarios = context.scenarios
            result.incomplete = context.incomplete or None
            result.dependencies = {name: str(release.version) for name, release in context.environment.releases.items()}
            # The tree shows each loaded library under the binary that needed it.
            result.tree = summary.make_tree(context.baseline)
        except MachineError as error:  # the network or the disk failed, which is no fault of the wheel
            context = None
            result.incomplete = [f"its dependencies cannot be had: {error}"]

        # The grid says for each GPU and driver whether the kernels run.
        result.grid = coverage.make_grid(
            wheel_context.binaries_and_needed_kernel_files,
            target.machine,
            wheel_context.requested_gpus,
            wheel_context.promised_driver,
        )
        result.requires = summary.find_real_requirements(wheel_context, context, result.grid)
        add_findings(findings, result, self.options.ignore)
        return Analysis(result, context)

    def _compare_metadata_only(self, listing: WheelListing, path: str, siblings: Sequence[WheelListing]) -> WheelResult:
        skipped = Step("loading", Status.SKIPPED, f"CUDA is not modelled for {listing.platforms[0]}")
        result = WheelResult(path, scenarios=[skipped])
        add_findings(metadata_differs.compare_with_siblings(listing, siblings), result, self.options.ignore)
        return result

    def _target_of(self, listing: WheelListing) -> Target:
        return Target.for_wheel(listing, self.options.platform, self.options.python_version)

    def _resolver_for(self, target: Target) -> Resolver:
        if target not in self._resolvers:
            self._resolvers[target] = Resolver(self.store, target)
        return self._resolvers[target]

    def _choose_extras(self, listing: WheelListing, named_with_wheel: Iterable[str]) -> tuple[str, ...]:
        """Return the extras of `wheel[extra]` and of --extra together. Refuse an extra that the wheel does not have."""
        extras = tuple(sorted({canonicalize_name(extra) for extra in (*named_with_wheel, *self.options.extra)}))
        for extra in extras:
            if extra not in listing.extras:
                hint = did_you_mean(extra, list(listing.extras)) if listing.extras else "it has none"
                raise InputError(f"{listing.filename} has no extra {extra!r}; {hint}")
        return extras

    def _resolve_environment(self, wheel_context: WheelContext, extras: tuple[str, ...]) -> EnvironmentContext:
        """Resolve the dependencies and the packages of --with. Add the frameworks that the wheel leaves undeclared."""
        resolver = self._resolver_for(wheel_context.target)
        wheel = wheel_context.wheel
        hosts = [Requirement(text) for text in self.options.with_]
        context = EnvironmentContext(wheel_context, Environment.newest(resolver, wheel, extras, hosts=hosts))
        frameworks = undeclared.find_frameworks(context.environment, context.baseline)
        if not frameworks:
            return context
        hosts += [undeclared.choose_requirement(framework, wheel) for framework in frameworks]
        try:
            environment = Environment.newest(resolver, wheel, extras, hosts=hosts)
        except UnresolvableError:  # the failures that the framework would have cured are then reported as they are
            return context
        return EnvironmentContext(wheel_context, environment, frameworks)

    def _check_with_dependencies(self, plain: EnvironmentContext) -> list[Finding]:
        """Return the findings for the plain install, and then the new findings that each other extra adds."""
        # Compute the baseline outside any scenario. A scenario would catch a failed download and carry on, but no rule
        # can work without the baseline.
        baseline = plain.baseline
        without_wheels = plain.environment.skipped
        faults = [failure.fault for failure in baseline.failures if failure.required]
        # A library that is installed, and only out of the loader's reach, is not one that they would have brought.
        if without_wheels and not all(baseline.site.files_named(fault.library) for fault in faults):
            plain.incomplete.append(f"{', '.join(without_wheels)} {NO_WHEEL_MESSAGE}")

        findings = list(_check_environment(plain))
        for check in rule_registry.load_plain_install_checks():
            findings += check(plain)

        with_extras: dict[str, EnvironmentContext] = {}
        already_reported = {(finding_key(finding), finding.severity) for finding in findings}
        of_extras = [
            finding
            for finding in self._check_other_extras(plain, with_extras)
            if (finding_key(finding), finding.severity) not in already_reported
        ]
        # Name the extras that install a missing library. Then make an error a warning if it may be cured by another
        # release of a framework, such as torch, that the wheel leaves for its users to install.
        findings = [*users_choices.name_curing_extras(findings, plain, with_extras), *of_extras]
        return [users_choices.soften_for_assumed_frameworks(finding, plain) for finding in findings]

    def _check_other_extras(
        self, plain: EnvironmentContext, with_extras: dict[str, EnvironmentContext]
    ) -> Iterator[Finding]:
        """Try each extra that the plain install lacks, as a scenario of its own, and add it to `with_extras`."""
        installed_extras = plain.environment.extras
        for extra in plain.wheel_context.wheel.listing.extras:
            if extra in installed_extras:
                continue
            with plain.scenario(f"extra {extra}") as scenario:
                if is_for_development(extra):
                    scenario.skip("it is for development; name it with --extra to have it checked")
                    continue
                try:
                    with_extra = self._resolve_environment(plain.wheel_context, (*installed_extras, extra))
                except UnresolvableError as error:  # this says nothing of loading
                    scenario.skip(f"it cannot be installed from wheels: {error}")
                    continue
                with_extras[extra] = with_extra
                for finding in _check_what_extra_changes(with_extra, plain):
                    yield _attribute_to_extra(finding, extra)
                plain.incomplete += [f"extra {extra}, {reason}" for reason in with_extra.incomplete]
                if any(tried.status == Status.FAILED for tried in with_extra.scenarios):
                    scenario.status = Status.FAILED


def _check_environment(context: EnvironmentContext) -> Iterator[Finding]:
    """Yield the findings for the loads that fail with the newest versions, and then those of the environment checks."""
    failure_checks = rule_registry.load_failure_checks()
    with context.scenario("newest versions") as scenario:
        mark_scenario_if_failed(scenario, context.baseline.failures)
        for failure in context.baseline.failures:
            for check_failure in failure_checks:
                yield from check_failure(context, failure)
    for check in rule_registry.load_environment_checks():
        yield from check(context)


def _check_what_extra_changes(with_extra: EnvironmentContext, plain: EnvironmentContext) -> Iterator[Finding]:
    """Run all environment checks if an extra changes what is loaded, and otherwise only those for every extra."""
    if _describe_loaded_dependencies(with_extra) != _describe_loaded_dependencies(plain):
        yield from _check_environment(with_extra)
        return
    for check in rule_registry.load_environment_checks(only_for_every_extra=True):
        yield from check(with_extra)


def _describe_loaded_dependencies(context: EnvironmentContext) -> dict[str, str]:
    """Return the wheel and the allowed versions of each dependency that can affect loading."""
    environment = context.environment
    dependencies = context.read_dependencies(environment)
    return {name: f"{facts.listing.filename} {environment.allowed(name)}" for name, facts in dependencies.items()}


def _attribute_to_extra(finding: Finding, extra: str) -> Finding:
    """Name the extra in a finding's message. If the fix is a new requirement, add that requirement to the extra."""
    auto_fixes: list[AutoFix] = []
    for auto_fix in finding.remedies:
        if isinstance(auto_fix, Require):
            auto_fixes.append(replace(auto_fix, extra=extra))
        else:
            auto_fixes.append(auto_fix)
    return replace(finding, message=f"[{extra}] {finding.message}", remedies=tuple(auto_fixes))
