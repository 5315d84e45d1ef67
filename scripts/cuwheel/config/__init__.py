"""Settings: flags first, then CUWHEEL_* variables, then [tool.cuwheel] in pyproject.toml."""

import dataclasses
import fnmatch
import os
import re
import sys
import urllib.parse
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from cuwheel.config.index_options import IndexOptions
from cuwheel.errors import InputError
from cuwheel.storage.cache import Cache, default_root
from cuwheel.util.text import boolean, read_toml, suggestion

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

T = TypeVar("T", bound="DataclassInstance")
CHOICES = {
    "format": ("text", "json", "markdown", "sarif", "junit"),
    "fail_on": ("error", "warning", "never"),
    "bounds": ("build", "symbols"),
    "shell": ("sh", "fish", "powershell", "cmd"),
}
DEFAULT_CUDA = "13.0"
TORCH_INDEX_URL = "https://download.pytorch.org/whl"
SOURCES = ("pypi", "conda", "redist", "local")  # `auto` is the first three
# Settings that hold paths. A path may contain spaces, and one in a file is relative to that file.
_DESTINATIONS = ("cache_dir", "output", "junit")
_PATHS = (*_DESTINATIONS, "find_links", "constraint", "build_constraint", "mirror", "local", "lock", "torch_index_url")
# A path, a pattern or a requirement may hold spaces and commas. A space parts two Pythons only before a version.
_SEPARATORS = dict.fromkeys((*_PATHS, "test_requires", "build_requires", "wrap_only", "config_setting"), r"[\r\n]") | {
    "pythons": r"(?i)[\r\n,;]|\s(?=(?:cp|py|python)?3\.?\d+t?(?:[\s,;]|$))"
}
_ADDRESSES = ("index_url", "extra_index_url", "find_links", "mirror", "conda_channel", "torch_index_url")
_SELECTORS = ("os", "cuda", "torch", "python")
# An override cannot set what it is selected by, what is shared by all the builds of one run, or where they come from.
_NOT_OVERRIDABLE = (
    *("cuda", "torch", "cpu_only", "pythons", "no_build_isolation", "overrides"),
    *("format", "shell", "platform", "python_version", *_DESTINATIONS),
    *("source", "local", "lock", "no_index", *_ADDRESSES),
)


@dataclass(frozen=True)
class Ignore:
    """Silences one rule, for the binaries that match a pattern."""

    rule: str
    reason: str
    binary: str = "*"


@dataclass(frozen=True)
class Override:
    """Settings for the builds that match each selector, by one of its choices."""

    select: tuple[tuple[str, tuple[str, ...]], ...]  # such as ("cuda", ("12", "13.0"))
    values: tuple[tuple[str, Any], ...]  # by the names of the fields of Settings


@dataclass(frozen=True)
class Settings:
    format: str = "text"
    cache_dir: str = ""
    output: str = "wheelhouse"
    # Where dependencies come from, and for which machine.
    index_url: str = ""
    extra_index_url: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    constraint: tuple[str, ...] = ()
    extra: tuple[str, ...] = ()
    platform: str = ""
    python_version: str = ""
    # toolkit, build and wrap
    cuda: str = ""  # DEFAULT_CUDA, unless a lock says
    components: tuple[str, ...] = ()
    source: str = "auto"
    mirror: str = ""
    conda_channel: str = ""
    local: tuple[str, ...] = ()
    lock: str = ""
    shell: str = "powershell" if sys.platform == "win32" else "sh"
    pythons: tuple[str, ...] = ()
    host_compiler: str = "auto"
    manylinux: str = ""
    config_setting: tuple[str, ...] = ()
    build_constraint: tuple[str, ...] = ()
    no_build_isolation: bool = False
    majors: tuple[str, ...] = ()
    default_major: str = ""
    wrap_only: tuple[str, ...] = ()
    # check
    arch: tuple[str, ...] = ()
    driver: str = ""
    fail_on: str = "error"
    no_lowest: bool = False
    import_first: tuple[str, ...] = ()
    preload: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    ignore: tuple[Ignore, ...] = ()
    # patch
    bounds: str = "build"
    preloader: bool = False
    relax: bool = False
    drop_signature: bool = False
    # smoke
    require_gpu: bool = False
    test_command: str = ""
    test_requires: tuple[str, ...] = ()
    no_old_cuda: bool = False
    import_timeout: int = 300
    test_timeout: int = 3600
    jit_seconds: int = 60
    junit: str = ""
    # build. These come last, so that the fields above keep their positions.
    torch: str = ""
    torch_index_url: str = TORCH_INDEX_URL
    build_requires: tuple[str, ...] = ()
    build_environment: tuple[str, ...] = ()  # KEY=VALUE; of two with one key, the later counts
    before_build: str = ""
    jobs: int = 0  # as many as the memory allows
    force_arch: bool = False
    cpu_only: bool = False
    label: str = ""
    name_suffix: str = ""
    overrides: tuple[Override, ...] = ()

    @property
    def sources(self) -> tuple[str, ...]:
        names = (name for word in self.source.split(",") for name in (SOURCES[:3] if word == "auto" else [word]))
        return tuple(dict.fromkeys(names))

    def is_optional(self, member: str) -> bool:
        return any(fnmatch.fnmatchcase(member, pattern) for pattern in self.optional)

    def select(self, options_class: "type[T]") -> "T":
        """Return a dataclass of options, with each field taken from the setting of the same name."""
        names = [field.name for field in dataclasses.fields(options_class)]
        return options_class(**{name: getattr(self, name) for name in names})

    @property
    def index_options(self) -> IndexOptions:
        return self.select(IndexOptions)

    @property
    def cache(self) -> Cache:
        return Cache(Path(self.cache_dir).expanduser().absolute() if self.cache_dir else default_root())


