"""Order libraries so that each can be opened by its full path after the libraries that it needs."""

from collections.abc import Callable, Iterable

from cuwheel.loader.site import File


def sort_dependencies_first(files: Iterable[File], needs_of: Callable[[File], Iterable[File]]) -> list[File]:
    """Return the files and all that they need, each after its own needs. In a cycle, the closing edge is ignored."""
    ordered: list[File] = []

    def visit(file: File, needed_by: tuple[File, ...]) -> None:
        if file in ordered or file in needed_by:
            return
        for needed in needs_of(file):
            visit(needed, (*needed_by, file))
        ordered.append(file)

    for file in files:
        visit(file, needed_by=())
    return ordered
