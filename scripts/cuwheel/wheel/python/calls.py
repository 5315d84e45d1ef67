"""Recognise the calls that load a library."""

import re

from cuwheel.wheel.python import script
from cuwheel.wheel.python.script import Step
from cuwheel.wheel.python.values import Value, merge

OPENERS = ("CDLL", "PyDLL", "WinDLL", "LoadLibrary", "LoadLibraryExW", "dlopen", "load_library", "ExtensionFileLoader")
LOAD_WORDS = (*OPENERS, "load_nvidia_dynamic_lib", "add_dll_directory")
_LIBRARY_FILE = re.compile(r"\.so\b|\.dll\b|\.pyd\b|^lib\w.*\*", re.IGNORECASE)
_STEM = re.compile(r"\w[\w+-]*")


def loading_step(function: str, arguments: list[Value], mode: Value, source: str) -> Step | None:
    """The step for a call to one of LOAD_WORDS."""
    target = merge(arguments if function in ("load_library", "ExtensionFileLoader") else arguments[:1])
    parts = tuple(dict.fromkeys(part for text in target.texts for part in re.split(r"[\\/]+", text) if part))
    if function == "load_nvidia_dynamic_lib":
        return Step(script.FIND, parts if parts and not target.computed else ("*",), source=source)
    if function == "add_dll_directory":
        return Step(script.ADD_DIRECTORY, hints=parts, source=source)
    shared = "RTLD_GLOBAL" in mode.texts
    files = tuple(part for part in parts if _LIBRARY_FILE.search(part))
    if files and not target.computed and parts == target.texts and len(arguments) < 2 + (function != "load_library"):
        return Step(script.SEARCH, files, shared=shared, source=source)
    if not files:  # a helper adds the suffix: load_library(find("_C"))
        files = tuple(f"{prefix}{part}.*" for part in parts if _STEM.fullmatch(part) for prefix in ("", "lib"))
    hints = tuple(part for part in parts if part not in files)
    return Step(script.OPEN, files, hints, shared, source=source) if files else None
