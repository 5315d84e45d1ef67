"""Choose CMake's generator on Windows. Ninja needs nothing but nvcc; Visual Studio's needs NVIDIA's MSBuild files.

A `Toolset` is one installed version of Microsoft's compiler, MSVC. Its `studio` is the folder of its Visual Studio.

A component is one part of the CUDA toolkit, such as cublas.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from cuwheel.build.msvc import Toolset
from cuwheel.catalog.components import INTEGRATION_COMPONENT, INTEGRATION_FOLDER
from cuwheel.catalog.versions import version_tuple
from cuwheel.errors import InputError

_VISUAL_STUDIO = re.compile(r"Visual Studio (?P<major>\d\d) 20\d\d")
_BEFORE_A_COMMENT = re.compile(r"^[^#\n]*", re.MULTILINE)
# MSBuild's name for an MSVC version, by the tens of its minor: 14.29 is v142.
_PLATFORM_TOOLSETS = {1: "v141", 2: "v142", 3: "v143", 4: "v143"}
_NEWEST_PLATFORM_TOOLSET = "v145"


def requested_generator(project: Path, config_settings: Sequence[str], env: Mapping[str, str]) -> str:
    """Return a Visual Studio generator that the user or the project names, or else CMAKE_GENERATOR, or else Ninja."""
    texts = [*config_settings, env.get("SKBUILD_CMAKE_ARGS", ""), env.get("CMAKE_ARGS", "")]
    pyproject = project / "pyproject.toml"
    if pyproject.is_file():
        texts += _BEFORE_A_COMMENT.findall(pyproject.read_text("utf-8", "replace"))
    for text in texts:
        if match := _VISUAL_STUDIO.search(text):
            return match[0]
    return env.get("CMAKE_GENERATOR") or "Ninja"


def studio_major(generator: str) -> int:
    """Return 17 for `Visual Studio 17 2022`, and 0 for a generator that is not Visual Studio's."""
    if match := _VISUAL_STUDIO.match(generator):
        return int(match["major"])
    return 0


def with_generator(env: Mapping[str, str], generator: str, toolset: Toolset, toolkit_root: Path) -> dict[str, str]:
    """Return the environment with the variables that make CMake use this generator, MSVC and toolkit."""
    # Ninja refuses a platform, a toolset or an instance that was meant for another generator.
    env = {name: value for name, value in env.items() if not name.startswith("CMAKE_GENERATOR")}
    env["CMAKE_GENERATOR"] = generator
    if not studio_major(generator):
        return env
    # The integration is the part of the toolkit that has NVIDIA's MSBuild files.
    if not any(toolkit_root.glob(f"{INTEGRATION_FOLDER}/MSBuildExtensions/CUDA *.props")):
        raise InputError(f"{generator} needs {INTEGRATION_COMPONENT}; add it to the toolkit, or build with Ninja")
    if "," in str(toolkit_root):
        raise InputError(f"CMake cannot name {toolkit_root} in a toolset, for its comma; choose another --cache-dir")
    platform_toolset = _PLATFORM_TOOLSETS.get(version_tuple(toolset.version)[1] // 10, _NEWEST_PLATFORM_TOOLSET)
    toolset_fields = [platform_toolset, "host=x64", f"cuda={toolkit_root}"]
    if not _is_studios_default(toolset):
        toolset_fields.append(f"version={toolset.version}")
    env["CMAKE_GENERATOR_PLATFORM"] = "x64"
    env["CMAKE_GENERATOR_INSTANCE"] = str(toolset.studio)
    env["CMAKE_GENERATOR_TOOLSET"] = ",".join(toolset_fields)
    return env


def _is_studios_default(toolset: Toolset) -> bool:
    path = toolset.studio / "VC" / "Auxiliary" / "Build" / "Microsoft.VCToolsVersion.default.txt"
    return path.is_file() and path.read_text("utf-8-sig", "replace").strip() == toolset.version
