"""Parse Python source, whole or only the parts that can affect loading. Source that does not parse is no error."""

import ast
import re
from collections.abc import Collection

_UNINDENTED_IMPORT = re.compile(rb"\n(?:from [\w.]+ import \([^)]*\)|from [\w.]+ import [\w, *]+|import [\w., ]+)")
_START_OF_TOP_LEVEL_BLOCK = re.compile(rb"\n(?=def |class |try:|if |for |with |\w+ = |[\w.]+\()")
_NAMESPACE_DECLARATION = re.compile(rb"(?m)^[^#\n]*\b(?:extend_path\(__path__|declare_namespace\(__name__)")
_MODULES_OF_A_NAMESPACE_DECLARATION = ("pkgutil", "pkg_resources", "__future__")


def parse(source: bytes) -> list[ast.stmt] | None:
    """Return a module's statements, or None if they cannot be parsed, as when written for a newer Python."""
    try:
        return ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # the last two for code that is nested too deeply
        return None


def parse_imports(source: bytes) -> list[ast.stmt]:
    """Return only a module's unconditional imports."""
    imports = _UNINDENTED_IMPORT.findall(b"\n" + source)
    statements = parse(b"\n".join(imports))  # one parse is quicker than many
    if statements is None:
        return _parse_each(imports)
    return statements


def parse_imports_and_blocks(source: bytes, words: Collection[bytes]) -> list[ast.stmt]:
    """Return a module's unconditional imports, and then its top-level blocks that contain one of `words`."""
    imports = _UNINDENTED_IMPORT.findall(b"\n" + source)
    blocks = [block for block in _START_OF_TOP_LEVEL_BLOCK.split(source) if any(word in block for word in words)]
    return _parse_each([*imports, *blocks])


def only_declares_namespace(source: bytes) -> bool:
    """Return whether an `__init__.py` just declares a namespace package, in the way of pkgutil or pkg_resources."""
    if not _NAMESPACE_DECLARATION.search(source):
        return False
    statements = parse(source)
    if not statements:
        return False
    return all(_belongs_in_namespace_declaration(node) for statement in statements for node in ast.walk(statement))


def _parse_each(pieces: list[bytes]) -> list[ast.stmt]:
    """Return the statements of those pieces that can be parsed."""
    statements = []
    for piece in pieces:
        if parsed := parse(piece):
            statements += parsed
    return statements


def _belongs_in_namespace_declaration(node: ast.AST) -> bool:
    if isinstance(node, ast.ImportFrom):
        return node.module in _MODULES_OF_A_NAMESPACE_DECLARATION
    if isinstance(node, ast.Import):
        return all(alias.name in _MODULES_OF_A_NAMESPACE_DECLARATION for alias in node.names)
    return not isinstance(node, ast.FunctionDef | ast.ClassDef)
