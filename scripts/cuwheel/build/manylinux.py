"""Parse --manylinux, and give a built Linux wheel the manylinux tag that its binaries really meet.

A glibc version is a tuple such as (2, 28), which is the tag manylinux_2_28.
"""

import os
import platform
import re

from cuwheel.binary.facts import BinaryFormat
from cuwheel.catalog import platforms
from cuwheel.catalog.versions import version_tuple
from cuwheel.errors import InputError, StepError
from cuwheel.wheel import metadata, tagging
from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.rewrite import Rewrite

_NEWEST_PLAUSIBLE_GLIBC = (2, 50)  # a version above both this and the machine's glibc is taken for a typo
_LINUX_TAG = re.compile(r"(?:many)?linux.*?_(?P<machine>x86_64|aarch64)")


def parse_glibc(setting: str) -> tuple[int, ...] | None:
    """Return the glibc for `2_28`, `2.28`, `2014` or a whole tag.

    If the setting is empty, return the glibc of the manylinux container that this runs in, or None outside one.
    """
    text = setting.lower()
    image_tag = os.environ.get("AUDITWHEEL_PLAT", "")
    if not text and image_tag.startswith("manylinux"):
        text = image_tag
    if not text:
        return None
    # `promised_glibc` reads a platform tag, in which `_` and a processor follow the glibc. It gives None for others.
    as_legacy_name = platforms.promised_glibc(f"manylinux{text}_")
    as_tag = platforms.promised_glibc(f"{text}_")
    as_numbers = version_tuple(re.sub(r"^manylinux_?", "", text).replace("_", "."))
    glibc = as_legacy_name or as_tag or as_numbers
    if len(glibc) != 2 or glibc[0] != 2 or glibc < platforms.oldest_glibc():
        raise InputError(f"--manylinux {text}: give a glibc version from 2_17 on, such as 2_28")
    if glibc > max(_NEWEST_PLAUSIBLE_GLIBC, version_tuple(platform.libc_ver()[1])):
        raise InputError(f"--manylinux {text}: no system has such a glibc; give a version such as 2_28")
    return glibc


def plan_retag(archive: WheelArchive, wheel: WheelFacts, promised: tuple[int, ...] | None) -> Rewrite:
    """Return the rewrite that tags a wheel for the `promised` glibc, or else for the oldest that it runs on.

    Package indexes refuse `linux_x86_64`. A wheel for another system, or one whose tag is true, is left as it is.

    Raise StepError, which blames the wheel, for a symbol version that the promised manylinux lacks.
    """
    # `wheel` holds what was read from the binaries, and its listing the names and tags. A bare Rewrite edits nothing.
    listing = wheel.listing
    machine = None
    if linux_tag := _LINUX_TAG.fullmatch(listing.platforms[0]):
        machine = linux_tag["machine"]
    elif promised and listing.platforms[0] == "any":  # with no promise, `patch` corrects this tag
        machine = _machine_of_linux_binaries(wheel)
    if machine is None or not wheel.binaries:
        return Rewrite(listing.filename)
    tag = tagging.true_tag(wheel.binaries.values(), machine)
    needed = platforms.promised_glibc(tag) or ()
    if promised:
        level = f"manylinux_{promised[0]}_{promised[1]}"
        if needed > promised:
            member, symbol_version = _newest_symbol_version(wheel)
            raise StepError(f"{member} needs {symbol_version}, which {level} does not have")
        tag = f"{level}_{machine}"
    else:
        claimed_by_backend = min(filter(None, map(platforms.promised_glibc, listing.platforms)), default=())
        if claimed_by_backend >= needed:
            return Rewrite(listing.filename)
    filename = metadata.retagged_name(listing.filename, tag)
    wheel_file = f"{listing.dist_info}/WHEEL"
    content = metadata.retagged_wheel_file(archive.read(wheel_file), listing.filename, filename, archive.members)
    return Rewrite(filename, files={wheel_file: content})


def _machine_of_linux_binaries(wheel: WheelFacts) -> str | None:
    """Return the processor of a wheel's binaries, if all are for Linux on one processor that has CUDA."""
    if any(binary.format != BinaryFormat.ELF for binary in wheel.binaries.values()):
        return None
    machines = {binary.machine for binary in wheel.binaries.values()} - {"unknown"}
    if machines not in ({"x86_64"}, {"aarch64"}):
        return None
    return machines.pop()


def _newest_symbol_version(wheel: WheelFacts) -> tuple[str, str]:
    """Return the binary that needs the newest glibc, and the symbol version that causes the need."""
    needs = [(member, need) for member, binary in wheel.binaries.items() for need in tagging.system_versions(binary)]
    member, (_glibc, symbol_version) = max(needs, key=lambda member_and_need: member_and_need[1])
    return member, symbol_version
