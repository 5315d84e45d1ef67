"""Find a CUDA runtime (cudart) for a wrapped wheel's own use.

Compiled kernels depend on the cudart of their build's major, so the wheel carries a copy instead of choosing at run
time. On Linux that is the static archive if it can be had. Otherwise it is an unchanged copy of the shared library.

To wrap a wheel is to make it open CUDA's other libraries at run time, from any of several majors (12 and 13, say). A
spec describes the binaries that are wrapped together. A `Release` is one wheel of NVIDIA's cudart package.

`spec.major` and `spec.built_with` are the CUDA major and the release, such as 12.6, that built those binaries. A
`Toolkit` is the CUDA toolkit with which cuwheel has just built the wheel, if it has. The `WheelStore` downloads wheels,
and a `Resolver` lists a package's releases on the index.

A StepError says that the wheel is at fault, and gives exit code 1.
"""

import hashlib
import io
import re
from dataclasses import dataclass
from pathlib import Path

from cuwheel.binary import pe
from cuwheel.catalog import libraries, releases
from cuwheel.catalog.versions import version_tuple
from cuwheel.deps.release import Release
from cuwheel.deps.resolver import Resolver
from cuwheel.deps.store import WheelStore
from cuwheel.errors import StepError
from cuwheel.results import Toolkit
from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.target import Target
from cuwheel.wrap.wrapper_spec import CUDART, WrapperSpec

STATIC_ARCHIVE = "libcudart_static.a"
_LICENCE_FILE = re.compile(r"licen[cs]e[^/]*$", re.IGNORECASE)
# How many digits of its hash each of these tools puts into the name of a library that it copies into a wheel.
_AUDITWHEEL_HASH_LENGTH = 8
_DELVEWHEEL_HASH_LENGTH = 32


@dataclass(frozen=True)
class Cudart:
    """One release of cudart, with the text of its licence."""

    version: str
    is_static: bool
    content: bytes  # of the static archive, or of the shared library
    licence: bytes


def find_cudart(spec: WrapperSpec, store: WheelStore, toolkit: Toolkit | None) -> Cudart | None:
    """Return a cudart of the build's major and no older than the build, from the toolkit or else from the index."""
    if toolkit:
        cudart = _read_from_toolkit(spec, toolkit)
        if cudart:
            return cudart

    file_names = [spec.sonames[CUDART]]
    if not spec.windows:
        file_names.insert(0, STATIC_ARCHIVE)
    candidates = _list_suitable_releases(spec, store)
    for file_name in file_names:
        for release in candidates:
            cudart = _read_from_package(release, file_name, store)
            if cudart:
                return cudart
    return None


def name_for_copy(spec: WrapperSpec, cudart: Cudart) -> str:
    """Return a unique file name for a shared cudart. Raise StepError if it is a DLL that lacks an imported function."""
    soname = spec.sonames[CUDART]
    digest = hashlib.sha256(cudart.content).hexdigest()
    if not spec.windows:
        return soname.replace(".so", f"-{digest[:_AUDITWHEEL_HASH_LENGTH]}.so", 1)
    dll = pe.read(io.BytesIO(cudart.content))
    for function in spec.function_names(CUDART):
        if dll is None or not dll.defines(function):
            raise StepError(f"the wheel imports {function}, which cudart {cudart.version} lacks")
    return soname.replace(".dll", f"-{digest[:_DELVEWHEEL_HASH_LENGTH]}.dll")


def _suits_build(version: str, spec: WrapperSpec) -> bool:
    return version_tuple(version)[:1] == (spec.major,) and version_tuple(version) >= version_tuple(spec.built_with)


def _read_from_toolkit(spec: WrapperSpec, toolkit: Toolkit) -> Cudart | None:
    """Return a toolkit's DLL or static archive, if that suits the build and comes with its licence."""
    root = Path(toolkit.root)
    pattern = f"lib/{STATIC_ARCHIVE}"
    if spec.windows:
        pattern = f"bin/**/{spec.sonames[CUDART]}"
    library = min(root.glob(pattern), default=None)
    licence = min(root.glob(f"licenses/{CUDART}/*"), default=None)
    version = toolkit.components.get(CUDART, "")  # `components` has the version of each part of the toolkit
    if library is None or licence is None or not _suits_build(version, spec):
        return None
    return Cudart(version, is_static=not spec.windows, content=library.read_bytes(), licence=licence.read_bytes())


def _read_from_package(release: Release, file_name: str, store: WheelStore) -> Cudart | None:
    """Return the file of this name from a release of NVIDIA's package, if it has that and a licence."""
    listing = store.listing_or_download(release)
    libraries_found = [member for member in listing.files if member.endswith(f"/{file_name}")]
    licences = [member for member in listing.files if _LICENCE_FILE.search(member)]
    if not libraries_found or not licences:
        return None
    archive = WheelArchive(store.file(release))
    return Cudart(
        str(release.version),
        is_static=file_name == STATIC_ARCHIVE,
        content=archive.read(libraries_found[0]),
        licence=archive.read(licences[0]),
    )


def _list_suitable_releases(spec: WrapperSpec, store: WheelStore) -> list[Release]:
    """Return the releases of cudart's package that suit the build, the best first.

    The best is the newest of the build's own CUDA minor, so that the choice stays the same as later minors appear. If
    the build's minor is not known, the best is the newest of all.
    """
    package = libraries.components()[CUDART].package(spec.major)  # such as nvidia-cuda-runtime-cu12
    platform = "win_amd64" if spec.windows else f"linux_{spec.machine}"
    offered = Resolver(store, Target.from_options(platform)).releases(package)
    newest_first = [release for release in reversed(offered) if _suits_build(str(release.version), spec)]
    if not spec.built_with:
        return newest_first
    # `release_of` gives the CUDA release, such as 12.6, that shipped a version of the package.
    return sorted(newest_first, key=lambda release: version_tuple(releases.release_of(package, str(release.version))))
