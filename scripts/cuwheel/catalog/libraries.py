"""Which file is which of NVIDIA's libraries, and which package holds it."""

import fnmatch
import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass

from cuwheel.catalog.tables import table

# auditwheel and its kin put a hash into the name of a vendored copy: libnvrtc-1a2b3c4d.so.12
_ELF_NAME = re.compile(
    r"lib(?P<name>[\w+-]+?)(?:[-.][0-9a-f]{8})*(?:\.alt)?\.so(?:\.(?P<version>\d+))?[\d.%*a-z\[\]-]*"
)
# cudart64_110.dll is 11, nvrtc64_120_0.dll is 12, cupti64_2025.2.1.dll does not say, and cusparseLt.dll has no number.
_PE_NAME = re.compile(
    r"(?P<name>[a-z_-]+?)(?:(?:64)?_(?:20\d\d[\d.]*|(?P<version>\d\d?)[\d_]*))?(?:\.alt)?(?:-[0-9a-f]{8,32})?\.dll",
    re.IGNORECASE,
)
_LABEL = re.compile(r"(?:^|[-_.+])cu(?:da)?[-_]?(1[1-9])(?:\d|x)?(?=$|[-_.])")
FIRST_WITHOUT_SUFFIX = 13


@dataclass(frozen=True)
class Component:
    name: str
    base: str
    libraries: tuple[str, ...]
    addon: bool
    sonames: tuple[tuple[int, int], ...]
    opens: tuple[str, ...]

    def package(self, major: int) -> str:
        return f"{self.base}-cu{major}" if self.addon or major < FIRST_WITHOUT_SUFFIX else self.base

    def needs_at_run_time(self, library: str) -> bool:
        return any(fnmatch.fnmatchcase(library, pattern) for pattern in self.opens)


@dataclass(frozen=True)
class Library:
    name: str
    component: Component
    version: int | None  # the first number of the SONAME

    @property
    def majors(self) -> frozenset[int]:
        """The CUDA majors that have a library of this SONAME. Empty if the name does not tell."""
        if self.component.addon or self.version is None:
            return frozenset()
        if self.component.sonames:
            return frozenset(major for major, version in self.component.sonames if version == self.version)
        return frozenset([self.version])


@functools.cache
def components() -> dict[str, Component]:
    return {
        name: Component(
            name,
            entry["package"],
            tuple(entry["libraries"]),
            entry.get("addon", False),
            tuple(entry.get("sonames", {}).items()),
            tuple(entry.get("opens", ())),
        )
        for name, entry in table("libraries")["components"].items()
    }


@functools.cache
def identify(filename: str) -> Library | None:
    """The NVIDIA library that a file name or SONAME stands for, also after renaming by a repair tool."""
    match = _ELF_NAME.fullmatch(filename) or _PE_NAME.fullmatch(filename)
    if match is None:
        return None
    for component in components().values():
        for name in component.libraries:
            # Only add-ons have DLLs without a number. Another project's `cublas.dll` is not NVIDIA's.
            if name.lower() == match["name"].lower() and (component.addon or filename.lower() != f"{name.lower()}.dll"):
                return Library(name, component, int(match["version"]) if match["version"] else None)
    return None


def identify_binary(soname: str, versions: tuple[str, ...] | None) -> Library | None:
    """A library's base symbol version is its SONAME at link time, and that survives any renaming."""
    return next(filter(None, map(identify, (soname, *(versions or ())[:1]))), None)


def opened_by(soname: str, versions: tuple[str, ...] | None, mentions: Iterable[str]) -> list[str]:
    """The file names that one of NVIDIA's libraries must open at run time, from the names among its strings.

    A name whose version the library fills in itself gets its own version, or `*` if it is another package's.
    """
    library = identify_binary(soname, versions)
    names = []
    for mention in mentions:
        part = identify(mention)
        if library and part and part.name != library.name and library.component.needs_at_run_time(part.name):
            version = library.version if part.component == library.component and part.component.addon else "*"
            whole = (part.version and "%" not in mention) or mention.endswith(".dll")
            names.append(mention if whole else f"lib{part.name}.so.{version}")
    return list(dict.fromkeys(names))


def component_of(package: str) -> Component | None:
    base = re.sub(r"-cu\d+$", "", package)
    return next((component for component in components().values() if component.base == base), None)


def labelled_major(label: str) -> int | None:
    """The major in a package name or a local version: `x-cu12`, `x-cuda12x`, `+cu121`."""
    match = _LABEL.search(label)
    return int(match[1]) if match else None


def driver_libraries() -> dict[str, list[str]]:
    """The driver's libraries, with patterns for their symbols."""
    return dict(table("libraries")["driver"])


def is_driver(name: str) -> bool:
    return name.lower() in table("libraries")["driver"]


def driver_named(filename: str) -> str | None:
    """The driver library that a file is a copy of, going by its name."""
    stem = re.sub(r"([-.][0-9a-f]{8,})*\.(so|dll).*", "", filename.lower())
    return next(
        (
            name
            for name in driver_libraries()
            if name.partition(".")[0] == stem and (".so" in name) == (".so" in filename)
        ),
        None,
    )


def is_of_one_release(filename: str) -> bool:
    """Whether a DLL's name has CUDA's minor version too, so that no older CUDA has one of that name."""
    return filename.lower().startswith("nvrtc-builtins")


def is_renamed(filename: str) -> bool:
    """Whether a repair tool has put a hash into the name."""
    return re.search(r"[-.][0-9a-f]{8,}\.(so|dll)", filename) is not None
