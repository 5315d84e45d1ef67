"""Run LIEF, the library that rewrites binaries, in a worker process.

LIEF can crash on an unusual file, and in cuwheel's own process it would delay Ctrl-C for up to a minute. The parent
sends a pickled request to the worker's stdin, and reads a pickled exception or None from its stdout. A worker is kept
for the next edit, since starting one takes longer than a small edit does.

A `Change` says which of a binary's needed libraries, search paths and stack flags to edit.
If the worker is killed or cannot load LIEF, the binary is not to blame, so the error is a MachineError.
"""

import atexit
import contextlib
import importlib
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path
from typing import IO, TypeAlias, cast

from cuwheel.binary.change import Change
from cuwheel.binary.facts import BinaryFormat
from cuwheel.binary.source import DamagedBinaryError
from cuwheel.errors import MachineError
from cuwheel.util import threads

_Worker: TypeAlias = "subprocess.Popen[bytes]"

_WORKER_CODE = "import sys; sys.path[:] = sys.argv[1:]; from cuwheel.binary.lief_worker import serve; serve()"
# Only a worker imports these modules, which import LIEF.
_EDITOR_MODULES = {BinaryFormat.ELF: "cuwheel.binary.elf.lief_edit", BinaryFormat.PE: "cuwheel.binary.pe.lief_edit"}
_KILLED_BY_SIGKILL = -9
_STDOUT = 1
_STDERR = 2
_MIB = 1 << 20
_GIB = 1 << 30

_idle_workers: list[_Worker] = []


def write_edited(binary_format: BinaryFormat, source: Path, destination: Path, change: Change) -> None:
    """Have a worker write a changed copy of `source` to `destination`. The worker's errors are raised here."""
    worker = _idle_or_new_worker()
    requests = cast("IO[bytes]", worker.stdin)
    replies = cast("IO[bytes]", worker.stdout)
    try:
        with threads.on_interrupt(worker.kill):
            requests.write(pickle.dumps((binary_format, source, destination, change)))
            requests.flush()
            failure = pickle.load(replies)
    except (EOFError, OSError, pickle.UnpicklingError):
        exit_status = _close(worker)
        if exit_status == _KILLED_BY_SIGKILL:
            raise MachineError("LIEF was killed, most likely for lack of memory") from None
        raise DamagedBinaryError(f"LIEF crashed on it (exit status {exit_status})") from None
    except BaseException:
        worker.kill()
        _close(worker)
        raise
    _idle_workers.append(worker)
    if failure:
        raise failure


def start_ahead() -> None:
    """Have a worker load LIEF in the background, for a caller that has other work to do before its first edit."""
    _idle_workers.append(_idle_or_new_worker())


def _idle_or_new_worker() -> _Worker:
    with contextlib.suppress(IndexError):  # a test before the pop would race with other threads
        while (worker := _idle_workers.pop()).poll() is not None:  # it was killed while it waited
            _close(worker)
        return worker
    import_path = [os.path.abspath(folder) for folder in sys.path]
    command = [sys.executable, "-I", "-c", _WORKER_CODE, *import_path]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def _close(worker: _Worker) -> int:
    """Close a worker's stdin, which ends it, and return its exit status."""
    with contextlib.suppress(OSError):
        worker.communicate()
    return worker.wait()


@atexit.register
def _close_idle_workers() -> None:
    while _idle_workers:
        worker = _idle_workers.pop()
        worker.kill()  # it has nothing to save, and LIEF is slow to unload
        _close(worker)


def serve() -> None:
    """Answer requests until stdin is closed. This is the worker's main function."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends this process
    with os.fdopen(os.dup(_STDOUT), "wb") as replies, contextlib.suppress(EOFError):
        os.dup2(_STDERR, _STDOUT)  # whatever LIEF prints must not get among the replies
        with contextlib.suppress(ImportError):  # the first request reports that
            importlib.import_module("lief")
        while True:
            request = pickle.load(sys.stdin.buffer)
            failure = _handle_request(*request)
            replies.write(pickle.dumps(failure))
            replies.flush()


def _handle_request(binary_format: BinaryFormat, source: Path, destination: Path, change: Change) -> Exception | None:
    """Make one edit. Return the exception for the parent to raise, if it failed."""
    try:
        _limit_resources(os.path.getsize(source))
        editor = importlib.import_module(_EDITOR_MODULES[binary_format])
        editor.write_edited(source, destination, change)
    except (DamagedBinaryError, OSError) as error:
        return error
    except ImportError as error:
        return MachineError(f"LIEF cannot be loaded: {error}")
    except Exception as error:  # LIEF's C++ exceptions can arrive as any Python exception
        return DamagedBinaryError(f"LIEF failed on it: {error!r}")
    return None


def _limit_resources(file_size: int) -> None:
    """Cap memory, output and time at ten times what real libraries take. A bad field can make LIEF take gigabytes."""
    if sys.platform != "win32":
        import resource

        times = os.times()
        seconds_used = int(times.user + times.system)
        limits = {
            resource.RLIMIT_DATA: _GIB + 40 * file_size,
            resource.RLIMIT_FSIZE: _GIB + 4 * file_size,
            resource.RLIMIT_CPU: seconds_used + 60 + file_size // _MIB,  # a minute, plus a second for each MiB
            resource.RLIMIT_CORE: 0,
        }
        for kind, wanted in limits.items():
            _, hard_limit = resource.getrlimit(kind)
            soft_limit = wanted if hard_limit == resource.RLIM_INFINITY else min(wanted, hard_limit)
            resource.setrlimit(kind, (soft_limit, hard_limit))
