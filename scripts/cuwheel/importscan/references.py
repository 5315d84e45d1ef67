"""Find what a wheel's Python code names and may not get: modules of its own, and libraries without a version.

Every module is searched as text, which is quick. Only a module with a suspect line is parsed, to see whether that line
is code and when it runs. A "member" is a file's path inside the wheel.
"""

import ast
import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from cuwheel.catalog import libraries
from cuwheel.importscan import parsing
from cuwheel.importscan.script import with_parent_packages
from cuwheel.util.enums import StrEnum
from cuwheel.wheel.listing import installed_path

_MODULE_FILE = re.compile(r"(?P<module>(?:\w+/)*\w+)(?:\.pyc?|(?:\.[\w-]+)?\.(?:so|(?i:pyd)))")
_FROM_IMPORT = re.compile(rb"from ([\w.]+) import (\([^)]*\)|[^\n]*)")
_PLAIN_IMPORT = re.compile(rb"import (\w+\.[\w.]+)")
# Among the names after `import`, one that is like an extension module's, such as `_core` or `ops_cuda`.
_NATIVE_MODULE_NAME = re.compile(rb"(?m)(?:^|[(,])\s*(_\w+|\w+_(?:cuda|ext|backend|cpp|C))\b(?![.(])")
_UNVERSIONED_ARGUMENT = re.compile(rb"""\(\s*["'](lib[\w+-]+\.so)["']""")
_OPENERS = ("CDLL", "PyDLL", "LoadLibrary", "dlopen")
# With one of these, a package can have modules or attributes that no file shows.
_MAKES_MODULES = re.compile(rb"sys\.modules\s*(?:\[[^\n]*\]\s*=[^=]|\.(?:setdefault|update))|__path__|meta_path")
_MAKES_ATTRIBUTES = re.compile(rb"import \*|__getattr__|globals\(\)|locals\(\)|vars\(\)|setattr|exec\(|lazy")
_LARGEST_PARSED_SOURCE = 1 << 20


class Timing(StrEnum):
    """When a line of Python runs."""

    PACKAGE_IMPORT = "package import"  # whenever the top-level package is imported
    MODULE_IMPORT = "module import"  # whenever its module is imported
    CALL = "call"  # whenever its function is called
    MAYBE = "maybe"  # under a condition, or where a failure is caught


@dataclass(frozen=True)
class Reference:
    """A line of Python that names a module or a library. It is stored in the cache under these field names."""

    member: str
    name: str  # a dotted module name, or a library's file name
    timing: Timing


@dataclass(frozen=True)
class _Import:
    module: str
    names: bytes  # the text after `import`, in a `from` statement
    is_unindented: bool


