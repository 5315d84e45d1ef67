"""Find the texts that show how a binary gets at NumPy's C API.

A binary links nothing of NumPy. It imports one of NumPy's modules by name, and takes a table of functions from it.
"""

from collections.abc import Iterable

from cuwheel.binary.facts import Symbols
from cuwheel.binary.source import ByteSource

PACKAGE_OF_NUMPY_2 = "numpy._core"  # code that knows NumPy 2 tries this name, and then the old one
MODULE_OF_NUMPY_1 = "numpy.core._multiarray_umath"  # what import_array() imports since NumPy 1.16
OLDER_MODULE = "numpy.core.multiarray"  # what it imported before, and what pybind11 did until 2.12
ARRAY_TABLE = "_ARRAY_API"
UFUNC_TABLE = "_UFUNC_API"
IMPORT_ARRAY_ERROR = "_ARRAY_API is not PyCapsule object"  # only NumPy's own import_array() has it

_TEXTS = (PACKAGE_OF_NUMPY_2, MODULE_OF_NUMPY_1, OLDER_MODULE, ARRAY_TABLE, UFUNC_TABLE, IMPORT_ARRAY_ERROR)
_OVERLAP = max(map(len, _TEXTS))  # a text may straddle two chunks
_CHUNK_SIZE = 1 << 22


def find(source: ByteSource, regions: Iterable[tuple[int, int]], imports: Iterable[Symbols]) -> tuple[str, ...]:
    """Return the texts that lie in these regions of constants. A binary that imports no module is not searched.

    Each region is a start and an end offset in `source`, the binary's file. `imports` are its imported symbols, in
    groups whose `text` has one name a line.
    """
    if not any("PyImport_Import" in group.text for group in imports):
        return ()
    found: set[str] = set()
    for start, end in regions:
        for offset in range(start, end, _CHUNK_SIZE):
            chunk = source.read(offset, min(_CHUNK_SIZE + _OVERLAP, end - offset), "constants")
            found.update(text for text in _TEXTS if text.encode() in chunk)
    return tuple(sorted(found))
