"""Find the symbols that a binary imports from CPython, and that the stable ABI (`abi3`) does not promise.

A Python is given by its minor version: 12 for 3.12. A binary's `imports` are groups of symbol names, each with the
`library` that must supply them, if the binary says which.
"""

from cuwheel.binary.facts import Binary, BinaryFormat
from cuwheel.catalog import python_abi
from cuwheel.catalog.versions import PythonVersion
from cuwheel.wheel.listing import WheelListing
from cuwheel.wheel.name import parse_name
from cuwheel.wheel.target import allows_python


def oldest_abi3_minor(filename: str) -> int | None:
    """Return 10 for a wheel that is tagged `cp310-abi3`, and None for one that is not for the stable ABI."""
    abi3_tags = [tag for tag in parse_name(filename).tags if tag.abi == "abi3" and tag.interpreter.startswith("cp")]
    pythons = [PythonVersion.parse(tag.interpreter) for tag in abi3_tags]
    return min((python.minor for python in pythons if python and not python.free_threaded), default=None)


def list_admitted_minors(listing: WheelListing) -> list[int]:
    """Return the known Pythons that both Requires-Python and a tag such as `py3` or `cp312` allow."""
    interpreters = {tag.interpreter for tag in parse_name(listing.filename).tags}
    minors = [minor for minor in python_abi.known_minors() if interpreters & {"py3", f"py3{minor}", f"cp3{minor}"}]
    return [minor for minor in minors if allows_python(listing.requires_python, f"3.{minor}")]


def list_imports(binary: Binary) -> list[str]:
    """Return what a binary cannot load without, of CPython's symbols on Linux or of python3.dll's on Windows."""
    if binary.format == BinaryFormat.PE:
        groups = [group for group in binary.imports if group.library.lower() == "python3.dll"]
    else:
        groups = [group for group in binary.imports if not group.weak and not group.library]
    names = (name for group in groups for name in group.names if name.startswith(("Py", "_Py")))
    # `exporting_minors` lists the Pythons that export a symbol, and is None for a name that is not CPython's.
    return sorted(name for name in names if python_abi.exporting_minors(name) is not None)


def list_unstable_imports(binary: Binary) -> list[str]:
    """Return those of its imports that are in no version of the stable ABI."""
    return [name for name in list_imports(binary) if python_abi.joined_stable_abi(name) is None]
