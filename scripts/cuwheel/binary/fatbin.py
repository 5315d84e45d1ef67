"""Read CUDA device code: the fatbins that nvcc embeds in a binary, and the GPU architectures that each one serves.

A fatbin is a 16-byte header and then entries. An entry is a header and then an image, which may be compressed: a cubin
(an ELF file of GPU machine code, or SASS) or the text of PTX.

Code that is compiled with `-rdc=true` is "relocatable". Each file's fatbin is kept in a section of its own, and the
linker adds one fatbin with the machine code of them all. On a GPU that this does not fit, the driver links their PTX.

NVIDIA does not document the format. The fields here were worked out from nvcc's output, and the tests compare them
with cuobjdump.

A `ByteSource` reads byte ranges of a file. An `Image` names its architecture by `sm` and `suffix` (90 and `a` for
sm_90a), and its `isa` is the version of PTX.
"""

import re
import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from cuwheel.binary.facts import Fatbin, Image, ImageKind
from cuwheel.binary.source import ByteSource, DamagedBinaryError

HEADER_SIZE = 16
START = struct.pack("<IHH", 0xBA55ED50, 1, HEADER_SIZE)  # magic, version and header size. The entries' size follows.

_ENTRY_HEADER = "<H2xIQI4xHHI8xQ8xQ"
MIN_ENTRY_HEADER_SIZE = struct.calcsize(_ENTRY_HEADER)
_KIND_PTX = 1
_KIND_CUBIN = 2
_IMAGE_KINDS = {_KIND_PTX: ImageKind.PTX, _KIND_CUBIN: ImageKind.SASS}

# An entry's flags.
_LZ4 = 0x2000
_ZSTD = 0x8000  # this and _LZ4 name the compression
_COMPRESSED = _LZ4 | _ZSTD
_ARCH_SPECIFIC = 0x100000  # as sm_90a
_FAMILY_SPECIFIC = 0x200000  # as sm_100f

# Offsets in a cubin's ELF header.
_EI_ABIVERSION = 8
_E_TYPE = 16
_E_VERSION = 20
_ET_REL = b"\1\0"

_FIRST_SEARCH_WINDOW = 64  # the next fatbin nearly always follows at once
_LARGEST_SEARCH_WINDOW = 1 << 22
_LARGEST_INSPECTED_IMAGE = 32 << 20  # a larger image is assumed to have kernels
_LARGEST_POSSIBLE_IMAGE = 1 << 30
_WHAT = "device code"  # for errors

_CUBIN_KERNEL = re.compile(rb"\0\.text\.([^\0]+)")
_PTX_KERNEL = re.compile(rb"\.entry\s+([\w$]+)")
# Matches a function that PTX takes from elsewhere, except the functions that the driver provides.
_PTX_UNDEFINED_FUNCTION = re.compile(rb"\.extern\s+\.func\s+(?:\([^)]*\)\s*)?(?!vprintf|malloc|free|__assertfail)\w")
_COMPILER_RELEASE = re.compile(rb"Cuda compilation tools, release (\d+\.\d+)")


class _Entry(NamedTuple):
    image: Image
    offset: int  # of the image in the file
    stored_size: int
    size: int  # after decompression
    flags: int


class DeviceCode(NamedTuple):
    """What a binary's fatbins hold."""

    fatbins: tuple[Fatbin, ...]  # one record for each distinct set of images
    sizes: dict[str, int]  # the bytes that the images take in the file, by target, such as sm_90


def find(source: ByteSource, start: int, end: int, strict: bool = True) -> Iterator[int]:
    """Yield the offset of each fatbin between `start` and `end`.

    With `strict`, the region holds only fatbins, and a fatbin that overruns it is an error. Otherwise such a
    fatbin is taken for other data which happens to look like a header.
    """
    offset = start
    window = _FIRST_SEARCH_WINDOW
    while offset + HEADER_SIZE <= end:
        distance = source.read(offset, min(window, end - offset), _WHAT).find(START)
        if distance < 0:
            offset += window - len(START) + 1  # a header may straddle two windows
            window = min(window * 16, _LARGEST_SEARCH_WINDOW)
            continue
        offset += distance
        size = _size_of_fatbin(source, offset)
        if offset + size <= end:
            yield offset
            offset += size
            window = _FIRST_SEARCH_WINDOW
        elif strict:
            raise DamagedBinaryError(f"the fatbin at {offset:#x} runs past the end of its section")
        else:
            offset += len(START)


