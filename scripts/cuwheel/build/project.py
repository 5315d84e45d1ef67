"""What can be told of a project from its files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cuwheel.catalog import libraries
from cuwheel.config import read_toml
from cuwheel.errors import InputError

_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".pyx", ".pxd", ".cmake", "CMakeLists.txt")
_NOT_SOURCE = re.compile(r"\..*|build|dist|wheelhouse|node_modules|site-packages")
_USE = re.compile(rb"(?:#\s*include\s*[<\"]|CUDA::|extern from [\"']<?)(\w+)")


def require(project: Path) -> None:
    if not project.exists():
        raise InputError(f"the project {project} does not exist")
    if not any((project / name).is_file() for name in ("pyproject.toml", "setup.py")):
        raise InputError(f"{project} is not a Python project: it has no pyproject.toml or setup.py")


def components(project: Path) -> list[str]:
    """The toolkit's libraries whose headers or CMake targets the sources name."""
    words = {word.decode().lower() for path in _sources(project) for word in _USE.findall(path.read_bytes())}
    return sorted(
        name
        for name, component in libraries.components().items()
        if not component.addon
        and any(word.startswith(library.lower()) for library in component.libraries for word in words)
    )


def _sources(project: Path) -> Iterator[Path]:
    for folder, children, names in os.walk(project):
        children[:] = [child for child in children if not _NOT_SOURCE.fullmatch(child)]
        yield from (path for name in names if name.endswith(_SOURCES) and (path := Path(folder, name)).is_file())


def test_requirements(project: Path) -> list[str]:
    """Those of its `test` or `tests` extra or dependency group."""
    data = read_toml(project / "pyproject.toml") if (project / "pyproject.toml").is_file() else {}
    tables = (data.get("project", {}).get("optional-dependencies", {}), data.get("dependency-groups", {}))
    return [
        line for table in tables for name in ("test", "tests") for line in table.get(name, ()) if isinstance(line, str)
    ]
