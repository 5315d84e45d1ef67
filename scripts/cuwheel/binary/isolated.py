"""Run LIEF in another process. It can crash on an odd file, and for a minute it would keep Ctrl-C waiting.

A worker is kept for the next edit, since starting one takes longer than a small edit does.
"""

import atexit
import contextlib
import importlib
import os
import pickle
import signal
import subprocess
import sys
from typing import IO, Any, cast

from cuwheel.binary.source import DamagedError
from cuwheel.errors import MachineError
from cuwheel.util import threads

_START = "import sys; sys.path[:] = sys.argv[1:]; from cuwheel.binary.isolated import serve; serve()"
_GIB = 1 << 30
_idle: "list[subprocess.Popen[bytes]]" = []


def call(name: str, *arguments: Any) -> None:
    """Call the function of this name in the module of this name. Its first argument is the file to read."""
    worker = _take()
    requests, answers = cast("IO[bytes]", worker.stdin), cast("IO[bytes]", worker.stdout)
    try:
        with threads.on_interrupt(worker.kill):
            requests.write(pickle.dumps((name, arguments)))
            requests.flush()
            failure = pickle.load(answers)
    except (EOFError, OSError, pickle.UnpicklingError):
        code = _end(worker)
        if code == -9:
            raise MachineError("LIEF was killed, most likely for lack of memory") from None
        raise DamagedError(f"LIEF crashed on it (exit status {code})") from None
    except BaseException:
        worker.kill()
        _end(worker)
        raise
    _idle.append(worker)
    if failure:
        raise failure


def _take() -> "subprocess.Popen[bytes]":
    with contextlib.suppress(IndexError):
        return _idle.pop()
    command = [sys.executable, "-I", "-c", _START, *map(os.path.abspath, sys.path)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def _end(worker: "subprocess.Popen[bytes]") -> int:
    with contextlib.suppress(OSError):
        worker.communicate()
    return worker.wait()


@atexit.register
def _end_idle() -> None:
    while _idle:
        _end(_idle.pop())


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends this process
    with os.fdopen(os.dup(1), "wb") as answers, contextlib.suppress(EOFError):
        os.dup2(2, 1)  # whatever LIEF prints must not get among them
        while True:
            answers.write(pickle.dumps(_attempt(*pickle.load(sys.stdin.buffer))))
            answers.flush()


def _attempt(name: str, arguments: tuple[Any, ...]) -> Exception | None:
    try:
        _confine(os.path.getsize(arguments[0]))
        getattr(importlib.import_module(f"cuwheel.binary.{name}"), name)(*arguments)
    except (DamagedError, OSError) as error:
        return error
    except ImportError as error:
        return MachineError(f"LIEF cannot be loaded: {error}")
    except Exception as error:  # its C++ exceptions arrive as any of Python's
        return DamagedError(f"LIEF failed on it: {error!r}")
    return None


def _confine(size: int) -> None:
    """A wrong field can send LIEF after gigabytes. These limits are ten times what real libraries take."""
    if sys.platform != "win32":
        import resource

        seconds = int(sum(os.times()[:2])) + 60 + (size >> 20)
        limits = {resource.RLIMIT_DATA: _GIB + 40 * size, resource.RLIMIT_FSIZE: _GIB + 4 * size}
        for kind, limit in (limits | {resource.RLIMIT_CPU: seconds, resource.RLIMIT_CORE: 0}).items():
            hard = resource.getrlimit(kind)[1]
            resource.setrlimit(kind, (limit if hard == resource.RLIM_INFINITY else min(limit, hard), hard))
