"""Dependencies that only some runs of a step need. Under the launcher they are installed at that moment."""

import importlib
import importlib.util
import logging
import subprocess
import sys
from pathlib import Path

from cuwheel import process
from cuwheel.errors import MachineError

log = logging.getLogger(__name__)
_LAUNCHER = Path(__file__).resolve().parent.parent / "launcher.py"


def require(module: str, lock: str) -> None:
    """`lock` is the name of its file in scripts/locks."""
    if importlib.util.find_spec(module):
        return
    folder = Path(sys.prefix, "locks", lock)
    if not (folder.parent.is_dir() and _LAUNCHER.is_file()):
        raise MachineError(f"this needs the package {lock}; install it with pip")
    log.info("installing %s", lock)
    done = subprocess.run(
        [process.base_python(), "-I", _LAUNCHER, folder], capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        raise MachineError(f"{lock} could not be installed: {process.redact(done.stderr.strip())}")
    sys.path.append(str(folder))
    importlib.invalidate_caches()
