"""Write the advice for fixes on Windows. No variable affects Python's DLL search there, so the fixes are code."""

import json
import os
import re

INSTALL_REDISTRIBUTABLE = "install the latest Microsoft Visual C++ Redistributable"
_NEEDS_NO_QUOTES = re.compile(r"[\w-]+")


def quote_command(words: list[str]) -> str:
    """Return a command line for the Command Prompt. Nothing is escaped, as no Windows path holds a quote."""
    return " ".join(map(_quote_word, words))


def add_directory_before_import(folder: str) -> str:
    """Return the advice to add a folder to Python's DLL search."""
    return f"before the import, run: import os; os.add_dll_directory({_path_as_python(folder)})"


def load_before_import(dll_path: str) -> str:
    """Return the advice to load a DLL first. It then wins every search, even one that ignores add_dll_directory."""
    return f"before the import, run: import ctypes, os; ctypes.CDLL({_path_as_python(dll_path)})"


def _quote_word(word: str) -> str:
    if _NEEDS_NO_QUOTES.fullmatch(word):
        return word
    return f'"{word}"'


def _path_as_python(path: str) -> str:
    """Return a Python expression for a path."""
    literal = json.dumps(path, ensure_ascii=False)
    home = os.path.expanduser("~")
    if os.path.normcase(path).startswith(os.path.normcase(home)):
        return f"os.path.expandvars({literal})"  # the printed report replaces the home folder by %USERPROFILE%
    return literal
