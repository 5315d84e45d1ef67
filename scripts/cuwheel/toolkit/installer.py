"""Install a toolkit from its sources: take its files from a lock or choose them, and then fetch them.

An offer is the list of files, or artifacts, that make up one CUDA release with the wanted components. A version
prefix is `12`, `12.6`, `12.6.3`, or an empty string for the latest.

A source is a place that offers components, the parts of a toolkit such as nvcc or cublas. A lock is a file that records
an offer, with hashes. The user may "pin" the version of a component, which `wanted.allows` tests.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cuwheel.catalog.components import WantedComponents
from cuwheel.catalog.versions import version_starts_with
from cuwheel.config.choices import ToolkitSource
from cuwheel.deps import toolkit_lock
from cuwheel.deps.store import WheelStore
from cuwheel.deps.toolkit_files import Artifact, ToolkitOffer
from cuwheel.errors import InputError
from cuwheel.storage.toolkit_cache import InstalledToolkit, ToolkitCache
from cuwheel.toolkit.fetcher import Fetcher
from cuwheel.toolkit.selection import OfferChooser
from cuwheel.toolkit.sources.base import ComponentSource
from cuwheel.toolkit.sources.conda_forge import CondaSource
from cuwheel.toolkit.sources.local_folders import LocalSource
from cuwheel.toolkit.sources.nvidia_redist import RedistSource
from cuwheel.toolkit.sources.pypi_wheels import PypiSource
from cuwheel.util.text import count_with_noun
from cuwheel.wheel.target import Target

_SOURCE_CLASSES: dict[str, type[ComponentSource]] = {
    ToolkitSource.PYPI: PypiSource,
    ToolkitSource.CONDA: CondaSource,
    ToolkitSource.REDIST: RedistSource,
    ToolkitSource.LOCAL: LocalSource,
}


@dataclass
class Installer:
    """The sources and the cache of toolkits for one platform."""

    store: WheelStore  # has the HTTP and package index clients, and the URLs of indexes and mirrors
    target: Target  # the platform that the toolkit is for
    cache: ToolkitCache
    source_names: Sequence[ToolkitSource]  # in the order that they are asked
    prefer_one_source: bool  # prefer a source that has every component to a mix of earlier sources

    @cached_property
    def fetcher(self) -> Fetcher:
        """Return the `Fetcher` that downloads and unpacks files into the cache."""
        return Fetcher(self.cache, self.target, self.store)

    @property
    def platform_in_lock(self) -> str:
        """Return the platform's name in a lock file, such as `linux-x86_64`."""
        return f"{self.target.system}-{self.target.machine}"

    def open_sources(self) -> list[ComponentSource]:
        """Return the sources, in the order that they are asked."""
        return [self._open_source(name) for name in self.source_names]

    def choose_offer(self, prefix: str, wanted: WantedComponents) -> ToolkitOffer:
        """Ask the sources for the newest release with this prefix that has the wanted components."""
        chooser = OfferChooser(self.open_sources(), prefix, wanted)
        return chooser.choose(prefer_one_source=self.prefer_one_source)

    def read_locked_offer(self, lock: Path, prefix: str, wanted: WantedComponents) -> ToolkitOffer:
        """Return a lock file's offer for this platform. Raise InputError if it does not match the request."""
        offers = toolkit_lock.read(lock)
        platform = self.platform_in_lock
        if platform not in offers:
            locked_platforms = ", ".join(offers) or "nothing"
            raise InputError(f"{lock} has {locked_platforms}, and not {platform}; lock again with --platform")
        offer = offers[platform]
        if not version_starts_with(offer.version, prefix):
            raise InputError(f"{lock} locks CUDA {offer.version}, and {prefix} was asked for")
        missing = _find_unmet(wanted, offer)
        if missing:
            raise InputError(f"{lock} does not have {', '.join(missing)} as asked for; lock again with --components")
        return offer

    def install_newest(self, prefix: str, wanted: WantedComponents) -> tuple[InstalledToolkit, str]:
        """Install what `choose_offer` finds. Return the toolkit, and where it came from in words."""
        offer = self.choose_offer(prefix, wanted)
        installed = self.fetcher.install(offer)
        return installed, self._describe_origin(installed, offer)

    def install_locked(self, lock: Path, prefix: str, wanted: WantedComponents) -> tuple[InstalledToolkit, str]:
        """Install the files that a lock names. Return the toolkit, and where it came from in words."""
        offer = self.read_locked_offer(lock, prefix, wanted)
        source_names = {artifact.source for artifact in offer.artifacts}
        sources = {name: self._open_source(name) for name in source_names}

        # A lock holds no URLs, so the source says where each file is now.
        def locate(artifact: Artifact) -> Artifact:
            return sources[artifact.source].locate(artifact)

        installed = self.fetcher.install(offer, locate)
        return installed, self._describe_origin(installed, offer)

    def _open_source(self, name: str) -> ComponentSource:
        return _SOURCE_CLASSES[name](self.store, self.target)

    def _describe_origin(self, installed: InstalledToolkit, offer: ToolkitOffer) -> str:
        """Return words such as `conda; 85 MB downloaded`."""
        origin = f"{installed.source}; {self.fetcher.downloaded_bytes / 1e6:.0f} MB downloaded"
        unverified = [artifact for artifact in offer.artifacts if not artifact.sha256]
        if unverified:
            origin += f"; the source gave no hash for {count_with_noun(len(unverified), 'file')}"
            origin += ", which needs no action if you trust it (a lock file would pin the contents)"
        return origin


def _find_unmet(wanted: WantedComponents, offer: ToolkitOffer) -> list[str]:
    """Return the required components that an offer lacks, or has in a version that the user's pin rules out."""
    versions = offer.components
    return [name for name in wanted.required if name not in versions or not wanted.allows(name, versions[name])]
