"""Describe the files that a CUDA toolkit is installed from: wheels, conda packages or NVIDIA's archives.

A component is one part of the toolkit, such as nvcc or cublas. A source is a place that offers components. Each file is
an `Artifact`, and the files that together make one toolkit are a `ToolkitOffer`.
"""

import re
from dataclasses import dataclass, field

from cuwheel.catalog import components

# Such a field is not written to the lock file, which records a toolkit's exact files.
_NOT_IN_A_LOCK = {"private": True}
_LEAVES_ITS_FOLDER = re.compile(r"^/|[\\:\0]|(^|/)\.\.(/|$)")


@dataclass(frozen=True)
class Artifact:
    """One file to install. The field names are those of the lock file."""

    component: str  # what it holds, such as cublas
    source: str  # pypi, conda, redist (NVIDIA's download server) or local
    package: str  # what that source calls it
    version: str
    file: str  # its name, or its path within the source
    sha256: str = ""
    size: int = 0
    location: str = field(default="", metadata=_NOT_IN_A_LOCK)  # a URL or a path
    cuda: str = field(default="", metadata=_NOT_IN_A_LOCK)  # the CUDA release or major that it is for, if known
    # Only for a component that is already unpacked on this machine: the path of each of its files.
    members: dict[str, str] = field(default_factory=dict, metadata=_NOT_IN_A_LOCK)

    @property
    def filename(self) -> str:
        """Return the file's name, without its folder."""
        return self.file.rpartition("/")[2]

    def __str__(self) -> str:
        return f"{self.component} {self.version} from {self.source}"


@dataclass(frozen=True)
class ToolkitOffer:
    """The files that a source has for the wanted components, in one CUDA release."""

    version: str  # of CUDA
    artifacts: tuple[Artifact, ...]
    known: tuple[str, ...] = ()  # every component that the source has, for suggestions after a misspelt name
    # Extra components that have no file of their own: cublas-static, when the cublas file includes it.
    also: tuple[str, ...] = ()

    @property
    def components(self) -> dict[str, str]:
        """Return the version of each component, sorted by name."""
        versions = {artifact.component: artifact.version for artifact in self.artifacts}
        for name in self.also:
            versions[name] = versions[name.removesuffix(components.STATIC_SUFFIX)]
        return dict(sorted(versions.items()))


def stays_inside_folder(path: str) -> bool:
    """Return whether a path stays inside the folder that it starts from, on any system."""
    return not _LEAVES_ITS_FOLDER.search(path)
