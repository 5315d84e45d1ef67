"""Show progress: a line for each step that ends, and what the running step is doing.

A step is one stage of a command, such as `toolkit` or `build`.
In a terminal, the running step is a spinner. In a log, a line is added now and then for a step that takes long.

The commands report progress through the logger `cuwheel`. INFO says what a step is doing, DEBUG is a line of a tool's
output, and `Result.step` logs records with the attributes `started` and `ended`.
"""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, TextIO

from cuwheel.render import text_report
from cuwheel.render.sanitizing import make_printable
from cuwheel.results import Status, Step
from cuwheel.storage.files import naming_full_disk

if TYPE_CHECKING:
    from rich.live import Live

_SECONDS_BETWEEN_LINES = 10  # of progress in a log
_SECONDS_BETWEEN_REPEATS = 60  # if there is nothing new to say


class _ProgressHandler(logging.Handler):
    """A handler that turns cuwheel's log records into a spinner or lines on standard error."""

    def __init__(self, verbose: bool, step_stream: TextIO | None) -> None:
        super().__init__()
        self._verbose = verbose
        self._step_stream = step_stream
        self._step: Step | None = None  # the running step
        self._activity = ""  # the running step's latest INFO message
        self._printed_activity = ""
        self._started_at = time.monotonic()
        self._printed_at = self._started_at
        self._spinner: Live | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if step := getattr(record, "started", None):
            self._start(step)
        elif step := getattr(record, "ended", None):
            self._end(step)
        elif record.levelno >= logging.WARNING:
            self._print(record.getMessage())
        elif not self._verbose:
            self._activity = record.getMessage()
        elif record.levelno == logging.DEBUG:
            self._print(f"  {record.getMessage()}")
        elif not getattr(record, "echo", False):  # an echo only repeats a tool's line, which is shown already
            self._print(f"{self._step_name}: {record.getMessage()}")

    def tick(self) -> None:
        """Say what a slow step is doing, unless the spinner or a tool's output shows that."""
        self.acquire()
        try:
            if self._step is None or self._spinner:
                return
            interval = _SECONDS_BETWEEN_LINES
            if self._activity == self._printed_activity:
                interval = _SECONDS_BETWEEN_REPEATS
            if time.monotonic() - self._printed_at >= interval:
                self._printed_activity = self._activity
                self._print(f"  {self._status()}")
        finally:
            self.release()

    def stop_spinner(self) -> None:
        """Remove the spinner, if there is one."""
        if self._spinner:
            self._spinner.stop()
            self._spinner = None

    def _start(self, step: Step) -> None:
        self._step = step
        self._activity = ""
        self._printed_activity = ""
        self._started_at = time.monotonic()
        self._printed_at = self._started_at
        self._start_spinner()

    def _end(self, step: Step) -> None:
        """Print a step's line. Skipped steps are left to the final report."""
        self.stop_spinner()
        self._step = None
        if self._step_stream and step.status != Status.SKIPPED:
            # This gives an error about a full disk a file name, if it has none.
            with naming_full_disk("standard output" if self._step_stream is sys.stdout else "standard error"):
                text_report.write_step(step, self._step_stream)
            step.shown = self._step_stream is sys.stdout  # then the final report does not repeat the line

    @property
    def _step_name(self) -> str:
        return self._step.name if self._step else "cuwheel"

    def _status(self) -> str:
        """Return a line such as `build, 42 s: compiling kernels.cu`."""
        status = f"{self._step_name}, {time.monotonic() - self._started_at:.0f} s"
        if self._activity:
            status += f": {self._activity}"
        return status

    def _print(self, line: str) -> None:
        self.stop_spinner()
        with naming_full_disk("standard error"):
            print(make_printable(line), file=sys.stderr, flush=True)
        self._printed_at = time.monotonic()
        self._start_spinner()

    def _start_spinner(self) -> None:
        """Start a spinner if a step is running, standard error is a terminal, and no tool's output is being shown."""
        if self._spinner or self._step is None or self._verbose or not sys.stderr.isatty():
            return
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        console = Console(stderr=True)
        spinner = Spinner("dots")

        def render() -> Spinner:
            status = Text(make_printable(self._status()))
            status.truncate(console.width - 3, overflow="ellipsis")
            spinner.update(text=status)
            return spinner

        self._spinner = Live(console=console, get_renderable=render, transient=True, redirect_stdout=False)
        self._spinner.start()


@contextlib.contextmanager
def show_progress(verbose: bool, step_stream: TextIO | None = None) -> Iterator[None]:
    """Show progress on standard error, and write each step's line to `step_stream`, if given, as the step ends."""
    logger = logging.getLogger("cuwheel")
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    handler = _ProgressHandler(verbose, step_stream)
    done = threading.Event()

    def tick_until_done() -> None:
        with contextlib.suppress(OSError):  # standard error is a closed pipe
            while not done.wait(1):
                handler.tick()

    logger.addHandler(handler)
    threading.Thread(target=tick_until_done, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        logger.removeHandler(handler)
        handler.stop_spinner()
