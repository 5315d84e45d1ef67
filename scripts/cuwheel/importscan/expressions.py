"""Evaluate Python expressions without running them.

The result is a `Value`: the strings that may flow out of the expression, and its constant value where that is known,
which decides conditions such as `sys.platform == "linux"`. This is the first of the three layers of the interpreter;
`calls` adds function calls, and `statements` the rest. The strings are collected because those that reach a call such
as `ctypes.CDLL` say which library it opens. `merge_values` joins values' strings and forgets any constant, even of one
value.

A value is `computed` if its strings are only parts of it, such as the components of a path. A "marker" is a placeholder
string that stands for the content of an environment variable. A value's `dotted_name` is what it was imported as, such
as `os.environ`, and its `truth` is None if a condition on it cannot be decided. A `Scope` holds the variables of a
module, or of one call of a function.
"""

import abc
import ast
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from cuwheel.importscan.script import FROM_CUDA_PATH, PATH_VARIABLE_MARKER
from cuwheel.importscan.strings import concatenate, format_template
from cuwheel.importscan.values import UNKNOWN, Scope, Value, merge_values

_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.In: lambda left, right: left in right,
    ast.NotIn: lambda left, right: left not in right,
}
_VALUE_OF_RTLD_LAZY = 1
# The environment variables through which a Windows user's own CUDA comes in. Any other is taken to be unset.
_MARKER_OF_VARIABLE = {"PATH": PATH_VARIABLE_MARKER, "CUDA_PATH": FROM_CUDA_PATH, "CUDA_HOME": FROM_CUDA_PATH}


