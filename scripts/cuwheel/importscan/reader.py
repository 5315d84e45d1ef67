"""Turn a wheel's modules into a `Script`."""

import ast
import contextlib
import posixpath
import re
import warnings
from collections.abc import Collection, Iterator

from cuwheel.importscan import generated, script
from cuwheel.importscan.calls import LOAD_WORDS
from cuwheel.importscan.interpreter import Interpreter
from cuwheel.importscan.pruning import pruned
from cuwheel.importscan.script import Script, Step, flatten, lineage
from cuwheel.importscan.values import Code, Scope, Value
from cuwheel.wheel.archive import Archive
from cuwheel.wheel.listing import installed_path

# A package loads its binaries early, and parsing all of a big one takes seconds. Past this much source, a module is
# read only for its unconditional imports and for the blocks that name a loading function. Once every extension
# module has been reached, the others are not read at all.
_PARSE_BUDGET = 600_000
_LARGEST_PARSE, _KEPT_SOURCE, _LARGEST_SOURCE = 1 << 21, 1 << 23, 1 << 26  # a syntax tree takes 100 times its text
_SMALL_LOADER = 20_000  # read whole in any case
_BLOCK_START = re.compile(rb"\n(?=def |class |try:|if |for |with |\w+ = |[\w.]+\()")
_LARGEST_DATA_FILE = 100_000
_IMPORT_LINES = re.compile(rb"\n(?:from [\w.]+ import \([^)]*\)|from [\w.]+ import [\w, *]+|import [\w., ]+)")
_EXTENSION = re.compile(r"(?P<module>(?:\w+/)*\w+)(?:\.(?:cpython-[\w-]+|cp\d[\w-]+|abi3[\w-]*))?\.(?:so|(?i:pyd))")
_MODULE = re.compile(r"(?P<module>(?:\w+/)*\w+)\.py")
_QUOTED = re.compile(r"[\w.+*/-]+")
_WORDS = (b"DLL(", b"CDLL", b"LoadLibrary", b"dlopen(", b"load_library", b"FileLoader(", b"load_nvidia_", b"add_dll_")
_WINDOWS_WORDS = (b"DllDirectory", b'environ["PATH"]', b"environ['PATH']")
_NAMESPACE = re.compile(rb"(?m)^[^#\n]*\b(?:extend_path\(__path__|declare_namespace\(__name__)")
_NAMESPACE_MODULES = ("pkgutil", "pkg_resources", "__future__")
_LOADS = (script.OPEN, script.SEARCH, script.FIND, *script.SETS_FOLDERS)


def read_script(archive: Archive, binaries: Collection[str], windows: bool) -> Script:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the wheel's code, such as its invalid escapes
        return _Reader(archive, binaries, windows).read()


