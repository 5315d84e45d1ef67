"""The outline of a package's Python code: only the steps that bear on loading binaries."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

IMPORT = "import"  # names: one dotted module name
OPEN = "open"  # dlopen by a path that the code works out. names: patterns for the file; hints: for its folders
SEARCH = "search"  # dlopen by a bare name, which the loader looks for
FIND = "find"  # cuda-pathfinder. names: its library names, or "*" if the code does not show which
PRELOAD = "preload"  # by cuwheel's loader, unless that name is loaded. names: one pattern for a path under sys.path
ADD_DIRECTORY = "add-directory"  # os.add_dll_directory. hints: patterns for the folders, or names: a file in the folder
REMOVE_DIRECTORY = "remove-directory"  # the end of `with os.add_dll_directory(...)`
PREPEND_PATH, APPEND_PATH = "prepend-path", "append-path"  # on Windows. hints: patterns for the folders
SETS_FOLDERS = (ADD_DIRECTORY, REMOVE_DIRECTORY, PREPEND_PATH, APPEND_PATH)
CALL = "call"  # names: another wheel's top-level package, and a function in it
ATTEMPT = "attempt"  # `rescue` runs if `body` fails

BESIDE = "<__file__>"  # among the hints: the path starts from the package's own folder
PREFIX = "?*"  # among the hints: a star that only stands for the start of the path, which the other hints spell
PATH, CUDA_PATH = "<PATH>", "<CUDA_PATH>"  # among the hints, on Windows: it starts from that variable


@dataclass(frozen=True)
class Step:
    kind: str
    names: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()
    shared: bool = False  # RTLD_GLOBAL
    certain: bool = True  # False under a condition that cannot be decided
    source: str = ""  # the member whose code this is
    body: "tuple[Step, ...]" = ()
    rescue: "tuple[Step, ...]" = ()
    fatal: bool = False  # for an attempt: the handler raises again
    winmode: int | None = None  # the flags of LoadLibraryEx, where they are not Python's


@dataclass(frozen=True)
class Script:
    roots: tuple[str, ...] = ()  # what a user imports: the outermost packages and modules
    modules: dict[str, tuple[Step, ...]] = field(default_factory=dict)  # what importing each module does
    functions: dict[str, tuple[Step, ...]] = field(default_factory=dict)  # those that no import calls
    extensions: dict[str, str] = field(default_factory=dict)  # module name -> member

    @cached_property
    def loading(self) -> list[tuple[str, Step]]:
        """The steps that import an extension module or open a file, each with its module."""
        steps = ((module, step) for module, steps in self.modules.items() for step in flatten(steps))
        return [
            (m, step)
            for m, step in steps
            if step.kind == OPEN or (step.kind == IMPORT and step.names[0] in self.extensions)
        ]

    @cached_property
    def steps(self) -> list[Step]:
        """Every step of every module, in no order."""
        return list(flatten(step for steps in self.modules.values() for step in steps))


def flatten(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from flatten((*step.body, *step.rescue))


def distinct(steps: Iterable[Step]) -> tuple[Step, ...]:
    """Without repeats, except that a folder can be added again once it was removed."""
    kept: list[Step] = []
    seen: set[Step] = set()
    for step in steps:
        if step.kind == REMOVE_DIRECTORY:
            seen.discard(replace(step, kind=ADD_DIRECTORY))
        if step not in seen or step.kind == REMOVE_DIRECTORY:
            kept.append(step)
        seen.add(step)
    return tuple(kept)


def lineage(module: str) -> list[str]:
    """`a`, `a.b` and `a.b.c` for `a.b.c`."""
    parts = module.split(".")
    return [".".join(parts[: count + 1]) for count in range(len(parts))]
