"""Define a source, a place that CUDA toolkits come from, and the rules about CUDA releases that all sources share.

An offer is the list of files, or artifacts, that a source has for the wanted components in one CUDA release. A version
prefix is `12`, `12.6`, `12.6.3`, or an empty string for any release.

A component is one part of the toolkit, such as nvcc or cuFFT. A library's own version may differ from CUDA's.
"""

import abc
from collections.abc import Iterable

from cuwheel.catalog import components, libraries, releases
from cuwheel.catalog.components import WantedComponents
from cuwheel.catalog.tables import load_table
from cuwheel.catalog.versions import major_minor, version_starts_with, version_tuple
from cuwheel.config.choices import ToolkitSource
from cuwheel.deps.store import WheelStore
from cuwheel.deps.toolkit_files import Artifact, ToolkitOffer
from cuwheel.errors import CuwheelError
from cuwheel.wheel.target import Target


class NoCudaReleaseError(CuwheelError):
    """The source answered, and has no such CUDA."""


class ComponentSource(abc.ABC):
    """A place that has CUDA's components for one platform."""

    name: ToolkitSource

    def __init__(self, store: WheelStore, target: Target) -> None:
        self.store = store  # downloads wheels, and has the cache and the HTTP client
        self.target = target  # the platform that the toolkit is for

    @abc.abstractmethod
    def list_releases(self) -> list[str]:
        """Return the releases for which the source has a compiler, newest first."""

    @abc.abstractmethod
    def make_offer(self, version_prefix: str, wanted: WantedComponents) -> ToolkitOffer:
        """Return an offer from the newest release with this prefix. It may lack components, the compiler among them.

        Raise NoCudaReleaseError if there is no such release, and MachineError if the source cannot be asked.
        """

    @abc.abstractmethod
    def locate(self, artifact: Artifact) -> Artifact:
        """Return an artifact from a lock file, with the location that it has now."""

    def list_matching_releases(self, version_prefix: str) -> list[str]:
        """Return the releases from `list_releases` that have this prefix."""
        return newest_first(self.list_releases(), version_prefix)

    def lacks_compiler(self, version_prefix: str) -> bool:
        """Return whether it is known, without asking, that no release with this prefix has a compiler here."""
        return False

    def no_release_error(self, version_prefix: str) -> NoCudaReleaseError:
        """Return an error that names the source's releases of the same minor or, if there are none, its minors."""
        oldest_first = list(reversed(newest_first(self.list_releases())))
        if not oldest_first:
            return NoCudaReleaseError("it has no CUDA")
        same_minor = [release for release in oldest_first if major_minor(release) == major_minor(version_prefix)]
        minors = dict.fromkeys(major_minor(release) for release in oldest_first)
        return NoCudaReleaseError(f"it has {', '.join(same_minor or minors)}")


def newest_first(cuda_releases: Iterable[str], version_prefix: str = "") -> list[str]:
    """Return the releases that have this prefix and are not too old to install, each once, newest first."""
    oldest = version_tuple(load_table("toolkit")["oldest"])
    matching = {release for release in cuda_releases if version_starts_with(release, version_prefix)}
    installable = [release for release in matching if version_tuple(release) >= oldest]
    return sorted(installable, key=version_tuple, reverse=True)


def infer_cuda_release(component: str, version: str) -> str:
    """Return the CUDA release that a component's version came with, as far as the number tells.

    That is `12.6` for cuFFT 11.3, and only a major for CCCL, CUDA's C++ headers. For an add-on such as cuDNN, it is an
    empty string.
    """
    if components.is_addon(component):
        return ""
    if component == "cccl":  # from 13.3 on, the rest of its number is CCCL's own
        return str(version_tuple(version)[0])
    # The catalog, cuwheel's own tables, has an entry for each component that is a library.
    library = libraries.components().get(component.removesuffix(components.STATIC_SUFFIX))
    if library is None:
        return major_minor(version)

    reached = []  # (the library's first version in a release, that release), for each first version up to `version`
    for major in load_table("releases")["floors"]:  # this table has a key for each known CUDA major
        for release, first_version in releases.first_versions(library.name, major).items():
            if version_tuple(first_version)[:3] <= version_tuple(version)[:3]:
                reached.append((version_tuple(first_version), release))
    if reached:
        _, newest_release = max(reached)
        # The catalog lists `sonames` only for a library with its own numbering. Others start with their CUDA major.
        if library.sonames or version_tuple(newest_release)[0] == version_tuple(version)[0]:
            return newest_release
    return major_minor(version)
