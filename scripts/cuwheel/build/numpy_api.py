"""Require NumPy for a wheel whose extension modules use its C API, and that does not say so.

Such a module imports NumPy as it loads. Its author seldom notices, as NumPy is there wherever it was built.
"""

from packaging.utils import canonicalize_name

from cuwheel.wheel.archive import Archive
from cuwheel.wheel.facts import WheelFacts

_NUMPY = "numpy"
# Texts that NumPy's import_array() compiles into a module. pybind11 imports NumPy only on use, and has neither.
_TEXT_OF_ANY_NUMPY = b"_ARRAY_API is not PyCapsule object"
_TEXT_OF_NUMPY_2 = b"numpy._core._multiarray_umath"


def undeclared_requirement(archive: Archive, wheel: WheelFacts) -> str:
    """Return the requirement to add, or an empty string. One that the author put under an extra is left there."""
    declared = {canonicalize_name(requirement.name) for requirement in wheel.listing.requirements}
    if _NUMPY in declared:
        return ""
    texts_by_module = [_texts_in(archive, member) for member in wheel.script.extensions.values()]
    texts_by_module = [texts for texts in texts_by_module if _TEXT_OF_ANY_NUMPY in texts]
    if not texts_by_module:
        return ""
    if all(_TEXT_OF_NUMPY_2 in texts for texts in texts_by_module):
        return _NUMPY
    return f"{_NUMPY}<2"  # NumPy 2 refuses a module that was built against NumPy 1


def _texts_in(archive: Archive, member: str) -> set[bytes]:
    """Return which of the two texts a binary holds. It is read in chunks, and a text may lie across two."""
    found = set()
    tail = b""
    for chunk in archive.chunks(member):
        window = tail + chunk
        found |= {text for text in (_TEXT_OF_ANY_NUMPY, _TEXT_OF_NUMPY_2) if text in window}
        tail = window[-len(_TEXT_OF_ANY_NUMPY) :]
    return found
