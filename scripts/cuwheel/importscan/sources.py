"""Find the Python modules in a wheel, and read their source with bounded memory.

A "member" is a file's path inside the wheel.
"""

import re
from collections.abc import Collection

from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.listing import installed_path

_MAX_MODULE_BYTES = 64 << 20
_PYTHON_MODULE_PATH = re.compile(r"(?P<module>(?:\w+/)*\w+)\.py")
_EXTENSION_MODULE_PATH = re.compile(
    r"(?P<module>(?:\w+/)*\w+)(?:\.(?:cpython-[\w-]+|cp\d[\w-]+|abi3[\w-]*))?\.(?:so|(?i:pyd))"
)


class ModuleSources:
    """The source of each Python module of a wheel."""

    def __init__(self, archive: WheelArchive) -> None:
        self.members = _members_by_module(_PYTHON_MODULE_PATH, archive.members)  # dotted name -> the wheel's member
        self._archive = archive

    def is_package(self, module: str) -> bool:
        """Return whether a module's file is an `__init__.py`."""
        return self.members[module].endswith("/__init__.py")

    def read(self, module: str) -> bytes:
        """Return a module's source, or empty bytes if it is huge."""
        member = self.members[module]
        if self._archive.members[member].file_size > _MAX_MODULE_BYTES:
            return b""
        return self._archive.read(member)


def find_extension_modules(binaries: Collection[str]) -> dict[str, str]:
    """Return the binaries that Python could import, by dotted name."""
    return _members_by_module(_EXTENSION_MODULE_PATH, binaries)


def _members_by_module(path_pattern: re.Pattern[str], members: Collection[str]) -> dict[str, str]:
    members_by_module = {}
    for member in members:
        if not member.lower().endswith((".py", ".so", ".pyd")):  # much quicker than the pattern
            continue
        if match := path_pattern.fullmatch(installed_path(member)):
            module = match["module"].removesuffix("/__init__").replace("/", ".")
            members_by_module[module] = member
    return members_by_module
