"""Running child processes, on Linux and on Windows: ending them, naming their crashes, and reading their output.

Where a test must know whether a process has ended, that process holds a file lock, which the system frees at its end.

From the shared fixtures and helpers:
- `holder_command` is the command of a process that takes the lock, creates the file `HELD` (named `held`), and sleeps.
- `python_command` is the command that runs code in a bare Python. After `FIND_CUWHEEL`, that code can import cuwheel.
- `wait_until` waits up to 30 seconds for a condition.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cuwheel.util import process
from tests.support.lock_holders import FIND_CUWHEEL, HELD, holder_command, is_lock_free, python_command, wait_until

pytestmark = pytest.mark.portable  # `portable` tests run on Windows as well as on Linux
ON_WINDOWS = sys.platform == "win32"

# Starts `command` as a daemon, waits until that has the lock, and then sleeps for `seconds`.
START_A_DAEMON = """
import os, subprocess, sys, time
if sys.platform == 'win32':
    subprocess.Popen({command}, creationflags=subprocess.DETACHED_PROCESS)
else:
    subprocess.Popen({command}, start_new_session=True)
while not os.path.exists('held'):
    time.sleep(0.02)
time.sleep({seconds})
"""
# Calls `process.run(command)`, and gives itself a Ctrl-C once the child has the lock.
INTERRUPT_A_CALL = """
import os, signal, sys, threading, time
from cuwheel.util import process

def interrupt():
    while not os.path.exists('held'):
        time.sleep(0.02)
    if sys.platform == 'win32':
        signal.raise_signal(signal.SIGINT)
    else:
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

threading.Thread(target=interrupt).start()
process.run({command})
"""


@pytest.mark.parametrize(
    ("seconds", "timeout", "times_out"),
    [
        pytest.param(0, 60, False, id="its parent exits"),
        pytest.param(60, 3, True, id="its parent hangs"),
    ],
)
def test_a_daemon_ends_with_the_call(seconds, timeout, times_out):
    parent = python_command(START_A_DAEMON.format(command=holder_command(), seconds=seconds))

    outcome = process.run(parent, timeout=timeout, end_daemons=True)

    assert outcome.timed_out == times_out
    assert HELD.exists()
    assert wait_until(is_lock_free)


def test_an_interrupted_call_ends_at_once_with_its_child():
    caller = python_command(FIND_CUWHEEL + INTERRUPT_A_CALL.format(command=holder_command()))

    done = subprocess.run(caller, capture_output=True, timeout=30, check=False)

    assert b"KeyboardInterrupt" in done.stderr
    assert wait_until(is_lock_free)


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_a_crash_is_named():
    if ON_WINDOWS:
        crash = "import ctypes; ctypes.windll.kernel32.ExitProcess(0xC0000005)"
        description = "0xC0000005, for an access violation"
    else:
        crash = "import os; os.abort()"
        description = f"signal {int(signal.SIGABRT)}"

    # A result's `ending` says in words how the process ended.
    assert description in process.run(python_command(crash)).ending
    assert process.run(python_command("raise SystemExit(3)")).ending == "exited with 3"


@pytest.mark.quick
def test_a_program_is_found_on_the_path_that_it_is_given(monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    python = Path(process.base_python())
    variable = "Path" if ON_WINDOWS else "PATH"  # Windows ignores the case of the name
    env = os.environ | {variable: str(python.parent)}

    outcome = process.run([python.name.removesuffix(".exe"), "-c", "import os; print(os.environ['PATH'])"], env=env)

    assert outcome.output.strip().endswith(str(python.parent))


@pytest.mark.quick
def test_output_is_text_whatever_its_bytes():
    print_text = r"import sys; sys.stdout.reconfigure(encoding='utf-8'); print('\xe9'); print('\u4e16')"
    write_latin_1_and_utf_8 = r"import sys; sys.stdout.buffer.write(b'\xe9\r\n' + '\u4e16\n'.encode())"

    assert process.run(python_command(print_text)).output == "\xe9\n\u4e16\n"
    # The byte that is not UTF-8 becomes the replacement character, and CRLF becomes LF.
    assert process.run(python_command(write_latin_1_and_utf_8)).output == "\ufffd\n\u4e16\n"
