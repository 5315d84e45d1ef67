"""Work out the aliases of a build: the file names that it would have if it were built with other CUDA versions.

A package that picks `libfoo_cuda126.so` or `libfoo_cuda130.so` by the user's CUDA then finds a file in either case,
although it was compiled once. A CUDA major is 12 or 13, say.

A `File` is a binary, with its path in the wheel as `member`. A `BuildInterchangeability` knows each build's majors.
An alias is added as a "forwarder", a library with no code that leads to the build. `variants.for_any_cuda` returns a
name with `*` for each CUDA version in it.

A wheel's `listing` has its name, version, requirements and file names.
"""

import posixpath
import re
from collections.abc import Sequence

from cuwheel.analysis import cuda_majors
from cuwheel.binary.facts import BinaryFormat
from cuwheel.catalog.versions import version_tuple
from cuwheel.errors import InputError
from cuwheel.loader import variants
from cuwheel.loader.site import File
from cuwheel.wrap import forwarders
from cuwheel.wrap.interchange import BuildInterchangeability

_VERSION = re.compile(r"1\d(?:(?P<separator>[._]?)(?P<minor>\d+))?")  # such as 12, 128, 12.8 or 12_8


def parse_alias(text: str) -> tuple[int, int]:
    """Return the major and the minor of a CUDA release that a user named, as `12.6` or `cu126`."""
    match = re.fullmatch(r"(?:cuda|cu)?(1\d)\.?(\d{1,2})", text.lower())
    if match is None:
        raise InputError(f"--aliases takes CUDA releases such as 12.6, not {text!r}")
    return int(match[1]), int(match[2])


def find_aliases(
    builds: Sequence[File], releases: Sequence[tuple[int, int]], interchange: BuildInterchangeability
) -> dict[str, File]:
    """Return each member that the wheel lacks for one of these releases, with the build that it is to lead to."""
    listing = interchange.wheel.listing
    builds_with_version_in_name = [build for build in builds if _can_have_aliases(build)]
    if releases and not builds_with_version_in_name and any(map(variants.uses_cuda, builds)):
        raise InputError(
            f"--aliases needs a library that is loaded by a file name such as libfoo_cuda128.so,"
            f" and {listing.filename} has none"
        )

    aliases = {}
    for release in releases:
        builds_by_alias: dict[str, list[File]] = {}
        for build in builds_with_version_in_name:
            builds_by_alias.setdefault(_name_for(build, release), []).append(build)
        for alias, candidates in builds_by_alias.items():
            if alias not in listing.files:
                aliases[alias] = _choose_build(alias, release, candidates, interchange)
    return aliases


def _can_have_aliases(build: File) -> bool:
    """Return whether it is a library with a CUDA version in its name, unless Python imports it by that name."""
    binary = build.binary
    if variants.for_any_cuda(build.name) == build.name or binary.machine not in forwarders.MACHINES:
        return False
    if binary.format == BinaryFormat.PE and not binary.exported_names:
        return False
    return not binary.executable and not binary.defines(f"PyInit_{build.name.partition('.')[0]}")


def _name_for(build: File, release: tuple[int, int]) -> str:
    """Return a build's path with another release in its file name, which is spelt as its own is."""
    major, minor = release

    def respell(version: re.Match[str]) -> str:
        if version["minor"] is None:
            return str(major)
        return f"{major}{version['separator']}{minor}"

    name = variants.CUDA_VERSION_IN_PATH.sub(lambda label: _VERSION.sub(respell, label[0], count=1), build.name)
    return posixpath.join(posixpath.dirname(build.member), name)


def _choose_build(
    alias: str, release: tuple[int, int], builds: list[File], interchange: BuildInterchangeability
) -> File:
    """Return the newest build that runs with a release's libraries and is no newer than it, or else the oldest."""
    major, _ = release
    usable = [build for build in builds if major in interchange.majors_of(build)]
    if not usable:
        raise InputError(
            f"{alias} cannot be an alias of {builds[0].member}, which would not run with the libraries of CUDA {major};"
            f" name {major} in --majors"
        )
    if usable[0].binary.format == BinaryFormat.PE and not interchange.searches_beside_dlls:
        raise InputError(
            f"{alias} would not find {usable[0].name}, as the wheel may load it with flags that leave its folder"
            " unsearched; load it by its full path with ctypes, and give no winmode"
        )
    no_newer = [build for build in usable if _nvcc_release(build) <= release]
    if no_newer:
        return max(no_newer, key=_nvcc_release)
    return min(usable, key=_nvcc_release)


def _nvcc_release(build: File) -> tuple[int, ...]:
    return version_tuple(cuda_majors.compiler_release(build.binary))
