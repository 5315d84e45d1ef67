"""Hold the dependencies of a wheel to chosen versions while it is checked or tested."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cuwheel.config import Settings


@contextlib.contextmanager
def constrained(settings: Settings, lines: Sequence[str], find_links: Sequence[str] = ()) -> Iterator[Settings]:
    """Yield the settings with these constraints, and these pages of wheels, besides the user's."""
    with settings.cache.scratch() as folder:
        path = folder / "constraints.txt"
        path.write_text("\n".join(lines), "utf-8")
        yield replace(
            settings,
            constraint=(*settings.constraint, str(path)),
            find_links=(*settings.find_links, *find_links),
        )
