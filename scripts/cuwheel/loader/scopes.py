"""Tell where ld.so looks up a binary's symbols, in a simulated process. A `LoadedBinary` is a file in that process.

A "link" is one library that a binary needs, and its `provider` is the file that was loaded for it. A binary's `parent`
is the one whose need loaded it. The `global_scope` is the binaries whose symbols serve all, as after RTLD_GLOBAL.
"""

from cuwheel.loader.process_model import Process
from cuwheel.loader.records import LoadedBinary


def dependency_closure(loaded: LoadedBinary, process: Process) -> list[LoadedBinary]:
    """Return a binary and all that it needs, in the order in which ld.so searches them for symbols."""
    found = [loaded]
    for importer in found:  # the list grows during the loop
        for link in process.links.get(importer.file.path, ()):
            if link.provider and link.provider not in found:
                found.append(link.provider)
    return found


def lookup_scope(loaded: LoadedBinary, process: Process) -> list[LoadedBinary]:
    """Return where a binary's symbols were looked up: what was global by then, and all that was opened with it."""
    opened = loaded
    while opened.parent:
        opened = opened.parent
    positions = {path: position for position, path in enumerate(process.loaded)}
    earlier = [other for other in process.global_scope if positions[other.file.path] < positions[opened.file.path]]
    return [*earlier, *dependency_closure(opened, process)]
