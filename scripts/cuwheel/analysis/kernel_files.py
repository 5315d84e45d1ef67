"""Group the fatbins, cubins and PTX that a wheel holds as files, so that they can be judged as binaries are.

A cubin has machine code for one GPU architecture, PTX is portable code, and a fatbin holds several such "images".
Nothing shows which file the wheel's code picks, so files that may be alternatives form one group, which serves a GPU if
any of them does. Each group becomes a `File`, the record of an installed binary, with one fatbin of all their images.

`WheelFacts` is what was read from the wheel, and a `member` is a file's path in it. A "family" is the files whose paths
differ only in the GPU that they name.

A wheel's `listing` has its name, version, requirements and file names.
"""

import re
from dataclasses import dataclass

from cuwheel.binary.facts import Binary, BinaryFormat, Fatbin, ImageKind
from cuwheel.catalog import libraries
from cuwheel.loader.site import File, install_location
from cuwheel.wheel.facts import WheelFacts

_TARGET_IN_PATH = re.compile(
    r"(?<![a-z])(sm|compute|cc|arch)[-_]?\d{2,3}[af]?(?![0-9])|volta|turing|ampere|hopper|blackwell", re.IGNORECASE
)
_NUMBER_AND_SUFFIX = re.compile(r"([-_.]\d{2,3}[af]?)?\.(fatbin|cubin|ptx)$")
_TEST_FOLDER = re.compile(r"(^|/)(tests?|testing|examples?|samples?)/")


@dataclass(frozen=True)
class KernelFiles:
    """A group of files. It is `certain` if the wheel shows no other way to serve a GPU that they do not."""

    file: File
    certain: bool


def group_kernel_files(wheel: WheelFacts) -> list[KernelFiles]:
    """Return a group for each family, except that the families for only chosen GPUs share one at most."""
    families: dict[str, list[str]] = {}
    # `device_files` has the fatbins that were read from each such file.
    for member, fatbins in wheel.device_files.items():
        if any(fatbin.has_kernels for fatbin in fatbins) and not _TEST_FOLDER.search(member):
            families.setdefault(_TARGET_IN_PATH.sub("*", _NUMBER_AND_SUFFIX.sub("", member)), []).append(member)
    if not families:
        return []
    general_families = [members for members in families.values() if not _is_for_chosen_gpus(_merge(wheel, members))]
    for_chosen_gpus = [member for members in families.values() if members not in general_families for member in members]
    has_other_kernels = any(binary.images for binary in wheel.binaries.values())
    can_compile = _can_compile(wheel)

    groups = []
    for members in general_families:
        # A file that is named for a GPU may only speed that one up, while the binaries' kernels serve the others.
        may_be_fast_path = has_other_kernels and _TARGET_IN_PATH.search(members[0])
        groups.append(KernelFiles(_as_file(wheel, members), certain=not (can_compile or may_be_fast_path)))
    # Files for chosen GPUs must serve every GPU if the wheel has no other kernels. Otherwise they are taken for fast
    # paths, and only those whose path names no GPU are judged, since they may have been meant for all.
    if for_chosen_gpus and not general_families and not has_other_kernels:
        groups.append(KernelFiles(_as_file(wheel, for_chosen_gpus), certain=not can_compile))
    elif unnamed := [member for member in for_chosen_gpus if not _TARGET_IN_PATH.search(member)]:
        groups.append(KernelFiles(_as_file(wheel, unnamed), certain=False))
    return groups


def _merge(wheel: WheelFacts, members: list[str]) -> Fatbin:
    fatbins = [fatbin for member in members for fatbin in wheel.device_files[member] if fatbin.has_kernels]
    images = dict.fromkeys(image for fatbin in fatbins for image in fatbin.images)
    return Fatbin(tuple(images), has_kernels=True, built_with=fatbins[0].built_with)


def _is_for_chosen_gpus(fatbin: Fatbin) -> bool:
    """Return whether code has only targets such as `sm_90a`, or only machine code for one architecture."""
    is_one_cubin = len(fatbin.images) == 1 and fatbin.images[0].kind == ImageKind.SASS
    return is_one_cubin or all(image.suffix for image in fatbin.images)


def _as_file(wheel: WheelFacts, members: list[str]) -> File:
    binary = Binary(BinaryFormat.ELF, machine="unknown", fatbins=(_merge(wheel, members),))
    return File(install_location(members[0]), wheel.listing.name, members[0], binary)


def _can_compile(wheel: WheelFacts) -> bool:
    """Return whether the wheel has CUDA sources or uses NVRTC, so that its files may be only a cache."""
    # `all_needs` are the libraries that a binary links, and `mentions` the names of libraries among its strings.
    names = {name for binary in wheel.binaries.values() for name in (*binary.all_needs, *binary.mentions)}
    uses_nvrtc = any(library.name == "nvrtc" for library in filter(None, map(libraries.identify, names)))
    return uses_nvrtc or any(member.endswith(".cu") for member in wheel.listing.files)
