"""Read CUDA device code that lies in a file of its own, which a program hands to the driver at run time.

Such a file is a cubin (an ELF file of machine code for one GPU architecture), PTX (portable assembly, as text), or a
fatbin (a container of both). NVIDIA does not document a cubin's header. The fields here are from ptxas' output. An
`Image` is the code for one architecture, whose number is `sm`: 90 for sm_90. SASS is machine code.
"""

import io
import re
import struct

from cuwheel.binary import fatbin
from cuwheel.binary.elf import constants as elf
from cuwheel.binary.facts import Fatbin, Image, ImageKind
from cuwheel.binary.source import ByteSource, DamagedBinaryError

SUFFIXES = (".fatbin", ".cubin", ".ptx")
START_SIZE = 20  # how many bytes `starts_like_one` needs to recognise a fatbin or a cubin

_CUBIN_HEADER = struct.Struct("<8xB9xH28xI")  # EI_ABIVERSION, e_machine and e_flags
_OFFSET_OF_MACHINE = 18
_FIRST_ABI_WITH_SM_IN_SECOND_BYTE = 8
_OLD_ARCH_SPECIFIC_FLAG = 0x800  # in e_flags, for a target such as sm_90a, which runs on that GPU alone
_CUBIN_TARGET = re.compile(rb"-arch sm_\d+([af])")  # in the note that newer cubins have, with ptxas' command line
_PTX_HEADER = re.compile(rb"(?m)^\.version\s+(?P<isa>\d+\.\d+)[^\n]*\s+\.target\s+sm_(?P<sm>\d{2,3})(?P<suffix>[af]?)")
_LONGEST_PTX_PREAMBLE = 1 << 14  # how many bytes of comments may stand before the header


def starts_like_one(start: bytes) -> bool:
    """Return whether a file that starts with these bytes is a fatbin or a cubin."""
    machine = int.from_bytes(start[_OFFSET_OF_MACHINE:START_SIZE], "little")
    return start.startswith(fatbin.START) or (start.startswith(elf.MAGIC) and machine == elf.EM_CUDA)


def read(content: bytes) -> tuple[Fatbin, ...]:
    """Return a file's device code, with a cubin or PTX as a fatbin of one image. Return () if it is unreadable."""
    if content.startswith(fatbin.START):
        source = ByteSource(io.BytesIO(content))
        try:
            return fatbin.read(source, fatbin.find(source, 0, len(content))).fatbins
        except DamagedBinaryError:
            return ()
    # A Fatbin's second field says whether it has kernels. `.text.NAME` in a cubin and `.entry` in PTX are the signs.
    if starts_like_one(content) and len(content) >= _CUBIN_HEADER.size:
        return (Fatbin((_image_of_cubin(content),), b"\0.text." in content, fatbin.cuda_release(content)),)
    if header := _PTX_HEADER.search(content, 0, _LONGEST_PTX_PREAMBLE):
        image = Image(ImageKind.PTX, int(header["sm"]), header["suffix"].decode(), header["isa"].decode())
        return (Fatbin((image,), b".entry" in content, fatbin.cuda_release(content[: header.start()])),)
    return ()


def _image_of_cubin(content: bytes) -> Image:
    abi_version, _, flags = _CUBIN_HEADER.unpack_from(content)
    if abi_version < _FIRST_ABI_WITH_SM_IN_SECOND_BYTE:
        suffix = "a" if flags & _OLD_ARCH_SPECIFIC_FLAG else ""
        return Image(ImageKind.SASS, flags & 0xFF, suffix)
    target = _CUBIN_TARGET.search(content)
    suffix = target[1].decode() if target else ""
    return Image(ImageKind.SASS, flags >> 8 & 0xFF, suffix)