class ReferenceFinder:
    """Is given each Python file of a wheel, and then reports on them all."""

    def __init__(self, members: Collection[str]) -> None:
        self._members_by_module: dict[str, str] = {}
        for member in members:
            if member.endswith((".py", ".pyc", ".so", ".pyd")) and (module := _module_of(member)):
                self._members_by_module.setdefault(module, member)
        self._packages = {module for module, member in self._members_by_module.items() if _is_init(member)}
        # `with_parent_packages` gives `a`, `a.b` and `a.b.c` for `a.b.c`.
        self._importable = {name for module in self._members_by_module for name in with_parent_packages(module)}
        self._top_level_packages = {package.partition(".")[0] for package in self._packages}
        self._imports: dict[str, list[_Import]] = {}  # by the importing module
        self._sources: dict[str, bytes] = {}  # of the packages, and of the modules that may have to be parsed
        self._unversioned_names: dict[str, set[str]] = {}  # by module: the libraries that it may open by such a name
        self._makes_modules: dict[str, bool] = {}  # by package. A big one is asked about for each of its imports.
        # `libfoo`, for each `libfoo.so.N` in the wheel.
        self._versioned_files = {
            member.rpartition("/")[2].partition(".so.")[0] for member in members if ".so." in member
        }

    def add(self, member: str, source: bytes) -> None:
        """Note what one Python file imports from the wheel's own packages."""
        module = _module_of(member)
        if not module:
            return
        self._members_by_module[module] = member
        self._imports[module] = list(self._find_own_imports(module, source))
        if names := self._find_unversioned_names(source):
            self._unversioned_names[module] = names
            self._sources[module] = source
        if module in self._packages or any(self._modules_without_file(found) for found in self._imports[module]):
            self._sources[module] = source

    def find_absent_modules(self) -> tuple[Reference, ...]:
        """Return the imports of modules that would lie in one of the wheel's packages, and that the wheel lacks."""
        references = []
        for module, imports in self._imports.items():
            absent = {
                name for found in imports for name in self._modules_without_file(found) if self._is_absent(name, found)
            }
            if not absent or _MAKES_MODULES.search(self._sources[module]):
                continue
            for node, timing in self._walk(module):
                for name in absent.intersection(self._modules_named_by(node, module)):
                    references.append(Reference(self._members_by_module[module], name, timing))
        return tuple(dict.fromkeys(references))

    def find_unversioned_loads(self) -> tuple[Reference, ...]:
        """Return the calls such as `CDLL("libfoo.so")`, of a library of NVIDIA's or of the wheel's own."""
        references = []
        for module, names in self._unversioned_names.items():
            for node, timing in self._walk(module):
                name = _library_opened_by(node)
                if name in names:
                    references.append(Reference(self._members_by_module[module], name, timing))
        return tuple(dict.fromkeys(references))

    def _find_unversioned_names(self, source: bytes) -> set[str]:
        """Return the names such as `libcudart.so` that are passed to a function, and never given a version."""
        if b'.so"' not in source and b".so'" not in source:
            return set()
        names = set()
        for match in _UNVERSIONED_ARGUMENT.finditer(source):
            name = match[1].decode()
            is_nvidias = libraries.identify(name) or libraries.driver_library_of(name)
            has_versioned_file = is_nvidias or name.removesuffix(".so") in self._versioned_files
            if has_versioned_file and match[1] + b"." not in source:
                names.add(name)
        return names

    def _find_own_imports(self, module: str, source: bytes) -> Iterator[_Import]:
        for match in _FROM_IMPORT.finditer(source):
            imported = self._make_absolute(match[1].decode(), module)
            if imported.partition(".")[0] in self._top_level_packages:
                yield _Import(imported, match[2], _starts_line(match))
        for match in _PLAIN_IMPORT.finditer(source):
            imported = match[1].decode()
            if imported.partition(".")[0] in self._top_level_packages:
                yield _Import(imported, b"", _starts_line(match))

    def _make_absolute(self, name: str, importer: str) -> str:
        relative_name = name.lstrip(".")
        level = len(name) - len(relative_name)
        if not level:
            return name
        parts = importer.split(".")
        if importer in self._packages:
            parts.append("__init__")
        return ".".join(filter(None, (*parts[:-level], relative_name)))

    def _modules_without_file(self, found: _Import) -> list[str]:
        """Return the modules that an import may name, and that have no file.

        In `from package import name`, the name may be an attribute. It counts only if it is like a native module's.
        """
        if found.module not in self._importable:
            return [found.module]
        if found.module not in self._packages:
            return []
        names = (f"{found.module}.{name.decode()}" for name in _NATIVE_MODULE_NAME.findall(found.names))
        return [name for name in names if name not in self._importable and not name.endswith("__")]

    def _is_absent(self, name: str, found: _Import) -> bool:
        """Return whether nothing that the files show could supply a module."""
        ancestors = [ancestor for ancestor in with_parent_packages(name) if ancestor in self._importable]
        if not ancestors or ancestors[-1] not in self._packages:  # another wheel may add to a namespace package
            return False
        if any(map(self._may_make_modules, self._packages.intersection(ancestors))):
            return False
        return name == found.module or not self._may_have_attribute(found.module, name.rpartition(".")[2])

    def _may_make_modules(self, package: str) -> bool:
        if package not in self._sources:
            return True
        if package not in self._makes_modules:
            self._makes_modules[package] = bool(_MAKES_MODULES.search(self._sources[package]))
        return self._makes_modules[package]

    def _may_have_attribute(self, package: str, name: str) -> bool:
        """Return whether a package's source has the name anywhere but in an import from the package itself."""
        source = self._sources[package]
        word = re.compile(rb"%s\b(?!\.)" % name.encode())
        own_imports = b"\n".join(found.names for found in self._imports[package] if found.module == package)
        return len(word.findall(source)) > len(word.findall(own_imports)) or bool(_MAKES_ATTRIBUTES.search(source))

    def _modules_named_by(self, node: ast.AST, importer: str) -> list[str]:
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        if isinstance(node, ast.ImportFrom):
            module = self._make_absolute("." * node.level + (node.module or ""), importer)
            return [module, *(f"{module}.{alias.name}" for alias in node.names)]
        return []

    def _walk(self, module: str) -> Iterator[tuple[ast.AST, Timing]]:
        """Yield each node of a module, with when it runs."""
        if len(self._sources[module]) > _LARGEST_PARSED_SOURCE:
            return
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the wheel's code, such as its invalid escapes
            statements = parsing.parse(self._sources[module]) or []
        first = Timing.PACKAGE_IMPORT if self._is_imported_with_package(module) else Timing.MODULE_IMPORT
        pending: list[tuple[ast.AST, Timing]] = [(statement, first) for statement in statements]
        for node, timing in pending:  # the list grows during the loop
            yield node, timing
            pending += [(child, _timing_inside(node, timing)) for child in ast.iter_child_nodes(node)]

    def _is_imported_with_package(self, module: str) -> bool:
        """Return whether unconditional imports lead to a module from its outermost package."""
        outermost = next((name for name in with_parent_packages(module) if name in self._packages), module)
        reached = {outermost}
        pending = [outermost]
        for importer in pending:  # the list grows during the loop
            for found in self._imports.get(importer, ()):
                if not found.is_unindented:
                    continue
                submodules = [f"{found.module}.{name.decode()}" for name in re.findall(rb"\w+", found.names)]
                new = {*with_parent_packages(found.module), *submodules} - reached
                reached |= new
                pending += new
        return module in reached


def _module_of(member: str) -> str:
    match = _MODULE_FILE.fullmatch(installed_path(member))
    if match is None:
        return ""
    return match["module"].removesuffix("/__init__").replace("/", ".")


def _is_init(member: str) -> bool:
    return member.endswith("/__init__.py")


def _starts_line(match: re.Match[bytes]) -> bool:
    return match.start() == 0 or match.string[match.start() - 1 : match.start()] == b"\n"


def _timing_inside(node: ast.AST, timing: Timing) -> Timing:
    """Return when the children of a node run."""
    is_try = hasattr(node, "handlers")  # also `try` with `except*`, which Python 3.10 has no class for
    is_conditional = isinstance(node, ast.If | ast.IfExp | ast.BoolOp | ast.With | ast.Match | ast.For | ast.While)
    if timing == Timing.MAYBE or is_try or is_conditional:
        return Timing.MAYBE
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        return Timing.CALL
    return timing


def _library_opened_by(node: ast.AST) -> str:
    """Return the name that a call passes to ctypes or cffi, or an empty string."""
    match node:
        case ast.Call(func=ast.Attribute(attr=function) | ast.Name(id=function), args=[ast.Constant(str(name)), *_]):
            if function in _OPENERS:
                return name
    return ""
