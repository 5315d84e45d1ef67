"""Write and read fatbins without cuwheel's own code, and put them into binaries.

A fatbin is a container of "images", each the machine code (`sm_80`) or PTX (`compute_80`) of some kernels for one GPU.
"""

import random
import re
import struct

import cramjam
import zstandard

from tests.support import dlls
from tests.support.kit import compile_library

LZ4_FLAG = 0x2000
ZSTD_FLAG = 0x8000
MAGIC = struct.pack("<IHH", 0xBA55ED50, 1, 16)
_SUFFIX_FLAGS = {"": 0, "a": 0x100000, "f": 0x200000}
_ENTRY = struct.Struct("<HHIQI4xHHI8xQ8xQ")  # the header of one image in a fatbin
_ROOM = 1 << 17  # the bytes that a compiled binary keeps free for fatbins
_MARK = b"ROOM FOR FATBINS"  # shows where that room starts
_ARRAY = '__attribute__((used, aligned(8), section("{}"))) const char fatbins[{}] = "{}";'


def code(name, lines=600):
    """Return an image that has a kernel and compresses well, as CUDA 12.6 might have compiled it."""
    start = f"Cuda compilation tools, release 12.6\0.text.k .entry k {name}\n"
    rng = random.Random(name)  # images that are alike would take no room in a zip, and so could not get smaller
    text = start + "".join(f"add.s32 %r{rng.randrange(99)}, %r{rng.randrange(9)};\n" for _ in range(lines))
    return text.encode() + bytes(-len(text) % 8)


def fatbin_entry(name, image=None, compression=LZ4_FLAG, kind=None, flags=0x11):
    """Return an entry, which is an image with its header, for a target such as `sm_90a` or `compute_80`.

    `kind` is the header's number for the form of the code, by default 1 for PTX and 2 for machine code. `flags` are
    the header's flags besides those for the compression and the suffix.
    """
    prefix, sm, suffix = re.fullmatch(r"(sm|compute)_(\d+)([af]?)", name).groups()
    image = code(name) if image is None else image
    stored = image
    if compression == LZ4_FLAG:
        stored = bytes(cramjam.lz4.compress_block(image, store_size=False))
    elif compression == ZSTD_FLAG:
        stored = zstandard.compress(image, 1)
    padded = stored + bytes(-len(stored) % 8)
    kind = kind or {"compute": 1, "sm": 2}[prefix]
    flags |= compression | _SUFFIX_FLAGS[suffix]
    stored_size, size = (len(stored), len(image)) if compression else (0, 0)
    # 0x101 is the header's version, and 5 and 8 say that any PTX is of version 8.5.
    return _ENTRY.pack(kind, 0x101, _ENTRY.size, len(padded), stored_size, 5, 8, int(sm), flags, size) + padded


def fatbin(*entries):
    """Return a fatbin. Each entry is its bytes, or a target's name."""
    content = b"".join(fatbin_entry(item) if isinstance(item, str) else item for item in entries)
    return MAGIC + struct.pack("<Q", len(content)) + content


def unpack(binary):
    """Return each fatbin in a file by its offset, as a list of the name and the bytes of each image."""
    fatbins = {}
    end = 0
    while (start := binary.find(MAGIC, end)) >= 0:
        offset = start + 16
        end = offset + struct.unpack_from("<Q", binary, start + 8)[0]
        fatbins[start] = []
        while offset < end:
            kind, _, header_size, padded_size, stored_size, _, _, sm, flags, size = _ENTRY.unpack_from(binary, offset)
            image = binary[offset + header_size : offset + header_size + padded_size]
            if flags & LZ4_FLAG:
                image = bytes(cramjam.lz4.decompress_block(image[:stored_size], output_len=size))
            elif flags & ZSTD_FLAG:
                image = zstandard.decompress(image[:stored_size], size)
            suffix = "".join(letter for letter, flag in _SUFFIX_FLAGS.items() if flags & flag)
            fatbins[start].append((f"{'compute' if kind == 1 else 'sm'}_{sm}{suffix}", image))
            offset += header_size + padded_size
    return fatbins


def names(binary):
    """Return the targets of each fatbin in a file, as one string such as "sm_80 compute_80"."""
    return [" ".join(name for name, _ in images) for images in unpack(binary).values()]


def elf_with_fatbins(*fatbins, soname="libdemo.so", code="", **options):
    """Return an ELF library whose section for device code holds these fatbins. Options go to `compile_library`."""
    return _fill(
        compile_library(soname, code=_ARRAY.format(".nv_fatbin", _ROOM, _MARK.decode()) + code, **options), fatbins
    )


def dll_with_fatbins(*fatbins, flags=()):
    """Return a DLL whose section for device code holds these fatbins. `flags` go to the linker."""
    return _fill(
        dlls.compile_dll("demo.dll", code=_ARRAY.format(".nv_fatb", _ROOM, _MARK.decode()), flags=flags), fatbins
    )


def _fill(binary, fatbins):
    content = b"".join(fatbins)
    assert len(content) <= _ROOM
    start = binary.index(_MARK)
    return binary[:start] + content.ljust(_ROOM, b"\0") + binary[start + _ROOM :]