class _Reader(Interpreter):
    def __init__(self, archive: Archive, binaries: Collection[str], windows: bool) -> None:
        super().__init__(windows)
        self.archive = archive
        self.extensions = _by_module(_EXTENSION, binaries)
        self.members = _by_module(_MODULE, archive.members)
        self.words = (*_WORDS, *(_WINDOWS_WORDS if windows else ()))
        self.kept, self.room = dict[str, bytes](), _KEPT_SOURCE
        texts = ((module, self._source(module)) for module in self.members)
        self.loaders = {module for module, text in texts if any(word in text for word in self.words)}
        self.names = {parent for module in (*self.members, *self.extensions) for parent in lineage(module)}
        self.scopes: dict[str, Scope] = {}
        self.modules: dict[str, tuple[Step, ...]] = {}
        self.unseen = {module for module in self.extensions if not module.rpartition(".")[2].startswith("lib")}
        self.budget = _PARSE_BUDGET

    def read(self) -> Script:
        packages = (module for module, member in self.members.items() if member.endswith("/__init__.py"))
        namespaces = sorted(name for name in packages if self.windows and self._only_declares_namespace(name))
        importable = {*self.members, *self.extensions} - set(namespaces)
        roots = sorted(module for module in importable if importable.isdisjoint(lineage(module)[:-1]))
        for module in (*roots, *sorted(self.loaders)):
            self.visit(module)
        for module in self._importers_of_unseen_extensions():
            self.visit(module)
        uncalled = [code for code in self.defined if code.scope.module in self.loaders and code.node not in self.calls]
        functions = {
            f"{code.scope.module}.{code.node.name}": self._steps_of(code) for code in uncalled if self._may_load(code)
        }
        return Script(
            tuple(roots),
            pruned(self.modules, roots, self.extensions),
            {name: steps for name, steps in functions.items() if any(step.kind in _LOADS for step in flatten(steps))},
            self.extensions,
        )

    def owns(self, module: str) -> bool:
        return module in self.names

    def visit(self, module: str) -> Scope | None:
        self.unseen.discard(module)
        if module not in self.scopes:
            for name in lineage(module):
                if name in self.members and name not in self.scopes:
                    self._run_module(name)
        return self.scopes.get(module)

    def data_strings(self, value: Value, scope: Scope) -> Value:
        folder = posixpath.dirname(scope.member)
        members = (posixpath.join(folder, text.lstrip("?*/")) for text in value.texts)
        small = [
            m for m in members if m in self.archive.members and self.archive.members[m].file_size < _LARGEST_DATA_FILE
        ]
        return Value(tuple(word for m in small for word in _QUOTED.findall(self.archive.read(m).decode("latin-1"))))

    def _source(self, module: str) -> bytes:
        """What there is no room to keep is inflated again, so that memory does not grow with the wheel."""
        if module in self.kept:
            return self.kept[module]
        member = self.members[module]
        text = self.archive.read(member) if self.archive.members[member].file_size <= _LARGEST_SOURCE else b""
        if len(text) <= self.room:
            self.kept[module], self.room = text, self.room - len(text)
        return text

    def _run_module(self, module: str) -> None:
        member = self.members[module]
        package = module if member.endswith("/__init__.py") else module.rpartition(".")[0]
        names = {
            "__name__": Value.of(module),
            "__package__": Value.of(package),
            "__file__": Value((script.BESIDE,), computed=True),
        }
        self.scopes[module] = Scope(module, package, member, names)
        if generated.is_loader(module):
            self.modules[module] = generated.steps(*generated.lists(self._source(module)))
            return
        certain, self.certain = self.certain, True
        with contextlib.suppress(RecursionError):
            self.modules[module] = self.capture(self._parse(module), self.scopes[module])
        self.certain = certain

    def _only_declares_namespace(self, package: str) -> bool:
        """As pkgutil and pkg_resources do it. Wheels share such a file, so the packages below it are the roots."""
        statements = _parsed(self._source(package)) if _NAMESPACE.search(self._source(package)) else None
        nodes = (node for statement in statements or () for node in ast.walk(statement))
        return bool(statements) and all(map(_fits_a_namespace, nodes))

    def _parse(self, module: str) -> list[ast.stmt]:
        text, loader = self._source(module), module in self.loaders
        wanted = self.budget > 0 or (loader and (len(text) < _SMALL_LOADER or "." not in module))
        if wanted and len(text) < _LARGEST_PARSE:
            self.budget -= len(text)
            if (statements := _parsed(text)) is not None:  # else perhaps written for a newer Python
                return statements
        if not (loader or any(name.partition(".")[0] == module.partition(".")[0] for name in self.unseen)):
            return []
        pieces = _IMPORT_LINES.findall(b"\n" + text)
        pieces += (
            [block for block in _BLOCK_START.split(text) if any(word in block for word in self.words)] if loader else []
        )
        whole = _parsed(b"\n".join(pieces)) if not loader else None
        return whole if whole is not None else [statement for piece in pieces for statement in _parsed(piece) or ()]

    def _importers_of_unseen_extensions(self) -> Iterator[str]:
        words = {module.rpartition(".")[2].encode() for module in self.unseen}
        for module in (module for module in self.members if words and module not in self.scopes):
            text = self._source(module)  # searching for each of many words is slower than splitting it once
            if any(word in text for word in words) if len(words) < 30 else words & set(re.findall(rb"\w+", text)):
                yield module

    def _may_load(self, code: Code) -> bool:
        """Whether a function calls a loading function, or a helper with "load" in its name."""
        calls = (node.func for node in ast.walk(code.node) if isinstance(node, ast.Call))
        names = {getattr(function, "attr", None) or getattr(function, "id", "") for function in calls}
        return any(name in LOAD_WORDS or ("load" in name and code.scope.lookup(name).code) for name in names)

    def _steps_of(self, code: Code) -> tuple[Step, ...]:
        self.steps = []
        with contextlib.suppress(RecursionError):
            self.invoke(code, [], {})
        return script.distinct(self.steps)


def _fits_a_namespace(node: ast.AST) -> bool:
    if isinstance(node, ast.ImportFrom):
        return node.module in _NAMESPACE_MODULES
    if isinstance(node, ast.Import):
        return all(alias.name in _NAMESPACE_MODULES for alias in node.names)
    return not isinstance(node, ast.FunctionDef | ast.ClassDef)


def _parsed(text: bytes) -> list[ast.stmt] | None:
    try:
        return ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # the last two for code that is nested too deeply
        return None


def _by_module(pattern: re.Pattern[str], members: Collection[str]) -> dict[str, str]:
    matches = (
        (pattern.fullmatch(installed_path(member)), member)
        for member in members
        if member.lower().endswith((".py", ".so", ".pyd"))
    )
    return {match["module"].removesuffix("/__init__").replace("/", "."): member for match, member in matches if match}
