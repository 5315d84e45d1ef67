"""CMake's generator on Windows. Ninja needs nothing but nvcc; Visual Studio's needs NVIDIA's MSBuild files."""

import re
from collections.abc import Mapping
from pathlib import Path

from cuwheel.build.msvc import Toolset
from cuwheel.catalog.components import INTEGRATION, INTEGRATION_COMPONENT
from cuwheel.catalog.versions import numbers
from cuwheel.config import Settings
from cuwheel.errors import InputError

_STUDIO = re.compile(r"Visual Studio (\d\d) 20\d\d")
_PLATFORM_TOOLSETS = {1: "v141", 2: "v142", 3: "v143", 4: "v143"}  # by the tens of MSVC's minor; from 14.50 on, v145


def asked_for(project: Path, settings: Settings, env: Mapping[str, str]) -> str:
    """A Visual Studio generator that the settings or the project name. Else the environment's generator, or Ninja."""
    texts = [*settings.config_setting, *(env.get(name, "") for name in ("SKBUILD_CMAKE_ARGS", "CMAKE_ARGS"))]
    if (path := project / "pyproject.toml").is_file():
        texts += re.findall(r"^[^#\n]*", path.read_text("utf-8", "replace"), re.MULTILINE)
    named = next(filter(None, map(_STUDIO.search, texts)), None)
    return named[0] if named else env.get("CMAKE_GENERATOR") or "Ninja"


def studio_major(generator: str) -> int:
    """0 for any other generator."""
    return int(match[1]) if (match := _STUDIO.match(generator)) else 0


def with_generator(env: Mapping[str, str], generator: str, toolset: Toolset, root: Path) -> dict[str, str]:
    """CMake reads a platform, a toolset and an instance from variables, and any other generator refuses them."""
    rest = {name: value for name, value in env.items() if not name.startswith("CMAKE_GENERATOR")}
    if not studio_major(generator):
        return rest | {"CMAKE_GENERATOR": generator}
    if not any(root.glob(f"{INTEGRATION}/MSBuildExtensions/CUDA *.props")):
        raise InputError(f"{generator} needs {INTEGRATION_COMPONENT}; add it to the toolkit, or build with Ninja")
    if "," in str(root):
        raise InputError(f"CMake cannot name {root} in a toolset, for its comma; choose another --cache-dir")
    fields = [_PLATFORM_TOOLSETS.get(numbers(toolset.version)[1] // 10, "v145"), "host=x64", f"cuda={root}"]
    default = toolset.studio / "VC" / "Auxiliary" / "Build" / "Microsoft.VCToolsVersion.default.txt"
    if not default.is_file() or default.read_text("utf-8-sig", "replace").strip() != toolset.version:
        fields.append(f"version={toolset.version}")
    return rest | {
        "CMAKE_GENERATOR": generator,
        "CMAKE_GENERATOR_PLATFORM": "x64",
        "CMAKE_GENERATOR_INSTANCE": str(toolset.studio),
        "CMAKE_GENERATOR_TOOLSET": ",".join(fields),
    }
