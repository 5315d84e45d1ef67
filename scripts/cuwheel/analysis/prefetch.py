"""Ask the index about a wheel's dependencies in the background, so that the wait overlaps with reading the wheel.

Nothing is returned: the answers land in the caches of the resolver and its store.

A `WheelListing` is a wheel's file names and requirements. The `Resolver` turns requirements into releases, and its
store downloads those. The "plain install" is the wheel with only the extras that the user named.
"""

import contextlib
import threading
from collections.abc import Callable
from functools import partial

from cuwheel.analysis.extras import is_for_development
from cuwheel.catalog import libraries
from cuwheel.deps.environment import requirements_of
from cuwheel.deps.release import Release
from cuwheel.deps.resolver import Resolver
from cuwheel.errors import CuwheelError
from cuwheel.util.threads import in_parallel
from cuwheel.wheel.listing import WheelListing

_RESOLUTIONS_AT_ONCE = 4


def start(resolver: Resolver, listing: WheelListing, extras: tuple[str, ...], lists_older_releases: bool) -> None:
    """Start resolving a wheel's requirements: once with `extras`, and once more for each other extra added to them.

    With `lists_older_releases`, also fetch the list of all releases of each NVIDIA package.
    """
    jobs: list[Callable[[], object]] = [partial(_fetch_plain_install, resolver, listing, extras, lists_older_releases)]
    for extra in listing.extras:
        if extra not in extras and not is_for_development(extra):
            jobs.append(partial(_resolve, resolver, listing, (*extras, extra)))
    run_all_jobs = partial(in_parallel, _run_quietly, jobs, _RESOLUTIONS_AT_ONCE)
    threading.Thread(target=_run_quietly, args=(run_all_jobs,), daemon=True).start()


def _resolve(resolver: Resolver, listing: WheelListing, extras: tuple[str, ...]) -> list[Release]:
    return list(resolver.resolve(requirements_of(resolver, listing, extras), listing.name).items)


def _fetch_plain_install(
    resolver: Resolver, listing: WheelListing, extras: tuple[str, ...], lists_older_releases: bool
) -> None:
    """Resolve the requirements, and warm the cache for NVIDIA's packages among them, which the rules will read."""
    releases = _resolve(resolver, listing, extras)
    # `component_of` gives the part of CUDA that a package holds, or None if the package is not NVIDIA's.
    nvidia_releases = [release for release in releases if libraries.component_of(release.name)]
    if lists_older_releases:
        in_parallel(resolver.releases, [release.name for release in nvidia_releases])
    for release in nvidia_releases:
        resolver.store.load_cached_facts(release)  # what was read from its wheel before; nothing is downloaded


def _run_quietly(job: Callable[[], object]) -> None:
    """Run a job and ignore its failure. The code that needs the answer repeats the request and reports the error."""
    with contextlib.suppress(CuwheelError, OSError, KeyboardInterrupt, RuntimeError):  # the last: Python is exiting
        job()
