"""Make the table of what takes the cache's space."""

from cuwheel.render.table import Table
from cuwheel.results import CacheUse
from cuwheel.util.sizes import format_size


def tabulate_cache(use: CacheUse) -> Table:
    """Return a row for each kind of entry, the largest first. An entry is what pruning removes as a whole."""
    largest_first = sorted(use.contents, key=lambda contents: -contents.bytes)
    rows = [[contents.kind, format_size(contents.bytes), str(contents.entries)] for contents in largest_first]
    return Table(["cache", "size", "entries"], rows)
