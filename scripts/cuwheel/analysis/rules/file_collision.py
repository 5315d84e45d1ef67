"""The rule `file-collision`: two wheels of the environment install different files at one path.

The environment is the wheel being checked, with its newest dependencies. A `WheelListing` describes one wheel's files.
Its `installed` maps each installed path to a checksum of the content. A `Finding` is one reported fault.
"""

import itertools
import re
from collections.abc import Iterator

from cuwheel.analysis.context import EnvironmentContext
from cuwheel.analysis.rule import Rule
from cuwheel.results import Finding, Severity
from cuwheel.util.text import list_first_few
from cuwheel.wheel.listing import WheelListing, installed_path

_NOT_USED_AT_RUN_TIME = re.compile(
    r"^(tests?|examples?|docs?|benchmarks?)/|/(\.metadata|include|cmake)/"
    r"|(^|/)(license|copying|notice|readme)[^/]*$|\.(pyc|pyi|md|rst)$",
    re.IGNORECASE,
)


def check_environment(context: EnvironmentContext) -> Iterator[Finding]:
    """Report each pair of wheels that collides, among the wheel being checked and its dependencies."""
    checked_wheel = context.wheel_context.wheel.listing
    listings = [checked_wheel, *context.environment.listings.values()]
    ignores_case = context.wheel_context.target.windows
    paths_by_wheel = {listing.name: _index_paths(listing, ignores_case) for listing in listings}

    for first, second in itertools.combinations(listings, 2):
        first_paths = paths_by_wheel[first.name]
        second_paths = paths_by_wheel[second.name]
        paths_by_severity: dict[Severity, list[str]] = {}
        for key in first_paths.keys() & second_paths.keys():
            path = first_paths[key]
            contents_differ = first.installed[path] != second.installed[second_paths[key]]
            if not contents_differ or _is_namespace_stub(path, first, second):
                continue
            if severity := _judge(path, first, is_checked_wheel=first is checked_wheel):
                paths_by_severity.setdefault(severity, []).append(path)
        for severity in Severity:  # the gravest first
            if severity in paths_by_severity:
                yield _report(first, second, paths_by_severity[severity], severity)
                break


def _index_paths(listing: WheelListing, ignores_case: bool) -> dict[str, str]:
    """Return the paths that a wheel installs, keyed by the lower-case path if the file system ignores case."""
    if ignores_case:
        return {path.lower(): path for path in listing.installed}
    return {path: path for path in listing.installed}


def _is_namespace_stub(path: str, *listings: WheelListing) -> bool:
    """Return whether a file is the `__init__.py` of a folder in which each wheel has only subpackages."""
    folder, _, name = path.rpartition("/")
    if name != "__init__.py":
        return False
    for listing in listings:
        others = [other for other in listing.installed if other.startswith(f"{folder}/") and other != path]
        if not others or any(other.rpartition("/")[0] == folder for other in others):
            return False
    return True


def _judge(path: str, listing: WheelListing, is_checked_wheel: bool) -> Severity | None:
    """Return how grave it is that a wheel's file is overwritten, or None if it is not worth a word.

    Between two dependencies only code counts, because NVIDIA's wheels overwrite each other's build notes.
    """
    if path in map(installed_path, listing.libraries):
        return Severity.ERROR
    if not is_checked_wheel:
        return Severity.NOTE if path.endswith(".py") else None
    if _NOT_USED_AT_RUN_TIME.search(path):
        return None
    if path.endswith(".py"):
        return Severity.ERROR
    return Severity.WARNING  # a data file, which may never be read


def _report(first: WheelListing, second: WheelListing, collisions: list[str], severity: Severity) -> Finding:
    libraries_first = sorted(collisions, key=lambda path: (not _looks_like_library(path), path))
    message = (
        f"{first.name} and {second.name} install different files at {list_first_few(libraries_first, 2)}."
        " Whichever is installed last wins."
    )
    path = libraries_first[0]
    fix = "depend on only one of them"
    return RULE.make_finding(severity, message, fix, binary=path, library=path.rpartition("/")[2])


def _looks_like_library(path: str) -> bool:
    return ".so" in path or path.lower().endswith(".dll")


RULE = Rule(
    name="file-collision",
    summary="Two wheels of the environment install one path.",
    explanation="""
        Two wheels in the environment install different files at the same path, as nvidia-nccl-cu12 and nvidia-nccl-cu13
        do. The user gets whichever was installed last. On Windows, paths that differ only in letter case collide too.
        Headers, tests, licences and the `__init__.py` of a shared namespace do not count.
    """,
    severity="""
        An error for a library or for one of the wheel's own modules, a warning for one of its data files, and a note
        for a module that two dependencies install.
    """,
    fix="Depend on only one of the two packages.",
    check_environment=check_environment,
    runs_for_every_extra=True,  # also for the wheel's extras that change nothing about loading
)
