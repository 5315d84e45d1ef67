"""Read what a project declares about its build: the backend, its requirements, its use of torch, and its Python ABI."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from cuwheel.catalog import torch
from cuwheel.config.choices import PythonAbi
from cuwheel.errors import InputError
from cuwheel.util.redaction import redact
from cuwheel.util.text import read_toml

# What PEP 517 and PEP 518 give a project that names neither.
_DEFAULT_BACKEND = "setuptools.build_meta:__legacy__"
_DEFAULT_REQUIRES = ["setuptools>=40.8.0"]
_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "Cargo.toml")
_COMMENT_LINE = re.compile(r"^\s*#.*", re.MULTILINE)
# Regular expressions for the settings that tell a build backend to make one wheel for many Pythons.
_PY3_SETTING = r"""py[-_]api"?\s*=\s*["'](py2\.)?py3"""  # scikit-build-core
_ABI3_SETTINGS = (
    r"""py[-_](limited[-_])?api["']?\s*[=:]\s*["']?cp3""",  # scikit-build-core and setuptools
    r"limited-api\s*=\s*true",  # meson-python
    r"abi3-py3",  # PyO3
    r"python_abi.*abi3",  # py-build-cmake
)


@dataclass(frozen=True)
class BuildSystem:
    """The table [build-system] of a pyproject.toml."""

    requires: list[Requirement]
    backend: str
    backend_path: list[str]


def read_table(project: Path, *keys: str) -> dict[str, Any]:
    """Return a table of the project's pyproject.toml, or an empty one."""
    path = project / "pyproject.toml"
    table = read_toml(path) if path.is_file() else {}
    for key in keys:
        table = table.get(key, {})
        if not isinstance(table, dict):
            raise InputError(f"{path}: {key} must be a table")
    return table


def build_system(project: Path) -> BuildSystem:
    """Return the project's build system, with the standards' defaults for what it leaves out."""
    declared = read_table(project, "build-system")
    where = f"{project / 'pyproject.toml'}: build-system"
    return BuildSystem(
        requires=parse_requirements(
            _require_strings(declared.get("requires", _DEFAULT_REQUIRES), f"{where}.requires"), where
        ),
        backend=str(declared.get("build-backend", _DEFAULT_BACKEND)),
        backend_path=_require_strings(declared.get("backend-path", []), f"{where}.backend-path"),
    )


def dependencies(project: Path) -> list[Requirement]:
    """Return the requirements that the wheel will have, as far as pyproject.toml states them."""
    where = f"{project / 'pyproject.toml'}: project.dependencies"
    return parse_requirements(_require_strings(read_table(project, "project").get("dependencies", []), where), where)


def parse_requirements(lines: Iterable[str], where: str) -> list[Requirement]:
    """Return each line as a requirement. An invalid line raises an error that names `where`."""
    parsed = []
    for line in lines:
        try:
            parsed.append(Requirement(line))
        except InvalidRequirement:
            raise InputError(f"{where}: {redact(line)!r} is not a requirement; write one as numpy>=2") from None
    return parsed


def is_torch(requirement: Requirement) -> bool:
    """Return whether a requirement is on torch."""
    return canonicalize_name(requirement.name) == torch.PACKAGE


def setup_imports_torch(project: Path) -> bool:
    """Return whether setup.py imports torch at its top level, outside any `try` or `if`, and so requires it."""
    try:
        module = ast.parse((project / "setup.py").read_bytes())
    except (OSError, SyntaxError, ValueError):  # it may be absent, or for a later Python
        return False
    imported = []
    for statement in module.body:
        if isinstance(statement, ast.Import):
            imported += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            imported.append(statement.module or "")
    return any(name.partition(".")[0] == torch.PACKAGE for name in imported)


def guess_abi(project: Path) -> PythonAbi:
    """Return which Pythons one wheel serves, as the text of the build's files suggests.

    A wrong guess costs only time: one job then builds for several Pythons in turn.
    """
    paths = [project / name for name in _BUILD_FILES if (project / name).is_file()]
    text = "\n".join(_COMMENT_LINE.sub("", path.read_text("utf-8", "replace")) for path in paths)
    if re.search(_PY3_SETTING, text):
        return PythonAbi.PY3
    if any(re.search(setting, text) for setting in _ABI3_SETTINGS):
        return PythonAbi.ABI3
    return PythonAbi.CPYTHON


def _require_strings(value: object, where: str) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise InputError(f"{where} must be a list of strings")
    return value