def read(source: ByteSource, offsets: Iterable[int], relocatable_offsets: Iterable[int] = ()) -> DeviceCode:
    """Return one record for each distinct set of images among these fatbins, and the images' sizes.

    Relocatable fatbins add their PTX to the fatbin that was linked from them. Those with only PTX stand for themselves.
    """
    fatbins, sizes = _read_distinct(source, offsets)
    relocatable, relocatable_sizes = _read_distinct(source, relocatable_offsets)
    parts = [part.images for part in relocatable]
    with_ptx = [replace(linked, images=with_ptx_of_parts(linked.images, parts)) for linked in fatbins]
    never_linked = [part for part in relocatable if is_only_ptx(part.images)]
    return DeviceCode((*with_ptx, *never_linked), dict(Counter(sizes) + Counter(relocatable_sizes)))


def is_only_ptx(images: Iterable[Image]) -> bool:
    """Return whether a fatbin has no machine code."""
    return all(image.kind == ImageKind.PTX for image in images)


def with_ptx_of_parts(images: tuple[Image, ...], parts: Iterable[tuple[Image, ...]]) -> tuple[Image, ...]:
    """Return a fatbin's images, and the PTX of the relocatable fatbins that it was linked from, if it was.

    Nothing in a fatbin names its parts, so they are taken to be those whose machine code is nearest to its own. That
    leaves out NVIDIA's device runtime, which has code for every GPU. The part whose PTX serves the fewest GPUs decides.
    """
    if any(image.kind == ImageKind.PTX for image in images):  # the linker writes only machine code
        return images
    candidates = [part for part in parts if _machine_code_targets(part) >= _machine_code_targets(images)]
    fewest_targets = min((len(_machine_code_targets(part)) for part in candidates), default=0)
    ptx_of_each_part = [
        [image for image in part if image.kind == ImageKind.PTX]
        for part in candidates
        if len(_machine_code_targets(part)) == fewest_targets
    ]
    if not ptx_of_each_part or not all(ptx_of_each_part):
        return images
    return (*images, *max(ptx_of_each_part, key=lambda ptx: min(image.sm for image in ptx)))


def _machine_code_targets(images: Iterable[Image]) -> set[str]:
    return {image.name for image in images if image.kind == ImageKind.SASS}


def _read_distinct(source: ByteSource, offsets: Iterable[int]) -> DeviceCode:
    """Return one record for each distinct set of images, and the images' sizes.

    For speed, a set that is known to have kernels is not inspected again. So as a rule only one image of each set is
    decompressed.
    """
    by_images: dict[tuple[Image, ...], Fatbin] = {}
    sizes: Counter[str] = Counter()
    for offset in offsets:
        entries = list(_entries(source, offset))
        if not entries:
            continue
        for entry in entries:
            sizes[entry.image.name] += entry.stored_size
        images = _distinct_images(entries)
        earlier = by_images.get(images)
        if earlier is None or not earlier.has_kernels:
            has_kernels, release = _inspect(source, entries)
            by_images[images] = Fatbin(images, has_kernels, release)
    return DeviceCode(tuple(by_images.values()), sizes)


def locate(source: ByteSource, offsets: Iterable[int]) -> Iterator[tuple[int, int, tuple[Image, ...]]]:
    """Yield the offset, size and images of each of these fatbins that has machine code or PTX."""
    for offset in offsets:
        images = _distinct_images(_entries(source, offset))
        if images:
            yield offset, _size_of_fatbin(source, offset), images


def images_in(source: ByteSource, offset: int) -> list[Image]:
    """Return the image of each entry of a fatbin that has machine code or PTX, in order."""
    return [entry.image for entry in _entries(source, offset)]


def kernel_names(source: ByteSource, offset: int) -> tuple[list[str], bool]:
    """Return the mangled names of a fatbin's kernels, and whether its code is relocatable.

    Relocatable code must be linked before it can be loaded. The largest cubin is read, or else the largest PTX.
    """
    entry = max(_entries(source, offset), key=lambda entry: (entry.image.kind == ImageKind.SASS, entry.size))
    content = _decompress(source, entry)
    if entry.image.kind == ImageKind.SASS:
        names = _CUBIN_KERNEL.findall(content)
        is_relocatable = content.startswith(_ET_REL, _E_TYPE)
    else:
        names = _PTX_KERNEL.findall(content)
        is_relocatable = _PTX_UNDEFINED_FUNCTION.search(content) is not None
    return [name.decode("utf-8", "replace") for name in dict.fromkeys(names)], is_relocatable


