"""The `cuwheel` command."""

import errno
import gc
import io
import os
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cuwheel.cli.arguments import parser


def main(argv: Sequence[str] | None = None) -> int:
    flags = vars(parser().parse_args(argv))
    return guarded(lambda: _run(flags))


def guarded(work: Callable[[], int]) -> int:
    """Run `work` for its exit code, and end quietly on Ctrl-C, a cancelled job or a closed pipe."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows gives a pipe or a file the system's code page. Reports are UTF-8, and a console takes that too.
            stream.reconfigure(encoding="utf-8" if sys.platform == "win32" else None, errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform == "win32":
        signal.signal(signal.SIGBREAK, signal.default_int_handler)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # nohup has it ignored
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    sys.setswitchinterval(0.0005)  # threads that inflate need the GIL often, and only for a moment
    gc.set_threshold(100_000)  # facts are many small objects with no cycles
    try:
        code = work()
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("cuwheel: interrupted", file=sys.stderr)
        return 130
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL if sys.platform == "win32" else errno.EPIPE):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return code


def _run(flags: Mapping[str, Any]) -> int:
    from cuwheel import render
    from cuwheel.cli.commands import execute

    result, format_name = execute(flags)
    brief = flags["command"] in ("ship", "build") and not flags["verbose"]
    render.write(result, format_name, tree=flags["command"] == "check", brief=brief)
    if result.error:
        sys.stdout.flush()
        render.write_error(result.error)
    return result.exit_code
