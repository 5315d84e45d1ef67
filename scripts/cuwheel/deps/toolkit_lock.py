"""Read and write the lock file of a CUDA toolkit: for each platform, the exact files to install and their hashes.

The file holds no URL or local path, so it works with any mirror. In memory, one platform's toolkit is a `ToolkitOffer`:
a CUDA version and its files. Each file is an `Artifact` that holds one component, such as nvcc or cublas.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cuwheel.catalog.components import STATIC_SUFFIX
from cuwheel.config.choices import ToolkitSource
from cuwheel.deps.toolkit_files import Artifact, ToolkitOffer, stays_inside_folder
from cuwheel.errors import InputError
from cuwheel.storage.files import atomic_write
from cuwheel.util import serialize
from cuwheel.util.text import read_text

SCHEMA = 1  # the version of the format
_TYPE_NAMES = {dict: "an object", list: "a list", str: "text", int: "a whole number"}


class _FieldError(Exception):
    """A field of a lock is missing or wrong, and the message names it."""


@dataclass(frozen=True)
class _LockedToolkit:
    """One platform's entry in the lock file. The field names are the keys of the JSON."""

    version: str  # of CUDA
    files: tuple[Artifact, ...]  # a `ToolkitOffer` calls these `artifacts`
    also: tuple[str, ...] = ()  # components with no file of their own: cublas-static, when the cublas file includes it


@dataclass(frozen=True)
class _LockFile:
    schema: int
    platforms: dict[str, _LockedToolkit]


def read(path: Path) -> dict[str, ToolkitOffer]:
    """Return the locked toolkit of each platform, such as `linux-x86_64`."""
    try:
        data = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not a lock: at line {error.lineno}, it is not JSON") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path} is not a lock: its JSON cannot be read") from None
    try:
        _require(isinstance(data, dict), "the whole file", "an object")
        if _field(data, "", "schema", int) > SCHEMA:
            raise InputError(f"{path} was written by a later cuwheel; upgrade, or lock again")
        platforms = _field(data, "", "platforms", dict)
        return {
            name: _parse_offer(_field(platforms, "platforms.", name, dict), f"platforms.{name}.") for name in platforms
        }
    except _FieldError as error:
        raise InputError(f"{path} is not a lock as cuwheel toolkit lock writes it: {error}") from None


def write(path: Path, offers: dict[str, ToolkitOffer]) -> None:
    """Write the toolkit of each platform, in a fixed order."""
    platforms = {}
    for platform, offer in sorted(offers.items()):
        files = sorted(offer.artifacts, key=lambda artifact: artifact.file)
        platforms[platform] = _LockedToolkit(offer.version, tuple(files), offer.also)
    text = json.dumps(serialize.dump(_LockFile(SCHEMA, platforms)), indent=2)
    with atomic_write(path) as stream:
        stream.write(f"{text}\n".encode())


def _parse_offer(toolkit: dict[str, Any], where: str) -> ToolkitOffer:
    """Return one platform's toolkit. `where` is the start of its fields' names in an error."""
    version = _field(toolkit, where, "version", str)
    _require(re.fullmatch(r"[0-9.]+", version), f"{where}version", "a CUDA version such as 12.6.3")
    artifacts = []
    for index, file in enumerate(_field(toolkit, where, "files", list)):
        _require(isinstance(file, dict), f"{where}files[{index}]", "an object")
        artifacts.append(_parse_artifact(file, f"{where}files[{index}]."))
    names = [artifact.component for artifact in artifacts]
    _require("nvcc" in names, f"{where}files", "a list that has the component nvcc")
    also = _field({"also": [], **toolkit}, where, "also", list)
    for index, name in enumerate(also):
        is_known = isinstance(name, str) and name.removesuffix(STATIC_SUFFIX) in names
        _require(is_known, f"{where}also[{index}]", "the static form of a component in files")
    return ToolkitOffer(version, tuple(artifacts), also=tuple(also))


def _parse_artifact(file: dict[str, Any], where: str) -> Artifact:
    """Return a file's entry, with names that are safe to use in paths. A lock cannot choose a URL or a local path."""
    names = ("component", "source", "package", "version", "file", "sha256")
    texts = {name: _field(file, where, name, str) for name in names}
    artifact = Artifact(**texts, size=_field({"size": 0, **file}, where, "size", int))
    _require(re.fullmatch(r"[0-9a-f]{64}", artifact.sha256), f"{where}sha256", "64 hexadecimal digits in lower case")
    _require(re.fullmatch(r"[a-z0-9][a-z0-9+.-]*", artifact.component), f"{where}component", "a name such as cublas")
    _require(artifact.source in list(ToolkitSource), f"{where}source", f"one of {', '.join(ToolkitSource)}")
    _require(stays_inside_folder(artifact.file), f"{where}file", "a relative path that stays inside its folder")
    return artifact


def _field(table: dict[str, Any], where: str, name: str, expected_type: type) -> Any:
    """Return a field that must be there, with a value of this type."""
    if name not in table:
        raise _FieldError(f"{where}{name} is missing")
    _require(isinstance(table[name], expected_type), f"{where}{name}", _TYPE_NAMES[expected_type])
    return table[name]


def _require(is_valid: object, field: str, expected: str) -> None:
    if not is_valid:
        raise _FieldError(f"{field} must be {expected}")
