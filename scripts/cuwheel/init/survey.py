"""Gather what `init` needs to know of a project, by reading its files. None of its code is run.

`cuwheel init` writes a project's first settings and workflows.
"""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from cuwheel.catalog import torch
from cuwheel.config import project_metadata, project_sources, pyproject
from cuwheel.config.choices import PythonAbi
from cuwheel.init.declarations import ProjectDeclarations, read_declarations, walk_setup_py

SCIKIT_BUILD_CORE = "scikit_build_core.build"
_MESON_PYTHON = "mesonpy"
_BUILD_SCRIPTS = ("setup.py", "CMakeLists.txt", "meson.build", "build.rs", "pyproject.toml")
_COMMENT_LINE = re.compile(r"^\s*#.*", re.MULTILINE)
_HANDLES_WINDOWS = re.compile(r"""\b(WIN32|MSVC)\b|["'](win32|nt|[Ww]indows|msvc)["']""")
_NAMES_ARCHITECTURES = re.compile(
    r"""
      arch=compute_ | -arch[= ]sm_                                  # nvcc's flags
    | CUDA_ARCHITECTURES ["'\s=]+ \d                                # CMake
    | TORCH_CUDA_ARCH_LIST ["'] \] \s* = \s* ["']                   # os.environ, for torch's builder
    """,
    re.VERBOSE,
)
# Options such as USE_CUDA or use_gpu, whose default is off.
_CMAKE_OPTION = re.compile(r"""^\s*option\s*\(\s*((?:\w+_)?(?:CUDA|GPU))\s+"[^"]*"\s+OFF\s*\)""", re.I | re.MULTILINE)
_MESON_OPTION = re.compile(r"^option\(\s*'((?:\w+[-_])?(?:cuda|gpu))'[^)]*?value\s*:\s*(?:false|'disabled')", re.M)
_CMAKE_ALWAYS_HAS_CUDA = re.compile(r"^\s*(?i:project|enable_language)\s*\([^)]*\bCUDA\b", re.MULTILINE)
_CMAKE_INNERMOST_IF = re.compile(r"\bif\s*\((?:(?!\bif\s*\().)*?\bendif\s*\(", re.IGNORECASE | re.DOTALL)
# flash-attention's setup.py, which many have copied, downloads a published wheel unless this variable is TRUE.
_FORCE_BUILD_VARIABLE = re.compile(r"""["'](\w+_FORCE_BUILD)["']\s*,\s*["']FALSE["']\s*\)\s*==\s*["']TRUE["']""", re.A)


@dataclass(frozen=True)
class ProjectSurvey:
    """The facts about one project."""

    backend: str
    declared: ProjectDeclarations  # its requires-python, classifiers and dependencies
    settings: Mapping[str, Any]  # its [tool.cuwheel], by the names of the fields of Settings
    abi: PythonAbi  # whether it needs a wheel for each Python, or one abi3 or py3 wheel for all
    torch: SpecifierSet | None  # the versions that it allows; None if it is not built against torch
    chooses_torch: bool  # its settings or its sources decide on one torch, or on the CUDA that torch must have
    declares_windows: bool  # a classifier names Windows
    handles_windows: bool  # its build has a case for Windows, which is no promise that it works
    names_architectures: bool  # its build chooses the GPUs to compile for
    cuda_options: list[str]  # options of its build that seem to switch CUDA on, and are off
    force_build_variables: list[str]  # unless these are TRUE, it downloads a wheel and builds none
    cuda_source_count: int
    tests: Path | None  # the folder of its tests


