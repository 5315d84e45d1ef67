"""`cuwheel toolkit`: a CUDA toolkit in the cache, without root.

Whatever asks a source is imported only when it is needed, so that finding a cached toolkit takes no time.
"""

import logging
import os
import platform
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from cuwheel.catalog.components import Wanted
from cuwheel.catalog.versions import parse_cuda
from cuwheel.config import Settings
from cuwheel.errors import CuwheelError, InputError
from cuwheel.host import toolkit_variables
from cuwheel.results import Result, Toolkit
from cuwheel.toolkit import cache as shelves
from cuwheel.toolkit.cache import Installed, ToolkitCache
from cuwheel.util.text import counted

if TYPE_CHECKING:
    from cuwheel.deps.store import WheelStore

log = logging.getLogger(__name__)


def shelf_of(settings: Settings) -> ToolkitCache:
    system, machine = "linux", platform.machine()
    if settings.platform or sys.platform != "linux":
        from cuwheel.wheel.target import Target

        target = Target.chosen(settings.platform)
        system, machine = target.system, target.machine
    return ToolkitCache(settings.cache.root / "toolkits", machine if system == "linux" else f"{system}-{machine}")


def install(
    version: str,
    components: Iterable[str],
    settings: Settings,
    result: Result,
    optional: Iterable[str] = (),
    store: "WheelStore | None" = None,
) -> Toolkit:
    """With a lock, the version may be left out. If it is given, the lock must match it.

    The `optional` components are left out if the toolkit cannot be had with them.
    """
    with result.step("toolkit") as step:
        if not version and not settings.lock:
            raise InputError("give a CUDA version such as 12.6, or --lock")
        leading = parse_cuda(version or "latest")
        required = Wanted.of(components := list(components))
        wanted = Wanted.of([*components, *optional])
        try:
            installed, how = _find_or_fetch(leading, wanted, settings, store)
        except CuwheelError as error:
            if wanted == required:
                raise
            log.info("trying with fewer components: %s", error)
            installed, how = _find_or_fetch(leading, required, settings, store)
        shelves.add_targets(Path(installed.root), shelf_of(settings).platform)
        shelves.mark_used(Path(installed.root), wanted.groups)
        result.toolkit = installed.toolkit
        step.reason = f"CUDA {installed.version} from {how}"
    return result.toolkit


def _find_or_fetch(
    leading: str, wanted: Wanted, settings: Settings, store: "WheelStore | None" = None
) -> tuple[Installed, str]:
    """Return the toolkit, and where it came from in words."""
    # `13` and `latest` ask what is newest, and a local folder may have changed. A named release needs no network.
    settled = ("." in leading or settings.no_index) and not settings.lock and "local" not in settings.sources
    if settled and (installed := shelf_of(settings).find(leading, wanted, settings.sources)):
        return installed, "the cache"
    from cuwheel.toolkit import remote

    return remote.install(leading, wanted, settings, store)


def release_of(version: str, settings: Settings, store: "WheelStore | None" = None) -> str:
    """Return the release that `install` would take for a version such as 13 or latest, or for the lock."""
    leading = parse_cuda(version or "latest")
    if "." in leading and not settings.lock:
        return leading
    if settings.no_index and (installed := shelf_of(settings).find(leading, Wanted.of(()), settings.sources)):
        return installed.version
    from cuwheel.toolkit import remote

    return remote.release_of(leading, settings, store)


def environment(version: str, settings: Settings, result: Result) -> None:
    result.environment = toolkit_variables.for_shell(
        install(version, settings.components, settings, result), os.environ
    )


def prune(max_size: str, dry_run: bool, settings: Settings, result: Result) -> None:
    from cuwheel.toolkit import pruning

    with result.step("prune") as step:
        result.removed, before, after = pruning.prune(shelf_of(settings).top, pruning.parse_size(max_size), dry_run)
        done = f"{'would remove' if dry_run else 'removed'} {counted(len(result.removed), 'toolkit')}"
        step.reason = f"{done}; {after / 1e6:.0f} of {before / 1e6:.0f} MB left"
