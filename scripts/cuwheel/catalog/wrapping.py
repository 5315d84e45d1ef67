"""The libraries that the wrapper can stand in for, and what they are called in each CUDA major."""

import functools
from dataclasses import dataclass, field

from cuwheel.catalog import libraries, table

DRIVER = "libcuda.so.1"


@dataclass(frozen=True, eq=False)
class Wrappable:
    """One entry of data/wrapping.yml, which explains the fields."""

    name: str
    component: libraries.Component
    headers: list[list[str]]
    prefix: str
    sonames: dict[int, str]
    asked_by: dict[str, str]
    failure: str
    versions: dict[int, list[str]] = field(default_factory=dict)
    needs: dict[str, int] = field(default_factory=dict)
    beside: bool = False
    companion: str = ""
    unversioned_from: str = ""
    not_older_than: list[str] = field(default_factory=list)

    def soname(self, major: int) -> str:
        return f"lib{self.name}.so.{self.sonames[major]}"

    def span(self, major: int) -> tuple[str, str]:
        """Its versions in a major: from the first, and below the second."""
        lowest, below = self.versions.get(major, (str(major), str(major + 1)))
        return lowest, below

    def pip_folder(self, major: int) -> str:
        if major >= libraries.FIRST_WITHOUT_SUFFIX:
            return f"nvidia/cu{major}/lib"
        return f"nvidia/{self.component.base.removeprefix('nvidia-').replace('-', '_')}/lib"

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


def majors() -> list[int]:
    return sorted({major for library in wrappable().values() for major in library.sonames})


def extra(major: int | str) -> str:
    """The extra that installs a wrapped wheel's libraries for a major."""
    return f"cu{major}"
