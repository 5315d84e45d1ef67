"""Read a wheel, in one pass, into its "facts": all that cuwheel needs to know of it without opening it again.

A member is a file in the wheel, named by its path there.

An `InstalledArchive` is an installed package that is read as if it were a wheel. Its files lie on the disk and have no
checksums, so it is not verified. "Device code" is code for GPUs: fatbins, cubins and PTX.
"""

import io
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

from cuwheel.binary import device_files, elf, pe, sparse_copy
from cuwheel.binary.facts import Binary
from cuwheel.binary.source import NotInSparseCopyError
from cuwheel.errors import InputError
from cuwheel.importscan.references import ReferenceFinder
from cuwheel.importscan.script_reader import read_script
from cuwheel.util.threads import WORKER_THREAD_COUNT, in_parallel
from cuwheel.wheel import odd_files, wrap_record
from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.facts import FACTS_REVISION, WheelFacts, is_for_windows, listing_of
from cuwheel.wheel.installed import InstalledArchive
from cuwheel.wheel.kept_binary import KeptBinary
from cuwheel.wheel.listing import WheelListing

_LARGEST_BINARY_IN_MEMORY = 8 << 20
_LARGEST_DEVICE_FILE = 256 << 20
_WHEEL_FORMAT_MAJOR = re.compile(rb"(?im)^Wheel-Version:\s*(\d{1,9})")
# Files with these suffixes are not checked for ELF's magic. With ten thousand of them, that would be too slow.
_SUFFIXES_OF_NO_BINARY = (
    ".py",
    ".pyi",
    ".pyx",
    ".pxd",
    ".h",
    ".hpp",
    ".cuh",
    ".inl",
    ".c",
    ".cpp",
    ".cu",
    ".txt",
    ".json",
    ".a",
)


def read(
    archive: WheelArchive, scratch_folder: Path, on_windows: bool = False, kept: KeptBinary | None = None
) -> WheelFacts:
    """Return a wheel's facts, and verify its members' checksums. Big binaries pass through `scratch_folder`.

    If the largest binary is a big one, it is left in `kept`, for a caller that may edit it.
    """
    listing = listing_of(archive)
    for_windows = is_for_windows(archive.path.name, on_windows)
    _require_known_format(archive, listing.dist_info)
    with archive.held_open() as held:
        binary_members, device_members = _find_binary_and_device_members(held, for_windows)

    def read_other_members() -> WheelFacts:
        with archive.held_open() as held:
            return _read_other_members(held, listing, binary_members, device_members, for_windows)

    # The largest binary takes longest, so it starts first. One job for all the other members starts second. Threads
    # help because inflating releases the GIL.
    largest_first = sorted(binary_members, key=lambda member: -archive.members[member].file_size)
    read_binary = partial(_read_binary, archive, for_windows, scratch_folder)
    jobs: list[Callable[[], Any]] = [partial(read_binary, member, kept) for member in largest_first[:1]]
    others_position = len(jobs)
    jobs.append(read_other_members)
    jobs += [partial(read_binary, member) for member in largest_first[1:]]
    results = in_parallel(lambda job: job(), jobs, WORKER_THREAD_COUNT)
    facts: WheelFacts = results.pop(others_position)

    read_binaries = dict(zip(largest_first, results, strict=True))
    # A symlink to a binary is read as that binary from an installed package, and must not count a second time.
    links = {member for member in facts.texts if odd_files.resolve_link(member, facts.texts, archive.members)}
    binaries = {
        member: read_binaries[member] for member in binary_members if read_binaries[member] and member not in links
    }
    return replace(facts, binaries=binaries, wrapped=wrap_record.read_wrapped_libraries(archive, listing.dist_info))


