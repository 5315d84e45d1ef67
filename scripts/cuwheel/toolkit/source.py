"""What every source of toolkits offers."""

import abc
from collections.abc import Iterable
from dataclasses import dataclass, field

from cuwheel.catalog import libraries, minor_of, numbers, releases, table
from cuwheel.deps.store import Store
from cuwheel.errors import CuwheelError
from cuwheel.toolkit import components
from cuwheel.toolkit.components import Wanted
from cuwheel.wheel.target import Target

_PRIVATE = {"private": True}


class NoReleaseError(CuwheelError):
    """The source answered, and has no such CUDA."""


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


class Source(abc.ABC):
    name: str

    def __init__(self, store: Store, target: Target) -> None:
        self.store, self.target = store, target

    @abc.abstractmethod
    def versions(self) -> list[str]:
        """The releases for which it has a compiler."""

    @abc.abstractmethod
    def offer(self, version: str, wanted: Wanted) -> Offer:
        """From the newest release that starts with `version`. It may lack components, the compiler among them."""

    @abc.abstractmethod
    def find(self, artifact: Artifact) -> Artifact:
        """A locked file, with where it is now."""


def newest_first(versions: Iterable[str], leading: str = "") -> list[str]:
    """Those that match, and are not too old to install."""
    oldest = numbers(table("toolkit")["oldest"])
    fitting = {one for one in versions if components.matches(one, leading) and numbers(one) >= oldest}
    return sorted(fitting, key=numbers, reverse=True)


def no_release(version: str, offered: Iterable[str]) -> NoReleaseError:
    """It names the patch releases of the same minor or, if there are none, the minors."""
    known = newest_first(offered)[::-1]
    near = [one for one in known if minor_of(one) == minor_of(version)]
    listed = ", ".join(near or dict.fromkeys(map(minor_of, known)))
    return NoReleaseError(f"it has {listed}" if listed else "it has no CUDA")


def release_of(component: str, version: str) -> str:
    """The CUDA release that a component's version came with, as far as the number tells. Empty for an add-on."""
    known = libraries.components().get(component.removesuffix(components.STATIC))
    if components.is_addon(component):
        return ""
    firsts = [
        (numbers(first), release)
        for major in table("releases")["floors"]
        for release, first in (releases.first_versions(known.name, major) if known else {}).items()
    ]
    reached = [release for first, release in sorted(firsts) if first[:3] <= numbers(version)[:3]]
    if component == "cccl":  # from 13.3 on, the rest of its number is CCCL's own
        return str(numbers(version)[0])
    if reached and known and (known.sonames or numbers(reached[-1])[0] == numbers(version)[0]):
        return reached[-1]
    return minor_of(version)
