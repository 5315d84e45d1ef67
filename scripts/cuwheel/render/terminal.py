"""Write lines of styled text: in colour to a terminal, and plain to a file or a pipe."""

import os
from collections.abc import Iterable
from typing import NamedTuple, TextIO

from cuwheel.render.sanitizing import make_printable


class Span(NamedTuple):
    """A piece of a line that has one style."""

    text: str
    style: str = ""  # in the words of the library rich, such as `bold red`


Line = list[Span]


def write_lines(lines: Iterable[Line], stream: TextIO) -> None:
    """Write each line, with its text made safe to print. FORCE_COLOR gives colour even to a file or a pipe."""
    if stream.isatty() or os.environ.get("FORCE_COLOR"):
        _write_in_colour(lines, stream)
        return
    for line in lines:
        stream.write("".join(make_printable(span.text) for span in line) + "\n")


def _write_in_colour(lines: Iterable[Line], stream: TextIO) -> None:
    # Importing rich takes longer than some commands do.
    from rich.console import Console
    from rich.text import Text

    console = Console(file=stream, soft_wrap=True, highlight=False)
    for line in lines:
        printable_spans = [(make_printable(span.text), span.style) for span in line]
        console.print(Text.assemble(*printable_spans))
