"""What every source of toolkits offers."""

import abc
from collections.abc import Iterable

from cuwheel.catalog import components, libraries, releases
from cuwheel.catalog.components import Wanted
from cuwheel.catalog.tables import table
from cuwheel.catalog.versions import minor_of, numbers, starts_with
from cuwheel.deps.store import WheelStore
from cuwheel.deps.toolkit_files import Artifact, Offer
from cuwheel.errors import CuwheelError
from cuwheel.wheel.target import Target


class NoReleaseError(CuwheelError):
    """The source answered, and has no such CUDA."""


class Source(abc.ABC):
    name: str

    def __init__(self, store: WheelStore, target: Target) -> None:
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
    fitting = {one for one in versions if starts_with(one, leading) and numbers(one) >= oldest}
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