def _require_known_format(archive: WheelArchive, dist_info: str) -> None:
    """Refuse a wheel in a later major version of the wheel format, as the specification requires of installers."""
    if isinstance(archive, InstalledArchive):
        return
    member = f"{dist_info}/WHEEL"
    if member not in archive.members:
        raise InputError(f"{archive.path} is not a wheel: it has no {member}")
    match = _WHEEL_FORMAT_MAJOR.search(archive.read(member))
    if match and int(match[1]) > 1:
        raise InputError(f"{archive.path} is in version {int(match[1])} of the wheel format, and cuwheel knows only 1")


def _find_binary_and_device_members(archive: WheelArchive, for_windows: bool) -> tuple[list[str], list[str]]:
    """Return the members that look like binaries, and those that look like files of device code."""
    binary_members = []
    device_members = []
    for member in archive.members:
        if member.endswith(device_files.SUFFIXES):
            device_members.append(member)
        elif for_windows:
            if member.lower().endswith(pe.SUFFIXES):
                binary_members.append(member)
        elif not member.endswith(_SUFFIXES_OF_NO_BINARY):
            start = archive.head(member, device_files.START_SIZE)
            if device_files.starts_like_one(start):
                device_members.append(member)
            elif start.startswith(elf.MAGIC):
                binary_members.append(member)
    return binary_members, [name for name in device_members if archive.members[name].file_size <= _LARGEST_DEVICE_FILE]


def _read_binary(
    archive: WheelArchive, for_windows: bool, scratch_folder: Path, member: str, kept: KeptBinary | None = None
) -> Binary | None:
    """Return a member's facts, or None if it turns out to be nothing that a loader would load."""
    read_file = pe.read if for_windows else elf.read
    if isinstance(archive, InstalledArchive):
        with archive.file(member).open("rb") as installed_file:
            return read_file(installed_file)
    if archive.members[member].file_size <= _LARGEST_BINARY_IN_MEMORY:
        return read_file(io.BytesIO(archive.read(member)))

    def read_sparse_copy(chunks: Iterator[bytes], *, leave_out_code: bool) -> Binary | None:
        """Read a temporary copy that has holes in place of the parts that will not be read."""
        with tempfile.TemporaryFile(dir=scratch_folder) as scratch_file:
            destination = cast("BinaryIO", scratch_file)
            return read_file(sparse_copy.write(chunks, destination, leave_out_code=leave_out_code))

    chunks = kept.keep_chunks(archive, member) if kept else archive.chunks(member)
    try:
        return read_sparse_copy(chunks, leave_out_code=True)
    except NotInSparseCopyError:  # its layout is unusual
        return read_sparse_copy(archive.chunks(member), leave_out_code=False)


def _read_other_members(
    archive: WheelArchive,
    listing: WheelListing,
    binary_members: list[str],
    device_members: list[str],
    for_windows: bool,
) -> WheelFacts:
    """Verify the members that are not binaries, and return the facts that come from them. Reading one verifies it."""
    is_installed = isinstance(archive, InstalledArchive)
    programs = []
    if not (is_installed or for_windows):
        programs = odd_files.find_programs_without_run_bit(archive, set(binary_members))
    program_uses = odd_files.ProgramUses(programs)  # notes whether the Python code names them, or calls chmod
    references = ReferenceFinder(archive.members)  # notes the modules and libraries that the Python code names
    python_members = [
        member
        for member, info in archive.members.items()
        if member.endswith(".py") and info.file_size <= _LARGEST_BINARY_IN_MEMORY
    ]
    for member in python_members:
        source = archive.read(member)
        references.add(member, source)
        program_uses.add(source)
    device_code = {member: device_files.read(archive.read(member)) for member in device_members}
    if not is_installed:
        already_read = {*binary_members, *python_members, *device_members}
        archive.verify(member for member in archive.members if member not in already_read)
    return WheelFacts(
        listing,
        script=read_script(archive, binary_members, for_windows),
        revision=FACTS_REVISION,
        device_files={member: fatbins for member, fatbins in device_code.items() if fatbins},
        texts=odd_files.read_texts(archive),
        unrunnable=program_uses.describe(),
        absent_modules=references.find_absent_modules(),
        unversioned_loads=references.find_unversioned_loads(),
    )
