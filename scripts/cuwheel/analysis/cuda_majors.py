"""Work out which CUDA a binary was built for. A "major" is the first number of a CUDA release: 12 for 12.4.

The evidence is the names of the CUDA libraries that it links, and its device code. Device code is stored in "fatbins",
which may record their compiler's release. Otherwise the version (`isa`) of their PTX, NVIDIA's intermediate code,
implies a release.

A `Binary` is what was read from an ELF or PE file. A `WheelFacts` is what was read from a wheel: its `listing` of file
names and requirements, and its `binaries`. A `SitePackagesModel` holds the installed wheels. `libraries.identify`
recognises one of NVIDIA's libraries by its file name, and its `majors` are those that use that name. `labelled_major`
reads the 12 from a name such as `demo-cu12`.
"""

from packaging.utils import canonicalize_name

from cuwheel.binary.facts import Binary
from cuwheel.catalog import libraries, releases
from cuwheel.catalog.versions import version_tuple
from cuwheel.loader.site import File, SitePackagesModel
from cuwheel.wheel.facts import WheelFacts


def linked_majors(binary: Binary) -> frozenset[int]:
    """Return the majors that have every CUDA library that a binary links. The set is empty if no name implies any."""
    # `all_needs` are the names of the libraries that it links, including Windows' delay-loaded DLLs.
    linked_libraries = map(libraries.identify, binary.all_needs)
    majors_of_each = [library.majors for library in linked_libraries if library and library.majors]
    if not majors_of_each:
        return frozenset()
    return frozenset.intersection(*majors_of_each)


def compiler_release(binary: Binary) -> str:
    """Return the CUDA release that compiled a binary's device code, such as `12.4`, or "" if nothing shows it."""
    recorded = [fatbin.built_with for fatbin in binary.fatbins if fatbin.built_with]
    if recorded:
        return max(recorded, key=version_tuple)
    images = [image for fatbin in binary.fatbins for image in fatbin.images]
    implied_by_ptx = [releases.release_of_ptx(image.isa) for image in images if image.isa]
    return max(implied_by_ptx, key=version_tuple, default="")


def compiler_major(binary: Binary) -> int | None:
    """Return the major that compiled a binary's device code, or None if nothing shows it."""
    return _first_number(compiler_release(binary))


def major_of(binary: Binary) -> int | None:
    """Return the major that compiled a binary if its linked libraries fit that, or else the oldest major they fit."""
    linked = linked_majors(binary)
    compiled = compiler_major(binary)
    if compiled is not None and (not linked or compiled in linked):
        return compiled
    return min(linked, default=None)


def majors_likeliest_first(wheel: WheelFacts, stated_cuda: str = "") -> list[int]:
    """Return the majors that a wheel was probably built for, the likeliest first.

    This helps with a binary whose libraries fit several majors. `stated_cuda` is the version that the user or the
    toolkit says that the wheel was built with.
    """
    listing = wheel.listing
    clues: list[int | None] = []
    for binary in wheel.binaries.values():
        linked = linked_majors(binary)
        if len(linked) == 1:
            clues += linked
    clues += map(compiler_major, wheel.binaries.values())
    clues.append(libraries.labelled_major(listing.name))
    clues.append(libraries.labelled_major(listing.version.local or ""))
    clues.append(_first_number(stated_cuda.lower().removeprefix("v")))
    for requirement in listing.requirements:
        if "extra" not in str(requirement.marker):
            # "0" is a dummy version, since the real one is not known. Only a name such as nvidia-cublas-cu12 gives a
            # major.
            clues.append(releases.package_major(canonicalize_name(requirement.name), "0"))
    return [major for major in clues if major]


def major_of_nvidia_library(file: File, site: SitePackagesModel) -> int | None:
    """Return the major of an installed library of NVIDIA's, by its name or else by the package that holds it."""
    library = libraries.identify(file.name)
    if library is None:
        return None
    if len(library.majors) == 1:
        return min(library.majors)
    listing = site.wheels[file.package].listing
    return releases.package_major(listing.name, str(listing.version))


def _first_number(version: str) -> int | None:
    return next(iter(version_tuple(version)), None)
