"""Add a requirement on NumPy to a wheel whose extension modules use NumPy's C API without declaring it.

Such a module imports NumPy when it loads. Its author seldom notices, because NumPy is installed where it was built.

A wheel's `listing` has its name, version, requirements and file names.
"""

from packaging.utils import canonicalize_name

from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.facts import WheelFacts

_NUMPY = "numpy"
# Texts that NumPy's import_array() compiles into a module. pybind11 imports NumPy only on use, and has neither.
_TEXT_OF_ANY_NUMPY = b"_ARRAY_API is not PyCapsule object"
_TEXT_OF_NUMPY_2 = b"numpy._core._multiarray_umath"


def undeclared_requirement(archive: WheelArchive, wheel: WheelFacts) -> str:
    """Return the requirement to add, or an empty string. Add none if NumPy is declared, even only under an extra."""
    declared = {canonicalize_name(requirement.name) for requirement in wheel.listing.requirements}
    if _NUMPY in declared:
        return ""
    extension_paths = wheel.script.extensions.values()  # `script` is the outline of the wheel's Python modules
    texts_by_module = [_texts_in(archive, member) for member in extension_paths]
    texts_by_module = [texts for texts in texts_by_module if _TEXT_OF_ANY_NUMPY in texts]
    if not texts_by_module:
        return ""
    if all(_TEXT_OF_NUMPY_2 in texts for texts in texts_by_module):
        return _NUMPY
    return f"{_NUMPY}<2"  # NumPy 2 refuses a module that was built against NumPy 1


def _texts_in(archive: WheelArchive, member: str) -> set[bytes]:
    """Return which of the two marker texts a binary holds."""
    found = set()
    tail = b""  # the end of the previous chunk, since a text may straddle two chunks
    for chunk in archive.chunks(member):
        window = tail + chunk
        found |= {text for text in (_TEXT_OF_ANY_NUMPY, _TEXT_OF_NUMPY_2) if text in window}
        tail = window[-len(_TEXT_OF_ANY_NUMPY) :]
    return found
