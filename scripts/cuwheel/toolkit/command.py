"""The entry functions of `cuwheel toolkit install`, `list`, `lock`, `env` and `prune`.

A version prefix is what the user's version comes to: `12`, `12.6`, `12.6.3`, or an empty string for the latest.
A component is one part of a toolkit, such as cublas. A source offers components: PyPI, conda-forge, NVIDIA's server or
a local folder. An offer is the list of files (artifacts) for one CUDA release, and a lock is a file that records one.
The modules that ask sources are imported only when needed, so that finding a cached toolkit is fast.

A MachineError says that a source cannot be asked, as when the network is down.
"""

import logging
import os
import platform
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, overload

from cuwheel.catalog.components import WantedComponents
from cuwheel.catalog.versions import LATEST, parse_cuda, version_starts_with, version_tuple
from cuwheel.config import Settings
from cuwheel.config.choices import ToolkitSource
from cuwheel.errors import CuwheelError, InputError, MachineError
from cuwheel.host import toolkit_variables
from cuwheel.results import Available, Result, Status, Toolkit
from cuwheel.storage import job_claims, toolkit_cache
from cuwheel.storage.locks import shared_if_possible
from cuwheel.storage.toolkit_cache import InstalledToolkit, ToolkitCache
from cuwheel.toolkit import static_libraries
from cuwheel.util.sizes import parse_size
from cuwheel.util.text import count_with_noun

if TYPE_CHECKING:
    from cuwheel.deps.store import WheelStore
    from cuwheel.toolkit.installer import Installer

log = logging.getLogger(__name__)
_DEFAULT_LOCK_FILE = "cuwheel-toolkit.lock"
_DEFAULT_MAX_SIZE = "10G"


@overload
def install(
    version: str,
    components: Iterable[str],
    settings: Settings,
    result: Result,
    optional: Iterable[str] = (),
    store: "WheelStore | None" = None,
) -> Toolkit: ...


@overload
def install(
    version: str,
    components: Iterable[str],
    settings: Settings,
    result: None = None,
    optional: Iterable[str] = (),
    store: "WheelStore | None" = None,
) -> Result: ...


def install(
    version: str,
    components: Iterable[str],
    settings: Settings,
    result: Result | None = None,
    optional: Iterable[str] = (),
    store: "WheelStore | None" = None,
) -> Toolkit | Result:
    """Install a toolkit with the compiler and these components, unless the cache has one already.

    With a lock, the version may be left out. If it is given, the lock must match it. The `optional` components are
    left out if the toolkit cannot be had with them.
    Return a new result or, if `result` is given to be filled in, the toolkit.
    """
    if result is None:
        result = Result()
        install(version, components, settings, result, optional, store)
        return result
    all_toolkits = ToolkitCache.within(settings.cache)
    # The lock keeps pruning from a toolkit that is found, and not yet marked as used.
    with result.step("toolkit") as step, shared_if_possible(all_toolkits.prune_lock):
        if not version and not settings.lock:
            raise InputError("give a CUDA version such as 12.6, or --lock")
        prefix = parse_cuda(version or LATEST)
        required_names = list(components)
        without_optional = WantedComponents.of(required_names)
        wanted = WantedComponents.of([*required_names, *optional])
        try:
            installed, origin = _find_or_fetch(prefix, wanted, settings, store)
        except CuwheelError as error:
            if wanted == without_optional:
                raise
            log.info("trying with fewer components: %s", error)
            installed, origin = _find_or_fetch(prefix, without_optional, settings, store)

        root = Path(installed.root)
        # meson looks for a Linux toolkit's files in a folder such as `targets/x86_64-linux`.
        toolkit_cache.add_targets_folder(root, _open_cache(settings, settings.platform).platform)
        toolkit_cache.mark_used(root, wanted.groups)
        job_claims.claim(all_toolkits, root)  # in a GitHub job, pruning then spares it until the job ends
        result.toolkit = installed.toolkit
        step.reason = f"CUDA {installed.version} from {origin}"
        # Whoever asks for a group of components, such as `libraries`, may expect their static libraries too.
        if wanted.groups and (lacking := static_libraries.describe_missing(result.toolkit)):
            step.reason += f"; {lacking}"
    return result.toolkit


def resolve_release(version: str, settings: Settings, store: "WheelStore | None" = None) -> str:
    """Return the release that `install` would take for a version such as 13 or latest, or for the lock."""
    prefix = parse_cuda(version or LATEST)
    if _names_a_minor(prefix) and not settings.lock:
        return prefix
    compiler_only = WantedComponents.of(())
    if settings.no_index:
        installed = _open_cache(settings, settings.platform).find(prefix, compiler_only, settings.sources)
        if installed:
            return installed.version
    installer = _make_installer(settings, settings.platform, store)
    if settings.lock:
        return installer.read_locked_offer(Path(settings.lock), prefix, compiler_only).version
    return installer.choose_offer(prefix, compiler_only).version


