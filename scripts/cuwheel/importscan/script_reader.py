"""Turn a wheel's Python modules into a `Script`, the outline of what they import and load.

This file chooses which modules are interpreted, and how much of each. A package loads its binaries early, and parsing
all of a big one takes seconds. So once a budget of source is spent, a module is read only for its unconditional
imports and for the blocks that name a loading function. If every extension module has been reached as well, a
module that names no loading function is not parsed at all.

Nothing is run. Each module is reduced to "steps", such as "import this" or "dlopen that". A "loading function" is one
that opens a native library, such as `ctypes.CDLL`, or that changes the search for one. A "loading module" is one whose
source names such a function. A "member" is a file's path inside the wheel.
"""

import ast
import contextlib
import posixpath
import re
import warnings
from collections.abc import Collection, Iterator

from cuwheel.importscan import generated, parsing, script_pruning
from cuwheel.importscan.load_calls import LOAD_FUNCTIONS
from cuwheel.importscan.script import (
    FROM_MODULE_FOLDER,
    SEARCH_PATH_KINDS,
    Script,
    ScriptStep,
    StepKind,
    flatten,
    with_parent_packages,
    without_repeats,
)
from cuwheel.importscan.sources import ModuleSources, find_extension_modules
from cuwheel.importscan.statements import Interpreter
from cuwheel.importscan.values import Function, Scope, Value
from cuwheel.wheel.archive import WheelArchive

_PARSE_BUDGET_BYTES = 600_000
_MAX_PARSED_BYTES = 2 << 20  # a syntax tree takes 100 times the memory of its source
_SMALL_MODULE_BYTES = 20_000  # a smaller module that names a loading function is parsed whole, despite the budget
_MAX_DATA_FILE_BYTES = 100_000
_MANY_WORDS = 30  # searching a source for each of so many words is slower than splitting it once
_STRING_IN_DATA_FILE = re.compile(r"[\w.+*/-]+")

# A module whose source has none of these is taken to load no library itself.
_LOAD_WORDS = (
    b"DLL(",
    b"CDLL",
    b"LoadLibrary",
    b"dlopen(",
    b"load_library",
    b"FileLoader(",
    b"load_nvidia_",
    b"add_dll_",
)
_WINDOWS_LOAD_WORDS = (*_LOAD_WORDS, b"DllDirectory", b'environ["PATH"]', b"environ['PATH']")
# These load a library by its path, by its name or through NVIDIA's package cuda-pathfinder, or extend a search path.
_LOADING_KINDS = (StepKind.OPEN, StepKind.SEARCH, StepKind.FIND, *SEARCH_PATH_KINDS)


