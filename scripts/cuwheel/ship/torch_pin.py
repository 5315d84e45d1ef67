"""Make patch, check and smoke use the torch that a wheel was built against, and not the newest."""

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
    """Return a store in which every resolution takes this build of torch, if there is one that can be installed."""
    if torch is None:
        return store
    # Without isolation it is the user's own torch. If that has a label and is not PyTorch's, no index has it.
    if no_build_isolation and Version(torch.version).local and not torch.index:
        return store
    return store.pinned([torch.pin], torch.pages)
