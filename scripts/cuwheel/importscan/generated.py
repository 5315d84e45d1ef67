"""Read the DLL loader module that `cuwheel patch` generates into a Windows wheel.

Its code is not interpreted like other modules, because its two lists say exactly what it does: SEARCH_BESIDE names
the files whose folders it adds to the DLL search, and LOAD has patterns for the files that it loads.
"""

import ast
from collections.abc import Iterable

from cuwheel.importscan.script import ScriptStep, StepKind

DLL_LOADER_MODULE = "_cuwheel_dlls"


def is_loader(module: str) -> bool:
    """Return whether a dotted name is that of a generated loader."""
    return module.rpartition(".")[2].startswith(DLL_LOADER_MODULE)


def read_lists(source: bytes) -> tuple[list[str], list[str]]:
    """Return a loader's SEARCH_BESIDE and LOAD. Both are empty if its source cannot be read."""
    try:
        lists = _top_level_tuples(source)
    except (SyntaxError, ValueError, TypeError):
        return [], []
    return lists.get("SEARCH_BESIDE", []), lists.get("LOAD", [])


def make_steps(search_beside: Iterable[str], load: Iterable[str]) -> tuple[ScriptStep, ...]:
    """Return the steps of a loader with these two lists: add each folder to the DLL search, and then load each file."""
    # A `ScriptStep` is one action in the outline of Python code that the model of the loader replays.
    add_directories = [ScriptStep(StepKind.ADD_DIRECTORY, (path,)) for path in search_beside]
    preloads = [ScriptStep(StepKind.PRELOAD, (pattern,)) for pattern in load]
    return (*add_directories, *preloads)


def _top_level_tuples(source: bytes) -> dict[str, list[str]]:
    """Return the items of each `NAME = (...)` in a module."""
    tuples = {}
    for statement in ast.parse(source).body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name), *_], value=ast.Tuple() as items):
                tuples[name] = [str(item) for item in ast.literal_eval(items)]
    return tuples
