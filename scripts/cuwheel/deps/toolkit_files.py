"""The files that a CUDA toolkit is installed from: wheels, conda packages or NVIDIA's archives."""

import re
from dataclasses import dataclass, field

from cuwheel.catalog import components

_NOT_IN_A_LOCK = {"private": True}
_LEAVES_ITS_FOLDER = re.compile(r"^/|[\\:\0]|(^|/)\.\.(/|$)")


@dataclass(frozen=True)
class Artifact:
    """One file to install. The field names are those of the lock file."""

    component: str  # what it holds, such as cublas
    source: str  # pypi, conda, redist or local
    package: str  # what that source calls it
    version: str
    file: str  # its name, or its path within the source
    sha256: str = ""
    size: int = 0
    location: str = field(default="", metadata=_NOT_IN_A_LOCK)  # a URL or a path
    cuda: str = field(default="", metadata=_NOT_IN_A_LOCK)  # the release or the major that it is for, if known
    # For a component that is installed on this machine already, and is no archive: the path of each of its files.
    members: dict[str, str] = field(default_factory=dict, metadata=_NOT_IN_A_LOCK)

    @property
    def filename(self) -> str:
        """Return the file's name, without its folder."""
        return self.file.rpartition("/")[2]

    def __str__(self) -> str:
        return f"{self.component} {self.version} from {self.source}"


@dataclass(frozen=True)
class Offer:
    """The files that a source has for the wanted components, in one CUDA release."""

    version: str
    artifacts: tuple[Artifact, ...]
    known: tuple[str, ...] = ()  # all the components that the source has, to suggest one for a misspelt name
    also: tuple[str, ...] = ()  # components such as cublas-static that have no file, as they are inside their parent's

    @property
    def components(self) -> dict[str, str]:
        """Return the version of each component, sorted by name."""
        versions = {artifact.component: artifact.version for artifact in self.artifacts}
        for name in self.also:
            versions[name] = versions[name.removesuffix(components.STATIC_SUFFIX)]
        return dict(sorted(versions.items()))


def is_relative(path: str) -> bool:
    """Return whether a path stays inside the folder that it starts from, on any system."""
    return not _LEAVES_ITS_FOLDER.search(path)