class ExpressionEvaluator(abc.ABC):
    """Evaluates expressions as they would come out on Linux or on Windows."""

    def __init__(self, windows: bool) -> None:
        self.windows = windows
        self._known_constants: dict[str, object] = {
            "sys.platform": "win32" if windows else "linux",
            "os.name": "nt" if windows else "posix",
            "typing.TYPE_CHECKING": False,
            "typing_extensions.TYPE_CHECKING": False,
        }

    @abc.abstractmethod
    def evaluate_call(self, node: ast.Call, scope: Scope) -> Value:
        """Return the value of a call."""

    @abc.abstractmethod
    def find_own_attribute(self, owner: Value, name: str, scope: Scope) -> Value | None:
        """Return `owner.name` if the wheel's own code defines it."""

    def evaluate(self, node: ast.AST, scope: Scope) -> Value:
        """Return an expression's value. This runs for every node, so the commonest kinds come first."""
        match node:
            case ast.Constant(value=constant):
                return Value.of(constant)
            case ast.Name(id=name):
                return scope.lookup(name)
            case ast.Attribute(value=owner, attr=name):
                return self.evaluate_attribute(self.evaluate(owner, scope), name, scope)
            case ast.Call():
                return self.evaluate_call(node, scope)
            case ast.JoinedStr():
                return self._evaluate_f_string(node, scope)
            case ast.BinOp():
                return self._evaluate_binary_operator(node, scope)
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp() | ast.IfExp():
                return self._evaluate_condition(node, scope)
            case ast.Subscript():
                return self._evaluate_subscript(node, scope)
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                for generator in node.generators:
                    any_item = merge_values([self.evaluate(generator.iter, scope)])
                    self.assign(generator.target, any_item, scope)
            case ast.NamedExpr(target=target, value=expression):
                value = self.evaluate(expression, scope)
                self.assign(target, value, scope)
                return value
            case ast.Lambda():
                return Value()

        # Anything else, a comprehension included, holds the strings of its parts.
        parts = [
            self.evaluate(child, scope)
            for child in ast.iter_child_nodes(node)
            if not isinstance(child, ast.expr_context)
        ]
        # An empty list is there to be filled, perhaps by code that is not seen, so it is no constant.
        is_sequence = isinstance(node, ast.Tuple) or (isinstance(node, ast.List) and bool(parts))
        if is_sequence and all(part.constant is not UNKNOWN for part in parts):
            return replace(merge_values(parts), constant=tuple(part.constant for part in parts))
        return merge_values(parts)

    def evaluate_attribute(self, owner: Value, name: str, scope: Scope) -> Value:
        """Return the value of `owner.name`."""
        dotted_name = f"{owner.dotted_name}.{name}" if owner.dotted_name else ""
        if dotted_name in self._known_constants:
            return Value.of(self._known_constants[dotted_name])
        if defined := self.find_own_attribute(owner, name, scope):
            return defined
        if name in ("__file__", "__path__"):  # nvidia.cublas.lib.__path__ spells out its folders
            return Value(tuple(owner.dotted_name.split(".")), computed=True)
        strings = owner.strings
        if name.startswith("RTLD_"):  # keep a dlopen flag's name as a string, so that the call can see it
            strings = (*strings, name)
        return Value(strings, computed=owner.computed, dotted_name=dotted_name)

    def assign(self, target: ast.AST, value: Value, scope: Scope, overwrite: bool = True) -> None:
        """Store a value. Without `overwrite`, a variable keeps its earlier strings too."""
        match target:
            case ast.Name(id=name):
                earlier = None if overwrite else scope.variables.get(name)
                is_code = value.function or value.dotted_name  # a function or a module, which merging would lose
                if earlier and not is_code:
                    value = merge_values([earlier, value])
                scope.variables[name] = value
            case ast.Attribute(attr=name):  # the attributes of all objects share one namespace
                scope.module_scope.variables[f".{name}"] = merge_values([scope.lookup(f".{name}"), value])
            case ast.Subscript(value=container):
                self.assign(container, merge_values([value]), scope, overwrite=False)
            case ast.Tuple(elts=elements) | ast.List(elts=elements):
                for element in elements:
                    self.assign(element, merge_values([value]), scope, overwrite)

    def read_environment_variable(self, name: Value) -> Value | None:
        """Return a value that marks an environment variable's content, or None if it is taken to be unset."""
        if not self.windows or not isinstance(name.constant, str):
            return None
        marker = _MARKER_OF_VARIABLE.get(name.constant.upper())
        if marker is None:
            return None
        return Value((marker,), computed=True)

    def evaluate_environ_item(self, node: ast.AST, scope: Scope) -> Value | None:
        """Return the marker value for a node such as `os.environ["PATH"]`.

        Return None for any other node, and for an environment variable that is taken to be unset, as all are on Linux.
        """
        match node:
            case ast.Subscript(value=ast.Name() | ast.Attribute() as mapping, slice=ast.Constant(value=name)):
                variable = self.read_environment_variable(Value.of(name))
                if variable and self.evaluate(mapping, scope).dotted_name == "os.environ":
                    return variable
        return None

    def _evaluate_f_string(self, node: ast.JoinedStr, scope: Scope) -> Value:
        parts = []
        for piece in node.values:
            expression = piece.value if isinstance(piece, ast.FormattedValue) else piece
            parts.append(self.evaluate(expression, scope))
        return concatenate(parts)

    def _evaluate_subscript(self, node: ast.Subscript, scope: Scope) -> Value:
        container = self.evaluate(node.value, scope)
        if variable := self.evaluate_environ_item(node, scope):
            return variable
        if isinstance(node.slice, ast.Call):  # it may load something, as in `sys.modules[load_backend()]`
            self.evaluate(node.slice, scope)
        return Value(container.strings, computed=container.computed)

    def _evaluate_binary_operator(self, node: ast.BinOp, scope: Scope) -> Value:
        left = self.evaluate(node.left, scope)
        right = self.evaluate(node.right, scope)
        if isinstance(node.op, ast.Add) and (isinstance(left.constant, str) or isinstance(right.constant, str)):
            return concatenate([left, right])
        if isinstance(node.op, ast.Mod) and isinstance(left.constant, str):
            return format_template(left.constant, [right])
        has_dlopen_flag = any(string.startswith("RTLD_") for string in (*left.strings, *right.strings))
        if has_dlopen_flag and _VALUE_OF_RTLD_LAZY in (left.constant, right.constant):  # ctypes has no name for it
            return merge_values([left, right, Value.of("RTLD_LAZY")])
        joins_paths = isinstance(node.op, ast.Div)
        return merge_values([left, right], computed=joins_paths)

    def _evaluate_condition(self, node: ast.Compare | ast.BoolOp | ast.UnaryOp | ast.IfExp, scope: Scope) -> Value:
        if isinstance(node, ast.Compare):
            return self._evaluate_comparison(node, scope)
        if isinstance(node, ast.BoolOp):
            return self._evaluate_and_or(node, scope)
        if isinstance(node, ast.UnaryOp):
            truth = self.evaluate(node.operand, scope).truth
            if isinstance(node.op, ast.Not) and truth is not None:
                return Value.of(not truth)
            return Value()
        truth = self.evaluate(node.test, scope).truth
        if truth is None:
            return merge_values([self.evaluate(node.body, scope), self.evaluate(node.orelse, scope)])
        branch = node.body if truth else node.orelse
        return self.evaluate(branch, scope)

    def _evaluate_comparison(self, node: ast.Compare, scope: Scope) -> Value:
        left = self.evaluate(node.left, scope).constant
        right = self.evaluate(node.comparators[0], scope).constant
        compare = _COMPARISONS.get(type(node.ops[0]))
        if compare is None or left is UNKNOWN or right is UNKNOWN or len(node.ops) > 1:
            return Value()
        try:
            return Value.of(compare(left, right))
        except TypeError:
            return Value()

    def _evaluate_and_or(self, node: ast.BoolOp, scope: Scope) -> Value:
        """Evaluate operands until one is known to short-circuit. Operands of unknown truth may be the result too."""
        is_or = isinstance(node.op, ast.Or)
        undecided: list[Value] = []
        for operand in node.values:
            value = self.evaluate(operand, scope)
            if value.truth is None:
                undecided.append(value)
            elif value.truth == is_or:
                break
        if not undecided:
            return value
        merged = merge_values([*undecided, value])
        if not is_or and value.truth is False:  # `unknown and False` is false either way
            return replace(merged, constant=False)
        return merged
