"""What can be told of a project from its files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cuwheel.catalog import components as component_names
from cuwheel.catalog import libraries
from cuwheel.errors import InputError
from cuwheel.util.text import is_utf16

_SOURCES = (
    *(".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl"),
    *(".pyx", ".pxd", ".cmake", "CMakeLists.txt"),
)
_BUILD_FILES = ("CMakeLists.txt", "Makefile", ".mk", "meson.build", "build.rs", ".bzl", ".py", ".sh", ".toml", ".cfg")
_ARCHITECTURES = re.compile(
    rb"-gencode|--generate-code|-arch[= ]+(sm_|compute_|all|native)|--gpu-architecture|cpp_extension"
)
_TORCHS_CUDA = re.compile(rb"#\s*include\s*[<\"]ATen/cuda/")  # these include three libraries' headers
_NOT_SOURCE = re.compile(r"\..*|build|dist|wheelhouse|node_modules|site-packages")
_USE = re.compile(rb"(?:#\s*include\s*[<\"]|CUDA::|extern from [\"']<?)(\w+)")
_HEADER = re.compile(rb"(?:#\s*include\s*[<\"]|extern from [\"']<?)([\w./]+)")


def require(project: Path) -> None:
    if not project.exists():
        raise InputError(f"the project {project} does not exist")
    if not any((project / name).is_file() for name in ("pyproject.toml", "setup.py")):
        raise InputError(f"{project} is not a Python project: it has no pyproject.toml or setup.py")
    if is_utf16(path := project / "pyproject.toml"):
        raise InputError(f"{path} is UTF-16, which no build backend reads; save it as UTF-8")


def components(project: Path) -> list[str]:
    """The toolkit's libraries whose headers or CMake targets the sources name."""
    texts = [path.read_bytes() for path in _files(project, _SOURCES)]
    words = {word.decode().lower() for text in texts for word in _USE.findall(text)}
    words |= {"cublas", "cusolver", "cusparse"} if any(_TORCHS_CUDA.search(text) for text in texts) else set()
    return sorted(
        name
        for name, component in libraries.components().items()
        if not component.addon
        and any(word.startswith(library.lower()) for library in component.libraries for word in words)
    )


def optional_components(project: Path) -> list[str]:
    """Return the toolkit's components whose headers the sources include, such as the profiler's. No add-on is one."""
    headers = {header.decode() for path in _files(project, _SOURCES) for header in _HEADER.findall(path.read_bytes())}
    found = set(filter(None, map(component_names.with_header, headers)))
    return sorted(name for name in found if not component_names.is_addon(name))


def cuda_sources(project: Path) -> list[str]:
    """Return the project's `.cu` files, by their paths within it."""
    return sorted(path.relative_to(project).as_posix() for path in _files(project, (".cu",)))


def chooses_architectures(project: Path) -> bool:
    """Whether its build gives nvcc architectures by itself, as CMake and torch's builder do."""
    return any(
        path.name == "CMakeLists.txt" or _ARCHITECTURES.search(path.read_bytes())
        for path in _files(project, _BUILD_FILES)
    )


def repeats_cuda_names(project: Path) -> bool:
    names = [path.name for path in _files(project, (".cu",))]
    return len(set(names)) < len(names)


def _files(project: Path, endings: tuple[str, ...]) -> Iterator[Path]:
    for folder, children, names in os.walk(project):
        children[:] = [child for child in children if not _NOT_SOURCE.fullmatch(child)]
        yield from (path for name in names if name.endswith(endings) and (path := Path(folder, name)).is_file())