def read_script(archive: WheelArchive, binaries: Collection[str], windows: bool) -> Script:
    """Return the outline of a wheel's Python code, as it runs on Linux or on Windows.

    `binaries` are the paths of the wheel's binaries inside `archive`.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the wheel's code, such as its invalid escapes
        return _WheelInterpreter(archive, binaries, windows).read_script()


class _WheelInterpreter(Interpreter):
    """Interprets the modules of one wheel.

    `Interpreter` walks the statements, and collects their `steps`. Its `certain` is False under a condition that cannot
    be decided, and `may_have_returned` is True after a `return` under such a condition. A `Scope` holds the variables
    of a module or of a call, and a `Value` is mostly the strings that flowed into an expression.
    """

    def __init__(self, archive: WheelArchive, binaries: Collection[str], windows: bool) -> None:
        super().__init__(windows)
        self._archive = archive
        self._sources = ModuleSources(archive)
        self._extensions = find_extension_modules(binaries)
        self._load_words = _WINDOWS_LOAD_WORDS if windows else _LOAD_WORDS
        self._loading_modules = {module for module in self._sources.members if self._names_loading_function(module)}
        modules = (*self._sources.members, *self._extensions)
        self._modules_and_packages = {name for module in modules for name in with_parent_packages(module)}
        # A binary such as `libfoo.so` has a name that could be imported, but it is a plain library.
        self._unreached_extensions = {
            module for module in self._extensions if not module.rpartition(".")[2].startswith("lib")
        }
        self._scopes: dict[str, Scope] = {}
        self._steps_by_module: dict[str, tuple[ScriptStep, ...]] = {}
        self._parse_budget = _PARSE_BUDGET_BYTES

    def read_script(self) -> Script:
        """Interpret the outermost modules, then those that may load a library or import an extension module."""
        roots = self._find_roots()  # what a user imports
        for module in (*roots, *sorted(self._loading_modules)):
            self.interpret_module(module)
        for module in self._modules_naming_unreached_extensions():
            self.interpret_module(module)
        functions = self._uncalled_loading_functions()
        # The imports of modules for another system are kept too, since they fail.
        for_any_system = find_extension_modules(self._archive.members)
        modules = script_pruning.prune(self._steps_by_module, roots, for_any_system)
        return Script(roots=tuple(roots), modules=modules, functions=functions, extensions=self._extensions)

    def is_in_wheel(self, module: str) -> bool:
        """Return whether the wheel has a module or package of this dotted name."""
        return module in self._modules_and_packages

    def find_modules(self, pattern: str) -> list[str]:
        """Return the wheel's modules and packages that match a dotted name with `*` for its unknown parts."""
        regex = re.compile(r"\w*".join(map(re.escape, pattern.split("*"))))
        return sorted(filter(regex.fullmatch, self._modules_and_packages))

    def interpret_module(self, module: str) -> Scope | None:
        """Interpret a module and its parent packages, once. Return its scope, or None if the wheel lacks its source."""
        self._unreached_extensions.discard(module)
        if module not in self._scopes:
            for name in with_parent_packages(module):
                if name in self._sources.members and name not in self._scopes:
                    self._run_module(name)
        return self._scopes.get(module)

    def strings_in_data_files(self, path: Value, scope: Scope) -> Value:
        """Return the words in the small files that `path` may name, taken from the folder of the running module."""
        folder = posixpath.dirname(scope.member)
        words = []
        for string in path.strings:
            # Drop the wildcards for the unknown start of the path.
            member = posixpath.join(folder, string.lstrip("?*/"))
            if member in self._archive.members and self._archive.members[member].file_size < _MAX_DATA_FILE_BYTES:
                words += _STRING_IN_DATA_FILE.findall(self._archive.read(member).decode("latin-1"))
        return Value(tuple(words))

    def _names_loading_function(self, module: str) -> bool:
        source = self._sources.read(module)
        return any(word in source for word in self._load_words)

    def _find_roots(self) -> list[str]:
        """Return the outermost packages and modules."""
        importable = {*self._sources.members, *self._extensions}
        # Wheels share a namespace package's `__init__.py`, so the packages below it are the roots.
        importable -= {module for module in self._sources.members if self._only_declares_namespace(module)}
        return sorted(module for module in importable if importable.isdisjoint(with_parent_packages(module)[:-1]))

    def _only_declares_namespace(self, module: str) -> bool:
        return self._sources.is_package(module) and parsing.only_declares_namespace(self._sources.read(module))

    def _run_module(self, module: str) -> None:
        scope = self._new_module_scope(module)
        self._scopes[module] = scope
        if generated.is_loader(module):  # the DLL loader that `cuwheel patch` generates
            dlls_to_search_beside, dlls_to_load = generated.read_lists(self._sources.read(module))
            self._steps_by_module[module] = generated.make_steps(dlls_to_search_beside, dlls_to_load)
            return
        was_certain = self.certain
        importer_may_have_returned = self.may_have_returned
        self.certain = True  # the module's own code is unconditional, even if its import was not
        self.may_have_returned = False
        with contextlib.suppress(RecursionError):
            statements = self._parse_module(module)
            self._steps_by_module[module] = self.steps_of_block(statements, scope)
        self.certain = was_certain
        self.may_have_returned = importer_may_have_returned

    def _new_module_scope(self, module: str) -> Scope:
        package = module if self._sources.is_package(module) else module.rpartition(".")[0]
        variables = {
            "__name__": Value.of(module),
            "__package__": Value.of(package),
            # The real path is not known, so a marker stands for the package's folder.
            "__file__": Value((FROM_MODULE_FOLDER,), computed=True),
        }
        return Scope(module=module, package=package, member=self._sources.members[module], variables=variables)

    def _parse_module(self, module: str) -> list[ast.stmt]:
        """Return as much of a module as is worth parsing."""
        source = self._sources.read(module)
        if self._is_worth_parsing_whole(module, len(source)):
            self._parse_budget -= len(source)
            statements = parsing.parse(source)
            if statements is not None:
                return statements
        if module in self._loading_modules:
            return parsing.parse_imports_and_blocks(source, self._load_words)
        top_package = module.partition(".")[0]
        if any(extension.partition(".")[0] == top_package for extension in self._unreached_extensions):
            return parsing.parse_imports(source)
        return []

    def _is_worth_parsing_whole(self, module: str, size: int) -> bool:
        if size >= _MAX_PARSED_BYTES:
            return False
        if self._parse_budget > 0:
            return True
        is_top_level = "." not in module
        return module in self._loading_modules and (size < _SMALL_MODULE_BYTES or is_top_level)

    def _modules_naming_unreached_extensions(self) -> Iterator[str]:
        """Yield the modules whose source names an extension module that nothing has imported yet.

        It is lazy, to skip the modules that the caller interprets meanwhile.
        """
        names = {extension.rpartition(".")[2].encode() for extension in self._unreached_extensions}
        if not names:
            return
        for module in self._sources.members:
            if module not in self._scopes and _contains_any(self._sources.read(module), names):
                yield module

    def _uncalled_loading_functions(self) -> dict[str, tuple[ScriptStep, ...]]:
        """Return the steps of each function that loads a library and that no import calls, by dotted name."""
        uncalled = [
            function
            for function in self.top_level_functions
            if function.scope.module in self._loading_modules and function.node not in self.call_counts
        ]
        steps_by_name = {}
        for function in filter(_may_load_library, uncalled):
            steps_by_name[f"{function.scope.module}.{function.node.name}"] = self._steps_of_function(function)
        return {name: steps for name, steps in steps_by_name.items() if _has_loading_step(steps)}

    def _steps_of_function(self, function: Function) -> tuple[ScriptStep, ...]:
        self.steps = []
        with contextlib.suppress(RecursionError):
            self.call_function(function, arguments=[], keywords={})
        return without_repeats(self.steps)


def _contains_any(source: bytes, words: set[bytes]) -> bool:
    if len(words) < _MANY_WORDS:
        return any(word in source for word in words)
    return not words.isdisjoint(re.findall(rb"\w+", source))


def _may_load_library(function: Function) -> bool:
    """Return whether a function calls a loading function, or one of the wheel's own with "load" in its name."""
    for node in ast.walk(function.node):
        match node:
            case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)):
                if name in LOAD_FUNCTIONS:
                    return True
                if "load" in name and function.scope.lookup(name).function:
                    return True
    return False


def _has_loading_step(steps: tuple[ScriptStep, ...]) -> bool:
    """Return whether steps load a library, or ask another wheel to, as by its `load_library()`."""
    for step in flatten(steps):
        if step.kind in _LOADING_KINDS:
            return True
        if step.kind == StepKind.CALL:
            _package, function_name = step.names
            if function_name in LOAD_FUNCTIONS:
                return True
    return False
