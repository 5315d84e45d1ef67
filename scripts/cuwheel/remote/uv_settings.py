"""Read uv's configuration files and variables, and keep only what should reach the uv that cuwheel runs.

A checkout's `[tool.uv]` often holds constraints, overrides or a cut-off date for its developers. The users of its wheel
have none of them, so a check or a test takes only the settings that say where packages come from and how to get there.
A build is the project's own affair, and also takes the settings that choose and build its requirements.

uv cannot be told to read a part of a file. So its files are found and merged here, as its manual describes, and it is
given a new file.
"""

import contextlib
import fnmatch
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cuwheel.errors import InputError
from cuwheel.remote.urls import as_url
from cuwheel.util.text import is_true, read_toml

TomlTable = dict[str, Any]

# uv's settings that say where packages are, those that say how to get them, and those that only a build takes.
LOCATION_KEYS = ("index", "index-url", "extra-index-url", "find-links")
CONNECTION_KEYS = (
    "no-index",
    "index-strategy",
    "keyring-provider",
    "allow-insecure-host",
    "native-tls",
    "system-certs",
    "offline",
    "http-proxy",
    "https-proxy",
    "no-proxy",
    "concurrent-downloads",
)
BUILD_KEYS = (
    "build-constraint-dependencies",
    "compile-bytecode",
    "config-settings",
    "config-settings-package",
    "constraint-dependencies",
    "dependency-metadata",
    "exclude-dependencies",
    "exclude-newer",
    "exclude-newer-package",
    "extra-build-dependencies",
    "extra-build-variables",
    "fork-strategy",
    "no-binary",
    "no-binary-package",
    "no-build",
    "no-build-isolation",
    "no-build-isolation-package",
    "no-build-package",
    "no-sources",
    "no-sources-package",
    "override-dependencies",
    "prerelease",
    "preview",
    "preview-features",
    "resolution",
    "torch-backend",
)
# These variables name sources or a file of settings, and so are replaced by the new file.
_REPLACED_VARIABLE = re.compile(r"UV_(INDEX|DEFAULT_INDEX|INDEX_URL|EXTRA_INDEX_URL|FIND_LINKS|CONFIG_FILE|NO_CONFIG)")
# These say how uv reaches its sources and how it runs, and do not limit the versions.
_CONNECTION_VARIABLE = re.compile(
    r"UV_(OFFLINE|INDEX_\w+|KEYRING_PROVIDER|CREDENTIALS_DIR|PREVIEW_FEATURES|\w+_ENDPOINT_URL|NO_HF_TOKEN"
    r"|INSECURE_HOST|NATIVE_TLS|SYSTEM_CERTS|HTTP_\w+|REQUEST_TIMEOUT|CONCURRENT_\w+"
    r"|CACHE_DIR|NO_CACHE|LINK_MODE|LOCK_TIMEOUT|LIBC|PYTHON_DOWNLOADS|STACK_SIZE)"
)


def filter_variables(variables: Mapping[str, str], for_build: bool) -> dict[str, str]:
    """Return the environment for uv, without the UV_* variables that must not reach it."""
    kept = {}
    for name, value in variables.items():
        if _REPLACED_VARIABLE.fullmatch(name):
            continue
        if for_build or not name.startswith("UV_") or _CONNECTION_VARIABLE.fullmatch(name):
            kept[name] = value
    return kept


def read_files() -> TomlTable:
    """Return the settings of the project, the user and the system. Lists are joined, and otherwise the first wins."""
    merged: TomlTable = {}
    for path, table in _find_tables():
        pip_table = table.get("pip")
        if not isinstance(pip_table, dict):
            pip_table = {}
        for key in (*LOCATION_KEYS, *CONNECTION_KEYS, *BUILD_KEYS):
            value = table.get(key)
            # The table `pip` holds the settings for `uv pip`, which come before those of the top level.
            if key in pip_table and key not in BUILD_KEYS:
                value = _merge(pip_table[key], value)
            if value is None:
                continue
            if key in LOCATION_KEYS:
                value = _with_absolute_locations(key, value, path)
            merged[key] = _merge(merged.get(key), value)
    return merged


