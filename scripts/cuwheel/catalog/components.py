"""One name for each component, whichever of its many spellings is used."""

import fnmatch
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from cuwheel.catalog import libraries
from cuwheel.catalog.tables import table
from cuwheel.catalog.versions import starts_with
from cuwheel.errors import InputError

STATIC = "-static"
INTEGRATION = "extras/visual_studio_integration"  # where CMake looks, given the toolset `cuda=<root>`
INTEGRATION_COMPONENT = "visual-studio-integration"
_PREFIX = re.compile(r"^(nvidia-(?!driver$))?(cuda-)?(lib)?")  # the driver itself is not its stub
_SUFFIX = re.compile(r"(-(dev|devel|impl|api|cu\d\d|cuda-?\d\d|\d\d[-.]\d+|(linux|win)-\w+))+$")
_REQUEST = re.compile(r"([a-z][a-z0-9+._-]*)(?:==?([0-9]+(?:\.[0-9]+)*)(?:\.\*)?)?")


def canonical(spelling: str) -> str:
    """`libcublas-dev`, `cublas_dev`, `cublas_12.6` and `nvidia-cublas-cu12` are all `cublas`."""
    name = _SUFFIX.sub("", _PREFIX.sub("", spelling.lower().replace("_", "-")))
    name = re.sub(
        r"^(nvcc|crt|nvvm)-tools$", r"\1", re.sub(r"^(cudnn|nccl|cutensor|cudss|nvshmem|cusparselt)\d+", r"\1", name)
    )
    return str(table("toolkit")["aliases"].get(name, name))


def compiler() -> list[str]:
    return [*table("toolkit")["compiler"], *table("toolkit")["split_from_nvcc"]]


def is_addon(name: str) -> bool:
    return name.removesuffix(STATIC) in table("toolkit")["products"]


def with_header(header: str) -> str:
    """Return the component that has a header, such as `profiler` for cudaProfiler.h, or an empty string."""
    name = header.rpartition("/")[2]
    for component, patterns in table("toolkit")["headers"].items():
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns):
            return str(component)
    return ""


def with_library(library: str) -> str:
    """Return the component that has a library, named as after a linker's -l, or an empty string."""
    name, is_static, _ = library.partition("_static")
    if component := table("toolkit")["link_libraries"].get(name):
        return str(component)
    known = libraries.identify(f"lib{name}.so")
    if known is None or known.component.name in compiler():
        return ""
    return known.component.name + (STATIC if is_static else "")


@dataclass(frozen=True)
class Wanted:
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()  # taken where a source has them
    groups: tuple[str, ...] = ()
    pins: dict[str, str] = field(default_factory=dict)  # the leading numbers of a version

    @classmethod
    def of(cls, spellings: Iterable[str]) -> "Wanted":
        facts, pins = table("toolkit"), dict[str, str]()
        named = list(facts["compiler"])
        for spelling in spellings:
            match = _REQUEST.fullmatch(spelling.lower())
            if match is None or not canonical(match[1]):
                raise InputError(f"{spelling!r} is not a component; write one as cublas, libcublas-dev or cudnn=9.8")
            named.append(name := canonical(match[1]))
            if match[2] and not is_addon(name):
                raise InputError(
                    f"{spelling}: only an add-on such as cudnn takes a version; CUDA's decides the others'"
                )
            pins |= {name: match[2]} if match[2] else {}
        reached = list(dict.fromkeys([*named, *facts["split_from_nvcc"]]))
        for name in reached:
            static = [name.removesuffix(STATIC), "culibos"] if name.endswith(STATIC) else []
            reached += [
                n for n in (*facts["groups"].get(name, ()), *facts["needs"].get(name, ()), *static) if n not in reached
            ]
        required = {name for name in named if name not in facts["groups"] and name not in facts["split_from_nvcc"]}
        optional = set(reached) - required - facts["groups"].keys()
        return cls(
            tuple(sorted(required)), tuple(sorted(optional)), tuple(sorted(facts["groups"].keys() & set(named))), pins
        )

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.required, *self.optional)

    def allows(self, name: str, version: str) -> bool:
        return starts_with(version, self.pins.get(name, ""))

    def without(self, names: Iterable[str]) -> "Wanted":
        gone = set(names)
        required, optional = (tuple(n for n in group if n not in gone) for group in (self.required, self.optional))
        return Wanted(required, optional, self.groups, self.pins)
