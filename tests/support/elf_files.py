"""Alter ELF files without cuwheel's own code, and make fake GPU code to put in them.

GPU code comes in a container, the fatbin. Each of its entries holds an image: the code for one GPU architecture, as a
cubin (machine code) or as PTX (intermediate code).
"""

import struct

# The kinds of a fatbin's entry, and its flags for compression.
IMAGE_KIND_PTX = 1
IMAGE_KIND_CUBIN = 2
LZ4_FLAG = 0x2000
ZSTD_FLAG = 0x8000

_FATBIN_START = bytes.fromhex("50ed55ba01001000")  # the magic number, the version and the size of the header
_ENTRY_HEADER = struct.Struct("<H2xIQI4xHHI8xQ8xQ")
_E_SHOFF = 40  # the offsets of fields in the ELF header
_E_SHNUM = 60  # e_shstrndx follows it


def without_section_headers(content):
    """Return a 64-bit ELF file whose header names no section headers, as `sstrip` leaves it."""
    stripped = bytearray(content)
    struct.pack_into("<Q", stripped, _E_SHOFF, 0)
    struct.pack_into("<HH", stripped, _E_SHNUM, 0, 0)
    return bytes(stripped)


def make_fatbin_for(kind, image, flags=0, decompressed_size=0, sm=90):
    """Return a fatbin with one image for the architecture `sm`. Its header claims PTX version 8.0."""
    isa_major = 8
    isa_minor = 0
    size = len(image)
    header = _ENTRY_HEADER.pack(
        kind, _ENTRY_HEADER.size, size, size, isa_minor, isa_major, sm, flags, decompressed_size
    )
    return _FATBIN_START + struct.pack("<Q", len(header) + size) + header + image


def source_that_embeds(fatbin):
    """Return C code that puts these bytes where nvcc puts device code."""
    values = ", ".join(str(byte) for byte in fatbin)
    return f'__attribute__((section(".nv_fatbin"), used, aligned(8))) const unsigned char fatbin[] = {{{values}}};'
