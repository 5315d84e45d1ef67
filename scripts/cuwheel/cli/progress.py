"""Progress on standard error: a spinner in a terminal, and plain lines anywhere else."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator

from cuwheel.report.phrases import printable


class _Handler(logging.Handler):
    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self.show, self.step = show, "cuwheel"

    def emit(self, record: logging.LogRecord) -> None:
        self.step = getattr(record, "step", self.step)
        detail = "" if hasattr(record, "step") else f" {record.getMessage()}"
        self.show(printable(f"[{self.step}]{detail}"))


@contextlib.contextmanager
def shown(verbose: bool) -> Iterator[None]:
    logger = logging.getLogger("cuwheel")
    with contextlib.ExitStack() as stack:
        handler = _Handler(lambda line: print(line, file=sys.stderr, flush=True))
        if sys.stderr.isatty() and not verbose:
            from rich.console import Console
            from rich.text import Text

            status = stack.enter_context(Console(stderr=True).status(""))
            handler = _Handler(lambda line: status.update(Text(line, no_wrap=True, overflow="ellipsis")))
        logger.setLevel(logging.DEBUG if verbose else logging.INFO)
        logger.addHandler(handler)
        stack.callback(logger.removeHandler, handler)
        yield
