"""Find the release that broke a wheel, by trying it with dependencies put back."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from cuwheel.results.matrix import Problem, Swept

log = logging.getLogger(__name__)
_MOST_SUSPECTS = 12


@dataclass
class Inquiry:
    attempt: Callable[[Sequence[str]], set[str] | None]  # the problems with these pins; None if that cannot be told
    between: Callable[[str, str, str], list[str]]  # a package's versions from the second to the third
    _tried: dict[tuple[str, ...], set[str] | None] = field(default_factory=dict)

    def explain(self, now: Swept, before: Swept, problems: list[Problem]) -> list[Problem]:
        old = {name: v for name, v in before.dependencies.items() if now.dependencies.get(name, v) != v}
        return [self._explain(problem, old, now.dependencies) if old else problem for problem in problems]

    def _explain(self, problem: Problem, old: dict[str, str], new: dict[str, str]) -> Problem:
        cured = self._cures(problem, old)
        if cured is False:
            return replace(problem, cause=f"{problem.cause} It fails with the earlier dependencies too.")
        for name in sorted(old, key=lambda name: name not in problem.message)[:_MOST_SUSPECTS]:
            if self._cures(problem, {name: old[name]}):
                good, bad = self._bisect(problem, name, self.between(name, old[name], new[name]))
                return replace(problem, cause=f"{name} {bad} broke it; it works with {good}.", culprit=f"{name}=={bad}")
        together = " It works with all of them put back, and with no one alone." if cured else ""
        return replace(problem, cause=problem.cause + together)

    def _bisect(self, problem: Problem, name: str, versions: list[str]) -> tuple[str, str]:
        """The first version works and the last does not. One that cannot be tried is passed over."""
        while len(versions) > 2:
            middle = len(versions) // 2
            cured = self._cures(problem, {name: versions[middle]})
            if cured is None:
                del versions[middle]
            else:
                versions = versions[middle:] if cured else versions[: middle + 1]
        return versions[0], versions[-1]

    def _cures(self, problem: Problem, versions: dict[str, str]) -> bool | None:
        pins = tuple(f"{name}=={version}" for name, version in versions.items())
        if pins not in self._tried:
            log.info("trying %s", ", ".join(pins))
            self._tried[pins] = self.attempt(pins)
        return None if (left := self._tried[pins]) is None else problem.key not in left
