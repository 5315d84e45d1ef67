"""A table of a report, before it is laid out as text or as Markdown."""

from collections.abc import Sequence
from typing import NamedTuple


class Table(NamedTuple):
    """Column headings, and rows with one plain text for each column. A text may have several lines."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