def survey_project(project: Path) -> ProjectSurvey:
    """Read a project's files."""
    settings = pyproject.read_settings(project / "pyproject.toml")
    build_system = project_metadata.build_system(project)
    declared = read_declarations(project)
    more_requires = project_metadata.parse_requirements(settings.get("build_requires", ()), "build-requires")
    build_requires = [*build_system.requires, *more_requires]
    scripts = _read_build_scripts(project)

    allowed_torch = None
    if settings.get("torch") or _builds_against_torch(project, build_requires):
        allowed_torch = _allowed_torch([*build_requires, *declared.dependencies])
    has_windows_classifier = any(line.startswith("Operating System :: Microsoft") for line in declared.classifiers)
    return ProjectSurvey(
        backend=build_system.backend,
        declared=declared,
        settings=settings,
        abi=project_metadata.guess_abi(project),
        torch=allowed_torch,
        chooses_torch=_chooses_torch(project, settings, build_requires),
        declares_windows=has_windows_classifier,
        handles_windows=_HANDLES_WINDOWS.search(scripts) is not None,
        names_architectures=_NAMES_ARCHITECTURES.search(scripts) is not None,
        cuda_options=_find_cuda_options(project, build_system.backend),
        force_build_variables=sorted(set(_FORCE_BUILD_VARIABLE.findall(scripts))),
        cuda_source_count=len(project_sources.cuda_sources(project)),
        tests=project_sources.find_tests_folder(project),
    )


def _builds_against_torch(project: Path, build_requires: list[Requirement]) -> bool:
    """Return whether the build requires torch or imports it. Its extension builder counts even inside a function."""
    if any(map(project_metadata.is_torch, build_requires)) or project_metadata.setup_imports_torch(project):
        return True
    imports = [ast.unparse(node) for node in walk_setup_py(project) if isinstance(node, ast.Import | ast.ImportFrom)]
    return any(f" {torch.PACKAGE}.utils" in line and "cpp_extension" in line for line in imports)


def _chooses_torch(project: Path, settings: Mapping[str, Any], build_requires: list[Requirement]) -> bool:
    # `lock` is the file that pins the CUDA toolkit. With `no_build_isolation`, the installed torch is used.
    if any(settings.get(name) for name in ("torch", "cuda", "lock", "no_build_isolation")):
        return True
    if torch.PACKAGE in project_metadata.read_table(project, "tool", "uv", "sources"):
        return True
    return any(requirement.url for requirement in filter(project_metadata.is_torch, build_requires))


def _allowed_torch(requirements: list[Requirement]) -> SpecifierSet:
    """Return the versions that all requirements on torch allow. One with a marker holds for only some builds."""
    allowed = SpecifierSet()
    for requirement in filter(project_metadata.is_torch, requirements):
        if requirement.marker is None:
            allowed &= requirement.specifier
    return allowed


def _find_cuda_options(project: Path, backend: str) -> list[str]:
    names = []
    if backend == _MESON_PYTHON:
        for name in ("meson.options", "meson_options.txt"):
            names += _MESON_OPTION.findall(_read_script(project / name))
    if backend == SCIKIT_BUILD_CORE and not _always_enables_cuda(_read_script(project / "CMakeLists.txt")):
        for path in project_sources.find_files(project, ("CMakeLists.txt",)):
            names += _CMAKE_OPTION.findall(_read_script(path))
    own_settings = _read_script(project / "pyproject.toml")
    # An option that pyproject.toml names is taken to be set there already.
    return sorted({name for name in names if name.isascii() and name not in own_settings})


def _always_enables_cuda(cmake_lists: str) -> bool:
    """Return whether a CMakeLists.txt enables CUDA outside every `if`."""
    removed_count = 1
    while removed_count:
        cmake_lists, removed_count = _CMAKE_INNERMOST_IF.subn("", cmake_lists)
    return _CMAKE_ALWAYS_HAS_CUDA.search(cmake_lists) is not None


def _read_build_scripts(project: Path) -> str:
    """Return the text of the build's top-level files. scikit-build-core may start CMake in another folder."""
    paths = [project / name for name in _BUILD_SCRIPTS]
    if source_folder := project_metadata.read_table(project, "tool", "scikit-build", "cmake").get("source-dir"):
        paths.append(project / str(source_folder) / "CMakeLists.txt")
    return "\n".join(map(_read_script, paths))


def _read_script(path: Path) -> str:
    """Return a file without its comment lines, or an empty string if there is none."""
    if not path.is_file():
        return ""
    return _COMMENT_LINE.sub("", path.read_text("utf-8-sig", "replace"))
