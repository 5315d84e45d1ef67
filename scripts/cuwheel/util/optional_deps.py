"""Ensure that an optional dependency, which only some runs need, is installed. rattler is one example.

scripts/launcher.py runs cuwheel in an environment with a folder for each lock file of scripts/locks. There, a missing
dependency is installed at the moment it is needed. After a plain `pip install`, it must be there already.

A package that cannot be had is a MachineError: the environment is at fault, and not the user's wheel.
"""

import importlib
import importlib.util
import logging
import subprocess
import sys
from pathlib import Path

from cuwheel.errors import MachineError
from cuwheel.storage import inventory
from cuwheel.storage.files import long_path
from cuwheel.util import process
from cuwheel.util.redaction import redact

log = logging.getLogger(__name__)
_LAUNCHER = Path(__file__).resolve().parents[2] / "launcher.py"


def require(module: str, lock: str) -> None:
    """Make `module` importable. `lock` is the name of its package, and of the lock file that installs it."""
    if module in sys.modules:
        return
    folder = Path(sys.prefix, "locks", lock)
    is_under_launcher = folder.parent.is_dir() and _LAUNCHER.is_file()
    if is_under_launcher:
        # An inventory lists a folder's files and their sizes. With `unrecorded=False`, a folder without one is not
        # intact. `long_path` lifts Windows's limit of 260 characters.
        if not inventory.is_intact(long_path(folder), unrecorded=False):
            _install(folder)
    elif importlib.util.find_spec(module) is None:
        raise MachineError(f"this needs the package {lock}; install it with pip")


def _install(folder: Path) -> None:
    """Have the launcher install the lock that the folder is named after, and put the folder on sys.path."""
    log.info("installing %s", folder.name)
    command = [process.base_python(), "-I", str(_LAUNCHER), str(folder)]
    completed = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if completed.returncode:
        raise MachineError(f"{folder.name} could not be installed: {redact(completed.stderr.strip())}")
    sys.path.append(str(folder))
    importlib.invalidate_caches()
