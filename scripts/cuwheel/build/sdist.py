"""Fetch and unpack a source distribution (sdist), for a PROJECT operand that is not a folder.

A `Link` is one file on a package index's page. The `WheelStore` holds the clients for those indexes.
"""

import gzip
import logging
import os
import re
import tarfile
import zipfile
import zlib
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidSdistFilename, canonicalize_name, parse_sdist_filename
from packaging.version import Version

from cuwheel.config.project_sources import is_project
from cuwheel.deps.resolver import pins_one_version
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError, MachineError
from cuwheel.remote.download import DownloadProgress, DownloadSource, download
from cuwheel.remote.index import Link
from cuwheel.remote.urls import local_path

log = logging.getLogger(__name__)
_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar", ".zip")
_DAMAGED_ARCHIVE_ERRORS = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError)


def find_sdist(argument: str, store: WheelStore, download_folder: Path) -> Path:
    """Return the archive that an argument names: a file, or the newest sdist that a requirement allows."""
    path = Path(os.path.expanduser(argument))
    if path.exists():
        return path
    return _fetch(_parse_requirement(argument), store, download_folder)


def _parse_requirement(argument: str) -> Requirement:
    not_found = InputError(f"the project {argument} does not exist, and is not a requirement such as pycuda==2026.1")
    if argument.lower().endswith((*_ARCHIVE_SUFFIXES, ".whl", ".toml", ".py")) and "@" not in argument:
        raise not_found
    try:
        requirement = Requirement(argument)
    except InvalidRequirement:
        raise not_found from None
    if requirement.url:
        raise InputError(f"{requirement.name} is named by an address; download or clone it, and give its path")
    if requirement.extras:
        extras = ",".join(sorted(requirement.extras))
        raise InputError(f"a build has no extras; leave out [{extras}], and test with them by --extra {extras}")
    return requirement


def _fetch(requirement: Requirement, store: WheelStore, folder: Path) -> Path:
    """Return the newest sdist that the requirement allows, downloaded into `folder` unless it is a local file."""
    name = canonicalize_name(requirement.name)
    offered: dict[Version, Link] = {}
    for link in store.indexes.links(name, _is_sdist_of):
        if pins_one_version(requirement.specifier) or not link.yanked:
            _name, version = parse_sdist_filename(link.filename)
            offered.setdefault(version, link)
    if not offered:
        raise InputError(f"the project {requirement} does not exist as a folder or a file, and no index has its sdist")
    allowed = sorted(requirement.specifier.filter(offered))
    if not allowed:
        newest = ", ".join(map(str, sorted(offered)[-5:]))
        raise InputError(f"no index has an sdist of {requirement}; the newest are {newest}")
    link = offered[allowed[-1]]
    if path := local_path(link.url):
        return path
    log.info("downloading %s", link.filename)
    path = folder / link.filename
    download(DownloadSource(link.filename, link.url, link.sha256), path, store.client, DownloadProgress())
    return path


def _is_sdist_of(link: Link, name: str) -> bool:
    if re.search(r"[\\/:]", link.filename):  # the name becomes a path on disk, so it must hold no folder
        return False
    try:
        return parse_sdist_filename(link.filename)[0] == name
    except InvalidSdistFilename:
        return False


def unpack_sdist(archive: Path, folder: Path) -> Path:
    """Unpack an sdist, and return the folder of its project. No member can land outside `folder`.

    Raise MachineError, which blames this machine and not the sdist, if this Python cannot unpack it safely.
    """
    if not archive.name.lower().endswith(_ARCHIVE_SUFFIXES):
        raise InputError(f"{archive} is not a project; give its folder, or an sdist such as name-1.0.tar.gz")
    if not hasattr(tarfile, "data_filter"):
        raise MachineError("this Python cannot unpack an sdist safely; update it, or unpack the sdist yourself")
    folder.mkdir()
    try:
        if archive.name.lower().endswith(".zip"):
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(folder)
        else:
            with tarfile.open(archive) as tarred:
                tarred.extractall(folder, filter="data")
    except _DAMAGED_ARCHIVE_ERRORS as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise InputError(f"{archive.name} cannot be unpacked: {reason}") from None
    for candidate in (folder, *sorted(folder.iterdir())):
        if is_project(candidate):
            return candidate
    raise InputError(f"{archive.name} is not an sdist: it has no pyproject.toml or setup.py")
