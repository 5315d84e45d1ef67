"""`cuwheel index`: write a static package index, with a page on which users find the right wheel."""

from cuwheel.index.command import index

__all__ = ["index"]
