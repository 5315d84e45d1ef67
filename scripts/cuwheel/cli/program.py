"""Run cuwheel as a program: set the process up, run one command, print its result and return its exit code."""

import atexit
import errno
import gc
import io
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import TextIO

from cuwheel.cli.arguments import Invocation
from cuwheel.cli.parser import parse_command_line
from cuwheel.config.choices import Command
from cuwheel.config.sections import BUILD_COMMANDS
from cuwheel.errors import MachineError

# A shell reports a program that a signal ended as 128 plus the signal's number.
_EXIT_INTERRUPTED = 130
_EXIT_CLOSED_PIPE = 141
_SECONDS_FOR_BACKGROUND_WORK = 2  # to end, after Ctrl-C


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, or else this process's own, and return the exit code."""
    if argv is None:  # the process is cuwheel's alone, and Python need not search its objects for cycles as it exits
        atexit.register(gc.freeze)
    invocation = parse_command_line(argv)
    exit_code = run_as_program(lambda: _execute_and_print(invocation))
    if argv is None and exit_code == _EXIT_INTERRUPTED:
        _end_background_work()
    return exit_code


def run_as_program(work: Callable[[], int]) -> int:
    """Return the exit code of `work`, and end quietly on Ctrl-C, a cancelled job or a closed pipe.

    If the report cannot be written, as on a full disk, that is the machine's fault.
    """
    from cuwheel.storage.files import naming_full_disk

    _configure_streams()
    _treat_signals_as_ctrl_c()
    sys.setswitchinterval(0.0005)  # threads that inflate a wheel need the GIL often, and only for a moment
    gc.set_threshold(100_000)  # what is read from a wheel is many small objects with no cycles
    try:
        # This gives an error about a full disk a file name, if it has none.
        with naming_full_disk("standard output"):
            exit_code = work()
            sys.stdout.flush()
    except KeyboardInterrupt:
        print("cuwheel: interrupted", file=sys.stderr)
        return _EXIT_INTERRUPTED
    except OSError as error:
        if _is_closed_pipe(error):
            _discard(sys.stdout)
            return _EXIT_CLOSED_PIPE
        _report_failed_write(error)
        return MachineError.exit_code
    return exit_code


def _end_background_work() -> None:
    """Stop the threads that ask an index in advance. Python would wait for them at its exit, however long."""
    import threading

    from cuwheel.util.threads import interrupt_other_threads

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second Ctrl-C would print a traceback
    interrupt_other_threads()
    deadline = threading.Timer(_SECONDS_FOR_BACKGROUND_WORK, os._exit, [_EXIT_INTERRUPTED])
    deadline.daemon = True
    deadline.start()


def _report_failed_write(error: OSError) -> None:
    """Say why the report could not be printed or saved, if standard error can still be written to."""
    from cuwheel import render

    try:
        sys.stdout.flush()
    except OSError:
        _discard(sys.stdout)
    try:
        render.write_error(f"cannot write {error.filename or 'the report'}: {error.strerror or error}")
        sys.stderr.flush()
    except OSError:
        _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    """Drop what a failed stream still holds, or Python would try to flush it again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _execute_and_print(invocation: Invocation) -> int:
    from cuwheel import render
    from cuwheel.cli.execution import execute

    result, output_format = execute(invocation)
    # BUILD_COMMANDS are `ship` and `build`. A brief report leaves out how each wheel was edited, and what it loaded.
    is_brief = invocation.command in BUILD_COMMANDS and not invocation.arguments.verbose
    # With `tree`, the report also shows each wheel's dependency tree.
    render.write(result, output_format, tree=invocation.command == Command.CHECK, brief=is_brief)
    if result.error:
        sys.stdout.flush()
        render.write_error(result.error)
    return result.exit_code


def _configure_streams() -> None:
    """Make any text printable. Windows gives a pipe or a file the system's code page, and reports are UTF-8."""
    encoding = "utf-8" if sys.platform == "win32" else None
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def _treat_signals_as_ctrl_c() -> None:
    """Raise KeyboardInterrupt when a job is cancelled or its terminal closes, so that cleanup code runs."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform == "win32":
        signal.signal(signal.SIGBREAK, signal.default_int_handler)
    elif signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # under nohup it is ignored, and stays so
        signal.signal(signal.SIGHUP, signal.default_int_handler)


def _is_closed_pipe(error: OSError) -> bool:
    if sys.platform == "win32" and error.errno == errno.EINVAL:  # how Windows reports a write to a closed pipe
        return True
    return error.errno == errno.EPIPE
