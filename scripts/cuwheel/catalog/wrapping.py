"""The libraries that the wrapper can stand in for, and what they are called in each CUDA major."""

import functools
from dataclasses import dataclass, field

from cuwheel.catalog import libraries
from cuwheel.catalog.tables import table

DRIVER, WINDOWS_DRIVER = "libcuda.so.1", "nvcuda.dll"


@dataclass(frozen=True, eq=False)
class Wrappable:
    """One entry of data/wrapping.yml, which explains the fields."""

    name: str
    component: libraries.Component
    headers: list[list[str]]
    prefix: str
    sonames: dict[int, str]
    dlls: dict[int, str]
    asked_by: dict[str, str]
    failure: str
    versions: dict[int, list[str]] = field(default_factory=dict)
    needs: dict[str, int] = field(default_factory=dict)
    beside: bool = False
    companion: str = ""
    windows_companion: str = ""
    unversioned_from: str = ""
    not_older_than: list[str] = field(default_factory=list)

    def soname(self, major: int, windows: bool = False) -> str:
        return self.dlls[major] if windows else f"lib{self.name}.so.{self.sonames[major]}"

    def span(self, major: int) -> tuple[str, str]:
        """Its versions in a major: from the first, and below the second."""
        lowest, below = self.versions.get(major, (str(major), str(major + 1)))
        return lowest, below

    def pip_folder(self, major: int, windows: bool = False) -> str:
        if major >= libraries.FIRST_WITHOUT_SUFFIX:
            return f"nvidia/cu{major}/{'bin/x86_64' if windows else 'lib'}"
        return f"nvidia/{self.component.base.removeprefix('nvidia-').replace('-', '_')}/{'bin' if windows else 'lib'}"

    def needed(self, major: int) -> list[str]:
        """The libraries that it links in a major, and those that they link."""
        direct = [name for name, since in self.needs.items() if major >= since]
        return list(dict.fromkeys(n for name in direct for n in (*wrappable()[name].needed(major), name)))


@functools.cache
def wrappable() -> dict[str, Wrappable]:
    """By name, each after those that it needs."""
    return {
        name: Wrappable(name, **{**entry, "component": libraries.components()[entry["component"]]})
        for name, entry in table("wrapping").items()
    }


def with_needs(components: set[str]) -> set[str]:
    """Return these components, and those that their libraries link in any major."""
    known = wrappable()
    present = (library for library in known.values() if library.component.name in components)
    return components | {known[name].component.name for one in present for name in one.needed(majors()[-1])}


def driver(windows: bool) -> str:
    return WINDOWS_DRIVER if windows else DRIVER


def majors() -> list[int]:
    return sorted({major for library in wrappable().values() for major in library.sonames})


def extra(major: int | str) -> str:
    """The extra that installs a wrapped wheel's libraries for a major."""
    return f"cu{major}"
