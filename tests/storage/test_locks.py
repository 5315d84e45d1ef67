"""File locks between processes, on Linux and on Windows.

From the shared fixtures and helpers:
- `holder_command` is the command of a process that takes the lock `LOCK`, creates the file `HELD`, and sleeps.
- `wait_until` waits up to 30 seconds for a condition.
"""

import contextlib
import subprocess
import threading
import time

import pytest

from cuwheel.storage import locks
from tests.support.lock_holders import HELD, LOCK, holder_command, is_lock_free, wait_until

pytestmark = [pytest.mark.portable, pytest.mark.quick]  # `portable` tests run on Windows as well as on Linux


@contextlib.contextmanager
def held_by_another_process(shared):
    """Start a process that holds the lock, yield its `Popen` once it does, and kill it at the end."""
    with subprocess.Popen(holder_command(shared=shared)) as holder:
        try:
            assert wait_until(HELD.exists)
            yield holder
        finally:
            holder.kill()


def test_a_shared_lock_admits_a_second_holder_and_is_freed_when_its_holder_dies():
    with held_by_another_process(shared=True):
        with locks.hold_lock(LOCK, shared=True):
            assert not is_lock_free()
        assert not is_lock_free()
    assert wait_until(is_lock_free)


def test_a_shared_lock_waits_for_an_exclusive_one():
    with held_by_another_process(shared=False) as holder:
        start = time.monotonic()
        threading.Timer(0.5, holder.kill).start()

        with locks.hold_lock(LOCK, shared=True):
            assert time.monotonic() - start >= 0.45  # the timer's 0.5 s, less a margin
