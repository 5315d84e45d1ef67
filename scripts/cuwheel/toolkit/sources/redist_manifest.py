"""Parse one of NVIDIA's redistrib_X.Y.Z.json manifests, which list the archives of a release.

A manifest maps each package to its version and its platforms. A platform holds one archive or, for an add-on such as
cuDNN, one for each CUDA major version, under a "variant key" such as `cuda12`. Keys that are not known are ignored.

A bad manifest is a MachineError, as the server is at fault and not the user.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cuwheel.deps.toolkit_files import stays_inside_folder
from cuwheel.errors import MachineError

MANIFEST_NAME = re.compile(r"redistrib_([0-9]+(?:\.[0-9]+)+)\.json")  # the group is the release


@dataclass(frozen=True)
class ManifestEntry:
    """One archive that a manifest lists."""

    package: str  # such as cuda_nvcc or libcublas
    version: str
    platform: str  # such as linux-x86_64
    variant: str  # the variant key without `cuda`, such as `12`; empty if the platform has a single archive
    path: str  # from the manifest's folder
    sha256: str  # empty if the manifest gives none
    size: int  # 0 if the manifest gives none


def parse_manifest(content: bytes, manifest_name: str) -> list[ManifestEntry]:
    """Return the archives of all platforms. Raise MachineError for a damaged manifest, or a path that leads outside."""
    try:
        packages = {key: value for key, value in json.loads(content).items() if isinstance(value, dict)}
    except (ValueError, AttributeError, RecursionError):
        raise MachineError(f"{manifest_name} is not a manifest of NVIDIA's archives") from None

    entries = []
    for package, fields in packages.items():
        for entry in _parse_package(package, fields):
            if not stays_inside_folder(entry.path):  # it could leave the manifest's folder, as `/x` or `../x` does
                raise MachineError(f"{manifest_name}: the path of {package}, {entry.path!r}, leads outside the mirror")
            entries.append(entry)
    return entries


def _parse_package(package: str, fields: dict[str, Any]) -> Iterator[ManifestEntry]:
    version = str(fields.get("version", ""))
    for platform, value in fields.items():
        for variant_key, archive in _archives_by_variant_key(value).items():
            size = str(archive.get("size", ""))
            yield ManifestEntry(
                package=package,
                version=version,
                platform=platform,
                variant=variant_key.removeprefix("cuda"),
                path=str(archive["relative_path"]),
                sha256=str(archive.get("sha256") or "").lower(),
                size=int(size) if size.isdecimal() else 0,
            )


def _archives_by_variant_key(value: Any) -> dict[str, dict[str, Any]]:
    """Return the archives under one key of a package. A key that is no platform, such as `license`, has none.

    A platform's single archive gets the empty string as its variant key.
    """
    if not isinstance(value, dict):
        return {}
    if _is_archive(value):
        return {"": value}
    return {variant_key: archive for variant_key, archive in value.items() if _is_archive(archive)}


def _is_archive(value: Any) -> bool:
    return isinstance(value, dict) and "relative_path" in value
