"""The cures that differ on Windows. No variable steers Python's DLL search, so a search is mended from Python."""

import json
import os
import re

from cuwheel.loader.site import File

REDISTRIBUTABLE = "install the latest Microsoft Visual C++ Redistributable"


def command(words: list[str]) -> str:
    """For the Command Prompt. No Windows path holds a quote."""
    return " ".join(word if re.fullmatch(r"[\w-]+", word) else f'"{word}"' for word in words)


def reach(copy: File, load: bool) -> str:
    """A DLL that is loaded wins over every folder, also for the searches that ignore add_dll_directory."""
    path = copy.path if load else copy.folder
    literal = json.dumps(path, ensure_ascii=False)
    if os.path.normcase(path).startswith(os.path.normcase(os.path.expanduser("~"))):
        literal = f"os.path.expandvars({literal})"  # the report will have a variable in the home's place
    code = f"import ctypes, os; ctypes.CDLL({literal})" if load else f"import os; os.add_dll_directory({literal})"
    return f"before the import, run: {code}"
