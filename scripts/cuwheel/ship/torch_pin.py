"""Make patch, check and smoke use the torch that a wheel was built against."""

from packaging.version import Version

from cuwheel.catalog.versions import parse_cuda
from cuwheel.config import Settings
from cuwheel.deps import torch_builds
from cuwheel.deps.store import WheelStore
from cuwheel.deps.torch_builds import TorchBuild, TorchFinder
from cuwheel.wheel.target import Target


def named_by(settings: Settings) -> TorchBuild | None:
    """Return the torch that --torch and --cuda name, for a wheel that is built already."""
    if not settings.torch:
        return None
    allowed = torch_builds.specifier(settings.torch)
    python = Target.chosen(settings.platform, settings.python_version).python
    finder = TorchFinder(WheelStore(settings.index_options), settings.torch_index_url, [python], settings.platform)
    if settings.cpu_only:
        return finder.for_cpu(allowed)
    return finder.for_cuda(allowed, parse_cuda(settings.cuda or "latest"))


def pinned(settings: Settings, torch: TorchBuild | None) -> WheelStore:
    """Return a store with torch held to one build, unless that is a private one which no index can have."""
    store = WheelStore(settings.index_options)
    if torch is None or (settings.no_build_isolation and not torch.index and Version(torch.version).local):
        return store
    return store.pinned([torch.pin], torch.pages)
