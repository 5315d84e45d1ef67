"""Read the wheels that are to be published, and refuse those that a GitHub Release cannot hold as they are."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cuwheel.deps.locate import LocatedWheel, matching_paths
from cuwheel.errors import InputError
from cuwheel.remote.github_releases import name_after_upload
from cuwheel.storage.files import sha256_of
from cuwheel.util.sizes import format_size
from cuwheel.wheel import listing
from cuwheel.wheel.archive import WheelArchive

_METADATA_SUFFIX = ".metadata"  # PEP 658
_SIZE_LIMIT = 2 * 1024**3  # each file of a release must be smaller


@dataclass(frozen=True)
class LocalFile:
    """A file on this machine that is to be in the release under its own name."""

    path: Path
    size: int
    sha256: str

    @property
    def name(self) -> str:
        """Return the name that it is to have in the release."""
        return self.path.name


@dataclass(frozen=True)
class LocalWheel:
    """A wheel, and the copy of its METADATA that lets an installer resolve it without a download."""

    wheel: LocalFile
    metadata: LocalFile


def find_wheels(arguments: Iterable[str]) -> list[Path]:
    """Return the wheels that some files, folders and globs name. Raise unless GitHub would take each as it is."""
    paths = []
    for argument in arguments:
        matches = matching_paths(argument)
        if not matches:
            raise InputError(f"'{argument}' matches no file")
        paths += [LocatedWheel.at(path).path for path in matches]  # this raises for what is no wheel
    for path in paths:
        if name_after_upload(path.name) != path.name:
            raise InputError(
                f"GitHub would rename {path.name} to {name_after_upload(path.name)}, and installers would then refuse"
                " it; give it a name and a version with only letters, digits and . _ +"
            )
        if path.stat().st_size >= _SIZE_LIMIT:
            raise InputError(
                f"{path} takes {format_size(path.stat().st_size)}, and a release's file must be under 2 GiB;"
                " try `cuwheel slim`, or build for fewer GPUs"
            )
    return paths


def read_wheels(paths: Iterable[Path], scratch: Path) -> list[LocalWheel]:
    """Hash each wheel, and write its metadata into `scratch`. Copies of one wheel count once."""
    by_name: dict[str, LocalWheel] = {}
    for path in paths:
        wheel = LocalFile(path, size=path.stat().st_size, sha256=sha256_of(path))
        namesake = by_name.get(path.name.lower())
        if namesake is None:
            by_name[path.name.lower()] = LocalWheel(wheel, _extract_metadata(path, scratch))
        elif namesake.wheel.sha256 != wheel.sha256:
            raise InputError(
                f"{namesake.wheel.path} and {path} have one name and other bytes; give each a label when it is built"
            )
    return list(by_name.values())


def _extract_metadata(wheel: Path, scratch: Path) -> LocalFile:
    archive = WheelArchive(wheel)
    dist_info = listing.read(wheel.name, archive.members, archive.read).dist_info
    content = archive.read(f"{dist_info}/METADATA")
    if not content:
        raise InputError(f"{wheel} is not a wheel: its METADATA is empty")
    path = scratch / f"{wheel.name}{_METADATA_SUFFIX}"
    path.write_bytes(content)
    return LocalFile(path, size=len(content), sha256=hashlib.sha256(content).hexdigest())
