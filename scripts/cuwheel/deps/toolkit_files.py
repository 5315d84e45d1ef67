"""The files that a toolkit is installed from."""

import re
from dataclasses import dataclass, field

from cuwheel.catalog import components

_PRIVATE = {"private": True}


@dataclass(frozen=True)
class Artifact:
    """One file to install. A lock holds these, without the private fields."""

    component: str
    source: str
    package: str
    version: str
    file: str  # its name, or its path within the source
    sha256: str = ""
    size: int = 0
    location: str = field(default="", metadata=_PRIVATE)  # a URL or a path
    cuda: str = field(default="", metadata=_PRIVATE)  # the release or the major that it is for, if known
    members: dict[str, str] = field(default_factory=dict, metadata=_PRIVATE)  # if it is installed files: name -> path

    @property
    def filename(self) -> str:
        return self.file.rpartition("/")[2]

    def __str__(self) -> str:
        return f"{self.component} {self.version} from {self.source}"


@dataclass(frozen=True)
class Offer:
    """What a source has of the wanted components, for one release."""

    version: str
    artifacts: tuple[Artifact, ...]
    known: tuple[str, ...] = ()  # the components that it has there, for a suggestion
    also: tuple[str, ...] = ()  # static libraries that are inside another component's file

    @property
    def components(self) -> dict[str, str]:
        versions = {one.component: one.version for one in self.artifacts}
        return dict(
            sorted((versions | {name: versions[name.removesuffix(components.STATIC)] for name in self.also}).items())
        )


def is_relative(path: str) -> bool:
    """Whether it stays inside the folder that it starts from, on any system."""
    return not re.search(r"^/|[\\:\0]|(^|/)\.\.(/|$)", path)
