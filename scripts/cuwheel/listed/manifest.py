"""Read and write an index's manifest: the one file that records every listed wheel, from which all pages are made.

Users keep this file for years, so its field names are a stored format. A label is the local part of a wheel's version,
such as `cu128`. A variant is a wheel in the sense of PEP 825, with properties by which an installer chooses it.
"""

import json
import re
import urllib.parse
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from packaging.utils import canonicalize_name
from packaging.version import Version

from cuwheel.errors import InputError
from cuwheel.listed.variant_json import parse_variant_json
from cuwheel.util import serialize
from cuwheel.wheel.name import WheelName, parse_name

MANIFEST_FILE = "cuwheel-index.json"
FOLDER_WITHOUT_LABEL = "simple"
_SCHEMA = 1  # the version of the format. It rises if an older cuwheel would lose something by writing the file again.
# Labels that cannot be a folder's name: those of the index's own files, and those of Windows' devices.
_RESERVED_LABEL = re.compile(r"simple|index\.html|(con|prn|aux|nul|com\d|lpt\d)(\..*)?")
_SHA256 = re.compile(r"[0-9a-f]{64}")
_ARCHITECTURE = re.compile(r"sm_[1-9][0-9]{1,2}")
_UNSAFE_IN_FILENAME = re.compile(r"[/\\:\x00-\x1f\x7f]")


@dataclass(frozen=True)
class MachineNeeds:
    """What a wheel needs of a machine, besides what its tags say."""

    cuda: str = ""  # what it was built with, such as 12.8 or just 12; empty if nothing shows that it uses CUDA
    cuda_majors: tuple[int, ...] = ()  # the majors that it works with
    cuda_extras: tuple[int, ...] = ()  # the majors for which it has an extra, such as `cu12`, that brings the libraries
    lowest_cuda: str = ""  # the oldest release whose NVIDIA packages its requirements allow
    driver: int = 0  # the oldest branch, such as 535
    # The oldest driver for each architecture that its kernels run on. None if it has none, or they were not read.
    gpus: dict[str, int] | None = None
    jit_gpus: tuple[str, ...] = ()  # those of `gpus` for which the driver must compile its kernels first
    torch: str | None = None  # the versions that it works with, as a specifier; None if it does not use torch
    from_binaries: bool = False  # False if only the wheel's name and its metadata were read


@dataclass(frozen=True, order=True)
class GpuTest:
    """A GPU on which a wheel passed `cuwheel smoke`."""

    gpu: str  # the card's name
    arch: str = ""
    driver: str = ""


@dataclass(frozen=True)
class ListedWheel:
    """One wheel of an index."""

    filename: str
    sha256: str
    size: int  # in bytes
    url: str = ""  # where it lies; empty if it lies in the index's own folder
    subfolder: str = ""  # of its project's folder. Only a wheel that has replaced another has one.
    metadata_sha256: str = ""  # of the file at its address plus `.metadata`; empty unless that is known to exist
    requires_python: str = ""
    summary: str = ""
    is_misnamed: bool = False  # its metadata has another version than its name, so pip takes it only by its address
    needs: MachineNeeds = field(default_factory=MachineNeeds)
    tested_on: tuple[GpuTest, ...] = ()
    yanked: str | None = None  # the reason, which may be empty; None if it is not yanked
    release: str = ""  # the GitHub Release that holds it, as OWNER/REPO@TAG
    asset_id: int = 0  # GitHub's number for it there
    variant_json: str = ""  # for a variant, the text of its variant.json
    variant_of: str = ""  # for a variant that cuwheel made, the hash of the wheel that it was made from

    @cached_property
    def name(self) -> WheelName:
        """Return the parts of its file name."""
        return parse_name(self.filename)

    @property
    def index_folder(self) -> str:
        """Return the folder of the package index that lists it: its label, or `simple`."""
        label = self.name.version.local
        if label is None:
            return FOLDER_WITHOUT_LABEL
        if _RESERVED_LABEL.fullmatch(label):
            return f"label-{label}"  # no label has a hyphen
        return label

    @property
    def project_folder(self) -> str:
        """Return the folder of the page that lists it."""
        return f"{self.index_folder}/{self.name.name}"

    @property
    def path(self) -> str:
        """Return its path in the index's folder. It lies there only if it has no `url`."""
        return "/".join(filter(None, [self.project_folder, self.subfolder, self.filename]))

    @property
    def address(self) -> str:
        """Return its URL with its hash. If it lies in the index's folder, the URL is relative to that."""
        return f"{self.url or urllib.parse.quote(self.path)}#sha256={self.sha256}"


def identity_of(filename: str) -> tuple[object, ...]:
    """Return what installers tell wheels apart by. Names that differ only in spelling, such as case, give the same."""
    name = parse_name(filename.lower())
    build_tag = tuple(name.stem.split("-")[2:])
    return name.name, name.version, build_tag, name.tags, name.variant


def require_name_safe_as_path(filename: str) -> None:
    """Raise InputError unless a wheel's name is safe as a file's, and its project's name as a folder's."""
    name = parse_name(filename)
    try:
        canonicalize_name(name.name, validate=True)
    except ValueError:
        raise InputError(f"{filename} cannot be listed: installers take no project of that name") from None
    if _UNSAFE_IN_FILENAME.search(filename) or not filename.isprintable():
        raise InputError(f"{filename!r} cannot be listed: its name has a character that no wheel's name has")


def in_page_order(wheels: Iterable[ListedWheel]) -> list[ListedWheel]:
    """Return the wheels by project, then from the oldest version to the newest."""

    def position(wheel: ListedWheel) -> tuple[str, Version, str]:
        name = wheel.name
        return name.name, name.version, wheel.filename

    return sorted(wheels, key=position)


def format_manifest(wheels: Iterable[ListedWheel]) -> str:
    """Return the manifest's text. Each wheel is one line, so that a change reads well in git."""
    lines = ",\n".join(json.dumps(serialize.dump(wheel)) for wheel in wheels)
    return f'{{"schema": {_SCHEMA}, "wheels": [\n{lines}\n]}}\n'


def parse_manifest(content: bytes, source: str) -> list[ListedWheel]:
    """Return the wheels of a manifest. `source` is its path or address, for the error."""
    try:
        document = json.loads(content)
        if document["schema"] > _SCHEMA:
            raise InputError(f"{source} was written by a newer cuwheel; upgrade this one")
        entries = document["wheels"]
        if not isinstance(entries, list):
            raise TypeError("its wheels are no list")
        return [_parse_entry(entry) for entry in entries]
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(f"{source} is damaged, or is not the manifest of an index: {error}") from None


def _parse_entry(entry: object) -> ListedWheel:
    """Return one wheel of a manifest, after checking the fields that become paths or addresses, or are parsed."""
    wheel = serialize.load(ListedWheel, entry)
    try:
        require_name_safe_as_path(wheel.filename)
    except InputError as error:
        raise ValueError(error) from None
    if not _SHA256.fullmatch(wheel.sha256) or not wheel.sha256.startswith(wheel.subfolder):
        raise ValueError(f"the hash or the subfolder of {wheel.filename} is malformed")
    if wheel.url and not wheel.url.startswith(("http://", "https://", "file:")):
        raise ValueError(f"the address of {wheel.filename} is malformed")
    if not all(map(_ARCHITECTURE.fullmatch, (*(wheel.needs.gpus or ()), *wheel.needs.jit_gpus))):
        raise ValueError(f"the GPUs of {wheel.filename} are malformed")
    if wheel.variant_json:
        parse_variant_json(wheel.variant_json)
    return wheel
