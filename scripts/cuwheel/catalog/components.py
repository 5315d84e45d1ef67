"""Name the components of a CUDA toolkit, such as `nvcc` or `cublas`, and work out which ones a request needs.

PyPI, conda-forge and NVIDIA spell them differently, and `canonical_component` gives cuwheel's name. The data is in
data/toolkit.yml. An add-on, such as cuDNN, is a component that is released apart from the toolkit. A group, such as
`libraries`, is a name for several components.

The table's `split_from_nvcc` lists the components of the compiler that only some releases package apart from nvcc. They
are always wanted, but never required.
"""

import fnmatch
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from cuwheel.catalog import libraries
from cuwheel.catalog.tables import load_table
from cuwheel.catalog.versions import version_starts_with
from cuwheel.errors import InputError

STATIC_SUFFIX = "-static"  # the suffix of a component that holds another's static libraries
ALL_STATIC = "libraries-static"  # the group of the libraries with their static ones
INTEGRATION_FOLDER = "extras/visual_studio_integration"  # where CMake looks for MSBuild's files, within a toolkit
INTEGRATION_COMPONENT = "visual-studio-integration"
# `nvidia-driver` is not the stub `driver`, and the group `libraries` is no library.
_PACKAGE_PREFIX = re.compile(r"^(nvidia-(?!driver$))?(cuda-)?(lib(?!raries))?")
# The kind of package, and a version or a platform: -dev, -cu12, -cuda-12, -12, -12-6, -2024.3.2 or -linux-64.
_PACKAGE_SUFFIX = re.compile(r"(-(dev|devel|headers|impl|api|cu\d\d|cuda-?\d\d|\d+(\.\d+)*|(linux|win)-\w+))+$")
_NUMBERED_ADDON = re.compile(r"^(cudnn|nccl|cutensor|cudss|nvshmem|cusparselt)\d+")  # as in libcudnn9
_COMPILER_TOOLS = re.compile(r"^(nvcc|crt|nvvm)-tools$")
_REQUEST = re.compile(r"(?P<name>[a-z][a-z0-9+._-]*)(?:==?(?P<version>[0-9]+(?:\.[0-9]+)*)(?:\.\*)?)?")


def canonical_component(spelling: str) -> str:
    """Return a component's name. `libcublas-dev`, `cublas_12.6` and `nvidia-cublas-cu12` are all `cublas`."""
    name = spelling.lower().replace("_", "-")
    name = _PACKAGE_SUFFIX.sub("", name)  # first, as `cuda-12-6` has no prefix, and `nvidia-driver-580` keeps its own
    name = _PACKAGE_PREFIX.sub("", name)
    name = _NUMBERED_ADDON.sub(r"\1", name)
    name = _COMPILER_TOOLS.sub(r"\1", name)
    return str(load_table("toolkit")["aliases"].get(name, name))


def compiler_components() -> list[str]:
    """Return the components that make up the compiler, with those that only some releases package apart."""
    return [*load_table("toolkit")["compiler"], *load_table("toolkit")["split_from_nvcc"]]


def is_addon(name: str) -> bool:
    """Return whether a component is released apart from the toolkit."""
    return name.removesuffix(STATIC_SUFFIX) in load_table("toolkit")["products"]


def component_with_header(header: str) -> str:
    """Return the component that has a header, such as `profiler` for cudaProfiler.h, or an empty string."""
    name = header.rpartition("/")[2]
    for component, patterns in load_table("toolkit")["headers"].items():
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns):
            return str(component)
    return ""


def component_with_library(library: str) -> str:
    """Return the component to add for a library that is named as after a linker's -l, such as `cublas_static`.

    Return an empty string if the library is unknown, or comes with the compiler.
    """
    name, is_static, _ = library.partition("_static")
    link_libraries = load_table("toolkit")["link_libraries"]
    if component := link_libraries.get(library) or link_libraries.get(name):
        return str(component)
    known = libraries.identify(f"lib{name}.so")
    if known is None or known.component.name in compiler_components():
        return ""
    if is_static:
        return known.component.name + STATIC_SUFFIX
    return known.component.name


@dataclass(frozen=True)
class WantedComponents:
    """The components to install, by their canonical names."""

    required: tuple[str, ...]  # the compiler, and the components that the user named
    optional: tuple[str, ...] = ()  # the groups' members and what others need; installed if the source has them
    groups: tuple[str, ...] = ()  # names for several components that the user gave, such as `toolkit`
    pins: dict[str, str] = field(default_factory=dict)  # by add-on: the leading numbers that its version must have

    @classmethod
    def of(cls, spellings: Iterable[str]) -> "WantedComponents":
        """Return what is wanted for a user's list, such as `libcublas-dev` and `cudnn=9.8`."""
        table = load_table("toolkit")
        named = set(table["compiler"])
        pins = {}
        for spelling in spellings:
            name, version = _parse_request(spelling)
            named.add(name)
            if version:
                pins[name] = version
        groups = named & table["groups"].keys()
        required = named - groups - set(table["split_from_nvcc"])
        if ALL_STATIC in groups:  # a source without any static libraries must not pass for one that has the group
            required.add(f"cublas{STATIC_SUFFIX}")
        optional = _with_implied([*named, *table["split_from_nvcc"]]) - required - table["groups"].keys()
        return cls(tuple(sorted(required)), tuple(sorted(optional)), tuple(sorted(groups)), pins)

    @property
    def names(self) -> tuple[str, ...]:
        """Return the required components and the optional ones."""
        return (*self.required, *self.optional)

    def allows(self, name: str, version: str) -> bool:
        """Return whether this version of a component meets its pin, if it has one."""
        return version_starts_with(version, self.pins.get(name, ""))

    def without(self, names: Iterable[str]) -> "WantedComponents":
        """Return what is still wanted once these components have been found."""
        found = set(names)
        required = tuple(name for name in self.required if name not in found)
        optional = tuple(name for name in self.optional if name not in found)
        return WantedComponents(required, optional, self.groups, self.pins)


def _parse_request(spelling: str) -> tuple[str, str]:
    """Return a component's name, and its version or an empty string."""
    match = _REQUEST.fullmatch(spelling.lower())
    if match is None or not canonical_component(match["name"]):
        raise InputError(f"{spelling!r} is not a component; write one as cublas, libcublas-dev or cudnn=9.8")
    name = canonical_component(match["name"])
    if match["version"] and not is_addon(name):
        raise InputError(f"{spelling}: only an add-on such as cudnn takes a version; CUDA's decides the others'")
    return name, match["version"] or ""


def _with_implied(names: list[str]) -> set[str]:
    """Return these components, the members of the groups among them, and all that any of those need."""
    table = load_table("toolkit")
    reached = set()
    pending = list(names)
    while pending:
        name = pending.pop()
        if name in reached:
            continue
        reached.add(name)
        pending += table["groups"].get(name, ())
        pending += table["needs"].get(name, ())
        if name.endswith(STATIC_SUFFIX):
            shared = name.removesuffix(STATIC_SUFFIX)
            pending += [shared, "culibos"]  # every static library links culibos
            pending += [needed + STATIC_SUFFIX for needed in table["needs"].get(shared, ())]
    return reached
