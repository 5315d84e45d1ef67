"""Inspect and alter PE files without cuwheel's own code."""

import re
import struct

from tests.support.kit import run_checked

_CERTIFICATE_DIRECTORY_OFFSET = 168  # from the PE signature, in a 64-bit file
_WIN_CERT_REVISION_2_0 = 0x200
_WIN_CERT_TYPE_PKCS_SIGNED_DATA = 2


def imported_dlls(path):
    """Return the names of the DLLs that a file imports, as objdump lists them."""
    return re.findall(r"DLL Name: (.+)", run_checked("objdump", "-p", path))


def with_fake_signature(content):
    """Return the file with a certificate table where signtool puts it. Nothing here reads the certificate itself."""
    certificate = b"certificate here"
    table_size = 8 + len(certificate)
    table = struct.pack("<IHH", table_size, _WIN_CERT_REVISION_2_0, _WIN_CERT_TYPE_PKCS_SIGNED_DATA) + certificate
    padded = bytearray(content + bytes(-len(content) % 8))
    directory_offset = padded.index(b"PE\0\0") + _CERTIFICATE_DIRECTORY_OFFSET
    struct.pack_into("<II", padded, directory_offset, len(padded), table_size)
    return bytes(padded + table)
