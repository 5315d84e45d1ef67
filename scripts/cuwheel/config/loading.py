"""Fill in `Settings`. A flag wins over a CUWHEEL_* variable, which wins over [tool.cuwheel] in pyproject.toml.

An `Option` describes one setting. Its `kind` parses a value, and is None for a list of tables, which only
pyproject.toml can hold. A kind that `accumulates` adds up the values from all three places.
"""

import os
import urllib.parse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cuwheel.config import pyproject
from cuwheel.config.choices import Format
from cuwheel.config.option import Option, field_name, options_of
from cuwheel.config.settings import Override, Settings
from cuwheel.errors import InputError

_OPTIONS = options_of(Settings)


def load(flags: Mapping[str, Any], folder: Path = Path(), temporary: bool = False) -> Settings:
    """Return the settings from `flags`, the environment and the pyproject.toml in `folder`.

    The keys of `flags` are the names of the settings, with dashes or underscores. A key that names no setting is
    ignored, and so is a value of None.
    A `temporary` folder, such as an unpacked sdist, may not set the paths that cuwheel writes to.
    """
    from_file = pyproject.read_settings(Path(folder, "pyproject.toml"))
    if temporary:
        from_file = {name: value for name, value in from_file.items() if not _OPTIONS[name].is_destination}
    flags = {field_name(name): value for name, value in flags.items()}
    from_user = _merge(_read_variables(flags), _read_flags(flags))
    values = _merge(from_file, from_user)
    values["overrides"] = tuple(_overruled_by_user(override, from_user) for override in from_file.get("overrides", ()))
    for name, value in values.items():
        if _OPTIONS[name].is_address:
            _validate_addresses(value, _OPTIONS[name].flag)
    return Settings(**values)


def read_format(flags: Mapping[str, Any], folder: Path) -> Format:
    """Return the setting `format` alone, so that an error in another setting can be reported in that format."""
    option = _OPTIONS["format"]
    assert option.kind
    try:
        value = flags.get(option.name) or os.environ.get(option.variable, "").strip()
        value = value or pyproject.read_unparsed(Path(folder, "pyproject.toml"), option.key) or option.default
        return Format(option.kind.parse(value, option.flag))
    except (InputError, OSError):
        return Format.TEXT


def _read_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    for name, option in _OPTIONS.items():
        if option.kind and flags.get(name) is not None:
            values[name] = _expand_home(option.kind.parse(flags[name], option.flag), option)
    return values


def _read_variables(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings in CUWHEEL_* variables. A variable that a flag replaces is not even validated."""
    values = {}
    for name, option in _OPTIONS.items():
        text = os.environ.get(option.variable, "").strip()
        is_replaced = flags.get(name) is not None and not _accumulates(option)
        if option.kind and text and not is_replaced:
            values[name] = _expand_home(option.kind.parse(text, option.variable), option)
    return values


def _expand_home(value: Any, option: Option) -> Any:
    """Replace a path's leading `~`, since no shell has done so for a variable or an action's input."""
    if not (option.is_path or option.may_be_path):
        return value
    if isinstance(value, tuple):
        return tuple(map(os.path.expanduser, value))
    return os.path.expanduser(value)


def _merge(weaker: Mapping[str, Any], stronger: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of both. Where both have one, the stronger replaces the weaker or is appended to it."""
    merged = dict(weaker)
    for name, value in stronger.items():
        if _accumulates(_OPTIONS[name]):
            merged[name] = (*weaker.get(name, ()), *value)
        else:
            merged[name] = value
    return merged


def _overruled_by_user(override: Override, from_user: Mapping[str, Any]) -> Override:
    """Return an override (settings for some builds only), changed so that flags and variables win over it."""
    own_values = dict(override.values)
    contested = {name: value for name, value in from_user.items() if name in own_values}
    return Override(override.select, tuple(_merge(own_values, contested).items()))


def _accumulates(option: Option) -> bool:
    return option.kind is not None and option.kind.accumulates


def _validate_addresses(value: str | tuple[str, ...], flag: str) -> None:
    """Refuse a malformed URL. The message leaves it out, as a password that breaks a URL cannot be found and hidden."""
    addresses = [value] if isinstance(value, str) else value
    for address in addresses:
        if address.lower().startswith(("http:", "https:")) and not _is_valid_url(address):
            raise InputError(f"{flag} is not a valid address; in a password, write / ? # as %2F %3F %23")


def _is_valid_url(url: str) -> bool:
    try:
        parts = urllib.parse.urlsplit(url)
        port = parts.port  # this raises if it is no number
    except ValueError:
        return False
    # A password such as 12/ab ends the host early, and `user:12` then looks like a host and its port.
    has_broken_password = ":" in parts.netloc and "@" in url and not parts.username
    return bool(parts.hostname) and port != 0 and not has_broken_password
