"""Read a project's metadata from wherever it stands: pyproject.toml, setup.cfg, or the literal values in setup.py."""

import ast
import configparser
import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from cuwheel.config import project_metadata
from cuwheel.errors import InputError
from cuwheel.util.text import read_text

# The arguments of setup() that matter here, each with its section in setup.cfg.
_SETUP_SECTIONS = {"python_requires": "options", "install_requires": "options", "classifiers": "metadata"}


@dataclass(frozen=True)
class ProjectDeclarations:
    """What a project says of itself. What it computes during the build is left empty."""

    requires_python: str
    classifiers: list[str]
    dependencies: list[Requirement]


def read_declarations(project: Path) -> ProjectDeclarations:
    """Return the metadata. As in setuptools, pyproject.toml wins over setup.py, and that over setup.cfg."""
    table = project_metadata.read_table(project, "project")
    legacy = _read_setup_cfg(project) | _read_setup_py(project)
    dependencies = project_metadata.dependencies(project)
    if "dependencies" not in table:
        for line in _as_lines(legacy.get("install_requires")):
            with contextlib.suppress(InvalidRequirement):  # such as a comment, or `file: requirements.txt`
                dependencies.append(Requirement(line))
    return ProjectDeclarations(
        requires_python=str(table.get("requires-python") or legacy.get("python_requires") or ""),
        classifiers=_as_lines(table.get("classifiers") or legacy.get("classifiers")),
        dependencies=dependencies,
    )


def walk_setup_py(project: Path) -> list[ast.AST]:
    """Return every node of setup.py's syntax tree."""
    try:
        return list(ast.walk(ast.parse((project / "setup.py").read_bytes())))
    except (OSError, SyntaxError, ValueError):  # it may be absent, or for a later Python
        return []


def _read_setup_py(project: Path) -> dict[str, Any]:
    """Return the arguments of setup() that are literals, or variables that are assigned one."""
    nodes = walk_setup_py(project)
    variables = {}
    for node in nodes:
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            variables[node.targets[0].id] = node.value
    arguments = {}
    for node in nodes:
        if isinstance(node, ast.keyword) and node.arg in _SETUP_SECTIONS:
            value = node.value
            if isinstance(value, ast.Name):
                value = variables.get(value.id, value)
            with contextlib.suppress(ValueError, TypeError):  # it is computed
                arguments[node.arg] = ast.literal_eval(value)
    return arguments


def _read_setup_cfg(project: Path) -> dict[str, Any]:
    path = project / "setup.cfg"
    if not path.is_file():
        return {}
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(read_text(path), str(path))
    except configparser.Error as error:
        raise InputError(f"{path} cannot be read: {' '.join(str(error).split())}") from None
    return {key: parser.get(section, key, fallback="") for key, section in _SETUP_SECTIONS.items()}


def _as_lines(value: object) -> list[str]:
    """Return the entries of a list, or the lines of a text."""
    if isinstance(value, str):
        value = value.splitlines()
    if not isinstance(value, list | tuple):
        return []
    return [str(entry).strip() for entry in value]