_DEFAULTS = {f.name: f.default for f in dataclasses.fields(Settings)}


def load(flags: Mapping[str, Any], folder: Path = Path(), temporary: bool = False) -> Settings:
    """Merge the three sources. `flags` holds None for what was not given.

    A `temporary` folder, such as an unpacked sdist, has no say in where cuwheel writes.
    """
    from_file = _from_file(folder / "pyproject.toml")
    if temporary:
        from_file = {name: value for name, value in from_file.items() if name not in _DESTINATIONS}
    given = _given(flags)
    values = from_file | given
    values["build_environment"] = (*from_file.get("build_environment", ()), *given.get("build_environment", ()))
    values["overrides"] = tuple(_below(given, override) for override in from_file.get("overrides", ()))
    for name in values.keys() & _ADDRESSES:
        for address in [values[name]] if isinstance(values[name], str) else values[name]:
            _require_address(address, f"--{name.replace('_', '-')}")
    return Settings(**values)


def _given(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that come from a flag or from a variable."""
    values: dict[str, Any] = {}
    for name in _DEFAULTS.keys() - {"ignore", "overrides"}:
        variable = f"CUWHEEL_{name.upper()}"
        text = os.environ.get(variable, "").strip()
        if text and (flags.get(name) is None or name == "build_environment"):
            values[name] = _convert(name, text, variable)
        if flags.get(name) is not None:
            value = _convert(name, flags[name], f"--{name.replace('_', '-')}")
            values[name] = (*values.get(name, ()), *value) if name == "build_environment" else value
    return values


def _below(given: Mapping[str, Any], override: Override) -> Override:
    """Return an override that does not win over a flag or a variable."""
    values = {name: value for name, value in override.values if name not in given}
    variables = dict(override.values).get("build_environment", ())
    values["build_environment"] = (*variables, *given.get("build_environment", ()))
    return Override(override.select, tuple(values.items()))


def _require_address(text: str, where: str) -> None:
    """The message leaves the address out, since a password that breaks one cannot be found in it and hidden."""
    try:
        parts = urllib.parse.urlsplit(text) if text.lower().startswith(("http:", "https:")) else None
        if parts and (
            not parts.hostname or parts.port == 0 or (":" in parts.netloc and "@" in text and not parts.username)
        ):
            raise ValueError
    except ValueError:
        raise InputError(f"{where} is not a valid address; in a password, write / ? # as %2F %3F %23") from None


def _from_file(path: Path) -> dict[str, Any]:
    tools = _under(read_toml(path), "tool") if path.is_file() else []
    tables = [table for tool in tools if isinstance(tool, dict) for table in _under(tool, "cuwheel")]
    if not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{path}: tool.cuwheel must be a table")
    pairs = [pair for table in tables for pair in table.items()]
    return _from_table(pairs, f"{path}: tool.cuwheel", path.parent)


def _from_table(pairs: list[tuple[str, Any]], table: str, folder: Path) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        name, where = key.lower().replace("-", "_"), f"{table}.{key}"
        if name not in _DEFAULTS:
            known = [name.replace("_", "-") for name in _DEFAULTS]
            raise InputError(f"{where} is not a setting; {suggestion(key, known)}")
        if name in values:
            raise InputError(f"{where} is given twice, in two spellings")
        if name == "ignore":
            values[name] = _ignores(value, where)
        elif name == "overrides":
            values[name] = _overrides(value, where, folder)
        else:
            values[name] = _convert(name, value, where)
        if name in _PATHS:
            values[name] = _beside(folder, values[name])
    return values


def _overrides(entries: Any, where: str, folder: Path) -> tuple[Override, ...]:
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{where} must be a list of tables; start each with [[tool.cuwheel.overrides]]")
    overrides = []
    for entry in entries:
        select = _selectors(_under(entry, "select"), f"{where}.select")
        pairs = [(key, value) for key, value in entry.items() if key.lower() != "select"]
        values = _from_table(pairs, where, folder)
        for name in values:
            if name in _NOT_OVERRIDABLE:
                raise InputError(f"{where} cannot set {name.replace('_', '-')}, which is the same for a whole run")
        overrides.append(Override(select, tuple(values.items())))
    return tuple(overrides)


def _selectors(tables: list[Any], where: str) -> tuple[tuple[str, tuple[str, ...]], ...]:
    if len(tables) != 1 or not isinstance(tables[0], dict) or not tables[0]:
        raise InputError(f'{where} must say which builds each is for, as select = {{ os = "linux", cuda = "12" }}')
    selectors = []
    for key, value in tables[0].items():
        if key.lower() not in _SELECTORS:
            raise InputError(f"{where}.{key} is not a selector; {suggestion(key, list(_SELECTORS))}")
        choices = tuple(_text(item, f"{where}.{key}") for item in _as_list(value))
        if not choices or not all(choices):
            raise InputError(f"{where}.{key} is empty")
        selectors.append((key.lower(), choices))
    return tuple(selectors)


def _under(table: dict[str, Any], name: str) -> list[Any]:
    return [value for key, value in table.items() if key.lower() == name]


def _beside(folder: Path, value: str | tuple[str, ...]) -> Any:
    if isinstance(value, tuple):
        return tuple(_beside(folder, item) for item in value)
    return value if "://" in value or not value else str(folder / os.path.expanduser(value))


def _convert(name: str, value: Any, where: str) -> Any:
    default = _DEFAULTS[name]
    if isinstance(default, bool):
        return boolean(value, where)
    if name == "build_environment":
        return _variables(value, where)
    if name == "before_build":
        return " && ".join(_text(command, where) for command in _as_list(value)).replace("\r\n", "\n")
    if name == "jobs":
        if not re.fullmatch(r"[1-9][0-9]{0,3}", str(value).strip()):
            raise InputError(f"{where} must be a whole number from 1 on, not {value!r}")
        return int(value)
    if isinstance(default, int):
        if not re.fullmatch(r"[0-9]{1,7}", str(value).strip()) or (name.endswith("timeout") and not int(value)):
            raise InputError(f"{where} must be a whole number of seconds, not {value!r}")
        return int(value)
    if isinstance(default, tuple):
        texts = [_text(item, where) for item in _as_list(value)]
        separators = _SEPARATORS.get(name, r"[\s,;]")
        return tuple(word.strip() for text in texts for word in re.split(separators, text) if word.strip())
    if name == "source":
        return _sources(_convert("components", value, where), where)
    text = _text(value, where)
    if name in CHOICES and text.lower() not in CHOICES[name]:
        raise InputError(f"{where} cannot be {text!r}; {suggestion(text, list(CHOICES[name]))}")
    return text.lower() if name in CHOICES else text


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _variables(value: Any, where: str) -> tuple[str, ...]:
    """Return KEY=VALUE for each entry of a table, each item of a list, or each line of a text."""
    if isinstance(value, dict):
        for key, item in value.items():
            if isinstance(item, bool):  # scripts compare with 1, ON, TRUE or true, and only the user knows which
                raise InputError(f'{where}.{key} must be the text that the build expects, such as "1" or "TRUE"')
        entries = [f"{key}={_text(item, f'{where}.{key}')}" for key, item in value.items()]
    else:
        lines = (line.strip() for item in _as_list(value) for line in _text(item, where).splitlines())
        entries = [line for line in lines if line]
    for entry in entries:
        if not re.match(r"[A-Za-z_][\w.-]*=", entry):
            raise InputError(f"{where}: write each variable as KEY=VALUE, with no space around the =, not {entry!r}")
    return tuple(entries)


def _sources(words: tuple[str, ...], where: str) -> str:
    for word in words:
        if word.lower() not in ("auto", *SOURCES):
            raise InputError(f"{where} cannot be {word!r}; {suggestion(word, ['auto', *SOURCES])}")
    return ",".join(words).lower() or "auto"


def _text(value: Any, where: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int) or "\0" in str(value):
        raise InputError(f"{where} must be text, not {value!r}")
    return str(value).strip()


def _ignores(entries: Any, where: str) -> tuple[Ignore, ...]:
    shape = f"{where}: each entry needs a `rule` and a `reason`, and may have a `binary` pattern"
    try:
        ignores = tuple(Ignore(**{key.lower(): _text(v, where) for key, v in entry.items()}) for entry in entries)
    except (TypeError, AttributeError):
        raise InputError(shape) from None
    if not all(ignore.rule and ignore.reason for ignore in ignores):
        raise InputError(shape)
    return ignores
