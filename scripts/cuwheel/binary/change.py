"""An edit to an ELF file's dynamic section, and what the file's facts are afterwards."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from cuwheel.binary.facts import Binary


@dataclass(frozen=True)
class Change:
    search_path: tuple[str, ...] | None = None  # None leaves it; empty removes it
    runpath: bool = False  # write it as DT_RUNPATH, which loses to LD_LIBRARY_PATH
    add: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
    rename: dict[str, str] = field(default_factory=dict)
    clear_stack: bool = False

    def needs(self, before: tuple[str, ...]) -> tuple[str, ...]:
        kept = (self.rename.get(name, name) for name in before if name not in self.remove)
        return tuple(dict.fromkeys((*kept, *self.add)))

    def applied(self, binary: Binary) -> Binary:
        paths = (binary.rpath, binary.runpath)
        if self.search_path is not None:
            paths = (None, self.search_path or None) if self.runpath else (self.search_path or None, None)
        imports = (
            replace(group, version="", library="")
            if group.library in self.remove
            else replace(group, library=self.rename[group.library])
            if group.library in self.rename
            else group
            for group in binary.imports
        )
        versions = (need for need in binary.version_needs if need.library not in self.remove)
        return replace(
            binary,
            needs=self.needs(binary.needs),
            rpath=paths[0],
            runpath=paths[1],
            imports=tuple(imports),
            version_needs=tuple(
                replace(need, library=self.rename.get(need.library, need.library)) for need in versions
            ),
            executable_stack=binary.executable_stack and not self.clear_stack,
        )


def describe(before: Binary, change: Change) -> Iterator[str]:
    after = change.applied(before)
    if (before.rpath, before.runpath) != (after.rpath, after.runpath):
        tag = "DT_RUNPATH" if change.runpath else "DT_RPATH"
        yield f"set {tag} to {':'.join(after.search_path)}" if after.search_path else "remove the search path"
    yield from (
        f"need {new} instead of {old}" for old, new in change.rename.items() if old in before.needs and old != new
    )
    yield from (f"need {name}" for name in change.add if name not in before.needs)
    yield from (f"stop needing {name}" for name in change.remove if name in before.needs)
    if before.executable_stack != after.executable_stack:
        yield "clear the executable stack"
