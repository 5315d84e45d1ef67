"""Compare a sweep's results with the previous sweep's: which problems are new, which remain, and which are gone.

A sweep is a scheduled check of wheels against the newest releases of their dependencies. It makes one entry, a `Swept`,
for each wheel in each "cell", a combination of system, CUDA and Python. An entry's `unknown` holds the reason if the
wheel could not be checked, `cured` the problems that are gone, and `machine` the toolkit's and driver's versions.
"""

import datetime
from collections.abc import Callable, Mapping
from dataclasses import replace

from cuwheel.analysis.sweep_problems import NOT_INSTALLABLE
from cuwheel.remote.http import ServerError
from cuwheel.results.matrix import Problem, Swept
from cuwheel.util.text import list_first_few

# Takes the current entry, the previous one and the new problems. Returns those problems with a more exact cause.
CauseFinder = Callable[[Swept, Swept, list[Problem]], list[Problem]]
_MOST_CHANGES_LISTED = 12
_SEARCH_PENDING = " The search for the release was cut short by an outage, and the next sweep takes it up."


def compare_with_previous(current: Swept, previous: Swept | None, find_causes: CauseFinder | None = None) -> Swept:
    """Return the current entry with a first date and a cause on each problem, and with the problems that are gone.

    A problem keeps its date and its cause for as long as it lasts. The cause of a new problem is the list of what has
    changed, unless `find_causes` narrows that list down. If an outage stops that search, the entry keeps the previous
    dependencies, so that the next sweep can search again.
    """
    if current.unknown:
        return _carry_over(previous, current)

    previous_problems = {}
    if previous:
        previous_problems = {problem.key: problem for problem in previous.problems}
    today = datetime.datetime.now(datetime.timezone.utc).date().isoformat()
    cause = _describe_changes(previous, current)

    new_problems = []
    lasting_problems = []
    for problem in current.problems:
        earlier = previous_problems.get(problem.key)
        if earlier is None:
            new_problems.append(replace(problem, since=today, cause=cause))
        elif earlier.cause.endswith(_SEARCH_PENDING):
            new_problems.append(replace(problem, since=earlier.since, cause=cause))
        else:
            lasting_problems.append(replace(earlier, message=problem.message))
    dependencies = current.dependencies
    if new_problems and previous and find_causes:
        try:
            new_problems = find_causes(current, previous, new_problems)
        except ServerError:
            new_problems = [replace(problem, cause=problem.cause + _SEARCH_PENDING) for problem in new_problems]
            dependencies = previous.dependencies

    current_keys = {problem.key for problem in current.problems}
    gone_problems = [problem for key, problem in previous_problems.items() if key not in current_keys]
    if previous and NOT_INSTALLABLE in current_keys:  # nothing could be loaded, so nothing is known to be cured
        lasting_problems += gone_problems
        gone_problems = []
        dependencies = dependencies or previous.dependencies
    problems = (*new_problems, *lasting_problems)
    return replace(current, dependencies=dependencies, problems=problems, cured=tuple(gone_problems))


def _carry_over(previous: Swept | None, unjudged: Swept) -> Swept:
    """Return the entry for a wheel that could not be checked: the previous entry, plus the reason for the failure."""
    if previous is None:
        return replace(unjudged, problems=(), dependencies={}, cured=())
    return replace(previous, cured=(), unknown=unjudged.unknown)


def _describe_changes(previous: Swept | None, current: Swept) -> str:
    """Return a sentence that lists what has changed since the previous sweep."""
    if previous is None or not previous.wheel:  # `wheel` is the file name, and is empty if none was found
        return "There is no earlier sweep to compare with."
    changes = []
    if previous.wheel != current.wheel:
        changes.append(f"the wheel, from {previous.wheel}")
    changes += _list_version_changes(previous.machine | previous.dependencies, current.machine | current.dependencies)
    if not changes:
        return "No version has changed."
    return f"Changed since the last sweep: {list_first_few(changes, _MOST_CHANGES_LISTED)}."


def _list_version_changes(old_versions: Mapping[str, str], new_versions: Mapping[str, str]) -> list[str]:
    """Return a phrase such as `numpy 2.1 to 2.2` for each version that differs."""
    if not new_versions:  # the versions could not be determined, which does not mean that the packages are gone
        return []
    changes = []
    for name in sorted({*old_versions, *new_versions}):
        if old_versions.get(name) != new_versions.get(name):
            changes.append(f"{name} {old_versions.get(name, 'absent')} to {new_versions.get(name, 'absent')}")
    return changes
