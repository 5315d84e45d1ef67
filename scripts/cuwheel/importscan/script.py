"""An outline of a wheel's Python code, which keeps only what affects the loading of binaries.

Each module is reduced to a sequence of steps, such as "import this" or "dlopen that". A `Script` holds them for a
whole wheel. Scripts are stored in the cache, and `cuwheel.loader` replays them against a model of the system's loader.

The code is not run, so a computed path is not known. A step keeps the strings that went into it, as "hints".
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from cuwheel.util.enums import StrEnum

_NOT_FOR_USERS = re.compile(
    r"(^|\.)(_|(tests?|test_\w+|conftest|examples?|samples?|bench\w*|docs?|scripts?|tools|setup)(\.|$))"
)


class StepKind(StrEnum):
    """What a step does. Each comment says what the step's `names` and `hints` then hold."""

    # An import. names: one dotted module name.
    IMPORT = "import"
    # dlopen by a path that the code computes. names: patterns for the file. hints: patterns for its folders.
    OPEN = "open"
    # dlopen by a bare name, which the loader looks for. names: the names that it may be given.
    SEARCH = "search"
    # A load through NVIDIA's package cuda-pathfinder. names: its library names, or "*" if the code does not show which.
    FIND = "find"
    # A load by the DLL loader that `cuwheel patch` generates, unless a DLL of that name is loaded already. names: one
    # pattern for a path under sys.path.
    PRELOAD = "preload"
    # os.add_dll_directory. hints: patterns for the folders, or else names: a file in the folder.
    ADD_DIRECTORY = "add-directory"
    # The end of `with os.add_dll_directory(...)`.
    REMOVE_DIRECTORY = "remove-directory"
    # Changes to PATH on Windows. hints: patterns for the folders.
    PREPEND_PATH = "prepend-path"
    APPEND_PATH = "append-path"
    # A call into another wheel. names: its top-level package, and a function in that.
    CALL = "call"
    # A `try` statement: the step's `rescue` runs if its `body` fails.
    ATTEMPT = "attempt"


# The kinds that change where Windows looks for DLLs.
SEARCH_PATH_KINDS = (StepKind.ADD_DIRECTORY, StepKind.REMOVE_DIRECTORY, StepKind.PREPEND_PATH, StepKind.APPEND_PATH)

# These markers stand among a step's hints, and say where its path starts.
FROM_MODULE_FOLDER = "<__file__>"  # in the package's own folder
PATH_VARIABLE_MARKER = "<PATH>"  # on Windows: in that environment variable
FROM_CUDA_PATH = "<CUDA_PATH>"  # on Windows: in that environment variable
FROM_OTHER_HINTS = "?*"  # in a folder that the other hints name, as in f"{folder}/libfoo.so". It is a wildcard too.


@dataclass(frozen=True)
class ScriptStep:
    """One action of Python code that affects loading."""

    kind: StepKind
    names: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()  # the strings that went into a path, apart from the file's name
    shared: bool = False  # whether the library is opened with RTLD_GLOBAL
    certain: bool = True  # False under a condition that cannot be decided
    source: str = ""  # the path, inside the wheel, of the file that holds the code
    body: "tuple[ScriptStep, ...]" = ()  # for ATTEMPT: the `try` block
    rescue: "tuple[ScriptStep, ...]" = ()  # for ATTEMPT: the `except` blocks
    fatal: bool = False  # for ATTEMPT: a failed load is not swallowed, as no handler catches it or all raise again
    winmode: int | None = None  # the flags of LoadLibraryEx, or None for Python's default flags
    lazy: bool = False  # whether the library is opened with RTLD_LAZY, so that its functions are bound when called
    strict: bool = False  # for ATTEMPT: it is `fatal`, and a module that is not installed is not swallowed either


@dataclass(frozen=True)
class Script:
    """The steps of all of a wheel's Python code."""

    roots: tuple[str, ...] = ()  # what a user imports: the outermost packages and modules
    # By dotted name: what importing each module does, and what each function does that no import calls.
    modules: dict[str, tuple[ScriptStep, ...]] = field(default_factory=dict)
    functions: dict[str, tuple[ScriptStep, ...]] = field(default_factory=dict)
    extensions: dict[str, str] = field(default_factory=dict)  # extension module's name -> its path in the wheel

    @cached_property
    def public_roots(self) -> list[str]:
        """Return the roots, without private modules and the tests, examples or scripts that came along."""
        public = [root for root in self.roots if is_for_users(root) or root in self.extensions]
        return public or list(self.roots)

    def without_imported(self, modules: Iterable[str]) -> list[str]:
        """Return those of another wheel's modules that none of this wheel's modules imports."""
        imports = [step.names[0] for step in self.steps if step.kind == StepKind.IMPORT]
        imported = {name for module in imports for name in with_parent_packages(module)}
        return [module for module in modules if module not in imported]

    def list_needed_steps(self, modules: Iterable[str]) -> list[ScriptStep]:
        """Return the steps that importing these modules surely takes, and that it fails with."""
        seen: set[str] = set()
        pending = [ScriptStep(StepKind.IMPORT, (module,)) for module in modules]
        for step in pending:  # the list grows during the loop
            if step.certain and step.strict:
                pending += step.body
            if step.certain and step.kind == StepKind.IMPORT:
                new = [name for name in with_parent_packages(step.names[0]) if name not in seen]
                seen.update(new)
                pending += [inner for name in new for inner in self.modules.get(name, ())]
        return [step for step in pending if step.certain]

    @cached_property
    def loading_steps(self) -> list[tuple[str, ScriptStep]]:
        """Return (module name, step) for each step that imports an extension module or opens a file."""
        loading_steps = []
        for module, steps in self.modules.items():
            for step in flatten(steps):
                imports_extension = step.kind == StepKind.IMPORT and step.names[0] in self.extensions
                if imports_extension or step.kind == StepKind.OPEN:
                    loading_steps.append((module, step))
        return loading_steps

    @cached_property
    def steps(self) -> list[ScriptStep]:
        """Return every step of every module, in no particular order."""
        return [step for steps in self.modules.values() for step in flatten(steps)]

    @cached_property
    def function_steps(self) -> list[ScriptStep]:
        """Return every step of the functions that no import calls."""
        return [step for steps in self.functions.values() for step in flatten(steps)]


def is_for_users(module: str) -> bool:
    """Return False for a private module, and for the tests, examples and scripts that come along in some wheels."""
    return _NOT_FOR_USERS.search(module) is None


def flatten(steps: Iterable[ScriptStep]) -> Iterator[ScriptStep]:
    """Yield each step, followed by those nested in it."""
    for step in steps:
        yield step
        yield from flatten((*step.body, *step.rescue))


def without_repeats(steps: Iterable[ScriptStep]) -> tuple[ScriptStep, ...]:
    """Drop repeated steps, except that a folder can be added again after it was removed."""
    kept: list[ScriptStep] = []
    seen: set[ScriptStep] = set()
    for step in steps:
        if step.kind == StepKind.REMOVE_DIRECTORY:
            seen.discard(replace(step, kind=StepKind.ADD_DIRECTORY))
            kept.append(step)
        elif step not in seen:
            seen.add(step)
            kept.append(step)
    return tuple(kept)


def with_parent_packages(module: str) -> list[str]:
    """Return `a`, `a.b` and `a.b.c` for `a.b.c`, which is the order in which Python imports them."""
    parts = module.split(".")
    return [".".join(parts[: index + 1]) for index in range(len(parts))]
