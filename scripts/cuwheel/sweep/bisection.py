"""Find the culprit, the release of a dependency that broke a wheel, by testing the wheel with older releases.

The suspects are the dependencies whose version has changed since the last sweep. Each is put back in turn, and the
releases of the first one that makes the problem go away are bisected.

A sweep is a scheduled test of a wheel against its newest dependencies, and a `Swept` is its record of one wheel. To
"put back" a dependency is to pin it to its version in the last sweep. A problem's `key` identifies it across tests.

A `Problem` is one thing that is broken. Its `cause` is a sentence for the user, which starts out as a list of all that
has changed. Its `culprit` is a pin such as `numpy==2.2`.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from cuwheel.results.matrix import Problem, Swept
from cuwheel.util.enums import StrEnum

log = logging.getLogger(__name__)
_MOST_SUSPECTS = 12  # each costs a test


class _Verdict(StrEnum):
    """What a test with other versions says of one problem, in the words of `git bisect`."""

    GOOD = "good"  # the problem is gone
    BAD = "bad"
    SKIP = "skip"  # these versions could not be tested


@dataclass
class CulpritSearch:
    """The search for one wheel's culprits. No set of versions is tested twice, however many problems the wheel has."""

    # Tests the wheel with pins such as `numpy==2.1`. Returns the keys of its problems, or None if they cannot be
    # installed. Both functions raise ServerError if a server fails, which ends the search.
    test_with_pins: Callable[[Sequence[str]], set[str] | None]
    # Takes a package and two of its versions. Returns all its versions from the first to the second, in order.
    list_versions_between: Callable[[str, str, str], list[str]]
    _problem_keys_by_pins: dict[tuple[str, ...], set[str] | None] = field(default_factory=dict)

    def find_causes(self, current: Swept, previous: Swept, new_problems: list[Problem]) -> list[Problem]:
        """Return the problems, each with what the tests showed of its cause, and with its culprit if one was found."""
        old_versions = {}
        for package, old_version in previous.dependencies.items():
            if package in current.dependencies and current.dependencies[package] != old_version:
                old_versions[package] = old_version
        if not old_versions:
            return new_problems
        return [self._find_cause(problem, old_versions, current.dependencies) for problem in new_problems]

    def _find_cause(
        self, problem: Problem, old_versions: Mapping[str, str], new_versions: Mapping[str, str]
    ) -> Problem:
        """Return one problem with its cause. `old_versions` holds the suspects alone."""
        with_all_put_back = self._judge(problem, old_versions)
        if with_all_put_back == _Verdict.BAD:
            return replace(problem, cause=f"{problem.cause} It fails with the earlier dependencies too.")

        # A package that the problem's message names is the likeliest, so it goes first.
        suspects = sorted(old_versions, key=lambda package: package not in problem.message)
        for package in suspects[:_MOST_SUSPECTS]:
            if self._judge(problem, {package: old_versions[package]}) == _Verdict.GOOD:
                versions = self.list_versions_between(package, old_versions[package], new_versions[package])
                last_good, first_bad = self._bisect(problem, package, versions)
                cause = f"{package} {first_bad} broke it; it works with {last_good}."
                return replace(problem, cause=cause, culprit=f"{package}=={first_bad}")

        if with_all_put_back == _Verdict.GOOD:
            return replace(problem, cause=f"{problem.cause} It works with all of them put back, and with no one alone.")
        return problem

    def _bisect(self, problem: Problem, package: str, versions: list[str]) -> tuple[str, str]:
        """Return the last good version and the first bad version. `versions` starts good and ends bad."""
        while len(versions) > 2:
            middle = len(versions) // 2
            verdict = self._judge(problem, {package: versions[middle]})
            if verdict == _Verdict.GOOD:
                versions = versions[middle:]
            elif verdict == _Verdict.BAD:
                versions = versions[: middle + 1]
            else:
                versions = versions[:middle] + versions[middle + 1 :]
        return versions[0], versions[-1]

    def _judge(self, problem: Problem, versions: Mapping[str, str]) -> _Verdict:
        """Test the wheel with these versions, and the newest of all else, and say whether the problem is there."""
        pins = tuple(f"{package}=={version}" for package, version in versions.items())
        if pins not in self._problem_keys_by_pins:
            log.info("trying %s", ", ".join(pins))
            self._problem_keys_by_pins[pins] = self.test_with_pins(pins)
        problem_keys = self._problem_keys_by_pins[pins]
        if problem_keys is None:
            return _Verdict.SKIP
        if problem.key in problem_keys:
            return _Verdict.BAD
        return _Verdict.GOOD
