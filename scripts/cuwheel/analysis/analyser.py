"""Run every rule on one wheel."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from packaging.utils import canonicalize_name

from cuwheel.analysis import coverage, rules, summary
from cuwheel.analysis.context import EnvironmentContext, WheelContext
from cuwheel.analysis.findings import add_findings, finding_key, validate_ignores
from cuwheel.analysis.options import CheckOptions
from cuwheel.analysis.rules.packaging import metadata_differs
from cuwheel.catalog import libraries
from cuwheel.deps.environment import Environment, requirements_of
from cuwheel.deps.locate import LocatedWheel
from cuwheel.deps.resolver import Resolver
from cuwheel.deps.store import WheelStore
from cuwheel.errors import CuwheelError, InputError, MachineError
from cuwheel.remote.uv import UnresolvableError
from cuwheel.results import Finding, Status, Step, WheelResult
from cuwheel.results.fixes import Require
from cuwheel.util.text import suggestion
from cuwheel.util.threads import in_parallel
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.listing import Listing
from cuwheel.wheel.name import parse_name
from cuwheel.wheel.target import Target, has_cuda


@dataclass(frozen=True)
class Analysis:
    result: WheelResult
    study: EnvironmentContext | None  # None if the dependencies could not be had


class Analyser:
    """Checks wheels. What it learns of dependencies serves every wheel that it is given."""

    def __init__(self, options: CheckOptions, store: WheelStore, tries_older_torch: bool = True) -> None:
        self.options, self.store = options, store
        self._tries_older_torch = tries_older_torch and not options.no_lowest
        self._resolvers: dict[Target, Resolver] = {}
        validate_ignores(options.ignore)

    def analyse(
        self, wheel: WheelFacts, path: str, extras: Iterable[str] = (), siblings: Sequence[Listing] = ()
    ) -> Analysis:
        if not has_cuda(platform := wheel.listing.platforms[0]):  # a release's folder may hold a macOS wheel too
            other = WheelResult(
                path, scenarios=[Step("loading", Status.SKIPPED, f"CUDA is not modelled for {platform}")]
            )
            add_findings(metadata_differs(wheel.listing, siblings), other, self.options.ignore)
            return Analysis(other, None)
        target = Target.of(wheel.listing, self.options.platform, self.options.python_version)
        subject = WheelContext(wheel, self.options, target, self._tries_older_torch)
        result = WheelResult(path, summary.binaries(wheel))
        findings = [finding for rule in rules.OF_THE_WHEEL for finding in rule(subject)]
        findings += metadata_differs(wheel.listing, siblings)
        study: EnvironmentContext | None = None
        try:
            study = self._study(subject, _extras(wheel.listing, (*extras, *self.options.extra)))
            findings += self._in_environments(study)
            result.scenarios, result.incomplete = study.scenarios, study.incomplete or None
            result.dependencies = {name: str(release.version) for name, release in study.environment.releases.items()}
            result.tree = summary.tree(study.baseline)
        except MachineError as error:
            study, result.incomplete = None, [f"its dependencies cannot be had: {error}"]
        result.grid = coverage.grid(subject.alone.own, target.machine, subject.gpus, subject.driver)
        result.requires = summary.requires(subject, study, result.grid)
        add_findings(findings, result, self.options.ignore)
        return Analysis(result, study)

    def _look_ahead(self, listing: Listing, extras: Iterable[str]) -> None:
        """Start asking the index now, so that waiting for it overlaps with reading the wheel."""
        resolver = self._resolver(Target.of(listing, self.options.platform, self.options.python_version))
        chosen = _extras(listing, (*extras, *self.options.extra))

        def resolve(more: tuple[str, ...]) -> None:
            answer = resolver.resolve(requirements_of(resolver, listing, (*chosen, *more)), listing.name)
            nvidias = [release for release in answer.items if libraries.component_of(release.name) and not more]
            in_parallel(resolver.releases, (release.name for release in nvidias if not self.options.no_lowest))
            for release in nvidias:
                self.store.warm(release)

        def quietly(work: Callable[[], object]) -> None:
            """A failure is met again, and reported, where the answer is needed. RuntimeError: Python is exiting."""
            with contextlib.suppress(CuwheelError, OSError, RuntimeError):
                work()

        wanted = [(), *((extra,) for extra in listing.extras if extra not in chosen)]
        jobs = [partial(resolve, more) for more in wanted]
        threading.Thread(target=quietly, args=(partial(in_parallel, quietly, jobs, 4),), daemon=True).start()

    def facts(self, wheel: LocatedWheel) -> WheelFacts:
        if (listing := self.store.listing(wheel.release)) and has_cuda(listing.platforms[0]):
            self._look_ahead(listing, wheel.extras)
        pure = parse_name(wheel.release.filename).platform == "any"
        return self.store.facts(wheel.release, pure and Target.chosen(self.options.platform).windows)

    def _resolver(self, target: Target) -> Resolver:
        if target not in self._resolvers:
            self._resolvers[target] = Resolver(self.store, target)
        return self._resolvers[target]

    def _study(self, subject: WheelContext, extras: tuple[str, ...]) -> EnvironmentContext:
        return EnvironmentContext(subject, Environment.newest(self._resolver(subject.target), subject.wheel, extras))

    def _in_environments(self, study: EnvironmentContext) -> list[Finding]:
        if study.environment.skipped and any(outcome.required for outcome in study.baseline.outcomes):
            study.incomplete.append(
                f"{', '.join(study.environment.skipped)} has no wheel, and may provide what is missing"
            )
        study.baseline  # noqa: B018 - without this trial there is nothing to go on, so its failure is not one scenario's
        findings = [
            finding for rule in (*rules.OF_AN_ENVIRONMENT, *rules.OF_THE_PLAIN_INSTALL) for finding in rule(study)
        ]
        known = {(finding_key(finding), finding.severity) for finding in findings}
        return findings + [
            finding for finding in self._with_each_extra(study) if (finding_key(finding), finding.severity) not in known
        ]

    def _with_each_extra(self, plain: EnvironmentContext) -> Iterator[Finding]:
        chosen = plain.environment.extras
        extras = [extra for extra in plain.subject.wheel.listing.extras if extra not in chosen]

        for extra in extras:
            with plain.scenario(f"extra {extra}") as step:
                try:
                    study = self._study(plain.subject, (*chosen, extra))
                except UnresolvableError as error:  # often a `dev` extra, which says nothing of loading
                    step.status, step.reason = Status.SKIPPED, f"it cannot be installed from wheels: {error}"
                else:
                    yield from _of_extra(extra, study, plain, step)


def _of_extra(extra: str, study: EnvironmentContext, plain: EnvironmentContext, step: Step) -> Iterator[Finding]:
    def loading(one: EnvironmentContext) -> dict[str, str]:
        return {
            name: f"{facts.listing.filename} {one.environment.allowed(name)}"
            for name, facts in one.dependencies(one.environment).items()
        }

    for rule in rules.OF_AN_ENVIRONMENT if loading(study) != loading(plain) else (rules.packaging.file_collision,):
        for finding in rule(study):
            remedies = tuple(replace(r, extra=extra) if isinstance(r, Require) else r for r in finding.remedies)
            yield replace(finding, message=f"[{extra}] {finding.message}", remedies=remedies)
    plain.incomplete += (f"extra {extra}, {reason}" for reason in study.incomplete)
    if any(scenario.status == Status.FAILED for scenario in study.scenarios):
        step.status = Status.FAILED


def _extras(listing: Listing, asked: Iterable[str]) -> tuple[str, ...]:
    extras = tuple(sorted(set(map(canonicalize_name, asked))))
    for extra in extras:
        if extra not in listing.extras:
            hint = suggestion(extra, list(listing.extras)) if listing.extras else "it has none"
            raise InputError(f"{listing.filename} has no extra {extra!r}; {hint}")
    return extras
