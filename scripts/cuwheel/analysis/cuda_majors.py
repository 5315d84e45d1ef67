"""Which CUDA a binary was built for."""

from packaging.utils import canonicalize_name

from cuwheel.binary.facts import Binary
from cuwheel.catalog import libraries, releases
from cuwheel.catalog.versions import numbers
from cuwheel.loader.site import File, Site
from cuwheel.wheel.facts import WheelFacts


def linked_majors(binary: Binary) -> frozenset[int]:
    """The majors that have every CUDA library that it links. Empty if it links none that tells."""
    sets = [library.majors for library in map(libraries.identify, binary.all_needs) if library and library.majors]
    return frozenset.intersection(*sets) if sets else frozenset()


def built_with(binary: Binary) -> str:
    """The release that compiled its device code, as `12.4`. Empty if it has none."""
    stated = [fatbin.built_with for fatbin in binary.fatbins if fatbin.built_with]
    from_ptx = [releases.release_of_ptx(image.isa) for fatbin in binary.fatbins for image in fatbin.images if image.isa]
    return max(stated or from_ptx, key=numbers, default="")


def major_of(binary: Binary) -> int | None:
    """Its CUDA major, by its links or else by its device code. The oldest, where several fit."""
    linked, built = linked_majors(binary), numbers(built_with(binary))[:1]
    return built[0] if built and (not linked or built[0] in linked) else min(linked, default=None)


def hints(wheel: WheelFacts, stated_cuda: str = "") -> list[int]:
    """Return the majors that a wheel points to, the surest first, for a binary whose own links fit several.

    `stated_cuda` is the version that the user or the toolkit says that it was built with.
    """
    listing = wheel.listing
    linked = [linked_majors(binary) for binary in wheel.binaries.values()]
    required = [canonicalize_name(r.name) for r in listing.requirements if "extra" not in str(r.marker)]
    found = [
        *(min(majors) for majors in linked if len(majors) == 1),
        *(major for binary in wheel.binaries.values() for major in numbers(built_with(binary))[:1]),
        *map(libraries.labelled_major, (listing.name, listing.version.local or "")),
        *numbers(stated_cuda.lower().removeprefix("v"))[:1],
        *(releases.package_major(name, "0") for name in required),
    ]
    return [major for major in found if major]


def provided_major(file: File, site: Site) -> int | None:
    """The major of one of NVIDIA's libraries, by the package that holds it or else by its name."""
    listing, library = site.wheels[file.package].listing, libraries.identify(file.name)
    if library is None:
        return None
    if len(library.majors) == 1:
        return min(library.majors)
    return releases.package_major(listing.name, str(listing.version))
