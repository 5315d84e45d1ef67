"""Tell what a project needs and does from a search of its source files, without running any of it.

A component is a separately installed part of the CUDA toolkit, such as cublas. An add-on is a component that NVIDIA
releases apart from the toolkit, such as cuDNN.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cuwheel.catalog import components, libraries
from cuwheel.errors import InputError
from cuwheel.util.text import is_utf16

C_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl")
_SOURCE_SUFFIXES = (*C_SUFFIXES, ".pyx", ".pxd", ".cmake", "CMakeLists.txt")
_BUILD_FILES = ("CMakeLists.txt", "Makefile", ".mk", "meson.build", "build.rs", ".bzl", ".py", ".sh", ".toml", ".cfg")
_SKIPPED_FOLDER = re.compile(r"\..*|build|dist|wheelhouse|node_modules|site-packages")
_CHOOSES_ARCHITECTURES = re.compile(
    rb"-gencode|--generate-code|-arch[= ]+(sm_|compute_|all|native)|--gpu-architecture|cpp_extension"
)
_ASKS_FOR_CXX11 = re.compile(rb"""-std=(c|gnu)\+\+11|(CXX|CUDA)_STANDARD["'\s=]+11\b|(cpp|cuda)_std=c\+\+11""")
# The first word of an #include, of a CMake target such as CUDA::cublas, or of Cython's `extern from`.
_LIBRARY_WORD = re.compile(rb"(?:#\s*include\s*[<\"]|CUDA::|extern from [\"']<?)(\w+)")
_HEADER_PATH = re.compile(rb"(?:#\s*include\s*[<\"]|extern from [\"']<?)([\w./]+)")
_INCLUDES_TORCHS_CUDA = re.compile(rb"#\s*include\s*[<\"]ATen/cuda/")
_INCLUDED_BY_TORCH = {"cublas", "cusolver", "cusparse"}  # torch's ATen/cuda headers include these libraries' headers
_BUILD_SCRIPTS = ("setup.py", "build.py", "CMakeLists.txt", ".cmake", "build.rs")
# The ways in which Python, Rust and CMake read a variable of the environment. Each has one group, for the name.
_VARIABLE_READS = (
    re.compile(rb"""(?:environ\.get|getenv|env::var|env::var_os)\(\s*["'](\w+)["']"""),
    re.compile(rb"""environ\[["'](\w+)["']\](?!\s*=[^=])"""),
    re.compile(rb"""["'](\w+)["']\s+(?:not\s+)?in\s+(?:os\.)?environ"""),
    re.compile(rb"(?:\$|DEFINED\s+)ENV\{(\w+)\}"),
)
# The variables that cuwheel sets itself, or that say where CUDA is and which GPUs to use.
_NOT_A_SWITCH = re.compile(r"FORCE_CUDA|CUDA(HOST)?CXX|CUDAARCHS|.*_(HOME|PATH|ROOT|DIR|ARCH_LIST|VISIBLE_DEVICES)")


def require_project(project: Path) -> None:
    """Refuse a folder that no build backend could build."""
    if not project.exists():
        raise InputError(f"the project {project} does not exist")
    if not is_project(project):
        raise InputError(f"{project} is not a Python project: it has no pyproject.toml or setup.py")
    if is_utf16(project / "pyproject.toml"):
        raise InputError(f"{project / 'pyproject.toml'} is UTF-16, which no build backend reads; save it as UTF-8")


def is_project(folder: Path) -> bool:
    """Return whether a folder has a pyproject.toml or a setup.py."""
    return (folder / "pyproject.toml").is_file() or (folder / "setup.py").is_file()


def required_components(project: Path) -> list[str]:
    """Return the library components, such as cublas, whose headers or CMake targets the sources name."""
    words = set()
    for path in find_files(project, _SOURCE_SUFFIXES):
        source = path.read_bytes()
        words |= {word.decode().lower() for word in _LIBRARY_WORD.findall(source)}
        if _INCLUDES_TORCHS_CUDA.search(source):
            words |= _INCLUDED_BY_TORCH
    names = []
    for component in libraries.components().values():
        prefixes = tuple(library.lower() for library in component.libraries)
        if not component.addon and any(word.startswith(prefixes) for word in words):
            names.append(component.name)
    return sorted(names)


def optional_components(project: Path) -> list[str]:
    """Return the components whose headers the sources include, without add-ons.

    Unlike `required_components`, this also finds those that have no library. The build may well work without them.
    """
    headers = set()
    for path in find_files(project, _SOURCE_SUFFIXES):
        headers |= {header.decode() for header in _HEADER_PATH.findall(path.read_bytes())}
    names = set(map(components.component_with_header, headers))
    return sorted(name for name in names if name and not components.is_addon(name))


def cuda_sources(project: Path) -> list[str]:
    """Return the project's `.cu` files, by their paths within it."""
    return sorted(path.relative_to(project).as_posix() for path in find_files(project, (".cu",)))


def cuda_switches(project: Path) -> list[str]:
    """Return the variables that may switch CUDA on: those that the build scripts read, with CUDA or GPU in the name."""
    names: set[str] = set()
    for path in find_files(project, _BUILD_SCRIPTS):
        script = path.read_bytes()
        for pattern in _VARIABLE_READS:
            names.update(name.decode() for name in pattern.findall(script))
    about_cuda = [name for name in names if "CUDA" in name.upper() or "GPU" in name.upper()]
    return sorted(name for name in about_cuda if not _NOT_A_SWITCH.fullmatch(name))


def repeats_cuda_names(project: Path) -> bool:
    """Return whether two `.cu` files in different folders have the same name."""
    names = [path.name for path in find_files(project, (".cu",))]
    return len(set(names)) < len(names)


def chooses_architectures(project: Path) -> bool:
    """Return whether the build gives nvcc architectures by itself, as CMake and torch's builder do."""
    for path in find_files(project, _BUILD_FILES):
        if path.name == "CMakeLists.txt" or _CHOOSES_ARCHITECTURES.search(path.read_bytes()):
            return True
    return False


def asks_for_cxx11(project: Path) -> bool:
    """Return whether a build file names C++11 as the standard to compile in."""
    return any(_ASKS_FOR_CXX11.search(path.read_bytes()) for path in find_files(project, (*_BUILD_FILES, ".cmake")))


def find_tests_folder(project: Path) -> Path | None:
    """Return the project's folder `tests` or `test`."""
    for name in ("tests", "test"):
        if (project / name).is_dir():
            return project / name
    return None


def find_files(project: Path, endings: tuple[str, ...]) -> Iterator[Path]:
    """Yield the files whose names have one of these endings, outside hidden folders and those that builds write."""
    for folder, subfolders, names in os.walk(project):
        subfolders[:] = [name for name in subfolders if not _SKIPPED_FOLDER.fullmatch(name)]
        for name in names:
            if name.endswith(endings) and Path(folder, name).is_file():
                yield Path(folder, name)
