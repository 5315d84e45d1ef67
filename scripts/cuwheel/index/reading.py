"""Read a wheel into the record that an index keeps of it.

A `ListedWheel` is that record. A `WheelListing` is a wheel's file names and requirements. The `WheelStore` reads a
wheel's binaries into `WheelFacts`, and caches those.
"""

import email.parser
import hashlib
import urllib.parse
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from cuwheel.deps.release import Release
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError
from cuwheel.index.needs import guess_needs, read_needs
from cuwheel.listed.manifest import ListedWheel, require_name_safe_as_path
from cuwheel.listed.variant_json import parse_variant_json
from cuwheel.storage.files import sha256_of
from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.listing import WheelListing
from cuwheel.wheel.name import parse_name


@dataclass(frozen=True)
class WheelToAdd:
    """A wheel that is to be listed."""

    wheel: ListedWheel
    source: Path | None = None  # its file on this machine, if there is one
    metadata: bytes = b""  # its METADATA

    def __str__(self) -> str:
        return str(self.source or self.wheel.url)


def read_local_wheel(path: Path, store: WheelStore, base_url: str = "") -> WheelToAdd:
    """Read a wheel on this machine. With `base_url`, it is listed as lying there, and is not to be copied."""
    require_name_safe_as_path(path.name)
    facts = store.facts(Release.at(str(path)))
    addition = describe_wheel(facts.listing, WheelArchive(path).read, sha256=sha256_of(path), size=path.stat().st_size)
    # `needs` is what the wheel needs of a machine: its CUDA, driver, GPUs and torch.
    wheel = replace(addition.wheel, needs=read_needs(facts))
    if base_url:
        wheel = replace(wheel, url=f"{base_url.rstrip('/')}/{urllib.parse.quote(path.name)}")
    else:
        wheel = replace(wheel, metadata_sha256=hashlib.sha256(addition.metadata).hexdigest())
    return WheelToAdd(wheel, path, addition.metadata)


def describe_wheel(listing: WheelListing, read_member: Callable[[str], bytes], *, sha256: str, size: int) -> WheelToAdd:
    """Describe a wheel as far as its name and metadata tell. Raise if no installer would take it."""
    metadata = read_member(f"{listing.dist_info}/METADATA")
    headers = email.parser.HeaderParser().parsestr(metadata.decode("utf-8-sig", "replace"))
    name = headers.get("Name", "").strip()
    stated_version = headers.get("Version", "").strip()
    try:
        version = Version(stated_version)
    except InvalidVersion:
        version = None
    is_same_project = canonicalize_name(name) == listing.name
    if version is None or not is_same_project or Version(version.public) != Version(listing.version.public):
        raise InputError(
            f"{listing.filename} cannot be listed: its metadata says that it is {name!r} {stated_version!r},"
            " so installers would refuse it"
        )
    wheel = ListedWheel(
        filename=listing.filename,
        sha256=sha256,
        size=size,
        requires_python=_if_valid(listing.requires_python),
        summary=" ".join(headers.get("Summary", "").split()),
        is_misnamed=version != listing.version,
        needs=guess_needs(listing),
        variant_json=_read_variant_json(listing, read_member),
    )
    return WheelToAdd(wheel, metadata=metadata)


def _read_variant_json(listing: WheelListing, read_member: Callable[[str], bytes]) -> str:
    """Return the variant.json of a wheel whose name ends in a variant label, as in PEP 825, or an empty string."""
    label = parse_name(listing.filename).variant
    if not label:
        return ""
    try:
        text = read_member(f"{listing.dist_info}/variant.json").decode()
        is_valid = label in parse_variant_json(text).properties_by_label
    except (KeyError, ValueError):
        is_valid = False
    if not is_valid:
        raise InputError(f"{listing.filename} cannot be listed: it has no variant.json that describes {label}")
    return text


def _if_valid(requires_python: str) -> str:
    """Return a Requires-Python on one line, or an empty string if it is malformed. pip ignores such a one."""
    try:
        SpecifierSet(requires_python)
    except InvalidSpecifier:
        return ""
    return " ".join(requires_python.split())
