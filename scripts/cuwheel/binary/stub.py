"""Write a shared library to link against, with no compiler: every function returns one number."""

import struct
from collections.abc import Sequence

_MACHINES = {"x86_64": 62, "aarch64": 183}
_HEADER, _SEGMENT, _SYMBOL = (
    struct.Struct("<4sBBB9xHHIQQQIHHHHHH"),
    struct.Struct("<IIQQQQQQ"),
    struct.Struct("<IBBHQQ"),
)
_SECTION, _TAG = struct.Struct("<IIQQQQIIQQ"), struct.Struct("<QQ")
_NAMES = (".hash", ".dynsym", ".dynstr", ".text", ".dynamic", ".shstrtab")
_DYNSYM, _DYNSTR, _TEXT = 2, 3, 4  # their numbers
_PAGE, _FUNCTION = 0x10000, 0x12


def library(soname: str, functions: Sequence[str], machine: str, status: int) -> bytes:
    code = (
        struct.pack("<BIB", 0xB8, status, 0xC3)
        if machine == "x86_64"
        else struct.pack("<II", 0x52800000 | status << 5, 0xD65F03C0)
    )
    strings, offsets = _table([soname, *functions])
    titles, title_offsets = _table(_NAMES)
    count = len(functions) + 1
    chain = struct.pack(f"<III{count}I", 1, count, count - 1, 0, *range(count - 1))  # one bucket holds them all
    sizes = [len(chain), count * _SYMBOL.size, len(strings), len(code), 7 * _TAG.size, len(titles)]
    starts = [_HEADER.size + 4 * _SEGMENT.size]
    for size in sizes:
        starts.append(-(-(starts[-1] + size) // 16) * 16)
    hashed, symbols, names, text, dynamic, _, sections = starts
    tags = ((14, offsets[0]), (4, hashed), (6, symbols), (5, names), (10, len(strings)), (11, _SYMBOL.size), (0, 0))
    contents = [
        chain,
        bytes(_SYMBOL.size) + b"".join(_SYMBOL.pack(at, _FUNCTION, 0, _TEXT, text, len(code)) for at in offsets[1:]),
        strings,
        code,
        b"".join(_TAG.pack(*tag) for tag in tags),
        titles,
    ]
    image = bytearray(
        _HEADER.pack(
            b"\x7fELF",
            2,
            1,
            1,
            3,
            _MACHINES[machine],
            1,
            0,
            _HEADER.size,
            sections,
            0,
            _HEADER.size,
            _SEGMENT.size,
            4,
            _SECTION.size,
            7,
            6,
        )
    )
    writable = (dynamic, dynamic + _PAGE, dynamic + _PAGE, sizes[4], sizes[4])
    image += _SEGMENT.pack(1, 5, 0, 0, 0, dynamic, dynamic, _PAGE) + _SEGMENT.pack(1, 6, *writable, _PAGE)
    image += _SEGMENT.pack(2, 6, *writable, 8) + _SEGMENT.pack(0x6474E551, 6, 0, 0, 0, 0, 0, 16)
    for start, content in zip(starts, [*contents, bytes(_SECTION.size)], strict=True):
        image += bytes(start - len(image)) + content
    # For each section: its type, flags, link, info and entry size.
    kinds = (
        (5, 2, _DYNSYM, 0, 4),
        (11, 2, _DYNSTR, 1, 24),
        (3, 2, 0, 0, 0),
        (1, 6, 0, 0, 0),
        (6, 3, _DYNSTR, 0, 16),
        (3, 0, 0, 0, 0),
    )
    for title, start, size, (kind, flags, link, info, entry) in zip(title_offsets, starts, sizes, kinds, strict=False):
        address = start + _PAGE * (flags & 1) if flags else 0
        image += _SECTION.pack(title, kind, flags, address, start, size, link, info, 8, entry)
    return bytes(image)


def _table(texts: Sequence[str]) -> tuple[bytes, list[int]]:
    """A string table, and where each text starts in it."""
    table, offsets = bytearray(1), []
    for text in texts:
        offsets.append(len(table))
        table += text.encode() + b"\0"
    return bytes(table), offsets
