"""Write tables, code blocks and plain text in GitHub's Markdown, so that nothing in untrusted text is acted on."""

import re
from collections.abc import Sequence

from cuwheel.render.sanitizing import make_printable
from cuwheel.render.table import Table

_NEEDS_BACKSLASH = re.compile(
    r"""
      [\\`*\[\]<>|&$~@#!]
    | (?<![^\W_])_ | _(?![^\W_])    # an underscore at the edge of a word; inside one it is safe, and frequent
    | :(?=//) | (?<=\bwww)\.        # what makes an address a link
    """,
    re.VERBOSE,
)
_START_OF_REFERENCE = re.compile(r"(?<!\w)\\@(?=\w)|#(?=\d)|\bGH-(?=\d)")  # @user, #12 and GH-12, once escaped
_INVISIBLE = "\N{WORD JOINER}"
_BACKTICKS = re.compile("`+")
_SHORTEST_FENCE = 3


def escape(text: str) -> str:
    """Return Markdown that shows as this text, on one line of the source, and that links to and notifies nobody.

    GitHub finds mentions and references after it has read the backslashes, so an invisible character breaks them.
    """
    text = make_printable(text)
    text = _NEEDS_BACKSLASH.sub(r"\\\g<0>", text)
    text = _START_OF_REFERENCE.sub(rf"\g<0>{_INVISIBLE}", text)
    return text.replace("\n", "<br>")


def format_table(table: Table) -> str:
    """Return a table, with every heading and value escaped."""
    separator = "|" + "---|" * len(table.headings)
    return "\n".join([_format_row(table.headings), separator, *map(_format_row, table.rows)])


def _format_row(values: Sequence[str]) -> str:
    return f"| {' | '.join(map(escape, values))} |"


def format_code_block(text: str) -> str:
    """Return a fenced block. The fence is longer than any run of backticks in the text, so none can end it."""
    longest_run = max(map(len, _BACKTICKS.findall(text)), default=0)
    fence = "`" * max(_SHORTEST_FENCE, longest_run + 1)
    return f"{fence}\n{make_printable(text)}\n{fence}"
