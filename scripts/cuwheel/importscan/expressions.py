"""Evaluate an expression to the strings that may flow out of it, and decide the conditions that can be decided."""

import abc
import ast
import operator
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from cuwheel.importscan import script
from cuwheel.importscan.values import UNKNOWN, Scope, Value, merge

_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.In: lambda left, right: left in right,
    ast.NotIn: lambda left, right: left not in right,
}
_VARIABLES = {"PATH": script.PATH, "CUDA_PATH": script.CUDA_PATH, "CUDA_HOME": script.CUDA_PATH}
PLACEHOLDER = re.compile(r"%[sd]|\{\w*\}")


class Expressions(abc.ABC):
    def __init__(self, windows: bool) -> None:
        self.windows = windows
        self.known: dict[str, object] = {
            "sys.platform": "win32" if windows else "linux",
            "os.name": "nt" if windows else "posix",
            "typing.TYPE_CHECKING": False,
            "typing_extensions.TYPE_CHECKING": False,
        }

    @abc.abstractmethod
    def call(self, node: ast.Call, scope: Scope) -> Value: ...

    @abc.abstractmethod
    def member(self, owner: Value, name: str, scope: Scope) -> Value | None:
        """An attribute that the wheel's own code defines."""

    def evaluate(self, node: ast.AST, scope: Scope) -> Value:
        match node:
            case ast.Constant(value=constant):
                return Value.of(constant)
            case ast.Name(id=name):
                return scope.lookup(name)
            case ast.Attribute(value=owner, attr=name):
                return self.attribute(self.evaluate(owner, scope), name, scope)
            case ast.Call():
                return self.call(node, scope)
            case ast.JoinedStr(values=pieces):
                inner = (piece.value if isinstance(piece, ast.FormattedValue) else piece for piece in pieces)
                return _joined([self.evaluate(piece, scope) for piece in inner])
            case ast.BinOp():
                return self._binary(node, scope)
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp() | ast.IfExp():
                return self._condition(node, scope)
            case ast.Subscript(value=owner):
                whole = self.evaluate(owner, scope)
                return self.variable_in(node, scope) or Value(whole.texts, computed=whole.computed)
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                for generator in node.generators:
                    self.assign(generator.target, merge([self.evaluate(generator.iter, scope)]), scope)
            case ast.NamedExpr(target=target, value=assigned):
                self.assign(target, value := self.evaluate(assigned, scope), scope)
                return value
            case ast.Lambda():
                return Value()
        parts = [
            self.evaluate(child, scope)
            for child in ast.iter_child_nodes(node)
            if not isinstance(child, ast.expr_context)
        ]
        if isinstance(node, ast.Tuple) and all(part.constant is not UNKNOWN for part in parts):
            return replace(merge(parts), constant=tuple(part.constant for part in parts))
        return merge(parts)

    def variable(self, name: Value) -> Value | None:
        """The variables through which a Windows user's own CUDA comes in. Any other is taken to be unset."""
        mark = _VARIABLES.get(name.constant.upper()) if self.windows and isinstance(name.constant, str) else None
        return Value((mark,), computed=True) if mark else None

    def variable_in(self, node: ast.AST, scope: Scope) -> Value | None:
        """For `os.environ["PATH"]` and its kin."""
        match node:
            case ast.Subscript(value=ast.Name() | ast.Attribute() as owner, slice=ast.Constant(value=name)):
                found = self.variable(Value.of(name))
                return found if found and self.evaluate(owner, scope).dotted == "os.environ" else None
        return None

    def attribute(self, owner: Value, name: str, scope: Scope) -> Value:
        dotted = f"{owner.dotted}.{name}" if owner.dotted else ""
        if dotted in self.known:
            return Value.of(self.known[dotted])
        if own := self.member(owner, name, scope):
            return own
        if name in ("__file__", "__path__"):  # nvidia.cublas.lib.__path__ spells out its folders
            return Value(tuple(owner.dotted.split(".")), computed=True)
        return Value(
            (*owner.texts, name) if name.startswith("RTLD_") else owner.texts, computed=owner.computed, dotted=dotted
        )

    def assign(self, target: ast.AST, value: Value, scope: Scope, certain: bool = True) -> None:
        match target:
            case ast.Name(id=name):
                before = None if certain else scope.names.get(name)
                scope.names[name] = merge([before, value]) if before and not (value.code or value.dotted) else value
            case ast.Attribute(attr=name):  # attributes of all objects share one name space
                scope.outermost.names[f".{name}"] = merge([scope.lookup(f".{name}"), value])
            case ast.Subscript(value=owner):
                self.assign(owner, merge([value]), scope, certain=False)
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                for part in targets:
                    self.assign(part, merge([value]), scope, certain)

    def _binary(self, node: ast.BinOp, scope: Scope) -> Value:
        left, right = self.evaluate(node.left, scope), self.evaluate(node.right, scope)
        if isinstance(node.op, ast.Add) and (isinstance(left.constant, str) or isinstance(right.constant, str)):
            return _joined([left, right])
        if isinstance(node.op, ast.Mod) and isinstance(left.constant, str):
            return formatted(left.constant, [right])
        return merge([left, right], computed=isinstance(node.op, ast.Div))

    def _condition(self, node: ast.Compare | ast.BoolOp | ast.UnaryOp | ast.IfExp, scope: Scope) -> Value:
        if isinstance(node, ast.IfExp):
            truth = self.evaluate(node.test, scope).truth
            if truth is not None:
                return self.evaluate(node.body if truth else node.orelse, scope)
            return merge([self.evaluate(node.body, scope), self.evaluate(node.orelse, scope)])
        if isinstance(node, ast.UnaryOp):
            truth = self.evaluate(node.operand, scope).truth
            return Value.of(not truth) if isinstance(node.op, ast.Not) and truth is not None else Value()
        if isinstance(node, ast.BoolOp):
            return self._either(node, scope)
        left, right = self.evaluate(node.left, scope).constant, self.evaluate(node.comparators[0], scope).constant
        try:
            if left is not UNKNOWN and right is not UNKNOWN and len(node.ops) == 1:
                return Value.of(_COMPARISONS[type(node.ops[0])](left, right))
        except (KeyError, TypeError):
            pass
        return Value()

    def _either(self, node: ast.BoolOp, scope: Scope) -> Value:
        decisive, undecided = isinstance(node.op, ast.Or), list[Value]()
        for operand in node.values:
            value = self.evaluate(operand, scope)
            if value.truth is decisive:
                return (
                    replace(merge([*undecided, value]), constant=UNKNOWN if decisive else False) if undecided else value
                )
            if value.truth is None:
                undecided.append(value)
        return merge([*undecided, value]) if undecided else value


def formatted(template: str, arguments: list[Value]) -> Value:
    """`template % arguments` or `template.format(...)`."""
    pieces = [Value.of(piece) for piece in PLACEHOLDER.split(template)]
    filler = arguments[0] if len(pieces) == 2 and len(arguments) == 1 else merge(arguments)
    return _joined([part for piece in pieces for part in (filler, piece)][1:])


def _joined(parts: list[Value]) -> Value:
    """Concatenation. With one unknown part, each string that it may be gives a text of its own."""
    unknown = [part for part in parts if part.pattern == "*"]
    text = "".join(part.pattern for part in parts)
    if not unknown:
        return Value.of(text)
    inner = merge(unknown)
    if len(unknown) == 1 and inner.texts and not inner.computed:
        return merge(
            Value.of("".join(one if part is unknown[0] else part.pattern for part in parts)) for one in inner.texts
        )
    if parts[0] is unknown[0] and parts[0].texts and text.startswith(("*/", "*\\")):
        text = script.PREFIX + text[1:]
    return merge([inner, Value((text,))], computed="/" in text or "\\" in text)
