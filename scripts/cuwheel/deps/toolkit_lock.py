"""The lock file: for each platform, the exact files of a toolkit and their hashes. It holds no address."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from cuwheel.config import SOURCES
from cuwheel.deps.toolkit_files import Artifact, Offer, is_relative
from cuwheel.errors import InputError
from cuwheel.storage.files import atomic_write
from cuwheel.util import serialize
from cuwheel.util.text import read_text

SCHEMA = 1


@dataclass(frozen=True)
class Locked:
    version: str
    files: tuple[Artifact, ...]
    also: tuple[str, ...] = ()


@dataclass(frozen=True)
class Lock:
    schema: int
    platforms: dict[str, Locked]


def read(path: Path) -> dict[str, Offer]:
    try:
        data = json.loads(read_text(path))
        if isinstance(data.get("schema"), int) and data["schema"] > SCHEMA:
            raise InputError(f"{path} was written by a later cuwheel; upgrade, or lock again")
        for file in (file for locked in data["platforms"].values() for file in locked["files"]):
            for key in ("location", "cuda", "members"):  # a lock says what, and never where
                file.pop(key, None)
        platforms = serialize.load(Lock, data).platforms
        offers = {name: Offer(one.version, one.files, also=one.also) for name, one in platforms.items()}
        if all(_is_sound(offer) for offer in offers.values()):
            return offers
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not a lock: at line {error.lineno}, it is not JSON") from None
    except (ValueError, TypeError, AttributeError, KeyError):
        pass
    raise InputError(f"{path} is not a lock as cuwheel toolkit lock writes it")


def _is_sound(offer: Offer) -> bool:
    return bool(re.fullmatch(r"[0-9.]+", offer.version) and "nvcc" in offer.components) and all(
        re.fullmatch(r"[0-9a-f]{64}", one.sha256)
        and re.fullmatch(r"[a-z0-9][a-z0-9+.-]*", one.component)
        and one.source in SOURCES
        and isinstance(one.size, int)
        and is_relative(one.file)
        for one in offer.artifacts
    )


def write(path: Path, offers: dict[str, Offer]) -> None:
    platforms = {
        name: Locked(offer.version, tuple(sorted(offer.artifacts, key=lambda one: one.file)), offer.also)
        for name, offer in sorted(offers.items())
    }
    with atomic_write(path) as stream:
        stream.write(json.dumps(serialize.dump(Lock(SCHEMA, platforms)), indent=2).encode() + b"\n")
