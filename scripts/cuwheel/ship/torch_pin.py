"""Make the commands that fix, check and test a wheel use the torch that it was built against, and not the newest.

Those commands resolve dependencies through a `WheelStore`, so the pin is added to the store's constraints.
"""

from packaging.version import Version

from cuwheel.catalog.versions import LATEST, parse_cuda
from cuwheel.config import Settings
from cuwheel.deps.store import WheelStore
from cuwheel.deps.torch_builds import TorchBuild, TorchFinder, parse_specifier
from cuwheel.wheel.target import Target


def find_named_torch(settings: Settings, store: WheelStore) -> TorchBuild | None:
    """Return the torch that --torch and --cuda name for a wheel that is built already, or None without --torch."""
    if not settings.torch:
        return None
    allowed = parse_specifier(settings.torch)
    python = Target.from_options(settings.platform, settings.python_version).python
    finder = TorchFinder(store, settings.torch_index_url, [python], settings.platform)
    if settings.cpu_only:
        return finder.for_cpu(allowed)
    return finder.for_cuda(allowed, parse_cuda(settings.cuda or LATEST))


def pin_torch(store: WheelStore, torch: TorchBuild | None, no_build_isolation: bool) -> WheelStore:
    """Return a store in which every resolution takes this build of torch, if an index has that build."""
    if torch is None:
        return store
    # Without isolation this is the user's installed torch. No index has it if it has a custom local version.
    if no_build_isolation and Version(torch.version).local and not torch.index:
        return store
    # `pin` is `torch===VERSION`. `own_find_links` offers torch alone, if it is not on the package index.
    return store.pinned([torch.pin], torch.own_find_links)
