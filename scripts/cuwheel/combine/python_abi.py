"""Refuse to tag a wheel `py3-none` if anything in it depends on the version of Python.

A part is one of the wheels that are joined. A `Binary` is what was read from one of its ELF or PE files.

A wheel's `facts` are what was read from it: its metadata, its binaries' links and symbols, and its Python imports.
"""

import re

from cuwheel.analysis import python_symbols
from cuwheel.binary.facts import Binary
from cuwheel.combine.parts import InputWheel
from cuwheel.errors import InputError

_PYTHON_LIBRARY = re.compile(r"(lib)?(python3|pypy3|torch_python)", re.IGNORECASE)
_NAME_FOR_ONE_PYTHON = re.compile(r"\.(cpython-3|cp3|pypy3)[^/]*\.(so|pyd)$")
_BYTECODE_WITHOUT_SOURCE = re.compile(r"(?!(.*/)?__pycache__/).*\.pyc")


def require_no_python_abi(part: InputWheel) -> None:
    """Raise InputError, naming the first file that another Python could not use."""
    if not part.name.platform.startswith(("linux", "manylinux", "musllinux", "win", "any")):
        raise InputError(f"{part} cannot be tagged py3-none: cuwheel reads only the binaries of Linux and Windows")
    for member in part.archive.members:
        reason = ""
        if member in part.facts.binaries:
            reason = _find_use_of_python(part.facts.binaries[member])
        if _NAME_FOR_ONE_PYTHON.search(member) or _BYTECODE_WITHOUT_SOURCE.fullmatch(member):
            reason = reason or "is imported by one version of Python only"
        if reason:
            raise InputError(f"{part} cannot be tagged py3-none: {member} {reason}")


def _find_use_of_python(binary: Binary) -> str:
    """Return how a binary uses Python's C interface, or an empty string."""
    if binary.defects:
        return "is damaged, so its imports are not known"
    if imports := python_symbols.list_imports(binary):
        return f"imports {imports[0]}"
    for name in binary.all_needs:
        if _PYTHON_LIBRARY.match(name):
            return f"links {name}"
    if any(name.startswith(("PyInit_", "PyModExport_")) for name in binary.exported_names):
        return "is an extension module"
    return ""
