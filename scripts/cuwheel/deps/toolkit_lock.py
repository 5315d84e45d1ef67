"""Read and write the lock file of a CUDA toolkit: for each platform, the exact files to install and their hashes.

The file holds no URL or local path, so it works with any mirror. In memory, one platform's toolkit is an `Offer`: a
CUDA version and its files. Each file is an `Artifact` that holds one component, such as nvcc or cublas.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cuwheel.config.choices import ToolkitSource
from cuwheel.deps.toolkit_files import Artifact, Offer, is_relative
from cuwheel.errors import InputError
from cuwheel.storage.files import atomic_write
from cuwheel.util import serialize
from cuwheel.util.text import read_text

SCHEMA = 1  # the version of the format
# These fields of an `Artifact` are dropped on reading, so that a lock cannot choose a URL or a local path.
_FIELDS_NEVER_LOCKED = ("location", "cuda", "members")


@dataclass(frozen=True)
class _LockedToolkit:
    """One platform's entry in the lock file. The field names are the keys of the JSON."""

    version: str  # of CUDA
    files: tuple[Artifact, ...]  # an `Offer` calls these `artifacts`
    also: tuple[str, ...] = ()  # components with no file of their own: cublas-static, when the cublas file includes it


@dataclass(frozen=True)
class _LockFile:
    schema: int
    platforms: dict[str, _LockedToolkit]


def read(path: Path) -> dict[str, Offer]:
    """Return the locked toolkit of each platform, such as `linux-x86_64`."""
    malformed = InputError(f"{path} is not a lock as cuwheel toolkit lock writes it")
    try:
        data = json.loads(read_text(path))
        if isinstance(data.get("schema"), int) and data["schema"] > SCHEMA:
            raise InputError(f"{path} was written by a later cuwheel; upgrade, or lock again")
        offers = _parse_offers(data)
        if not all(map(_is_valid_offer, offers.values())):
            raise malformed
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not a lock: at line {error.lineno}, it is not JSON") from None
    except (ValueError, TypeError, AttributeError, KeyError):
        raise malformed from None
    return offers


def write(path: Path, offers: dict[str, Offer]) -> None:
    """Write the toolkit of each platform, in a fixed order."""
    platforms = {}
    for platform, offer in sorted(offers.items()):
        files = sorted(offer.artifacts, key=lambda artifact: artifact.file)
        platforms[platform] = _LockedToolkit(offer.version, tuple(files), offer.also)
    text = json.dumps(serialize.dump(_LockFile(SCHEMA, platforms)), indent=2)
    with atomic_write(path) as stream:
        stream.write(f"{text}\n".encode())


def _parse_offers(data: Any) -> dict[str, Offer]:
    for toolkit in data["platforms"].values():
        for file in toolkit["files"]:
            for name in _FIELDS_NEVER_LOCKED:
                file.pop(name, None)
    toolkits = serialize.load(_LockFile, data).platforms
    return {
        platform: Offer(toolkit.version, toolkit.files, also=toolkit.also) for platform, toolkit in toolkits.items()
    }


def _is_valid_offer(offer: Offer) -> bool:
    if not re.fullmatch(r"[0-9.]+", offer.version) or "nvcc" not in offer.components:
        return False
    return all(map(_is_valid_artifact, offer.artifacts))


def _is_valid_artifact(artifact: Artifact) -> bool:
    """Return whether a file's entry has a SHA-256 and a known source, and names that are safe to use in paths."""
    return bool(
        re.fullmatch(r"[0-9a-f]{64}", artifact.sha256)
        and re.fullmatch(r"[a-z0-9][a-z0-9+.-]*", artifact.component)
        and artifact.source in list(ToolkitSource)
        and is_relative(artifact.file)
    )