def _size_of_fatbin(source: ByteSource, offset: int) -> int:
    entries_size: int = source.unpack("<Q", offset + len(START), _WHAT)[0]
    return HEADER_SIZE + entries_size


def _distinct_images(entries: Iterable[_Entry]) -> tuple[Image, ...]:
    return tuple(dict.fromkeys(entry.image for entry in entries))


def _entries(source: ByteSource, fatbin_offset: int) -> Iterator[_Entry]:
    """Yield a fatbin's cubins and PTX. A big library has tens of thousands, so this loop calls no helper."""
    offset = fatbin_offset + HEADER_SIZE
    end = fatbin_offset + _size_of_fatbin(source, fatbin_offset)
    while offset < end:
        header = source.unpack(_ENTRY_HEADER, offset, _WHAT)
        kind, header_size, padded_size, compressed_size, isa_minor, isa_major, sm, flags, decompressed_size = header
        image_offset = offset + header_size
        offset = image_offset + padded_size
        if header_size < MIN_ENTRY_HEADER_SIZE or offset > end:
            raise DamagedBinaryError(f"the fatbin at {fatbin_offset:#x} has an entry of impossible size")
        if kind not in _IMAGE_KINDS:
            continue
        suffix = ""
        if flags & _ARCH_SPECIFIC:
            suffix = "a"
        elif flags & _FAMILY_SPECIFIC:
            suffix = "f"
        isa = f"{isa_major}.{isa_minor}" if kind == _KIND_PTX else ""
        image = Image(_IMAGE_KINDS[kind], sm, suffix, isa, bool(flags & _ZSTD))
        if flags & _COMPRESSED:
            yield _Entry(image, image_offset, min(compressed_size, padded_size), decompressed_size, flags)
        else:
            yield _Entry(image, image_offset, padded_size, padded_size, flags)


def _inspect(source: ByteSource, entries: list[_Entry]) -> tuple[bool, str]:
    """Return whether a fatbin has kernels, and the CUDA release that compiled it, or "" if none is recorded.

    The smallest cubin is the cheapest to read. But a kernel may be compiled for some architectures only, so if that
    cubin has none, the largest image is read too.
    """
    by_size = sorted(entries, key=lambda entry: entry.size)
    cubins = [entry for entry in by_size if entry.image.kind == ImageKind.SASS]
    cheapest = (cubins or by_size)[0]
    largest = by_size[-1]
    release = ""
    for entry in dict.fromkeys((cheapest, largest)):
        # A "hole" is an image that was left out of a temporary copy of the file because it is large.
        if entry.size > _LARGEST_INSPECTED_IMAGE or entry.offset in source.holes:
            return True, release
        content = _decompress(source, entry)
        if not release:
            release = cuda_release(content)
        # A cubin's code section, or a PTX kernel.
        kernel_marker = b"\0.text." if entry.image.kind == ImageKind.SASS else b".entry"
        if kernel_marker in content:
            return True, release
    return False, release


def _decompress(source: ByteSource, entry: _Entry) -> bytes:
    """Return an entry's image. The two codecs are slow to import, so that waits until one is needed."""
    stored = source.read(entry.offset, entry.stored_size, _WHAT)
    if not entry.flags & _COMPRESSED:
        return stored
    if entry.size > _LARGEST_POSSIBLE_IMAGE:
        raise DamagedBinaryError(f"its {entry.image.name} image at {entry.offset:#x} claims an impossible size")
    import cramjam
    import zstandard

    try:
        if entry.flags & _ZSTD:
            return zstandard.ZstdDecompressor().stream_reader(stored).read(entry.size)
        return bytes(cramjam.lz4.decompress_block(stored, output_len=entry.size))
    except (cramjam.DecompressionError, zstandard.ZstdError, ValueError):
        raise DamagedBinaryError(f"its {entry.image.name} image at {entry.offset:#x} cannot be decompressed") from None


def cuda_release(content: bytes) -> str:
    """Return the CUDA release that an image names as its compiler, or an empty string."""
    if match := _COMPILER_RELEASE.search(content):
        return match[1].decode()
    # Older cubins, of ABI version 7, keep it in e_version: 124 is CUDA 12.4.
    is_cubin = content.startswith(b"\x7fELF") and len(content) > _E_VERSION + 4
    if is_cubin and content[_EI_ABIVERSION] == 7 and content[_E_VERSION] >= 100:
        major, minor = divmod(content[_E_VERSION], 10)
        return f"{major}.{minor}"
    return ""
