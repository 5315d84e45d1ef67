"""Split a toolkit that NVIDIA's installer made, such as /usr/local/cuda, into its components.

The installer leaves no list of each component's files, so a file is given to a component by its name. A file's name
here is its path from the toolkit's root, with `lib64` written as `lib`.

A component is one part of the toolkit, such as nvcc, cudart or CCCL (the C++ headers Thrust and CUB). Each becomes an
`Artifact`, whose `members` map the names of its files to their paths on this machine.
"""

import contextlib
import functools
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from cuwheel.catalog import components, libraries, releases
from cuwheel.catalog.components import INTEGRATION_COMPONENT, INTEGRATION_FOLDER
from cuwheel.catalog.tables import load_table
from cuwheel.catalog.versions import major_minor
from cuwheel.config.choices import ToolkitSource
from cuwheel.deps.toolkit_files import Artifact
from cuwheel.util import process

_CCCL_FILE = re.compile(r"include/(cccl|cub|cuda|nv|thrust)/|lib/cmake/")
_NVCC_FILE = re.compile(r"bin/|nvvm/|include/(crt/|fatbinary|nvPTXCompiler)|lib/(x64/)?(lib)?nvptxcompiler")
_NSIGHT_PROGRAM = re.compile(r"nsight|nsys|ncu|computeprof")
_TOOLS = ("cuobjdump", "cuxxfilt", "gdb", "nvdisasm", "nvprune", "sanitizer", "nvprof", "nvvp")
_VERSION_IN_LIBRARY_NAME = re.compile(r"\.so\.(\d+\.\d+[\d.]+)$")
_VERSION_IN_NVCC_OUTPUT = re.compile(r", V(\d+\.\d+\.\d+)")
_NVCC_TIMEOUT = 60  # seconds


def split_into_components(root: Path) -> tuple[list[Artifact], str]:
    """Return an artifact for each component of a toolkit, and the toolkit's release if it says, such as `12.6.3`."""
    recorded_versions = _read_version_file(root)
    recorded_release = recorded_versions.get("toolkit", "")
    compiler_version = _ask_nvcc_for_version(root) or recorded_release
    if not compiler_version:
        return [], ""
    minor = major_minor(compiler_version)

    members_by_component: dict[str, dict[str, str]] = {}
    for name, path in _list_files(root):
        members = members_by_component.setdefault(_guess_component(name), {})
        members[f"toolkit/{name}"] = path  # under one folder, as in NVIDIA's archives

    artifacts = []
    for component, members in sorted(members_by_component.items()):
        has_only_libraries = all("/lib/" in member for member in members)
        if has_only_libraries and component not in components.compiler_components():
            continue  # without its headers, nothing can be built with it
        version = compiler_version
        if component != "nvcc":
            version = recorded_versions.get(component) or _guess_version(component, members, minor)
        artifact = Artifact(
            component=component,
            source=ToolkitSource.LOCAL,
            package=component,
            version=version,
            # There is no archive, so this name is made up.
            file=f"{component}.folder",
            size=sum(os.lstat(path).st_size for path in members.values()),
            cuda=minor,
            members=members,
        )
        artifacts.append(artifact)

    last_number = recorded_release.rpartition(".")[2]
    if len(last_number) != 1:  # some toolkits give a build number in place of the patch number
        return artifacts, ""
    return artifacts, recorded_release


def _read_version_file(root: Path) -> dict[str, str]:
    """Return the version of each component, and of the whole `toolkit`, from version.json if that is sound."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        entries = json.loads((root / "version.json").read_bytes())
        return {components.canonical_component(name): str(entry["version"]) for name, entry in entries.items()}
    return {}


def _ask_nvcc_for_version(root: Path) -> str:
    """Return a version such as `12.6.85`, or an empty string if the toolkit has no nvcc that runs."""
    programs = [path for path in (root / "bin/nvcc", root / "bin/nvcc.exe") if path.is_file()]
    if not programs:
        return ""
    with contextlib.suppress(OSError):
        output = process.run([programs[0], "--version"], timeout=_NVCC_TIMEOUT).output
        match = _VERSION_IN_NVCC_OUTPUT.search(output)
        if match:
            return match[1]
    return ""


def _guess_version(component: str, members: Iterable[str], cuda_minor: str) -> str:
    """Return the version in a library's file name, or else the component's usual one in this CUDA, or else CUDA's."""
    for member in members:
        match = _VERSION_IN_LIBRARY_NAME.search(member)
        if match:
            return match[1]
    library = libraries.components().get(component)
    if library is None:
        return cuda_minor
    # The version that came with this CUDA, looked up by the name of its PyPI package without `-cuNN`.
    return releases.first_version(library.base_package, cuda_minor) or cuda_minor


def _list_files(root: Path) -> Iterator[tuple[str, str]]:
    """Yield each file's name and path. Each folder is walked by itself, as some are often links into `targets`."""
    folders = {name: root / name for name in ("bin", "include", "nvvm", "lib", INTEGRATION_FOLDER)}
    if (root / "lib64").is_dir():
        folders["lib"] = root / "lib64"
    for folder_name, folder in folders.items():
        for parent, _, filenames in os.walk(folder):
            for filename in filenames:
                path = Path(parent, filename)
                yield f"{folder_name}/{path.relative_to(folder).as_posix()}", str(path)
    if (root / "EULA.txt").is_file():
        yield "LICENSE", str(root / "EULA.txt")


def _guess_component(name: str) -> str:
    """Return the component that a file belongs to. A file that matches no other component goes to cudart."""
    if _CCCL_FILE.match(name):
        return "cccl"
    if name.startswith(INTEGRATION_FOLDER):  # NVIDIA's files that let Visual Studio compile CUDA
        return INTEGRATION_COMPONENT
    stem = name.rpartition("/")[2].lower().removeprefix("lib")
    if name.startswith("bin/"):
        tool = components.canonical_component(stem.removesuffix(".exe"))
        if tool in _TOOLS:
            return tool
        if _NSIGHT_PROGRAM.match(stem):
            return "nsight"
    for library in _list_libraries_longest_first():
        if stem.startswith(library) or f"/{library}" in name.lower():
            return library
    if "profiler_api" in stem:
        return "profiler"
    if _NVCC_FILE.match(name) and "cudart" not in stem:
        return "nvcc"
    return "cudart"


@functools.cache
def _list_libraries_longest_first() -> list[str]:
    """Return the components whose files are named after them, so that `cusparselt` is tried before `cusparse`."""
    # `products` are the add-ons, such as cuDNN, that NVIDIA releases apart from CUDA.
    names = {*libraries.components(), *load_table("toolkit")["products"], "nvml"} - {"cudart"}
    return sorted(names, key=len, reverse=True)
