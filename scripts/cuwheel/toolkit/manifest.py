"""Read one of NVIDIA's redistrib_X.Y.Z.json manifests. Keys that are not known are ignored."""

import json
import re
from dataclasses import dataclass
from typing import Any

from cuwheel.deps.toolkit_files import is_relative
from cuwheel.errors import MachineError

NAME = re.compile(r"redistrib_([0-9]+(?:\.[0-9]+)+)\.json")


@dataclass(frozen=True)
class Entry:
    package: str
    version: str
    platform: str
    variant: str  # an add-on's CUDA major, or nothing
    path: str
    sha256: str
    size: int


def read(content: bytes, name: str) -> list[Entry]:
    try:
        data = json.loads(content)
        packages = {key: value for key, value in data.items() if isinstance(value, dict)}
    except (ValueError, AttributeError, RecursionError):
        raise MachineError(f"{name} is not a manifest of NVIDIA's archives") from None
    return [
        _entry(package, str(facts.get("version", "")), platform, variant, file, name)
        for package, facts in packages.items()
        for platform, files in facts.items()
        if isinstance(files, dict)
        for variant, file in ({"": files} if "relative_path" in files else files).items()
        if isinstance(file, dict) and "relative_path" in file
    ]


def _entry(package: str, version: str, platform: str, variant: str, file: dict[str, Any], name: str) -> Entry:
    path, size = str(file["relative_path"]), str(file.get("size", ""))
    if not is_relative(path):
        raise MachineError(f"{name}: the path of {package}, {path!r}, leads outside the mirror")
    sha256 = str(file.get("sha256") or "").lower()
    return Entry(
        package, version, platform, variant.removeprefix("cuda"), path, sha256, int(size) if size.isdecimal() else 0
    )
