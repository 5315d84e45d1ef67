"""Make a forwarder, and verify it with a reader that did not write it: pyelftools for ELF, and pefile for PE.

A forwarder is a library with no code that stands in for another, its target. On Linux it only links the target, since
`dlsym` and the loader search a library's dependencies too. On Windows each of its exports is forwarded to the target.

A `File` is a binary of the wheel. Its `member` is its path in the wheel, and its `path` is where it is installed.
"""

import io
import posixpath

from elftools.elf.elffile import ELFFile

from cuwheel.binary import forwarder_dll, stub
from cuwheel.binary.facts import Binary, BinaryFormat
from cuwheel.errors import StepError
from cuwheel.loader.site import File, install_location
from cuwheel.util import optional_deps
from cuwheel.wrap.wrapper_spec import ORDINAL_PREFIX

MACHINES = ("x86_64", "aarch64")  # the CPUs for which a forwarder can be written
_ELF_MACHINES = {"x86_64": "EM_X86_64", "aarch64": "EM_AARCH64"}


def make_forwarder(member: str, target: File) -> bytes:
    """Return the content of a forwarder at the path `member` of the wheel. A DLL must be in its target's folder.

    Raise StepError, the error for an edit that cannot be made safely, if the forwarder does not lead to its target.
    """
    name = posixpath.basename(member)
    machine = target.binary.machine
    if target.binary.format == BinaryFormat.PE:
        optional_deps.require("lief", "lief")  # pefile is installed along with LIEF
        from cuwheel.wrap.verify_forwarder_dll import forwards_to

        exports = _forwardable_exports(target.binary)
        content = forwarder_dll.library(name, target=target.name, exports=exports, machine=machine)
        is_right = forwards_to(content, target=target.name, exports=exports, machine=machine)
    else:
        folder = posixpath.dirname(install_location(member))
        needed = target.name
        if folder != target.folder:  # the two may have one file name, by which the loader would find the forwarder
            needed = f"$ORIGIN/{posixpath.relpath(target.path, folder)}"
        content = stub.forwarder(needed, machine=machine)
        is_right = _elf_leads_to(content, target, folder)
    if not is_right:
        raise StepError(f"the forwarder {member} does not lead to {target.member}, so nothing was written")
    return content


def _forwardable_exports(dll: Binary) -> set[str]:
    """Return a DLL's exports that have a name. Windows would take a dot in a name for the end of the DLL's."""
    return {name for name in dll.exported_names if not name.startswith(ORDINAL_PREFIX) and "." not in name}


def _elf_leads_to(content: bytes, target: File, folder: str) -> bool:
    """Return whether the one library that an ELF file in `folder` links is the target, and it hides no symbol."""
    file = ELFFile(io.BytesIO(content))
    (dynamic,) = file.iter_segments("PT_DYNAMIC")
    tags = list(dynamic.iter_tags())  # type: ignore[attr-defined]
    needs = [tag.needed for tag in tags if tag.entry.d_tag == "DT_NEEDED"]
    search_path = [tag.rpath for tag in tags if tag.entry.d_tag == "DT_RPATH"]
    symbols = [symbol.name for symbol in dynamic.iter_symbols() if symbol.name]  # type: ignore[attr-defined]
    if len(needs) != 1 or search_path != ["$ORIGIN"] or symbols:
        return False
    found = posixpath.normpath(posixpath.join(folder, needs[0].removeprefix("$ORIGIN/")))
    return found == target.path and file["e_machine"] == _ELF_MACHINES[target.binary.machine]
