"""Recognise the calls that load a library."""

import re
from dataclasses import replace

from cuwheel.importscan import script
from cuwheel.importscan.script import Step
from cuwheel.importscan.values import Value, merge

OPENERS = ("CDLL", "PyDLL", "WinDLL", "LoadLibrary", "OleDLL", "dlopen", "load_library", "ExtensionFileLoader")
_FLAGLESS, _FLAGGED = ("LoadLibraryA", "LoadLibraryW"), ("LoadLibraryExA", "LoadLibraryExW")
ADDERS = ("add_dll_directory", "AddDllDirectory", "SetDllDirectoryA", "SetDllDirectoryW")
LOAD_WORDS = (*OPENERS, *_FLAGLESS, *_FLAGGED, *ADDERS, "load_nvidia_dynamic_lib")
_ON_PATH = {script.PATH, script.CUDA_PATH, script.PREFIX, "bin", "x64"}
_LIBRARY_FILE = re.compile(r"\.so\b|\.dll\b|\.pyd\b|^lib\w.*\*", re.IGNORECASE)
_STEM = re.compile(r"\w[\w+-]*")


def loading_step(function: str, arguments: list[Value], mode: Value, source: str) -> Step | None:
    """The step for a call to one of LOAD_WORDS."""
    target = merge(arguments if function in ("load_library", "ExtensionFileLoader") else arguments[:1])
    parts = _parts(target)
    if function == "load_nvidia_dynamic_lib":
        return Step(script.FIND, parts if parts and not target.computed else ("*",), source=source)
    if function in ADDERS:
        return Step(script.ADD_DIRECTORY, hints=parts, source=source)
    shared = "RTLD_GLOBAL" in mode.texts
    files = tuple(part for part in parts if _LIBRARY_FILE.search(part))
    if files and not target.computed and parts == target.texts and len(arguments) < 2 + (function != "load_library"):
        return Step(script.SEARCH, files, shared=shared, source=source)
    if not files:  # a helper adds the suffix: load_library(find("_C"))
        files = tuple(f"{prefix}{part}.*" for part in parts if _STEM.fullmatch(part) for prefix in ("", "lib"))
    hints = tuple(part for part in parts if part not in files)
    return Step(script.OPEN, files, hints, shared, source=source) if files else None


def windows_step(function: str, arguments: list[Value], keywords: dict[str, Value], source: str) -> Step | None:
    """The same on Windows, where `.dll` may be left out and flags choose the search."""
    flags = Value.of(0) if function in _FLAGLESS else keywords.get("winmode", Value())
    if function in _FLAGGED:
        flags, arguments = merge(arguments[2:]) if len(arguments) != 3 else arguments[2], arguments[:1]
    name = arguments[0].constant if arguments and function.endswith(("DLL", "Library", *_FLAGLESS, *_FLAGGED)) else None
    if isinstance(name, str) and _STEM.fullmatch(name):
        arguments = [Value.of(f"{name}.dll")]
    step = loading_step(function, arguments, Value(), source)
    if step is None or step.kind not in (script.OPEN, script.SEARCH):
        return step
    if _ON_PATH.issuperset(step.hints) and {script.PATH, script.CUDA_PATH} & set(step.hints):
        names = tuple(name.replace(".*", ".dll") for name in step.names)
        return Step(script.SEARCH, names, certain=False, source=source, winmode=0)
    return replace(step, winmode=flags.constant) if isinstance(flags.constant, int) else step


def path_step(value: Value, source: str) -> Step:
    """For a new value of PATH. What comes first in it tells at which end the folders go."""
    entries = (entry for text in value.texts for entry in text.split(";") if entry != "*" or ";" not in text)
    parts = _parts(Value(tuple(entries)))
    kind = script.APPEND_PATH if parts[:1] == (script.PATH,) else script.PREPEND_PATH
    return Step(kind, hints=tuple(part for part in parts if part != script.PATH), source=source)


def _parts(value: Value) -> tuple[str, ...]:
    return tuple(dict.fromkeys(part for text in value.texts for part in re.split(r"[\\/]+", text) if part))