def to_toml(table: TomlTable) -> str:
    """Return the text of a uv.toml."""
    return "".join(f"{key} = {_toml_value(value)}\n" for key, value in table.items())


def _toml_value(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml_value(key)} = {_toml_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml_value, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=lambda date: date.isoformat())


def _merge(first: object, second: object) -> object:
    if isinstance(first, list) and isinstance(second, list):
        return first + second
    return second if first is None else first


def _with_absolute_locations(key: str, value: Any, file: Path) -> object:
    """Return a setting's value with a URL for each path, which is relative to the setting's file."""
    try:
        if key == "index-url":
            return as_url(value, file.parent)
        if not isinstance(value, list):
            raise TypeError
        if key == "index":
            return [{**index, "url": as_url(index["url"], file.parent)} for index in value]
        return [as_url(location, file.parent) for location in value]
    except (TypeError, KeyError, ValueError):
        raise InputError(f"{file}: uv's setting {key} does not have the form that uv expects") from None


def _find_tables() -> Iterator[tuple[Path, TomlTable]]:
    """Yield each file that uv would read, with its settings, the one that wins first."""
    if named_file := os.environ.get("UV_CONFIG_FILE"):
        if named_file != os.devnull:
            yield Path(named_file).absolute(), read_toml(Path(named_file))
        return
    if is_true(os.environ.get("UV_NO_CONFIG", "")):
        return
    start = _find_workspace_root(Path(os.path.abspath(os.environ.get("UV_PROJECT", ""))))
    for folder in (start, *start.parents):
        if os.path.isfile(folder / "uv.toml"):
            yield folder / "uv.toml", read_toml(folder / "uv.toml")
            break
        if (table := _read_tool_table(folder)) is not None:
            yield folder / "pyproject.toml", table
            break
    for path in _user_and_system_files():
        yield path, read_toml(path)


def _read_tool_table(folder: Path) -> TomlTable | None:
    """Return the `[tool.uv]` of a folder's pyproject.toml. Like uv, pass over a file that cannot be read."""
    with contextlib.suppress(InputError, KeyError, TypeError):
        table = read_toml(folder / "pyproject.toml")["tool"]["uv"]
        if isinstance(table, dict):
            return table
    return None


def _find_workspace_root(start: Path) -> Path:
    """Return the root of the workspace that the project at `start` is a member of, or else `start`."""
    projects = [folder for folder in (start, *start.parents) if os.path.isfile(folder / "pyproject.toml")]
    if len(projects) < 2 or "workspace" in (_read_tool_table(projects[0]) or {}):
        return start
    project, parent = projects[:2]
    workspace = (_read_tool_table(parent) or {}).get("workspace")
    if not isinstance(workspace, dict):
        return start

    def is_listed(key: str) -> bool:
        member = project.relative_to(parent).as_posix()
        return any(fnmatch.fnmatch(member, Path(str(pattern)).as_posix()) for pattern in workspace.get(key, ()))

    if is_listed("members") and not is_listed("exclude"):
        return parent
    return start


def _user_and_system_files() -> list[Path]:
    if sys.platform == "win32":
        user_folders = [os.environ.get("APPDATA") or Path.home()]
        system_folders = [os.environ.get("PROGRAMDATA") or "C:/ProgramData"]
    else:
        user_folders = [os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"]
        system_folders = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep), "/etc"]
    if is_true(os.environ.get("UV_NO_SYSTEM_CONFIG", "")):
        system_folders = []
    files = []
    for folders in (user_folders, system_folders):
        candidates = [Path(folder, "uv", "uv.toml") for folder in folders]
        files += [path for path in candidates if os.path.isfile(path)][:1]
    return files
