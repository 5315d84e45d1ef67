"""Dependencies that only some runs of a step need. Under the launcher they are installed at that moment."""

import importlib
import importlib.util
import logging
import subprocess
import sys
from pathlib import Path

from cuwheel.errors import MachineError
from cuwheel.storage import inventory
from cuwheel.storage.files import long
from cuwheel.util import process
from cuwheel.util.redaction import redact

log = logging.getLogger(__name__)
_LAUNCHER = Path(__file__).resolve().parents[2] / "launcher.py"


def require(module: str, lock: str) -> None:
    """`lock` is the name of its file in scripts/locks."""
    folder = Path(sys.prefix, "locks", lock)
    launched = folder.parent.is_dir() and _LAUNCHER.is_file()
    if module in sys.modules or (
        inventory.is_whole(long(folder), False) if launched else importlib.util.find_spec(module)
    ):
        return
    if not launched:
        raise MachineError(f"this needs the package {lock}; install it with pip")
    log.info("installing %s", lock)
    done = subprocess.run(
        [process.base_python(), "-I", _LAUNCHER, folder], capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        raise MachineError(f"{lock} could not be installed: {redact(done.stderr.strip())}")
    sys.path.append(str(folder))
    importlib.invalidate_caches()
