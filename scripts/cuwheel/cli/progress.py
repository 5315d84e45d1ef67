"""Progress: a line for each step that ends, and what the running step is doing.

In a terminal, that is a spinner. In a log, a line is added now and then for a step that takes long.
"""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, TextIO

from cuwheel.render import text
from cuwheel.render.phrases import printable
from cuwheel.results import Status, Step

if TYPE_CHECKING:
    from rich.live import Live

_QUIET_SECONDS = 10  # between two lines of progress in a log
_SILENT_SECONDS = 60  # the same, if there is nothing new to say


class _Progress(logging.Handler):
    """Turns cuwheel's log records into lines. `step_lines` is where a step's own line goes as it ends, if anywhere."""

    def __init__(self, verbose: bool, step_lines: TextIO | None) -> None:
        super().__init__()
        self._verbose = verbose
        self._step_lines = step_lines
        self._step: Step | None = None
        self._detail = ""
        self._printed_detail = ""
        self._started = self._printed = time.monotonic()
        self._spinner: Live | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if step := getattr(record, "started", None):
            self._start(step)
        elif step := getattr(record, "ended", None):
            self._end(step)
        elif record.levelno >= logging.WARNING:
            self._print(record.getMessage())
        elif not self._verbose:
            self._detail = record.getMessage()
        elif record.levelno == logging.DEBUG:
            self._print(f"  {record.getMessage()}")
        elif not getattr(record, "echo", False):  # that would repeat a tool's line
            self._print(f"{self._step.name if self._step else 'cuwheel'}: {record.getMessage()}")

    def tick(self) -> None:
        """Say what a slow step is doing, unless the spinner or a tool's output shows that."""
        self.acquire()
        try:
            if self._step is None or self._spinner:
                return
            patience = _SILENT_SECONDS if self._detail == self._printed_detail else _QUIET_SECONDS
            if time.monotonic() - self._printed >= patience:
                self._printed_detail = self._detail
                self._print(f"  {self._status()}")
        finally:
            self.release()

    def stop_spinner(self) -> None:
        if self._spinner:
            self._spinner.stop()
            self._spinner = None

    def _start(self, step: Step) -> None:
        self._step = step
        self._detail = self._printed_detail = ""
        self._started = self._printed = time.monotonic()
        self._start_spinner()

    def _end(self, step: Step) -> None:
        """Print a step's line. The report gathers those that were skipped."""
        self.stop_spinner()
        self._step = None
        if self._step_lines and step.status != Status.SKIPPED:
            text.write_step(step, self._step_lines)
            step.shown = self._step_lines is sys.stdout

    def _status(self) -> str:
        name = self._step.name if self._step else "cuwheel"
        return f"{name}, {time.monotonic() - self._started:.0f} s" + (f": {self._detail}" if self._detail else "")

    def _print(self, line: str) -> None:
        self.stop_spinner()
        print(printable(line), file=sys.stderr, flush=True)
        self._printed = time.monotonic()
        self._start_spinner()

    def _start_spinner(self) -> None:
        if self._spinner or self._step is None or self._verbose or not sys.stderr.isatty():
            return
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        console = Console(stderr=True)
        spinner = Spinner("dots")

        def render() -> Spinner:
            status = Text(printable(self._status()))
            status.truncate(console.width - 3, overflow="ellipsis")
            spinner.update(text=status)
            return spinner

        self._spinner = Live(console=console, get_renderable=render, transient=True, redirect_stdout=False)
        self._spinner.start()


@contextlib.contextmanager
def shown(verbose: bool, step_lines: TextIO | None = None) -> Iterator[None]:
    """Show progress on standard error, and write each step's line to `step_lines` as the step ends."""
    logger = logging.getLogger("cuwheel")
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    progress = _Progress(verbose, step_lines)
    done = threading.Event()

    def tick_until_done() -> None:
        with contextlib.suppress(OSError):  # standard error is a closed pipe
            while not done.wait(1):
                progress.tick()

    logger.addHandler(progress)
    threading.Thread(target=tick_until_done, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        logger.removeHandler(progress)
        progress.stop_spinner()