def list_releases(
    version: str, settings: Settings, result: Result | None = None, store: "WheelStore | None" = None
) -> Result:
    """List the releases that each source has, and those in the cache. A source that cannot be asked is skipped."""
    result = result or Result()
    installer = _make_installer(settings, settings.platform, store)
    prefix = parse_cuda(version or LATEST)

    sources_by_release: dict[str, list[str]] = {}
    for source in installer.open_sources():
        with result.step(source.name.value) as step:
            try:
                releases = source.list_matching_releases(prefix)
            except MachineError as error:
                step.skip(str(error))
                continue
            step.reason = count_with_noun(len(releases), "release")
            for release in releases:
                sources_by_release.setdefault(release, []).append(source.name.value)

    roots_by_release: dict[str, list[str]] = {}
    for installed in installer.cache.list_installed():
        if version_starts_with(installed.version, prefix):
            roots_by_release.setdefault(installed.version, []).append(installed.root)

    result.available = []
    for release in sorted({*sources_by_release, *roots_by_release}, key=version_tuple, reverse=True):
        sources = tuple(sources_by_release.get(release, ()))
        roots = tuple(roots_by_release.get(release, ()))
        result.available.append(Available(release, sources, roots))
    if not roots_by_release and all(step.status == Status.SKIPPED for step in result.steps):
        raise MachineError("no source could be asked")
    return result


def write_lock(
    version: str, settings: Settings, result: Result | None = None, store: "WheelStore | None" = None
) -> Result:
    """Write a lock file with the files that `install` would take, for each platform in the setting's list.

    Only a file whose source gives no hash is downloaded.
    """
    from cuwheel.deps import toolkit_lock
    from cuwheel.deps.store import WheelStore

    result = result or Result()
    with result.step("lock") as step:
        path = Path(settings.lock or _DEFAULT_LOCK_FILE)
        prefix = parse_cuda(version)
        if path.exists():
            toolkit_lock.read(path)  # raises for a file that is no lock, which must not be overwritten
        store = store or WheelStore(settings.package_source_options)

        offers = {}
        for platform_name in settings.platform.split(","):
            installer = _make_installer(settings, platform_name, store)
            offer = installer.choose_offer(prefix, WantedComponents.of(settings.components))
            offers[installer.platform_in_lock] = installer.fetcher.add_hashes_and_sizes(offer)
        toolkit_lock.write(path, offers)

        result.lock = str(path)
        step.reason = "; ".join(
            f"CUDA {offer.version} for {name}, {count_with_noun(len(offer.artifacts), 'file')}"
            for name, offer in offers.items()
        )
    return result


def make_environment(
    version: str, settings: Settings, result: Result | None = None, store: "WheelStore | None" = None
) -> Result:
    """Install a toolkit, and put the variables that lead a shell to it into `result.environment`."""
    result = result or Result()
    toolkit = install(version, settings.components, settings, result, store=store)
    result.environment = toolkit_variables.shell_variables(toolkit, os.environ)
    return result


def prune(
    max_size: str, dry_run: bool, settings: Settings, result: Result | None = None, store: "WheelStore | None" = None
) -> Result:
    """Remove the least recently used toolkits until the rest fit into `max_size`, such as `20G`.

    An empty size stands for 10G. `store` is unused. It is there so that all these commands have the same signature.
    """
    from cuwheel.storage.cache_contents import EntryKind
    from cuwheel.storage.cache_pruning import TOOLKIT_KINDS, prune_cache

    result = result or Result()
    with result.step("prune") as step:
        max_bytes = parse_size(max_size or _DEFAULT_MAX_SIZE, "max-size")
        # A job may clear its own toolkits away with this, as its last step.
        pruned = prune_cache(settings.cache, max_bytes, dry_run=dry_run, kinds=TOOLKIT_KINDS, spare_own_job=False)
        result.removed = [str(entry.path) for entry in pruned.removed if entry.kind == EntryKind.TOOLKITS]
        verb = "would remove" if dry_run else "removed"
        sizes = f"{pruned.bytes_after / 1e6:.0f} of {pruned.bytes_before / 1e6:.0f} MB left"
        step.reason = f"{verb} {count_with_noun(len(result.removed), 'toolkit')}; {sizes}"
    return result


def _find_or_fetch(
    prefix: str, wanted: WantedComponents, settings: Settings, store: "WheelStore | None"
) -> tuple[InstalledToolkit, str]:
    """Return the toolkit, and where it came from in words."""
    if _can_skip_sources(prefix, settings):
        installed = _open_cache(settings, settings.platform).find(prefix, wanted, settings.sources)
        if installed:
            return installed, "the cache"
    installer = _make_installer(settings, settings.platform, store)
    if settings.lock:
        return installer.install_locked(Path(settings.lock), prefix, wanted)
    return installer.install_newest(prefix, wanted)


def _can_skip_sources(prefix: str, settings: Settings) -> bool:
    """Return whether a cached toolkit that fits may be taken without asking any source."""
    if settings.lock:
        return False
    if ToolkitSource.LOCAL in settings.sources:  # a local folder may have changed
        return False
    return _names_a_minor(prefix) or settings.no_index  # for `13` or `latest`, a source must say what is newest


def _names_a_minor(prefix: str) -> bool:
    return "." in prefix


def _open_cache(settings: Settings, platform_name: str) -> ToolkitCache:
    """Return the cache of toolkits for a value of --platform, which is empty for this machine."""
    folder = settings.cache.root / "toolkits"
    if not platform_name and sys.platform == "linux":
        return ToolkitCache.for_system(folder, "linux", platform.machine())
    from cuwheel.wheel.target import Target

    target = Target.from_options(platform_name)
    return ToolkitCache.for_system(folder, target.system, target.machine)


def _make_installer(settings: Settings, platform_name: str, store: "WheelStore | None") -> "Installer":
    from cuwheel.deps.store import WheelStore
    from cuwheel.toolkit.installer import Installer
    from cuwheel.wheel.target import Target

    return Installer(
        store=store or WheelStore(settings.package_source_options),
        target=Target.from_options(platform_name),
        cache=_open_cache(settings, platform_name),
        source_names=settings.sources,
        prefer_one_source=settings.source == "auto",
    )
