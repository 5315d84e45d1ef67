"""Read the settings under [tool.cuwheel] in a pyproject.toml. Its keys may be in any letter case.

Two settings are lists of tables. `ignore` silences checks, and each of `overrides` holds settings for only the builds
that its `select` table matches.
"""

import os
from pathlib import Path
from typing import Any

from cuwheel.config.kinds import parse_text, parse_texts
from cuwheel.config.option import field_name, options_of
from cuwheel.config.settings import Ignore, Override, Settings
from cuwheel.errors import InputError
from cuwheel.util.text import did_you_mean, read_toml

_OPTIONS = options_of(Settings)
_SELECTORS = ["os", "cuda", "torch", "python"]  # what an override can choose its builds by


def read_settings(path: Path) -> dict[str, Any]:
    """Return the file's settings, by the names of the fields of Settings. A missing file has none."""
    entries: list[tuple[str, Any]] = []
    for table in _read_tables(path):
        if not isinstance(table, dict):
            raise InputError(f"{path}: tool.cuwheel must be a table")
        entries += table.items()
    return _parse_entries(entries, f"{path}: tool.cuwheel", path.parent)


def read_unparsed(path: Path, key: str) -> Any:
    """Return the value under one key as it is written, or None. The file's other settings may be wrong."""
    for table in _read_tables(path):
        if isinstance(table, dict) and (values := _values_of_key(table, key)):
            return values[0]
    return None


def has_table(path: Path) -> bool:
    """Return whether the file exists and has [tool.cuwheel], even an empty one."""
    return bool(_read_tables(path))


def _read_tables(path: Path) -> list[Any]:
    """Return the value under each spelling of `tool.cuwheel`."""
    if not path.is_file():
        return []
    tables = []
    for tool_table in _values_of_key(read_toml(path), "tool"):
        if isinstance(tool_table, dict):
            tables += _values_of_key(tool_table, "cuwheel")
    return tables


def _values_of_key(table: dict[str, Any], name: str) -> list[Any]:
    """Return the value under each spelling of a key: `tool`, `Tool` or `TOOL`."""
    return [value for key, value in table.items() if key.lower() == name]


def _parse_entries(entries: list[tuple[str, Any]], table_name: str, folder: Path) -> dict[str, Any]:
    """Return the settings in a table's keys and values. A relative path is taken to start from `folder`."""
    settings: dict[str, Any] = {}
    for key, value in entries:
        name = field_name(key)
        where = f"{table_name}.{key}"
        if name not in _OPTIONS:
            known = [option.key for option in _OPTIONS.values()]
            raise InputError(f"{where} is not a setting; {did_you_mean(key, known)}")
        if name in settings:
            raise InputError(f"{where} is given twice, in two spellings")
        option = _OPTIONS[name]
        if option.kind:  # the kind parses the value; only the two lists of tables have none
            settings[name] = option.kind.parse(value, where)
        elif name == "ignore":
            settings[name] = _parse_ignores(value, where)
        else:
            settings[name] = _parse_overrides(value, where, folder)
        if option.is_path:
            settings[name] = _resolve_paths(settings[name], folder)
        elif option.may_be_path:
            settings[name] = _resolve_names_or_paths(settings[name], folder)
    return settings


def _resolve_paths(value: str | tuple[str, ...], folder: Path) -> Any:
    """Return a path, or each of several, as seen from `folder`. A URL stays as it is."""
    if isinstance(value, tuple):
        return tuple(_resolve_paths(item, folder) for item in value)
    if not value or "://" in value:
        return value
    return str(folder / os.path.expanduser(value))


def _resolve_names_or_paths(value: str | tuple[str, ...], folder: Path) -> Any:
    """Return each value that has a slash and exists in `folder` as an absolute path, and any other as it is."""
    if isinstance(value, tuple):
        return tuple(_resolve_names_or_paths(item, folder) for item in value)
    path = os.path.expanduser(value)
    if os.path.dirname(path) and os.path.exists(folder / path):
        return os.path.abspath(folder / path)
    return path


def _parse_ignores(tables: Any, where: str) -> tuple[Ignore, ...]:
    malformed = InputError(f"{where}: each entry needs a `rule` and a `reason`, and may have a `binary` pattern")
    ignores = []
    try:
        for table in tables:
            fields = {key.lower(): parse_text(value, where) for key, value in table.items()}
            ignores.append(Ignore(**fields))
    except (TypeError, AttributeError):  # no list of tables, or a key that is missing or unknown
        raise malformed from None
    if not all(ignore.rule and ignore.reason for ignore in ignores):
        raise malformed
    return tuple(ignores)


def _parse_overrides(tables: Any, where: str, folder: Path) -> tuple[Override, ...]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{where} must be a list of tables; start each with [[tool.cuwheel.overrides]]")
    overrides = []
    for table in tables:
        selectors = _parse_selectors(_values_of_key(table, "select"), f"{where}.select")
        entries = [(key, value) for key, value in table.items() if key.lower() != "select"]
        settings = _parse_entries(entries, where, folder)
        for name in settings:
            if _OPTIONS[name].is_per_run:
                raise InputError(f"{where} cannot set {_OPTIONS[name].key}, which is the same for a whole run")
        overrides.append(Override(selectors, tuple(settings.items())))
    return tuple(overrides)


def _parse_selectors(tables: list[Any], where: str) -> tuple[tuple[str, tuple[str, ...]], ...]:
    """Return each selector of an override's one `select` table, with its choices."""
    if len(tables) != 1 or not isinstance(tables[0], dict) or not tables[0]:
        raise InputError(f'{where} must say which builds each is for, as select = {{ os = "linux", cuda = "12" }}')
    selectors = []
    for key, value in tables[0].items():
        if key.lower() not in _SELECTORS:
            raise InputError(f"{where}.{key} is not a selector; {did_you_mean(key, _SELECTORS)}")
        choices = parse_texts(value, f"{where}.{key}")
        if not choices or not all(choices):
            raise InputError(f"{where}.{key} is empty")
        selectors.append((key.lower(), tuple(choices)))
    return tuple(selectors)
