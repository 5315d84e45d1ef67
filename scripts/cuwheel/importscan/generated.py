"""The loader that `cuwheel patch` puts into a Windows wheel. Its two lists say exactly what it does."""

import ast
from collections.abc import Iterable

from cuwheel.importscan import script
from cuwheel.importscan.script import Step

MODULE = "_cuwheel_dlls"


def is_loader(module: str) -> bool:
    return module.rpartition(".")[2].startswith(MODULE)


def lists(text: bytes) -> tuple[list[str], list[str]]:
    """The files whose folders it adds, and the patterns for the files that it loads."""
    try:
        found = {
            node.targets[0].id: [str(item) for item in ast.literal_eval(node.value)]
            for node in ast.parse(text).body
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
            if isinstance(node.value, ast.Tuple)
        }
    except (SyntaxError, ValueError, TypeError):
        found = {}
    return found.get("SEARCH_BESIDE", []), found.get("LOAD", [])


def steps(beside: Iterable[str], load: Iterable[str]) -> tuple[Step, ...]:
    added = (Step(script.ADD_DIRECTORY, (path,)) for path in beside)
    return (*added, *(Step(script.PRELOAD, (path,)) for path in load))
