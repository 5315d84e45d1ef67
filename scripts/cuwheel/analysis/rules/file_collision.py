"""The rule `file-collision`: two wheels of the environment install different files at one path.

The environment is the wheel being checked, with its newest dependencies. A `Listing` describes one wheel's files. Its
`installed` maps each installed path to a checksum of the content. A `Finding` is one reported fault.
"""

import itertools
from collections.abc import Iterator

from cuwheel.analysis.context import EnvironmentContext
from cuwheel.analysis.rule import Rule
from cuwheel.results import Finding, Severity
from cuwheel.util.text import abbreviated
from cuwheel.wheel.listing import Listing, installed_path


def check_environment(context: EnvironmentContext) -> Iterator[Finding]:
    """Report each pair of wheels that collides, among the wheel being checked and its dependencies."""
    checked_wheel = context.wheel_context.wheel.listing
    listings = [checked_wheel, *context.environment.listings.values()]
    ignores_case = context.wheel_context.target.windows
    paths_by_wheel = {listing.name: _index_paths(listing, ignores_case) for listing in listings}

    for first, second in itertools.combinations(listings, 2):
        first_paths = paths_by_wheel[first.name]
        second_paths = paths_by_wheel[second.name]
        collisions = []
        for key in first_paths.keys() & second_paths.keys():
            path = first_paths[key]
            contents_differ = first.installed[path] != second.installed[second_paths[key]]
            if contents_differ and _matters(path, first, is_checked_wheel=first is checked_wheel):
                collisions.append(path)
        if collisions:
            yield _report(first, second, collisions)


def _index_paths(listing: Listing, ignores_case: bool) -> dict[str, str]:
    """Return the paths that a wheel installs, keyed by the lower-case path if the file system ignores case."""
    if ignores_case:
        return {path.lower(): path for path in listing.installed}
    return {path: path for path in listing.installed}


def _matters(path: str, listing: Listing, is_checked_wheel: bool) -> bool:
    """Return whether overwriting a wheel's file does harm.

    Between two dependencies only code counts, because NVIDIA's wheels overwrite each other's build notes.
    """
    if path.endswith(".py") or path in map(installed_path, listing.libraries):
        return True
    return is_checked_wheel and "/.metadata/" not in path


def _report(first: Listing, second: Listing, collisions: list[str]) -> Finding:
    libraries_first = sorted(collisions, key=lambda path: (not _looks_like_library(path), path))
    message = (
        f"{first.name} and {second.name} install different files at {abbreviated(libraries_first, 2)}."
        " Whichever is installed last wins."
    )
    path = libraries_first[0]
    fix = "depend on only one of them"
    return RULE.make_finding(Severity.ERROR, message, fix, binary=path, library=path.rpartition("/")[2])


def _looks_like_library(path: str) -> bool:
    return ".so" in path or path.lower().endswith(".dll")


RULE = Rule(
    name="file-collision",
    summary="Two wheels of the environment install one path.",
    check_environment=check_environment,
    runs_for_every_extra=True,
)
