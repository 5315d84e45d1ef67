"""Child processes that hold the file lock `lock` in the current folder, on Linux or on Windows.

The system frees a lock when its holder ends, so a test can also tell by the lock whether a process is still alive.
"""

import time
from pathlib import Path

from cuwheel.storage import locks
from cuwheel.util import process
from tests.support.kit import REPO_ROOT

LOCK = Path("lock")
HELD = Path("held")  # a holder creates this file once it has the lock
# Code with which a child can import this checkout's cuwheel.
FIND_CUWHEEL = f"import sys; sys.path.insert(0, {str(REPO_ROOT / 'scripts')!r})\n"

_HOLD_LOCK = """
import pathlib, time
from cuwheel.storage import locks
with locks.hold_lock(pathlib.Path('lock'), shared={shared}):
    open('held', 'w').close()
    time.sleep(60)
"""


def python_command(code):
    """Return the command that runs code in a bare Python, with no virtual environment's launcher in between."""
    return [process.base_python(), "-I", "-S", "-c", code]


def holder_command(shared=False):
    """Return the command of a process that takes the lock, creates `HELD`, and sleeps for a minute."""
    return python_command(FIND_CUWHEEL + _HOLD_LOCK.format(shared=shared))


def is_lock_free():
    """Return whether no process holds the lock."""
    with locks.try_hold_lock(LOCK) as acquired:
        return acquired


def wait_until(condition):
    """Return whether `condition()` is true within 30 seconds."""
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()
